"""``AutoReserve``: the simplest floors that earn as much as any on held-out auctions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints
from floorwise.core.draws import Draw
from floorwise.core.prices import PRICE_STEP, PriceMenu, round_down
from floorwise.core.progress import step
from floorwise.core.threads import alongside
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.constant import best_constant
from floorwise.learn.contest import (
    Candidate,
    Contest,
    can_compare_features,
    compare_forest_with_linear,
    keep_unless_beaten,
)
from floorwise.learn.linear.selection import Request, fit_linear
from floorwise.learn.scaling import SHADE, steady_scale
from floorwise.learn.screening import any_feature_moves_prices
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import ConstantModel
from floorwise.policy.seller import Limits

# The standard errors by which one method must lead another.
_CONSTANT_OVER_NONE_Z = 1.0
_LINEAR_OVER_FOREST_Z = 0.7
_FEATURES_OVER_PLAIN_Z = 1.5  # the best of several, with settings chosen on these same auctions, flatters a little
#: Where a constant pays and a feature clearly moves prices, floors that follow it are likely to pay more.
_MOVING_FEATURES_OVER_CONSTANT_Z = 0.5
#: Where none does, floors that hardly vary are a constant whose height was chosen on these same auctions. On pure noise
#: they often lead the constant, which is scored out of fold, by two or three standard errors.
_FLAT_FLOORS_OVER_CONSTANT_Z = 4.0
_FLAT_SPREAD = 0.1  # the floors' standard deviation over their mean

_CONSTANT_FOLDS = 5
_MOST_FOR_CONSTANT_FOLDS = 100_000  # auctions


@dataclass(kw_only=True, eq=False, repr=False)
class AutoReserve(ReserveEstimator):
    """Chooses among no reserve, a constant, linear floors and the forest.

    All are scored on the same auctions, by fits that did not see them, and a plain floor wins a tie. Of the other two,
    the forest does.

    Parameters
    ----------
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life, random_state
        As in ``ConstantReserve``.

    Attributes
    ----------
    method_ : {"none", "constant", "linear", "forest"}
    scores_ : dict
        Each candidate's held-out revenue per auction.
    policy_ : Policy

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_absolute_sum(300)
    >>> fw.AutoReserve().fit(X, bids).predict(X).shape
    (300,)
    """

    def uses_features(self, auctions: TrainingSet) -> bool:
        return any_feature_moves_prices(auctions)

    def _solve(self, task: Task) -> Solution:
        auctions = task.auctions
        limits = task.limits
        with alongside(lambda: _fit_constant(auctions, limits)) as fitted_constant:
            contest = _fit_with_features(auctions, limits)
            constant_model, fold_reserves = fitted_constant()
        rows = contest.rows if contest else np.arange(len(auctions))
        with_features = contest.candidates if contest else []
        held_out = auctions.take(rows)

        no_floor = Candidate("none", ConstantModel(reserve=limits.lowest), np.full(len(rows), limits.lowest))
        constant = Candidate("constant", constant_model, fold_reserves[_fold_of(held_out)])
        self.scores_ = {
            candidate.name: held_out.mean(held_out.payoff(candidate.floors))
            for candidate in (no_floor, constant, *with_features)
        }

        best = keep_unless_beaten(no_floor, constant, held_out, _CONSTANT_OVER_NONE_Z)
        if contest:
            best = _keep_unless_features_pay(best, contest.winner, held_out)
        self.method_ = best.name
        return Solution(best.name, best.model, {candidate.name: candidate.model for candidate in with_features})


def _keep_unless_features_pay(plain: Candidate, with_features: Candidate, held_out: TrainingSet) -> Candidate:
    """Return no floor or the constant, unless the floors that use features lead it by enough."""
    floors = with_features.floors
    z = _FEATURES_OVER_PLAIN_Z
    if plain.name == "constant":
        if any_feature_moves_prices(held_out):
            z = _MOVING_FEATURES_OVER_CONSTANT_Z
        elif floors.std() < _FLAT_SPREAD * floors.mean():
            z = _FLAT_FLOORS_OVER_CONSTANT_Z
    return keep_unless_beaten(plain, with_features, held_out, z)


def _fit_with_features(auctions: TrainingSet, limits: Limits) -> Contest | None:
    """Fit and compare the methods that use features, if any can be tried."""
    if not can_compare_features(auctions):
        return None
    if auctions.features.sparse is None:
        contest, _ = compare_forest_with_linear(auctions, limits, _LINEAR_OVER_FOREST_Z)
        return contest

    # The forest takes no sparse input, so linear floors get their full search.
    step("Fitting linear floors")
    fit = fit_linear(auctions, limits, Request(quick=False))
    linear = Candidate("linear", fit.model, fit.held_out.floors)
    return Contest(fit.held_out.rows, [linear], winner=linear)


def _fit_constant(auctions: TrainingSet, limits: Limits) -> tuple[ConstantModel, Floats]:
    """Fit one floor. Return it, and for each fold the floor that was fitted without that fold."""
    sample = auctions.at_most(_MOST_FOR_CONSTANT_FOLDS, Draw.CONSTANT_SAMPLE)
    sample_fold = _fold_of(sample)
    fold_reserves = np.full(_CONSTANT_FOLDS, limits.lowest, np.float64)
    for fold in range(_CONSTANT_FOLDS):
        others = sample.take(sample_fold != fold)
        if len(others):
            fold_reserves[fold] = _steady_constant(others, limits)

    return ConstantModel(reserve=_steady_constant(auctions, limits)), fold_reserves


def _fold_of(auctions: TrainingSet) -> Ints:
    return (auctions.draw(Draw.CONSTANT_FOLDS) * _CONSTANT_FOLDS).astype(np.int64)


def _steady_constant(auctions: TrainingSet, limits: Limits) -> float:
    """Return the peak of the smoothed curve where no limit binds. The exact peak is noisier on new auctions."""
    if limits != Limits() or auctions.unsold.any() or auctions.whole:
        return best_constant(auctions, limits)
    peak = steady_scale(np.ones(len(auctions)), auctions.curves, auctions.weight)
    # Rounding down keeps every sale, so the shading that guards against a float's error is not needed.
    return round_down(peak / SHADE, PriceMenu().with_default_step(auctions.price_unit()).step or PRICE_STEP)
