"""A forest as a graph. It follows ``ForestModel`` and its loops step by step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import numpy_helper

from floorwise.core.arrays import Singles
from floorwise.exports.onnx.columns import Columns
from floorwise.exports.onnx.graph import DOUBLE, FLOAT, INT, Value
from floorwise.policy.features import Vocabulary
from floorwise.policy.forest.bands import HIGHEST_BAND_LOGIT, Bands
from floorwise.policy.forest.demand import COARSE, HIGHEST_LOGIT, NOT_RUNNING, SURE_REACH, DemandModel
from floorwise.policy.forest.level import WIDEST_LOG, LevelModel, NumericBinner
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.forest.prices import HIGHEST_ANCHOR, LEVEL, UNIT, PriceList
from floorwise.policy.forest.trees import Trees
from floorwise.policy.seller import Limits

# ONNX's codes for a node's test.
_AT_MOST = 0
_AMONG = 6


def forest_floors(model: ForestModel, columns: Columns, unsold: Value | float, limits: Limits, rows: Value) -> Value:
    """Return each row's floor. ``rows`` is a column of zeros."""
    slots = _slots(model.level, columns, rows)
    raw = len(model.level.inputs)
    bins = slots.columns(0, raw).pick(model.level.bin_of.astype(np.float32))
    log_level = _log_level(model.level, slots, bins)
    anchor = level = log_level.then("Exp")
    if model.prices.anchor is not None:
        own = columns.numbers(model.prices.anchor) / model.prices.anchor_unit
        anchor = (own > 0.0).choose(own.at_most(HIGHEST_ANCHOR), level)
    bases = level.beside(rows + 1.0, anchor)
    levels = log_level.beside(anchor / level)

    keep = unsold - model.sale_bonus
    is_free = not isinstance(keep, Value) and keep == 0  # then no sell rate is needed
    demand = model.demand
    guess = None
    if isinstance(demand, Bands):
        guides = _described(demand, levels, _logits(demand, slots)).to(FLOAT)
    else:
        logits = _logits(demand, slots.beside(_crossed(demand, slots)) if demand.pairs else slots)
        gains, sold = _guessed(model.prices, demand, logits, bases / level)
        best = gains.then("ReduceMax", [1]).at_least(np.float32(1e-12))
        guides = levels.beside(logits).to(FLOAT).beside(gains.then("Gather", demand.guiding_prices, axis=1) / best)
        guess = gains if is_free else gains.beside(sold)

    correction = model.correction
    count = len(model.prices.multiples)
    leaves = _walked(correction.trees, bins.beside(guides), raw, correction.edges, summed=False).to(INT)
    values = np.ascontiguousarray(correction.trees.values[:, : count if is_free else 2 * count])
    curves = leaves.pick(values).added_in_order()
    if guess is not None:
        curves = curves + guess * np.float32(correction.trust)
    curves = curves.to(DOUBLE)
    highest = limits.highest if model.cap is None else max(min(limits.highest, model.cap), limits.lowest)
    low = limits.lowest / model.unit
    high = highest / model.unit
    start = None if is_free and not low else ((rows + keep) / model.unit).then("Clip", low, high)
    value = (
        curves
        if is_free
        else curves.columns(0, count) - (rows + keep) / model.unit / level * curves.columns(count, 2 * count)
    )
    price = _peak(model.prices, value, level, bases, start, high)
    floors = price * model.unit
    floors = price.equals(low).choose(float(limits.lowest), floors) if low else floors
    return floors if math.isinf(high) else price.equals(high).choose(float(highest), floors)


def _slots(model: LevelModel, columns: Columns, rows: Value) -> Value:
    inputs = list(zip(model.inputs, model.offsets, strict=False))
    labels = [(coding, start) for coding, start in inputs if isinstance(coding, Vocabulary)]
    numbers = [(coding, start) for coding, start in inputs if isinstance(coding, NumericBinner)]
    numbers.sort(key=lambda pair: pair[0].feature.is_clock)
    parts = [columns.slots(coding, start) for coding, start in labels]
    if numbers:
        parts.append(columns.binners([coding for coding, _ in numbers], [start for _, start in numbers]))
    first, *rest = [*parts, rows.to(INT) + model.offsets[-1]]
    starts = [*(start for _, start in labels), *(start for _, start in numbers), model.offsets[-1]]
    return first.beside(*rest).then("Gather", np.argsort(starts), axis=1)


def _log_level(model: LevelModel, slots: Value, bins: Value) -> Value:
    scores = slots.pick(model.scores_of).added_in_order()
    total = scores.columns(0, 1)
    if len(model.booster.roots):
        total = total + _walked(model.booster, bins.beside(scores), len(model.inputs), model.edges, summed=True)
    return total.to(DOUBLE).then("Clip", -WIDEST_LOG, WIDEST_LOG)


def _logits(demand: DemandModel | Bands, slots: Value) -> Value:
    return slots.pick(demand.table[demand.row_of]).added_in_order().to(DOUBLE)


