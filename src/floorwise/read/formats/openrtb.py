"""OpenRTB requests with their responses. Each impression of a request is an auction."""

from __future__ import annotations

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.columns import fold
from floorwise.read.files.documents import dig, objects
from floorwise.read.files.entries import entries
from floorwise.read.formats import sale_terms
from floorwise.read.formats.flat import Row, digest, price, size, slot_rows, text

_UNDER_FLOOR = 301
_UNDER_DEAL_FLOOR = 304
_PHONE = re.compile("(?i)phone|android.*mobile|mobile.*android")
_TABLET = re.compile("(?i)tablet|ipad|touch.*windows nt|windows nt.*touch|android")
_DEVICES = {"2": "desktop", "4": "phone", "5": "tablet"}


def any_of(entry: Any, *names: str) -> Any:
    """Return the first of these keys that an object has, whatever its case or underscores."""
    folded = {fold(key): value for key, value in entry.items()} if isinstance(entry, dict) else {}
    return next((folded[name] for name in names if name in folded), None)


def request_of(entry: Any) -> dict[str, Any] | None:
    """Return the request of a pair."""
    request = any_of(entry, "request", "bidrequest", "req")
    return request if objects(request, "imp") else None


def read(path: Path, encoding: str, name: str) -> Iterator[tuple[str, list[Row]]]:
    """Yield each pair's name and rows. A request that is logged once for each bidder joins up by its id."""
    for entry in entries(path, encoding, name):
        request = request_of(entry)
        if request is None:
            yield "", [{"left_out": "no-request"}]
            continue
        answer = any_of(entry, "response", "responses", "bidresponse", "bidresponses", "resp")
        time = text(any_of(entry, "time", "timestamp", "ts"))
        bidder = text(any_of(entry, "bidder", "seat"))
        rows = auction_rows(request, answer if isinstance(answer, list) else [answer], time, bidder)
        yield digest([request.get("id"), request["imp"], answer, time, bidder]), rows


def auction_rows(
    request: dict[str, Any], responses: list[Any], time: str | None, bidder: str | None = None
) -> list[Row]:
    """Return the rows of a request's impressions."""
    imps = {text(imp.get("id")): imp for imp in objects(request, "imp")}
    bids: dict[str | None, list[Row]] = {key: [] for key in imps}
    strays = []
    for place, response in enumerate(responses):
        currency = text(dig(response, "cur")) or (None if dig(response, "seatbid") else text(dig(request, "cur", 0)))
        owner = _owner(response, place if len(responses) > 1 else None, bidder)
        for key, seat, bid, row in _bids(response, currency or "USD", owner):
            if text(dig(response, "id")) not in (None, text(request.get("id"))) or key not in imps:
                strays.append({"left_out": "unmatched-bid"})
            else:
                bids[key].append(sale_terms.floor_for(imps[key], bid) | row | _barred(request, imps[key], seat, bid))
    page = _page(request) | {"time": time}
    rows: list[Row] = []
    for key, imp in imps.items():
        slot = page | _slot(imp) | sale_terms.floor_of(request, imp)
        slot |= {"auction_id": f"{request['id']} {key}" if text(request.get("id")) else None}
        if strays and not bids[key]:  # somebody may have bid on it, so it is not known to have drawn none
            slot["left_out"] = "unmatched-bid"
        pod = {"left_out": "ad-pod"} if sale_terms.is_a_pod(imp) else {}
        rows += (row | pod for row in slot_rows(slot, bids[key]))
    return [row | {"left_out": "test-request"} for row in rows + strays] if request.get("test") == 1 else rows + strays


def _barred(request: dict[str, Any], imp: dict[str, Any], seat: dict[str, Any], bid: Any) -> Row:
    return {} if sale_terms.may_win(request, imp, text(seat.get("seat")), bid) else {"left_out": "ineligible-bid"}


def _owner(response: Any, place: int | None, bidder: str | None) -> str | None:
    """Name the bidder that a response came from.

    Seats are named within one bidder, so equal seats of two are rivals.
    """
    return text(any_of(response, "bidder")) or bidder or (None if place is None else f"response-{place + 1}")


