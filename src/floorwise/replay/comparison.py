"""A policy against its baseline on every auction of a problem, whether they lie in memory, on disk or in Spark."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Floats, Sums, Times
from floorwise.core.findings import Finding
from floorwise.policy.policy import Policy
from floorwise.replay.campaigns import CampaignChange
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.pricing import as_logged, priced
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay, lowest
from floorwise.replay.shocks import Shock
from floorwise.replay.what_if import WhatIf

#: Work on one part of a problem and its paired replay. It may be sent to another process, so it must not refer to the
#: whole problem. What it returns is added up over the parts.
PartWork = Callable[[Problem, PairedReplay], Sums]


class FreeSlice(NamedTuple):
    """A random floor-free share of the traffic, and what gives the floor that each auction had or would have had."""

    share: float
    usual_floors: Callable[[Problem], Floats]

    @classmethod
    def given(cls, share: float, policy: Policy) -> FreeSlice:
        """Return the slice of traffic that otherwise runs on a known policy."""
        return cls(float(share), lambda part: priced(policy, part)[0].floors)

    def weights(self, floor: Floats, usual: Floats, lowest: Floats) -> Floats:
        """Return how much each auction counts when the ``lowest`` floor tried on it is compared.

        Where that is under the usual floor, only the slice shows the bids. It stands in for everyone, by inverse
        probability weighting. Elsewhere all auctions count alike.
        """
        return np.where(lowest < usual, (floor == 0) / self.share, 1.0)


@dataclass(frozen=True)
class Pairing:
    """All that it takes to set up the paired replay of any part. It holds no auctions.

    Attributes
    ----------
    against : Policy or None
        The baseline, if it is not the logged floors.
    free : FreeSlice or None
        The random share of the auctions that ran with no floor, if there is one.
    shock : Shock or None
        With few days, a shift of prices that the gain must survive.
    days : array
        Every day from the problem's first to its last.
    change : WhatIf or None
        What turns the baseline into the policy, if that is how the policy came about.
    """

    policy: Policy
    against: Policy | None
    free: FreeSlice | None
    shock: Shock | None
    days: Times
    change: WhatIf | None = None

    def on(self, part: Problem) -> PairedReplay:
        """Set the two policies against each other on these auctions."""
        replay = Replay.of(part)
        logged = part.auctions.floors
        usual = self.free.usual_floors(part) if self.free else logged
        baseline = as_logged(part, usual) if self.against is None else priced(self.against, part)
        floors = self.change.applied(baseline, part) if self.change else priced(self.policy, part)

        if self.free:
            slice_weights = self.free.weights(part.hiding_floors, usual, lowest(floors, baseline))
            replay = replace(replay, weight=replay.weight * slice_weights)

        day = part.auctions.day
        index = np.zeros(len(part), np.int64) if day is None else day - self.days[0].astype(np.int64)
        return PairedReplay(replay, floors, baseline, day=index, days=len(self.days), shock=self.shock)


class Forecast(NamedTuple):
    """What a policy is expected to earn and sell in one scenario.

    Attributes
    ----------
    estimate : Estimate
        Its total gain over the baseline.
    revenue, baseline_revenue, sell_rate : float
        Its means for an auction, and the baseline's in the same scenario.
    effective_size : float
        How many equally weighted auctions those means are worth.
    campaigns, findings
        Where campaigns react: what becomes of each, and what went wrong in working that out.
    """

    estimate: Estimate
    revenue: float
    baseline_revenue: float
    sell_rate: float
    effective_size: float
    campaigns: Sequence[CampaignChange] = ()
    findings: Sequence[Finding] = ()

    @classmethod
    def of(cls, estimate: Estimate, sums: Sums) -> Forecast:
        """Build from the sums of ``PairedReplay.first_pass``."""
        weight = float(sums["weight"])
        return cls(
            estimate=estimate,
            revenue=(estimate.baseline + estimate.gain) / weight,
            baseline_revenue=estimate.baseline / weight,
            sell_rate=float(sums["sold"]) / weight,
            effective_size=weight**2 / float(sums["squared_weight"]),
        )


@dataclass(frozen=True)
class Comparison:
    """A policy and its baseline, together with the problem on whose auctions they are compared."""

    pairing: Pairing
    problem: Problem

    @cached_property
    def sample(self) -> PairedReplay:
        """The paired replay of the auctions in memory."""
        return self.pairing.on(self.problem)

    def total(self, work: PartWork) -> Sums:
        """Make one pass over every auction, a part at a time, and add up what ``work`` returns."""
        parts = self.problem.dataset.parts
        if parts is None:
            return work(self.problem, self.sample)
        return parts.total(partial(_on_part, self.pairing, self.problem.emptied(), work))

    def forecast(self, adapt: Callable[[Problem, PairedReplay], PairedReplay]) -> Forecast:
        """Estimate from every auction, with each part's paired replay put through ``adapt`` first."""
        sums = self.total(lambda part, paired: adapt(part, paired).first_pass())
        residuals = self.total(lambda part, paired: adapt(part, paired).second_pass(sums))
        return Forecast.of(Estimate.of_passes(sums, residuals), sums)

    def replayed(self, also: PartWork) -> tuple[Forecast, Sums]:
        """Estimate with the bids as they were. ``also`` shares the first pass, and its sums are returned too."""
        sums = self.total(lambda part, paired: also(part, paired) | paired.first_pass())
        residuals = self.total(lambda _, paired: paired.second_pass(sums))
        return Forecast.of(Estimate.of_passes(sums, residuals), sums), sums


def _on_part(pairing: Pairing, empty: Problem, work: PartWork, auctions: Auctions) -> Sums:
    part = empty.with_auctions(auctions)
    return work(part, pairing.on(part))
