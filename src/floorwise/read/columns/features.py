"""Which of a log's columns a model may use, and why the others may not be."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import replace
from typing import NamedTuple

import pyarrow as pa

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.checks.leaks import Endings, gives_away
from floorwise.core.arrays import Floats
from floorwise.core.callers import as_typed
from floorwise.core.columns import Categories, Column, fold
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.personal import holds_ids, is_personal_label
from floorwise.core.shell import shell_word
from floorwise.read.audit import UNUSED, ColumnRole, why_found
from floorwise.read.columns.candidates import EXCLUDED, NEARLY_UNIQUE, NEARLY_UNIQUE_SHARE
from floorwise.read.columns.headings import suits
from floorwise.read.columns.schema import LogSchema
from floorwise.read.formats.events import EVENT_FORMATS
from floorwise.read.grouping.grouping import Grouping
from floorwise.read.sources.raw_table import RawTable

VARIES = "varies within an auction"
LEAKS = "seems to give away the outcome"
POSSIBLE_LEAK = "possible-leak"

_NUMBER = re.compile(r"[+-]?[0-9.,]+(e[+-]?[0-9]+)?", re.IGNORECASE)
_ITEM = re.compile(r"adunit|slot|placement|^(imp|tag|lot|item)(id|no|number)?$")
_FEW_VARYING = 0.1  # of the auctions with several rows; a column that varies in no more may be a dirty feature
_FEW_LABELS = 50  # so many are never called nearly unique
_MANY_NUMBERS = 20  # a column with more labels, nearly all numbers, may be a measure
_FEW_WORDS = 0.05  # of those labels may be words

_NEARLY_A_FEATURE = (
    "The column {column!r} is no feature because it varies within {count:,} {auctions}. If it should be one, mend "
    "those rows, check --auction-id, or name it in --features."
)
_UNEVEN_FEATURE = (
    "The column {column!r} differs between the rows of {count:,} {auctions}. The last of its values in sorted order "
    "was used."
)
_GIVES_AWAY = (
    "The column {column!r} seems to give away the outcome: {why}. It was not used, and the verdict will be keep until "
    "you decide. If it is known before the {auction}, name it in --features; if not, pass --exclude {option}. "
    "If it is the price that was paid, name it with --paid, which also checks the auction's rules."
)


class Features(NamedTuple):
    """The columns that a model may use, the reason for each other one, and warnings."""

    names: list[str]
    left_out: dict[str, str]
    findings: list[Finding]


def choose_features(auctions: Auctions, schema: LogSchema, grouping: Grouping, found_reserve: str | None) -> Features:
    """Sort the columns that have no role. ``found_reserve`` is one that turned out to be the floor in force."""
    left_out = dict(schema.unwanted)
    names = []
    findings = []
    outcomes = Endings.of(auctions, schema.options.mechanism or PLAIN_SALE)
    for reader in schema.columns:
        name = reader.column.name
        is_named = reader.column in schema.named
        values = auctions.columns.columns.get(name)  # None if it describes bids and not auctions
        varying = grouping.varying[name]
        if values is None and is_named:
            raise InputError(
                "bad-feature",
                f"{name!r} varies within an auction, so it cannot be known when the floor is set. Remove it from "
                "--features, or add it to --auction-id if each value is its own auction.",
            )
        if name in left_out:
            continue

        if values is None or (varying and not is_named):
            left_out[name] = VARIES
            if varying <= _FEW_VARYING * grouping.several_rows:
                findings.append(Finding("nearly-a-feature", _NEARLY_A_FEATURE, {"column": name, "count": varying}))
            continue

        why_unfit = None if is_named else _why_unfit(name, values, auctions.bids.top, schema, found_reserve)
        if why_unfit:
            left_out[name] = why_unfit
            continue

        leak = None if schema.named else gives_away(name, values, outcomes)
        if leak:
            left_out[name] = LEAKS
            details = {"column": name, "why": leak, "option": shell_word(name)}
            findings.append(Finding(POSSIBLE_LEAK, _GIVES_AWAY, details, allows="keep"))
            continue

        names.append(name)
        findings += _check_stray_text(name, values)
        if varying:
            findings.append(Finding("uneven-feature", _UNEVEN_FEATURE, {"column": name, "count": varying}))

    time = schema.roles.time
    if time and (schema.options.inputs.features is None or time in schema.named):
        names.append(time.name)
    return Features(names, left_out, findings)


def column_roles(
    raw: RawTable, schema: LogSchema, features: Features, found_reserve: str | None
) -> Iterator[ColumnRole]:
    """Account for every column of the input. A log of events has the columns that it was flattened to."""
    role_of = schema.roles.by_column()
    if schema.layout.deal:
        role_of[schema.layout.deal] = "deal"

    for column in raw.columns:
        name = column.name
        if column in schema.layout.hidden and raw.format in EVENT_FORMATS:
            continue
        if column in role_of:
            role = role_of[column]
            is_inferred = role == "auction-id" and not raw.options.columns.auction_id and not suits(role, name)
            why = "repeats in runs" if is_inferred and raw.format == "table" else why_found(role, raw.options)
            yield ColumnRole(name, role, why)
        elif name == found_reserve:
            yield ColumnRole(name, "floor", "no bid or price lies under it")
        elif name in features.names:
            why = as_typed("named by --features") if column in schema.named else "seems to be known before the auction"
            yield ColumnRole(name, "feature", why)
        elif name in features.left_out:
            yield ColumnRole(name, UNUSED, features.left_out[name])
        elif column in schema.layout.hidden:
            yield ColumnRole(name, "format", "the log's format says what it means")
        elif not pa.types.is_struct(column.type):  # whose keys are columns of their own
            yield ColumnRole(name, UNUSED, "has no heading")


def varying_item_columns(auctions: Auctions, schema: LogSchema, grouping: Grouping) -> dict[str, int]:
    """Return the columns that are named like an item and vary within auctions, with the number of such auctions."""
    counts = {}
    for reader in schema.columns:
        name = reader.column.name
        is_by_bid = name not in auctions.columns.columns and schema.unwanted.get(name) != EXCLUDED
        if is_by_bid and _ITEM.search(fold(name)):
            counts[name] = grouping.varying[name]
    return counts


def without_personal_labels(auctions: Auctions, features: list[str], schema: LogSchema) -> Auctions:
    """Count a feature's few personal labels, such as a URL with a token, as missing. No model can then hold them."""
    named = {column.name for column in schema.named}
    blanked: dict[str, Column] = {}
    for name in features:
        column = auctions.columns.columns[name]
        if isinstance(column, Categories) and name not in named:
            harmless = [level for level in column.levels if not is_personal_label(level, name)]
            if len(harmless) < len(column.levels):
                blanked[name] = column.keeping(harmless).compacted()
    return replace(auctions, columns=auctions.columns.with_columns(blanked)) if blanked else auctions


