"""From raw features to the matrix that the linear solvers work on."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from scipy import sparse

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.features import usable_features
from floorwise.core.arrays import Floats, Rows
from floorwise.core.columns import Table
from floorwise.policy.encoding import Encoder, NumberTerm
from floorwise.policy.features import Feature, Vocabulary
from floorwise.policy.linear import Link

#: A level seen fewer times than this shares the slot of the unseen ones, which is how that slot is learned.
_RARE = 3
#: Up to this many columns, Newton's method on a dense matrix is the quickest.
NARROW = 400


@dataclass(frozen=True)
class LinearProblem:
    """A matrix whose first column is all ones, dense or CSR, and bids in units of a typical top bid."""

    matrix: Any
    top: Floats
    second: Floats
    weight: Floats

    @classmethod
    def of(cls, columns: Any, top: Floats, second: Floats, weight: Floats) -> LinearProblem:
        """Put the intercept's column in front, and store the matrix in the form that multiplies quicker."""
        rows, width = columns.shape
        ones = np.ones((rows, 1))
        if sparse.issparse(columns):
            if columns.nnz < 0.15 * rows * width:
                return cls(sparse.hstack([sparse.csr_array(ones), columns], format="csr"), top, second, weight)
            columns = columns.toarray()
        return cls(np.ascontiguousarray(np.hstack([ones, columns])), top, second, weight)

    def __len__(self) -> int:
        return len(self.top)

    @property
    def width(self) -> int:
        """The number of coefficients, the intercept included."""
        return int(self.matrix.shape[1])

    def take(self, rows: Rows) -> LinearProblem:
        """Return those auctions."""
        return LinearProblem(self.matrix[rows], self.top[rows], self.second[rows], self.weight[rows])

    def penalty(self, alpha: float) -> Floats:
        """Return each coefficient's share of the penalty ``alpha |w|^2``. The intercept is all but free."""
        return np.append(1e-9, np.full(self.width - 1, max(alpha, 1e-9)))

    @cached_property
    def column_mass(self) -> Floats:
        """Each column's weighted sum of squares."""
        return (self.matrix * self.matrix).T @ self.weight

    @cached_property
    def dense(self) -> Floats | None:
        """The matrix as an array, unless it is too large for that."""
        if self.width > NARROW or len(self) * self.width > 5e7:
            return None
        return self.matrix.toarray() if sparse.issparse(self.matrix) else self.matrix


def fit_encoder(auctions: TrainingSet, link: Link, plain: bool = False) -> Encoder:
    """Choose the columns. ``plain`` only standardises numbers, so that floors are linear in X itself."""
    table = auctions.features
    if table.sparse is not None:
        spread = abs(table.sparse).max(axis=0).toarray().ravel()
        return Encoder(sparse_spread=np.where(spread > 0, spread, 1.0))
    numbers = []
    gaps = []
    categories = []
    for feature in usable_features(auctions):
        if feature.kind != "number":
            categories.append(_vocabulary(feature, table))
            continue
        values = feature.numbers(table)
        known = ~np.isnan(values)
        if not known.all():
            gaps.append(feature.column)
        forms = [NumberTerm(column=feature.column)] if plain else _forms(feature.column, values[known], link)
        for form in forms:
            bent = form.bent(values[known])
            if spread := float(bent.std()):
                numbers.append(form.model_copy(update={"center": float(bent.mean()), "spread": spread}))
    return Encoder(numbers=numbers, gaps=gaps, categories=categories)


def _vocabulary(feature: Feature, table: Table) -> Vocabulary:
    column = feature.categories(table)
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.levels))
    return Vocabulary(feature=feature, levels=[column.levels[at] for at in np.flatnonzero(counts >= _RARE)])


def _forms(name: str, values: Floats, link: Link) -> list[NumberTerm]:
    """Return the ways in which a number enters: as it is, compressed if it spans magnitudes, or both."""
    low, middle, high = np.quantile(values, [0.005, 0.5, 0.995], method="nearest")
    if low == high:
        low = values.min()
        high = values.max()
    # Room to extrapolate, but not so much that one absurd value sets the column's scale or a floor.
    room = 3 * (high - low)
    plain = NumberTerm(column=name, low=float(low - room), high=float(high + room))
    skewed = max(high - middle, middle - low) > 4 * min(high - middle, middle - low)
    wide = low > 0 and high > 4 * low and link == "log"
    if not (skewed or wide) or len(np.unique(values[:: 1 + len(values) // 2000])) < 4:
        return [plain]
    knee = low / 4 if low > 0 else np.quantile(np.abs(values[values != 0]), 0.1)
    compressed = NumberTerm(column=name, knee=float(knee), low=float(low - 30 * room), high=float(high + 30 * room))
    if values.min() >= 0:
        compressed = compressed.model_copy(update={"low": 0.0})
    return [compressed] if skewed and link == "log" else [plain, compressed]
