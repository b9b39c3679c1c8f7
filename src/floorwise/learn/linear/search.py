"""Choosing a solver's hyperparameters by cross-validation on revenue."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.losses import second_price_revenue
from floorwise.core.arrays import Floats, Mask
from floorwise.core.threads import in_threads
from floorwise.learn.linear.baselines import ridge_target, solve_convex, solve_ridge
from floorwise.learn.linear.dc import SolverResult, solve_dc
from floorwise.learn.linear.design import LinearProblem
from floorwise.learn.linear.smooth import solve_smooth
from floorwise.learn.scaling import SHADE, exact_scale, steady_scale
from floorwise.policy.linear import Link, through_link

Solver = Literal["dc", "smooth", "convex", "ridge"]

DEFAULT_ALPHA = 1.0

# The values that are tried, in the order in which they are tried.
_RIDGE_ALPHAS = tuple(10.0 ** np.arange(4, -3.5, -0.5))
_GAMMAS = (0.3, 0.1, 0.03, 0.01)
_MIXES = (0.1, 0.3, 0.6, 0.9)
_HEAVIER_ALPHAS = (30.0, 1000.0)
_SIGMAS = (1.0, 0.5, 0.25, 0.1, 0.04, 0.015, 0.005)  # times the ridge fit's typical error
_HEAVIER_SMOOTH_ALPHAS = (10, 100, 1000, 10_000)  # over the ridge fit's typical error

# A fit on a fold only has to rank the hyperparameters, so it stops sooner than the final fit.
_FOLD_DC_TOLERANCE = 2e-4
_FOLD_DC_ROUNDS = 8
_FOLD_SMOOTH_ROUNDS = 40
_FINAL_SMOOTH_ROUNDS = 80

#: The standard deviation of a normal variable, over its median absolute deviation.
_MAD_TO_SD = 1.48
#: The typical error counts as at least this, so that sigma stays positive after a perfect fit.
_MIN_TYPICAL_ERROR = 1e-4


@dataclass(frozen=True)
class Hyperparameters:
    """A solver and its arguments.

    Attributes
    ----------
    alpha : float
        The penalty on the squared coefficients.
    softness : float
        How far the solver's loss spreads out the cliff at the top bid: gamma for ``dc``, the mix for ``convex``, and
        sigma for ``smooth``. ``ridge`` ignores it.
    """

    solver: Solver
    alpha: float
    softness: float = 0.0


#: The convex fit that DC may start from.
CONVEX_START = Hyperparameters("convex", DEFAULT_ALPHA, softness=0.2)


@dataclass(frozen=True)
class Trial:
    """How some hyperparameters did in cross-validation.

    Attributes
    ----------
    coefs : list of arrays
        The coefficients that were fitted for each fold.
    floors : array
        The floors of the held-out auctions before scaling, one fold after another.
    revenue : float
        What those auctions earn in all, after scaling.
    """

    params: Hyperparameters
    coefs: list[Floats]
    floors: Floats
    revenue: float


def best_trial(trials: Iterable[Trial]) -> Trial:
    """Return the trial that earned most. The earlier wins a tie."""
    return max(trials, key=lambda trial: trial.revenue)


def scale_to_best_revenue(problem: LinearProblem, link: Link, coef: Floats) -> Floats:
    """Return the coefficients of the multiple of these floors that earns most on the problem's auctions."""
    floors = through_link(problem.matrix @ coef, link)
    scale = exact_scale(floors, problem.top, problem.second, problem.weight) or 1.0
    if link == "identity":
        return coef * scale
    return np.append(coef[0] + np.log(scale), coef[1:])


def run_solver(
    problem: LinearProblem, link: Link, params: Hyperparameters, *, anchor: Floats, start: Floats, on_fold: bool = False
) -> SolverResult:
    """Run the solver that ``params`` names. ``anchor`` is the scaled ridge fit, which ``smooth`` shrinks towards.

    DC is always cut short here. Its final fit has options of its own, and calls ``solve_dc`` directly.
    """
    if params.solver == "dc":
        return solve_dc(problem, params.softness, params.alpha, start, _FOLD_DC_TOLERANCE, _FOLD_DC_ROUNDS)
    if params.solver == "convex":
        return SolverResult(solve_convex(problem, params.softness, params.alpha, start), [])
    if params.solver == "smooth":
        rounds = _FOLD_SMOOTH_ROUNDS if on_fold else _FINAL_SMOOTH_ROUNDS
        coef, objective = solve_smooth(
            problem, link, params.softness, params.alpha, start=start, anchor=anchor, rounds=rounds
        )
        return SolverResult(coef, [objective])
    return SolverResult(solve_ridge(problem, link, [params.alpha])[0], [])


