"""Bringing a folder of daily reports up to date.

Each finished day is fetched on every run until it is final, which it is once it has been fetched whole at an age at
which vendors seldom revise it. That one rule fills gaps, takes in revisions, and waits for delayed figures.
"""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field
from datetime import date, datetime, timedelta
from pathlib import Path
from zoneinfo import ZoneInfo, ZoneInfoNotFoundError

from floorwise.core.errors import InputError, Notice, need_extra
from floorwise.nightly.pull.folder import DayFolder, Progress
from floorwise.nightly.pull.settings import PullSettings
from floorwise.nightly.pull.vendor import Row, Span, Vendor
from floorwise.read.files.caps import MOST_REPORT_DAYS

_ONE_DAY = timedelta(days=1)
#: A day counts as finished so long after its midnight, since a vendor's figures trail the traffic.
_LAG_SECONDS = 4 * 3600
#: So many of the latest finished days are not final yet.
_REVISED_DAYS = timedelta(days=3)
#: Rows that cannot be used get a warning if they have more than this share of the revenue.
_NOTABLE_SHARE = 0.01


@dataclass(frozen=True)
class FetchResult:
    """What a fetch did.

    Attributes
    ----------
    paths : list of Path
        The files that it wrote, one for each day, in order.
    time_zone : str
        The zone of the report's days, such as ``America/New_York``.
    currency : str
        That of its revenue.
    """

    paths: list[Path]
    time_zone: str
    currency: str
    notices: list[Notice]


def fetch_report(settings: PullSettings, folder: Path, now: int) -> FetchResult:
    """Fetch the finished days that a folder lacks, or that the vendor may have revised.

    Nothing is written until every reply is in, so a failure at the vendor leaves the folder as it was.

    Parameters
    ----------
    folder : Path
        It gets a file for each day, and may hold no others. It is created if need be.
    now : int
        Microseconds since 1970.
    """
    files = DayFolder(folder, settings)
    progress = files.read_progress()

    with closing(_connect(settings)) as vendor:
        account = vendor.fetch_account()
        last_day = _last_finished_day(now, account.time_zone)
        first_day = _first_day(settings, progress, last_day)
        due = [day for day in Span(first_day, last_day).days if _is_due(day, progress, files)]

        download = _Download(vendor, account.currency, last_final_day=last_day - _REVISED_DAYS)
        for span in _join_into_spans(due):
            download.fetch(span)

    usable = {day: list(filter(_is_usable, rows)) for day, rows in download.days.items()}
    filled = {day: rows for day, rows in usable.items() if rows}
    if not filled and not download.delayed and progress.first_day is None:
        raise InputError(
            "empty-log",
            f"{vendor.name} has no requests for {settings.account} on {Span(first_day, last_day)}. Check [pull] "
            "account and filters.",
        )

    # A day without rows had no traffic if a later day has some. Otherwise its figures may be still to come.
    last_filled = max([*filled, *progress.final], default=date.min)
    awaited = [day for day in usable if day not in filled and (day > last_filled or files.file_of(day).exists())]
    final = {day: len(rows) for day, rows in usable.items() if day <= download.last_final_day and day not in awaited}

    progress = Progress(
        query=progress.query, time_zone=account.time_zone, first_day=first_day, final=progress.final | final
    )
    paths = files.write(filled, account.currency, progress)
    return FetchResult(paths, account.time_zone, account.currency, list(_notices(download, awaited)))


def _connect(settings: PullSettings) -> Vendor:
    if settings.source == "admob":
        need_extra("google", "googleapiclient")
        from floorwise.nightly.pull.admob import AdMob

        return AdMob(settings)

    need_extra("google", "google", "google.ads", "google.ads.admanager_v1")  # a package must be found before its parts
    from floorwise.nightly.pull.ad_manager import AdManager

    return AdManager(settings)


