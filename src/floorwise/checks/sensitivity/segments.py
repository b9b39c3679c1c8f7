"""A greedy search for the segments of a log that best show some pattern, such as a floor or missing bids."""

from __future__ import annotations

from collections.abc import Callable, Mapping

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, Column, is_times
from floorwise.replay.problem import Problem

#: A column of numbers with more values than this is cut into bins.
MOST_VALUES = 64
_BINS = 8
_MOST_COLUMNS = 40  # of the features are tried
_MOST_CROSSED = 3  # columns define a segment


def known_beforehand(problem: Problem) -> dict[str, Column]:
    """Return the columns that today's floors, or the way in which auctions were logged, may depend on."""
    names = [*problem.seller.columns, *problem.audit.features[:_MOST_COLUMNS]]
    named = problem.columns.only(names).columns
    columns = {name: column for name, column in named.items() if column is not problem.time}
    if problem.time is not None:
        columns["(time)"] = problem.time
    if problem.floor is not None:
        columns["(floor)"] = problem.floor
    return columns


def best_segments(columns: Mapping[str, Column], rows: Ints, score: Callable[[list[Ints]], float]) -> list[Ints]:
    """Split these rows by one column after another, for as long as that raises the ``score``.

    Return each row's segment at every depth, starting with one segment for all. That list is also what ``score`` gets,
    so that a small segment can be pooled with the one that it came from.
    """
    labels = [_binned(column[rows]) for column in columns.values()]
    levels = [np.zeros(len(rows), np.int64)]
    best_score = score(levels)
    for _ in range(min(_MOST_CROSSED, len(labels))):
        splits = [_crossed(levels[-1], codes) for codes in labels]
        scores = [score([*levels, split]) for split in splits]
        if max(scores) <= best_score:
            break
        best_score = max(scores)
        levels.append(splits[scores.index(best_score)])
    return levels


def _crossed(segment: Ints, codes: Ints) -> Ints:
    """Number each pair of a segment and a code that occurs, from 0."""
    return np.unique(segment * (codes.max() + 1) + codes, return_inverse=True)[1]


def _binned(column: Column) -> Ints:
    """Return a code of at least 0 for each row: its label, its value, or its quantile bin if the values are many."""
    if isinstance(column, Categories):
        return column.codes.astype(np.int64) + 1

    numbers = column.view(np.int64).astype(np.float64) if is_times(column) else column
    values: Floats = np.nan_to_num(numbers, nan=-np.inf)
    cuts = np.unique(values)
    if len(cuts) > MOST_VALUES:
        cuts = np.sort(values)[:: 1 + len(values) // _BINS]
    return np.searchsorted(cuts, values, "right")
