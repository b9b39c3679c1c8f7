"""Comparing a policy with a baseline on every auction of a log, through sums that merge."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from floorwise.auction.losses import sells
from floorwise.core.arrays import Sums
from floorwise.core.errors import Notice
from floorwise.evidence.adjusted import if_bidders_adjust
from floorwise.evidence.breakdown import Detail, curves_of, group_sums, groups
from floorwise.evidence.matching import check_terms
from floorwise.evidence.pricing import as_logged, priced, rule_shares, rule_use
from floorwise.evidence.replay import Replay, lowest
from floorwise.evidence.result import Backtest
from floorwise.evidence.segments import Segments
from floorwise.evidence.slices import Slice, find_slice
from floorwise.evidence.trial import Estimate, Trial
from floorwise.evidence.verdict import decide
from floorwise.infer.training import auctions_of, recovery_of
from floorwise.infer.values import Recovery
from floorwise.learn.constant import best_constant
from floorwise.logs.log import AuctionLog, period
from floorwise.policies.changes import Change, changes
from floorwise.policies.limits import Limits
from floorwise.policies.policy import Policy, as_rules
from floorwise.policies.prices import as_money
from floorwise.policies.rules import DEFAULT, WILDCARD, RulesModel
from floorwise.stats.lift import MIN_DAYS

_SEGMENTS, _WITH_CURVES = 50, 12


@dataclass(frozen=True)
class _Contest:
    """All that it takes to score any part of the log."""

    policy: Policy
    against: Policy | None
    free: Slice | None
    segments: Segments | None
    constant: float
    first_day: int
    days: int

    def trial(self, part: AuctionLog) -> Trial:
        auctions, floors = auctions_of(part, self.policy.limits), priced(self.policy, part)
        usual = self.free.usual_floors(part) if self.free else auctions.floor
        baseline = as_logged(part, usual) if self.against is None else priced(self.against, part)
        weight = auctions.weight * (
            self.free.weights(auctions.floor, usual, lowest(floors, baseline)) if self.free else 1
        )
        day = np.zeros(len(part), np.int64) if part.day is None else part.day - self.first_day
        return Trial(
            Replay(part.top, auctions.second, auctions.floor, auctions.unsold, weight), floors, baseline, day, self.days
        )

    def sums(self, part: AuctionLog, trial: Trial) -> Sums:
        replay, weight = trial.replay, trial.replay.weight
        means: Sums = {
            "weight": 1.0,
            "squared_weight": weight,
            "constant": replay.earned(self.constant),
            "constant_sold": sells(self.constant, replay.top),
            "ceiling": np.maximum(replay.top, replay.unsold),
            "blind": replay.blind(lowest(trial.floors, trial.baseline)),
        }
        assert trial.day is not None
        sums: Sums = {name: float((weight * values).sum()) for name, values in means.items()}
        sums |= {"sold": trial.sold(trial.floors), "baseline_sold": trial.sold(trial.baseline)}
        sums |= {"traffic": part.weights.sum(), "floored": part.weights[replay.floor > 0].sum()}
        sums["by_day"] = group_sums(trial, trial.day, self.days)
        if self.segments:
            sums["by_segment"] = group_sums(trial, self.segments.index(part), len(self.segments.names))
        if isinstance(self.policy.model, RulesModel):
            earned = (each.share * each.earned(replay.top, replay.second, replay.unsold) for each in trial.floors)
            sums |= {
                "by_rule": rule_use(self.policy, part, replay),
                "seen": sum((weight * each).sum() for each in earned),
            }
        return sums | trial.first_pass()


def score(
    policy: Policy,
    log: AuctionLog,
    against: Policy | None,
    blocker: str | None,
    notices: list[Notice],
    constant: float | None = None,
    recovery: Recovery | None = None,
    free: Slice | None = None,
) -> Backtest:
    """Compare the policy with the baseline. ``blocker`` is a reason why the verdict cannot be adopt."""
    limits, bids, values = policy.limits, auctions_of(log, policy.limits), None
    notices, free = [*notices, *([] if against is None else check_terms(against, log))], free or find_slice(log)
    notices += [free.notice(against is None)] if free else []
    if log.auction == "first-price":
        recovery = recovery or recovery_of(log, limits)
        values = recovery.values()
        notices += recovery.warnings()
    constant = best_constant(bids if values is None else values, limits) if constant is None else constant
    count, ends = log.extent()
    days = (
        np.zeros(1, "M8[D]") if ends is None else np.arange(ends.min().astype("M8[D]"), ends.max().astype("M8[D]") + 1)
    )
    segments = Segments.of(log, _SEGMENTS, None, policy.features)
    contest = _Contest(policy, against, free, segments, constant, int(days[0].astype(np.int64)), len(days))
    sample = contest.trial(log)

    def total(work: Callable[[AuctionLog, Trial], Sums]) -> Sums:
        return work(log, sample) if log.parts is None else log.total(lambda part: work(part, contest.trial(part)))

    sums = total(contest.sums)
    estimate, weight = Estimate.over(sums, lambda work: total(lambda _, trial: work(trial))), sums["weight"]
    adjusted = None if recovery is None or values is None else if_bidders_adjust(recovery, values, sample)

    effective = weight**2 / sums["squared_weight"]
    unmet = _unmet_sell_rate(sums["sold"] / weight, effective, limits)
    if unmet and not (adjusted and _unmet_sell_rate(adjusted.sell_rate, effective * log.sample_share, limits) is None):
        blocker = blocker or unmet.code
    verdict, reason = decide(estimate, count, blocker, adjusted.estimate if adjusted else None)
    if verdict == "adopt" and unmet:
        verdict, reason = "experiment", "gain-if-bidders-adjust"
    model, (first_time, last_time) = policy.model, period(ends)
    rules = rule_shares(model, sums["by_rule"], weight, sums["seen"]) if isinstance(model, RulesModel) else []
    fallback = [each.traffic_share for each in rules if each.rule == DEFAULT or set(each.rule.split("|")) == {WILDCARD}]
    test_days = None if ends is None else int(np.count_nonzero(sums["count"]))
    index = segments.index(log) if segments else np.empty(0)
    members = {name: index == at for at, name in enumerate(segments.values[:_WITH_CURVES] if segments else ())}
    return Backtest(
        verdict=verdict,
        reason=reason,
        auction=log.need_auction_type(),
        baseline="against" if against else "logged-floors" if sums["floored"] else "no-reserve",
        revenue=(estimate.baseline + estimate.gain) / weight,
        baseline_revenue=estimate.baseline / weight,
        lift=estimate.lift,
        lift_interval=estimate.interval,
        sell_rate=sums["sold"] / weight,
        baseline_sell_rate=sums["baseline_sold"] / weight,
        constant_reserve=constant,
        constant_revenue=sums["constant"] / weight,
        constant_sell_rate=sums["constant_sold"] / weight,
        ceiling_revenue=sums["ceiling"] / weight,
        blind_share=sums["blind"] / weight,
        floored_share=float(sums["floored"] / sums["traffic"]),
        currency=log.currency,
        price_unit=log.price_unit,
        test_auctions=count,
        test_days=test_days,
        first_time=first_time,
        last_time=last_time,
        features=policy.features,
        warnings=[
            *log.audit.warnings,
            *notices,
            *filter(None, [unmet]),
            *_caveats(log, test_days, sums["blind"] / weight),
        ],
        lift_if_bidders_adjust=adjusted.estimate.lift if adjusted else None,
        lift_if_bidders_adjust_interval=adjusted.estimate.interval if adjusted else None,
        revenue_if_bidders_adjust=adjusted.revenue if adjusted else None,
        sell_rate_if_bidders_adjust=adjusted.sell_rate if adjusted else None,
        rules=[each for each in rules if each.rule != DEFAULT or each.traffic_share],
        dead_rules=[each.rule for each in rules if each.rule != DEFAULT and not each.traffic_share],
        default_share=sum(fallback) if rules else None,
        baseline_money=as_money(estimate.baseline / weight * float(sums["traffic"]), log.price_unit),
        days=[] if ends is None else groups(days, sums["by_day"]),
        segment_column=segments.column if segments else None,
        segments=groups(segments.names, sums["by_segment"]) if segments else [],
        _detail=Detail(log.audit, policy.method, curves_of(sample, bids, values, members), _changes(policy, against)),
    )


def _changes(policy: Policy, against: Policy | None) -> list[Change]:
    if against is None or policy.model.kind != "rules" or against.model.kind not in ("rules", "constant"):
        return []
    return changes(*(as_rules(each, "A comparison").main for each in (against, policy)))


def _unmet_sell_rate(found: float, auctions: float, limits: Limits) -> Notice | None:
    """Return a warning if the sell rate is under the limit by more than chance explains."""
    wanted = limits.min_sell_rate or 0.0
    if found >= wanted - 2 * math.sqrt(wanted * (1 - wanted) / auctions) - 1e-12:
        return None
    return Notice("limit-not-met", f"Only {found:.1%} of these auctions sell, under --min-sell-rate {wanted:g}.")


def _caveats(log: AuctionLog, days: int | None, blind: float) -> Iterator[Notice]:
    if log.sample_share < 1 and log.auction == "first-price":
        remedy = "Raise --memory-limit to use more."
        yield Notice("sampled", f"Bidders' values come from a random {log.sample_share:.1%} of the auctions. {remedy}")
    if days is not None and days < MIN_DAYS:
        yield Notice(
            "few-days",
            f"The scored auctions span {days} day{'s' * (days > 1)}, so the interval speaks for those days only. "
            f"From {MIN_DAYS} days on, it allows for changes from day to day.",
        )
    if blind:
        yield Notice(
            "blind-traffic",
            f"In {blind:.1%} of the scored auctions a floor lies under the logged one, where the log may not show "
            "the bids. The worst case was assumed there. To learn whether lower floors pay, run a slice of "
            "traffic with no floor.",
        )
