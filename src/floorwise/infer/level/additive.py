"""A sum of one table per feature, for several targets at once, with shrinkage learned from the data.

Each category's effects are draws from a normal law whose covariance across targets is estimated (empirical Bayes).
So a level seen three times barely moves, a useless feature fades out, and related targets share their evidence.
A number's effect is a line plus smooth bends, shrunk in the same way. Fitting is by backfitting on a quadratic
model of the log-likelihood: ``slope`` and ``curvature``, with a row per auction and a column per target.
"""

from __future__ import annotations

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.compiled import in_threads, kernel

FOLDS = 5
_LEVELS_FOR_PRIOR = 300
_FOLD_DRAW = 31


def fold_of(auctions: TrainingSet) -> Codes:
    """Return each auction's fold."""
    return (auctions.draw(_FOLD_DRAW) * FOLDS).astype(np.int32)


@dataclass
class Part:
    """Effects that share a prior: one per code, or with a ``basis``, one per column of it."""

    basis: Floats | None = None
    scale: float = 0.05
    shape: Floats = field(default_factory=lambda: np.empty(0))
    kinship: float = 0.6  # the correlation that is assumed at first between targets next to each other

    def solve(self, score: Floats, information: Floats, learn: int) -> Floats:
        """Return the posterior mean of each code's effect, after ``learn`` updates of the prior."""
        targets = score.shape[1]
        if not self.shape.size:
            self.shape = _neighbourly(targets, self.kinship)
        for _ in range(learn):
            used = slice(_LEVELS_FOR_PRIOR if self.basis is None and targets > 1 else None)
            self._learn(*self._posterior(score[used], information[used])[1:])
        return self._posterior(score, information)[0]

    def _posterior(self, score: Floats, information: Floats) -> tuple[Floats, Floats, Floats]:
        """Return the table, and the effects' means and covariances. A free constant is fitted beside them."""
        targets = score.shape[1]
        prior = self.scale * self.shape
        precision = np.linalg.inv(prior)
        if self.basis is None:
            share = 1 / (1 + information * np.diag(prior))
            mean = (share * score).sum(axis=0) / ((share * information).sum(axis=0) + 1e-3)
            total = precision + information[:, :, None] * np.eye(targets)
            spread: Any = 1 / total if targets == 1 else np.linalg.inv(total)
            effects = np.einsum("lij,lj->li", spread, score - information * mean)
            return effects + mean, effects, spread
        basis = np.column_stack([np.ones(len(self.basis)), self.basis])
        count = basis.shape[1]
        normal = np.zeros((count, targets, count, targets))
        each, free = np.arange(targets), np.arange(1, count)
        normal[:, each, :, each] = (basis.T * information.T[:, None, :]) @ basis
        normal[0, :, 0, :] += 1e-3 * np.eye(targets)
        normal[free, :, free, :] += precision
        inverse: Floats = np.linalg.inv(normal.reshape(count * targets, -1)).astype(np.float64)
        effects = (inverse @ (basis.T @ score).ravel()).reshape(count, targets)
        return basis @ effects, effects[1:], inverse.reshape(normal.shape)[free, :, free, :]

    def _learn(self, effects: Floats, spread: Floats) -> None:
        """Update the prior: its size by MacKay's rule, which is quick near zero, and its shape by EM."""
        count, targets = effects.shape
        inverse = np.linalg.inv(self.shape)
        doubt = spread.sum(axis=0)
        settled = max(count * targets - float((doubt * inverse).sum()) / self.scale, 0.0)
        size = float(((effects @ inverse) * effects).sum())
        if targets > 1:
            shape = (effects.T @ effects + doubt) / self.scale + 4 * _neighbourly(targets, self.kinship)
            self.shape = shape / np.diag(shape).mean()
        self.scale = float(np.clip((size + 1e-4 * self.scale) / (settled + 1e-4), 1e-7, 100))


def _neighbourly(targets: int, kinship: float) -> Floats:
    """Return the correlation assumed at first: targets next to each other move together."""
    return kinship ** np.abs(np.subtract.outer(np.arange(targets), np.arange(targets)))


@dataclass
class Term:
    """One feature: each auction's code, and the parts whose sum is its table."""

    codes: Codes
    size: int
    parts: list[Part]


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
        _sweep(self.terms, self.tables, slope, curvature, self.fitted, learn)

    def out_of_fold(self, slope: Singles, curvature: Singles, fold: Codes) -> Singles:
        """Return each auction's prediction from a refit without its fold."""
        result = np.empty_like(self.fitted)

        def refit(index: int) -> None:
            held = fold == index
            tables, fitted = [list(parts) for parts in self.tables], self.fitted.copy()
            kept_slope, kept_curvature = slope * ~held[:, None], curvature * ~held[:, None]
            for _ in range(2):
                _sweep(self.terms, tables, kept_slope, kept_curvature, fitted, 0)
            result[held] = fitted[held]

        in_threads(refit, range(FOLDS))
        return result


def _sweep(
    terms: list[Term], tables: list[list[Floats]], slope: Singles, curvature: Singles, fitted: Singles, learn: int
) -> None:
    for term, own in zip(terms, tables, strict=True):
        score, information = totals_by_code(term.codes, term.size, slope, curvature)
        change = np.zeros_like(score)
        for index, part in enumerate(term.parts):
            table = part.solve(score + information * (own[index] - change), information, learn)
            change += table - own[index]
            own[index] = table
        _apply(term.codes, change.astype(np.float32), slope, curvature, fitted)


@kernel
def totals_by_code(codes: Codes, size: int, slope: Singles, curvature: Singles) -> tuple[Floats, Floats]:
    """Add up both arrays' rows by code."""
    targets = slope.shape[1]
    score, information = np.zeros((size, targets)), np.zeros((size, targets))
    for i in range(len(codes)):
        code = np.uint32(codes[i])
        for k in range(targets):
            score[code, k] += slope[i, k]
            information[code, k] += curvature[i, k]
    return score, information


@kernel
def _apply(codes: Codes, change: Singles, slope: Singles, curvature: Singles, fitted: Singles) -> None:
    for i in range(len(codes)):
        code = np.uint32(codes[i])
        for k in range(slope.shape[1]):
            slope[i, k] -= curvature[i, k] * change[code, k]
            fitted[i, k] += change[code, k]
