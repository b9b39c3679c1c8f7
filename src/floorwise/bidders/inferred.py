"""What the scenarios share in which bidders' values are inferred, because the log does not show them."""

from __future__ import annotations

from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Reserves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.scenario import Scenario
from floorwise.core.arrays import Floats, Keys
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import ParentProblem
from floorwise.replay.replay import Mixture, Priced

#: The reason for a live test where a replay cannot prove any gain.
IF_MODEL_HOLDS = Finding(
    "gain-if-model-holds",
    "These {floors} pay if bidders behave as the model supposes. Only a live test can tell.",
    allows="experiment",
)


def bootstrap_weights(keys: Keys, turn: int) -> Floats:
    """Return the weights of a Bayesian bootstrap: exponential, with a mean of 1, and the same for equal keys."""
    weight = -np.log1p(-Draw.BOOTSTRAP.of(keys, turn))
    return weight / weight.mean()


@dataclass(frozen=True)
class InferredValues(Scenario):
    """Floors earn what they would if bidders bid these values under the rules ``on_values``.

    ``parent`` says where the problem lies in a larger one, whose price levels have less noise.
    """

    parent: ParentProblem
    on_values: Mechanism

    @cached_property
    @abstractmethod
    def values(self) -> Bids:
        """Each auction's values."""

    def auctions(self) -> TrainingSet:
        return self.problem.training_set(self.on_values.gain_curves(self.values))

    def adapted(self, paired: PairedReplay) -> PairedReplay:
        """Replay on the values, but take only differences from them, and add those to what the log really earned.

        A floor's effect depends on values up to that floor, so the highest values, which are the least sure, drop out.
        """
        as_bid = paired.replay
        replay = replace(as_bid, mechanism=self.on_values, bids=self.values)
        logged = Reserves(as_bid.floor)
        offset = replay.weight * (as_bid.outcome(logged).earned - replay.outcome(logged).earned)

        def by_auction(side: Mixture) -> Mixture:
            """Drop the floors of single bids. A value is nobody's bid, so it meets the floor of its auction."""
            return [Priced(Reserves(group.floors), group.share) for group in side]

        floors = by_auction(paired.floors)
        baseline = by_auction(paired.baseline)
        return replace(paired, replay=replay, floors=floors, baseline=baseline, offset=offset)

    def findings(self) -> Iterator[Finding]:
        if self.problem.sample_share < 1:
            template = (
                "Bidders' values come from a random {share:.1%} of the {auctions}. Raise --memory-limit to use more."
            )
            yield Finding("sampled", template, {"share": self.problem.sample_share}, is_remark=True)
