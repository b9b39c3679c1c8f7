"""The scenarios of an ascending auction, whose log never shows what the winner would have bid."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, cast

from floorwise.auction.training import TrainingSet
from floorwise.bidders.bids_stay import BidsStay
from floorwise.bidders.inferred import IF_MODEL_HOLDS, Inference, InferredValues
from floorwise.bidders.scenario import Role
from floorwise.bidders.top_values import Lots, TopValues, lots_of
from floorwise.core.findings import Finding
from floorwise.pose.problem import as_logged_for_prices
from floorwise.replay.comparison import Comparison, Forecast

#: The sd, in logs, of the differences between lots that the cautious scenario supposes bidders to see and the log not.
_HIDDEN_SHOCK = 0.2


@dataclass(frozen=True)
class ModelHolds(InferredValues):
    """Bidders arrive independently, and the features say all that they know of a lot."""

    name: ClassVar[str] = "model"
    phrase: ClassVar[str] = "if the model of bidders holds"
    basis: ClassVar[str] = "Winners' maximum bids are estimated, not seen, so only a live test can confirm a gain."

    @property
    def role(self) -> Role:
        return Role.GUIDES

    @cached_property
    def lots(self) -> Lots:
        """What the features say of each lot."""
        return lots_of(as_logged_for_prices(self.excerpt.whole)).take(self.excerpt.rows)

    def top_values(self, shock: float) -> TopValues:
        """Infer the winners' values if lots differ by this much in ways that the log does not show."""
        runner_up = self.problem.auctions.bids.distinct.second
        return TopValues(as_logged_for_prices(self.problem), runner_up, self.lots, shock)

    def infer(self) -> Inference:
        return self.top_values(0.0)

    def auctions_to_learn_from(self) -> TrainingSet:
        curves = cast(TopValues, self.inference).expected_curves()
        is_void = self.problem.auctions.is_void
        return self.problem.training_set(curves if is_void is None else curves.without(is_void))

    @property
    def if_gain_is_only_here(self) -> Finding:
        return IF_MODEL_HOLDS

    @property
    def if_gain_is_everywhere(self) -> Finding:
        return IF_MODEL_HOLDS


@dataclass(frozen=True)
class HiddenShock(InferredValues):
    """The same ``model``, if lots also differ in a way that bidders see and the log does not."""

    name: ClassVar[str] = "hidden-shock"
    phrase: ClassVar[str] = "if lots differ in hidden ways"
    basis: ClassVar[str] = ModelHolds.basis

    model: ModelHolds

    @property
    def role(self) -> Role:
        return Role.SHOWN

    def infer(self) -> Inference:
        return self.model.top_values(_HIDDEN_SHOCK)

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        return self._bootstrapped(replace(self.adapted(comparison.sample), shock=None))

    def findings(self) -> Iterator[Finding]:
        """The model's own findings say it all."""
        yield from ()


@dataclass(frozen=True)
class WorstCase(BidsStay):
    """Every winner's last bid was the most that it would have paid."""

    name: ClassVar[str] = "worst-case"
    phrase: ClassVar[str] = "if no winner would have bid more"
    basis: ClassVar[str] = ModelHolds.basis

    @property
    def if_gain_is_only_here(self) -> Finding:
        return IF_MODEL_HOLDS
