"""``Report``: daily totals to learn floors from."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.callers import as_typed
from floorwise.core.columns import Column, Table, period
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.notebook import table_as_frame
from floorwise.core.outputs import Output
from floorwise.core.personal import is_personal_column
from floorwise.core.words import Words
from floorwise.read.audit import UNUSED, Audit, ColumnRole, why_found
from floorwise.read.columns.conditions import Condition
from floorwise.read.columns.currencies import infer_price_conversion
from floorwise.read.columns.headings import counts_a_part, is_admobs_revenue, suits
from floorwise.read.columns.layouts import WHERE, Layout
from floorwise.read.columns.roles import Roles
from floorwise.read.gaps import rows_dropped
from floorwise.read.log import Input, Terms
from floorwise.read.options import LogOptions
from floorwise.read.reports.repeats import splits_by_network
from floorwise.read.reports.roles import COUNTS, MONEY, PER, SUMS
from floorwise.read.reports.rows import ABOUT_THE_FILE, DatedRows, dated_rows
from floorwise.read.writers import write_rejects

_MOST_UNKNOWN_SHARE = 0.01  # of a day's requests. If more of them have an empty cell, the day is not in yet
_NAMED_DAYS = 5  # in a message
_QUOTED_CHARACTERS = 200  # of a vendor's warning


@dataclass(frozen=True, repr=False)
class Report(Input):
    """A report of totals, in order of time. ``read_log`` makes one.

    Attributes
    ----------
    timestamps : array
        Each row's time.
    labels : Table
        Each row's labels. ``audit.features`` names those that floors may depend on.
    requests, impressions, revenue, floor : arrays
        The revenue is money, and the floor is a CPM. A report need not have impressions or floors.
    currency, time_zone : str or None
    audit : Audit
    per : array or None
        The count that ``--per`` names.
    is_optimized : bool
        Whether a cell with no floor runs on the vendor's own floors.

    Examples
    --------
    >>> import floorwise as fw
    >>> import pandas as pd
    >>> days = pd.date_range("2026-03-01", periods=28)
    >>> totals = pd.DataFrame({"date": days, "country": "US", "requests": 50_000, "revenue": 60.0, "floor": 0.5})
    >>> fw.read_log(totals, requests="requests")
    Report(28 rows, labels=['country'])
    """

    timestamps: Ints
    labels: Table
    requests: Floats
    impressions: Floats | None
    revenue: Floats
    floor: Floats | None
    terms: Terms
    audit: Audit
    findings: list[Finding]
    per: Floats | None = None
    is_optimized: bool = False

    def __len__(self) -> int:
        return len(self.timestamps)

    def __repr__(self) -> str:
        return f"Report({len(self):,} rows, labels={self.audit.features})"

    @property
    def time_zone(self) -> str | None:
        """The zone of its days, if it says."""
        return self.audit.time_zone

    @property
    def prices(self) -> Floats:
        """The mean CPM of each row's impressions, or of its requests if it has none."""
        shown = self.requests if self.impressions is None else np.minimum(self.impressions, self.requests)
        return 1000 * self.revenue / np.where(shown > 0, shown, self.requests)

    def take(self, rows: Mask) -> Report:
        """Return those rows. The audit still describes them all."""
        arrays = {name: values[rows] for name, values in vars(self).items() if isinstance(values, np.ndarray)}
        return replace(self, labels=self.labels.take(rows), **arrays)  # type: ignore[arg-type]

    def to_frame(self, library: str | None = None) -> Any:
        """Return the rows as a pandas or else Polars dataframe."""
        columns: dict[str, Column] = {"date": self.timestamps.view("M8[us]")}
        for role in (*COUNTS, *MONEY):
            if getattr(self, role) is not None:
                columns[role] = getattr(self, role)
        return table_as_frame(self.labels.only(self.audit.features).with_columns(columns), library)


