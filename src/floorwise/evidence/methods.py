"""A fitted policy beside the other methods, on the same held-out auctions."""

from __future__ import annotations

from dataclasses import dataclass

from floorwise.evidence.pricing import priced
from floorwise.evidence.result import Backtest
from floorwise.learn.arrays import Auctions
from floorwise.logs.log import AuctionLog
from floorwise.policies.policy import Policy


@dataclass(frozen=True)
class Method:
    """A method's revenue per auction, and its lift over the baseline."""

    method: str
    revenue: float
    lift: float | None


def compare_methods(
    rivals: list[Policy], policy: Policy, log: AuctionLog, scored: Auctions, result: Backtest
) -> list[Method]:
    """List the rivals and then the policy, whose figure is the backtest's. ``scored`` has values at first price."""
    revenue, lift = result.revenue, result.lift
    if result.revenue_if_bidders_adjust is not None:
        revenue, lift = result.revenue_if_bidders_adjust, result.lift_if_bidders_adjust

    def earned(each: Policy) -> float:
        (floors,) = priced(each, log)
        floors = floors._replace(paid=None) if log.auction == "first-price" else floors
        return scored.mean(floors.earned(scored.top, scored.second, scored.unsold))

    shift, base = revenue - earned(policy), revenue / (1 + lift) if lift is not None and lift > -1 else 0.0
    others = ((each.method, max(earned(each) + shift, 0.0)) for each in rivals if each.method != policy.method)
    found = [Method(name, value, value / base - 1 if base else None) for name, value in others]
    return [*found, Method(policy.method, revenue, lift)]
