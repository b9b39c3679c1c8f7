"""From raw cells to a log: scan, group, sample, audit. Every engine goes through these steps."""

from __future__ import annotations

from collections import Counter
from collections.abc import Collection
from dataclasses import replace
from functools import partial

import numpy as np
import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.arrays import Ints, quick_order
from floorwise.core.dataset import Dataset, Parts, Store, add_sums
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.read.auditing import audited
from floorwise.read.batches import Scan
from floorwise.read.engine import Engine, note_rejects
from floorwise.read.grouping import Grouping, group
from floorwise.read.log import AuctionLog
from floorwise.read.raw_table import NeedsEveryRow, RawTable
from floorwise.read.schema import LogSchema, schema_of
from floorwise.read.writers import write_rejects

_DIRTY = 0.02  # a feature may vary within this share of auctions


def assemble(raw: RawTable, engine: Engine, codes: Collection[str]) -> AuctionLog:
    """Clean, group and audit a log whose first rows, at least, are in ``raw``."""
    schema, scan = _scanned(raw, engine, codes)
    if scan.placeholders:  # all their rows would be one auction, which no part could hold
        schema = replace(schema, placeholders=scan.placeholders)
        scan = engine.scan(raw, schema)
    store, grouping = _grouped(engine, schema)
    del engine  # and with it the spilled rows
    if raw.options.files.rejects:
        for reason, numbers in grouping.rejected:
            note_rejects(raw, numbers, pa.repeat(reason, len(numbers)))
        write_rejects(raw, raw.options.files.rejects)
    raw.db.run("DROP TABLE raw")
    pa.default_memory_pool().release_unused()
    parts = Parts[Auctions](store).then(partial(_without, _varying(schema, grouping)))
    return audited(_dataset(parts, schema, grouping), raw, schema, scan, grouping)


def capacity(schema: LogSchema, bids_each: float) -> int:
    """Return how many auctions a fit can hold within the memory limit. It does not depend on the machine."""
    size = 700 + 40 * len(schema.columns) + 200 * bool(schema.per_bid) + 60 * max(round(bids_each) - 4, 0)
    return schema.options.resources.memory_limit // (
        size + (schema.options.mechanism or PLAIN_SALE).fit_bytes(bids_each)
    )


def _varying(schema: LogSchema, grouping: Grouping) -> set[str]:
    """Return the columns that describe bids and not auctions. A few dirty cells do not make a column one of them."""
    several = grouping.sums.get("several_rows", 0)
    allowed = max(_DIRTY * several, several > 2)
    return {
        column.name
        for column, _ in schema.columns
        if grouping.varying[column.sql] > allowed * (column.sql not in grouping.by_bid)
    }


def _without(names: set[str], part: Auctions) -> Auctions:
    return replace(part, columns=part.columns.only(name for name in part.columns.columns if name not in names))


def _dataset(parts: Parts[Auctions], schema: LogSchema, grouping: Grouping) -> Dataset[Auctions]:
    """Bring as many of the auctions into memory as fit there, in order of time."""
    count = max(grouping.sums["auctions"], 1)
    share = min(capacity(schema, grouping.sums["bids"] / count) / count, 1.0)

    def sampled(part: Auctions) -> Auctions:
        return (part.take(Draw.LOG_SAMPLE.of(part.keys) < share) if share < 1 else part).compacted()

    sample = Auctions.joined(parts.map(sampled) or list(parts.store.map(sampled)))
    if share < 1:
        return Dataset(sample.take(_in_time(sample)), share, parts)
    sample = replace(sample, row_hash=None)
    return Dataset(sample if sample.time is None and sample.id_hash is not None else sample.take(_in_time(sample)))


def _scanned(raw: RawTable, engine: Engine, codes: Collection[str]) -> tuple[LogSchema, Scan]:
    """Scan until no row changes how the log should be read."""
    try:
        schema = schema_of(raw, codes)
        for _ in range(4):
            scan = engine.scan(raw, schema)
            doubts = [row for rows in scan.doubts.values() for row in rows]
            if raw.complete or not doubts:
                return schema, scan
            raw.add_rows(schema.query.kept, doubts)
            if schema == (schema := schema_of(raw, codes)):
                return schema, scan
    except InputError as error:
        if raw.complete or error.code not in ("ambiguous-number", "ambiguous-date"):
            raise
    raise NeedsEveryRow


def _grouped(engine: Engine, schema: LogSchema) -> tuple[Store, Grouping]:
    store, found = engine.group(partial(group, schema=schema))
    by_bid = frozenset().union(*(each.by_bid for each in found))
    if any(each.by_bid != by_bid for each in found):
        store, found = engine.group(partial(group, schema=schema, by_bid=by_bid))
    return store, Grouping(
        sum((each.dropped for each in found), Counter()),
        sum((each.varying for each in found), Counter()),
        by_bid,
        add_sums(each.sums for each in found),
        sum(each.repeat_bids for each in found),
        sum(each.reused_ids for each in found),
        [pair for each in found for pair in each.rejected],
    )


def _in_time(auctions: Auctions) -> Ints:
    """Return the order of time, and then of the ids' hashes; or without ids, of bids, which no price unit changes."""
    ticks = np.zeros(len(auctions), np.int64) if auctions.time is None else auctions.ticks
    if auctions.id_hash is None:
        rest = (auctions.booked, auctions.arm and auctions.arm.codes, auctions.weight, auctions.floor)
        given = [each for each in rest if isinstance(each, np.ndarray)]
        return np.lexsort((*given, auctions.columns.row_hashes(), auctions.bids.second, auctions.bids.top, ticks))
    keys = ticks - ticks.min(initial=2**62)
    keys //= next(
        each for each in (10**6, 10**3, 1) if each == 1 or not ((keys[:99] % each).any() or (keys % each).any())
    )
    return quick_order(keys)
