"""A forest as a graph. It follows ``ForestModel`` and its loops step by step."""

from __future__ import annotations

import math
from typing import Any

import numpy as np
from onnx import numpy_helper

from floorwise.core.arrays import Singles
from floorwise.exports.onnx.columns import Columns
from floorwise.exports.onnx.graph import DOUBLE, FLOAT, INT, Value
from floorwise.policy.demand import COARSE, DemandModel
from floorwise.policy.features import Vocabulary
from floorwise.policy.forest import ForestModel, NumericBinner
from floorwise.policy.seller import Limits
from floorwise.policy.trees import Trees

_AT_MOST, _AMONG = 0, 6  # ONNX's codes for a node's test


def forest_floors(model: ForestModel, columns: Columns, unsold: Value | float, limits: Limits, rows: Value) -> Value:
    """Return each row's floor. ``rows`` is a column of zeros."""
    is_numeric = [isinstance(each, NumericBinner) for each in model.inputs]
    pairs = list(zip(model.inputs, model.offsets, strict=False))
    binners = sorted(
        ((each, at) for each, at in pairs if isinstance(each, NumericBinner)), key=lambda pair: pair[0].feature.is_clock
    )
    parts = [columns.slots(each, at) for each, at in pairs if isinstance(each, Vocabulary)]
    parts += [columns.binners([each for each, _ in binners], [at for _, at in binners])] if any(is_numeric) else []
    made = [*(at for each, at in pairs if isinstance(each, Vocabulary)), *(at for _, at in binners), model.offsets[-1]]
    first, *rest = [*parts, rows.to(INT) + model.offsets[-1]]
    slots = first.beside(*rest).then("Gather", np.argsort(made), axis=1)

    scores, demand = slots.pick(model.level_of).added_in_order(), model.demand
    cells = slots.beside(_crossed(demand, slots)) if demand and demand.pairs else slots
    logits = cells.pick(model.band_logits[model.band_row]).added_in_order().to(DOUBLE)
    bins, raw = slots.columns(0, len(model.inputs)).pick(model.bin_of.astype(np.float32)), len(model.inputs)
    additive = scores.columns(0, 1) if len(model.level_edges) > 1 else scores
    if len(model.booster.roots):
        additive = additive + _walked(model.booster, bins.beside(scores), raw, model.level_edges, summed=True)
    log_level = additive.to(DOUBLE).then("Clip", -40.0, 40.0)
    anchor = level = log_level.then("Exp")
    if model.anchor is not None:
        own = columns.numbers(model.anchor) / model.anchor_unit
        anchor = (own > 0.0).choose(own.at_most(1e30), level)
    bases, levels, count = level.beside(rows + 1.0, anchor), log_level.beside(anchor / level), len(model.multiples)
    if demand is None:
        guides = _described(model, levels, logits).to(FLOAT)
    else:
        gains, sold = _guessed(model, demand, logits, bases / level)
        shares = gains.then("Gather", demand.watched, axis=1) / gains.then("ReduceMax", [1]).at_least(np.float32(1e-12))
        guides = levels.beside(logits).to(FLOAT).beside(shares)
    leaves = _walked(model.forest, bins.beside(guides), raw, model.edges, summed=False).to(INT)

    keep = unsold - model.sale_bonus
    is_free = not isinstance(keep, Value) and keep == 0
    curves = leaves.pick(
        np.ascontiguousarray(model.forest.values[:, : count if is_free else 2 * count])
    ).added_in_order()
    if demand is not None:
        curves = curves + (gains if is_free else gains.beside(sold)) * np.float32(demand.trust)
    curves = curves.to(DOUBLE)
    highest = limits.highest if model.cap is None else max(min(limits.highest, model.cap), limits.lowest)
    low, high = limits.lowest / model.unit, highest / model.unit
    start = None if is_free and not low else ((rows + keep) / model.unit).then("Clip", low, high)
    value = (
        curves
        if is_free
        else curves.columns(0, count) - (rows + keep) / model.unit / level * curves.columns(count, 2 * count)
    )
    price = _peak(model, value, level, bases, start, high)
    floors = price * model.unit
    floors = price.equals(low).choose(float(limits.lowest), floors) if low else floors
    return floors if math.isinf(high) else price.equals(high).choose(float(highest), floors)


def _crossed(demand: DemandModel, slots: Value) -> Value:
    weights = np.zeros((max(map(max, demand.pairs)) + 1, len(demand.pairs)))
    for index, pair in enumerate(demand.pairs):
        weights[pair, index] = COARSE, 1
    bins = slots.columns(0, len(weights)).pick(demand.coarse_of.astype(np.float64))
    return (bins @ weights).to(INT) + (len(demand.coarse_of) + COARSE**2 * np.arange(len(demand.pairs)))


