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
from floorwise.bidders.lots.observations import LogScale, Observations
from floorwise.core.arrays import Floats, Ints, Mask, Rows
from floorwise.core.columns import Categories, is_times

_FEWEST_PRICES = 20  # with fewer, the features are not looked at
_USUAL_UNIT = 0.4  # and this is taken for the spread of prices
_LEAST_UNIT = 0.02
_DECILE_RANGE = 2.56  # sds from the first to the last decile of a normal distribution
_FEWEST_IN_GROUP = 200
_MOST_GROUPS = 18
_MOST_PARTS = 12  # into which one category parts a group. A number parts it in three
_PRICE_BANDS = (0.1, 0.35, 0.65, 0.9)  # quantiles that sort contested lots by how they ended
_GROUP_COST = 7.0  # the log likelihood that a further group must earn, which is twice what chance gives
_LARGEST_COVARIATE = 4.0  # units


class Levels(NamedTuple):
    """Each lot's usual price, as a log price.

    Attributes
    ----------
    size : array
        The log of the column that prices are in proportion to, such as the estimate.
    level : array
        The size, plus what the features add to it.
    unit : float
        The spread of prices around their level. Positions are measured in this unit.
    covariates : array of shape (lots, 2)
        In that unit and about their group's mean: how high the reserve is for the level, and how much the features
        added. The first says something of the lot if a specialist chose the reserve. The second mends a level that
        was learned from only the prices which passed the reserve.
    """

    size: Floats
    level: Floats
    unit: float
    group: Ints
    covariates: Floats

    @classmethod
    def of(cls, lots: TrainingSet, observations: Observations, log_scale: LogScale, multiple_of: str | None) -> Levels:
        """Learn from the prices of contested lots. A lot with no weight gets a level, and has no say in any."""
        is_priced = observations.is_contested & (lots.weight > 0)
        size = _choose_size(lots, observations, is_priced, log_scale, multiple_of)
        over_size = np.where(is_priced, observations.at - size, 0.0)
        if is_priced.sum() < _FEWEST_PRICES:
            level = size + over_size.sum() / max(is_priced.sum(), 1)
            return cls(size, level, _USUAL_UNIT, np.zeros(len(lots), np.int64), np.zeros((len(lots), 2)))

        typical = np.median(over_size[is_priced])
        prices = replace(lots, curves=GainCurves(np.exp(over_size - typical) * is_priced, np.zeros(len(lots))))
        inputs = make_inputs(prices)
        level = size + typical + fit_level(prices, inputs, fold_of(prices)).held_out

        residual = observations.at - level
        low, high = np.quantile(residual[is_priced], [0.1, 0.9])
        unit = max(float(high - low) / _DECILE_RANGE, _LEAST_UNIT)

        # The outcome is 0 if bought outright, 1 if unsold, 2 if sold with no contest, and else 3 + the price band.
        bands = np.searchsorted(np.quantile(residual[is_priced], _PRICE_BANDS), residual)
        outcome = np.where(is_priced, 3 + bands, np.minimum(observations.seen, 1) + 1)
        group = _group_lots(inputs, outcome, lots.weight > 0)

        covariates = [
            _centre_by_group((observations.reserve - level) / unit, group),
            _centre_by_group((level - size) / unit, group),
        ]
        return cls(size, level, unit, group, np.column_stack(covariates))

    def rescaled(self, centre: float, sd: float) -> Levels:
        """Return the levels with that position as their 0, and with so many units as one."""
        return self._replace(
            level=self.level + self.unit * centre, unit=self.unit * sd, covariates=self.covariates / sd
        )

    def take(self, rows: Rows) -> Levels:
        """Return those lots."""
        return Levels(self.size[rows], self.level[rows], self.unit, self.group[rows], self.covariates[rows])


def _choose_size(
    lots: TrainingSet, observations: Observations, is_priced: Mask, log_scale: LogScale, multiple_of: str | None
) -> Floats:
    """Take the column that the user named, or else whichever prices follow most closely, be that the reserve."""
    table = lots.features

    def log_column(name: str) -> Floats:
        return log_scale.of_prices(np.fmax(table.numbers(name), 0.0))

    no_size = np.zeros(len(lots))
    if multiple_of:
        candidates = [log_column(multiple_of)]
    else:
        candidates = [no_size]
        for name, column in table.columns.items():
            if not (isinstance(column, Categories) or is_times(column)):
                candidates.append(log_column(name))
        candidates.append(observations.reserve)

    filled = []
    for candidate in candidates:
        is_known = np.isfinite(candidate)
        if is_known.any():
            filled.append(np.where(is_known, candidate, np.median(candidate[is_known])))

    if not filled:
        return no_size
    if not is_priced.any():
        return filled[-1]
    return min(filled, key=lambda size: (observations.at - size)[is_priced].var())


def _centre_by_group(values: Floats, group: Ints) -> Floats:
    """Return each value less its group's mean, clipped, and 0 where it is unknown."""
    is_known = np.isfinite(values)
    means = np.bincount(group, np.where(is_known, values, 0.0)) / np.maximum(np.bincount(group, is_known), 1)
    return np.where(is_known, np.clip(values - means[group], -_LARGEST_COVARIATE, _LARGEST_COVARIATE), 0.0)


def _group_lots(inputs: list[Input], outcome: Ints, is_counted: Mask) -> Ints:
    """Part the lots by up to two features, as long as one clearly changes how lots end."""
    outcomes = int(outcome.max()) + 1

    def split(group: Ints, by: Input) -> Ints:
        bins = by.bin_of[by.slots].astype(np.int64)
        part = np.minimum(bins, _MOST_PARTS - 1) if by.is_category else 3 * bins // (bins.max() + 1)
        cell = group * _MOST_PARTS + part
        is_large = np.bincount(cell, is_counted)[cell] >= _FEWEST_IN_GROUP
        pooled = np.where(is_large, part, _MOST_PARTS)  # a group's small parts stay together
        return np.unique(group * (_MOST_PARTS + 1) + pooled, return_inverse=True)[1]

    def penalised_log_likelihood(group: Ints) -> float:
        table = np.bincount(group * outcomes + outcome, is_counted, outcomes * (group.max() + 1)).reshape(-1, outcomes)
        lots = table.sum(axis=1, keepdims=True)
        return float(xlogy(table, table / np.maximum(lots, 1)).sum() - _GROUP_COST * np.count_nonzero(lots))

    group = np.zeros(len(outcome), np.int64)
    for _ in range(2):
        finer = (split(group, feature) for feature in inputs)
        allowed = [groups for groups in finer if groups.max() < _MOST_GROUPS]
        group = max([group, *allowed], key=penalised_log_likelihood)
    return group
