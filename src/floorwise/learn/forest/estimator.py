"""``ForestReserve``, the forest as a scikit-learn estimator."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from sklearn.utils.validation import check_is_fitted

from floorwise.auction.pairs import as_floats
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.contest import can_compare_features, compare_forest_with_linear
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.task import Solution, Task

_MOST_FOR_LINEAR = 5000  # auctions. On more, trees can follow a smooth law about as well as a formula does
_LINEAR_OVER_FOREST_Z = 1.5  # standard errors by which linear floors must lead, given that a forest was asked for


@dataclass(kw_only=True, eq=False, repr=False)
class ForestReserve(ReserveEstimator):
    """Estimates each context's whole revenue curve, and takes its peak. There is nothing to tune.

    On up to 5,000 auctions it also fits linear floors, and gives those if they clearly earn more.

    Parameters
    ----------
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life, random_state
        As in ``ConstantReserve``.

    Attributes
    ----------
    policy_ : Policy

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_absolute_sum(300)
    >>> floors = fw.ForestReserve(max_floor=3.0).fit(X, bids).predict(X)
    >>> float(floors.max())
    3.0
    """

    def _solve(self, task: Task) -> Solution:
        if task.auctions.features.sparse is not None:
            raise InputError(
                "bad-feature",
                "The forest does not take sparse input. Give it the raw categories, or use LinearReserve.",
            )
        auctions = task.auctions
        if len(auctions) <= _MOST_FOR_LINEAR and can_compare_features(auctions):
            contest, self._forest = compare_forest_with_linear(auctions, task.limits, _LINEAR_OVER_FOREST_Z)
            return Solution(contest.winner.name, contest.winner.model)
        self._forest = fit_forest(auctions, task.limits).model
        return Solution("forest", self._forest)

    def predict_curve(self, X: Any, prices: ArrayLike) -> tuple[Floats, Floats]:
        """Return expected revenue and sell rate, each of shape (rows, prices).

        ``prices`` is one list for all rows, or a list for each. Revenue leaves out the worth of unsold items.
        """
        check_is_fitted(self)
        columns = [feature.column for feature in self._forest.features]
        table = as_table(X, columns, self.policy_.positions)

        asked = np.atleast_1d(as_floats(prices, "prices"))
        fits_the_rows = asked.shape[:-1] in ((), (len(table),))
        if not fits_the_rows or not (asked >= 0).all():
            raise InputError("bad-option", "prices must be at least 0: one list for all rows, or one for each row.")
        return self._forest.curve(table, np.broadcast_to(asked, (len(table), asked.shape[-1])))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
