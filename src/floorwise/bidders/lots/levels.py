"""What the features say of each lot: its usual price, and its group of lots with like bidding."""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from floorwise.auction.curves import GainCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import Input, make_inputs
from floorwise.bidders.lots.sightings import Sightings, Strengths
from floorwise.core.arrays import Floats, Ints, Mask, Rows
from floorwise.core.columns import Categories, is_times

_FEWEST_PRICES = 20  # with fewer, the features are not looked at
_USUAL_UNIT = 0.4  # and this is taken for the spread of prices
_LEAST_UNIT = 0.02
_FEWEST_IN_GROUP = 200
_MOST_GROUPS = 18
_MOST_PARTS = 12  # into which one category parts a group. A number parts it in three
_PRICE_BANDS = (0.1, 0.35, 0.65, 0.9)  # quantiles that sort contested lots by how they ended
_GROUP_COST = 7.0  # the log likelihood that a further group must earn, which is twice what chance gives
_FARTHEST_HINT = 4.0  # units


class Levels(NamedTuple):
    """Each lot's usual price, as a strength.

    Attributes
    ----------
    size : array
        The strength of the column that prices are in proportion to, such as the estimate.
    level : array
        The size, plus what the features add to it.
    unit : float
        The spread of prices around their level. A ``Law`` measures strengths in this unit.
    hints : array of shape (lots, 2)
        In that unit and about their group's mean: how high the reserve is for the level, and how much the features
        added. The first says something of the lot if a specialist chose the reserve. The second mends a level that
        was learned from only the prices which passed the reserve.
    """

    size: Floats
    level: Floats
    unit: float
    group: Ints
    hints: Floats

    @classmethod
    def of(cls, lots: TrainingSet, sightings: Sightings, strengths: Strengths, multiple_of: str | None) -> Levels:
        """Learn from the prices of contested lots. A lot with no weight gets a level, and has no say in any."""
        is_priced = sightings.is_contested & (lots.weight > 0)
        size = _size(lots, sightings, is_priced, strengths, multiple_of)
        over_size = np.where(is_priced, sightings.at - size, 0.0)
        if is_priced.sum() < _FEWEST_PRICES:
            level = size + over_size.sum() / max(is_priced.sum(), 1)
            return cls(size, level, _USUAL_UNIT, np.zeros(len(lots), np.int64), np.zeros((len(lots), 2)))
        typical = np.median(over_size[is_priced])
        prices = replace(lots, curves=GainCurves(np.exp(over_size - typical) * is_priced, np.zeros(len(lots))))
        inputs = make_inputs(prices)
        level = size + typical + fit_level(prices, inputs, fold_of(prices)).held_out
        residual = sightings.at - level
        low, high = np.quantile(residual[is_priced], [0.1, 0.9])
        unit = max(float(high - low) / 2.56, _LEAST_UNIT)  # which would be the sd, were they normal
        bands = np.searchsorted(np.quantile(residual[is_priced], _PRICE_BANDS), residual)
        outcome = np.where(is_priced, 3 + bands, np.minimum(sightings.seen, 1) + 1)
        group = _groups(inputs, outcome, lots.weight > 0)
        hints = [_about_the_mean(hint / unit, group) for hint in (sightings.reserve - level, level - size)]
        return cls(size, level, unit, group, np.column_stack(hints))

    def moved(self, centre: float, sd: float) -> Levels:
        """Return the levels with that place as their 0, and with so many units as one."""
        return self._replace(level=self.level + self.unit * centre, unit=self.unit * sd, hints=self.hints / sd)

    def take(self, rows: Rows) -> Levels:
        """Return those lots."""
        return Levels(self.size[rows], self.level[rows], self.unit, self.group[rows], self.hints[rows])


def _size(
    lots: TrainingSet, sightings: Sightings, is_priced: Mask, strengths: Strengths, multiple_of: str | None
) -> Floats:
    """Take the column that the user named, or else whichever prices follow most closely, be that the reserve."""
    table = lots.features
    numeric = (
        name for name, column in table.columns.items() if not (isinstance(column, Categories) or is_times(column))
    )
    names = [multiple_of] if multiple_of else numeric
    candidates = [strengths.of_prices(np.fmax(table.numbers(name), 0.0)) for name in names]
    if not multiple_of:
        candidates = [np.zeros(len(lots)), *candidates, sightings.reserve]
    filled = [np.where(known, own, np.median(own[known])) for own in candidates if (known := np.isfinite(own)).any()]
    if not is_priced.any():
        return filled[-1] if filled else np.zeros(len(lots))
    return min(filled, key=lambda size: (sightings.at - size)[is_priced].var(), default=np.zeros(len(lots)))


def _about_the_mean(values: Floats, group: Ints) -> Floats:
    is_known = np.isfinite(values)
    means = np.bincount(group, np.where(is_known, values, 0.0)) / np.maximum(np.bincount(group, is_known), 1)
    return np.where(is_known, np.clip(values - means[group], -_FARTHEST_HINT, _FARTHEST_HINT), 0.0)


def _groups(inputs: list[Input], outcome: Ints, counts: Mask) -> Ints:
    """Part the lots by up to two features, as long as one clearly changes how lots end."""
    outcomes = int(outcome.max()) + 1

    def parted(group: Ints, by: Input) -> Ints:
        bins = by.bin_of[by.slots].astype(np.int64)
        part = np.minimum(bins, _MOST_PARTS - 1) if by.is_category else 3 * bins // (bins.max() + 1)
        is_large = np.bincount(group * _MOST_PARTS + part, counts)[group * _MOST_PARTS + part] >= _FEWEST_IN_GROUP
        return np.unique(group * (_MOST_PARTS + 1) + np.where(is_large, part, _MOST_PARTS), return_inverse=True)[1]

    def merit(group: Ints) -> float:
        table = np.bincount(group * outcomes + outcome, counts, outcomes * (group.max() + 1)).reshape(-1, outcomes)
        lots = table.sum(axis=1, keepdims=True)
        return float(xlogy(table, table / np.maximum(lots, 1)).sum() - _GROUP_COST * np.count_nonzero(lots))

    group = np.zeros(len(outcome), np.int64)
    for _ in range(2):
        finer = (parted(group, feature) for feature in inputs)
        group = max([group, *(groups for groups in finer if groups.max() < _MOST_GROUPS)], key=merit)
    return group
