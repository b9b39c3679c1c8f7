"""Where each auction lies among the forest's prices, and from that the curves of any group of auctions."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np

from floorwise.auction.curves import Knots, KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.core.threads import chunks, in_order, in_threads
from floorwise.policy.forest.prices import LEVEL, PriceList

#: Auctions whose curves fit in a processor's cache.
CHUNK = 16_384


@dataclass(frozen=True)
class Grid:
    """Some auctions, placed among the ``prices``.

    For each base in use, every auction has the first price above its top bid and above its second (``cells``), and
    the base over the level (``stakes``). ``paid`` is its second bid over the level. With curves of another shape,
    ``cells`` and ``paid`` have a row for each of the ``knots`` instead: the first price above it, and its level.

    ``guess`` gives a first guess at some auctions' curves. Trees then learn what is left of them.
    """

    prices: PriceList
    cells: np.typing.NDArray[np.int16]
    stakes: Singles
    paid: Singles
    weight: Singles
    knots: Knots | None = None
    guess: Callable[[slice], Singles] | None = None

    @classmethod
    def at(cls, prices: PriceList, auctions: TrainingSet, bases: Floats) -> Grid:
        """Place auctions among the prices."""
        lists = {base: prices.of(base) for base in np.unique(prices.base_of).tolist()}
        curves = auctions.curves
        knots = None
        points = [curves.top, curves.second]
        paid = curves.second
        own = bases
        bid = curves.top > 0
        if isinstance(curves, KnottedCurves):
            knots = curves.knots
            own = bases[curves.auction]
            points = [knots.at]
            paid = knots.level
            bid = knots.at > 0
        cells = np.empty((len(paid), len(lists), len(points)), np.int16)
        start = 0
        for index, (base, multiples) in enumerate(lists.items()):
            for side, point in enumerate(points):
                cells[:, index, side] = start + bid * np.searchsorted(multiples, point / own[:, base], side="right")
            start += len(multiples) + 1
        return cls(
            prices,
            cells,
            np.ascontiguousarray(bases[:, list(lists)] / bases[:, :1], np.float32),
            np.clip(paid / own[:, LEVEL], -1e6, 1e6).astype(np.float32),
            auctions.weight.astype(np.float32),
            knots,
        )

    def _blocks(self) -> list[tuple[slice, slice]]:
        """Return each base's prices, and its cells, of which it has one more."""
        stops = np.cumsum(np.unique(self.prices.base_of, return_counts=True)[1]).tolist()
        return [
            (slice(a, b), slice(a + k, b + k + 1)) for k, (a, b) in enumerate(zip([0, *stops], stops, strict=False))
        ]

    def sums(self, rows: Codes, group: Codes, groups: int) -> Floats:
        """Return each group's weighted sums: gains, then sales, then no-reserve revenue, then weight."""
        count = len(self.prices.multiples)
        tally = np.zeros((groups, count + self.cells.shape[1], 3))
        arrays = (rows, group, self.cells, self.stakes, self.paid, self.weight)
        if self.knots is None:
            _tally_pairs(*arrays, tally)
        else:
            firsts = np.array([cells.start for _, cells in self._blocks()])
            _tally_knots(*arrays, self.knots.starts, self.knots.slope, self.knots.sales, firsts, tally)
        sums = np.empty((groups, 2 * count + 2))
        for prices, cells in self._blocks():
            binding, paid, unsold = np.moveaxis(np.cumsum(tally[:, cells], axis=1), 2, 0)
            sums[:, prices] = self.prices.multiples[prices] * binding[:, :-1] - paid[:, :-1]
            sums[:, count + prices.start : count + prices.stop] = unsold[:, -1:] - unsold[:, :-1]
            sums[:, -2] = paid[:, -1]
            sums[:, -1] = unsold[:, -1]
        return sums

    def left_over(self, groupings: list[tuple[Codes, int]]) -> list[Floats]:
        """Return ``sums`` less the guess, for each of several groupings: each auction's group or -1, and their
        number."""

        def observed(grouping: tuple[Codes, int]) -> Floats:
            rows = np.flatnonzero(grouping[0] >= 0).astype(np.int32)
            return self.sums(rows, grouping[0][rows], grouping[1])

        observations = in_threads(observed, groupings)
        guess = self.guess
        if guess is not None:
            parts = chunks(len(self.weight), CHUNK)
            for rows, curves in zip(parts, in_order(guess, parts, 2), strict=True):
                for (group, _), sums in zip(groupings, observations, strict=True):
                    _take_off(group[rows], self.weight[rows], curves, sums)
        return observations

    def projected(self, directions: Floats) -> Singles:
        """Return each auction's own gain curve times ``directions``, without ever forming the curves."""
        total = np.zeros((len(self.weight), directions.shape[1]), np.float32)
        for index, (prices, cells) in enumerate(self._blocks()):
            ends = np.zeros((1, directions.shape[1]))
            per_price, flat = (
                np.vstack([np.cumsum(term[::-1], axis=0)[::-1], ends]).astype(np.float32)
                for term in (directions[prices] * self.prices.multiples[prices, None], directions[prices])
            )
            places = self.cells[:, index] - cells.start
            stakes = self.stakes[:, index]
            if self.knots is None:
                total += stakes[:, None] * (per_price[places[:, 1]] - per_price[places[:, 0]])
                total -= self.paid[:, None] * flat[places[:, 1]]
            else:
                _project_knots(
                    self.knots.starts, places[:, 0], self.knots.slope, self.paid, stakes, per_price, flat, total
                )
        if (guess := self.guess) is not None:
            axes = directions.astype(np.float32)
            total -= np.vstack(in_threads(lambda rows: guess(rows)[:, : len(axes)] @ axes, chunks(len(total), CHUNK)))
        return total


