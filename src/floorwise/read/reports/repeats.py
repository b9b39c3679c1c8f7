"""Rows of a report that would count the same requests twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from floorwise.core.arrays import Floats, Ints, Keys, Mask, number_rows
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.read.columns.headings import suits

_TOGETHER = 60  # seconds. Files that were written closer than this were copied, so their last days give their order
_REVISED = 0.02  # by how much a vendor may still change the requests of a recent day
_RECENT_DAYS = 3
_NEARLY_ALL = 0.9
#: A subtotal is as large as the other rows. Beside a grand total it is half of them, or twice if it includes that.
_SUBTOTAL_RATIOS = (1.0, 0.5, 2.0)


def repeated(key: Keys) -> Mask:
    """Mark each row whose key an earlier row has."""
    is_repeat = np.ones(len(key), np.bool_)
    is_repeat[np.unique(key, return_index=True)[1]] = False
    return is_repeat


def restated(
    files: Sequence[str], written: Floats, file: Ints, timestamps: Ints, key: Ints, numbers: Mapping[str, Floats]
) -> Mask:
    """Mark the days of each file that a later file has again. ``key`` numbers each row's time and labels."""
    day = timestamps // DAY
    last_day = np.zeros(len(files), np.int64)
    np.maximum.at(last_day, file, day)
    by_age = np.argsort(written, kind="stable")
    batch = np.empty(len(files), np.int64)
    batch[by_age] = np.cumsum(np.diff(written[by_age], prepend=0.0) > _TOGETHER)
    rank = np.argsort(np.lexsort((written, last_day, batch)))

    oldest_first = np.argsort(rank[file], kind="stable")
    latest_row = np.zeros(key.max(initial=0) + 1, np.int64)
    latest_row[key[oldest_first]] = oldest_first
    old = np.flatnonzero((file[latest_row[key]] != file) & (timestamps % DAY == 0))
    new = latest_row[key[old]]

    is_a_later_export = (batch[file[new]] > batch[file[old]]) | (last_day[file[new]] > last_day[file[old]])
    agrees = _may_be_the_same(numbers, old, new, last_day[file[old]] - day[old], is_a_later_export)
    pair = file[old] * len(files) + file[new]
    for own in np.unique(pair[~agrees]):
        if agrees[pair == own].mean() < _NEARLY_ALL:
            earlier, later = (files[at] for at in divmod(int(own), len(files)))
            raise InputError(
                "files-disagree",
                f"{earlier} and {later} have the same days and labels, but other requests or floors. If they are "
                "about different things, such as two apps, add a column that says which, or put each in a folder "
                "named like app=chess. If one corrects the other, remove the wrong one.",
            )
    day_of_file = day * len(files) + file
    return np.isin(day_of_file, day_of_file[old])


def _may_be_the_same(numbers: Mapping[str, Floats], old: Ints, new: Ints, age: Ints, is_later: Mask) -> Mask:
    """Revenue is often corrected. Floors never are, and requests only while a day is recent or was unfinished."""
    agrees = np.ones(len(old), np.bool_)
    if "floor" in numbers:
        agrees &= ~(np.abs(numbers["floor"][new] - numbers["floor"][old]) > 1e-6) | ((age == 0) & is_later)
    if "requests" in numbers:
        growth = np.nan_to_num(numbers["requests"][new] / np.maximum(numbers["requests"][old], 1) - 1)
        is_revised = (age < _RECENT_DAYS) & ((np.abs(growth) <= _REVISED) | ((age <= 1) & (growth > 0)))
        agrees &= (np.abs(growth) < 1e-3) | (numbers["requests"][old] == 0) | (is_revised & is_later)
    return agrees


def subtotals(labels: Mapping[str, Categories], timestamps: Ints, sums: Sequence[Floats]) -> Mask:
    """Mark the rows with a label that, on every day, adds up to just what the other rows do, in all the ``sums``."""
    day = np.unique(timestamps, return_inverse=True)[1]
    is_detail = np.ones(len(day), np.bool_)
    sums = [np.nan_to_num(values) for values in sums]

    def sums_the_others(own: Mask) -> bool:
        rest = is_detail & ~own
        if own.sum() >= rest.sum():
            return False
        rounding = 0.005 * np.bincount(day, is_detail)
        totals = [(np.bincount(day, values * own), np.bincount(day, values * rest), values % 1) for values in sums]
        return any(
            all((np.abs(ours - ratio * theirs) <= rounding * cents.any()).all() for ours, theirs, cents in totals)
            for ratio in _SUBTOTAL_RATIOS
        )

    def next_subtotal() -> Mask | None:
        for column in labels.values():
            shares = np.bincount(column.codes + 1, sums[0] * is_detail) / (sums[0] @ is_detail or np.inf)
            for code in np.flatnonzero(shares > 0.3) - 1:
                if sums_the_others(own := is_detail & (column.codes == code)):
                    return own
        return None

    while sums and (found := next_subtotal()) is not None:
        is_detail &= ~found
    return ~is_detail


def splits_by_network(name: str, labels: Mapping[str, Categories], timestamps: Ints, requests: Floats) -> bool:
    """Return whether a label's values are each asked the same requests, as networks are."""
    if suits("network", name):
        return len(np.unique(labels[name].codes)) > 1
    moment = np.unique(timestamps, return_inverse=True)[1]
    group = number_rows([moment, *(column.codes for own, column in labels.items() if own != name)], len(timestamps))
    first = np.unique(group, return_index=True)[1][group]
    others = (labels[name].codes != labels[name].codes[first]) & (requests >= 100)  # small counts are equal by chance
    repeats = requests[others] == requests[first[others]]
    return len(np.unique(requests[others][repeats])) >= 5 and bool(repeats.mean() > 0.5)
