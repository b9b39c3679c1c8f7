"""The transitions among bidders who keep budgets and targets.

A test that is split by auction shows nothing there, so the settled replay decides. A campaign of unknown strategy is
taken at its worst until its answer to a change of floors shows otherwise. If that leaves nothing worth doing, the job
makes a small change just to see the answers: a *probe*.
"""

from __future__ import annotations

import math
from dataclasses import replace

from floorwise.backtesting.evidence import Evidence, Stake
from floorwise.backtesting.verdict import NOT_ENOUGH_DATA, Decision, decide
from floorwise.core.dates import DAY
from floorwise.nightly.candidates import SettledCandidate, faults_of
from floorwise.nightly.machine import Step
from floorwise.nightly.states import Probing
from floorwise.nightly.tonight import Tonight

_WORTH_A_CHANGE = 0.002  # a settled lift
_PROBES_MAY_COST = 0.005  # of revenue, at worst, until floors next gain
_WORTH_ENDING_A_PROBE = 2 * _PROBES_MAY_COST
_PROBE_LENGTH = 6 * DAY  # which must also pass between a step and the next probe
_UNKNOWN_ENOUGH = 0.25  # of the campaigns must have an unknown strategy for a probe to be worth its cost


def publish_settled_gain(tonight: Tonight) -> Step | None:
    """Propose new floors, with the verdict on what they earn once campaigns have settled."""
    candidate = tonight.settled.best if tonight.is_among_campaigns else None
    if candidate is None:
        return None
    is_probing = isinstance(tonight.memory.state, Probing)
    stake = Stake(
        lift=candidate.lift,
        least_lift=_WORTH_ENDING_A_PROBE if is_probing else _WORTH_A_CHANGE,
        worst_lift=candidate.worst_lift,
        allowed_loss=tonight.settings.max_loss / 2,
    )
    memory = tonight.after_a_gain()
    probe_cost = max(memory.record.probe_cost - candidate.lift / 2, 0.0)  # half of a gain pays for earlier probes
    memory = replace(memory, record=replace(memory.record, probe_cost=probe_cost))
    why = "New floors gain on held-out auctions once budgets and targets have settled. That rests on a model."
    return tonight.serving(candidate.table, why, memory, candidate.result, _judge(tonight, candidate, stake))


def start_probe(tonight: Tonight) -> Step | None:
    """Propose the longest rise of the floors that the allowance for probes still covers."""
    if not tonight.is_among_campaigns or tonight.settled.best is None:
        return None
    record = tonight.memory.record
    is_too_soon = tonight.now - (record.changed_at or 0) < _PROBE_LENGTH
    if is_too_soon or tonight.settled.unknown_share <= _UNKNOWN_ENOUGH:
        return None

    for probe in tonight.settled.probes():
        # Unknown campaigns are taken at their worst, so the lift is itself a worst case. A probe need not gain.
        allowance = _PROBES_MAY_COST - record.probe_cost
        stake = Stake(lift=probe.lift, least_lift=-math.inf, worst_lift=probe.lift, allowed_loss=allowance)
        decision = _judge(tonight, probe, stake)
        if decision.verdict == "keep":
            continue
        memory = replace(
            tonight.memory,
            state=Probing(until=tonight.now + _PROBE_LENGTH),
            record=replace(record, changed_at=tonight.now, probe_cost=record.probe_cost + max(-probe.lift, 0.0)),
        )
        why = f"The floors rise a little, to see how bidders answer. At worst their lift is {probe.lift:+.1%}."
        return tonight.serving(probe.table, why, memory, probe.result, decision)
    return None


def keep_floors_among_campaigns(tonight: Tonight) -> Step | None:
    """Keep the floors in force, and say why."""
    if not tonight.is_among_campaigns:
        return None
    candidate = tonight.settled.best
    if candidate is None:
        return tonight.keeping(NOT_ENOUGH_DATA.template)
    if faults_of(candidate.result):
        return tonight.keeping(candidate.result.why, candidate.result)
    return tonight.keeping("No other floors gain once budgets and targets have settled.", candidate.result)


def _judge(tonight: Tonight, candidate: SettledCandidate, stake: Stake) -> Decision:
    return decide(Evidence(findings=faults_of(candidate.result), stake=stake), tonight.window.words)
