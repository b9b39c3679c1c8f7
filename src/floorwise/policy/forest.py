"""A fitted forest as plain arrays. docs/methods.md describes the stages."""

from __future__ import annotations

from abc import abstractmethod
from functools import cached_property
from typing import Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.columns import Table
from floorwise.core.records import PackedBytes, PackedCodes, PackedSingles, Price, Record, Vector, require
from floorwise.policy.demand import COARSE, DemandModel
from floorwise.policy.features import Feature, Vocabulary
from floorwise.policy.model import FloorModel
from floorwise.policy.seller import Limits
from floorwise.policy.trees import Trees

NUMERIC_SLOTS = 1024
_CHUNK = 4096


class NumericBinner(Record):
    """A number's slots: equal steps from ``low`` to ``high``, in asinh(x / knee) if there is a knee; then missing."""

    feature: Feature
    knee: float | None = Field(default=None, gt=0)
    low: float
    high: float

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(self.low < self.high, "low must be under high")
        return self

    @property
    def size(self) -> int:
        """The number of slots."""
        return NUMERIC_SLOTS + 1

    def slots(self, table: Table) -> Codes:
        """Return each row's slot."""
        values = self.feature.numbers(table)
        values = values if self.knee is None else np.arcsinh(np.clip(values, -1e100, 1e100) / self.knee)
        inside = np.minimum(np.maximum(values, self.low), self.high)
        steps = (inside - self.low) * ((NUMERIC_SLOTS - 1) / (self.high - self.low)) + 0.5
        return np.where(np.isnan(steps), NUMERIC_SLOTS, steps).astype(np.int32)


class Curves(NamedTuple):
    """Each row's bases (level, unit, anchor), and its gains, sell rates and no-reserve revenue over the level."""

    bases: Floats
    values: Singles


def bases_of(level: Floats, anchor: Floats | None) -> Floats:
    """Return what a price can be a multiple of, in model units. The level stands in for a missing anchor."""
    bases = np.ones((len(level), 3))
    bases[:, 0] = level
    bases[:, 2] = level if anchor is None else np.where(anchor > 0, np.minimum(anchor, 1e30), level)
    return bases


