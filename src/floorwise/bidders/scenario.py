"""A scenario is one belief about how bidders behave.

It gives gain curves to learn from, and a forecast for a policy.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass
from enum import Enum
from typing import ClassVar

from floorwise.auction.auctions import Auctions
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Mask
from floorwise.core.findings import Finding
from floorwise.policy.policy import Policy
from floorwise.replay.comparison import Comparison, Forecast
from floorwise.replay.outcomes import PairedOutcomes
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem


class Role(Enum):
    """How much say a scenario has."""

    SHOWN = "Its figures are shown, and that is all."
    DECIDES = "Floors are adopted only if they gain here too."
    GUIDES = "It decides, and floors are learned from its curves."


@dataclass(frozen=True)
class Scenario(ABC):
    """A belief about the bidders of one problem. It should do no work until it is asked, since a step may not need it.

    Its sentences are templates, which may use the terms of ``Words``.
    """

    #: What the JSON calls it.
    name: ClassVar[str]
    #: What follows a figure that holds here, such as "if bidders fully adjust".
    phrase: ClassVar[str]
    #: What a report says that the result rests on.
    basis: ClassVar[str] = "Scenarios are not bounds: only a live test shows how bidders react."
    #: Whether its figures are shown first when it guides, because a replay alone gives no more than a bound.
    leads: ClassVar[bool] = False
    #: Whether days and segments follow it when it guides, because those of a replay would mislead.
    breaks_down: ClassVar[bool] = False
    #: Keys of every backtest's JSON, and the figure of this scenario's entry in ``scenarios`` that each repeats.
    own_keys: ClassVar[Mapping[str, str]] = {}

    problem: Problem

    @property
    def role(self) -> Role:
        """How much say it has."""
        return Role.DECIDES

    @abstractmethod
    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        """Return what the compared policy comes to here. ``replayed`` is its forecast with the bids as they were."""

    def for_comparison(self, comparison: Comparison) -> Scenario:
        """Return itself, or one that takes its place because the log shows more of these particular floors."""
        return self

    def auctions(self) -> TrainingSet:
        """Return the auctions in memory, each with its gain curve in this scenario."""
        return self.problem.training_set(self.problem.logged_curves)

    def auctions_to_learn_from(self) -> TrainingSet:
        """Return ``auctions`` with whatever noise can be averaged out of the curves."""
        return self.auctions()

    def adapted(self, paired: PairedReplay) -> PairedReplay:
        """Return a paired replay of the auctions in memory as it would run here."""
        return paired

    def outcomes(self, comparison: Comparison) -> PairedOutcomes:
        """Return what each auction in memory, or each of a sample of them, comes to here."""
        return PairedOutcomes.as_replayed(comparison.problem, self.adapted(comparison.sample))

    def earnings(self, comparison: Comparison) -> tuple[float, float]:
        """Return the policy's and the baseline's mean payoff here, with no interval. Other methods are ranked by it."""
        paired = self.adapted(comparison.sample)
        weight = float(paired.replay.weight.sum())
        return float(paired.pairs.earned.sum()) / weight, float(paired.pairs.baseline.sum()) / weight

    def stand_in(self, fit: Callable[[Problem], Policy]) -> Problem:
        """Return a surrogate problem, on which plain learning gives floors that suit this scenario.

        Only a scenario that ties auctions together needs one. It may ``fit`` pilot policies to find it.
        """
        return self.problem

    @property
    def rules_out(self) -> bool:
        """Whether it is so likely to hold that floors which show no gain here are not even worth a test."""
        return False

    def findings(self) -> Iterable[Finding]:
        """Return warnings about what it supposes."""
        return ()

    @property
    def if_gain_is_only_here(self) -> Finding:
        """The reason for a live test if floors gain here, and in no other scenario that decides."""
        template = f"These {{floors}} pay only {self.phrase}. Only a live test can tell."
        return Finding(f"gain-if-{self.name}", template, allows="experiment")

    @property
    def for_raise_only(self) -> Callable[[Auctions], Mask] | None:
        """A function that marks the auctions from which to learn floors that are nowhere lower than today's.

        It is used if the best floors gain here, or elsewhere, but not in the replay. With None, nothing is offered.
        """
        return None

    @property
    def if_gain_is_not_here(self) -> Finding:
        """The reason for a live test if floors gain in several scenarios, and not in this one."""
        template = f"These {{floors}} show no gain {self.phrase}. Only a live test can tell."
        return Finding(f"no-gain-if-{self.name}", template, allows="experiment")

    @property
    def if_gain_is_everywhere(self) -> Finding | None:
        """The reason for a live test even if floors gain in every scenario, where no replay can prove a gain."""
        return None
