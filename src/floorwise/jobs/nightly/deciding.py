"""One night's decision. It touches no file."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.arrays import Mask, uniform
from floorwise.core.columns import DAY
from floorwise.core.errors import InputError
from floorwise.core.progress import step
from floorwise.core.spans import microseconds
from floorwise.deploy.targets import TARGETS
from floorwise.evidence.experiment.plan import Design, plan_test
from floorwise.evidence.experiment.reading import Reading, read_test
from floorwise.evidence.floors import priced_by
from floorwise.evidence.result import Backtest
from floorwise.evidence.scoring import Setup, score
from floorwise.evidence.shocks import unseen_shock
from floorwise.evidence.slices import Slice
from floorwise.evidence.verdict import MIN_AUCTIONS, REASONS
from floorwise.infer.hidden_bids import hides_low_bids
from floorwise.infer.training import to_learn_from
from floorwise.jobs.nightly.settings import Settings
from floorwise.jobs.nightly.store import Memory
from floorwise.jobs.tables import Destination
from floorwise.learn.rules.curves import Menu
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.logs.log import AuctionLog
from floorwise.policies.arms import CANDIDATE, CURRENT, as_arm, in_force
from floorwise.policies.policy import as_rules, table_policy
from floorwise.policies.prices import PRICE_STEP
from floorwise.policies.rules import RuleTable

_JUMP = math.log(1.3)  # a larger move in prices from one day to the next makes earlier days useless
_WORTH_A_TEST = 0.005
_REST_DAYS = (7, 14, 28, 56)  # after each test lost in a row


@dataclass(frozen=True)
class Decision:
    """The tables that should run, what to remember, why, and the evidence: a backtest or a live test."""

    action: str
    why: str
    tables: list[RuleTable]
    memory: Memory
    evidence: Backtest | Reading | None = None


def destination(settings: Settings) -> Destination:
    """Return where the job's tables go."""
    return Destination(TARGETS[settings.target], settings.field_map, settings.custom_fields or ())


def decide(log: AuctionLog, running: list[RuleTable], memory: Memory, settings: Settings) -> Decision:
    """Choose the next step, given the window's auctions and the live file's tables."""
    return _Night(log, running, memory, settings).decide()


