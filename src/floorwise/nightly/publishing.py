"""From a night's decision to its result and its files, which appear together or not at all."""

from __future__ import annotations

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import Notice
from floorwise.core.findings import warnings_among
from floorwise.core.words import Words
from floorwise.exports.csv_table import as_csv
from floorwise.exports.destination import TargetDestination
from floorwise.exports.export import instructions_for
from floorwise.nightly.ad_server import NOT_REPORTED
from floorwise.nightly.candidates import publishable
from floorwise.nightly.checklist import CHECKLIST_FILE, checklist_text, new_checklist, without_checklist
from floorwise.nightly.guards import norms_of, timestamps_of
from floorwise.nightly.ledger import NO_FLOORS_RAN, Day, statement
from floorwise.nightly.limits import NO_FLOORS
from floorwise.nightly.machine import Action, Move
from floorwise.nightly.pushing import push_floors, read_last_set
from floorwise.nightly.report_night import NOT_SHOWN_TO_RUN, scheduled
from floorwise.nightly.result import Night, Run
from floorwise.nightly.settings import Settings
from floorwise.nightly.show import render_page
from floorwise.nightly.states import Checklist, LastRun, Memory, Settled
from floorwise.nightly.store import Store, Writes
from floorwise.policy.arms import in_force
from floorwise.policy.changes import Change, changes
from floorwise.policy.policy import with_control
from floorwise.policy.rules import RuleTable
from floorwise.read.log import AuctionLog
from floorwise.read.reports.report import Report
from floorwise.totals.result import HistoryResult

_NAMES_SHOWN = 10
_REMARKED_DAYS = 7  # the user is told of what is odd in so many of the ledger's last days
_REPORT_DELAY = 2  # days, by which an ad server's report may be late
_LAST_LIST_STAYS = 6 * DAY  # until the next week's run, which may come at an earlier hour


@dataclass(frozen=True)
class LiveFile:
    """The live file as the night found it.

    Attributes
    ----------
    tables : list of RuleTable
        Its arms, with any control, in the terms of the ``log``.
    place : TargetDestination
        How it is written.
    has_new_ladder : bool
        Whether the next file needs prices that the ad server has no rules for yet.
    """

    store: Store
    log: AuctionLog | Report
    tables: list[RuleTable]
    place: TargetDestination
    currency: str | None
    has_new_ladder: bool

    @property
    def arms(self) -> list[RuleTable]:
        """The tables without the control."""
        return [table for table in self.tables if table.name != CONTROL]

    def text_of(self, tables: list[RuleTable]) -> tuple[str, list[Notice]]:
        """Return the file that has these tables, and any warnings on it."""
        return self.place.text(tables or [NO_FLOORS], self.currency, self.log.price_unit)


def publish(
    live: LiveFile, before: Memory, move: Move, settings: Settings, run: Run, earlier: Sequence[Notice]
) -> Night:
    """Write what a night has decided, unless it is a dry run. Return its result, with the ``earlier`` warnings."""
    assert move.action is not None
    tables = with_control(move.step.tables, settings.seller)
    text, notices = live.text_of(tables)
    differs = bool(tables)
    if live.tables:
        # Both texts would be on tonight's ladder, so comparing them cannot show that the live file has another.
        differs = live.has_new_ladder or text != live.text_of(live.tables)[0]
    is_changed = differs and move.action is not Action.NOTHING_NEW

    memory = move.step.memory
    if move.action is not Action.NOTHING_NEW:
        last = int(timestamps_of(live.log)[-1])
        memory = replace(memory, logs=replace(memory.logs, until=last, norms=norms_of(live.log, last - DAY, last)))
    night = _describe(live, before, move, settings, [*earlier, *notices])
    night = replace(night, changed=is_changed, dry_run=run.dry_run)
    if is_changed and move.action is Action.KEEP:
        gain = "a new ladder of prices" if live.tables and live.has_new_ladder else "an exploring slice"
        night = replace(night, message=f"{night.message} The file gains {gain}.")

    store = live.store
    if not run.dry_run:
        content = text.encode() if is_changed else None
        set_at = run.now
        was_edited = bool(before.releases.stack) and store.is_edited(before)
        if settings.push and (is_changed or was_edited):
            old = live.arms[0] if live.arms and not was_edited else read_last_set(store, memory, settings)
            set_at = push_floors(settings.push, old, tables[0] if tables else NO_FLOORS, live.currency, run)
        memory = _with_releases(live, memory, content, set_at)
        listed = _next_checklist(night, before, memory, settings, run.now)
        if listed is not None:
            memory = replace(without_checklist(memory, run.now), checklist=listed)
        night, files = _other_files(live, night, tables, memory, listed, settings)
        memory = _with_last_run(live, night, memory, run.now)
        if is_changed or files or memory != before or store.is_damaged:
            store.commit(before, Writes(memory, content, files))
    return replace(night, warnings=[*night.warnings, *store.notices])


