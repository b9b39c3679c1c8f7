"""Rows of a report that would count the same requests twice."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats, Ints, Keys, Mask, number_rows
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.read.columns.headings import suits

#: Files that were written closer together than this were copied, so their last days give their order.
_COPIED_WITHIN_SECONDS = 60
_RECENT_DAYS = 3
_LARGEST_REVISION = 0.02  # by how much a vendor may still change the requests of a recent day
_FLOOR_TOLERANCE = 1e-6
_REQUESTS_TOLERANCE = 1e-3  # relative
_LEAST_AGREEING_SHARE = 0.9  # of the rows that two exports of one report share

_HALF_A_CENT = 0.005  # what rounding may add to each row
_LEAST_SUBTOTAL_SHARE = 0.3  # of all the rows' sum. The smallest of the ratios below gives a third
#: A subtotal is as large as the other rows. Beside a grand total it is half of them, or twice if it includes that.
_SUBTOTAL_RATIOS = (1.0, 0.5, 2.0)

_LEAST_TELLING_REQUESTS = 100  # smaller counts are equal by chance
_LEAST_REPEATED_COUNTS = 5  # distinct counts that repeat across a label's values, if it splits by network


class Exports(NamedTuple):
    """A report's files: their names, when each was written in seconds since 1970, and which one each row is from."""

    names: Sequence[str]
    written: Floats
    of_row: Ints


def mark_repeated(key: Keys) -> Mask:
    """Mark each row whose key an earlier row has."""
    is_repeat = np.ones(len(key), np.bool_)
    is_repeat[np.unique(key, return_index=True)[1]] = False
    return is_repeat


def mark_restated(exports: Exports, timestamps: Ints, key: Ints, numbers: Mapping[str, Floats]) -> Mask:
    """Mark the days of each file that a later file has again. ``key`` numbers each row's time and labels."""
    file = exports.of_row
    file_count = len(exports.names)
    day = timestamps // DAY
    last_day = np.zeros(file_count, np.int64)
    np.maximum.at(last_day, file, day)

    # Order the files by the batch in which they were written, and within a batch by their last day.
    by_age = np.argsort(exports.written, kind="stable")
    batch = np.empty(file_count, np.int64)
    batch[by_age] = np.cumsum(np.diff(exports.written[by_age], prepend=0.0) > _COPIED_WITHIN_SECONDS)
    rank = np.argsort(np.lexsort((exports.written, last_day, batch)))

    # Pair each row of a whole day with the row that has its key in the latest file, if that is another file.
    oldest_first = np.argsort(rank[file], kind="stable")
    latest_row = np.zeros(key.max(initial=0) + 1, np.int64)
    latest_row[key[oldest_first]] = oldest_first  # the last assignment to a key stands
    old = np.flatnonzero((file[latest_row[key]] != file) & (timestamps % DAY == 0))
    new = latest_row[key[old]]

    is_later = (batch[file[new]] > batch[file[old]]) | (last_day[file[new]] > last_day[file[old]])
    agrees = _may_be_the_same(numbers, old, new, age=last_day[file[old]] - day[old], is_later=is_later)
    _check_files_agree(exports.names, file[old], file[new], agrees)

    day_of_file = day * file_count + file
    return np.isin(day_of_file, day_of_file[old])


def _check_files_agree(names: Sequence[str], old_file: Ints, new_file: Ints, agrees: Mask) -> None:
    """Refuse two files whose shared rows differ too often for one to be a later export of the other."""
    pairs = old_file * len(names) + new_file
    for pair in np.unique(pairs[~agrees]):
        if agrees[pairs == pair].mean() < _LEAST_AGREEING_SHARE:
            earlier, later = divmod(int(pair), len(names))
            raise InputError(
                "files-disagree",
                f"{names[earlier]} and {names[later]} have the same days and labels, but other requests or floors. If "
                "they are about different things, such as two apps, add a column that says which, or put each in a "
                "folder named like app=chess. If one corrects the other, remove the wrong one.",
            )


