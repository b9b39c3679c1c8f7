"""A whole linear fit: encode, choose on held-out auctions, solve, then scale."""

from __future__ import annotations

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
from scipy.sparse.linalg import lsqr

from floorwise.auction.losses import second_price_revenue
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Table
from floorwise.core.draws import Draw
from floorwise.learn.linear.dc import solve_dc
from floorwise.learn.linear.design import LinearProblem, fit_encoder
from floorwise.learn.linear.ridge import solve_ridge
from floorwise.learn.linear.search import CONVEX_START, Attempt, Search, Solver, Tuning, anchor_of, solve
from floorwise.learn.scaling import SHADE, HeldOut, exact_scale, steady_scale, within_limits
from floorwise.policy.encoding import Encoder
from floorwise.policy.linear import Landmarks, LinearModel, Link, through_link
from floorwise.policy.seller import Limits

#: With fewer auctions than this, nothing is held out and the settings are the usual ones.
_FEWEST = 30
#: Up to this many auctions, each is held out once. Beyond, one held-out part says enough.
_CROSS_VALIDATE = 20_000


@dataclass(frozen=True)
class DcOptions:
    """Where the last run of DC starts, and when it ends. ``init`` is a name, or each training auction's first floor."""

    init: Literal["auto", "ridge", "convex"] | Floats = "auto"
    tolerance: float = 1e-5
    rounds: int = 50


@dataclass(frozen=True)
class Request:
    """What the user fixed. None is left to choose."""

    solver: Solver | None = None
    link: Link | None = None
    alpha: float | None = None
    gamma: float | None = None
    convex_mix: float | None = None
    calibrate: bool = True
    dc: DcOptions = DcOptions()
    quick: bool = False  # for comparing with other learners: search less, and keep the held-out floors fair

    def shape(self, solver: Solver) -> float | None:
        """Return the fixed gamma or mix, where the solver has one."""
        return {"dc": self.gamma, "convex": self.convex_mix, "ridge": 0.0}.get(solver)

    @property
    def is_fixed(self) -> bool:
        """Whether there is nothing to choose or calibrate, as in the paper's own algorithms."""
        shaped = self.solver is not None and self.shape(self.solver) is not None
        return shaped and self.alpha is not None and not self.calibrate

    @property
    def links(self) -> tuple[Link, ...]:
        """The links to try."""
        if self.link:
            return (self.link,)
        return ("identity",) if self.solver in ("dc", "convex") or not self.calibrate else ("identity", "log")


@dataclass(frozen=True)
class Basis:
    """The columns that a fit uses: the encoder's, or similarities to landmarks times a ``whitening``."""

    link: Link
    encoder: Encoder
    landmarks: Landmarks | None = None
    whitening: Floats | None = None

    def columns(self, table: Table) -> object:
        """Return the matrix of those rows."""
        matrix = self.encoder.matrix(table)
        if self.landmarks is None or self.whitening is None:
            return matrix
        parts = (matrix[start : start + 8192] for start in range(0, len(table), 8192))
        return np.vstack([self.landmarks.similarities(part) @ self.whitening for part in parts])


@dataclass(frozen=True)
class LinearFit:
    """The model, and what was chosen on the way."""

    model: LinearModel
    settings: Tuning
    history: list[float]
    held_out: HeldOut


Bases = Callable[[TrainingSet, Link, bool], list[Basis]]


def linear_bases(auctions: TrainingSet, link: Link, plain: bool) -> list[Basis]:
    """Return the one basis of a linear model."""
    return [Basis(link, fit_encoder(auctions, link, plain))]


def fit_linear(auctions: TrainingSet, limits: Limits, request: Request, bases: Bases = linear_bases) -> LinearFit:
    """Fit floors of the form  unsold value + scale * link(w . columns).

    The solvers work on each auction's top two bids. The scale is then chosen on its whole gain curve.
    """
    margins = auctions.above_unsold()
    unit = margins.price_unit()
    curves = margins.curves.in_units(unit)
    reach = 100 * max(float(np.quantile(curves.top, 0.99)), 1.0)  # no floor will reach a higher bid
    scaled = replace(margins, curves=curves.capped(reach))
    dc = request.dc
    if isinstance(dc.init, np.ndarray):
        dc = replace(dc, init=(dc.init - auctions.unsold) / unit)
    options = [basis for link in request.links for basis in bases(scaled, link, request.is_fixed)]

    if request.is_fixed or len(auctions) < _FEWEST:
        basis = options[0]
        solver = request.solver or "dc"
        solver = "ridge" if basis.link == "log" and solver == "dc" else solver
        shape = request.shape(solver)
        alpha = 1.0 if request.alpha is None else request.alpha
        settings = Tuning(solver, alpha, (0.5 if solver == "convex" else 0.1) if shape is None else shape)
        problem = _problem(basis, scaled)
        coef, history = _solve_afresh(problem, basis.link, settings, alpha, [], dc)
        held = np.arange(len(auctions))
        floors = through_link(problem.matrix @ coef, basis.link)
    else:
        basis, search, trial = _choose(scaled, options, request)
        settings = trial.settings
        problem = _problem(basis, scaled)
        if len(auctions) <= _CROSS_VALIDATE:
            held = np.concatenate([np.flatnonzero(fold) for fold in _folds(scaled)])
            floors = trial.shape
            coef, history = _solve_afresh(problem, basis.link, settings, search.ridge_alpha, trial.coefs, dc)
        else:
            aside = scaled.draw(Draw.LINEAR_FOLDS) < min(0.15, 100_000 / len(auctions))
            if isinstance(dc.init, np.ndarray):
                dc = replace(dc, init=dc.init[~aside])
            rest = problem.take(~aside)
            coef, history = _solve_afresh(rest, basis.link, settings, search.ridge_alpha, trial.coefs, dc)
            held = np.flatnonzero(aside)
            floors = through_link(problem.matrix[aside] @ coef, basis.link)

    scale = SHADE
    if request.calibrate:
        scale = SHADE * steady_scale(floors, scaled.curves.take(held), scaled.weight[held])
    scaling = within_limits(floors * unit, auctions.take(held), limits, scale)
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
    if request.quick:
        floors = floors * _cross_scales(floors, scaled.take(held)) / max(scale, 1e-300)
    floors = limits.clip(scaling.floors(floors * unit, auctions.unsold[held]))
    return LinearFit(model, settings, history, HeldOut(held, floors))