@kernel
def _tally_pairs(
    rows: Codes,
    group: Codes,
    cells: np.typing.NDArray[np.int16],
    stakes: Singles,
    paid: Singles,
    weight: Singles,
    tally: Floats,
) -> None:
    """Record where each auction's floor starts to bind and where it loses the sale. Running sums give curves."""
    for at in range(len(rows)):
        i = rows[at]
        into = tally[group[at]]
        for base in range(cells.shape[1]):
            top = cells[i, base, 0]
            second = cells[i, base, 1]
            into[second, 0] += weight[i] * stakes[i, base]
            into[second, 1] += weight[i] * paid[i]
            into[top, 0] -= weight[i] * stakes[i, base]
            into[top, 2] += weight[i]


@kernel
def _tally_knots(
    rows: Codes,
    group: Codes,
    cells: np.typing.NDArray[np.int16],
    stakes: Singles,
    level: Singles,
    weight: Singles,
    starts: Ints,
    slope: Floats,
    sales: Floats,
    firsts: Ints,
    tally: Floats,
) -> None:
    """Record the same for curves of any shape. A knot counts from its base's first cell up to its own.

    The share that never sells is lost in the first cell, so that the last running sum is the whole weight.
    """
    for at in range(len(rows)):
        i = rows[at]
        into = tally[group[at]]
        for base in range(cells.shape[1]):
            w = np.float64(weight[i])
            rising = 0.0
            unsold = 1.0
            for j in range(starts[i], starts[i + 1]):
                cell = cells[j, base, 0]
                into[cell, 0] -= w * stakes[i, base] * slope[j]
                into[cell, 1] += w * level[j]
                into[cell, 2] += w * sales[j]
                rising = rising + slope[j]
                unsold = unsold - sales[j]
            into[firsts[base], 0] += w * stakes[i, base] * rising
            into[firsts[base], 2] += w * unsold


@kernel
def _project_knots(
    starts: Ints,
    place: np.ndarray,
    slope: Floats,
    level: Singles,
    stakes: Singles,
    per_price: Singles,
    flat: Singles,
    total: Singles,
) -> None:
    for i in range(len(total)):
        for j in range(starts[i], starts[i + 1]):
            for k in range(total.shape[1]):
                rise = per_price[0, k] - per_price[place[j], k]
                total[i, k] += stakes[i] * slope[j] * rise - level[j] * flat[place[j], k]


@kernel
def _take_off(group: Codes, weight: Singles, curves: Singles, sums: Floats) -> None:
    for i in range(len(group)):
        if group[i] >= 0:
            add_row(sums, group[i], curves, i, -weight[i])
