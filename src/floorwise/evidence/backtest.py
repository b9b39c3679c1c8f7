"""Scoring a policy on a log."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from floorwise.auction.losses import sells
from floorwise.errors import InputError, Notice
from floorwise.evidence.adjusted import if_bidders_adjust
from floorwise.evidence.auctions import auctions_of, recovery_of
from floorwise.evidence.guarantee import revenue_bound
from floorwise.evidence.matching import check_terms, seen_before
from floorwise.evidence.pricing import RuleUse, as_logged, priced, rule_shares, rule_use
from floorwise.evidence.replay import Mixture, Replay, lowest
from floorwise.evidence.slices import Slice, find_slice
from floorwise.evidence.theory import Bound
from floorwise.evidence.verdict import Estimate, decide
from floorwise.learn.constant import best_constant
from floorwise.learn.values import Recovery
from floorwise.logs.log import AuctionLog, period
from floorwise.policies.limits import Limits
from floorwise.policies.policy import Policy, PolicyLike, as_policy
from floorwise.policies.provenance import AuctionType, Verdict
from floorwise.policies.rules import DEFAULT, WILDCARD, RulesModel
from floorwise.policies.targets import FieldMap
from floorwise.stats.lift import MIN_DAYS


@dataclass(frozen=True)
class Backtest:
    """How a policy did on held-out auctions. Revenues are means per auction, unsold ones included.

    Attributes
    ----------
    verdict : {"adopt", "keep", "experiment"}
    reason : str
        Why, such as ``gain``, ``no-gain`` or ``not-enough-data``.
    baseline : {"no-reserve", "logged-floors", "against"}
    lift, lift_interval
        Over the baseline, 0.05 being 5%, with its 95% interval. None if the baseline earns nothing.
    lift_if_bidders_adjust, lift_if_bidders_adjust_interval, revenue_if_bidders_adjust, sell_rate_if_bidders_adjust
        At first price, the same once bidders have fully adjusted; the plain figures suppose that they don't react.
    constant_reserve, constant_revenue : float
        The best single floor: the training auctions' in a fit, and with hindsight in a backtest.
    ceiling_revenue : float
        What knowing each top bid in advance would earn.
    blind_share : float
        The share of auctions in which a bid hidden by the logged floor could change the result.
    floored_share : float
        The share that ran under a logged floor.
    rules, dead_rules, default_share
        For a table: each rule's ``traffic_share`` and ``revenue_share``; the rules that won no auction; and the
        share of traffic that fell to the catch-all or the default.
    bound : Bound or None
        With ``max_bid``, a lower bound on expected revenue per auction, if one applies.
    """

    verdict: Verdict
    reason: str
    auction: AuctionType
    baseline: str
    revenue: float
    baseline_revenue: float
    lift: float | None
    lift_interval: tuple[float, float] | None
    sell_rate: float
    baseline_sell_rate: float
    constant_reserve: float
    constant_revenue: float
    constant_sell_rate: float
    ceiling_revenue: float
    blind_share: float
    floored_share: float
    currency: str | None
    price_unit: str | None
    test_auctions: int
    test_days: int | None
    first_time: str | None
    last_time: str | None
    features: list[str]
    warnings: list[Notice]
    lift_if_bidders_adjust: float | None
    lift_if_bidders_adjust_interval: tuple[float, float] | None
    revenue_if_bidders_adjust: float | None
    sell_rate_if_bidders_adjust: float | None
    rules: list[RuleUse]
    dead_rules: list[str]
    default_share: float | None
    bound: Bound | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what ``backtest --json`` prints."""
        return asdict(self)


def backtest(
    policy: PolicyLike,
    log: AuctionLog,
    *,
    against: PolicyLike | None = None,
    field_map: FieldMap = None,
    max_bid: float | None = None,
    unsold_value: float | None = None,
    unsold_value_column: str | None = None,
    min_sell_rate: float | None = None,
    min_floor: float | None = None,
    max_floor: float | None = None,
) -> Backtest:
    """Score a policy on a log, and say whether to adopt it.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    log : AuctionLog
        Auctions that the policy was not fitted on. If it was, the verdict cannot be ``adopt``.
    against : as ``policy``, optional
        What runs today. The default is the logged floors if there are any, else no reserve.
    field_map : dict, optional
        Which column holds each field of a floors file, such as ``{"site": "domain"}``.
    max_bid : float, optional
        A limit that no bid can pass, known beforehand. With it, the result has a ``bound``.
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor
        The seller's limits, in place of those that the policy was fitted under.
    """
    chosen = as_policy(policy, field_map)
    limits = chosen.limits.overridden_by(Limits(unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor))
    check_usable(log)
    notices = check_terms(chosen, log)
    seen = seen_before(chosen, log)
    chosen = chosen.model_copy(update={"limits": limits})
    bound = None if max_bid is None else revenue_bound(chosen, log, max_bid, seen is not None)
    notices += [each for each in (seen, bound) if isinstance(each, Notice)]
    result = score(
        chosen, log, None if against is None else as_policy(against, field_map), seen.code if seen else None, notices
    )
    return replace(result, bound=bound if isinstance(bound, Bound) else None)


