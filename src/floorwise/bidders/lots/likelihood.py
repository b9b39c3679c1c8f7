"""Fitting a ``ValueDistribution`` for each group to the lots' ``Observations``, by maximum a posteriori::

    maximise  Σ weight_i log(L_i(θ) / P[lot i reaches the log])  -  Σ ((θ_j - mean_j) / sd_j)² / 2

L_i is the lot's likelihood, averaged over the hidden shock. Lots are taken to be independent. The vector θ holds the
shared parameters, a slope for each of the ``Levels.covariates``, and then each group's offsets to the first three
parameters. Its normal prior decides whatever the log cannot.

The curvature is taken to be the outer product of the scores.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from floorwise.bidders.lots.distribution import (
    GRID,
    PARAMETERS,
    STEP,
    CensoringPatterns,
    Parameter,
    ValueDistribution,
    locate_on_grid,
    shock_matrix,
)
from floorwise.bidders.lots.levels import Levels
from floorwise.bidders.lots.observations import Observations
from floorwise.core.arrays import Floats, Ints

_BY_GROUP = 3  # the first so many differ by group
_COVARIATES = 2
_SHARED = PARAMETERS + _COVARIATES  # the numbers that all groups have in common
_GAP_BINS = 10
_OUTLIER_DENSITY = 1e-4  # the least likelihood of any observation, so that one wild price cannot bend the fit
_OUTLIER_MASS = _OUTLIER_DENSITY * np.ptp(GRID)
_DIFFERENCE_STEP = 1e-4  # for derivatives by finite differences
_MOST_STEPS = 30
_HALVINGS = 7  # of a step that overshoots
_TOLERANCE = 0.02  # a step that promises less log likelihood than this is not taken
_CELL_WIDTHS = (0.05, 0.1, 0.1, 0.1)  # lots whose position, reserve and covariates are this close share a cell


class Prior(NamedTuple):
    """A normal prior on each entry of the vector, and the bounds that the entry stays in."""

    mean: Floats
    sd: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, groups: int) -> Prior:
        """Return the prior. The prices' variance is about 1, and from none to most of it may be the hidden shock's."""
        rows = [
            (0, 1.5, -6, 6),  # the centre
            (0, 1.0, -3, 3),  # the log of the variance
            (1.1, 0.8, -2, 4),  # the log of the number of bidders: from under one to about fifteen
            (0.9, 0.7, 0, 6),  # from a fixed number of bidders to crowds
            (0.3, 0.35, 0, 6),  # the hidden variance
            (0.1, 0.4, 0, 2.5),  # the hidden tail
            (0.8, 0.25, 0.2, 1),  # bidders who come in any order show two third values in three
            *[(0, 0.15, -0.6, 2)] * (PARAMETERS - Parameter.BENDS),  # the bends
            (0, 0.6, -2, 2),  # the slope on the reserve, which may be random, or say all that there is to know
            (0, 0.4, -2, 2),  # the slope on what the features added
            *[(0, 0.6, -4, 4), (0, 0.5, -2, 2), (0, 0.5, -2, 2)] * groups,  # each group's offsets
        ]
        return cls(*np.array(rows, float).T)

    @property
    def starts(self) -> list[Floats]:
        """Vectors to climb from. A few bidders who always come, and many who come at random, are separate peaks."""
        fixed = self.mean.copy()
        fixed[[Parameter.DISPERSION, Parameter.HIDDEN_VARIANCE, Parameter.HIDDEN_TAIL]] = 0.0
        return [self.mean, fixed]


class Fit(NamedTuple):
    """A fitted vector, and its log likelihood less the prior's penalty."""

    vector: Floats
    log_posterior: float


def parameters_by_group(vector: Floats) -> Floats:
    """Return each group's parameters, with a row for each ``Parameter``."""
    own = vector[_SHARED:].reshape(-1, _BY_GROUP).T
    parameters = np.repeat(vector[:PARAMETERS, None], own.shape[1], axis=1)
    parameters[:_BY_GROUP] += own
    return parameters


def covariate_slopes(vector: Floats) -> Floats:
    """Return how far each of the covariates moves a lot's level."""
    return vector[PARAMETERS:_SHARED]


