"""One night's decision. It touches no file.

Where bids do not depend on the floor, a backtest decides. Where bidders shade them, a table's worth lies between two
scenarios, and one running estimate of the bidders' reaction says where. Tests serve only to sharpen that estimate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.backtesting.results import Backtest
from floorwise.backtesting.steps import advice_of
from floorwise.backtesting.verdict import NO_GAIN, NOT_ENOUGH_DATA, UNDECIDED
from floorwise.bidders.automatic.steering import unblinded
from floorwise.bidders.level.forecast import BREAK
from floorwise.bidders.registry import hides_values, scenarios_of
from floorwise.core.dates import DAY, microseconds
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.experiments.arms import ArmNaming
from floorwise.experiments.jobs import Reading, read_test
from floorwise.experiments.measuring import SPLIT_MISMATCH
from floorwise.experiments.plan import Design, Plan, plan_test
from floorwise.experiments.units import PAGE
from floorwise.nightly.ad_server import RevenueReport
from floorwise.nightly.belief import Reaction, lift_between, lift_of_floors, reaction_of
from floorwise.nightly.candidates import Forecaster, learn_candidate, publishable, times, towards_limits
from floorwise.nightly.ledger import Tonight, updated
from floorwise.nightly.level import LevelOutlook, outlook_of
from floorwise.nightly.reacting import choose_floors, with_learned_strategies
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory
from floorwise.nightly.window import last_jump, with_floors
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm, in_force
from floorwise.policy.policy import Policy, with_control
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.replay.logged_floors import logged_table
from floorwise.replay.paired import LEAST_LIFT, MIN_AUCTIONS, PairedReplay
from floorwise.replay.pricing import priced, priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay
from floorwise.totals.result import HistoryResult

NOTHING_NEW = "nothing-new"
_A_DAY = 20 * DAY // 24  # between two steps, with room for a job that runs late
_WORTH_A_TEST = 0.005  # a lift
_REST_DAYS = (7, 14, 28, 56)  # after each test lost in a row
_CONTROL_AUCTIONS = 2500  # a day; a larger control costs more than it teaches


@dataclass(frozen=True)
class Move:
    """The tables that should run, what to remember, why, and the evidence: a backtest or a live test."""

    action: str
    why: str
    tables: list[RuleTable]
    memory: Memory
    evidence: Backtest | HistoryResult | Reading | None = None
    reaction: Reaction | None = None


def next_move(
    problem: Problem, running: list[RuleTable], memory: Memory, settings: Settings, report: RevenueReport | None = None
) -> Move:
    """Choose what to do, given the recent auctions and the live file's tables.

    Days before the window fill the ledger.
    """
    problem = with_floors(problem, in_force(running))
    window = problem.take(problem.auctions.timestamps > problem.auctions.timestamps[-1] - microseconds(settings.window))
    window, memory = with_learned_strategies(window, memory)
    if not running and not memory.releases and (found := _floors_in_the_logs(window, settings)):
        running = [as_arm(found, CURRENT)]
    if memory.seen_until is None:
        memory = memory.model_copy(update={"replaced": in_force(running)})
    if running and memory.has_gained:  # that gain survived any floor that the logs lack, so these floors lie above it
        settings = settings.model_copy(update={"no_other_floors": True})
    jump = last_jump(window)
    recent = window if jump is None else window.take(window.auctions.timestamps > jump)
    forecaster = Forecaster.of(recent)
    night = _Night(window, recent, jump, running, memory, settings, forecaster, has_report=report is not None)
    expected = {table.name: forecaster.expected(table) for table in running} if forecaster else {}
    ledger = updated(
        memory.ledger, replace(problem, campaigns=window.campaigns), report, Tonight(expected, night.over_replaced)
    )
    outlook, memory = outlook_of(window, memory.model_copy(update={"ledger": ledger}), settings)
    night = replace(night, memory=memory)
    return replace(night.move(outlook), reaction=night.reaction if night.is_measured else None)


def nothing_new(problem: Problem, running: list[RuleTable], memory: Memory, report: RevenueReport | None) -> Move:
    """Leave the floors alone, since the last run saw all these auctions.

    Their logs or report may still have changed.
    """
    ledger = updated(memory.ledger, with_floors(problem, in_force(running)), report, Tonight({}, lambda _: None))
    why = "The logs have no auction that the last run did not see."
    return Move(NOTHING_NEW, why, running, memory.model_copy(update={"ledger": ledger}))


def _floors_in_the_logs(window: Problem, settings: Settings) -> RuleTable | None:
    """Return the table that most of the last day ran on. The arm of a test is no such table."""
    day = window.take(window.auctions.timestamps > window.auctions.timestamps[-1] - DAY)
    arms = day.auctions.arm.levels if day.auctions.arm else []
    in_a_test = day.auctions.in_arms(CONTROL, NOT_FLOORED, *(arm for arm in arms if arm.startswith(CANDIDATE)))
    if in_a_test.mean() >= 0.5 or not day.auctions.floors.any():
        return None
    return logged_table(window, publishable(window, None, settings) if settings.fields is None else settings.fields)


@dataclass(frozen=True)
class _Night:
    """All that a decision rests on.

    Attributes
    ----------
    window, recent : Problem
        The auctions that were read, and those of them since prices last jumped.
    jump : int or None
        When that was, if they did.
    running : list
        The live file's tables.
    memory : Memory
        With the window's days already in its ledger.
    """

    window: Problem
    recent: Problem
    jump: int | None
    running: list[RuleTable]
    memory: Memory
    settings: Settings
    forecaster: Forecaster | None
    has_report: bool

    @property
    def now(self) -> int:
        """The time of the last auction."""
        return int(self.window.auctions.timestamps[-1])

    @property
    def window_days(self) -> float:
        return microseconds(self.settings.window) / DAY

    @property
    def daily(self) -> float:
        """The number of auctions in a day."""
        days = max((self.now - self.window.auctions.timestamps[0]) / DAY, 1 / 24)
        return len(self.window) / self.window.sample_share / days

    @cached_property
    def current(self) -> RuleTable | None:
        """The floors in force."""
        return in_force(self.running)

    @property
    def trial(self) -> RuleTable | None:
        """The floors that the job is testing."""
        candidates = [table for table in self.running if table.name.startswith(CANDIDATE)]
        return candidates[0] if candidates and self.memory.test_since is not None else None

    @cached_property
    def reaction(self) -> Reaction:
        return reaction_of(self.memory.ledger, self.now // DAY, 2 * self.window_days)

    @property
    def is_measured(self) -> bool:
        """Whether the ledger has narrowed down the bidders' reaction at all."""
        return self.reaction.high - self.reaction.low < 1

    @property
    def explore(self) -> float:
        """The share of traffic with no floor."""
        return round(self.settings.explore or float(np.clip(_CONTROL_AUCTIONS / self.daily, 0.01, 0.05)), 2)

    def over_replaced(self, day: Problem) -> tuple[float, float] | None:
        """Return the share of a day's revenue that the replaced table would not have earned, and its error."""
        old = self.memory.replaced
        if old is None or day.campaigns or self.has_report:
            return None
        if self.forecaster:
            reaction = self.reaction
            lifts = [
                sum(table.share * self.forecaster.expected(table).at(end) for table in self.running) for end in reaction
            ]
            shares = [
                1 - (1 + self.forecaster.expected(old).at(end)) / (1 + lift)
                for end, lift in zip(reaction, lifts, strict=True)
            ]
            return shares[1], abs(shares[2] - shares[0]) / 2
        part = day.take(unblinded(day, MIN_AUCTIONS // 4))
        ours = priced(
            Policy(method="rules", model=RulesModel(tables=with_control(self.running, day.seller) or [old])), part
        )
        pairs = PairedReplay(Replay.of(part), ours, [priced_by(old, part)]).pairs
        gains = (pairs.earned - pairs.baseline) / (pairs.earned.sum() or math.inf)
        return float(gains.sum()), float(gains.std() * math.sqrt(len(gains)))

    def move(self, outlook: LevelOutlook | None) -> Move:
        """Bring the floors in force to tomorrow's price level and within the limits, and then look for better ones."""
        settings = self.settings
        current = self.current
        level = self.memory.floors_level or 0.0
        shift = outlook.move(level, settings.max_change) if outlook else 0.0
        is_outdated = self.trial is not None and (
            shift < -BREAK or towards_limits(self.trial, settings) is not self.trial
        )
        if is_outdated and current is None:
            return self._steady("end-test", "The floors on trial no longer suit the price level or your limits.", None)
        if is_outdated and current is not None:
            alone = [current.changed(share=1 - self.explore)]
            return replace(self, running=alone, memory=self.memory.model_copy(update={"test_since": None})).move(
                outlook
            )
        shift = shift if self.trial is None or self.jump else 0.0
        is_rested = self.now - (self.memory.changed_at or 0) >= _A_DAY
        shift = shift if is_rested or current is None else min(shift, 0.0)
        memory = self.memory.model_copy(update={"floors_level": level + shift}) if outlook else self.memory
        night = replace(self, memory=memory)
        if outlook and (shift or outlook.levels.moves):
            night = replace(night, recent=outlook.levels.taken_out(self.recent, level + shift, outlook.offset))
        if current is None:
            return night.decide()
        moved = times(current, math.exp(shift), settings) if shift else current
        bound = towards_limits(moved, settings if is_rested else settings.model_copy(update={"max_floor": None}))
        if bound is not moved and not shift:
            return night._steady("publish", "The floors move to meet your limits.", bound, changed_at=self.now)
        if not shift:
            rest = night._steady("keep", "The floors have taken a step within the last day.", current)
            return night.decide() if is_rested or self.trial else rest
        why = f"The price level is expected to change by {math.expm1(shift):+.0%}, and the floors follow it."
        if shift < 0 and is_rested and self.trial is None and not self.forecaster:
            step = replace(night, running=[as_arm(bound, CURRENT).changed(share=current.share)]).decide()
            if step.action == "publish":
                return replace(step, why=f"{why} {step.why}")
        return night._steady("publish", why, bound, changed_at=self.now if shift > 0 else memory.changed_at)

    def decide(self) -> Move:
        if self.recent.campaigns and not hides_values(self.recent):
            table, why, result, notes = choose_floors(self.recent, self.current, self.memory, self.settings)
            return self._steady("keep" if table is self.current else "publish", why, table, result, **notes)
        if retreat := self._retreat():
            return retreat
        has_jumped = self.jump is not None and self.jump > (self.memory.test_since or 0) - DAY // 2
        if self.trial is not None and not has_jumped:
            return self._follow_test(self.trial)
        move = self._try_new_floors()
        if self.trial and move.action == "keep":
            return replace(move, action="end-test", why="Prices jumped during the test.")
        return move

    def _try_new_floors(self) -> Move:
        reaction = self.reaction.likely if self.is_measured else None
        has_fallen = self.current is not None and self.recent.top.mean() < self.window.top.mean()
        candidate = learn_candidate(self.recent, self.current, self.settings, reaction, has_fallen)
        if candidate is None:
            return self._steady("keep", self._say(NOT_ENOUGH_DATA), self.current)
        table = candidate.table
        result = candidate.result
        hoped = candidate.hoped
        if candidate.is_judged_by_goal:
            why = "The floors take a step towards a table that gains on held-out auctions. The lift is that table's."
            return self._steady("publish", why, table, result)
        if result.verdict == "adopt":
            return self._steady("publish", "New floors gain on held-out auctions.", table, result)
        if hoped is None:
            return self._steady("keep", result.why, self.current, result)
        if self.forecaster and self.is_measured:
            # The backtest judges full adjustment on auctions that the table has not seen. The forecast takes off the
            # rest.
            least, likely = (hoped + self._edge(table, bound) - self._edge(table, 1.0) for bound in self.reaction[:2])
            if likely > LEAST_LIFT and (self._floors_pay(table) if self.current else least > 0):
                why = "New floors gain on held-out auctions, given how bidders have been seen to react."
                return self._steady("publish", why, table, result)
            hoped = likely
        if hoped < _WORTH_A_TEST:
            return self._steady("keep", self._say(NO_GAIN), self.current, result)
        if self.now < (self.memory.rest_until or self.now):
            return self._steady("keep", "The last live test lost, so the next one waits.", self.current, result)
        return self._start_test(table, result, hoped)

    def _edge(self, table: RuleTable, reaction: float) -> float:
        """Return a table's lift over the floors in force, at this reaction."""
        assert self.forecaster is not None
        new = 1 + self.forecaster.expected(table).at(reaction)
        old = 1 + self.forecaster.expected(self.current).at(reaction)
        return new / max(old, 0.01) - 1

    def _say(self, reason: Finding) -> str:
        return reason.notice(self.window.words).message

    def _floors_pay(self, table: RuleTable) -> bool:
        """Return whether, at the lowest plausible reaction, a table beats no floors and risks little."""
        assert self.forecaster is not None
        edge = self._edge(table, self.reaction.low)
        return edge > 0 or (
            self.forecaster.expected(table).at(self.reaction.low) > 0 and edge > -self.settings.max_loss
        )

    def _start_test(self, table: RuleTable, result: Backtest, hoped: float) -> Move:
        if self.recent.auctions.arm is None and self.running:
            raise InputError("missing-column", "These floors need live tests. Name the arms' column: [log] arm.")
        try:
            design = Design(self.settings.max_loss, min(hoped, 1.0), (), self.explore)
            plan = plan_test(table, self.current, self.recent, design)
        except InputError as error:
            return self._steady("keep", f"New floors need a live test, and none fits. {error}", self.current, result)
        needed = self._auctions_needed(plan, table)
        if needed > self.daily * self.window_days:
            why = (
                f"New floors may gain {hoped:.1%}, but a live test could not show that within the window. It would "
                f"take about "
                f"{needed / self.window_days:,.0f} auctions a day. Raise max_loss or window."
            )
            return self._steady("keep", why, self.current, result)
        memory = self.memory.model_copy(update={"test_since": self.now, "test_resized": False})
        why = result.why
        if result.verdict != "experiment":
            why = self._say(scenarios_of(self.recent).guide.if_gain_is_only_here)
        return Move("start-test", why, plan.tables, memory, result)

    def _auctions_needed(self, plan: Plan, table: RuleTable) -> float:
        """Return what it takes to decide a test: directly, or sooner through what all its arms show of the reaction."""
        if self.forecaster is None or self.current is None:
            return plan.auctions_needed or 0
        shares = [arm.share for arm in plan.arms]
        ends = self.forecaster.expected(table)
        pooled = ends.at(self.reaction.likely) ** 2 / (1 / (1 - shares[-1]) + 1 / shares[-1])
        direct = plan.lift**2 / (1 / shares[0] + 1 / shares[1])
        return (plan.auctions_needed or 0) * min(direct / (pooled or direct), 1.0)

    def _follow_test(self, trial: RuleTable) -> Move:
        since = self.memory.test_since
        assert since is not None
        if self.recent.auctions.arm is None:
            raise InputError("missing-column", "The logs do not name the running test's arms. Set [log] arm.")
        log = self.recent.take(self.recent.auctions.timestamps > since)
        is_over = (self.now - since) / DAY >= self.window_days - 0.5
        if min(log.auctions.in_arms(name).sum() for name in (trial.name, CONTROL)) < MIN_AUCTIONS:
            why = "The logs show too few auctions in the test's arms. Check that the live file is being served."
            return (
                self._steady("end-test", why, self.current) if is_over else Move("wait", why, self.running, self.memory)
            )
        plan = None if self.memory.test_resized and log.floor is not None else self.running
        naming = ArmNaming(plan, CONTROL, self.current.name if self.current else None, PAGE)
        reading = read_test(log, naming, in_detail=self.settings.report is not None)
        if advice_of(reading).is_for_a_fault and not (reading.reason == SPLIT_MISMATCH and self.memory.test_resized):
            return self._steady("end-test", reading.why, self.current, reading, rest_until=self.now + DAY)
        low, high = self._trial_interval(trial)
        if high < 0:
            lost = self.memory.lost_tests
            rest = {"lost_tests": lost + 1, "rest_until": self.now + _REST_DAYS[min(lost, len(_REST_DAYS) - 1)] * DAY}
            return self._steady("end-test", "New floors lost their live test.", self.current, reading, **rest)
        if low > 0:
            return self._steady("publish", "New floors won their live test.", trial, reading, lost_tests=0)
        if is_over:
            why = "The live test ran for a whole window with no winner. What it showed is kept."
            return self._steady("end-test", why, self.current, reading)
        room = 0.5 if self.current is None else (trial.share + self.current.share) / 2
        share = math.floor(100 * min(self.settings.max_loss / max(-low, 1e-9), room)) / 100
        if share < trial.share + 0.01:
            return Move("wait", self._say(UNDECIDED), self.running, self.memory, reading)
        tables = [trial.changed(share=share), *([self.current.changed(share=2 * room - share)] if self.current else [])]
        why = "The test can lose less than was feared, so its arm gets more traffic."
        return Move("wait", why, tables, self.memory.model_copy(update={"test_resized": True}), reading)

    def _trial_interval(self, trial: RuleTable) -> tuple[float, float]:
        """Return the range of the trial's lift over the floors in force.

        As measured, narrowed by the known reaction.
        """
        base = self.current.name if self.current else CONTROL
        low, high = lift_between(self.memory.ledger, (trial.name, base), self.now // DAY, 2 * self.window_days).interval
        if self.forecaster is None or not self.is_measured or high < 0:
            return low, high
        ends = [self._edge(trial, bound) for bound in (self.reaction.low, self.reaction.high)]
        if low <= 0 and self.reaction.high < 1:
            high = min(high, max(ends))
        return max(low, min(ends)), high

    def _retreat(self) -> Move | None:
        """Move down floors that earn less than the control, whatever a model of the bidders says of them."""
        settings = self.settings
        today = self.now // DAY
        if self.current is None or not (self.has_report or hides_values(self.recent)):
            return None
        lift = lift_of_floors(self.memory.ledger, self.memory.stepped_down or 0, today, 2 * self.window_days)
        if lift.interval[1] >= 0:
            return None
        lower = towards_limits(times(self.current, 1 - settings.max_change, settings), settings)
        if lower.floors == self.current.floors:
            return None
        why = "The floors earn less than the control, so they step down."
        return self._steady("publish", why, lower, rest_until=self.now + DAY, stepped_down=today, changed_at=self.now)

    def _steady(
        self,
        action: str,
        why: str,
        table: RuleTable | None,
        evidence: Backtest | Reading | None = None,
        **notes: object,
    ) -> Move:
        """Run one table beside the control, or no floors at all."""
        share = 1 - self.explore
        if table is self.current and self.trial is None:  # with no evidence, floors get no more traffic than they had
            share = min(share, sum(arm.share for arm in self.running))
        if evidence is not None and action == "publish":
            notes = {"changed_at": self.now, "has_gained": True, **notes}
        tables = [] if table is None else [as_arm(table, CURRENT).changed(share=share)]
        return Move(action, why, tables, self.memory.model_copy(update={"test_since": None, **notes}), evidence)
