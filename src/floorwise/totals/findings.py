"""What keeps a report from proving that floors gain."""

from __future__ import annotations

from collections.abc import Iterator

import numpy as np

from floorwise.core.arrays import Floats, Mask
from floorwise.core.findings import Finding
from floorwise.core.words import counted
from floorwise.totals.choice import CellProblem
from floorwise.totals.history import History
from floorwise.totals.projection import has_varied
from floorwise.totals.response import FittedCurves

_MAX_UNENFORCED_SHARE = 0.05  # of the requests
_MIN_CHANGES = 20  # to judge whether floors moved independently
_MAX_COMMON_MOVEMENT = 0.5  # the share of the floors' squared steps that all cells may have in common

# A floor is untried beyond these multiples of a cell's lowest and highest.
_UNTRIED_BELOW, _UNTRIED_ABOVE = 0.9, 1.1
_MAX_UNTRIED_SHARE = 0.05  # of the revenue
# A cell's revenue is booked at the floor if most of its days' prices are this near to one multiple of their floors.
_BOOKING_TOLERANCE = 0.01
_MIN_SHARE_OF_DAYS = 0.8
_MIN_BOOKED_IMPRESSIONS = 100  # in a row. With fewer, rounding to cents hides the price
_MIN_BOOKED_DAYS = 2
_MIN_FLOOR_MOVE = 0.1  # in logs. A multiple other than 1 shows only where floors have moved so far
_MAX_BOOKED_SHARE = 0.05  # of the revenue
_NAMES_SHOWN = 3


def check_money(curves: FittedCurves) -> Iterator[Finding]:
    """Yield what the report shows of how its requests move, and any sign that its figures are not what they seem."""
    history = curves.reported
    flow = curves.flow
    if flow.is_shrinking.any():
        yield Finding(
            "requests-fall",
            "The requests fall as the floor rises, in {cells}. So they seem to be only those that were matched, and "
            "for each of those a higher floor always seems to gain. Give --requests the column of all requests.",
            {"cells": _some_cells(history, flow.is_shrinking)},
            allows="keep",
        )

    money = (history.requests * history.revenue).sum(axis=1)
    is_booked = _is_booked_at_floor(history)
    if money[is_booked].sum() > _MAX_BOOKED_SHARE * money.sum():
        yield Finding(
            "booked-at-floor",
            "The revenue is just the impressions times the floor, in {cells}. So the report does not show what was "
            "paid. Export the revenue that your networks report, or leave those cells out with --where.",
            {"cells": _some_cells(history, is_booked)},
            allows="keep",
        )

    if flow.retries.any():
        template = "A refused request seems to be made again, in {cells}. Their floors are judged by their money alone."
        yield Finding("requests-move", template, {"cells": _some_cells(history, flow.retries > 0)}, is_remark=True)
    names = history.names
    for link in flow.links:
        yield Finding(
            "requests-move",
            "What {first} leaves unfilled seems to be asked of {second}, and likewise in {cells} in all. Their floors "
            "are judged together, by their total money.",
            {
                "first": names[link.first[0]],
                "second": names[link.second[0]],
                "cells": counted(2 * len(link.first), "cell"),
            },
            is_remark=True,
        )


def _some_cells(history: History, marked: Mask) -> str:
    names = np.array(history.names)[marked]
    return f"{counted(len(names), 'cell')}, such as {'; '.join(names[:_NAMES_SHOWN])}"


def _is_booked_at_floor(history: History) -> Mask:
    """Mark the cells whose price for an impression is their floor, or follows it in proportion, as after a fee."""
    is_booked = np.zeros(len(history), np.bool_)
    if history.fill is None:
        return is_booked
    mean_floor = history.over_the_day(lambda floor: floor)
    is_usable = (history.floor > 0) & (history.earlier_floor > 0) & (history.revenue > 0)
    is_usable &= history.requests * history.fill >= _MIN_BOOKED_IMPRESSIONS
    for cell in np.flatnonzero(is_usable.sum(axis=1) >= _MIN_BOOKED_DAYS):
        days = is_usable[cell]
        log_floor = np.log(mean_floor[cell, days])
        log_multiple = np.log(history.revenue[cell, days] / history.fill[cell, days]) - log_floor
        has_moved = np.ptp(log_floor) > _MIN_FLOOR_MOVE and len(np.unique(log_floor)) > _MIN_BOOKED_DAYS
        usual = np.median(log_multiple) if has_moved else 0.0
        is_booked[cell] = np.quantile(np.abs(log_multiple - usual), _MIN_SHARE_OF_DAYS) < _BOOKING_TOLERANCE
    return is_booked


def check_history(history: History, is_random: bool) -> Iterator[Finding]:
    """Yield what keeps a history from proving a gain.

    ``is_random`` is the user's word that floors were drawn by chance.
    """
    if history.fill is None:
        yield Finding(
            "no-impressions",
            "The report does not count impressions, so its curves rest on revenue alone. Name them with --impressions.",
            allows="experiment",
        )
    else:
        share = (history.requests * history.sold_under_floor).sum() / history.requests.sum()
        if share > _MAX_UNENFORCED_SHARE:
            yield Finding(
                "floors-not-enforced",
                "On {share:.0%} of the requests, impressions sold for far less than the floor. Check that those floors "
                "ran, that they are CPM, and that the report has only the demand that they apply to.",
                {"share": share},
                allows="keep",
            )

    why = _why_not_random(history, is_random)
    if why and has_varied(history):
        yield Finding(
            "floors-not-random",
            "A season can pass for the effect of floors, unless they were varied at random, and {why}. `floorwise run` "
            "varies them so.",
            {"why": why},
            allows="experiment",
        )


def _why_not_random(history: History, is_random: bool) -> str | None:
    """Return why the floors cannot be taken to have varied at random, or None if they can."""
    scaled = history.scaled_floor
    is_known = history.requests > 0
    steps = np.diff(scaled) * (is_known[:, 1:] & is_known[:, :-1])
    if np.count_nonzero(steps) < _MIN_CHANGES:
        return "these changed too seldom to tell"

    moving = steps[steps.any(axis=1)]
    common_movement = len(moving) * (moving.mean(axis=0) ** 2).sum()
    if common_movement > _MAX_COMMON_MOVEMENT * (moving**2).sum():
        return "these moved together"
    if not is_random:
        return "nothing says that these were. If so, pass --varied-at-random"
    return None


def check_sell_rate(choice: CellProblem, floors: Floats) -> Iterator[Finding]:
    """Yield a finding if the floors miss the least sell rate."""
    if choice.misses_sell_rate(floors):
        yield Finding(
            "limit-not-met",
            "These floors are expected to miss your least sell rate, since your other limits or the range that was "
            "tried keep them too high. Ease one of the limits.",
            allows="experiment",
        )


def check_tried(choice: CellProblem, floors: Floats, before: Floats) -> Iterator[Finding]:
    """Yield a finding if old or new floors lie beyond what was tried."""
    low, high = choice.history.floor_range
    is_below = np.minimum(floors, before) < _UNTRIED_BELOW * low
    is_above = np.maximum(floors, before) > _UNTRIED_ABOVE * high
    is_untried = (floors != before) & (is_below | is_above)

    earnings = choice.earnings(before)
    if has_varied(choice.history) and earnings[is_untried].sum() > _MAX_UNTRIED_SHARE * earnings.sum():
        yield Finding(
            "untried-floors",
            "In {count:,} cells, your limits or today's floors lie outside the range that the report has seen.",
            {"count": int(is_untried.sum())},
            allows="experiment",
        )
