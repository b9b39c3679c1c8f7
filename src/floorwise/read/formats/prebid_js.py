"""Prebid.js ``auctionEnd`` events. Each ad unit of an event is an auction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.formats.flat import STATED, Row, digest, number, price, size, slot_rows, text

_UNDER_FLOOR = "Bid does not meet price floor"
_MOST_FAULTY = 10
_CONTROL_CHARACTER = re.compile("[\x00-\x1f\x7f\ud800-\udfff]")
_KEYS = {"adUnitCodes", "adUnits", "bidsReceived", "bidderRequests"}


def event_of(entry: Any) -> dict[str, Any] | None:
    """Return the event in an entry, be it bare or as ``pbjs.getEvents()`` wraps it."""
    event = dig(entry, "args") if dig(entry, "eventType") == "auctionEnd" else entry
    return event if isinstance(event, dict) and "auctionId" in event and event.keys() & _KEYS else None


def read(path: Path, encoding: str, name: str) -> Iterator[tuple[str, list[Row]]]:
    """Yield each event's name and rows."""
    for entry in entries(path, encoding, name):
        event = event_of(entry)
        if dig(entry, "eventType") == "bidWon":
            yield "", [_win_notice(entry.get("args"))]
        elif event is None or event.get("auctionStatus", "completed") != "completed":
            yield "", [{"left_out": "not-an-auction"}]
        else:
            # The collector may get a large event in pieces, each with some of its ad units.
            rows = list(_rows(event)) or [{"left_out": "not-an-auction"}]
            if _is_odd(rows):
                rows = [{"left_out": "odd-event"}]
            piece = digest(event.get("adUnitCodes")) if "received" in event else ""
            yield f"{text(event['auctionId'])} {text(event.get('timestamp'))} {piece}", rows


def _is_odd(rows: list[Row]) -> bool:
    """Return whether no page could have meant an event: it has a control character in a name, or a heap of bad bids."""
    names = "".join(value for row in rows for value in row.values() if type(value) is str)
    faulty = sum(not 0 <= float(row["bid"]) < 1e100 for row in rows if row.get("bid"))
    return faulty > _MOST_FAULTY or bool(_CONTROL_CHARACTER.search(names))


def _win_notice(bid: Any) -> Row:
    """A cached bid is shown in a later auction than its own."""
    auction = text(dig(bid, "latestTargetedAuctionId")) or text(dig(bid, "auctionId"))
    return {"auction_id": f"{auction} {text(dig(bid, 'adUnitCode'))}", "left_out": "win-notice"}


def _rows(event: dict[str, Any]) -> Iterator[Row]:
    units = {text(unit.get("code")): unit for unit in objects(event, "adUnits")}
    asked: dict[str | None, dict[str, Any]] = {}
    for request in objects(event, "bidderRequests"):
        for wanted in objects(request, "bids"):
            asked.setdefault(text(wanted.get("adUnitCode")), wanted)
    bids: dict[str | None, list[Row]] = {}
    for key in ("bidsReceived", "bidsRejected"):
        for bid in objects(event, key):
            bids.setdefault(text(bid.get("adUnitCode")), []).append(
                _bid(bid, key == "bidsRejected") | _if_late(bid, event)
            )
    listed = event.get("adUnitCodes")
    silent = (text(silence.get("adUnitCode")) for silence in objects(event, "noBids"))
    page = {
        "time": text(event.get("received")) or text(event.get("timestamp")) or text(event.get("auctionEnd")),
        "domain": text(event.get("domain")) or _hostname(dig(event, "bidderRequests", 0, "refererInfo")),
        "weight": 1 / share if 0.001 <= (share := number(event.get("sampled"))) < 1 else None,
    }
    for code in dict.fromkeys([*map(text, listed if isinstance(listed, list) else ()), *units, *asked, *silent, *bids]):
        server = dig(units.get(code), "ortb2Imp", "ext", "data", "adserver") or dig(
            asked.get(code), "ortb2Imp", "ext", "data", "adserver"
        )
        floors = dig(asked.get(code), "floorData")
        own = dig(asked.get(code), "fields")
        own = own if isinstance(own, dict) else {}
        arm = _arm(floors)
        ran_without = arm == NOT_FLOORED or dig(floors, "skipped")
        slot = page | {
            "auction_id": f"{event['auctionId']} {code}" if code and text(event["auctionId"]) else None,
            "adUnitCode": code,
            "domain": text(own.get("domain")) or page["domain"],
            "gptSlot": text(own.get("gptSlot"))
            or (text(dig(server, "adslot")) if dig(server, "name") == "gam" else None),
            STATED: event | own,
            "arm": arm,
            "least_floor": _floor_min(units.get(code), asked.get(code)),
            # Only a bid says which floor it met. For a slot with none, the floor is filled in from like slots.
            "floor": 0 if ran_without else None,
        }
        yield from slot_rows(slot, bids.get(code, []))


