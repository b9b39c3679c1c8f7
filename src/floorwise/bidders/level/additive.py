"""A sum of one table per feature, for several targets at once, with shrinkage learned from the data.

Each category's effects are draws from a normal law whose covariance across targets is estimated (empirical Bayes).
So a level seen three times barely moves, a useless feature fades out, and related targets share their evidence.
A number's effect is a line plus smooth bends, shrunk in the same way. Fitting is by backfitting on a quadratic
model of the log-likelihood: ``slope`` and ``curvature``, with a row per auction and a column per target.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.compiled import kernel
from floorwise.core.draws import Draw
from floorwise.core.simd import add_product, add_row
from floorwise.core.threads import in_threads

FOLDS = 5
_LEVELS_FOR_PRIOR = 300


def fold_of(auctions: TrainingSet) -> Codes:
    """Return each auction's fold."""
    return (auctions.draw(Draw.LEVEL_FOLDS) * FOLDS).astype(np.int32)


@dataclass
class Part:
    """Effects that share a prior: one per code, or with a ``basis``, one per column of it."""

    basis: Floats | None = None
    scale: float = 0.05
    shape: Floats = field(default_factory=lambda: np.empty(0))
    correlation: float = 0.6  # the correlation that is assumed at first between targets next to each other

    def solve(self, score: Floats, information: Floats, learn: int) -> Floats:
        """Return the posterior mean of each code's effect, after ``learn`` updates of the prior."""
        targets = score.shape[1]
        if not self.shape.size:
            self.shape = _neighbourly(targets, self.correlation)
        for _ in range(learn):
            used = slice(_LEVELS_FOR_PRIOR if self.basis is None and targets > 1 else None)
            self._learn(*self._posterior(score[used], information[used], with_spread=True)[1:])
        return self._posterior(score, information, with_spread=False)[0]

    def _posterior(self, score: Floats, information: Floats, with_spread: bool) -> tuple[Floats, Floats, Floats]:
        """Return the table, and the effects' means and covariances. A free constant is fitted beside them."""
        targets = score.shape[1]
        prior = self.scale * self.shape
        precision = np.linalg.inv(prior)
        if self.basis is None:
            share = 1 / (1 + information * np.diag(prior))
            mean = (share * score).sum(axis=0) / ((share * information).sum(axis=0) + 1e-3)
            total = precision + information[:, :, None] * np.eye(targets)
            known = score - information * mean
            if with_spread or targets == 1:
                spread: Any = 1 / total if targets == 1 else np.linalg.inv(total)
                effects = np.einsum("lij,lj->li", spread, known)
            else:
                spread = np.empty(0)
                effects = np.linalg.solve(total, known[:, :, None])[:, :, 0]
            return effects + mean, effects, spread
        basis = np.column_stack([np.ones(len(self.basis)), self.basis])
        count = basis.shape[1]
        normal = np.zeros((count, targets, count, targets))
        target = np.arange(targets)
        free = np.arange(1, count)
        normal[:, target, :, target] = (basis.T * information.T[:, None, :]) @ basis
        normal[0, :, 0, :] += 1e-3 * np.eye(targets)
        normal[free, :, free, :] += precision
        square = normal.reshape(count * targets, -1)
        known = (basis.T @ score).ravel()
        effects = np.linalg.solve(square, known).reshape(count, targets)
        spread = np.linalg.inv(square).reshape(normal.shape)[free, :, free, :] if with_spread else np.empty(0)
        return basis @ effects, effects[1:], spread

    def _learn(self, effects: Floats, spread: Floats) -> None:
        """Update the prior: its size by MacKay's rule, which is quick near zero, and its shape by EM."""
        count, targets = effects.shape
        inverse = np.linalg.inv(self.shape)
        uncertainty = spread.sum(axis=0)
        settled = max(count * targets - float((uncertainty * inverse).sum()) / self.scale, 0.0)
        size = float(((effects @ inverse) * effects).sum())
        if targets > 1:
            shape = (effects.T @ effects + uncertainty) / self.scale + 4 * _neighbourly(targets, self.correlation)
            self.shape = shape / np.diag(shape).mean()
        self.scale = float(np.clip((size + 1e-4 * self.scale) / (settled + 1e-4), 1e-7, 100))


