"""Where a job stands between two runs, from its folder alone."""

from __future__ import annotations

from dataclasses import dataclass
from datetime import UTC, date, datetime, timedelta
from pathlib import Path

from floorwise.core.callers import as_typed
from floorwise.core.errors import InputError, Notice
from floorwise.nightly.checklist import CHECKLIST_FILE, with_ticks
from floorwise.nightly.ledger import statement
from floorwise.nightly.report_night import due_day
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Checklist, Memory, Settled, Varying
from floorwise.nightly.store import Store
from floorwise.present.totals import cell_as_text

_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)


@dataclass(frozen=True)
class ChecklistRow:
    """One change of floor. ``made`` is None until someone has said whether it was."""

    cells: list[str]
    made: bool | None


@dataclass(frozen=True)
class Earned:
    """What the job's floors have earned over the baseline in so many ``days``, with 95% intervals.

    The ``gain`` is money, unless a log of bids has no known ``price_unit``. It is then in the unit of the bids.
    """

    gain: float
    gain_interval: tuple[float, float]
    lift: float | None
    lift_interval: tuple[float, float] | None
    currency: str | None
    days: int


@dataclass(frozen=True)
class Status:
    """Where a job stands.

    Attributes
    ----------
    message, ran_at, warnings
        What the last run said, and when, in UTC. Dry runs and refused ones do not count. Nor does one that a rollback
        held, or that found no new auction in logs of bids.
    checklist_header : list of str
    checklist : list of ChecklistRow
        The changes that are to be made, each with its ``cells`` and whether it was ``made``.
    earned : Earned or None
        The ledger's ``gain``, ``gain_interval``, ``lift``, ``lift_interval``, ``currency`` and number of ``days``.
    next_change : date or None
        While a report's floors vary: the day from which they may change again.
    is_settled, should_settle : bool
        Whether the floors have been settled, and whether the job advises that.
    live, report, checklist_file : Path or None
        Those files, where they exist on this machine.

    Examples
    --------
    >>> import floorwise as fw
    >>> warnings = fw.job.init(None, "page.toml", settings={"state": "page-state"}, overwrite=True)
    >>> fw.job.status("page.toml").is_settled
    False
    """

    message: str | None
    ran_at: datetime | None
    warnings: list[Notice]
    checklist_header: list[str]
    checklist: list[ChecklistRow]
    earned: Earned | None
    next_change: date | None
    is_settled: bool
    should_settle: bool
    live: Path | None
    report: Path | None
    checklist_file: Path | None


def read_status(settings: Settings) -> Status:
    """Return the status. Ticks that cannot be read give a warning, so that the checklist can be ticked off anew."""
    with Store.opened(settings.live, Path(settings.state), lock=False) as store:
        memory = store.memory()
    last = memory.last_run
    warnings = [*(last.warnings if last else ()), *store.notices]
    listed = memory.checklist or Checklist(since=0, header=[], changes=[])
    try:
        listed = with_ticks(memory, store.folder).checklist or listed
    except InputError as error:
        listed = listed.ticked([None] * len(listed.changes))
        warnings.append(Notice(error.code, error.message))

    return Status(
        message=as_typed(last.message) if last else None,
        ran_at=_EPOCH + timedelta(microseconds=last.time) if last else None,
        warnings=warnings,
        checklist_header=listed.header,
        checklist=[ChecklistRow([*map(cell_as_text, change.row)], change.made) for change in listed.changes],
        earned=_earned(memory),
        next_change=_next_change(memory, settings),
        is_settled=isinstance(memory.state, Settled),
        should_settle=last is not None and last.should_settle,
        live=_existing(settings.live),
        report=_existing(settings.report),
        checklist_file=_existing(store.folder / CHECKLIST_FILE),
    )


def _earned(memory: Memory) -> Earned | None:
    ledger = statement(memory.ledger, memory.logs.currency, price_unit=None)
    if not ledger["days"]:
        return None
    figures = {name: ledger["total"][name] for name in ("gain", "gain_interval", "lift", "lift_interval")}
    return Earned(**figures, currency=ledger["currency"], days=len(ledger["days"]))


def _next_change(memory: Memory, settings: Settings) -> date | None:
    changed_at = memory.record.changed_at
    if changed_at is None or not isinstance(memory.state, Varying):
        return None
    zone = settings.time_zone or (memory.last_run.time_zone if memory.last_run else None)
    return _EPOCH.date() + timedelta(due_day(changed_at, settings, zone))


def _existing(name: str | Path | None) -> Path | None:
    return Path(name) if name and Path(name).is_file() else None
