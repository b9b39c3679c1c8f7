"""A forest as a graph. It follows ``ForestModel`` and the loops of ``policy/forest/kernels.py`` step by step.

A graph has no loops, so a running sum along the prices is a product with a triangular matrix, or a ``CumSum``. Every
value has a row for each auction.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.exports.onnx.columns import Columns
from floorwise.exports.onnx.graph import DOUBLE, FLOAT, INT, Value
from floorwise.exports.onnx.trees import leaf_indices, sum_of_leaves
from floorwise.policy.features import Vocabulary
from floorwise.policy.forest.bands import HIGHEST_BAND_LOGIT, LEAST_CUT_WEIGHT, SHARP_POWER, SOFT_POWER, Bands
from floorwise.policy.forest.demand import (
    COARSE_BINS,
    HIGHEST_LOGIT,
    INACTIVE_LOGIT,
    LEAST_BEST_GAIN,
    MOST_EXPECTED_BIDS,
    DemandModel,
)
from floorwise.policy.forest.level import WIDEST_LOG, LevelModel, NumericBinner
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.forest.prices import HIGHEST_ANCHOR, LEVEL, UNIT, PriceList
from floorwise.policy.seller import Limits


class _Contexts(NamedTuple):
    """What the first two stages say of each row."""

    slots: Value
    raw_bins: Value
    log_level: Value
    level: Value
    anchor: Value
    bases: Value


def forest_floors(model: ForestModel, columns: Columns, unsold: Value | float, limits: Limits, rows: Value) -> Value:
    """Return each row's floor. ``rows`` is a column of zeros."""
    contexts = _contexts(model, columns, rows)
    count = len(model.prices.multiples)
    highest = model.highest_floor(limits)
    low = limits.lowest / model.unit
    high = highest / model.unit

    # Where a sale forgoes nothing, the graph can leave out the sell rates.
    net_unsold = unsold - model.sale_bonus
    needs_sell_rates = isinstance(net_unsold, Value) or net_unsold != 0
    payoff = _curves(model, contexts, needs_sell_rates)
    start = None
    if needs_sell_rates or low:
        sale_cost = (rows + net_unsold) / model.unit
        start = sale_cost.then("Clip", low, high)
        if needs_sell_rates:
            payoff = payoff.columns(0, count) - sale_cost / contexts.level * payoff.columns(count, 2 * count)
    price = _best_price(model.prices, payoff, contexts, start, high)

    # Dividing by the unit and multiplying again must not lift a limit over a bid that equals it.
    floors = price * model.unit
    if low:
        floors = price.equals(low).choose(float(limits.lowest), floors)
    if math.isfinite(high):
        floors = price.equals(high).choose(float(highest), floors)
    return floors


def _contexts(model: ForestModel, columns: Columns, rows: Value) -> _Contexts:
    slots = _slots(model.level, columns, rows)
    raw_bins = slots.columns(0, len(model.level.inputs)).pick(model.level.bin_of.astype(np.float32))
    log_level = _log_level(model.level, slots, raw_bins)
    level = log_level.then("Exp")

    anchor = level
    if model.prices.anchor is not None:
        given = columns.numbers(model.prices.anchor) / model.prices.anchor_unit
        anchor = (given > 0.0).choose(given.at_most(HIGHEST_ANCHOR), level)
    return _Contexts(slots, raw_bins, log_level, level, anchor, bases=level.beside(rows + 1.0, anchor))


def _slots(model: LevelModel, columns: Columns, rows: Value) -> Value:
    """Return each row's slots. All numbers are binned in one step, and the inputs are then put back in order."""
    *input_offsets, intercept_slot = model.offsets
    inputs = list(zip(model.inputs, input_offsets, strict=True))
    labels = [(coding, offset) for coding, offset in inputs if isinstance(coding, Vocabulary)]
    numbers = [(coding, offset) for coding, offset in inputs if isinstance(coding, NumericBinner)]
    numbers.sort(key=lambda pair: pair[0].feature.is_clock)
    label_offsets = [offset for _, offset in labels]
    number_offsets = [offset for _, offset in numbers]

    parts = [columns.slots(coding, offset) for coding, offset in labels]
    if numbers:
        parts.append(columns.binners([coding for coding, _ in numbers], number_offsets))
    parts.append(rows.to(INT) + intercept_slot)

    order = np.argsort([*label_offsets, *number_offsets, intercept_slot])
    return parts[0].beside(*parts[1:]).then("Gather", order, axis=1)


