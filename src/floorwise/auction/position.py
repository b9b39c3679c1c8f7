"""Several slots, sold by the click to the ads with the highest scores. An ad's score is its bid times its quality."""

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
        from floorwise.auction.position_loops import clear_slots

        if bids.has_repeats:
            reserves, bids = replace(bids, floor=reserves).distinct.floor, bids.distinct  # type: ignore[assignment]
        rules = self._rules(bids)
        winners, slot, paid = clear_slots(*rules, reserves)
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
        from floorwise.auction.position_loops import trace_knots

        arguments = (*self._rules(bids), _quality(bids) * click_worth if click_worth else np.empty(0))
        starts = trace_knots(*arguments, np.empty((4, 0)))
        found = np.empty((4, starts[-1]))
        trace_knots(*arguments, found)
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
