"""The first stage of a forest: features become slots, and slots give a price level."""

from __future__ import annotations

from functools import cached_property
from typing import Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.columns import Table
from floorwise.core.records import PackedBytes, PackedSingles, Record, require
from floorwise.policy.features import Feature, Vocabulary
from floorwise.policy.forest.trees import Trees, binned

#: The equal steps into which a number is cut.
NUMERIC_SLOTS = 1024
#: The logarithm of a level stays within this, so that single precision can carry it.
WIDEST_LOG = 40.0
_LARGEST_NUMBER = 1e100  # so that dividing by the knee cannot overflow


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
        if self.knee is not None:
            values = np.arcsinh(np.clip(values, -_LARGEST_NUMBER, _LARGEST_NUMBER) / self.knee)
        inside = np.minimum(np.maximum(values, self.low), self.high)
        steps = (inside - self.low) * ((NUMERIC_SLOTS - 1) / (self.high - self.low)) + 0.5
        return np.where(np.isnan(steps), NUMERIC_SLOTS, steps).astype(np.int32)


class LevelModel(Record):
    """A sum of one effect for each input, and a ``booster`` on what that misses.

    A *slot* is one value of one input, like a column of a one-hot encoding. Slots are numbered through all inputs.
    Every row also has the last slot, which is the intercept's.

    Attributes
    ----------
    bin_of : array of shape (slots,)
        Each slot's bin, which trees split on.
    scores_of : array of shape (slots, scores)
        What each slot adds to the log level, and to any further scores that the booster splits on.
    edges : array with a row for each score
        Where the scores are cut into bins.
    """

    inputs: list[NumericBinner | Vocabulary]
    bin_of: PackedBytes
    scores_of: PackedSingles
    edges: PackedSingles
    booster: Trees

    @model_validator(mode="after")
    def _check(self) -> Self:
        score_count = self.scores_of.shape[-1] if self.scores_of.ndim == 2 else 0
        has_row_per_slot = self.bin_of.shape == (self.size,) and self.scores_of.shape == (self.size, score_count)
        require(score_count > 0 and has_row_per_slot, "the tables have the wrong shapes")
        require(np.isfinite(self.scores_of).all(), "a table is not finite")
        self.booster.check(self.edges, raw_count=len(self.inputs), derived_count=score_count, width=1)
        return self

    @cached_property
    def offsets(self) -> list[int]:
        """Where each input's slots start, and then where the intercept's is."""
        return np.cumsum([0, *(feature.size for feature in self.inputs)]).tolist()

    @property
    def size(self) -> int:
        """The number of slots."""
        return self.offsets[-1] + 1

    def slots(self, table: Table) -> Codes:
        """Return each row's slots."""
        slots = np.full((len(table), len(self.inputs) + 1), self.offsets[-1], np.int32)
        for index, feature in enumerate(self.inputs):
            slots[:, index] = feature.slots(table) + self.offsets[index]
        return slots

    def raw_bins(self, slots: Codes) -> Bytes:
        """Return each row's bin of each input."""
        return self.bin_of[slots[:, :-1]]

    def levels(self, slots: Codes, shift: Floats | float = 0.0) -> Floats:
        """Return each row's level. ``shift`` is added to its logarithm."""
        from floorwise.policy.forest.kernels import leaf_sums

        scores = leaf_sums(slots, self.scores_of)
        boosted = self.booster.total(binned(self.raw_bins(slots), scores, self.edges))
        return level_from(scores[:, 0] + boosted[:, 0] + shift)


def level_from(score: Singles | Floats) -> Floats:
    """Return the price level for its logarithm."""
    return np.exp(np.minimum(np.maximum(score, -WIDEST_LOG), WIDEST_LOG), dtype=np.float64)
