"""Telling campaigns' strategies from how their bids answered a change of floors.

With s the day's log price level, and r the share of its winning bids that a campaign paid, its mean log bid is::

    constant + s            if its bids are fixed
    constant + s - log r    if it keeps a target, so that what it pays stays a fixed share of the value

The levels s are unknown, and shared by all campaigns. They are fitted with each campaign's rule, by EM on a mixture
of the two. This assumes normal noise, and that nothing but the market and the floors moves a campaign's values.
A campaign that keeps a budget is told otherwise: it spends the same however much traffic there is.
"""

from __future__ import annotations

import math
from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import chdtrc, expit

from floorwise.auction.strategies import Strategy
from floorwise.bidders.automatic.statistics import CampaignStatistics
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.core.arrays import Floats
from floorwise.core.records import Record
from floorwise.replay.problem import Problem

_KEPT_DAYS = 42
_KEPT_CAMPAIGNS = 300
_FEWEST_BIDS = 20
_FEWEST_DAYS = 6
_MISFIT = 0.02  # the sd, in logs, by which a real campaign misses either rule on a day
_LEVEL_SPREAD = 0.08  # the sd of the market's daily price level
_LEAST_CHANGE = 0.06  # in log r, to which a campaign that keeps a target would have had to answer
_CLEAR = 8.0  # a difference of chi-squared, which is odds of about 50 to 1
_SMOOTHING_DAYS = 3  # over which log r is averaged, before its change is measured
_GOOD_FIT = 0.01  # the least p-value at which a campaign counts as having kept its bids
_EM_ROUNDS = 20


class Response(Record):
    """One campaign on one day: its mean log bid where no floor hid any, the variance of that, and log r.

    Also the logarithms of its spending, and of all traffic.
    """

    day: int
    level: float
    variance: float
    paid_share: float
    spend: float
    traffic: float


Responses = dict[str, list[Response]]


def with_new_days(known: Responses, problem: Problem) -> Responses:
    """Add the whole days of a problem to what is known of its largest campaigns."""
    # Spending is read from all auctions, but bids only from those in which no floor hid any.
    floors = problem.auctions.floors
    shows_all = np.ones(len(problem), np.bool_)
    if hides_low_bids(problem.top, problem.second, floors):
        shows_all = floors == 0
    uncensored = problem.take(shows_all)
    if not uncensored.auctions.demand.top.any():
        return known

    stats = CampaignStatistics.of(problem)
    spend = stats.spend.sum(axis=2)
    value = stats.value.sum(axis=2)
    seen = CampaignStatistics.of(uncensored)
    log_bids = seen.log_bids.by_day()
    variance = log_bids.within_variance
    seen_row_of = {name: row for row, name in enumerate(seen.names)}

    def new_days(row: int, seen_row: int) -> Iterator[Response]:
        for seen_column, day in enumerate(seen.days.tolist()):
            column = int(np.searchsorted(stats.days, day))
            count = log_bids.size[seen_row, seen_column, 0]
            if count >= _FEWEST_BIDS and stats.is_whole[column] and spend[row, column] > 0:
                yield Response(
                    day=day,
                    level=log_bids.total[seen_row, seen_column, 0] / count,
                    variance=variance[seen_row] / count,
                    paid_share=math.log(spend[row, column] / value[row, column]),
                    spend=math.log(spend[row, column]),
                    traffic=math.log(stats.traffic[column].sum()),
                )

    responses = {}
    for row in np.argsort(-spend.sum(axis=1), kind="stable")[:_KEPT_CAMPAIGNS]:
        name = stats.names[row]
        by_day = {old.day: old for old in known.get(name, ()) if old.day > stats.days[-1] - _KEPT_DAYS}
        if name in seen_row_of:
            by_day |= {new.day: new for new in new_days(row, seen_row_of[name])}
        responses[name] = [by_day[day] for day in sorted(by_day)]
    return responses


class _MixtureFit(NamedTuple):
    """The whole chi-squared of a fit, and each campaign's under either rule."""

    total: float
    if_fixed: Floats
    if_target: Floats


