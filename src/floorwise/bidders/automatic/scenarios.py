"""The scenarios in which budgets and targets hold.

Both sides' floors are run through the settled replay of ``settling.py``. The lift's 95% margin joins three errors, as
if they were independent::

    margin² = sampling error² + (effect of how far bids can rise)² + error of the model²

Real campaigns lag and miss, and so take back less of a gain than the model's do. The upper end allows for that too.
"""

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
from floorwise.core.arrays import Floats, Ints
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
from floorwise.replay.replay import Mixture

_MOST_BIDS = 400_000  # that are replayed, since settling takes dozens of rounds
_MOST_BIDS_FOR_RANKING = 100_000
_GROUPS = 8  # of auctions that settle apart, to measure the sampling error
_WARM_ROUNDS = 12  # for a search that starts from an equilibrium nearby
_CAUTIOUS_RISE = 1.2  # in place of ``MOST_RISE``, to see how much that matters
_NOT_TAKEN_BACK = 0.13  # the share of what reactions take away that real campaigns may leave to the seller
_LISTED = 20  # campaigns in a result
_NAMED = 5  # campaigns in a message


@dataclass(frozen=True)
class _SettledPair:
    """Some auctions, and where their campaigns settle under the policy, ``new``, and under the baseline, ``old``."""

    part: Problem
    paired: PairedReplay
    campaigns: Campaigns
    market: ReactingMarket
    new: Settled
    old: Settled

    @classmethod
    def of(cls, part: Problem, paired: PairedReplay, campaigns: Campaigns) -> _SettledPair:
        """Settle both sides of a paired replay."""
        market = ReactingMarket.of(part, campaigns).weighted(paired.replay.weight)
        return cls(
            part, paired, campaigns, market, new=market.settle(paired.floors), old=market.settle(paired.baseline)
        )

    @classmethod
    def of_sample(cls, comparison: Comparison, campaigns: Campaigns, most_bids: int = _MOST_BIDS) -> _SettledPair:
        """Settle the auctions in memory, or a random share of them if they have too many bids."""
        problem = comparison.problem
        share = most_bids / max(len(problem.auctions.bids.amount), 1)
        if share >= 1:
            return cls.of(problem, comparison.sample, campaigns)
        part = problem.take(Draw.SETTLED_SAMPLE.of(problem.auctions.keys) < share)
        return cls.of(part, comparison.pairing.on(part), campaigns)

    @property
    def earned(self) -> float:
        """The seller's total payoff under the policy."""
        return float(self.new.takings.earned[0])

    @property
    def baseline(self) -> float:
        """The seller's total payoff under the baseline."""
        return float(self.old.takings.earned[0])

    @property
    def weight(self) -> float:
        """The total weight of the auctions."""
        return float(self.paired.replay.weight.sum())

    @property
    def plain_lift(self) -> float:
        """The lift if no campaign reacts."""
        pairs = self.paired.pairs
        return pairs.earned.sum() / (pairs.baseline.sum() or math.inf) - 1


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
        pair = _SettledPair.of_sample(comparison, self.campaigns)
        lift = pair.earned / pair.baseline - 1 if pair.baseline > 0 else 0.0
        margin = math.hypot(_sampling_margin(pair), _sensitivity_to_rise(pair), model_error(lift, pair.plain_lift))
        taken_back = max(pair.plain_lift - lift, 0.0)
        highest = lift + math.hypot(margin, _NOT_TAKEN_BACK * taken_back)

        findings = []
        if not (pair.new.is_at_rest and pair.old.is_at_rest):
            findings.append(_NOT_SETTLED)
        if lift > margin:
            findings.extend(_check_whole_log(pair, margin))

        # The lift may come from a sample, but the baseline is that of every auction.
        settled_over_plain = pair.baseline / (float(pair.paired.pairs.baseline.sum()) or math.inf)
        total = replayed.estimate.baseline * settled_over_plain
        baseline_revenue = replayed.baseline_revenue * settled_over_plain
        return Forecast(
            estimate=Estimate(lift * total, low=(lift - margin) * total, high=highest * total, baseline=total),
            revenue=baseline_revenue * (1 + lift),
            baseline_revenue=baseline_revenue,
            sell_rate=float(pair.new.takings.sold[0]) / pair.weight,
            effective_size=replayed.effective_size,
            campaigns=_list_changes(pair),
            findings=findings,
        )

    def outcomes(self, comparison: Comparison) -> PairedOutcomes:
        pair = _SettledPair.of_sample(comparison, self.campaigns)
        ours = pair.market.outcomes(pair.paired.floors, pair.new)
        theirs = pair.market.outcomes(pair.paired.baseline, pair.old)
        return PairedOutcomes(pair.part, pair.paired, ours, theirs)

    def earnings(self, comparison: Comparison) -> tuple[float, float]:
        pair = _SettledPair.of_sample(comparison, self.campaigns, _MOST_BIDS_FOR_RANKING)
        return pair.earned / pair.weight, pair.baseline / pair.weight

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
        names = ", ".join(masked(name) for name in self.belied[:_NAMED])
        if len(self.belied) > _NAMED:
            names += ", ..."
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


