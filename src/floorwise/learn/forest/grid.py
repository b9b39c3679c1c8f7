"""What the trees learn: the auctions' own curves at the forest's prices, less any offset from the demand model.

A curve here is a row of the gain at each price, the sales at each price, and the revenue with no reserve. Money is in
units of the auction's price level. A sum of curves has one more column, for the weight.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.curve_sums import PlacedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.core.threads import chunks, in_order, in_threads
from floorwise.policy.forest.prices import PriceList

#: Auctions whose curves fit in a processor's cache.
CHUNK = 16_384


class Grouping(NamedTuple):
    """Each auction's group, or -1 to leave it out; and the number of groups."""

    group: Codes
    size: int


@dataclass(frozen=True)
class CurveGrid:
    """Some auctions' ``curves``, placed among the ``prices``. ``offset`` gives what to take off a range of them."""

    prices: PriceList
    curves: PlacedCurves
    offset: Callable[[slice], Singles] | None = None

    @classmethod
    def at(cls, prices: PriceList, auctions: TrainingSet, bases: Floats) -> CurveGrid:
        """Place auctions among the prices."""
        used_bases = np.unique(prices.base_of).tolist()
        multiples = [prices.of(base) for base in used_bases]
        return cls(prices, auctions.curves.place(multiples, bases[:, used_bases], auctions.weight))

    @property
    def weight(self) -> Singles:
        """Each auction's weight."""
        return self.curves.weight

    def with_offset(self, curves_of: Callable[[slice], Singles], share: float) -> CurveGrid:
        """Return the grid with that share of some predicted curves as its offset."""
        if not share:
            return self
        return replace(self, offset=lambda rows: curves_of(rows) * np.float32(share))

    def residual_sums(self, groupings: list[Grouping]) -> list[Floats]:
        """Return, for each grouping, each group's weighted sum of the curves less their offsets."""

        def sum_curves(grouping: Grouping) -> Floats:
            rows = np.flatnonzero(grouping.group >= 0).astype(np.int32)
            return self.curves.sums(rows, grouping.group[rows], grouping.size)

        all_sums = in_threads(sum_curves, groupings)
        if self.offset is not None:
            # Each chunk of offsets serves all groupings while it is in the processor's cache.
            parts = chunks(len(self.weight), CHUNK)
            for rows, offsets in zip(parts, in_order(self.offset, parts, 2), strict=True):
                for grouping, sums in zip(groupings, all_sums, strict=True):
                    _subtract_by_group(grouping.group[rows], self.weight[rows], offsets, sums)
        return all_sums

    def project_residuals(self, directions: Floats) -> Singles:
        """Return each auction's gain curve, less its offset, times the matrix ``directions``."""
        total = self.curves.project(directions)
        offset = self.offset
        if offset is not None:
            axes = directions.astype(np.float32)
            parts = in_threads(lambda rows: offset(rows)[:, : len(axes)] @ axes, chunks(len(total), CHUNK))
            total -= np.vstack(parts)
        return total


@kernel
def _subtract_by_group(group: Codes, weight: Singles, curves: Singles, sums: Floats) -> None:
    for i in range(len(group)):
        if group[i] >= 0:
            add_row(sums, group[i], curves, i, -weight[i])
