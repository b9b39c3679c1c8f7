"""A forest's floors for its own auctions, from trees that did not see them, and lowering them to meet a sell rate."""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Ints
from floorwise.core.draws import Draw
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.learn.sell_rate import highest_cap, least_bonus
from floorwise.policy.forest.model import Contexts, Correction, Curves, ForestModel
from floorwise.policy.seller import Limits

_ROWS_FOR_SELL_RATE = 60_000  # which measure a rate to a fifth of a point
_HIGHEST_LOG_BONUS = 14.0  # over a typical bid: enough to lower every floor
_HALVINGS = 20  # which leave the bonus exact to 0.003%
_SHARES_OF_BONUS = (0.0, 0.5, 0.99)  # that are tried together with a cap


@dataclass(frozen=True)
class ForestFit:
    """The model; the training auctions' ``contexts``, out of fold; and for each fold, the trees that never saw it."""

    model: ForestModel
    contexts: Contexts
    fold: Codes
    out_of_fold: list[Correction]

    def held_out_curves(self, rows: Ints) -> Curves:
        """Return the curves of those training auctions, from trees that did not see them."""
        values = np.empty((len(rows), self.model.prices.curve_width), np.float32)
        for index, correction in enumerate(self.out_of_fold):
            in_fold = self.fold[rows] == index
            model = self.model.model_copy(update={"correction": correction})
            values[in_fold] = model.curves_of(self.contexts.take(rows[in_fold])).values
        return Curves(self.contexts.bases[rows], values)

    def held_out_floors(self, auctions: TrainingSet, limits: Limits, rows: Ints) -> Floats:
        """Return the floors of those training auctions, from trees that did not see them."""
        return self.model.best_floors(self.held_out_curves(rows), auctions.unsold[rows], limits)


class _Lowering(NamedTuple):
    """A way to lower a forest's floors: a bonus for each sale, and a highest floor."""

    bonus: float
    cap: float | None = None

    def apply(self, model: ForestModel) -> ForestModel:
        return model.model_copy(update={"sale_bonus": self.bonus, "cap": self.cap})


def meet_sell_rate(fit: ForestFit, auctions: TrainingSet, limits: Limits) -> ForestModel:
    """Return the model, with the least bonus per sale that sells enough held-out auctions.

    Where floors jump between clusters of prices, that bonus can overshoot. So smaller ones under a cap are tried too.
    """
    model = fit.model
    rows = np.flatnonzero(auctions.draw(Draw.FOREST_SAMPLE) < _ROWS_FOR_SELL_RATE / len(auctions))
    sample = auctions.take(rows)
    wanted = wanted_sell_rate(sample, limits)

    # The limit must hold out of fold, and also for the whole forest, whose floors can lie nearer to a cliff.
    held_out = fit.held_out_curves(rows)
    both_curves = (held_out, model.curves_of(model.contexts(sample.features)))

    def floors(lowering: _Lowering, curves: Curves) -> Floats:
        return lowering.apply(model).best_floors(curves, sample.unsold, limits)

    def sells_enough(lowering: _Lowering) -> bool:
        return all(sample.sell_rate(floors(lowering, curves)) >= wanted for curves in both_curves)

    def mean_payoff(lowering: _Lowering) -> float:
        return sample.mean(sample.payoff(floors(lowering, held_out)))

    bonus = least_bonus(
        lambda tried: sells_enough(_Lowering(tried)), model.unit, highest_log=_HIGHEST_LOG_BONUS, halvings=_HALVINGS
    )
    if not bonus:
        return model

    options = [_Lowering(bonus)]
    for share in _SHARES_OF_BONUS:
        uncapped = _Lowering(bonus * share)
        cap = min(highest_cap(sample, floors(uncapped, curves), wanted) for curves in both_curves)
        options.append(uncapped._replace(cap=max(cap, limits.lowest)))

    lowest_floors = _Lowering(bonus=0.0, cap=limits.lowest)
    best = max(filter(sells_enough, options), key=mean_payoff, default=lowest_floors)
    return best.apply(model)
