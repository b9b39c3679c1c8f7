"""Floors as tables of rules with wildcards.

A rule has a key, such as ``("news", "*")`` over the fields ``site`` and ``device``, and a floor. Of the rules that
match a row, the one with the fewest wildcards wins, as in Prebid. The *catch-all* is the rule with only wildcards.
A rule's *pattern* says which of its fields are wildcards. A row matches at most one rule of each pattern, so matching
takes one look-up for each pattern, however many rules there are.

In a field of numbers, rules may name bands. These do not overlap, so a row has one value in that field too.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from functools import cached_property
from itertools import islice, product
from typing import TYPE_CHECKING, Any, Literal, NamedTuple, Self

import numpy as np
from pydantic import Field, JsonValue, model_validator

from floorwise.auction.sides import Side
from floorwise.core.arrays import Floats, Ints, Keys, mix
from floorwise.core.columns import Categories, Column, Table, fold, look_up
from floorwise.core.errors import InputError, Notice
from floorwise.core.prices import at_rate
from floorwise.core.records import Price, Record, require
from floorwise.policy.bands import Bands
from floorwise.policy.features import Feature
from floorwise.policy.model import FloorModel
from floorwise.policy.scale import Scale
from floorwise.read.files import caps

if TYPE_CHECKING:
    from floorwise.policy.seller import Limits

WILDCARD = "*"
DEFAULT = "(default)"
#: Shares that add up to 1 may pass it by this much, through rounding.
SHARE_TOLERANCE = 1e-9
Key = tuple[str, ...]


def precedence(wild: Sequence[bool]) -> tuple[int, tuple[bool, ...]]:
    """Return the sort key that puts the winner first: fewest wildcards, then exact in the leftmost differing field."""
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


class _PatternIndex(NamedTuple):
    """The rules of one pattern: the fields in which they name a value, their keys' sorted hashes, and their places."""

    exact_fields: list[int]
    hashes: Keys
    rules: Ints


