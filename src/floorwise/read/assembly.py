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
from floorwise.read.auditing import Counts, Totals, audit_log
from floorwise.read.columns.assigning import id_columns, with_likely_id
from floorwise.read.columns.cleaning import clean
from floorwise.read.columns.inference import infer_schema
from floorwise.read.columns.layouts import WHERE, Layout, table_layout
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.survey import Sample, draw_sample, survey_size
from floorwise.read.formats.ad_manager import ad_manager_layout, is_ad_manager
from floorwise.read.formats.event_layout import event_layout
from floorwise.read.formats.events import EVENT_FORMATS
from floorwise.read.grouping.engine import Engine, capacity
from floorwise.read.grouping.grouping import Grouping, group
from floorwise.read.grouping.hashing import hash_ids
from floorwise.read.grouping.scanning import Scan, Scanner
from floorwise.read.log import AuctionLog
from floorwise.read.sources.cells import Field
from floorwise.read.sources.raw_table import RawTable
from floorwise.read.writers import write_rejects

_DIRTY = 0.02  # a column that the user names may vary within this share of auctions
#: Errors that a log's first rows may raise although all its rows would not.
_MAY_PASS = ("ambiguous-number", "ambiguous-date", "bad-column", "mixed-currencies", "unknown-status")


def assemble(raw: RawTable, engine: Engine, codes: Collection[str]) -> AuctionLog:
    """Read, group and audit a log. ``codes`` name further columns to read as categories, if they are there."""
    schema, scan = _scan(raw, engine, codes)
    if scan.fault:
        raise InputError(scan.fault.code, f"{raw.place(scan.fault.number)}: {scan.fault.message}")
    sample = Sample(raw, scan.survey)
    if condition := schema.layout.condition:
        condition.check_not_on_outcomes(sample, schema.layout.takes_part(sample.cells))

    store, groupings = engine.group(schema)
    grouping = sum(groupings, Grouping())
    if rejects := raw.options.files.rejects:
        output = Output(rejects, raw.options.files.overwrite, raw.files)
        write_rejects(sample, [*scan.rejected, *grouping.rejected], output)
    pa.default_memory_pool().release_unused()

    parts = Parts[Auctions](store).then(partial(_without_columns, _columns_of_bids(grouping)))
    totals = Totals.of(parts)
    dataset = _load_dataset(parts, schema, grouping)
    del store, parts  # a log that is all in memory needs them no longer

    unfiltered = _unfiltered_sample(sample, scan.survey.rows, schema) if scan.dropped[WHERE] else None
    return audit_log(dataset, unfiltered, raw, schema, Counts(scan, grouping, totals))


def _scan(raw: RawTable, engine: Engine, codes: Collection[str]) -> tuple[LogSchema, Scan]:
    """Decide how to read a log, and put all its rows through the engine.

    The schema is inferred from a sample of all the rows. The pass that draws the sample also reads the rows, as the
    first ones suggest. Only if the sample then decides otherwise are they read a second time.
    """
    layout, ids, first = _look_at_first_rows(raw, engine)
    guess = _guess_schema(first, layout, codes)
    scan = engine.scan(Scanner(raw.columns, ids, guess))
    if guess and scan.survey.rows == len(first):  # the first rows were all of them
        return guess, scan

    schema = infer_schema(Sample(raw, scan.survey), layout, codes)
    if schema != guess:
        scan = engine.scan(Scanner(raw.columns, ids, schema))
    return schema, scan


def _look_at_first_rows(raw: RawTable, engine: Engine) -> tuple[Layout, list[Field], Sample]:
    """Return a log's layout, the columns of its auctions' id, and a sample of its first rows."""
    layout = _layout_of(raw)
    first_rows = engine.first_rows(survey_size(len(raw.columns)))
    ids = id_columns(raw, layout)
    first = draw_sample(raw, [first_rows], ids)
    if not ids:
        layout = with_likely_id(first, layout)
        ids = id_columns(raw, layout)
        if ids:
            first = draw_sample(raw, [first_rows], ids)
    return layout, ids, first


