"""What a forest over a table's fields predicts that each group of auctions would earn at each price.

A group of ten auctions says little about its own best price. The forest shares what it learns between groups, so its
curves are steady even there. They can be biased, though, so each is blended with the group's own.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask, Singles
from floorwise.core.columns import Table
from floorwise.core.compiled import kernel
from floorwise.core.draws import Draw
from floorwise.core.threads import chunks, in_order
from floorwise.learn.constant import best_constant
from floorwise.learn.contest import Candidate, keep_unless_beaten
from floorwise.learn.forest.held_out import ForestFit
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.rules.cells import Cells, labels_of
from floorwise.policy.forest.model import ASKED_SHADE, Curves
from floorwise.policy.forest.prices import LEVEL
from floorwise.policy.linear import ConstantModel
from floorwise.policy.seller import Limits

#: A forest is fitted to at most this many auctions. With more, a table's budget is what holds it back.
MOST_AUCTIONS = 500_000

_CHUNK = 8192  # cells whose curves are predicted at once
_CHUNKS_AHEAD = 2  # that are being predicted at a time, which bounds the memory
_OVER_ONE_FLOOR_Z = 1.0  # standard errors by which the forest must beat a single floor

# A group's own curve has at most half of the say, since it shows the past and the forest prices the days ahead.
_MOST_OWN_SHARE = 0.5
_AUCTIONS_FOR_HALF_OF_THAT = 500


class GroupCurves(NamedTuple):
    """Each group's gain over no floor, and the weight that sells in it, at each price."""

    gains: Singles
    sales: Singles


def blend(own: np.ndarray, predicted: Singles, bid_count: np.ndarray) -> np.ndarray:
    """Return the groups' predicted curves, moved towards their own by the weight of their evidence."""
    own_share = _MOST_OWN_SHARE * bid_count / (bid_count + _AUCTIONS_FOR_HALF_OF_THAT)
    blended: np.ndarray = own - predicted
    blended *= own_share[:, None].astype(blended.dtype)
    blended += predicted
    return blended


@dataclass(frozen=True)
class PredictedCurves:
    """A forest that knows only the ``fields``, and the ``sample`` that it was fitted to."""

    fields: list[str]
    forest: ForestFit
    sample: TrainingSet

    @classmethod
    def fit(cls, auctions: TrainingSet, fields: list[str], most_auctions: int = MOST_AUCTIONS) -> PredictedCurves:
        """Fit the forest to the fields' values as rules see them."""
        features = Table(len(auctions), dict(labels_of(auctions.features, fields)))
        sample = replace(auctions, features=features, whole=None).at_most(most_auctions, Draw.RULES_SAMPLE)
        return cls(fields, fit_forest(sample, Limits()), sample)

    def beats_one_floor(self, limits: Limits, bonus: float = 0.0) -> bool:
        """Return whether the forest's floors clearly earn more than a single one, on auctions that it did not see."""
        sample = replace(self.sample, unsold=self.sample.unsold - bonus)
        in_range = Limits(min_floor=limits.min_floor, max_floor=limits.max_floor)
        reserve = best_constant(sample, in_range)
        constant = Candidate("constant", ConstantModel(reserve=reserve), np.full(len(sample), reserve))
        floors = self.forest.held_out_floors(sample, in_range, np.arange(len(sample)))
        forest = Candidate("forest", self.forest.model, floors)
        return keep_unless_beaten(constant, forest, sample, _OVER_ONE_FLOOR_Z) is forest

    def by_group(self, auctions: TrainingSet, group: Ints, groups: int, prices: Floats) -> GroupCurves:
        """Return the curves of groups of auctions. Those with the same values of the fields must be in one group."""
        cells = Cells.over(labels_of(auctions.features, self.fields), len(auctions))
        weight = np.bincount(cells.of_auction, auctions.weight)
        unsold_worth = np.bincount(cells.of_auction, auctions.weight * auctions.unsold)
        group_of_cell = np.empty(len(cells), np.int64)
        group_of_cell[cells.of_auction] = group

        model = self.forest.model
        is_fixed = model.prices.base_of != LEVEL
        asked = prices * ASKED_SHADE / model.unit
        shape = (groups, len(prices))
        sums = GroupCurves(np.zeros(shape, np.float32), np.zeros(shape, np.float32))

        def predict(rows: slice) -> GroupCurves:
            curves = model.curves_of(model.contexts(cells.table.take(rows)))
            listed = model.prices.multiples * curves.bases[:, model.prices.base_of]
            gains, sell_rates = read_curves(curves, listed, is_fixed, asked)
            gains *= (weight[rows] * curves.bases[:, LEVEL] * model.unit)[:, None]
            gains -= unsold_worth[rows, None] * sell_rates
            sell_rates *= weight[rows, None]
            return GroupCurves(gains, sell_rates)

        parts = chunks(len(cells), _CHUNK)
        for rows, predicted in zip(parts, in_order(predict, parts, _CHUNKS_AHEAD), strict=True):
            add_to_groups(group_of_cell[rows], predicted.gains, sums.gains)
            add_to_groups(group_of_cell[rows], predicted.sales, sums.sales)
        return sums


def read_curves(curves: Curves, listed: Floats, is_fixed: Mask, prices: Floats) -> tuple[Singles, Singles]:
    """Return each row's gain and sell rate at the rising ``prices``, from those at its own ``listed`` ones."""
    gains = np.empty((len(listed), len(prices)), np.float32)
    sell_rates = np.empty_like(gains)
    _interpolate(curves.values, listed, np.argsort(listed, axis=1, kind="stable"), is_fixed, prices, gains, sell_rates)
    return gains, np.minimum.accumulate(sell_rates, axis=1)  # the trees' noise can make a rate rise with the price


@kernel
def _interpolate(
    values: Singles, listed: Floats, order: Ints, is_fixed: Mask, prices: Floats, gains: Singles, sell_rates: Singles
) -> None:
    """Join the listed prices by lines. A curve has a cliff just past a fixed price, and so takes its next value."""
    count = listed.shape[1]
    for i in range(len(values)):
        above = 1
        for k in range(len(prices)):
            while above < count and listed[i, order[i, above]] < prices[k]:
                above += 1
            low = order[i, above - 1]
            if above < count:
                high = order[i, above]
                share = 1.0 if is_fixed[low] else (prices[k] - listed[i, low]) / (listed[i, high] - listed[i, low])
                gains[i, k] = values[i, low] + share * (values[i, high] - values[i, low])
                sell_rates[i, k] = values[i, count + low] + share * (values[i, count + high] - values[i, count + low])
            else:
                # Past the dearest listed price, revenue and sales fall to nothing by twice that price.
                left = 0.0 if is_fixed[low] else max(2 - prices[k] / listed[i, low], 0.0)
                without_floor = values[i, 2 * count]
                gains[i, k] = left * (values[i, low] + without_floor) - without_floor
                sell_rates[i, k] = left * values[i, count + low]


@kernel
def add_to_groups(group: Ints, curves: Singles, sums: Singles) -> None:
    """Add each curve to its group's sum."""
    for i in range(len(group)):
        for k in range(curves.shape[1]):
            sums[group[i], k] += curves[i, k]