def _with_releases(live: LiveFile, memory: Memory, content: bytes | None, now: int) -> Memory:
    """Keep a copy of a live file that the job did not write, and of the new one."""
    store = live.store
    stack = memory.releases.stack
    if not stack or store.is_edited(memory):
        memory = store.take_over(memory)
    if content is not None:
        memory = store.keep_release(memory, content)
    if isinstance(live.log, Report) and memory.releases.stack != stack:
        memory = scheduled(memory, now)
    return memory


def _next_checklist(night: Night, before: Memory, memory: Memory, settings: Settings, now: int) -> Checklist | None:
    """Return the checklist that takes the place of the last, or None if that one stays, with its ticks."""
    if settings.push is not None or not isinstance(night.evidence, HistoryResult):
        return None
    listed = new_checklist(night.evidence, now)
    if night.action is Action.PUBLISH:  # even an empty list replaces one that no longer holds
        return listed
    last = memory.checklist
    if last is None or not last.changes:
        return listed if listed.changes else None
    has_new_day = memory.logs.until != before.logs.until
    # No later change of floors will end the list that settled them.
    is_done = isinstance(memory.state, Settled) and now - last.since >= _LAST_LIST_STAYS
    return listed if has_new_day and (listed.changes or is_done) else None


def _with_last_run(live: LiveFile, night: Night, memory: Memory, now: int) -> Memory:
    """Return the memory with what the night said. With no new auction, a night on bids leaves no trace."""
    log = live.log
    if night.action is Action.NOTHING_NEW and not isinstance(log, Report):
        return memory
    should_settle = any(warning.code == "time-to-settle" for warning in night.warnings)
    if night.action is not Action.PUBLISH and memory.last_run is not None:
        should_settle = memory.last_run.should_settle
    zone = log.time_zone if isinstance(log, Report) else None
    warnings = [*night.warnings, *live.store.notices]
    return replace(memory, last_run=LastRun(now, night.message, warnings, should_settle, zone))


def _other_files(
    live: LiveFile, night: Night, tables: list[RuleTable], memory: Memory, listed: Checklist | None, settings: Settings
) -> tuple[Night, dict[Path, bytes]]:
    """Return the files that go with the live one, and the result that names them."""
    folder = live.store.folder
    files: dict[Path, str] = {}
    if night.changed:
        path = folder / f"{memory.releases.highest:05}-diff.csv"
        files[path] = _diff(live.arms, [table for table in tables if table.name != CONTROL])
        night = replace(night, diff=str(path))
    if night.changed and live.has_new_ladder:
        steps = live.place.target.instructions(live.place.named(tables, live.currency, live.log.price_unit))
        if steps:
            path, notice = instructions_for(folder / "floors")
            files[path] = steps
            night = replace(night, warnings=[*night.warnings, notice])
    if listed is not None:
        files[folder / CHECKLIST_FILE] = checklist_text(listed)
        if listed.changes:
            night = replace(night, checklist=str(folder / CHECKLIST_FILE))
    if settings.report and night.action is not Action.NOTHING_NEW:
        files[Path(settings.report)] = render_page(night)
        night = replace(night, report=settings.report)
    return night, {path: text.encode() for path, text in files.items()}


