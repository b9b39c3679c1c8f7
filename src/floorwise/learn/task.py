"""What an estimator is asked for, and what it gives back."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from floorwise.auction.training import TrainingSet
from floorwise.policy.destination import Destination
from floorwise.policy.policy import Model, Policy
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Limits, Seller

#: Gives a model at an easing, which ``core.choices`` explains.
Easing = Callable[[float], Model]


@dataclass(frozen=True)
class Task:
    """Floors to learn.

    Attributes
    ----------
    auctions : TrainingSet
        Checked, and in an order that does not depend on the log's.
    needed : tuple of str
        Features that the model must be able to tell apart, even if it picks only a few.
    blind_under : RuleTable or None
        The floors that really ran, if they censor the bids under them, so that nothing shows what lower floors would
        sell. No new floor should go under them.
    """

    auctions: TrainingSet
    seller: Seller = field(default_factory=Seller)
    destination: Destination = field(default_factory=Destination)
    needed: tuple[str, ...] = ()
    censoring_floors: RuleTable | None = None

    @property
    def limits(self) -> Limits:
        """The limits on the learner's own numbers. The other terms are already part of the curves."""
        return self.seller.for_learner.limits


class Solution(NamedTuple):
    """What one method found: its name, its model, and the other models that it tried, by name.

    ``eased`` takes the place of the model's own method of that name, where lower floors have limits to keep to.
    """

    method: str
    model: Model
    tried: Mapping[str, Model] = {}
    eased: Easing | None = None


class Learned(NamedTuple):
    """A policy, what gives its model with lower floors, and the baselines that are worth scoring beside it."""

    policy: Policy
    eased: Easing
    baselines: Sequence[Policy] = ()
