"""The compiled loops of a position auction.

Under every pricing rule, a winner's payment is a weighted sum of max(reserve x its quality, a score), over its own
score and those below. ``_weight`` and ``_score_to_beat`` hold the rules, and both loops serve them all.
"""

from __future__ import annotations

import numpy as np

from floorwise.auction.position import Ads, Slots
from floorwise.core.arrays import Floats, Ints
from floorwise.core.compiled import kernel

# The values of ``position.Pricing``. They are repeated here because numba's cache does not see edits in other files.
_OWN = 1
_VICKREY = 2
#: A bend within rounding error of a bid counts as lying at that bid.
_JUST_UNDER = 1 - 1e-12


@kernel
def _weight(slots: Slots, offered: int, slot: int, other: int) -> float:
    """Return how much the score in the place ``other`` counts in the payment for ``slot``."""
    weights = slots.weights
    if slots.pricing == _VICKREY:
        if other == slot:
            return 0.0
        return weights[other - 1] - (weights[other] if other < offered else 0.0)
    setter = slot if slots.pricing == _OWN else slot + 1
    return weights[slot] if other == setter else 0.0


@kernel
def _score_to_beat(slots: Slots, rival: float, own: float, quality: float) -> float:
    """Return a rival's score plus the increment on the price of a click, up to the winner's own score."""
    if rival == 0:
        return 0.0
    price = rival / quality
    rung = 0
    while rung + 1 < len(slots.step_starts) and slots.step_starts[rung + 1] <= price:
        rung += 1
    return min(rival + quality * (slots.step_amounts[rung] + slots.step_shares[rung] * price), own)


@kernel
def _enter(bid: int, score: float, places: Ints, scores: Floats, offered: int) -> bool:
    """Rank a bid among the best ``offered + 1`` so far, and return whether it is one. The earlier wins a tie."""
    if score <= scores[offered]:
        return False
    at = offered
    while at and scores[at - 1] < score:
        places[at] = places[at - 1]
        scores[at] = scores[at - 1]
        at -= 1
    places[at] = bid
    scores[at] = score
    return True


@kernel
def clear_slots(ads: Ads, slots: Slots, reserves: Floats) -> tuple[Ints, Ints, Floats]:
    """Return each winner's bid, its slot, and what it pays for all its clicks."""
    most = min(len(ads.amount), len(slots.offered) * len(slots.weights))
    winners = np.empty(most, np.int64)
    won_slots = np.empty(most, np.int64)
    paid = np.zeros(most)
    places = np.empty(len(slots.weights) + 1, np.int64)
    scores = np.empty(len(slots.weights) + 1)
    count = 0
    for auction, offered in enumerate(slots.offered):
        # Rank the ads that meet their reserve. An empty place has the score 0.
        scores[:] = 0.0
        for bid in range(ads.starts[auction], ads.starts[auction + 1]):
            if ads.amount[bid] >= reserves[bid]:
                _enter(bid, ads.amount[bid] * ads.factor[bid], places, scores, offered)

        for slot in range(offered):
            if scores[slot] == 0:
                break
            bid = places[slot]
            winners[count] = bid
            won_slots[count] = slot
            for other in range(slot, offered + 1):
                weight = _weight(slots, offered, slot, other)
                if weight:
                    rival = _score_to_beat(slots, scores[other], scores[slot], ads.quality[bid])
                    paid[count] += weight * max(reserves[bid] * ads.factor[bid], rival)
            count += 1
    return winners[:count], won_slots[:count], paid[:count]


@kernel
def _write(knots: Floats, index: int, at: float, level: float, slope: float, sales: float) -> None:
    """Write one knot, unless this pass only counts them."""
    if knots.shape[1]:
        knots[0, index] = at
        knots[1, index] = level
        knots[2, index] = slope
        knots[3, index] = sales


@kernel
def trace_knots(ads: Ads, slots: Slots, click_worth: float, knots: Floats) -> Ints:
    """Lower each auction's reserve from its top bid to 0, and note every change in its revenue.

    An ad enters at its bid, and a payment stops falling where a rival's score takes over from the reserve. The knots
    are written if there is room for them. Return where each auction's knots start.
    """
    starts = np.zeros(len(slots.offered) + 1, np.int64)
    places = np.empty(len(slots.weights) + 1, np.int64)
    scores = np.empty(len(slots.weights) + 1)
    count = 0
    for auction, offered in enumerate(slots.offered):
        scores[:] = 0.0
        level = slope = sold = 0.0  # of the curve just above the next bid
        end = ads.starts[auction + 1]
        for bid in range(ads.starts[auction], end):
            high = ads.amount[bid]
            low = ads.amount[bid + 1] if bid + 1 < end else 0.0
            entry = count
            has_entered = _enter(bid, high * ads.factor[bid], places, scores, offered)
            count += has_entered

            # Add up the winners' payments for reserves in (low, high]. Each term is max(reserve * factor, rival).
            flat = rising = filled = 0.0  # of the curve just under this bid
            bent_level = bent_slope = 0.0  # what the bends between this bid and the next add
            for slot in range(offered):
                if scores[slot] == 0:
                    break
                factor = ads.factor[places[slot]]
                quality = ads.quality[places[slot]]
                filled += slots.weights[slot] * quality * click_worth if click_worth else 1 / offered
                for other in range(slot, offered + 1):
                    weight = _weight(slots, offered, slot, other)
                    if weight == 0:
                        continue
                    rival = _score_to_beat(slots, scores[other], scores[slot], quality)
                    bend = rival / factor  # the reserve under which the rival sets this term
                    if bend >= high * _JUST_UNDER:
                        flat += weight * rival
                        continue
                    rising += weight * factor
                    if bend >= low * _JUST_UNDER and bend > 0:
                        bent_level += weight * rival
                        bent_slope -= weight * factor
                        _write(knots, count, bend, weight * rival, -weight * factor, 0.0)
                        count += 1

            # A knot holds the change in the curve, from above it to below it.
            if has_entered:
                _write(knots, entry, high, flat - level, rising - slope, filled - sold)
            level = flat + bent_level
            slope = rising + bent_slope
            sold = filled
        starts[auction + 1] = count
    return starts