def _guessed(model: ForestModel, demand: DemandModel, logits: Value, bases: Value) -> tuple[Value, Value]:
    """Return the gains and the sell rates of ``demand_curves``. The bases are over the level."""
    cells, count, (knot, share) = len(demand.rates), len(model.multiples), demand.between
    grid, above = model.multiples[:cells], np.tril(np.ones((cells, cells)))
    rates = np.zeros((demand.knots + len(demand.prices), cells))
    rates[knot, np.arange(cells)], rates[knot + 1, np.arange(cells)] = demand.rates * (1 - share), demand.rates * share
    factors = logits.at_most(6.0).then("Exp")
    reach, halves = factors @ (rates @ above), np.diff(grid, append=grid[-1])[:, None] / 2
    if count == cells:  # the prices are the same for all rows, so the integral is a fixed sum
        none = reach.then("Neg").then("Exp")
        before = np.triu(np.ones((cells, cells)), 1) * halves
        sold = 1.0 - none
        return (sold * grid - (sold - none * reach) @ (before + np.roll(before, 1, axis=0))).to(FLOAT), sold.to(FLOAT)
    prices = bases.then("Gather", model.base_of.astype(np.int64), axis=1) * model.multiples
    ahead = (
        (np.append(grid[1:], 2 * grid[-1]) - prices.columns(cells, count).then("Unsqueeze", [2]))
        / np.diff(grid, append=2 * grid[-1])
    ).then("Clip", 0.0, 1.0)
    reach = reach.beside((ahead @ (factors @ rates).then("Unsqueeze", [2])).then("Squeeze", [2]))
    order = prices.then("TopK", [count], outputs=2, largest=0).second
    campaigns = np.eye(len(rates), count, cells - demand.knots) * (model.base_of == 1)
    prices, reach, odds = (each.then("GatherElements", order, axis=1) for each in (prices, reach, factors @ campaigns))
    none = ((odds + 1.0).then("Log").then("CumSum", 1, reverse=1) + reach).then("Neg").then("Exp")
    bids = reach + odds.then("CumSum", 1, reverse=1) + 1.0
    # Over each gap, the mean chance of several bids: just above its lower end, and at its upper end.
    few = (none * (odds + 1.0) * (bids - odds)).columns(0, count - 1) + (none * bids).columns(1, count)
    paid = (
        ((1.0 - few * 0.5) * (prices.columns(1, count) - prices.columns(0, count - 1)))
        .then("CumSum", 1)
        .then("Pad", [0, 1, 0, 0])
    )
    sold = 1.0 - none
    gains, sold = (each.then("ScatterElements", order, each, axis=1).to(FLOAT) for each in (prices * sold - paid, sold))
    return gains, sold


def _described(model: ForestModel, levels: Value, logits: Value) -> Value:
    cuts, bands = model.cuts, np.arange(len(model.cuts))
    odds, above = logits.at_most(12.0).then("Exp"), np.tril(np.ones((len(cuts), len(cuts))))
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
    last, is_cut = (~right).sum(axis=1) - 1, (right[:, 1:] >= right[:, :-1]).all(axis=1)
    ends = np.pad(edges, ((0, 0), (0, 256)), constant_values=np.inf)
    splits = np.where(nodes[:, 0] < raw, last, ends[np.maximum(nodes[:, 0] - raw, 0), last])
    members = [each for row in right[~is_cut] for each in (*np.flatnonzero(~row), np.nan)]
    owner, pending = np.zeros(len(trees.values), np.int64), [*enumerate(roots.tolist())]
    while pending and not summed:
        tree, node = pending.pop()
        owner[[~each for each in nodes[node, 1:] if each < 0]] = tree
        pending += [(tree, each) for each in nodes[node, 1:].tolist() if each >= 0]

    def tensor(array: Any, kind: type = np.float32) -> Any:
        return numpy_helper.from_array(np.asarray(array, kind))

    children, is_leaf = (
        np.where(nodes[:, 1:] < 0, ~nodes[:, 1:], nodes[:, 1:]).T.tolist(),
        (nodes[:, 1:] < 0).T.astype(int).tolist(),
    )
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


def _peak(model: ForestModel, value: Value, level: Value, bases: Value, start: Value | None, highest: float) -> Value:
    """Return the best price from ``start`` to ``highest``, as ``best_prices`` does. No start is 0."""
    multiples, smooth = model.multiples, int((model.base_of == 0).sum())
    prices, is_capped = bases.then("Gather", model.base_of.astype(np.int64), axis=1) * multiples, math.isfinite(highest)

    def on_curve(price: Value) -> Value:
        passed = ((price / level - multiples[: smooth - 1]) / np.diff(multiples[:smooth])).then("Clip", 0.0, 1.0)
        return value.columns(0, 1) + (passed * (value.columns(1, smooth) - value.columns(0, smooth - 1))).then(
            "ReduceSum", [1]
        )

    allowed = value if start is None else (prices >= start).choose(value, -np.inf)
    allowed = (prices <= highest).choose(allowed, -np.inf) if is_capped else allowed
    at = allowed.then("ArgMax", axis=1)
    price, best = prices.then("GatherElements", at, axis=1), allowed.then("GatherElements", at, axis=1)
    if start is not None:
        is_better = best > (at_start := on_curve(start))
        price, at, best = is_better.choose(price, start), is_better.choose(at, 0), best.at_least(at_start)
    if is_capped:
        is_best = (level * multiples[smooth - 1] > highest) & (on_curve(level * 0.0 + highest) > best)
        price, at = is_best.choose(highest, price), is_best.choose(0, at)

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
