"""A whole linear fit: encode, choose on held-out auctions, solve, then scale."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, NamedTuple

import numpy as np
from scipy.sparse.linalg import lsqr

from floorwise.auction.losses import second_price_revenue
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.columns import Table
from floorwise.core.draws import Draw
from floorwise.core.threads import chunks
from floorwise.learn.linear.baselines import solve_ridge
from floorwise.learn.linear.dc import DEFAULT_ROUNDS, DEFAULT_TOLERANCE, SolverResult, solve_dc
from floorwise.learn.linear.design import LinearProblem, fit_encoder
from floorwise.learn.linear.search import (
    CONVEX_START,
    DEFAULT_ALPHA,
    CrossValidation,
    Hyperparameters,
    Solver,
    Trial,
    best_trial,
    run_solver,
    scale_to_best_revenue,
)
from floorwise.learn.scaling import SHADE, HeldOut, exact_scale, steady_scale, within_limits
from floorwise.policy.encoding import Encoder
from floorwise.policy.linear import Landmarks, LinearModel, Link, through_link
from floorwise.policy.seller import Limits

#: Bids are capped at this multiple of their 99th percentile, which no floor will reach.
_BID_CAP_FACTOR = 100

#: With fewer auctions than this, nothing is held out, and the hyperparameters take their defaults.
_MIN_TO_TUNE = 30
_DEFAULT_MIX = 0.5
_DEFAULT_SOFTNESS = 0.1  # gamma or sigma

#: Up to this many auctions, each is held out in one of the folds. Beyond, one held-out part says enough.
_MAX_TO_CROSS_VALIDATE = 20_000
_FOLDS = 4
_SINGLE_FOLD_SHARE = 0.35
#: The final fit of a large log leaves this share of the auctions, but no more than so many, for choosing the scale.
_CALIBRATION_SHARE = 0.15
_MAX_CALIBRATION_ROWS = 100_000

#: Hyperparameters are tuned on a sample that has so many auctions for each column, within these bounds.
_TUNING_ROWS_PER_COLUMN = 30
_MIN_TUNING_ROWS = 50_000
_MAX_TUNING_ROWS = 300_000
_QUICK_TUNING_ROWS = 40_000

#: A step of ``convex`` or ``dc`` costs the square of the columns. Unless asked for, they run only up to these sizes.
_MAX_DC_COLUMNS = 64
_MAX_QUICK_DC_ROWS = 5000

#: Similarities to landmarks are computed for this many rows at a time, to bound memory.
_KERNEL_BLOCK_ROWS = 8192


@dataclass(frozen=True)
class DcOptions:
    """Where the last run of DC starts, and when it ends. ``init`` is a name, or each training auction's first floor."""

    init: Literal["auto", "ridge", "convex"] | Floats = "auto"
    tolerance: float = DEFAULT_TOLERANCE
    rounds: int = DEFAULT_ROUNDS


@dataclass(frozen=True)
class Request:
    """What the user fixed about a linear fit. Whatever is None is chosen on held-out auctions.

    ``quick`` is for comparing with other learners. It searches less, and keeps each held-out floor's scale from
    depending on that auction's own bids.
    """

    solver: Solver | None = None
    link: Link | None = None
    alpha: float | None = None
    gamma: float | None = None
    convex_mix: float | None = None
    calibrate: bool = True
    dc: DcOptions = DcOptions()
    quick: bool = False

    def softness(self, solver: Solver) -> float | None:
        """Return the fixed gamma or mix, where the solver has one."""
        return {"dc": self.gamma, "convex": self.convex_mix, "ridge": 0.0}.get(solver)

    @property
    def is_fixed(self) -> bool:
        """Whether there is nothing to choose or calibrate, as in the paper's own algorithms."""
        if self.solver is None or self.calibrate:
            return False
        return self.alpha is not None and self.softness(self.solver) is not None

    @property
    def links(self) -> tuple[Link, ...]:
        """The links to try."""
        if self.link:
            return (self.link,)
        if self.solver in ("dc", "convex") or not self.calibrate:
            return ("identity",)
        return ("identity", "log")


