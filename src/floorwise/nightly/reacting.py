"""A night among bidders who keep budgets and targets.

A test that is split by auction shows nothing there, so the settled replay decides. A campaign of unknown strategy is
taken at its worst until its answer to a change of floors shows otherwise. If that leaves nothing worth doing, the job
makes a small change just to see the answers.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.strategies import Strategy, strategy_named
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.steps import advice_of
from floorwise.backtesting.verdict import NOT_ENOUGH_DATA
from floorwise.bidders.automatic.profiles import with_campaigns
from floorwise.bidders.automatic.responses import strategies_shown, with_new_days
from floorwise.bidders.automatic.steering import with_prices_times
from floorwise.bidders.registry import hides_values
from floorwise.core.dates import DAY
from floorwise.nightly.candidates import backtest_table, learn_table, with_allowed_features
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory
from floorwise.policy.rules import RuleTable
from floorwise.replay.paired import MIN_AUCTIONS
from floorwise.replay.problem import Problem

_WORTH_A_CHANGE = 0.002  # a settled lift
_PROBES_MAY_COST = 0.005  # of revenue, at worst, until floors next gain
_PROBE_DAYS = 6  # for which a probe runs, and after which the next may start
_UNKNOWN_ENOUGH = 0.25  # of the campaigns
_FIRST_PROBES = (0.5, 0.4, 0.3, 0.2)  # times the floors that would be best if bids stayed
_JUDGED_DAYS = 3


def with_learned_strategies(window: Problem, memory: Memory) -> tuple[Problem, Memory]:
    """Note how each campaign of unknown strategy bid, and return the window with all that this has shown."""
    campaigns = window.campaigns
    if not (memory.strategies or (campaigns and campaigns.may_react)) or hides_values(window):
        return window, memory
    responses = with_new_days(memory.responses, window)
    learned = {name: strategy_named(word) for name, word in memory.strategies.items() if name in responses}
    learned |= strategies_shown(responses)
    strategies = {name: strategy.word for name, strategy in learned.items()}
    return with_campaigns(window, learned), memory.model_copy(update={"responses": responses, "strategies": strategies})


class Choice(NamedTuple):
    """The table that should run, why, the backtest behind that, and what to note in the job's memory."""

    table: RuleTable | None
    why: str
    result: Backtest | None
    notes: dict[str, object]


def choose_floors(problem: Problem, current: RuleTable | None, memory: Memory, settings: Settings) -> Choice:
    """Return floors that gain once campaigns have settled, or a probe, or else the current ones."""
    assert problem.campaigns is not None
    unknown = np.mean(problem.campaigns.strategy == Strategy.UNKNOWN) * problem.campaigns.may_react
    problem = with_allowed_features(replace(problem, campaigns=problem.campaigns.at_worst()), current, settings)
    timestamps = problem.auctions.timestamps
    now = int(timestamps[-1])
    held = timestamps > now - min((now - timestamps[0]) // 2, _JUDGED_DAYS * DAY)
    train = problem.take(~held)
    test = problem.take(held)
    if min(len(train), len(test)) < MIN_AUCTIONS:
        return Choice(current, NOT_ENOUGH_DATA.template, None, {})
    table = learn_table(train, current, settings)
    result, (lift, low) = _judged(table, test, current, settings)
    is_probing = now < (memory.rest_until or now)
    if lift > (2 * _PROBES_MAY_COST if is_probing else _WORTH_A_CHANGE) and low > -settings.max_loss / 2:
        why = "New floors gain on held-out auctions once budgets and targets have settled. That rests on a model."
        return Choice(table, why, result, {"changed_at": now, "probe_cost": max(memory.probe_cost - lift / 2, 0.0)})
    if unknown > _UNKNOWN_ENOUGH and now - (memory.changed_at or 0) >= _PROBE_DAYS * DAY:
        for probe in _probes(replace(train, campaigns=None), current, settings):
            tried, (lift, _) = _judged(probe, test, current, settings)
            if memory.probe_cost - lift <= _PROBES_MAY_COST:
                why = f"The floors rise a little, to see how bidders answer. At worst their lift is {lift:+.1%}."
                notes = {"changed_at": now, "rest_until": now + _PROBE_DAYS * DAY}
                return Choice(probe, why, tried, {**notes, "probe_cost": memory.probe_cost + max(-lift, 0.0)})
    if advice_of(result).is_for_a_fault:
        return Choice(current, result.why, result, {})
    return Choice(current, "No other floors gain once budgets and targets have settled.", result, {})


def _judged(
    table: RuleTable, test: Problem, current: RuleTable | None, settings: Settings
) -> tuple[Backtest, tuple[float, float]]:
    """Return a table's backtest, and its settled lift with the low end of that. A fault in the log makes both -1."""
    evaluation, result = backtest_table(table, test, current, settings)
    estimate = evaluation.believed.estimate
    if estimate.lift is None or estimate.interval is None or advice_of(result).is_for_a_fault:
        return result, (-1.0, -1.0)
    return result, (estimate.lift, estimate.interval[0])


def _probes(plain: Problem, current: RuleTable | None, settings: Settings) -> Iterator[RuleTable]:
    """Yield steps towards the floors that would be best if bids stayed, the longest first."""
    if current is not None:
        for share in (1.0, 0.5):
            yield learn_table(plain, current, settings.model_copy(update={"max_change": share * settings.max_change}))
        return
    for multiple in _FIRST_PROBES:
        yield learn_table(with_prices_times(plain, multiple), None, settings)