def _why_unfit(name: str, values: Column, top: Floats, schema: LogSchema, found_reserve: str | None) -> str | None:
    """Return why a column that the user did not name is no feature, or None if it may be one."""
    if name == found_reserve:
        return "the floor in force"
    if schema.options.mechanism and (role := schema.options.mechanism.role_of(name)):
        return role
    if schema.options.inputs.features is not None:
        return as_typed("not named in --features")
    if isinstance(values, Categories) and len(values.levels) > max(_FEW_LABELS, NEARLY_UNIQUE_SHARE * len(values)):
        return NEARLY_UNIQUE
    return "looks like ids" if holds_ids(name, values, top) else None


def _check_stray_text(name: str, column: Column) -> Iterator[Finding]:
    """Warn of a measure that a few cells of text have turned into categories."""
    if isinstance(column, Categories) and len(column.levels) > _MANY_NUMBERS:
        words = [level for level in column.levels if not _NUMBER.fullmatch(level)]
        if 0 < len(words) <= _FEW_WORDS * len(column.levels):
            yield Finding(
                "text-among-numbers",
                "The column {column!r} holds numbers, but also much text, such as {text!r}, so it was read as "
                "categories. If it is a measure, mend or empty those cells.",
                {"column": name, "text": words[0]},
            )