def read_report(source: Any, options: LogOptions, codes: Collection[str] = (), by_arm: bool = False) -> Report:
    """Read a report. ``codes`` name columns that are labels, whatever they hold.

    A live test's is read ``by_arm``, which then is the label ``arm``.
    """
    _check_options(options)
    named = {role: getattr(options.columns, role) for role in ("time", *COUNTS, *MONEY)}
    if by_arm and (options.columns.per or options.columns.baseline):
        raise InputError("bad-option", "--per and --baseline do not apply to a live test. Leave them out.")
    if options.columns.per:  # never found by its heading, since only the user knows that floors cannot move it
        named[PER] = options.columns.per
    if by_arm:
        named["arm"] = options.columns.arm
    micros = True if options.money.price_unit == "micros" else None

    with dated_rows(source, options, named, ("requests", "revenue"), micros, codes) as rows:
        _leave_out_unwanted(rows)
        rows.check_readable()
        _check_not_by_network(rows)
        terms = _convert_money(rows)
        findings = [*_leave_out_unknown(rows), *_vendors_remarks(rows)]
        rows.check_not_empty()
        if rejects := options.files.rejects:
            rejected = [(reason, rows.cells.numbers[marked]) for reason, marked in rows.reasons.rows.items()]
            write_rejects(rows.sample, rejected, Output(rejects, options.files.overwrite, rows.raw.files))

    audit = _audit(rows, terms)
    findings = [*rows_dropped(audit.dropped, audit.rows), *findings]
    order = np.argsort(rows.timestamps[rows.used], kind="stable")
    numbers = {role: values[rows.used][order] for role, values in rows.numbers.items()}
    return Report(
        timestamps=rows.timestamps[rows.used][order],
        labels=rows.label_table(rows.texts).take(order),
        requests=numbers["requests"],
        impressions=numbers.get("impressions"),
        revenue=numbers["revenue"],
        floor=numbers.get("floor"),
        terms=terms,
        audit=audit.listing(findings, Words()),
        findings=findings,
        per=numbers.get(PER),
        is_optimized=_is_optimized(rows),
    )


def _is_optimized(rows: DatedRows) -> bool:
    """Every ad unit in AdMob starts with Google's optimized floors."""
    stated = rows.raw.options.columns.baseline
    return is_admobs_revenue(rows.roles["revenue"].name) if stated is None else stated == "as-it-was"


def _check_options(options: LogOptions) -> None:
    if options.money.price_unit not in (None, "cpm", "micros"):
        raise InputError("bad-option", "A report's floors are CPM, and its revenue is money. Leave out --price-unit.")
    name = options.columns.requests
    if name and (counts_a_part(name) or suits("impressions", name)):
        raise InputError(
            "bad-option",
            f"{name!r} counts only what was filled, and per impression a higher floor always seems to gain. "
            "Give --requests the column of all requests.",
        )


def _leave_out_unwanted(rows: DatedRows) -> None:
    """Leave out the rows that fail ``--where``, and those without requests."""
    if text := rows.raw.options.columns.where:
        outcomes = {role: column for role, column in rows.roles.items() if role in ("revenue", "impressions")}
        roles = Roles(ids=[], time=rows.roles["time"], outcomes=outcomes)
        condition = Condition.of(text, rows.sample, rows.spelling, roles)
        condition.check_not_on_outcomes(rows.sample, np.ones(len(rows.sample), np.bool_))
        rows.reasons.add(WHERE, ~condition.holds(rows.cells))

    is_idle = ~(rows.numbers["requests"] > 0) & ~rows.unreadable["requests"]
    has_earned = is_idle & (rows.numbers["revenue"] > 0) & rows.reasons.is_used
    if has_earned.any():
        raise InputError(
            "bad-column",
            f"{rows.raw.place(rows.cells.numbers[has_earned.argmax()])} has revenue, but no count above 0 in the "
            f"column {rows.roles['requests'].name!r}. Mend such rows, or leave them out with --where.",
        )
    rows.reasons.add("no-requests", is_idle)


def _check_not_by_network(rows: DatedRows) -> None:
    """Refuse a report in which a label splits the rows by network, unless the user named it as a feature."""
    used = rows.used
    if not len(used):
        return

    labels = {name: rows.texts[name][used] for name in rows.labels.cells}
    features = set(map(rows.raw.get, rows.raw.options.inputs.features or ()))
    for name in labels:
        if name == "arm" or rows.raw.get(name) in features:
            continue
        if splits_by_network(name, labels, rows.timestamps[used], rows.numbers["requests"][used]):
            raise InputError(
                "bad-column",
                f"{rows.raw.name} is split by {name!r}, so one request may be counted several times. Export it "
                "without that column. If each request goes to only one, name the labels in --features.",
            )


def _convert_money(rows: DatedRows) -> Terms:
    """Bring the revenue and the floors to the currency of the results, and return what they then mean."""
    raw = rows.raw
    money = raw.options.money
    column = raw.need(money.currency_column, "--currency-column") if money.currency_column else raw.get("currency")
    stated = None if column else rows.stated_currency

    priced = {role: rows.roles[role] for role in MONEY if role in rows.roles}
    options = raw.options.changed(currency=stated, rate=None) if stated else raw.options
    conversion = infer_price_conversion(rows.sample, Layout(options), rows.spelling, column, list(priced.values()))
    spelling = rows.sample.spelling | raw.options.files.spelling
    terms = Terms(money.currency or conversion.currency, "cpm", money.rate, spelling=spelling)

    for role, prices in priced.items():
        rate = conversion.rates_for(rows.cells, prices) * terms.rate_of(stated, raw.name)
        rows.numbers[role] *= np.where(np.greater(rate, 0), rate, np.nan)
    if column:
        rows.roles["currency"] = column
    return terms


