"""The parts of a log on this machine, in memory or on disk."""

from __future__ import annotations

import pickle
from collections.abc import Callable, Iterator
from typing import TypeVar

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Sums
from floorwise.core.dataset import add_sums
from floorwise.core.progress import step
from floorwise.core.threads import in_order, in_threads
from floorwise.read.sources.spill import Spill

T = TypeVar("T")

_FEW_PARTS = 50  # so many go by without a report of progress
_REPORTS = 5  # in a pass over more


class LocalStore:
    """Parts that are kept by their numbers, from any thread, and then visited in order."""

    def __init__(self, count: int, workers: int, on_disk: bool = False) -> None:
        self._count = count
        self._workers = workers
        self._spill = Spill(count) if on_disk else None
        self._parts: dict[int, Auctions] = {}

    @classmethod
    def of(cls, auctions: Auctions) -> LocalStore:
        """Return a store of one part, in memory."""
        store = cls(1, 1)
        store.keep(0, auctions)
        return store

    def keep(self, index: int, part: Auctions) -> None:
        """Store a part."""
        if self._spill is None:
            self._parts[index] = part
        else:
            self._spill.add(index, pickle.dumps(part, protocol=5))

    def cut(self, count: int, workers: int, on_disk: bool) -> LocalStore:
        """Return a store of the same auctions, in which one part in memory has become ``count``."""
        if self._spill is not None:
            return self
        whole = self._parts.pop(0)
        cuts = np.linspace(0, len(whole), count + 1).astype(np.int64)
        store = LocalStore(count, workers, on_disk)
        in_threads(lambda index: store.keep(index, whole.take(slice(*cuts[index : index + 2]))), range(count))
        return store

    def map(self, work: Callable[[Auctions], T]) -> Iterator[T]:
        """Yield what ``work`` makes of each part."""

        def visit(index: int) -> T:
            return work(self._parts[index] if self._spill is None else pickle.loads(self._spill.read(index)[0]))

        return each_part(visit, self._count, self._workers, "Going through the auctions")

    def total(self, work: Callable[[Auctions], Sums]) -> Sums:
        """Add up what ``work`` makes of each part."""
        return add_sums(self.map(work))


def each_part(work: Callable[[int], T], count: int, workers: int, what: str) -> Iterator[T]:
    """Yield each part's result in order, with only a few in memory at once. ``what`` names the work as it goes on."""
    for index, result in enumerate(in_order(work, range(count), workers)):
        is_report_due = index * _REPORTS // count < (index + 1) * _REPORTS // count
        if count > _FEW_PARTS and is_report_due:
            step(f"{what}: {(index + 1) / count:.0%}")
        yield result
