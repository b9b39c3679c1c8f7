"""A night from start to end."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import replace
from datetime import UTC, datetime
from pathlib import Path
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.price_files import limit_fields
from floorwise.backtesting.steps import problem_of, tables_for
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY, microseconds
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.core.file_kinds import REPORT_KIND
from floorwise.core.findings import warnings_among
from floorwise.core.outputs import Output, check_apart
from floorwise.core.prices import PriceMenu
from floorwise.core.words import Words
from floorwise.exports.csv_table import as_csv
from floorwise.exports.export import write_instructions
from floorwise.nightly.ad_server import NOT_REPORTED, revenue_report
from floorwise.nightly.candidates import NO_FLOORS, destination, publishable
from floorwise.nightly.deciding import NOTHING_NEW, next_move, nothing_new
from floorwise.nightly.guards import check_norms, norms_of, timestamps_of
from floorwise.nightly.ledger import NO_FLOORS_RAN, Day, in_currency, statement
from floorwise.nightly.night import Night
from floorwise.nightly.page import with_page
from floorwise.nightly.reading import read_days, read_window, with_limits_loaded
from floorwise.nightly.rollback import roll_back
from floorwise.nightly.settings import Settings, read_settings
from floorwise.nightly.store import Memory, Store
from floorwise.nightly.totals import ReportNight, scheduled
from floorwise.policy.arms import in_force
from floorwise.policy.changes import changes
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import Policy, as_rules, with_control
from floorwise.policy.prebid_file import layers_of
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.present.totals import checklist
from floorwise.read.files.documents import parse
from floorwise.read.files.stores import in_store
from floorwise.read.files.text import read_small
from floorwise.read.log import AuctionLog
from floorwise.read.reports.report import Report
from floorwise.read.sources.paths import local_files
from floorwise.totals.fit import history_of
from floorwise.totals.result import HistoryResult

_USUAL = 14 * DAY  # the most days that the last one is compared with
_MOST_MISSED = 35 * DAY


def run_night(
    path: Path,
    dry_run: bool = False,
    rollback: bool = False,
    resume: bool = False,
    as_of: datetime | None = None,
    rebuild: bool = False,
) -> Night:
    """Run the job that a settings file describes. With ``rebuild``, every log is read again for the ledger."""
    settings = read_settings(path)
    report = _checked_report(settings, path)
    now = round(1e6 * (time.time() if as_of is None else as_of.replace(tzinfo=as_of.tzinfo or UTC).timestamp()))
    if rollback and resume:
        raise InputError("usage", "Give --rollback or --resume, but not both.")
    if dry_run:
        settings = settings.model_copy(update={"log": settings.log.changed(rejects=None)})
    with Store.opened(settings.live, Path(settings.state), lock=not dry_run) as store:
        if rollback:
            return roll_back(store, settings, dry_run, now)
        memory = store.memory()
        if memory.held and not resume:
            return Night("held", "A rollback holds, so nothing was read or changed. Lift it with --resume.")
        if memory.releases and memory.live_hash != store.live_hash() and not resume:
            raise CheckFailed(
                "live-file-edited",
                f"{store.live} is not as the job left it. To go on from the file as it is now, run once with --resume. "
                f"The job's own version is {store.kept(memory.releases[-1])}.",
            )
        night = _advance(store, memory, settings, Asked(dry_run, resume, rebuild, now, is_replay=as_of is not None))
        return with_page(night, report) if report and night.arms and not dry_run else night


def _checked_report(settings: Settings, path: Path) -> Output | None:
    """Refuse outputs that would replace an input or each other, before the floors change. Return the report's."""
    files = settings.log.files
    sources = [*settings.logs, *([settings.revenue.files] if settings.revenue else [])]
    limits = [
        limit for limit in (settings.min_floor, settings.max_floor, settings.floor_history) if isinstance(limit, str)
    ]
    inputs: list[str | Path] = [path, *limits, *Path(settings.state).glob("*"), *local_files(sources)]
    live, report, rejects = (
        Output(name, files.overwrite, inputs) if name and not (name == settings.live and in_store(name)) else None
        for name in (settings.live, settings.report, files.rejects)
    )
    check_apart([*filter(None, (live, report, rejects))])
    for output, kind in ((live, None), (report, REPORT_KIND), (rejects, None)):
        if output:
            output.check(kind)
    return report


class Asked(NamedTuple):
    """The options of one run."""

    dry_run: bool
    resume: bool
    rebuild: bool
    now: int
    is_replay: bool