class _Night:
    def __init__(self, log: AuctionLog, running: list[RuleTable], memory: Memory, settings: Settings) -> None:
        self.running, self.memory, self.settings, self.now = running, memory, settings, int(log.auctions.ticks[-1])
        on_trial = [each for each in running if each.name.startswith(CANDIDATE) and memory.test_since is not None]
        self.trial, self.current = next(iter(on_trial), None), in_force(running)
        if log.floor is None and self.current is not None:
            floors = np.where(log.auctions.in_arms(CONTROL, NOT_FLOORED), 0.0, priced_by(self.current, log).floors)
            log = (
                log.holder()(replace(log.auctions, floor=floors))
                if hides_low_bids(log.top, log.second, floors)
                else log
            )
        self.jump = _last_jump(log, _floor_free(log))
        self.log = log if self.jump is None else log.take(log.auctions.ticks > self.jump)
        # Should a fall of prices not last, floors that followed it down lose little.
        self.has_fallen = self.current is not None and self.log.top.mean() < log.top.mean()

    def decide(self) -> Decision:
        if self.log.need_mechanism().once_adjusted and (retreat := self._retreat()):
            return retreat
        if self.trial is not None:
            return self._follow_test()
        candidate, result = self._backtested()
        if candidate is None or result is None:
            return self._steady("keep", REASONS["not-enough-data"], self.current)
        if result.verdict == "adopt":
            return self._steady("publish", "New floors gain on held-out auctions.", candidate, result)
        promising = result.reason in ("gain-if-bidders-adjust", "gain-if-bidders-ignore", "not-enough-data", "no-gain")
        if not promising or (result.lift_if_bidders_adjust or 0.0) < _WORTH_A_TEST:
            why = REASONS["no-gain"] if promising and result.verdict == "experiment" else result.why
            return self._steady("keep", why, self.current, result)
        if self.now < (self.memory.rest_until or self.now):
            return self._steady("keep", "The last live test lost, so the next one waits.", self.current, result)
        if self.log.auctions.arm is None and self.running:
            raise InputError("missing-column", "First-price floors need live tests. Name the arms' column: [log] arm.")
        most = self.settings
        try:
            plan = plan_test(
                candidate, self.current, self.log, Design(most.max_loss, _WORTH_A_TEST, (), most.limits, most.explore)
            )
        except InputError as error:
            return self._steady("keep", f"New floors need a live test, and none fits. {error}", self.current, result)
        memory = self.memory.model_copy(update={"test_since": self.now})
        return Decision("start-test", REASONS["gain-if-bidders-adjust"], plan.tables, memory, result)

    def _steady(
        self,
        action: str,
        why: str,
        table: RuleTable | None,
        evidence: Backtest | Reading | None = None,
        **notes: object,
    ) -> Decision:
        """Run one table beside the exploring slice, or no floors at all."""
        share = 1 - round(self.settings.explore, 2)
        if table is self.current and self.trial is None:  # with no evidence, floors get no more traffic than they had
            share = min(share, sum(each.share for each in self.running))
        tables = [] if table is None else [as_arm(table, CURRENT).changed(share=share)]
        return Decision(action, why, tables, self.memory.model_copy(update={"test_since": None, **notes}), evidence)

    def _follow_test(self) -> Decision:
        assert self.trial is not None and self.memory.test_since is not None
        if self.jump is not None and self.jump > self.memory.test_since - DAY // 2:
            night = _Night(
                self.log, [each for each in self.running if each is not self.trial], self.memory, self.settings
            )
            found = night.decide()
            return (
                found
                if found.action != "keep"
                else self._steady("end-test", "Prices jumped during the test.", self.current)
            )
        if self.log.auctions.arm is None:
            raise InputError("missing-column", "The logs do not name the running test's arms. Set [log] arm.")
        log = self.log.take(self.log.auctions.ticks > self.memory.test_since)
        is_over = self.now - self.memory.test_since >= microseconds(self.settings.window) - DAY // 2
        if min(log.auctions.in_arms(self.trial.name).sum(), log.auctions.in_arms(CONTROL).sum()) < MIN_AUCTIONS:
            why = "The logs show too few auctions in the test's arms. Check that the live file is being served."
            return (
                self._steady("end-test", why, self.current)
                if is_over
                else Decision("wait", why, self.running, self.memory)
            )
        reading = read_test(
            log, self.running, CONTROL, in_detail=self.settings.report is not None, limits=self.settings.limits
        )
        arm = reading.arm(self.trial.name)
        low, high = (arm.lift_over_current_interval if self.current else arm.lift_interval) or (-1.0, 1.0)
        if reading.reason == "split-mismatch":
            return self._steady("end-test", REASONS[reading.reason], self.current, reading, rest_until=self.now + DAY)
        if low > 0:
            return self._steady("publish", "New floors won their live test.", self.trial, reading, lost_tests=0)
        if high < 0:
            lost = self.memory.lost_tests
            rest = {"lost_tests": lost + 1, "rest_until": self.now + _REST_DAYS[min(lost, len(_REST_DAYS) - 1)] * DAY}
            return self._steady("end-test", "New floors lost their live test.", self.current, reading, **rest)
        if is_over:
            return self._steady(
                "end-test", "The live test ran for a whole window with no winner.", self.current, reading
            )
        return Decision("wait", REASONS["undecided"], self.running, self.memory, reading)

    def _retreat(self) -> Decision | None:
        """Step down floors that earn less than the exploring slice, whatever a model of the bidders says of them."""
        if self.current is None:
            return None
        own, control = self.log.auctions.in_arms(self.current.name), self.log.auctions.in_arms(CONTROL)
        if min(own.sum(), control.sum()) < MIN_AUCTIONS:
            return None
        log = self.log.take(
            _thinned(self.log, own, 100_000) | (control & (self.log.auctions.ticks >= self.log.auctions.ticks[own][0]))
        )
        reading = read_test(log, control=CONTROL, in_detail=False, limits=self.settings.limits)
        if (reading.arm(self.current.name).lift_interval or (0.0, 0.0))[1] >= 0:
            return None
        settings = self.settings
        menu = Menu(settings.limits, settings.price_step or PRICE_STEP, settings.price_ladder)
        floors = [menu.lowest_from(floor * (1 - settings.max_change), floor) for floor in self.current.floors]
        if floors == self.current.floors:
            return None
        memory = {"rest_until": self.now + DAY}
        why = "The floors earn less than the exploring slice, so they step down."
        return self._steady("publish", why, self.current.changed(floors=floors), reading, **memory)

    def _backtested(self) -> tuple[RuleTable | None, Backtest | None]:
        """Fit a table within reach of the current one, and score it on the latest auctions."""
        log, settings, most = self.log, self.settings, max(150_000, 1500 * self.settings.max_rules)
        free, span = _floor_free(log), self.now - int(log.auctions.ticks[0])
        held = log.auctions.ticks > self.now - (
            span // 3 if log.need_mechanism().once_adjusted else min(span // 3, DAY)
        )
        # First-price bids are easiest to read where no floor bends them.
        used = (
            free
            if log.need_mechanism().once_adjusted and free.sum() >= 10 * MIN_AUCTIONS
            else np.ones(len(log), np.bool_)
        )
        train = log.take(_thinned(log, used & ~held & free, most) | _thinned(log, used & ~held & ~free, most))
        test = log.take(_thinned(log, used & held, 60_000 if log.need_mechanism().once_adjusted else len(log)))
        if min(len(train), len(test)) < MIN_AUCTIONS:
            return None, None
        step(f"Learning floors from {len(train):,} auctions")
        current, place = table_policy(self.current or RuleTable.constant(0.0)), destination(settings)
        names = RuleReserve().get_params().keys() & Settings.model_fields.keys()
        learner = RuleReserve(**{name: getattr(settings, name) for name in names}, current=current)
        learner.max_change = settings.max_change if self.current else None
        place.check(learner, log)
        policy = place.learn(learner, to_learn_from(train, settings.limits, place.bid_columns(train)))
        control, known = test.auctions.in_arms(CONTROL), None
        if (
            test.floor is not None
            and control.sum() >= MIN_AUCTIONS
            and hides_low_bids(test.top, test.second, test.floor)
        ):
            known = Slice.given(control.mean(), current)
        blocker = "possible-leak" if log.audit.warning("possible-leak") and settings.fields is None else None
        return as_rules(policy, "The nightly job").main, score(
            policy,
            test,
            Setup(
                against=current,
                blocker=blocker,
                free=known,
                shock=None if self.has_fallen else unseen_shock(test.auctions, log.auctions),
            ),
        )


