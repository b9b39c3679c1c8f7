"""Bands of a number, which a rule can name in place of a label.

A band is written ``x < 0.3``, ``0.3 <= x < 0.6`` or ``x >= 0.6``, so its lower edge belongs to it. That text is all
that a table keeps of it. So a band stays a band wherever its rule is copied to, such as a spreadsheet. Words such as
"under 18" would not do, since they are the labels of many columns.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterable
from dataclasses import dataclass
from functools import cached_property
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Table
from floorwise.core.prices import at_rate
from floorwise.core.words import plain_number

_EDGE = r"(-?(?:\d+\.?\d*|\.\d+))"
_BAND = re.compile(rf"(?:{_EDGE} *<= *)?x *< *{_EDGE}|x *>= *{_EDGE}", re.ASCII)


class Band(NamedTuple):
    """The numbers from ``low`` up to, but not including, ``high``. One of the two may be infinite."""

    low: float
    high: float

    @classmethod
    def read(cls, text: str) -> Band | None:
        """Return the band that a text names, however it is spaced, or None if it names none."""
        found = _BAND.fullmatch(text)
        if found is None:
            return None
        low, high, open_low = found.groups()
        band = cls(float(low or open_low or "-inf"), float(high or "inf"))
        return band if band.low < band.high and any(map(math.isfinite, band)) else None

    @property
    def label(self) -> str:
        """What a rule calls it."""
        low, high = (plain_number(edge + 0.0) for edge in self)  # adding 0.0 turns -0.0 into 0.0
        if math.isinf(self.low):
            return f"x < {high}"
        if math.isinf(self.high):
            return f"x >= {low}"
        return f"{low} <= x < {high}"

    @property
    def example(self) -> float:
        """A number in it."""
        return self.low if math.isfinite(self.low) else math.nextafter(self.high, -math.inf)

    def times(self, rate: float) -> Band:
        """Return a band of money in another currency or unit."""
        return Band(*(at_rate(edge, rate) if math.isfinite(edge) else edge for edge in self))


@dataclass(frozen=True)
class Bands:
    """All numbers, cut at one or more rising ``edges``."""

    edges: tuple[float, ...]

    @classmethod
    def at(cls, edges: Iterable[float]) -> Bands:
        """Build from edges in any order. Those that are infinite or repeated are left out."""
        return cls(tuple(sorted(set(filter(math.isfinite, edges)))))

    @classmethod
    def named_by(cls, labels: Iterable[str]) -> Bands | None:
        """Return the bands at the edges that these labels name, or None unless every label is that of a band."""
        edges: list[float] = []
        for label in labels:
            band = Band.read(label)
            if band is None or band.label != label:
                return None
            edges += band
        return cls.at(edges) if edges else None

    @cached_property
    def by_label(self) -> dict[str, Band]:
        """Each band, from the lowest up."""
        bands = (Band(low, high) for low, high in pairwise([-math.inf, *self.edges, math.inf]))
        return {band.label: band for band in bands}

    def within(self, band: Band) -> list[str]:
        """Return the labels of those that lie within a wider band."""
        return [label for label, part in self.by_label.items() if band.low <= part.low and part.high <= band.high]

    def cut(self, rows: Table, name: str) -> Categories:
        """Return the label of each row's band in a column. A number that is missing or infinite has none."""
        numbers = _as_numbers(rows, name)
        codes = np.where(np.isnan(numbers), -1, np.searchsorted(self.edges, numbers, "right"))
        return Categories.from_codes(codes, self.by_label)


def _as_numbers(rows: Table, name: str) -> Floats:
    """Return a column as numbers. If it has been cut already, a number in each band stands for it."""
    column = rows.column(name)
    if isinstance(column, Categories) and Bands.named_by(column.levels):
        examples = [band.example for band in map(Band.read, column.levels) if band]
        return np.array([*examples, np.nan])[column.codes]
    return rows.numbers(name)
