"""The third stage of a forest: a model of who bids, and the first guess at each revenue curve that follows."""

from __future__ import annotations

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.records import PackedBytes, PackedCodes, PackedSingles, Record, Vector, require
from floorwise.policy.forest.level import LevelModel
from floorwise.policy.forest.prices import LEVEL, UNIT, PriceList

#: A feature has at most this many coarse bins.
COARSE = 32
#: No logit counts for more. It stands for 400 times the usual bids, or for a campaign that all but always bids.
HIGHEST_LOGIT = 6.0
#: Added to the logit of a campaign that is not running. Under half of this, it never bids.
NOT_RUNNING = -1000.0
#: With this many bids expected, a sale is certain, and more could only overflow.
SURE_REACH = 50.0


def between_knots(knots: int, cells: int) -> tuple[Ints, Floats]:
    """Return the knot before each cell, and how far the cell lies towards the next."""
    place = np.linspace(0, knots - 1, cells)
    knot = np.minimum(place.astype(np.int64), knots - 2)
    return knot, place - knot


class Guess(NamedTuple):
    """What the trees split on besides the raw features; and curves, in the layout of their leaves, or else 0."""

    guides: Singles
    curves: Singles


class Logits(Record):
    """Tables that add up to each context's logits. ``row_of`` gives each slot's row of ``table``."""

    row_of: PackedCodes
    table: PackedSingles

    def _check_tables(self, slots: int, logits: int) -> None:
        require(self.row_of.shape == (slots,), "row_of has the wrong shape")
        require(self.table.ndim == 2 and self.table.shape[1] == logits > 0, "the logits have the wrong shape")
        require(((self.row_of >= 0) & (self.row_of < len(self.table))).all(), "row_of is out of range")
        require(np.isfinite(self.table).all(), "a table is not finite")

    def logits(self, slots: Codes) -> Singles:
        """Return each row's logits."""
        from floorwise.policy.forest.kernels import leaf_sums

        return leaf_sums(self.row_of[slots], self.table)


class DemandModel(Logits):
    """Bids arrive in the cells between the level's multiples, and campaigns bid the unit's multiples.

    A context has a logit for each of the ``knots``, which are spread over the cells, and then one for each campaign.

    Attributes
    ----------
    rates : array
        The bids expected in each cell, before the factor that the knots on either side give it.
    rivalry : float
        The rate of the second bid, under the top one, over the top bid's own rate. Independent bidders give 1.
    outside, inside : arrays
        Each campaign's chance of a bid at a very low logit, and at a very high one.
    pairs, coarse_of
        Inputs that are crossed, and each slot's coarse bin. The cells of each pair follow the last slot in ``row_of``.
    """

    kind: Literal["arrivals"] = "arrivals"
    rates: Vector
    knots: int = Field(ge=2)
    rivalry: float = Field(default=1.0, gt=0, le=10)
    outside: Vector
    inside: Vector
    pairs: list[tuple[int, int]] = Field(default_factory=list)
    coarse_of: PackedBytes

    def check(self, level: LevelModel, prices: PriceList) -> int:
        """Refuse tables that do not fit the earlier stages. Return the number of guides."""
        campaigns = len(prices.of(UNIT))
        sizes = [len(self.rates), len(self.outside), len(self.inside)]
        require(
            sizes == [len(prices.of(LEVEL)), campaigns, campaigns] and sizes[0] > 1, "demand does not fit the prices"
        )
        chances = np.append(self.outside, self.inside)
        require(((chances >= 0) & (chances <= 1)).all() and (self.outside < 1).all(), "a chance is out of range")
        require(self.coarse_of.shape == (level.size,) and self.coarse_of.max() < COARSE, "coarse_of is not valid")
        require(all(0 <= at < len(level.inputs) for pair in self.pairs for at in pair), "a pair names no input")
        self._check_tables(level.size + COARSE**2 * len(self.pairs), self.knots + campaigns)
        return 2 + 2 * (self.knots + campaigns)

    @cached_property
    def between(self) -> tuple[Ints, Floats]:
        """The knot before each cell, and how far the cell lies towards the next."""
        return between_knots(self.knots, len(self.rates))

    def logits(self, slots: Codes) -> Singles:
        return super().logits(self._crossed(slots))

    def _crossed(self, slots: Codes) -> Codes:
        """Return the rows' slots, and after them the cell of each pair."""
        if not self.pairs:
            return slots
        bins = self.coarse_of[slots].astype(np.int32)
        first, second = np.array(self.pairs).T
        cells = bins[:, first] * COARSE + bins[:, second] + len(self.coarse_of) + COARSE**2 * np.arange(len(self.pairs))
        return np.hstack([slots, cells.astype(np.int32)])

    def guess(self, logits: Singles, bases: Floats, prices: PriceList) -> Guess:
        """Return the curves that follow by formula, and the guides.

        Those are the log level, the anchor over the level, the logits, and how the gain at each knot and each fixed
        price compares with the best.
        """
        from floorwise.policy.forest.kernels import demand_curves

        bidders = (self._factors(logits), *self.between, self.rates, self.rivalry)
        curves = demand_curves(*bidders, bases, prices.base_of, prices.multiples)
        gains = curves[:, : len(prices.multiples)]
        shares = gains[:, self.guiding_prices] / np.maximum(gains.max(axis=1, keepdims=True), np.float32(1e-12))
        level, _, anchor = bases.T
        return Guess(
            np.hstack([np.log(level)[:, None], (anchor / level)[:, None], logits, shares], dtype=np.float32), curves
        )

    def _factors(self, logits: Singles) -> Floats:
        """Return the factor at each knot, and then the odds that each campaign bids."""
        factors = np.exp(np.minimum(logits, HIGHEST_LOGIT), dtype=np.float64)
        odds = factors[:, self.knots :]
        odds[:] = (self.outside + self.inside * odds) / (1 - self.outside + (1 - self.inside) * odds)
        odds *= logits[:, self.knots :] > NOT_RUNNING / 2
        return factors

    @cached_property
    def guiding_prices(self) -> Ints:
        """The prices whose gains are guides."""
        cells = len(self.rates)
        return np.append(
            np.linspace(0, cells - 1, self.knots + 2)[1:-1].astype(np.int64), cells + np.arange(len(self.inside))
        )
