"""The conditions of sale in an OpenRTB request: every place where it states a floor, or who may win."""

from __future__ import annotations

import math
import re
from collections.abc import Iterable, Iterator
from typing import Any

from floorwise.core.columns import fold
from floorwise.read.files.documents import dig, objects
from floorwise.read.formats.flat import Row, number, text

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
    durations = [*_listed(media, "rqddurs"), *(span.get("mindur") for span in objects(media, "durfloors"))]
    by_duration = [_floor_at(imp, number(seconds) or 1.0) for seconds in durations or [media.get("minduration")]]
    minimums = (dig(place, "ext", "prebid", "floors") for place in (imp, request))
    least = next(
        filter(None, (number(dig(floors, key)) for floors in minimums for key in ("floorMin", "floormin"))), None
    )
    floor = min(by_duration)
    return (
        {"floor": floor or text(imp.get("bidfloor")) or 0, "least_floor": least}
        | _currency(imp, floor or least)
        | _unread_floor(request, imp, max(floor, least or 0))
    )


def floor_for(imp: Imp, bid: Any) -> Row:
    """Return the floor that a bid had to meet, if that depends on how long its ad is."""
    seconds = number(dig(bid, "dur"))
    if not (seconds and {"durfloors", "mincpmpersec"} & _media(imp).keys()):
        return {}
    floor = _floor_at(imp, seconds)
    return {"floor": floor} | _currency(imp, floor)


def may_win(request: dict[str, Any], imp: Imp, seat: str | None, bid: Any) -> bool:
    """Return whether the request lets this bid take part. Deals have conditions of their own."""
    if dig(bid, "dealid"):
        return True
    allowed = _listed(request, "wseat")
    is_seat_barred = seat is not None and (seat in _listed(request, "bseat") or bool(allowed and seat not in allowed))
    is_blocked = any(
        label in _listed(request, barred)
        for own, barred in (("adomain", "badv"), ("cat", "bcat"))
        for label in _listed(bid, own)
    )
    return not (number(dig(imp, "pmp", "private_auction")) or is_seat_barred or is_blocked)


def is_a_pod(imp: Imp) -> bool:
    """Return whether an impression is a break with room for several ads."""
    media = _media(imp)
    return number(media.get("maxseq")) > 1 or bool(number(media.get("poddur")) and "maxseq" not in media)


def _floor_at(imp: Imp, seconds: float) -> float:
    """A floor for the ad's duration takes the place of the impression's own."""
    media = _media(imp)
    spans = [
        number(span.get("bidfloor"))
        for span in objects(media, "durfloors")
        if number(span.get("mindur")) <= seconds <= (number(span.get("maxdur")) or math.inf)
    ]
    owners = [imp, *(imp.get(kind) for kind in _MEDIA)]
    extended = (value for owner in owners for key, value in _items(dig(owner, "ext")) if fold(key) in _FLOOR_KEYS)
    plain = max(map(number, (imp.get("bidfloor"), *extended)))
    return max(min(spans, default=plain), seconds * number(media.get("mincpmpersec")))


def _unread_floor(request: dict[str, Any], imp: Imp, known: float) -> Row:
    """Name any key of an extension that seems to hold a higher floor than the ``known`` one, in a vendor's own way."""
    extensions = [(name, dig(owner, "ext")) for name, owner in (("request", request), ("imp", imp))]
    extensions += [(kind, dig(imp, kind, "ext")) for kind in (*_MEDIA, "pmp")]
    extensions += [(kind, dig(request, kind, "ext")) for kind in ("site", "app")]
    paths = (path for name, ext in extensions for path, price in _floors_within(ext, f"{name}.ext") if price > known)
    return {"unread_floor": next(paths, None)}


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


def _currency(imp: Imp, floor: float | None) -> Row:
    return {"floor_currency": (text(imp.get("bidfloorcur")) or "USD") if floor else None}


def _media(imp: Imp) -> dict[str, Any]:
    return next((media for media in map(imp.get, ("video", "audio")) if isinstance(media, dict)), {})


def _listed(owner: Any, key: str) -> list[Any]:
    values = dig(owner, key)
    return values if isinstance(values, list) else []
