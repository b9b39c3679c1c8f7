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
    """What ``compare`` found."""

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

    Notes
    -----
    Splits of one data set share auctions, so more repeats cannot bring an error under that of the data itself. The
    errors allow for that.
    """
    names = list(estimators) if isinstance(estimators, Mapping) else []
    if not names or not (isinstance(repeats, numbers.Integral) and repeats >= 2):
        raise InputError("bad-option", "Give a dict of estimators by their names, and at least 2 repeats.")
    if baseline not in (None, *names):
        raise InputError("bad-option", f"There is no estimator {baseline!r}. {suggestion(str(baseline), names)}")
    bids = None if callable(X) else np.column_stack(split_bids(y, np.shape(X)[0]))
    count = math.inf if bids is None else len(bids)
    tested = test_size or (_FRESH_TEST if bids is None else math.ceil(_TEST_SHARE * count))
    sizes = [len(bids) - tested] if sizes is None and bids is not None else sorted(set(sizes or ()))
    if not sizes or sizes[0] < 1 or tested < 2 or sizes[-1] + tested > count:
        raise InputError("bad-option", f"Give sizes of at least 1 that leave {tested:,} auctions to test on.")

    def split(repeat: int) -> _Split:
        rng = np.random.default_rng([random_state, repeat])
        if bids is None:
            return _Split(*X(sizes[-1] + tested, random_state=rng), sizes[-1])
        rows = rng.permutation(len(bids))[: sizes[-1] + tested]
        return _Split(_safe_indexing(X, rows), bids[rows], sizes[-1])

    earned = np.zeros((len(sizes), len(names), repeats, tested))
    top_bids = 0.0
    for repeat, own in enumerate(map(split, range(repeats))):
        earned[:, :, repeat] = [[_earned(estimators[name], own, size) for name in names] for size in sizes]
        top_bids += own.bids[own.test_from :, 0].mean() / repeats
    summary = [
        Summary(
            name, size, *_mean(ours, size, count), float(ours.mean() / top_bids), *_mean(ours - theirs, size, count)
        )
        for size, at_size in zip(sizes, earned, strict=True)
        for theirs in [at_size[names.index(baseline or names[0])]]
        for name, ours in zip(names, at_size, strict=True)
    ]
    means = np.ndenumerate(earned.mean(axis=-1))
    return LearningCurves(
        summary, [Score(names[at], sizes[size], repeat, float(mean)) for (size, at, repeat), mean in means]
    )


def _earned(estimator: Any, split: _Split, size: int) -> Floats:
    fitted = fitted_copy(estimator, _safe_indexing(split.X, slice(size)), split.bids[:size])
    floors = np.ravel(fitted.predict(_safe_indexing(split.X, slice(split.test_from, len(split.bids)))))
    top, second = split.bids[split.test_from :].T
    return revenue(np.maximum(floors, 0.0), top, second)


def _mean(earned: Floats, size: int, count: float) -> tuple[float, float]:
    """Given a row for each repeat, return the mean and its error, where all were drawn from ``count`` auctions."""
    means = earned.mean(axis=1)
    variance = means.var(ddof=1) * (1 / len(means) + size / count) + earned.var(axis=1).mean() / count
    return float(means.mean()), math.sqrt(variance)
