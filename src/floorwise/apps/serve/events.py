"""What is kept of an auction event.

The named fields and nothing else, so no address, cookie or markup is ever stored.
"""

from __future__ import annotations

import json
from typing import Any

from floorwise.core.errors import InputError
from floorwise.read.files.documents import is_number, objects, parse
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
_ASKED = {
    "adUnitCode": 1,
    "floorData": dict.fromkeys(("skipped", "skippedReason", "location", "modelVersion", "floorMin"), 1),
    "ortb2Imp": {"ext": {"data": {"adserver": {"name": 1, "adslot": 1}}, "prebid": {"floors": {"floorMin": 1}}}},
}
#: The shape of what is kept. A 1 stands for a string, number or flag, and a list for any number of its one entry.
SHAPE: dict[str, Any] = {
    **dict.fromkeys(("auctionId", "auctionStatus", "timestamp", "auctionEnd", "domain", "country", "deviceType"), 1),
    "adUnitCodes": [1],
    "bidderRequests": [{"bids": [_ASKED]}],
    "bidsReceived": [_BID],
    "bidsRejected": [_BID],
}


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


def events_in(body: bytes) -> list[dict[str, Any]]:
    """Return what is kept of each event in a post, which holds one or a list.

    Raises
    ------
    InputError
        If the post is not JSON, is nested too deeply, or holds something else.
    """
    document = parse(body.decode(errors="replace"), "The post", "bad-event")
    events = [kept_of(event) for event in (document if isinstance(document, list) else [document])]
    if not events or not all(map(event_of, events)):
        raise InputError("bad-event", "The post must hold Prebid.js auctionEnd events.")
    return events


def count_slots(event: dict[str, Any]) -> int:
    """Return how many auctions an event will be read as, and at least 1."""
    asked = (wanted for request in objects(event, "bidderRequests") for wanted in objects(request, "bids"))
    named = (*asked, *objects(event, "bidsReceived"), *objects(event, "bidsRejected"))
    return len({*event.get("adUnitCodes", ()), *(part.get("adUnitCode") for part in named)}) or 1


def event_line(event: dict[str, Any], received: int) -> str:
    """Return the line that stores an event. ``received`` is now, in milliseconds."""
    return json.dumps(event | {"received": received}, separators=(",", ":")) + "\n"
