"""``LinearReserve``, and the checks of its arguments."""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, replace
from typing import Any, get_args

import numpy as np

from floorwise.auction.pairs import as_floats
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Table, is_times
from floorwise.core.errors import InputError
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.linear.search import Solver
from floorwise.learn.linear.selection import Bases, DcOptions, Request, fit_linear, linear_bases
from floorwise.learn.task import Solution, Task
from floorwise.policy.linear import LinearModel, Link
from floorwise.policy.seller import Limits


@dataclass(kw_only=True, eq=False, repr=False)
class LinearReserve(ReserveEstimator):
    """Floors that are linear in the features, or whose logarithm is.

    An argument left unset is chosen on held-out auctions. With ``solver="dc"``, ``gamma``, ``alpha`` and
    ``calibrate=False``, this is the algorithm of Mohri and Muñoz Medina (2014) and nothing else.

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
    init : {"auto", "ridge", "convex"} or array
        Where ``dc`` starts. An array has an intercept and then a coefficient for each numeric column, in the data's
        own units. The start is first multiplied by its best scale.
    max_iter, tol : int and float
        ``dc`` stops after so many rounds, or once a round gains less than that share of the objective.
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life, random_state
        As in ``ConstantReserve``.

    Attributes
    ----------
    solver_, link_, alpha_, gamma_, convex_mix_
        What was used; None for an argument that the solver does not have.
    coef_, intercept_, coef_names_
        The floor, or with the log link its logarithm, is ``intercept_ + columns @ coef_`` in the data's own units,
        before any limits. X's numeric columns come first. ``coef_names_`` names them, and any that the fit added.
    objective_history_ : list of float
        For ``dc``, the objective at the start and after each round.
    n_iter_ : int
        The number of those rounds, or 1.
    policy_ : Policy

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_absolute_sum(300)
    >>> paper = fw.LinearReserve(solver="dc", gamma=0.1, alpha=1.0, calibrate=False).fit(X, bids)
    >>> paper.predict(X).shape
    (300,)
    """

    solver: str = "auto"
    link: str = "auto"
    gamma: float | None = None
    alpha: float | None = None
    convex_mix: float | None = None
    calibrate: bool = True
    init: Any = "auto"
    max_iter: int = DcOptions.rounds
    tol: float = DcOptions.tolerance

    def _solve(self, task: Task) -> Solution:
        model = self._fit_on(task.auctions, task.limits, linear_bases)
        self.intercept_, named = model.in_own_units(_numeric_columns(task.auctions.features))
        self.coef_names_ = list(named)
        self.coef_ = np.array(list(named.values()))
        return Solution("linear", model)

    def _fit_on(self, auctions: TrainingSet, limits: Limits, bases: Bases) -> LinearModel:
        """Fit a model on the best of the bases, and set the attributes that say what was chosen."""
        request = replace(self._request(), dc=self._dc_options(auctions.features))
        fit = fit_linear(auctions, limits, request, bases)

        self.solver_ = fit.params.solver
        self.link_ = fit.model.link
        self.alpha_ = fit.params.alpha
        self.gamma_ = fit.params.softness if self.solver_ == "dc" else None
        self.convex_mix_ = fit.params.softness if self.solver_ == "convex" else None
        self.objective_history_ = fit.history
        self.n_iter_ = max(len(fit.history) - 1, 1)
        return fit.model

    def _dc_options(self, table: Table) -> DcOptions:
        if not (isinstance(self.max_iter, numbers.Integral) and self.max_iter >= 1):
            raise InputError("bad-option", f"max_iter is {self.max_iter!r}. Give a whole number, at least 1.")
        tolerance = 0.0 if self.tol == 0 else check_positive(self.tol, "tol") or DcOptions.tolerance
        if isinstance(self.init, str):
            init = check_choice(self.init, "init", ("auto", "ridge", "convex")) or "auto"
        else:
            init = _starting_floors(as_floats(self.init, "init"), table)

        options = DcOptions(init, tolerance, int(self.max_iter))
        if self.solver != "dc" and (isinstance(init, np.ndarray) or options != DcOptions()):
            raise InputError("bad-option", 'init, max_iter and tol are for solver="dc". Pass that, or leave them out.')
        return options

    def _request(self) -> Request:
        solver = check_choice(self.solver, "solver", ("auto", *get_args(Solver)))
        link = check_choice(self.link, "link", ("auto", *get_args(Link)))
        if link == "log" and solver in ("dc", "convex"):
            raise InputError("bad-option", f'solver="{solver}" cannot fit link="log". Use "smooth" or "ridge".')
        return Request(
            solver=solver,
            link=link,
            alpha=0.0 if self.alpha == 0 else check_positive(self.alpha, "alpha"),
            gamma=check_positive(self.gamma, "gamma"),
            convex_mix=check_positive(self.convex_mix, "convex_mix", most=1),
            calibrate=bool(self.calibrate),
        )


def _numeric_columns(table: Table) -> list[str]:
    return [name for name, column in table.columns.items() if not (isinstance(column, Categories) or is_times(column))]


def _starting_floors(start: Floats, table: Table) -> Floats:
    """Return the floors that an intercept and some coefficients give."""
    matrix = table.sparse
    if matrix is None:
        columns = [np.nan_to_num(table.numbers(name)) for name in _numeric_columns(table)]
        matrix = np.reshape(columns, (len(columns), len(table))).T
    if start.shape != (1 + matrix.shape[1],) or not np.isfinite(start).all():
        raise InputError(
            "bad-option", f"init needs {1 + matrix.shape[1]} finite numbers: the intercept, then one a column."
        )
    return start[0] + matrix @ start[1:]


def check_choice(value: Any, name: str, allowed: tuple[str, ...]) -> Any:
    """Check a choice. Return None for ``auto``."""
    if value not in allowed:
        raise InputError("bad-option", f"{name} is {value!r}. Choose from {', '.join(allowed)}.")
    return None if value == "auto" else value


def check_positive(value: Any, name: str, most: float = math.inf) -> float | None:
    """Check a number that may be left unset."""
    if value is None:
        return None
    if not (isinstance(value, numbers.Real) and 0 < float(value) <= most and math.isfinite(value)):
        bound = "" if math.isinf(most) else f" and at most {most:g}"
        raise InputError("bad-option", f"{name} is {value!r}. It must be a number above 0{bound}.")
    return float(value)
