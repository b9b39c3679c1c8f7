"""All that a night with a report of totals decides on, and its ledger.

A report shows one point of each cell's curves a day. So floors are varied at random around the best guess.
"""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.backtesting.evidence import Evidence
from floorwise.backtesting.verdict import VARIED_AT_RANDOM, Decision, decide
from floorwise.bidders.level.forecast import LevelForecast
from floorwise.core.arrays import Floats, Mask
from floorwise.core.dates import DAY, microseconds, on_local_clock
from floorwise.core.findings import Finding
from floorwise.core.words import Words, counted
from floorwise.nightly.checklist import unmade_changes, without_checklist
from floorwise.nightly.ledger import Day, with_gaps
from floorwise.nightly.machine import Step
from floorwise.nightly.reading import zone_of
from floorwise.nightly.result import Run
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory, UnmadeChange, Varying
from floorwise.policy.rules import RuleTable
from floorwise.read.reports.report import Report
from floorwise.totals.choice import CellProblem
from floorwise.totals.findings import check_money
from floorwise.totals.history import PER_MILLE, History
from floorwise.totals.missed_changes import fit_floors_that_ran
from floorwise.totals.response import FittedCurves, Traffic
from floorwise.totals.result import HistoryResult

_FINAL_DAYS = 56  # after which a day of the ledger is worked out again only under --rebuild
_HALF_A_CENT = 0.005  # by which a floor that was set by hand may differ
_NAMES_SHOWN = 5
_ONE_SITTING = DAY // 2
NOT_SHOWN_TO_RUN = "The report does not show that the job's floors ran."
_NOT_BELIEVED = "The report does not show what the floors earned."


def scheduled(memory: Memory, time: int) -> Memory:
    """Return the memory with a note that the live release was set at this time, which ends the last checklist."""
    memory = without_checklist(memory, time)
    releases = memory.releases
    return replace(memory, releases=replace(releases, schedule=releases.schedule | {time: releases.stack[-1]}))


def due_day(changed_at: int, settings: Settings, zone: str | None) -> int:
    """Return the day from which floors that were changed at this time may change again."""
    return _day_of_change(changed_at, settings, zone) + _cadence(settings)


