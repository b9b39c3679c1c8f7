"""The live test to offer after a fit, which is the same on the command line and on the page."""

from __future__ import annotations

import math
from collections.abc import Sequence

from floorwise.auction.sides import Side
from floorwise.core.choices import Choice
from floorwise.experiments.jobs import can_run_a_test
from floorwise.experiments.plan import USUAL_LIFT


def target_to_test_on(target: str | None) -> str:
    """Return the target that floors were fitted for, or CSV if there is none that can split traffic."""
    return target if target and can_run_a_test(target) else "csv"


def lift_to_plan_for(choices: Sequence[Choice], side: Side | None) -> float | None:
    """Return the lift to size the test for, or None for the usual one.

    Tenders are too few to show a small gain. So a buyer's test is sized for the least that the chosen ceilings are
    likely to gain, if that is more: the low end of their interval, in whole percents.
    """
    if side is None or not side.capabilities.reserve_is_ceiling:
        return None

    lows = [choice.lift_interval[0] for choice in choices if choice.is_chosen and choice.lift_interval]
    least_lift = math.floor(100 * min(lows, default=0.0)) / 100
    if least_lift <= USUAL_LIFT:
        return None
    return min(least_lift, 1.0)  # the most that --lift accepts
