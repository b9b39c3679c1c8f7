"""Chunks of auctions, each in order of its ids' hashes, to one whole in that order.

It goes a range of hashes at a time, straight into the whole's arrays, so that the work stays in the processor's cache.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any, cast

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.allocation import zeros
from floorwise.core.arrays import Ints, Keys
from floorwise.core.columns import Categories, Column, on_shared_levels
from floorwise.core.compiled import kernel
from floorwise.core.threads import in_order
from floorwise.read.grouping.ranking import rows_by_id

_AT_ONCE = 1 << 17  # auctions


def merge_chunks(chunks: list[Auctions], workers: int) -> tuple[Auctions, int]:
    """Return the whole, and how often one of its ids is in a further chunk."""
    ids = [cast(Keys, chunk.id_hash) for chunk in chunks]
    ranges = 1 + sum(map(len, ids)) // _AT_ONCE
    edges = np.arange(ranges, dtype=np.uint64) * np.uint64((2**64 - 1) // ranges)
    auction_cuts = np.array([[*np.searchsorted(own, edges), len(own)] for own in ids])
    bid_cuts = np.array([chunk.bids.starts[cuts] for chunk, cuts in zip(chunks, auction_cuts, strict=True)])
    for_auctions = _Columns([_list_columns(partial(chunk.mapped, bids=chunk.bids)) for chunk in chunks], auction_cuts)
    for_bids = _Columns(
        [_list_columns(partial(chunk.bids.mapped, starts=chunk.bids.starts)) for chunk in chunks], bid_cuts
    )
    starts = np.zeros(for_auctions.starts[-1] + 1, np.int64)

    def merge(index: int) -> int:
        """Fill in one range of hashes, and return how many of its auctions repeat an id."""
        cuts = auction_cuts[:, index : index + 2].tolist()
        own_ids = np.concatenate([own[first:stop] for own, (first, stop) in zip(ids, cuts, strict=True)])
        order, runs = rows_by_id(own_ids)
        counts = [
            np.diff(chunk.bids.starts[first : stop + 1]) for chunk, (first, stop) in zip(chunks, cuts, strict=True)
        ]
        places, own_starts = _bid_places(np.concatenate(counts), order)
        for_auctions.fill(index, order)
        for_bids.fill(index, places)
        first, stop = for_auctions.starts[index : index + 2]
        starts[first + 1 : stop + 1] = own_starts[1:] + for_bids.starts[index]
        return len(order) - (len(runs) - 1)

    repeats = sum(in_order(merge, range(ranges), workers))
    bids = chunks[0].bids.mapped(for_bids.in_turn(), starts)
    repeats_within_chunks = sum(int(np.count_nonzero(own[1:] == own[:-1])) for own in ids)
    return chunks[0].mapped(for_auctions.in_turn(), bids), repeats - repeats_within_chunks


def _list_columns(mapped: Callable[[Callable[[Column], Column]], object]) -> list[Column]:
    """Return the columns that a ``mapped`` method goes through, in its order."""
    columns: list[Column] = []

    def note(column: Column) -> Column:
        columns.append(column)
        return column

    mapped(note)
    return columns


class _Columns:
    """The same columns of every chunk, and the whole ones.

    ``cuts[chunk, index]`` is where a range starts in a chunk.
    """

    def __init__(self, by_chunk: list[list[Column]], cuts: Ints) -> None:
        self.starts = cuts.sum(axis=0)
        self._cuts = cuts
        self._pieces: list[list[Any]] = []
        self._arrays: list[Any] = []
        self._columns: list[Column] = []
        for pieces in zip(*by_chunk, strict=True):
            if isinstance(pieces[0], Categories):
                labels = on_shared_levels(cast(list[Categories], list(pieces)))
                codes = self._allocate([piece.codes for piece in labels])
                self._columns.append(Categories(codes, labels[0].levels))
            else:
                self._columns.append(self._allocate(list(pieces)))

    def _allocate(self, pieces: list[Any]) -> Any:
        """Return an empty array for the whole of a column, which ``fill`` will make from these pieces."""
        whole = np.empty(self.starts[-1], pieces[0].dtype)
        self._pieces.append(pieces)
        self._arrays.append(whole)
        return whole

    def fill(self, index: int, order: Ints) -> None:
        """Put one range in place, given the order of its rows once the chunks' are laid end to end."""
        cuts = self._cuts[:, index : index + 2].tolist()
        for pieces, whole in zip(self._pieces, self._arrays, strict=True):
            joined = np.concatenate([piece[first:stop] for piece, (first, stop) in zip(pieces, cuts, strict=True)])
            joined.take(order, out=whole[self.starts[index] : self.starts[index + 1]], mode="clip")

    def in_turn(self) -> Callable[[Column], Column]:
        """Return what gives the next whole column each time that it is called."""
        columns = iter(self._columns)
        return lambda _: next(columns)


@kernel
def _bid_places(counts: Ints, order: Ints) -> tuple[Ints, Ints]:
    """Return the positions of the bids of auctions with these counts once they are in that order, and their starts."""
    old = zeros(len(counts) + 1, np.int64)
    new = zeros(len(counts) + 1, np.int64)
    for at in range(len(counts)):
        old[at + 1] = old[at] + counts[at]
        new[at + 1] = new[at] + counts[np.uint64(order[at])]
    # From one bid to the next, the position rises by one but for a jump at each auction's start.
    places = np.ones(new[-1] + 1, np.int64)
    reached = 1
    for at in range(len(counts)):
        own = np.uint64(order[at])
        places[np.uint64(new[at])] += old[own] - reached
        reached = old[own + np.uint64(1)]
    for at in range(1, len(places)):
        places[at] += places[at - 1]
    return places[:-1], new
