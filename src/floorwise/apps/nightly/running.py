"""A night from start to end, and a rollback."""

from __future__ import annotations

import time
from collections.abc import Iterator
from dataclasses import asdict, dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path
from typing import Any

from floorwise.apps.nightly.ad_server import read_report
from floorwise.apps.nightly.candidates import destination, publishable
from floorwise.apps.nightly.deciding import next_move
from floorwise.apps.nightly.guards import check_norms, norms_of, read_window
from floorwise.apps.nightly.ledger import statement
from floorwise.apps.nightly.settings import Settings, read_settings
from floorwise.apps.nightly.store import Memory, Store
from floorwise.auction.auctions import CONTROL
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.core.file_kinds import REPORT_KIND
from floorwise.core.outputs import Output, check_apart
from floorwise.exports.csv_table import as_csv
from floorwise.pipeline.live import Reading
from floorwise.pipeline.results import Backtest
from floorwise.pipeline.steps import problem_of, tables_for
from floorwise.policy.arms import CURRENT, in_force
from floorwise.policy.changes import Change, changes
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.prebid_file import layers_of
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.present.report.page import write_page
from floorwise.present.report.writing import view_of
from floorwise.read.files.documents import parse
from floorwise.read.files.stores import in_store
from floorwise.read.files.text import read_small
from floorwise.read.log import AuctionLog
from floorwise.read.paths import local_files

_HEADLINES = {
    "publish": ("adopt", "New floors are live"),
    "keep": ("keep", "The floors stay as they are"),
    "start-test": ("experiment", "A live test has started"),
    "wait": ("experiment", "The live test goes on"),
    "end-test": ("keep", "The live test has ended, with no change of floors"),
}
_NO_FLOORS = RuleTable.constant(0.0).changed(name=f"{CURRENT}-none")


@dataclass(frozen=True)
class Night:
    """What a run did: its ``action``, whether that ``changed`` the live file, and why."""

    action: str
    message: str
    changed: bool = False
    dry_run: bool = False
    diff: str | None = None
    report: str | None = None
    arms: dict[str, float] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    evidence: Backtest | Reading | None = None
    warnings: list[Notice] = field(default_factory=list)
    ledger: dict[str, Any] | None = None
    reaction: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what ``run --json`` prints."""
        evidence = self.evidence.to_dict() if self.evidence else None
        return {"ledger": self.ledger} | asdict(replace(self, evidence=None)) | {"evidence": evidence}


def run_night(
    path: Path, dry_run: bool = False, rollback: bool = False, resume: bool = False, as_of: datetime | None = None
) -> Night:
    """Run the job that a settings file describes."""
    settings = read_settings(path)
    report = _checked_report(settings, path)
    if rollback and resume:
        raise InputError("usage", "Give --rollback or --resume, but not both.")
    if dry_run:
        settings = settings.model_copy(update={"log": settings.log.changed(rejects=None)})
    with Store.opened(settings.live, Path(settings.state), lock=not dry_run) as store:
        memory = store.memory()
        if rollback:
            return _roll_back(store, memory, settings, dry_run)
        if memory.held and not resume:
            return Night("held", "A rollback holds, so nothing was read or changed. Lift it with --resume.")
        if memory.releases and memory.live_hash != store.live_hash() and not resume:
            raise CheckFailed(
                "live-file-edited",
                f"{store.live} is not as the job left it. To go on from the file as it is now, run once with --resume. "
                f"The job's own version is {store.kept(memory.releases[-1])}.",
            )
        night = _advance(store, memory, settings, dry_run, resume, as_of)
        return _reported(night, report) if report and night.arms and not dry_run else night


def _checked_report(settings: Settings, path: Path) -> Output | None:
    """Refuse outputs that would replace an input or each other, before the floors change. Return the report's."""
    files = settings.log.files
    sources = [*settings.logs, *([settings.revenue.files] if settings.revenue else [])]
    inputs = [path, *Path(settings.state).glob("*"), *local_files(sources)]
    live, report, rejects = (
        Output(name, files.overwrite, inputs) if name and not (name == settings.live and in_store(name)) else None
        for name in (settings.live, settings.report, files.rejects)
    )
    check_apart([*filter(None, (live, report, rejects))])
    for output, kind in ((live, None), (report, REPORT_KIND), (rejects, None)):
        if output:
            output.check(kind)
    return report


def _reported(night: Night, output: Output) -> Night:
    """Write the night's report. The floors are already live, so a failure here is only a warning."""
    view = view_of(night.evidence) if night.evidence else {}
    verdict, advice = _HEADLINES[night.action]
    try:
        write_page(
            view
            | {
                "verdict": verdict,
                "advice": advice,
                "why": night.message,
                "note": "the nightly job",
                "ledger": night.ledger,
            },
            output,
        )
    except OSError as error:
        return replace(night, warnings=[*night.warnings, Notice("no-report", f"Cannot write {output.path}: {error}.")])
    return replace(night, report=str(output.path))


