"""The curves of revenue and sell rate that a report draws."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.backtesting.evaluation import Evaluation
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.core.notebook import line_chart
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Seller
from floorwise.replay.replay import largest
from floorwise.replay.rescaling import on_scale

_DRAWN = 60_000  # auctions enough for any curve
_SEGMENTS = 12  # the most that get a curve of their own
_POINTS = 81
_LINES = ("revenue", "sell_rate", "revenue_if_adjusted", "sell_rate_if_adjusted")


@dataclass(frozen=True)
class Curve:
    """What one floor for all of a segment would earn and sell; where values are inferred, also on those.

    ``today`` and ``proposed`` each hold a policy's median floor, revenue and sell rate there. Under ``logged``, the
    median floor in force, the log may lack bids. On a scale, prices are a table's numbers.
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


def curves_of(evaluation: Evaluation) -> list[Curve]:
    """Return a curve for all auctions, and then one for each large segment."""
    problem = evaluation.problem
    seller = problem.seller
    shown = evaluation.scenarios.shown
    paired = shown.adapted(evaluation.comparison.sample)
    as_bid = shown.auctions()
    inferred = evaluation.scenarios.inferred
    as_valued = inferred.auctions() if inferred and inferred is not shown else None
    base = (seller.scale or Scale()).base(as_bid.features)

    def numbers(reserves: Floats) -> Floats:
        return seller.side.mirrored(reserves, problem.outside) / np.where(base > 0, base, np.inf)

    mains = [largest(side).reserves for side in (paired.baseline, paired.floors)]
    sides = [(numbers(reserves.floors), *paired.replay.outcome(reserves)) for reserves in mains]
    best = numbers(as_bid.top)
    logged = numbers(as_bid.floor)
    curves = []
    for name, rows in _segments(evaluation, as_bid.draw(Draw.CHART_SAMPLE) < _DRAWN / len(as_bid)):
        auctions = as_bid.take(rows)
        if not auctions.top.any():
            continue
        today, proposed = (
            (float(np.median(floors[rows])), auctions.mean(earned[rows]), auctions.mean(sold[rows]))
            for floors, earned, sold in sides
        )
        low, high = np.quantile(best[rows][auctions.top > 0], [0.05, 0.9])
        start, end, blind = seller.side.chart_range(low, high, (today[0], proposed[0]), float(np.median(logged[rows])))
        prices = np.linspace(start, end, _POINTS)
        revenue, sell_rate = _lines(prices, auctions, seller)
        adjusted = (None, None) if as_valued is None else _lines(prices, as_valued.take(rows), seller)
        curves.append(
            Curve(name, prices.tolist(), revenue, sell_rate, adjusted[0], adjusted[1], today, proposed, blind)
        )
    return curves


def _segments(evaluation: Evaluation, drawn: Mask) -> Iterator[tuple[str, Ints]]:
    yield evaluation.problem.words.say("All {auctions}"), np.flatnonzero(drawn)
    if segments := evaluation.tallier.segments:
        index = segments.index(evaluation.problem)
        for at, name in enumerate(segments.values[:_SEGMENTS]):
            yield name, np.flatnonzero(drawn & (index == at))


def _lines(prices: Floats, auctions: TrainingSet, seller: Seller) -> tuple[list[float], list[float]]:
    """Return the seller's payoff and the sell rate at each price."""
    if_all_fail = 0.0
    if seller.scale:
        nothing = np.zeros(len(auctions))
        if_all_fail = auctions.mean(seller.payoff(auctions.features).of(nothing, nothing))
        auctions = on_scale(auctions, seller)
        prices = seller.side.inverted(prices)
    return (if_all_fail + auctions.payoff_curve(prices)).tolist(), auctions.sell_rate_curve(prices).tolist()


def curve_points(curves: Iterable[Mapping[str, Any]]) -> list[dict[str, Any]]:
    """Return curves, each given by its fields, as a row for each segment and floor."""
    return [
        {"segment": curve["name"], "floor": floor} | {name: curve[name][at] for name in _LINES if curve.get(name)}
        for curve in curves
        for at, floor in enumerate(curve["prices"])
    ]


def plot_curves(curves: Iterable[Mapping[str, Any]], line: str | None) -> Any:
    """Draw one of their lines against the floor, for each segment."""
    points = curve_points(curves)
    lines = [name for name in _LINES if points and name in points[0]]
    line = line or ("revenue_if_adjusted" if "revenue_if_adjusted" in lines else "revenue")
    if points and line not in lines:
        raise InputError("bad-option", f"There is no line {line!r}. Choose from {', '.join(lines)}.")
    return line_chart(points, "floor", line, by="segment")
