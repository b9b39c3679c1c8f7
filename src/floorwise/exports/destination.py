"""A target as the destination of a table that is being learned."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

from floorwise.core.errors import InputError, Notice
from floorwise.core.prices import PRICE_STEP, PriceMenu, round_down
from floorwise.exports.target import Naming, Target
from floorwise.policy.destination import Destination
from floorwise.policy.policy import Policy
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.read.log import AuctionLog


@dataclass(frozen=True, kw_only=True)
class TargetDestination(Destination):
    """A table for this target keeps within its fields, its size and its precision."""

    target: Target

    def check_log(self, log: AuctionLog) -> None:
        super().check_log(log)
        self.target.check_unit(log.price_unit)

    def check_table(self, fields: Sequence[str], rules: int) -> None:
        self.target.need_fields(fields, self.field_map, self.custom_fields)
        self.target.check_size(len(fields), rules)

    def visible(self, columns: list[str]) -> list[str]:
        seen = [name for name in columns if self.target.field_for(name, self.field_map, self.custom_fields)]
        if not seen:  # say why the first cannot be seen, which beats a table with no rules
            self.target.need_fields(columns, self.field_map, self.custom_fields)
        return seen

    def can_name(self, label: str) -> bool:
        return self.target.can_name(label)

    def menu(self, wanted: PriceMenu) -> PriceMenu:
        if not self.target.reads_cpm:
            return wanted
        if any(round_down(price) != price for price in (wanted.step or 0, *(wanted.ladder or ()))):
            raise InputError(
                "bad-option", f"{self.target.name} keeps four decimals. Give a coarser price step or ladder."
            )
        return wanted if wanted.step or wanted.ladder else PriceMenu(PRICE_STEP)

    def text(self, tables: list[RuleTable], currency: str | None, price_unit: str | None) -> tuple[str, list[Notice]]:
        """Return the file that runs these tables, and lint's warnings."""
        policy = Policy(method="rules", model=RulesModel(tables=tables, price_unit=price_unit, extras=self.extras))
        return self.target.render(self.target.named(policy, Naming(self.field_map, self.custom_fields, currency)))