def _factors(demand: DemandModel, logits: Value) -> Value:
    factors = logits.at_most(HIGHEST_LOGIT).then("Exp")
    if not len(demand.inside):
        return factors
    places = (demand.knots, demand.knots + len(demand.inside))
    odds = factors.columns(*places)
    odds = (odds * demand.inside + demand.outside) / (odds * (1 - demand.inside) + (1 - demand.outside))
    return factors.columns(0, demand.knots).beside((logits.columns(*places) > NOT_RUNNING / 2).choose(odds, 0.0))


def _lone(demand: DemandModel, reach: Value) -> Value:
    """Return the chance of exactly one bid over that of none."""
    excess = demand.rivalry - 1
    return (1.0 - (reach.at_most(SURE_REACH) * -excess).then("Exp")) / excess if excess else reach


def _crossed(demand: DemandModel, slots: Value) -> Value:
    weights = np.zeros((max(map(max, demand.pairs)) + 1, len(demand.pairs)))
    for index, pair in enumerate(demand.pairs):
        weights[pair, index] = COARSE, 1
    bins = slots.columns(0, len(weights)).pick(demand.coarse_of.astype(np.float64))
    return (bins @ weights).to(INT) + (len(demand.coarse_of) + COARSE**2 * np.arange(len(demand.pairs)))


def _guessed(model: PriceList, demand: DemandModel, logits: Value, bases: Value) -> tuple[Value, Value]:
    """Return the gains and the sell rates of ``demand_curves``. The bases are over the level."""
    cells = len(demand.rates)
    count = len(model.multiples)
    knot, share = demand.between
    grid = model.multiples[:cells]
    above = np.tril(np.ones((cells, cells)))
    rates = np.zeros((demand.knots + len(demand.inside), cells))
    rates[knot, np.arange(cells)] = demand.rates * (1 - share)
    rates[knot + 1, np.arange(cells)] = demand.rates * share
    factors = _factors(demand, logits)
    reach = factors @ (rates @ above)
    halves = np.diff(grid, append=grid[-1])[:, None] / 2
    if count == cells:  # the prices are the same for all rows, so the integral is a fixed sum
        none = reach.then("Neg").then("Exp")
        before = np.triu(np.ones((cells, cells)), 1) * halves
        sold = 1.0 - none
        return (sold * grid - (sold - none * _lone(demand, reach)) @ (before + np.roll(before, 1, axis=0))).to(
            FLOAT
        ), sold.to(FLOAT)
    prices = bases.then("Gather", model.base_of.astype(np.int64), axis=1) * model.multiples
    ahead = (
        (np.append(grid[1:], 2 * grid[-1]) - prices.columns(cells, count).then("Unsqueeze", [2]))
        / np.diff(grid, append=2 * grid[-1])
    ).then("Clip", 0.0, 1.0)
    reach = reach.beside((ahead @ (factors @ rates).then("Unsqueeze", [2])).then("Squeeze", [2]))
    order = prices.then("TopK", [count], outputs=2, largest=0).second
    campaigns = np.eye(len(rates), count, cells - demand.knots) * (model.base_of == UNIT)
    prices, reach, odds = (
        value.then("GatherElements", order, axis=1) for value in (prices, reach, factors @ campaigns)
    )
    none = ((odds + 1.0).then("Log").then("CumSum", 1, reverse=1) + reach).then("Neg").then("Exp")
    bids = _lone(demand, reach) + odds.then("CumSum", 1, reverse=1) + 1.0
    # Over each gap, the mean chance of several bids: just above its lower end, and at its upper end.
    few = (none * (odds + 1.0) * (bids - odds)).columns(0, count - 1) + (none * bids).columns(1, count)
    paid = (
        ((1.0 - few * 0.5) * (prices.columns(1, count) - prices.columns(0, count - 1)))
        .then("CumSum", 1)
        .then("Pad", [0, 1, 0, 0])
    )
    sold = 1.0 - none
    gains, sold = (
        value.then("ScatterElements", order, value, axis=1).to(FLOAT) for value in (prices * sold - paid, sold)
    )
    return gains, sold


def _described(model: Bands, levels: Value, logits: Value) -> Value:
    cuts = model.cuts
    bands = np.arange(len(model.cuts))
    odds = logits.at_most(HIGHEST_BAND_LOGIT).then("Exp")
    above = np.tril(np.ones((len(cuts), len(cuts))))
    none = ((odds + 1.0).then("Log") @ -above).then("Exp")
    widths = np.diag(np.diff(cuts, prepend=cuts[0]))
    paid = (widths if model.absolute_cuts else (widths + np.roll(widths, -1, axis=0)) / 2) @ above.T
    gain = (1.0 - none) * cuts - (1.0 - none * (odds @ above + 1.0)) @ paid
    share = gain / gain.then("ReduceMax", [1]).at_least(1e-12)
    near = share.at_least(0.0).then("Pow", 4.0) + 1e-9
    both = near.then("Pow", 8.0).beside(near)
    means = both @ np.kron(np.eye(2), bands[:, None]) / (both @ np.kron(np.eye(2), np.ones((len(cuts), 1))))
    return levels.beside(none.columns(0, 1), means, logits, share)


