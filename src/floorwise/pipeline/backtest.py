"""``backtest``: scoring a policy on a log."""

from __future__ import annotations

from dataclasses import replace
from typing import cast

from floorwise.core.errors import InputError, Notice
from floorwise.core.names import FieldMap
from floorwise.evaluate.evaluation import Setup, score
from floorwise.evaluate.guarantee import revenue_bound
from floorwise.evaluate.matching import check_terms, seen_before
from floorwise.evaluate.theory import Bound
from floorwise.pipeline.results import Backtest
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.seller import Limits
from floorwise.pose.problem import posed
from floorwise.read.log import AuctionLog
from floorwise.replay.shocks import unseen_shock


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
    min_click_share: float | None = None,
    multiple_of: str | None = None,
    max_floor_column: str | None = None,
    commission: float | None = None,
    buyers_premium: float | None = None,
    listing_fee: float | None = None,
    relist: float | None = None,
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
    min_click_share, multiple_of, max_floor_column, commission, buyers_premium, listing_fee, relist
        The seller's limits, in place of those that the policy was fitted under.
    """
    chosen = as_policy(policy, field_map)
    limits = chosen.limits.overridden_by(
        Limits(
            unsold_value=unsold_value,
            unsold_value_column=unsold_value_column,
            min_sell_rate=min_sell_rate,
            min_floor=min_floor,
            max_floor=max_floor,
            min_click_share=min_click_share,
            multiple_of=multiple_of,
            max_floor_column=max_floor_column,
            commission=commission,
            buyers_premium=buyers_premium,
            listing_fee=listing_fee,
            relist=relist,
        )
    )
    check_usable(log)
    notices = check_terms(chosen, log)
    seen = seen_before(chosen, log)
    if chosen.training and not log.need_mechanism().options.get("per_buyer"):
        log = log.per_buyer(cast(str | None, chosen.training.mechanism.get("per_buyer")))
    log, limits = posed(log, limits)
    chosen = chosen.under(limits)
    bound = None if max_bid is None else revenue_bound(chosen, log, max_bid, seen is not None)
    notices += [each for each in (seen, bound) if isinstance(each, Notice)]
    baseline = None if against is None else as_policy(against, field_map)
    result = score(
        chosen,
        log,
        Setup(
            against=baseline,
            limits=limits,
            blocker=seen.code if seen else None,
            notices=notices,
            shock=unseen_shock(log.auctions, log.auctions),
        ),
    )
    return replace(result, bound=bound if isinstance(bound, Bound) else None)


def check_usable(log: AuctionLog) -> None:
    """Refuse a log that cannot be fitted or scored."""
    if not isinstance(log, AuctionLog):
        raise InputError("bad-option", f"Expected a log, not {type(log).__name__}. Pass it through read_log first.")
    log.need_mechanism()
    if not len(log):
        raise InputError("empty-log", f"No auction is left in {log.name}. `floorwise audit` shows why.")
