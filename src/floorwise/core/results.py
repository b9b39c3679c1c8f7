"""Results that are built from several small records, and read as one flat list of keys."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import Any

#: A field's metadata: the field holds a record, whose own fields are the keys.
PART = {"role": "part"}
#: A field's metadata: the field is for floorwise's own use, and is no key.
UNLISTED = {"role": "unlisted"}


class FlatResult:
    """A dataclass whose JSON keys are also its attributes, whichever of its parts holds them."""

    def to_dict(self) -> dict[str, Any]:
        """Return what ``--json`` prints."""
        return {name: _plain(value) for name, value in self._keys().items()}

    def _keys(self) -> dict[str, Any]:
        return dict(_listed(self))

    def __getattr__(self, name: str) -> Any:
        keys = self._keys() if vars(self) else {}  # an object that is being unpickled has no fields yet
        if name not in keys:
            raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
        return keys[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._keys()})


def _listed(record: Any) -> Iterator[tuple[str, Any]]:
    for member in fields(record):
        value = getattr(record, member.name)
        if member.metadata == PART:
            yield from _listed(value)
        elif member.metadata != UNLISTED:
            yield member.name, value


def _plain(value: Any) -> Any:
    if is_dataclass(value):
        return {name: _plain(inner) for name, inner in _listed(value)}
    if isinstance(value, dict):
        return {key: _plain(inner) for key, inner in value.items()}
    return [_plain(inner) for inner in value] if isinstance(value, list) else value