def _log_level(model: LevelModel, slots: Value, raw_bins: Value) -> Value:
    scores = slots.pick(model.scores_of).added_in_order()
    total = scores.columns(0, 1)
    if len(model.booster.roots):
        total = total + sum_of_leaves(model.booster, model.edges, raw_bins, scores, len(model.inputs))
    return total.to(DOUBLE).then("Clip", -WIDEST_LOG, WIDEST_LOG)


def _curves(model: ForestModel, contexts: _Contexts, with_sell_rates: bool) -> Value:
    """Return the gain at each price, and if asked, after those the sell rates."""
    demand = model.demand
    level_features = contexts.log_level.beside(contexts.anchor / contexts.level)
    predicted = None
    if isinstance(demand, Bands):
        derived = _band_features(demand, level_features, _logits(demand, contexts.slots)).to(FLOAT)
    else:
        logits = _logits(demand, _with_pair_cells(demand, contexts.slots))
        gains, sold = _demand_curves(model.prices, demand, logits, contexts.bases / contexts.level)
        best_gain = gains.then("ReduceMax", [1]).at_least(np.float32(LEAST_BEST_GAIN))
        shares = gains.then("Gather", demand.landmark_prices, axis=1) / best_gain
        derived = level_features.beside(logits).to(FLOAT).beside(shares)
        predicted = gains.beside(sold) if with_sell_rates else gains

    correction = model.correction
    count = len(model.prices.multiples)
    width = 2 * count if with_sell_rates else count
    leaves = leaf_indices(correction.trees, correction.edges, contexts.raw_bins, derived, len(model.level.inputs))
    curves = leaves.pick(np.ascontiguousarray(correction.trees.values[:, :width])).added_in_order()
    if predicted is not None:
        curves = curves + predicted * np.float32(correction.trust)
    return curves.to(DOUBLE)


def _logits(demand: DemandModel | Bands, slots: Value) -> Value:
    return slots.pick(demand.table[demand.row_of]).added_in_order().to(DOUBLE)


def _with_pair_cells(demand: DemandModel, slots: Value) -> Value:
    """Return the rows' slots, and after them the cell of each pair."""
    if not demand.pairs:
        return slots
    input_count = max(map(max, demand.pairs)) + 1
    to_cells = np.zeros((input_count, len(demand.pairs)))
    for index, (first, second) in enumerate(demand.pairs):
        to_cells[first, index] = COARSE_BINS
        to_cells[second, index] = 1
    bins = slots.columns(0, input_count).pick(demand.coarse_of.astype(np.float64))
    return slots.beside((bins @ to_cells).to(INT) + demand.pair_offsets)


def _factors(demand: DemandModel, logits: Value) -> Value:
    """Return the factor at each knot, and then the odds that each peak is bid."""
    factors = logits.at_most(HIGHEST_LOGIT).then("Exp")
    if not len(demand.inside):
        return factors
    end = demand.knots + len(demand.inside)
    plain_odds = factors.columns(demand.knots, end)
    odds = (plain_odds * demand.inside + demand.outside) / (plain_odds * (1 - demand.inside) + (1 - demand.outside))
    is_active = logits.columns(demand.knots, end) > INACTIVE_LOGIT / 2
    return factors.columns(0, demand.knots).beside(is_active.choose(odds, 0.0))


def _cell_rates(demand: DemandModel) -> Floats:
    """Return the matrix that turns the factors into the bids expected in each cell."""
    knot, share = demand.interpolation
    cells = np.arange(len(demand.rates))
    rates = np.zeros((demand.knots + len(demand.inside), len(cells)))
    rates[knot, cells] = demand.rates * (1 - share)
    rates[knot + 1, cells] = demand.rates * share
    return rates


def _arrival_odds(demand: DemandModel, expected: Value) -> Value:
    """Return the chance of exactly one bid outside the peaks, over that of none."""
    extra_rivalry = demand.rivalry - 1
    if not extra_rivalry:
        return expected
    return (1.0 - (expected.at_most(MOST_EXPECTED_BIDS) * -extra_rivalry).then("Exp")) / extra_rivalry


