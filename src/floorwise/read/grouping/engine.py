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

# What a fit needs beyond a second-price fit.
_INFERENCE_BYTES = 500  # for each auction, to infer values from bids that are paid as they stand
_LOT_BYTES = 6000  # for each lot: its values under each model of the bidders, and a curve with a few dozen knots
_AD_CURVE_BYTES = 120  # for each bid, since every ad that enters or leaves adds knots to its auction's curve
_TENDER_CURVE_BYTES = 100  # for each bid, since a curve in ceilings has several knots

_CHUNK_ROWS = 1 << 17


class Engine(Protocol):
    """The two steps of reading."""

    def first_rows(self, count: int) -> Cells:
        """Return about so many of the log's first rows."""

    def scan(self, scanner: Scanner) -> Scan:
        """Put every row through the scanner, and keep what it gives."""

    def group(self, schema: LogSchema) -> tuple[Store, list[Grouping]]:
        """Make auctions of the rows that were kept, in order of their ids' hashes."""


def rows_per_part(options: LogOptions, columns: int) -> int:
    """Return how many rows to group at once."""
    return int(np.clip(options.resources.memory_limit // (1500 + 60 * columns), 2000, 1 << 20))


def capacity(schema: LogSchema, bids_each: float) -> int:
    """Return how many auctions a fit can hold within the memory limit. It does not depend on the machine."""
    size = 700 + 40 * len(schema.columns) + 60 * max(round(bids_each) - 4, 0) + (200 if schema.per_bid else 0)
    return schema.options.resources.memory_limit // (
        size + _extra_fit_bytes(schema.options.mechanism or PLAIN_SALE, bids_each)
    )


class LocalEngine:
    """One machine. A log that fits stays in memory, and if its rows lie together, they are grouped as they go by."""

    def __init__(self, raw: RawTable) -> None:
        self._raw = raw
        limit = raw.options.resources.memory_limit
        size = rows_per_part(raw.options, len(raw.columns))
        self._chunk_rows = min(size, _CHUNK_ROWS)
        # Small parts are quicker to group, as long as each chunk still gives each of them a good many rows.
        self._parts = 1 + max(raw.expected_rows // size, min(raw.expected_rows // _CHUNK_ROWS, 64))
        self._workers = max(limit // 10**9, 2)
        self._fits = raw.expected_rows * (20 + 20 * len(raw.columns)) <= limit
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
            if index % 32 == 0:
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
        size = (16 + 8 * len(self._raw.columns)) * auctions + 12 * bids  # a fit's sample will want the memory
        return store.cut(self._parts, self._workers, size > schema.options.resources.memory_limit / 6), groupings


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
