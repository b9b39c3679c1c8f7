"""The scenario in which bidders who pay their own bid adjust fully to a floor.

With independent private values, a floor then earns what it would if bidders bid those values and paid the next one's
(Myerson, 1981).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.bidders.inferred import IF_MODEL_HOLDS, InferredValues, bootstrap_weights
from floorwise.bidders.scenario import Role
from floorwise.bidders.slot_values import SlotRanking, SlotValues
from floorwise.bidders.values import Context, Recovery, context_of
from floorwise.checks.bids import BIDDERS_IGNORE_FLOORS
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.progress import step
from floorwise.core.threads import in_threads
from floorwise.replay.comparison import Comparison, Forecast
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.problem import as_logged_for_prices

_RESAMPLES = 40
_T = 2.02  # Student's t at 97.5% for that many
_DETAILS = (0.6, 1.7)  # a coarser and a finer fit of the values, to see how far the gain sways with that choice


class Inference(Protocol):
    """Bidders' values, as one method reads them from the auctions in memory."""

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return the values, from auctions with these extra weights, and by a fit that follows them this closely."""

    def findings(self) -> Iterable[Finding]:
        """Return where the method's assumptions seem to fail."""


@dataclass(frozen=True)
class BiddersAdjust(InferredValues):
    """For one item.

    Attributes
    ----------
    sees_rivals : bool
        Whether bidders know how many rivals they have, which changes how far they shade.
    can_prove : bool
        Whether a gain both here and in the replay is enough to adopt floors.
    """

    name: ClassVar[str] = "bidders-adjust"
    phrase: ClassVar[str] = "if bidders fully adjust"
    own_keys: ClassVar[Mapping[str, str]] = {
        "lift_if_bidders_adjust": "lift",
        "lift_if_bidders_adjust_interval": "lift_interval",
        "revenue_if_bidders_adjust": "revenue",
        "sell_rate_if_bidders_adjust": "sell_rate",
    }

    sees_rivals: bool = False
    can_prove: bool = True

    @property
    def role(self) -> Role:
        return Role.SHOWN if self.problem.finding(BIDDERS_IGNORE_FLOORS) else Role.GUIDES

    def infer(self) -> Inference:
        """Read the values from the log."""
        bids = self.problem.auctions.bids.distinct
        if self.sees_rivals and not bids.complete:
            raise InputError(
                "bad-option",
                f"--rivals known needs each auction's number of bidders, and {self.problem.name} has only the top two "
                "bids. Export one row per bid, or leave the option out.",
            )
        return Recovery(as_logged_for_prices(self.problem), bids, self._context(), self.sees_rivals)

    def _context(self) -> Context:
        whole, rows = self.excerpt
        return context_of(as_logged_for_prices(whole), whole.auctions.bids.distinct, self.sees_rivals).take(rows)

    @cached_property
    def inference(self) -> Inference:
        """The result of ``infer``."""
        step("Inferring bidders' values")
        return self.infer()

    @cached_property
    def values(self) -> Bids:
        return self._that_count(self.inference.values())

    def _that_count(self, values: Bids) -> Bids:
        """Values are inferred from every bid, but those of a void auction earn nothing."""
        is_void = self.problem.auctions.is_void
        return values if is_void is None else values.where(~is_void[values.auction])

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        paired = self.adapted(comparison.sample)
        # A gain that only a live test can confirm need not survive a shift of prices first.
        return self._bootstrapped(paired if replayed.estimate.gain > 0 else replace(paired, shock=None))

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
            weight = bootstrap_weights(keys, turn)
            return float((weight * gains_on(inference.values(weight))).sum()), float((weight * gains).sum())

        with_inference, without = np.var(in_threads(resampled, range(_RESAMPLES)), axis=0, ddof=1)
        sway = max(abs(float(gains_on(inference.values(detail=detail)).sum()) - estimate.gain) for detail in _DETAILS)
        error = math.sqrt(_T**2 * max(with_inference - without, 0.0) + sway**2)
        return Forecast.of(estimate.widened(error, error), sums)

    def findings(self) -> Iterator[Finding]:
        yield from self.inference.findings()
        yield from super().findings()

    @property
    def if_gain_is_only_here(self) -> Finding:
        template = "These {floors} pay only if bidders adjust to them. Only a live test can tell."
        return Finding("gain-if-bidders-adjust", template, allows="experiment")

    @property
    def if_gain_is_everywhere(self) -> Finding | None:
        return None if self.can_prove else IF_MODEL_HOLDS


@dataclass(frozen=True, kw_only=True)
class AdvertisersAdjust(BiddersAdjust):
    """For several slots, which are ranked by the rules ``ranking``."""

    ranking: SlotRanking

    def infer(self) -> Inference:
        bids = self.problem.auctions.bids.distinct
        return SlotValues(as_logged_for_prices(self.problem), bids, self._context().level, self.ranking)
