"""The demand of model files of version 1. It cannot be converted exactly, so it only predicts, and nothing fits it."""

from __future__ import annotations

from typing import Literal

import numpy as np

from floorwise.core.arrays import Floats, Singles
from floorwise.core.records import Vector
from floorwise.policy.forest.demand import LEAST_BEST_GAIN, DemandPrediction, Logits
from floorwise.policy.forest.level import LevelModel
from floorwise.policy.forest.prices import PriceList

#: No band's logit counts for more.
HIGHEST_BAND_LOGIT = 12.0
#: The best cut is a mean of all cuts. Softly, each weighs its share of the best gain to this power, plus a little.
SOFT_POWER = 4
LEAST_CUT_WEIGHT = 1e-9
#: Sharply, each weighs its soft weight to this power.
SHARP_POWER = 8


class Bands(Logits):
    """Logits that give the chance of a bid in each band of prices, from ``cuts[k]`` up to the next."""

    kind: Literal["bands"] = "bands"
    cuts: Vector
    absolute_cuts: bool

    def check(self, level: LevelModel, prices: PriceList) -> int:
        """Refuse tables that do not fit the earlier stages. Return the number of derived features."""
        self._check_tables(level.size, len(self.cuts))
        return 5 + 2 * len(self.cuts)

    def predict(self, logits: Singles, bases: Floats, prices: PriceList) -> DemandPrediction:
        """Return derived features, and no curves.

        They are the log level, the anchor over it, the chance of no bid, the best cut (chosen sharply, then softly),
        the logits, and each cut's share of the best gain.
        """
        no_bid, gain = self._gains(logits)
        shares = gain / np.maximum(gain.max(axis=1, keepdims=True), LEAST_BEST_GAIN)

        def mean_cut(weights: Floats) -> Floats:
            return (weights * np.arange(len(self.cuts))).sum(axis=1) / weights.sum(axis=1)

        soft_weights = np.maximum(shares, 0.0) ** SOFT_POWER + LEAST_CUT_WEIGHT
        best_cuts = [mean_cut(soft_weights**SHARP_POWER), mean_cut(soft_weights)]
        level, _, anchor = bases.T
        derived = np.column_stack([np.log(level), anchor / level, no_bid[:, 0], *best_cuts, logits, shares])
        return DemandPrediction(derived.astype(np.float32), curves=np.zeros((len(logits), 1), np.float32))

    def _gains(self, logits: Singles) -> tuple[Floats, Floats]:
        """Return the chance of no bid from each cut up, and the gain of a floor there, were the bands independent."""
        odds_from_top = np.exp(np.minimum(logits, HIGHEST_BAND_LOGIT), dtype=np.float64)[:, ::-1]
        no_bid = np.cumprod(1 / (1 + odds_from_top), axis=1)[:, ::-1]
        several_bids = 1 - no_bid * (1 + np.cumsum(odds_from_top, axis=1)[:, ::-1])

        # A floor r gains r P[top >= r], less the integral up to r of P[second >= t].
        heights = several_bids[:, 1:]
        if not self.absolute_cuts:
            heights = (heights + several_bids[:, :-1]) / 2
        gain = self.cuts * (1 - no_bid)
        gain[:, 1:] -= np.cumsum(np.diff(self.cuts) * heights, axis=1)
        return no_bid, gain
