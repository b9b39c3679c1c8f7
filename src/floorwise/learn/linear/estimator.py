"""``LinearReserve``."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass
from typing import Any, get_args

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.columns import Categories, is_times
from floorwise.core.errors import InputError
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.linear.search import Solver
from floorwise.learn.linear.selection import Bases, Request, fit_linear, linear_bases
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import LinearModel, Link
from floorwise.policy.seller import Limits


@dataclass(kw_only=True, eq=False, repr=False)
class LinearReserve(ReserveEstimator):
    """Floors that are linear in the features, or whose logarithm is.

    An argument left unset is chosen on held-out auctions. With ``solver="dc"``, ``gamma``, ``alpha`` and
    ``calibrate=False``, this is the algorithm of Mohri and Muñoz Medina (2014) and nothing else. It also
    takes the seller's limits and the ``random_state`` that every estimator does.

    Parameters
    ----------
    solver : {"auto", "dc", "smooth", "convex", "ridge"}
        The DC algorithm; revenue smoothed by noise; the convex surrogate; or regression on the top bid.
    link : {"auto", "identity", "log"}
        Whether the floor or its logarithm is linear. ``dc`` and ``convex`` take only ``identity``.
    gamma : float
        The length of the DC surrogate's ramp, as a share of the top bid.
    alpha : float
        The penalty on the squared coefficients, beside the loss summed over auctions. Numbers are
        standardised and prices divided by the median top bid first.
    convex_mix : float in (0, 1]
        How far from the top bid towards the second the convex surrogate has its minimum.
    calibrate : bool
        Whether to choose the floors' scale again on held-out auctions.

    Attributes
    ----------
    solver_, link_, alpha_, gamma_, convex_mix_
        What was used; None for an argument that the solver does not have.
    coef_, intercept_, coef_names_
        The floor, or with the log link its logarithm, is ``intercept_ + columns @ coef_`` in the data's own units,
        before any limits. X's numeric columns come first. ``coef_names_`` names them, and any that the fit added.
    objective_history_ : list of float
        For ``dc``, the objective at the start and after each round.
    policy_ : Policy
    """

    solver: str = "auto"
    link: str = "auto"
    gamma: float | None = None
    alpha: float | None = None
    convex_mix: float | None = None
    calibrate: bool = True

    def _solve(self, task: Task) -> Solution:
        model = self._fit_on(task.auctions, task.limits, linear_bases)
        table = task.auctions.features
        numeric = [
            name for name, column in table.columns.items() if not (isinstance(column, Categories) or is_times(column))
        ]
        self.intercept_, named = model.in_own_units(numeric)
        self.coef_names_ = list(named)
        self.coef_ = np.array(list(named.values()))
        return Solution("linear", model)

    def _fit_on(self, auctions: TrainingSet, limits: Limits, bases: Bases) -> LinearModel:
        fit = fit_linear(auctions, limits, self._request(), bases)
        self.solver_ = fit.settings.solver
        self.link_ = fit.model.link
        self.alpha_ = fit.settings.alpha
        self.gamma_ = fit.settings.shape if self.solver_ == "dc" else None
        self.convex_mix_ = fit.settings.shape if self.solver_ == "convex" else None
        self.objective_history_ = fit.history
        return fit.model

    def _request(self) -> Request:
        solver = one_of(self.solver, "solver", ("auto", *get_args(Solver)))
        link = one_of(self.link, "link", ("auto", *get_args(Link)))
        if link == "log" and solver in ("dc", "convex"):
            raise InputError("bad-option", f'solver="{solver}" cannot fit link="log". Use "smooth" or "ridge".')
        return Request(
            solver,
            link,
            None if self.alpha is None else 0.0 if self.alpha == 0 else positive(self.alpha, "alpha"),
            positive(self.gamma, "gamma"),
            positive(self.convex_mix, "convex_mix", most=1),
            bool(self.calibrate),
        )


def one_of(value: Any, name: str, allowed: tuple[str, ...]) -> Any:
    """Check a choice. Return None for ``auto``."""
    if value not in allowed:
        raise InputError("bad-option", f"{name} is {value!r}. Choose from {', '.join(allowed)}.")
    return None if value == "auto" else value


def positive(value: Any, name: str, most: float = math.inf) -> float | None:
    """Check a number that may be left unset."""
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and 0 < float(value) <= most and math.isfinite(value)):
        bound = "" if math.isinf(most) else f" and at most {most:g}"
        raise InputError("bad-option", f"{name} is {value!r}. It must be a number above 0{bound}.")
    return float(value)
