"""``ForestReserve``."""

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
from floorwise.learn.forest.stages import fit_forest
from floorwise.learn.task import Solution, Task
from floorwise.policy.forest import ForestModel


@dataclass(kw_only=True, eq=False, repr=False)
class ForestReserve(ReserveEstimator):
    """Estimates each context's whole revenue curve, and takes its peak. There is nothing to tune.

    It takes the seller's limits and the ``random_state`` that every estimator does.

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
        return Solution("forest", fit_forest(task.auctions, task.limits).model)

    def predict_curve(self, X: Any, prices: ArrayLike) -> tuple[Floats, Floats]:
        """Return expected revenue and sell rate, each of shape (rows, prices).

        ``prices`` is one list for all rows, or a list for each. Revenue leaves out the worth of unsold items.
        """
        check_is_fitted(self)
        policy = self.policy_
        assert isinstance(policy.model, ForestModel)
        table = as_table(X, policy.features, policy.positions)
        asked = np.atleast_1d(as_floats(prices, "prices"))
        if asked.shape[:-1] not in ((), (len(table),)) or not (asked >= 0).all():
            raise InputError("bad-option", "prices must be at least 0: one list for all rows, or one for each row.")
        return policy.model.curve(table, np.broadcast_to(asked, (len(table), asked.shape[-1])))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.input_tags.sparse = False
        return tags
