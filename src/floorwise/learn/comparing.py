"""``compare``: several estimators on the same repeated splits, at several sizes."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any, NamedTuple

import numpy as np
from sklearn.utils import _safe_indexing

from floorwise.auction.losses import revenue
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError, suggestion
from floorwise.core.notebook import as_frame, line_chart
from floorwise.learn.arrays import split_bids
from floorwise.learn.foreign import fitted_copy

#: By default, this share of a given data set is tested on, or this many auctions of a drawn one.
_TEST_SHARE = 0.25
_FRESH_TEST = 5000


@dataclass(frozen=True)
class Score:
    """One estimator's mean test revenue in one repeat."""

    estimator: str
    size: int
    repeat: int
    revenue: float


@dataclass(frozen=True)
class Summary:
    """Its mean over the repeats, and its lead over the baseline on the same splits, each with its standard error."""

    estimator: str
    size: int
    revenue: float
    revenue_error: float
    share_of_top_bids: float
    difference: float
    difference_error: float


@dataclass(frozen=True, repr=False)
class LearningCurves:
    """What ``compare`` found.

    Attributes
    ----------
    summary : list
        For each ``estimator`` and ``size``: the mean ``revenue``, and its ``difference`` from the baseline's.
    scores : list
        The ``revenue`` in each repeat.

    Examples
    --------
    >>> import floorwise as fw
    >>> estimators = {"constant": fw.ConstantReserve(), "ridge": fw.LinearReserve(solver="ridge")}
    >>> curves = fw.compare(estimators, *fw.datasets.make_absolute_sum(400), sizes=[100, 200], repeats=2)
    >>> len(curves.to_frame("scores"))
    8
    """

    summary: list[Summary]
    scores: list[Score]

    def to_frame(self, table: str = "summary", library: str | None = None) -> Any:
        """Return the ``summary`` or all the ``scores``, as a pandas or else Polars dataframe."""
        return as_frame({"summary": self.summary, "scores": self.scores}, table, library)

    def plot(self) -> Any:
        """Return a Plotly figure of each estimator's revenue against the training size, with its standard error."""
        rows = [asdict(row) for row in self.summary]
        return line_chart(rows, "size", "revenue", by="estimator", error="revenue_error").update_xaxes(type="log")

    def __repr__(self) -> str:
        return "\n".join(
            f"{row.estimator} at {row.size:,}: {row.revenue:.4g} ({row.difference:+.3g} ± {row.difference_error:.2g})"
            for row in self.summary
        )


class _Split(NamedTuple):
    """Auctions of which the first are for training, and those from ``test_from`` on for testing."""

    X: Any
    bids: Floats
    test_from: int


@dataclass(frozen=True)
class _Source:
    """A data set. Where ``bids`` is None, ``X`` is a function that draws fresh auctions."""

    X: Any
    bids: Floats | None

    @property
    def count(self) -> float:
        """How many auctions there are to draw from."""
        return math.inf if self.bids is None else len(self.bids)

    def split(self, train_size: int, test_size: int, rng: np.random.Generator) -> _Split:
        """Draw the auctions of one repeat."""
        if self.bids is None:
            features, bids = self.X(train_size + test_size, random_state=rng)
            return _Split(features, bids, train_size)
        rows = rng.permutation(len(self.bids))[: train_size + test_size]
        return _Split(_safe_indexing(self.X, rows), self.bids[rows], train_size)


