"""Loops that sum gain curves by group, for the methods of ``curves.py``.

Each job has two loops: a fast one for second-price curves, which follow from two bids, and one for any others,
which are given as ``Knots``. The curves choose between them, so that a learner never has to.

There are two ways to sum. Where all auctions share one list of prices, ``add_pair_gains`` and its like add each curve
to its group's, price by price. Where the prices are multiples of something that varies between auctions,
``PlacedCurves`` finds each auction's place among them once, and then sums any grouping in one step per auction.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, TypeAlias

import numpy as np

from floorwise.core.allocation import zeros
from floorwise.core.arrays import Codes, Floats, Ints, Mask, Singles
from floorwise.core.compiled import kernel

Cells: TypeAlias = np.typing.NDArray[np.int16]

#: An amount counts for at most this many times its auction's first base, so that sums stay finite in single precision.
_LARGEST_RATIO = 1e6
# The columns of a tally. Their running sums along the cells give, at each price: the slope of the gain curve, the
# revenue that no longer comes from bids, and the weight that is unsold.
_SLOPE, _FORGONE, _UNSOLD = range(3)


class Groups(NamedTuple):
    """Each auction's group and weight, and whether it is to be summed at all."""

    group: Ints
    weight: Floats
    is_included: Mask


@kernel
def add_pair_gains(
    groups: Groups, top: Floats, second: Floats, worth: Floats, prices: Floats, sums: np.ndarray
) -> None:
    """Add each auction's gain over no reserve, at each price, to its group's row of ``sums``."""
    for i in range(len(top)):
        if groups.is_included[i] and top[i] > 0:
            row = sums[groups.group[i]]
            weight = groups.weight[i]
            high = top[i]
            low = second[i]
            gain_if_unsold = worth[i] - low
            for k in range(len(prices)):
                row[k] += weight * (max(prices[k] - low, 0.0) if prices[k] <= high else gain_if_unsold)


@kernel
def add_knot_gains(
    groups: Groups,
    starts: Ints,
    at: Floats,
    level: Floats,
    slope: Floats,
    sales: Floats,
    worth: Floats,
    prices: Floats,
    sums: np.ndarray,
) -> None:
    """Do the same as ``add_pair_gains``, for knots."""
    for i in range(len(worth)):
        if groups.is_included[i]:
            row = sums[groups.group[i]]
            weight = groups.weight[i]
            for j in range(starts[i], starts[i + 1]):
                gain_if_passed = worth[i] * sales[j] - level[j]
                for k in range(len(prices)):
                    row[k] += weight * (slope[j] * prices[k] if prices[k] <= at[j] else gain_if_passed)


@kernel
def add_sales(group: Ints, weight: Floats, at: Floats, prices: Floats, sums: np.ndarray) -> None:
    """Add the weight of each sale point to its group's row of ``sums``, at each price that is at most ``at``."""
    for j in range(len(at)):
        row = sums[group[j]]
        own_weight = weight[j]
        limit = at[j]
        for k in range(len(prices)):
            row[k] += own_weight * (prices[k] <= limit)


class _Block(NamedTuple):
    """One list's part of all prices, and its part of all cells."""

    prices: slice
    cells: slice


