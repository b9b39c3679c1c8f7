"""The few largest segments of a log, by which results are broken down."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Ints
from floorwise.core.columns import Categories, fold
from floorwise.read.log import AuctionLog


@dataclass(frozen=True)
class Segments:
    """The values of one column that carry most of the top bids. All others make one more segment."""

    column: str
    values: list[str]

    @classmethod
    def of(
        cls, log: AuctionLog, most: int, column: str | None = None, preferred: Iterable[str] = ()
    ) -> Segments | None:
        """Segment by ``column``, else by the first ``preferred`` feature that is a category, else by any that is."""
        known = {fold(name): name for name in log.audit.features if isinstance(log.columns.column(name), Categories)}
        column = column or next((known[name] for name in (*map(fold, preferred), *known) if name in known), None)
        if column is None:
            return None
        found = log.columns.categories(column)
        worth = np.bincount(found.codes + 1, log.top * log.auctions.weights, len(found.levels) + 1)[1:]
        return cls(column, [found.levels[at] for at in np.argsort(-worth, kind="stable")[:most] if worth[at]])

    @property
    def names(self) -> list[str]:
        """What each segment is called."""
        return [*self.values, "(all others)"]

    def index(self, log: AuctionLog) -> Ints:
        """Return each auction's segment."""
        found, place, rest = (
            log.columns.categories(self.column),
            {v: at for at, v in enumerate(self.values)},
            len(self.values),
        )
        return np.array([*(place.get(level, rest) for level in found.levels), rest])[found.codes]
