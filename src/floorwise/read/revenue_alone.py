"""A live test's log that has revenue and no bids: a row for each auction, or rows that are totals."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.core.errors import InputError
from floorwise.core.words import counted
from floorwise.read.headings import suits
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions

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


def _column_for(log: AuctionLog, role: str) -> str | None:
    return next((name for name in log.columns.columns if suits(role, name)), None)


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