def _demand_curves(prices: PriceList, demand: DemandModel, logits: Value, bases: Value) -> tuple[Value, Value]:
    """Return the gains and the sell rates of the kernel ``demand_curves``. The ``bases`` are over the level."""
    cells = len(demand.rates)
    factors = _factors(demand, logits)
    from_cell_up = factors @ (_cell_rates(demand) @ np.tril(np.ones((cells, cells))))
    if len(prices.multiples) == cells:
        gains, sold = _curves_at_level_multiples(prices.multiples, demand, from_cell_up)
    else:
        gains, sold = _curves_at_mixed_prices(prices, demand, factors, from_cell_up, bases)
    return gains.to(FLOAT), sold.to(FLOAT)


def _curves_at_level_multiples(multiples: Floats, demand: DemandModel, expected: Value) -> tuple[Value, Value]:
    """Return gains and sell rates where all rows have the same prices, so that the integral is one fixed matrix."""
    count = len(multiples)
    half_gaps = np.diff(multiples, append=multiples[-1])[:, None] / 2
    lower_ends = np.triu(np.ones((count, count)), 1) * half_gaps
    trapezoids = lower_ends + np.roll(lower_ends, 1, axis=0)

    no_bid = expected.then("Neg").then("Exp")
    sold = 1.0 - no_bid
    several_bids = sold - no_bid * _arrival_odds(demand, expected)
    return sold * multiples - several_bids @ trapezoids, sold


def _curves_at_mixed_prices(
    listed: PriceList, demand: DemandModel, factors: Value, from_cell_up: Value, bases: Value
) -> tuple[Value, Value]:
    """Return gains and sell rates where peaks or an anchor make the order of the prices differ between rows."""
    cells = len(demand.rates)
    count = len(listed.multiples)
    rates = _cell_rates(demand)
    prices = _prices_of(listed, bases)

    # The bids expected at or above each other price come from the share of each cell that lies above it.
    cell_starts = listed.multiples[:cells]
    cell_ends = np.append(cell_starts[1:], 2 * cell_starts[-1])
    other_prices = prices.columns(cells, count).then("Unsqueeze", [2])
    share_above = ((cell_ends - other_prices) / (cell_ends - cell_starts)).then("Clip", 0.0, 1.0)
    in_cell = (factors @ rates).then("Unsqueeze", [2])
    expected = from_cell_up.beside((share_above @ in_cell).then("Squeeze", [2]))

    # Each peak's odds go to the place of its price. Then every row is sorted by price.
    peak_to_price = np.eye(len(rates), count, cells - demand.knots) * (listed.base_of == UNIT)
    order = prices.then("TopK", [count], outputs=2, largest=0).second
    prices = prices.then("GatherElements", order, axis=1)
    expected = expected.then("GatherElements", order, axis=1)
    odds = (factors @ peak_to_price).then("GatherElements", order, axis=1)

    no_bid = ((odds + 1.0).then("Log").then("CumSum", 1, reverse=1) + expected).then("Neg").then("Exp")
    at_most_one_odds = _arrival_odds(demand, expected) + odds.then("CumSum", 1, reverse=1) + 1.0
    at_most_one = no_bid * at_most_one_odds
    at_most_one_just_above = no_bid * (odds + 1.0) * (at_most_one_odds - odds)  # without any peak at the price itself

    # Each gap's trapezoid runs from just above its lower end to its upper end.
    mean_several = 1.0 - (at_most_one_just_above.columns(0, count - 1) + at_most_one.columns(1, count)) * 0.5
    gaps = prices.columns(1, count) - prices.columns(0, count - 1)
    integral = (mean_several * gaps).then("CumSum", 1).then("Pad", [0, 1, 0, 0])

    def unsort(value: Value) -> Value:
        return value.then("ScatterElements", order, value, axis=1)

    sold = 1.0 - no_bid
    return unsort(prices * sold - integral), unsort(sold)


def _band_features(bands: Bands, level_features: Value, logits: Value) -> Value:
    """Return the derived features of ``Bands.predict``."""
    cuts = bands.cuts
    count = len(cuts)
    from_cut_up = np.tril(np.ones((count, count)))
    odds = logits.at_most(HIGHEST_BAND_LOGIT).then("Exp")
    no_bid = ((odds + 1.0).then("Log") @ -from_cut_up).then("Exp")
    several_bids = 1.0 - no_bid * (odds @ from_cut_up + 1.0)

    widths = np.diag(np.diff(cuts, prepend=cuts[0]))
    if not bands.absolute_cuts:
        widths = (widths + np.roll(widths, -1, axis=0)) / 2
    gain = (1.0 - no_bid) * cuts - several_bids @ (widths @ from_cut_up.T)
    shares = gain / gain.then("ReduceMax", [1]).at_least(LEAST_BEST_GAIN)

    # The sharp weights and the soft ones lie side by side, so that one product gives both means.
    soft_weights = shares.at_least(0.0).then("Pow", float(SOFT_POWER)) + LEAST_CUT_WEIGHT
    weights = soft_weights.then("Pow", float(SHARP_POWER)).beside(soft_weights)
    weighted_cuts = weights @ np.kron(np.eye(2), np.arange(count)[:, None])
    total_weights = weights @ np.kron(np.eye(2), np.ones((count, 1)))
    return level_features.beside(no_bid.columns(0, 1), weighted_cuts / total_weights, logits, shares)


