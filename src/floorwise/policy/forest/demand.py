"""The third stage of a forest: a model of who bids, and the revenue curve that follows from it.

Bids come from two sources, which are taken to be independent given the context. Each price peak is bid or not, by a
logistic model. All other bids arrive as a Poisson process, at a rate for each cell between the level's multiples::

    rate(cell) = rates[cell] * (exp(logit) at the knots on either side, interpolated)
"""

from __future__ import annotations

from functools import cached_property
from typing import Literal, NamedTuple

import numpy as np
from pydantic import Field

from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.records import PackedBytes, PackedCodes, PackedSingles, Record, Vector, require
from floorwise.policy.forest.level import LevelModel
from floorwise.policy.forest.prices import LEVEL, UNIT, PriceList

#: A feature has at most this many coarse bins, and so a pair of features has their square as cells.
COARSE_BINS = 32
PAIR_CELLS = COARSE_BINS**2
#: No logit counts for more. It stands for 400 times the usual bids, or for a peak that is all but always bid.
HIGHEST_LOGIT = 6.0
#: Added to the logit of a peak that is not being bid at the time. Under half of this, its chance is exactly 0.
INACTIVE_LOGIT = -1000.0
#: With this many bids expected, a sale is certain, and more could only overflow.
MOST_EXPECTED_BIDS = 50.0
#: A curve's best gain counts as at least this, so that it can be divided by.
LEAST_BEST_GAIN = 1e-12


def between_knots(knots: int, cells: int) -> tuple[Ints, Floats]:
    """Return the knot before each cell, and how far the cell lies towards the next."""
    place = np.linspace(0, knots - 1, cells)
    knot = np.minimum(place.astype(np.int64), knots - 2)
    return knot, place - knot


class DemandPrediction(NamedTuple):
    """What the trees split on besides the raw features; and curves, in the layout of their leaves, or else 0."""

    derived_features: Singles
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
    """Demand in each context. It has a logit for each of the ``knots``, and then one for each price peak.

    A fit leaves ``rivalry``, ``outside`` and ``inside`` at 1, 0 and 1, where they have no effect. A model file may hold
    other values, and prediction honours them.

    Attributes
    ----------
    rates : array
        The bids expected in each cell, before the factor that the knots on either side give it.
    knots : int
        How many knots are spread evenly over the cells.
    rivalry : float
        The rate of the second bid, under the top one, over the top bid's own rate. Independent bidders give 1.
    outside, inside : arrays
        Each peak's chance of a bid at a very low logit, and at a very high one.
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
        """Refuse tables that do not fit the earlier stages. Return the number of derived features."""
        peak_count = len(prices.of(UNIT))
        do_cells_fit = len(self.rates) == len(prices.of(LEVEL)) > 1
        do_peaks_fit = len(self.outside) == len(self.inside) == peak_count
        require(do_cells_fit and do_peaks_fit, "demand does not fit the prices")

        chances = np.append(self.outside, self.inside)
        require(((chances >= 0) & (chances <= 1)).all() and (self.outside < 1).all(), "a chance is out of range")
        require(self.coarse_of.shape == (level.size,) and self.coarse_of.max() < COARSE_BINS, "coarse_of is not valid")
        require(all(0 <= index < len(level.inputs) for pair in self.pairs for index in pair), "a pair names no input")

        logit_count = self.knots + peak_count
        self._check_tables(level.size + PAIR_CELLS * len(self.pairs), logit_count)
        return 2 + logit_count + len(self.landmark_prices)

    @cached_property
    def interpolation(self) -> tuple[Ints, Floats]:
        """The knot before each cell, and how far the cell lies towards the next."""
        return between_knots(self.knots, len(self.rates))

    @cached_property
    def landmark_prices(self) -> Ints:
        """The prices whose gains are derived features: as many of the level's multiples as knots, and each peak."""
        cells = len(self.rates)
        spread_out = np.linspace(0, cells - 1, self.knots + 2)[1:-1].astype(np.int64)
        return np.append(spread_out, cells + np.arange(len(self.inside)))

    @property
    def pair_offsets(self) -> Ints:
        """Where each pair's cells start in ``row_of``."""
        return len(self.coarse_of) + PAIR_CELLS * np.arange(len(self.pairs))

    def logits(self, slots: Codes) -> Singles:
        return super().logits(self._with_pair_cells(slots))

    def _with_pair_cells(self, slots: Codes) -> Codes:
        """Return the rows' slots, and after them the cell of each pair."""
        if not self.pairs:
            return slots
        bins = self.coarse_of[slots].astype(np.int32)
        first, second = np.array(self.pairs).T
        cells = bins[:, first] * COARSE_BINS + bins[:, second] + self.pair_offsets
        return np.hstack([slots, cells.astype(np.int32)])

    def predict(self, logits: Singles, bases: Floats, prices: PriceList) -> DemandPrediction:
        """Return the curves that follow by formula, and the derived features.

        Those are the log level, the anchor over the level, the logits, and each landmark's share of the best gain.
        """
        from floorwise.policy.forest.kernels import demand_curves

        knot, share = self.interpolation
        factors = self._factors(logits)
        curves = demand_curves(factors, knot, share, self.rates, self.rivalry, bases, prices.base_of, prices.multiples)

        gains = curves[:, : len(prices.multiples)]
        best_gain = np.maximum(gains.max(axis=1, keepdims=True), np.float32(LEAST_BEST_GAIN))
        level, _, anchor = bases.T
        derived = [
            np.log(level)[:, None],
            (anchor / level)[:, None],
            logits,
            gains[:, self.landmark_prices] / best_gain,
        ]
        return DemandPrediction(np.hstack(derived, dtype=np.float32), curves)

    def _factors(self, logits: Singles) -> Floats:
        """Return the factor at each knot, and then the odds that each peak is bid."""
        factors = np.exp(np.minimum(logits, HIGHEST_LOGIT), dtype=np.float64)
        plain_odds = factors[:, self.knots :]
        # These are the odds of the chance outside + (inside - outside) * expit(logit).
        odds = (self.outside + self.inside * plain_odds) / (1 - self.outside + (1 - self.inside) * plain_odds)
        is_active = logits[:, self.knots :] > INACTIVE_LOGIT / 2
        factors[:, self.knots :] = np.where(is_active, odds, 0.0)
        return factors
