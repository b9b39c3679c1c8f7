"""Fitting a table of rules to a log: within a target's fields and limits, and on fields that describe a bid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, Notice
from floorwise.deploy.export import render, shippable
from floorwise.evidence.matching import check_terms
from floorwise.learn.arrays import Auctions
from floorwise.learn.rules.estimator import CHOSEN_FIELDS, RuleReserve
from floorwise.learn.rules.fitting import choose_fields, field_columns
from floorwise.logs.log import AuctionLog
from floorwise.policies.policy import Policy, as_rules
from floorwise.policies.prices import PREBID_STEP, round_down
from floorwise.policies.rules import RulesModel, RuleTable
from floorwise.policies.targets import BID_FIELDS, Target, as_names


@dataclass(frozen=True)
class Destination:
    """Where a table is going, if that is known, and what its fields are called there."""

    target: Target | None = None
    field_map: dict[str, str] = field(default_factory=dict)
    custom_fields: Sequence[str] = ()

    def check(self, learner: RuleReserve, log: AuctionLog) -> None:
        """Refuse what the target could not run, and keep the learner to its prices."""
        for column in self.field_map:
            if fold(column) not in map(fold, (*log.audit.features, *log.audit.not_features)):
                raise InputError("missing-column", f"--field-map names {column!r}, which {log.audit.files[0]} lacks.")
        if self.target is None:
            return
        fields = as_names(learner.fields)
        self.target.need_fields(fields, self.field_map, self.custom_fields)
        self.target.check_size(len(fields), learner.max_rules)
        if self.target.is_prebid:
            if log.price_unit == "item":
                raise InputError("price-unit-mismatch", "Prebid reads floors as CPM, and this log's are per item.")
            if any(round_down(each) != each for each in (learner.price_step or 0, *(learner.price_ladder or ()))):
                raise InputError("bad-option", "Prebid keeps four decimals. Give a coarser price step or ladder.")
            learner.price_step = learner.price_step or (None if learner.price_ladder else PREBID_STEP)

    def learn(self, learner: RuleReserve, auctions: Auctions, log: AuctionLog) -> Policy:
        """Fit a table that remembers what its fields are called. Untold, it takes the best that the target can see."""
        auctions = self.with_bid_fields(auctions, log)
        if learner.fields is None and self.target is not None:
            columns = field_columns(auctions)
            seen = [name for name in columns if self.target.field_for(name, self.field_map, self.custom_fields)]
            if columns and not seen:
                self.target.need_fields(columns, self.field_map, self.custom_fields)
            learner.fields = choose_fields(auctions, seen, CHOSEN_FIELDS, learner._request(auctions, learner._limits()))
        policy = learner._fit_auctions(auctions)
        names = {"field_map": self.field_map, "custom_fields": list(self.custom_fields)}
        return policy.model_copy(update={"model": policy.model.model_copy(update=names)})

    def text(self, tables: list[RuleTable], currency: str | None) -> tuple[str, list[Notice]]:
        """Return the file that runs these tables, and lint's warnings."""
        assert self.target is not None
        policy = Policy(method="rules", model=RulesModel(tables=tables))
        return render(shippable(policy, self.target, self.field_map, self.custom_fields, currency), self.target)

    def with_bid_fields(self, auctions: Auctions, log: AuctionLog) -> Auctions:
        """Let rules name a bid's size and media type. An auction is learned under its top bid's."""
        log = auctions.whole.sample if auctions.whole else log
        columns = log.offers.top_columns(len(log)) if log.offers else {}
        wanted = {fold(name) for name in BID_FIELDS}
        own = {
            name: column
            for name, column in columns.items()
            if fold(self.field_map.get(name, name)) in wanted and log.audit.not_features.get(name) != "excluded"
        }
        whole = auctions.whole
        if whole is not None and own:
            prepare = whole.prepare
            whole = replace(whole, prepare=lambda part: self.with_bid_fields(prepare(part), part))
        return replace(auctions, features=auctions.features.with_columns(own), whole=whole)


def tables_for(policy: Policy, log: AuctionLog, purpose: str) -> RulesModel:
    """Return a policy's tables, in the log's currency. ``purpose`` is what needs them."""
    rules = as_rules(policy, purpose)
    check_terms(policy, log)
    rate = 1.0 if rules.currency == log.currency else log.rates.get(rules.currency or "", 1.0)
    tables = [t.changed(floors=[rate * each for each in t.floors], default=rate * t.default) for t in rules.tables]
    return rules.model_copy(update={"tables": tables, "currency": log.currency or rules.currency})
