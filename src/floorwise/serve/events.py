"""What is kept of an auction event.

Only the fields in a shape are kept, so no address, cookie or markup is ever stored. A shape mirrors an event's JSON:
a dict lists the keys to keep, a list stands for any number of its one entry, and 1 for a string, number or flag.
The page's script gets the same shape, and sends nothing else.
"""

from __future__ import annotations

import json
from collections.abc import Iterable
from typing import Any

from floorwise.core.errors import InputError
from floorwise.core.prebid_fields import PAGE_FIELDS
from floorwise.read.files.documents import dig, is_number, objects, parse
from floorwise.read.formats.prebid_js import event_of

Shape = dict[str, Any]

_SCALAR = 1
_LONGEST = 200  # characters of any one value


def _scalars(*names: str) -> Shape:
    return dict.fromkeys(names, _SCALAR)


_BID = {
    **_scalars("adUnitCode", "bidderCode", "originalBidder", "cpm", "originalCpm", "responseTimestamp", "currency"),
    **_scalars("netRevenue", "mediaType", "width", "height", "dealId", "status", "rejectionReason"),
    "floorData": {
        **_scalars("floorValue", "floorCurrency", "cpmAfterAdjustments"),
        "enforcements": _scalars("enforceJS"),
    },
}
_WIN = {"eventType": _SCALAR, "args": _scalars("auctionId", "latestTargetedAuctionId", "adUnitCode")}


def event_shape(custom_fields: Iterable[str] = ()) -> Shape:
    """Return the shape of what is kept of an ``auctionEnd`` event."""
    fields = _scalars("domain", "gptSlot", *PAGE_FIELDS, *custom_fields)
    impression = {"data": {"adserver": _scalars("name", "adslot")}, "prebid": {"floors": _scalars("floorMin")}}
    bid_request = {
        "adUnitCode": _SCALAR,
        "fields": fields,
        "floorData": _scalars("skipped", "skippedReason", "location", "modelVersion", "floorMin"),
        "ortb2Imp": {"ext": impression},
    }
    return {
        **fields,
        **_scalars("auctionId", "auctionStatus", "timestamp", "auctionEnd", "sampled"),
        "adUnitCodes": [_SCALAR],
        "bidderRequests": [{"bids": [bid_request]}],
        "bidsReceived": [_BID],
        "bidsRejected": [_BID],
    }


_USUAL_SHAPE = event_shape()


def prune(value: Any, shape: Any = _USUAL_SHAPE) -> Any:
    """Return the parts of a JSON value that have this shape, or None if none has."""
    kind = type(value)
    if shape == _SCALAR:
        if kind is str:
            return value[:_LONGEST]
        return value if kind is bool or is_number(value) else None
    if kind is not type(shape):
        return None
    if kind is list:
        items = [prune(item, shape[0]) for item in value]
        return [item for item in items if item is not None]

    pruned = {}
    for key, child in value.items():
        child_shape = shape.get(key)
        if child_shape is None:
            continue
        if child_shape == _SCALAR and type(child) is str:  # most values are text, which needs no further call
            pruned[key] = child[:_LONGEST]
            continue
        kept = prune(child, child_shape)
        if kept is not None:
            pruned[key] = kept
    return pruned


def parse_events(body: bytes, shape: Shape) -> list[dict[str, Any]]:
    """Return what is kept of each event in a post, which holds one or a list.

    Raises
    ------
    InputError
        If the post is not JSON, is nested too deeply, or holds something else.
    """
    document = parse(body.decode(errors="replace"), "The post", "bad-event")
    posted = document if isinstance(document, list) else [document]
    events = [prune(event, _WIN if dig(event, "eventType") == "bidWon" else shape) for event in posted]
    if not events or not all(event_of(event) or dig(event, "args", "auctionId") for event in events):
        raise InputError("bad-event", "The post must hold Prebid.js auctionEnd or bidWon events.")
    return events


def count_slots(event: dict[str, Any]) -> int:
    """Return how many auctions an event will be read as, and at least 1."""
    bids = [*objects(event, "bidsReceived"), *objects(event, "bidsRejected")]
    for request in objects(event, "bidderRequests"):
        bids += objects(request, "bids")
    codes = set(event.get("adUnitCodes", ())) | {bid.get("adUnitCode") for bid in bids}
    return max(len(codes), 1)


def event_line(event: dict[str, Any], received: int) -> str:
    """Return the line that stores an event. ``received`` is now, in milliseconds."""
    return json.dumps(event | {"received": received}, separators=(",", ":")) + "\n"
