"""Floors as tables of rules with wildcards."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from typing import TYPE_CHECKING, Any, Literal, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from floorwise.auction.sides import Side
from floorwise.core.arrays import Floats, Ints, mix
from floorwise.core.columns import Categories, Table, look_up
from floorwise.core.errors import Notice
from floorwise.core.prices import at_rate
from floorwise.core.records import Price, Record, require
from floorwise.policy.features import Feature
from floorwise.policy.model import FloorModel
from floorwise.policy.scale import Scale
from floorwise.read.files import caps

if TYPE_CHECKING:
    from floorwise.policy.seller import Limits

WILDCARD = "*"
DEFAULT = "(default)"
Key = tuple[str, ...]


def precedence(wild: Sequence[bool]) -> tuple[int, tuple[bool, ...]]:
    """Sort rules so that the winner is first: the fewest wildcards, then exact in the leftmost differing field."""
    return sum(wild), tuple(wild)


def keys_of(columns: Sequence[Categories], rows: int) -> list[Key]:
    """Return the rule that names just each row's labels. A missing label becomes a wildcard."""
    texts = [np.array([*column.levels, WILDCARD], object)[column.codes] for column in columns]
    return list(zip(*texts, strict=True)) if texts else [()] * rows


def as_values(column: Categories) -> Categories:
    """Return a column as rules see it, in lower case. A value that could pass for a wildcard counts as missing."""
    return Categories.from_codes(
        column.codes,
        (level.lower() if WILDCARD not in level and level.isprintable() else None for level in column.levels),
    )


class RuleTable(Record):
    """Rules over some fields, and the share of traffic that runs on them.

    A key has a lower-case value or ``*`` for each field. ``default`` serves where no rule matches. With a ``scale``,
    the numbers in the table are turned into prices by it.
    """

    fields: list[str] = Field(max_length=caps.FIELDS)
    keys: list[Key] = Field(max_length=caps.RULES)
    floors: list[Price]
    default: Price = 0.0
    name: str = ""
    share: float = Field(default=1.0, ge=0, le=1)
    scale: Scale | None = None
    extras: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(len(set(self.keys)) == len(self.keys) == len(self.floors), "each rule needs its own key and a floor")
        require(all(len(key) == len(self.fields) for key in self.keys), "each key needs a value for each field")
        return self

    @classmethod
    def constant(cls, floor: float) -> RuleTable:
        """Return the table that gives every auction one floor."""
        return cls(fields=[], keys=[()], floors=[floor], default=floor)

    @cached_property
    def used(self) -> list[str]:
        """The fields in which some rule names a value. The others need no column."""
        return [field for at, field in enumerate(self.fields) if any(key[at] != WILDCARD for key in self.keys)]

    @property
    def names(self) -> list[str]:
        """What each rule is called, and then the default."""
        return [*("|".join(key) or WILDCARD for key in self.keys), DEFAULT]

    @cached_property
    def prices(self) -> Floats:
        """Each rule's floor, and then the default."""
        return np.array([*self.floors, self.default])

    @property
    def own_contexts(self) -> Table:
        """For each rule, the context with just the values that it names."""
        values = ([None if key[at] == WILDCARD else key[at] for key in self.keys] for at in range(len(self.fields)))
        return Table(len(self.keys), dict(zip(self.fields, map(Categories.from_values, values), strict=True)))

    def keys_over(self, fields: Sequence[str]) -> list[Key]:
        """Return the rules' keys over other fields, which include those that it uses."""
        named = (dict(zip(self.fields, key, strict=True)) for key in self.keys)
        return [tuple(values.get(field, WILDCARD) for field in fields) for values in named]

    def changed(self, **changes: Any) -> RuleTable:
        """Return a copy with these attributes changed."""
        return RuleTable(**{name: getattr(self, name) for name in RuleTable.model_fields} | changes)

    def with_prices_times(self, rate: float) -> RuleTable:
        """Return the same floors in another currency or unit. Multiples of a column stay as they are."""
        if rate == 1:
            return self
        table = self.changed(scale=self.scale and self.scale.with_prices_times(rate))
        if self.scale and self.scale.multiple_of:
            return table
        *floors, default = (at_rate(price, rate) for price in self.prices.tolist())
        return table.changed(floors=floors, default=default)

    def __eq__(self, other: object) -> bool:
        return isinstance(other, RuleTable) and self.model_dump() == other.model_dump()

    def ranked(self) -> list[tuple[Key, float]]:
        """Return the rules in the order in which they win."""
        rules = zip(self.keys, self.floors, strict=True)
        return sorted(rules, key=lambda rule: (precedence([part == WILDCARD for part in rule[0]]), rule[0]))

    def with_catch_all(self) -> RuleTable:
        """Return the same floors with an all-wildcard rule, which the default equals."""
        rules = dict(zip(self.keys, self.floors, strict=True))
        default = rules.setdefault((WILDCARD,) * len(self.fields), self.default)
        return self.changed(keys=list(rules), floors=list(rules.values()), default=default)

    @cached_property
    def _lookup(self) -> tuple[list[dict[str, int]], list[tuple[list[int], np.ndarray, Ints]]]:
        """Each field's codes; and, weakest pattern first, its exact fields, its keys' sorted hashes and its rules."""
        codes: list[dict[str, int]] = [{} for _ in self.fields]
        patterns: dict[tuple[bool, ...], list[int]] = {}
        coded = np.zeros((len(self.fields), len(self.keys)), np.uint64)
        for index, key in enumerate(self.keys):
            patterns.setdefault(tuple(part == WILDCARD for part in key), []).append(index)
            coded[:, index] = [known.setdefault(part, len(known) + 1) for known, part in zip(codes, key, strict=True)]
        lookups = []
        for wild in sorted(patterns, key=precedence, reverse=True):
            exact = [at for at, is_wild in enumerate(wild) if not is_wild]
            rules = np.array(patterns[wild])
            hashes = _hashes([coded[at, rules] for at in exact], len(rules))
            lookups.append((exact, np.sort(hashes), rules[np.argsort(hashes)]))
        return codes, lookups

    def match(self, table: Table) -> Ints:
        """Return each row's winning rule, or -1 for the default. A missing value matches only ``*``."""
        codes, lookups = self._lookup
        columns = {}
        for at in {at for exact, _, _ in lookups for at in exact}:
            column = table.categories(self.fields[at])
            columns[at] = np.array([*(look_up(codes[at], level.lower(), 0) for level in column.levels), 0], np.uint64)[
                column.codes
            ]
        winner = np.full(len(table), -1)
        for exact, known, rules in lookups:
            hashes = _hashes([columns[at] for at in exact], len(table))
            place = np.minimum(np.searchsorted(known, hashes), len(known) - 1)
            winner = np.where(known[place] == hashes, rules[place], winner)
        return winner

    def predict(self, table: Table) -> Floats:
        """Return each row's floor."""
        numbers = self.prices[self.match(table)]
        return numbers if self.scale is None else self.scale.prices(numbers, table)

    def within(self, floors: Floats, limits: Limits) -> Floats:
        """Bring this table's floors into the seller's range. A scale on columns has its own, which its caps outrank."""
        return floors if self.scale and self.scale.columns else limits.clip(floors)

    @property
    def side(self) -> Side:
        """Whose reserves its prices are."""
        return (self.scale or Scale()).side


