"""What every estimator shares: scikit-learn's conventions, and the seller's limits."""

from __future__ import annotations

import numbers
from collections.abc import Callable
from dataclasses import dataclass, replace
from datetime import timedelta
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator
from sklearn.utils.validation import check_is_fitted

from floorwise.auction.curves import GainCurves
from floorwise.auction.pairs import checked_weights
from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import with_hidden_bids
from floorwise.core.arrays import Floats, Times, mix
from floorwise.core.blas import one_blas_thread
from floorwise.core.columns import Table, period
from floorwise.core.dates import seconds
from floorwise.core.errors import InputError
from floorwise.core.frames import as_table
from floorwise.core.prices import PriceMenu
from floorwise.learn.arrays import from_arrays, split_bids
from floorwise.learn.task import Learned, Solution, Task
from floorwise.policy.policy import Model, Policy
from floorwise.policy.provenance import Fingerprint, Training, bid_digest, bid_hashes
from floorwise.policy.seller import Fallback, Limits, Seller
from floorwise.replay.rescaling import for_learning, in_prices

#: A sell rate that is this far under its limit still meets it, since sums of weights are rounded.
SELL_RATE_SLACK = 1e-12
#: An auction's weight halves at most this many times with age, so that it never becomes 0.
_MAX_HALVINGS = 40


