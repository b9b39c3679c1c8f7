"""The scenarios in which budgets and targets hold."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import ClassVar

import numpy as np
from scipy.special import stdtrit

from floorwise.auction.strategies import Strategy
from floorwise.bidders.automatic.settling import ReactingMarket, Settled, model_error
from floorwise.bidders.automatic.steering import for_settled_market
from floorwise.bidders.scenario import Role, Scenario
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.core.personal import masked
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.replay.campaigns import CampaignChange, Campaigns
from floorwise.replay.comparison import Comparison, Forecast
from floorwise.replay.intervals import MIN_DAYS
from floorwise.replay.outcomes import PairedOutcomes
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.problem import Problem

_MOST_BIDS = 400_000
_GROUPS = 8
_CAUTIOUS_RISE = 1.2
_LISTED = 20
_NAMED = 5


@dataclass(frozen=True)
class BiddersReact(Scenario):
    """Each campaign keeps to the strategy that it is known to have. Any other keeps its bids."""

    name: ClassVar[str] = "bidders-react"
    phrase: ClassVar[str] = "once budgets and targets have settled"
    basis: ClassVar[str] = "The settled figure rests on a model, in which each campaign scales all its bids alike."
    breaks_down: ClassVar[bool] = True

    campaigns: Campaigns

    @property
    def role(self) -> Role:
        return Role.GUIDES

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        step("Letting the campaigns settle")
        part, paired = _affordable(comparison)
        market = ReactingMarket.of(part, self.campaigns).weighted(paired.replay.weight)
        new, old = (market.settle(side) for side in (paired.floors, paired.baseline))
        earned, base = (float(side.takings.earned[0]) for side in (new, old))
        weight = float(paired.replay.weight.sum())
        lift = earned / base - 1 if base > 0 else 0.0
        plain = paired.pairs.earned.sum() / (paired.pairs.baseline.sum() or math.inf) - 1
        error = math.hypot(
            _luck(part, self.campaigns, paired, new, old),
            _sway(market, paired, new) / (base or math.inf),
            model_error(lift, plain),
        )
        findings = [] if new.is_at_rest and old.is_at_rest else [_NOT_SETTLED]
        if lift > error:
            findings += _check_whole_log(part, self.campaigns, paired, error)
        # The lift may come from a sample, but the baseline is that of every auction.
        settled_over_plain = base / (float(paired.pairs.baseline.sum()) or math.inf)
        total = replayed.estimate.baseline * settled_over_plain
        baseline_revenue = replayed.baseline_revenue * settled_over_plain
        return Forecast(
            Estimate(lift * total, (lift - error) * total, (lift + error) * total, total),
            baseline_revenue * (1 + lift),
            baseline_revenue,
            float(new.takings.sold[0]) / weight,
            replayed.effective_size,
            _changes(self.campaigns, new, old, weight),
            findings,
        )

    def outcomes(self, comparison: Comparison) -> PairedOutcomes:
        part, paired = _affordable(comparison)
        market = ReactingMarket.of(part, self.campaigns).weighted(paired.replay.weight)
        ours, theirs = (market.outcomes(side, market.settle(side)) for side in (paired.floors, paired.baseline))
        return PairedOutcomes(part, paired, ours, theirs)

    def earnings(self, comparison: Comparison) -> tuple[float, float]:
        part, paired = _affordable(comparison, _MOST_BIDS // 4)
        market = ReactingMarket.of(part, self.campaigns).weighted(paired.replay.weight)
        new, old = (market.settle(side).takings.earned[0] for side in (paired.floors, paired.baseline))
        return float(new / paired.replay.weight.sum()), float(old / paired.replay.weight.sum())

    def stand_in(self, fit: Callable[[Problem], Policy]) -> Problem:
        return for_settled_market(self.problem, self.campaigns, fit)

    @property
    def if_gain_is_only_here(self) -> Finding:
        template = "These {floors} pay only once bidders have reacted. A switchback can confirm that."
        return Finding("gain-if-bidders-react", template, allows="experiment")

    @property
    def rules_out(self) -> bool:
        return True


@dataclass(frozen=True)
class BiddersMayReact(BiddersReact):
    """Campaigns of doubtful strategy keep a target return, or a budget if they seem to have one.

    ``belied`` names those whose stated strategy is not what they do.
    """

    name: ClassVar[str] = "bidders-may-react"
    phrase: ClassVar[str] = "if the automatic bidders keep a target return"
    basis: ClassVar[str] = "Bidders' strategies are unknown, so the truth may lie anywhere between these figures."

    belied: Sequence[str] = ()

    @property
    def role(self) -> Role:
        return Role.DECIDES

    @property
    def rules_out(self) -> bool:
        return False

    def forecast(self, comparison: Comparison, replayed: Forecast) -> Forecast:
        forecast = super().forecast(comparison, replayed)
        if not self.belied:
            return forecast
        template = (
            "Some campaigns do not hold steady what their strategy says: {names}. A gain must also hold if they keep a "
            "target return. Check their strategies and budgets."
        )
        names = ", ".join(map(masked, self.belied[:_NAMED])) + (", ..." if len(self.belied) > _NAMED else "")
        finding = Finding("strategy-belied", template, {"names": names}, is_remark=forecast.estimate.is_a_gain)
        return forecast._replace(findings=[*forecast.findings, finding])

    def findings(self) -> Iterator[Finding]:
        template = (
            "Bidders look automatic: {signs}. Such bidders change their bids when {floors} change. A column with each "
            "one's strategy would settle what they do: name it with --strategy, and its daily budget with --budget. If "
            "all bids are set by hand, pass --strategy fixed."
        )
        if self.campaigns.signs:
            yield Finding("automatic-bidders", template, {"signs": self.campaigns.signs})


_NOT_SETTLED = Finding(
    "not-settled",
    "The campaigns found no resting point under these {floors}, so their bids may keep swinging. Test them live.",
    allows="experiment",
)


def reactions_left_out(campaigns: Campaigns) -> Finding:
    """Return the finding for rules under which winners pay their own bid."""
    template = (
        "Bidders keep budgets or targets, or seem to. Where winners pay their own bid, no figure here allows for that, "
        "and nor does a test that is split by {auction}. A switchback does."
    )
    return Finding("reactions-left-out", template, allows="experiment" if campaigns.are_known_to_react else "adopt")


def _affordable(comparison: Comparison, most: int = _MOST_BIDS) -> tuple[Problem, PairedReplay]:
    """Return as many of the auctions in memory as can be replayed many times."""
    problem = comparison.problem
    share = most / max(len(problem.auctions.bids.amount), 1)
    if share >= 1:
        return problem, comparison.sample
    part = problem.take(Draw.SETTLED_SAMPLE.of(problem.auctions.keys) < share)
    return part, comparison.pairing.on(part)


def _check_whole_log(part: Problem, campaigns: Campaigns, paired: PairedReplay, error: float) -> Iterator[Finding]:
    """Yield a finding if the gain needs room in budgets that may only seem to be there, because the log is a sample."""
    if campaigns.headroom_if_sampled is None:
        return
    market = ReactingMarket.of(part, campaigns.if_sampled()).weighted(paired.replay.weight)
    earned, base = (float(market.settle(side).takings.earned[0]) for side in (paired.floors, paired.baseline))
    lift = earned / base - 1
    if lift <= math.hypot(error, model_error(lift, paired.pairs.earned.sum() / paired.pairs.baseline.sum() - 1)):
        template = (
            "No campaign comes near its budget. Is this log a sample? If so, the budgets may be spent already, and the "
            "lift is then {lift:+.1%}. Say how many {auctions} each one stands for with --weight, or pass --weight 1 "
            "if the log is whole."
        )
        yield Finding("may-be-a-sample", template, {"lift": lift}, allows="keep")


def _luck(part: Problem, campaigns: Campaigns, paired: PairedReplay, new: Settled, old: Settled) -> float:
    """Return half the 95% interval of the lift, from groups of auctions that settle apart: whole days if enough."""
    day = np.zeros(len(part), np.int64) if paired.day is None else np.unique(paired.day, return_inverse=True)[1]
    if day.max() + 1 >= MIN_DAYS:
        group = day % _GROUPS
    else:
        group = (_GROUPS * Draw.SETTLED_GROUPS.of(part.auctions.keys)).astype(np.int64)
    groups = int(group.max()) + 1
    market = ReactingMarket.of(part, campaigns, group).weighted(paired.replay.weight)
    earned, base = (
        market.settle(side, np.tile(whole.control, groups), rounds=12).takings.earned
        for side, whole in ((paired.floors, new), (paired.baseline, old))
    )
    if groups < 2 or base.sum() <= 0:
        return 1.0
    spread = np.std(earned - base * earned.sum() / base.sum(), ddof=1) * math.sqrt(groups) / base.sum()
    return float(stdtrit(groups - 1, 0.975) * spread)


def _sway(market: ReactingMarket, paired: PairedReplay, new: Settled) -> float:
    """Return how much the earnings change if bids cannot rise as far as is supposed."""
    if new.control.max() <= math.log(_CAUTIOUS_RISE):
        return 0.0
    cautious = replace(market, most_rise=_CAUTIOUS_RISE).settle(paired.floors, new.control, rounds=12)
    return float(cautious.takings.earned[0] - new.takings.earned[0])


def _changes(campaigns: Campaigns, new: Settled, old: Settled, weight: float) -> list[CampaignChange]:
    """List the campaigns that the floors touch most: by what they pay more, or by the value that they lose."""
    after = new.takings
    before = old.takings
    lost = before.spend * (1 - after.units / np.maximum(before.units, 1e-300))
    touched = (np.abs(after.spend - before.spend) + np.abs(lost))[:-1]
    return [
        CampaignChange(
            masked(campaigns.names[at]),
            Strategy(campaigns.strategy[at]).word,
            math.expm1(new.control[at] - old.control[at]),
            float(after.spend[at] / weight),
            float(before.spend[at] / weight),
            float(after.units[at] / weight),
            float(before.units[at] / weight),
            bool(new.at_budget[at]),
        )
        for at in np.argsort(-touched, kind="stable")[:_LISTED]
        if touched[at] > 1e-9 * before.spend.sum()
    ]
