"""OpenRTB requests with their responses. Each impression of a request is an auction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from typing import Any

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.columns import fold
from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.files.text import TextFile
from floorwise.read.formats import sale_terms
from floorwise.read.formats.flat import Event, Row, digest, first_text, flag, left_out, price, size, slot_rows, text

# The status codes under which Prebid Server lists a bid that it refused.
_UNDER_FLOOR = 301
_UNDER_DEAL_FLOOR = 304

_AGENT_CHARACTERS = 1000  # of a user agent that are searched
_PHONE = re.compile("(?i)phone|android.*mobile|mobile.*android")
_TABLET = re.compile("(?i)tablet|ipad|touch.*windows nt|windows nt.*touch|android")
_DEVICES = {"2": "desktop", "4": "phone", "5": "tablet"}  # by OpenRTB's ``devicetype``


def any_of(entry: Any, *names: str) -> Any:
    """Return the first of these keys that an object has, whatever its case or underscores."""
    folded = {fold(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    return next((folded[name] for name in names if name in folded), None)


def request_of(entry: Any) -> dict[str, Any] | None:
    """Return the request of a pair."""
    request = any_of(entry, "request", "bidrequest", "req")
    return request if objects(request, "imp") else None


def read(file: TextFile) -> Iterator[Event]:
    """Yield an event for each pair. A request that is logged once for each bidder joins up by its id."""
    for entry in entries(file):
        request = request_of(entry)
        if request is None:
            yield left_out("no-request")
            continue

        answer = any_of(entry, "response", "responses", "bidresponse", "bidresponses", "resp")
        time = text(any_of(entry, "time", "timestamp", "ts"))
        bidder = text(any_of(entry, "bidder", "seat"))
        rows = auction_rows(request, answer if isinstance(answer, list) else [answer], time, bidder)
        yield digest([request.get("id"), request["imp"], answer, time, bidder]), rows


def auction_rows(
    request: dict[str, Any], responses: list[Any], time: str | None, bidder: str | None = None
) -> list[Row]:
    """Return the rows of a request's impressions, and then one for each bid that belongs to none of them."""
    imps = {text(imp.get("id")): imp for imp in objects(request, "imp")}
    bids, unmatched = _match_bids(request, imps, responses, bidder)
    page = _page_fields(request) | {"time": time}

    rows: list[Row] = []
    for imp_id, imp in imps.items():
        slot = page | _slot_fields(imp) | sale_terms.floor_of(request, imp)
        slot["auction_id"] = f"{request['id']} {imp_id}" if text(request.get("id")) else None
        if unmatched and not bids[imp_id]:  # somebody may have bid on it, so it is not known to have drawn none
            slot["left_out"] = "unmatched-bid"

        of_slot = list(slot_rows(slot, bids[imp_id]))
        if sale_terms.is_a_pod(imp):
            _leave_out(of_slot, "ad-pod")
        rows += of_slot

    rows += [{"left_out": "unmatched-bid"} for _ in range(unmatched)]
    if request.get("test") == 1:
        _leave_out(rows, "test-request")
    return rows


def _leave_out(rows: list[Row], reason: str) -> None:
    for row in rows:
        row["left_out"] = reason


def _match_bids(
    request: dict[str, Any], imps: dict[str | None, sale_terms.Imp], responses: list[Any], bidder: str | None
) -> tuple[dict[str | None, list[Row]], int]:
    """Return each impression's bids, and the number of bids that answer another request or an unknown impression."""
    bids: dict[str | None, list[Row]] = {imp_id: [] for imp_id in imps}
    unmatched = 0
    for number, response in enumerate(responses, 1):
        # Seats are named within one bidder, so equal seats in two responses are rivals.
        sender = text(any_of(response, "bidder")) or bidder
        if not sender and len(responses) > 1:
            sender = f"response-{number}"
        answers_request = text(dig(response, "id")) in (None, text(request.get("id")))

        for imp_id, seat, bid, row in _bids_in(response, _currency(request, response), sender):
            if not answers_request or imp_id not in imps:
                unmatched += 1
                continue
            if not sale_terms.may_win(request, imps[imp_id], seat, bid):
                row["left_out"] = "ineligible-bid"
            bids[imp_id].append(sale_terms.floor_for(imps[imp_id], bid) | row)
    return bids, unmatched


def _currency(request: dict[str, Any], response: Any) -> str:
    """Return a response's currency. One that lists only refused bids may leave it to the request."""
    stated = text(dig(response, "cur"))
    if not stated and not dig(response, "seatbid"):
        stated = text(dig(request, "cur", 0))
    return stated or "USD"