@dataclass(frozen=True)
class PlacedCurves(ABC):
    """Gain curves, placed among lists of prices that scale with each auction.

    Auction i's price k of list b is ``multiples[b][k] * bases[i, b]``. Money is counted in units of ``bases[i, 0]``.

    A list of n prices cuts the reserves into n + 1 *cells*, which are numbered through all lists. A bid lies in the
    cell of the first price above it: among the prices (1, 2, 3), a bid of 2 is in cell 2, as a reserve of 2 sells.

    Attributes
    ----------
    relative_bases : array of shape (auctions, lists)
        Each base over the first.
    """

    multiples: list[Floats]
    relative_bases: Singles
    weight: Singles

    @cached_property
    def _blocks(self) -> list[_Block]:
        blocks = []
        start = 0
        for index, multiples in enumerate(self.multiples):
            stop = start + len(multiples)
            blocks.append(_Block(prices=slice(start, stop), cells=slice(start + index, stop + index + 1)))
            start = stop
        return blocks

    def sums(self, rows: Codes, group: Codes, groups: int) -> Floats:
        """Return weighted sums over those ``rows``, each of which has a ``group``.

        The columns are the gain at each price, the sales at each price, the revenue with no reserve, and the weight.
        """
        last_block = self._blocks[-1]
        price_count = last_block.prices.stop
        tally = np.zeros((groups, last_block.cells.stop, 3))
        self._tally(rows, group, tally)

        sums = np.empty((groups, 2 * price_count + 2))
        gains = sums[:, :price_count]
        sales = sums[:, price_count:-2]
        for multiples, block in zip(self.multiples, self._blocks, strict=True):
            slope, forgone, unsold = np.moveaxis(np.cumsum(tally[:, block.cells], axis=1), 2, 0)
            gains[:, block.prices] = multiples * slope[:, :-1] - forgone[:, :-1]
            # In the last cell nothing sells, so all revenue is forgone and all weight is unsold.
            sales[:, block.prices] = unsold[:, -1:] - unsold[:, :-1]
            sums[:, -2] = forgone[:, -1]
            sums[:, -1] = unsold[:, -1]
        return sums

    def project(self, directions: Floats) -> Singles:
        """Return each auction's gain curve times the matrix ``directions``, without forming the curves."""
        total = np.zeros((len(self.weight), directions.shape[1]), np.float32)
        for index, block in enumerate(self._blocks):
            own = directions[block.prices]
            per_slope = _sums_from_each_cell(own * self.multiples[index][:, None])
            per_level = _sums_from_each_cell(own)
            self._add_projection(index, per_slope, per_level, total)
        return total

    @abstractmethod
    def _tally(self, rows: Codes, group: Codes, tally: Floats) -> None:
        """Add to each group's tally how its curves change in each cell."""

    @abstractmethod
    def _add_projection(self, index: int, per_slope: Singles, per_level: Singles, total: Singles) -> None:
        """Add one list's part of ``project``, given the projections of a unit slope and level from each cell up."""


@dataclass(frozen=True)
class PlacedPairs(PlacedCurves):
    """Second-price curves: the cells of each auction's two bids in each list, and its ``second`` bid."""

    top_cells: Cells
    second_cells: Cells
    second: Singles

    def _tally(self, rows: Codes, group: Codes, tally: Floats) -> None:
        _tally_pairs(
            rows, group, self.top_cells, self.second_cells, self.second, self.relative_bases, self.weight, tally
        )

    def _add_projection(self, index: int, per_slope: Singles, per_level: Singles, total: Singles) -> None:
        first_cell = self._blocks[index].cells.start
        top = self.top_cells[:, index] - first_cell
        second = self.second_cells[:, index] - first_cell
        total += self.relative_bases[:, index, None] * (per_slope[second] - per_slope[top])
        total -= self.second[:, None] * per_level[second]


@dataclass(frozen=True)
class PlacedKnots(PlacedCurves):
    """Curves of any shape: each knot's cell in each list, and the other fields of ``Knots``."""

    cells: Cells
    starts: Ints
    level: Singles
    slope: Floats
    sales: Floats

    def _tally(self, rows: Codes, group: Codes, tally: Floats) -> None:
        first_cells = np.array([block.cells.start for block in self._blocks])
        knots = (self.starts, self.cells, self.level, self.slope, self.sales)
        _tally_knots(rows, group, *knots, first_cells, self.relative_bases, self.weight, tally)

    def _add_projection(self, index: int, per_slope: Singles, per_level: Singles, total: Singles) -> None:
        cells = self.cells[:, index] - self._blocks[index].cells.start
        base = self.relative_bases[:, index]
        _project_knots(self.starts, cells, self.level, self.slope, base, per_slope, per_level, total)


def find_cells(amounts: Floats, is_present: Mask, multiples: list[Floats], bases: Floats) -> Cells:
    """Return each amount's cell in each list. One that is not present lies in the first, under even a price of 0."""
    cells = np.empty((len(amounts), len(multiples)), np.int16)
    first_cell = 0
    for index, own in enumerate(multiples):
        cells[:, index] = first_cell + is_present * np.searchsorted(own, amounts / bases[:, index], side="right")
        first_cell += len(own) + 1
    return cells