def _leave_out_unknown(rows: DatedRows) -> Iterator[Finding]:
    """Leave out the rows with an empty amount, which is not 0, and yield a finding for whole days that go.

    Such a row's day goes too, unless those rows are a small part of it: the empty cells may be those that earned
    nothing, and the rest would then flatter the day.
    """
    for role in ("floor", "impressions"):
        if role in rows.numbers and np.isnan(rows.numbers[role]).all():
            del rows.numbers[role]

    for role in ("revenue", "floor", "impressions", PER):
        if role not in rows.numbers:
            continue
        used = rows.used
        is_unknown = np.isnan(rows.numbers[role][used])
        requests = rows.numbers["requests"][used]
        days, day = np.unique(rows.timestamps[used] // DAY, return_inverse=True)
        is_incomplete = np.bincount(day, requests * is_unknown) > _MOST_UNKNOWN_SHARE * np.bincount(day, requests)
        rows.leave_out(f"unknown-{role}", is_unknown | is_incomplete[day])
        if is_incomplete.any():
            yield Finding(
                "day-left-out",
                "The column {column!r} has empty cells on {days}, so that is left out. Export it again once the "
                "figures are in, or write 0 where there was nothing.",
                {"column": rows.roles[role].name, "days": _name_days(days[is_incomplete])},
            )


def _name_days(days: Ints) -> str:
    latest = ", ".join(map(str, days[-_NAMED_DAYS:].astype("M8[D]")))
    return f"{latest} and earlier" if len(days) > _NAMED_DAYS else latest


def _vendors_remarks(rows: DatedRows) -> Iterator[Finding]:
    """Yield a finding for each warning in the file's footer, and one if the footer says that rows are missing."""
    for warning in chain.from_iterable(rows.about_the_file("footer.warnings")):
        parts = warning.values() if isinstance(warning, dict) else [warning]
        text = " ".join(filter(None, map(str, parts)))
        template = "The report's source warns: {text!r}. Export it again once its figures are final."
        yield Finding("vendor-warning", template, {"text": text[:_QUOTED_CHARACTERS]}, allows="experiment")

    matching = sum(int(count) for count in rows.about_the_file("footer.matchingRowCount") if str(count).isdecimal())
    if matching > len(rows.cells):
        template = "The report's source had {count:,} rows, and sent only a part of them. Export fewer days at a time."
        yield Finding("vendor-warning", template, {"count": matching}, allows="keep")


def _column_roles(rows: DatedRows) -> Iterator[ColumnRole]:
    raw = rows.raw
    inputs = raw.options.inputs
    role_of = {column: role for role, column in rows.roles.items()}
    named = set(map(raw.get, inputs.features or ()))
    excluded = set(map(raw.get, inputs.exclude or ()))

    for column in raw.columns:
        if pa.types.is_struct(column.type):  # its keys are columns of their own
            continue
        name = column.name
        if column in role_of:
            yield ColumnRole(name, role_of[column], why_found(role_of[column], raw.options))
        elif name not in rows.texts:
            yield ColumnRole(name, UNUSED, "describes the file" if name.startswith(ABOUT_THE_FILE) else "holds lists")
        elif column in excluded:
            yield ColumnRole(name, UNUSED, "excluded")
        elif name not in rows.labels.cells:
            yield ColumnRole(name, UNUSED, rows.labels.why[name])
        elif named and column not in named:
            yield ColumnRole(name, UNUSED, as_typed("not named in --features"))
        elif not named and is_personal_column(name, rows.texts[name]):
            yield ColumnRole(name, UNUSED, "looks like personal data")
        else:
            yield ColumnRole(name, "label", rows.labels.why[name])


def _audit(rows: DatedRows, terms: Terms) -> Audit:
    columns = list(_column_roles(rows))
    sums = {role: float(values[rows.used].sum()) for role, values in rows.numbers.items()}
    first_time, last_time = period(np.sort(rows.timestamps[rows.used]).view("M8[us]"))
    return Audit(
        files=rows.raw.files,
        rows=len(rows.cells),
        auctions=len(rows.used),
        dropped={reason: int(marked.sum()) for reason, marked in sorted(rows.reasons.rows.items())},
        currency=terms.currency,
        price_unit="cpm",
        first_time=first_time,
        last_time=last_time,
        columns=columns,
        features=[column.name for column in columns if column.role == "label"],
        not_features={column.name: column.why for column in columns if column.role == UNUSED},
        format="table",
        encoding=rows.raw.encodings,
        totals={role: sums.get(role) for role in SUMS},
        time_zone=next(iter(rows.about_the_file("header.reportingTimeZone")), None),
    )
