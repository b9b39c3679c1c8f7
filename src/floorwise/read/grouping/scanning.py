"""What one pass does with each chunk of a log, and the tally of what went by."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, Ints, Keys
from floorwise.read.columns.cleaning import clean
from floorwise.read.columns.faults import Fault
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.survey import Survey
from floorwise.read.gaps import UNREADABLE, lowest_ids
from floorwise.read.grouping.hashing import coded_if_few, hash_ids
from floorwise.read.sources.cells import Cells, Field, text_at

_LARGEST_KEPT = 40  # bids, among which the audit looks for freaks


class LargeBid(NamedTuple):
    """One of a log's highest bids, with its ``auction``'s hash, and as a ``name`` its id or else its row's number."""

    bid: float
    auction: int
    name: str | int


@dataclass
class Scan:
    """A tally of some rows. Those of a log's chunks add up to that of the whole.

    Attributes
    ----------
    dropped : Counter
        How many rows were left out for each reason.
    rejected : list
        With ``--rejects``: each reason, and the numbers of its rows.
    unreadable : array
        The hashed ids of rows that could not be read.
    largest : list
        The highest bids, from the top down.
    fault : Fault or None
        The first row that stops the reading. It is only noted, since the schema may yet turn out to be wrong.
    """

    survey: Survey = field(default_factory=Survey)
    dropped: Counter[str] = field(default_factory=Counter)
    rejected: list[tuple[str, Ints]] = field(default_factory=list)
    unreadable: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    largest: list[LargeBid] = field(default_factory=list)
    fault: Fault | None = None

    def add(self, other: Scan) -> Scan:
        """Take in another tally, and return this one."""
        self.survey.add(other.survey)
        self.dropped += other.dropped
        self.rejected += other.rejected
        if len(other.unreadable):
            self.unreadable = lowest_ids(self.unreadable, other.unreadable)
        largest = sorted(self.largest + other.largest, key=lambda large: (large.bid, large.auction), reverse=True)
        self.largest = largest[:_LARGEST_KEPT]
        self.fault = min(filter(None, (self.fault, other.fault)), default=None)
        return self


@dataclass(frozen=True)
class Scanner:
    """The work of one pass.

    It holds no rows, so it can be sent to where they lie. With no ``schema`` it only surveys.
    """

    columns: list[Field]
    ids: list[Field]
    schema: LogSchema | None

    def __call__(self, cells: Cells, so_far: Scan) -> tuple[pa.RecordBatch | None, Scan]:
        """Return a chunk's rows to group, and its tally. What was seen ``so_far`` spares it some work."""
        cells = replace(cells, columns=[coded_if_few(array) for array in cells.columns])
        keys = hash_ids(cells, self.ids)
        scan = Scan(Survey.of(cells, self.columns, self.ids, keys, so_far.survey.cutoff))
        if self.schema is None:
            return None, scan
        cleaned = clean(cells, keys, self.columns, self.schema)
        for reason, rows in cleaned.reasons.rows.items():
            scan.dropped[reason] = int(np.count_nonzero(rows))
            if reason in UNREADABLE:
                scan.unreadable = lowest_ids(scan.unreadable, keys[rows])
            if self.schema.options.files.rejects:
                scan.rejected.append((reason, cells.numbers[rows]))
        scan.fault = min(cleaned.faults, default=None)
        least = so_far.largest[-1].bid if len(so_far.largest) == _LARGEST_KEPT else 0.0
        scan.largest = self._largest_bids(cells, keys, cleaned.top, least)
        return cleaned.rows, scan

    def _largest_bids(self, cells: Cells, keys: Keys, bids: Floats, least: float) -> list[LargeBid]:
        """Return a chunk's highest bids, of those that reach ``least``."""
        rows = np.flatnonzero(bids >= least)
        if len(rows) > _LARGEST_KEPT:
            rows = rows[np.argpartition(bids[rows], -_LARGEST_KEPT)[-_LARGEST_KEPT:]]

        largest = []
        for row in rows.tolist():
            number = int(cells.numbers[row])
            name = " / ".join(text_at(cells[part], row) for part in self.ids)
            largest.append(LargeBid(float(bids[row]), auction=int(keys[row]) or number, name=name or number))
        return largest
