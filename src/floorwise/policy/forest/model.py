"""The stages of a forest, joined. Fitting takes the same path from ``Contexts`` to floors, with out-of-fold ones."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Bytes, Codes, Floats, Rows, Singles
from floorwise.core.columns import Table
from floorwise.core.records import PackedSingles, Price, Record
from floorwise.policy.features import Feature
from floorwise.policy.forest.bands import Bands
from floorwise.policy.forest.demand import DemandModel, Guess
from floorwise.policy.forest.level import LevelModel
from floorwise.policy.forest.prices import LEVEL, PriceList, bases_of
from floorwise.policy.forest.trees import Trees, binned
from floorwise.policy.model import FloorModel
from floorwise.policy.seller import Limits

_CHUNK = 4096  # rows, whose curves fit in a processor's cache


class Contexts(NamedTuple):
    """What the first three stages say of some rows: each input's bin, the three bases, and the demand's logits."""

    raw_bins: Bytes
    bases: Floats
    logits: Singles

    def take(self, rows: Rows) -> Contexts:
        """Return some of the rows."""
        return Contexts(self.raw_bins[rows], self.bases[rows], self.logits[rows])


class Curves(NamedTuple):
    """Each row's bases; and its gain at each price, its sell rates and its no-reserve revenue, over the level."""

    bases: Floats
    values: Singles


class Correction(Record):
    """The last stage. A curve is ``trust`` times the guess, plus the sum of the leaves that it reaches in ``trees``.

    The guides are cut into bins at the ``edges``.
    """

    trust: float = Field(ge=0, le=1)
    edges: PackedSingles
    trees: Trees

    def curves(self, contexts: Contexts, guess: Guess) -> Curves:
        """Return the finished curves."""
        leaves = self.trees.total(binned(contexts.raw_bins, guess.guides, self.edges))
        return Curves(contexts.bases, leaves + guess.curves * np.float32(self.trust))


class ForestModel(FloorModel):
    """A ``level``, ``prices`` that follow it, a guess at their curve from ``demand``, and a ``correction`` of that.

    Attributes
    ----------
    unit : float
        The price that counts as 1 inside the model.
    sale_bonus, cap : float
        What a sale is deemed to be worth beyond its price, and a highest floor. They meet a minimum sell rate.
    """

    kind: Literal["forest"] = "forest"
    unit: float = Field(gt=0)
    level: LevelModel
    prices: PriceList
    demand: Annotated[DemandModel | Bands, Field(discriminator="kind")]
    correction: Correction
    sale_bonus: Price = 0.0
    cap: Price | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        guides = self.demand.check(self.level, self.prices)
        width = 2 * len(self.prices.multiples) + 1
        self.correction.trees.check(len(self.level.inputs), self.correction.edges, guides, width)
        return self

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        anchor = [] if self.prices.anchor is None else [Feature(column=self.prices.anchor, kind="number")]
        return [*(feature.feature for feature in self.level.inputs), *anchor]

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        from floorwise.core.threads import chunks, in_threads

        slots = self.level.slots(table)
        anchors = self.prices.anchors(table)

        def part(rows: slice) -> Floats:
            return self.peaks(self.curves_of(self._contexts(slots[rows], anchors[rows])), unsold[rows], limits)

        if len(table) <= _CHUNK:
            return part(slice(None))
        return np.concatenate(in_threads(part, chunks(len(table), _CHUNK)))

    def contexts(self, table: Table, shift: Floats | float = 0.0) -> Contexts:
        """Take rows through the first three stages. ``shift`` is added to the logarithm of their level."""
        return self._contexts(self.level.slots(table), self.prices.anchors(table), shift)

    def _contexts(self, slots: Codes, anchors: Floats, shift: Floats | float = 0.0) -> Contexts:
        bases = bases_of(self.level.levels(slots, shift), anchors)
        return Contexts(self.level.raw_bins(slots), bases, self.demand.logits(slots))

    def curves_of(self, contexts: Contexts) -> Curves:
        """Return the contexts' curves."""
        return self.correction.curves(contexts, self.demand.guess(contexts.logits, contexts.bases, self.prices))

    def peaks(self, curves: Curves, unsold: Floats, limits: Limits) -> Floats:
        """Return the best floor on each curve."""
        from floorwise.policy.forest.kernels import best_prices

        highest = limits.highest if self.cap is None else max(min(limits.highest, self.cap), limits.lowest)
        keep = (unsold - self.sale_bonus) / self.unit
        low = limits.lowest / self.unit
        high = highest / self.unit
        prices = best_prices(curves.values, curves.bases, self.prices.base_of, self.prices.multiples, keep, low, high)
        # Dividing by the unit and multiplying again must not lift a limit over a bid that equals it.
        return np.where(prices == high, highest, np.where(prices == low, limits.lowest, prices * self.unit))

    def curve(self, table: Table, prices: Floats) -> tuple[Floats, Floats]:
        """Return expected revenue and sell rate, for a row of prices per row of the table."""
        curves = self.curves_of(self.contexts(table))
        count = len(self.prices.multiples)
        revenue = np.empty(prices.shape)
        sell_rate = np.empty(prices.shape)
        for row, (bases, values) in enumerate(zip(curves.bases, curves.values.astype(np.float64), strict=True)):
            known = self.prices.multiples * bases[self.prices.base_of] * self.unit
            order = np.argsort(known, kind="stable")
            earned = np.maximum(values[:count] + values[-1], 0.0) * bases[LEVEL] * self.unit
            sold = np.clip(values[count:-1][order], 0, 1)
            # The level's multiples blur the cliff at a fixed price. They must not drag that price's rate down.
            fixed = np.maximum.accumulate(np.where(self.prices.base_of[order] != LEVEL, sold, 0.0)[::-1])[::-1]
            sold = np.minimum.accumulate(np.maximum(sold, fixed))
            # Past the dearest known price, both fall to nothing by twice that price.
            known = np.append(known[order], 2 * known.max())
            asked = prices[row] * (1 - 2e-6)
            revenue[row] = np.interp(asked, known, np.append(earned[order], 0.0))
            sell_rate[row] = np.interp(asked, known, np.append(sold, 0.0))
        return revenue, sell_rate
