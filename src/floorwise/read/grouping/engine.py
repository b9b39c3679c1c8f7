"""Where rows wait and parts are worked on. The local engine has memory and a disk; Spark is an engine too."""

from __future__ import annotations

from contextlib import closing
from typing import Protocol

import numpy as np

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.dataset import Store
from floorwise.core.progress import step
from floorwise.core.threads import in_order
from floorwise.read.columns.schema import LogSchema
from floorwise.read.grouping.collectors import RangeCollector, RunsCollector, lie_together
from floorwise.read.grouping.grouping import Grouping
from floorwise.read.grouping.hashing import hash_ids
from floorwise.read.grouping.scanning import Scan, Scanner
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Cells
from floorwise.read.sources.raw_table import RawTable

# Bytes that grouping needs for a row, and that a row needs while it waits for that.
_GROUPED_ROW_BYTES, _GROUPED_CELL_BYTES = 1500, 60
_WAITING_ROW_BYTES, _WAITING_CELL_BYTES = 20, 20
# Bytes that a grouped auction takes up.
_STORED_AUCTION_BYTES, _STORED_CELL_BYTES, _STORED_BID_BYTES = 16, 8, 12
_STORED_FRACTION = 6  # stored auctions may take one part in so many of the memory, since a fit's sample wants the rest

# What a second-price fit needs for an auction.
_AUCTION_BYTES = 700  # with up to _USUAL_BIDS bids
_USUAL_BIDS = 4
_FURTHER_BID_BYTES = 60
_FEATURE_BYTES = 40
_PER_BID_RULES_BYTES = 200  # if rules may apply to each bid

# What a fit needs beyond a second-price fit.
_INFERENCE_BYTES = 500  # for each auction, to infer values from bids that are paid as they stand
_LOT_BYTES = 6000  # for each lot: its values under each model of the bidders, and a curve with a few dozen knots
_AD_CURVE_BYTES = 120  # for each bid, since every ad that enters or leaves adds knots to its auction's curve
_TENDER_CURVE_BYTES = 100  # for each bid, since a curve in ceilings has several knots

_CHUNK_ROWS = 1 << 17
_LEAST_PART_ROWS, _MOST_PART_ROWS = 2000, 1 << 20
_MOST_SMALL_PARTS = 64
_WORKER_BYTES = 10**9  # of the memory limit for each chunk that is worked on at once
_CHUNKS_PER_REPORT = 32  # of progress


class Engine(Protocol):
    """The steps of reading that depend on where the rows lie."""

    def first_rows(self, count: int) -> Cells:
        """Return about so many of the log's first rows."""

    def scan(self, scanner: Scanner) -> Scan:
        """Put every row through the scanner, and keep what it gives."""

    def group(self, schema: LogSchema) -> tuple[Store, list[Grouping]]:
        """Make auctions of the rows that were kept, in order of their ids' hashes."""


def rows_per_part(options: LogOptions, columns: int) -> int:
    """Return how many rows to group at once."""
    row_bytes = _GROUPED_ROW_BYTES + _GROUPED_CELL_BYTES * columns
    return int(np.clip(options.resources.memory_limit // row_bytes, _LEAST_PART_ROWS, _MOST_PART_ROWS))


def capacity(schema: LogSchema, bids_each: float) -> int:
    """Return how many auctions a fit can hold within the memory limit. It does not depend on the machine."""
    size = _AUCTION_BYTES + _FEATURE_BYTES * len(schema.columns)
    size += _FURTHER_BID_BYTES * max(round(bids_each) - _USUAL_BIDS, 0)
    if schema.per_bid:
        size += _PER_BID_RULES_BYTES
    size += _extra_fit_bytes(schema.options.mechanism or PLAIN_SALE, bids_each)
    return schema.options.resources.memory_limit // size


class LocalEngine:
    """One machine. A log that fits stays in memory, and if its rows lie together, they are grouped as they go by."""

    def __init__(self, raw: RawTable) -> None:
        self._raw = raw
        limit = raw.options.resources.memory_limit
        size = rows_per_part(raw.options, len(raw.columns))
        self._chunk_rows = min(size, _CHUNK_ROWS)
        # Small parts are quicker to group, as long as each chunk still gives each of them a good many rows.
        self._parts = 1 + max(raw.expected_rows // size, min(raw.expected_rows // _CHUNK_ROWS, _MOST_SMALL_PARTS))
        self._workers = max(limit // _WORKER_BYTES, 2)
        self._fits = raw.expected_rows * (_WAITING_ROW_BYTES + _WAITING_CELL_BYTES * len(raw.columns)) <= limit
        self._first_rows: Cells | None = None
        self._may_be_in_runs = self._fits and self._parts > 1

    def first_rows(self, count: int) -> Cells:
        with closing(self._raw.chunks(count)) as chunks:
            self._first_rows = next(chunks)
        return self._first_rows

    def scan(self, scanner: Scanner) -> Scan:
        self._scanner = scanner
        self._collector = self._new_collector(scanner)
        tally = Scan()

        def take(cells: Cells) -> Scan:
            rows, scan = scanner(cells, tally)
            if rows is not None:
                self._collector.add(rows)
            return scan

        for index, scan in enumerate(in_order(take, self._raw.chunks(self._chunk_rows), self._workers), 1):
            tally.add(scan)
            if index % _CHUNKS_PER_REPORT == 0:
                step(f"Read {tally.survey.rows:,} rows")
        return tally

    def _new_collector(self, scanner: Scanner) -> RunsCollector | RangeCollector:
        schema = scanner.schema
        first = self._first_rows
        if self._may_be_in_runs and schema and scanner.ids and first and lie_together(hash_ids(first, scanner.ids)):
            return RunsCollector(schema, self._workers)
        return RangeCollector(self._parts, self._workers, on_disk=not self._fits and self._parts > 1)

    def group(self, schema: LogSchema) -> tuple[Store, list[Grouping]]:
        grouped = self._collector.grouped(schema)
        if grouped is None:  # some auction's rows lay apart after all
            self._may_be_in_runs = False
            self.scan(self._scanner)
            return self.group(schema)
        del self._collector
        store, groupings = grouped
        auctions = sum(grouping.auctions for grouping in groupings)
        bids = sum(grouping.bids for grouping in groupings)
        if auctions <= capacity(schema, bids / max(auctions, 1)):
            return store, groupings

        auction_bytes = _STORED_AUCTION_BYTES + _STORED_CELL_BYTES * len(self._raw.columns)
        size = auction_bytes * auctions + _STORED_BID_BYTES * bids
        on_disk = size > schema.options.resources.memory_limit / _STORED_FRACTION
        return store.cut(self._parts, self._workers, on_disk), groupings


def _extra_fit_bytes(mechanism: Mechanism, bids_each: float) -> int:
    """Return the memory that a fit needs for an auction with so many bids, beyond what a second-price fit does."""
    capabilities = mechanism.capabilities
    size = 0
    if capabilities.pays_own_bid:
        size += _INFERENCE_BYTES
    if not capabilities.shows_winning_bid:
        size += _LOT_BYTES
    if capabilities.sells_clicks:
        size += round(bids_each * _AD_CURVE_BYTES)
    if mechanism.side.capabilities.reserve_is_ceiling:
        size += round(bids_each * _TENDER_CURVE_BYTES)
    return size