def _hashes(columns: list[np.ndarray], length: int) -> np.ndarray:
    hashes = np.zeros(length, np.uint64)
    for column in columns:
        hashes = mix(hashes, column)
    return hashes


def contexts_between(first: RuleTable, second: RuleTable) -> Table:
    """Return a context for each way in which a rule of one table can meet a rule of the other.

    Wherever two rules win in any context at all, they both win in the one that has just the values that they name.
    So whatever holds between the two tables' floors on these rows holds everywhere.
    """
    fields = list(dict.fromkeys([*first.fields, *second.fields]))
    levels = [
        sorted({key[t.fields.index(f)] for t in (first, second) if f in t.fields for key in t.keys}) for f in fields
    ]

    def coded(table: RuleTable) -> Ints:
        codes = np.full((len(table.keys) + 1, len(fields)), -1)
        for at, field in enumerate(table.fields):
            index = fields.index(field)
            code = {value: number for number, value in enumerate(levels[index])} | {WILDCARD: -1}
            codes[:-1, index] = [code[key[at]] for key in table.keys]
        return codes

    theirs = coded(second)
    joined = np.concatenate(
        [np.maximum(own, theirs[((own == theirs) | (own < 0) | (theirs < 0)).all(axis=1)]) for own in coded(first)]
    ).astype(np.int32)
    return Table(len(joined), {field: Categories(joined[:, at], levels[at]) for at, field in enumerate(fields)})


class RulesModel(FloorModel):
    """One table, or several among which each auction draws one. What their shares leave runs with no floor.

    Attributes
    ----------
    currency, price_unit : str or None
        Those of a floors file. A fitted model's are in its training record.
    field_map : dict
        What a target calls each column, if not the same.
    custom_fields : list of str
        Fields that the user has declared to the target.
    notes : list of str
        What was passed over in reading a floors file.
    extras : dict
        Keys of a floors file that floorwise does not manage, and writes back as they were. A table has its own.
    """

    kind: Literal["rules"] = "rules"
    tables: list[RuleTable] = Field(min_length=1)
    currency: str | None = None
    price_unit: str | None = None
    field_map: dict[str, str] = Field(default_factory=dict)
    custom_fields: list[str] = Field(default_factory=list)
    notes: list[str] = Field(default_factory=list)
    extras: dict[str, JsonValue] = Field(default_factory=dict)

    @model_validator(mode="after")
    def _check(self) -> Self:
        require(sum(table.share for table in self.tables) <= 1 + 1e-9, "the shares add up to more than 1")
        return self

    @property
    def main(self) -> RuleTable:
        """The table with the most traffic, which is the one that prices a single row."""
        return max(self.tables, key=lambda table: table.share)

    @property
    def is_split(self) -> bool:
        """Whether the traffic is split among groups, or some is skipped."""
        return len(self.tables) > 1 or self.main.share < 1

    @property
    def features(self) -> list[Feature]:
        """What it reads."""
        names = dict.fromkeys(field for table in self.tables for field in table.used)
        numbers = dict.fromkeys(name for table in self.tables if table.scale for name in table.scale.columns)
        return [
            *(Feature(column=name, kind="category") for name in names),
            *(Feature(column=name, kind="number") for name in numbers),
        ]

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        return self.main.predict(table)

    def as_tables(self) -> RulesModel:
        return self

    def caveats(self) -> list[Notice]:
        notices = [Notice("floors-file", note) for note in self.notes]
        if self.is_split:
            message = f"These floors have several groups or a skip rate. The largest group ({self.main.name}) was used."
            notices.append(Notice("several-groups", message))
        return notices

    def on_columns(self, field_map: Mapping[str, str]) -> RulesModel:
        column_of = {field.casefold(): column for column, field in field_map.items()}
        tables = [t.changed(fields=[column_of.get(f.casefold(), f) for f in t.fields]) for t in self.tables]
        return self.model_copy(update={"tables": tables, "field_map": self.field_map | dict(field_map)})
