"""Prebid.js ``auctionEnd`` events. Each ad unit of an event is an auction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from typing import Any
from urllib.parse import urlsplit

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.numbers import LARGEST_NUMBER
from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.files.text import TextFile
from floorwise.read.formats.flat import (
    STATED,
    Event,
    Row,
    digest,
    first_text,
    flag,
    left_out,
    listed,
    number,
    price,
    size,
    slot_rows,
    text,
)

_UNDER_FLOOR = "Bid does not meet price floor"
_MOST_FAULTY = 10  # bids that are no price, in an event that is still believed
_LEAST_SAMPLED_SHARE = 0.001  # an event that claims a smaller one is given no weight of its own
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_EVENT_KEYS = {"adUnitCodes", "adUnits", "bidsReceived", "bidderRequests"}
_AD_SERVER = ("ortb2Imp", "ext", "data", "adserver")
_FLOOR_MIN = ("ortb2Imp", "ext", "prebid", "floors", "floorMin")


def event_of(entry: Any) -> dict[str, Any] | None:
    """Return the event in an entry, be it bare or as ``pbjs.getEvents()`` wraps it."""
    event = dig(entry, "args") if dig(entry, "eventType") == "auctionEnd" else entry
    return event if isinstance(event, dict) and "auctionId" in event and event.keys() & _EVENT_KEYS else None


def read(file: TextFile) -> Iterator[Event]:
    """Yield an event for each entry."""
    for entry in entries(file):
        event = event_of(entry)
        if dig(entry, "eventType") == "bidWon":
            yield "", [_win_notice(entry.get("args"))]
        elif event is None or event.get("auctionStatus", "completed") != "completed":
            yield left_out("not-an-auction")
        else:
            rows = list(_rows(event)) or [{"left_out": "not-an-auction"}]
            if _is_odd(rows):
                rows = [{"left_out": "odd-event"}]
            # The collector may get a large event in pieces, each with some of its ad units.
            piece = digest(event.get("adUnitCodes")) if "received" in event else ""
            yield f"{text(event['auctionId'])} {text(event.get('timestamp'))} {piece}", rows


def _is_odd(rows: list[Row]) -> bool:
    """Return whether no page could have meant an event: it has a control character in a name, or a heap of bad bids."""
    names = "".join(value for row in rows for value in row.values() if type(value) is str)
    faulty = sum(not 0 <= float(row["bid"]) < LARGEST_NUMBER for row in rows if row.get("bid"))
    return faulty > _MOST_FAULTY or bool(_CONTROL_CHARACTER.search(names))


def _win_notice(bid: Any) -> Row:
    """Return the row that says that an ad was shown. A cached bid is shown in a later auction than its own."""
    auction = text(dig(bid, "latestTargetedAuctionId")) or text(dig(bid, "auctionId"))
    return {"auction_id": f"{auction} {text(dig(bid, 'adUnitCode'))}", "left_out": "win-notice"}


def _rows(event: dict[str, Any]) -> Iterator[Row]:
    """Yield the rows of every ad unit that any part of an event names."""
    units = {text(unit.get("code")): unit for unit in objects(event, "adUnits")}
    requests = _first_requests(event)
    bids = _bids_by_unit(event)
    announced = map(text, listed(event, "adUnitCodes"))
    unanswered = (text(no_bid.get("adUnitCode")) for no_bid in objects(event, "noBids"))

    page = _page_fields(event)
    for code in dict.fromkeys([*announced, *units, *requests, *unanswered, *bids]):
        slot = _slot_fields(event, page, units.get(code), requests.get(code))
        slot["adUnitCode"] = code
        slot["auction_id"] = f"{event['auctionId']} {code}" if code and text(event["auctionId"]) else None
        yield from slot_rows(slot, bids.get(code, []))


def _first_requests(event: dict[str, Any]) -> dict[str | None, dict[str, Any]]:
    """Return the first request for a bid on each ad unit."""
    requests: dict[str | None, dict[str, Any]] = {}
    for of_bidder in objects(event, "bidderRequests"):
        for request in objects(of_bidder, "bids"):
            requests.setdefault(text(request.get("adUnitCode")), request)
    return requests


def _bids_by_unit(event: dict[str, Any]) -> dict[str | None, list[Row]]:
    bids: dict[str | None, list[Row]] = {}
    ended = number(event.get("auctionEnd"))
    for key in ("bidsReceived", "bidsRejected"):
        for bid in objects(event, key):
            row = _bid_row(bid, listed_as_rejected=key == "bidsRejected")
            if number(bid.get("responseTimestamp")) > ended > 0:
                row["left_out"] = "late"
            bids.setdefault(text(bid.get("adUnitCode")), []).append(row)
    return bids


def _page_fields(event: dict[str, Any]) -> Row:
    share = number(event.get("sampled"))
    return {
        "time": first_text(event.get("received"), event.get("timestamp"), event.get("auctionEnd")),
        "domain": text(event.get("domain")) or _hostname(dig(event, "bidderRequests", 0, "refererInfo")),
        "weight": 1 / share if _LEAST_SAMPLED_SHARE <= share < 1 else None,
    }


def _slot_fields(event: dict[str, Any], page: Row, unit: Any, request: Any) -> Row:
    """Return what is known of an ad unit, from the page, its definition, and the first request for a bid on it."""
    stated = dig(request, "fields")
    if not isinstance(stated, dict):
        stated = {}
    server = dig(unit, *_AD_SERVER) or dig(request, *_AD_SERVER)
    gam_slot = text(dig(server, "adslot")) if dig(server, "name") == "gam" else None

    floors = dig(request, "floorData")
    arm = _arm(floors)
    ran_without_floors = arm == NOT_FLOORED or dig(floors, "skipped")
    return page | {
        "domain": text(stated.get("domain")) or page["domain"],
        "gptSlot": text(stated.get("gptSlot")) or gam_slot,
        STATED: event | stated,
        "arm": arm,
        "least_floor": _floor_min(unit, request),
        # Only a bid says which floor it met. For a slot with none, the floor is filled in from like slots.
        "floor": 0 if ran_without_floors else None,
    }


def _floor_min(unit: Any, request: Any) -> float | None:
    """Return the ad unit's own minimum, or else the page's."""
    of_unit = number(dig(request, *_FLOOR_MIN)) or number(dig(unit, *_FLOOR_MIN))
    return of_unit or number(dig(request, "floorData", "floorMin")) or None


def _hostname(referer: Any) -> str | None:
    for key in ("topmostLocation", "referer", "page"):
        with suppress(ValueError):
            if host := urlsplit(text(dig(referer, key)) or "").hostname:
                return host
    return text(dig(referer, "domain"))


def _arm(floors: Any) -> str:
    """Return the version of the floors that an auction ran under, or why it ran under none."""
    if not isinstance(floors, dict) or floors.get("location") == "noData":
        return NOT_FLOORED
    if floors.get("skipped"):
        # Before version 8.35 there is no reason, and an auction that had rules was skipped at random.
        is_random = floors.get("skippedReason", "random" if floors.get("modelVersion") else None) == "random"
        return CONTROL if is_random else NOT_FLOORED
    return text(floors.get("modelVersion")) or "(unnamed)"


def _bid_row(bid: dict[str, Any], listed_as_rejected: bool) -> Row:
    floors = bid.get("floorData")
    name = text(bid.get("bidderCode")) or text(bid.get("bidder"))
    origin = text(bid.get("originalBidder"))
    is_rejected = listed_as_rejected or bid.get("status") == "bidRejected"
    was_adjusted = bid.get("originalCpm") not in (None, bid.get("cpm"))
    row = {
        "bidder": origin or name,
        "alias": flag(origin not in (None, name)),
        "accepted": flag(not is_rejected),
        "signalled": flag(dig(floors, "enforcements", "enforceJS") is False),
        "bid": price(bid.get("cpm")),
        "currency": text(bid.get("currency")) or "USD",
        "mediaType": text(bid.get("mediaType")) or "banner",
        "size": size(bid.get("width"), bid.get("height")) or text(bid.get("size")),
        "deal": flag(bid.get("dealId")),
        "gross": flag(bid.get("netRevenue") is False and not was_adjusted),
        "floor": text(dig(floors, "floorValue")) or 0,
        "floor_currency": text(dig(floors, "floorCurrency")),
    }
    if not is_rejected:
        return row

    if row["deal"]:  # it could not have taken the slot
        return row | {"bid": None}
    if listed_as_rejected and bid.get("rejectionReason") != _UNDER_FLOOR:
        del row["floor"]
        return row | {"left_out": "ineligible-bid"}

    # A floored bid's cpm is before adjustment, or before version 8 is 0. What met the floor is in the floor's currency.
    adjusted = dig(floors, "cpmAfterAdjustments")
    if adjusted is not None:
        row |= {"bid": price(adjusted), "currency": row["floor_currency"] or row["currency"]}
    return row
