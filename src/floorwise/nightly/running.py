"""A run from start to end: the user's commands, reading and guards, the transitions, and publishing."""

from __future__ import annotations

from dataclasses import replace
from pathlib import Path

from floorwise.backtesting.price_files import limit_fields
from floorwise.backtesting.sources import field_codes
from floorwise.backtesting.steps import problem_of, tables_for
from floorwise.core.callers import called_by
from floorwise.core.dates import DAY, microseconds
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.core.file_kinds import REPORT_KIND
from floorwise.core.outputs import Output, check_apart
from floorwise.nightly.ad_server import read_revenue_report
from floorwise.nightly.checklist import with_ticks
from floorwise.nightly.commands import Command
from floorwise.nightly.gathering import gather
from floorwise.nightly.guards import check_norms, norms_of, timestamps_of
from floorwise.nightly.ledger import in_currency
from floorwise.nightly.limits import NO_FLOORS, destination
from floorwise.nightly.machine import Action, Move, walk
from floorwise.nightly.publishing import LiveFile, publish
from floorwise.nightly.pull.fetching import fetch_report
from floorwise.nightly.reading import as_guard, read_days, read_window, with_limits_loaded
from floorwise.nightly.report_night import ReportNight
from floorwise.nightly.result import Night, Run
from floorwise.nightly.rollback import memory_for_rollback, restore_earlier_floors
from floorwise.nightly.settings import JOB_NAME, SETTINGS_FILE, Settings, read_settings
from floorwise.nightly.states import Memory
from floorwise.nightly.store import Store
from floorwise.nightly.transitions import BEFORE_READING, move_with_a_report, move_with_bids
from floorwise.policy.arms import in_force
from floorwise.policy.loading import as_policy, code_columns
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.prebid_file import layers_of
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.read.files.documents import parse
from floorwise.read.files.stores import in_store
from floorwise.read.files.text import read_small
from floorwise.read.log import AuctionLog
from floorwise.read.reports.report import Report
from floorwise.read.sources.paths import local_files
from floorwise.totals.fit import TotalsOptions, build_history

_USUAL = 14 * DAY  # the most days that the last one is compared with
_MOST_MISSED = 35 * DAY  # of nights on which the job did not run, which the ledger still fills in


@called_by(SETTINGS_FILE)
def run_night(path: Path, run: Run) -> Night:
    """Run the job that a settings file describes."""
    settings = read_settings(path)
    _check_outputs(settings, path)
    _check_switches(run, settings)
    if run.dry_run:
        settings = settings.model_copy(update={"log": settings.log.changed(rejects=None)})

    with Store.opened(settings.live, Path(settings.state), lock=not run.dry_run) as store:
        stored = memory_for_rollback(store) if run.rollback else store.memory()
        is_edited = store.is_edited(stored)
        command = Command(stored, run.rollback, run.resume, is_edited, settings.reads_a_report)
        move, command = walk(BEFORE_READING, command)
        if move is not None and move.action is Action.ROLLBACK:
            return restore_earlier_floors(store, stored, move.step, settings, run)
        if move is not None and move.action is Action.HELD:
            return Night(Action.HELD, move.step.why, dry_run=run.dry_run, warnings=store.notices)
        if is_edited and stored.releases.stack and not run.resume:
            raise CheckFailed(
                "live-file-edited",
                f"{store.live} is not as the job left it. To go on from the file as it is now, run once with --resume. "
                f"The job's own version is {store.kept(stored.releases.stack[-1])}.",
            )

        live_policy = _live_policy(store.live, settings)
        notices = [*_unused_settings(settings), *_fetch(settings, run)]
        log, memory = _read_and_check(live_policy, with_ticks(command.memory, store.folder), settings, run)
        settings = with_limits_loaded(settings, log.terms)
        live, settings = _live_file(store, live_policy, log, settings)
        with as_guard():
            move = _decide(live, log, memory, settings, run)
        return publish(live, stored, move, settings, run, notices)


def _check_switches(run: Run, settings: Settings) -> None:
    if run.rollback and (run.resume or run.settle or run.rebuild):
        raise InputError("usage", "Give --rollback without --resume, --settle or --rebuild.")
    if run.settle and not settings.reads_a_report:
        raise InputError(
            "usage", "--settle is for a report of totals. With logs of bids, the job does not vary floors."
        )


def _unused_settings(settings: Settings) -> list[Notice]:
    if settings.reads_a_report and "max_rules" in settings.model_fields_set:
        return [Notice("setting-unused", "A report gets a floor for each cell, so max_rules has no effect. Remove it.")]
    return []