def _walked(trees: Trees, values: Value, raw: int, edges: Singles, summed: bool) -> Value:
    """Return the sum of the leaves reached, or else each tree's leaf. Past the ``raw`` bins, columns are not binned."""
    stumps = np.flatnonzero(trees.roots < 0)  # ONNX has no tree without a node
    nodes = np.vstack([trees.nodes, np.column_stack([0 * stumps, trees.roots[stumps], trees.roots[stumps]])])
    right = np.unpackbits(
        np.vstack([trees.sides, np.zeros((len(stumps), 32), np.uint8)]), axis=1, bitorder="little"
    ).astype(np.bool_)
    roots = trees.roots.copy()
    roots[stumps] = len(trees.nodes) + np.arange(len(stumps))
    last = (~right).sum(axis=1) - 1
    is_cut = (right[:, 1:] >= right[:, :-1]).all(axis=1)
    ends = np.pad(edges, ((0, 0), (0, 256)), constant_values=np.inf)
    splits = np.where(nodes[:, 0] < raw, last, ends[np.maximum(nodes[:, 0] - raw, 0), last])
    members = [code for row in right[~is_cut] for code in (*np.flatnonzero(~row), np.nan)]
    owner = np.zeros(len(trees.values), np.int64)
    pending = [*enumerate(roots.tolist())]
    while pending and not summed:
        tree, node = pending.pop()
        owner[[~child for child in nodes[node, 1:] if child < 0]] = tree
        pending += [(tree, child) for child in nodes[node, 1:].tolist() if child >= 0]

    def tensor(array: Any, kind: type = np.float32) -> Any:
        return numpy_helper.from_array(np.asarray(array, kind))

    children = np.where(nodes[:, 1:] < 0, ~nodes[:, 1:], nodes[:, 1:]).T.tolist()
    is_leaf = (nodes[:, 1:] < 0).T.astype(int).tolist()
    return values.then(
        "TreeEnsemble",
        n_targets=1 if summed else len(roots),
        tree_roots=roots.tolist(),
        nodes_featureids=nodes[:, 0].tolist(),
        nodes_modes=tensor(np.where(is_cut, _AT_MOST, _AMONG), np.uint8),
        nodes_splits=tensor(splits),
        nodes_truenodeids=children[0],
        nodes_trueleafs=is_leaf[0],
        nodes_falsenodeids=children[1],
        nodes_falseleafs=is_leaf[1],
        membership_values=tensor(members) if members else None,
        leaf_targetids=owner.tolist(),
        leaf_weights=tensor(trees.values[:, 0] if summed else np.arange(len(owner))),
    )


def _peak(model: PriceList, value: Value, level: Value, bases: Value, start: Value | None, highest: float) -> Value:
    """Return the best price from ``start`` to ``highest``, as ``best_prices`` does. No start is 0."""
    multiples = model.multiples
    smooth = len(model.of(LEVEL))
    prices = bases.then("Gather", model.base_of.astype(np.int64), axis=1) * multiples
    is_capped = math.isfinite(highest)

    def on_curve(price: Value) -> Value:
        passed = ((price / level - multiples[: smooth - 1]) / np.diff(multiples[:smooth])).then("Clip", 0.0, 1.0)
        return value.columns(0, 1) + (passed * (value.columns(1, smooth) - value.columns(0, smooth - 1))).then(
            "ReduceSum", [1]
        )

    allowed = value if start is None else (prices >= start).choose(value, -np.inf)
    allowed = (prices <= highest).choose(allowed, -np.inf) if is_capped else allowed
    at = allowed.then("ArgMax", axis=1)
    price = prices.then("GatherElements", at, axis=1)
    best = allowed.then("GatherElements", at, axis=1)
    if start is not None:
        is_better = best > (at_start := on_curve(start))
        price = is_better.choose(price, start)
        at = is_better.choose(at, 0)
        best = best.at_least(at_start)
    if is_capped:
        is_best = (level * multiples[smooth - 1] > highest) & (on_curve(level * 0.0 + highest) > best)
        price = is_best.choose(highest, price)
        at = is_best.choose(0, at)

    # A parabola refines a peak among the level's multiples. Any other price is its own neighbour, and so stays.
    places = np.arange(len(multiples))
    around = places[:, None] + np.array([-1, 1]) * ((places > 1) & (places < smooth - 1))[:, None]
    gaps = np.abs(multiples[around] - multiples[:, None])
    place = at.then("Squeeze", [1])
    widths = place.pick(np.where(gaps > 0, gaps, 1.0))
    slopes = (
        value.then("GatherElements", at, axis=1) - value.then("GatherElements", place.pick(around), axis=1)
    ) / widths
    total = slopes @ np.ones((2, 1))
    shift = (widths @ np.ones((2, 1)) * slopes.columns(0, 1) / total - widths.columns(0, 1)) * level * 0.5
    price = ((slopes.then("ReduceMin", [1]) >= 0.0) & (total > 0.0)).choose(price + shift, price)
    price = price if start is None else price.at_least(start)
    return price.at_most(highest) if is_capped else price