def _floor_free(log: AuctionLog) -> Mask:
    """Mark the auctions that ran with no floor, and not merely under a rule of 0."""
    if log.floor is None:
        return np.ones(len(log), np.bool_)
    groups = [
        name for name in (log.auctions.arm.levels if log.auctions.arm else ()) if name.startswith((CURRENT, CANDIDATE))
    ]
    return (log.floor == 0) & ~log.auctions.in_arms(*groups)


def _thinned(log: AuctionLog, rows: Mask, most: int) -> Mask:
    return rows if rows.sum() <= most else rows & (uniform(log.auctions.keys, 81) < most / rows.sum())


def _last_jump(log: AuctionLog, free: Mask) -> int | None:
    """Return the latest time, in whole days back from the end, at which the level of top bids jumped."""
    age = (log.auctions.ticks[-1] - log.auctions.ticks) // DAY
    rows = free if np.bincount(age, free).min() >= MIN_AUCTIONS else np.ones(len(log), np.bool_)
    top, age = np.minimum(log.top[rows], np.quantile(log.top[rows], 0.99)), age[rows]
    counts = np.bincount(age)
    means = np.bincount(age, top) / np.maximum(counts, 1)
    for day in range(len(counts) - 1):
        pair = slice(day, day + 2)
        if counts[pair].min() >= MIN_AUCTIONS and means[pair].all():
            noise = top.std() / top.mean() * math.sqrt((1 / counts[pair]).sum())
            if abs(math.log(means[day] / means[day + 1])) > _JUMP + 3 * noise:
                return int(log.auctions.ticks[-1]) - (day + 1) * DAY
    return None