def _bids_in(response: Any, currency: str, sender: str | None) -> Iterator[tuple[str | None, str | None, Any, Row]]:
    """Yield the impression id, the seat, the object and the row of each bid, whether it was accepted or refused."""
    for group in objects(response, "seatbid"):
        seat = text(group.get("seat"))
        for bid in objects(group, "bid"):
            yield text(bid.get("impid")), seat, bid, _bid_row(bid, currency, sender, seat) | {"accepted": "true"}

    for group in objects(response, "ext", "prebid", "seatnonbid") or objects(response, "ext", "seatnonbid"):
        seat = text(group.get("seat"))
        for refusal in objects(group, "nonbid"):
            refused = dig(refusal, "ext", "prebid", "bid")
            status = refusal.get("statuscode")
            changes: Row
            if status == _UNDER_FLOOR:
                changes = {}
            elif status == _UNDER_DEAL_FLOOR:
                changes = {"deal": "true", "bid": None}
            elif dig(refused, "price"):
                changes = {"left_out": "ineligible-bid"}
            else:
                continue
            yield text(refusal.get("impid")), seat, refused, _bid_row(refused, currency, sender, seat) | changes


def _bid_row(bid: Any, currency: str, sender: str | None, seat: str | None) -> Row:
    row = {
        "bidder": f"{sender}/{seat}" if sender and seat and sender != seat else sender or seat or None,
        "bid": price(dig(bid, "price")),
        "currency": currency,
        "deal": flag(dig(bid, "dealid")),
    }
    floors = dig(bid, "ext", "prebid", "floors")
    if floor := text(dig(floors, "floorValue")):
        row |= {"floor": floor, "floor_currency": text(floors.get("floorCurrency")) or "USD"}
    return row


def _page_fields(request: dict[str, Any]) -> Row:
    """Return the request's fields, as Prebid Server Go works them out."""
    place = request.get("site") or request.get("app")
    domain = text(dig(place, "domain"))
    publisher = text(dig(place, "publisher", "domain"))
    return {
        "domain": domain or publisher,
        "siteDomain": domain,
        "pubDomain": publisher,
        "bundle": text(dig(request, "app", "bundle")),
        "channel": text(dig(request, "ext", "prebid", "channel", "name")),
        "country": text(dig(request, "device", "geo", "country")),
        "deviceType": _device_type(request.get("device")),
        "at": text(request.get("at")),
        "arm": _arm(dig(request, "ext", "prebid", "floors")),
    }


def _device_type(device: Any) -> str | None:
    agent = (text(dig(device, "ua")) or "")[:_AGENT_CHARACTERS]
    if not agent:
        return _DEVICES.get(text(dig(device, "devicetype")) or "")
    if _PHONE.search(agent):
        return "phone"
    return "tablet" if _TABLET.search(agent) else "desktop"


def _arm(floors: Any) -> str:
    """Return the version of the floors that a request ran under, or why it ran under none."""
    groups = any_of(any_of(floors, "data"), "modelgroups")
    if not groups or any_of(floors, "enabled") is False:
        return NOT_FLOORED
    if any_of(floors, "skipped"):  # with rules at hand, a server skips only by the skip rate
        return CONTROL
    return text(any_of(dig(groups, 0), "modelversion")) or "(unnamed)"


def _slot_fields(imp: dict[str, Any]) -> Row:
    data = dig(imp, "ext", "data")
    kinds = [kind for kind in ("banner", "video", "native", "audio") if imp.get(kind) is not None]
    kind = kinds[0] if len(kinds) == 1 else None
    if kind == "video" and dig(imp, "video", "placement") != 1:  # 1 is in-stream
        kind = "video-outstream"

    shapes = objects(imp, "banner", "format") or [imp.get("banner") or imp.get("video") or {}]
    code = first_text(
        dig(imp, "ext", "gpid"),
        imp.get("tagid"),
        dig(data, "pbadslot"),
        dig(imp, "ext", "prebid", "storedrequest", "id"),
    )
    is_gam = dig(data, "adserver", "name") == "gam"
    return {
        "adUnitCode": code,
        "gptSlot": text(dig(data, "adserver", "adslot") if is_gam else dig(data, "pbadslot")),
        "mediaType": kind,
        "size": size(dig(shapes[0], "w"), dig(shapes[0], "h")) if len(shapes) == 1 else None,
    }
