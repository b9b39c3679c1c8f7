"""A floor may run already that the log does not state. It can be as high as the price that bids do not go under.

That price is the *edge* of a segment's bids. A few stray bids under it do not lower it.

``checks.reserve_columns`` looks for a column that holds the floor, and must be sure of it. This needs no column, and
asks only how high a floor *could* be.
"""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.checks.sensitivity.segments import MOST_VALUES, best_segments, known_beforehand
from floorwise.checks.sensitivity.supposition import Supposition
from floorwise.core.arrays import Floats, Ints
from floorwise.core.callers import can_pass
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
_LOG_THEM = "If one does, log it in the column that --floor names."

_SMALLEST = 60  # auctions; in fewer, the lowest bid is high by luck, so the segment is pooled
_MOST_UNDER = 0.1  # the largest share of the auctions that may have a bid under an edge
_FEW_UNDER = 0.03  # the same share, where the edge is less sure to be a floor
#: Just above an edge. With fewer, it may be a campaign's fixed price, since any of those looks steep.
_FEWEST_PRICES = 12
_WORTH_A_SPLIT = 0.02  # how much a split must raise the edges, in logs
_LOGS_APART = 2000.0  # more than the logs of any two prices, so that segments can share one sorted array
_SAME_PRICE = 1e-9  # the relative difference within which two prices are the same

# The values just above a candidate edge are its window. Those within the same width under it are strays.
_WINDOWS_IN_SEGMENT = 50
_SMALLEST_WINDOW = 20  # values
_NARROWEST_WINDOW = 1e-3  # in logs
_WINDOW_PER_STRAY = 10  # an edge has at least this many values in its window for each stray
_SEGMENT_PER_STRAY = 200  # and this many in its segment
_WINDOWS_COMPARED = 5  # the first window's density is compared with that of the rest of these


class _Steepness(NamedTuple):
    """How an edge must stand out to pass for a floor.

    At most ``share_under`` of the values lie under it. Those just above it spread at most ``spread`` times as far as
    the four times as many that follow. An even density gives 0.25, and the end of a smooth tail over 1.

    With ``may_be_fixed_price``, the lowest of a few prices that are bid again and again passes too.
    """

    share_under: float
    spread: float
    may_be_fixed_price: bool = False


_AMONG_ALL_BIDS = _Steepness(_FEW_UNDER, 0.45)
#: A log that hides the bids of unsold auctions has hardly any top bid under the floor.
_AMONG_TOP_BIDS = _Steepness(0.005, 0.45)
#: If it has no auction without a bid, it may well have dropped those, so a less clear edge counts.
_AMONG_SALES = _Steepness(0.005, 0.55)
#: Where campaigns with fixed prices lose too, those that never win may only have failed to meet the floor.
_AMONG_SALES_TO_CAMPAIGNS = _AMONG_SALES._replace(may_be_fixed_price=True)
_HARDLY_ANY = 0.0005  # of the auctions


def suppose_unlogged_floor(problem: Problem, paired: PairedReplay) -> Supposition | None:
    """Suppose that the baseline has a floor at the edge of the bids, unless there are too few to have one."""
    rows = np.flatnonzero(paired.replay.bids.top > 0)
    if len(rows) < _SMALLEST:
        return None
    edge = _edge_of_each_auction(problem, paired, rows)

    remedy = _CONFIRM_THEM if problem.auctions.floors.any() else _NAME_THEM
    if not can_pass("--against"):
        remedy = _LOG_THEM
    template = f"{SUPPOSED_FLOOR} {remedy} A column of prices paid would settle it too."
    typical = float(np.median(problem.seller.side.mirrored(edge, problem.outside)[rows]))
    finding = Finding(UNLOGGED_FLOOR, template, {"edge": typical}, allows="keep")
    return Supposition(finding, partial(_with_baseline_raised, edge))


def _edge_of_each_auction(problem: Problem, paired: PairedReplay, rows: Ints) -> Floats:
    """Return the highest edge that any of three searches finds. It is 0 outside ``rows``, the auctions with a bid."""
    bids = paired.replay.bids
    columns = known_beforehand(problem) | {"(new floor)": largest(paired.floors).floors}
    labels = {name: column for name, column in columns.items() if _has_few_values(column)}
    scales = _logs_of_prices(columns.values(), rows)
    log_lowest = np.log(bids.lowest[rows])
    log_top = np.log(bids.top[rows])

    log_edges = [
        _search_edges(log_lowest, [], labels, rows, steep=None),
        # Numbers can cut a log so finely that any segment's bids lie close together. So these floors must show.
        _search_edges(log_lowest, scales, columns, rows, steep=_AMONG_ALL_BIDS),
        # Some logs lose only the auctions in which no bid met the floor, and keep low bids in the others.
        _search_edges(log_top, scales, columns, rows, steep=_steepness_of_top_bids(bids)),
    ]
    edge = np.zeros(len(bids))
    edge[rows] = np.exp(np.max(log_edges, axis=0)) * (1 - _SAME_PRICE)  # so that a bid at the edge still meets it
    return edge


def _steepness_of_top_bids(bids: Bids) -> _Steepness:
    """Return how clear an edge of the top bids must be, given how likely the log is to have dropped unsold auctions."""
    if np.mean(bids.top == 0) >= _HARDLY_ANY:
        return _AMONG_TOP_BIDS
    losing = bids.second[(bids.second > 0) & (bids.second < bids.top)]
    recurring, _ = fixed_prices(losing, 1)
    return _AMONG_SALES_TO_CAMPAIGNS if len(recurring) else _AMONG_SALES