def censoring_patterns(observations: Observations, unit: float) -> tuple[CensoringPatterns, Ints]:
    """Return the distinct patterns, with their gaps rounded to a few sizes, and the index of each lot's."""
    seen = observations.seen
    headroom = _binned(np.where(seen > 0, observations.headroom / unit, np.inf))
    depth = _binned(np.minimum(observations.depth / unit, np.ptp(GRID)))
    rows, index = np.unique(np.column_stack([seen, headroom, depth]), axis=0, return_inverse=True)
    patterns = CensoringPatterns(seen=rows[:, :1].astype(np.int64), headroom=rows[:, 1:2], depth=rows[:, 2:])
    return patterns, index


def _binned(gaps: Floats) -> Floats:
    """Replace each gap that is neither 0 nor endless by the mean of those like it."""
    is_gap = (gaps > 0) & np.isfinite(gaps)
    if not is_gap.any():
        return gaps
    own = gaps[is_gap]
    bins = np.searchsorted(np.quantile(own, np.arange(1, _GAP_BINS) / _GAP_BINS), own)
    binned = gaps.copy()
    binned[is_gap] = np.bincount(bins, own)[bins] / np.bincount(bins)[bins]
    return binned


class Likelihood:
    """The likelihood of some lots, which reached the log only if ``least_seen`` values met their reserve.

    Lots that are nearly alike are pooled into cells, so that the cost of a fit hardly grows with the log.
    """

    def __init__(self, observations: Observations, levels: Levels, least_seen: int) -> None:
        patterns, pattern = censoring_patterns(observations, levels.unit)
        # A last pattern stands for reaching the log at all. It divides each lot's likelihood, taken at its reserve.
        self._patterns = CensoringPatterns(
            seen=np.vstack([patterns.seen, [-least_seen]]),
            headroom=np.vstack([patterns.headroom, [np.inf]]),
            depth=np.vstack([patterns.depth, [0.0]]),
        )
        self._is_truncated = least_seen > 0

        def standardise(log_prices: Floats) -> Floats:
            return np.clip((log_prices - levels.level) / levels.unit, 2 * GRID[0], 2 * GRID[-1])

        at = standardise(observations.at)
        reserve = standardise(observations.reserve) if self._is_truncated else np.zeros(len(at))
        numbers = np.column_stack([at, reserve, levels.covariates])
        keys = np.column_stack([levels.group, pattern, np.rint(numbers / _CELL_WIDTHS).astype(np.int64)])
        cells, self._cell = np.unique(keys, axis=0, return_inverse=True)
        sums = np.column_stack([np.bincount(self._cell, column) for column in numbers.T])
        means = sums / np.bincount(self._cell)[:, None]

        self._group = cells[:, 0]
        self._pattern = cells[:, 1]
        self._at = means[:, 0]
        self._reserve = means[:, 1]
        self._covariates = means[:, 2:]

    def maximise(self, weight: Floats, prior: Prior, starts: Iterable[Floats]) -> Fit:
        """Climb the log posterior from the best start, by Newton's method. ``weight`` has each lot's."""
        counts = np.bincount(self._cell, weight).astype(np.float64)

        def evaluate(vector: Floats) -> Fit:
            logs, _ = self._log_likelihoods(vector, with_differences=False)
            penalty = (((vector - prior.mean) / prior.sd) ** 2).sum() / 2
            return Fit(vector, float(counts @ logs[0] - penalty))

        best = max(map(evaluate, starts), key=lambda fit: fit.log_posterior)
        for _ in range(_MOST_STEPS):
            gradient, information = self._gradient_and_information(best.vector, counts)
            gradient -= (best.vector - prior.mean) / prior.sd**2
            step = _bounded_newton_step(gradient, information + np.diag(prior.sd**-2), best.vector, prior)
            if gradient @ step < 2 * _TOLERANCE:
                break

            step /= max(1.0, np.abs(step / prior.sd).max())  # no entry moves by more than its prior's sd
            for halvings in range(_HALVINGS):
                trial = evaluate(np.clip(best.vector + step / 2**halvings, prior.low, prior.high))
                if trial.log_posterior > best.log_posterior:
                    best = trial
                    break
            else:
                return best
        return best

    def _tabulate(self, vector: Floats, with_differences: bool) -> Floats:
        """Return log likelihoods by variant, group, pattern and position of the grid.

        Variant 0 is the vector itself. ``with_differences`` adds one for a small step in each parameter.
        """
        variants = 1 + PARAMETERS if with_differences else 1
        steps = np.eye(PARAMETERS, variants, k=1) * _DIFFERENCE_STEP
        parameters = parameters_by_group(vector)[:, None, :] + steps[:, :, None]
        unshocked = ValueDistribution.of(parameters[..., None, None]).likelihoods(self._patterns)

        shocked = (unshocked.reshape(-1, len(GRID)) @ shock_matrix(vector)).reshape(unshocked.shape)
        if with_differences:  # only two of the variants change the shock
            for variant in (1 + Parameter.HIDDEN_VARIANCE, 1 + Parameter.HIDDEN_TAIL):
                shocked[variant] = unshocked[variant] @ shock_matrix(parameters[:, variant, 0])

        # The last pattern is that of reaching the log, which the outliers do too.
        shocked[:, :, -1] = (shocked[:, :, -1] + _OUTLIER_MASS) / (1 + _OUTLIER_MASS)
        return np.log(shocked + _OUTLIER_DENSITY)

    def _log_likelihoods(self, vector: Floats, with_differences: bool) -> tuple[Floats, Floats]:
        """Return each cell's log likelihood, with a row for each variant; and its derivative in the cell's level."""
        table = self._tabulate(vector, with_differences)
        shift = self._covariates @ covariate_slopes(vector)

        def interpolate(pattern: Ints | int, positions: Floats) -> tuple[Floats, Floats]:
            step, along = locate_on_grid(positions - shift)
            here = table[:, self._group, pattern, step]
            rise = table[:, self._group, pattern, step + 1] - here
            is_on_grid = positions - shift > GRID[0]
            return here + along * rise, -rise[0] / STEP * is_on_grid

        logs, derivative = interpolate(self._pattern, self._at)
        if not self._is_truncated:
            return logs, derivative
        log_inclusion, inclusion_derivative = interpolate(-1, self._reserve)
        return logs - log_inclusion, derivative - inclusion_derivative

    def _gradient_and_information(self, vector: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """Return the sum of the cells' scores, and the sum of their outer products."""
        logs, level_scores = self._log_likelihoods(vector, with_differences=True)
        scores = np.vstack([(logs[1:] - logs[0]) / _DIFFERENCE_STEP, level_scores * self._covariates.T])
        # A group's offsets add to the first shared parameters, so in that group's cells they have the same scores.
        scores = np.vstack([scores, scores[:_BY_GROUP]])

        gradient = np.zeros(len(vector))
        information = np.zeros((len(vector), len(vector)))
        for group in np.unique(self._group):
            start, stop = np.searchsorted(self._group, [group, group + 1])
            own_scores = scores[:, start:stop]
            own_counts = counts[start:stop]
            entries = np.append(np.arange(_SHARED), _SHARED + _BY_GROUP * group + np.arange(_BY_GROUP))
            gradient[entries] += own_scores @ own_counts
            information[np.ix_(entries, entries)] += (own_scores * own_counts) @ own_scores.T
        return gradient, information


def _bounded_newton_step(gradient: Floats, information: Floats, vector: Floats, prior: Prior) -> Floats:
    """Return Newton's step within the bounds. The entry that oversteps most is pinned, and the rest solved again."""
    step = np.zeros(len(vector))
    is_free = np.ones(len(vector), np.bool_)
    while True:
        remaining = gradient - information[:, ~is_free] @ step[~is_free]
        step[is_free] = np.linalg.solve(information[np.ix_(is_free, is_free)], remaining[is_free])
        allowed = np.clip(step, prior.low - vector, prior.high - vector)
        if (allowed == step).all():
            return step
        worst = np.argmax(np.abs(allowed - step) / np.maximum(np.abs(step), 1e-300))
        step[worst] = allowed[worst]
        is_free[worst] = False
