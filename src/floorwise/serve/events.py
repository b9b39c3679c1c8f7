"""What is kept of an auction event.

The named fields and nothing else, so no address, cookie or markup is ever stored.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from floorwise.core.errors import InputError
from floorwise.core.prebid_fields import PAGE_FIELDS
from floorwise.read.files.documents import dig, is_number, objects, parse
from floorwise.read.formats.prebid_js import event_of

_LONGEST = 200  # characters of any one value
_BID = {
    **dict.fromkeys(
        (
            "adUnitCode",
            "bidderCode",
            "originalBidder",
            "cpm",
            "originalCpm",
            "responseTimestamp",
            "currency",
            "netRevenue",
            "mediaType",
            "width",
            "height",
            "dealId",
            "status",
            "rejectionReason",
        ),
        1,
    ),
    "floorData": {"floorValue": 1, "floorCurrency": 1, "cpmAfterAdjustments": 1, "enforcements": {"enforceJS": 1}},
}
_WIN = {"eventType": 1, "args": dict.fromkeys(("auctionId", "latestTargetedAuctionId", "adUnitCode"), 1)}


def shape_of(custom_fields: Iterable[str] = ()) -> dict[str, Any]:
    """Return the shape of what is kept.

    A 1 stands for a string, number or flag, and a list for any number of its entry.
    """
    fields = dict.fromkeys(("domain", "gptSlot", *PAGE_FIELDS, *custom_fields), 1)
    asked = {
        "adUnitCode": 1,
        "fields": fields,
        "floorData": dict.fromkeys(("skipped", "skippedReason", "location", "modelVersion", "floorMin"), 1),
        "ortb2Imp": {"ext": {"data": {"adserver": {"name": 1, "adslot": 1}}, "prebid": {"floors": {"floorMin": 1}}}},
    }
    return fields | {
        **dict.fromkeys(("auctionId", "auctionStatus", "timestamp", "auctionEnd", "sampled"), 1),
        "adUnitCodes": [1],
        "bidderRequests": [{"bids": [asked]}],
        "bidsReceived": [_BID],
        "bidsRejected": [_BID],
    }


SHAPE = shape_of()


def kept_of(value: Any, shape: Any = SHAPE) -> Any:
    """Return the parts of a JSON value that have this shape, or None if none has."""
    kind = type(value)
    if shape == 1:
        return value[:_LONGEST] if kind is str else value if kind is bool or is_number(value) else None
    if kind is not type(shape):
        return None
    if kind is list:
        return [kept for item in value if (kept := kept_of(item, shape[0])) is not None]
    copied = {}
    for key, child in value.items():
        if (inner := shape.get(key)) is None:
            continue
        if inner == 1 and type(child) is str:  # most values are text, which needs no further call
            copied[key] = child[:_LONGEST]
        elif (kept := kept_of(child, inner)) is not None:
            copied[key] = kept
    return copied


def events_in(body: bytes, shape: dict[str, Any] = SHAPE) -> list[dict[str, Any]]:
    """Return what is kept of each event in a post, which holds one or a list.

    Raises
    ------
    InputError
        If the post is not JSON, is nested too deeply, or holds something else.
    """
    document = parse(body.decode(errors="replace"), "The post", "bad-event")
    posted = document if isinstance(document, list) else [document]
    events = [kept_of(event, _WIN if dig(event, "eventType") == "bidWon" else shape) for event in posted]
    if not events or not all(event_of(event) or dig(event, "args", "auctionId") for event in events):
        raise InputError("bad-event", "The post must hold Prebid.js auctionEnd or bidWon events.")
    return events


def count_slots(event: dict[str, Any]) -> int:
    """Return how many auctions an event will be read as, and at least 1."""
    asked = (wanted for request in objects(event, "bidderRequests") for wanted in objects(request, "bids"))
    named = (*asked, *objects(event, "bidsReceived"), *objects(event, "bidsRejected"))
    return len({*event.get("adUnitCodes", ()), *(part.get("adUnitCode") for part in named)}) or 1


def event_line(event: dict[str, Any], received: int) -> str:
    """Return the line that stores an event. ``received`` is now, in milliseconds."""
    return json.dumps(event | {"received": received}, separators=(",", ":")) + "\n"