def _check_outputs(settings: Settings, path: Path) -> None:
    """Refuse outputs that would replace an input or each other, before the floors change."""
    sources = list(settings.logs)
    if settings.revenue:
        sources.append(settings.revenue.files)
    limits = [own for own in (settings.min_floor, settings.max_floor, settings.floor_history) if isinstance(own, str)]
    inputs: list[str | Path] = [path, *limits, *Path(settings.state).glob("*"), *local_files(sources)]

    local_live = None if in_store(settings.live) else settings.live
    named = [(local_live, None), (settings.report, REPORT_KIND), (settings.log.files.rejects, None)]
    outputs = [(Output(name, settings.log.files.overwrite, inputs), kind) for name, kind in named if name]
    check_apart([output for output, _ in outputs])
    for output, kind in outputs:
        output.check(kind)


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


def _fetch(settings: Settings, run: Run) -> list[Notice]:
    """Bring the folder of reports up to date, if the settings ask for that, and return any warnings.

    A dry run writes nothing, and a replay's clock would make the wrong days final.
    """
    if settings.pull is None or run.dry_run or run.is_replay:
        return []
    return fetch_report(settings.pull, Path(settings.logs[0]), run.now).notices


def _read_and_check(
    live: Policy | None, memory: Memory, settings: Settings, run: Run
) -> tuple[AuctionLog | Report, Memory]:
    """Read the window and any nights that were missed, put it past the guards, and bring the ledger to its currency."""
    of_limits = limit_fields(settings.seller_options, settings.log.files.spelling)
    fields = [*(settings.fields or ()), *(live.features if live else ()), *of_limits]
    named = field_codes(settings.target, settings.fields, settings.field_map)
    codes = [*named, *code_columns(live), *of_limits, *(settings.custom_fields or ())]
    log: AuctionLog | Report
    if settings.reads_a_report:
        log = read_days(settings, run.now, codes)
    else:
        since = 0 if run.rebuild else max(memory.logs.until or run.now, run.now - _MOST_MISSED)
        log = read_window(settings, run, codes, since)
        log.need_mechanism().volume.check_nightly()
        if live is not None and in_force(as_rules(live, JOB_NAME).tables) is not None:
            fields.append("floor")

    timestamps = timestamps_of(log)
    last = int(timestamps[-1])
    seen = memory.logs
    old_currency = seen.currency
    if run.resume:
        seen = replace(seen, usual_since=last - DAY, norms=norms_of(log, last - DAY, last))
    else:
        recent = log.take(timestamps > last - min(microseconds(settings.window), _USUAL))
        check_norms(recent, memory, settings, needed=[*fields, "second bid", "arm"])

    ledger = memory.ledger
    if run.rebuild:  # a day that does not know what it was worked out from is worked out again
        ledger = [day.model_copy(update={"inputs": None}) for day in ledger]
    return log, replace(memory, logs=seen, ledger=in_currency(ledger, old_currency, log))


def _live_file(
    store: Store, policy: Policy | None, log: AuctionLog | Report, settings: Settings
) -> tuple[LiveFile, Settings]:
    """Return the live file in the log's terms, and the settings with any ladder of prices that its target needs."""
    rules = as_rules(policy, JOB_NAME) if policy else RulesModel(tables=[NO_FLOORS])
    place = replace(destination(settings), extras=rules.extras).for_log(log, settings.menu)
    ladder = place.menu(settings.menu).ladder
    if ladder:
        settings = settings.model_copy(update={"price_ladder": list(ladder), "price_step": None})
    with as_guard():
        tables = tables_for(policy, log, JOB_NAME).tables if policy else []
    currency = log.currency or rules.currency
    return LiveFile(store, log, tables, place, currency, has_new_ladder=place.extras != rules.extras), settings


def _decide(live: LiveFile, log: AuctionLog | Report, memory: Memory, settings: Settings, run: Run) -> Move:
    if isinstance(log, Report):
        return move_with_a_report(_report_night(live, log, memory, settings, run))
    revenue = read_revenue_report(settings.revenue, settings.log) if settings.revenue else None
    return move_with_bids(gather(problem_of(log, settings.seller), live.arms, memory, settings, revenue))


def _report_night(live: LiveFile, report: Report, memory: Memory, settings: Settings, run: Run) -> ReportNight:
    """Gather the floors that ran on a report's days, from the copies of the job's releases."""
    if settings.revenue:
        raise InputError("bad-option", "These logs are already a report of revenue. Remove the table [revenue].")
    stated = build_history(report, settings.fields, TotalsOptions(settings.floor_history, groups=settings.groups))
    live.place.check_table(list(stated.cells.columns), stated.rule_count)

    def floors_of(release: int) -> RuleTable:
        if not release:
            return memory.record.replaced or NO_FLOORS
        return tables_for(as_policy(live.store.kept(release), settings.field_map), report, JOB_NAME).main

    releases = memory.releases.schedule
    well_before_the_report = (stated.days[0] - 1) * DAY  # in any time zone
    first = max((time for time in releases if time <= well_before_the_report), default=0)
    schedule = {time: floors_of(release) for time, release in releases.items() if time >= first}
    table = in_force(live.arms) or next(iter(live.arms), None)
    return ReportNight(report, stated, schedule, table, memory, settings, run)
