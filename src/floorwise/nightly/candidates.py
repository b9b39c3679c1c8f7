"""Learning the next table, and saying what to expect of a table."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.auction.strategies import Strategy
from floorwise.backtesting.evaluation import Evaluation, EvaluationOptions, evaluate
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.steps import advice_of, judge
from floorwise.backtesting.verdict import NO_GAIN, NOT_ENOUGH_DATA, Decision
from floorwise.bidders.automatic.steering import with_prices_times
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.bidders.registry import hides_values, scenarios_of
from floorwise.bidders.scenario import Scenario
from floorwise.checks.sensitivity.unlogged_floor import SUPPOSED_FLOOR, UNLOGGED_FLOOR
from floorwise.core.arrays import Mask
from floorwise.core.columns import fold
from floorwise.core.dates import DAY
from floorwise.core.draws import Draw
from floorwise.core.findings import Finding
from floorwise.core.progress import step
from floorwise.learn.learning import learn_policy
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.nightly.ledger import ExpectedLift
from floorwise.nightly.limits import destination, for_tables
from floorwise.nightly.settings import JOB_NAME, Settings
from floorwise.nightly.window import floor_free, latest, thinned
from floorwise.policy.changes import changes
from floorwise.policy.policy import Policy, as_rules, table_policy
from floorwise.policy.rules import RuleTable
from floorwise.read.columns.features import POSSIBLE_LEAK
from floorwise.read.log import AuctionLog
from floorwise.replay.comparison import FreeSlice
from floorwise.replay.paired import MIN_AUCTIONS, PairedReplay
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay, for_all
from floorwise.replay.shocks import Shock, unseen_shock

#: From this reaction up, bids made under floors are read as well as those of the control.
_FULL_REACTION = 0.85
_ENOUGH_FREE = 10 * MIN_AUCTIONS  # auctions with no floor, to learn from those alone
_MOST_LEARNED_FROM = 150_000  # auctions with floors, and as many without; more for a large table
_AUCTIONS_PER_RULE = 1500
_MOST_SCORED = 60_000  # of each kind, since inferring their values is slow
_MOST_FORECAST = 40_000
_ENOUGH_FREE_TO_SCORE = 5 * MIN_AUCTIONS
_NEARLY_A_FULL_STEP = 0.8  # of max_change
_UNPROVEN = (NO_GAIN.code, NOT_ENOUGH_DATA.code)  # the reasons for which floors may gain all the same
_HELD_OUT_PARTS = 3  # the last of so many parts of the window is held out
_SETTLING_SPAN = 3 * DAY  # on which floors are judged among campaigns, whose budgets are daily
_FIRST_PROBES = (0.5, 0.4, 0.3, 0.2)  # times the floors that would be best if bids stayed
_LATER_PROBES = (1.0, 0.5)  # times max_change
#: The findings whose usual remedy is an option that the job lacks.
_TEMPLATES = {
    UNLOGGED_FLOOR: SUPPOSED_FLOOR
    + " If one does, log it in the column that --floor names. If none runs but those in the logs and the live "
    "file, set no_other_floors = true. A column of prices paid, named by --paid, would settle it too."
}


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
    """A new table, and its backtest against the floors in force.

    Attributes
    ----------
    unproven_lift : float or None
        The lift that a live test might confirm, if any.
    is_judged_by_goal : bool
        Whether the backtest is that of the table that such steps lead to.
    """

    table: RuleTable
    result: Backtest
    unproven_lift: float | None
    is_judged_by_goal: bool = False


def faults_of(result: Backtest) -> list[Finding]:
    """Return what kept a backtest's log from being believed, for a further verdict on the same floors."""
    if not advice_of(result).blames_the_log:
        return []
    return [finding for finding in result.detail.findings if finding.allows == "keep"]


def learn_candidate(
    problem: Problem, current: RuleTable | None, settings: Settings, reaction: float | None, has_fallen: bool
) -> Candidate | None:
    """Fit a table within reach of the current one, and score it on the latest auctions. None if there are too few.

    ``reaction`` is how far bidders who shade their bids seem to adjust, if that has been measured. If prices have just
    fallen, the table need not survive their return: floors that followed them down lose little.
    """
    problem = with_allowed_features(problem, current, settings)
    is_sure = reaction is not None and reaction >= _FULL_REACTION
    most = max(_MOST_LEARNED_FROM, _AUCTIONS_PER_RULE * settings.max_rules)
    train, test = _split(problem, most, bidders_adjust=is_sure)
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
    return Candidate(table, result, _unproven_lift(evaluation, result.decision))


def _is_held_back(table: RuleTable, current: RuleTable, result: Backtest, max_change: float) -> bool:
    """Return whether a table shows no clear gain, and some of its floors have gone as far as they may."""
    moves = [abs(change.after / change.before - 1) for change in changes(current, table) if change.before]
    is_unproven = result.reason in (*_UNPROVEN, UNLOGGED_FLOOR)
    return is_unproven and max(moves, default=0.0) > _NEARLY_A_FULL_STEP * max_change


def _unproven_lift(evaluation: Evaluation, decision: Decision) -> float | None:
    """Return the lift that a live test might confirm. A table that a finding rules out has none."""
    lift = evaluation.believed.estimate.lift
    if decision.verdict == "experiment":
        return lift
    rests_on_inferred_values = evaluation.scenarios.guide is evaluation.scenarios.inferred
    return lift if decision.reason in _UNPROVEN and rests_on_inferred_values else None