class RuleTable(Record):
    """Rules over some fields, and the share of traffic that runs on them.

    A key has a lower-case value, the label of a band or ``*`` for each field. ``default`` serves where no rule matches.
    With a ``scale``, the numbers in the table are turned into prices by it.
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
        for field, bands in self.bands.items():
            require(self.values_in(field) <= bands.by_label.keys(), f"the bands of {field!r} overlap")
        return self

    @classmethod
    def constant(cls, floor: float) -> RuleTable:
        """Return the table that gives every auction one floor."""
        return cls(fields=[], keys=[()], floors=[floor], default=floor)

    @cached_property
    def used(self) -> list[str]:
        """The fields in which some rule names a value. The others need no column."""
        return [field for at, field in enumerate(self.fields) if any(key[at] != WILDCARD for key in self.keys)]

    def values_in(self, field: str) -> set[str]:
        """Return the values that rules name in a field. There are none in a field that the table lacks."""
        if field not in self.fields:
            return set()
        at = self.fields.index(field)
        return {key[at] for key in self.keys} - {WILDCARD}

    @cached_property
    def bands(self) -> dict[str, Bands]:
        """The bands of each field in which rules name bands and nothing else."""
        found = {field: Bands.named_by(self.values_in(field)) for field in self.fields}
        return {field: bands for field, bands in found.items() if bands}

    @property
    def labelled_fields(self) -> list[str]:
        """The fields in which rules name labels, and not bands."""
        return [field for field in self.used if field not in self.bands]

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
        """A row for each rule, which has just the values that the rule names."""
        columns: dict[str, Column] = {}
        for at, field in enumerate(self.fields):
            columns[field] = Categories.from_values([None if key[at] == WILDCARD else key[at] for key in self.keys])
        return Table(len(self.keys), columns)

    def keys_over(self, fields: Sequence[str]) -> list[Key]:
        """Return the rules' keys over other fields, which include those that it uses."""
        named = (dict(zip(self.fields, key, strict=True)) for key in self.keys)
        return [tuple(values.get(field, WILDCARD) for field in fields) for values in named]

    def changed(self, **changes: Any) -> RuleTable:
        """Return a copy with these attributes changed."""
        return RuleTable(**{name: getattr(self, name) for name in RuleTable.model_fields} | changes)

    def with_prices(self, prices: Sequence[float]) -> RuleTable:
        """Return a copy with other ``prices``: each rule's floor, and then the default."""
        return self.changed(floors=list(prices[:-1]), default=prices[-1])

    def with_prices_times(self, rate: float) -> RuleTable:
        """Return the same floors in another currency or unit. Multiples stay as they are, and bands of money move."""
        if rate == 1:
            return self
        table = self.changed(scale=self.scale and self.scale.with_prices_times(rate))
        money = set(map(fold, self.scale.columns if self.scale else ()))
        for field, bands in self.bands.items():
            if fold(field) in money:
                table = table._relabelled(field, {old: band.times(rate).label for old, band in bands.by_label.items()})
        if self.scale and self.scale.multiple_of:
            return table
        return table.with_prices([at_rate(price, rate) for price in self.prices.tolist()])

    def _relabelled(self, field: str, labels: Mapping[str, str]) -> RuleTable:
        at = self.fields.index(field)
        return self.changed(keys=[(*key[:at], labels.get(key[at], key[at]), *key[at + 1 :]) for key in self.keys])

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
    def _index(self) -> tuple[list[dict[str, int]], list[_PatternIndex]]:
        """Each field's code for each value, from 1 up; and an index of each pattern, the weakest first."""
        codes: list[dict[str, int]] = [{} for _ in self.fields]
        coded_keys = np.zeros((len(self.fields), len(self.keys)), np.uint64)
        rules_by_pattern: dict[tuple[bool, ...], list[int]] = {}
        for rule, key in enumerate(self.keys):
            pattern = tuple(part == WILDCARD for part in key)
            rules_by_pattern.setdefault(pattern, []).append(rule)
            coded_keys[:, rule] = [
                known.setdefault(part, len(known) + 1) for known, part in zip(codes, key, strict=True)
            ]

        indexes = []
        for pattern in sorted(rules_by_pattern, key=precedence, reverse=True):
            exact_fields = [at for at, is_wild in enumerate(pattern) if not is_wild]
            rules = np.array(rules_by_pattern[pattern])
            hashes = _hash_rows([coded_keys[at, rules] for at in exact_fields], len(rules))
            order = np.argsort(hashes)
            indexes.append(_PatternIndex(exact_fields, hashes[order], rules[order]))
        return codes, indexes

    def _labels(self, table: Table, field: str) -> Categories:
        """Return each row's value in a field: its band, if the rules name bands, and otherwise its label."""
        return self.bands[field].cut(table, field) if field in self.bands else table.categories(field)

    def match(self, table: Table) -> Ints:
        """Return each row's winning rule, or -1 for the default. A missing value matches only ``*``."""
        codes, indexes = self._index
        coded_rows = {}
        for at in {at for index in indexes for at in index.exact_fields}:
            column = self._labels(table, self.fields[at])
            # The code 0 matches no rule. It stands for a value that no rule names and, at the end, for a missing one.
            level_codes = [look_up(codes[at], level.lower(), 0) for level in column.levels]
            coded_rows[at] = np.array([*level_codes, 0], np.uint64)[column.codes]

        winner = np.full(len(table), -1)
        for index in indexes:  # a stronger pattern comes later, and overwrites
            hashes = _hash_rows([coded_rows[at] for at in index.exact_fields], len(table))
            place = np.minimum(np.searchsorted(index.hashes, hashes), len(index.hashes) - 1)
            winner = np.where(index.hashes[place] == hashes, index.rules[place], winner)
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


def _hash_rows(columns: list[Keys], length: int) -> Keys:
    hashes = np.zeros(length, np.uint64)
    for column in columns:
        hashes = mix(hashes, column)
    return hashes


