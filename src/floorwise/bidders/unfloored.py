"""The scenario in which auctions that ran with no floor, though not at random, stand for all the others."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import ClassVar

from floorwise.auction.auctions import Auctions
from floorwise.bidders.scenario import Scenario
from floorwise.core.arrays import Floats, Mask
from floorwise.core.findings import Finding
from floorwise.replay.comparison import Comparison, Forecast, FreeSlice
from floorwise.replay.paired import Estimate
from floorwise.replay.problem import Problem


@dataclass(frozen=True)
class UnflooredAreTypical(Scenario):
    """The auctions that ran with no floor, as in an outage, are taken for a random slice of the traffic.

    That is no test, since their days may be unlike the rest. But it is all that shows what lower floors earn.

    Attributes
    ----------
    unfloored : Problem
        Those auctions, from the whole log.
    usual_floors
        Gives the floor that each auction had, or would have had.
    """

    name: ClassVar[str] = "unfloored-days"
    phrase: ClassVar[str] = "if the {auctions} that had no {floor} are like the rest"
    basis: ClassVar[str] = "Some {auctions} had no {floor}, but not at random, and {floors} were learned from them too."

    unfloored: Problem
    usual_floors: Callable[[Problem], Floats]

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        floored = self.problem.take(self.problem.hiding_floors > 0)
        both = floored.with_auctions(Auctions.joined([floored.auctions, self.unfloored.auctions]))
        free = FreeSlice(share=len(self.unfloored) / len(both), usual_floors=self.usual_floors)
        pairing = replace(comparison.pairing, free=free)
        # The unfloored auctions may lie outside the scored days, so the interval is not taken over days.
        paired = replace(pairing.on(both), day=None, days=1)
        sums = paired.first_pass()
        return Forecast.of(Estimate.of_passes(sums, paired.second_pass(sums)), sums)

    @property
    def for_raise_only(self) -> Callable[[Auctions], Mask]:
        return lambda part: part.floors > 0

    @property
    def if_gain_is_only_here(self) -> Finding:
        template = (
            "Some {auctions} ran with no {floor}, and suggest that {lower} {floors} pay. They were not chosen at "
            "random, so only a live test can tell."
        )
        return Finding("gain-if-unfloored-days", template, allows="experiment")
