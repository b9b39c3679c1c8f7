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
from floorwise.deploy.loading import PolicyLike, as_policy
from floorwise.deploy.targets import target_named
from floorwise.evidence.backtest import check_usable
from floorwise.evidence.breakdown import Method
from floorwise.evidence.explain import profile_of
from floorwise.evidence.matching import check_terms, training_record
from floorwise.evidence.result import Backtest
from floorwise.evidence.scoring import Setup, score
from floorwise.evidence.shocks import unseen_shock
from floorwise.evidence.verdict import MIN_AUCTIONS
from floorwise.infer.screening import telling_features
from floorwise.infer.training import (
    as_bid,
    as_valued,
    bidding_context,
    expects_adjusting,
    recovery_of,
    to_learn_from,
    with_bid_columns,
)
from floorwise.jobs.tables import Destination, tables_for
from floorwise.learn.auto import AutoReserve
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.constant import ConstantReserve, best_constant
from floorwise.learn.forest.estimator import ForestReserve
from floorwise.learn.linear.estimator import LinearReserve
from floorwise.learn.linear.kernel import KernelReserve
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.logs.log import AuctionLog
from floorwise.policies.limits import Limits
from floorwise.policies.policy import Policy, table_policy
from floorwise.policies.provenance import Advice
from floorwise.policies.rules import RulesModel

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
    target : {"prebid-js", "prebid-server", "csv", "sql"}, optional
        Learn rules within that target's fields and limits.
    fields, max_rules, max_change, price_step, price_ladder
        As in ``RuleReserve``, with ``against`` as the current table. Any of them turns ``auto`` into ``rules``.
    field_map, custom_fields
        As in ``export``. The model remembers them.
    """
    check_usable(log)
    place = Destination(target_named(target) if target else None, as_field_map(field_map), as_names(custom_fields))
    baseline = None if against is None else as_policy(against, place.field_map)
    if baseline:
        check_terms(baseline, log)
        place = replace(place, extras=baseline.model.extras) if isinstance(baseline.model, RulesModel) else place
    given = asdict(Limits(unsold_value, unsold_value_column, min_sell_rate, min_floor, max_floor))
    given |= {"half_life": half_life}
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

    return _fit(
        log, _Learning(learner, place, _learner("forest", given, seed), refit), baseline, held_out(log, holdout, seed)
    )


@dataclass(frozen=True)
class _Learning:
    """The learner, where its table would go, the forest that a table is measured against, and whether to refit."""

    learner: ReserveEstimator
    place: Destination
    forest: ReserveEstimator
    refit: bool

    @property
    def screens(self) -> bool:
        """Whether the learner may be kept from columns that say little. Fields that were named must stay."""
        return not (isinstance(self.learner, RuleReserve) and (self.learner.fields or self.learner.current))

    def on(self, log: AuctionLog) -> tuple[Policy, TrainingSet]:
        """Return the policy, and what it was learned from."""
        if not isinstance(self.learner, RuleReserve):
            auctions = to_learn_from(log, self.learner._limits())
            return self.learner._fit_auctions(auctions), auctions
        auctions = to_learn_from(log, self.learner._limits(), self.place.bid_columns(log))
        return self.place.learn(self.learner, auctions), auctions

    def rivals(self, auctions: TrainingSet, log: AuctionLog) -> list[Policy]:
        """Return the other models to compare with. A sample of the auctions will do for them."""
        if isinstance(self.learner, RuleReserve) and len(log) >= MIN_AUCTIONS:
            known = auctions.features.only(name for name in auctions.features.columns if name in log.columns.columns)
            return [self.forest._fit_auctions(replace(auctions, features=known, whole=None))]
        return self.learner._rivals() if isinstance(self.learner, AutoReserve) else []


def _fit(
    log: AuctionLog, learning: _Learning, baseline: Policy | None, is_held: Callable[[Auctions], Mask]
) -> FitResult:
    held = is_held(log.auctions)
    # One auction cannot be split. It is scored on itself, and the verdict is that the data is too little.
    train, test = (log.where(lambda part: ~is_held(part)), log.where(is_held)) if held.any() else (log, log)
    if learning.screens:
        features = telling_features(train)
        log, train, test = (replace(each, audit=replace(each.audit, features=features)) for each in (log, train, test))
    training = training_record(log if learning.refit else train, log)
    step("Learning floors")
    policy, auctions = learning.on(train)
    constant = best_constant(replace(auctions, whole=None), policy.limits)
    rivals = [as_policy(constant), *learning.rivals(auctions, train)]
    del auctions
    step("Scoring on the held-out auctions")
    scored, recovery = as_bid(test, policy.limits), None
    if log.need_mechanism().once_adjusted:
        context = bidding_context(log)
        recovery = recovery_of(test, context.take(held) if held.any() else context)
        scored = as_valued(test, policy.limits, recovery.values()) if expects_adjusting(log) else scored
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
    profile = profile_of(policy, with_bid_columns(scored, test.auctions.bids, learning.place.bid_columns(test)))
    if learning.refit:
        step("Fitting again on every auction")
        policy = learning.on(log)[0]
    advice = Advice.of(result.verdict, result.reason, result.lift, result.lift_interval, learning.refit)
    assert result._detail is not None
    return FitResult(
        policy.model_copy(update={"training": training, "advice": advice, "profile": profile}),
        result,
        result._detail.methods,
    )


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
