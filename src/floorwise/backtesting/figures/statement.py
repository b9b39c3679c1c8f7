"""A statement for each segment, such as each publisher: what it earns and sells, before and after."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.segments import WEIGHT, Segments
from floorwise.core.arrays import Floats
from floorwise.core.results import UNLISTED
from floorwise.replay.outcomes import PairedOutcomes

#: The half width of a 95% interval, in standard errors.
_Z = 1.96
#: An interval allows for this many lost sales that the segment happened not to show.
_UNSEEN_LOSSES = 2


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
    #: What it gains in all, in the log's unit of price. Unlike ``auctions``, this counts their weights.
    total_gain: float = field(metadata=UNLISTED, repr=False)


class _SegmentSums(NamedTuple):
    """One row of ``statement_sums``. The last five fields serve the lift's interval."""

    auctions: float
    weight: float
    earned: float
    baseline: float
    sold: float
    baseline_sold: float
    paid_out: float
    baseline_paid_out: float
    gain_squared: float
    gain_times_baseline: float
    baseline_squared: float
    at_risk: float
    at_risk_squared: float


def statement_sums(outcomes: PairedOutcomes, segments: Segments) -> Floats:
    """Return a row for each segment, with the fields of ``_SegmentSums`` as columns."""
    ours = outcomes.ours
    theirs = outcomes.theirs
    gain = ours.earned - theirs.earned
    at_risk = outcomes.paired.pairs.at_risk
    paid_out, baseline_paid_out = outcomes.paid_out
    by_auction = {
        "auctions": np.ones(len(gain)),
        "weight": outcomes.weight,
        "earned": ours.earned,
        "baseline": theirs.earned,
        "sold": ours.sold,
        "baseline_sold": theirs.sold,
        "paid_out": paid_out,
        "baseline_paid_out": baseline_paid_out,
        "gain_squared": gain**2,
        "gain_times_baseline": gain * theirs.earned,
        "baseline_squared": theirs.earned**2,
        "at_risk": at_risk,
        "at_risk_squared": at_risk**2,
    }
    segment = segments.index(outcomes.part)
    columns = [np.bincount(segment, by_auction[name], len(segments.names)) for name in _SegmentSums._fields]
    return np.column_stack(columns)


def statement(segments: Segments, sums: Floats, traffic: Traffic, model_error: float) -> list[Segment]:
    """Return the segments that have auctions. ``model_error`` is a further, independent error of every lift."""
    total_weight = float(sums[:, WEIGHT].sum())
    rows = []
    for name, row in zip(segments.names, sums.tolist(), strict=True):
        total = _SegmentSums(*row)
        if not total.weight:
            continue
        lift = total.earned / total.baseline - 1 if total.baseline > 0 else None
        rows.append(
            Segment(
                name=name,
                auctions=round(total.auctions),
                revenue=total.earned / total.weight,
                baseline_revenue=total.baseline / total.weight,
                lift=lift,
                lift_interval=None if lift is None else _lift_interval(lift, total, model_error),
                sell_rate=total.sold / total.weight,
                baseline_sell_rate=total.baseline_sold / total.weight,
                paid_out=total.paid_out / total.weight,
                baseline_paid_out=total.baseline_paid_out / total.weight,
                monthly_gain=traffic.monthly((total.earned - total.baseline) / total_weight),
                monthly_paid_out_gain=traffic.monthly((total.paid_out - total.baseline_paid_out) / total_weight),
                total_gain=total.earned - total.baseline,
            )
        )
    return rows


def _lift_interval(lift: float, total: _SegmentSums, model_error: float) -> tuple[float, float]:
    """Return the delta method's interval for a ratio of sums, widened for unseen losses and for a model's error."""
    # This is the sum of (gain - lift * baseline)^2 over the auctions.
    squared_residuals = total.gain_squared - 2 * lift * total.gain_times_baseline + lift**2 * total.baseline_squared
    typical_loss = total.at_risk_squared / total.at_risk if total.at_risk else 0.0
    variance = max(squared_residuals, 0.0) + _UNSEEN_LOSSES * typical_loss**2
    half_width = math.hypot(_Z * math.sqrt(variance) / total.baseline, model_error)
    return max(lift - half_width, -1.0), lift + half_width


def at_each_end(segments: Iterable[Segment], count: int) -> list[Segment]:
    """Return so many segments that gain most money, and then as many that gain least."""
    ordered = sorted(segments, key=lambda segment: -segment.total_gain)
    return ordered if len(ordered) <= 2 * count else [*ordered[:count], *ordered[-count:]]
