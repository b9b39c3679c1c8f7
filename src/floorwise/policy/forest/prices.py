"""The second stage of a forest: the few dozen prices at which it keeps each context's curves."""

from __future__ import annotations

from typing import Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.records import PackedCodes, Record, Vector, require

#: The bases, of which a price is a multiple. The multiples of the unit are the price peaks, which are fixed.
LEVEL, UNIT, ANCHOR = range(3)
#: An anchor counts for no more, so that single precision can carry it.
HIGHEST_ANCHOR = 1e30


class PriceList(Record):
    """Price k is ``multiples[k]`` times the base ``base_of[k]``. The level's multiples come first, from 0 up.

    The ``anchor`` is a column such as an appraisal. Dividing it by ``anchor_unit`` puts it in the model's units.
    """

    base_of: PackedCodes
    multiples: Vector
    anchor: str | None = None
    anchor_unit: float = Field(default=1.0, gt=0)

    @model_validator(mode="after")
    def _check(self) -> Self:
        base_of = self.base_of
        require(len(self.multiples) and base_of.shape == self.multiples.shape, "the prices have the wrong shapes")

        are_bases_in_order = base_of[0] == LEVEL and (np.diff(base_of) >= 0).all() and base_of[-1] <= ANCHOR
        require(are_bases_in_order and (self.multiples >= 0).all(), "the prices are not valid")
        require((np.diff(self.of(LEVEL)) > 0).all(), "the multiples must rise")
        return self

    @property
    def curve_width(self) -> int:
        """The length of a curve: the gain at each price, the sell rate at each, and the revenue with no reserve."""
        return 2 * len(self.multiples) + 1

    def of(self, base: int) -> Floats:
        """Return the multiples of one base."""
        return self.multiples[self.base_of == base]

    def anchors(self, table: Table) -> Floats:
        """Return each row's anchor in the model's units, or 0 if there is none."""
        return np.zeros(len(table)) if self.anchor is None else table.numbers(self.anchor) / self.anchor_unit


def bases_of(level: Floats, anchors: Floats) -> Floats:
    """Return each row's three bases. The level stands in for a missing anchor."""
    bases = np.ones((len(level), 3))
    bases[:, LEVEL] = level
    bases[:, ANCHOR] = np.where(anchors > 0, np.minimum(anchors, HIGHEST_ANCHOR), level)
    return bases
