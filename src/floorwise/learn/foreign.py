"""Any estimator with ``fit`` and ``predict``, as one of floorwise's."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Any

import numpy as np
from sklearn.base import clone, is_regressor
from sklearn.utils.validation import has_fit_parameter

from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, is_times
from floorwise.core.errors import InputError
from floorwise.core.notebook import features_explained
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.task import Solution, Task
from floorwise.policy.features import Feature, Vocabulary
from floorwise.policy.foreign import ForeignModel


def fitted_copy(estimator: Any, X: Any, bids: Floats, weight: Floats | None = None) -> Any:
    """Fit a copy to the top two bids. A regressor gets the top bid alone, and its prediction of that is the floor."""
    if not (hasattr(estimator, "fit") and hasattr(estimator, "predict")):
        raise InputError("bad-option", f"{type(estimator).__name__} is no estimator. It needs `fit` and `predict`.")
    copy = clone(estimator, safe=False)
    y = bids[:, 0] if hasattr(copy, "__sklearn_tags__") and is_regressor(copy) else bids
    is_weighted = weight is not None and np.ptp(weight) > 0 and has_fit_parameter(copy, "sample_weight")
    if is_weighted:
        copy.fit(X, y, sample_weight=weight)
    else:
        copy.fit(X, y)
    return copy


@dataclass(kw_only=True, eq=False, repr=False)
class ForeignReserve(ReserveEstimator):
    """Gives the ``estimator`` a dataframe of the numbers and categories among the features."""

    estimator: Any = None

    def names_features(self) -> bool:
        return True

    def _solve(self, task: Task) -> Solution:
        auctions = task.auctions
        if self.half_life and not has_fit_parameter(self.estimator, "sample_weight"):
            raise InputError(
                "bad-option", "--half-life needs an estimator whose fit takes sample_weight. Leave it out."
            )

        inputs: list[Vocabulary | Feature] = []
        for name, column in auctions.features.columns.items():
            if isinstance(column, Categories):
                feature = Feature(column=name, kind="category")
                inputs.append(Vocabulary(feature=feature, levels=column.compacted().levels))
            elif not is_times(column):
                inputs.append(Feature(column=name, kind="number"))

        # The model builds the dataframe, so that fitting and predicting see the same columns.
        unfitted = ForeignModel.model_construct(estimator=None, inputs=inputs)
        bids = np.column_stack([auctions.top, auctions.second])
        with features_explained():
            fitted = fitted_copy(self.estimator, unfitted.frame(auctions.features), bids, auctions.weight)
        return Solution(type(fitted).__name__, ForeignModel(estimator=fitted, inputs=inputs))
