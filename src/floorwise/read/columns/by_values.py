"""Roles that a column's values give away, whatever it is called."""

from __future__ import annotations

import re
from collections.abc import Iterable

import numpy as np
import pyarrow as pa

from floorwise.core.dates import DAY, NOT_A_TIME, read_time
from floorwise.core.names import words_in
from floorwise.read.columns.headings import heading, which_one
from floorwise.read.columns.readers import label_codes
from floorwise.read.columns.survey import Sample, count_distinct
from floorwise.read.columns.times import infer_time_format, share_of_dates
from floorwise.read.sources.cells import Field, is_time

#: Among several columns of dates, the first with one of these names is the time.
_USUAL_TIMES: tuple[str, ...] = ("timestamp", "datetime", "eventtime", "auctiontime", "createdat", "ts", "date", "day")
_USUAL_TIMES += ("saledate", "closingdate", "auctiondate")
_SPEAKS_OF_TIME = re.compile("time(stamp)?|date|ts|epoch|fecha|datum|zeit(stempel)?|data|日付|日時|日期")
_MOSTLY = 0.9  # of the rows must have a date for a column to be the time
_LEAST_RUNS = 20  # of equal values, for a column to be taken for the id
_SHORTEST_RUN, _LONGEST_RUN = 1.2, 100  # the range of the mean number of bids in an auction
_NEW_BIDDER_SHARE = 0.1  # of an auction's further rows must bring a new label, for a column to name bidders


def time_column(sample: Sample, columns: Iterable[Field], least_share: float = _MOSTLY) -> Field | None:
    """Return the one of these columns that has a date in at least that share of the rows, or ask if several do."""
    dated = [column for column in possible_times(sample, columns) if share_of_dates(sample, column) >= least_share]
    if len(dated) <= 1 or is_usual_time(dated[0]):
        return next(iter(dated), None)
    order = sample.raw.options.files.date_order
    first, *others = (infer_time_format(sample, column, order).read(sample[column]) // DAY for column in dated)
    if any(np.mean(days == first) < _MOSTLY for days in others):
        raise which_one(sample.raw.name, "time", [column.name for column in dated])
    return dated[0]


def possible_times(sample: Sample, columns: Iterable[Field]) -> list[Field]:
    """Return the columns that may hold dates, the likeliest first. A number may be anything, so its name must tell."""

    def may_hold_dates(column: Field) -> bool:
        if is_time(column.type) or is_usual_time(column) or any(map(_SPEAKS_OF_TIME.fullmatch, words_in(column.name))):
            return not pa.types.is_nested(column.type)
        texts = sample.examples(column) if column.type == pa.string() else []
        return any(not text.isdecimal() and _is_a_date(text) for text in texts)

    def likelihood(column: Field) -> int:
        name = heading(column.name)
        return _USUAL_TIMES.index(name) if name in _USUAL_TIMES else len(_USUAL_TIMES)

    return sorted(filter(may_hold_dates, columns), key=likelihood)


def is_usual_time(column: Field) -> bool:
    """Return whether a column has one of the names that the time usually has."""
    return heading(column.name) in _USUAL_TIMES


def _is_a_date(text: str) -> bool:
    return any(read_time(text, order) != NOT_A_TIME for order in ("dmy", "mdy"))


def likely_ids(first_rows: Sample, columns: Iterable[Field]) -> list[Field]:
    """Return the columns in which each value fills one short run of rows, as an auction's id does.

    Of those that part the rows in the same places, only the first is returned.
    """
    columns = [column for column in columns if not pa.types.is_nested(column.type)]
    in_order = np.argsort(first_rows.cells.numbers)
    times = possible_times(first_rows, columns)
    by_partition: dict[bytes, Field] = {}
    for column in (column for column in columns if column not in times):
        codes = label_codes(first_rows, column)[in_order]
        starts = np.diff(codes, prepend=-2) != 0
        runs = starts.sum()
        is_one_run_each = runs >= _LEAST_RUNS and runs == len(np.unique(codes)) and codes.min() >= 0
        if is_one_run_each and _SHORTEST_RUN <= len(codes) / runs <= _LONGEST_RUN:
            by_partition.setdefault(starts.tobytes(), column)
    return list(by_partition.values())


def bidder_column(sample: Sample, columns: Iterable[Field]) -> Field | None:
    """Return the one of these columns that tells an auction's bidders apart, or ask if several do so differently."""
    auctions = len(np.unique(sample.auction))
    further_rows = len(sample) - auctions  # beyond each auction's first
    bidders = {column: int(count_distinct(sample.auction, label_codes(sample, column)).sum()) for column in columns}
    varying = [column for column, count in bidders.items() if count - auctions > _NEW_BIDDER_SHARE * further_rows]
    if len({bidders[column] for column in varying}) > 1:
        raise which_one(sample.raw.name, "bidder", [column.name for column in varying])
    return next(iter(varying), None)
