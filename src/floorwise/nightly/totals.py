"""The transitions for a seller who has only daily totals."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import replace

import numpy as np

from floorwise.bidders.level.forecast import BREAK
from floorwise.core.arrays import Floats
from floorwise.core.dates import DAY, DAYS_IN_A_MONTH
from floorwise.core.findings import Finding
from floorwise.core.words import amount
from floorwise.nightly.limits import for_tables
from floorwise.nightly.machine import Step
from floorwise.nightly.report_night import ReportNight
from floorwise.nightly.states import Settled, State, Varying
from floorwise.policy.policy import within_terms
from floorwise.totals.findings import check_sell_rate
from floorwise.totals.varying import Pace, next_floors

_CONTROL_SHARE = 0.02  # of the cells go back to their old floors at each change
_CONTROL_SHARE_IF_OPTIMIZED = 0.1  # since only the control shows what the vendor's own floors earn
_WEEK = 7  # days, whose price level is the usual one
_MIN_EXPLORING = 28 * DAY  # before settling is advised
_STALE_LIFT = 0.01  # that other floors would earn over settled ones
_STALE_AGE = 90 * DAY  # after which the days with varied floors are too old to tell


def explore_again(tonight: ReportNight) -> Step | None:
    """Take up exploring again, from the floors that were settled on."""
    if not tonight.run.resume:
        return None
    memory = tonight.memory
    memory = replace(memory, state=Varying(tonight.live), record=replace(memory.record, changed_at=None))
    return Step("", [], memory)


def keep_floors_of_a_faulty_report(tonight: ReportNight) -> Step | None:
    """Keep the floors, and give the report's fault as the reason."""
    if tonight.decision.verdict != "keep":
        return None
    return _keeping(tonight, tonight.decision.why)


def settle_on_the_best(tonight: ReportNight) -> Step | None:
    """Propose the best floors, with the verdict on their gain over those that ran before the job."""
    if not tonight.run.settle:
        return None
    floors = _best_floors(tonight)
    decision = tonight.result(floors, tonight.old_floors).decision
    why = "These are the best floors that the job has found, and they will now stay as they are."
    return replace(_publishing(tonight, floors, Settled(tonight.run.now), why), decision=decision)


def settle_on_the_old(tonight: ReportNight) -> Step | None:
    """Go back to the floors that ran before the job, since no others were shown to beat them."""
    if not tonight.run.settle:
        return None
    why = "No floors have been shown to beat those that you had before, so the job goes back to them."
    return _publishing(tonight, _within_limits(tonight, tonight.old_floors), Settled(tonight.run.now), why)


def meet_new_limits(tonight: ReportNight) -> Step | None:
    """Bring settled floors within the seller's limits."""
    if tonight.meets_limits:
        return None
    floors = _within_limits(tonight, tonight.live_floors)
    return _publishing(tonight, floors, tonight.memory.state, "The floors move to meet your limits.")


def find_no_new_day(tonight: ReportNight) -> Step | None:
    """Leave the floors alone, if the last run saw all these days."""
    if tonight.has_new_day or not tonight.memory.record.changed_at or not tonight.meets_limits:
        return None
    return tonight.keeping("The report has no new day.", result=None)


def keep_settled_floors(tonight: ReportNight) -> Step:
    """Keep the floors, and say so if they have gone stale."""
    return _keeping(tonight, "The floors are settled.", *_check_staleness(tonight))


def wait_until_due(tonight: ReportNight) -> Step | None:
    """Keep the floors for as long as the cadence asks."""
    if tonight.today >= tonight.due or not tonight.meets_limits:
        return None
    return _keeping(tonight, f"The next change is due on {np.datetime64(tonight.due, 'D')}.")


def vary_floors(tonight: ReportNight) -> Step:
    """Propose floors that lie at random around the best guess, once that has taken a step."""
    choice = tonight.choice
    live = tonight.live_floors
    rng = np.random.default_rng(tonight.today)
    guess, floors = next_floors(choice, tonight.old_floors, tonight.guess, live, _pace(tonight), rng)
    floors = np.where(tonight.is_behind, choice.allowed(live), floors)  # these wait until their change is made

    if guess is None:
        step = _publishing(
            tonight, floors, Varying(), "These floors vary at random, to find out what other floors earn."
        )
    else:
        why = "These floors vary at random around the best guess, to keep it up to date."
        state = Varying(choice.history.table(guess))
        step = _publishing(tonight, floors, state, why, *_check_time_to_settle(tonight, guess, floors))
    return replace(step, decision=tonight.decision)


