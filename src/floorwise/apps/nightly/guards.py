"""Reading the night's logs, and refusing any that would mislead."""

from __future__ import annotations

from collections.abc import Collection
from pathlib import Path

import numpy as np

from floorwise.apps.nightly.settings import Settings
from floorwise.apps.nightly.store import Memory, Norms
from floorwise.apps.nightly.taming import tamed
from floorwise.auction.auctions import NOT_FLOORED, Auctions
from floorwise.core.columns import Categories, fold
from floorwise.core.dates import DAY
from floorwise.core.errors import CheckFailed, InputError
from floorwise.core.spans import microseconds
from floorwise.read.checks.agreement import MISMATCH
from floorwise.read.files.text import is_packed
from floorwise.read.log import AuctionLog
from floorwise.read.paths import expand
from floorwise.read.reading import read_with
from floorwise.read.remote import Fetched, fetched
from floorwise.read.statuses import VOID

_SPELL = DAY // 144
_CLOCK_SLACK = 14 * DAY // 24  # logs in local time can seem to lie so far in the future
_MEANT = (
    "deal",
    "ineligible-bid",
    "not-an-auction",
    "blank-row",
    "repeated-header",
    "test-request",
    "other-auction-type",
    "odd-event",
    "win-notice",
    "where",
    *VOID,
)
_UNFLOORED = 0.3  # of the auctions, by which those without floors may grow in a day
_RESUME = "If that is right, run once with --resume."


