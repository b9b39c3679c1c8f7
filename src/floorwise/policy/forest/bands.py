"""The demand of model files of version 1. It cannot be converted exactly, so it only predicts, and nothing fits it."""

from __future__ import annotations

from typing import Literal

import numpy as np

from floorwise.core.arrays import Floats, Singles
from floorwise.core.records import Vector
from floorwise.policy.forest.demand import Guess, Logits
from floorwise.policy.forest.level import LevelModel
from floorwise.policy.forest.prices import PriceList

#: No band's logit counts for more.
HIGHEST_BAND_LOGIT = 12.0


class Bands(Logits):
    """Logits that give the chance of a bid in each band of prices, from ``cuts[k]`` up to the next."""

    kind: Literal["bands"] = "bands"
    cuts: Vector
    absolute_cuts: bool

    def check(self, level: LevelModel, prices: PriceList) -> int:
        """Refuse tables that do not fit the earlier stages. Return the number of guides."""
        self._check_tables(level.size, len(self.cuts))
        return 5 + 2 * len(self.cuts)

    def guess(self, logits: Singles, bases: Floats, prices: PriceList) -> Guess:
        """Were the bands independent, the gain of a floor at each cut would follow by formula A.1.

        The guides are the log level, the anchor over it, the chance of no bid, the best cut (chosen sharply, then
        softly), the logits, and each cut's share of the best gain.
        """
        odds = np.exp(np.minimum(logits, HIGHEST_BAND_LOGIT), dtype=np.float64)[:, ::-1]
        none = np.cumprod(1 / (1 + odds), axis=1)[:, ::-1]
        contested = 1 - none * (1 + np.cumsum(odds, axis=1)[:, ::-1])
        heights = contested[:, 1:] if self.absolute_cuts else (contested[:, 1:] + contested[:, :-1]) / 2
        gain = self.cuts * (1 - none)
        gain[:, 1:] -= np.cumsum(np.diff(self.cuts) * heights, axis=1)
        shares = gain / np.maximum(gain.max(axis=1, keepdims=True), 1e-12)
        near = np.maximum(shares, 0.0) ** 4 + 1e-9
        best = [(weights * np.arange(len(self.cuts))).sum(axis=1) / weights.sum(axis=1) for weights in (near**8, near)]
        level, _, anchor = bases.T
        guides = np.column_stack([np.log(level), anchor / level, none[:, 0], *best, logits, shares])
        return Guess(guides.astype(np.float32), np.zeros((len(logits), 1), np.float32))
