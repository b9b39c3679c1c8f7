"""The conditions of sale in an OpenRTB request: every place where it states a floor, or who may win."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from floorwise.core.columns import fold
from floorwise.read.files.documents import dig, objects
from floorwise.read.formats.flat import Row, listed, number, text

Imp = dict[str, Any]

_MEDIA = ("banner", "video", "audio", "native")
#: Keys of an extension that can only mean a floor like the impression's own.
_FLOOR_KEYS = ("bidfloor", "floor", "floorprice", "hardfloor", "reserveprice")
_LIKE_A_FLOOR = re.compile(r"(floor|reserve)s?(price|cpm|value|micros|min|usd)?$|^min(imum)?(cpm|bid|price)")
#: Keys under such a one that hold its price, for all ads or for those of one size or kind.
_AMOUNT_KEY = re.compile(r"value|amount|price|cpm|micros|default|all|\*|banner|video|native|\d+x\d+")


def floor_of(request: dict[str, Any], imp: Imp) -> Row:
    """Return an impression's floor, and the minimum under Prebid's rules. With floors by duration, it is the lowest."""
    media = _media(imp)
    durations = [*listed(media, "rqddurs"), *(span.get("mindur") for span in objects(media, "durfloors"))]
    floor = min(_floor_at(imp, number(seconds) or 1.0) for seconds in durations or [media.get("minduration")])
    least = _prebid_minimum(imp) or _prebid_minimum(request)
    return {
        "floor": floor or text(imp.get("bidfloor")) or 0,  # a bidfloor that is no price is passed on as it is
        "least_floor": least or None,
        "floor_currency": _currency(imp, floor or least),
        "unread_floor": _unread_floor(request, imp, known=max(floor, least)),
    }


def _prebid_minimum(owner: dict[str, Any]) -> float:
    floors = dig(owner, "ext", "prebid", "floors")
    return number(dig(floors, "floorMin")) or number(dig(floors, "floormin"))


def floor_for(imp: Imp, bid: Any) -> Row:
    """Return the floor that a bid had to meet, if that depends on how long its ad is."""
    seconds = number(dig(bid, "dur"))
    if not (seconds and {"durfloors", "mincpmpersec"} & _media(imp).keys()):
        return {}
    floor = _floor_at(imp, seconds)
    return {"floor": floor, "floor_currency": _currency(imp, floor)}


def may_win(request: dict[str, Any], imp: Imp, seat: str | None, bid: Any) -> bool:
    """Return whether the request lets this bid take part. Deals have conditions of their own."""
    if dig(bid, "dealid"):
        return True
    if number(dig(imp, "pmp", "private_auction")):
        return False

    allowed_seats = listed(request, "wseat")
    if seat is not None and (seat in listed(request, "bseat") or (allowed_seats and seat not in allowed_seats)):
        return False

    has_blocked_domain = any(domain in listed(request, "badv") for domain in listed(bid, "adomain"))
    has_blocked_category = any(category in listed(request, "bcat") for category in listed(bid, "cat"))
    return not (has_blocked_domain or has_blocked_category)


def is_a_pod(imp: Imp) -> bool:
    """Return whether an impression is a break with room for several ads."""
    media = _media(imp)
    return number(media.get("maxseq")) > 1 or bool(number(media.get("poddur")) and "maxseq" not in media)


def _floor_at(imp: Imp, seconds: float) -> float:
    """Return the floor for an ad of that length. A floor for its duration takes the place of the impression's own."""
    media = _media(imp)
    by_duration = [
        number(span.get("bidfloor"))
        for span in objects(media, "durfloors")
        if number(span.get("mindur")) <= seconds <= (number(span.get("maxdur")) or math.inf)
    ]
    owners = [imp, *(imp.get(kind) for kind in _MEDIA)]
    extended = (value for owner in owners for key, value in _items(dig(owner, "ext")) if fold(key) in _FLOOR_KEYS)
    plain = max(map(number, (imp.get("bidfloor"), *extended)))
    return max(min(by_duration, default=plain), seconds * number(media.get("mincpmpersec")))


def _unread_floor(request: dict[str, Any], imp: Imp, known: float) -> str | None:
    """Name any key of an extension that seems to hold a higher floor than the ``known`` one, in a vendor's own way."""
    extensions = [("request", request.get("ext")), ("imp", imp.get("ext"))]
    extensions += [(kind, dig(imp, kind, "ext")) for kind in (*_MEDIA, "pmp")]
    extensions += [(kind, dig(request, kind, "ext")) for kind in ("site", "app")]
    for name, extension in extensions:
        for path, price in _floors_within(extension, f"{name}.ext"):
            if price > known:
                return path
    return None


def _floors_within(value: Any, path: str, is_floor: bool = False) -> Iterator[tuple[str, float]]:
    """Yield each price under a key that speaks of a floor. Prebid's own floors are read elsewhere."""
    if path.endswith(".prebid.floors"):
        return
    if is_floor and number(value):
        yield path, number(value)
    for item in value if isinstance(value, list) else ():
        yield from _floors_within(item, path, is_floor)
    for key, inner in _items(value):
        is_its_amount = is_floor and bool(_AMOUNT_KEY.fullmatch(fold(key)))
        yield from _floors_within(inner, f"{path}.{key}", is_its_amount or bool(_LIKE_A_FLOOR.search(fold(key))))


def _items(value: Any) -> Iterable[tuple[str, Any]]:
    return value.items() if isinstance(value, dict) else ()


def _currency(imp: Imp, floor: float) -> str | None:
    return (text(imp.get("bidfloorcur")) or "USD") if floor else None


def _media(imp: Imp) -> dict[str, Any]:
    """Return the video or audio object, which is where durations are stated."""
    return next((media for media in map(imp.get, ("video", "audio")) if isinstance(media, dict)), {})
