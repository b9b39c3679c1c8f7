"""scikit-learn's own checks of an estimator.

They pass one column as the target, which the estimators refuse. So each is checked as a subclass that takes that
column for the top bid, with no second.
"""

import numpy as np
from sklearn.utils.estimator_checks import parametrize_with_checks

import floorwise as fw


def as_bids(target):
    if target is None:
        return None
    top = np.asarray(target)
    top = top[:, 0] if top.ndim == 2 else top
    return np.column_stack([top, np.zeros(len(top))])


class OneColumn:
    def fit(self, X, y, sample_weight=None):
        return super().fit(X, as_bids(y), sample_weight)

    def score(self, X, y, sample_weight=None):
        return super().score(X, as_bids(y), sample_weight)


class Constant(OneColumn, fw.ConstantReserve):
    pass


class Linear(OneColumn, fw.LinearReserve):
    pass


class Kernel(OneColumn, fw.KernelReserve):
    pass


class Forest(OneColumn, fw.ForestReserve):
    pass


class Rules(OneColumn, fw.RuleReserve):
    pass


class Auto(OneColumn, fw.AutoReserve):
    pass


def excused(estimator):
    reasons = {"check_estimators_empty_data_messages": "a log may have no features, and then gets one floor for all"}
    for kind in ("array", "matrix"):
        reasons[f"check_estimator_sparse_{kind}"] = "it expects a column of predictions for each column of the target"
    if not isinstance(estimator, Constant):
        for kind in ("dense", "sparse"):
            reasons[f"check_sample_weight_equivalence_on_{kind}_data"] = (
                "auctions are held out one by one, so a repeated row can fall on both sides and a weighted one cannot"
            )
    return reasons


@parametrize_with_checks(
    [Constant(), Linear(solver="ridge"), Kernel(solver="ridge"), Forest(), Rules(), Auto()],
    expected_failed_checks=excused,
)
def test_the_conventions(estimator, check):
    check(estimator)