def _advance(
    store: Store, stored: Memory, settings: Settings, dry_run: bool, resume: bool, as_of: datetime | None
) -> Night:
    live = _live_policy(store.live, settings)
    needed = [*(settings.fields or ()), *(live.features if live else ())]
    now = time.time() if as_of is None else as_of.replace(tzinfo=as_of.tzinfo or UTC).timestamp()
    log = read_window(settings, round(now * 1e6), as_of is not None, [*needed, *settings.field_map])
    log.need_mechanism().volume.check_nightly()
    last = int(log.auctions.ticks[-1])
    is_foreign = not stored.releases or stored.live_hash != store.live_hash()
    memory = stored.model_copy(update={"held": False} | ({"test_since": None} if is_foreign or stored.held else {}))

    def taken_over(state: Memory) -> Memory:
        return store.taken_over(state) if is_foreign else state

    if resume:
        memory = memory.model_copy(update={"usual_since": last - DAY, "norms": norms_of(log, last - DAY, last)})
    else:
        if live is not None and in_force(as_rules(live, "The nightly job").tables) is not None:
            needed.append("floor")
        check_norms(log, memory, settings, [*needed, "second bid", "arm"])
    if memory.seen_until is not None and last <= memory.seen_until:
        if (memory != stored or is_foreign) and not dry_run:
            store.remember(taken_over(memory))
        return Night(
            "nothing-new",
            "The logs have no auction that the last run did not see.",
            dry_run=dry_run,
            ledger=statement(memory.ledger, log.currency, log.price_unit),
        )
    try:
        running = tables_for(live, log, "The nightly job").tables if live else []
        report = read_report(settings.revenue, settings.log) if settings.revenue else None
        decision = next_move(problem_of(log, settings.seller), running, memory, settings, report)
    except InputError as error:
        raise (error if error.code == "bad-option" else CheckFailed(error.code, error.message)) from None

    held = as_rules(live, "The nightly job") if live else RulesModel(tables=[_NO_FLOORS])
    place = replace(destination(settings), extras=held.extras)
    currency = log.currency or held.currency
    text, notices = place.text(decision.tables or [_NO_FLOORS], currency, log.price_unit)
    changed = text != place.text(running, currency, log.price_unit)[0] if running else bool(decision.tables)
    memory = decision.memory.model_copy(update={"seen_until": last, "norms": norms_of(log, last - DAY, last)})
    moved = changes(in_force(running) or _NO_FLOORS, in_force(decision.tables) or _NO_FLOORS)
    diff = None
    if not dry_run and changed:
        diff = str(store.publish(stored, taken_over(memory), text, _diff(running, decision.tables)))
    elif not dry_run:
        store.remember(taken_over(memory))
    if settings.revenue and memory.ledger and memory.ledger[-1].day < last // DAY - 2:
        notices.append(
            Notice(
                "stale-revenue",
                "The revenue report lacks the last days, so nothing is learned from them. Check its delivery.",
            )
        )
    notices += _unused_columns(log, in_force(running), settings)
    why = decision.why
    if changed and decision.action == "keep":
        why += " The file gains an exploring slice."
    warnings = [*(decision.evidence or log.audit).warnings, *notices]
    moved = [change for change in moved if change.change != "same"]
    return Night(
        decision.action,
        why,
        changed,
        dry_run,
        diff,
        None,
        _arms(decision.tables),
        moved,
        decision.evidence,
        warnings,
        statement(memory.ledger, currency, log.price_unit),
        decision.reaction and decision.reaction._asdict(),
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
    policy = as_policy(path, settings.field_map)
    text = read_small(path)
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
        moved = (change for change in changes(in_force(old) or _NO_FLOORS, table) if change.change != "same")
        rows += [[table.name, move.rule, move.change, move.before, move.after] for move in moved]
    return as_csv(rows)


def _roll_back(store: Store, memory: Memory, settings: Settings, dry_run: bool) -> Night:
    """Restore the release before the live one; or, if the live file was edited by hand, the job's last."""
    is_edited = memory.live_hash != store.live_hash()
    releases = memory.releases if is_edited else memory.releases[:-1]
    if not releases:
        raise CheckFailed("nothing-to-roll-back", f"{store.folder} holds no earlier version of {store.live}.")
    currency = memory.norms.currency if memory.norms else None
    if releases[-1]:
        as_policy(store.kept(releases[-1]))  # a damaged copy must not go live
        content = store.kept(releases[-1]).read_bytes()
        what = str(store.kept(releases[-1]))
    else:
        content = (
            destination(settings).text([_NO_FLOORS], currency, "cpm" if settings.target != "csv" else None)[0].encode()
        )
        what = "a file with no floors"
    if not dry_run:
        after = store.taken_over(memory) if is_edited else memory
        store.switch(memory, after.model_copy(update={"releases": releases, "held": True, "test_since": None}), content)
    return Night("rollback", f"Went back to {what}. That holds until you run with --resume.", True, dry_run)
