"""More rows than memory holds: a random sample at hand, and every row in parts that are visited one by one.

A function given to ``map`` or ``total`` may be sent to another process, so it must not refer to the dataset itself.
"""

from __future__ import annotations

from collections.abc import Callable, Iterable, Iterator, Sized
from dataclasses import dataclass
from typing import Any, Generic, Protocol, TypeVar

from floorwise.core.arrays import Sums

T = TypeVar("T", bound=Sized)
U = TypeVar("U", bound=Sized)
R = TypeVar("R")


class Store(Protocol):
    """Where the parts lie: on this machine's disk, or on a cluster."""

    def map(self, work: Callable[[Any], R]) -> Iterable[R]:
        """Call ``work`` on each part, and return the results in the parts' order."""

    def total(self, work: Callable[[Any], Sums]) -> Sums:
        """Call ``work`` on each part, and add up the sums that it returns."""


@dataclass(frozen=True)
class Parts(Generic[T]):
    """The parts in a store, each put through some ``steps`` when it is visited. Empty parts are passed over."""

    store: Store
    steps: tuple[Callable[[Any], Any], ...] = ()

    def then(self, step: Callable[[T], U]) -> Parts[U]:
        """Return the parts with one more step."""
        return Parts(self.store, (*self.steps, step))

    def map(self, work: Callable[[T], R]) -> list[R]:
        """Call ``work`` on each part, and return the results in order."""
        steps = self.steps  # so that the function below does not carry the store to another process

        def visit(part: Any) -> list[R]:
            return [work(prepared) for prepared in _prepare(part, steps)]

        return [result for results in self.store.map(visit) for result in results]

    def total(self, work: Callable[[T], Sums]) -> Sums:
        """Call ``work`` on each part, and add up the sums that it returns."""
        steps = self.steps
        return self.store.total(lambda part: add_sums(map(work, _prepare(part, steps))))


def _prepare(part: Any, steps: Iterable[Callable[[Any], Any]]) -> Iterator[Any]:
    """Yield the part after all the steps, or nothing if it is or becomes empty."""
    for step in steps:
        part = step(part) if len(part) else part
    if len(part):
        yield part


@dataclass(frozen=True)
class Dataset(Generic[T]):
    """Rows, of which ``sample`` holds a random ``share``. If that is all of them, there are no ``parts``."""

    sample: T
    share: float = 1.0
    parts: Parts[T] | None = None

    def then(self, step: Callable[[T], U]) -> Dataset[U]:
        """Return the dataset with the sample and every part put through ``step``."""
        return Dataset(step(self.sample), self.share, self.parts.then(step) if self.parts else None)

    def map(self, work: Callable[[T], R]) -> list[R]:
        """Call ``work`` on all the rows, a part at a time, and return the results in order."""
        return self.parts.map(work) if self.parts else [work(self.sample)]

    def total(self, work: Callable[[T], Sums]) -> Sums:
        """Call ``work`` on all the rows, a part at a time, and add up the sums that it returns."""
        return self.parts.total(work) if self.parts else work(self.sample)


def add_sums(all_sums: Iterable[Sums]) -> Sums:
    """Add up sums by name."""
    total: Sums = {}
    for sums in all_sums:
        for name, value in sums.items():
            total[name] = total.get(name, 0) + value
    return total
