"""Lists and maps of names, as options give them."""

from __future__ import annotations

import re
from collections.abc import Iterable, Mapping
from typing import Any

from floorwise.core.errors import InputError

FieldMap = Mapping[str, str] | Iterable[str] | str | None


class CodesIfWhole(str):
    """The name of a column whose numbers are codes, unless some have decimals. It then measures something."""

    __slots__ = ()


def as_field_map(given: FieldMap) -> dict[str, str]:
    """Read ``{"site": "domain"}``, ``"site=domain,slot=adUnitCode"`` or a list of such pairs."""
    if given is None or isinstance(given, Mapping):
        return dict(given or {})
    pairs = [pair.partition("=") for pair in as_names(given)]
    if not all(column.strip() and field.strip() for column, _, field in pairs):
        raise InputError("bad-option", f"--field-map is {given!r}. Write it like site=domain.")
    return {column.strip(): field.strip() for column, _, field in pairs}


def as_names(given: Iterable[str] | str | None) -> list[str]:
    """Read ``"a,b"`` or a list of names."""
    if isinstance(given, str):
        given = given.split(",")
    names = [str(part).strip() for part in given or ()]
    return [name for name in names if name]


def split_names(value: Any) -> Any:
    """Read ``"a,b"`` as a list for an option's validator, and leave any other value to it."""
    return as_names(value) if isinstance(value, str) else value


def words_in(name: str) -> list[str]:
    """Return the words of a column's name in lower case, be it written ``userEmail`` or ``User e-mail``."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    return re.findall(r"[^\W_]+", spaced.lower())
