"""A statement for each segment, such as each publisher: what it earns and sells, before and after."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.evaluate.price_changes import PriceTrials
from floorwise.evaluate.segments import Segments
from floorwise.pose.problem import Problem
from floorwise.replay.paired import PairedReplay

_Z = 1.96


@dataclass(frozen=True)
class Segment:
    """One segment's means for an auction. ``paid_out`` is the commission, and ``monthly_gain`` is money."""

    name: str
    auctions: int
    revenue: float
    baseline_revenue: float
    lift: float | None
    lift_interval: tuple[float, float] | None
    sell_rate: float
    baseline_sell_rate: float
    paid_out: float
    baseline_paid_out: float
    monthly_gain: float | None
    monthly_paid_out_gain: float | None


def paid_out(part: Problem, paired: PairedReplay) -> Floats:
    """Return the weighted commission on each auction, under the policy and then under the baseline."""
    given_up = part.seller.fees.given_up(part.columns)
    if not np.any(given_up):
        return np.zeros((2, len(part)))
    replay = paired.replay
    prices = (
        sum(group.share * replay.mechanism.sell(replay.bids, group.reserves).revenue for group in side)
        for side in (paired.floors, paired.baseline)
    )
    return np.array([replay.weight * given_up * price for price in prices])


def statement_sums(part: Problem, paired: PairedReplay, segments: Segments) -> Floats:
    """Return a row of sums for each segment, in the order in which ``statement`` takes them."""
    replay = paired.replay
    pairs = paired.pairs
    gain = pairs.earned - pairs.baseline
    sold = (
        replay.weight * sum(group.share * replay.outcome(group.reserves).sold for group in side)
        for side in (paired.floors, paired.baseline)
    )
    moments = (gain**2, gain * pairs.baseline, pairs.baseline**2, pairs.at_risk, pairs.at_risk**2)
    columns = (None, replay.weight, pairs.earned, pairs.baseline, *sold, *paid_out(part, paired), *moments)
    index = segments.index(part)
    return np.column_stack([np.bincount(index, values, len(segments.names)) for values in columns])


def statement(segments: Segments, sums: Floats, trials: PriceTrials, level: float) -> list[Segment]:
    """Name the rows that have auctions.

    Money is for a month at the usual prices, of which these are ``level`` times.
    """
    usual = statement_sums(trials.part, trials.at(1 / level), segments)
    rows = []
    for name, own, at_usual in zip(segments.names, sums.tolist(), usual.tolist(), strict=True):
        count, weight, earned, base, sold, sold_before, paid, paid_before, *moments = own
        if weight:
            lift = earned / base - 1 if base > 0 else None
            half = 0.0 if lift is None else _half_width(lift, *moments) / base
            rows.append(
                Segment(
                    name=name,
                    auctions=round(count),
                    revenue=earned / weight,
                    baseline_revenue=base / weight,
                    lift=lift,
                    lift_interval=None if lift is None else (max(lift - half, -1.0), lift + half),
                    sell_rate=sold / weight,
                    baseline_sell_rate=sold_before / weight,
                    paid_out=paid / weight,
                    baseline_paid_out=paid_before / weight,
                    monthly_gain=trials.as_monthly_money(at_usual[2] - at_usual[3]),
                    monthly_paid_out_gain=trials.as_monthly_money(at_usual[6] - at_usual[7]),
                )
            )
    return rows


def _half_width(lift: float, gains: float, products: float, bases: float, at_risk: float, squared_risk: float) -> float:
    """Allow for two lost sales that the segment happened not to show."""
    unseen = squared_risk / at_risk if at_risk else 0.0
    return _Z * math.sqrt(max(gains - 2 * lift * products + lift**2 * bases, 0.0) + 2 * unseen**2)


def at_each_end(segments: Iterable[Segment], count: int) -> list[Segment]:
    """Return so many segments that gain most money, and then as many that gain least."""
    ordered = sorted(segments, key=lambda segment: (segment.baseline_revenue - segment.revenue) * segment.auctions)
    return ordered if len(ordered) <= 2 * count else [*ordered[:count], *ordered[-count:]]