def _unfiltered_sample(sample: Sample, rows: int, schema: LogSchema) -> Dataset[Auctions] | None:
    """Return a sample of all the auctions, whatever ``--where`` says, if the log names bidders who spend in them."""
    if schema.roles.bidder is None:
        return None
    plain = replace(schema, layout=replace(schema.layout, condition=None))
    cleaned = clean(sample.cells, hash_ids(sample.cells, schema.roles.ids), sample.raw.columns, plain)
    auctions, _ = group([cleaned.rows], plain)
    return Dataset(auctions.take(_time_order(auctions)), len(sample) / rows)


def _layout_of(raw: RawTable) -> Layout:
    if not raw.columns:
        raise InputError("empty-log", f"{raw.name} has no rows of data. Check the export.")
    if raw.format in EVENT_FORMATS:
        return event_layout(raw)
    return ad_manager_layout(raw) if is_ad_manager(raw) else table_layout(raw)


def _guess_schema(first: Sample, layout: Layout, codes: Collection[str]) -> LogSchema | None:
    """Return the schema that the first rows suggest, or None if they leave it open."""
    try:
        return infer_schema(first, layout, codes)
    except InputError as error:
        if error.code in _MAY_PASS:
            return None
        raise


def _columns_of_bids(grouping: Grouping) -> set[str]:
    """Return the columns that describe bids and not auctions. A few dirty cells do not make a column one of them."""
    dirty = max(_DIRTY * grouping.several_rows, 1) if grouping.several_rows > 2 else 0
    return {name for name, count in grouping.varying.items() if count > dirty or (count and name in grouping.by_bid)}


def _without_columns(names: set[str], part: Auctions) -> Auctions:
    return replace(part, columns=part.columns.only(name for name in part.columns.columns if name not in names))


def _load_dataset(parts: Parts[Auctions], schema: LogSchema, grouping: Grouping) -> Dataset[Auctions]:
    """Bring as many of the auctions into memory as fit there, in order of time."""
    count = max(grouping.auctions, 1)
    share = min(capacity(schema, grouping.bids / count) / count, 1.0)

    def sampled(part: Auctions) -> Auctions:
        if share < 1:
            part = part.take(Draw.LOG_SAMPLE.of(part.keys) < share)
        return part.compacted()

    sample = Auctions.joined(parts.map(sampled) or list(parts.store.map(sampled)))
    if share == 1:
        sample = replace(sample, row_hash=None)
    if sample.time is not None or sample.id_hash is None:  # or else it is in order already
        sample = sample.take(_time_order(sample))
    return Dataset(sample, share, parts if share < 1 else None)


def _time_order(auctions: Auctions) -> Ints:
    """Return the order of time, and then of the ids' hashes; or without ids, of bids, which no price unit changes."""
    timestamps = np.zeros(len(auctions), np.int64) if auctions.time is None else auctions.timestamps
    if auctions.id_hash is None:
        rest = (auctions.booked, auctions.arm and auctions.arm.codes, auctions.weight, auctions.floor)
        given = [values for values in rest if isinstance(values, np.ndarray)]
        return np.lexsort((*given, auctions.columns.row_hashes(), auctions.bids.second, auctions.bids.top, timestamps))

    # The auctions are in order of their hashes already, and smaller keys sort faster.
    elapsed = timestamps - timestamps.min(initial=2**62)
    elapsed //= _clock_step(elapsed)
    return quick_order(elapsed)


def _clock_step(microseconds: Ints) -> int:
    """Return the coarsest of a second, a millisecond and a microsecond that divides all these times."""
    for step in (10**6, 10**3):
        if not (microseconds[:99] % step).any() and not (microseconds % step).any():  # the first few often settle it
            return step
    return 1
