"""A sum of one table per feature, for several targets at once, with shrinkage learned from the data::

    prediction = Σ table_j[code of feature j],    effects of a part ~ Normal(0, scale * shape)

A category has one effect for each level. A number has a line and smooth waves. Each prior's size, and its covariance
across targets, are estimated (empirical Bayes). So a level seen three times barely moves, a useless feature fades out,
and related targets share their evidence. The model assumes that features do not interact.

Fitting is by backfitting on a quadratic model of the log-likelihood: ``slope`` and ``curvature``, with a row per
auction and a column per target. Their sums by code are the *score* and the *information*.
"""

from __future__ import annotations

from dataclasses import dataclass, field, replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.allocation import zeros
from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.compiled import kernel
from floorwise.core.draws import Draw
from floorwise.core.simd import add_product, add_row
from floorwise.core.threads import in_threads

FOLDS = 5
_LEVELS_FOR_PRIOR = 300  # with several targets, a category's prior is learned from its first so many levels
_PRIOR_UPDATES = 3  # in each sweep
_CONSTANT_PRECISION = 1e-3  # a nearly flat prior for the constant that is fitted beside each part
_SHAPE_PSEUDO_COUNT = 4  # effects that the assumed correlation counts for
_SCALE_PSEUDO_COUNT = 1e-4  # keeps the scale where it is, if the data determine no effect
_SCALE_RANGE = (1e-7, 100)


def fold_of(auctions: TrainingSet) -> Codes:
    """Return each auction's fold."""
    return (auctions.draw(Draw.LEVEL_FOLDS) * FOLDS).astype(np.int32)


class _Posterior(NamedTuple):
    """A part's table, with the constant; and its effects' means, and their covariances if those were asked for."""

    table: Floats
    effects: Floats
    covariances: Floats


@dataclass
class Part:
    """Effects that share a prior: one per code, or with a ``basis``, one per column of it.

    The prior's covariance across targets is ``scale * shape``. At first, the shape gives neighbouring targets this
    ``correlation``. Fitting updates the scale and the shape in place.
    """

    basis: Floats | None = None
    scale: float = 0.05
    shape: Floats = field(default_factory=lambda: np.empty(0))
    correlation: float = 0.6

    def solve(self, score: Floats, information: Floats, prior_updates: int) -> Floats:
        """Return the posterior mean of each code's effect, after so many updates of the prior."""
        targets = score.shape[1]
        if not self.shape.size:
            self.shape = _autoregressive_correlation(targets, self.correlation)

        # Covariances cost a matrix inverse for each level, so only some of the levels are used.
        is_costly = self.basis is None and targets > 1
        used = slice(_LEVELS_FOR_PRIOR if is_costly else None)
        for _ in range(prior_updates):
            self._update_prior(self._posterior(score[used], information[used], with_covariances=True))
        return self._posterior(score, information, with_covariances=False).table

    def _posterior(self, score: Floats, information: Floats, with_covariances: bool) -> _Posterior:
        prior = self.scale * self.shape
        if self.basis is None:
            return _posterior_by_code(prior, score, information, with_covariances)
        return _posterior_on_basis(self.basis, prior, score, information, with_covariances)

    def _update_prior(self, posterior: _Posterior) -> None:
        """Update the prior's size by MacKay's rule, which is quick near zero, and its shape by EM."""
        effects = posterior.effects
        count, targets = effects.shape
        inverse_shape = np.linalg.inv(self.shape)
        uncertainty = posterior.covariances.sum(axis=0)
        degrees_of_freedom = max(count * targets - float((uncertainty * inverse_shape).sum()) / self.scale, 0.0)
        sum_of_squares = float(((effects @ inverse_shape) * effects).sum())

        if targets > 1:
            assumed = _autoregressive_correlation(targets, self.correlation)
            shape = (effects.T @ effects + uncertainty) / self.scale + _SHAPE_PSEUDO_COUNT * assumed
            self.shape = shape / np.diag(shape).mean()
        scale = (sum_of_squares + _SCALE_PSEUDO_COUNT * self.scale) / (degrees_of_freedom + _SCALE_PSEUDO_COUNT)
        self.scale = float(np.clip(scale, *_SCALE_RANGE))


def _posterior_by_code(prior: Floats, score: Floats, information: Floats, with_covariances: bool) -> _Posterior:
    """Shrink each code's effect towards a common mean. Given that mean, the codes are independent."""
    targets = score.shape[1]
    shrinkage = 1 / (1 + information * np.diag(prior))
    mean = (shrinkage * score).sum(axis=0) / ((shrinkage * information).sum(axis=0) + _CONSTANT_PRECISION)
    centred_score = score - information * mean
    precisions = np.linalg.inv(prior) + information[:, :, None] * np.eye(targets)

    if targets > 1 and not with_covariances:
        effects = np.linalg.solve(precisions, centred_score[:, :, None])[:, :, 0]
        return _Posterior(effects + mean, effects, np.empty(0))
    covariances = 1 / precisions if targets == 1 else np.linalg.inv(precisions)
    effects = np.einsum("lij,lj->li", covariances, centred_score)
    return _Posterior(effects + mean, effects, covariances)


