"""What one pass does with each chunk of a log, and the tally of what went by."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Ints, Keys
from floorwise.read.columns.cleaning import Fault, clean
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.survey import Survey
from floorwise.read.gaps import UNREADABLE, lowest_ids
from floorwise.read.grouping.hashing import coded_if_few, hash_ids
from floorwise.read.sources.cells import Cells, Field, text_at

_LARGEST_KEPT = 40


@dataclass
class Scan:
    """A tally that merges.

    Attributes
    ----------
    dropped : Counter
        How many rows were left out for each reason.
    rejected : list
        With ``--rejects``: each reason, and the numbers of its rows.
    unreadable : array
        The hashed ids of rows that could not be read.
    largest : list
        The highest bids, each with its auction's hash, and its id or else its row's number.
    fault : Fault or None
        The first row that stops the reading. It is only noted, since the schema may yet turn out to be wrong.
    """

    survey: Survey = field(default_factory=Survey)
    dropped: Counter[str] = field(default_factory=Counter)
    rejected: list[tuple[str, Ints]] = field(default_factory=list)
    unreadable: Keys = field(default_factory=lambda: np.empty(0, np.uint64))
    largest: list[tuple[float, int, str | int]] = field(default_factory=list)
    fault: Fault | None = None

    def add(self, other: Scan) -> Scan:
        """Take in another tally, and return this one."""
        self.survey.add(other.survey)
        self.dropped += other.dropped
        self.rejected += other.rejected
        if len(other.unreadable):
            self.unreadable = lowest_ids(self.unreadable, other.unreadable)
        self.largest = sorted([*self.largest, *other.largest], key=lambda bid: bid[:2], reverse=True)[:_LARGEST_KEPT]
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
        least = so_far.largest[-1][0] if len(so_far.largest) == _LARGEST_KEPT else 0.0
        high = np.flatnonzero(cleaned.top >= least)
        if len(high) > _LARGEST_KEPT:
            high = high[np.argpartition(cleaned.top[high], -_LARGEST_KEPT)[-_LARGEST_KEPT:]]
        for row in high.tolist():
            number = int(cells.numbers[row])
            name = " / ".join(text_at(cells[part], row) for part in self.ids)
            scan.largest.append((float(cleaned.top[row]), int(keys[row]) or number, name or number))
        return cleaned.rows, scan
