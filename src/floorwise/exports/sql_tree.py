"""A table of rules as one tree of SQL, which sqlglot then writes in each dialect.

What sqlglot cannot know is how an engine turns a cell into text. ``_Engine`` holds that.
"""

from __future__ import annotations

import math
import re
import sys
from collections.abc import Callable, Collection, Iterator
from itertools import groupby, product

from sqlglot import exp

from floorwise.core.words import plain_number
from floorwise.exports.spellings import scientific, spellings
from floorwise.policy.bands import Band
from floorwise.policy.rules import WILDCARD, RuleTable
from floorwise.policy.scale import FLOAT_ERROR, MILLIONTHS, Scale
from floorwise.policy.steps import SLACK, Steps

Node = exp.Expression
_SPACES = " \t\n\r\u00a0"
_NUMBER = re.compile(r"-?(0|[1-9]\d*)(\.\d*[1-9])?")
#: How SQLite and MySQL write booleans.
_AS_DIGITS = {"true": "1", "false": "0"}


def write_sql(table: RuleTable, dialect: str | None, join: str | None) -> str:
    """Return an expression for each row's price, or with ``join``, a query that prices the rows of that table."""
    engine = _ENGINES.get(dialect, _Engine)()
    tree = _expression(table, engine) if join is None else _query(table, engine, join)
    return tree.sql(dialect, copy=False, pretty=True, max_text_width=160)


class _Engine:
    """An engine that writes numbers and booleans as floorwise does, apart from the zeros that end a decimal."""

    def name(self, text: str) -> Node:
        return exp.to_identifier(text, quoted=True)

    def literal(self, text: str) -> Node:
        return exp.Literal.string(text)

    def text(self, column: Node) -> Node:
        """Return a cell as text, trimmed and in lower case."""
        return exp.Lower(this=exp.Trim(this=exp.cast(column, "text"), expression=self.literal(_SPACES)))

    def number(self, column: Node) -> Node:
        """Return a cell as a double."""
        return exp.cast(column, "double")

    def exact(self, text: Node) -> Node:
        """Return text that equals only the very same text."""
        return text

    def spellings(self, label: str, others: Collection[str]) -> list[str]:
        """Return what ``text`` may make of a cell with this label."""
        return spellings(label, others)


class _Standard(_Engine):
    """No engine in particular, for a user who names no dialect."""

    def literal(self, text: str) -> Node:
        """A backslash is spelled out, since some engines take it for an escape."""
        first, *rest = map(exp.Literal.string, text.split("\\"))
        joined: Node = first
        for part in rest:
            backslash = exp.Anonymous(this="CHR", expressions=[exp.convert(ord("\\"))])
            joined = exp.DPipe(this=exp.DPipe(this=joined, expression=backslash), expression=part)
        return joined

    def text(self, column: Node) -> Node:
        return exp.Lower(this=exp.Trim(this=exp.cast(column, "varchar")))


class _Postgres(_Engine):
    def spellings(self, label: str, others: Collection[str]) -> list[str]:
        return spellings(label, others, lowers_only_ascii=True)  # as it does under the C locale


class _Sqlite(_Engine):
    def name(self, text: str) -> Node:
        """In double quotes, the name of a missing column would pass for text."""
        return exp.var(super().name(text).sql("mysql"))

    def number(self, column: Node) -> Node:
        """It imports an empty cell as empty text, which would be cast to 0."""
        return super().number(exp.Nullif(this=column, expression=self.literal("")))

    def spellings(self, label: str, others: Collection[str]) -> list[str]:
        return [*spellings(label, others, lowers_only_ascii=True), *{_AS_DIGITS.get(label, label)} - {*others}]


class _MySql(_Engine):
    """Text is compared as the bytes of UTF-8, whatever the collation and the connection's character set."""

    def literal(self, text: str) -> Node:
        return super().literal(text) if text.isascii() else exp.HexString(this=text.encode().hex())

    def text(self, column: Node) -> Node:
        text = exp.Cast(this=column, to=exp.DataType(this=exp.DataType.Type.CHARACTER_SET, kind=exp.var("utf8mb4")))
        spaces = self.literal("^[[:space:]]+|[[:space:]]+$")
        return exp.Lower(this=exp.RegexpReplace(this=text, expression=spaces, replacement=self.literal("")))

    def exact(self, text: Node) -> Node:
        return exp.cast(text, "binary")

    def spellings(self, label: str, others: Collection[str]) -> list[str]:
        return [*spellings(label, others), *{_AS_DIGITS.get(label, label)} - {*others}]


