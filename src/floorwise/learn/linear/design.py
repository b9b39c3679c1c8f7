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

#: Up to this many columns, Newton's method on a dense matrix is the quickest.
MAX_DENSE_COLUMNS = 400
#: A dense copy of a matrix may have this many cells, which take 400 MB.
_MAX_DENSE_CELLS = 5e7
#: A matrix with a smaller share of non-zeros stays sparse.
_MAX_SPARSE_DENSITY = 0.15
#: Every coefficient has at least this penalty, so that the solution is unique.
_MIN_PENALTY = 1e-9

#: A level seen fewer times than this shares the slot of the unseen ones, which is how that slot is learned.
_MIN_LEVEL_COUNT = 3
#: A number is clipped this many times its usual range beyond that range. That leaves room to extrapolate, but not
#: so much that one absurd value sets the column's scale or a floor.
_CLIP_RANGES = 3
#: A compressed number grows slowly, so it is clipped this many times further out.
_COMPRESSED_CLIP_FACTOR = 30
#: A number is skewed if one tail is this many times as long as the other.
_SKEW_RATIO = 4
#: A positive number is wide if its high end is this many times its low end.
_WIDE_RATIO = 4
#: A number is compressed only if it has this many distinct values, in a sample of about so many rows.
_MIN_DISTINCT = 4
_DISTINCT_SAMPLE = 2000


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
            if columns.nnz < _MAX_SPARSE_DENSITY * rows * width:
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

    def with_bids_only(self) -> LinearProblem:
        """Return the auctions that have a bid. The others earn nothing, whatever the floor."""
        has_bid = self.top > 0
        return self if has_bid.all() else self.take(has_bid)

    def penalty(self, alpha: float) -> Floats:
        """Return each coefficient's share of the penalty ``alpha |w|^2``. The intercept is all but free."""
        return np.append(_MIN_PENALTY, np.full(self.width - 1, max(alpha, _MIN_PENALTY)))

    @cached_property
    def column_mass(self) -> Floats:
        """Each column's weighted sum of squares."""
        return (self.matrix * self.matrix).T @ self.weight

    @cached_property
    def dense(self) -> Floats | None:
        """The matrix as an array, unless it is too large for that."""
        if self.width > MAX_DENSE_COLUMNS or len(self) * self.width > _MAX_DENSE_CELLS:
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
            transformed = form.compress(values[known])
            spread = float(transformed.std())
            if spread:
                numbers.append(form.model_copy(update={"center": float(transformed.mean()), "spread": spread}))
    return Encoder(numbers=numbers, gaps=gaps, categories=categories)


def _vocabulary(feature: Feature, table: Table) -> Vocabulary:
    """Return the levels of a category that are common enough for a column of their own."""
    column = feature.categories(table)
    counts = np.bincount(column.codes[column.codes >= 0], minlength=len(column.levels))
    return Vocabulary(feature=feature, levels=[column.levels[at] for at in np.flatnonzero(counts >= _MIN_LEVEL_COUNT)])


def _forms(name: str, values: Floats, link: Link) -> list[NumberTerm]:
    """Return the ways in which a number enters: as it is, compressed if it spans magnitudes, or both."""
    low, middle, high = np.quantile(values, [0.005, 0.5, 0.995], method="nearest")
    if low == high:
        low = values.min()
        high = values.max()
    room = _CLIP_RANGES * (high - low)
    plain = NumberTerm(column=name, low=float(low - room), high=float(high + room))

    short_tail, long_tail = sorted([high - middle, middle - low])
    is_skewed = long_tail > _SKEW_RATIO * short_tail
    is_wide = link == "log" and low > 0 and high > _WIDE_RATIO * low
    if not (is_skewed or is_wide):
        return [plain]
    sample = values[:: 1 + len(values) // _DISTINCT_SAMPLE]
    if len(np.unique(sample)) < _MIN_DISTINCT:
        return [plain]

    # Compression is logarithmic beyond the knee, so the knee goes under most of the values.
    knee = low / 4 if low > 0 else np.quantile(np.abs(values[values != 0]), 0.1)
    far = _COMPRESSED_CLIP_FACTOR * room
    lowest = 0.0 if values.min() >= 0 else float(low - far)
    compressed = NumberTerm(column=name, knee=float(knee), low=lowest, high=float(high + far))
    if is_skewed and link == "log":
        return [compressed]
    return [plain, compressed]
