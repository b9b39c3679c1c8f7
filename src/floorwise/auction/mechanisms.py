"""The kinds of auction that ``--auction`` can name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from floorwise.auction.ascending import Ascending
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.position import Position
from floorwise.auction.procurement import Procurement
from floorwise.auction.second_price import SecondPrice
from floorwise.core.errors import InputError

MECHANISMS: dict[str, type[Mechanism]] = {each.name: each for each in (SecondPrice, FirstPrice, Position, Ascending)}
_NEEDS = dict.fromkeys(Position().options, "--auction position") | {
    "per_buyer": "--auction second-price",
    "lower_limit": "--winner lowest",
}


def mechanism_named(name: str, options: Mapping[str, Any]) -> Mechanism:
    """Return the mechanism of that name. Refuse an option that only other mechanisms have, since it would be
    ignored."""
    kind, given = MECHANISMS[name], {key: value for key, value in options.items() if value is not None}
    found = kind(**{each.name: given[each.name] for each in fields(kind) if each.name in given})
    if given.get("winner") == "lowest":
        if kind not in (SecondPrice, FirstPrice) or given.get("increment") or given.get("per_buyer"):
            raise InputError(
                "bad-option",
                "--winner lowest takes --auction first-price or second-price, with no --increment or --per-buyer.",
            )
        found = Procurement(found, given.get("lower_limit"))
    for option, needs in _NEEDS.items():
        if option in given and option not in found.options:
            raise InputError(
                "bad-option", f"--{option.replace('_', '-')} needs {needs}. Pass that, or leave the option out."
            )
    return found
