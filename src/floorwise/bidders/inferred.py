"""What the scenarios share in which bidders' values are inferred, because the log does not show them."""

from __future__ import annotations

import math
from abc import abstractmethod
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Protocol

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Reserves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.scenario import Scenario
from floorwise.core.arrays import Floats
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.core.progress import step
from floorwise.core.threads import in_threads
from floorwise.pose.problem import Excerpt
from floorwise.replay.comparison import Comparison, Forecast
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.replay import Priced

_RESAMPLES = 40
_T = 2.02  # Student's t at 97.5% for that many
_DETAILS = (0.6, 1.7)  # a coarser and a finer fit of the values, to see how far the gain sways with that choice

#: The reason for a live test where a replay cannot prove any gain.
IF_MODEL_HOLDS = Finding(
    "gain-if-model-holds",
    "These {floors} pay if bidders behave as the model supposes. Only a live test can tell.",
    allows="experiment",
)


class Inference(Protocol):
    """Bidders' values, as one method reads them from the auctions in memory."""

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return the values, from auctions with these extra weights, and by a fit that follows them this closely."""

    def findings(self) -> Iterable[Finding]:
        """Return where the method's assumptions seem to fail."""


@dataclass(frozen=True)
class InferredValues(Scenario):
    """Floors earn what they would if bidders bid these values under the rules ``on_values``.

    ``excerpt`` says where the problem lies in a larger one, whose price levels have less noise.
    """

    excerpt: Excerpt
    on_values: Mechanism

    @abstractmethod
    def infer(self) -> Inference:
        """Read the values from the log."""

    @cached_property
    def inference(self) -> Inference:
        """The result of ``infer``."""
        step("Inferring bidders' values")
        return self.infer()

    @cached_property
    def values(self) -> Bids:
        """Each auction's values."""
        return self._that_count(self.inference.values())

    def _that_count(self, values: Bids) -> Bids:
        """Values are inferred from every bid, but those of a void auction earn nothing."""
        is_void = self.problem.auctions.is_void
        return values if is_void is None else values.where(~is_void[values.auction])

    def auctions(self) -> TrainingSet:
        return self.problem.training_set(self.on_values.gain_curves(self.values))

    def adapted(self, paired: PairedReplay) -> PairedReplay:
        """Only differences are taken from the values, and added to what the log really earned.

        A floor's effect depends on values up to that floor, so the highest values, which are the least sure, drop out.
        """
        as_bid = paired.replay
        replay = replace(as_bid, mechanism=self.on_values, bids=self.values)
        logged = Reserves(as_bid.floor)
        offset = replay.weight * (as_bid.outcome(logged).earned - replay.outcome(logged).earned)
        floors, baseline = (  # a value is nobody's bid, so it meets the floor of its auction's top bid
            [Priced(Reserves(group.floors), group.share) for group in side] for side in (paired.floors, paired.baseline)
        )
        return replace(paired, replay=replay, floors=floors, baseline=baseline, offset=offset)

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        paired = self.adapted(comparison.sample)
        # A gain that only a live test can confirm need not survive a shift of prices first.
        return self._bootstrapped(paired if replayed.estimate.gain > 0 else replace(paired, shock=None))

    def findings(self) -> Iterator[Finding]:
        yield from self.inference.findings()
        if self.problem.sample_share < 1:
            template = (
                "Bidders' values come from a random {share:.1%} of the {auctions}. Raise --memory-limit to use more."
            )
            yield Finding("sampled", template, {"share": self.problem.sample_share})

    def _bootstrapped(self, paired: PairedReplay) -> Forecast:
        """Estimate with an interval that includes the error of inferring the values."""
        sums = paired.first_pass()
        estimate = Estimate.of_passes(sums, paired.second_pass(sums))
        gains = paired.pairs.earned - paired.pairs.baseline
        inference = self.inference
        keys = self.problem.auctions.keys

        def gains_on(values: Bids) -> Floats:
            pairs = replace(paired.replay, bids=self._that_count(values)).compare(paired.floors, paired.baseline)
            return pairs.earned - pairs.baseline

        def resampled(turn: int) -> tuple[float, float]:
            weight = -np.log1p(-Draw.BOOTSTRAP.of(keys, turn))
            weight /= weight.mean()
            return float((weight * gains_on(inference.values(weight))).sum()), float((weight * gains).sum())

        with_inference, without = np.var(in_threads(resampled, range(_RESAMPLES)), axis=0, ddof=1)
        sway = max(abs(float(gains_on(inference.values(detail=detail)).sum()) - estimate.gain) for detail in _DETAILS)
        error = math.sqrt(_T**2 * max(with_inference - without, 0.0) + sway**2)
        return Forecast.of(estimate.widened(error, error), sums)
