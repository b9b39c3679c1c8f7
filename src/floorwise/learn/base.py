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
from threadpoolctl import ThreadpoolController

from floorwise.auction.curves import GainCurves
from floorwise.auction.pairs import checked_weights
from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import with_hidden_bids
from floorwise.core.arrays import Floats, mix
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

    Parameters
    ----------
    unsold_value : float
        What an item is worth to the seller if it does not sell.
    unsold_value_column : str
        The column of X that holds that worth for each item.
    min_sell_rate : float
        The share of all auctions that must sell.
    min_floor, max_floor : float
        The range that every floor lies in.
    half_life : str or timedelta
        The age, such as ``"7d"``, at which an auction counts half. Needs times.
    random_state : int
        Seeds the hash that holds auctions out. None means 0: a fit always repeats.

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
        auctions = from_arrays(table, y, sample_weight, floor, time, 0)
        policy = self.learn(Task(auctions, self.terms())).policy
        self.n_features_in_ = len(table.columns) if table.sparse is None else table.sparse.shape[1]
        self.__dict__.pop("feature_names_in_", None)
        if hasattr(X, "columns") and all(isinstance(name, str) for name in X.columns):
            self.feature_names_in_ = np.array(list(table.columns), dtype=object)
        top, second = split_bids(y)
        seen = Fingerprint.of(bid_hashes(top, second)[top > 0], bid_digest(top, second))
        first_time, last_time = period(auctions.time)
        self.policy_: Policy = policy.model_copy(
            update={
                "positions": list(table.columns) or None,
                "training": Training(auctions=len(top), first_time=first_time, last_time=last_time, fingerprint=seen),
            }
        )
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
        tags.target_tags.required = tags.target_tags.multi_output = tags.target_tags.positive_only = True
        tags.target_tags.single_output = False
        tags.input_tags.allow_nan = tags.input_tags.categorical = tags.input_tags.string = True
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

    # What the pipeline asks of an estimator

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
        auctions = self.weighed(auctions, seller.for_learner)
        # BLAS adds up in an order that depends on its threads, and these objectives amplify any difference.
        with ThreadpoolController().limit(limits=1, user_api="blas"):
            auctions = with_hidden_bids(auctions)
            _check_reachable(auctions, task.limits)
            solution = self._solve(replace(task, auctions=auctions))

        def as_policy(method: str, model: Model) -> Policy:
            return in_prices(
                Policy(method=method, model=model, seller=seller.for_learner), seller, self._rounding(task)
            )

        rivals = [as_policy(method, model) for method, model in solution.tried.items()]
        return Learned(as_policy(solution.method, solution.model), rivals)

    def weighed(self, auctions: TrainingSet, seller: Seller) -> TrainingSet:
        """Return the auctions with their age, their unsold worth and the seed worked in."""
        seed = self._seed()
        recency = self._recency(auctions)
        mean = (auctions.weight * recency(auctions)).mean()

        def weighed(part: TrainingSet) -> TrainingSet:
            weight = part.weight * recency(part) / mean
            return replace(part, weight=weight, unsold=seller.fallback.values(part.features), keys=mix(part.keys, seed))

        return replace(weighed(auctions), whole=auctions.whole and auctions.whole.then(weighed))

    def uses_features(self, auctions: TrainingSet) -> bool:
        """Return whether its floors for these auctions may depend on their features."""
        return True

    def names_features(self) -> bool:
        """Return whether its arguments name features, so that none may be screened out beforehand."""
        return False

    def yardstick(self) -> ReserveEstimator | None:
        """Return a freer method, whose result shows what this one's restrictions cost."""
        return None

    def off_the_ladder(self) -> ReserveEstimator | None:
        """Return the method as it was last fitted, but free to choose any prices, if it keeps to a ladder."""
        return None

    # What a method writes

    def _solve(self, task: Task) -> Solution:
        """Climb the gain curves of the task's auctions, within ``task.limits``."""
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
        if self.half_life is None:
            return lambda _: 1.0
        half = seconds(self.half_life, "--half-life")
        if auctions.time is None:
            raise InputError("missing-column", "--half-life needs each auction's time. Name it with --time.")
        now = auctions.time.max()
        return lambda part: np.exp2(-np.clip((now - part.time) / np.timedelta64(1, "s") / half, 0, 40))


def _check_reachable(auctions: TrainingSet, limits: Limits) -> None:
    most = auctions.sell_rate(limits.lowest)
    if most < (limits.min_sell_rate or 0) - 1e-12:
        cause = f"at --min-floor {limits.lowest:g}" if limits.lowest else "with no floor"
        raise InputError(
            "limits-conflict",
            f"--min-sell-rate {limits.min_sell_rate:g} cannot be met: even {cause}, only {most:.1%} of these "
            f"auctions sell. Lower --min-sell-rate{' or --min-floor' if limits.lowest else ''}.",
        )