def _cross_scales(shape: Floats, auctions: TrainingSet) -> Floats:
    """Return for each auction the scale that the others choose, so that comparing with a rival is fair."""
    part = (auctions.draw(Draw.LINEAR_SCALE_FOLDS) * 4).astype(np.int64)
    rests = (part != index for index in range(4))
    scales = [steady_scale(shape[r], auctions.curves.take(r), auctions.weight[r]) for r in rests]
    return SHADE * np.array(scales)[part]


def _problem(basis: Basis, auctions: TrainingSet) -> LinearProblem:
    return LinearProblem.of(basis.columns(auctions.features), auctions.top, auctions.second, auctions.weight)


def _folds(auctions: TrainingSet) -> list[Mask]:
    draw = auctions.draw(Draw.LINEAR_FOLDS)
    if len(auctions) > _CROSS_VALIDATE:
        return [draw < 0.35]
    fold = np.argsort(np.argsort(draw)) % 4
    return [fold == index for index in range(4)]


def _choose(auctions: TrainingSet, bases: list[Basis], request: Request) -> tuple[Basis, Search, Attempt]:
    """Return the best basis, with its search and best trial. The earlier wins a tie."""
    width = max(len(base.whitening) if base.whitening is not None else base.encoder.width for base in bases)
    sample = auctions.at_most(40_000 if request.quick else min(max(50_000, 30 * width), 300_000), Draw.LINEAR_SAMPLE)
    folds = _folds(sample)
    tried = []
    for basis in bases:
        search = Search(_problem(basis, sample), basis.link, folds, request.calibrate)
        solvers: list[Solver] = [request.solver] if request.solver else ["ridge", "smooth"]
        if (
            not request.solver
            and basis.link == "identity"
            and width <= 64
            and not (request.quick and len(sample) > 5000)
        ):
            solvers += ["convex", "dc"]  # each of their steps costs the square of the width
        trials: list[Attempt] = []
        for solver in solvers:
            leader = max(trials, key=lambda trial: trial.total) if solver == "dc" and trials else None
            trials.append(search.best(solver, request.alpha, request.shape(solver), leader))
        tried.append((basis, search, max(trials, key=lambda trial: trial.total)))
    return max(tried, key=lambda option: option[2].total)


def _solve_afresh(
    problem: LinearProblem, link: Link, settings: Tuning, ridge_alpha: float, starts: list[Floats], dc: DcOptions
) -> tuple[Floats, list[float]]:
    """Solve on all of ``problem``, from whichever of the folds' fits does best on it."""
    anchor = anchor_of(problem, link, solve_ridge(problem, link, [ridge_alpha])[0])

    def earned(coef: Floats) -> float:
        shape = through_link(problem.matrix @ coef, link)
        scale = SHADE * exact_scale(shape, problem.top, problem.second, problem.weight)
        return float(problem.weight @ second_price_revenue(scale * shape, problem.top, problem.second))

    best = [max(starts, key=earned)] if starts else []
    if settings.solver != "dc":
        return solve(problem, link, settings, anchor, best[0] if best else anchor)
    tried = _dc_starts(problem, anchor, best, dc)
    fits = (solve_dc(problem, settings.shape, settings.alpha, start, dc.tolerance, dc.rounds) for start in tried)
    return min(fits, key=lambda fit: fit[1][-1])


def _dc_starts(problem: LinearProblem, anchor: Floats, from_folds: list[Floats], dc: DcOptions) -> list[Floats]:
    """DC finds only the nearest optimum. So with nothing else to go by, it starts from both convex fits."""
    if isinstance(dc.init, np.ndarray):
        return [lsqr(problem.matrix, dc.init, atol=1e-14, btol=1e-14)[0]]
    if dc.init == "auto" and from_folds:
        return from_folds
    starts: dict[str, Callable[[], Floats]] = {
        "ridge": lambda: anchor,
        "convex": lambda: solve(problem, "identity", CONVEX_START, anchor, anchor)[0],
    }
    return [starts[name]() for name in (("ridge", "convex") if dc.init == "auto" else (dc.init,))]