@dataclass(frozen=True)
class Basis:
    """The columns that a fit uses: the encoder's, or similarities to landmarks times a ``whitening``."""

    link: Link
    encoder: Encoder
    landmarks: Landmarks | None = None
    whitening: Floats | None = None

    @property
    def width(self) -> int:
        """The number of coefficients that the model stores."""
        return self.encoder.width if self.whitening is None else len(self.whitening)

    def columns(self, table: Table) -> object:
        """Return the matrix of those rows."""
        matrix = self.encoder.matrix(table)
        if self.landmarks is None or self.whitening is None:
            return matrix
        parts = (matrix[rows] for rows in chunks(len(table), _KERNEL_BLOCK_ROWS))
        return np.vstack([self.landmarks.similarities(part) @ self.whitening for part in parts])


@dataclass(frozen=True)
class LinearFit:
    """The model, and what was chosen on the way."""

    model: LinearModel
    params: Hyperparameters
    history: list[float]
    held_out: HeldOut


class _Unscaled(NamedTuple):
    """A fit before its scale is chosen, with its floors for the auctions that the scale will be chosen on."""

    basis: Basis
    params: Hyperparameters
    solution: SolverResult
    rows: Ints
    floors: Floats


class _Choice(NamedTuple):
    """A basis, with its best trial and its best ridge penalty."""

    basis: Basis
    trial: Trial
    ridge_alpha: float


#: Gives the bases to try for some auctions and a link. The last argument is ``plain``, as in ``fit_encoder``.
Bases = Callable[[TrainingSet, Link, bool], list[Basis]]


def linear_bases(auctions: TrainingSet, link: Link, plain: bool) -> list[Basis]:
    """Return the one basis of a linear model."""
    return [Basis(link, fit_encoder(auctions, link, plain))]


def fit_linear(auctions: TrainingSet, limits: Limits, request: Request, bases: Bases = linear_bases) -> LinearFit:
    """Fit floors of the form  unsold value + scale * link(w . columns).

    The solvers work on each auction's top two bids. The scale is then chosen on its whole gain curve.
    """
    normalised, unit = _normalise(auctions)
    if isinstance(request.dc.init, np.ndarray):
        first_floors = (request.dc.init - auctions.unsold) / unit
        request = replace(request, dc=replace(request.dc, init=first_floors))

    candidates = [basis for link in request.links for basis in bases(normalised, link, request.is_fixed)]
    if request.is_fixed or len(auctions) < _MIN_TO_TUNE:
        fit = _fit_untuned(normalised, candidates[0], request)
    else:
        fit = _fit_tuned(normalised, _choose(normalised, candidates, request), request.dc)

    scale = SHADE
    if request.calibrate:
        scale = SHADE * steady_scale(fit.floors, normalised.curves.take(fit.rows), normalised.weight[fit.rows])
    scaling = within_limits(fit.floors * unit, auctions.take(fit.rows), limits, scale)

    basis = fit.basis
    coef = fit.solution.coef
    model = LinearModel(
        link=basis.link,
        encoder=basis.encoder,
        landmarks=basis.landmarks,
        intercept=float(coef[0]),
        coef=coef[1:] if basis.whitening is None else basis.whitening @ coef[1:],
        scale=scaling.scale * unit,
        unsold_share=scaling.unsold_share,
        cap=None if math.isinf(scaling.cap) else scaling.cap,
    )

    floors = fit.floors
    if request.quick:
        # ``scaling`` multiplies by the common scale again, so dividing by it leaves the cross-fitted ones.
        floors = floors * _cross_fitted_scales(floors, normalised.take(fit.rows)) / max(scale, 1e-300)
    floors = limits.clip(scaling.floors(floors * unit, auctions.unsold[fit.rows]))
    return LinearFit(model, fit.params, fit.solution.history, HeldOut(fit.rows, floors))


