"""The forest of model files of version 1. It cannot be converted exactly, so it only predicts, and nothing fits one."""

from __future__ import annotations

from typing import Literal

import numpy as np

from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.records import Vector
from floorwise.policy.forest import BaseForest

_HIGHEST_LOGIT = 12.0


class FrozenForest(BaseForest):
    """A forest whose logits give the chance of a bid in each band of prices, from ``cuts[k]`` up to the next."""

    kind: Literal["frozen-forest"] = "frozen-forest"
    cuts: Vector
    absolute_cuts: bool

    def _sizes(self) -> tuple[int, int, int]:
        return len(self.cuts), 5 + 2 * len(self.cuts), 0

    def _guides(self, slots: Codes, bases: Floats) -> tuple[Singles, None]:
        """Were the bands independent, the gain of a floor at each cut would follow by formula A.1.

        The guides are the log level, the anchor over it, the chance of no bid, the best cut (chosen sharply, then
        softly), the logits, and each cut's share of the best gain.
        """
        from floorwise.policy.forest_kernels import add_up

        logits = add_up(slots, self.band_row, self.band_logits)
        odds = np.exp(np.minimum(logits, _HIGHEST_LOGIT), dtype=np.float64)[:, ::-1]
        none = np.cumprod(1 / (1 + odds), axis=1)[:, ::-1]
        contested = 1 - none * (1 + np.cumsum(odds, axis=1)[:, ::-1])
        heights = contested[:, 1:] if self.absolute_cuts else (contested[:, 1:] + contested[:, :-1]) / 2
        gain = self.cuts * (1 - none)
        gain[:, 1:] -= np.cumsum(np.diff(self.cuts) * heights, axis=1)
        shares = gain / np.maximum(gain.max(axis=1, keepdims=True), 1e-12)
        near = np.maximum(shares, 0.0) ** 4 + 1e-9
        best = [(weights * np.arange(len(self.cuts))).sum(axis=1) / weights.sum(axis=1) for weights in (near**8, near)]
        level, _, anchor = bases.T
        return np.column_stack([np.log(level), anchor / level, none[:, 0], *best, logits, shares]).astype(
            np.float32
        ), None
