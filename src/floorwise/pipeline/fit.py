"""Fit and advise: hold auctions out, learn on the rest, and judge on those held out."""

from __future__ import annotations

from collections.abc import Callable, Iterable, Sequence
from dataclasses import asdict, dataclass, replace
from datetime import timedelta
from typing import Any

import numpy as np
from sklearn.base import clone

from floorwise.auction.auctions import Auctions
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Mask, uniform
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import FieldMap, as_field_map, as_names
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.progress import step
from floorwise.core.words import price
from floorwise.decide.verdict import MIN_AUCTIONS
from floorwise.evaluate.breakdown import Method
from floorwise.evaluate.evaluation import Setup, score
from floorwise.evaluate.explain import profile_of
from floorwise.evaluate.matching import check_terms, training_record
from floorwise.exports.destination import Destination, tables_for
from floorwise.exports.targets import target_named
from floorwise.learn.auto import AutoReserve
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.constant import ConstantReserve
from floorwise.learn.forest.estimator import ForestReserve
from floorwise.learn.learning import Learning
from floorwise.learn.linear.estimator import LinearReserve
from floorwise.learn.linear.kernel import KernelReserve
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.learn.screening import informative_features
from floorwise.learn.training import as_bid, as_valued, expects_adjusting, recovery_of, with_bid_columns
from floorwise.pipeline.backtest import check_usable
from floorwise.pipeline.results import Backtest
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.policy import Policy, table_policy
from floorwise.policy.provenance import Advice
from floorwise.policy.rules import RulesModel
from floorwise.policy.seller import Limits
from floorwise.pose.problem import posed
from floorwise.pose.rescaling import single_floor
from floorwise.read.log import AuctionLog
from floorwise.replay.shocks import unseen_shock

METHODS: dict[str, type[ReserveEstimator]] = {
    "auto": AutoReserve,
    "constant": ConstantReserve,
    "linear": LinearReserve,
    "kernel": KernelReserve,
    "forest": ForestReserve,
    "rules": RuleReserve,
}


@dataclass(frozen=True)
class FitResult:
    """A policy, and how it did on auctions that played no part in fitting or choosing it.

    Attributes
    ----------
    policy : Policy
    backtest : Backtest
    methods : list
        The ``method``, ``revenue`` and ``lift`` of the policy and its rivals on those auctions. A table's rival is
        the forest, which shows what the rule budget costs. At first price, these suppose that bidders adjust.
    """

    policy: Policy
    backtest: Backtest
    methods: list[Method]

    def to_dict(self) -> dict[str, Any]:
        """Return what ``fit --json`` prints."""
        training, advice = self.policy.training, self.policy.advice
        assert training is not None and advice is not None
        extra = {"method": self.policy.method, "train_auctions": training.auctions, "refit": advice.refit}
        return self.backtest.to_dict() | extra | {"methods": [*map(asdict, self.methods)]}

    def to_frame(self, table: str, library: str | None = None) -> Any:
        """Return ``methods``, or a table of the backtest, as a pandas or else Polars dataframe."""
        return (
            as_frame({table: self.methods}, table, library)
            if table == "methods"
            else self.backtest.to_frame(table, library)
        )

    def _repr_html_(self) -> str:
        methods = summary_html(
            "Revenue per auction, by method", {each.method: price(each.revenue) for each in self.methods}
        )
        return self.backtest._repr_html_() + methods + self.policy._repr_html_()


