"""What is kept of an auction event.

The named fields and nothing else, so no address, cookie or markup is ever stored.
"""

from __future__ import annotations

import json
from typing import Any

from floorwise.core.errors import InputError
from floorwise.read.files.documents import is_number, parse
from floorwise.read.formats.prebid_js import event_of

_LONGEST = 200  # characters of any one value
_AD_SERVER = {"ortb2Imp": {"ext": {"data": {"adserver": {"name": 1, "adslot": 1}}}}}
_BID = {
    **dict.fromkeys(
        (
            "adUnitCode",
            "bidderCode",
            "originalBidder",
            "cpm",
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
    "floorData": dict.fromkeys(("skipped", "skippedReason", "location", "modelVersion"), 1),
    **_AD_SERVER,
}
#: The shape of what is kept. A 1 stands for a string, number or flag, and a list for any number of its one entry.
SHAPE: dict[str, Any] = {
    **dict.fromkeys(("auctionId", "auctionStatus", "timestamp", "domain", "country", "deviceType"), 1),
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


def event_lines(body: bytes, received: int) -> list[str]:
    """Return a line for each event in a post, which holds one or a list. ``received`` is now, in milliseconds.

    Raises
    ------
    InputError
        If the post is not JSON, is nested too deeply, or holds something else.
    """
    document = parse(body.decode(errors="replace"), "The post", "bad-event")
    events = [kept_of(event) for event in (document if isinstance(document, list) else [document])]
    if not events or not all(map(event_of, events)):
        raise InputError("bad-event", "The post must hold Prebid.js auctionEnd events.")
    return [json.dumps(event | {"received": received}, separators=(",", ":")) + "\n" for event in events]
