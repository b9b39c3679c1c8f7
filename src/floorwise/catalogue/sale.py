"""What the next sale can expect, lot by lot and in all, under new reserves and under the house's usual ones.

The model of the bidders is an ensemble, and each figure is a mean over its members. The total hammer price H is taken
to be log-normal, with three independent sources of variance::

    Var(log H) = (variance between members + sum of the lots' own variances) / E[H]^2 + variance of the sale effect

The sale effect is a shock that all the lots of one sale share. It is estimated from past sales, each day being one.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.payoff import Payoff
from floorwise.bidders.lots.ensemble import ENSEMBLE_SIZE, Ensemble, margins
from floorwise.bidders.lots.prospects import Prospect, prospects
from floorwise.bidders.lots.upcoming import Upcoming, with_upcoming
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.replay.problem import Problem

#: The normal quantile of a two-sided 95% interval.
_Z = 1.96
#: The fewest past sales from which to tell how much whole sales differ.
_FEWEST_SALES = 8
#: Keeps the mean price of a lot that cannot sell from being 0 / 0.
_LEAST_CHANCE = 1e-9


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
    problem: Problem, upcoming: Upcoming, reserves: Floats, is_counted: Mask
) -> tuple[SaleForecast, LotForecasts]:
    """Forecast the upcoming lots from the problem's. Only those that ``is_counted`` marks are in the totals."""
    everything = with_upcoming(problem, upcoming)
    sale_variance = _sale_effect_variance(everything.take(slice(len(problem))), problem)
    bidding = everything.take(slice(len(problem), None))
    both = bidding.log_scale.of_prices(np.array([reserves, upcoming.usual_reserves]))
    by_member = np.array([prospects(bidding, member, both) for member in range(ENSEMBLE_SIZE)])
    # Its axes are member, figure, side and lot. A ``Prospect`` has an array of members by lots for each figure.
    proposed = Prospect(*np.moveaxis(by_member[:, :, 0], 0, 1))
    usual = Prospect(*np.moveaxis(by_member[:, :, 1], 0, 1))

    fees = problem.seller.fees
    payoff = problem.seller.payoff(upcoming.table)
    passed_on = fees.given_up(upcoming.table) if fees.acts_as == "agent" else None
    income = payoff.of(proposed.paid, proposed.sold) @ is_counted
    usual_income = payoff.of(usual.paid, usual.sold) @ is_counted
    lifts = (income - usual_income) / (abs(usual_income.mean()) or math.inf)  # fees may make the income a loss
    lift = float(lifts.mean())
    below, above = margins(lifts)
    forecast = SaleForecast(
        lift=lift,
        lift_interval=(lift - below, lift + above),
        proposed=_totals(proposed, is_counted, payoff, passed_on, sale_variance),
        usual=_totals(usual, is_counted, payoff, passed_on, sale_variance),
    )

    chance = proposed.sold.mean(axis=0)
    hammer = proposed.paid.mean(axis=0) / np.maximum(chance, _LEAST_CHANCE)
    return forecast, LotForecasts(chance, hammer, usual_chance=usual.sold.mean(axis=0))


def _totals(
    lots: Prospect, is_counted: Mask, payoff: Payoff, passed_on: Floats | float | None, sale_variance: float
) -> SaleTotals:
    """Return one side's totals. ``passed_on`` is the share of each price that an agent gives to the consignor."""
    totals = lots.paid @ is_counted
    hammer = float(totals.mean())
    lot_variance = ((lots.squared - lots.paid**2) @ is_counted).mean()
    spread = _Z * math.sqrt((totals.var() + lot_variance) / hammer**2 + sale_variance) if hammer else 0.0
    return SaleTotals(
        hammer=hammer,
        hammer_range=(hammer * math.exp(-spread), hammer * math.exp(spread)),
        sell_rate=float(lots.sold[:, is_counted].mean()),
        income=float((payoff.of(lots.paid, lots.sold) @ is_counted).mean()),
        consignors=None if passed_on is None else float(((passed_on * lots.paid) @ is_counted).mean()),
    )


def _sale_effect_variance(past: Ensemble, problem: Problem) -> float:
    """Return a cautious estimate of the variance of the sale effect, by the method of moments.

    If a sale multiplies its lots' expected prices m by 1 + e, the residuals r of two of its lots have
    E[r_i r_j] = Var(e) m_i m_j. So Var(e) is the sum of r_i r_j over all such pairs, over the sum of m_i m_j.
    """
    day = problem.auctions.day
    if day is None or len(np.unique(day)) < _FEWEST_SALES:
        return 0.0
    size = past.log_scale.prices(past.levels.level)
    expected = prospects(past, 0, past.observations.reserve).paid / size
    residuals = problem.logged_curves.earned(problem.auctions.floors) / size - expected
    residuals -= residuals.mean()
    sale = np.unique(day, return_inverse=True)[1]
    products = _sum_over_pairs(residuals, sale)
    total_weight = _sum_over_pairs(expected, sale).sum()

    # A few dozen sales show the effect only roughly, so one standard error is added.
    standard_error = products.std() * math.sqrt(len(products))
    return float((max(products.sum(), 0.0) + standard_error) / total_weight) if total_weight > 0 else 0.0


def _sum_over_pairs(values: Floats, sale: Ints) -> Floats:
    """Return, for each sale, the sum of x_i x_j over the ordered pairs of its different lots."""
    sums = np.bincount(sale, values)
    sums_of_squares = np.bincount(sale, values**2)
    return np.asarray(sums**2 - sums_of_squares, np.float64)
