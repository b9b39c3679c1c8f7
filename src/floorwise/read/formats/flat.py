"""The rows that every log of JSON events is flattened to: one for each bid, or for a slot that drew none."""

from __future__ import annotations

import hashlib
import json
import math
from collections.abc import Iterable, Iterator
from itertools import islice
from typing import Any

import pyarrow as pa

from floorwise.core.columns import fold
from floorwise.core.prebid_fields import CLOCK_FIELDS, PAGE_FIELDS, SERVER_FIELDS
from floorwise.read.sources.duck import Database, identifier

Row = dict[str, Any]

#: ``event`` is the same for two deliveries of one event, and ``delivery`` tells them apart. ``at`` is OpenRTB's.
BOOKKEEPING = (
    "floor_currency",
    "least_floor",
    "unread_floor",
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
    "weight",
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
    *dict.fromkeys((*SERVER_FIELDS, *PAGE_FIELDS)),
    *_TENDER_FIELDS,
)
#: Under this key a row may have what its page said. Only the page's usual fields and declared ones are taken from that.
STATED = "stated"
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


def event_schema(declared: Iterable[str]) -> pa.Schema:
    """Return the usual columns, and those of the fields that the user has ``declared``."""
    taken = {*map(fold, (*COLUMNS, *CLOCK_FIELDS, "file", "number"))}
    more = {fold(name): name for name in declared if fold(name) not in taken}
    return pa.schema((name, pa.string()) for name in (*COLUMNS, *more.values()))


def _flag_or_text(value: Any) -> str | None:
    return str(value).lower() if type(value) is bool else text(value)


def stage_events(db: Database, events: Iterable[tuple[str, list[Row]]], file: int, schema: pa.Schema) -> int:
    """Add a file's events to the table ``events``, each row under its event's name. Return the number of rows.

    Of two deliveries that differ, the fuller sorts first.
    """
    of_the_page = (*PAGE_FIELDS, *schema.names[len(COLUMNS) :])

    def rows() -> Iterator[Row]:
        for place, (event, own) in enumerate(events):
            for row in own:
                if stated := row.pop(STATED, None):
                    row |= {name: _flag_or_text(stated[name]) for name in of_the_page if name in stated}
            delivery = f"{10**9 - len(own)}-{digest(own)}-{file}-{place}"
            yield from (row | {"event": event, "delivery": delivery} for row in own)

    columns = ", ".join(f"{identifier(name)} VARCHAR" for name in schema.names)
    db.run(f"CREATE TABLE IF NOT EXISTS events (file INTEGER, number BIGINT, {columns})")
    waiting = rows()
    count = 0
    while some := list(islice(waiting, _BATCH)):
        filled = set().union(*some)
        cells = {
            name: [text(row.get(name)) for row in some] if name in filled else [None] * len(some)
            for name in schema.names
        }
        numbered = pa.table(cells, schema).add_column(0, "number", pa.array(range(count, count + len(some))))
        db.connection.register("added", numbered)
        db.run(f"INSERT INTO events SELECT {file}, * FROM added")
        count += len(some)
    return count


def staged_events(db: Database, file: int) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows from the table ``events``."""
    return db.batches(f"SELECT * EXCLUDE (file, number) FROM events WHERE file = {file} ORDER BY number", _BATCH)
