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
from floorwise.totals.choice import CellProblem
from floorwise.totals.findings import check_sell_rate
from floorwise.totals.varying import Pace, next_floors

_CONTROL_SHARE = 0.02  # of the cells go back to their old floors at each change
_CONTROL_SHARE_IF_OPTIMIZED = 0.1  # since only the control shows what the vendor's own floors earn
_WEEK = 7  # days, whose price level is the usual one
_MIN_EXPLORING = 28 * DAY  # before settling is advised
_MAX_DRAWS = 10  # of first floors. A draw that begins with a large cell risks too much, and so changes nothing
_LEAST_NEW_SHARE = 0.25  # of max_changes. Changes that are wrongly taken for missed must not stop all learning
_STALE_LIFT = 0.02  # that other floors would earn over settled ones
_STALE_AGE = 90 * DAY  # after which the days with varied floors are too old to tell
_NOTHING_TO_TRY = Finding(
    "nothing-to-try",
    "No other floor can be tried within your limits, at a likely cost of under --max-loss. Raise --max-loss, or split "
    "the report into more cells, and run the job again.",
)


def explore_again(tonight: ReportNight) -> Step | None:
    """Take up exploring again, from the floors that were settled on."""
    if not tonight.run.resume:
        return None
    state = Varying(tonight.live, resumed_at=tonight.run.now)
    return Step("", [], tonight.memory.entering(state).with_last_change(None))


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
    if tonight.is_due or not tonight.meets_limits:
        return None
    return _keeping(tonight, f"The next change is due on {np.datetime64(tonight.due, 'D')}.")


def vary_floors(tonight: ReportNight) -> Step:
    """Propose floors that lie at random around the best guess, once that has taken a step."""
    choice = tonight.choice
    live = tonight.live_floors
    rng = np.random.default_rng(tonight.today)
    for _ in range(_MAX_DRAWS):
        guess, floors = next_floors(choice, tonight.old_floors, tonight.guess, live, _pace(tonight), rng)
        if guess is not None or (floors != live).any():
            break
    floors = _after_missed_changes(tonight, floors)

    state = tonight.memory.state
    assert isinstance(state, Varying)
    if guess is None and (floors == tonight.old_floors).all():
        step = _publishing(tonight, floors, state, "The floors stay as they were before the job.", _NOTHING_TO_TRY)
        step = replace(step, memory=replace(step.memory, record=tonight.updated_memory.record))  # a change stays due
    elif guess is None:
        step = _publishing(tonight, floors, state, "These floors vary at random, to find out what other floors earn.")
    else:
        why = "These floors vary at random around the best guess, to keep it up to date."
        advice = _check_time_to_settle(tonight, state, guess, floors)
        step = _publishing(tonight, floors, replace(state, guess=choice.history.table(guess)), why, *advice)
    return replace(step, decision=tonight.decision)


def _after_missed_changes(tonight: ReportNight, floors: Floats) -> Floats:
    """Return the floors with each change that is yet to be made as it was asked for. Those count towards the most."""
    choice = tonight.choice
    live = tonight.live_floors
    floors = np.where(tonight.is_behind, choice.allowed(live), floors)
    most = tonight.settings.max_changes
    if most is None or not tonight.is_behind.any():
        return floors

    is_new = (floors != live) & ~tonight.is_behind & ~choice.is_out_of_range(live)
    by_gain = np.argsort(-choice.cell_gains(floors, live))
    least = math.ceil(_LEAST_NEW_SHARE * most) if tonight.has_any_change_run else 0
    room = max(most - int(tonight.is_behind.sum()), least)
    put_off = by_gain[is_new[by_gain]][room:]
    fewer_changes = floors.copy()
    fewer_changes[put_off] = live[put_off]
    return floors if choice.needs_lowering(fewer_changes) else fewer_changes


def _keeping(tonight: ReportNight, why: str, *findings: Finding) -> Step:
    return tonight.keeping(why, tonight.result(tonight.live_floors, tonight.set_floors, *findings))


def _publishing(tonight: ReportNight, floors: Floats, state: State, why: str, *findings: Finding) -> Step:
    choice = tonight.choice
    result = tonight.result(floors, tonight.changed_from(floors), *check_sell_rate(choice, floors), *findings)
    table = choice.history.table(floors, tonight.live or tonight.replaced)
    table = within_terms(table, for_tables(tonight.settings.seller))
    memory = tonight.updated_memory.entering(state).with_last_change(tonight.run.now)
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


def _check_time_to_settle(tonight: ReportNight, state: Varying, guess: Floats, varied: Floats) -> Iterator[Finding]:
    """Yield a finding once varying the floors costs more than all that is left to learn is worth."""
    began = state.resumed_at or min(tonight.memory.releases.schedule, default=tonight.run.now)
    if tonight.run.now - began < _MIN_EXPLORING:
        return
    choice = tonight.choice
    best = _best_floors(tonight)
    cost, _ = choice.gain(best, varied)
    untried_gain, _ = _gain_of_others(choice, best)
    would_soon_be_stale = untried_gain > _STALE_LIFT / 2 * choice.total(best)
    if cost > choice.value_of_learning(guess) and not would_soon_be_stale:
        yield Finding(
            "time-to-settle",
            "Varying the floors costs about {cost} a month, which is more than it can still teach. To get the best "
            "floors in place of these, and keep them, run once more with --settle.",
            {"cost": amount(cost * DAYS_IN_A_MONTH, tonight.report.currency)},
        )


def _check_staleness(tonight: ReportNight) -> Iterator[Finding]:
    state = tonight.memory.state
    assert isinstance(state, Settled)
    choice = tonight.choice
    live = tonight.live_floors
    age = tonight.run.now - state.since
    gain, margin = _gain_of_others(choice, live)
    lift = gain / choice.total(live)
    if age > _STALE_AGE:
        cause = f"They are {age // DAY} days old"
    elif gain > margin and lift > _STALE_LIFT:
        cause = f"At today's prices, others would earn about {lift:.0%} more"
    else:
        return
    template = "The settled floors have gone stale. {cause}. Run once with --resume to explore again."
    yield Finding("floors-stale", template, {"cause": cause})


def _gain_of_others(choice: CellProblem, floors: Floats) -> tuple[float, float]:
    """Return what the best floors, tried or not, would earn in a day over these, and its margin of error."""
    return choice.gain(choice.allowed(choice.best(choice.nearby_candidates, floors)), floors)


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