def _check_whole_log(pair: _SettledPair, margin: float) -> Iterator[Finding]:
    """Yield a finding if the gain needs room in budgets that may only seem to be there, because the log is a sample."""
    if pair.campaigns.headroom_if_sampled is None:
        return
    if_sampled = _SettledPair.of(pair.part, pair.paired, pair.campaigns.if_sampled())
    lift = if_sampled.earned / if_sampled.baseline - 1
    if lift <= math.hypot(margin, model_error(lift, pair.plain_lift)):
        template = (
            "No campaign comes near its budget. Is this log a sample? If so, the budgets may be spent already, and the "
            "lift is then {lift:+.1%}. Say how many {auctions} each one stands for with --weight, or pass --weight 1 "
            "if the log is whole."
        )
        yield Finding("may-be-a-sample", template, {"lift": lift}, allows="keep")


def _sampling_margin(pair: _SettledPair) -> float:
    """Return half the 95% interval of the lift, from groups of auctions that settle apart."""
    group = _assign_groups(pair)
    groups = int(group.max()) + 1
    market = ReactingMarket.of(pair.part, pair.campaigns, group).weighted(pair.paired.replay.weight)

    def earnings_by_group(floors: Mixture, whole: Settled) -> Floats:
        return market.settle(floors, np.tile(whole.control, groups), _WARM_ROUNDS).takings.earned

    earned = earnings_by_group(pair.paired.floors, pair.new)
    baseline = earnings_by_group(pair.paired.baseline, pair.old)
    if groups < 2 or baseline.sum() <= 0:
        return 1.0

    # The standard error of a ratio, by the delta method.
    residuals = earned - baseline * earned.sum() / baseline.sum()
    standard_error = np.std(residuals, ddof=1) * math.sqrt(groups) / baseline.sum()
    return float(stdtrit(groups - 1, 0.975) * standard_error)


def _assign_groups(pair: _SettledPair) -> Ints:
    """Return each auction's group: by whole days if there are enough, and else at random."""
    if pair.paired.day is not None:
        days, day = np.unique(pair.paired.day, return_inverse=True)
        if len(days) >= MIN_DAYS:
            return day % _GROUPS
    return (_GROUPS * Draw.SETTLED_GROUPS.of(pair.part.auctions.keys)).astype(np.int64)


def _sensitivity_to_rise(pair: _SettledPair) -> float:
    """Return how much the lift changes if bids cannot rise as far as is supposed."""
    if pair.new.control.max() <= math.log(_CAUTIOUS_RISE):
        return 0.0
    market = replace(pair.market, most_rise=_CAUTIOUS_RISE)
    cautious = market.settle(pair.paired.floors, pair.new.control, _WARM_ROUNDS)
    return (float(cautious.takings.earned[0]) - pair.earned) / (pair.baseline or math.inf)


def _list_changes(pair: _SettledPair) -> list[CampaignChange]:
    """List the campaigns that the floors touch most: by what they pay more, or by the value that they lose."""
    after = pair.new.takings
    before = pair.old.takings
    lost = before.spend * (1 - after.units / np.maximum(before.units, 1e-300))
    impact = (np.abs(after.spend - before.spend) + np.abs(lost))[:-1]  # the last entry is that of all other bids
    largest = np.argsort(-impact, kind="stable")[:_LISTED]
    return [
        CampaignChange(
            name=masked(pair.campaigns.names[index]),
            strategy=Strategy(pair.campaigns.strategy[index]).word,
            bid_change=math.expm1(pair.new.control[index] - pair.old.control[index]),
            spend=float(after.spend[index] / pair.weight),
            baseline_spend=float(before.spend[index] / pair.weight),
            wins=float(after.units[index] / pair.weight),
            baseline_wins=float(before.units[index] / pair.weight),
            at_budget=bool(pair.new.at_budget[index]),
        )
        for index in largest
        if impact[index] > 1e-9 * before.spend.sum()
    ]
