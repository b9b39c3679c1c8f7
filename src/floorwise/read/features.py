"""Which of a log's columns a model may use, and why the others may not be."""

from __future__ import annotations

import re
import shlex
from collections.abc import Iterator
from typing import NamedTuple

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Column, fold
from floorwise.core.errors import InputError, Notice
from floorwise.read.checks.leaks import gives_away, holds_ids
from floorwise.read.grouping import Grouping
from floorwise.read.schema import NEARLY_UNIQUE, LogSchema

_NUMBER = re.compile(r"[+-]?[0-9.,]+(e[+-]?[0-9]+)?", re.IGNORECASE)
VARIES, LEAKS = "varies within an auction", "seems to give away the outcome"
_ITEM = re.compile(r"adunit|slot|placement|^(imp|tag|lot|item)(id|no|number)?$")


class Features(NamedTuple):
    """The columns that a model may use, the reason for each other one, and warnings."""

    names: list[str]
    left_out: dict[str, str]
    notices: list[Notice]


def features_of(auctions: Auctions, schema: LogSchema, grouping: Grouping, minimum: str | None) -> Features:
    """Sort the columns that have no role. ``minimum`` is one that turned out to be the floor in force."""
    left_out, names, notices, bids = dict(schema.unwanted), [], [], auctions.bids
    for column, _ in schema.columns:
        name, values, varying = column.name, auctions.columns.columns.get(column.name), grouping.varying[column.sql]
        if values is None and column in schema.named:
            raise InputError(
                "bad-feature",
                f"{name!r} varies within an auction, so it cannot be known when the floor is set. Remove it from "
                "--features, or add it to --auction-id if each value is its own auction.",
            )
        if values is None and _ITEM.search(fold(name)):
            flag = f"--auction-id {','.join(each.name for each in (*schema.roles.ids, column))}"
            message = (
                f"One id seems to cover several items, since {name} varies within auctions. If each is sold "
                f"apart, pass {flag}."
            )
            notices.append(Notice("several-slots", message))
        if name in left_out:
            continue
        if values is None:
            left_out[name] = VARIES
            if varying <= 0.1 * grouping.sums["several_rows"]:
                message = f"The column {name!r} is no feature because it varies within {varying:,} auctions."
                notices.append(
                    Notice("nearly-a-feature", f"{message} If it should be one, mend those rows or check --auction-id.")
                )
        elif column not in schema.named and (why := _unfit(name, values, bids.top, schema, minimum)):
            left_out[name] = why
        elif not schema.named and (why := gives_away(name, values, bids.top, bids.second, auctions.floor)):
            left_out[name] = LEAKS
            notices.append(
                Notice(
                    "possible-leak",
                    f"The column {name!r} seems to give away the outcome: {why}. It was not used, and the verdict "
                    f"will be keep until you decide. If it is known before the auction, name it in --features; if not, "
                    f"pass "
                    f"--exclude {shlex.quote(name)}.",
                )
            )
        else:
            names.append(name)
            notices += check_stray_text(name, values)
            if varying:
                message = (
                    f"The column {name!r} differs between the rows of {varying:,} auctions. Their top bid's "
                    f"value was used."
                )
                notices.append(Notice("uneven-feature", message))
    if (time := schema.roles.time) and (schema.options.features is None or time in schema.named):
        names.append(time.name)
    return Features(names, left_out, notices)


def _unfit(name: str, values: Column, top: Floats, schema: LogSchema, minimum: str | None) -> str | None:
    if name == minimum:
        return "the floor in force"
    if schema.options.mechanism and (role := schema.options.mechanism.role_of(name)):
        return role
    if schema.options.features is not None:
        return "not named in --features"
    if isinstance(values, Categories) and len(values.levels) > max(50, 0.95 * len(values)):
        return NEARLY_UNIQUE
    return "looks like ids" if holds_ids(name, values, top) else None


def check_stray_text(name: str, column: Column) -> Iterator[Notice]:
    """Warn of a measure that a few cells of text have turned into categories."""
    if isinstance(column, Categories) and len(column.levels) > 20:
        words = [level for level in column.levels if not _NUMBER.fullmatch(level)]
        if 0 < len(words) <= 0.05 * len(column.levels):
            yield Notice(
                "text-among-numbers",
                f"The column {name!r} holds numbers, but also much text, such as {words[0]!r}, so it was read as "
                "categories. If it is a measure, mend or empty those cells.",
            )
