"""A log too large for memory lies in parts, and is reached only through sums and small results."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Protocol, TypeVar

from floorwise.core.arrays import Sums

if TYPE_CHECKING:
    from floorwise.logs.log import AuctionLog

T = TypeVar("T")


class Parts(Protocol):
    """Every auction, each in one part. ``work`` may be sent to another process, so it must not hold the log."""

    def gather(self, work: Callable[[AuctionLog], T]) -> Iterable[T]:
        """Return each part's result, in order."""

    def total(self, work: Callable[[AuctionLog], Sums]) -> Sums:
        """Return the parts' sums, added up."""


def add_sums(all_sums: Iterable[Sums]) -> Sums:
    """Add up sums by name."""
    total: Sums = {}
    for sums in all_sums:
        total |= {name: total.get(name, 0) + value for name, value in sums.items()}
    return total
