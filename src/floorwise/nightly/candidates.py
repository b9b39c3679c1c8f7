"""Learning the next table, and saying what to expect of a table."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.evaluation import Evaluation, Setup, evaluate
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.steps import judge
from floorwise.backtesting.verdict import NO_GAIN, NOT_ENOUGH_DATA, Decision
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.bidders.registry import hides_values, scenarios_of
from floorwise.bidders.scenario import Scenario
from floorwise.checks.sensitivity.unlogged_floor import SUPPOSED_FLOOR, UNLOGGED_FLOOR
from floorwise.core.arrays import Mask
from floorwise.core.columns import fold
from floorwise.core.dates import DAY
from floorwise.core.draws import Draw
from floorwise.core.prebid_fields import LADDER_KEY
from floorwise.core.prices import PRICE_STEP
from floorwise.core.progress import step
from floorwise.exports.destination import TargetDestination
from floorwise.exports.targets import TARGETS
from floorwise.learn.learning import learn_policy
from floorwise.learn.rules.curves import Menu
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.nightly.ledger import ExpectedLift
from floorwise.nightly.settings import Settings
from floorwise.nightly.window import floor_free, thinned
from floorwise.policy.arms import CURRENT
from floorwise.policy.changes import changes
from floorwise.policy.policy import Policy, as_rules, table_policy, within_terms
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Limits, Seller
from floorwise.read.columns.features import POSSIBLE_LEAK
from floorwise.read.log import AuctionLog
from floorwise.replay.comparison import FreeSlice
from floorwise.replay.paired import MIN_AUCTIONS, PairedReplay
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay, for_all
from floorwise.replay.shocks import Shock, unseen_shock

NO_FLOORS = RuleTable.constant(0.0).changed(name=f"{CURRENT}-none")
#: From this reaction up, bids made under floors are read as well as those of the control.
_FULL_REACTION = 0.85
_ENOUGH_FREE = 10 * MIN_AUCTIONS
_MOST_LEARNED_FROM = 150_000  # auctions with floors, and as many without; more for a large table
_AUCTIONS_PER_RULE = 1500
_MOST_SCORED = 60_000  # of each kind, since inferring their values is slow
_MOST_FORECAST = 40_000
#: The findings whose usual remedy is an option that the job lacks.
_TEMPLATES = {
    UNLOGGED_FLOOR: SUPPOSED_FLOOR
    + " If one does, log it in the column that [log] floor names. If none runs but those in the logs and the live "
    "file, set no_other_floors = true. A column of prices paid, named by [log] paid, would settle it too."
}


def destination(settings: Settings) -> TargetDestination:
    """Return where the job's tables go."""
    extras = {LADDER_KEY: settings.price_ladder} if settings.price_ladder else {}
    return TargetDestination(settings.field_map, settings.custom_fields or (), extras, target=TARGETS[settings.target])


def publishable(log: AuctionLog, current: RuleTable | None, settings: Settings) -> list[str]:
    """Return the features that unattended rules may name: standard fields, and those that the live file already has."""
    place = destination(settings)
    in_use = set(map(fold, current.fields if current else ()))
    return [
        name
        for name in log.audit.features
        if fold(name) in in_use or place.target.is_standard(name, place.field_map, place.custom_fields)
    ]


@dataclass(frozen=True)
class Candidate:
    """A new table, its backtest against the floors in force, and the lift that a live test might confirm, if any."""

    table: RuleTable
    result: Backtest
    hoped: float | None
    is_judged_by_goal: bool = False  # the backtest is then that of the table that such steps lead to