def on_same_bands(*tables: RuleTable) -> list[RuleTable]:
    """Return the same floors with each band split at all the tables' edges, so that their keys can be compared."""
    edges: dict[str, list[float]] = {}
    for table in tables:
        for field, bands in table.bands.items():
            edges.setdefault(fold(field), []).extend(bands.edges)
    shared = {name: Bands.at(own) for name, own in edges.items()}
    return [_split_bands(table, shared) for table in tables] if shared else list(tables)


def _split_bands(table: RuleTable, finer: Mapping[str, Bands]) -> RuleTable:
    """Replace each rule by one for each of the finer bands within its own. ``finer`` has folded names."""
    parts: dict[tuple[str, str], list[str]] = {}
    for field in table.used:
        if fold(field) not in finer:
            continue
        if field not in table.bands:
            raise InputError(
                "bad-floors",
                f"One table cuts {field!r} into bands, and another names single values of it. Write bands, such as "
                "1 <= x < 2, in both.",
            )
        for label, band in table.bands[field].by_label.items():
            parts[field, label] = finer[fold(field)].within(band)

    rules: dict[Key, float] = {}
    for key, floor in zip(table.keys, table.floors, strict=True):
        values = (parts.get((field, value), [value]) for field, value in zip(table.fields, key, strict=True))
        rules |= dict.fromkeys(islice(product(*values), caps.RULES + 1), floor)
        if len(rules) > caps.RULES:
            raise InputError(
                "too-large", f"These tables' bands cut each other into over {caps.RULES:,} rules. Give them like edges."
            )
    return table.changed(keys=list(rules), floors=list(rules.values()))


def contexts_between(first: RuleTable, second: RuleTable) -> Table:
    """Return a context for each way in which a rule of one table can meet a rule of the other.

    Wherever two rules win in any context at all, they both win in the one that has just the values that they name.
    So whatever holds between the two tables' floors on these rows holds everywhere.
    """
    first, second = on_same_bands(first, second)
    fields = list(dict.fromkeys([*first.fields, *second.fields]))
    levels = [sorted(first.values_in(field) | second.values_in(field)) for field in fields]

    def encode(table: RuleTable) -> Ints:
        """Return a row of codes for each rule, with -1 for a wildcard. A last row of wildcards is the default."""
        codes = np.full((len(table.keys) + 1, len(fields)), -1)
        for at, field in enumerate(table.fields):
            index = fields.index(field)
            code_of = {value: code for code, value in enumerate(levels[index])} | {WILDCARD: -1}
            codes[:-1, index] = [code_of[key[at]] for key in table.keys]
        return codes

    others = encode(second)
    overlaps = []
    for rule in encode(first):
        can_meet = ((rule == others) | (rule < 0) | (others < 0)).all(axis=1)
        overlaps.append(np.maximum(rule, others[can_meet]))  # a named value takes the place of a wildcard
    contexts = np.concatenate(overlaps).astype(np.int32)
    return Table(len(contexts), {field: Categories(contexts[:, at], levels[at]) for at, field in enumerate(fields)})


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
        require(sum(table.share for table in self.tables) <= 1 + SHARE_TOLERANCE, "the shares add up to more than 1")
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
        names = dict.fromkeys(field for table in self.tables for field in table.labelled_fields)
        numbers = dict.fromkeys(field for table in self.tables for field in table.bands)
        numbers |= dict.fromkeys(name for table in self.tables if table.scale for name in table.scale.columns)
        return [
            *(Feature(column=name, kind="category") for name in names),
            *(Feature(column=name, kind="number") for name in numbers),
        ]

    def floors(self, table: Table, unsold: Floats, limits: Limits) -> Floats:
        """Return each row's floor."""
        return self.main.predict(table)

    def eased(self, easing: float) -> Self:
        tables = [table.with_prices(((1 - easing) * table.prices).tolist()) for table in self.tables]
        return self.model_copy(update={"tables": tables})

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
        tables = [
            table.changed(fields=[column_of.get(field.casefold(), field) for field in table.fields])
            for table in self.tables
        ]
        return self.model_copy(update={"tables": tables, "field_map": self.field_map | dict(field_map)})