def strategies_shown(responses: Responses) -> dict[str, Strategy]:
    """Return the campaigns that clearly follow one rule and not the other.

    If all of them lowered their bids at once, prices may simply have fallen. So the price levels are fitted from both
    suppositions, and a campaign counts only if the two agree on it, or one fits far better.
    """
    series, precision = _tabulate(responses)
    fits = [_fit_mixture(series, precision, start) for start in (0.0, 1.0)]
    best = min(fits, key=lambda fit: fit.total)
    plausible = [fit for fit in fits if fit.total < best.total + _CLEAR]
    evidence_for_target = np.array([fit.if_fixed - fit.if_target for fit in plausible])

    shown = {}
    for row, (name, own) in enumerate(responses.items()):
        if len(own) < _FEWEST_DAYS:
            continue
        if _ignores_traffic(own):
            shown[name] = Strategy.BUDGET
        elif _paid_share_changed(own):
            fits_as_fixed = chdtrc(len(own) - 1, best.if_fixed[row]) > _GOOD_FIT
            if evidence_for_target[:, row].min() > _CLEAR:
                shown[name] = Strategy.TARGET
            elif evidence_for_target[:, row].max() < -_CLEAR and fits_as_fixed:
                shown[name] = Strategy.FIXED
    return shown


def _tabulate(responses: Responses) -> tuple[Floats, Floats]:
    """Return what follows the market under each rule, by campaign and day; and its precision, which is 0 if unknown."""
    days = sorted({response.day for own in responses.values() for response in own})
    series = np.zeros((2, len(responses), len(days)))
    precision = np.zeros((len(responses), len(days)))
    for row, own in enumerate(responses.values()):
        for response in own:
            column = days.index(response.day)
            series[:, row, column] = response.level, response.level + response.paid_share
            precision[row, column] = 1 / (response.variance + _MISFIT**2)
    return series, precision


def _paid_share_changed(own: list[Response]) -> bool:
    """Return whether r moved by enough for the two rules to differ."""
    window = np.ones(_SMOOTHING_DAYS) / _SMOOTHING_DAYS
    smoothed = np.convolve([response.paid_share for response in own], window, "valid")
    return bool(np.ptp(smoothed) >= _LEAST_CHANGE)


def _ignores_traffic(own: list[Response]) -> bool:
    """Return whether constant spending fits clearly better than spending in proportion to the traffic."""
    spend = np.array([response.spend for response in own])
    traffic = np.array([response.traffic for response in own])
    variance_ratio = (np.var(spend - traffic) + 1e-6) / (np.var(spend) + 1e-6)
    return bool(len(own) * math.log(variance_ratio) > _CLEAR / 2)


def _fit_mixture(series: Floats, precision: Floats, start: float) -> _MixtureFit:
    """Fit the days' levels and the campaigns' rules in turns. ``start`` is each one's chance of a target at first."""
    if_fixed, if_target = series
    total_precision = np.maximum(precision.sum(axis=1, keepdims=True), 1e-300)

    def centred(values: Floats) -> Floats:
        """Take out each campaign's constant."""
        return np.asarray(values - (precision * values).sum(axis=-1, keepdims=True) / total_precision)

    target_chance = np.full((len(precision), 1), start)
    market = np.zeros(precision.shape[1])
    chi_squared = np.zeros((2, len(precision)))
    for _ in range(_EM_ROUNDS):
        blended = (1 - target_chance) * if_fixed + target_chance * if_target
        implied_market = centred(blended - market) + market
        market = (precision * implied_market).sum(axis=0) / (precision.sum(axis=0) + _LEVEL_SPREAD**-2)
        chi_squared = (precision * centred(series - market) ** 2).sum(axis=2)
        target_chance = expit((chi_squared[0] - chi_squared[1]) / 2)[:, None]

    total = float(chi_squared.min(axis=0).sum() + (market**2).sum() / _LEVEL_SPREAD**2)
    return _MixtureFit(total, if_fixed=chi_squared[0], if_target=chi_squared[1])
