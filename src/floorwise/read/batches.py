"""A batch of cleaned rows, made ready for grouping; and the tally of what went by."""

from __future__ import annotations

from collections import Counter
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.core.arrays import Codes, Ints, Keys, mix
from floorwise.core.compiled import kernel
from floorwise.read.hashing import hash_array
from floorwise.read.query import NOT_DEMAND
from floorwise.read.schema import LogSchema

# Kinds of doubt, and rows of each.
_KINDS_KEPT = 1000
_DOUBTS_KEPT = 20
_LARGEST_KEPT = 40
_CROWD = 1000


@dataclass
class Scan:
    """A tally that merges.

    Attributes
    ----------
    doubts : dict
        For each kind of doubt, some rows that raise it: their file, row and cells.
    largest : list
        The highest bids, each with its auction's hash, and its id or else its row's number among all.
    crowded : Counter
        The rows of ids that fill much of a batch, by each id's hash and text.
    """

    rows: int = 0
    by_file: Counter[int] = field(default_factory=Counter)
    dropped: Counter[str] = field(default_factory=Counter)
    doubts: dict[str, list[tuple[int, int, list[str | None]]]] = field(default_factory=dict)
    largest: list[tuple[float, int, str | int]] = field(default_factory=list)
    crowded: Counter[tuple[int, str]] = field(default_factory=Counter)

    @property
    def placeholders(self) -> dict[int, str]:
        """The ids, by their hashes, that are on far too many rows to be one auction's."""
        return dict(key for key, count in self.crowded.items() if count >= max(_CROWD, 0.01 * self.rows))

    def add(self, other: Scan) -> Scan:
        """Take in another tally, and return this one."""
        self.rows += other.rows
        self.by_file += other.by_file
        self.dropped += other.dropped
        self.crowded += other.crowded
        for kind, rows in other.doubts.items():
            if kind in self.doubts or len(self.doubts) < _KINDS_KEPT:
                self.doubts[kind] = [*self.doubts.get(kind, ()), *rows][:_DOUBTS_KEPT]
        self.largest = sorted([*self.largest, *other.largest], key=lambda each: each[:2], reverse=True)[:_LARGEST_KEPT]
        return self


def scan(batch: pa.RecordBatch, schema: LogSchema, row: int, number: int) -> tuple[pa.RecordBatch, pa.Array, Scan]:
    """Return the rows to group, every row's reason to be dropped, and the tally.

    The batch starts at ``row`` of its file (-1 if unknown), and at ``number`` among all rows. The rows to group have
    a hash ``id``: of the auction's id, or of the whole row if there is none. ``counted`` marks those not dropped.
    """
    columns = dict(zip(batch.schema.names, batch.columns, strict=True))
    dropped, doubt, cells, files = (columns.pop(name) for name in ("dropped", "doubt", "cells", "file"))
    parts = [columns.pop(f"id{at}") for at in range(len(schema.roles.ids))]
    ids = _joined([*map(hash_array, parts)], len(batch), True)
    used = np.ones(len(batch), np.bool_)
    if dropped.null_count < len(batch):
        used = pc.is_in(dropped, pa.array([*NOT_DEMAND, None], pa.string())).to_numpy(zero_copy_only=False)
    if schema.placeholders:
        is_filler = used & np.isin(ids, np.array(list(schema.placeholders), np.uint64))
        dropped = pc.if_else(is_filler, "placeholder-id", dropped)
        used = used & ~is_filler
    if schema.roles.bid and not ids.all():
        dropped = pc.if_else(used & (ids == 0), "missing-auction-id", dropped)
        used = used & (ids != 0)
    elif not schema.roles.bid:
        content = (
            [hash_array(column) for name, column in columns.items() if name not in ("bids", "won", "paid")]
            if not ids.all()
            else []
        )
        columns["named"] = pa.array(ids != 0)
        ids = np.where(ids == 0, _joined(content, len(batch), False), ids)
    columns |= {"id": pa.array(ids.view(np.int64)), "counted": dropped.is_null()}
    if dropped.null_count < len(batch):
        columns |= {
            name: pc.if_else(columns["counted"], columns[name], 0.0) for name in ("top", "second") if name in columns
        }
    if schema.options.files.rejects:
        columns["number"] = pa.array(number + np.arange(len(batch)))

    found = Scan(
        len(batch),
        dropped=Counter({each["values"]: each["counts"] for each in dropped.drop_null().value_counts().to_pylist()}),
    )
    first, last = (files[at].as_py() for at in (0, -1)) if len(batch) else (0, 0)
    found.by_file.update(
        {first: len(batch)} if first == last else dict(enumerate(np.bincount(files.to_numpy()).tolist()))
    )
    for kind in doubt.drop_null().unique().to_pylist()[:_KINDS_KEPT]:
        rows = pc.indices_nonzero(pc.equal(doubt, kind))[:_DOUBTS_KEPT].to_pylist()
        found.doubts[kind] = [(files[at].as_py(), row + at if row >= 0 else -1, cells[at].as_py()) for at in rows]
    stride = 1 + len(ids) // 2000
    some, firsts, counts = np.unique(ids[::stride], return_index=True, return_counts=True)
    for at in np.flatnonzero((counts > 20 * np.median(counts)) & (some != 0)) if schema.roles.bid and len(ids) else ():
        text = " / ".join(str(part[int(firsts[at]) * stride]).strip() for part in parts)
        found.crowded[int(some[at]), text] = int(np.count_nonzero(ids == some[at]))
    top = columns["top"].to_numpy()
    for at in np.argpartition(top, -min(len(top), _LARGEST_KEPT))[-_LARGEST_KEPT:].tolist() if len(top) else ():
        name = " / ".join(str(part[at]).strip() for part in parts) or number + at
        found.largest.append((float(top[at]), int(ids[at]), name))
    rows = pa.record_batch(columns)
    return rows if used.all() else rows.filter(used), dropped, found


def _joined(hashes: list[Keys], length: int, needs_all: bool) -> Keys:
    """Hash several columns together. With ``needs_all``, a missing part makes the whole 0."""
    joined = hashes[0] if hashes else np.zeros(length, np.uint64)
    for hashe in hashes[1:]:
        joined = mix(joined, hashe) * ((joined != 0) & (hashe != 0) if needs_all else True)
    return joined


@kernel
def by_part(ids: Keys, parts: int) -> tuple[Codes, Ints]:
    """Return the rows part by part, and where each starts. A part is a range of ids, so auctions keep their order."""
    part = np.empty(len(ids), np.uint32)
    order = np.empty(len(ids), np.int32)
    starts = np.zeros(parts + 2, np.int64)
    for row in range(len(ids)):
        part[row] = ((ids[row] >> np.uint64(32)) * np.uint64(parts)) >> np.uint64(32)
        starts[part[row] + 2] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    for row in range(len(ids)):
        order[starts[part[row] + 1]] = row
        starts[part[row] + 1] += 1
    return order, starts[:-1]
