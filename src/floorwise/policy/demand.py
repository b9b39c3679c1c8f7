"""A forest's first guess at each context's revenue curve, from a model of who bids."""

from __future__ import annotations

from functools import cached_property

import numpy as np
from pydantic import Field

from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.records import PackedBytes, Record, Vector

#: A feature has at most this many coarse bins.
COARSE = 32


class DemandModel(Record):
    """Bids arrive independently in the cells between the level's multiples, and campaigns bid fixed ``prices``.

    A context has a logit for each of the ``knots``, which are spread over the cells, and then one for each price.

    Attributes
    ----------
    rates : array
        The bids expected in each cell, before the factor that the knots on either side give it.
    pairs, coarse_of
        Inputs that are crossed, and each slot's coarse bin. The cells of each pair follow the last slot in
        ``band_row``.
    trust : float
        How much of this model's curve is used. The trees add what is left.
    """

    rates: Vector
    knots: int = Field(ge=2)
    prices: Vector
    pairs: list[tuple[int, int]] = Field(default_factory=list)
    coarse_of: PackedBytes
    trust: float = Field(default=0.0, ge=0, le=1)

    @cached_property
    def between(self) -> tuple[Ints, Floats]:
        """The knot before each cell, and how far the cell lies towards the next."""
        place = np.linspace(0, self.knots - 1, len(self.rates))
        knot = np.minimum(place.astype(np.int64), self.knots - 2)
        return knot, place - knot

    def crossed(self, slots: Codes) -> Codes:
        """Return the rows' slots, and after them the cell of each pair."""
        if not self.pairs:
            return slots
        bins = self.coarse_of[slots].astype(np.int32)
        first, second = np.array(self.pairs).T
        cells = bins[:, first] * COARSE + bins[:, second] + len(self.coarse_of) + COARSE**2 * np.arange(len(self.pairs))
        return np.hstack([slots, cells.astype(np.int32)])

    def curves(self, logits: Singles, bases: Floats, base_of: Codes, multiples: Floats) -> Singles:
        """Return gains, sell rates and no-reserve revenue at a forest's prices, as its leaves hold them."""
        from floorwise.policy.forest_kernels import demand_curves

        return demand_curves(logits, *self.between, self.rates, bases, base_of, multiples)

    def guides(self, logits: Singles, bases: Floats, curves: Singles) -> Singles:
        """Return what the trees split on besides the raw features.

        The columns are the log level, the anchor over the level, the logits, and how the gain at each knot and each
        fixed price compares with the best.
        """
        gains = curves[:, : curves.shape[1] // 2]
        shares = gains[:, self.guiding_prices] / np.maximum(gains.max(axis=1, keepdims=True), np.float32(1e-12))
        return np.column_stack([np.log(bases[:, 0]), bases[:, 2] / bases[:, 0], logits, shares]).astype(np.float32)

    @cached_property
    def guiding_prices(self) -> Ints:
        """The prices whose gains are guides."""
        cells = len(self.rates)
        return np.append(
            np.linspace(0, cells - 1, self.knots + 2)[1:-1].astype(np.int64), cells + np.arange(len(self.prices))
        )
