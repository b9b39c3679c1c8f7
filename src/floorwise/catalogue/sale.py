"""What the next sale can expect, lot by lot and in all, under new reserves and under the house's usual ones."""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.payoff import Payoff
from floorwise.bidders.lots.ensemble import ACCOUNTS, Bidding, margins
from floorwise.bidders.lots.prospects import Prospect, prospects
from floorwise.bidders.lots.upcoming import Upcoming, with_upcoming
from floorwise.core.arrays import Floats, Mask
from floorwise.replay.problem import Problem

_Z = 1.96
_FEWEST_SALES = 8  # from which to tell how much whole sales differ


@dataclass(frozen=True)
class SaleTotals:
    """A sale's means. Nineteen such sales in twenty end within ``hammer_range``.

    ``income`` is the seller's payoff, and ``consignors`` what an agent passes on to them.
    """

    hammer: float
    hammer_range: tuple[float, float]
    sell_rate: float
    income: float
    consignors: float | None


@dataclass(frozen=True)
class SaleForecast:
    """Both sides' totals, and the lift of the seller's income with its 95% interval."""

    lift: float
    lift_interval: tuple[float, float]
    proposed: SaleTotals
    usual: SaleTotals


class LotForecasts(NamedTuple):
    """Each lot's chance of selling and its mean hammer price if it does, and its chance under the usual reserve."""

    chance: Floats
    hammer: Floats
    usual_chance: Floats


def forecast_sale(
    problem: Problem, upcoming: Upcoming, reserves: Floats, counts: Mask
) -> tuple[SaleForecast, LotForecasts]:
    """Forecast the upcoming lots from the problem's. Only those that ``counts`` marks are in the totals."""
    everything = with_upcoming(problem, upcoming)
    mood = _mood(everything.take(slice(len(problem))), problem)
    bidding = everything.take(slice(len(problem), None))
    both = bidding.strengths.of_prices(np.array([reserves, upcoming.usual_reserves]))
    by_account = np.array([prospects(bidding, account, both) for account in range(ACCOUNTS)])
    own, usual = (Prospect(*np.moveaxis(by_account[:, :, side], 0, 1)) for side in range(2))
    fees = problem.seller.fees
    payoff = problem.seller.payoff(upcoming.table)
    passed_on = fees.given_up(upcoming.table) if fees.acts_as == "agent" else None
    incomes = [payoff.of(side.paid, side.sold) @ counts for side in (own, usual)]
    lifts = (incomes[0] - incomes[1]) / (abs(incomes[1].mean()) or math.inf)  # fees may make the income a loss
    lift = float(lifts.mean())
    below, above = margins(lifts)
    totals = [_totals(side, counts, payoff, passed_on, mood) for side in (own, usual)]
    chance = own.sold.mean(axis=0)
    by_lot = LotForecasts(chance, own.paid.mean(axis=0) / np.maximum(chance, 1e-9), usual.sold.mean(axis=0))
    return SaleForecast(lift, (lift - below, lift + above), totals[0], totals[1]), by_lot


def _totals(lots: Prospect, counts: Mask, payoff: Payoff, passed_on: Floats | float | None, mood: float) -> SaleTotals:
    """The total is in doubt by which account is right, by each lot's luck, and by the mood of the whole sale."""
    totals = lots.paid @ counts
    hammer = float(totals.mean())
    luck = ((lots.squared - lots.paid**2) @ counts).mean()
    spread = _Z * math.sqrt((totals.var() + luck) / hammer**2 + mood) if hammer else 0.0
    return SaleTotals(
        hammer=hammer,
        hammer_range=(hammer * math.exp(-spread), hammer * math.exp(spread)),
        sell_rate=float(lots.sold[:, counts].mean()),
        income=float((payoff.of(lots.paid, lots.sold) @ counts).mean()),
        consignors=None if passed_on is None else float(((passed_on * lots.paid) @ counts).mean()),
    )


def _mood(past: Bidding, problem: Problem) -> float:
    """Return the variance, beyond luck, of what a day's sale fetched over what it could expect."""
    day = problem.auctions.day
    if day is None or len(np.unique(day)) < _FEWEST_SALES:
        return 0.0
    size = past.strengths.prices(past.levels.level)
    expected = prospects(past, 0, past.sightings.reserve).paid / size
    surprise = problem.logged_curves.earned(problem.auctions.floors) / size - expected
    surprise -= surprise.mean()
    sale = np.unique(day, return_inverse=True)[1]
    together, scale = (np.bincount(sale, own) ** 2 - np.bincount(sale, own**2) for own in (surprise, expected))
    error = together.std() * math.sqrt(len(together))  # a few dozen sales show it only roughly, so allow for that
    return float((max(together.sum(), 0.0) + error) / scale.sum()) if scale.sum() > 0 else 0.0
