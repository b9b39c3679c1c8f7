"""Fitting a table of rules to a log: within a target's fields and limits, and on fields that describe a bid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Any

from floorwise.auction.training import TrainingSet
from floorwise.core.columns import Categories, Column, fold
from floorwise.core.errors import InputError, Notice
from floorwise.core.names import as_names
from floorwise.core.prebid_fields import BID_FIELDS
from floorwise.core.prices import PRICE_STEP, round_down
from floorwise.evaluate.matching import check_terms
from floorwise.exports.target import Naming, Target
from floorwise.learn.rules.estimator import CHOSEN_FIELDS, RuleReserve
from floorwise.learn.rules.table import choose_fields, field_columns
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.read.log import AuctionLog


@dataclass(frozen=True)
class Destination:
    """Where a table is going, if that is known, and what its fields are called there."""

    target: Target | None = None
    field_map: dict[str, str] = field(default_factory=dict)
    custom_fields: Sequence[str] = ()
    extras: dict[str, Any] = field(default_factory=dict)  # of the floors file that this one replaces

    def check(self, learner: RuleReserve, log: AuctionLog) -> None:
        """Refuse what the target could not run, and keep the learner to its prices."""
        for column in self.field_map:
            if fold(column) not in map(fold, (*log.audit.features, *log.audit.not_features)):
                raise InputError("missing-column", f"--field-map names {column!r}, which {log.name} lacks.")
        if self.target is None:
            return
        fields = as_names(learner.fields)
        self.target.need_fields(fields, self.field_map, self.custom_fields)
        self.target.check_size(len(fields), learner.max_rules)
        self.target.check_unit(log.price_unit)
        if self.target.reads_cpm:
            if any(round_down(each) != each for each in (learner.price_step or 0, *(learner.price_ladder or ()))):
                raise InputError(
                    "bad-option", f"{self.target.name} keeps four decimals. Give a coarser price step or ladder."
                )
            learner.price_step = learner.price_step or (None if learner.price_ladder else PRICE_STEP)

    def learn(self, learner: RuleReserve, auctions: TrainingSet) -> Policy:
        """Fit a table that remembers what its fields are called. Untold, it takes the best that the target can see."""
        if self.target is not None:
            auctions = self._nameable(auctions)
            auctions = replace(auctions, whole=auctions.whole and auctions.whole.then(self._nameable))
        if learner.fields is None and self.target is not None:
            columns = field_columns(auctions)
            seen = [name for name in columns if self.target.field_for(name, self.field_map, self.custom_fields)]
            if columns and not seen:
                self.target.need_fields(columns, self.field_map, self.custom_fields)
            learner.fields = choose_fields(auctions, seen, CHOSEN_FIELDS, learner._request(auctions, learner._limits()))
        policy = learner._fit_auctions(auctions)
        names = {"field_map": self.field_map, "custom_fields": list(self.custom_fields), "extras": self.extras}
        return policy.model_copy(update={"model": policy.model.model_copy(update=names)})

    def text(self, tables: list[RuleTable], currency: str | None) -> tuple[str, list[Notice]]:
        """Return the file that runs these tables, and lint's warnings."""
        assert self.target is not None
        policy = Policy(method="rules", model=RulesModel(tables=tables, extras=self.extras))
        return self.target.render(self.target.named(policy, Naming(self.field_map, self.custom_fields, currency)))

    def _nameable(self, auctions: TrainingSet) -> TrainingSet:
        """Count as missing the labels that no rule for this target can name."""
        assert self.target is not None
        can_name = self.target.can_name
        columns: dict[str, Column] = {
            name: Categories.from_codes(column.codes, (each if can_name(each) else None for each in column.levels))
            for name, column in auctions.features.columns.items()
            if isinstance(column, Categories) and not all(map(can_name, column.levels))
        }
        return replace(auctions, features=auctions.features.with_columns(columns))

    def bid_columns(self, log: AuctionLog) -> list[str]:
        """Return the columns that describe a bid and that rules may name, such as its size."""
        wanted, left_out = {fold(name) for name in BID_FIELDS}, log.audit.not_features
        return [
            name
            for name in log.auctions.bids.columns
            if fold(self.field_map.get(name, name)) in wanted and left_out.get(name) != "excluded"
        ]


def tables_for(policy: Policy, log: AuctionLog, purpose: str) -> RulesModel:
    """Return a policy's tables, in the log's currency. ``purpose`` is what needs them."""
    rules = as_rules(policy, purpose)
    check_terms(policy, log)
    rate = 1.0 if rules.currency == log.currency else log.terms.rates.get(rules.currency or "", 1.0)
    tables = [t.changed(floors=[rate * each for each in t.floors], default=rate * t.default) for t in rules.tables]
    return rules.model_copy(update={"tables": tables, "currency": log.currency or rules.currency})
