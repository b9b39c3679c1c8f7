"""The kinds of auction that ``--auction`` can name."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import fields
from typing import Any

from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.second_price import SecondPrice

MECHANISMS: dict[str, type[Mechanism]] = {each.name: each for each in (SecondPrice, FirstPrice)}


def mechanism_named(name: str, options: Mapping[str, Any]) -> Mechanism:
    """Return the mechanism of that name, with those of the ``options`` that it has."""
    kind = MECHANISMS[name]
    return kind(**{each.name: options[each.name] for each in fields(kind) if options.get(each.name) is not None})
