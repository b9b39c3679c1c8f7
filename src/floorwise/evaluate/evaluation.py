"""Comparing a policy with a baseline on every auction of a log, and giving the verdict."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from functools import partial

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.position import Position
from floorwise.bidders.inferred import Adjusted, if_bidders_adjust, on_values, scenarios_of
from floorwise.core.arrays import Sums
from floorwise.core.columns import BIDDER, period
from floorwise.core.errors import Notice
from floorwise.core.prices import as_money
from floorwise.core.words import in_terms
from floorwise.decide.verdict import Decision, decide, obstacle, within_reach
from floorwise.evaluate.breakdown import Detail, Method, curves_of, groups
from floorwise.evaluate.gain_sources import gain_by_buyer, narrow_source
from floorwise.evaluate.limits_met import unmet_clicks, unmet_sell_rate, watched_in
from floorwise.evaluate.matching import check_terms
from floorwise.evaluate.segments import Segments
from floorwise.evaluate.slices import Slice, find_slice
from floorwise.learn.training import Inference, as_bid, as_valued, expects_adjusting, recovery_of
from floorwise.pipeline.results import Backtest
from floorwise.policy.changes import Change, changes
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import DEFAULT, WILDCARD, RulesModel
from floorwise.policy.seller import Limits
from floorwise.pose.rescaling import single_floor
from floorwise.read.log import AuctionLog
from floorwise.replay.comparison import Comparison
from floorwise.replay.intervals import MIN_DAYS
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.pricing import ceilings_too_high, rule_shares
from floorwise.replay.shocks import Shock

_SEGMENTS, _WITH_CURVES = 50, 12


@dataclass(frozen=True, kw_only=True)
class Setup:
    """What a caller knows beyond the policy and the log.

    Attributes
    ----------
    against : Policy or None
        The baseline, if it is not the logged floors.
    limits : Limits or None
        What outcomes are worth, if not as the policy was fitted.
    blocker : str or None
        A reason why the verdict cannot be adopt.
    shock : Shock or None
        The shift of prices that a gain must survive. ``unseen_shock`` gives it.
    rivals : list of Policy
        Other methods to score in the same way.
    """

    against: Policy | None = None
    limits: Limits | None = None
    blocker: str | None = None
    notices: Sequence[Notice] = ()
    constant: Policy | None = None
    recovery: Inference | None = None
    free: Slice | None = None
    shock: Shock | None = None
    rivals: Sequence[Policy] = ()


def score(policy: Policy, log: AuctionLog, setup: Setup) -> Backtest:
    """Compare the policy with the baseline, on a log that has been ``posed``."""
    limits, against, free = setup.limits or policy.limits, setup.against, setup.free or find_slice(log)
    notices = [*setup.notices, *([] if against is None else check_terms(against, log))]
    notices += [free.notice(against is None)] if free else []
    recovery = setup.recovery or recovery_of(log) if log.need_mechanism().given_values else None
    values = recovery.values() if recovery else None
    notices += recovery.warnings() if recovery else []
    bids, valued = as_bid(log, limits), None if values is None else as_valued(log, limits, values)
    constant = setup.constant
    if constant is None:
        constant = single_floor(valued if valued is not None and expects_adjusting(log) else bids, limits)
    count, ends = log.extent()
    days = (
        np.zeros(1, "M8[D]") if ends is None else np.arange(ends.min().astype("M8[D]"), ends.max().astype("M8[D]") + 1)
    )
    segments, shock = Segments.of(log, _SEGMENTS, None, policy.features), setup.shock
    bidder = None if log.is_tender else log.auctions.bids.bidder
    contest = Comparison(
        policy, limits, against, free, segments, shock, constant, days, bidder.levels if bidder else []
    )
    sample = contest.trial(log)
    sums, estimate = _estimated(contest, log, sample)
    weight, adjusted, scenarios = sums["weight"], None, []
    if recovery and values is not None:  # a gain that only a live test can confirm need not survive a shock first
        on_paper = replace(on_values(sample, values), shock=shock if estimate.gain > 0 else None)
        adjusted = if_bidders_adjust(recovery, on_paper, log.auctions.keys)
        replayed = Adjusted(estimate, (estimate.baseline + estimate.gain) / weight, sums["sold"] / weight)
        scenarios = scenarios_of(replayed, adjusted, recovery, sample, log.auctions.keys)
    believed = adjusted if expects_adjusting(log) else None
    effective = weight**2 / sums["squared_weight"]
    unmet, blocker = unmet_sell_rate(sums["sold"] / weight, effective, limits), setup.blocker
    if unmet and not (believed and unmet_sell_rate(believed.sell_rate, effective * log.sample_share, limits) is None):
        blocker = blocker or unmet.code
    if not unmet and (unmet := unmet_clicks(sums, effective, limits)):
        blocker = blocker or unmet.code
    decision = within_reach(decide(estimate, count, blocker, believed.estimate if believed else None), log)
    buyers = gain_by_buyer(contest.buyers, sums["by_buyer"] / weight) if contest.buyers else []
    narrow = narrow_source(sample.replay.bids, sample.pairs.earned - sample.pairs.baseline, buyers)
    too_high = ceilings_too_high(policy, log)
    notices += filter(None, [too_high])
    if stop := obstacle(log.audit, limits) or too_high:
        decision = Decision("keep", stop.code, stop.message)
    elif decision.verdict == "adopt" and unmet:
        decision = Decision.of("experiment", "gain-if-bidders-adjust")
    elif decision.verdict == "adopt" and narrow:
        decision, notices = Decision("experiment", narrow.code, narrow.message), [*notices, narrow]
    own = Method(policy.method, (estimate.baseline + estimate.gain) / weight, estimate.lift)
    if believed:
        own = Method(policy.method, believed.revenue, believed.estimate.lift)
    methods = _methods(contest, log, setup.rivals, own, values if believed else None)
    model, (first_time, last_time) = policy.model, period(ends)
    rules = rule_shares(model, sums["by_rule"], weight, sums["seen"]) if isinstance(model, RulesModel) else []
    fallback = [each.traffic_share for each in rules if each.rule == DEFAULT or set(each.rule.split("|")) == {WILDCARD}]
    test_days = None if ends is None else int(np.count_nonzero(sums["count"]))
    index = segments.index(log) if segments else np.empty(0)
    members = {name: index == at for at, name in enumerate(segments.values[:_WITH_CURVES] if segments else ())}
    shaded = None if log.need_mechanism().hides_top_bid else adjusted
    notices = [
        *log.audit.warnings,
        *notices,
        *filter(None, [unmet]),
        *_caveats(log, policy, test_days, sums["blind"] / weight),
    ]
    return Backtest(
        verdict=decision.verdict,
        reason=decision.reason,
        why=in_terms(decision.why, log.is_tender),
        auction=log.need_mechanism().name,
        baseline="against"
        if against
        else "logged-floors"
        if sums["floored"] or (log.is_tender and log.floor is not None)
        else "no-reserve",
        revenue=(estimate.baseline + estimate.gain) / weight,
        baseline_revenue=estimate.baseline / weight,
        lift=estimate.lift,
        lift_interval=estimate.interval,
        sell_rate=sums["sold"] / weight,
        baseline_sell_rate=sums["baseline_sold"] / weight,
        constant_reserve=as_rules(constant, "One floor").main.default,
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
        warnings=[Notice(each.code, in_terms(each.message, log.is_tender)) for each in notices],
        lift_if_bidders_adjust=shaded.estimate.lift if shaded else None,
        lift_if_bidders_adjust_interval=shaded.estimate.interval if shaded else None,
        revenue_if_bidders_adjust=shaded.revenue if shaded else None,
        sell_rate_if_bidders_adjust=shaded.sell_rate if shaded else None,
        rules=[each for each in rules if each.rule != DEFAULT or each.traffic_share],
        dead_rules=[each.rule for each in rules if each.rule != DEFAULT and not each.traffic_share],
        default_share=sum(fallback) if rules else None,
        baseline_money=as_money(estimate.baseline / weight * float(sums["traffic"]), log.price_unit),
        days=[] if ends is None else groups(days, sums["by_day"]),
        segment_column=segments.column if segments else None,
        segments=groups(segments.names, sums["by_segment"]) if segments else [],
        replay_check=log.audit.replay_check,
        buyers=buyers,
        scenarios=scenarios,
        outcomes=watched_in(sums, (estimate.baseline + estimate.gain) / weight, estimate.baseline / weight),
        winner=log.audit.winner,
        multiple_of=limits.scale.multiple_of if limits.scale else None,
        _detail=Detail(
            log.audit,
            policy.method,
            curves_of(sample, bids, valued, members, limits),
            _changes(policy, against),
            methods,
        ),
    )


def _estimated(contest: Comparison, log: AuctionLog, sample: PairedReplay) -> tuple[Sums, Estimate]:
    """Go through every auction. ``sample`` is the trial on those in memory."""
    parts, holding = log.dataset.parts, log.holder()

    def total(work: Callable[[AuctionLog, PairedReplay], Sums]) -> Sums:
        if parts is None:
            return work(log, sample)
        return parts.then(holding).total(partial(_on_part, contest, work))

    sums = total(contest.sums)
    return sums, Estimate.over(sums, lambda work: total(lambda _, trial: work(trial)))


def _on_part(contest: Comparison, work: Callable[[AuctionLog, PairedReplay], Sums], part: AuctionLog) -> Sums:
    return work(part, contest.trial(part))


def _methods(
    contest: Comparison, log: AuctionLog, rivals: Sequence[Policy], own: Method, values: Bids | None
) -> list[Method]:
    """Score the rivals as the policy was scored, on the auctions in memory, and list them before it."""

    def lift_of(policy: Policy) -> tuple[float, float]:
        trial = replace(contest, policy=policy.model_copy(update={"limits": contest.policy.limits})).trial(log)
        pairs = (trial if values is None else on_values(trial, values)).pairs
        return pairs.earned.sum() / trial.replay.weight.sum(), pairs.earned.sum() / (
            pairs.baseline.sum() or math.inf
        ) - 1

    others = {each.method: lift_of(each) for each in rivals if each.method != own.method}
    if own.lift is None or own.lift <= -1 or not others:
        return [*(Method(name, float(revenue), None) for name, (revenue, _) in others.items()), own]
    base, offset = own.revenue / (1 + own.lift), own.lift - lift_of(contest.policy)[1]
    lifts = {name: max(float(lift + offset), -1.0) for name, (_, lift) in others.items()}
    return [*(Method(name, base * (1 + lift), lift) for name, lift in lifts.items()), own]


def _changes(policy: Policy, against: Policy | None) -> list[Change]:
    if against is None or policy.model.kind != "rules" or against.model.kind not in ("rules", "constant"):
        return []
    return changes(*(as_rules(each, "A comparison").main for each in (against, policy)))


def _caveats(log: AuctionLog, policy: Policy, days: int | None, blind: float) -> Iterator[Notice]:
    if isinstance(log.mechanism, Position):
        yield Notice(
            "short-run",
            "Advertisers have budgets, and change their bids when prices rise. The replay leaves both out, so "
            "it shows the short-run effect. Keep a slice of traffic without these floors to see the rest.",
        )
    if BIDDER in policy.features:
        yield Notice(
            "priced-on-own-bids",
            "A buyer whose reserve follows its own past bids has a reason to lower them. The replay supposes "
            "that none does.",
        )
    if log.sample_share < 1 and log.need_mechanism().given_values:
        remedy = "Raise --memory-limit to use more."
        yield Notice("sampled", f"Bidders' values come from a random {log.sample_share:.1%} of the auctions. {remedy}")
    if days is not None and days < MIN_DAYS:
        yield Notice(
            "few-days",
            f"The scored auctions span {days} day{'s' * (days > 1)}, too few to show how the gain varies. So the "
            f"interval allows for a shift of all prices. From {MIN_DAYS} days on, it is usually narrower.",
        )
    if blind:
        yield (
            Notice(
                "blind-traffic",
                f"In {blind:.1%} of the scored auctions a floor lies under the logged one, where the log may not show "
                "the bids. The worst case was assumed there. To learn whether lower floors pay, run a slice of "
                "traffic with no floor.",
            )
            if not log.is_tender
            else Notice(
                "blind-traffic",
                f"In {blind:.1%} of the scored tenders a ceiling lies above the logged one, where the log may "
                "not show the bids. The worst case was assumed there.",
            )
        )
