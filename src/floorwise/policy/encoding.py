"""Raw rows to the columns that a linear model multiplies."""

from __future__ import annotations

from typing import Any, Self

import numpy as np
from pydantic import Field, model_validator

from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.core.records import Record, Vector, require
from floorwise.policy.features import Feature, Vocabulary


class NumberTerm(Record):
    """A number made fit for a linear model: clipped, perhaps compressed, standardised; 0 where missing.

    With a ``knee``, x becomes asinh(x / knee): a logarithm well above the knee that also takes 0 and
    negative numbers.
    """

    column: str
    low: float | None = None
    high: float | None = None
    knee: float | None = Field(default=None, gt=0)
    center: float = 0.0
    spread: float = Field(default=1.0, gt=0)

    def compress(self, values: Floats) -> Floats:
        """Return the values clipped and compressed, before standardising."""
        if self.low is not None or self.high is not None:
            values = np.clip(values, self.low, self.high)
        return values if self.knee is None else np.arcsinh(values / self.knee)

    def read(self, table: Table) -> Floats:
        """Return the term's column."""
        values = (self.compress(table.numbers(self.column)) - self.center) / self.spread
        return np.where(np.isnan(values), 0.0, values)


class Encoder(Record):
    """The columns, in order: ``numbers``; a flag for each column in ``gaps``; one-hot ``categories``.

    A model of a sparse matrix has none of these. It divides each column by its ``sparse_spread``.
    """

    numbers: list[NumberTerm] = Field(default_factory=list)
    gaps: list[str] = Field(default_factory=list)
    categories: list[Vocabulary] = Field(default_factory=list)
    sparse_spread: Vector | None = None

    @model_validator(mode="after")
    def _check(self) -> Self:
        if self.sparse_spread is not None:
            require((self.sparse_spread > 0).all() and not self.features, "the sparse columns are not valid")
        return self

    @property
    def width(self) -> int:
        """The number of columns."""
        if self.sparse_spread is not None:
            return len(self.sparse_spread)
        return len(self.numbers) + len(self.gaps) + sum(category.size for category in self.categories)

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        numeric = dict.fromkeys([*(term.column for term in self.numbers), *self.gaps])
        return [
            *(Feature(column=name, kind="number") for name in numeric),
            *(category.feature for category in self.categories),
        ]

    def dot(self, table: Table, coef: Floats) -> Floats:
        """Return ``matrix(table) @ coef``. A row's result does not depend on the rows around it."""
        if self.sparse_spread is not None:
            return self._sparse(table) @ coef
        total = np.zeros(len(table))
        dense = self._dense_columns(table)
        for at, column in enumerate(dense):
            total += coef[at] * column

        start = len(dense)
        for category in self.categories:
            total += coef[start + category.slots(table)]
            start += category.size
        return total

    def matrix(self, table: Table) -> Any:
        """Return all the columns: a dense array if there are only numbers, else a CSR matrix."""
        from scipy import sparse

        if self.sparse_spread is not None:
            return self._sparse(table)
        rows = len(table)
        dense = np.array(self._dense_columns(table)).reshape(len(self.numbers) + len(self.gaps), rows).T
        if not self.categories:
            return dense
        pointers = np.arange(rows + 1, dtype=np.int32)
        one_hot = [
            sparse.csr_array((np.ones(rows), category.slots(table), pointers), shape=(rows, category.size))
            for category in self.categories
        ]
        return sparse.hstack([sparse.csr_array(dense), *one_hot], format="csr")

    def _dense_columns(self, table: Table) -> list[Floats]:
        flags = [np.isnan(table.numbers(name)).astype(np.float64) for name in self.gaps]
        return [*(term.read(table) for term in self.numbers), *flags]

    def _sparse(self, table: Table) -> Any:
        from scipy import sparse

        assert self.sparse_spread is not None
        matrix = table.sparse
        if matrix is None and table.columns:
            matrix = sparse.csr_array(np.nan_to_num(np.column_stack([*map(table.numbers, table.columns)])))
        if matrix is None or matrix.shape[1] != self.width:
            raise InputError("bad-feature", f"This model needs a matrix of {self.width} columns.")
        scaled = matrix.data / self.sparse_spread[matrix.indices]
        return sparse.csr_array((scaled, matrix.indices, matrix.indptr), shape=matrix.shape)
