"""Choosing a solver's settings on held-out auctions."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.losses import second_price_revenue
from floorwise.core.arrays import Floats, Mask
from floorwise.core.threads import in_threads
from floorwise.learn.linear.convex import solve_convex
from floorwise.learn.linear.dc import solve_dc
from floorwise.learn.linear.design import LinearProblem
from floorwise.learn.linear.ridge import ridge_target, solve_ridge
from floorwise.learn.linear.smooth import solve_smooth
from floorwise.learn.scaling import SHADE, exact_scale, steady_scale
from floorwise.policy.linear import Link, through_link

Solver = Literal["dc", "smooth", "convex", "ridge"]
_RIDGE_ALPHAS = tuple(10.0 ** np.arange(4, -3.5, -0.5))
_GAMMAS = (0.3, 0.1, 0.03, 0.01)
_MIXES = (0.1, 0.3, 0.6, 0.9)
_SIGMAS = (1.0, 0.5, 0.25, 0.1, 0.04, 0.015, 0.005)  # as shares of the ridge fit's typical error


@dataclass(frozen=True)
class Tuning:
    """A solver and its arguments. ``shape`` is gamma, the convex mix or the smoothing's sigma."""

    solver: Solver
    alpha: float
    shape: float = 0.0


CONVEX_START = Tuning("convex", 1.0, 0.2)


@dataclass(frozen=True)
class Attempt:
    """Tuning, the coefficients that they gave on each fold, and how those did on the held-out auctions."""

    settings: Tuning
    coefs: list[Floats]
    shape: Floats  # the held-out floors, before scaling
    scale: float
    earned: Floats

    @property
    def total(self) -> float:
        """Held-out revenue."""
        return float(self.earned.sum())


def anchor_of(problem: LinearProblem, link: Link, ridge: Floats) -> Floats:
    """Return the ridge fit at the scale at which it earns most."""
    shape = through_link(problem.matrix @ ridge, link)
    scale = exact_scale(shape, problem.top, problem.second, problem.weight) or 1.0
    return ridge * scale if link == "identity" else np.append(ridge[0] + np.log(scale), ridge[1:])


def solve(
    problem: LinearProblem, link: Link, settings: Tuning, anchor: Floats, start: Floats, quick: bool = False
) -> tuple[Floats, list[float]]:
    """Run a solver. Return the coefficients, and the objective after each round where there is one."""
    if settings.solver == "dc":
        return solve_dc(problem, settings.shape, settings.alpha, start, tolerance=2e-4, rounds=8)
    if settings.solver == "convex":
        return solve_convex(problem, settings.shape, settings.alpha, start), []
    if settings.solver == "smooth":
        coef, value = solve_smooth(problem, link, settings.shape, settings.alpha, start, anchor, 40 if quick else 80)
        return coef, [value]
    return solve_ridge(problem, link, [settings.alpha])[0], []


class Search:
    """Cross-validation of one problem. ``folds`` say which auctions each fit holds out."""

    def __init__(self, problem: LinearProblem, link: Link, folds: list[Mask], calibrate: bool) -> None:
        self.link: Link = link
        self._calibrate = calibrate
        self._fits = [problem.take(~fold) for fold in folds]
        self._tests = [problem.take(fold) for fold in folds]
        self._top, self._second, self._weight = (
            np.concatenate([getattr(test, name) for test in self._tests]) for name in ("top", "second", "weight")
        )
        self.ridge_alpha, ridges, self._error = self._best_ridge()
        self._ridge = self._score(Tuning("ridge", self.ridge_alpha), ridges)
        self._anchors = [anchor_of(fit, link, ridge) for fit, ridge in zip(self._fits, ridges, strict=True)]

    def best(self, solver: Solver, alpha: float | None, shape: float | None, after: Attempt | None = None) -> Attempt:
        """Return the solver's best trial. An argument that is given stays as it is.

        DC only finds the nearest optimum, so it starts from ``after``, or the better of two convex fits.
        """
        if solver == "ridge":
            return self._ridge if alpha is None else self._run(Tuning("ridge", alpha))
        if solver == "smooth":
            return self._best_smooth(alpha)
        if solver == "dc" and after is None:
            after = max(self._ridge, self._run(CONVEX_START), key=lambda trial: trial.total)
        shapes = (_GAMMAS if solver == "dc" else _MIXES) if shape is None else (shape,)
        best = _climb(shapes, lambda width, _: self._run(Tuning(solver, 1.0 if alpha is None else alpha, width), after))
        if alpha is None:
            chosen = best.settings
            best = _climb((30.0, 1000.0), lambda penalty, _: self._run(replace(chosen, alpha=penalty), after), best, 1)
        return best

    def _best_smooth(self, alpha: float | None) -> Attempt:
        """Sharpen the smoothing step by step, each fit starting from the last, under a light and a heavy pull."""

        def path(pull: float) -> Attempt:
            def step(share: float, last: Attempt | None) -> Attempt:
                return self._run(Tuning("smooth", pull, share * self._error), last)

            return _climb(_SIGMAS, step)

        if alpha is not None:
            return path(alpha)
        light = path(1 / self._error)
        pulls = np.array([10, 100, 1000, 10_000]) / self._error
        return _climb(
            pulls.tolist(), lambda penalty, last: self._run(replace(light.settings, alpha=penalty), last), light
        )

    def _best_ridge(self) -> tuple[float, list[Floats], float]:
        """Return the penalty with the least held-out squared error, its fits, and their typical error."""
        paths = in_threads(lambda fit: solve_ridge(fit, self.link, _RIDGE_ALPHAS), self._fits)
        errors = []
        weights = []
        for test, path in zip(self._tests, paths, strict=True):
            target, weight = ridge_target(test, self.link)
            errors.append(test.matrix @ np.column_stack(path) - target[:, None])
            weights.append(weight)
        error = np.concatenate(errors)
        weight = np.concatenate(weights)
        at = int(np.argmin(weight @ error**2))
        typical = 1.48 * float(np.median(np.abs(error[weight > 0, at]))) if weight.any() else 1.0
        return _RIDGE_ALPHAS[at], [path[at] for path in paths], max(typical, 1e-4)

    def _run(self, settings: Tuning, after: Attempt | None = None) -> Attempt:
        def fit(fold: int) -> Floats:
            anchor = self._anchors[fold]
            start = anchor if after is None else after.coefs[fold]
            return solve(self._fits[fold], self.link, settings, anchor, start, quick=True)[0]

        return self._score(settings, in_threads(fit, range(len(self._fits))))

    def _score(self, settings: Tuning, coefs: list[Floats]) -> Attempt:
        scores = [test.matrix @ coef for test, coef in zip(self._tests, coefs, strict=True)]
        shape = through_link(np.concatenate(scores), self.link)
        scale = steady_scale(shape, GainCurves(self._top, self._second), self._weight) if self._calibrate else SHADE
        return Attempt(
            settings, coefs, shape, scale, self._weight * second_price_revenue(scale * shape, self._top, self._second)
        )


def _climb(
    values: Sequence[float],
    attempt: Callable[[float, Attempt | None], Attempt],
    best: Attempt | None = None,
    patience: int = 2,
) -> Attempt:
    """Try the values in order, each knowing the last trial, until ``patience`` in a row fail to improve."""
    last = best
    misses = 0
    for value in values:
        last = attempt(value, last)
        if best is None or last.total > best.total:
            best = last
            misses = 0
        elif (misses := misses + 1) == patience:
            break
    assert best is not None
    return best