@dataclass(kw_only=True, eq=False, repr=False)
class ReserveEstimator(BaseEstimator):
    """A learner of second-price reserves.

    The docstring of ``ConstantReserve`` describes the parameters that every estimator takes.

    Attributes
    ----------
    policy_ : Policy
        The fitted floors as plain data, which can be saved.
    """

    #: Whether it can give lots of different sizes different multiples of their size.
    tells_sizes_apart: ClassVar[bool] = True
    #: Whether its floors may differ between the bids of one auction, by columns such as a bid's size.
    can_price_each_bid: ClassVar[bool] = False

    unsold_value: float | None = None
    unsold_value_column: str | None = None
    min_sell_rate: float | None = None
    min_floor: float | None = None
    max_floor: float | None = None
    half_life: str | timedelta | None = None
    random_state: int | None = None

    def fit(self, X: Any, y: Any, sample_weight: Any = None, floor: Any = None, time: Any = None) -> Self:
        """Learn floors.

        Parameters
        ----------
        X : dataframe, 2-D array or sparse matrix, or None for no features
            What is known before each auction. Text columns are categories.
        y : array of shape (n, 2)
            The top bid, then the second; 0 where there is none.
        sample_weight : array of shape (n,), optional
        floor : float or array of shape (n,), optional
            The floor in force, under which bids may be missing from the log.
        time : array of shape (n,), optional
            When each auction ran. The default is X's first column of times, if it has one.
        """
        table = Table(len(split_bids(y)[0])) if X is None else as_table(X)
        auctions = from_arrays(table, y, sample_weight, floor, time, seed=0)
        policy = self.learn(Task(auctions, self.terms())).policy

        self.n_features_in_ = len(table.columns) if table.sparse is None else table.sparse.shape[1]
        self.__dict__.pop("feature_names_in_", None)  # an earlier fit may have left it
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(list(table.columns), dtype=object)

        provenance = {"positions": list(table.columns) or None, "training": _describe_training(y, auctions.time)}
        self.policy_: Policy = policy.model_copy(update=provenance)
        return self

    def predict(self, X: Any) -> Floats:
        """Return a floor for each row of X."""
        self._check_width(X)
        return self.policy_.predict(X)

    def score(self, X: Any, y: Any, sample_weight: Any = None) -> float:
        """Return mean revenue per auction, counting an unsold item at its worth."""
        self._check_width(X)
        table = Table(len(y)) if X is None else as_table(X, positions=self.policy_.positions)
        top, second = split_bids(y, len(table))
        weight = None if sample_weight is None else checked_weights(sample_weight, len(top))
        curves = GainCurves(top, second)
        floors = self.policy_.predict(table)
        earned = self.policy_.seller.payoff(table).of(curves.earned(floors), curves.sold(floors))
        return float(np.average(earned, weights=weight))

    def __sklearn_tags__(self) -> Any:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.target_tags.positive_only = True
        tags.target_tags.multi_output = True
        tags.target_tags.single_output = False
        tags.input_tags.allow_nan = True
        tags.input_tags.categorical = True
        tags.input_tags.string = True
        tags.input_tags.sparse = True
        return tags

    def _check_width(self, X: Any) -> None:
        """Refuse an array that is not as wide as the one that was fitted. Dataframes are matched by name."""
        check_is_fitted(self)
        has_names = any(isinstance(name, str) for name in getattr(X, "columns", ()))
        shape: tuple[int, ...] = getattr(X, "shape", ())
        if not has_names and len(shape) == 2 and self.n_features_in_ and shape[1] != self.n_features_in_:
            raise InputError(
                "bad-feature",
                f"X has {shape[1]} features, but {type(self).__name__} is expecting {self.n_features_in_} features "
                "as input.",
            )

    # What learning from a log asks of an estimator

    def terms(self) -> Seller:
        """Return the seller's terms among the arguments, checked."""
        limits = Limits(min_sell_rate=self.min_sell_rate, min_floor=self.min_floor, max_floor=self.max_floor)
        return Seller(limits, Fallback(self.unsold_value, self.unsold_value_column))

    def learn(self, task: Task) -> Learned:
        """Learn floors under the task's terms, which take the place of the estimator's own."""
        seller = task.seller
        auctions = task.auctions
        if seller.scale:
            auctions = for_learning(with_hidden_bids(auctions), seller, self.tells_sizes_apart)
        auctions = self.prepare(auctions, seller.for_learner)

        with one_blas_thread():
            auctions = with_hidden_bids(auctions)
            _check_reachable(auctions, task.limits)
            solution = self._solve(replace(task, auctions=auctions))

        def as_policy(method: str, model: Model) -> Policy:
            policy = Policy(method=method, model=model, seller=seller.for_learner)
            return in_prices(policy, seller, self._rounding(task))

        def eased(easing: float) -> Model:
            lower = solution.eased or solution.model.eased
            return as_policy(solution.method, lower(easing)).model

        baselines = [as_policy(method, model) for method, model in solution.tried.items()]
        return Learned(as_policy(solution.method, solution.model), eased, baselines)

    def prepare(self, auctions: TrainingSet, seller: Seller) -> TrainingSet:
        """Return the auctions weighted by recency, with their unsold values, and the seed mixed into their keys."""
        seed = self._seed()
        recency = self._recency(auctions)
        mean_weight = (auctions.weight * recency(auctions)).mean()

        def prepare_part(part: TrainingSet) -> TrainingSet:
            weight = part.weight * recency(part) / mean_weight
            return replace(part, weight=weight, unsold=seller.fallback.values(part.features), keys=mix(part.keys, seed))

        whole = None if auctions.whole is None else auctions.whole.then(prepare_part)
        return replace(prepare_part(auctions), whole=whole)

    def uses_features(self, auctions: TrainingSet) -> bool:
        """Return whether its floors for these auctions may depend on their features."""
        return True

    def names_features(self) -> bool:
        """Return whether its arguments name features, so that none may be screened out beforehand."""
        return False

    def benchmark(self) -> ReserveEstimator | None:
        """Return a less restricted method, as a benchmark that shows what this one's restrictions cost."""
        return None

    def at_free_prices(self) -> ReserveEstimator | None:
        """Return the method as it was last fitted, but free to choose any prices, if it keeps to a ladder."""
        return None

    # What a method writes

    def _solve(self, task: Task) -> Solution:
        """Return the model that earns most on the gain curves of the task's auctions, within ``task.limits``."""
        raise NotImplementedError

    def _rounding(self, task: Task) -> PriceMenu | str:
        """Return the prices that a table is still to be rounded to, once its numbers are prices."""
        return PriceMenu()

    def _seed(self) -> int:
        if isinstance(self.random_state, np.random.RandomState):
            return int(self.random_state.randint(2**31))
        if not isinstance(self.random_state, numbers.Integral | None):
            raise InputError("bad-option", f"random_state is {self.random_state!r}. Give a whole number.")
        return int(self.random_state or 0)

    def _recency(self, auctions: TrainingSet) -> Callable[[TrainingSet], Floats | float]:
        """Return a function that gives auctions their weight for age: 1 for the newest of these, and less before."""
        if self.half_life is None:
            return lambda _: 1.0
        half_life = seconds(self.half_life, "--half-life")
        if auctions.time is None:
            raise InputError("missing-column", "--half-life needs each auction's time. Name it with --time.")
        newest = auctions.time.max()

        def recency(part: TrainingSet) -> Floats:
            age = (newest - part.time) / np.timedelta64(1, "s")
            return np.exp2(-np.clip(age / half_life, 0, _MAX_HALVINGS))

        return recency


def _describe_training(bids: Any, time: Times | None) -> Training:
    """Return what a model records of its training auctions, by which a backtest can tell if it meets them again."""
    top, second = split_bids(bids)
    fingerprint = Fingerprint.of(bid_hashes(top, second)[top > 0], bid_digest(top, second))
    first_time, last_time = period(time)
    return Training(auctions=len(top), first_time=first_time, last_time=last_time, fingerprint=fingerprint)


def _check_reachable(auctions: TrainingSet, limits: Limits) -> None:
    """Refuse a least sell rate that even the lowest allowed floor does not meet."""
    most = auctions.sell_rate(limits.lowest)
    if most < (limits.min_sell_rate or 0) - SELL_RATE_SLACK:
        cause = f"at --min-floor {limits.lowest:g}" if limits.lowest else "with no floor"
        options = "--min-sell-rate or --min-floor" if limits.lowest else "--min-sell-rate"
        raise InputError(
            "limits-conflict",
            f"--min-sell-rate {limits.min_sell_rate:g} cannot be met: even {cause}, only {most:.1%} of these "
            f"auctions sell. Lower {options}.",
        )
