"""One night's decision for a seller who has only daily totals. It touches no file.

A report shows one point of each cell's curves a day. So floors are varied at random around the best guess.
"""

from __future__ import annotations

import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floorwise.bidders.level.forecast import BREAK
from floorwise.core.arrays import Floats, Mask
from floorwise.core.dates import DAY, microseconds
from floorwise.core.findings import Finding
from floorwise.core.prices import PriceMenu
from floorwise.core.words import counted
from floorwise.nightly.candidates import for_tables
from floorwise.nightly.deciding import NOTHING_NEW, Move
from floorwise.nightly.ledger import Day, with_gaps
from floorwise.nightly.settings import Settings
from floorwise.nightly.store import Memory
from floorwise.policy.policy import within_terms
from floorwise.policy.rules import RuleTable
from floorwise.read.reports.report import Report
from floorwise.totals.choice import Choice, Pace, next_floors
from floorwise.totals.history import History
from floorwise.totals.projection import check_sell_rate, has_varied
from floorwise.totals.response import Response
from floorwise.totals.result import HistoryResult

_SETTLED_DAYS = 56  # after which a day of the ledger is no longer worked out again


def day_of_floors(now: int) -> int:
    """Return the first day that mostly runs on floors which go live now."""
    return (now + DAY // 2) // DAY


def scheduled(memory: Memory, release: int, now: int) -> Memory:
    """Return the memory with a note that this release runs from now on."""
    return memory.model_copy(update={"schedule": memory.schedule | {day_of_floors(now): release}})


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
        if self.memory.replaced is not None:
            return self.memory.replaced
        return self.stated.table(self.stated.last_floors) if self.live is None or self._has_floors else self.live

    @property
    def _has_floors(self) -> bool:
        return self.report.floor is not None or self.settings.floor_history is not None

    @cached_property
    def planned(self) -> History:
        """The report, with the floors that should have run."""
        return self.stated.under({**({} if self._has_floors else {0: self.replaced}), **self.schedule})

    @cached_property
    def response(self) -> Response:
        half_life = microseconds(self.settings.half_life) / DAY
        if self.report.floor is not None:
            return Response.of(self.stated, half_life)
        return Response.of(self.planned, half_life).checked(half_life)

    def move(self, menu: PriceMenu) -> Move:
        """Bring the ledger up to date, and choose the next floors if they are due."""
        settings = self.settings
        history = self.response.history
        today = day_of_floors(self.now)
        cadence = max(microseconds(settings.cadence) // DAY, 1)
        forecast = self.response.forecast(settings.calendar)
        level = float(np.mean([forecast.on(day) for day in range(today, today + cadence)]))
        choice = Choice(history, self.response.at(level, settings.unsold_value or 0.0), settings.seller, menu)
        old = self.replaced.predict(history.cells)
        live = old if self.live is None else self.live.predict(history.cells)
        guess = None if self.memory.guess is None else self.memory.guess.predict(history.cells)
        memory = self.memory.model_copy(update={"replaced": self.replaced, "ledger": self._ledger(old, guess)})

        due = day_of_floors(memory.changed_at or 0) + cadence
        is_new = history.days[-1] * DAY > (memory.seen_until or 0)
        least, most = choice.bounds
        if ((least <= live) & (live <= most)).all() and (today < due or (memory.changed_at and not is_new)):
            why = f"The next change is due on {np.datetime64(due, 'D')}." if is_new else "The report has no new day."
            result = HistoryResult.of(self.report, choice, live, live, self._findings()) if is_new else None
            return Move("keep" if is_new else NOTHING_NEW, why, [self.live] if self.live else [], memory, result)

        fall = min(level - float(np.median(forecast.plain[-7:])), 0.0)  # floors follow a fall of prices at once
        pace = Pace(
            rise=(1 + settings.max_change) ** cadence,
            fall=(1 - settings.max_change) ** cadence * math.exp(fall if fall < -BREAK else 0.0),
            max_loss=settings.max_loss,
            explore=settings.explore or 0.0,
            max_changes=settings.max_changes,
        )
        guess, floors = next_floors(choice, old, guess, live, pace, np.random.default_rng(today))
        ran = history.last_floors
        is_behind = self._was_missed & (self.planned.last_floors == live)  # these wait until their change is made
        floors = np.where(is_behind, choice.allowed(live), floors)
        notes = {"changed_at": self.now, "guess": None if guess is None else history.table(guess)}
        why = (
            "These floors vary at random, to find out what other floors earn."
            if guess is None
            else "These floors vary at random around the best guess, to keep it up to date."
        )
        findings = [*self._findings(), *check_sell_rate(choice, floors)]
        result = HistoryResult.of(self.report, choice, floors, np.where(is_behind, ran, live), findings)
        table = within_terms(history.table(floors, self.live or self.replaced), for_tables(settings.seller))
        return Move("publish", why, [table], memory.model_copy(update=notes), result)

    @property
    def _was_missed(self) -> Mask:
        """Mark the cells whose last day did not run on the floor that the job gave it."""
        is_ours = bool(self.schedule) and min(self.schedule) <= self.stated.days[-1]
        return is_ours & ~np.isclose(self.response.history.last_floors, self.planned.last_floors, atol=0.005)

    def _findings(self) -> Iterator[Finding]:
        if len(missed := np.flatnonzero(self._was_missed)):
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
        outlook = self.response.as_it_was(self.settings.unsold_value or 0.0)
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
