"""Logs that have revenue and no bids: a row for each auction, or a report whose rows are totals."""

from __future__ import annotations

import re
from collections import Counter
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.core.errors import InputError
from floorwise.core.personal import is_personal
from floorwise.core.words import Words, counted
from floorwise.read.headings import heading, names_for
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions, log_options
from floorwise.read.reports import NUMBERS, Report, read_report
from floorwise.read.roles import OFF
from floorwise.read.writers import as_arrow

_NETWORK = re.compile("(ad)?(network|source)(name)?|bidder|buyer|demand(channel|partner)|yieldpartner")
_FOR_PLAIN_ROWS = ("where", "currency", "currency_column", "rate", "features", "memory_limit")
#: What is still worth saying of a log that has no bids.
_WITHOUT_BIDS = ("rows-dropped", "duplicate-file", "outlier")


def as_revenue_alone(log: AuctionLog, options: LogOptions) -> AuctionLog:
    """Finish a log that was read with its revenue in place of a bid.

    If it counts requests, each row becomes that many auctions, which earn its mean. Prices are then CPMs.
    """
    log = replace(
        log,
        terms=replace(log.terms, has_bids=False),
        audit=replace(log.audit, booked=None, replay_check=None),
        findings=[finding for finding in log.findings if finding.code in _WITHOUT_BIDS],
    )
    requests = options.columns.requests or _column_for(log, "requests")
    if requests is None:
        return log
    impressions = options.columns.impressions or _column_for(log, "impressions")
    _check_counts(log, requests)
    counts = set(map(fold, filter(None, (requests, impressions))))
    labels = [name for name in log.audit.features if fold(name) not in counts and _is_label(log.columns.column(name))]
    return replace(
        log,
        dataset=log.dataset.then(partial(_for_each_request, requests, impressions)),
        terms=replace(log.terms, price_unit="cpm", is_totals=True),
        audit=replace(log.audit, features=labels, price_unit="cpm"),
    )


def daily_report(source: Any, options: LogOptions) -> Report:
    """Read a report to learn from, by the options for a log."""
    named = options.columns
    names = {"date": named.time, "arm": OFF} | {role: getattr(named, role) for role in NUMBERS}
    if options.money.price_unit not in (None, "cpm", "micros"):
        raise InputError("bad-option", "A report's floors are CPM, and its revenue is money. Leave out --price-unit.")
    if re.search("impression|matched|filled|response", heading(named.requests or "")):
        raise InputError(
            "bad-option",
            f"{named.requests!r} counts only what was filled, and per impression a higher floor always seems to gain. "
            "Give --requests the column of all requests.",
        )
    report = read_report(source, options.files, names, options.money.price_unit == "micros" or None)
    for fault in report.faults.values():
        raise InputError("bad-column", fault)
    for name in (name for name in report.table.columns if name not in (options.inputs.features or ())):
        if _NETWORK.fullmatch(heading(name)) and len(report.table.categories(name).levels) > 1:
            raise InputError(
                "bad-column",
                f"{report.files[0]} is split by {name!r}, so one request may be counted several times. Export it "
                "without that column. If each request goes to only one, name the labels in --features.",
            )
    return report


def as_plain_rows(report: Report, options: LogOptions) -> tuple[pa.Table, LogOptions]:
    """Return a report's rows, and the options that read them."""
    columns = report.table.columns
    kept = {name: options.given[name] for name in _FOR_PLAIN_ROWS if name in options.given}
    roles = {role: role for role in NUMBERS if role in columns}
    unwanted = set(map(fold, (*(options.inputs.exclude or ()), options.money.currency_column or "currency")))
    labels = [
        name
        for name, column in columns.items()
        if isinstance(column, Categories) and column.levels and fold(name) not in unwanted
        if not is_personal(name, dict.fromkeys(column.levels, 1))
    ]
    layout = {"floor": OFF, "status": OFF, "time": "date", "format": "table", "features": labels, "categorical": labels}
    plain = log_options(layout | kept | roles)
    return pa.table({name: as_arrow(column) for name, column in columns.items()}), plain


def with_report(log: AuctionLog, report: Report) -> AuctionLog:
    """Return the log of a report's plain rows, with an audit of the report itself."""
    assert log.auctions.booked is not None
    requests = log.auctions.weights
    filled = log.auctions.sold
    idle = len(report.table) - sum(log.audit.dropped.values()) - len(log)
    audit = replace(
        log.audit,
        files=report.files,
        rows=len(report.table) + report.dropped.total(),
        dropped=dict(report.dropped + Counter(log.audit.dropped) + Counter({"no-requests": idle})),
        features=[name for name in log.audit.features if name != "date"],
        not_features={name: why for name, why in log.audit.not_features.items() if name not in NUMBERS},
        totals={
            "requests": float(requests.sum()),
            "impressions": None if filled is None else float(requests @ filled),
            "revenue": float(requests @ log.auctions.booked / 1000),
        },
    )
    findings = [own for own in log.findings if own.code in _WITHOUT_BIDS[:2]]
    return replace(log, audit=audit.listing(findings, Words()), findings=findings)


def _column_for(log: AuctionLog, role: str) -> str | None:
    return next(names_for(role, list(log.columns.columns)), None)


def _is_label(column: Column) -> bool:
    """A report's other numbers, such as its eCPM, are results."""
    return isinstance(column, Categories) or is_times(column)


def _check_counts(log: AuctionLog, name: str) -> None:
    requests = log.columns.numbers(name)
    if faulty := int(np.count_nonzero(~(requests > 0) & (log.top > 0))):
        raise InputError(
            "bad-column",
            f"{log.name}: {counted(faulty, 'row')} with revenue but no count above 0 in the column {name!r}. Mend "
            "them, or leave them out with --where.",
        )


def _for_each_request(requests: str, impressions: str | None, rows: Auctions) -> Auctions:
    rows = rows.take(rows.columns.numbers(requests) > 0)
    count = rows.columns.numbers(requests)
    assert rows.booked is not None
    filled = None if impressions is None else np.clip(np.nan_to_num(rows.columns.numbers(impressions)) / count, 0, 1)
    booked = 1000 * rows.booked / count
    price = booked if filled is None else booked / np.where(filled > 0, filled, 1.0)
    bids = replace(rows.bids, amount=price[rows.bids.auction])  # an impression's mean price stands in for the one bid
    return replace(rows, bids=bids, weight=count * rows.weights, booked=booked, sold=filled)
