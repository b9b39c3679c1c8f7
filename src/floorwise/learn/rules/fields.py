"""Choosing the columns that a table's rules may name, by forward selection on held-out auctions."""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, Column, is_times
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.learn.rules.cells import FEWEST_AUCTIONS
from floorwise.learn.rules.request import TableRequest
from floorwise.learn.rules.table import search_rules

_MOST_CHOSEN = 3  # fields, which is as many as Prebid Server takes
_MOST_VALUES = 50  # of a numeric column that can serve as a field
_ROWS_TO_COUNT_VALUES = 100_000

# Many tables are fitted, so each gets a sample, a small budget and one round of the search.
_MOST_AUCTIONS = 80_000
_MOST_RULES = 100
_HELD_OUT_SHARE = 0.35
_FIRST_FIELD_Z = 1.0  # standard errors by which the first field must beat a single floor. Later ones need only gain


def possible_fields(auctions: TrainingSet) -> list[str]:
    """Return the columns that could be fields: categories, and whole numbers with few values."""
    return [name for name, column in auctions.features.columns.items() if _can_be_field(column)]


def _can_be_field(column: Column) -> bool:
    if isinstance(column, Categories):
        return bool(len(column) and np.ptp(column.codes))
    if is_times(column):
        return False
    values = np.unique(column[:_ROWS_TO_COUNT_VALUES])
    values = values[~np.isnan(values)]
    return 1 < len(values) <= _MOST_VALUES and bool((values % 1 == 0).all())


def choose_fields(auctions: TrainingSet, options: Sequence[str], request: TableRequest) -> list[str]:
    """Add the field that earns most on held-out auctions while one helps. Return the fields in the log's order."""
    sample = auctions.at_most(_MOST_AUCTIONS, Draw.FIELDS_SAMPLE)
    is_held_out = sample.draw(Draw.FIELDS_HOLD_OUT) < _HELD_OUT_SHARE
    training = sample.take(~is_held_out)
    held_out = sample.take(is_held_out)
    chosen = list(dict.fromkeys([*request.current_fields, *request.needed_fields]))
    if len(training) < 2 * FEWEST_AUCTIONS or not len(held_out):
        return chosen

    quick_request = replace(request, change_limit=None, max_rules=min(request.max_rules, _MOST_RULES))

    def payoffs_with(fields: Sequence[str]) -> Floats:
        table = search_rules(training, list(fields), quick_request, rounds=1)
        return held_out.weight * held_out.payoff(table.predict(held_out.features))

    payoffs = payoffs_with(chosen)
    while len(chosen) < _MOST_CHOSEN:
        others = [name for name in options if name not in chosen]
        if not others:
            break
        step(f"Choosing field {len(chosen) + 1}")
        trials = {name: payoffs_with([*chosen, name]) for name in others}
        best = max(others, key=lambda name: trials[name].sum())

        gains = trials[best] - payoffs
        required = 0.0 if chosen else _FIRST_FIELD_Z * math.sqrt((gains**2).sum())
        if gains.sum() <= required:
            break
        chosen.append(best)
        payoffs = trials[best]

    # The order decides which of two rules wins, so a current table's must stay. Otherwise the search suits its rules to
    # any order, and the log's own keeps a table's columns in their places from one fit to the next.
    if request.current_fields:
        return chosen
    place = {name: at for at, name in enumerate(auctions.features.columns)}
    return sorted(chosen, key=lambda name: place.get(name, len(place)))
