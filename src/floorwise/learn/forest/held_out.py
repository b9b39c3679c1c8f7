"""A forest's floors for its own auctions, from trees that did not see them, and the sell rate that they reach."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats
from floorwise.core.draws import Draw
from floorwise.learn.scaling import HeldOut, highest_that_sells, wanted_sell_rate
from floorwise.policy.forest.model import Contexts, Correction, Curves, ForestModel
from floorwise.policy.seller import Limits

_FOR_SELL_RATE = 60_000  # auctions, which measure a rate to a fifth of a point
_LOG_BONUSES = (-12.0, 14.0)  # over a typical bid: from one that moves no floor to one that lowers them all
_HALVINGS = 20  # of that range, which leave the bonus exact to 0.003%


@dataclass(frozen=True)
class ForestFit:
    """The model; the training auctions' ``contexts``, out of fold; and for each fold, the trees that never saw it."""

    model: ForestModel
    contexts: Contexts
    fold: Codes
    unseen: list[Correction]

    def curves(self, rows: np.ndarray) -> Curves:
        """Return those auctions' held-out curves."""
        values = np.empty((len(rows), self.model.correction.trees.values.shape[1]), np.float32)
        for index, correction in enumerate(self.unseen):
            own = self.fold[rows] == index
            model = self.model.model_copy(update={"correction": correction})
            values[own] = model.curves_of(self.contexts.take(rows[own])).values
        return Curves(self.contexts.bases[rows], values)

    def held_out(self, auctions: TrainingSet, limits: Limits, rows: np.ndarray) -> HeldOut:
        """Return those auctions' held-out floors."""
        return HeldOut(rows, self.model.peaks(self.curves(rows), auctions.unsold[rows], limits))


def meeting_sell_rate(fit: ForestFit, auctions: TrainingSet, limits: Limits) -> ForestModel:
    """Pay the least bonus per sale that sells enough held-out auctions.

    One bonus for all contexts is the Lagrange multiplier: it buys sales where they cost least. But where floors
    jump between price clusters it can overshoot, so smaller bonuses under a cap are tried too.
    """
    rows = np.flatnonzero(auctions.draw(Draw.FOREST_SAMPLE) < _FOR_SELL_RATE / len(auctions))
    sample = auctions.take(rows)
    curves = fit.curves(rows)
    wanted = wanted_sell_rate(sample, limits)

    # The limit must hold out of fold, and for the whole forest, whose floors can lie nearer to a cliff.
    both = (curves, fit.model.curves_of(fit.model.contexts(sample.features)))

    def floors(bonus: float, cap: float | None = None, of: Curves = curves) -> Floats:
        return fit.model.model_copy(update={"sale_bonus": bonus, "cap": cap}).peaks(of, sample.unsold, limits)

    def sells_enough(bonus: float, cap: float | None = None) -> bool:
        return all(sample.sell_rate(floors(bonus, cap, half)) >= wanted for half in both)

    if sells_enough(0.0):
        return fit.model
    unit = fit.model.unit
    low, high = _LOG_BONUSES
    for _ in range(_HALVINGS):
        middle = (low + high) / 2
        low, high = (low, middle) if sells_enough(unit * np.exp(middle)) else (middle, high)
    bonus = unit * float(np.exp(high))
    options: list[tuple[float, float | None]] = [(bonus, None)] if sells_enough(bonus) else []
    for smaller in (0.0, bonus / 2, bonus * 0.99):
        options.append(
            (smaller, min(highest_cap(floors(smaller, None, half), sample, limits, wanted) for half in both))
        )
    options = [option for option in options if sells_enough(*option)] or [(0.0, limits.lowest)]
    bonus, cap = max(options, key=lambda setting: sample.mean(sample.payoff(floors(*setting))))
    return fit.model.model_copy(update={"sale_bonus": bonus, "cap": cap})


def highest_cap(floors: Floats, auctions: TrainingSet, limits: Limits, rate: float) -> float:
    """Return the highest cap on these floors under which ``rate`` of the auctions sell."""
    auction, at, _ = auctions.curves.sale_points()
    room = np.where(floors[auction] <= at, max(floors.max(), auctions.top.max()), at)
    return max(highest_that_sells(auctions, room, rate), limits.lowest)
