"""``AutoReserve``: the simplest floors that earn as much as any on held-out auctions."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.features import usable_features
from floorwise.core.arrays import Ints
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.constant import best_constant
from floorwise.learn.contest import Candidate, unless_beaten
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.linear.selection import Request, fit_linear
from floorwise.learn.scaling import steady_scale
from floorwise.learn.screening import says_something
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import ConstantModel
from floorwise.policy.seller import Limits

_FEWEST = 60  # with fewer auctions, features are not tried


@dataclass(kw_only=True, eq=False, repr=False)
class AutoReserve(ReserveEstimator):
    """Chooses among no reserve, a constant, linear floors and the forest.

    All are scored on the same auctions, by fits that did not see them, and a plain floor wins a tie. Of the other two,
    the forest does. It takes the seller's limits and the ``random_state`` that every estimator does.

    Attributes
    ----------
    method_ : {"none", "constant", "linear", "forest"}
    scores_ : dict
        Each candidate's held-out revenue per auction.
    policy_ : Policy
    """

    def uses_features(self, auctions: TrainingSet) -> bool:
        return says_something(auctions)

    def _solve(self, task: Task) -> Solution:
        auctions = task.auctions
        limits = task.limits
        rows, learned = _with_features(auctions, limits)
        held = auctions.take(rows)
        plain = [
            Candidate("none", ConstantModel(reserve=limits.lowest), np.full(len(rows), limits.lowest)),
            _constant(auctions, limits, rows),
        ]
        self.scores_ = {candidate.name: held.mean(held.payoff(candidate.floors)) for candidate in (*plain, *learned)}
        best = unless_beaten(plain[0], plain[1], held, 1.0)
        if learned:
            leader = unless_beaten(learned[-1], learned[0], held, 0.7)
            # The best of several, with settings chosen on these same auctions, flatters a little.
            best = unless_beaten(best, leader, held, 1.5)
        self.method_ = best.name
        return Solution(best.name, best.model, {candidate.name: candidate.model for candidate in learned})


def _with_features(auctions: TrainingSet, limits: Limits) -> tuple[Ints, list[Candidate]]:
    """Return the auctions to compare on, and the candidates that use features, simplest first."""
    is_sparse = auctions.features.sparse is not None
    if len(auctions) < _FEWEST or not (is_sparse or usable_features(auctions)):
        return np.arange(len(auctions)), []
    step("Fitting linear floors")
    linear = fit_linear(auctions, limits, Request(quick=not is_sparse))
    rows, floors = linear.held_out
    candidates = [Candidate("linear", linear.model, floors)]
    if not is_sparse:
        forest = fit_forest(auctions, limits)
        candidates.append(Candidate("forest", forest.model, forest.held_out(auctions, limits, rows).floors))
    return rows, candidates


def _constant(auctions: TrainingSet, limits: Limits, rows: Ints) -> Candidate:
    sample = auctions.at_most(100_000, Draw.CONSTANT_SAMPLE)
    fold, own = ((part.draw(Draw.CONSTANT_FOLDS) * 5).astype(np.int64) for part in (sample, auctions.take(rows)))
    rests = [sample.take(fold != index) for index in range(5)]
    reserves = np.array([_steady_constant(rest, limits) if len(rest) else limits.lowest for rest in rests])
    return Candidate("constant", ConstantModel(reserve=_steady_constant(auctions, limits)), reserves[own])


def _steady_constant(auctions: TrainingSet, limits: Limits) -> float:
    """Return the peak of the smoothed curve where no limit binds. The exact peak is noisier on new auctions."""
    if limits != Limits() or auctions.unsold.any() or auctions.whole:
        return best_constant(auctions, limits)
    return steady_scale(np.ones(len(auctions)), auctions.curves, auctions.weight)
