"""Choosing between two methods by their floors for the same held-out auctions."""

from __future__ import annotations

import math
from typing import NamedTuple

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.policy.policy import Model


class Candidate(NamedTuple):
    """A method's model."""

    name: str
    model: Model
    floors: Floats  # for the common held-out auctions, from fits that did not see them


def unless_beaten(simple: Candidate, rival: Candidate, held: TrainingSet, errors: float) -> Candidate:
    """Keep the simple one unless the rival leads by that many standard errors, with one more lost sale allowed for."""
    edge = held.weight * (held.payoff(rival.floors) - held.payoff(simple.floors))
    stake = held.mean(held.curves.at_stake(rival.floors)) if (rival.floors > simple.floors).any() else 0.0
    uncertainty = math.sqrt(((edge - edge.mean()) ** 2).sum() + stake**2)
    return (
        rival
        if edge.sum() > errors * (uncertainty + stake) + 1e-5 * held.weight @ held.curves.at_stake(held.top)
        else simple
    )