def relative_bases(bases: Floats) -> Singles:
    """Return each base over the first."""
    return np.ascontiguousarray(bases / bases[:, :1], np.float32)


def relative_amounts(amounts: Floats, bases: Floats) -> Singles:
    """Return each amount over its first base."""
    return np.clip(amounts / bases[:, 0], -_LARGEST_RATIO, _LARGEST_RATIO).astype(np.float32)


def _sums_from_each_cell(by_price: Floats) -> Singles:
    """Return, for each cell, the sum of the rows of the prices above it. The last cell has none."""
    sums = np.cumsum(by_price[::-1], axis=0)[::-1]
    return np.vstack([sums, np.zeros((1, by_price.shape[1]))]).astype(np.float32)


@kernel
def _tally_pairs(
    rows: Codes,
    group: Codes,
    top_cells: Cells,
    second_cells: Cells,
    second: Singles,
    bases: Singles,
    weight: Singles,
    tally: Floats,
) -> None:
    """Record where each auction's reserve starts to set the price, and where it loses the sale."""
    for position in range(len(rows)):
        i = rows[position]
        into = tally[group[position]]
        for base in range(bases.shape[1]):
            binds_from = second_cells[i, base]
            unsold_from = top_cells[i, base]
            into[binds_from, _SLOPE] += weight[i] * bases[i, base]
            into[binds_from, _FORGONE] += weight[i] * second[i]
            into[unsold_from, _SLOPE] -= weight[i] * bases[i, base]
            into[unsold_from, _UNSOLD] += weight[i]


@kernel
def _tally_knots(
    rows: Codes,
    group: Codes,
    starts: Ints,
    cells: Cells,
    level: Singles,
    slope: Floats,
    sales: Floats,
    first_cells: Ints,
    bases: Singles,
    weight: Singles,
    tally: Floats,
) -> None:
    """Record that each knot counts from its list's first cell up to its own.

    The share that never sells is lost in the first cell, so that the last running sum is the whole weight.
    """
    for position in range(len(rows)):
        i = rows[position]
        into = tally[group[position]]
        for base in range(bases.shape[1]):
            own_weight = np.float64(weight[i])
            first_slope = 0.0
            never_sold = 1.0
            for j in range(starts[i], starts[i + 1]):
                cell = cells[j, base]
                into[cell, _SLOPE] -= own_weight * bases[i, base] * slope[j]
                into[cell, _FORGONE] += own_weight * level[j]
                into[cell, _UNSOLD] += own_weight * sales[j]
                first_slope = first_slope + slope[j]
                never_sold = never_sold - sales[j]
            into[first_cells[base], _SLOPE] += own_weight * bases[i, base] * first_slope
            into[first_cells[base], _UNSOLD] += own_weight * never_sold


@kernel
def _project_knots(
    starts: Ints,
    cells: np.ndarray,
    level: Singles,
    slope: Floats,
    base: Singles,
    per_slope: Singles,
    per_level: Singles,
    total: Singles,
) -> None:
    """Add each knot's gain: its slope at the prices up to it, less its level at the prices past it."""
    for i in range(len(total)):
        for j in range(starts[i], starts[i + 1]):
            for k in range(total.shape[1]):
                up_to_knot = per_slope[0, k] - per_slope[cells[j], k]
                total[i, k] += base[i] * slope[j] * up_to_knot - level[j] * per_level[cells[j], k]


@kernel
def sum_knots(starts: Ints, at: Floats, level: Floats, slope: Floats, reserves: Floats) -> Floats:
    """Add up the knots that each auction's reserve does not pass. An empty ``slope`` is 0."""
    total = zeros(len(reserves), np.float64)
    for i in range(len(reserves)):
        for j in range(starts[i], starts[i + 1]):
            rise = slope[j] * reserves[i] if len(slope) else 0.0
            total[i] += (level[j] + rise) * (reserves[i] <= at[j])  # a product, as a branch would be mispredicted
    return total