def _split(problem: Problem, most: int, bidders_adjust: bool) -> tuple[Problem, Problem]:
    """Return about the ``most`` auctions to learn from, and the later ones to score on."""
    is_free = floor_free(problem)

    def sample(rows: Mask, size: int) -> Problem:
        """Thin the auctions with a floor and those without apart, so that a small control is kept whole."""
        return problem.take(thinned(problem, rows & is_free, size) | thinned(problem, rows & ~is_free, size))

    if not hides_values(problem):
        is_held = latest(problem, _HELD_OUT_PARTS, longest=DAY)
        return sample(~is_held, most), problem.take(is_held)

    is_held = latest(problem, _HELD_OUT_PARTS)
    if bidders_adjust or is_free.sum() < _ENOUGH_FREE:
        return sample(~is_held, most), sample(is_held, _MOST_SCORED)

    # Shaded bids are easiest to read where no floor bends them, unless bidders are known to bend them as theory says.
    if (is_free & is_held).sum() < _ENOUGH_FREE_TO_SCORE:  # the control is small, and earlier days had no floors
        is_held = Draw.NIGHTLY_HOLD_OUT.of(problem.auctions.keys) < 1 / _HELD_OUT_PARTS
    return sample(is_free & ~is_held, most), sample(is_free & is_held, _MOST_SCORED)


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
    problem = replace(train, seller=for_tables(train.seller))
    # Against last night's floors, each night would take most of what was left, and every choice would end as `most`.
    no_floors = table_policy(RuleTable.constant(0.0))
    policy = learn_policy(problem, estimator, place, reaction, choose=settings.choose, against=no_floors)
    return as_rules(policy, JOB_NAME).main


def backtest_table(
    table: RuleTable, test: Problem, current: RuleTable | None, settings: Settings, shock: Shock | None = None
) -> tuple[Evaluation, Backtest]:
    """Score a table against the floors in force, and give the verdict on it."""
    baseline = table_policy(current or RuleTable.constant(0.0))
    is_logged = current is None or np.allclose(priced_by(current, test).floors, test.auctions.floors)
    setup = EvaluationOptions(
        against=None if is_logged else baseline,
        free=_control_slice(test, baseline),
        shock=shock,
        no_other_floors=settings.no_other_floors,
    )
    evaluation = evaluate(table_policy(table), test, setup)
    return evaluation, judge(evaluation, _TEMPLATES)


def _control_slice(test: Problem, baseline: Policy) -> FreeSlice | None:
    """Return the control as the floor-free slice, if it is large enough and the other auctions hide their low bids."""
    control = test.auctions.in_arms(CONTROL)
    if test.floor is None or control.sum() < MIN_AUCTIONS or not hides_low_bids(test.top, test.second, test.floor):
        return None
    return FreeSlice.given(control.mean(), baseline)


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
        adjusted = self._adjusting.adapted(paired)
        ignore = paired.pairs.earned - paired.pairs.baseline
        adjust = adjusted.pairs.earned - adjusted.pairs.baseline
        return ExpectedLift(
            ignore=ignore.sum() / base,
            adjust=adjust.sum() / base,
            error=max(ignore.std(), adjust.std()) * math.sqrt(len(ignore)) / base,
        )


@dataclass(frozen=True)
class SettledCandidate:
    """A new table, its backtest, and its lift once campaigns have settled, with the low end of that."""

    table: RuleTable
    result: Backtest
    lift: float
    worst_lift: float


class SettledSearch:
    """New floors among campaigns. Each campaign of unknown strategy is taken at its worst."""

    def __init__(self, problem: Problem, current: RuleTable | None, settings: Settings) -> None:
        campaigns = problem.campaigns
        assert campaigns is not None
        self.unknown_share = float(np.mean(campaigns.strategy == Strategy.UNKNOWN)) if campaigns.may_react else 0.0
        self._current = current
        self._settings = settings
        problem = with_allowed_features(replace(problem, campaigns=campaigns.at_worst()), current, settings)
        is_held = latest(problem, parts=2, longest=_SETTLING_SPAN)
        self._train = problem.take(~is_held)
        self._test = problem.take(is_held)

    @cached_property
    def best(self) -> SettledCandidate | None:
        """The best floors within reach, or None if there are too few auctions."""
        if min(len(self._train), len(self._test)) < MIN_AUCTIONS:
            return None
        return self._score(learn_table(self._train, self._current, self._settings))

    def probes(self) -> Iterator[SettledCandidate]:
        """Yield steps towards the floors that would be best if bids stayed, the longest first."""
        bids_stay = replace(self._train, campaigns=None)
        if self._current is None:
            for multiple in _FIRST_PROBES:
                yield self._score(learn_table(with_prices_times(bids_stay, multiple), None, self._settings))
            return
        for share in _LATER_PROBES:
            shorter = self._settings.model_copy(update={"max_change": share * self._settings.max_change})
            yield self._score(learn_table(bids_stay, self._current, shorter))

    def _score(self, table: RuleTable) -> SettledCandidate:
        evaluation, result = backtest_table(table, self._test, self._current, self._settings)
        estimate = evaluation.believed.estimate
        if estimate.lift is None or estimate.interval is None:  # nothing was earned, so the worst is supposed
            return SettledCandidate(table, result, lift=-1.0, worst_lift=-1.0)
        return SettledCandidate(table, result, estimate.lift, estimate.interval[0])