def _describe(live: LiveFile, before: Memory, move: Move, settings: Settings, notices: list[Notice]) -> Night:
    """Return the result, as far as it does not depend on what is written."""
    assert move.action is not None
    step = move.step
    log = live.log
    today = int(timestamps_of(log)[-1]) // DAY
    ledger = statement(step.memory.ledger, live.currency, log.price_unit)
    notices = [*notices, *_ledger_notices(step.memory.ledger, today)]
    if move.action is Action.NOTHING_NEW:
        return Night(move.action, step.why, ledger=ledger, warnings=notices)

    old_floors = in_force(live.arms)
    if isinstance(log, AuctionLog):
        notices += live.place.target.check_fit(log, live.place.extras)
        notices += _unused_columns(log, old_floors, settings)
    if old_floors is None and not before.releases.stack:  # the first night may have found floors in the logs
        old_floors = step.memory.record.replaced
    found = step.evidence.warnings if step.evidence else warnings_among(log.findings, Words())
    return Night(
        action=move.action,
        message=step.why,
        arms=_shares(step.tables),
        changes=_changes(old_floors, in_force(step.tables)),
        evidence=step.evidence,
        warnings=[*found, *notices],
        ledger=ledger,
        reaction=move.reaction._asdict() if move.reaction else None,
    )


def _ledger_notices(ledger: list[Day], today: int) -> Iterator[Notice]:
    """Yield each remark on the last days once."""
    recent = [day for day in ledger if day.day > today - _REMARKED_DAYS]
    last_with_remark = {day.remark: day for day in recent if day.remark}
    for remark, day in last_with_remark.items():
        when = np.datetime64(day.day, "D")
        if day.auctions:
            yield Notice("unmatched-revenue", f"On {when}: {remark}")
        elif remark not in (NO_FLOORS_RAN, NOT_REPORTED, NOT_SHOWN_TO_RUN):
            yield Notice("day-left-out", f"The ledger leaves out {when}. {remark}")
    if any(day.remark == NOT_REPORTED and day.day <= today - _REPORT_DELAY for day in recent):
        yield Notice(
            "stale-revenue",
            "The revenue report lacks the last days, so nothing is learned from them. Check its delivery.",
        )


def _unused_columns(log: AuctionLog, current: RuleTable | None, settings: Settings) -> Iterator[Notice]:
    if settings.fields is not None:
        return
    allowed = publishable(log, current, settings)
    labels = [name for name in log.audit.features if isinstance(log.columns.column(name), Categories)]
    if unused := [name for name in labels if name not in allowed]:
        names = ", ".join(unused[:_NAMES_SHOWN])
        yield Notice(
            "not-published",
            f"No rule may name {names}, since anyone can read a floors file. To allow it, set --fields.",
        )


def _shares(arms: list[RuleTable]) -> dict[str, float]:
    """Return each arm's share of the traffic, and the control's."""
    shares = {table.name: table.share for table in arms}
    shares[CONTROL] = 1 - sum(table.share for table in arms)
    return {name: round(share, 6) for name, share in shares.items()}


def _changes(old: RuleTable | None, new: RuleTable | None) -> list[Change]:
    return [change for change in changes(old or NO_FLOORS, new or NO_FLOORS) if change.change != "same"]


def _diff(old: list[RuleTable], new: list[RuleTable]) -> str:
    """List each arm's share before and after, and then how each new arm's rules differ from the floors in force."""
    before = _shares(old)
    after = _shares(new)
    rows: list[list[object]] = [["arm", "rule", "change", "before", "after"]]
    rows += [[name, "", "share", before.get(name, 0), after.get(name, 0)] for name in before | after]
    for table in new:
        rows += [[table.name, own.rule, own.change, own.before, own.after] for own in _changes(in_force(old), table)]
    return as_csv(rows)
