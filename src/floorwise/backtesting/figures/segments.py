"""The groups by which results are broken down: days, and the few largest segments of a log."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, fold
from floorwise.core.personal import is_personal_column
from floorwise.read.log import AuctionLog
from floorwise.replay.campaigns import places_in
from floorwise.replay.outcomes import PairedOutcomes

#: The first two columns of the sums for days and for segments: the number of auctions, and their weight.
COUNT = 0
WEIGHT = 1
#: The segment of all the values that have none of their own.
ALL_OTHERS = "(all others)"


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
        known = {
            fold(name): name
            for name, values in log.columns.only(log.audit.features).columns.items()
            if isinstance(values, Categories) and not is_personal_column(name, values)
        }
        if not column:
            if not known:
                return None
            candidates = [name for name in map(fold, preferred) if name in known] or list(known)
            column = known[candidates[0]]

        labels = log.columns.categories(column)
        # A missing value has the code -1, and its bin is dropped.
        worth = np.bincount(labels.codes + 1, log.top * log.auctions.weights, len(labels.levels) + 1)[1:]
        largest = np.argsort(-worth, kind="stable")[:most]
        return cls(column, [labels.levels[code] for code in largest if worth[code]])

    @property
    def names(self) -> list[str]:
        """What each segment is called."""
        return [*self.values, ALL_OTHERS]

    def index(self, log: AuctionLog) -> Ints:
        """Return each auction's segment."""
        labels = log.columns.categories(self.column)
        return places_in(self.values, labels)


@dataclass(frozen=True)
class Group:
    """A day or a segment: its mean revenues, and their ratio less one."""

    name: str
    auctions: int
    revenue: float
    baseline_revenue: float
    lift: float | None


def day_sums(outcomes: PairedOutcomes) -> Floats:
    """Return each day's count, weight, and earnings under the policy and the baseline."""
    values = (None, outcomes.weight, outcomes.ours.earned, outcomes.theirs.earned)
    return np.column_stack([np.bincount(outcomes.day, value, outcomes.paired.days) for value in values])


def groups(names: Iterable[object], sums: Floats) -> list[Group]:
    """Name the rows of ``day_sums`` that have auctions."""
    return [
        Group(str(name), round(count), earned / weight, base / weight, earned / base - 1 if base else None)
        for name, (count, weight, earned, base) in zip(names, sums.tolist(), strict=True)
        if weight
    ]
