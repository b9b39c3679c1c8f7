"""The job's one table of transitions. A night tries its rows from the top, and ends with the first that applies.

Each row names the function that tests its condition and proposes the step. New floors are published only under a
verdict from ``backtesting/verdict.py``, which the row names too. The rows that publish with none only move the floors
in force, with prices or into the seller's limits, or bring back the seller's own.

``docs/nightly.md`` shows this table, and ``tests/nightly/test_transitions.py`` has a case for each row.
"""

from __future__ import annotations

from dataclasses import replace

from floorwise.nightly import campaigns, commands, live_test, new_floors, totals, upkeep
from floorwise.nightly.commands import Command
from floorwise.nightly.machine import Action, Move, Transition, walk
from floorwise.nightly.report_night import ReportNight
from floorwise.nightly.states import Held, Probing, Resting, Settled, Steady, Testing, Varying
from floorwise.nightly.tonight import Tonight

_NOT_TESTING = (Steady, Resting, Probing)
_ANY_WITH_BIDS = (*_NOT_TESTING, Testing)
_ANY_WITH_A_REPORT = (Varying, Settled)

#: Before anything is read. If none of these ends the run, it goes on with one of the other two parts.
BEFORE_READING: tuple[Transition[Command], ...] = (
    Transition(
        sources=(*_ANY_WITH_BIDS, *_ANY_WITH_A_REPORT, Held),
        when="You pass `--rollback`",
        propose=commands.roll_back,
        action=Action.ROLLBACK,
        target=Held,
    ),
    Transition(sources=(Held,), when="You do not pass `--resume`", propose=commands.hold, action=Action.HELD),
    Transition(
        sources=(Held,),
        when="You pass `--resume`. The job is then `steady`, or goes on with a rest or a probe",
        propose=commands.resume,
        action=None,
        goes_on=True,
    ),
    Transition(
        sources=(Testing,),
        when="You pass `--resume` for a live file that you have edited",
        propose=commands.abandon_test,
        action=None,
        target=Steady,
        goes_on=True,
    ),
    Transition(
        sources=_ANY_WITH_BIDS,
        when="The settings name a report of totals",
        propose=commands.turn_to_a_report,
        action=None,
        target=Varying,
        goes_on=True,
    ),
    Transition(
        sources=_ANY_WITH_A_REPORT,
        when="The settings name logs of bids",
        propose=commands.turn_to_bids,
        action=None,
        target=Steady,
        goes_on=True,
    ),
)

WITH_BIDS: tuple[Transition[Tonight], ...] = (
    Transition(
        sources=_ANY_WITH_BIDS,
        when="The last run saw all these auctions",
        propose=upkeep.find_nothing_new,
        action=Action.NOTHING_NEW,
    ),
    Transition(
        sources=(Resting, Probing),
        when="The rest or the probe has run its time",
        propose=upkeep.end_pause,
        action=None,
        target=Steady,
        goes_on=True,
    ),
    Transition(
        sources=(Testing,),
        when="Prices jumped, or fell by over 15%; a limit rules out either arm; or bidders turn out to keep budgets",
        propose=live_test.end_outdated_test,
        action=Action.END_TEST,
        target=Steady,
        goes_on=True,
    ),
    # Upkeep of the floors in force
    Transition(
        sources=_NOT_TESTING,
        when="Prices fall, and bids do not depend on the floor. The floors follow, and may still be bettered",
        propose=upkeep.follow_a_fall,
        action=Action.PUBLISH,
        goes_on=True,
    ),
    Transition(
        sources=_NOT_TESTING,
        when="Prices are expected to move by over 5%. The floors follow",
        propose=upkeep.follow_prices,
        action=Action.PUBLISH,
    ),
    Transition(
        sources=_NOT_TESTING,
        when="The floors lie outside your limits",
        propose=upkeep.meet_limits,
        action=Action.PUBLISH,
    ),
    Transition(
        sources=_NOT_TESTING,
        when="The floors took a step within the last day",
        propose=upkeep.wait_a_day,
        action=Action.KEEP,
    ),
    # Among bidders who keep budgets and targets
    Transition(
        sources=_NOT_TESTING,
        when="Bidders keep budgets, and new floors gain once they have settled, at a risk of under half of `max_loss`",
        propose=campaigns.publish_settled_gain,
        verdicts=("experiment",),
        action=Action.PUBLISH,
    ),
    Transition(
        sources=_NOT_TESTING,
        when="Many bidders' strategies are unknown, and a small rise that shows them costs at most 0.5%",
        propose=campaigns.start_probe,
        verdicts=("experiment",),
        action=Action.PUBLISH,
        target=Probing,
    ),
    Transition(
        sources=_NOT_TESTING,
        when="Bidders keep budgets",
        propose=campaigns.keep_floors_among_campaigns,
        action=Action.KEEP,
    ),
    # What the ledger has measured
    Transition(
        sources=_ANY_WITH_BIDS,
        when="The control earns more than the floors. They step down by `max_change`",
        propose=upkeep.step_down,
        verdicts=("adopt",),
        action=Action.PUBLISH,
        target=Resting,
    ),
    Transition(
        sources=(Testing,),
        when="The logs hardly show the test's arms, after a whole `window`",
        propose=live_test.end_unserved_test,
        action=Action.END_TEST,
        target=Steady,
    ),
    Transition(
        sources=(Testing,),
        when="The logs hardly show the test's arms yet",
        propose=live_test.wait_for_auctions,
        action=Action.WAIT,
    ),
    Transition(
        sources=(Testing,),
        when="The test has a fault, such as a wrong split. The job rests for a day",
        propose=live_test.end_faulty_test,
        action=Action.END_TEST,
        target=Resting,
    ),
    Transition(
        sources=(Testing,),
        when="The new floors lose. After each loss in a row, the job rests for 7, 14, 28 and then 56 days",
        propose=live_test.end_lost_test,
        action=Action.END_TEST,
        target=Resting,
    ),
    Transition(
        sources=(Testing,),
        when="The new floors win",
        propose=live_test.publish_winner,
        verdicts=("adopt",),
        action=Action.PUBLISH,
        target=Steady,
    ),
    Transition(
        sources=(Testing,),
        when="The test has run for a whole `window`",
        propose=live_test.end_undecided_test,
        action=Action.END_TEST,
        target=Steady,
    ),
    Transition(
        sources=(Testing,),
        when="The test can lose less than was feared. Its arm grows",
        propose=live_test.grow_arm,
        action=Action.WAIT,
    ),
    Transition(sources=(Testing,), when="Otherwise", propose=live_test.wait_for_a_winner, action=Action.WAIT),
    # New floors
    Transition(
        sources=_NOT_TESTING,
        when="New floors gain in their backtest",
        propose=new_floors.publish_gain,
        verdicts=("adopt",),
        action=Action.PUBLISH,
    ),
    Transition(
        sources=_NOT_TESTING,
        when="New floors gain given how bidders were seen to react, at a risk of under `max_loss`",
        propose=new_floors.publish_gain_given_reaction,
        verdicts=("experiment",),
        action=Action.PUBLISH,
    ),
    Transition(
        sources=(Steady,),
        when="New floors may gain 0.5% or more, and a test can show that within `window` and `max_loss`",
        propose=new_floors.start_test,
        action=Action.START_TEST,
        target=Testing,
    ),
    Transition(sources=_NOT_TESTING, when="Otherwise", propose=new_floors.keep_floors, action=Action.KEEP),
)