def _last_finished_day(now: int, time_zone: str) -> date:
    try:
        zone = ZoneInfo(time_zone)
    except (ZoneInfoNotFoundError, ValueError):
        raise InputError(
            "bad-source", f"The account's time zone, {time_zone!r}, is unknown here. Run: pip install --upgrade tzdata"
        ) from None
    return datetime.fromtimestamp(now // 1_000_000 - _LAG_SECONDS, zone).date() - _ONE_DAY


def _first_day(settings: PullSettings, progress: Progress, last_day: date) -> date:
    """Return the day from which the folder should have no gap."""
    first_day = last_day - timedelta(settings.first_days - 1)
    if progress.first_day is not None:
        first_day = min(first_day, progress.first_day)
    return max(first_day, last_day - timedelta(MOST_REPORT_DAYS - 1))  # a history is cut to those


def _is_due(day: date, progress: Progress, files: DayFolder) -> bool:
    """Return whether a day is not final, or has lost its file."""
    if day not in progress.final:
        return True
    return progress.final[day] > 0 and not files.file_of(day).exists()


def _join_into_spans(days: Iterable[date]) -> list[Span]:
    """Return the fewest spans that hold just these days."""
    spans: list[Span] = []
    for day in sorted(days):
        if spans and spans[-1].last + _ONE_DAY == day:
            spans[-1] = Span(spans[-1].first, day)
        else:
            spans.append(Span(day, day))
    return spans


@dataclass
class _Download:
    """The replies of one run.

    Attributes
    ----------
    days : dict
        The rows of each day that came in a whole reply.
    delayed : list of date
        The days whose figures the vendor says are behind. Their rows are not kept.
    """

    vendor: Vendor
    currency: str
    last_final_day: date
    days: dict[date, list[Row]] = field(default_factory=dict)
    delayed: list[date] = field(default_factory=list)
    warnings: set[str] = field(default_factory=set)

    def fetch(self, span: Span) -> None:
        """Fetch these days, in as many parts as it takes."""
        reply = self.vendor.fetch_days(span, self.currency)
        if reply.is_cut:
            self._fetch_in_halves(span)
        elif reply.is_delayed:
            self._fetch_without_recent_days(span)
        elif any(not span.first <= row.day <= span.last for row in reply.rows):
            raise self.vendor.unreadable()
        else:
            self.days.update({day: [] for day in span.days})
            for row in reply.rows:
                self.days[row.day].append(row)
            self.warnings.update(reply.warnings)

    def _fetch_in_halves(self, span: Span) -> None:
        if span.first == span.last:
            raise InputError(
                "too-large",
                f"{span} alone has more rows than {self.vendor.name} sends in one reply. Name fewer [pull] labels, or "
                "add filters.",
            )
        middle = span.first + (span.last - span.first) // 2
        self.fetch(Span(span.first, middle))
        self.fetch(Span(middle + _ONE_DAY, span.last))

    def _fetch_without_recent_days(self, span: Span) -> None:
        """A warning of delay does not say which days it is about, so ask whether the older ones alone get it too."""
        if span.first <= self.last_final_day < span.last:
            self.fetch(Span(span.first, self.last_final_day))
            span = Span(self.last_final_day + _ONE_DAY, span.last)
        self.delayed.extend(span.days)


def _is_usable(row: Row) -> bool:
    """Return whether a row has requests, and no total below 0.

    An ad that is shown a day after it was loaded can leave revenue in a row with no requests. The reader would refuse
    the whole report for it.
    """
    return (row.requests or 0) > 0 and (row.impressions or 0) >= 0 and (row.revenue_micros or 0) >= 0


def _notices(download: _Download, awaited: list[date]) -> Iterator[Notice]:
    vendor = download.vendor.name
    if download.delayed:
        yield Notice(
            "vendor-warning",
            f"{vendor} says that its figures for {_name_days(download.delayed)} are delayed, so they were not taken. "
            "The next run asks for them again.",
        )
    for warning in sorted(download.warnings):
        yield Notice("vendor-warning", f"{vendor} warns: {warning!r}. Check whether that changes your figures.")
    if awaited:
        yield Notice("day-left-out", f"{vendor} sent no requests for {_name_days(awaited)}. The next run asks again.")

    rows = [row for day in download.days.values() for row in day]
    revenue = sum(abs(row.revenue_micros or 0) for row in rows)
    left_out = sum(abs(row.revenue_micros or 0) for row in rows if not _is_usable(row))
    if left_out > _NOTABLE_SHARE * revenue:
        yield Notice(
            "rows-dropped",
            f"{left_out / revenue:.0%} of {vendor}'s revenue is in rows with no requests or with a total below 0, "
            "which were left out. Name fewer [pull] labels.",
        )


def _name_days(days: Iterable[date]) -> str:
    return ", ".join(map(str, _join_into_spans(days)))