def _may_be_the_same(numbers: Mapping[str, Floats], old: Ints, new: Ints, age: Ints, is_later: Mask) -> Mask:
    """Return whether each ``new`` row may restate its ``old`` one, which lies ``age`` days before its file's end.

    Revenue is often corrected. Floors never are, and requests only while a day is recent or was unfinished.
    """
    agrees = np.ones(len(old), np.bool_)
    if "floor" in numbers:
        has_changed = np.abs(numbers["floor"][new] - numbers["floor"][old]) > _FLOOR_TOLERANCE
        agrees &= ~has_changed | ((age == 0) & is_later)
    if "requests" in numbers:
        before = numbers["requests"][old]
        growth = np.nan_to_num(numbers["requests"][new] / np.maximum(before, 1) - 1)
        was_unfinished = (age <= 1) & (growth > 0)
        is_revised = (age < _RECENT_DAYS) & ((np.abs(growth) <= _LARGEST_REVISION) | was_unfinished)
        agrees &= (np.abs(growth) < _REQUESTS_TOLERANCE) | (before == 0) | (is_revised & is_later)
    return agrees


def mark_subtotals(labels: Mapping[str, Categories], timestamps: Ints, sums: Sequence[Floats]) -> Mask:
    """Mark the rows with a label that, on every day, adds up to just what the other rows do, in all the ``sums``."""
    if not sums:
        return np.zeros(len(timestamps), np.bool_)

    day = np.unique(timestamps, return_inverse=True)[1]
    sums = [np.nan_to_num(values) for values in sums]
    is_detail = np.ones(len(day), np.bool_)
    while (subtotal := _find_subtotal(labels, day, sums, is_detail)) is not None:
        is_detail &= ~subtotal
    return ~is_detail


def _find_subtotal(labels: Mapping[str, Categories], day: Ints, sums: Sequence[Floats], is_detail: Mask) -> Mask | None:
    """Return the rows of the first label that sums the other detail rows, if one does."""
    total = sums[0] @ is_detail
    for column in labels.values():
        shares = np.bincount(column.codes + 1, sums[0] * is_detail) / (total or np.inf)  # a missing label is -1
        for code in np.flatnonzero(shares > _LEAST_SUBTOTAL_SHARE) - 1:
            candidate = is_detail & (column.codes == code)
            if _sums_the_rest(candidate, is_detail & ~candidate, day, sums):
                return candidate
    return None


def _sums_the_rest(candidate: Mask, rest: Mask, day: Ints, sums: Sequence[Floats]) -> bool:
    if candidate.sum() >= rest.sum():
        return False

    rounding = _HALF_A_CENT * np.bincount(day, candidate | rest)
    ratios = list(_SUBTOTAL_RATIOS)  # those that fit every sum so far
    for values in sums:
        of_candidate = np.bincount(day, values * candidate)
        of_rest = np.bincount(day, values * rest)
        tolerance = rounding if (values % 1).any() else 0.0
        ratios = [ratio for ratio in ratios if (np.abs(of_candidate - ratio * of_rest) <= tolerance).all()]
    return bool(ratios)


def splits_by_network(name: str, labels: Mapping[str, Categories], timestamps: Ints, requests: Floats) -> bool:
    """Return whether a label's values are each asked the same requests, as networks are."""
    if suits("network", name):
        return len(np.unique(labels[name].codes)) > 1

    # Compare each row with the first one that has the same time and the same other labels.
    moment = np.unique(timestamps, return_inverse=True)[1]
    other_labels = [column.codes for other, column in labels.items() if other != name]
    group = number_rows([moment, *other_labels], len(timestamps))
    first = np.unique(group, return_index=True)[1][group]

    codes = labels[name].codes
    compared = (codes != codes[first]) & (requests >= _LEAST_TELLING_REQUESTS)
    is_equal = requests[compared] == requests[first[compared]]
    repeated_counts = np.unique(requests[compared][is_equal])
    return len(repeated_counts) >= _LEAST_REPEATED_COUNTS and bool(is_equal.mean() > 0.5)