def fit(
    log: AuctionLog,
    method: str | ReserveEstimator = "auto",
    *,
    against: PolicyLike | None = None,
    holdout: float = 0.25,
    refit: bool = False,
    seed: int = 0,
    unsold_value: float | None = None,
    unsold_value_column: str | None = None,
    min_sell_rate: float | None = None,
    min_floor: float | None = None,
    max_floor: float | None = None,
    min_click_share: float | None = None,
    multiple_of: str | None = None,
    max_floor_column: str | None = None,
    commission: float | None = None,
    buyers_premium: float | None = None,
    listing_fee: float | None = None,
    relist: float | None = None,
    per_buyer: str | None = None,
    half_life: str | timedelta | None = None,
    target: str | None = None,
    fields: Sequence[str] | str | None = None,
    max_rules: int | None = None,
    max_change: float | None = None,
    price_step: float | None = None,
    price_ladder: Sequence[float] | None = None,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
) -> FitResult:
    """Learn floors from a log, and say whether to adopt them.

    Parameters
    ----------
    log : AuctionLog
    method : str or estimator
        ``auto``, ``constant``, ``linear``, ``kernel``, ``forest`` or ``rules``; or an estimator with arguments of
        your own.
    against : Policy, path of a model or floors file, or one floor for all; optional
        What runs today. The default is the logged floors if there are any, else no reserve.
    holdout : float
        The share of auctions kept for the verdict: the latest, or random ones if the log has no times.
    refit : bool
        Whether to fit again on every auction after scoring. The policy is then not the one that was scored.
    seed : int
    unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor, half_life
        The seller's limits, as in the estimators.
    min_click_share : float, optional
        In a position auction, the share of the clicks with no reserve that must remain.
    multiple_of, max_floor_column : str, optional
        A column, such as an estimate, that floors are multiples of; and a column that they may not exceed.
    commission, buyers_premium, listing_fee : float, optional
        The share of the price that the seller gives up, the share that it gets on top, and its fee for each auction.
    relist : float, optional
        What listing an unsold lot again is worth, as a share of the same listing today.
    per_buyer : {"lazy", "eager"}, optional
        Learn a reserve for each bidder, as the same option of ``read_log`` does.
    target : {"prebid-js", "prebid-server", "csv", "sql"}, optional
        Learn rules within that target's fields and limits.
    fields, max_rules, max_change, price_step, price_ladder
        As in ``RuleReserve``, with ``against`` as the current table. Any of them turns ``auto`` into ``rules``.
    field_map, custom_fields
        As in ``export``. The model remembers them.
    """
    check_usable(log)
    log = log.per_buyer(per_buyer)
    target = target if target and target_named(target).needs_table else None
    place = Destination(target_named(target) if target else None, as_field_map(field_map), as_names(custom_fields))
    baseline = None if against is None else as_policy(against, place.field_map)
    if baseline:
        check_terms(baseline, log)
        place = replace(place, extras=baseline.model.extras) if isinstance(baseline.model, RulesModel) else place
    given: dict[str, Any] = {"half_life": half_life}
    table: dict[str, Any] = {
        "fields": fields,
        "max_rules": max_rules,
        "max_change": max_change,
        "price_step": price_step,
    }
    table |= {
        "price_ladder": price_ladder,
        "current": table_policy(tables_for(baseline, log, "--max-change").main)
        if baseline and max_change is not None
        else None,
    }
    wants_rules = target is not None or any(value is not None for value in table.values())
    learner = _learner("rules" if wants_rules and method == "auto" else method, given, seed)
    if isinstance(learner, RuleReserve):
        learner.set_params(**{name: value for name, value in table.items() if value is not None})
        place.check(learner, log)
    elif wants_rules:
        raise InputError("bad-option", "--for, --fields and the other options of a table need --method rules.")

    limits = learner._limits().overridden_by(
        Limits(
            unsold_value=unsold_value,
            unsold_value_column=unsold_value_column,
            min_sell_rate=min_sell_rate,
            min_floor=min_floor,
            max_floor=max_floor,
            min_click_share=min_click_share,
            multiple_of=multiple_of,
            max_floor_column=max_floor_column,
            commission=commission,
            buyers_premium=buyers_premium,
            listing_fee=listing_fee,
            relist=relist,
        )
    )
    return _fit(
        log,
        Learning(learner, limits, place),
        _learner("forest", given, seed),
        baseline,
        held_out(log, holdout, seed),
        refit,
    )


