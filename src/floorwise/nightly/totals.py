"""The transitions for a seller who has only daily totals, and what they decide on.

A report shows one point of each cell's curves a day. So floors are varied at random around the best guess.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.backtesting.evidence import Evidence
from floorwise.backtesting.verdict import VARIED_AT_RANDOM, Decision, decide
from floorwise.bidders.level.forecast import BREAK, LevelForecast
from floorwise.core.arrays import Floats, Mask
from floorwise.core.dates import DAY, microseconds
from floorwise.core.findings import Finding
from floorwise.core.prices import PriceMenu
from floorwise.core.words import Words, counted
from floorwise.nightly.ledger import Day, with_gaps
from floorwise.nightly.limits import for_tables
from floorwise.nightly.machine import Step
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory, Varying
from floorwise.policy.policy import within_terms
from floorwise.policy.rules import RuleTable
from floorwise.read.reports.report import Report
from floorwise.totals.choice import CellProblem, Pace, next_floors
from floorwise.totals.history import History
from floorwise.totals.projection import check_sell_rate, has_varied
from floorwise.totals.response import FittedCurves
from floorwise.totals.result import HistoryResult

_SETTLED_DAYS = 56  # after which a day of the ledger is no longer worked out again


def day_of_floors(now: int) -> int:
    """Return the first day that mostly runs on floors which go live now."""
    return (now + DAY // 2) // DAY


def scheduled(memory: Memory, now: int) -> Memory:
    """Return the memory with a note that the live release runs from now on."""
    releases = memory.releases
    schedule = releases.schedule | {day_of_floors(now): releases.stack[-1]}
    return replace(memory, releases=replace(releases, schedule=schedule))


@dataclass(frozen=True)
class ReportNight:
    """All that a decision rests on.

    Attributes
    ----------
    stated : History
        The report, with any floors that it or a dated file states.
    schedule : dict
        The floors that the job made live, from each day on.
    live : RuleTable or None
        Those that are live now.
    """

    report: Report
    stated: History
    schedule: Mapping[int, RuleTable]
    live: RuleTable | None
    memory: Memory
    settings: Settings
    now: int

    @cached_property
    def replaced(self) -> RuleTable:
        """The floors that ran before the job did."""
        if self.memory.record.replaced is not None:
            return self.memory.record.replaced
        return self.stated.table(self.stated.last_floors) if self.live is None or self._has_floors else self.live

    @property
    def _has_floors(self) -> bool:
        return self.report.floor is not None or self.settings.floor_history is not None

    @cached_property
    def planned(self) -> History:
        """The report, with the floors that should have run."""
        return self.stated.under({**({} if self._has_floors else {0: self.replaced}), **self.schedule})

    @cached_property
    def response(self) -> FittedCurves:
        half_life = microseconds(self.settings.half_life) / DAY
        if self.report.floor is not None:
            return FittedCurves.of(self.stated, half_life)
        return FittedCurves.of(self.planned, half_life).without_missed_changes(half_life)

    def after(self, step: Step) -> ReportNight:
        """Return the night once a step has been taken."""
        return replace(self, memory=step.memory)

    @property
    def cadence(self) -> int:
        """The days between two changes."""
        return max(microseconds(self.settings.cadence) // DAY, 1)

    @property
    def due(self) -> int:
        """The day from which the floors may change again."""
        return day_of_floors(self.memory.record.changed_at or 0) + self.cadence

    @property
    def has_new_day(self) -> bool:
        """Whether the report goes on beyond what the last run saw."""
        return bool(self.stated.days[-1] * DAY > (self.memory.logs.until or 0))

    @cached_property
    def forecast(self) -> LevelForecast:
        """What to expect of the price level."""
        return self.response.forecast(self.settings.calendar)

    @cached_property
    def level(self) -> float:
        """The mean price level of the days that the next floors run on."""
        today = day_of_floors(self.now)
        return float(np.mean([self.forecast.on(day) for day in range(today, today + self.cadence)]))

    @cached_property
    def choice(self) -> CellProblem:
        """What floors would earn on those days, and which are allowed."""
        settings = self.settings
        outlook = self.response.at(self.level, settings.unsold_value or 0.0)
        menu = PriceMenu(settings.price_step, settings.price_ladder)
        return CellProblem(self.response.history, outlook, settings.seller, menu)

    @cached_property
    def old_floors(self) -> Floats:
        """Each cell's floor before the job."""
        return self.replaced.predict(self.stated.cells)

    @cached_property
    def live_floors(self) -> Floats:
        """Each cell's floor now."""
        return self.old_floors if self.live is None else self.live.predict(self.stated.cells)

    @cached_property
    def guess(self) -> Floats | None:
        """Each cell's best floor, as far as is known."""
        state = self.memory.state
        assert isinstance(state, Varying)
        return None if state.guess is None else state.guess.predict(self.stated.cells)

    @property
    def meets_limits(self) -> bool:
        """Whether every live floor is within the seller's limits."""
        least, most = self.choice.bounds
        return bool(((least <= self.live_floors) & (self.live_floors <= most)).all())

    @cached_property
    def updated_memory(self) -> Memory:
        """The memory with the report's days in its ledger."""
        record = replace(self.memory.record, replaced=self.replaced)
        return replace(self.memory, record=record, ledger=self._ledger(self.old_floors, self.guess))

    @property
    def decision(self) -> Decision:
        """The verdict on varying the floors, which is ``keep`` if the report cannot be believed."""
        return decide(Evidence(self.report.findings, unproven=VARIED_AT_RANDOM), Words())

    def keeping(self, why: str, with_curves: bool = True) -> Step:
        """Return the step that leaves the floors as they are."""
        live = self.live_floors
        result = HistoryResult.of(self.report, self.choice, live, live, self.findings()) if with_curves else None
        return Step(why, [self.live] if self.live else [], self.updated_memory, result)

    @property
    def was_missed(self) -> Mask:
        """Mark the cells whose last day did not run on the floor that the job gave it."""
        is_ours = bool(self.schedule) and min(self.schedule) <= self.stated.days[-1]
        return is_ours & ~np.isclose(self.response.history.last_floors, self.planned.last_floors, atol=0.005)

    def findings(self) -> Iterator[Finding]:
        """Yield a finding if some changes were not made."""
        if len(missed := np.flatnonzero(self.was_missed)):
            yield Finding(
                "change-not-made",
                "On {day}, {cells} did not seem to run on the job's floor: {names}. Make those changes.",
                {
                    "day": np.datetime64(int(self.stated.days[-1]), "D"),
                    "cells": counted(len(missed), "cell"),
                    "names": "; ".join(np.array(self.stated.names)[missed[:5]]),
                },
            )

    def _ledger(self, old: Floats, guess: Floats | None) -> list[Day]:
        """Return what the floors earned over the old ones, by the curves as they are known tonight."""
        history = self.response.history
        known = {entry.day: entry for entry in self.memory.ledger}
        if not self.schedule or not has_varied(history):
            return self.memory.ledger
        outlook = self.response.hindcast(self.settings.unsold_value or 0.0)
        before = np.broadcast_to(old[:, None], history.floor.shape)
        gains, halves = outlook.gain(history.floor, before, history.requests)
        best = np.broadcast_to((old if guess is None else guess)[:, None], before.shape)
        forgone = np.maximum(outlook.gain(best, history.floor, history.requests)[0], 0.0)
        unfilled = 0.0 if history.fill is None else 1 - history.fill
        earned = (history.requests * (history.revenue + outlook.unsold * unfilled)).sum(axis=0) / 1000
        for at, day in enumerate(history.days.tolist()):
            is_settled = day in known and known[day].auctions and day < history.days[-1] - _SETTLED_DAYS
            if day >= min(self.schedule) and not is_settled:
                known[day] = Day(
                    day=day,
                    auctions=round(history.requests[:, at].sum()),
                    baseline=earned[at] - gains[at],
                    gain=gains[at],
                    error=0.0,
                    model_error=halves[at],  # all days rest on the same curves, so their errors add up
                    exploring_cost=known[day].exploring_cost if day in known else forgone[at],
                    source="report",
                    currency=self.report.currency,
                    arms=[],
                )
        return with_gaps(known, "The report lacks this day.")