def _with_baseline_raised(edge: Floats, paired: PairedReplay) -> PairedReplay:
    """Raise the baseline's floors to the edge, or only to the auction's lowest bid, wherever that earns it more."""
    replay = paired.replay
    bids = replay.bids
    tried = np.array([np.zeros(len(edge)), np.minimum(edge, bids.lowest), edge])

    def raised(group: Priced) -> Priced:
        earned = [replay.outcome(group.reserves.at_least(floors, bids)).earned for floors in tried]
        best = np.choose(np.argmax(earned, axis=0), tried)
        return Priced(group.reserves.at_least(best, bids), group.share)

    return replace(paired, baseline=[raised(group) for group in paired.baseline])


def _has_few_values(column: Column) -> bool:
    return isinstance(column, Categories) or (not is_times(column) and len(np.unique(column)) <= MOST_VALUES)


def _logs_of_prices(columns: Iterable[Column], rows: Ints) -> list[Floats]:
    """Return the logs of those columns that could be prices: numbers that vary, and are all finite and above 0."""
    logs = []
    for column in columns:
        if isinstance(column, Categories) or is_times(column):
            continue
        values = np.asarray(column[rows])
        if 0 < values.min() < values.max() < np.inf:
            logs.append(np.log(values))
    return logs


def _search_edges(
    logs: Floats, scales: list[Floats], columns: dict[str, Column], rows: Ints, steep: _Steepness | None
) -> Floats:
    """Return each row's edge, in logs. A floor may be a price, or a multiple of a scale such as an estimate."""
    as_prices = _edges_by_segment(logs, columns, rows, steep)
    if not scales:
        return as_prices

    # Only the scale that gives the highest edge without any segments is searched.
    one_segment = np.zeros(len(rows), np.int64)
    scale = max(scales, key=lambda scale: scale.mean() + _edges(logs - scale, one_segment, None)[0])
    as_multiples = scale + _edges_by_segment(logs - scale, columns, rows, steep)
    return as_multiples if as_multiples.mean() > as_prices.mean() else as_prices


def _edges_by_segment(values: Floats, columns: dict[str, Column], rows: Ints, steep: _Steepness | None) -> Floats:
    """Return each row's edge, in the segments that make the mean edge highest."""
    order = np.argsort(values, kind="stable")
    no_edge = values[order[0]] - 1  # under every value

    def finest_edges(levels: list[Ints]) -> Floats:
        """Give each row the edge of its finest segment that has one, or NaN."""
        edges = np.full(len(values), np.nan)
        for segment in levels:
            finer = _edges(values, segment, steep, order)[segment]
            edges = np.where(np.isnan(finer), edges, finer)
        return edges

    def score(levels: list[Ints]) -> float:
        return float(np.fmax(finest_edges(levels), no_edge).mean()) - _WORTH_A_SPLIT * len(levels)

    return np.nan_to_num(finest_edges(best_segments(columns, rows, score)), nan=no_edge)


def _edges(values: Floats, segment: Ints, steep: _Steepness | None, order: Ints | None = None) -> Floats:
    """Return each segment's edge, or NaN if it has none. ``order`` sorts the values.

    The edge is the highest of the low values that has ten times as many values just above it as just under it. In a
    smooth tail, that is about the quantile 0.25%. A *steep* edge has the values as dense beside it as further up.
    """
    if order is None:
        order = np.argsort(values, kind="stable")

    # Sort by segment, and within it by value. numpy sorts 16-bit integers by radix, which is much quicker.
    code_type = np.uint16 if segment.max() < 2**16 else np.int64
    order = order[np.argsort(segment[order].astype(code_type), kind="stable")]
    segment = segment[order]
    values = values[order]
    keys = segment * _LOGS_APART + values
    sizes = np.bincount(segment)
    ranks = np.arange(len(keys)) - (np.cumsum(sizes) - sizes)[segment]

    # The candidates are the low prices of each segment that is large enough. What follows has an entry for each.
    is_new_price = np.diff(keys, prepend=-np.inf) > _SAME_PRICE
    at = np.flatnonzero(is_new_price & (sizes[segment] >= _SMALLEST) & (ranks <= _MOST_UNDER * sizes[segment]))
    size = sizes[segment[at]]
    rank = ranks[at]

    window = np.maximum(size // _WINDOWS_IN_SEGMENT, _SMALLEST_WINDOW)
    width = keys[at + window] - keys[at]
    strays = np.searchsorted(keys, keys[at]) - np.searchsorted(keys, keys[at] - np.maximum(width, _NARROWEST_WINDOW))
    is_edge = strays <= np.minimum(window // _WINDOW_PER_STRAY, size // _SEGMENT_PER_STRAY)

    end = at + np.minimum(_WINDOWS_COMPARED * window, size - rank - 1)
    prices_so_far = np.cumsum(is_new_price)
    is_smooth = (prices_so_far[end] - prices_so_far[at] >= _FEWEST_PRICES) & (width > _SAME_PRICE)
    if steep:
        has_every_window = end - at == _WINDOWS_COMPARED * window
        is_dense = width < steep.spread * (keys[end] - keys[at + window])
        stands_out = is_smooth & has_every_window & is_dense
        if steep.may_be_fixed_price:
            stands_out |= ~is_smooth
        is_edge &= stands_out & (rank <= steep.share_under * size)
    else:
        is_edge &= is_smooth | (rank <= _FEW_UNDER * size)

    edges = np.full(len(sizes), np.nan)
    np.fmax.at(edges, segment[at[is_edge]], values[at[is_edge]])
    return edges