def _advance(store: Store, stored: Memory, settings: Settings, asked: Asked) -> Night:
    live = _live_policy(store.live, settings)
    is_foreign = not stored.releases or stored.live_hash != store.live_hash()
    memory = stored.model_copy(update={"held": False} | ({"test_since": None} if is_foreign or stored.held else {}))
    log, memory = _checked_log(live, memory, settings, asked)
    settings = with_limits_loaded(settings, log.terms)
    last = int(timestamps_of(log)[-1])
    held = as_rules(live, "The nightly job") if live else RulesModel(tables=[NO_FLOORS])
    currency = log.currency or held.currency
    menu = PriceMenu(settings.price_step, settings.price_ladder)
    place = replace(destination(settings), extras=held.extras).for_log(log, menu)
    if ladder := place.menu(menu).ladder:
        settings = settings.model_copy(update={"price_ladder": list(ladder), "price_step": None})
    report = revenue_report(settings.revenue, settings.log) if settings.revenue else None
    try:
        tables = tables_for(live, log, "The nightly job").tables if live else []
        running = [table for table in tables if table.name != CONTROL]
        if isinstance(log, Report):
            night = _report_night(
                store, log, in_force(running) or next(iter(running), None), memory, settings, asked.now
            )
            place.check_table(list(night.stated.cells.columns), len(night.stated) + 1)
            decision = night.move(PriceMenu(settings.price_step, settings.price_ladder))
        elif memory.seen_until is not None and last <= memory.seen_until:
            decision = nothing_new(problem_of(log, settings.seller), running, memory, report)
        else:
            decision = next_move(problem_of(log, settings.seller), running, memory, settings, report)
    except InputError as error:
        raise (error if error.code == "bad-option" else CheckFailed(error.code, error.message)) from None

    published = with_control(decision.tables, settings.seller)
    text, notices = place.text(published or [NO_FLOORS], currency, log.price_unit)
    changed = text != place.text(tables, currency, log.price_unit)[0] if tables else bool(published)
    changed &= decision.action != NOTHING_NEW
    memory = decision.memory
    if decision.action != NOTHING_NEW:
        memory = memory.model_copy(update={"seen_until": last, "norms": norms_of(log, last - DAY, last)})
    diff = to_do = None
    if not asked.dry_run:
        steps = changed and place.extras != held.extras
        if steps and (text_of_steps := place.target.instructions(place.named(published, currency, log.price_unit))):
            notices.append(write_instructions(text_of_steps, store.folder / "floors"))
        memory = store.taken_over(memory) if is_foreign else memory
        if isinstance(log, Report) and (changed or is_foreign):
            memory = scheduled(memory, store.next_release(memory) if changed else memory.releases[-1], asked.now)
        if changed:
            diff = str(store.publish(stored, memory, text, _diff(running, decision.tables)))
        elif memory != stored or store.notices:
            store.remember(memory)
        if decision.action == "publish" and isinstance(decision.evidence, HistoryResult):
            to_do = str(store.write_checklist(as_csv(checklist(decision.evidence))))
    ledger = statement(memory.ledger, currency, log.price_unit)
    notices += [*store.notices, *_ledger_notices(memory.ledger, last // DAY)]
    if decision.action == NOTHING_NEW:
        return Night(NOTHING_NEW, decision.why, dry_run=asked.dry_run, ledger=ledger, warnings=notices)
    if isinstance(log, AuctionLog):
        notices += [*place.target.check_fit(log, place.extras), *_unused_columns(log, in_force(running), settings)]
    before = in_force(running) or (None if stored.releases else memory.replaced)
    moved = changes(before or NO_FLOORS, in_force(decision.tables) or NO_FLOORS)
    found = decision.evidence.warnings if decision.evidence else warnings_among(log.findings, Words())
    return Night(
        action=decision.action,
        message=decision.why + " The file gains an exploring slice." * (changed and decision.action == "keep"),
        changed=changed,
        dry_run=asked.dry_run,
        diff=diff,
        checklist=to_do,
        arms=_arms(decision.tables),
        changes=[change for change in moved if change.change != "same"],
        evidence=decision.evidence,
        warnings=[*found, *notices],
        ledger=ledger,
        reaction=decision.reaction and decision.reaction._asdict(),
    )


def _report_night(
    store: Store, log: Report, live: RuleTable | None, memory: Memory, settings: Settings, now: int
) -> ReportNight:
    """Gather the floors that ran on a report's days, from the copies of the job's releases."""
    if settings.revenue:
        raise InputError("bad-option", "These logs are already a report of revenue. Remove the table [revenue].")
    stated = history_of(log, settings.fields, settings.floor_history)
    first = max((day for day in memory.schedule if day <= stated.days[0]), default=0)

    def release(number: int) -> RuleTable:
        if not number:
            return memory.replaced or NO_FLOORS
        return tables_for(as_policy(store.kept(number), settings.field_map), log, "The nightly job").main

    schedule = {day: release(number) for day, number in memory.schedule.items() if day >= first}
    return ReportNight(log, stated, schedule, live, memory, settings, now)


def _checked_log(
    live: Policy | None, memory: Memory, settings: Settings, asked: Asked
) -> tuple[AuctionLog | Report, Memory]:
    """Read the window and any nights that were missed, and put it past the guards."""
    needed = [
        *(settings.fields or ()),
        *(live.features if live else ()),
        *limit_fields(settings.seller_options, settings.log.files.spelling),
    ]
    codes = [*needed, *settings.field_map, *(settings.custom_fields or ())]
    log: AuctionLog | Report
    if settings.log.columns.requests:
        log = read_days(settings, asked.now, codes)
    else:
        since = 0 if asked.rebuild else max(memory.seen_until or asked.now, asked.now - _MOST_MISSED)
        log = read_window(settings, asked.now, asked.is_replay, codes, since)
        log.need_mechanism().volume.check_nightly()
    last = int(timestamps_of(log)[-1])
    was = memory.norms.currency if memory.norms else None
    if asked.resume:
        memory = memory.model_copy(update={"usual_since": last - DAY, "norms": norms_of(log, last - DAY, last)})
    else:
        if (
            isinstance(log, AuctionLog)
            and live is not None
            and in_force(as_rules(live, "The nightly job").tables) is not None
        ):
            needed.append("floor")
        window = log.take(timestamps_of(log) > last - min(microseconds(settings.window), _USUAL))
        check_norms(window, memory, settings, [*needed, "second bid", "arm"])
    ledger = [day.model_copy(update={"inputs": None}) if asked.rebuild else day for day in memory.ledger]
    return log, memory.model_copy(update={"ledger": in_currency(ledger, was, log)})


def _ledger_notices(ledger: list[Day], today: int) -> Iterator[Notice]:
    """Yield each remark on the last week. A report may be two days late."""
    remarks = {day.remark: day for day in ledger if day.remark and day.day > today - 7}
    for remark, day in remarks.items():
        when = np.datetime64(day.day, "D")
        if day.auctions:
            yield Notice("unmatched-revenue", f"On {when}: {remark}")
        elif remark not in (NO_FLOORS_RAN, NOT_REPORTED):
            yield Notice("day-left-out", f"The ledger leaves out {when}. {remark}")
    if any(day.remark == NOT_REPORTED and today - 7 < day.day < today - 1 for day in ledger):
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
        names = ", ".join(unused[:10])
        yield Notice(
            "not-published", f"No rule may name {names}, since anyone can read a floors file. To allow it, set fields."
        )


def _live_policy(path: Path, settings: Settings) -> Policy | None:
    if not path.exists():
        return None
    policy = as_policy(path, settings.field_map, settings.log.files.spelling)
    text = read_small(path, encoding=settings.log.files.encoding)
    layers = layers_of(parse(text, path)) if text.lstrip().startswith("{") else None
    if policy.training or (layers and layers.wrapper):
        raise CheckFailed(
            "live-file-layout",
            f"{path} is a model, or has settings around its rules, and the job writes bare rules. Make the live file "
            f"with `floorwise export {path} --for {settings.target}`, and keep the settings in your page or request.",
        )
    return policy


def _arms(tables: list[RuleTable]) -> dict[str, float]:
    return {table.name: round(table.share, 6) for table in tables} | {
        CONTROL: round(1 - sum(t.share for t in tables), 6)
    }


def _diff(old: list[RuleTable], new: list[RuleTable]) -> str:
    """List each arm's share before and after, and then how each new arm's rules differ from the floors in force."""
    before = _arms(old)
    after = _arms(new)
    rows: list[list[object]] = [["arm", "rule", "change", "before", "after"]]
    rows += [[name, "", "share", before.get(name, 0), after.get(name, 0)] for name in before | after]
    for table in new:
        moved = (change for change in changes(in_force(old) or NO_FLOORS, table) if change.change != "same")
        rows += [[table.name, move.rule, move.change, move.before, move.after] for move in moved]
    return as_csv(rows)
