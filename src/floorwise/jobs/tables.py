"""Fitting a table of rules to a log: within a target's fields and limits, and on fields that describe a bid."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from floorwise.errors import InputError
from floorwise.learn.auctions import Auctions
from floorwise.learn.rules.estimator import CHOSEN_FIELDS, RuleReserve
from floorwise.learn.rules.fitting import choose_fields, field_columns
from floorwise.logs.log import AuctionLog
from floorwise.policies.policy import Policy, as_rules
from floorwise.policies.prices import PREBID_STEP, round_down
from floorwise.policies.rules import RulesModel
from floorwise.policies.table import fold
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

    def choose(self, learner: RuleReserve, auctions: Auctions) -> None:
        """Give the learner the best of the fields that the target can see, unless it has been told its fields."""
        if learner.fields is not None or self.target is None:
            return
        columns = field_columns(auctions)
        seen = [name for name in columns if self.target.field_for(name, self.field_map, self.custom_fields)]
        if columns and not seen:
            self.target.need_fields(columns, self.field_map, self.custom_fields)
        learner.fields = choose_fields(auctions, seen, CHOSEN_FIELDS, learner.request(auctions, learner.limits()))

    def labelled(self, policy: Policy) -> Policy:
        """Return a fitted table that remembers what its fields are called."""
        if not isinstance(policy.model, RulesModel):
            return policy
        names = {"field_map": self.field_map, "custom_fields": list(self.custom_fields)}
        return policy.model_copy(update={"model": policy.model.model_copy(update=names)})

    def with_bid_fields(self, auctions: Auctions, log: AuctionLog) -> Auctions:
        """Let rules name a bid's size and media type. An auction is learned under its top bid's."""
        columns = log.offers.top_columns(len(log)) if log.offers else {}
        wanted = {fold(name) for name in BID_FIELDS}
        own = {
            name: column
            for name, column in columns.items()
            if fold(self.field_map.get(name, name)) in wanted and log.audit.not_features.get(name) != "excluded"
        }
        return replace(auctions, features=auctions.features.with_columns(own))


def in_log_currency(policy: Policy, log: AuctionLog) -> Policy:
    """Return a table's floors in the log's currency."""
    rules = as_rules(policy, "--max-change")
    rate = 1.0 if rules.currency == log.currency else log.rates.get(rules.currency or "", 1.0)
    tables = [t.changed(floors=[rate * each for each in t.floors], default=rate * t.default) for t in rules.tables]
    return Policy(method="rules", model=RulesModel(tables=tables))