def _posterior_on_basis(
    basis: Floats, prior: Floats, score: Floats, information: Floats, with_covariances: bool
) -> _Posterior:
    """Solve the ridge regression on a constant and the basis, for all targets at once."""
    targets = score.shape[1]
    design = np.column_stack([np.ones(len(basis)), basis])
    columns = design.shape[1]
    each_target = np.arange(targets)
    shrunk = np.arange(1, columns)

    # The data tie the columns together within each target, and the prior ties the targets within each column.
    precision = np.zeros((columns, targets, columns, targets))
    precision[:, each_target, :, each_target] = (design.T * information.T[:, None, :]) @ design
    precision[0, :, 0, :] += _CONSTANT_PRECISION * np.eye(targets)
    precision[shrunk, :, shrunk, :] += np.linalg.inv(prior)

    matrix = precision.reshape(columns * targets, -1)
    coefficients = np.linalg.solve(matrix, (design.T @ score).ravel()).reshape(columns, targets)
    table = design @ coefficients
    if not with_covariances:
        return _Posterior(table, coefficients[1:], np.empty(0))
    covariances = np.linalg.inv(matrix).reshape(precision.shape)[shrunk, :, shrunk, :]
    return _Posterior(table, coefficients[1:], np.asarray(covariances, np.float64))


def _autoregressive_correlation(targets: int, correlation: float) -> Floats:
    """Return the matrix whose entry [i, j] is correlation ** |i - j|."""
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

    def sweep(self, slope: Singles, curvature: Singles, learn: int = _PRIOR_UPDATES) -> None:
        """Refit each term in turn, after ``learn`` updates of its priors. ``slope`` and ``fitted`` change in place."""
        changes = _sweep(self.terms, self.tables, slope, curvature, learn)
        for term, change in zip(self.terms, changes, strict=True):
            _add_by_code(self.fitted, term.codes, change)

    def out_of_fold(self, slope: Singles, curvature: Singles, fold: Codes, passes: int = 2) -> OutOfFold:
        """Refit without each fold in turn, in that many ``passes`` over the terms. The priors stay as they are."""
        result = np.empty_like(self.fitted)

        def refit(index: int) -> list[Floats]:
            held = np.flatnonzero(fold == index)
            kept = np.flatnonzero(fold != index)
            tables = [list(parts) for parts in self.tables]
            terms = [replace(term, codes=term.codes.take(kept)) for term in self.terms]
            kept_slope = slope.take(kept, axis=0)
            kept_curvature = curvature.take(kept, axis=0)
            sweeps = [_sweep(terms, tables, kept_slope, kept_curvature, prior_updates=0) for _ in range(passes)]

            fitted = self.fitted.take(held, axis=0)
            for position, term in enumerate(self.terms):
                changes = [sweep[position] for sweep in sweeps]
                _add_by_code(fitted, term.codes.take(held), np.sum(changes, axis=0))
            result[held] = fitted
            return [np.sum(parts, axis=0) for parts in tables]

        by_fold = in_threads(refit, range(FOLDS))
        by_term = [np.array(tables) for tables in zip(*by_fold, strict=True)]
        return OutOfFold(result, by_term)


def _sweep(
    terms: list[Term], tables: list[list[Floats]], slope: Singles, curvature: Singles, prior_updates: int
) -> list[Singles]:
    """Refit the tables and update ``slope``, in place. Return how each term's table changed."""
    changes = []
    for term, own in zip(terms, tables, strict=True):
        score, information = totals_by_code(term.codes, term.size, slope, curvature)
        change = np.zeros_like(score)
        for index, part in enumerate(term.parts):
            # The score as it would be without this part, and after the changes to the parts before it.
            partial_score = score + information * (own[index] - change)
            table = part.solve(partial_score, information, prior_updates)
            change += table - own[index]
            own[index] = table
        changes.append(change.astype(np.float32))
        _add_weighted(slope, curvature, term.codes, -changes[-1])
    return changes


@kernel
def totals_by_code(codes: Codes, size: int, slope: Singles, curvature: Singles) -> tuple[Floats, Floats]:
    """Add up both arrays' rows by code."""
    score = zeros((size, slope.shape[1]), np.float64)
    information = zeros((size, slope.shape[1]), np.float64)
    if slope.shape[1] == 1:  # as for the level. Setting up vectors would take longer than the sums
        for i in range(len(codes)):
            score[np.uint32(codes[i]), 0] += slope[i, 0]
            information[np.uint32(codes[i]), 0] += curvature[i, 0]
        return score, information
    for i in range(len(codes)):
        add_row(score, codes[i], slope, i, 1.0)
        add_row(information, codes[i], curvature, i, 1.0)
    return score, information


@kernel
def _add_weighted(total: Singles, weight: Singles, codes: Codes, table: Singles) -> None:
    if table.shape[1] == 1:
        for i in range(len(codes)):
            total[i, 0] += weight[i, 0] * table[np.uint32(codes[i]), 0]
        return
    for i in range(len(codes)):
        add_product(total, i, weight, i, table, codes[i])


@kernel
def _add_by_code(total: Singles, codes: Codes, table: Singles) -> None:
    for i in range(len(codes)):
        add_row(total, i, table, codes[i], 1.0)
