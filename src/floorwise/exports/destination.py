"""A target as the destination of a table that is being learned."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace

from floorwise.core.errors import Notice
from floorwise.core.prices import PriceMenu
from floorwise.exports.target import Naming, Target
from floorwise.policy.destination import Destination, Room
from floorwise.policy.policy import Policy
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.read.log import AuctionLog, Input


@dataclass(frozen=True, kw_only=True)
class TargetDestination(Destination):
    """A table for this target keeps within its fields, its size and its precision."""

    target: Target

    @property
    def room(self) -> Room:
        return self.target.room

    @property
    def most_rules(self) -> int:
        return self.target.most_rules or super().most_rules

    @property
    def takes_bands(self) -> bool:
        return self.target.takes_bands

    def check_log(self, log: AuctionLog) -> None:
        super().check_log(log)
        self.target.check_unit(log.price_unit)

    def check_scale(self, scale: Scale | None) -> None:
        self.target.check_scale(scale)

    def check_table(self, fields: Sequence[str], rules: int) -> None:
        self.target.need_fields(fields, self.field_map, self.custom_fields)
        self.target.check_size(len(fields), rules)

    def check_bands(self, fields: Collection[str]) -> None:
        self.target.check_bands(fields)

    def visible(self, columns: list[str]) -> list[str]:
        seen = [name for name in columns if self.target.field_for(name, self.field_map, self.custom_fields)]
        if not seen:  # say why the first cannot be seen, which beats a table with no rules
            self.target.need_fields(columns, self.field_map, self.custom_fields)
        return seen

    def can_name(self, label: str) -> bool:
        return self.target.can_name(label)

    def menu(self, wanted: PriceMenu) -> PriceMenu:
        return self.target.menu(wanted, self.extras)

    def for_log(self, log: Input, wanted: PriceMenu) -> TargetDestination:
        return replace(self, extras=self.target.extras_for(log, wanted, self.extras))

    def text(self, tables: list[RuleTable], currency: str | None, price_unit: str | None) -> tuple[str, list[Notice]]:
        """Return the file that runs these tables, and lint's warnings."""
        return self.target.render(self.named(tables, currency, price_unit))

    def named(self, tables: list[RuleTable], currency: str | None, price_unit: str | None) -> RulesModel:
        """Return these tables as the target will be given them."""
        policy = Policy(method="rules", model=RulesModel(tables=tables, price_unit=price_unit, extras=self.extras))
        return self.target.named(policy, Naming(self.field_map, self.custom_fields, currency))