def _cadence(settings: Settings) -> int:
    return max(microseconds(settings.cadence) // DAY, 1)


def _day_of_change(time: int, settings: Settings, zone: str | None) -> int:
    """Return the day that a change counts for. Someone who comes each Monday may come at any hour of it."""
    local = on_local_clock(time, zone)
    return (local + DAY // 2) // DAY if _cadence(settings) == 1 else local // DAY


@dataclass(frozen=True)
class ReportNight:
    """What the transitions know.

    Attributes
    ----------
    stated : History
        The report, with any floors that it or a dated file states.
    schedule : dict
        The floors that the job gave, by the time at which they were set.
    live : RuleTable or None
        Those that are live now.
    """

    report: Report
    stated: History
    schedule: Mapping[int, RuleTable]
    live: RuleTable | None
    memory: Memory
    settings: Settings
    run: Run

    def after(self, step: Step) -> ReportNight:
        """Return the night once a step has been taken."""
        return replace(self, memory=step.memory)

    # Days, which are the report's own

    @property
    def _zone(self) -> str | None:
        return zone_of(self.report, self.settings)

    def _local(self, time: int) -> int:
        return on_local_clock(time, self._zone)

    def first_day_under(self, time: int) -> int:
        """Return the first day that mostly runs on floors which are set at this time."""
        return (self._local(time) + DAY // 2) // DAY

    @property
    def today(self) -> int:
        """That day for tonight's floors."""
        return self.first_day_under(self.run.now)

    @property
    def cadence(self) -> int:
        """The days between two changes."""
        return _cadence(self.settings)

    @property
    def due(self) -> int:
        """The day from which the floors may change again."""
        return due_day(self.memory.record.changed_at or 0, self.settings, self._zone)

    @property
    def is_due(self) -> bool:
        """Whether that day has come."""
        return _day_of_change(self.run.now, self.settings, self._zone) >= self.due

    @property
    def has_new_day(self) -> bool:
        """Whether the report goes on beyond what the last run saw."""
        return bool(self.stated.days[-1] * DAY > (self.memory.logs.until or 0))

    # The floors that ran

    @property
    def _states_floors(self) -> bool:
        return self.report.floor is not None or self.settings.floor_history is not None

    @cached_property
    def replaced(self) -> RuleTable:
        """The floors that ran before the job did."""
        if self.memory.record.replaced is not None:
            return self.memory.record.replaced
        if self.live is None or self._states_floors:
            return self.stated.table(self.stated.last_floors)
        return self.live

    @cached_property
    def _unmade(self) -> list[tuple[int, UnmadeChange]]:
        """The changes that were said not to be made, each with its cell. A report's own floors outrank that word."""
        if self.report.floor is not None:
            return []
        cells = {tuple(map(str.casefold, labels)): cell for cell, labels in enumerate(self.stated.labels)}
        found = [(cells.get(tuple(map(str.casefold, own.labels))), own) for own in unmade_changes(self.memory)]
        return [(cell, change) for cell, change in found if cell is not None]

    @cached_property
    def _floors_left(self) -> Floats:
        """The floor that each cell was left on, if its change on the latest checklist was not made. Otherwise NaN."""
        floors = np.full(len(self.stated), np.nan)
        for cell, change in self._unmade:
            if change.until is None:
                floors[cell] = change.floor
        return floors

    @property
    def _is_left(self) -> Mask:
        return ~np.isnan(self._floors_left)

    @cached_property
    def planned(self) -> History:
        """The report, with the floors that should have run, but for the changes that were said not to be made."""
        before_the_job = {} if self._states_floors else {0: self.replaced}
        history = self.stated.under(before_the_job | {self._local(time): own for time, own in self.schedule.items()})
        floor = history.floor.copy()
        earlier_share = history.earlier_share.copy()
        for cell, change in self._unmade:
            ends_the_day = history.days >= self._local(change.since) // DAY
            if change.until is not None:
                day, time_of_day = divmod(self._local(change.until), DAY)
                ends_the_day &= history.days < day
                earlier_share[(history.days == day) & (earlier_share == 0)] = time_of_day / DAY
            floor[cell, ends_the_day] = change.floor
        return replace(history, floor=floor, earlier_share=earlier_share)

    @cached_property
    def curves(self) -> FittedCurves:
        """The curves, fitted to the floors that did run."""
        half_life = microseconds(self.settings.half_life) / DAY
        if self.report.floor is not None:
            return FittedCurves.of(self.stated, half_life)
        return fit_floors_that_ran(self.planned, half_life)

    @cached_property
    def was_missed(self) -> Mask:
        """Marks the cells that did not run on the job's floor, on the last day that was mostly under it."""
        planned = self.planned
        days = np.flatnonzero(planned.earlier_share <= 1 / 2)
        last = days[-1] if len(days) and days[-1] >= len(planned.days) - 2 else len(planned.days) - 2
        if not self.schedule or self.first_day_under(min(self.schedule)) > planned.days[last]:
            return np.zeros(len(planned), np.bool_)
        differs = ~np.isclose(self.curves.reported.floor[:, last], planned.floor[:, last], atol=_HALF_A_CENT)
        return differs & (planned.requests[:, last] > 0)

    @cached_property
    def old_floors(self) -> Floats:
        """Each cell's floor before the job."""
        return self.replaced.predict(self.stated.cells)

    @cached_property
    def live_floors(self) -> Floats:
        """Each cell's floor in the live file."""
        return self.old_floors if self.live is None else self.live.predict(self.stated.cells)

    @cached_property
    def is_behind(self) -> Mask:
        """Marks the cells whose floor in the live file has yet to be set."""
        seems_behind = self.was_missed & (self.planned.last_floors == self.live_floors)
        return np.where(self._is_left, self._floors_left != self.live_floors, seems_behind)

    @property
    def set_floors(self) -> Floats:
        """Each cell's floor in the ad network, as far as is known."""
        inferred = np.where(self.is_behind, self.curves.reported.last_floors, self.live_floors)
        return np.where(self._is_left, self._floors_left, inferred)

    def changed_from(self, floors: Floats) -> Floats:
        """Return the floors that a checklist starts from, so that it lists every cell which may be on another floor.

        A person who runs the job twice in one sitting may or may not have made the changes of the first run. And a
        change that seems to have been missed may have been made, and been too small to show. Only a person's
        word that a change was not made leaves no doubt.
        """
        likely = self.set_floors
        earlier = [time for time in self.schedule if time <= self.run.now - _ONE_SITTING]
        if len(earlier) < len(self.schedule) and self.settings.push is None:
            before_the_sitting = self.schedule[max(earlier)] if earlier else self.replaced
            likely = np.where(self.is_behind, likely, before_the_sitting.predict(self.stated.cells))
        return np.where(self._is_left, self._floors_left, np.where(floors == likely, self.live_floors, likely))

    # The floors to come

    @cached_property
    def forecast(self) -> LevelForecast:
        """What to expect of the price level."""
        return self.curves.forecast(self.settings.calendar)

    @cached_property
    def level(self) -> float:
        """The mean price level of the days that the next floors run on."""
        return float(np.mean([self.forecast.on(day) for day in range(self.today, self.today + self.cadence)]))

    @cached_property
    def choice(self) -> CellProblem:
        """What floors would earn on those days, and which are allowed."""
        settings = self.settings
        forecast = self.curves.at(self.level, settings.unsold_value or 0.0)
        problem = CellProblem(self.curves.history, forecast, settings.seller, settings.menu)
        if settings.choose == "most":
            return problem
        old = self.old_floors
        return problem.for_each_choice(lambda eased: eased.best(eased.nearby_candidates, old), old)[settings.choose]

    @cached_property
    def guess(self) -> Floats | None:
        """Each cell's best floor, as far as is known. Floors that have been settled on are that."""
        state = self.memory.state
        if not isinstance(state, Varying):
            return self.live_floors
        return None if state.guess is None else state.guess.predict(self.stated.cells)

    @property
    def meets_limits(self) -> bool:
        """Whether every live floor is within the seller's limits."""
        return not self.choice.is_out_of_range(self.live_floors).any()

    # What to say and to remember

    @cached_property
    def _money_findings(self) -> list[Finding]:
        return list(check_money(self.curves))

    @cached_property
    def decision(self) -> Decision:
        """The verdict on varying the floors, which is ``keep`` if the report cannot be believed."""
        return decide(Evidence([*self.report.findings, *self._money_findings], unproven=VARIED_AT_RANDOM), Words())

    def findings(self) -> Iterator[Finding]:
        """Yield what the report shows of its money, and of changes that were not made."""
        yield from self._money_findings
        if self._is_left.any():
            left = np.array(self.stated.names)[self._is_left]
            yield Finding(
                "change-not-made",
                "You did not make the change for {cells}, so the job counts the earlier floor there: {names}.",
                {"cells": counted(len(left), "cell"), "names": "; ".join(left[:_NAMES_SHOWN])},
            )
        if not self.was_missed.any():
            return
        if not self.has_any_change_run:
            yield Finding(
                "floors-not-set",
                "Nothing in the report answers to the job's floors, so they seem not to have been set, and nothing is "
                "credited to them. Make the changes of the checklist. If you did, they were too small to show.",
            )
            return
        names = np.array(self.stated.names)[self.was_missed]
        yield Finding(
            "change-not-made",
            "On {day}, {cells} did not seem to run on the job's floor: {names}. Make those changes.",
            {
                "day": np.datetime64(int(self.stated.days[-1]), "D"),
                "cells": counted(len(names), "cell"),
                "names": "; ".join(names[:_NAMES_SHOWN]),
            },
        )

    def result(self, floors: Floats, before: Floats, *more: Finding) -> HistoryResult:
        """Return what the curves say of these floors."""
        return HistoryResult.of(self.report, self.choice, floors, before, [*self.findings(), *more])

    @cached_property
    def updated_memory(self) -> Memory:
        """The memory with the report's days in its ledger."""
        record = replace(self.memory.record, replaced=self.replaced)
        return replace(self.memory, record=record, ledger=self._ledger())

    def keeping(self, why: str, result: HistoryResult | None) -> Step:
        """Return the step that leaves the floors as they are."""
        return Step(why, [self.live] if self.live else [], self.updated_memory, result)

    @property
    def has_any_change_run(self) -> bool:
        """Whether the report shows more than one floor in any cell."""
        lowest, highest = self.curves.reported.floor_range
        return bool((highest > lowest).any())

    def _ledger(self) -> list[Day]:
        """Return what the floors earned over the old ones, by the curves as they are known tonight."""
        if not self.schedule:
            return self.memory.ledger
        known = {entry.day: entry for entry in self.memory.ledger}
        first_day = self._local(min(self.schedule)) // DAY
        last_day = int(self.stated.days[-1])
        for entry in self._days():
            old = known.get(entry.day)
            is_final = old is not None and old.auctions and entry.day < last_day - _FINAL_DAYS
            if entry.day < first_day or (is_final and not self.run.rebuild):
                continue
            if old is not None and old.auctions and entry.auctions:  # what the best guess was then is no longer known
                entry = entry.model_copy(update={"exploring_cost": old.exploring_cost})
            known[entry.day] = entry
        return with_gaps(known, "The report lacks this day.")

    def _days(self) -> list[Day]:
        history = self.curves.history
        days = history.days.tolist()
        if any(finding.allows == "keep" for finding in self._money_findings):
            return [Day.left_out(day, _NOT_BELIEVED) for day in days]
        if not self.has_any_change_run:  # a gain would be the prior's alone
            return [Day.left_out(day, NOT_SHOWN_TO_RUN) for day in days]

        hindcast = self.curves.hindcast(self.settings.unsold_value or 0.0)
        traffic = Traffic(history.requests, history.known_fill)

        def over_the_run(floors: Floats) -> Floats:
            """Return what these floors would have earned on each day over those that ran, and its margin of error."""
            every_day = np.broadcast_to(floors[:, None], history.floor.shape)
            return history.over_the_day(lambda ran: np.array(hindcast.gain(every_day, ran, traffic)))

        forgone_by_the_old, margins = over_the_run(self.old_floors)
        forgone_by_the_guess, _ = over_the_run(self.old_floors if self.guess is None else self.guess)
        reported = self.curves.reported
        unsold = hindcast.unsold * self.curves.flow.lost_for_good[:, None] * (1 - reported.known_fill)
        earned = (reported.requests * (reported.revenue + unsold)).sum(axis=0) / PER_MILLE
        return [
            Day(
                day=day,
                auctions=round(reported.requests[:, at].sum()),
                baseline=earned[at] + forgone_by_the_old[at],
                gain=-forgone_by_the_old[at],
                error=0.0,
                model_error=margins[at],  # all days rest on the same curves, so their errors add up
                exploring_cost=max(forgone_by_the_guess[at], 0.0),
                source="report",
                currency=self.report.currency,
                arms=[],
            )
            for at, day in enumerate(days)
        ]
