"""All that a night with logs of bids decides on.

Where bids do not depend on the floor, a backtest decides. Where bidders shade them, a table's worth lies between two
scenarios: that they ignore the floor, and that they fully adjust to it. One running estimate of their *reaction* says
where between the two, and live tests serve to sharpen that estimate.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.verdict import Decision
from floorwise.bidders.automatic.steering import uncensored_rows
from floorwise.bidders.registry import hides_values
from floorwise.core.dates import DAY, microseconds
from floorwise.core.errors import InputError
from floorwise.experiments.arms import ArmOptions
from floorwise.experiments.jobs import Reading, read_test
from floorwise.experiments.plan import Design, Plan, plan_test
from floorwise.experiments.units import PAGE
from floorwise.nightly.candidates import Candidate, Forecaster, SettledSearch, learn_candidate
from floorwise.nightly.estimates import Reaction, reaction_of
from floorwise.nightly.guards import SHORTEST_SPAN
from floorwise.nightly.level import LevelOutlook
from floorwise.nightly.machine import Result, Step
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory, Testing
from floorwise.policy.arms import CURRENT, as_arm, in_force
from floorwise.policy.policy import Policy, with_control
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.replay.paired import MIN_AUCTIONS, PairedReplay
from floorwise.replay.pricing import priced, priced_by
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Replay

_BETWEEN_STEPS = 20 * DAY // 24  # a day, with room for a job that runs late
_CONTROL_AUCTIONS = 2500  # a day. A larger control costs more than it teaches
_CONTROL_SHARES = (0.01, 0.05)  # the least and the most
_WINDOWS_IN_A_HALF_LIFE = 2  # of the ledger's evidence
_LEAST_RELATIVE_REVENUE = 0.01  # keeps a lift finite where the floors in force earn next to nothing


@dataclass(frozen=True)
class Tonight:
    """What the transitions know. Whatever is slow to work out waits until one of them asks.

    Attributes
    ----------
    window, since_jump : Problem
        The auctions that were read, and those of them since prices last jumped.
    jump : int or None
        When that was, if they did.
    running : list of RuleTable
        The live file's arms, without the control.
    memory : Memory
        With the window's days already in its ledger.
    forecaster : Forecaster or None
        If bidders shade their bids: what tables would earn in the two scenarios.
    outlook : LevelOutlook or None
        Tomorrow's price level, if the logs show one.
    has_report : bool
        Whether the ledger holds the ad server's revenue.
    has_followed_prices : bool
        Whether the floors have moved with the price level earlier tonight.
    """

    window: Problem
    since_jump: Problem
    jump: int | None
    running: list[RuleTable]
    memory: Memory
    settings: Settings
    forecaster: Forecaster | None = None
    outlook: LevelOutlook | None = None
    has_report: bool = False
    has_followed_prices: bool = False

    def after(self, step: Step) -> Tonight:
        """Return the night once a step has been taken."""
        has_followed = self.has_followed_prices or step.memory.levels != self.memory.levels
        return replace(self, running=step.tables, memory=step.memory, has_followed_prices=has_followed)

    # Time and traffic

    @property
    def now(self) -> int:
        """The time of the last auction."""
        return int(self.window.auctions.timestamps[-1])

    @property
    def today(self) -> int:
        """The day of the last auction."""
        return self.now // DAY

    @property
    def has_new_auctions(self) -> bool:
        """Whether the logs go on beyond what the last run saw."""
        seen_until = self.memory.logs.until
        return seen_until is None or self.now > seen_until

    @property
    def may_step(self) -> bool:
        """Whether a day has passed since the floors last took a step."""
        return self.now - (self.memory.record.changed_at or 0) >= _BETWEEN_STEPS

    @property
    def window_days(self) -> float:
        """How far back the job reads, and how long a live test may run."""
        return microseconds(self.settings.window) / DAY

    @property
    def half_life(self) -> float:
        """The age in days at which a day of the ledger counts half."""
        return _WINDOWS_IN_A_HALF_LIFE * self.window_days

    @property
    def daily_auctions(self) -> float:
        """The number of auctions in a day."""
        days = (self.now - self.window.auctions.timestamps[0]) / DAY
        return len(self.window) / self.window.sample_share / max(days, SHORTEST_SPAN)

    @property
    def control_share(self) -> float:
        """The share of traffic that runs with no floor."""
        by_traffic = float(np.clip(_CONTROL_AUCTIONS / self.daily_auctions, *_CONTROL_SHARES))
        return round(self.settings.explore or by_traffic, 2)

    # The floors

    @cached_property
    def current(self) -> RuleTable | None:
        """The floors in force."""
        return in_force(self.running)

    @property
    def test(self) -> Testing:
        """The state, for the rows that lead from a running test."""
        assert isinstance(self.memory.state, Testing)
        return self.memory.state

    @property
    def trial(self) -> RuleTable | None:
        """The arm that runs beside the floors in force."""
        return next((table for table in self.running if table is not self.current), None)

    def serving(
        self,
        table: RuleTable | None,
        why: str,
        memory: Memory,
        evidence: Result | None = None,
        decision: Decision | None = None,
    ) -> Step:
        """Return the step after which one table runs beside the control, or no floors at all."""
        tables = [] if table is None else [as_arm(table, CURRENT).changed(share=1 - self.control_share)]
        return Step(why, tables, memory, evidence, decision)

    def keeping(self, why: str, evidence: Result | None = None) -> Step:
        """Return the step that keeps the floors in force. With no evidence for them, they get no more traffic."""
        step = self.serving(self.current, why, self.memory, evidence)
        floored_share = sum(arm.share for arm in self.running)
        return replace(step, tables=[table.changed(share=min(table.share, floored_share)) for table in step.tables])

    def after_a_gain(self) -> Memory:
        """Return the memory once floors that gain have gone live."""
        return replace(self.memory, record=replace(self.memory.record, changed_at=self.now, has_gained=True))

    # The price level

    @property
    def expected_shift(self) -> float:
        """The logarithm of what the floors should be multiplied by, to suit tomorrow's prices."""
        if self.outlook is None:
            return 0.0
        return self.outlook.shift_from(self.memory.levels.of_floors or 0.0, self.settings.max_change)

    @property
    def shift(self) -> float:
        """As much of that as may happen tonight. A test keeps its floors, and a rise waits for the day's step."""
        if isinstance(self.memory.state, Testing) or not self.has_new_auctions:
            return 0.0
        if self.may_step or self.current is None:
            return self.expected_shift
        return min(self.expected_shift, 0.0)

    def at_new_level(self, memory: Memory) -> Memory:
        """Return a memory which notes that the floors are meant for the price level after that shift."""
        if self.outlook is None:
            return memory
        return replace(memory, levels=replace(memory.levels, of_floors=self._new_level))

    @property
    def _new_level(self) -> float:
        return (self.memory.levels.of_floors or 0.0) + self.shift

    @cached_property
    def recent(self) -> Problem:
        """The auctions to learn from: those since prices last jumped, at the level that the floors will meet."""
        outlook = self.outlook
        if outlook is None or not (self.shift or self.has_followed_prices or outlook.levels.moves):
            return self.since_jump
        return outlook.levels.taken_out(self.since_jump, self._new_level, outlook.offset)

    # How bidders react

    @cached_property
    def reaction(self) -> Reaction:
        """How far bidders who shade their bids have been seen to adjust to floors."""
        return reaction_of(self.memory.ledger, self.today, self.half_life)

    @property
    def is_among_campaigns(self) -> bool:
        """Whether bidders keep budgets or targets, and their bids show their values, so that a replay can settle."""
        return bool(self.since_jump.campaigns) and not hides_values(self.since_jump)

    def lift_over_current(self, table: RuleTable, reaction: float) -> float:
        """Return the forecast of a table's lift over the floors in force, at this reaction."""
        assert self.forecaster is not None
        new = 1 + self.forecaster.expected(table).at(reaction)
        old = 1 + self.forecaster.expected(self.current).at(reaction)
        return new / max(old, _LEAST_RELATIVE_REVENUE) - 1

    # What takes time to find out

    @cached_property
    def candidate(self) -> Candidate | None:
        """New floors and their backtest, or None if there are too few auctions."""
        reaction = self.reaction.likely if self.reaction.is_measured else None
        has_fallen = self.current is not None and self.recent.top.mean() < self.window.top.mean()
        return learn_candidate(self.recent, self.current, self.settings, reaction, has_fallen)

    @cached_property
    def settled(self) -> SettledSearch:
        """Among campaigns: new floors, and what they earn once budgets and targets have settled."""
        return SettledSearch(self.recent, self.current, self.settings)

    def plan_for(self, table: RuleTable, lift: float) -> Plan:
        """Plan a live test of a table that may have this lift."""
        design = Design(self.settings.max_loss, min(lift, 1.0), (), self.control_share)
        return plan_test(table, self.current, self.recent, design)

    @cached_property
    def test_log(self) -> Problem:
        """The auctions of the running test."""
        if self.recent.auctions.arm is None:
            raise InputError("missing-column", "The logs do not name the running test's arms. Set --arm.")
        return self.recent.take(self.recent.auctions.timestamps > self.test.since)

    @cached_property
    def reading(self) -> Reading:
        """The running test so far."""
        # Once the shares have changed, the plan no longer describes the log. Its own floors then stand in.
        has_outgrown_its_plan = self.test.is_resized and self.test_log.floor is not None
        plan = None if has_outgrown_its_plan else self.running
        naming = ArmOptions(plan, CONTROL, self.current.name if self.current else None, PAGE)
        return read_test(self.test_log, naming, in_detail=self.settings.report is not None)

    # For the ledger

    def over_replaced(self, day: Problem) -> tuple[float, float] | None:
        """Return the share of a day's revenue that the replaced table would not have earned, and its error."""
        replaced = self.memory.record.replaced
        if replaced is None or day.campaigns or self.has_report:
            return None
        if self.forecaster:
            low, likely, high = (self._forecast_over(replaced, reaction) for reaction in self.reaction)
            return likely, abs(high - low) / 2

        part = day.take(uncensored_rows(day, MIN_AUCTIONS // 4))
        arms = with_control(self.running, day.seller) or [replaced]
        ours = priced(Policy(method="rules", model=RulesModel(tables=arms)), part)
        pairs = PairedReplay(Replay.of(part), ours, [priced_by(replaced, part)]).pairs
        gains = (pairs.earned - pairs.baseline) / (pairs.earned.sum() or math.inf)
        return float(gains.sum()), float(gains.std() * math.sqrt(len(gains)))

    def _forecast_over(self, replaced: RuleTable, reaction: float) -> float:
        assert self.forecaster is not None
        lift = sum(table.share * self.forecaster.expected(table).at(reaction) for table in self.running)
        return 1 - (1 + self.forecaster.expected(replaced).at(reaction)) / (1 + lift)