def learn_candidate(
    problem: Problem, current: RuleTable | None, settings: Settings, reaction: float | None, has_fallen: bool
) -> Candidate | None:
    """Fit a table within reach of the current one, and score it on the latest auctions. None if there are too few.

    ``reaction`` is how far bidders who shade their bids seem to adjust, if that has been measured. If prices have just
    fallen, the table need not survive their return: floors that followed them down lose little.
    """
    problem = with_allowed_features(problem, current, settings)
    is_sure = reaction is not None and reaction >= _FULL_REACTION
    train, test = _split(problem, max(_MOST_LEARNED_FROM, _AUCTIONS_PER_RULE * settings.max_rules), is_sure)
    if min(len(train), len(test)) < MIN_AUCTIONS:
        return None
    table = learn_table(train, current, settings, 1.0 if reaction is None or is_sure else reaction)
    shock = None if has_fallen else unseen_shock(test.auctions, problem.auctions)
    evaluation, result = backtest_table(table, test, current, settings, shock)
    if current and not hides_values(problem) and _is_held_back(table, current, result, settings.max_change):
        # One step may gain too little to be seen, or to pass a floor that may be unlogged.
        # So the table that it leads to is judged.
        _, goal = backtest_table(learn_table(train, None, settings), test, current, settings, shock)
        if goal.verdict == "adopt":
            return Candidate(table, goal, None, is_judged_by_goal=True)
    return Candidate(table, result, _hoped_for(evaluation, result.decision))


def _is_held_back(table: RuleTable, current: RuleTable, result: Backtest, max_change: float) -> bool:
    """Return whether a table shows no clear gain, and some of its floors have gone as far as they may."""
    moves = (abs(change.after / change.before - 1) for change in changes(current, table) if change.before)
    is_unproven = result.reason in (NO_GAIN.code, NOT_ENOUGH_DATA.code, UNLOGGED_FLOOR)
    return is_unproven and max(moves, default=0.0) > 0.8 * max_change


def menu_of(settings: Settings) -> Menu:
    """Return the prices that the job may publish, whatever its range."""
    return Menu(Limits(), settings.price_step or PRICE_STEP, settings.price_ladder)


def times(table: RuleTable, factor: float, settings: Settings) -> RuleTable:
    """Return a table with each floor multiplied, at the allowed price that moves it no further than that."""
    menu = menu_of(settings)
    floors = [
        menu.lowest_from(floor * factor, floor) if factor < 1 else max(float(menu.near([floor * factor])[-1]), floor)
        for floor in table.floors
    ]
    return table.changed(floors=floors).with_catch_all()


def towards_limits(table: RuleTable, settings: Settings) -> RuleTable:
    """Return a table that meets every minimum at once, and has taken a step towards every maximum."""
    seller = for_tables(settings.seller)
    menu = menu_of(settings)
    bound = within_terms(table.with_catch_all(), seller)
    before = table.predict(bound.own_contexts).tolist()
    floors = []
    for old, new in zip(before, bound.floors, strict=True):
        if new < old:
            one_step = menu.lowest_from(old * (1 - settings.max_change), old)
            new = max(float(menu.near([new])[-1]), one_step if one_step < old else 0.0)
        elif new > old:
            new = min(menu.lowest_from(new, math.inf), max([new, *(settings.price_ladder or [math.inf])]))
        floors.append(new)
    return table if floors == before else bound.changed(floors=floors).with_catch_all()


def for_tables(seller: Seller) -> Seller:
    """Return the terms of the job's tables, in which no floor lies under the unsold value. Only the control does."""
    least = min(max(seller.limits.lowest, seller.fallback.unsold_value or 0.0), seller.limits.highest)
    return replace(seller, limits=replace(seller.limits, min_floor=least or None))


def with_allowed_features(problem: Problem, current: RuleTable | None, settings: Settings) -> Problem:
    """Return the problem with the features that the job's rules may name."""
    if settings.fields is not None:  # no column can then leak the outcome unless the user asked for it
        return problem.waiving(POSSIBLE_LEAK)
    return problem.with_features(publishable(problem, current, settings))


def learn_table(train: Problem, current: RuleTable | None, settings: Settings, reaction: float = 1.0) -> RuleTable:
    """Fit a table within ``max_change`` of the current one."""
    step(f"Learning floors from {len(train):,} auctions")
    estimator = RuleReserve(
        fields=settings.fields and sorted(settings.fields, key=fold),
        max_rules=settings.max_rules,
        current=table_policy(current or RuleTable.constant(0.0)),
        max_change=settings.max_change if current else None,
        price_step=settings.price_step,
        price_ladder=settings.price_ladder,
        half_life=settings.half_life,
    )
    place = destination(settings)
    place.check_log(train)
    policy = learn_policy(replace(train, seller=for_tables(train.seller)), estimator, place, reaction)
    return as_rules(policy, "The nightly job").main