def check_usable(log: AuctionLog) -> None:
    """Refuse a log that cannot be fitted or scored."""
    if not isinstance(log, AuctionLog):
        raise InputError("bad-option", f"Expected a log, not {type(log).__name__}. Pass it through read_log first.")
    log.need_auction_type()
    if not len(log):
        raise InputError("empty-log", f"No auction is left in {log.audit.files[0]}. `floorwise audit` shows why.")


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
    """Compare the policy with the baseline on every auction of the log."""
    limits = policy.limits
    auctions, floors = auctions_of(log, limits), priced(policy, log)
    logged, weight = auctions.floor, auctions.weight
    free = free or find_slice(log)
    usual = free.usual_floors(log) if free else logged
    if against is None:
        name = "logged-floors" if logged.any() else "no-reserve"
        baseline = as_logged(log, usual)
    else:
        notices = [*notices, *check_terms(against, log)]
        name, baseline = "against", priced(against, log)
    if free:
        weight = weight * free.weights(logged, usual, lowest(floors, baseline))
        notices = [*notices, free.notice(against is None)]
    replay = Replay(log.top, auctions.second, logged, auctions.unsold, weight, log.day)
    pairs = replay.compare(floors, baseline)
    estimate = Estimate.of(pairs, log.day)
    adjusted, values = None, auctions
    if log.auction == "first-price":
        recovery = recovery or recovery_of(log, limits)
        values = recovery.values()
        adjusted = if_bidders_adjust(recovery, values, replay, floors, baseline)
        notices = [*notices, *recovery.warnings()]
    constant = best_constant(values, limits) if constant is None else constant

    days = None if log.day is None else len(np.unique(log.day))
    blind = replay.mean(replay.blind(lowest(floors, baseline)))
    unmet = _unmet_sell_rate(replay, floors, limits)
    if unmet and not (adjusted and _unmet_sell_rate(adjusted.replay, floors, limits) is None):
        blocker = blocker or unmet.code
    verdict, reason = decide(estimate, len(log), blocker, adjusted.estimate if adjusted else None)
    if verdict == "adopt" and unmet:
        verdict, reason = "experiment", "gain-if-bidders-adjust"
    first_time, last_time = period(log.time)
    total = float(replay.weight.sum())
    rules = []
    if isinstance(policy.model, RulesModel):
        earned = sum(each.share * replay.mean(each.earned(replay.top, replay.second, replay.unsold)) for each in floors)
        rules = rule_shares(policy.model, rule_use(policy, log, replay), total, earned * total)
    fallback = [each.traffic_share for each in rules if each.rule == DEFAULT or set(each.rule.split("|")) == {WILDCARD}]
    return Backtest(
        rules=[each for each in rules if each.rule != DEFAULT or each.traffic_share],
        dead_rules=[each.rule for each in rules if each.rule != DEFAULT and not each.traffic_share],
        default_share=sum(fallback) if rules else None,
        verdict=verdict,
        reason=reason,
        auction=log.need_auction_type(),
        baseline=name,
        revenue=float(pairs.earned.sum()) / total,
        baseline_revenue=estimate.baseline / total,
        lift=estimate.lift,
        lift_interval=estimate.interval,
        sell_rate=replay.sell_rate(floors),
        baseline_sell_rate=replay.sell_rate(baseline),
        constant_reserve=constant,
        constant_revenue=replay.mean(replay.earned(constant)),
        constant_sell_rate=replay.mean(sells(constant, log.top)),
        ceiling_revenue=replay.mean(np.maximum(log.top, replay.unsold)),
        blind_share=blind,
        floored_share=auctions.mean(logged > 0),
        currency=log.currency,
        price_unit=log.price_unit,
        test_auctions=len(log),
        test_days=days,
        first_time=first_time,
        last_time=last_time,
        features=policy.features,
        warnings=[*log.audit.warnings, *notices, *filter(None, [unmet]), *_caveats(days, blind)],
        lift_if_bidders_adjust=adjusted.estimate.lift if adjusted else None,
        lift_if_bidders_adjust_interval=adjusted.estimate.interval if adjusted else None,
        revenue_if_bidders_adjust=adjusted.revenue if adjusted else None,
        sell_rate_if_bidders_adjust=adjusted.sell_rate if adjusted else None,
    )


def _unmet_sell_rate(replay: Replay, floors: Mixture, limits: Limits) -> Notice | None:
    """Return a warning if the sell rate is under the limit by more than chance explains."""
    wanted, found = limits.min_sell_rate or 0.0, replay.sell_rate(floors)
    error = math.sqrt(wanted * (1 - wanted) * (replay.weight**2).sum()) / replay.weight.sum()
    if found >= wanted - 2 * error - 1e-12:
        return None
    return Notice("limit-not-met", f"Only {found:.1%} of these auctions sell, under --min-sell-rate {wanted:g}.")


def _caveats(days: int | None, blind: float) -> Iterator[Notice]:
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
