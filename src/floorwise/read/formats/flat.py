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
from floorwise.read.files.documents import dig
from floorwise.read.sources.duck import Database, identifier

Row = dict[str, Any]
#: An event's name, which two deliveries of it share, and its rows. One with an empty name is never taken for a repeat.
Event = tuple[str, list[Row]]

#: The columns that only the reading uses. A flag is "true" or null.
BOOKKEEPING = (
    "floor_currency",
    "least_floor",  # Prebid's floorMin
    "unread_floor",  # the key of an extension that seems to hold a higher floor
    "shown",  # flag: the auction's ad was shown
    "left_out",  # why the row does not count
    "deal",  # flag: the bid is on a deal
    "event",  # the same for two deliveries of one event
    "delivery",  # tells those apart
    "at",  # OpenRTB's auction type
    "gross",  # flag: the price includes fees or tax
    "alias",  # flag: the bid was made under another bidder's name
    "accepted",  # flag: the bid was let into the auction
    "signalled",  # flag: the floor was sent to the bidder, and not enforced
    "weight",  # how many auctions a sampled one stands for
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
_BATCH_ROWS = 1 << 15
_MOST_ROWS_OF_AN_EVENT = 10**9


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


def flag(value: Any) -> str | None:
    """Return the cell of a flag."""
    return "true" if value else None


def first_text(*values: Any) -> str | None:
    """Return the first value that is a JSON string or number, as text."""
    return next(filter(None, map(text, values)), None)


def listed(owner: Any, key: str) -> list[Any]:
    """Return the array under a key, or an empty one."""
    values = dig(owner, key)
    return values if isinstance(values, list) else []


def size(width: Any, height: Any) -> str | None:
    """Return a size like 300x250."""
    return f"{text(width)}x{text(height)}" if text(width) and text(height) and width and height else None


def digest(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=10).hexdigest()


def left_out(reason: str) -> Event:
    """Return an event that only counts an entry as left out."""
    return "", [{"left_out": reason}]


def slot_rows(slot: Row, bids: list[Row]) -> Iterator[Row]:
    """Yield a slot's bids, each with what is known of the slot; or one empty row, if it has none."""
    return (slot | bid for bid in bids or [{}])


def event_schema(declared: Iterable[str]) -> pa.Schema:
    """Return the usual columns, and those of the fields that the user has ``declared``."""
    taken = {*map(fold, (*COLUMNS, *CLOCK_FIELDS, "file", "number"))}
    more = {fold(name): name for name in declared if fold(name) not in taken}
    return pa.schema((name, pa.string()) for name in (*COLUMNS, *more.values()))


def stage_events(db: Database, events: Iterable[Event], file: int, schema: pa.Schema) -> int:
    """Add a file's events to the table ``events``, and return the number of rows."""
    columns = ", ".join(f"{identifier(name)} VARCHAR" for name in schema.names)
    db.run(f"CREATE TABLE IF NOT EXISTS events (file INTEGER, number BIGINT, {columns})")

    declared = schema.names[len(COLUMNS) :]
    rows = _rows_of_events(events, file, page_fields=(*PAGE_FIELDS, *declared))
    count = 0
    while batch := list(islice(rows, _BATCH_ROWS)):
        filled = set().union(*batch)
        cells = {
            name: [text(row.get(name)) for row in batch] if name in filled else [None] * len(batch)
            for name in schema.names
        }
        numbers = pa.array(range(count, count + len(batch)))
        db.append("events", file, pa.table(cells, schema).add_column(0, "number", numbers))
        count += len(batch)
    return count


def _rows_of_events(events: Iterable[Event], file: int, page_fields: tuple[str, ...]) -> Iterator[Row]:
    """Yield the rows, each with the fields that its page stated, its event's name, and its delivery's."""
    for place, (event, rows) in enumerate(events):
        for row in rows:
            if stated := row.pop(STATED, None):
                row |= {name: _stated_text(stated[name]) for name in page_fields if name in stated}

        # Of two deliveries that differ, the fuller sorts first, whatever the order of the files.
        delivery = f"{_MOST_ROWS_OF_AN_EVENT - len(rows)}-{digest(rows)}-{file}-{place}"
        for row in rows:
            yield row | {"event": event, "delivery": delivery}


def _stated_text(value: Any) -> str | None:
    return str(value).lower() if type(value) is bool else text(value)


def staged_events(db: Database, file: int) -> Iterator[pa.RecordBatch]:
    """Yield a file's rows from the table ``events``."""
    return db.batches(f"SELECT * EXCLUDE (file, number) FROM events WHERE file = {file} ORDER BY number", _BATCH_ROWS)