def _normalise(auctions: TrainingSet) -> tuple[TrainingSet, float]:
    """Return the auctions with their bids less the unsold value, in units of a typical bid; and that unit."""
    margins = auctions.above_unsold()
    unit = margins.price_unit()
    curves = margins.curves.in_units(unit)
    cap = _BID_CAP_FACTOR * max(float(np.quantile(curves.top, 0.99)), 1.0)
    return replace(margins, curves=curves.capped(cap)), unit


def _fit_untuned(auctions: TrainingSet, basis: Basis, request: Request) -> _Unscaled:
    """Fit all the auctions, with defaults for whatever the request leaves open. Nothing is held out."""
    solver = request.solver or "dc"
    if solver == "dc" and basis.link == "log":
        solver = "ridge"
    softness = request.softness(solver)
    if softness is None:
        softness = _DEFAULT_MIX if solver == "convex" else _DEFAULT_SOFTNESS
    alpha = DEFAULT_ALPHA if request.alpha is None else request.alpha
    params = Hyperparameters(solver, alpha, softness)

    problem = _build_problem(basis, auctions)
    solution = _solve_final(problem, basis.link, params, request.dc, ridge_alpha=alpha, fold_coefs=[])
    floors = through_link(problem.matrix @ solution.coef, basis.link)
    return _Unscaled(basis, params, solution, np.arange(len(auctions)), floors)


def _fit_tuned(auctions: TrainingSet, choice: _Choice, dc: DcOptions) -> _Unscaled:
    """Fit with the chosen hyperparameters, and find floors for some auctions from a fit that did not see them."""
    basis, trial, ridge_alpha = choice
    problem = _build_problem(basis, auctions)

    if len(auctions) <= _MAX_TO_CROSS_VALIDATE:
        # Cross-validation gave every auction a held-out floor, so the final fit can use them all.
        solution = _solve_final(problem, basis.link, trial.params, dc, ridge_alpha=ridge_alpha, fold_coefs=trial.coefs)
        rows = np.concatenate([np.flatnonzero(fold) for fold in _make_folds(auctions)])
        return _Unscaled(basis, trial.params, solution, rows, trial.floors)

    held_share = min(_CALIBRATION_SHARE, _MAX_CALIBRATION_ROWS / len(auctions))
    is_held = auctions.draw(Draw.LINEAR_FOLDS) < held_share
    if isinstance(dc.init, np.ndarray):
        dc = replace(dc, init=dc.init[~is_held])
    train = problem.take(~is_held)
    solution = _solve_final(train, basis.link, trial.params, dc, ridge_alpha=ridge_alpha, fold_coefs=trial.coefs)
    floors = through_link(problem.matrix[is_held] @ solution.coef, basis.link)
    return _Unscaled(basis, trial.params, solution, np.flatnonzero(is_held), floors)


def _build_problem(basis: Basis, auctions: TrainingSet) -> LinearProblem:
    return LinearProblem.of(basis.columns(auctions.features), auctions.top, auctions.second, auctions.weight)


def _make_folds(auctions: TrainingSet) -> list[Mask]:
    """Return, for each fold, which auctions it holds out."""
    draw = auctions.draw(Draw.LINEAR_FOLDS)
    if len(auctions) > _MAX_TO_CROSS_VALIDATE:
        return [draw < _SINGLE_FOLD_SHARE]
    rank = np.argsort(np.argsort(draw))  # dealing by rank makes the folds equal in size
    return [rank % _FOLDS == fold for fold in range(_FOLDS)]