WITH_A_REPORT: tuple[Transition[ReportNight], ...] = (
    Transition(
        sources=(Settled,),
        when="You pass `--resume`",
        propose=totals.explore_again,
        action=None,
        target=Varying,
        goes_on=True,
    ),
    Transition(
        sources=_ANY_WITH_A_REPORT,
        when="The report cannot be believed",
        propose=totals.keep_floors_of_a_faulty_report,
        action=Action.KEEP,
    ),
    Transition(
        sources=_ANY_WITH_A_REPORT,
        when="You pass `--settle`, and the best floors beat those from before the job",
        propose=totals.settle_on_the_best,
        verdicts=("adopt",),
        action=Action.PUBLISH,
        target=Settled,
    ),
    Transition(
        sources=_ANY_WITH_A_REPORT,
        when="You pass `--settle`, and they do not. The earlier floors come back",
        propose=totals.settle_on_the_old,
        action=Action.PUBLISH,
        target=Settled,
    ),
    Transition(
        sources=(Settled,),
        when="The floors lie outside your limits",
        propose=totals.meet_new_limits,
        action=Action.PUBLISH,
    ),
    Transition(
        sources=_ANY_WITH_A_REPORT,
        when="The report has no new day, and the floors are within your limits",
        propose=totals.find_no_new_day,
        action=Action.NOTHING_NEW,
    ),
    Transition(sources=(Settled,), when="Otherwise", propose=totals.keep_settled_floors, action=Action.KEEP),
    Transition(
        sources=(Varying,),
        when="No change is due by `cadence`, and the floors are within your limits",
        propose=totals.wait_until_due,
        action=Action.KEEP,
    ),
    Transition(
        sources=(Varying,),
        when="Otherwise. The floors vary, at a likely cost of under `max_loss`",
        propose=totals.vary_floors,
        verdicts=("experiment",),
        action=Action.PUBLISH,
    ),
)

TRANSITIONS = (*BEFORE_READING, *WITH_BIDS, *WITH_A_REPORT)


def move_with_bids(tonight: Tonight) -> Move:
    """Return what a night does with logs of bids."""
    move, tonight = walk(WITH_BIDS, tonight)
    assert move is not None  # the last row of each state always applies
    step = replace(move.step, memory=tonight.at_new_level(move.step.memory))
    return replace(move, step=step, reaction=tonight.reaction if tonight.reaction.is_measured else None)


def move_with_a_report(tonight: ReportNight) -> Move:
    """Return what a night does with a report of totals."""
    move, _ = walk(WITH_A_REPORT, tonight)
    assert move is not None
    return move
