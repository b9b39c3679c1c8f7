"""The scenario in which bidders who pay their own bid adjust fully to a floor.

By revenue equivalence (Myerson, 1981), a floor r then earns what it would in a second-price auction on their values::

    revenue(r) = max(v2, r) if v1 ≥ r, and else nothing

So every learner applies to those values. This assumes symmetric bidders with independent private values.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar, Protocol

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.bidders.first_price.slot_values import SlotRanking, SlotValues
from floorwise.bidders.first_price.values import Context, RecoveredValues, fit_context
from floorwise.bidders.inferred import IF_MODEL_HOLDS, InferredValues, bootstrap_weights
from floorwise.bidders.scenario import Role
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
_DETAILS = (0.6, 1.7)  # a coarser and a finer fit of the values, to see how far the gain moves with that choice


class Inference(Protocol):
    """Bidders' values, as one method reads them from the auctions in memory."""

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return the values, from auctions with these extra weights, and by a fit that follows them this closely."""

    def findings(self) -> Iterable[Finding]:
        """Return where the method's assumptions seem to fail."""


@dataclass(frozen=True)
class BiddersAdjust(InferredValues):
    """Bidders for one item bid their best against the floor and each other.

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
        return RecoveredValues(as_logged_for_prices(self.problem), bids, self._context(), self.sees_rivals)

    def _context(self) -> Context:
        whole, rows = self.parent
        context = fit_context(as_logged_for_prices(whole), whole.auctions.bids.distinct, self.sees_rivals)
        return context.take(rows)

    @cached_property
    def inference(self) -> Inference:
        """The result of ``infer``."""
        step("Inferring bidders' values")
        return self.infer()

    @cached_property
    def values(self) -> Bids:
        return self._without_void(self.inference.values())

    def _without_void(self, values: Bids) -> Bids:
        """Drop the values of void auctions, which help the inference but earn nothing."""
        is_void = self.problem.auctions.is_void
        return values if is_void is None else values.where(~is_void[values.auction])

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        paired = self.adapted(comparison.sample)
        if not replayed.estimate.gain > 0:
            # A gain that only a live test can confirm need not survive a shift of prices first.
            paired = replace(paired, shock=None)
        sums = paired.first_pass()
        estimate = Estimate.of_passes(sums, paired.second_pass(sums))
        margin = self._inference_margin(paired, estimate.gain)
        return Forecast.of(estimate.widened(margin, margin), sums)

    def _inference_margin(self, paired: PairedReplay, gain: float) -> float:
        """Return what inferring the values adds to the gain's 95% margin: its sampling error, and its sensitivity."""
        inference = self.inference
        keys = self.problem.auctions.keys
        gains = paired.pairs.earned - paired.pairs.baseline

        def gains_on(values: Bids) -> Floats:
            replay = replace(paired.replay, bids=self._without_void(values))
            pairs = replay.compare(paired.floors, paired.baseline)
            return pairs.earned - pairs.baseline

        def resample(turn: int) -> tuple[float, float]:
            weight = bootstrap_weights(keys, turn)
            refitted_gains = gains_on(inference.values(weight))
            return float((weight * refitted_gains).sum()), float((weight * gains).sum())

        # The replay's own interval already has the variance with the values held fixed.
        with_refit, without_refit = np.var(in_threads(resample, range(_RESAMPLES)), axis=0, ddof=1)
        added_variance = max(with_refit - without_refit, 0.0)

        other_gains = [float(gains_on(inference.values(detail=detail)).sum()) for detail in _DETAILS]
        sensitivity = max(abs(other - gain) for other in other_gains)
        return math.sqrt(_T**2 * added_variance + sensitivity**2)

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
    """The same for several slots, which are ranked by the rules ``ranking``."""

    ranking: SlotRanking

    def infer(self) -> Inference:
        bids = self.problem.auctions.bids.distinct
        return SlotValues(as_logged_for_prices(self.problem), bids, self._context().level, self.ranking)
