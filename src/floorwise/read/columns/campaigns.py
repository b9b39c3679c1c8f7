"""Finding and reading the columns that say how each bidder sets its bids."""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.strategies import STRATEGY_WORDS, Strategy, strategy_named
from floorwise.core.arrays import Floats
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.read.columns.finder import existing_columns
from floorwise.read.columns.readers import label_codes
from floorwise.read.columns.roles import OFF, Roles
from floorwise.read.columns.survey import Sample, count_distinct
from floorwise.read.options import ColumnOptions, LogOptions
from floorwise.read.sources.cells import Field, by_text

_STRATEGY_NAMES = ("strategy", "bid_strategy", "bidding_strategy")
_BUDGET_NAMES = ("daily_budget", "budget")


def with_campaign_columns(sample: Sample, roles: Roles, free: list[Field], options: LogOptions) -> Roles:
    """Add the columns of strategies and budgets: as the options name them, or else from the ``free`` ones."""
    named = options.columns
    has_campaigns = (options.mechanism or PLAIN_SALE).volume.has_campaigns
    names_strategy = named.strategy not in (None, OFF)
    names_budget = named.budget not in (None, OFF)
    if (names_strategy or names_budget) and not has_campaigns:
        raise InputError(
            "bad-option", "--strategy and --budget are for ad auctions, not lots or tenders. Leave them out."
        )
    needs_bidders = names_budget or (names_strategy and named.strategy != "fixed")
    if needs_bidders and roles.bidder is None:
        raise InputError(
            "missing-column",
            f"--strategy and --budget need to know who made each bid, and {sample.raw.name} has no column 'bidder'. "
            "Export one row for each bid, and name the campaign's column with --bidder.",
        )

    if roles.bidder is None or not has_campaigns:
        return roles
    return replace(roles, strategy=_find_strategy(sample, named, free), budget=_find_budget(sample, named, free))


def _find_strategy(sample: Sample, named: ColumnOptions, free: list[Field]) -> Field | None:
    if named.strategy is None:
        column = _first_free(sample, _STRATEGY_NAMES, free)
        if column and any(strategy_named(text) is not Strategy.UNKNOWN for text in sample.texts(column)):
            return column
        return None
    if named.strategy in (OFF, *STRATEGY_WORDS):  # the option may name one strategy for all, and not a column
        return None
    column = sample.raw.need(named.strategy, f"--strategy, unless it is one of {', '.join(STRATEGY_WORDS)}")
    _check_words(sample, column)
    return column


def _find_budget(sample: Sample, named: ColumnOptions, free: list[Field]) -> Field | None:
    if named.budget is not None:
        return None if named.budget == OFF else sample.raw.need(named.budget, "--budget")
    if named.strategy == "fixed":
        return None
    column = _first_free(sample, _BUDGET_NAMES, free)
    return column if column and _holds_budgets(sample, column) else None


def _first_free(sample: Sample, names: tuple[str, ...], free: list[Field]) -> Field | None:
    return next((column for column in existing_columns(sample.raw, names) if column in free), None)


def _check_words(sample: Sample, column: Field) -> None:
    known = ("unknown", column.name.lower())  # the second is a repeated header
    found = sample.first(column, lambda text: strategy_named(text) is Strategy.UNKNOWN and text.lower() not in known)
    if found:
        place, cell = found
        raise InputError(
            "bad-column",
            f"{place}: {column.name} is {cell[:60]!r}. Write one of {', '.join(STRATEGY_WORDS)}, or leave the "
            "cell empty if the strategy is unknown.",
        )


def _holds_budgets(sample: Sample, column: Field) -> bool:
    """Return whether a column holds bidders' budgets. A plain ``budget`` that all bids share describes the item."""
    has_numbers = any(re.search(r"\d", text) for text in sample.texts(column))
    varies = count_distinct(sample.auction, label_codes(sample, column)) > 1
    return has_numbers and (fold(column.name) != "budget" or bool(varies.any()))


def read_strategies(array: pa.Array) -> Floats:
    """Return each cell's ``Strategy``, as a number."""
    strategies: Floats = by_text(array, strategy_named, np.float64)
    return strategies
