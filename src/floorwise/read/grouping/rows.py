"""Cleaned rows as whole columns, ready to be grouped."""

from __future__ import annotations

from collections import Counter
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Ints, Keys, Mask, float_bits, mix
from floorwise.core.columns import Categories, Column
from floorwise.read.columns.readers import as_column, as_labels
from floorwise.read.columns.schema import LogSchema
from floorwise.read.grouping.hashing import hash_labels


class Rows:
    """Batches of cleaned rows as whole columns, with a count of those that grouping leaves out.

    Attributes
    ----------
    dropped : Counter
        How many rows were left out for each reason.
    rejected : list
        With ``--rejects``: each reason, and the numbers of its rows.
    """

    def __init__(self, batches: list[pa.RecordBatch], schema: LogSchema) -> None:
        self._batches = [dict(zip(batch.schema.names, batch.columns, strict=True)) for batch in batches]
        self.schema = schema
        self.dropped = Counter[str]()
        self.rejected: list[tuple[str, Ints]] = []

        self.ids = self.get("id").view(np.uint64)
        self.top = self.get("top")
        self.time = self.get("time")
        self.features = {
            reader.column.name: as_column(self.chunks(reader.key), reader.kind) for reader in schema.columns
        }
        self.bidder = as_labels(self.chunks("bidder")) if schema.roles.bidder else None
        self.arm = as_labels(self.chunks("arm")) if schema.roles.arm else None
        floor = self.get("floor")
        self.floor = None if floor is None else np.where(np.isfinite(floor) & (floor >= 0), floor, np.nan)

    def chunks(self, name: str) -> list[pa.Array]:
        """Return a column as each batch has it."""
        return [batch[name] for batch in self._batches]

    def get(self, name: str) -> Any:
        """Return a column of numbers or flags, or None if the log lacks it."""
        return pa.chunked_array(self.chunks(name)).to_numpy() if name in self._batches[0] else None

    def hash_content(self, rows: Ints) -> Keys:
        """Hash what those rows say, but for their ids."""
        others = [self.get(name) for name in ("second", "weight", "revenue", "paid")]
        hashes = np.zeros(len(rows), np.uint64)
        for values in (self.top, self.time, self.floor, self.arm, *others, *self.features.values(), self.bidder):
            if values is not None:
                hashes = mix(hashes, hash_column(values[rows]))
        return hashes

    def drop(self, rows: Ints, reason: str) -> None:
        """Count those rows under a reason, unless they already have one."""
        if len(rows):
            rows = rows[self.get("counted")[rows]]
        if len(rows):
            self.dropped[reason] += len(rows)
            if self.schema.options.files.rejects:
                self.rejected.append((reason, self.get("number")[rows]))


def equals_previous(values: np.ndarray) -> Mask:
    """Mark each value that equals the one before it."""
    return np.append(False, values[1:] == values[:-1])[: len(values)]


def as_integers(values: Column) -> np.ndarray:
    """Return integers that are equal where the values are, missing ones included."""
    if isinstance(values, Categories):
        return values.codes
    if values.dtype.kind == "f":
        return float_bits(np.asarray(values, np.float64)).view(np.int64)
    return values.astype(np.int64, copy=False)


def hash_column(values: Column) -> Keys:
    """Return a key for each value that is the same in every part of the log."""
    return hash_labels(values) if isinstance(values, Categories) else as_integers(values).view(np.uint64)
