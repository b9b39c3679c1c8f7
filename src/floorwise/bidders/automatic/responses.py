"""Telling campaigns' strategies from how their bids answered a change of floors.

A campaign with fixed bids follows the market's price level and nothing else. One that keeps a target moves its bids so
that what it pays stays a fixed share of their value. So, with s the day's price level and r the share of its winning
bids that it paid, its mean log bid is s plus a constant in the first case, and s - log r plus a constant in the second.
One that keeps a budget spends the same however much traffic there is.
"""

from __future__ import annotations

import math

import numpy as np
from scipy.special import chdtrc, expit

from floorwise.auction.strategies import Strategy
from floorwise.bidders.automatic.diary import Diary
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
    diary = Diary.of(problem)
    in_view = problem.auctions.floors == 0
    if not hides_low_bids(problem.top, problem.second, problem.auctions.floors):
        in_view = np.ones(len(problem), np.bool_)
    if not problem.take(in_view).auctions.demand.top.any():
        return known
    seen = Diary.of(problem.take(in_view))
    levels = seen.levels.by_day()
    noise = levels.noise
    spend, value = (values.sum(axis=2) for values in (diary.spend, diary.value))
    row_of = {name: at for at, name in enumerate(seen.names)}
    responses = {}
    for at in np.argsort(-spend.sum(axis=1), kind="stable")[:_KEPT_CAMPAIGNS]:
        name = diary.names[at]
        days = {old.day: old for old in known.get(name, ()) if old.day > diary.days[-1] - _KEPT_DAYS}
        for column, day in enumerate(seen.days.tolist() if name in row_of else ()):
            own = int(np.searchsorted(diary.days, day))
            count = levels.size[row_of[name], column, 0]
            if count >= _FEWEST_BIDS and diary.is_whole[own] and spend[at, own] > 0:
                days[day] = Response(
                    day=day,
                    level=levels.total[row_of[name], column, 0] / count,
                    variance=noise[row_of[name]] / count,
                    paid_share=math.log(spend[at, own] / value[at, own]),
                    spend=math.log(spend[at, own]),
                    traffic=math.log(diary.traffic[own].sum()),
                )
        responses[name] = [days[day] for day in sorted(days)]
    return responses


def strategies_shown(responses: Responses) -> dict[str, Strategy]:
    """Return the campaigns that clearly follow one rule and not the other.

    If all of them lowered their bids at once, prices may simply have fallen. So the price levels are fitted from both
    suppositions, and a campaign counts only if the two agree on it, or one fits far better.
    """
    days = sorted({response.day for own in responses.values() for response in own})
    level, paid_share, precision = np.zeros((3, len(responses), len(days)))
    for row, own in enumerate(responses.values()):
        for response in own:
            cell = row, days.index(response.day)
            level[cell] = response.level
            paid_share[cell] = response.paid_share
            precision[cell] = 1 / (response.variance + _MISFIT**2)
    fits = [_fitted(np.array([level, level + paid_share]), precision, start) for start in (0.0, 1.0)]
    fits.sort(key=lambda fit: fit[0])
    edges = np.array([misfits[0] - misfits[1] for total, misfits in fits if total < fits[0][0] + _CLEAR])
    shown = {}
    for row, (name, own) in enumerate(responses.items()):
        changes = np.convolve([response.paid_share for response in own] or [0.0], np.ones(3) / 3, "valid")
        has_answered = len(own) >= _FEWEST_DAYS and np.ptp(changes) >= _LEAST_CHANGE
        stands_still = chdtrc(max(len(own) - 1, 1), fits[0][1][0, row]) > 0.01
        if len(own) >= _FEWEST_DAYS and _ignores_traffic(own):
            shown[name] = Strategy.BUDGET
        elif has_answered and edges[:, row].min() > _CLEAR:
            shown[name] = Strategy.TARGET
        elif has_answered and edges[:, row].max() < -_CLEAR and stands_still:
            shown[name] = Strategy.FIXED
    return shown


def _ignores_traffic(own: list[Response]) -> bool:
    spend, traffic = np.array([(response.spend, response.traffic) for response in own]).T
    return bool(len(own) * math.log((np.var(spend - traffic) + 1e-6) / (np.var(spend) + 1e-6)) > _CLEAR / 2)


def _fitted(series: Floats, precision: Floats, start: float) -> tuple[float, Floats]:
    """Fit the days' levels and the campaigns' rules in turns.

    Return the whole misfit, and each one's under each rule.
    """
    totals = np.maximum(precision.sum(axis=1, keepdims=True), 1e-300)

    def centred(values: Floats) -> Floats:
        return np.asarray(values - (precision * values).sum(axis=-1, keepdims=True) / totals)

    is_target = np.full((len(precision), 1), start)
    market = np.zeros(precision.shape[1])
    misfits = np.zeros((2, len(precision)))
    for _ in range(20):
        left = centred((1 - is_target) * series[0] + is_target * series[1] - market) + market
        market = (precision * left).sum(axis=0) / (precision.sum(axis=0) + _LEVEL_SPREAD**-2)
        misfits = (precision * centred(series - market) ** 2).sum(axis=2)
        is_target = expit((misfits[0] - misfits[1]) / 2)[:, None]
    return float(misfits.min(axis=0).sum() + (market**2).sum() / _LEVEL_SPREAD**2), misfits
