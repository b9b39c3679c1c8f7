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
from floorwise.read.columns.readers import as_labels
from floorwise.read.columns.roles import OFF, Roles
from floorwise.read.columns.survey import Sample
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Field, as_text, by_text

_STRATEGY_NAMES = ("strategy", "bid_strategy", "bidding_strategy")
_BUDGET_NAMES = ("daily_budget", "budget")


def with_campaign_columns(sample: Sample, roles: Roles, free: list[Field], options: LogOptions) -> Roles:
    """Add the columns of strategies and budgets: as the options name them, or else from the ``free`` ones."""
    raw = sample.raw
    named = options.columns
    if named.strategy not in (None, OFF) or named.budget not in (None, OFF):
        if not (options.mechanism or PLAIN_SALE).volume.has_campaigns:
            raise InputError(
                "bad-option", "--strategy and --budget are for ad auctions, not lots or tenders. Leave them out."
            )
        if roles.bidder is None and (named.strategy not in (None, OFF, "fixed") or named.budget not in (None, OFF)):
            raise InputError(
                "missing-column",
                f"--strategy and --budget need to know who made each bid, and {raw.name} has no column 'bidder'. "
                "Export one row for each bid, and name the campaign's column with --bidder.",
            )
    if roles.bidder is None or not (options.mechanism or PLAIN_SALE).volume.has_campaigns:
        return roles

    def plain(names: tuple[str, ...]) -> Field | None:
        return next((column for column in map(raw.get, names) if column in free), None)

    strategy = None
    if named.strategy is None:
        strategy = plain(_STRATEGY_NAMES)
        if strategy and all(strategy_named(text) is Strategy.UNKNOWN for text in sample.texts(strategy)):
            strategy = None
    elif named.strategy not in (OFF, *STRATEGY_WORDS):
        strategy = raw.need(named.strategy, f"--strategy, unless it is one of {', '.join(STRATEGY_WORDS)}")
        _check_words(sample, strategy)
    budget = None
    if named.budget is None and named.strategy != "fixed":
        budget = plain(_BUDGET_NAMES)
        budget = budget if budget and _holds_budgets(sample, budget) else None
    elif named.budget not in (None, OFF):
        budget = raw.need(named.budget, "--budget")
    return replace(roles, strategy=strategy, budget=budget)


def _check_words(sample: Sample, column: Field) -> None:
    known = ("unknown", column.name.lower())  # the second is a repeated header
    if found := sample.first(
        column, lambda text: strategy_named(text) is Strategy.UNKNOWN and text.lower() not in known
    ):
        raise InputError(
            "bad-column",
            f"{found[0]}: {column.name} is {found[1][:60]!r}. Write one of {', '.join(STRATEGY_WORDS)}, or leave the "
            "cell empty if the strategy is unknown.",
        )


def _holds_budgets(sample: Sample, column: Field) -> bool:
    """A plain ``budget`` that all of an auction's bids share is a trait of the item."""
    codes = as_labels([as_text(sample[column])]).codes
    pairs = np.unique(np.column_stack([sample.auction, codes]), axis=0)
    has_numbers = any(re.search(r"\d", text) for text in sample.texts(column))
    return has_numbers and (fold(column.name) != "budget" or len(pairs) > len(np.unique(sample.auction)))


def read_strategies(array: pa.Array) -> Floats:
    """Return each cell's ``Strategy``, as a number."""
    strategies: Floats = by_text(array, strategy_named, np.float64)
    return strategies
