"""Several slots, sold by the click to the ads with the highest scores. An ad's score is its bid times its quality.

Under every pricing rule, a winner's payment is a weighted sum of max(reserve x its quality, a score), over its own
score and those below. ``_weight`` holds the rules, and the two loops serve them all.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import ClassVar, NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves, Knots, KnottedCurves
from floorwise.auction.mechanism import Mechanism, Sales
from floorwise.core.arrays import Floats, Ints
from floorwise.core.compiled import kernel
from floorwise.core.errors import InputError

_PRICINGS = ("next", "own", "truthful")


@dataclass(frozen=True)
class Position(Mechanism):
    """The ad in slot k gets ``slots[k]`` times its quality in clicks.

    Attributes
    ----------
    quality, slot_count : str or None
        The columns of each ad's click rate, and of how many of the slots each auction has.
    reserve_on : {"bid", "score"}
        With ``score``, the bids' amounts are their scores, so that they can be compared with reserves.
    pricing : {"next", "own", "truthful"}
        A winner pays what it takes to keep its slot; or its own bid; or what it costs those below (Vickrey's rule).
    """

    name: ClassVar[str] = "position"
    slots: Sequence[float] = ()
    quality: str | None = None
    slot_count: str | None = None
    reserve_on: str = "bid"
    pricing: str = "next"

    @property
    def depth(self) -> int:
        return len(self.slots) + 1

    @property
    def given_values(self) -> Mechanism | None:
        return replace(self, pricing="truthful") if self.pricing == "own" else None

    @property
    def curve_bytes(self) -> int:
        return 120

    def merit(self, amount: Floats, quality: Floats | None) -> Floats:
        return amount if quality is None else amount * np.maximum(np.nan_to_num(quality), 1e-100)

    def prepared(self, auctions: Auctions) -> Auctions:
        bids = auctions.bids
        if len(self.slots) > 1 and not bids.complete:
            raise InputError(
                "missing-column",
                "A position auction needs every bid, and not only the top two. Export one row for each bid.",
            )
        if self.slot_count:
            counts = auctions.columns.numbers(self.slot_count)[bids.auction]
            for fault in counts[~np.isin(counts, np.arange(self.depth))][:1]:
                raise InputError(
                    "bad-column",
                    f"The column {self.slot_count!r} has {fault:g}. It must count slots, from 0 to the "
                    f"{len(self.slots)} that --slots lists.",
                )
            bids = replace(bids, slots=counts)
        if bids.quality is not None:
            scores = bids.amount * bids.quality
            if self.reserve_on == "score":
                bids, order = bids.with_amounts(scores)
                scores = scores[order]
            bids = bids.where(scores > 0)
        return replace(auctions, bids=bids)

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return self.clear_by_bid(bids, reserves[bids.auction])

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        if bids.has_repeats:
            reserves, bids = replace(bids, floor=reserves).distinct.floor, bids.distinct  # type: ignore[assignment]
        rules = self._rules(bids)
        winners, slot, paid = _clear(*rules, reserves)
        units, auction = rules.weights[slot] * rules.factor[winners], bids.auction[winners]
        clicks = rules.weights[slot] * _quality(bids)[winners]
        return Sales(bids, winners, paid / units, units, 1 / rules.offered[auction], paid / clicks)

    def measures(self, sales: Sales) -> dict[str, Floats]:
        rate = _quality(sales.bids)[sales.winners] if self.reserve_on == "score" else 1.0
        return {"filled_slots": sales.by_auction(1.0), "clicks": sales.by_auction(sales.units * rate)}

    def gain_curves(self, bids: Bids) -> GainCurves:
        return self._curves(bids, 0.0)

    def _curves(self, bids: Bids, click_worth: float) -> KnottedCurves:
        """With a ``click_worth``, that much is sold for each click, in place of a share for each slot."""
        arguments = (*self._rules(bids), _quality(bids) * click_worth if click_worth else np.empty(0))
        starts = _trace(*arguments, np.empty((4, 0)))
        found = np.empty((4, starts[-1]))
        _trace(*arguments, found)
        # The reserve is a trade around the last slot that can be filled, so those bids stand for the price level.
        last = bids.starts[:-1] + np.minimum(bids.counts, max(len(self.slots) - 1, 1)) - 1
        amounts = np.append(bids.amount, 0.0)
        top = np.sqrt(bids.top * amounts[last])
        return KnottedCurves(top, np.where(last + 1 < bids.starts[1:], amounts[last + 1], 0.0), Knots(starts, *found))

    def _rules(self, bids: Bids) -> _Rules:
        offered = np.full(len(bids), len(self.slots))
        if bids.slots is not None:
            known = ~np.isnan(bids.slots)
            offered[bids.auction[known]] = bids.slots[known]
        factor = np.ones(len(bids.amount)) if self.reserve_on == "score" else _quality(bids)
        weights = np.array(self.slots, np.float64)
        return _Rules(
            bids.starts,
            np.require(bids.amount, requirements=["C", "W"]),
            factor,
            weights,
            offered,
            _PRICINGS.index(self.pricing),
        )


@dataclass(frozen=True)
class CountingClicks(Position):
    """The same auction, in which what counts as sold is clicks, of which ``usual_clicks`` make the whole offer."""

    usual_clicks: float = 1.0

    def gain_curves(self, bids: Bids) -> GainCurves:
        return self._curves(bids, 1 / self.usual_clicks)


class _Rules(NamedTuple):
    """What the loops take. A score is ``amount * factor``, and ``offered`` has each auction's number of slots."""

    starts: Ints
    amount: Floats
    factor: Floats
    weights: Floats
    offered: Ints
    pricing: int


def _quality(bids: Bids) -> Floats:
    """Return each ad's click rate. A bid that is only supposed has the best rate of all."""
    if bids.quality is None:
        return np.ones(len(bids.amount))
    unknown = np.isnan(bids.quality)
    return np.where(unknown, bids.quality[~unknown].max(initial=1e-9), bids.quality) if unknown.any() else bids.quality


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
def _clear(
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
def _trace(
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
