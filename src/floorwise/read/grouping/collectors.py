"""Bringing each auction's rows together. Both ways give the same auctions, in order of their ids' hashes.

Real logs keep an auction's rows together, or nearly. ``RunsCollector`` then makes auctions of each chunk as it goes by.
For any other log, ``RangeCollector`` first deals the rows out by range.
"""

from __future__ import annotations

from functools import partial

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.core.allocation import empty, zeros
from floorwise.core.arrays import Codes, Ints, Keys
from floorwise.core.compiled import kernel
from floorwise.read.columns.schema import LogSchema
from floorwise.read.grouping.grouping import Grouping, group, group_consistently
from floorwise.read.grouping.merging import merge_chunks
from floorwise.read.grouping.parts import LocalStore, each_part
from floorwise.read.grouping.ranking import rows_by_id
from floorwise.read.sources.cells import decoded
from floorwise.read.sources.spill import Spill

_EDGE = 500  # rows at each end of a chunk whose auctions may go on in the next chunk
_REACH = 4 * _EDGE  # how far from that end the other rows of those auctions are looked for
_GROUPING = "Grouping bids into auctions"


def lie_together(ids: Keys) -> bool:
    """Return whether each id's rows, among a log's first ones, lie within a few hundred rows of each other."""
    order, _ = rows_by_id(ids)
    is_repeat = (np.diff(ids[order]) == 0) & (ids[order[1:]] != 0)
    return not (np.diff(order)[is_repeat] > _EDGE).any()


class RunsCollector:
    """Groups each chunk at once, but for the auctions at its two ends, which wait for the rest of their rows."""

    def __init__(self, schema: LogSchema, workers: int) -> None:
        self._schema = schema
        self._workers = workers
        self._chunks: list[tuple[Auctions, Grouping]] = []
        self._ends: list[pa.RecordBatch] = []

    def add(self, rows: pa.RecordBatch) -> None:
        """Take a chunk's rows, from any thread."""
        if len(rows) < 2 * _REACH:
            self._ends.append(rows)
            return
        ids = rows["id"].to_numpy()
        end_ids = np.sort(np.concatenate([ids[:_EDGE], ids[-_EDGE:]]))
        near_ends = np.r_[:_REACH, len(ids) - _REACH : len(ids)]
        near_ids = ids[near_ends]
        has_end_id = end_ids.take(np.searchsorted(end_ids, near_ids), mode="clip") == near_ids
        waiting = near_ends[has_end_id]
        self._ends.append(rows.take(waiting))
        self._chunks.append(group([rows], self._schema, without=waiting))

    def grouped(self, schema: LogSchema) -> tuple[LocalStore, list[Grouping]] | None:
        """Return the auctions and what grouping found; or None if the rows must be brought together first."""
        self._chunks.append(group(self._ends, schema))
        groupings = [grouping for _, grouping in self._chunks]
        if any(grouping.by_bid != groupings[0].by_bid for grouping in groupings):
            return None
        whole, ids_in_further_chunks = merge_chunks([auctions for auctions, _ in self._chunks], self._workers)
        return None if ids_in_further_chunks else (LocalStore.of(whole), groupings)


class RangeCollector:
    """Deals rows out by the range that their id's hash lies in, and groups each range once all have come."""

    def __init__(self, parts: int, workers: int, on_disk: bool) -> None:
        self._parts = parts
        self._workers = workers
        self._spill = Spill(parts) if on_disk else None
        self._ranges: list[list[pa.RecordBatch]] = [[] for _ in range(parts)]

    def add(self, rows: pa.RecordBatch) -> None:
        """Take a chunk's rows, from any thread."""
        self._no_rows = _compact(rows.take(np.arange(0)))
        order, starts = _by_range(rows["id"].to_numpy().view(np.uint64), self._parts)
        if self._parts > 1:
            rows = rows.take(order)
        for index in np.flatnonzero(np.diff(starts)).tolist():
            piece = _compact(rows.slice(starts[index], starts[index + 1] - starts[index]))
            if self._spill is None:
                self._ranges[index].append(piece)
                continue
            sink = pa.BufferOutputStream()
            with pa.ipc.new_stream(sink, piece.schema) as writer:
                writer.write_batch(piece)
            self._spill.add(index, sink.getvalue())

    def grouped(self, schema: LogSchema) -> tuple[LocalStore, list[Grouping]]:
        """Return the auctions and what grouping found. Those that are in memory make one part."""
        store, groupings = group_consistently(partial(self._group_parts, schema))
        self._ranges.clear()
        if self._spill is None:
            parts = list(store.map(lambda part: part))
            store = LocalStore.of(Auctions.joined(parts))
        return store, groupings

    def _group_parts(self, schema: LogSchema, by_bid: frozenset[str]) -> tuple[LocalStore, list[Grouping]]:
        store = LocalStore(self._parts, self._workers, on_disk=self._spill is not None)

        def group_part(index: int) -> Grouping:
            pieces = self._ranges[index]
            if self._spill is not None:
                pieces = [pa.ipc.open_stream(block).read_next_batch() for block in self._spill.read(index)]
            part, grouping = group(pieces or [self._no_rows], schema, by_bid)
            store.keep(index, part)
            return grouping

        return store, list(each_part(group_part, self._parts, self._workers, _GROUPING))


def _compact(rows: pa.RecordBatch) -> pa.RecordBatch:
    """Return rows without any dictionary that is larger than they are."""
    columns = rows.columns
    is_bulky = [pa.types.is_dictionary(array.type) and len(array.dictionary) > len(array) for array in columns]
    if not any(is_bulky):
        return rows
    return pa.record_batch(
        [decoded(array) if bulky else array for array, bulky in zip(columns, is_bulky, strict=True)],
        names=rows.schema.names,
    )


@kernel
def _by_range(ids: Keys, parts: int) -> tuple[Codes, Ints]:
    """Return the rows range by range, and where each range starts."""
    part = empty(len(ids), np.uint32)
    order = empty(len(ids), np.int32)
    starts = zeros(parts + 2, np.int64)
    for row in range(len(ids)):
        part[row] = ((ids[row] >> np.uint64(32)) * np.uint64(parts)) >> np.uint64(32)
        starts[part[row] + 2] += 1
    for index in range(2, len(starts)):
        starts[index] += starts[index - 1]
    for row in range(len(ids)):
        order[starts[part[row] + 1]] = row
        starts[part[row] + 1] += 1
    return order, starts[:-1]
