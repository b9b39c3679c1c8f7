"""A floor may run already that the log does not state. It can be as high as the price that bids do not go under.

That price is the *edge* of a segment's bids. A few stray bids under it do not lower it.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial, reduce
from typing import NamedTuple

import numpy as np

from floorwise.checks.sensitivity.doubt import MOST_VALUES, Doubt, best_segments, known_beforehand
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories, Column, is_times
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Priced, largest

UNLOGGED_FLOOR = "unlogged-floor"
#: How that finding starts. What to do about it depends on who asks.
SUPPOSED_FLOOR = (
    "The gain vanishes if a {floor} runs already that the log does not state, as one that is applied upstream may. "
    "In each segment, hardly any bid lies {under} some price, typically {edge:.3g}. Against a {floor} there, the lift "
    "is {lift:+.1%}."
)
_NAME_THEM = "Name today's {floors} with --floor or --against, or pass --against 0 if there are none."
_CONFIRM_THEM = "A column of {floors} does not rule that out. Name all that run today with --against."

_SMALLEST = 60  # auctions; in fewer, the lowest bid is high by luck, so the segment is pooled
_MOST_UNDER = 0.1  # the largest share of the auctions that may have a bid under an edge
_FEW_UNDER = 0.03  # the same share, where the edge is less sure to be a floor
_FEWEST_PRICES = (
    12  # just above an edge; with fewer, it may be a campaign's fixed price, since any of those looks steep
)
_WORTH_A_SPLIT = 0.02  # how much a split must raise the edges, in logs
_LOGS_APART = 2000.0  # more than the logs of any two prices, so that segments can share one sorted array


class _Steepness(NamedTuple):
    """How an edge must stand out to pass for a floor.

    At most ``share_under`` of the values lie under it. Those just above it spread at most ``spread`` times as far as
    the four times as many that follow. An even density gives 0.25, and the end of a smooth tail over 1.
    """

    share_under: float
    spread: float


_AMONG_ALL_BIDS = _Steepness(_FEW_UNDER, 0.45)
#: A log that hides the bids of unsold auctions has hardly any top bid under the floor.
_AMONG_TOP_BIDS = _Steepness(0.005, 0.45)
#: If it has no auction without a bid, it may well have dropped those, so a less clear edge counts.
_AMONG_SALES = _Steepness(0.005, 0.55)
_HARDLY_ANY = 0.0005  # of the auctions


def unlogged_floor(problem: Problem, paired: PairedReplay) -> Doubt | None:
    """Return the doubt, unless there are too few bids to have an edge."""
    bids = paired.replay.bids
    rows = np.flatnonzero(bids.top > 0)
    if len(rows) < _SMALLEST:
        return None
    new_floors = largest(paired.floors).floors
    columns = known_beforehand(problem) | {"(new floor)": new_floors}
    labels = {name: column for name, column in columns.items() if _has_few_values(column)}
    scales = _logs_of(columns.values(), rows)
    of_top_bids = _AMONG_SALES if np.mean(bids.top == 0) < _HARDLY_ANY else _AMONG_TOP_BIDS
    searches = [
        _highest_edges(np.log(bids.lowest[rows]), [], labels, rows, steep=None),
        # Numbers can cut a log so finely that any segment's bids lie close together. So these floors must show.
        _highest_edges(np.log(bids.lowest[rows]), scales, columns, rows, steep=_AMONG_ALL_BIDS),
        # Some logs lose only the auctions in which no bid met the floor, and keep low bids in the others.
        _highest_edges(np.log(bids.top[rows]), scales, columns, rows, steep=of_top_bids),
    ]
    edge = np.zeros(len(bids))
    edge[rows] = np.exp(np.max(searches, axis=0)) * (1 - 1e-9)
    remedy = _CONFIRM_THEM if problem.auctions.floors.any() else _NAME_THEM
    template = f"{SUPPOSED_FLOOR} {remedy} A column of prices paid would settle it too."
    typical = float(np.median(problem.seller.side.mirrored(edge, problem.outside)[rows]))
    return Doubt(Finding(UNLOGGED_FLOOR, template, {"edge": typical}, allows="keep"), partial(_under_floor, edge))


def _under_floor(edge: Floats, paired: PairedReplay) -> PairedReplay:
    """Raise the baseline's floors to the edge, or only to the auction's lowest bid, wherever that earns it more."""
    replay = paired.replay
    bids = replay.bids
    tried = np.array([np.zeros(len(edge)), np.minimum(edge, bids.lowest), edge])

    def raised(group: Priced) -> Priced:
        earned = [replay.outcome(group.reserves.at_least(floors, bids)).earned for floors in tried]
        return Priced(group.reserves.at_least(np.choose(np.argmax(earned, axis=0), tried), bids), group.share)

    return replace(paired, baseline=[raised(group) for group in paired.baseline])


def _has_few_values(column: Column) -> bool:
    return isinstance(column, Categories) or (not is_times(column) and len(np.unique(column)) <= MOST_VALUES)


def _logs_of(columns: Iterable[Column], rows: Ints) -> list[Floats]:
    """Return the logs of those columns that could be prices."""
    numbers = (column[rows] for column in columns if not (isinstance(column, Categories) or is_times(column)))
    return [np.log(values) for values in map(np.asarray, numbers) if 0 < values.min() < values.max() < np.inf]


def _highest_edges(
    logs: Floats, scales: list[Floats], columns: dict[str, Column], rows: Ints, steep: _Steepness | None
) -> Floats:
    """Return each row's edge, in logs. A floor may be a price, or a multiple of a scale such as an estimate."""
    plain = np.zeros(len(rows))
    whole = np.zeros(len(rows), np.int64)
    nearest = max(scales, key=lambda scale: scale.mean() + _edges(logs - scale, whole, None)[0], default=None)

    def on_scale(scale: Floats) -> Floats:
        ratios = logs - scale
        order = np.argsort(ratios, kind="stable")
        nothing = ratios[order[0]] - 1

        def pooled(levels: list[Ints]) -> Floats:
            edges = (_edges(ratios, segment, steep, order)[segment] for segment in levels)
            return reduce(lambda coarse, fine: np.where(np.isnan(fine), coarse, fine), edges)

        def score(levels: list[Ints]) -> float:
            return float(np.fmax(pooled(levels), nothing).mean()) - _WORTH_A_SPLIT * len(levels)

        return scale + np.nan_to_num(pooled(best_segments(columns, rows, score)), nan=nothing)

    return max((on_scale(scale) for scale in (plain, nearest) if scale is not None), key=np.mean)


