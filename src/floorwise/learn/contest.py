"""Choosing between methods by their floors for the same held-out auctions."""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.features import each_usable_feature
from floorwise.core.arrays import Floats, Ints
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.core.threads import alongside
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.linear.selection import Request, fit_linear
from floorwise.learn.scaling import HeldOut
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.policy import Model
from floorwise.policy.seller import Limits

_FEWEST_FOR_FEATURES = 60  # auctions
_MOST_FOR_LINEAR = 200_000  # auctions, until they have shown that they can win
_MOST_TO_JUDGE_ON = 70_000  # auctions outside that sample, which add to the 30,000 that a linear fit holds out
_NEGLIGIBLE_LEAD = 1e-5  # of what is at stake. Shading a floor to stay under a bid moves revenue by less


class Candidate(NamedTuple):
    """A method's model, and its floors for the contest's auctions from fits that did not see them."""

    name: str
    model: Model
    floors: Floats


class Contest(NamedTuple):
    """The auctions that were compared on, the candidates with the simplest first, and the one that won."""

    rows: Ints
    candidates: list[Candidate]
    winner: Candidate


def can_compare_features(auctions: TrainingSet) -> bool:
    """Return whether there are features, and enough auctions to judge the methods that use them."""
    if len(auctions) < _FEWEST_FOR_FEATURES:
        return False
    return auctions.features.sparse is not None or any(each_usable_feature(auctions))


def compare_forest_with_linear(auctions: TrainingSet, limits: Limits, z: float) -> tuple[Contest, ForestModel]:
    """Fit linear floors and the forest, which wins unless they lead by ``z`` standard errors.

    On a large log, linear floors first learn from a sample. Only if they then earn more than the forest do they learn
    from every auction, and stand against it again. Returns the contest, and the forest whether it won or not.
    """
    with alongside(lambda: _fit_linear_on_sample(auctions, limits)) as linear_on_sample:
        forest_fit = fit_forest(auctions, limits)
        model, held_out = linear_on_sample()

    def judge(linear_model: Model, own: HeldOut, required_z: float) -> Contest:
        linear = Candidate("linear", linear_model, own.floors)
        forest = Candidate("forest", forest_fit.model, forest_fit.held_out_floors(auctions, limits, own.rows))
        winner = keep_unless_beaten(forest, linear, auctions.take(own.rows), required_z)
        return Contest(own.rows, [linear, forest], winner)

    if len(auctions) <= _MOST_FOR_LINEAR:
        return judge(model, held_out, z), forest_fit.model
    contest = judge(model, held_out, 0.0)
    if contest.winner.name == "linear":
        step("Fitting linear floors on every auction")
        linear_fit = fit_linear(auctions, limits, Request(quick=True))
        contest = judge(linear_fit.model, linear_fit.held_out, z)
    return contest, forest_fit.model


def _fit_linear_on_sample(auctions: TrainingSet, limits: Limits) -> tuple[Model, HeldOut]:
    """Fit linear floors on at most ``_MOST_FOR_LINEAR`` auctions. Return them, and their floors for some others."""
    if len(auctions) <= _MOST_FOR_LINEAR:
        fit = fit_linear(auctions, limits, Request(quick=True))
        return fit.model, fit.held_out

    place = auctions.draw(Draw.CONTEST_SAMPLE) * len(auctions)  # about each auction's rank in a random order
    sample = np.flatnonzero(place < _MOST_FOR_LINEAR)
    fit = fit_linear(auctions.take(sample), limits, Request(quick=True))

    others = np.flatnonzero((place >= _MOST_FOR_LINEAR) & (place < _MOST_FOR_LINEAR + _MOST_TO_JUDGE_ON))
    floors = limits.clip(fit.model.floors(auctions.features.take(others), auctions.unsold[others], limits))
    rows = np.concatenate([sample[fit.held_out.rows], others])
    return fit.model, HeldOut(rows, np.concatenate([fit.held_out.floors, floors]))


def keep_unless_beaten(default: Candidate, challenger: Candidate, held_out: TrainingSet, z: float) -> Candidate:
    """Return the default, unless the challenger earns more by ``z`` standard errors of the paired differences.

    A higher floor wins a little often and loses much rarely, so a small sample may hold none of its losses. Where the
    challenger raises any floor, it is therefore judged as if the sample had held one more lost sale. That sale would
    both widen the standard error and lower the mean, so it enters the required lead twice.
    """
    differences = held_out.weight * (held_out.payoff(challenger.floors) - held_out.payoff(default.floors))
    lost_sale = 0.0
    if (challenger.floors > default.floors).any():
        lost_sale = held_out.mean(held_out.curves.at_stake(challenger.floors))

    standard_error = math.sqrt(((differences - differences.mean()) ** 2).sum() + lost_sale**2)
    negligible = _NEGLIGIBLE_LEAD * held_out.weight @ held_out.curves.at_stake(held_out.top)
    required_lead = z * (standard_error + lost_sale) + negligible
    return challenger if differences.sum() > required_lead else default
