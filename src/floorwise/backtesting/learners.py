"""From the options of ``fit`` to an estimator, and the place where its floors are going."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from datetime import timedelta
from typing import Any, NamedTuple

from sklearn.base import clone

from floorwise.backtesting.matching import check_terms
from floorwise.backtesting.steps import tables_for
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import FieldMap, as_field_map, as_names
from floorwise.core.prices import PriceMenu
from floorwise.exports.destination import TargetDestination
from floorwise.exports.targets import target_named
from floorwise.learn.auto import AutoReserve
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.constant import ConstantReserve
from floorwise.learn.foreign import ForeignReserve
from floorwise.learn.forest.estimator import ForestReserve
from floorwise.learn.linear.estimator import LinearReserve
from floorwise.learn.linear.kernel import KernelReserve
from floorwise.learn.rules.estimator import RuleReserve
from floorwise.policy.destination import Destination
from floorwise.policy.policy import Policy, table_policy
from floorwise.policy.steps import plain_menu
from floorwise.read.log import AuctionLog, Input

METHODS: dict[str, type[ReserveEstimator]] = {
    "auto": AutoReserve,
    "constant": ConstantReserve,
    "linear": LinearReserve,
    "kernel": KernelReserve,
    "forest": ForestReserve,
    "rules": RuleReserve,
}


class TableOptions(NamedTuple):
    """The options of ``fit`` that concern a table of rules."""

    target: str | None
    fields: Sequence[str] | str | None
    max_rules: int | None
    max_change: float | None
    price_step: float | str | None
    price_ladder: Sequence[float] | None
    field_map: FieldMap
    custom_fields: Iterable[str] | str | None

    @property
    def arguments(self) -> dict[str, Any]:
        """Those that are given and are arguments of ``RuleReserve``."""
        names = ("fields", "max_rules", "max_change", "price_step", "price_ladder")
        return {name: getattr(self, name) for name in names if getattr(self, name) is not None}

    @property
    def menu(self) -> PriceMenu:
        """The prices that the user allows."""
        return plain_menu(self.price_step, self.price_ladder)

    def destination(self, log: Input, baseline: Policy | None) -> Destination:
        """Return where floors from this log are going."""
        field_map = as_field_map(self.field_map)
        custom_fields = as_names(self.custom_fields)
        extras = baseline.rules.extras if baseline and baseline.rules else {}
        target = target_named(self.target) if self.target else None
        if target and target.needs_table:
            wanted = PriceMenu() if isinstance(self.price_step, str) else self.menu
            return TargetDestination(field_map, custom_fields, extras, target=target).for_log(log, wanted)
        return Destination(field_map, custom_fields, extras)


class Learner(NamedTuple):
    """A fresh estimator with all its arguments set, and the place where its floors are going."""

    estimator: ReserveEstimator
    destination: Destination


def choose_learner(
    method: str | ReserveEstimator,
    table: TableOptions,
    log: AuctionLog,
    baseline: Policy | None,
    *,
    half_life: str | timedelta | None,
    seed: int,
) -> Learner:
    """Return the learner that the options ask for, or refuse them before any work is done."""
    if baseline:
        check_terms(baseline, log)
    destination = table.destination(log, baseline)
    arguments = table.arguments

    wants_rules = bool(arguments) or isinstance(destination, TargetDestination)
    estimator = _make_estimator("rules" if wants_rules and method == "auto" else method)
    if isinstance(estimator, RuleReserve):
        destination.check_log(log)
    elif wants_rules:
        raise InputError("bad-option", "--for, --fields and the other options of a table need --method rules.")

    if baseline and table.max_change is not None:
        if baseline.money_columns and (baseline.rules is None or baseline.rules.main.scale):
            raise InputError("bad-option", "--max-change needs today's floors as a table of rules. Give them so.")
        arguments["current"] = table_policy(tables_for(baseline, log, "--max-change").main)
    elif table.max_change is not None and estimator.get_params()["current"] is None:
        raise InputError("bad-option", "--max-change needs the current floors. Name them with --against.")
    if half_life is not None:
        arguments["half_life"] = half_life
    if estimator.random_state is None:
        arguments["random_state"] = seed
    return Learner(estimator.set_params(**arguments), destination)


def _make_estimator(method: str | ReserveEstimator) -> ReserveEstimator:
    if isinstance(method, ReserveEstimator):
        return clone(method)
    if not isinstance(method, str):
        return ForeignReserve(estimator=method)
    if method not in METHODS:
        raise InputError("bad-option", f"There is no method {method!r}. {suggestion(str(method), METHODS)}")
    return METHODS[method]()