def read_window(settings: Settings, now: int, is_replay: bool, codes: Collection[str], since: int) -> AuctionLog:
    """Return the auctions of the window, and any others ``since`` then, in whole days.

    ``is_replay`` says that ``now`` is a time past, after which nothing counts.
    """
    window = max(microseconds(settings.window), now - since) + DAY
    max_age = microseconds(settings.max_age)
    try:
        with fetched(settings.logs, settings.log, (now - window - max_age) / 1e6) as local:
            log = _read_recent(local, settings, now - window - max_age, codes)
    except InputError as error:
        if error.code == "bad-option":
            raise
        raise CheckFailed(error.code, error.message) from None

    if log is not None and log.time is None:
        raise CheckFailed("missing-column", f"{log.name} has no times. Name their column: [log] time.")
    ticks = np.empty(0, np.int64) if log is None else log.auctions.ticks
    past = ticks[ticks <= now + _CLOCK_SLACK * (not is_replay)]
    if log is None or not len(past) or past[-1] < now - max_age:
        last = f"end at {past[-1].astype('M8[us]').astype('M8[s]')}Z" if len(past) else "have no recent auction"
        raise CheckFailed(
            "stale-logs",
            f"The logs {last}, and max_age is {settings.max_age}. Check their delivery, or pass --as-of for old logs.",
        )
    faulty = sum(count for why, count in log.audit.dropped.items() if why not in _MEANT and "duplicate" not in why)
    if faulty > 0.05 * log.audit.rows:
        raise CheckFailed(
            "many-rows-dropped", f"{faulty:,} rows of the logs cannot be used. `floorwise audit` says why."
        )
    if stop := log.audit.warning(MISMATCH) or log.audit.warning("another-unit"):
        raise CheckFailed(stop.code, stop.message)
    return tamed(log.take((ticks >= (past[-1] - window + DAY) // DAY * DAY) & (ticks <= past[-1])))


def read_days(settings: Settings, now: int, codes: Collection[str]) -> AuctionLog:
    """Return the finished days of a report of totals, as far back as the window goes."""
    try:
        log = read_with(settings.logs, settings.log, codes)
    except InputError as error:
        raise (error if error.code == "bad-option" else CheckFailed(error.code, error.message)) from None
    ticks = log.auctions.ticks // DAY * DAY
    last = ticks[ticks <= now - DAY].max(initial=0)
    if last + DAY < now - microseconds(settings.max_age):
        raise CheckFailed(
            "stale-logs",
            f"The report has no finished day within max_age, which is {settings.max_age}. Export the latest days, or "
            "pass --as-of for an old report.",
        )
    return log.take((ticks <= last) & (ticks > last - microseconds(settings.window)))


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


def norms_of(log: AuctionLog, start: int, stop: int) -> Norms | None:
    """Describe the auctions after ``start`` and up to ``stop``, if there are any."""
    part = log.take((log.auctions.ticks > start) & (log.auctions.ticks <= stop))
    if not len(part):
        return None
    present = {"second bid": part.second > 0, "floor": part.top < 0 if part.floor is None else part.floor > 0}
    for name, column in [*part.columns.columns.items(), *([("arm", part.auctions.arm)] if part.auctions.arm else [])]:
        present[name] = column.codes >= 0 if isinstance(column, Categories) else column == column
    first = log.auctions.ticks[0] - DAY * log.terms.is_totals  # a row of a report is a whole day
    days = max(min(stop - start, stop - first) / DAY, 1 / 24)
    bids = part.top[part.top > 0]
    return Norms(
        daily_auctions=float(part.auctions.weights.sum() / log.sample_share / days),
        typical_bid=float(np.median(bids)) if len(bids) else 0.0,
        currency=log.currency,
        filled={name: float(rows.mean()) for name, rows in present.items()},
    )


def check_norms(log: AuctionLog, memory: Memory, settings: Settings, needed: Collection[str]) -> None:
    """Compare the last 24 hours with the days before them, and with the last good night."""
    last = int(log.auctions.ticks[-1])
    today = norms_of(log, last - DAY, last)
    assert today is not None
    if log.terms.has_bids:
        _check_burst(log.auctions, max(memory.seen_until or 0, memory.usual_since or 0))
        _check_floored(log, memory)
    first = max(int(log.auctions.ticks[0]) - 1, memory.usual_since or int(log.auctions.ticks[0]) - 1)
    earlier = norms_of(log, first, last - DAY) if first < last - 1.5 * DAY else None
    for usual in filter(None, (memory.norms, earlier)):
        shift = today.typical_bid / usual.typical_bid if usual.typical_bid else 1.0
        lost = [
            name
            for name, share in usual.filled.items()
            if fold(name) in map(fold, needed) and share > 0.05 and today.filled.get(name, 0.0) < share / 10
        ]
        if today.currency != usual.currency:
            code = "new-currency"
            cause = f"is in {today.currency}, where it was in {usual.currency}"
        elif today.daily_auctions < settings.min_volume * usual.daily_auctions:
            code = "volume-collapse"
            cause = f"has {today.daily_auctions:,.0f} auctions, where {usual.daily_auctions:,.0f} are usual"
        elif not 1 / settings.max_price_shift <= shift <= settings.max_price_shift:
            code = "price-shift"
            cause = f"has bids {shift:.3g} times the usual. Check their unit"
        elif lost:
            code = "missing-column"
            cause = f"has hardly any {lost[0]}, where earlier days do"
        else:
            continue
        raise CheckFailed(code, f"The last day of the logs {cause}. {_RESUME}")


def _check_floored(log: AuctionLog, memory: Memory) -> None:
    """Refuse a day on which most pages ran without the floors, if they ran with them before."""
    ticks = log.auctions.ticks
    is_new = ticks > max(ticks[-1] - DAY, memory.usual_since or 0)
    without = log.auctions.in_arms(NOT_FLOORED)
    before = ~is_new & (ticks > max(ticks[-1] - 2 * DAY, memory.usual_since or 0))
    if (
        memory.releases
        and before.any()
        and is_new.any()
        and without[is_new].mean() > without[before].mean() + _UNFLOORED
    ):
        raise CheckFailed(
            "unfloored",
            f"{without[is_new].mean():.0%} of the last day's auctions ran without the floors, where "
            f"{without[before].mean():.0%} did the day before. Check that pages can fetch them in time. {_RESUME}",
        )


def _check_burst(auctions: Auctions, since: int) -> None:
    """Refuse ten minutes with ten times the auctions of a busy spell, as forged events would bring."""
    starts, spell = np.unique(auctions.ticks // _SPELL, return_inverse=True)
    weight = auctions.weights / np.median(auctions.weights)
    usual = np.bincount(spell, weight)
    counts = np.bincount(spell, weight * (auctions.ticks > since))
    if len(usual) >= 48 and counts.max() > max(10 * np.quantile(usual, 0.9), 0.02 * counts.sum(), 100):
        when = np.datetime64(int(starts[counts.argmax()]) * _SPELL, "us").astype("M8[m]")
        raise CheckFailed(
            "burst",
            f"{counts.max():,.0f} auctions came in the ten minutes from {when}Z, where {np.median(usual):,.0f} are "
            f"usual. They may be "
            f"forged: move their file away. {_RESUME}",
        )
