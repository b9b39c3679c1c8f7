"""Finding the changes of floor that were planned but not made.

This is for floors that come from a schedule, and that the report itself does not state.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import pairwise

import numpy as np
from scipy.special import fdtrc, ndtri

from floorwise.core.arrays import Floats
from floorwise.totals.history import TINY, History
from floorwise.totals.response import FittedCurves

# One change was not made if the day's fill suits the earlier floor, and suits the new one far worse.
_MAX_Z_SQUARED_OF_EARLIER = 6
_MIN_Z_SQUARED_GAP = 20
_MAX_SHARE_OF_GAP = 0.1  # a fill may suit the earlier floor less well, if the new one is that much further off
# None of a day's was if they are more likely all missed than all made, by a log-likelihood ratio of half of this.
_MIN_TOTAL_GAP = 12
_MIN_Z = 3.5  # of a report's answer to its floors
_FILL_NOISE = 0.01  # beyond what counting explains. It decides how much more a large cell weighs
_PRICE_NOISE = 0.05
_MAX_JUMP_SQUARED = 25  # in variances, so that one outage cannot pass for a change of floor
_DEMEANING_ROUNDS = 5
_MIN_INFORMATION = 1e-9  # with less, all floors moved as one, and what is left of them is rounding
_REFITS = 2
_MIN_SPELL, _MAX_SPELL = 3, 7  # days on the same floors, which are compared with the spell before


def fit_floors_that_ran(planned: History, half_life: float | None) -> FittedCurves:
    """Return the curves, fitted without the changes that the report shows were not made.

    If nothing in the report answers to the floors, no change is taken to have been made. Curves that were fitted to
    them would find that floors cost no sales, and would credit them with the gain that is usual.
    """
    # A large change that was missed of late must not hide that earlier ones were made.
    count = len(planned.days)
    lengths = {count, max(count - 1, 1), max(3 * count // 4, 1)}
    if not any(_answers_to_floors(_on_days(planned, slice(length))) for length in sorted(lengths, reverse=True)):
        unchanged = np.repeat(planned.floor[:, :1], len(planned.days), axis=1)
        return FittedCurves.of(replace(planned, floor=unchanged), half_life)

    shown = _without_silent_changes(planned)
    has_begun = np.logical_or.accumulate((shown.floor != shown.floor[:, :1]).any(axis=0))
    if has_begun.any():  # the same goes for the days before the first change that shows
        planned = replace(planned, floor=np.where(has_begun, planned.floor, shown.floor))

    curves = FittedCurves.of(shown, half_life)
    for _ in range(_REFITS):
        floors = _infer_floors(curves, planned)
        if (floors == curves.reported.floor).all():
            break
        curves = FittedCurves.of(replace(planned, floor=floors), half_life)
    return curves


def _without_silent_changes(planned: History) -> History:
    """Return the history with the earlier floors kept through each spell of days that shows no answer to its new ones.

    Where floors change seldom, a cell has had so few that its curve can bend to fit one that never ran. So the search
    for missed changes starts from curves that were not fitted to these.
    """
    floors = planned.floor.copy()
    changes = np.flatnonzero(np.diff(floors).any(axis=0)) + 1
    spells = [
        (start, min(start + _MAX_SPELL, end))
        for first, end in pairwise([0, *changes, len(planned.days)])
        for start in range(first, end, _MAX_SPELL)
    ]
    for (earlier, _), (start, stop) in pairwise(spells):
        if stop - start < _MIN_SPELL or (floors[:, start] == floors[:, start - 1]).all():
            continue
        if not _answers_to_floors(_on_days(replace(planned, floor=floors), slice(earlier, stop))):
            floors[:, start:stop] = floors[:, start - 1, None]
    return replace(planned, floor=floors)


def _on_days(history: History, days: slice) -> History:
    return replace(
        history,
        days=history.days[days],
        requests=history.requests[:, days],
        revenue=history.revenue[:, days],
        floor=history.floor[:, days],
        fill=None if history.fill is None else history.fill[:, days],
        earlier_share=history.earlier_share[days],
        per=None if history.per is None else history.per[:, days],
    )


def _answers_to_floors(history: History) -> bool:
    """Return whether higher floors go with a lower fill, or with dearer impressions. A report with no fill passes."""
    if history.fill is None:
        return True
    has_requests = history.requests > 0
    fill_weight = has_requests / (_FILL_NOISE**2 + 0.25 / np.maximum(history.requests, 1))  # binomial, at its widest
    impressions = history.requests * history.fill
    has_sales = (impressions > 0) & (history.revenue > 0)
    price_weight = has_sales / (_PRICE_NOISE**2 + 1 / np.maximum(impressions, 1))
    log_price = np.log(np.where(has_sales, history.revenue / np.maximum(history.fill, TINY), 1.0))
    floor = history.scaled_floor
    z = max(_z_of_slope(-history.fill, floor, fill_weight), _z_of_slope(log_price, floor, price_weight))
    if history.is_optimized:  # a floor may lie above the vendor's own or below it, so the fill may move either way
        z = max(z, _z_of_jumps(history.fill, history.floor, fill_weight))
    return z > _MIN_Z


def _z_of_jumps(outcome: Floats, floor: Floats, weight: Floats) -> float:
    """Return the z of an F-test that an outcome jumps more where the floor changed than in that day's other cells.

    A jump is from the day before a change to the day after it, since the day itself may have had both floors.
    """
    before, after = weight[:, :-2], weight[:, 2:]
    precision = before * after / np.maximum(before + after, TINY)
    has_changed = (floor[:, 1:-1] != floor[:, :-2]) & (precision > 0)
    is_steady = (floor[:, 1:-1] == floor[:, :-2]) & (floor[:, 2:] == floor[:, :-2]) & (precision > 0)
    is_steady &= has_changed.any(axis=0)
    has_changed &= is_steady.any(axis=0)
    degrees_of_freedom = is_steady.sum() - is_steady.any(axis=0).sum()
    if degrees_of_freedom < 1:
        return 0.0

    jump = outcome[:, 2:] - outcome[:, :-2]
    steady_weight = precision * is_steady
    jump -= (steady_weight * jump).sum(axis=0) / np.maximum(steady_weight.sum(axis=0), TINY)
    squares = precision * jump**2
    variance = max(squares[is_steady].sum() / degrees_of_freedom, TINY)
    ratio = np.minimum(squares[has_changed], _MAX_JUMP_SQUARED * variance).mean() / variance
    return float(-ndtri(fdtrc(has_changed.sum(), degrees_of_freedom, ratio)))


def _z_of_slope(outcome: Floats, floor: Floats, weight: Floats) -> float:
    """Return the z of an outcome's slope in the floor, with an effect for each cell and, if there are several, day."""
    axes = (1, 0) if len(outcome) > 1 else (1,)
    for axis in axes * _DEMEANING_ROUNDS:
        total = np.maximum(weight.sum(axis=axis, keepdims=True), TINY)
        outcome = outcome - (weight * outcome).sum(axis=axis, keepdims=True) / total
        floor = floor - (weight * floor).sum(axis=axis, keepdims=True) / total
    information = (weight * floor**2).sum()
    if information < _MIN_INFORMATION:
        return 0.0
    slope = (weight * floor * outcome).sum() / information
    degrees_of_freedom = max(np.count_nonzero(weight) - sum(weight.shape), 1)
    variance = (weight * (outcome - slope * floor) ** 2).sum() / degrees_of_freedom
    return float(slope * np.sqrt(information / max(variance, TINY)))