def _bids(response: Any, currency: str, bidder: str | None) -> Iterator[tuple[str | None, Any, Any, Row]]:
    """Yield each bid's impression id, its seat's object, its own, and its row."""

    def row(seat: dict[str, Any], bid: Any) -> Row:
        name = "/".join(dict.fromkeys(filter(None, (bidder, text(seat.get("seat"))))))
        cells = {"bidder": name or None, "bid": price(dig(bid, "price")), "currency": currency}
        floors = dig(bid, "ext", "prebid", "floors")
        if text(dig(floors, "floorValue")):
            cells |= {"floor": text(floors["floorValue"]), "floor_currency": text(floors.get("floorCurrency")) or "USD"}
        return cells | {"deal": "true" if dig(bid, "dealid") else None}

    for seat in objects(response, "seatbid"):
        for bid in objects(seat, "bid"):
            yield text(bid.get("impid")), seat, bid, row(seat, bid) | {"accepted": "true"}
    for seat in objects(response, "ext", "prebid", "seatnonbid") or objects(response, "ext", "seatnonbid"):
        for refusal in objects(seat, "nonbid"):
            bid = dig(refusal, "ext", "prebid", "bid")
            status = refusal.get("statuscode")
            if status == _UNDER_FLOOR:
                yield text(refusal.get("impid")), seat, bid, row(seat, bid)
            elif status == _UNDER_DEAL_FLOOR:
                yield text(refusal.get("impid")), seat, bid, row(seat, bid) | {"deal": "true", "bid": None}
            elif dig(bid, "price"):
                yield text(refusal.get("impid")), seat, bid, row(seat, bid) | {"left_out": "ineligible-bid"}


def _page(request: dict[str, Any]) -> Row:
    """Return the request's fields, as Prebid Server Go works them out."""
    place = request.get("site") or request.get("app")
    own = text(dig(place, "domain"))
    publisher = text(dig(place, "publisher", "domain"))
    agent = (text(dig(request, "device", "ua")) or "")[:1000]
    device = "phone" if _PHONE.search(agent) else "tablet" if _TABLET.search(agent) else "desktop"
    return {
        "domain": own or publisher,
        "siteDomain": own,
        "pubDomain": publisher,
        "bundle": text(dig(request, "app", "bundle")),
        "channel": text(dig(request, "ext", "prebid", "channel", "name")),
        "country": text(dig(request, "device", "geo", "country")),
        "deviceType": device if agent else _DEVICES.get(text(dig(request, "device", "devicetype")) or ""),
        "at": text(request.get("at")),
        "arm": _arm(dig(request, "ext", "prebid", "floors")),
    }


def _arm(floors: Any) -> str:
    groups = any_of(any_of(floors, "data"), "modelgroups")
    if not groups or any_of(floors, "enabled") is False:
        return NOT_FLOORED
    if any_of(floors, "skipped"):  # with rules at hand, a server skips only by the skip rate
        return CONTROL
    return text(any_of(dig(groups, 0), "modelversion")) or "(unnamed)"


def _slot(imp: dict[str, Any]) -> Row:
    data = dig(imp, "ext", "data")
    kinds = [kind for kind in ("banner", "video", "native", "audio") if imp.get(kind) is not None]
    kind = kinds[0] if len(kinds) == 1 else None
    shapes = objects(imp, "banner", "format") or [imp.get("banner") or imp.get("video") or {}]
    names = (
        dig(imp, "ext", "gpid"),
        imp.get("tagid"),
        dig(data, "pbadslot"),
        dig(imp, "ext", "prebid", "storedrequest", "id"),
    )
    is_gam = dig(data, "adserver", "name") == "gam"
    return {
        "adUnitCode": next(filter(None, map(text, names)), None),
        "gptSlot": text(dig(data, "adserver", "adslot") if is_gam else dig(data, "pbadslot")),
        "mediaType": "video-outstream" if kind == "video" and dig(imp, "video", "placement") != 1 else kind,
        "size": size(dig(shapes[0], "w"), dig(shapes[0], "h")) if len(shapes) == 1 else None,
    }