def _prices_of(listed: PriceList, bases: Value) -> Value:
    return bases.then("Gather", listed.base_of.astype(np.int64), axis=1) * listed.multiples


def _best_price(listed: PriceList, payoff: Value, contexts: _Contexts, start: Value | None, highest: float) -> Value:
    """Return the best price from ``start`` to ``highest``, as the kernel ``best_prices`` does. No start is 0."""
    level = contexts.level
    level_multiples = listed.of(LEVEL)
    prices = _prices_of(listed, contexts.bases)
    is_capped = math.isfinite(highest)

    allowed_payoff = payoff
    if start is not None:
        allowed_payoff = (prices >= start).choose(allowed_payoff, -np.inf)
    if is_capped:
        allowed_payoff = (prices <= highest).choose(allowed_payoff, -np.inf)
    best = allowed_payoff.then("ArgMax", axis=1)
    price = prices.then("GatherElements", best, axis=1)
    best_payoff = allowed_payoff.then("GatherElements", best, axis=1)

    # Where a limit wins, ``best`` becomes 0, which is never refined.
    if start is not None:
        start_payoff = _interpolate(level_multiples, payoff, start / level)
        beats_start = best_payoff > start_payoff
        price = beats_start.choose(price, start)
        best = beats_start.choose(best, 0)
        best_payoff = best_payoff.at_least(start_payoff)
    if is_capped:
        cap_payoff = _interpolate(level_multiples, payoff, (level * 0.0 + highest) / level)
        cap_wins = (level * level_multiples[-1] > highest) & (cap_payoff > best_payoff)
        price = cap_wins.choose(highest, price)
        best = cap_wins.choose(0, best)

    price = _refine_by_parabola(listed, payoff, best, price, level)
    if start is not None:
        price = price.at_least(start)
    return price.at_most(highest) if is_capped else price


def _interpolate(level_multiples: Floats, payoff: Value, multiple: Value) -> Value:
    """Return the payoff at any multiple of the level: the first payoff, plus the passed share of each step after it."""
    count = len(level_multiples)
    passed = ((multiple - level_multiples[:-1]) / np.diff(level_multiples)).then("Clip", 0.0, 1.0)
    steps = payoff.columns(1, count) - payoff.columns(0, count - 1)
    return payoff.columns(0, 1) + (passed * steps).then("ReduceSum", [1])


def _refine_by_parabola(listed: PriceList, payoff: Value, best: Value, price: Value, level: Value) -> Value:
    """Move a best price among the level's multiples to the vertex of the parabola through it and its neighbours."""
    multiples = listed.multiples
    places = np.arange(len(multiples))
    is_refined = (places > 1) & (places < len(listed.of(LEVEL)) - 1)
    # Any other price is its own neighbour. Its slopes are then 0, and so it stays.
    neighbours = places[:, None] + np.where(is_refined[:, None], [-1, 1], 0)
    gaps = np.abs(multiples[neighbours] - multiples[:, None])

    # Each of these has two columns: towards the left neighbour, and towards the right one.
    place = best.then("Squeeze", [1])
    widths = place.pick(np.where(gaps > 0, gaps, 1.0))
    neighbour_payoffs = payoff.then("GatherElements", place.pick(neighbours), axis=1)
    slopes = (payoff.then("GatherElements", best, axis=1) - neighbour_payoffs) / widths

    both_sides = np.ones((2, 1))
    total_slope = slopes @ both_sides
    shift = (widths @ both_sides * slopes.columns(0, 1) / total_slope - widths.columns(0, 1)) * level * 0.5
    is_maximum = (slopes.then("ReduceMin", [1]) >= 0.0) & (total_slope > 0.0)
    return is_maximum.choose(price + shift, price)