def compare(
    estimators: Mapping[str, Any],
    X: Any,
    y: Any = None,
    *,
    sizes: Sequence[int] | None = None,
    repeats: int = 10,
    test_size: int | None = None,
    baseline: str | None = None,
    random_state: int = 0,
) -> LearningCurves:
    """Fit each estimator at each size on the same random splits, and score its floors at second price.

    Parameters
    ----------
    estimators : dict
        Anything with ``fit`` and ``predict``, by name. A regressor is fitted to the top bid.
    X, y : features, and bids of shape (n, 2)
        Or in place of both, a function like those of ``datasets``, which draws a fresh sample for each repeat.
    sizes : list of int, optional
        The numbers of auctions to train on. The default is all that are not tested on.
    repeats : int
    test_size : int, optional
        The default is a quarter of the auctions, or 5,000 fresh ones.
    baseline : str, optional
        The estimator that differences are taken from. The default is the first.
    random_state : int
        Seeds the splits.

    Returns
    -------
    LearningCurves

    Notes
    -----
    Splits of one data set share auctions, so more repeats cannot bring an error under that of the data itself. The
    errors allow for that.

    Examples
    --------
    >>> import floorwise as fw
    >>> estimators = {"constant": fw.ConstantReserve(), "ridge": fw.LinearReserve(solver="ridge")}
    >>> curves = fw.compare(estimators, *fw.datasets.make_absolute_sum(400), sizes=[100, 200], repeats=2)
    >>> len(curves.summary)
    4
    """
    names = list(estimators) if isinstance(estimators, Mapping) else []
    if not names or not (isinstance(repeats, numbers.Integral) and repeats >= 2):
        raise InputError("bad-option", "Give a dict of estimators by their names, and at least 2 repeats.")
    if baseline not in (None, *names):
        raise InputError("bad-option", f"There is no estimator {baseline!r}. {suggestion(str(baseline), names)}")

    source = _Source(X, None if callable(X) else np.column_stack(split_bids(y, np.shape(X)[0])))
    sizes, test_size = _choose_sizes(source, sizes, test_size)

    earned = np.zeros((len(sizes), len(names), repeats, test_size))
    mean_top_bid = 0.0
    for repeat in range(repeats):
        split = source.split(sizes[-1], test_size, np.random.default_rng([random_state, repeat]))
        for i, size in enumerate(sizes):
            for j, name in enumerate(names):
                earned[i, j, repeat] = _test_revenue(estimators[name], split, size)
        mean_top_bid += split.bids[split.test_from :, 0].mean() / repeats

    summary = []
    scores = []
    for size, at_size in zip(sizes, earned, strict=True):
        of_baseline = at_size[names.index(baseline or names[0])]
        for name, own in zip(names, at_size, strict=True):
            mean, error = _mean_and_error(own, size, source.count)
            difference, difference_error = _mean_and_error(own - of_baseline, size, source.count)
            summary.append(
                Summary(
                    estimator=name,
                    size=size,
                    revenue=mean,
                    revenue_error=error,
                    share_of_top_bids=float(own.mean() / mean_top_bid),
                    difference=difference,
                    difference_error=difference_error,
                )
            )
            scores += [Score(name, size, repeat, float(value)) for repeat, value in enumerate(own.mean(axis=1))]
    return LearningCurves(summary, scores)


def _choose_sizes(source: _Source, sizes: Sequence[int] | None, test_size: int | None) -> tuple[list[int], int]:
    """Return the training sizes in rising order, and the test size, with the defaults filled in and checked."""
    if source.bids is None:
        test_size = test_size or _FRESH_TEST
    else:
        test_size = test_size or math.ceil(_TEST_SHARE * len(source.bids))
        if sizes is None:
            sizes = [len(source.bids) - test_size]

    ordered = sorted(set(sizes or ()))
    if not ordered or ordered[0] < 1 or test_size < 2 or ordered[-1] + test_size > source.count:
        raise InputError("bad-option", f"Give sizes of at least 1 that leave {test_size:,} auctions to test on.")
    return ordered, test_size


def _test_revenue(estimator: Any, split: _Split, size: int) -> Floats:
    """Fit a copy to the first ``size`` auctions, and return what its floors earn in each test auction."""
    fitted = fitted_copy(estimator, _safe_indexing(split.X, slice(size)), split.bids[:size])
    floors = np.ravel(fitted.predict(_safe_indexing(split.X, slice(split.test_from, len(split.bids)))))
    top, second = split.bids[split.test_from :].T
    return revenue(np.maximum(floors, 0.0), top, second)


def _mean_and_error(earned: Floats, size: int, count: float) -> tuple[float, float]:
    """Given a row for each repeat, return the mean and its standard error.

    All repeats were drawn from ``count`` auctions. The terms that are divided by it allow for their overlap, in the
    training and the test auctions. They vanish for fresh samples, whose count is infinite.
    """
    means = earned.mean(axis=1)
    between_repeats = means.var(ddof=1) * (1 / len(means) + size / count)
    of_the_data = earned.var(axis=1).mean() / count
    return float(means.mean()), math.sqrt(between_repeats + of_the_data)
