"""The transitions of a running live test."""

from __future__ import annotations

import math
from dataclasses import replace

from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.evidence import Evidence
from floorwise.backtesting.steps import advice_of
from floorwise.backtesting.verdict import UNDECIDED, decide
from floorwise.bidders.level.forecast import BREAK
from floorwise.core.dates import DAY
from floorwise.experiments.measuring import SAMPLE_RATIO_MISMATCH
from floorwise.nightly.estimates import lift_between
from floorwise.nightly.limits import step_towards_limits
from floorwise.nightly.machine import Step
from floorwise.nightly.states import Resting, Steady
from floorwise.nightly.tonight import Tonight
from floorwise.nightly.upkeep import within_limits
from floorwise.policy.rules import RuleTable
from floorwise.replay.paired import MIN_AUCTIONS

_REST_DAYS = (7, 14, 28, 56)  # after each test that is lost in a row
_SLACK = DAY // 2  # since the job does not run at the same minute each night
_PERCENT = 0.01  # the step in which Prebid takes shares
_UNSERVED = "The logs show too few auctions in the test's arms. Check that the live file is being served."


def end_outdated_test(tonight: Tonight) -> Step | None:
    """End a test whose result would no longer say anything of tomorrow."""
    why = _why_outdated(tonight)
    if why is None:
        return None
    return tonight.serving(tonight.current, why, tonight.memory.entering(Steady()))


def _why_outdated(tonight: Tonight) -> str | None:
    trial = tonight.trial
    current = tonight.current
    if trial is None:
        return "The live file no longer has the floors on trial."
    if tonight.jump is not None and tonight.jump > tonight.test.since - _SLACK:
        return "Prices jumped during the test."
    if tonight.is_among_campaigns:
        return "Bidders keep budgets, so a test that is split by auction cannot show a gain."

    has_fallen = tonight.expected_shift < -BREAK
    trial_breaks_a_limit = step_towards_limits(trial, tonight.settings) is not trial
    current_breaks_a_limit = current is not None and within_limits(tonight, current) is not current
    if has_fallen or trial_breaks_a_limit or current_breaks_a_limit:
        return "The floors on trial no longer suit the price level or your limits."
    return None


def end_unserved_test(tonight: Tonight) -> Step | None:
    """End a test that never reached the traffic."""
    if _is_served(tonight) or not _has_run_its_window(tonight):
        return None
    return tonight.serving(tonight.current, _UNSERVED, tonight.memory.entering(Steady()))


def wait_for_auctions(tonight: Tonight) -> Step | None:
    """Wait until the arms have enough auctions to be read."""
    return None if _is_served(tonight) else Step(_UNSERVED, tonight.running, tonight.memory)


def end_faulty_test(tonight: Tonight) -> Step | None:
    """End a test whose log cannot be believed."""
    reading = tonight.reading
    has_moved_the_split_itself = reading.reason == SAMPLE_RATIO_MISMATCH and tonight.test.is_resized
    if not advice_of(reading).blames_the_log or has_moved_the_split_itself:
        return None
    memory = tonight.memory.entering(Resting(until=tonight.now + DAY))
    return tonight.serving(tonight.current, reading.why, memory, reading)


def end_lost_test(tonight: Tonight) -> Step | None:
    """End a test that the new floors have lost, and rest for longer after each such loss."""
    _, high = _trial_interval(tonight)
    if high >= 0:
        return None
    record = tonight.memory.record
    rest = _REST_DAYS[min(record.lost_tests, len(_REST_DAYS) - 1)] * DAY
    memory = replace(
        tonight.memory,
        state=Resting(until=tonight.now + rest),
        record=replace(record, lost_tests=record.lost_tests + 1),
    )
    return tonight.serving(tonight.current, "New floors lost their live test.", memory, tonight.reading)


def publish_winner(tonight: Tonight) -> Step:
    """Propose the floors on trial for all traffic, with the verdict on their lift."""
    decision = decide(Evidence(findings=(), arms=[_trial_interval(tonight)]), tonight.window.words)
    memory = tonight.after_a_gain()
    memory = replace(memory, state=Steady(), record=replace(memory.record, lost_tests=0))
    return tonight.serving(_trial(tonight), "New floors won their live test.", memory, tonight.reading, decision)


def end_undecided_test(tonight: Tonight) -> Step | None:
    """End a test that has had its time."""
    if not _has_run_its_window(tonight):
        return None
    why = "The live test ran for a whole window with no winner. What it showed is kept."
    return tonight.serving(tonight.current, why, tonight.memory.entering(Steady()), tonight.reading)


def grow_arm(tonight: Tonight) -> Step | None:
    """Give the floors on trial as much traffic as can lose ``max_loss``, and at most as much as those in force."""
    trial = _trial(tonight)
    current = tonight.current
    floored_share = 1.0 if current is None else trial.share + current.share
    low, _ = _trial_interval(tonight)
    affordable_share = tonight.settings.max_loss / -low if low < 0 else math.inf
    share = math.floor(100 * min(affordable_share, floored_share / 2)) / 100
    if share < trial.share + _PERCENT:
        return None

    tables = [trial.changed(share=share)]
    if current is not None:
        tables.append(current.changed(share=floored_share - share))
    memory = tonight.memory.entering(replace(tonight.test, is_resized=True))
    why = "The test can lose less than was feared, so its arm gets more traffic."
    return Step(why, tables, memory, tonight.reading)


def wait_for_a_winner(tonight: Tonight) -> Step:
    """Let the test run."""
    return Step(UNDECIDED.notice(tonight.window.words).message, tonight.running, tonight.memory, tonight.reading)


def _trial(tonight: Tonight) -> RuleTable:
    assert tonight.trial is not None  # or else the test has been ended as outdated
    return tonight.trial


def _is_served(tonight: Tonight) -> bool:
    auctions = tonight.test_log.auctions
    return all(auctions.in_arms(name).sum() >= MIN_AUCTIONS for name in (_trial(tonight).name, CONTROL))


def _has_run_its_window(tonight: Tonight) -> bool:
    return tonight.now - tonight.test.since >= tonight.window_days * DAY - _SLACK


def _trial_interval(tonight: Tonight) -> tuple[float, float]:
    """Return the range of the trial's lift over the floors in force: as measured, narrowed by the known reaction."""
    trial = _trial(tonight)
    base = tonight.current.name if tonight.current else CONTROL
    low, high = lift_between(tonight.memory.ledger, (trial.name, base), tonight.today, tonight.half_life).interval
    reaction = tonight.reaction
    has_lost = high < 0  # what was measured outranks the model
    if tonight.forecaster is None or not reaction.is_measured or has_lost:
        return low, high

    forecasts = [tonight.lift_over_current(trial, end) for end in (reaction.low, reaction.high)]
    # The model gives no upper end if bidders may react fully, since they may then react more than any model's do.
    if low <= 0 and reaction.high < 1:
        high = min(high, max(forecasts))
    return max(low, min(forecasts)), high