def find_no_new_day(tonight: ReportNight) -> Step | None:
    """Leave the floors alone, if the last run saw all these days."""
    if tonight.has_new_day or not tonight.memory.record.changed_at or not tonight.meets_limits:
        return None
    return tonight.keeping("The report has no new day.", with_curves=False)


def wait_until_due(tonight: ReportNight) -> Step | None:
    """Keep the floors for as long as the cadence asks."""
    if day_of_floors(tonight.now) >= tonight.due or not tonight.meets_limits:
        return None
    return tonight.keeping(f"The next change is due on {np.datetime64(tonight.due, 'D')}.")


def vary_floors(tonight: ReportNight) -> Step:
    """Propose floors that lie at random around the best guess, once that has taken a step."""
    choice = tonight.choice
    history = choice.history
    live = tonight.live_floors
    rng = np.random.default_rng(day_of_floors(tonight.now))
    guess, floors = next_floors(choice, tonight.old_floors, tonight.guess, live, _pace(tonight), rng)

    is_behind = tonight.was_missed & (tonight.planned.last_floors == live)  # these wait until their change is made
    floors = np.where(is_behind, choice.allowed(live), floors)
    before = np.where(is_behind, history.last_floors, live)
    findings = [*tonight.findings(), *check_sell_rate(choice, floors)]
    result = HistoryResult.of(tonight.report, choice, floors, before, findings)
    table = history.table(floors, tonight.live or tonight.replaced)
    table = within_terms(table, for_tables(tonight.settings.seller))

    if guess is None:
        state = Varying()
        why = "These floors vary at random, to find out what other floors earn."
    else:
        state = Varying(history.table(guess))
        why = "These floors vary at random around the best guess, to keep it up to date."
    memory = tonight.updated_memory
    memory = replace(memory, state=state, record=replace(memory.record, changed_at=tonight.now))
    return Step(why, [table], memory, result, tonight.decision)


def keep_floors_of_a_report(tonight: ReportNight) -> Step:
    """Keep the floors, and give the report's fault as the reason."""
    return tonight.keeping(tonight.decision.why)


def _pace(tonight: ReportNight) -> Pace:
    settings = tonight.settings
    lowest_factor = (1 - settings.max_change) ** tonight.cadence
    change_of_prices = tonight.level - float(np.median(tonight.forecast.plain[-7:]))
    if change_of_prices < -BREAK:  # floors follow a fall at once
        lowest_factor *= math.exp(change_of_prices)
    return Pace(
        rise=(1 + settings.max_change) ** tonight.cadence,
        fall=lowest_factor,
        max_loss=settings.max_loss,
        explore=settings.explore or 0.0,
        max_changes=settings.max_changes,
    )
