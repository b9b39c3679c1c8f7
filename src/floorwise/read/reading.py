"""``read_log``: opening a log, and choosing the engine."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from floorwise.core.errors import InputError
from floorwise.core.outputs import Output, PathLike
from floorwise.read.assembly import assemble
from floorwise.read.duck import database
from floorwise.read.engine import LocalEngine
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions, log_options
from floorwise.read.paths import expand
from floorwise.read.raw_table import RawTable, open_raw
from floorwise.read.remote import Fetched, fetched
from floorwise.read.roles import NoBids
from floorwise.read.totals import as_revenue_alone
from floorwise.read.writers import copy_options


def read_log(source: Any, *, settings: PathLike | None = None, **options: Any) -> AuctionLog:
    """Read auction logs into one row per auction.

    Parameters
    ----------
    source : path, pattern, folder or URL, a list of them, a pandas, Polars or Arrow table, or an Arrow stream
        Tables (CSV, TSV, Parquet, JSON Lines) or an ad stack's own logs, compressed or not.
    settings : path, optional
        A TOML file of options.
    **options
        The command line's log options, with underscores: ``auction="second-price", bid="cpm"``.
    """
    return read_with(source, log_options(options, settings))


def read_with(source: Any, options: LogOptions, codes: Collection[str] = ()) -> AuctionLog:
    """Read a log. ``codes`` name further columns to read as categories, if they are there."""
    if options.columns.requests:
        return _read_revenue(source, options.with_defaults(revenue="revenue"), codes)
    if options.columns.impressions:
        raise InputError("bad-option", "--impressions is for a report of totals. Name its requests with --requests.")
    return _read(source, options, codes)


def read_outcomes(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    """Read a test's log, which needs no bids if it has the revenue that was booked."""
    try:
        return read_with(source, options, codes)
    except NoBids:
        if not options.columns.revenue:
            raise
    return _read_revenue(source, options, codes)


def _read_revenue(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    return as_revenue_alone(_read(source, options.changed(bids=[options.columns.revenue]), codes), options)


def _read(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    if options.resources.engine == "spark":
        from floorwise.read.cluster.engine import read_on_spark

        return read_on_spark(source.source if isinstance(source, Fetched) else source, options, codes)
    with opened(source, options, codes=codes) as raw:
        return assemble(raw, LocalEngine(raw), codes)


@contextmanager
def opened(
    source: Any, options: LogOptions, skip_copies: bool = True, codes: Collection[str] = ()
) -> Iterator[RawTable]:
    """Yield any source as one table on this machine."""
    with fetched(source, options) as local, database(options.resources.memory_limit) as db:
        if options.files.rejects:
            is_paths = isinstance(local.source, str | os.PathLike | list | tuple)
            Output(options.files.rejects, inputs=expand(local.source) if is_paths else ()).check()
            copy_options(options.files.rejects)
        yield open_raw(db, local, options, skip_copies, codes)
