"""Where a table of rules is going, as far as a learner must know."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.core.prebid_fields import BID_FIELDS
from floorwise.core.prices import PriceMenu
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.scale import Scale

if TYPE_CHECKING:
    from floorwise.read.log import AuctionLog, Input

_MOST_RULES = 5000


class Room(NamedTuple):
    """The most fields and rules that a table is given by default. The defaults are what every target takes."""

    fields: int = 3
    rules: int = 100


#: For a table that is looked up in a spreadsheet or a database. Five fields make 32 patterns of wildcards.
AMPLE_ROOM = Room(fields=5, rules=_MOST_RULES)


@dataclass(frozen=True)
class Destination:
    """Anywhere at all. ``exports.destination`` has the subclass for a target with fields and limits of its own.

    Attributes
    ----------
    field_map, custom_fields
        What each column is called there, if not the same, and the fields that the user has declared there.
    extras : dict
        The keys of the floors file that the table replaces, which floorwise does not manage.
    """

    field_map: dict[str, str] = field(default_factory=dict)
    custom_fields: Sequence[str] = ()
    extras: dict[str, Any] = field(default_factory=dict)

    @property
    def room(self) -> Room:
        """How large a table may grow there by default. One with no target may yet go to any."""
        return Room()

    @property
    def most_rules(self) -> int:
        """How many rules a table may have there, unless the user asks for more."""
        return _MOST_RULES

    @property
    def takes_bands(self) -> bool:
        """Whether to cut numbers into bands unasked. A table with no target may yet go to one that takes none."""
        return False

    def check_log(self, log: AuctionLog) -> None:
        """Refuse a log from which no table for this place can be learned."""
        known = set(map(fold, (*log.audit.features, *log.audit.not_features)))
        for column in self.field_map:
            if fold(column) not in known:
                raise InputError("missing-column", f"--field-map names {column!r}, which {log.name} lacks.")

    def check_scale(self, scale: Scale | None) -> None:
        """Refuse floors on this scale, if they could not run there."""

    def check_table(self, fields: Sequence[str], rules: int) -> None:
        """Refuse a table on these columns, or with this many rules, if it could not run there."""

    def check_bands(self, fields: Collection[str]) -> None:
        """Refuse a table that cuts these columns into bands, if it could not run there."""

    def visible(self, columns: list[str]) -> list[str]:
        """Return those of the columns that a rule can name there."""
        return columns

    def can_name(self, label: str) -> bool:
        """Return whether a rule can safely name this value."""
        return True

    def menu(self, wanted: PriceMenu) -> PriceMenu:
        """Return the prices to choose among, given those that the user asked for."""
        return wanted

    def for_log(self, log: Input, wanted: PriceMenu) -> Destination:
        """Return the place with whatever must first be chosen from the log, such as a ladder of prices."""
        return self

    def bid_columns(self, log: AuctionLog) -> list[str]:
        """Return the columns that describe a bid and that rules may name, such as its size."""
        wanted = set(map(fold, BID_FIELDS))
        return [
            name
            for name in log.auctions.bids.columns
            if fold(self.field_map.get(name, name)) in wanted and log.audit.not_features.get(name) != "excluded"
        ]

    def labelled(self, table: RuleTable) -> RulesModel:
        """Return a table as a model that remembers what its fields are called there."""
        return RulesModel(
            tables=[table], field_map=self.field_map, custom_fields=list(self.custom_fields), extras=self.extras
        )
