"""Reading the night's logs, and refusing any that are stale, cut short or faulty."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from zoneinfo import available_timezones

from floorwise.backtesting.price_files import seller_of
from floorwise.checks.agreement import MISMATCH
from floorwise.core.callers import called_by
from floorwise.core.dates import DAY, microseconds, on_local_clock
from floorwise.core.errors import CheckFailed, InputError
from floorwise.nightly.outliers import without_outliers
from floorwise.nightly.pull.folder import DayFolder
from floorwise.nightly.result import Run
from floorwise.nightly.settings import SETTINGS_FILE, Settings
from floorwise.read.files.text import is_packed
from floorwise.read.gaps import is_intended
from floorwise.read.log import AuctionLog, Terms
from floorwise.read.reading import read_with
from floorwise.read.reports.report import Report, read_report
from floorwise.read.sources.paths import expand
from floorwise.read.sources.remote import Fetched, fetched

_MOST_FAULTY = 0.05  # of the rows
_CLOCK_SLACK = 14 * DAY // 24  # logs in local time can seem to lie so far in the future


@contextmanager
def as_guard() -> Iterator[None]:
    """Make a fault in the logs stop the job as a guard does. A fault in the settings stays what it is."""
    try:
        yield
    except InputError as error:
        if error.code == "bad-option":
            raise
        raise CheckFailed(error.code, error.message) from None


def read_window(settings: Settings, run: Run, codes: Collection[str], since: int) -> AuctionLog:
    """Return the auctions of the window, and any others ``since`` then, in whole days."""
    span = max(microseconds(settings.window), run.now - since)
    max_age = microseconds(settings.max_age)
    oldest_change = run.now - span - DAY - max_age  # a file that has not changed since holds nothing of that span
    with as_guard(), fetched(settings.logs, settings.log, oldest_change / 1e6) as local:
        log = _read_recent(local, settings, oldest_change, codes)
    if log is None:
        raise _stale("have no recent auction", settings)
    if log.time is None:
        raise CheckFailed("missing-column", f"{log.name} has no times. Name their column: --time.")

    timestamps = log.auctions.timestamps
    past = timestamps[timestamps <= (run.now if run.is_replay else run.now + _CLOCK_SLACK)]
    if not len(past):
        raise _stale("have no recent auction", settings)
    last = past[-1]
    if last < run.now - max_age:
        raise _stale(f"end at {last.astype('M8[us]').astype('M8[s]')}Z", settings)
    _check_believable(log)
    first_midnight = (last - span) // DAY * DAY
    return without_outliers(log.take((timestamps >= first_midnight) & (timestamps <= last)))


def _stale(cause: str, settings: Settings) -> CheckFailed:
    remedy = "Check their delivery, or pass --as-of for old logs."
    return CheckFailed("stale-logs", f"The logs {cause}, and --max-age is {settings.max_age}. {remedy}")


def _check_believable(log: AuctionLog) -> None:
    faulty = sum(count for why, count in log.audit.dropped.items() if not is_intended(why) and "duplicate" not in why)
    if faulty > _MOST_FAULTY * log.audit.rows:
        raise CheckFailed(
            "many-rows-dropped", f"{faulty:,} rows of the logs cannot be used. `floorwise audit` says why."
        )
    warning = log.audit.warning(MISMATCH) or log.audit.warning("another-unit")
    if warning is not None:
        raise CheckFailed(warning.code, warning.message)


def read_days(settings: Settings, now: int, codes: Collection[str]) -> Report:
    """Return the finished days of a report of totals, as far back as the window goes."""
    with as_guard():
        report = _read_report(settings, codes)
    check_zone(report, settings)
    now = on_local_clock(now, zone_of(report, settings))
    timestamps = report.timestamps // DAY * DAY
    last = timestamps[timestamps <= now - DAY].max(initial=0)
    if last + DAY < now - microseconds(settings.max_age):
        remedy = "Export it again, up to yesterday. To try the job on an old report, pass --as-of."
        if settings.pull:
            remedy = "Check that the vendor has later figures. A run with --dry-run or --as-of does not fetch them."
        raise CheckFailed(
            "stale-logs", f"The report has no finished day within --max-age, which is {settings.max_age}. {remedy}"
        )
    return report.take((timestamps <= last) & (timestamps > last - microseconds(settings.window)))


def _read_report(settings: Settings, codes: Collection[str]) -> Report:
    """Read the report. If it was fetched, the folder's note has the zone of its days."""
    if settings.pull is None:
        return read_report(settings.logs, settings.log, codes)

    folder = DayFolder(Path(settings.logs[0]), settings.pull)
    progress = folder.read_progress()
    if not any(folder.path.glob("*.csv")):
        raise InputError(
            "missing-file",
            f"No day has been fetched into {folder.path} yet. Run without --dry-run and --as-of, or again later if the "
            "vendor's figures are delayed.",
        )
    report = read_report(settings.logs, settings.log, codes)
    return replace(report, audit=replace(report.audit, time_zone=progress.time_zone))


def zone_of(report: Report, settings: Settings) -> str | None:
    """Return the time zone of a report's days: that of the settings, or the one that it names. None is UTC."""
    return settings.time_zone or report.time_zone


@called_by(SETTINGS_FILE)
def check_zone(report: Report, settings: Settings) -> None:
    """Refuse a report whose time zone is unknown, or is not that of the settings."""
    named = report.time_zone
    if named is not None and settings.time_zone is None and named not in available_timezones():
        raise CheckFailed(
            "bad-column", f"{report.name} names the time zone {named!r}, which is unknown. Set --time-zone."
        )
    if named is not None and settings.time_zone not in (None, named) and named in available_timezones():
        raise InputError(
            "bad-option", f"--time-zone is {settings.time_zone}, but {report.name} is in {named}. Remove it."
        )


def _read_recent(local: Fetched, settings: Settings, since: int, codes: Collection[str]) -> AuctionLog | None:
    """Read the files that have changed since then, and refuse any that is still being written."""
    files = {path: path.stat() for path in (expand(local.source) if local.source else ())}
    recent = [path for path, status in files.items() if status.st_mtime * 1e6 > since]
    newest = max((files[path].st_mtime for path in recent if not path.name.startswith("_")), default=0)
    for path in recent:
        if files[path].st_size or (files[path].st_mtime == newest and not path.name.startswith("_")):
            _check_whole(path)  # an older empty file is a quiet hour, or a marker
    log = read_with(local._replace(source=recent), settings.log, codes) if recent else None
    for path in recent:
        if path.stat().st_size != files[path].st_size:
            raise CheckFailed("half-written", f"{path} grew while it was read. Run the job once the logs are whole.")
    return log


def _check_whole(path: Path) -> None:
    """Refuse plain text that stops in mid-line. Other formats show a cut when they are read."""
    with path.open("rb") as file:
        file.seek(max(path.stat().st_size - 4, 0))
        tail = file.read()
    ends_well = tail == b"PAR1" or tail.rstrip(b"\0").endswith((b"\n", b"\r", b"}", b"]"))
    if path.suffix in (".part", ".tmp", ".crdownload") or not (ends_well or is_packed(path)):
        raise InputError(
            "half-written", f"{path} seems half written. Run the job once it is whole, with a last line end."
        )


def with_limits_loaded(settings: Settings, terms: Terms) -> Settings:
    """Return the settings with a table in place of each file of limits, in the money of a log's ``terms``."""
    loaded = seller_of(settings.seller_options, terms).options
    limits = {name: loaded.get(f"{name}s", loaded.get(name)) for name in ("min_floor", "max_floor")}
    return settings.model_copy(update=limits)
