"""One thing that a log cannot rule out, and the segments within which it is judged."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, Column, is_times
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem

#: A column of numbers with more values than this is cut into bins.
MOST_VALUES = 64
_BINS = 8
_MOST_COLUMNS = 40
_MOST_CROSSED = 3


class Doubt(NamedTuple):
    """What may be so, and the same auctions as they would then have run.

    The ``finding`` is given if the gain does not survive. Its template may use the ``lift`` that is left.
    """

    finding: Finding
    suppose: Callable[[PairedReplay], PairedReplay]


def known_beforehand(problem: Problem) -> dict[str, Column]:
    """Return the columns that today's floors, or the way in which auctions were logged, may depend on."""
    names = [*problem.seller.columns, *problem.audit.features[:_MOST_COLUMNS]]
    others = {"(time)": problem.time, "(floor)": problem.floor}
    columns = {
        name: column for name, column in problem.columns.only(names).columns.items() if column is not problem.time
    }
    return columns | {name: column for name, column in others.items() if column is not None}


def best_segments(columns: Mapping[str, Column], rows: Ints, score: Callable[[list[Ints]], float]) -> list[Ints]:
    """Split these rows by one column after another, for as long as that raises the ``score``.

    Return each row's segment at every depth, starting with one segment for all. That list is also what ``score`` gets,
    so that a small segment can be pooled with the one that it came from.
    """
    labels = [_binned(column[rows]) for column in columns.values()]
    levels = [np.zeros(len(rows), np.int64)]
    reached = score(levels)
    for _ in range(min(_MOST_CROSSED, len(labels))):
        splits = [np.unique(levels[-1] * (codes.max() + 1) + codes, return_inverse=True)[1] for codes in labels]
        scores = [score([*levels, split]) for split in splits]
        if max(scores) <= reached:
            break
        reached = max(scores)
        levels.append(splits[scores.index(reached)])
    return levels


def _binned(column: Column) -> Ints:
    if isinstance(column, Categories):
        return column.codes.astype(np.int64) + 1
    values: Floats = np.nan_to_num(column.view(np.int64) * 1.0 if is_times(column) else column, nan=-np.inf)
    distinct = np.unique(values)
    cuts = distinct if len(distinct) <= MOST_VALUES else np.sort(values)[:: 1 + len(values) // _BINS]
    return np.searchsorted(cuts, values, "right")