def _choose(auctions: TrainingSet, bases: list[Basis], request: Request) -> _Choice:
    """Tune each solver on each basis, and return what earns most on held-out auctions. The earlier wins a tie."""
    width = max(basis.width for basis in bases)
    sample_size = min(max(_MIN_TUNING_ROWS, _TUNING_ROWS_PER_COLUMN * width), _MAX_TUNING_ROWS)
    sample = auctions.at_most(_QUICK_TUNING_ROWS if request.quick else sample_size, Draw.LINEAR_SAMPLE)
    folds = _make_folds(sample)

    choices = []
    for basis in bases:
        validation = CrossValidation(_build_problem(basis, sample), basis.link, folds, request.calibrate)
        trials: list[Trial] = []
        for solver in _solvers_to_try(request, basis.link, len(sample), width):
            start = best_trial(trials) if solver == "dc" and trials else None
            trials.append(validation.tune(solver, request.alpha, request.softness(solver), start))
        choices.append(_Choice(basis, best_trial(trials), validation.ridge_alpha))
    return max(choices, key=lambda choice: choice.trial.revenue)


def _solvers_to_try(request: Request, link: Link, rows: int, width: int) -> list[Solver]:
    """Return the solvers to tune. DC comes last, so that it can start from the best of the others."""
    if request.solver:
        return [request.solver]
    is_too_slow = width > _MAX_DC_COLUMNS or (request.quick and rows > _MAX_QUICK_DC_ROWS)
    if link != "identity" or is_too_slow:
        return ["ridge", "smooth"]
    return ["ridge", "smooth", "convex", "dc"]


def _solve_final(
    problem: LinearProblem,
    link: Link,
    params: Hyperparameters,
    dc: DcOptions,
    *,
    ridge_alpha: float,
    fold_coefs: list[Floats],
) -> SolverResult:
    """Solve on all of ``problem``, from whichever of the folds' fits does best on it."""
    ridge = solve_ridge(problem, link, [ridge_alpha])[0]
    anchor = scale_to_best_revenue(problem, link, ridge)

    def revenue_at_best_scale(coef: Floats) -> float:
        floors = through_link(problem.matrix @ coef, link)
        scale = SHADE * exact_scale(floors, problem.top, problem.second, problem.weight)
        return float(problem.weight @ second_price_revenue(scale * floors, problem.top, problem.second))

    best_fold = max(fold_coefs, key=revenue_at_best_scale, default=None)
    if params.solver != "dc":
        return run_solver(problem, link, params, anchor=anchor, start=anchor if best_fold is None else best_fold)

    solutions = [
        solve_dc(problem, params.softness, params.alpha, start, dc.tolerance, dc.rounds)
        for start in _dc_starts(problem, dc, anchor, best_fold)
    ]
    return min(solutions, key=lambda solution: solution.history[-1])


def _dc_starts(problem: LinearProblem, dc: DcOptions, anchor: Floats, best_fold: Floats | None) -> list[Floats]:
    """Return where DC starts. It finds only the nearest optimum, so with nothing to go by it tries both baselines."""
    if isinstance(dc.init, np.ndarray):
        return [lsqr(problem.matrix, dc.init, atol=1e-14, btol=1e-14)[0]]  # the coefficients that give those floors
    if dc.init == "ridge":
        return [anchor]
    if dc.init == "auto" and best_fold is not None:
        return [best_fold]
    convex = run_solver(problem, "identity", CONVEX_START, anchor=anchor, start=anchor).coef
    return [convex] if dc.init == "convex" else [anchor, convex]


def _cross_fitted_scales(floors: Floats, auctions: TrainingSet) -> Floats:
    """Return for each auction the scale that the other folds choose, so that its own bids cannot flatter it."""
    fold_of = (auctions.draw(Draw.LINEAR_SCALE_FOLDS) * _FOLDS).astype(np.int64)
    scales = []
    for fold in range(_FOLDS):
        others = fold_of != fold
        scales.append(steady_scale(floors[others], auctions.curves.take(others), auctions.weight[others]))
    return SHADE * np.array(scales)[fold_of]