def _edges(values: Floats, segment: Ints, steep: _Steepness | None, order: Ints | None = None) -> Floats:
    """Return each segment's edge, or NaN if it has none. ``order`` sorts the values.

    The edge is the highest of the low values that has ten times as many values just above it as just under it. In a
    smooth tail, that is about the quantile 0.25%. A *steep* edge has the values as dense beside it as further up.
    """
    order = np.argsort(values, kind="stable") if order is None else order
    order = order[np.argsort(segment[order].astype(np.uint16 if segment.max() < 2**16 else np.int64), kind="stable")]
    keys = segment[order] * _LOGS_APART + values[order]
    sizes = np.bincount(segment)
    size = sizes[segment[order]]
    rank = np.arange(len(keys)) - (np.cumsum(sizes) - sizes)[segment[order]]
    is_new_price = np.diff(keys, prepend=-np.inf) > 1e-9
    at = np.flatnonzero(is_new_price & (size >= _SMALLEST) & (rank <= _MOST_UNDER * size))
    above = np.maximum(size[at] // 50, 20)
    width = keys[at + above] - keys[at]
    just_under = np.searchsorted(keys, keys[at]) - np.searchsorted(keys, keys[at] - np.maximum(width, 1e-3))
    is_edge = just_under <= np.minimum(above // 10, size[at] // 200)
    end = at + np.minimum(5 * above, size[at] - rank[at] - 1)
    prices = np.cumsum(is_new_price)
    is_smooth = (prices[end] - prices[at] >= _FEWEST_PRICES) & (width > 1e-9)
    has_few_under = rank[at] <= (steep.share_under if steep else _FEW_UNDER) * size[at]
    if steep:
        is_dense = (width < steep.spread * (keys[end] - keys[at + above])) & (end - at == 5 * above)
        is_edge &= is_smooth & has_few_under & is_dense
    else:
        is_edge &= is_smooth | has_few_under
    edges = np.full(len(sizes), np.nan)
    np.fmax.at(edges, segment[order[at[is_edge]]], values[order[at[is_edge]]])
    return edges