class CrossValidation:
    """Trials of hyperparameters on one problem. ``folds`` say which auctions each fit holds out.

    A ridge regression is tuned at once, since every other solver starts from it.
    """

    def __init__(self, problem: LinearProblem, link: Link, folds: list[Mask], calibrate: bool) -> None:
        self._link: Link = link
        self._calibrate = calibrate
        self._trains = [problem.take(~fold) for fold in folds]
        self._tests = [problem.take(fold) for fold in folds]
        self._top = np.concatenate([test.top for test in self._tests])
        self._second = np.concatenate([test.second for test in self._tests])
        self._weight = np.concatenate([test.weight for test in self._tests])

        self.ridge_alpha, ridge_coefs, self._typical_error = self._tune_ridge()
        self._ridge = self._score(Hyperparameters("ridge", self.ridge_alpha), ridge_coefs)
        self._anchors = [
            scale_to_best_revenue(train, link, coef) for train, coef in zip(self._trains, ridge_coefs, strict=True)
        ]

    def tune(self, solver: Solver, alpha: float | None, softness: float | None, start: Trial | None = None) -> Trial:
        """Return the solver's best trial. A hyperparameter that is given stays as it is.

        DC only finds the nearest optimum, so it begins at ``start``, or else at the better of the two baselines.
        """
        if solver == "ridge":
            return self._ridge if alpha is None else self._run(Hyperparameters("ridge", alpha))
        if solver == "smooth":
            return self._tune_smooth(alpha)
        if solver == "dc" and start is None:
            start = best_trial([self._ridge, self._run(CONVEX_START)])

        grid: Sequence[float] = _GAMMAS if solver == "dc" else _MIXES
        if softness is not None:
            grid = [softness]
        first_alpha = DEFAULT_ALPHA if alpha is None else alpha
        best = _walk_grid(grid, lambda value, _: self._run(Hyperparameters(solver, first_alpha, value), start))
        if alpha is not None:
            return best

        def with_alpha(value: float, _: Trial | None) -> Trial:
            return self._run(replace(best.params, alpha=value), start)

        return _walk_grid(_HEAVIER_ALPHAS, with_alpha, best, patience=1)

    def _tune_smooth(self, alpha: float | None) -> Trial:
        """Lower sigma step by step under a light penalty, then raise the penalty. Each fit starts from the last."""
        first_alpha = 1 / self._typical_error if alpha is None else alpha

        def with_sigma(share: float, previous: Trial | None) -> Trial:
            return self._run(Hyperparameters("smooth", first_alpha, share * self._typical_error), previous)

        best = _walk_grid(_SIGMAS, with_sigma)
        if alpha is not None:
            return best

        def with_alpha(value: float, previous: Trial | None) -> Trial:
            return self._run(replace(best.params, alpha=value / self._typical_error), previous)

        return _walk_grid(_HEAVIER_SMOOTH_ALPHAS, with_alpha, best)

    def _tune_ridge(self) -> tuple[float, list[Floats], float]:
        """Return the penalty with the least held-out squared error, its fit for each fold, and their typical error."""
        paths = in_threads(lambda train: solve_ridge(train, self._link, _RIDGE_ALPHAS), self._trains)
        errors = []
        weights = []
        for test, path in zip(self._tests, paths, strict=True):
            target, weight = ridge_target(test, self._link)
            errors.append(test.matrix @ np.column_stack(path) - target[:, None])
            weights.append(weight)
        error = np.concatenate(errors)  # a row for each held-out auction, and a column for each alpha
        weight = np.concatenate(weights)

        best = int(np.argmin(weight @ error**2))
        typical_error = 1.0
        if weight.any():
            typical_error = _MAD_TO_SD * float(np.median(np.abs(error[weight > 0, best])))
        return _RIDGE_ALPHAS[best], [path[best] for path in paths], max(typical_error, _MIN_TYPICAL_ERROR)

    def _run(self, params: Hyperparameters, start: Trial | None = None) -> Trial:
        """Fit each fold, from its coefficients in ``start`` or else from its ridge fit, and score the fits."""

        def fit(fold: int) -> Floats:
            anchor = self._anchors[fold]
            first = anchor if start is None else start.coefs[fold]
            return run_solver(self._trains[fold], self._link, params, anchor=anchor, start=first, on_fold=True).coef

        return self._score(params, in_threads(fit, range(len(self._trains))))

    def _score(self, params: Hyperparameters, coefs: list[Floats]) -> Trial:
        scores = [test.matrix @ coef for test, coef in zip(self._tests, coefs, strict=True)]
        floors = through_link(np.concatenate(scores), self._link)
        scale = steady_scale(floors, GainCurves(self._top, self._second), self._weight) if self._calibrate else SHADE
        revenue = self._weight * second_price_revenue(scale * floors, self._top, self._second)
        return Trial(params, coefs, floors, float(revenue.sum()))


def _walk_grid(
    values: Sequence[float],
    run: Callable[[float, Trial | None], Trial],
    best: Trial | None = None,
    patience: int = 2,
) -> Trial:
    """Try the values in order until ``patience`` in a row fail to beat the best trial, and return that trial.

    ``run`` is given a value and the trial before it.
    """
    previous = best
    misses = 0
    for value in values:
        trial = run(value, previous)
        if best is None or trial.revenue > best.revenue:
            best = trial
            misses = 0
        else:
            misses += 1
        if misses == patience:
            break
        previous = trial
    assert best is not None
    return best