def _fit(
    source: AuctionLog,
    learning: Learning,
    forest: ReserveEstimator,
    baseline: Policy | None,
    is_held: Callable[[Auctions], Mask],
    refit: bool,
) -> FitResult:
    held, learner = is_held(source.auctions), learning.learner

    def training_part(log: AuctionLog) -> AuctionLog:
        # One auction cannot be split. It is scored on itself, and the verdict is that the data is too little.
        return log.where(lambda part: ~is_held(part)) if held.any() else log

    log, limits = posed(source, learning.limits)
    learning, train, test = (
        replace(learning, limits=limits),
        training_part(log),
        log.where(is_held) if held.any() else log,
    )
    if not (isinstance(learner, RuleReserve) and (learner.fields or learner.current)):  # named fields must stay
        features = informative_features(train)
        log, train, test = (replace(each, audit=replace(each.audit, features=features)) for each in (log, train, test))
    training = training_record(source if refit else training_part(source) if source.is_tender else train, source)
    step("Learning floors")
    auctions = learning.auctions_of(train)
    policy, constant = learning.policy(train, auctions), single_floor(auctions, limits)
    rivals = [constant, *_rivals(learning, forest, auctions, train, policy)]
    del auctions
    step("Scoring on the held-out auctions")
    scored, recovery = as_bid(test, limits), None
    if log.need_mechanism().given_values:
        recovery = recovery_of(test, log, held if held.any() else slice(None))
        scored = as_valued(test, limits, recovery.values()) if expects_adjusting(log) else scored
    leak = log.audit.warning("possible-leak")
    setup = Setup(
        against=baseline,
        blocker=leak.code if leak else None,
        constant=constant,
        recovery=recovery,
        shock=unseen_shock(test.auctions, log.auctions),
        rivals=rivals,
    )
    result = score(policy, test, setup)
    by_bid = [name for name in policy.features if name in test.auctions.bids.described]
    profile = profile_of(policy, with_bid_columns(scored, test.auctions.bids, by_bid))
    if refit:
        step("Fitting again on every auction")
        policy = learning.policy(log, learning.auctions_of(log))
    advice = Advice.of(result.verdict, result.reason, result.lift, result.lift_interval, refit)
    assert result._detail is not None
    return FitResult(
        policy.model_copy(update={"training": training, "advice": advice, "profile": profile}),
        result,
        result._detail.methods,
    )


def _rivals(
    learning: Learning, forest: ReserveEstimator, auctions: TrainingSet, log: AuctionLog, chosen: Policy
) -> list[Policy]:
    """Return the other models to compare with. A table's is the forest, for which a sample of the auctions will do."""
    if isinstance(learning.learner, RuleReserve) and len(log) >= MIN_AUCTIONS:
        known = auctions.features.only(name for name in auctions.features.columns if name in log.columns.columns)
        return [replace(learning, learner=forest).common(replace(auctions, features=known, whole=None))]
    tried = getattr(learning.learner, "_tried", {})
    return [chosen.model_copy(update={"method": name, "model": model}) for name, model in tried.items()]


def held_out(log: AuctionLog, share: float, seed: int) -> Callable[[Auctions], Mask]:
    """Return what marks the latest auctions, never parting equal times; or a random share, if times do not differ."""
    if not 0 < share < 1:
        raise InputError("bad-option", f"--holdout is {share}. Give a fraction between 0 and 1, such as 0.25.")
    kept = min(max(round(len(log) * (1 - share)), 1), max(len(log) - 1, 1))
    if log.time is not None and log.time[0] != log.time[-1]:
        starts = np.flatnonzero(log.time[1:] != log.time[:-1]) + 1
        first = log.auctions.ticks[starts[np.argmin(np.abs(starts - kept))]]
        return lambda part: part.ticks >= first
    salt = seed << 32  # every other draw has a small purpose of its own, and none has 0
    last = np.partition(uniform(log.auctions.keys, salt), kept - 1)[kept - 1]
    return lambda part: uniform(part.keys, salt) > last


def _learner(method: str | ReserveEstimator, arguments: dict[str, Any], seed: int) -> ReserveEstimator:
    if isinstance(method, ReserveEstimator):
        learner = clone(method)
    elif method in METHODS:
        learner = METHODS[method]()
    else:
        raise InputError("bad-option", f"There is no method {method!r}. {suggestion(str(method), METHODS)}")
    arguments = arguments | {"random_state": seed if learner.random_state is None else None}
    return learner.set_params(**{name: value for name, value in arguments.items() if value is not None})
