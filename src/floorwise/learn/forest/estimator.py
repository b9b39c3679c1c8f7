"""``ForestReserve``."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from floorwise.auction.pairs import as_floats
from floorwise.bidders.level.features import usable_features
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.contest import Candidate, unless_beaten
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.linear.selection import Request, fit_linear
from floorwise.learn.task import Solution, Task

_FEWEST, _SMALL = 60, 5000  # auctions. On more, trees can follow a smooth law about as well as a formula does
_CLEARLY = 1.5  # standard errors


@dataclass(kw_only=True, eq=False, repr=False)
class ForestReserve(ReserveEstimator):
    """Estimates each context's whole revenue curve, and takes its peak. There is nothing to tune.

    On up to 5,000 auctions it also fits linear floors, and gives those if they clearly earn more. It takes the seller's
    limits and the ``random_state`` that every estimator does.

    Attributes
    ----------
    policy_ : Policy
    """

    def _solve(self, task: Task) -> Solution:
        if task.auctions.features.sparse is not None:
            raise InputError(
                "bad-feature",
                "The forest does not take sparse input. Give it the raw categories, or use LinearReserve.",
            )
        auctions = task.auctions
        forest = fit_forest(auctions, task.limits)
        self._forest = forest.model
        if not _FEWEST <= len(auctions) <= _SMALL or not usable_features(auctions):
            return Solution("forest", forest.model)
        linear = fit_linear(auctions, task.limits, Request(quick=True))
        rows, floors = linear.held_out
        own = Candidate("forest", forest.model, forest.held_out(auctions, task.limits, rows).floors)
        best = unless_beaten(own, Candidate("linear", linear.model, floors), auctions.take(rows), _CLEARLY)
        return Solution(best.name, best.model)

    def predict_curve(self, X: Any, prices: ArrayLike) -> tuple[Floats, Floats]:
        """Return expected revenue and sell rate, each of shape (rows, prices).

        ``prices`` is one list for all rows, or a list for each. Revenue leaves out the worth of unsold items.
        """
        check_is_fitted(self)
        policy = self.policy_
        table = as_table(X, [feature.column for feature in self._forest.features], policy.positions)
        asked = np.atleast_1d(as_floats(prices, "prices"))
        if asked.shape[:-1] not in ((), (len(table),)) or not (asked >= 0).all():
            raise InputError("bad-option", "prices must be at least 0: one list for all rows, or one for each row.")
        return self._forest.curve(table, np.broadcast_to(asked, (len(table), asked.shape[-1])))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
