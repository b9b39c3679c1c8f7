"""The loops of a forest's prediction. Training uses the same ones, so the two cannot drift apart."""

from __future__ import annotations

import math

import numpy as np

from floorwise.core.arrays import Bytes, Codes, Floats, Ints, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.policy.forest.demand import SURE_REACH
from floorwise.policy.forest.prices import LEVEL, UNIT


@kernel
def to_bins(values: Singles, edges: Singles, bins: Bytes, start: int) -> None:
    """Write into ``bins[:, start:]`` how many of each column's sorted edges lie below the value."""
    for i in range(len(values)):
        for j in range(values.shape[1]):
            count = 0
            for k in range(edges.shape[1]):
                count += edges[j, k] < values[i, j]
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

    Let H be the other bids' rates at or above a price, and q the chances of the campaigns above it. No bid reaches it
    with the chance exp(-H) times the product of (1 - q). Exactly one does with that times (G + the sum of their odds),
    where G = (1 - exp(-aH)) / a for a = rivalry - 1, which is H for independent bidders.
    Revenue follows by formula A.1, in one walk down the prices.
    """
    count = len(multiples)
    cells = len(rates)
    knots = knot[-1] + 2
    out = np.empty((len(all_factors), 2 * count + 1), np.float32)
    excess = rivalry - 1
    above = np.zeros(cells + 1)
    price = np.empty(count)
    order = np.empty(count, np.int64)
    earned = np.empty(count)
    for i in range(len(all_factors)):
        factors = all_factors[i]
        for cell in range(cells - 1, -1, -1):
            k = knot[cell]
            above[cell] = above[cell + 1] + rates[cell] * (
                (1 - share[cell]) * factors[k] + share[cell] * factors[k + 1]
            )
        for k in range(count):  # the level's multiples come first, and in order already
            price[k] = multiples[k] * (bases[i, base_of[k]] / bases[i, LEVEL])
            at = k
            while at and price[order[at - 1]] > price[k]:
                order[at] = order[at - 1]
                at = at - 1
            order[at] = k
        absent = 1.0
        odds = 0.0
        paid = 0.0
        several = 0.0
        before = price[order[-1]]
        cell = cells - 1
        for k in order[::-1]:
            while cell and multiples[cell] > price[k]:
                cell -= 1
            end = multiples[cell + 1] if cell + 1 < cells else 2 * multiples[cell]
            reach = above[cell] + min((price[k] - multiples[cell]) / (end - multiples[cell]), 1.0) * (
                above[cell + 1] - above[cell]
            )
            none = math.exp(-reach)
            reach = -math.expm1(-excess * min(reach, SURE_REACH)) / excess if excess else reach
            paid += (before - price[k]) * (several + 1 - none * absent * (1 + reach + odds)) / 2
            if base_of[k] == UNIT:
                absent = absent / (1 + factors[knots + k - cells])
                odds = odds + factors[knots + k - cells]
            several = 1 - none * absent * (1 + reach + odds)
            before = price[k]
            earned[k] = paid + price[k] * (1 - none * absent)
            out[i, count + k] = 1 - none * absent
        for k in range(count):
            out[i, k] = earned[k] - paid
        out[i, -1] = paid
    return out


@kernel
def leaves_of(bins: Bytes, roots: Codes, nodes: Codes, sides: Bytes) -> Codes:
    """Return the leaf that each auction reaches in each tree.

    A node is (column, left, right); a negative child c is the leaf ~c. Bit b of a node's ``sides`` is set if
    the bin b goes right, which serves numbers, categories and missing values alike.
    """
    leaves = np.empty((len(bins), len(roots)), np.int32)
    moving = np.empty((2, 256), np.uint32)
    for start in range(0, len(bins), 256):
        size = min(256, len(bins) - start)
        for tree in range(len(roots)):
            for at in range(size):
                moving[0, at] = start + at
                moving[1, at] = roots[tree]
                leaves[start + at, tree] = ~roots[tree]
            count = size if roots[tree] >= 0 else 0
            while count:  # a step for each auction in turn, so that their memory reads overlap
                left = np.uint64(0)
                for at in range(count):
                    i = moving[0, at]
                    node = moving[1, at]
                    slot = bins[i, np.uint32(nodes[node, 0])]
                    child = nodes[node, np.uint32(1 + ((sides[node, slot >> 3] >> (slot & 7)) & 1))]
                    leaves[i, tree] = ~child
                    moving[0, left] = i
                    moving[1, left] = child
                    left += np.uint64(child >= 0)
                count = int(np.int64(left))
    return leaves


@kernel
def leaf_sums(leaves: Codes, values: Singles) -> Singles:
    """Sum the rows of ``values`` that each auction's leaves point to."""
    total = np.zeros((len(leaves), values.shape[1]), np.float32)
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
    keep: Floats,
    lowest: float,
    highest: float,
) -> Floats:
    """Return the price with the highest payoff, between ``lowest`` and ``highest``.

    ``curves`` hold the gain at each price in units of the level, then the sell rates. Price k is
    ``multiples[k] * bases[base_of[k]]``, and each sale forgoes ``keep``. The level's own multiples come first,
    from 0, and lie on a smooth curve: the limits are read off it, and its peak is refined by a parabola.
    """
    count = len(multiples)
    smooth = 0
    for base in base_of:
        smooth += base == LEVEL
    floors = np.empty(len(curves))
    value = np.empty(count)
    for i in range(len(curves)):
        level = bases[i, LEVEL]
        for k in range(count):
            value[k] = curves[i, k] - keep[i] / level * curves[i, count + k]
        start = min(max(lowest, keep[i]), highest)  # a floor under the worth of keeping the item never pays
        price = start
        best = _between(start / level, multiples, value, smooth)
        at = -1
        for k in range(count):
            if value[k] > best and start <= multiples[k] * bases[i, base_of[k]] <= highest:
                price = multiples[k] * bases[i, base_of[k]]
                best = value[k]
                at = k
        capped = highest < level * multiples[smooth - 1]
        if capped and _between(highest / level, multiples, value, smooth) > best:
            price = highest
            at = -1
        if 1 < at < smooth - 1 and value[at] >= max(value[at - 1], value[at + 1]):
            left = multiples[at] - multiples[at - 1]
            right = multiples[at + 1] - multiples[at]
            rise = (value[at] - value[at - 1]) / left
            fall = (value[at] - value[at + 1]) / right
            if rise + fall > 0:
                price += level * ((left + right) * rise / (rise + fall) - left) / 2
        floors[i] = min(max(price, start), highest)
    return floors


@kernel
def _between(at: float, places: Floats, values: Floats, count: int) -> float:
    """Read a value off the line through the first ``count`` points, which is flat after the last."""
    for k in range(1, count):
        if at < places[k]:
            return values[k - 1] + (at - places[k - 1]) * ((values[k] - values[k - 1]) / (places[k] - places[k - 1]))
    return values[count - 1]
