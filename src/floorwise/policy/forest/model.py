"""The stages of a forest, joined. Fitting takes the same path from ``Contexts`` to floors, with out-of-fold ones."""

from __future__ import annotations

from typing import Annotated, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Bytes, Codes, Floats, Rows, Singles
from floorwise.core.choices import sale_bonus
from floorwise.core.columns import Table
from floorwise.core.records import PackedSingles, Price, Record
from floorwise.policy.features import Feature
from floorwise.policy.forest.bands import Bands
from floorwise.policy.forest.demand import DemandModel, DemandPrediction
from floorwise.policy.forest.level import LevelModel
from floorwise.policy.forest.prices import LEVEL, PriceList, bases_of
from floorwise.policy.forest.trees import Trees, binned
from floorwise.policy.model import FloorModel
from floorwise.policy.seller import Limits

_CHUNK = 4096  # rows, whose curves fit in a processor's cache
#: Listed prices lie a millionth under the bids that they stand for. An asked price is lowered by twice that, so that
#: the bid itself is read on the near side of its cliff.
ASKED_SHADE = 1 - 2e-6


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
    """The last stage. A curve is ``trust`` times the demand model's, plus the leaves that it reaches in ``trees``.

    The derived features are cut into bins at the ``edges``.
    """

    trust: float = Field(ge=0, le=1)
    edges: PackedSingles
    trees: Trees

    def curves(self, contexts: Contexts, prediction: DemandPrediction) -> Curves:
        """Return the finished curves."""
        leaves = self.trees.total(binned(contexts.raw_bins, prediction.derived_features, self.edges))
        return Curves(contexts.bases, leaves + prediction.curves * np.float32(self.trust))


class ForestModel(FloorModel):
    """A ``level``, ``prices`` that follow it, a first curve from ``demand``, and a ``correction`` of that.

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
        derived_count = self.demand.check(self.level, self.prices)
        self.correction.trees.check(
            self.correction.edges,
            raw_count=len(self.level.inputs),
            derived_count=derived_count,
            width=self.prices.curve_width,
        )
        return self

    @property
    def features(self) -> list[Feature]:
        """The features that it reads."""
        anchor = [] if self.prices.anchor is None else [Feature(column=self.prices.anchor, kind="number")]
        return [*(feature.feature for feature in self.level.inputs), *anchor]

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        from floorwise.core.threads import chunks, in_threads

        slots = self.level.slots(table)
        anchors = self.prices.anchors(table)

        def floors_of(rows: slice) -> Floats:
            curves = self.curves_of(self._contexts(slots[rows], anchors[rows]))
            return self.best_floors(curves, unsold[rows], limits)

        if len(table) <= _CHUNK:
            return floors_of(slice(None))
        return np.concatenate(in_threads(floors_of, chunks(len(table), _CHUNK)))

    def eased(self, easing: float) -> Self:
        return self.model_copy(update={"sale_bonus": self.sale_bonus + sale_bonus(easing, self.unit)})

    def contexts(self, table: Table, shift: Floats | float = 0.0) -> Contexts:
        """Take rows through the first three stages. ``shift`` is added to the logarithm of their level."""
        return self._contexts(self.level.slots(table), self.prices.anchors(table), shift)

    def _contexts(self, slots: Codes, anchors: Floats, shift: Floats | float = 0.0) -> Contexts:
        bases = bases_of(self.level.levels(slots, shift), anchors)
        return Contexts(self.level.raw_bins(slots), bases, self.demand.logits(slots))

    def curves_of(self, contexts: Contexts) -> Curves:
        """Return the contexts' curves."""
        prediction = self.demand.predict(contexts.logits, contexts.bases, self.prices)
        return self.correction.curves(contexts, prediction)

    def highest_floor(self, limits: Limits) -> float:
        """Return the lower of the seller's highest floor and the model's cap. The seller's lowest outranks the cap."""
        if self.cap is None:
            return limits.highest
        return max(min(limits.highest, self.cap), limits.lowest)

    def best_floors(self, curves: Curves, unsold: Floats, limits: Limits) -> Floats:
        """Return the best floor on each curve."""
        from floorwise.policy.forest.kernels import best_prices

        highest = self.highest_floor(limits)
        low = limits.lowest / self.unit
        high = highest / self.unit
        sale_cost = (unsold - self.sale_bonus) / self.unit
        prices = self.prices
        best = best_prices(curves.values, curves.bases, prices.base_of, prices.multiples, sale_cost, low, high)

        # Dividing by the unit and multiplying again must not lift a limit over a bid that equals it.
        floors = best * self.unit
        floors[best == low] = limits.lowest
        floors[best == high] = highest
        return floors

    def curve(self, table: Table, prices: Floats) -> tuple[Floats, Floats]:
        """Return expected revenue and sell rate, for a row of prices per row of the table."""
        curves = self.curves_of(self.contexts(table))
        revenue = np.empty(prices.shape)
        sell_rate = np.empty(prices.shape)
        for row, (bases, values) in enumerate(zip(curves.bases, curves.values.astype(np.float64), strict=True)):
            listed, earned, sold = self._points_of_curve(bases, values)
            asked = prices[row] * ASKED_SHADE
            revenue[row] = np.interp(asked, listed, earned)
            sell_rate[row] = np.interp(asked, listed, sold)
        return revenue, sell_rate

    def _points_of_curve(self, bases: Floats, values: Floats) -> tuple[Floats, Floats, Floats]:
        """Return one row's prices in rising order, and its revenue and sell rate at each, in the log's units."""
        count = len(self.prices.multiples)
        listed = self.prices.multiples * bases[self.prices.base_of] * self.unit
        order = np.argsort(listed, kind="stable")
        earned = np.maximum(values[:count] + values[-1], 0.0) * bases[LEVEL] * self.unit
        sold = np.clip(values[count:-1][order], 0, 1)

        # A sell rate must fall with the price. But the level's multiples smooth over the cliff at a fixed price, and
        # must not drag that price's rate down. So each rate is first raised to that of any dearer fixed price.
        is_fixed = self.prices.base_of[order] != LEVEL
        sold_at_dearer_fixed = np.maximum.accumulate(np.where(is_fixed, sold, 0.0)[::-1])[::-1]
        sold = np.minimum.accumulate(np.maximum(sold, sold_at_dearer_fixed))

        # Past the dearest listed price, both fall to nothing by twice that price.
        return np.append(listed[order], 2 * listed.max()), np.append(earned[order], 0.0), np.append(sold, 0.0)
