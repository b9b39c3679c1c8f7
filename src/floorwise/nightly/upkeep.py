"""The transitions that look after the floors in force, and learn no new ones."""

from __future__ import annotations

import math
from dataclasses import replace

from floorwise.backtesting.evidence import Evidence
from floorwise.backtesting.verdict import decide
from floorwise.bidders.registry import hides_values
from floorwise.core.dates import DAY
from floorwise.nightly.estimates import lift_of_floors
from floorwise.nightly.limits import multiply_floors, step_towards_limits
from floorwise.nightly.machine import Step
from floorwise.nightly.states import Probing, Resting, Steady
from floorwise.nightly.tonight import Tonight
from floorwise.policy.rules import RuleTable


def find_nothing_new(tonight: Tonight) -> Step | None:
    """Leave the floors alone, if the last run saw all these auctions."""
    if tonight.has_new_auctions:
        return None
    return Step("The logs have no auction that the last run did not see.", tonight.running, tonight.memory)


def end_pause(tonight: Tonight) -> Step | None:
    """End a rest or a probe whose time is up."""
    state = tonight.memory.state
    assert isinstance(state, Resting | Probing)
    if tonight.now < state.until:
        return None
    return Step("", tonight.running, tonight.memory.entering(Steady()))


def follow_a_fall(tonight: Tonight) -> Step | None:
    """Follow prices down, where a backtest on the new prices can still find better floors tonight."""
    if tonight.shift >= 0 or not tonight.may_step or tonight.forecaster:
        return None
    return follow_prices(tonight)


def follow_prices(tonight: Tonight) -> Step | None:
    """Move the floors with the price level. Only a rise uses up the day's step."""
    shift = tonight.shift
    if not shift or tonight.current is None:
        return None
    moved = multiply_floors(tonight.current, math.exp(shift), tonight.settings)
    memory = tonight.at_new_level(tonight.memory)
    if shift > 0:
        memory = memory.with_last_change(tonight.now)
    why = f"The price level is expected to change by {math.expm1(shift):+.0%}, and the floors follow it."
    return tonight.serving(within_limits(tonight, moved), why, memory)


def meet_limits(tonight: Tonight) -> Step | None:
    """Bring the floors in force towards the seller's limits."""
    if tonight.current is None:
        return None
    bound = within_limits(tonight, tonight.current)
    if bound is tonight.current:
        return None
    memory = tonight.memory.with_last_change(tonight.now)
    return tonight.serving(bound, "The floors move to meet your limits.", memory)


def within_limits(tonight: Tonight, table: RuleTable) -> RuleTable:
    """Return a table that meets every minimum. It nears the maximums only if the day's step is still to be taken."""
    settings = tonight.settings
    if not tonight.may_step:
        settings = settings.model_copy(update={"max_floor": None})
    return step_towards_limits(table, settings)


def wait_a_day(tonight: Tonight) -> Step | None:
    """Keep floors that have just taken a step, so that ``max_change`` holds however often the job runs."""
    if tonight.may_step or tonight.current is None:
        return None
    return tonight.keeping("The floors have taken a step within the last day.")


def step_down(tonight: Tonight) -> Step | None:
    """Lower floors that earn less than the control, whatever a model of the bidders says of them."""
    settings = tonight.settings
    record = tonight.memory.record
    # Elsewhere the bids show exactly what lower floors would earn, which says more than the control does.
    has_only_the_control = tonight.has_report or hides_values(tonight.recent)
    if tonight.current is None or not has_only_the_control:
        return None

    lower = step_towards_limits(multiply_floors(tonight.current, 1 - settings.max_change, settings), settings)
    if lower.floors == tonight.current.floors:
        return None

    low, high = lift_of_floors(
        tonight.memory.ledger, record.stepped_down or 0, tonight.today, tonight.half_life
    ).interval
    lift_of_the_control = (-high, -low)
    decision = decide(Evidence(findings=(), arms=[lift_of_the_control]), tonight.window.words)
    memory = replace(
        tonight.memory,
        state=Resting(until=tonight.now + DAY),
        record=replace(record, changed_at=tonight.now, stepped_down=tonight.today),
    )
    return tonight.serving(lower, "The floors earn less than the control, so they step down.", memory, None, decision)