def _neighbourly(targets: int, correlation: float) -> Floats:
    """Return the correlation assumed at first: targets next to each other move together."""
    return correlation ** np.abs(np.subtract.outer(np.arange(targets), np.arange(targets)))


@dataclass
class Term:
    """One feature: each auction's code, and the parts whose sum is its table."""

    codes: Codes
    size: int
    parts: list[Part]


class OutOfFold(NamedTuple):
    """Each auction's prediction from a refit without its fold; and each term's tables from those refits, by fold."""

    fitted: Singles
    tables: list[Floats]


class Additive:
    """The fit so far. ``tables[term][part]`` has a row per code and a column per target."""

    def __init__(self, terms: list[Term], targets: int) -> None:
        self.terms = terms
        self.tables = [[np.zeros((term.size, targets)) for _ in term.parts] for term in terms]
        self.fitted = np.zeros((len(terms[0].codes), targets), np.float32)

    def table(self, index: int) -> Floats:
        """Return a term's whole table."""
        return np.sum(self.tables[index], axis=0)

    def add(self, term: Term) -> None:
        """Add a term, which starts at 0."""
        self.terms.append(term)
        self.tables.append([np.zeros((term.size, self.fitted.shape[1])) for _ in term.parts])

    def sweep(self, slope: Singles, curvature: Singles, learn: int = 3) -> None:
        """Refit each term in turn, updating ``slope`` and ``fitted`` in place."""
        changes = _sweep(self.terms, self.tables, slope, curvature, learn)
        for term, change in zip(self.terms, changes, strict=True):
            _add_by_code(self.fitted, term.codes, change)

    def out_of_fold(self, slope: Singles, curvature: Singles, fold: Codes, passes: int = 2) -> OutOfFold:
        """Refit without each fold in turn, in that many ``passes`` over the terms."""
        result = np.empty_like(self.fitted)

        def refit(index: int) -> list[Floats]:
            held = np.flatnonzero(fold == index)
            kept = np.flatnonzero(fold != index)
            tables = [list(parts) for parts in self.tables]
            fitted = self.fitted.take(held, axis=0)
            terms = [replace(term, codes=term.codes.take(kept)) for term in self.terms]
            kept_slope = slope.take(kept, axis=0)
            kept_curvature = curvature.take(kept, axis=0)
            sweeps = [_sweep(terms, tables, kept_slope, kept_curvature, 0) for _ in range(passes)]
            for term, *changes in zip(self.terms, *sweeps, strict=True):
                _add_by_code(fitted, term.codes.take(held), np.sum(changes, axis=0))
            result[held] = fitted
            return [np.sum(parts, axis=0) for parts in tables]

        return OutOfFold(result, [np.array(folds) for folds in zip(*in_threads(refit, range(FOLDS)), strict=True)])


def _sweep(
    terms: list[Term], tables: list[list[Floats]], slope: Singles, curvature: Singles, learn: int
) -> list[Singles]:
    """Refit the tables and update ``slope``, in place. Return how each term's table changed."""
    changes = []
    for term, own in zip(terms, tables, strict=True):
        score, information = totals_by_code(term.codes, term.size, slope, curvature)
        change = np.zeros_like(score)
        for index, part in enumerate(term.parts):
            table = part.solve(score + information * (own[index] - change), information, learn)
            change += table - own[index]
            own[index] = table
        changes.append(change.astype(np.float32))
        _add_weighted(slope, curvature, term.codes, -changes[-1])
    return changes


@kernel
def totals_by_code(codes: Codes, size: int, slope: Singles, curvature: Singles) -> tuple[Floats, Floats]:
    """Add up both arrays' rows by code."""
    score = np.zeros((size, slope.shape[1]))
    information = np.zeros((size, slope.shape[1]))
    for i in range(len(codes)):
        add_row(score, codes[i], slope, i, 1.0)
        add_row(information, codes[i], curvature, i, 1.0)
    return score, information


@kernel
def _add_weighted(total: Singles, weight: Singles, codes: Codes, table: Singles) -> None:
    for i in range(len(codes)):
        add_product(total, i, weight, i, table, codes[i])


@kernel
def _add_by_code(total: Singles, codes: Codes, table: Singles) -> None:
    for i in range(len(codes)):
        add_row(total, i, table, codes[i], 1.0)
