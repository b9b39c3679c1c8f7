"""Results that are built from several small records, and read as one flat list of keys."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import fields, is_dataclass
from typing import TYPE_CHECKING, Any

from floorwise.core.findings import Verdict

#: A field's metadata: the field holds a record, whose own fields are the keys.
PART = {"role": "part"}
#: A field's metadata: the field is for floorwise's own use, and is no key.
UNLISTED = {"role": "unlisted"}


class FlatResult:
    """A dataclass whose JSON keys are also its attributes, whichever of its parts holds them.

    A plain class between this one and the dataclass declares the keys of the parts, for editors and type checkers.
    """

    def to_dict(self) -> dict[str, Any]:
        """Return what ``--json`` prints."""
        return {name: _to_plain(value) for name, value in self._keys().items()}

    def _keys(self) -> dict[str, Any]:
        return dict(_flat_items(self))

    if not TYPE_CHECKING:  # a type checker would take any name for a key

        def __getattr__(self, name: str) -> Any:
            keys = self._keys() if vars(self) else {}  # an object that is being unpickled has no fields yet
            if name not in keys:
                raise AttributeError(f"{type(self).__name__} has no attribute {name!r}")
            return keys[name]

    def __dir__(self) -> list[str]:
        return sorted({*super().__dir__(), *self._keys()})


class JudgedResult(FlatResult):
    """The keys of every result that has a verdict on floors."""

    verdict: Verdict
    reason: str
    why: str
    lift: float | None
    lift_interval: tuple[float, float] | None
    baseline_revenue: float


def summary_row(result: JudgedResult) -> dict[str, Any]:
    """Return the verdict and the main figures of a backtest or a projection, as one row of a table."""
    low, high = result.lift_interval or (None, None)
    row = {"verdict": result.verdict, "reason": result.reason, "lift": result.lift, "lift_low": low, "lift_high": high}
    figures = ("revenue", "baseline_revenue", "sell_rate", "baseline_sell_rate", "monthly_gain")
    return row | {name: getattr(result, name) for name in figures}


def _flat_items(record: Any) -> Iterator[tuple[str, Any]]:
    """Yield a dataclass's keys and values, with those of its parts in their place."""
    for member in fields(record):
        value = getattr(record, member.name)
        if member.metadata == PART:
            yield from _flat_items(value)
        elif member.metadata != UNLISTED:
            yield member.name, value


def _to_plain(value: Any) -> Any:
    """Return a value with every dataclass in it turned into a dict."""
    if is_dataclass(value):
        return {name: _to_plain(inner) for name, inner in _flat_items(value)}
    if isinstance(value, dict):
        return {key: _to_plain(inner) for key, inner in value.items()}
    return [_to_plain(inner) for inner in value] if isinstance(value, list) else value
