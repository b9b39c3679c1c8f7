"""The compiled loops of a position auction.

Under every pricing rule, a winner's payment is a weighted sum of max(reserve x its quality, a score), over its own
score and those below. ``_weight`` holds the rules, numbered as ``Position`` lists them, and both loops serve them all.
"""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.core.compiled import kernel


@kernel
def _weight(pricing: int, weights: Floats, offered: int, slot: int, other: int) -> float:
    """Return how much the score in the place ``other`` counts in the payment for ``slot``."""
    if pricing == 2:
        return weights[other - 1] - (weights[other] if other < offered else 0.0) if other > slot else 0.0
    return weights[slot] if other == slot + 1 - pricing else 0.0


@kernel
def _enter(bid: int, score: float, places: Ints, scores: Floats, offered: int) -> bool:
    """Rank a bid among the best ``offered + 1`` so far, and return whether it is one. The earlier wins a tie."""
    if score <= scores[offered]:
        return False
    at = offered
    while at and scores[at - 1] < score:
        places[at], scores[at] = places[at - 1], scores[at - 1]
        at -= 1
    places[at], scores[at] = bid, score
    return True


@kernel
def clear_slots(
    starts: Ints, amount: Floats, factor: Floats, weights: Floats, offered: Ints, pricing: int, reserves: Floats
) -> tuple[Ints, Ints, Floats]:
    """Return each winner's bid, its slot, and what it pays for all its clicks."""
    most, found = min(len(amount), len(offered) * len(weights)), 0
    winners, slots, paid = np.empty(most, np.int64), np.empty(most, np.int64), np.zeros(most)
    places, scores = np.empty(len(weights) + 1, np.int64), np.empty(len(weights) + 1)
    for i in range(len(offered)):
        scores[:] = 0.0
        for bid in range(starts[i], starts[i + 1]):
            if amount[bid] >= reserves[bid]:
                _enter(bid, amount[bid] * factor[bid], places, scores, offered[i])
        for slot in range(offered[i]):
            if scores[slot] > 0:
                bid = places[slot]
                winners[found], slots[found] = bid, slot
                for other in range(slot, offered[i] + 1):
                    paid[found] += _weight(pricing, weights, offered[i], slot, other) * max(
                        reserves[bid] * factor[bid], scores[other]
                    )
                found += 1
    return winners[:found], slots[:found], paid[:found]


@kernel
def trace_knots(
    starts: Ints,
    amount: Floats,
    factor: Floats,
    weights: Floats,
    offered: Ints,
    pricing: int,
    clicks: Floats,
    knots: Floats,
) -> Ints:
    """Lower each auction's reserve from its top bid to 0, and note every change in its revenue.

    An ad enters at its bid, and a payment stops falling where a score takes over from the reserve. The knots are
    written if there is room for them. Return where each auction's start.
    """
    first, found, writes = np.zeros(len(offered) + 1, np.int64), 0, knots.shape[1] > 0
    places, scores = np.empty(len(weights) + 1, np.int64), np.empty(len(weights) + 1)
    for i in range(len(offered)):
        scores[:] = 0.0
        level = slope = sold = 0.0
        for bid in range(starts[i], starts[i + 1]):
            high, low = amount[bid], amount[bid + 1] if bid + 1 < starts[i + 1] else 0.0
            entry = found
            has_entered = _enter(bid, high * factor[bid], places, scores, offered[i])
            found += has_entered
            flat = rising = filled = bent_level = bent_slope = 0.0
            for slot in range(offered[i]):
                if scores[slot] == 0:
                    break
                own = factor[places[slot]]
                filled += weights[slot] * clicks[places[slot]] if len(clicks) else 1 / offered[i]
                for other in range(slot, offered[i] + 1):
                    weight = _weight(pricing, weights, offered[i], slot, other)
                    if weight == 0:
                        continue
                    bend = scores[other] / own
                    if bend >= high * (1 - 1e-12):
                        flat += weight * scores[other]
                        continue
                    rising += weight * own
                    if bend >= low * (1 - 1e-12) and bend > 0:
                        bent_level, bent_slope = bent_level + weight * scores[other], bent_slope - weight * own
                        if writes:
                            knots[0, found], knots[1, found], knots[2, found], knots[3, found] = (
                                bend,
                                weight * scores[other],
                                -weight * own,
                                0.0,
                            )
                        found += 1
            if has_entered and writes:
                knots[0, entry], knots[1, entry], knots[2, entry], knots[3, entry] = (
                    high,
                    flat - level,
                    rising - slope,
                    filled - sold,
                )
            level, slope, sold = flat + bent_level, rising + bent_slope, filled
        first[i + 1] = found
    return first
