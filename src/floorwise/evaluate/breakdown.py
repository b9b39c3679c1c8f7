"""A backtest by day and by segment, and the curves that a report draws."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask, uniform
from floorwise.policy.changes import Change
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Limits
from floorwise.pose.rescaling import on_scale
from floorwise.read.audit import Audit
from floorwise.replay.paired import PairedReplay
from floorwise.replay.replay import largest

_DRAWN = 60_000  # auctions enough for any curve


@dataclass(frozen=True)
class Group:
    """A day or a segment: its mean revenues, and their ratio less one."""

    name: str
    auctions: int
    revenue: float
    baseline_revenue: float
    lift: float | None


@dataclass(frozen=True)
class Method:
    """A method's revenue per auction, and its lift over the baseline."""

    method: str
    revenue: float
    lift: float | None


def group_sums(trial: PairedReplay, index: Ints, size: int) -> Floats:
    """Return each group's count, weight, and earnings under the policy and the baseline."""
    values = (None, trial.replay.weight, trial.pairs.earned, trial.pairs.baseline)
    return np.column_stack([np.bincount(index, each, size) for each in values])


def groups(names: Iterable[object], sums: Floats) -> list[Group]:
    """Name the rows of ``group_sums`` that have auctions."""
    return [
        Group(str(name), round(count), earned / weight, base / weight, earned / base - 1 if base else None)
        for name, (count, weight, earned, base) in zip(names, sums.tolist(), strict=True)
        if weight
    ]


@dataclass(frozen=True)
class Curve:
    """What one floor for all of a segment would earn and sell; at first price, also once bidders adjust.

    ``today`` and ``proposed`` each hold a policy's median floor, revenue and sell rate there. Under ``logged``, the
    median floor in force, the log may lack bids.
    """

    name: str
    prices: list[float]
    revenue: list[float]
    sell_rate: list[float]
    revenue_if_adjusted: list[float] | None
    sell_rate_if_adjusted: list[float] | None
    today: tuple[float, float, float]
    proposed: tuple[float, float, float]
    logged: float


@dataclass(frozen=True)
class Detail:
    """What a report shows beyond the backtest's figures. ``changes`` are from the current table, if any."""

    audit: Audit
    method: str
    curves: list[Curve]
    changes: list[Change]
    methods: list[Method]


def curves_of(
    trial: PairedReplay, bids: TrainingSet, values: TrainingSet | None, segments: dict[str, Mask], limits: Limits
) -> list[Curve]:
    """Return a curve for all auctions, and then one for each segment. On a scale, its prices are a table's numbers."""
    drawn, replay, found = uniform(bids.keys, 53) < _DRAWN / len(bids), trial.replay, []
    mains = [largest(side).reserves for side in (trial.baseline, trial.floors)]
    scale, elsewhere = limits.scale or Scale(), limits.unsold(bids.features)
    base = scale.base(bids.features)

    def numbers(floors: Floats) -> Floats:
        return (elsewhere - floors if scale.is_ceiling else floors) / np.where(base > 0, base, np.inf)

    def lines(prices: Floats, auctions: TrainingSet) -> tuple[list[float], list[float]]:
        kept = 0.0
        if limits.scale:
            kept = auctions.mean(limits.payoff(auctions.features).of(*np.zeros((2, len(auctions)))))
            auctions, prices = on_scale(auctions, limits), scale.inverted(prices)
        return (kept + auctions.payoff_curve(prices)).tolist(), auctions.sell_rate_curve(prices).tolist()

    sides, best = [(numbers(each.floors), *replay.outcome(each)) for each in mains], numbers(bids.top)
    for name, members in [("All auctions", drawn), *segments.items()]:
        rows = np.flatnonzero(members & drawn)
        if not bids.top[rows].any():
            continue
        own, adjusted = bids.take(rows), None if values is None else values.take(rows)
        today, proposed = [(float(np.median(a[rows])), own.mean(b[rows]), own.mean(c[rows])) for a, b, c in sides]
        low, high = np.quantile(best[rows][own.top > 0], [0.05, 0.9])
        room = 1.02 if scale.is_ceiling else 1.2
        prices = np.linspace(
            min(low, proposed[0]) * scale.is_ceiling, max(high, room * today[0], room * proposed[0]), 81
        )
        moved = (None, None) if adjusted is None else lines(prices, adjusted)
        logged = 0.0 if scale.is_ceiling else float(np.median(numbers(bids.floor)[rows]))
        found.append(Curve(name, prices.tolist(), *lines(prices, own), moved[0], moved[1], today, proposed, logged))
    return found