class _Trino(_Engine):
    def spellings(self, label: str, others: Collection[str]) -> list[str]:
        """It writes the double 7 as 7.0E0."""
        doubles = {scientific(float(label))} if _NUMBER.fullmatch(label) else set()
        return list(dict.fromkeys([*spellings(label, others), *doubles - {*others}]))


class _Snowflake(_Engine):
    def name(self, text: str) -> Node:
        """It stores a name that was created without quotes in capitals, and matches a quoted one exactly.

        So a name that needs no quotes is written in capitals, unless the user has put it in quotes.
        """
        if own_case := re.fullmatch(r'"([^"]+)"', text):
            return super().name(own_case[1])
        needs_no_quotes = re.fullmatch(r"[A-Za-z_][A-Za-z0-9_$]*", text)
        return super().name(text.upper() if needs_no_quotes else text)


_ENGINES = {
    None: _Standard,
    "postgres": _Postgres,
    "sqlite": _Sqlite,
    "mysql": _MySql,
    "trino": _Trino,
    "snowflake": _Snowflake,
}


def _label(table: RuleTable, at: int, column: Node, engine: _Engine) -> Node:
    """Return a field's cell as rules see it. Where they name numbers, a decimal such as 7.50 loses its last zeros."""
    labels = table.values_in(table.fields[at])
    if bands := table.bands.get(table.fields[at]):
        named = {label: band for label, band in bands.by_label.items() if label in labels}
        cases = [
            exp.If(this=_is_in(named[label], engine.number(column)), true=engine.literal(label)) for label in named
        ]
        return engine.exact(exp.Case(ifs=cases))

    text = engine.text(column)
    names_numbers = any(map(_NUMBER.fullmatch, labels))
    names_trailing_zeros = any("." in label and label[-1] in "0." for label in labels)
    if names_numbers and not names_trailing_zeros:
        is_decimal = exp.and_(text.like("%.%"), text.like("%e%").not_())
        short = text
        for end in "0.":
            short = exp.Trim(this=short.copy(), expression=engine.literal(end), position="TRAILING")
        text = exp.case().when(is_decimal, short).else_(text)
    return engine.exact(text)


def _is_in(band: Band, number: Node) -> Node:
    """Return whether a number lies in a band. NaN and infinity lie in none, so both ends are always tested."""
    largest = exp.Literal.number(repr(sys.float_info.max))
    from_low = number >= (-largest if math.isinf(band.low) else _edge(band.low))
    to_high = number <= largest if math.isinf(band.high) else number < _edge(band.high)
    return exp.And(this=from_low, expression=to_high)


def _edge(value: float) -> Node:
    """A long decimal gets an exponent. Without one, an engine may read it as another double than Python does."""
    return _number(value) if len(plain_number(value)) <= sys.float_info.dig else exp.Literal.number(f"{value:.16e}")


def _number(value: float) -> Node:
    return exp.Literal.number(plain_number(value))


def _spell_rules(table: RuleTable, engine: _Engine) -> Iterator[tuple[dict[int, list[str]], float]]:
    """Yield each rule but the catch-all, strongest first: the texts that match in each field, and its price."""
    labels = [{key[at] for key in table.keys} for at in range(len(table.fields))]

    def texts(at: int, label: str) -> list[str]:
        return [label] if table.fields[at] in table.bands else engine.spellings(label, labels[at])

    for key, floor in table.ranked()[:-1]:
        yield {at: texts(at, part) for at, part in enumerate(key) if part != WILDCARD}, floor


def _expression(table: RuleTable, engine: _Engine) -> Node:
    """Return a CASE that tries the rules in the order in which they win."""

    def column(name: str) -> Node:
        return exp.Column(this=engine.name(name))

    labels = [_label(table, at, column(name), engine) for at, name in enumerate(table.fields)]

    def matches(at: int, texts: list[str]) -> Node:
        field = table.fields[at]
        if field in table.bands:
            return _is_in(table.bands[field].by_label[texts[0]], engine.number(column(field)))
        return exp.In(this=labels[at].copy(), expressions=[*map(engine.literal, texts)])

    cases = []
    for parts, floor in _spell_rules(table, engine):
        tests = (matches(at, texts) for at, texts in parts.items())
        cases.append(exp.If(this=exp.and_(*tests, copy=False), true=_number(floor)))
    number = exp.Case(ifs=cases, default=_number(table.default)) if cases else _number(table.default)
    return _apply_scale(exp.cast(number, "double", copy=False), table.scale, column)