def _infer_floors(curves: FittedCurves, planned: History) -> Floats:
    """Return the planned floors, but with the earlier one wherever a change was not made.

    That shows in a fill which suits only the earlier floor, or in impressions that sold for far under the new one.
    """
    history = curves.history
    floors = planned.floor.copy()
    if history.fill is None:
        return floors
    variance = curves.fill.predict(history, curves.revenue.levels(history)).variance
    heights = curves.fill.heights(history)
    sold_under_floor = planned.sold_under_floor
    # The fill of a cell that meets the same bids as the one above it depends on both floors, and shows neither alone.
    shows_its_floor = curves.flow.persistence == 0

    for day in range(1, len(history.days)):
        earlier = floors[:, day - 1]
        shares = curves.fill.share_sold(np.column_stack([earlier, floors[:, day]]), curves.levels[:, day, None])
        if_missed, under_the_new = heights[:, day] * shares.T
        if_made = under_the_new + planned.earlier_share[day] * (if_missed - under_the_new)
        z_squared = (history.fill[:, day] - if_missed) ** 2 / variance[:, day]
        gap = (history.fill[:, day] - if_made) ** 2 / variance[:, day] - z_squared
        is_due = (floors[:, day] != earlier) & (planned.requests[:, day] > 0)

        suits_earlier = z_squared < np.maximum(_MAX_Z_SQUARED_OF_EARLIER, _MAX_SHARE_OF_GAP * gap)
        was_missed = (gap > _MIN_Z_SQUARED_GAP) & suits_earlier & shows_its_floor
        was_missed |= sold_under_floor[:, day] & (floors[:, day] > earlier)
        # No one cell may decide for all.
        total_gap = np.clip(gap, -_MIN_TOTAL_GAP / 2, _MIN_TOTAL_GAP / 2)[is_due & shows_its_floor].sum()
        if total_gap > _MIN_TOTAL_GAP:
            was_missed |= gap > -_MIN_Z_SQUARED_GAP
        floors[:, day] = np.where(was_missed & is_due, earlier, floors[:, day])
    return floors