def _keeping(tonight: ReportNight, why: str, *findings: Finding) -> Step:
    return tonight.keeping(why, tonight.result(tonight.live_floors, tonight.set_floors, *findings))


def _publishing(tonight: ReportNight, floors: Floats, state: State, why: str, *findings: Finding) -> Step:
    choice = tonight.choice
    result = tonight.result(floors, tonight.set_floors, *check_sell_rate(choice, floors), *findings)
    table = choice.history.table(floors, tonight.live or tonight.replaced)
    table = within_terms(table, for_tables(tonight.settings.seller))
    memory = tonight.updated_memory
    memory = replace(memory, state=state, record=replace(memory.record, changed_at=tonight.run.now))
    return Step(why, [table], memory, result)


def _within_limits(tonight: ReportNight, floors: Floats) -> Floats:
    return np.where(tonight.choice.is_out_of_range(floors), tonight.choice.allowed(floors), floors)


def _best_floors(tonight: ReportNight) -> Floats:
    """Return the best floors that are no higher than any that have run, without changes that are worth nothing."""
    choice = tonight.choice
    _, highest = tonight.curves.reported.floor_range
    best = choice.best(choice.candidates(np.zeros(len(highest)), highest), tonight.live_floors)
    floors = np.where(choice.requests > 0, choice.allowed(best), _within_limits(tonight, tonight.live_floors))
    fewer_changes = choice.worthwhile(floors, tonight.live_floors)
    return floors if choice.needs_lowering(fewer_changes) else fewer_changes


def _check_time_to_settle(tonight: ReportNight, guess: Floats, varied: Floats) -> Iterator[Finding]:
    """Yield a finding once varying the floors costs more than all that is left to learn is worth."""
    if tonight.run.now - min(tonight.memory.releases.schedule, default=tonight.run.now) < _MIN_EXPLORING:
        return
    cost, _ = tonight.choice.gain(guess, varied)
    if cost > tonight.choice.value_of_learning(guess):
        yield Finding(
            "time-to-settle",
            "Varying the floors now costs about {cost} a month, which is more than it can still teach. Run once with "
            "--settle to get the best floors and keep them.",
            {"cost": amount(cost * DAYS_IN_A_MONTH, tonight.report.currency)},
        )


def _check_staleness(tonight: ReportNight) -> Iterator[Finding]:
    state = tonight.memory.state
    assert isinstance(state, Settled)
    choice = tonight.choice
    live = tonight.live_floors
    age = tonight.run.now - state.since
    gain, margin = choice.gain(choice.allowed(choice.best(choice.nearby_candidates, live)), live)
    lift = gain / choice.total(live)
    if age > _STALE_AGE:
        cause = f"They are {age // DAY} days old"
    elif gain > margin and lift > _STALE_LIFT:
        cause = f"At today's prices, others would earn about {lift:.0%} more"
    else:
        return
    template = "The settled floors have gone stale. {cause}. Run once with --resume to explore again."
    yield Finding("floors-stale", template, {"cause": cause})


def _pace(tonight: ReportNight) -> Pace:
    settings = tonight.settings
    lowest_factor = (1 - settings.max_change) ** tonight.cadence
    change_of_prices = tonight.level - float(np.median(tonight.forecast.plain[-_WEEK:]))
    if change_of_prices < -BREAK:  # floors follow a fall at once
        lowest_factor *= math.exp(change_of_prices)
    usual_control = _CONTROL_SHARE_IF_OPTIMIZED if tonight.report.is_optimized else _CONTROL_SHARE
    return Pace(
        rise=(1 + settings.max_change) ** tonight.cadence,
        fall=lowest_factor,
        max_loss=settings.max_loss,
        explore=settings.explore or usual_control,
        max_changes=settings.max_changes,
    )
