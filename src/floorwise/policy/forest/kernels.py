"""The loops of a forest's prediction. Training uses the same ones, so the two cannot drift apart."""

from __future__ import annotations

import math

import numpy as np

from floorwise.core.allocation import empty, zeros
from floorwise.core.arrays import Bytes, Codes, Floats, Ints, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.policy.forest.demand import MOST_EXPECTED_BIDS
from floorwise.policy.forest.prices import LEVEL, UNIT

_BATCH = 256  # rows that walk down a tree together


@kernel
def to_bins(values: Singles, edges: Singles, bins: Bytes, start: int) -> None:
    """Write into ``bins[:, start:]`` how many of each column's sorted edges lie below the value."""
    for i in range(len(values)):
        for j in range(values.shape[1]):
            count = np.int32(0)  # as wide as a single, so that a vector of comparisons adds up as it is
            for k in range(edges.shape[1]):
                count = np.int32(count + (edges[j, k] < values[i, j]))
            bins[i, start + j] = count


@kernel
def demand_curves(
    all_factors: Floats,
    knot: Ints,
    share: Floats,
    rates: Floats,
    rivalry: float,
    bases: Floats,
    base_of: Codes,
    multiples: Floats,
) -> Singles:
    """Return each row's gain at each price over its level, then its sell rates, then its revenue with no reserve.

    At a price r, let H be the Poisson bids expected at or above it, and q the chance of each peak at or above it::

        P[no bid]   = exp(-H) * product of (1 - q)
        P[one bid]  = P[no bid] * (G + sum of q / (1 - q))
        revenue(r)  = r * (1 - P[no bid]) + integral from r up of P[several bids]

    G is H for independent bidders, and otherwise (1 - exp(-aH)) / a for a = rivalry - 1. The last line is formula A.1
    of Mohri and Muñoz Medina (2014). Its integral is taken by trapezoids, in one walk down the prices.
    """
    count = len(multiples)
    cells = len(rates)
    knots = knot[-1] + 2
    extra_rivalry = rivalry - 1
    curves = empty((len(all_factors), 2 * count + 1), np.float32)
    from_cell_up = zeros(cells + 1, np.float64)
    price = empty(count, np.float64)
    order = empty(count, np.int64)
    revenue = empty(count, np.float64)
    for i in range(len(all_factors)):
        factors = all_factors[i]
        for cell in range(cells - 1, -1, -1):
            factor = (1 - share[cell]) * factors[knot[cell]] + share[cell] * factors[knot[cell] + 1]
            from_cell_up[cell] = from_cell_up[cell + 1] + rates[cell] * factor

        # An insertion sort is quick here, since the level's multiples come first and are in order already.
        for k in range(count):
            price[k] = multiples[k] * (bases[i, base_of[k]] / bases[i, LEVEL])
            place = k
            while place and price[order[place - 1]] > price[k]:
                order[place] = order[place - 1]
                place = place - 1
            order[place] = k

        no_peak_bid = 1.0
        peak_odds = 0.0
        integral = 0.0
        several_bids = 0.0
        previous_price = price[order[-1]]
        cell = cells - 1
        for k in order[::-1]:
            while cell and multiples[cell] > price[k]:
                cell -= 1
            cell_end = multiples[cell + 1] if cell + 1 < cells else 2 * multiples[cell]
            passed = min((price[k] - multiples[cell]) / (cell_end - multiples[cell]), 1.0)
            expected = from_cell_up[cell] + passed * (from_cell_up[cell + 1] - from_cell_up[cell])
            no_arrival = math.exp(-expected)
            arrival_odds = expected
            if extra_rivalry:
                arrival_odds = -math.expm1(-extra_rivalry * min(expected, MOST_EXPECTED_BIDS)) / extra_rivalry

            # The trapezoid ends just above this price, so a peak at the price joins only after it.
            at_most_one = no_arrival * no_peak_bid * (1 + arrival_odds + peak_odds)
            integral += (previous_price - price[k]) * (several_bids + 1 - at_most_one) / 2
            if base_of[k] == UNIT:
                odds = factors[knots + k - cells]
                no_peak_bid = no_peak_bid / (1 + odds)
                peak_odds = peak_odds + odds

            no_bid = no_arrival * no_peak_bid
            several_bids = 1 - no_bid * (1 + arrival_odds + peak_odds)
            previous_price = price[k]
            revenue[k] = integral + price[k] * (1 - no_bid)
            curves[i, count + k] = 1 - no_bid

        # The walk ends at a price of 0, where the integral is the revenue with no reserve.
        for k in range(count):
            curves[i, k] = revenue[k] - integral
        curves[i, -1] = integral
    return curves


