"""Choosing between methods by their floors for the same held-out auctions."""

from __future__ import annotations

import math
from typing import NamedTuple

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.features import usable_features
from floorwise.core.arrays import Floats, Ints
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.linear.selection import Request, fit_linear
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.policy import Model
from floorwise.policy.seller import Limits

_FEWEST_FOR_FEATURES = 60  # auctions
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
    return auctions.features.sparse is not None or bool(usable_features(auctions))


def compare_forest_with_linear(auctions: TrainingSet, limits: Limits, z: float) -> tuple[Contest, ForestModel]:
    """Fit linear floors and the forest, which wins unless they lead by ``z`` standard errors.

    Returns the contest, and the forest whether it won or not.
    """
    linear_fit = fit_linear(auctions, limits, Request(quick=True))
    rows, linear_floors = linear_fit.held_out
    linear = Candidate("linear", linear_fit.model, linear_floors)

    forest_fit = fit_forest(auctions, limits)
    forest = Candidate("forest", forest_fit.model, forest_fit.held_out_floors(auctions, limits, rows))

    winner = keep_unless_beaten(forest, linear, auctions.take(rows), z)
    return Contest(rows, [linear, forest], winner), forest_fit.model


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