def _query(table: RuleTable, engine: _Engine, source: str) -> Node:
    """Join the rules of each pattern of wildcards in turn, and take the first price found."""

    def column(name: str) -> Node:
        return exp.Column(this=engine.name(name), table=exp.to_identifier("priced"))

    # The source is "table", "db.table" or "catalog.db.table".
    innermost_first = [engine.name(part) for part in reversed(source.split(".", 2))]
    qualified = dict(zip(("this", "db", "catalog"), innermost_first, strict=False))
    priced = exp.Table(**qualified, alias=exp.TableAlias(this=exp.to_identifier("priced")))
    query = exp.select("priced.*").from_(priced)

    prices = []
    for index, (exact, rules) in enumerate(groupby(_spell_rules(table, engine), lambda rule: list(rule[0]))):
        name = f"rules{index}"
        floors = {keys: floor for parts, floor in rules for keys in product(*parts.values())}
        rows = [(*map(engine.literal, keys), _number(floor)) for keys, floor in floors.items()]
        names = [*(f"key{at}" for at in exact), "price"]
        values = exp.select("*").from_(exp.values(rows, "rules", names), copy=False)
        alias = exp.TableAlias(this=exp.to_identifier(name), columns=[*map(exp.to_identifier, names)])
        query.with_(alias, values, copy=False)

        tests = (exp.column(f"key{at}", name).eq(_label(table, at, column(table.fields[at]), engine)) for at in exact)
        query.join(name, on=exp.and_(*tests), join_type="left", copy=False)
        prices.append(exp.column("price", name))
    number = exp.Coalesce(this=exp.null(), expressions=[*prices, _number(table.default)])
    return query.select(
        exp.alias_(_apply_scale(exp.cast(number, "double"), table.scale, column), "reserve"), copy=False
    )


def _apply_scale(price: Node, scale: Scale | None, column: Callable[[str], Node]) -> Node:
    """Apply a scale. LEAST and GREATEST are avoided, since engines disagree on what they make of NULL."""
    if scale is None:
        return price
    if scale.multiple_of is not None:
        price = price * exp.case().when(column(scale.multiple_of) > 0, column(scale.multiple_of)).else_("0")
        price = price if scale.steps else _without_float_error(price)
    if math.isinf(scale.side.no_reserve):
        price = _round_to_steps(price, scale.steps, is_upwards=True)
        price = exp.Nullif(this=price, expression=_number(0))
    if scale.lowest:
        price = exp.case().when(price < _number(scale.lowest), _number(scale.lowest)).else_(price)

    caps = [] if scale.highest is None else [_number(scale.highest)]
    caps += [exp.case().when(column(name) < 0, "0").else_(column(name)) for name in scale.capped_by]
    for cap in caps:
        price = exp.case().when(exp.or_(price <= cap, cap.is_(exp.null())), price).else_(cap)
    return _round_to_steps(price, scale.steps, is_upwards=False)


def _without_float_error(product: Node) -> Node:
    """Clean a product as ``Scale`` does."""
    clean = exp.Floor(this=product * _number(MILLIONTHS) + _number(0.5)) / _number(MILLIONTHS)
    return exp.case().when(exp.Abs(this=clean - product) <= product * _number(FLOAT_ERROR), clean).else_(product)


def _round_to_steps(price: Node, text: str | None, is_upwards: bool) -> Node:
    """Round as ``Steps`` does."""
    if text is None:
        return price
    steps = Steps.of(text)
    price = exp.paren(price) * _number(1 - SLACK if is_upwards else 1 + SLACK)
    bands = exp.case().when(price <= 0, "0")
    lowest_first = list(zip(steps.starts.tolist(), steps.sizes.tolist(), steps.ends.tolist(), strict=True))
    for start, size, end in reversed(lowest_first):
        rounded = _number(end if is_upwards and not size else start)
        if size:
            to_whole = exp.Ceil if is_upwards else exp.Floor
            count = to_whole(this=exp.paren(price - _number(start)) / _number(size))
            rounded = rounded + count * _number(size)
            if is_upwards and (end - start) % size > 0:  # the last step of the band would pass its end
                rounded = exp.case().when(rounded > _number(end), _number(end)).else_(rounded)
        bands = bands.when(price >= _number(start), rounded)
    return bands
