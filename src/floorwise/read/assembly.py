"""From raw cells to a log: scan, group, sample, audit. Every engine goes through these steps."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Ints, quick_order
from floorwise.core.dataset import Dataset, Parts
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.read.auditing import Counts, Totals, audited
from floorwise.read.columns.cleaning import clean
from floorwise.read.columns.layouts import WHERE, Layout, table_layout
from floorwise.read.columns.roles import id_columns, with_likely_id
from floorwise.read.columns.schema import LogSchema, schema_of
from floorwise.read.columns.survey import Sample, sample_of, survey_size
from floorwise.read.formats.ad_manager import ad_manager_layout, is_ad_manager
from floorwise.read.formats.event_layout import event_layout
from floorwise.read.formats.events import EVENT_FORMATS
from floorwise.read.grouping.engine import Engine, capacity
from floorwise.read.grouping.grouping import Grouping, group
from floorwise.read.grouping.hashing import hash_ids
from floorwise.read.grouping.scanning import Scanner
from floorwise.read.log import AuctionLog
from floorwise.read.sources.raw_table import RawTable
from floorwise.read.writers import write_rejects

_DIRTY = 0.02  # a column that the user names may vary within this share of auctions
#: Errors that a log's first rows may raise although all its rows would not.
_MAY_PASS = ("ambiguous-number", "ambiguous-date", "bad-column", "mixed-currencies", "unknown-status")


def assemble(raw: RawTable, engine: Engine, codes: Collection[str]) -> AuctionLog:
    """Read, group and audit a log.

    How to read it is decided from a survey of all its rows. The pass that makes the survey also reads the rows, as the
    first ones suggest. Only if the survey then decides otherwise are they read a second time.
    """
    layout = _layout_of(raw)
    first_rows = engine.first_rows(survey_size(len(raw.columns)))
    ids = id_columns(raw, layout)
    first = sample_of(raw, [first_rows], ids)
    if not ids:
        layout = with_likely_id(first, layout)
        if ids := id_columns(raw, layout):
            first = sample_of(raw, [first_rows], ids)
    guess = _guess(first, layout, codes)
    scan = engine.scan(Scanner(raw.columns, ids, guess))
    schema = guess if guess and scan.survey.rows == len(first) else schema_of(Sample(raw, scan.survey), layout, codes)
    if schema != guess:
        scan = engine.scan(Scanner(raw.columns, ids, schema))
    if scan.fault:
        raise InputError(scan.fault.code, f"{raw.place(scan.fault.number)}: {scan.fault.message}")
    surveyed = Sample(raw, scan.survey)
    if condition := schema.layout.condition:
        condition.check_not_on_outcomes(surveyed, schema.layout.takes_part(surveyed.cells))
    store, groupings = engine.group(schema)
    grouping = sum(groupings, Grouping())
    if rejects := raw.options.files.rejects:
        output = Output(rejects, raw.options.files.overwrite, raw.files)
        write_rejects(surveyed, [*scan.rejected, *grouping.rejected], output)
    pa.default_memory_pool().release_unused()
    parts = Parts[Auctions](store).then(partial(_without, _varying(grouping)))
    totals = Totals.of(parts)
    dataset = _dataset(parts, schema, grouping)
    del store, parts  # a log that is all in memory needs them no longer
    unfiltered = _unfiltered(surveyed, scan.survey.rows, schema) if scan.dropped[WHERE] else None
    return audited(dataset, unfiltered, raw, schema, Counts(scan, grouping, totals))


def _unfiltered(surveyed: Sample, rows: int, schema: LogSchema) -> Dataset[Auctions] | None:
    """Return a sample of all the auctions, whatever ``--where`` says, if the log names bidders who spend in them."""
    if schema.roles.bidder is None:
        return None
    plain = replace(schema, layout=replace(schema.layout, condition=None))
    cleaned = clean(surveyed.cells, hash_ids(surveyed.cells, schema.roles.ids), surveyed.raw.columns, plain)
    auctions, _ = group([cleaned.rows], plain)
    return Dataset(auctions.take(_in_time(auctions)), len(surveyed) / rows)


def _layout_of(raw: RawTable) -> Layout:
    if not raw.columns:
        raise InputError("empty-log", f"{raw.name} has no rows of data. Check the export.")
    if raw.format in EVENT_FORMATS:
        return event_layout(raw)
    return ad_manager_layout(raw) if is_ad_manager(raw) else table_layout(raw)


def _guess(first: Sample, layout: Layout, codes: Collection[str]) -> LogSchema | None:
    """Return the schema that the first rows suggest, or None if they leave it open."""
    try:
        return schema_of(first, layout, codes)
    except InputError as error:
        if error.code in _MAY_PASS:
            return None
        raise


def _varying(grouping: Grouping) -> set[str]:
    """Return the columns that describe bids and not auctions. A few dirty cells do not make a column one of them."""
    dirty = max(_DIRTY * grouping.several_rows, 1) if grouping.several_rows > 2 else 0
    return {name for name, count in grouping.varying.items() if count > (0 if name in grouping.by_bid else dirty)}


def _without(names: set[str], part: Auctions) -> Auctions:
    return replace(part, columns=part.columns.only(name for name in part.columns.columns if name not in names))


def _dataset(parts: Parts[Auctions], schema: LogSchema, grouping: Grouping) -> Dataset[Auctions]:
    """Bring as many of the auctions into memory as fit there, in order of time."""
    count = max(grouping.auctions, 1)
    share = min(capacity(schema, grouping.bids / count) / count, 1.0)

    def sampled(part: Auctions) -> Auctions:
        return (part.take(Draw.LOG_SAMPLE.of(part.keys) < share) if share < 1 else part).compacted()

    sample = Auctions.joined(parts.map(sampled) or list(parts.store.map(sampled)))
    if share == 1:
        sample = replace(sample, row_hash=None)
    if sample.time is not None or sample.id_hash is None:  # or else it is in order already
        sample = sample.take(_in_time(sample))
    return Dataset(sample, share, parts if share < 1 else None)


def _in_time(auctions: Auctions) -> Ints:
    """Return the order of time, and then of the ids' hashes; or without ids, of bids, which no price unit changes."""
    timestamps = np.zeros(len(auctions), np.int64) if auctions.time is None else auctions.timestamps
    if auctions.id_hash is None:
        rest = (auctions.booked, auctions.arm and auctions.arm.codes, auctions.weight, auctions.floor)
        given = [values for values in rest if isinstance(values, np.ndarray)]
        return np.lexsort((*given, auctions.columns.row_hashes(), auctions.bids.second, auctions.bids.top, timestamps))
    keys = timestamps - timestamps.min(initial=2**62)
    keys //= next(unit for unit in (10**6, 10**3, 1) if not ((keys[:99] % unit).any() or (keys % unit).any()))
    return quick_order(keys)