@kernel
def leaves_of(bins: Bytes, roots: Codes, nodes: Codes, sides: Bytes) -> Codes:
    """Return the leaf that each row reaches in each tree. ``Trees`` describes the arrays.

    The rows of a batch take one step each in turn, so that their reads from memory overlap. Unsigned indices spare
    numba its check for negative ones.
    """
    leaves = empty((len(bins), len(roots)), np.int32)
    walking_rows = empty(_BATCH, np.uint32)
    walking_nodes = empty(_BATCH, np.uint32)
    for start in range(0, len(bins), _BATCH):
        size = min(_BATCH, len(bins) - start)
        for tree in range(len(roots)):
            for place in range(size):
                walking_rows[place] = start + place
                walking_nodes[place] = roots[tree]
                leaves[start + place, tree] = ~roots[tree]  # which stands if the tree is a single leaf

            count = size if roots[tree] >= 0 else 0
            while count:
                still_walking = np.uint64(0)
                for place in range(count):
                    i = walking_rows[place]
                    node = walking_nodes[place]
                    value = bins[i, np.uint32(nodes[node, 0])]
                    goes_right = (sides[node, value >> 3] >> (value & 7)) & 1
                    child = nodes[node, np.uint32(1 + goes_right)]

                    # To avoid a branch, the row is written both as finished and as walking on. The wrong one of the
                    # two is overwritten later.
                    leaves[i, tree] = ~child
                    walking_rows[still_walking] = i
                    walking_nodes[still_walking] = child
                    still_walking += np.uint64(child >= 0)
                count = int(np.int64(still_walking))
    return leaves


@kernel
def leaf_sums(leaves: Codes, values: Singles) -> Singles:
    """Sum the rows of ``values`` that each auction's leaves point to."""
    total = zeros((len(leaves), values.shape[1]), np.float32)
    for i in range(len(leaves)):
        for leaf in leaves[i]:
            add_row(total, i, values, leaf, 1.0)
    return total


@kernel
def best_prices(
    curves: Singles,
    bases: Floats,
    base_of: Codes,
    multiples: Floats,
    sale_cost: Floats,
    lowest: float,
    highest: float,
) -> Floats:
    """Return each row's price with the highest payoff, from ``lowest`` to ``highest``.

    ``curves`` hold the gain at each price in units of the level, then the sell rates. Price k is
    ``multiples[k] * bases[base_of[k]]``, and each sale forgoes ``sale_cost``. The level's own multiples come first,
    from 0, and lie on a smooth curve: the limits are read off it, and its maximum is refined by a parabola.
    """
    count = len(multiples)
    cells = np.int64(0)  # with a plain 0, numba would compile ``_interpolate`` for that constant too
    for base in base_of:
        cells += base == LEVEL
    floors = empty(len(curves), np.float64)
    payoff = empty(count, np.float64)
    for i in range(len(curves)):
        level = bases[i, LEVEL]
        for k in range(count):
            payoff[k] = curves[i, k] - sale_cost[i] / level * curves[i, count + k]

        # Try the lowest price that makes sense, each listed price within the limits, and the highest.
        start = min(max(lowest, sale_cost[i]), highest)  # a floor under the worth of keeping the item never pays
        price = start
        best_payoff = _interpolate(start / level, multiples, payoff, cells)
        best = -1
        for k in range(count):
            if payoff[k] > best_payoff and start <= multiples[k] * bases[i, base_of[k]] <= highest:
                price = multiples[k] * bases[i, base_of[k]]
                best_payoff = payoff[k]
                best = k
        is_capped = highest < level * multiples[cells - 1]
        if is_capped and _interpolate(highest / level, multiples, payoff, cells) > best_payoff:
            price = highest
            best = -1

        # Move to the vertex of the parabola through the best multiple and its two neighbours.
        if 1 < best < cells - 1 and payoff[best] >= max(payoff[best - 1], payoff[best + 1]):
            left = multiples[best] - multiples[best - 1]
            right = multiples[best + 1] - multiples[best]
            rise = (payoff[best] - payoff[best - 1]) / left
            fall = (payoff[best] - payoff[best + 1]) / right
            if rise + fall > 0:
                price += level * ((left + right) * rise / (rise + fall) - left) / 2
        floors[i] = min(max(price, start), highest)
    return floors


@kernel
def _interpolate(at: float, places: Floats, values: Floats, count: np.int64) -> float:
    """Read a value off the line through the first ``count`` points, which is flat after the last."""
    for k in range(1, count):
        if at < places[k]:
            slope = (values[k] - values[k - 1]) / (places[k] - places[k - 1])
            return values[k - 1] + (at - places[k - 1]) * slope
    return values[count - 1]
