"""The curves of revenue and sell rate that a report draws."""

from __future__ import annotations

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.backtesting.evaluation import Evaluation
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.draws import Draw
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Seller
from floorwise.replay.replay import Mixture, largest
from floorwise.replay.rescaling import on_scale

#: Curves are drawn from a sample of about this many auctions, which is enough for any chart.
_SAMPLE_SIZE = 60_000
#: The most segments that get a curve of their own.
_MAX_SEGMENTS = 12
#: The number of prices on each curve.
_POINTS = 81
#: The quantiles of the top bids that set a chart's range.
_RANGE_QUANTILES = (0.05, 0.9)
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


class _Replayed(NamedTuple):
    """A policy's floor on each auction, as a chart shows it, and what it earns and sells there."""

    floors: Floats
    earned: Floats
    sold: Floats

    def point(self, rows: Ints, auctions: TrainingSet) -> tuple[float, float, float]:
        """Return the median floor, the revenue and the sell rate in these ``rows``, which are the ``auctions``."""
        return float(np.median(self.floors[rows])), auctions.mean(self.earned[rows]), auctions.mean(self.sold[rows])


def curves_of(evaluation: Evaluation) -> list[Curve]:
    """Return a curve for all auctions, and then one for each large segment."""
    problem = evaluation.problem
    seller = problem.seller
    shown = evaluation.scenarios.shown
    paired = shown.adapted(evaluation.comparison.sample)
    as_bid = shown.auctions()
    inferred = evaluation.scenarios.inferred
    as_valued = None
    anchor = np.zeros(len(as_bid))
    if inferred and inferred is not shown:
        as_valued = inferred.auctions()
        # That scenario adds only differences to what the log really earned, and its curve must agree with its lift.
        anchor += inferred.adapted(evaluation.comparison.sample).offset
    base = (seller.scale or Scale()).base(as_bid.features)

    def on_axis(reserves: Floats) -> Floats:
        """Translate a sale's reserves into the numbers of the user's table."""
        return seller.side.mirrored(reserves, problem.outside) / np.where(base > 0, base, np.inf)

    def replay(side: Mixture) -> _Replayed:
        reserves = largest(side).reserves
        earned, sold = paired.replay.outcome(reserves)
        return _Replayed(on_axis(reserves.floors), earned, sold)

    baseline = replay(paired.baseline)
    policy = replay(paired.floors)
    top_bids = on_axis(as_bid.top)
    logged_floors = on_axis(as_bid.floor)
    is_sampled = as_bid.draw(Draw.CHART_SAMPLE) < _SAMPLE_SIZE / len(as_bid)

    curves = []
    for name, rows in _segments(evaluation, is_sampled):
        auctions = as_bid.take(rows)
        if not auctions.top.any():
            continue
        today = baseline.point(rows, auctions)
        proposed = policy.point(rows, auctions)

        low, high = np.quantile(top_bids[rows][auctions.top > 0], _RANGE_QUANTILES)
        median_logged = float(np.median(logged_floors[rows]))
        start, end, logged = seller.side.chart_range(low, high, (today[0], proposed[0]), median_logged)
        prices = np.linspace(start, end, _POINTS)

        revenue, sell_rate = _lines(prices, auctions, seller)
        revenue_if_adjusted = sell_rate_if_adjusted = None
        if as_valued is not None:
            on_values, sell_rate_if_adjusted = _lines(prices, as_valued.take(rows), seller)
            shift = float(anchor[rows].sum() / paired.replay.weight[rows].sum())
            revenue_if_adjusted = [each + shift for each in on_values]
        curves.append(
            Curve(
                name=name,
                prices=prices.tolist(),
                revenue=revenue,
                sell_rate=sell_rate,
                revenue_if_adjusted=revenue_if_adjusted,
                sell_rate_if_adjusted=sell_rate_if_adjusted,
                today=today,
                proposed=proposed,
                logged=logged,
            )
        )
    return curves


def _segments(evaluation: Evaluation, drawn: Mask) -> Iterator[tuple[str, Ints]]:
    yield evaluation.problem.words.say("All {auctions}"), np.flatnonzero(drawn)
    if segments := evaluation.tallier.segments:
        index = segments.index(evaluation.problem)
        for at, name in enumerate(segments.values[:_MAX_SEGMENTS]):
            yield name, np.flatnonzero(drawn & (index == at))


def _lines(prices: Floats, auctions: TrainingSet, seller: Seller) -> tuple[list[float], list[float]]:
    """Return the seller's payoff and the sell rate at each price."""
    if_all_fail = 0.0
    if seller.scale:  # curves on a scale give only what is gained over no sale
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