def backtest_table(
    table: RuleTable, test: Problem, current: RuleTable | None, settings: Settings, shock: Shock | None = None
) -> tuple[Evaluation, Backtest]:
    """Score a table against the floors in force, and give the verdict on it."""
    baseline = table_policy(current or RuleTable.constant(0.0))
    is_logged = current is None or np.allclose(priced_by(current, test).floors, test.auctions.floors)
    setup = Setup(
        against=None if is_logged else baseline,
        free=_control_slice(test, baseline),
        shock=shock,
        no_other_floors=settings.no_other_floors,
    )
    evaluation = evaluate(table_policy(table), test, setup)
    return evaluation, judge(evaluation, _TEMPLATES)


def _split(problem: Problem, most: int, bidders_adjust: bool) -> tuple[Problem, Problem]:
    """Return the auctions to learn from, and the later ones to score on."""
    timestamps = problem.auctions.timestamps
    third = int(timestamps[-1] - timestamps[0]) // 3
    free = floor_free(problem)

    def some(rows: Mask, most: int) -> Problem:
        return problem.take(thinned(problem, rows & free, most) | thinned(problem, rows & ~free, most))

    if not hides_values(problem):
        held = timestamps > timestamps[-1] - min(third, DAY)
        return some(~held, most), problem.take(held)
    held = timestamps > timestamps[-1] - third
    if bidders_adjust or free.sum() < _ENOUGH_FREE:
        return some(~held, most), some(held, _MOST_SCORED)
    # Shaded bids are easiest to read where no floor bends them, unless bidders are known to bend them as theory says.
    if (free & held).sum() < MIN_AUCTIONS * 5:  # the control is small, and earlier days had no floors
        held = Draw.NIGHTLY_HOLD_OUT.of(problem.auctions.keys) < 1 / 3
    return some(free & ~held, most), some(free & held, _MOST_SCORED)


def _control_slice(test: Problem, baseline: Policy) -> FreeSlice | None:
    """Return the control as the floor-free slice, if it is large enough and the other auctions hide their low bids."""
    control = test.auctions.in_arms(CONTROL)
    if test.floor is None or control.sum() < MIN_AUCTIONS or not hides_low_bids(test.top, test.second, test.floor):
        return None
    return FreeSlice.given(control.mean(), baseline)


def _hoped_for(evaluation: Evaluation, decision: Decision) -> float | None:
    """Return the lift that a live test might confirm. A table that a finding rules out has none."""
    lift = evaluation.believed.estimate.lift
    if decision.verdict == "experiment":
        return lift
    is_only_unproven = decision.reason in (NO_GAIN.code, NOT_ENOUGH_DATA.code)
    return lift if is_only_unproven and evaluation.scenarios.guide is evaluation.scenarios.inferred else None


class Forecaster:
    """What tables would earn under the two scenarios, judged on the auctions that ran with no floor."""

    def __init__(self, problem: Problem, adjusting: Scenario) -> None:
        self._problem = problem
        self._adjusting = adjusting

    @classmethod
    def of(cls, problem: Problem) -> Forecaster | None:
        """Return None if bidders do not shade their bids, or too few auctions had no floor."""
        free = floor_free(problem)
        sample = problem.take(thinned(problem, free, _MOST_FORECAST))
        adjusting = scenarios_of(sample).inferred
        return cls(sample, adjusting) if adjusting and free.sum() >= MIN_AUCTIONS else None

    def expected(self, table: RuleTable | None) -> ExpectedLift:
        """Return a table's lift over no floor."""
        problem = self._problem
        floors = priced_by(table or RuleTable.constant(0.0), problem)
        paired = PairedReplay(Replay.of(problem), [floors], for_all(np.zeros(len(problem))))
        base = paired.pairs.baseline.sum() or math.inf
        ignore, adjust = (case.pairs.earned - case.pairs.baseline for case in (paired, self._adjusting.adapted(paired)))
        return ExpectedLift(
            ignore=ignore.sum() / base,
            adjust=adjust.sum() / base,
            error=max(ignore.std(), adjust.std()) * math.sqrt(len(ignore)) / base,
        )