def _if_late(bid: dict[str, Any], event: dict[str, Any]) -> Row:
    return {"left_out": "late"} if number(bid.get("responseTimestamp")) > number(event.get("auctionEnd")) > 0 else {}


def _floor_min(unit: Any, asked: Any) -> float | None:
    """Return the ad unit's own minimum, or else the page's."""
    own = (dig(place, "ortb2Imp", "ext", "prebid", "floors", "floorMin") for place in (asked, unit))
    return next(filter(None, map(number, (*own, dig(asked, "floorData", "floorMin")))), None)


def _hostname(referer: Any) -> str | None:
    for key in ("topmostLocation", "referer", "page"):
        with suppress(ValueError):
            if host := urlsplit(text(dig(referer, key)) or "").hostname:
                return host
    return text(dig(referer, "domain"))


def _arm(floors: Any) -> str:
    if not isinstance(floors, dict) or floors.get("location") == "noData":
        return NOT_FLOORED
    if floors.get("skipped"):
        # Before version 8.35 there is no reason, and an auction that had rules was skipped at random.
        is_random = floors.get("skippedReason", "random" if floors.get("modelVersion") else None) == "random"
        return CONTROL if is_random else NOT_FLOORED
    return text(floors.get("modelVersion")) or "(unnamed)"


def _bid(bid: dict[str, Any], rejected: bool) -> Row:
    floors = bid.get("floorData")
    name = text(bid.get("bidderCode")) or text(bid.get("bidder"))
    origin = text(bid.get("originalBidder"))
    row = {
        "bidder": origin or name,
        "alias": "true" if origin not in (None, name) else None,
        "accepted": None if rejected or bid.get("status") == "bidRejected" else "true",
        "signalled": "true" if dig(floors, "enforcements", "enforceJS") is False else None,
        "bid": price(bid.get("cpm")),
        "currency": text(bid.get("currency")) or "USD",
        "mediaType": text(bid.get("mediaType")) or "banner",
        "size": size(bid.get("width"), bid.get("height")) or text(bid.get("size")),
        "deal": "true" if bid.get("dealId") else None,
        "gross": "true"
        if bid.get("netRevenue") is False and bid.get("originalCpm") in (None, bid.get("cpm"))
        else None,
        "floor": text(dig(floors, "floorValue")) or 0,
        "floor_currency": text(dig(floors, "floorCurrency")),
    }
    if row["deal"] and not row["accepted"]:  # it could not have taken the slot
        return row | {"bid": None}
    if rejected and bid.get("rejectionReason") != _UNDER_FLOOR:
        del row["floor"]
        return row | {"left_out": "ineligible-bid"}
    # A floored bid's cpm is before adjustment, or before version 8 is 0. What met the floor is in the floor's currency.
    if (rejected or bid.get("status") == "bidRejected") and dig(floors, "cpmAfterAdjustments") is not None:
        row |= {"bid": price(dig(floors, "cpmAfterAdjustments")), "currency": row["floor_currency"] or row["currency"]}
    return row
