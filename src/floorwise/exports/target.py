"""A place where floors run. A new one subclasses ``Target``, writes ``render``, and is named in ``targets.py``.

An export calls ``named``, which turns a policy into tables that the target can read, and then ``render``. The other
methods say what the target can see and hold. Learners ask them too, so that a fitted table can always be exported.
"""

from __future__ import annotations

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, ClassVar

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.names import CodesIfWhole
from floorwise.core.prebid_fields import USUAL_FIELDS
from floorwise.core.prices import PRICE_STEP, PriceMenu, round_down
from floorwise.policy.destination import AMPLE_ROOM, Room
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Seller
from floorwise.read.options import PRICE_UNITS

if TYPE_CHECKING:
    from floorwise.read.log import AuctionLog, Input


@dataclass(frozen=True)
class Naming:
    """What a target calls each column, if not the same; fields that the user declared to it; and what prices are in."""

    field_map: Mapping[str, str] = field(default_factory=dict)
    custom_fields: Sequence[str] = ()
    currency: str | None = None
    price_unit: str | None = None


@dataclass(frozen=True)
class Target(ABC):
    """By default, a target takes a table of any size over any columns, with prices in any unit."""

    name: str
    #: Whether its prices are CPM in a stated currency, with at most four decimals.
    reads_cpm: ClassVar[bool] = False
    #: Whether it runs only tables of rules.
    needs_table: ClassVar[bool] = True
    #: Whether its rules can name bands of a number.
    takes_bands: ClassVar[bool] = False

    @abstractmethod
    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        """Return the text of the file that runs these tables, and any warnings."""

    def export(self, policy: Policy, naming: Naming) -> tuple[bytes, list[Notice]]:
        """Return the file that runs a policy, and any warnings."""
        text, notices = self.render(self.named(policy, naming))
        return text.encode(), notices

    def named(self, policy: Policy, naming: Naming) -> RulesModel:
        """Return a policy's tables with the names and the currency that they will be written with."""
        rules = as_rules(policy, f"An export for {self.name}")
        currency = agreed_currency(rules.currency, naming.currency)
        rules = _in_known_unit(rules, naming.price_unit)
        self.check_bands([field for table in rules.tables for field in table.bands])
        self._check_prices(rules, policy)

        # A model's own field map has Prebid's names, which are of no use to a CSV or a database.
        field_map = dict(rules.field_map) if self.reads_cpm else {}
        field_map.update(naming.field_map)
        custom = [*rules.custom_fields, *naming.custom_fields]
        return rules.model_copy(update={"currency": currency, "field_map": field_map, "custom_fields": custom})

    def _check_prices(self, rules: RulesModel, policy: Policy) -> None:
        """Refuse a policy's tables if the target would take their numbers for something else."""
        is_typed_in = policy.training is None and policy.rules is None  # one floor for all, in the target's own unit
        if not is_typed_in:
            self.check_unit(rules.price_unit)

        mechanism = policy.training.rules if self.reads_cpm and policy.training else None
        if mechanism and mechanism.capabilities.sells_clicks:
            raise InputError(
                "price-unit-mismatch",
                f"{self.name} reads floors as CPM, and these are for clicks on ad slots. Pass --for csv, sql or onnx.",
            )

        for table in rules.tables:
            self.check_scale(table.scale)

    def field_for(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> str | None:
        """Return what the target calls a column, or None if it cannot see it."""
        return next((field for mapped, field in field_map.items() if fold(mapped) == fold(column)), column)

    def need_fields(
        self, columns: Iterable[str], field_map: Mapping[str, str], custom: Collection[str] = ()
    ) -> list[str]:
        """Return what the target calls each column, or say how to mend the first that it cannot see."""
        named = []
        for column in columns:
            field = self.field_for(column, field_map, custom)
            if field is None:
                raise InputError("unknown-field", self.why_unseen(column, field_map.get(column, column)))
            if field in named:
                raise InputError("bad-option", f"Two columns stand for the field {field!r}. Check --field-map.")
            named.append(field)
        return named

    def why_unseen(self, column: str, field: str) -> str:
        """Say that the target has no such field, and what to do."""
        return f"{self.name} cannot see the field {field!r}. Fit without the column {column!r}."

    def is_standard(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> bool:
        """Return whether rules may name a column though nobody has asked for it by name, or looked at its values."""
        return fold(column) in map(fold, (*USUAL_FIELDS, *field_map, *custom))

    def codes(self, columns: Iterable[str]) -> list[str]:
        """Return the columns that rules are to name, for a log's reader. Where bands can be, decimals stay numbers."""
        return list(map(CodesIfWhole if self.takes_bands else str, columns))

    def can_name(self, label: str) -> bool:
        """Return whether a rule can safely name this value."""
        return True

    def extras_for(self, log: Input, menu: PriceMenu, extras: Mapping[str, Any]) -> dict[str, Any]:
        """Return the further keys of a file that is learned from this log, given those of the one that it replaces."""
        return dict(extras)

    def menu(self, wanted: PriceMenu, extras: Mapping[str, Any]) -> PriceMenu:
        """Return the prices to choose among, given those that the user asked for."""
        if not self.reads_cpm:
            return wanted
        if any(round_down(price) != price for price in (wanted.step or 0, *(wanted.ladder or ()))):
            raise InputError("bad-option", f"{self.name} keeps four decimals. Give a coarser price step or ladder.")
        return wanted if wanted.step or wanted.ladder else PriceMenu(PRICE_STEP)

    def within_minimums(self, rules: RulesModel, seller: Seller) -> list[RuleTable]:
        """Return tables that meet the seller's minimums as ones that still do once they are written for this target."""
        return rules.tables

    def check_fit(self, log: AuctionLog, extras: Mapping[str, Any]) -> Iterator[Notice]:
        """Yield a warning if what was set up for a file no longer suits this log."""
        yield from ()

    def instructions(self, rules: RulesModel) -> str | None:
        """Return, as Markdown, what a person must set up before the floors can run, if anything."""
        return None

    @property
    def room(self) -> Room:
        """How large a table may grow by default."""
        return AMPLE_ROOM

    @property
    def most_rules(self) -> int | None:
        """How many rules it takes, if it has a limit."""
        return None

    def check_size(self, fields: int, rules: int) -> None:
        """Refuse a table that the target would reject."""

    def check_bands(self, fields: Collection[str]) -> None:
        """Refuse a table that cuts these columns into bands, if the target matches only labels."""
        if fields and not self.takes_bands:
            raise InputError(
                "unknown-field",
                f"{self.name} matches only labels, and these floors or their limits cut {min(fields)!r} into bands. "
                f"Fit again with --for {self.name} and no table that has bands, or pass --for csv or sql.",
            )

    def check_scale(self, scale: Scale | None) -> None:
        """Refuse floors whose numbers are not the prices themselves, if the target reads them as such."""
        if self.reads_cpm and scale is not None:
            raise InputError(
                "not-plain-floors",
                f"{self.name} takes only plain floors, not ceilings, multiples, or floors that a column caps. "
                "Pass --for csv or sql.",
            )

    def check_unit(self, price_unit: str | None) -> None:
        """Refuse prices that the target would misread, or might."""
        if self.reads_cpm and price_unit is None:
            raise InputError(
                "missing-price-unit",
                f"{self.name} reads floors as CPM, and the unit of these prices is not known. Pass --price-unit cpm, "
                "micros, impression or impression-micros.",
            )
        if self.reads_cpm and price_unit == "item":
            raise InputError(
                "price-unit-mismatch", f"{self.name} reads floors as CPM, and these are per item. Pass --for csv."
            )

    def renamed(self, rules: RulesModel) -> list[RuleTable]:
        """Return the tables, each with a catch-all, under the target's names for their fields."""
        return [
            table.with_catch_all().changed(fields=self.need_fields(table.fields, rules.field_map))
            for table in rules.tables
        ]


def agreed_currency(known: str | None, stated: str | None) -> str | None:
    """Return the currency that floors are ``known`` or ``stated`` to be in. The two must not differ."""
    stated = stated and stated.upper()
    if known and stated and known != stated:
        raise InputError(
            "currency-mismatch", f"These floors are in {known}, not {stated}. Fit again with --rate to convert."
        )
    return known or stated


def agreed_unit(known: str | None, stated: str | None) -> str | None:
    """Return the price unit that floors are ``known`` or ``stated`` to be in. The two must not differ."""
    if stated is None:
        return known
    if stated not in PRICE_UNITS:
        raise InputError("bad-option", f"--price-unit is {stated!r}. {suggestion(stated, filter(None, PRICE_UNITS))}")
    if known not in (None, stated):
        raise InputError("price-unit-mismatch", f"These floors are known to be {known}. Leave out --price-unit.")
    return stated


def _in_known_unit(rules: RulesModel, stated: str | None) -> RulesModel:
    """Return tables whose numbers were in the ``stated`` unit, as CPM or per item."""
    if stated is None:
        return rules
    old_unit = agreed_unit(rules.price_unit, stated)
    unit, per_unit = PRICE_UNITS[old_unit]
    if per_unit != 1 and any(table.scale for table in rules.tables):
        raise InputError("bad-option", "Only plain floors can be converted. Fit again with that --price-unit.")
    tables = [table.with_prices_times(1 / per_unit) for table in rules.tables]
    return rules.model_copy(update={"tables": tables, "price_unit": unit})
