"""``read_log``: opening a log, and choosing the engine."""

from __future__ import annotations

from collections.abc import Collection
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any

from floorwise.auction.mechanisms import for_prices_alone
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.outputs import PathLike
from floorwise.read.assembly import assemble
from floorwise.read.columns.roles import NoBids, OnlyPrices, SeemsAReport
from floorwise.read.grouping.engine import LocalEngine
from floorwise.read.log import AuctionLog, with_finding
from floorwise.read.option_list import lists_options
from floorwise.read.options import LogOptions, log_options
from floorwise.read.reports.report import Report, read_report
from floorwise.read.sources.opening import opened
from floorwise.read.sources.remote import Fetched, fetched

#: What is still worth saying of a log that has no bids.
_WITHOUT_BIDS = ("rows-dropped", "duplicate-file", "outlier")
_PRICES_ALONE = Finding(
    "prices-alone",
    "The log has only each auction's price, so it was read as an ascending auction, whose winners' bids come from a "
    "model. Confirm any gain by a live test.",
    allows="experiment",
)


# The source decides whether the result is a ``Report``. ``Any`` stands for that, so that a log needs no cast.
@lists_options
def read_log(source: Any, *, settings: PathLike | None = None, **options: Any) -> AuctionLog | Any:
    """Read auction logs into one row per auction, or a report of totals into one row per cell and day.

    Parameters
    ----------
    source : path, pattern, folder or URL, a list of them, a pandas, Polars or Arrow table, or an Arrow stream
        Tables (CSV, TSV, Parquet, JSON Lines) or an ad stack's own logs, compressed or not.
    settings : path, optional
        A TOML file of options.
    **options
        Those below, such as ``auction="second-price", bid="cpm"``. Several columns may be given as a list.

    Returns
    -------
    AuctionLog or Report
        Its ``audit`` says how each column was read, and what was left out.

    Examples
    --------
    >>> import floorwise as fw
    >>> log = fw.read_log(fw.datasets.make_bids(), auction="second-price", features=["device", "size"])
    >>> len(log), log.audit.features
    (2000, ['device', 'size'])
    """
    return read_input(source, log_options(options, settings))


def read_input(source: Any, options: LogOptions, codes: Collection[str] = ()) -> AuctionLog | Report:
    """Read a log or a report, whichever the source is."""
    if options.columns.are_of_a_report:
        return read_report(source, options, codes)
    with _on_this_machine(source, options) as local:
        try:
            return read_with(local, options, codes)
        except SeemsAReport:
            return read_report(local, options, codes)


def _on_this_machine(source: Any, options: LogOptions) -> AbstractContextManager[Any]:
    return fetched(source, options) if options.resources.engine == "local" else nullcontext(source)


def read_with(source: Any, options: LogOptions, codes: Collection[str] = ()) -> AuctionLog:
    """Read a log. ``codes`` name further columns to read as categories, if they are there."""
    if options.columns.requests:
        raise SeemsAReport.called("A table with --requests")
    for name in ("impressions", "per", "baseline"):
        if getattr(options.columns, name):
            raise InputError("bad-option", f"--{name} is for a report of totals. Name its requests with --requests.")
    with _on_this_machine(source, options) as local:
        try:
            return _read(local, options, codes)
        except OnlyPrices as refusal:
            rules = for_prices_alone(options.mechanism)
            if not rules:
                raise
            restated = {"auction": rules, "increment": None, "paid": refusal.column, "bid": None, "top": None}
        return with_finding(_read(local, options.changed(**restated), codes), _PRICES_ALONE)


def read_outcomes(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog | Report:
    """Read a live test's bids, or a report of its totals, or the revenue that each of its auctions booked."""
    with _on_this_machine(source, options) as local:
        if options.columns.are_of_a_report:
            return read_report(local, options, codes, by_arm=True)
        try:
            return _read(local, options, codes)
        except SeemsAReport:
            return read_report(local, options, codes, by_arm=True)
        except NoBids:
            if not options.columns.revenue:
                raise
        log = _read(local, options.changed(bids=[options.columns.revenue]), codes)  # one price for each auction
    return replace(
        log,
        terms=replace(log.terms, has_bids=False),
        audit=replace(log.audit, booked=None, replay_check=None),
        findings=[finding for finding in log.findings if finding.code in _WITHOUT_BIDS],
    )


def _read(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    if options.resources.engine == "spark":
        from floorwise.read.spark.engine import read_on_spark

        return read_on_spark(source.source if isinstance(source, Fetched) else source, options, codes)
    with opened(source, options, codes=codes) as raw:
        return assemble(raw, LocalEngine(raw), codes)
