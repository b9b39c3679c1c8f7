"""A statement for each segment, such as each publisher: what it earns and sells, before and after."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.segments import Segments
from floorwise.core.arrays import Floats
from floorwise.replay.outcomes import PairedOutcomes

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


def statement_sums(outcomes: PairedOutcomes, segments: Segments) -> Floats:
    """Return a row of sums for each segment, in the order in which ``statement`` takes them."""
    ours = outcomes.ours
    theirs = outcomes.theirs
    gain = ours.earned - theirs.earned
    at_risk = outcomes.paired.pairs.at_risk
    moments = (gain**2, gain * theirs.earned, theirs.earned**2, at_risk, at_risk**2)
    columns = (None, outcomes.weight, ours.earned, theirs.earned, ours.sold, theirs.sold, *outcomes.paid_out, *moments)
    index = segments.index(outcomes.part)
    return np.column_stack([np.bincount(index, values, len(segments.names)) for values in columns])


def statement(segments: Segments, sums: Floats, traffic: Traffic, least_error: float) -> list[Segment]:
    """Name the rows that have auctions. ``least_error`` is the part of each interval that is a model's own doubt."""
    whole_weight = float(sums[:, 1].sum())
    rows = []
    for name, own in zip(segments.names, sums.tolist(), strict=True):
        count, weight, earned, base, sold, sold_before, paid, paid_before, *moments = own
        if weight:
            lift = earned / base - 1 if base > 0 else None
            half = 0.0 if lift is None else math.hypot(_half_width(lift, *moments) / base, least_error)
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
                    monthly_gain=traffic.monthly((earned - base) / whole_weight),
                    monthly_paid_out_gain=traffic.monthly((paid - paid_before) / whole_weight),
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