class BaseForest(FloorModel):
    """Features become slots; slots give a price level and band logits; trees on all these give curves.

    Attributes
    ----------
    unit : float
        The price that counts as 1 inside the model.
    bin_of, level_of, band_row : arrays with an entry for each slot of each input, and a last one for all rows
        Its bin for the trees; its terms in the log level and in any further scores that the booster splits on; and its
        row of ``band_logits``.
    anchor : str or None
        A column, such as an appraisal, whose multiples (of it over ``anchor_unit``) are prices too.
    base_of, multiples : arrays
        The prices at which the curves are kept.
    sale_bonus : float
        What a sale is deemed to be worth beyond its price, to meet a minimum sell rate.
    """

    unit: float = Field(gt=0)
    inputs: list[NumericBinner | Vocabulary]
    bin_of: PackedBytes
    level_of: PackedSingles
    level_edges: PackedSingles
    booster: Trees
    band_row: PackedCodes
    band_logits: PackedSingles
    anchor: str | None = None
    anchor_unit: float = Field(default=1.0, gt=0)
    edges: PackedSingles
    forest: Trees
    base_of: PackedCodes
    multiples: Vector
    sale_bonus: Price = 0.0
    cap: Price | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        slots = self.offsets[-1] + 1
        prices = len(self.multiples)
        bands, guides, cells = self._sizes()
        scores = self.level_of.shape[-1] if self.level_of.ndim == 2 else 0
        require(0 < scores <= guides, "level_of has the wrong shape")
        shapes = (self.bin_of.shape, self.band_row.shape, self.level_of.shape, self.base_of.shape)
        require(shapes == ((slots,), (slots + cells,), (slots, scores), (prices,)), "the tables have the wrong shapes")
        require(
            self.band_logits.ndim == 2 and self.band_logits.shape[1] == bands > 0, "band_logits has the wrong shape"
        )
        require(((self.band_row >= 0) & (self.band_row < len(self.band_logits))).all(), "band_row is out of range")
        require(np.isfinite(self.level_of).all() and np.isfinite(self.band_logits).all(), "a table is not finite")
        for edges, rows in ((self.level_edges, scores), (self.edges, guides)):
            require(edges.ndim == 2 and len(edges) == rows and edges.shape[1] < 256, "edges has the wrong shape")
        ordered = prices and self.base_of[0] == 0 and (np.diff(self.base_of) >= 0).all() and self.base_of[-1] <= 2
        require(ordered and (self.multiples >= 0).all(), "the prices are not valid")
        require((np.diff(self.multiples[self.base_of == 0]) > 0).all(), "the multiples must rise")
        self.booster.check(len(self.inputs) + scores, 1)
        self.forest.check(len(self.inputs) + len(self.edges), 2 * prices + 1)
        return self

    @abstractmethod
    def _sizes(self) -> tuple[int, int, int]:
        """Check what only this kind has, and return its numbers of logits, of guides, and of crossed cells."""

    @abstractmethod
    def _guides(self, slots: Codes, bases: Floats) -> tuple[Singles, Singles | None]:
        """Return what the trees split on besides the raw features, and any curves that they add to."""

    @cached_property
    def offsets(self) -> list[int]:
        """Where each input's slots start, and then where the slot of all rows is."""
        return np.cumsum([0, *(feature.size for feature in self.inputs)]).tolist()

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        anchor = [] if self.anchor is None else [Feature(column=self.anchor, kind="number")]
        return [*(feature.feature for feature in self.inputs), *anchor]

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        from floorwise.core.threads import chunks, in_threads

        slots, anchor = self._read(table)

        def part(rows: slice) -> Floats:
            return self.peaks(self._curves(slots[rows], None if anchor is None else anchor[rows]), unsold[rows], limits)

        return (
            part(slice(None)) if len(table) <= _CHUNK else np.concatenate(in_threads(part, chunks(len(table), _CHUNK)))
        )

    def peaks(self, curves: Curves, unsold: Floats, limits: Limits) -> Floats:
        """Return the best floor on each curve."""
        from floorwise.policy.forest_kernels import best_prices

        highest = limits.highest if self.cap is None else max(min(limits.highest, self.cap), limits.lowest)
        keep = (unsold - self.sale_bonus) / self.unit
        low = limits.lowest / self.unit
        high = highest / self.unit
        prices = best_prices(curves.values, curves.bases, self.base_of, self.multiples, keep, low, high)
        # Dividing by the unit and multiplying again must not lift a limit over a bid that equals it.
        return np.where(prices == high, highest, np.where(prices == low, limits.lowest, prices * self.unit))

    def curves(self, table: Table) -> Curves:
        """Return each row's curves."""
        return self._curves(*self._read(table))

    def curve(self, table: Table, prices: Floats) -> tuple[Floats, Floats]:
        """Return expected revenue and sell rate, for a row of prices per row of the table."""
        curves = self.curves(table)
        count = len(self.multiples)
        revenue = np.empty(prices.shape)
        sell_rate = np.empty(prices.shape)
        for row, (bases, values) in enumerate(zip(curves.bases, curves.values.astype(np.float64), strict=True)):
            known = self.multiples * bases[self.base_of] * self.unit
            order = np.argsort(known, kind="stable")
            earned = np.maximum(values[:count] + values[-1], 0.0) * bases[0] * self.unit
            sold = np.clip(values[count:-1][order], 0, 1)
            # The level's multiples blur the cliff at a fixed price. They must not drag that price's rate down.
            fixed = np.maximum.accumulate(np.where(self.base_of[order] > 0, sold, 0.0)[::-1])[::-1]
            sold = np.minimum.accumulate(np.maximum(sold, fixed))
            # Past the dearest known price, both fall to nothing by twice that price.
            known = np.append(known[order], 2 * known.max())
            asked = prices[row] * (1 - 2e-6)
            revenue[row] = np.interp(asked, known, np.append(earned[order], 0.0))
            sell_rate[row] = np.interp(asked, known, np.append(sold, 0.0))
        return revenue, sell_rate

    def _read(self, table: Table) -> tuple[Codes, Floats | None]:
        slots = np.full((len(table), len(self.inputs) + 1), self.offsets[-1], np.int32)
        for index, feature in enumerate(self.inputs):
            slots[:, index] = feature.slots(table) + self.offsets[index]
        return slots, None if self.anchor is None else table.numbers(self.anchor) / self.anchor_unit

    def placed(self, table: Table, shift: Floats | float = 0.0) -> tuple[Bytes, Floats, Singles | None]:
        """Return each row's bins for the trees, its bases, and the curves that the trees add to.

        ``shift`` is added to the log of its level.
        """
        return self._placed(*self._read(table), shift)

    def _curves(self, slots: Codes, anchor: Floats | None) -> Curves:
        bins, bases, guess = self._placed(slots, anchor, 0.0)
        return Curves(bases, self.forest.total(bins) if guess is None else self.forest.total(bins) + guess)

    def _placed(
        self, slots: Codes, anchor: Floats | None, shift: Floats | float
    ) -> tuple[Bytes, Floats, Singles | None]:
        from floorwise.policy.forest_kernels import leaf_sums, to_bins

        raw = len(self.inputs)
        bins = np.empty((len(slots), raw + len(self.edges)), np.uint8)
        bins[:, :raw] = self.bin_of[slots[:, :raw]]
        additive = leaf_sums(slots, self.level_of)
        to_bins(additive, self.level_edges, bins, raw)
        bases = bases_of(level_from(additive[:, 0] + self.booster.total(bins)[:, 0] + shift), anchor)
        guides, guess = self._guides(slots, bases)
        to_bins(guides, self.edges, bins, raw)
        return bins, bases, guess


class ForestModel(BaseForest):
    """A forest whose logits are those of a model of ``demand``. The trees add to that model's curves."""

    kind: Literal["forest"] = "forest"
    demand: DemandModel

    def _sizes(self) -> tuple[int, int, int]:
        demand = self.demand
        sizes = [(self.base_of == base).sum() for base in (0, 1)]
        require(sizes == [len(demand.rates), len(demand.prices)] and sizes[0] > 1, "demand does not fit the prices")
        coarse = demand.coarse_of
        require(coarse.shape == (self.offsets[-1] + 1,) and coarse.max() < COARSE, "coarse_of is not valid")
        require(all(0 <= at < len(self.inputs) for pair in demand.pairs for at in pair), "a pair names no input")
        bands = demand.knots + len(demand.prices)
        return bands, 2 + 2 * bands, COARSE**2 * len(demand.pairs)

    def _guides(self, slots: Codes, bases: Floats) -> tuple[Singles, Singles]:
        from floorwise.policy.forest_kernels import add_up

        logits = add_up(self.demand.crossed(slots), self.band_row, self.band_logits)
        guess = self.demand.curves(logits, bases, self.base_of, self.multiples)
        return self.demand.guides(logits, bases, guess), guess * np.float32(self.demand.trust)


def level_from(score: Singles | Floats) -> Floats:
    """Return the price level for its logarithm, kept within what single precision can carry."""
    return np.exp(np.minimum(np.maximum(score, -40.0), 40.0), dtype=np.float64)
