"""The rows that every log of JSON events is flattened to: one for each bid, or for a slot that drew none."""

from __future__ import annotations

import csv
import hashlib
import json
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any

from floorwise.core.prebid_fields import SERVER_FIELDS

Row = dict[str, Any]

#: ``event`` is the same for two deliveries of one event, and ``delivery`` tells them apart. ``at`` is OpenRTB's.
BOOKKEEPING = (
    "floor_currency",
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
COLUMNS = ("auction_id", "time", "bidder", "bid", "currency", "floor", "arm", *BOOKKEEPING, *SERVER_FIELDS)


def text(value: Any) -> str | None:
    """Return a JSON string or number as text, and None for anything else."""
    return str(value).replace("\0", "") if type(value) in (str, int, float) and value != "" else None


def price(value: Any) -> str:
    """Return a bid's price as text. A missing one is unknown, and must not read as an empty cell, which is no bid."""
    try:
        return repr(float(text(value) or "nan"))
    except ValueError:
        return "nan"


def size(width: Any, height: Any) -> str | None:
    """Return a size like 300x250."""
    return f"{text(width)}x{text(height)}" if text(width) and text(height) and width and height else None


def digest(value: Any) -> str:
    """Return a short hash of a JSON value."""
    return hashlib.blake2b(json.dumps(value, sort_keys=True).encode(), digest_size=10).hexdigest()


def slot_rows(slot: Row, bids: list[Row]) -> Iterator[Row]:
    """Yield a slot's bids, each with what is known of the slot; or one empty row, if it has none."""
    return (slot | bid for bid in bids or [{}])


def write_rows(events: Iterable[tuple[str, list[Row]]], path: Path, file: int) -> None:
    """Write each event's rows under its name. Of two deliveries that differ, the fuller sorts first."""
    with path.open("w", encoding="utf-8", newline="") as stream:
        writer = csv.DictWriter(stream, COLUMNS, lineterminator="\n")
        for number, (event, rows) in enumerate(events):
            delivery = f"{10**9 - len(rows)}-{digest(rows)}-{file}-{number}"
            writer.writerows(row | {"event": event, "delivery": delivery} for row in rows)
