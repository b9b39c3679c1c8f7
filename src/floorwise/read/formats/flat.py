"""The rows that every log of JSON events is flattened to: one for each bid, or for a slot that drew none."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from floorwise.core.prebid_fields import SERVER_FIELDS
from floorwise.read.duck import Database, identifier

Row = dict[str, Any]

#: ``event`` is the same for two deliveries of one event, and ``delivery`` tells them apart. ``at`` is OpenRTB's.
BOOKKEEPING = (
    "floor_currency",
    "least_floor",
    "shown",
    "left_out",
    "deal",
    "event",
    "delivery",
    "at",
    "gross",
    "alias",
    "accepted",
    "signalled",
)
_TENDER_FIELDS = ("tender_value", "category", "method", "buyer")
COLUMNS = (
    "auction_id",
    "time",
    "bidder",
    "bid",
    "currency",
    "floor",
    "arm",
    *BOOKKEEPING,
    *SERVER_FIELDS,
    *_TENDER_FIELDS,
)
EVENT_SCHEMA = pa.schema((name, pa.string()) for name in COLUMNS)
_BATCH = 1 << 15


def text(value: Any) -> str | None:
    """Return a JSON string or number as text, and None for anything else."""
    return str(value).replace("\0", "") if type(value) in (str, int, float) and value != "" else None


def price(value: Any) -> str:
    """Return a bid's price as text. A missing one is unknown, and must not read as an empty cell, which is no bid."""
    try:
        return repr(float(text(value) or "nan"))
    except ValueError:
        return "nan"


def number(value: Any) -> float:
    """Return a JSON number, or text that is one. Anything else, and anything that is no price, is 0."""
    read = float(price(value))
    return read if 0 < read < math.inf else 0.0


def size(width: Any, height: Any) -> str | None:
    """Return a size like 300x250."""
    return f"{text(width)}x{text(height)}" if text(width) and text(height) and width and height else None


def digest(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=10).hexdigest()


def slot_rows(slot: Row, bids: list[Row]) -> Iterator[Row]:
    """Yield a slot's bids, each with what is known of the slot; or one empty row, if it has none."""
    return (slot | bid for bid in bids or [{}])


def stage_events(db: Database, events: Iterable[tuple[str, list[Row]]], file: int) -> int:
    """Add a file's events to the table ``events``, each row under its event's name. Return the number of rows.

    Of two deliveries that differ, the fuller sorts first.
    """

    def rows() -> Iterator[Row]:
        for place, (event, own) in enumerate(events):
            delivery = f"{10**9 - len(own)}-{digest(own)}-{file}-{place}"
            yield from (row | {"event": event, "delivery": delivery} for row in own)

    columns = ", ".join(f"{identifier(name)} VARCHAR" for name in COLUMNS)
    db.run(f"CREATE TABLE IF NOT EXISTS events (file INTEGER, number BIGINT, {columns})")
    waiting = rows()
    count = 0
    while some := list(islice(waiting, _BATCH)):
        cells = {name: [text(row.get(name)) for row in some] for name in COLUMNS}
        numbered = pa.table(cells, EVENT_SCHEMA).add_column(0, "number", pa.array(range(count, count + len(some))))
        db.connection.register("added", numbered)
        db.run(f"INSERT INTO events SELECT {file}, * FROM added")
        count += len(some)
    return count


def staged_events(db: Database, file: int) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows from the table ``events``."""
    return db.batches(f"SELECT * EXCLUDE (file, number) FROM events WHERE file = {file} ORDER BY number", _BATCH)
