"""The scenario in which every bid stays as it was logged, under each name that it has."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from floorwise.bidders.automatic.scenarios import reactions_left_out
from floorwise.bidders.scenario import Scenario
from floorwise.core.findings import Finding
from floorwise.replay.comparison import Comparison, Forecast


@dataclass(frozen=True)
class BidsStay(Scenario):
    """Bids do not depend on the floor, as is so where bidding one's value is best."""

    name: ClassVar[str] = "bids-stay"
    phrase: ClassVar[str] = "if bids stay as they are"
    basis: ClassVar[str] = "It supposes that bidders keep bidding as they did."

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        return replayed


@dataclass(frozen=True)
class BiddersIgnore(BidsStay):
    """Bidders who shade their bids take no notice of floors."""

    name: ClassVar[str] = "bidders-ignore"
    phrase: ClassVar[str] = "if bidders don't react"
    basis: ClassVar[str] = Scenario.basis

    def findings(self) -> Iterator[Finding]:
        if self.problem.campaigns:
            yield reactions_left_out(self.problem.campaigns)

    @property
    def if_gain_is_only_here(self) -> Finding:
        template = "These {floors} pay only if bidders don't react to them. Only a live test can tell."
        return Finding("gain-if-bidders-ignore", template, allows="experiment")
