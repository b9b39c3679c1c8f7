"""Floors that are one number, or linear in the features."""

from __future__ import annotations

import math
from typing import Literal, Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.records import PackedFloats, Price, Record, Vector, require
from floorwise.policy.encoding import Encoder
from floorwise.policy.features import Feature
from floorwise.policy.model import FloorModel
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.seller import Limits

Link = Literal["identity", "log"]
Kernel = Literal["rbf", "laplacian"]
#: Under the log link, a score is capped here, so that its exponential stays finite.
MAX_LOG_SCORE = 100.0
#: A kernel model prices this many rows at a time, which bounds the matrix of similarities.
_KERNEL_ROWS = 8192
#: Stands in for a scale of 0, which has no logarithm.
_TINY = 1e-300


class ConstantModel(FloorModel):
    """The same floor for every auction."""

    kind: Literal["constant"] = "constant"
    reserve: Price

    @property
    def features(self) -> list[Feature]:
        """What it reads: nothing."""
        return []

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        return np.full(len(table), self.reserve)

    def eased(self, easing: float) -> Self:
        return self.model_copy(update={"reserve": (1 - easing) * self.reserve})

    def as_tables(self) -> RulesModel:
        return RulesModel(tables=[RuleTable.constant(self.reserve)])


def through_link(score: Floats, link: Link) -> Floats:
    """Turn linear scores into prices."""
    return np.maximum(score, 0.0) if link == "identity" else np.exp(np.minimum(score, MAX_LOG_SCORE))


class Landmarks(Record):
    """Encoded training rows. A kernel model's columns are a row's similarities to them."""

    kernel: Kernel
    bandwidth: float = Field(gt=0)
    points: PackedFloats

    def similarities(self, matrix: object) -> Floats:
        """Return exp(-d^2 / 2h^2) for ``rbf``, or exp(-d / h) for ``laplacian``, at Euclidean distance d."""
        squared = squared_distances(matrix, self.points) / self.bandwidth**2
        return np.exp(-squared / 2 if self.kernel == "rbf" else -np.sqrt(squared))


def squared_distances(matrix: object, points: Floats) -> Floats:
    """Return the squared distance from each row of a dense or sparse matrix to each point."""
    from scipy import sparse

    rows = sparse.csr_array(matrix)  # its products add up row by row, whatever the threads or batch
    lengths = rows.multiply(rows).sum(axis=1)[:, None]
    return np.maximum(lengths - 2 * (rows @ points.T) + (points**2).sum(axis=1), 0.0)


class LinearModel(FloorModel):
    """floor = min(cap, unsold_share * unsold value + scale * link(intercept + coef . columns)).

    The columns are the encoder's or, in a kernel model, the similarities to the ``landmarks``.
    """

    kind: Literal["linear"] = "linear"
    link: Link
    encoder: Encoder
    landmarks: Landmarks | None = None
    intercept: float
    coef: Vector
    scale: Price
    unsold_share: Price = 1.0
    cap: Price | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.landmarks is None:
            require(len(self.coef) == self.encoder.width, "coef must have one number for each column")
        else:
            points = self.landmarks.points
            fits = points.shape == (len(self.coef), self.encoder.width) and np.isfinite(points).all()
            require(fits, "the landmarks must match coef and the encoder")
        return self

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        return self.encoder.features

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        markup = self.scale * through_link(self.intercept + self._scores(table), self.link)
        return np.minimum(self.unsold_share * unsold + markup, np.inf if self.cap is None else self.cap)

    def eased(self, easing: float) -> Self:
        return self.model_copy(update={"scale": (1 - easing) * self.scale})

    def in_own_units(self, first: list[str]) -> tuple[float, dict[str, float]]:
        """Return the intercept and the named coefficients, with the standardising and the ``scale`` folded in.

        The names in ``first`` come first, with a coefficient of 0 if the model does not use them.
        """
        if self.link == "identity":
            coef = self.coef * self.scale
            intercept = self.intercept * self.scale
        else:
            coef = self.coef
            intercept = self.intercept + math.log(max(self.scale, _TINY))

        encoder = self.encoder
        if encoder.sparse_spread is not None:
            return intercept, {f"x{at}": weight for at, weight in enumerate((coef / encoder.sparse_spread).tolist())}

        # w * (x - center) / spread is a slope of w / spread, less an offset that moves into the intercept.
        weights = iter(coef.tolist())  # in the order of the encoder's columns
        named = dict.fromkeys(first, 0.0)
        offsets = dict.fromkeys(encoder.gaps, 0.0)
        for term in encoder.numbers:
            slope = next(weights) / term.spread
            name = term.column if term.knee is None else f"asinh({term.column} / {term.knee!r})"
            named[name] = slope
            offsets[term.column] = offsets.get(term.column, 0.0) + slope * term.center

        # A missing number adds nothing to the score, so its flag gives the offset back.
        for column in encoder.gaps:
            named[f"{column} is missing"] = next(weights) + offsets[column]

        for category in encoder.categories:
            for level in (*category.levels, "(other)", "(missing)"):
                named[f"{category.feature.name} = {level}"] = next(weights)
        return intercept - sum(offsets.values()), named

    def _scores(self, table: Table) -> Floats:
        if self.landmarks is None:
            return self.encoder.dot(table, self.coef)
        scores = np.empty(len(table))
        for start in range(0, len(table), _KERNEL_ROWS):
            rows = slice(start, start + _KERNEL_ROWS)
            similar = self.landmarks.similarities(self.encoder.matrix(table.take(rows)))
            scores[rows] = (np.ascontiguousarray(similar) * self.coef).sum(axis=1)
        return scores
