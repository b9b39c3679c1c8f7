"""The transitions that learn new floors, and publish them, test them or pass them over."""

from __future__ import annotations

from floorwise.backtesting.evidence import Evidence, Stake
from floorwise.backtesting.verdict import NO_GAIN, NOT_ENOUGH_DATA, decide
from floorwise.bidders.registry import scenarios_of
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.experiments.plan import Plan
from floorwise.nightly.candidates import Candidate, faults_of
from floorwise.nightly.machine import Step
from floorwise.nightly.states import Steady, Testing
from floorwise.nightly.tonight import Tonight
from floorwise.policy.rules import RuleTable

_WORTH_A_TEST = 0.005  # the least lift for which a live test starts


def publish_gain(tonight: Tonight) -> Step | None:
    """Propose the new floors, with the verdict of their backtest."""
    candidate = tonight.candidate
    if candidate is None:
        return None
    why = "New floors gain on held-out auctions."
    if candidate.is_judged_by_goal:
        why = "The floors take a step towards a table that gains on held-out auctions. The lift is that table's."
    return tonight.serving(candidate.table, why, tonight.after_a_gain(), candidate.result, candidate.result.decision)


def publish_gain_given_reaction(tonight: Tonight) -> Step | None:
    """Propose new floors with no live test of their own, once earlier tests have measured the bidders' reaction."""
    candidate = tonight.candidate
    reaction = tonight.reaction
    if candidate is None or candidate.unproven_lift is None or not tonight.forecaster or not reaction.is_measured:
        return None

    if tonight.current is None:
        worst_lift = _lift_at(tonight, candidate, reaction.low)
        allowed_loss = 0.0
    else:
        # Floors that surely beat having none may risk a little against the ones in force.
        worst_lift = tonight.lift_over_current(candidate.table, reaction.low)
        beats_no_floors = tonight.forecaster.expected(candidate.table).at(reaction.low) > 0
        allowed_loss = tonight.settings.max_loss if beats_no_floors else 0.0
    stake = Stake(lift=_lift_at(tonight, candidate, reaction.likely), worst_lift=worst_lift, allowed_loss=allowed_loss)
    decision = decide(Evidence(findings=faults_of(candidate.result), stake=stake), tonight.window.words)
    why = "New floors gain on held-out auctions, given how bidders have been seen to react."
    return tonight.serving(candidate.table, why, tonight.after_a_gain(), candidate.result, decision)


def start_test(tonight: Tonight) -> Step | None:
    """Put new floors on a small arm, if a live test can settle whether they gain."""
    plan = _plan_or_reason(tonight)
    if isinstance(plan, str):
        return None
    assert tonight.candidate is not None
    result = tonight.candidate.result
    why = result.why
    if result.verdict != "experiment":
        why = _say(tonight, scenarios_of(tonight.recent).guide.if_gain_is_only_here)
    return Step(why, plan.tables, tonight.memory.entering(Testing(since=tonight.now)), result)


def keep_floors(tonight: Tonight) -> Step:
    """Keep the floors in force, and say why the new ones get no test either."""
    why = _plan_or_reason(tonight)
    assert isinstance(why, str)
    return tonight.keeping(why, tonight.candidate.result if tonight.candidate else None)


def _plan_or_reason(tonight: Tonight) -> Plan | str:
    """Return the plan of a live test for the new floors, or the reason why there is none."""
    candidate = tonight.candidate
    if candidate is None:
        return _say(tonight, NOT_ENOUGH_DATA)
    lift = candidate.unproven_lift
    if lift is None:
        return candidate.result.why
    if tonight.forecaster and tonight.reaction.is_measured:
        lift = _lift_at(tonight, candidate, tonight.reaction.likely)
    if lift < _WORTH_A_TEST:
        return _say(tonight, NO_GAIN)
    if not isinstance(tonight.memory.state, Steady):
        return "The last live test lost, so the next one waits."
    if tonight.recent.auctions.arm is None and tonight.running:
        raise InputError("missing-column", "These floors need live tests. Name the arms' column: --arm.")

    try:
        plan = tonight.plan_for(candidate.table, lift)
    except InputError as error:
        return f"New floors need a live test, and none fits. {error}"
    needed_each_day = _auctions_needed(tonight, plan, candidate.table) / tonight.window_days
    if needed_each_day > tonight.daily_auctions:
        return (
            f"New floors may gain {lift:.1%}, but a live test could not show that within the window. It would take "
            f"about {needed_each_day:,.0f} auctions a day. Raise --max-loss or --window."
        )
    return plan


def _lift_at(tonight: Tonight, candidate: Candidate, reaction: float) -> float:
    """Return the new floors' lift if bidders react only so far.

    The backtest supposes that they fully adjust, and is made on auctions that the table has not seen. The forecast has
    seen them, so only its difference between the two reactions is used.
    """
    assert candidate.unproven_lift is not None
    table = candidate.table
    return candidate.unproven_lift + tonight.lift_over_current(table, reaction) - tonight.lift_over_current(table, 1.0)


def _auctions_needed(tonight: Tonight, plan: Plan, table: RuleTable) -> float:
    """Return what it takes to decide a test: directly, or sooner through what all its arms show of the reaction."""
    needed = plan.auctions_needed or 0
    if tonight.forecaster is None or tonight.current is None:
        return needed

    # What one auction teaches is the square of the lift to be seen, over the sum of the inverse shares of two arms.
    trial_share, current_share = plan.arms[0].share, plan.arms[1].share
    control_share = plan.arms[-1].share
    directly = plan.lift**2 / (1 / trial_share + 1 / current_share)
    lift_over_control = tonight.forecaster.expected(table).at(tonight.reaction.likely)
    through_reaction = lift_over_control**2 / (1 / (1 - control_share) + 1 / control_share)
    if through_reaction <= directly:
        return needed
    return needed * directly / through_reaction


def _say(tonight: Tonight, reason: Finding) -> str:
    return reason.notice(tonight.window.words).message
