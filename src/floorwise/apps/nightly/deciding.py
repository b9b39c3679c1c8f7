"""One night's decision. It touches no file.

Where bids do not depend on the floor, a backtest decides. Where bidders shade them, a table's worth lies between two
scenarios, and one running estimate of the bidders' reaction says where. Tests serve only to sharpen that estimate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from floorwise.apps.nightly.ad_server import RevenueReport
from floorwise.apps.nightly.belief import Reaction, lift_between, lift_of_floors, reaction_of
from floorwise.apps.nightly.candidates import Forecast, learn_candidate
from floorwise.apps.nightly.ledger import updated
from floorwise.apps.nightly.settings import Settings
from floorwise.apps.nightly.store import Memory
from floorwise.apps.nightly.window import last_jump, with_floors
from floorwise.auction.auctions import CONTROL
from floorwise.core.columns import DAY
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP
from floorwise.core.spans import microseconds
from floorwise.decide.verdict import MIN_AUCTIONS, REASONS
from floorwise.evaluate.live.plan import Design, Plan, plan_test
from floorwise.evaluate.live.reading import Reading, read_test
from floorwise.learn.rules.curves import Menu
from floorwise.learn.training import expects_adjusting
from floorwise.pipeline.results import Backtest
from floorwise.policy.arms import CANDIDATE, CURRENT, as_arm, in_force
from floorwise.policy.rules import RuleTable
from floorwise.read.log import AuctionLog

_WORTH_A_CHANGE, _WORTH_A_TEST = 0.001, 0.005
_REST_DAYS = (7, 14, 28, 56)  # after each test lost in a row
_CONTROL_AUCTIONS = 2500  # a day; a larger control costs more than it teaches
_PROMISING = (
    "gain",
    "gain-if-bidders-adjust",
    "gain-if-bidders-ignore",
    "not-enough-data",
    "no-gain",
    "one-buyer",
    "one-price",
)


@dataclass(frozen=True)
class Move:
    """The tables that should run, what to remember, why, and the evidence: a backtest or a live test."""

    action: str
    why: str
    tables: list[RuleTable]
    memory: Memory
    evidence: Backtest | Reading | None = None
    reaction: Reaction | None = None


def next_move(
    log: AuctionLog, running: list[RuleTable], memory: Memory, settings: Settings, report: RevenueReport | None = None
) -> Move:
    """Choose what to do, given the window's auctions and the live file's tables."""
    night = _Night(log, running, memory, settings, report)
    return replace(night.decide(), reaction=night.reaction if night.is_measured else None)


class _Night:
    def __init__(
        self,
        log: AuctionLog,
        running: list[RuleTable],
        memory: Memory,
        settings: Settings,
        report: RevenueReport | None,
    ) -> None:
        self.running, self.settings, self.now, self.current = (
            running,
            settings,
            int(log.auctions.ticks[-1]),
            in_force(running),
        )
        self.trial = next(
            (each for each in running if each.name.startswith(CANDIDATE) and memory.test_since is not None), None
        )
        log = with_floors(log, self.current)
        self.jump, self.has_report = last_jump(log), report is not None
        self.log = log if self.jump is None else log.take(log.auctions.ticks > self.jump)
        self.has_fallen = self.current is not None and self.log.top.mean() < log.top.mean()
        self.daily = len(log) / log.sample_share / max((self.now - log.auctions.ticks[0]) / DAY, 1 / 24)
        self.window_days = microseconds(settings.window) / DAY
        self.forecast = Forecast.of(self.log, settings.limits)
        expected = {each.name: self.forecast.scenarios(each) for each in running} if self.forecast else {}
        self.memory = memory.model_copy(
            update={"ledger": updated(memory.ledger, log, settings.limits, report, expected)}
        )
        self.reaction = reaction_of(self.memory.ledger, self.now // DAY, 2 * self.window_days)
        self.is_measured = self.reaction.high - self.reaction.low < 1

    @property
    def explore(self) -> float:
        """The share of traffic with no floor."""
        return round(self.settings.explore or float(np.clip(_CONTROL_AUCTIONS / self.daily, 0.01, 0.05)), 2)

    def decide(self) -> Move:
        if retreat := self._retreat():
            return retreat
        has_jumped = self.jump is not None and self.jump > (self.memory.test_since or 0) - DAY // 2
        if self.trial is not None and not has_jumped:
            return self._follow_test(self.trial)
        found = self._try_new_floors()
        return (
            replace(found, action="end-test", why="Prices jumped during the test.")
            if self.trial and found.action == "keep"
            else found
        )

    def _try_new_floors(self) -> Move:
        reaction = self.reaction.likely if self.is_measured else None
        candidate = learn_candidate(self.log, self.current, self.settings, reaction, self.has_fallen)
        if candidate is None:
            return self._steady("keep", REASONS["not-enough-data"], self.current)
        table, result = candidate.table, candidate.result
        if result.verdict == "adopt":
            return self._steady("publish", "New floors gain on held-out auctions.", table, result)
        hoped = (
            result.lift_if_bidders_adjust
            if expects_adjusting(self.log)
            else result.lift
            if result.verdict == "experiment"
            else None
        )
        if result.reason not in _PROMISING or hoped is None:
            return self._steady("keep", result.why, self.current, result)
        if self.forecast and self.is_measured:
            # The backtest judges full adjustment on auctions that the table has not seen. The forecast takes off the
            # rest.
            least, likely = (hoped + self._edge(table, each) - self._edge(table, 1.0) for each in self.reaction[:2])
            if likely > _WORTH_A_CHANGE and (self._floors_pay(table) if self.current else least > 0):
                why = "New floors gain on held-out auctions, given how bidders have been seen to react."
                return self._steady("publish", why, table, result)
            hoped = likely
        if hoped < _WORTH_A_TEST:
            return self._steady("keep", REASONS["no-gain"], self.current, result)
        if self.now < (self.memory.rest_until or self.now):
            return self._steady("keep", "The last live test lost, so the next one waits.", self.current, result)
        return self._start_test(table, result, hoped)

    def _edge(self, table: RuleTable, reaction: float) -> float:
        """Return a table's lift over the floors in force, at this reaction."""
        assert self.forecast is not None
        return (1 + self.forecast.scenarios(table).at(reaction)) / max(
            1 + self.forecast.scenarios(self.current).at(reaction), 0.01
        ) - 1

    def _floors_pay(self, table: RuleTable) -> bool:
        """Return whether, at the lowest plausible reaction, a table beats no floors and risks little."""
        assert self.forecast is not None
        edge = self._edge(table, self.reaction.low)
        return edge > 0 or (self.forecast.scenarios(table).at(self.reaction.low) > 0 and edge > -self.settings.max_loss)

    def _start_test(self, table: RuleTable, result: Backtest, hoped: float) -> Move:
        if self.log.auctions.arm is None and self.running:
            raise InputError("missing-column", "These floors need live tests. Name the arms' column: [log] arm.")
        try:
            design = Design(self.settings.max_loss, min(hoped, 1.0), (), self.settings.limits, self.explore)
            plan = plan_test(table, self.current, self.log, design)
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
        return Move(
            "start-test",
            result.why if result.verdict == "experiment" else REASONS["gain-if-bidders-adjust"],
            plan.tables,
            memory,
            result,
        )

    def _auctions_needed(self, plan: Plan, table: RuleTable) -> float:
        """Return what it takes to decide a test: directly, or sooner through what all its arms show of the reaction."""
        if self.forecast is None or self.current is None:
            return plan.auctions_needed
        shares, ends = [each.share for each in plan.arms], self.forecast.scenarios(table)
        pooled = ends.at(self.reaction.likely) ** 2 / (1 / (1 - shares[-1]) + 1 / shares[-1])
        direct = plan.lift**2 / (1 / shares[0] + 1 / shares[1])
        return plan.auctions_needed * min(direct / (pooled or direct), 1.0)

    def _follow_test(self, trial: RuleTable) -> Move:
        since = self.memory.test_since
        assert since is not None
        if self.log.auctions.arm is None:
            raise InputError("missing-column", "The logs do not name the running test's arms. Set [log] arm.")
        log, is_over = (
            self.log.take(self.log.auctions.ticks > since),
            (self.now - since) / DAY >= self.window_days - 0.5,
        )
        if min(log.auctions.in_arms(name).sum() for name in (trial.name, CONTROL)) < MIN_AUCTIONS:
            why = "The logs show too few auctions in the test's arms. Check that the live file is being served."
            return (
                self._steady("end-test", why, self.current) if is_over else Move("wait", why, self.running, self.memory)
            )
        plan = None if self.memory.test_resized and log.floor is not None else self.running
        reading = read_test(
            log,
            plan,
            CONTROL,
            self.current.name if self.current else None,
            in_detail=self.settings.report is not None,
            limits=self.settings.limits,
        )
        if reading.reason == "split-mismatch" and not self.memory.test_resized:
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
            return Move("wait", REASONS["undecided"], self.running, self.memory, reading)
        tables = [trial.changed(share=share), *([self.current.changed(share=2 * room - share)] if self.current else [])]
        why = "The test can lose less than was feared, so its arm gets more traffic."
        return Move("wait", why, tables, self.memory.model_copy(update={"test_resized": True}), reading)

    def _trial_interval(self, trial: RuleTable) -> tuple[float, float]:
        """Return the range of the trial's lift over the floors in force.

        As measured, narrowed by the known reaction.
        """
        base = self.current.name if self.current else CONTROL
        low, high = lift_between(self.memory.ledger, (trial.name, base), self.now // DAY, 2 * self.window_days).interval
        if self.forecast is None or not self.is_measured or high < 0:
            return low, high
        ends = [self._edge(trial, each) for each in (self.reaction.low, self.reaction.high)]
        return max(low, min(ends)), high if low > 0 else min(high, max(ends)) if self.reaction.high < 1 else high

    def _retreat(self) -> Move | None:
        """Move down floors that earn less than the control, whatever a model of the bidders says of them."""
        settings, today = self.settings, self.now // DAY
        if self.current is None or not (self.has_report or self.log.need_mechanism().given_values):
            return None
        if (
            lift_of_floors(self.memory.ledger, self.memory.stepped_down or 0, today, 2 * self.window_days).interval[1]
            >= 0
        ):
            return None
        menu, fallback = (
            Menu(settings.limits, settings.price_step or PRICE_STEP, settings.price_ladder),
            settings.unsold_value or 0,
        )
        floors = [
            menu.lowest_from(max(floor * (1 - settings.max_change), fallback), floor) for floor in self.current.floors
        ]
        if floors == self.current.floors:
            return None
        why = "The floors earn less than the control, so they step down."
        return self._steady(
            "publish", why, self.current.changed(floors=floors), rest_until=self.now + DAY, stepped_down=today
        )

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
            share = min(share, sum(each.share for each in self.running))
        tables = [] if table is None else [as_arm(table, CURRENT).changed(share=share)]
        return Move(action, why, tables, self.memory.model_copy(update={"test_since": None, **notes}), evidence)
