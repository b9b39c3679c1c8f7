"""Several slots, sold by the click to the ads with the highest scores. An ad's score is its bid times its quality.

By default this is the generalised second-price auction: each winner pays, for a click, the least that would have kept
its slot, or the reserve if that is more. Clicks are assumed to be the slot's weight times the ad's quality.
"""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from enum import IntEnum
from typing import Annotated, Any, ClassVar, Literal, NamedTuple, cast

import numpy as np
from pydantic import AfterValidator, BeforeValidator, Field

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.curves import GainCurves, Knots, KnottedCurves
from floorwise.auction.increments import Increment, read_increments
from floorwise.auction.mechanism import BidColumn, Mechanism
from floorwise.auction.sales import Sales
from floorwise.core.arrays import Floats, Ints
from floorwise.core.errors import InputError
from floorwise.core.names import split_names

#: The quality that ranks an ad which has none, so that its bid still has a merit above 0.
_TINY_QUALITY = 1e-100
#: The least quality of a bid that is only supposed, which matters if no real ad has one.
_LEAST_SUPPOSED_QUALITY = 1e-9


class Pricing(IntEnum):
    """What a winner pays: enough to keep its slot, its own bid, or what it costs those below it (Vickrey's rule)."""

    NEXT = 0
    OWN = 1
    VICKREY = 2


def _check_falling(weights: Sequence[float]) -> Sequence[float]:
    if not (weights and weights[-1] > 0 and list(weights) == sorted(weights, reverse=True)):
        raise ValueError("the weights must be above 0 and must not rise. List the best slot first, like 1,0.55,0.3")
    return weights


@dataclass(frozen=True)
class Position(Mechanism):
    """The ad in slot k gets ``slots[k]`` times its quality in clicks.

    With the reserve on the score, the bids' amounts are their scores, so that they can be compared with reserves. The
    ``increment`` is added to the price of a click that would just keep the slot, up to the ad's own bid.
    """

    name: ClassVar[str] = "position"
    slots: Annotated[
        Sequence[float],
        BeforeValidator(split_names),
        AfterValidator(_check_falling),
        Field(description="The slots' click weights, best first, such as 1,0.55,0.3."),
    ] = ()
    quality: Annotated[str | None, Field(description="The column of each ad's click rate. Default: all alike.")] = None
    slot_count: Annotated[
        str | None, Field(description="The column of how many slots each auction has. Default: all.")
    ] = None
    reserve_on: Annotated[
        Literal["bid", "score"],
        Field(description="bid (the default) or score: what a position auction's reserve applies to."),
    ] = "bid"
    pricing: Annotated[
        Literal["next", "own"], Field(description="next (the default) or own: whose bid sets a slot's price.")
    ] = "next"
    increment: Increment = 0.0
    clicks: Annotated[
        str | None, Field(description="The column of each ad's clicks, from which to estimate slot weights.")
    ] = None

    def __post_init__(self) -> None:
        if self.increment and self.pricing == "own":
            raise InputError("bad-option", "With --pricing own, winners pay their own bid. Leave out --increment.")

    @property
    def options(self) -> dict[str, Any]:
        """The column of clicks plays no part in clearing, so a model does not ask later logs for it."""
        return {name: value for name, value in super().options.items() if name != "clicks"}

    @property
    def capabilities(self) -> Capabilities:
        return Capabilities(sells_clicks=True, pays_own_bid=self.pricing == "own")

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        return self.clear_by_bid(bids, reserves[bids.auction])

    @property
    def depth(self) -> int:
        return len(self.slots) + 1

    def clear_by_bid(self, bids: Bids, reserves: Floats) -> Sales:
        from floorwise.auction.position_loops import clear_slots

        if bids.has_repeats:
            bids = replace(bids, floor=reserves).distinct
            reserves = cast(Floats, bids.floor)
        ads, slots = self._arrays(bids)
        winners, slot, paid = clear_slots(ads, slots, reserves)

        # A price is in the unit of the bids' amounts, and a log quotes it for a click.
        units = slots.weights[slot] * ads.factor[winners]
        clicks = slots.weights[slot] * ads.quality[winners]
        share = 1 / slots.offered[bids.auction[winners]]
        return Sales(bids, winners, price=paid / units, units=units, share=share, quoted=paid / clicks)

    def gain_curves(self, bids: Bids) -> GainCurves:
        return self._curves(bids, click_worth=0.0)

    def counting_clicks(self, auctions: Auctions) -> Mechanism:
        unfloored = self.clear(auctions.demand.distinct, np.zeros(len(auctions)))
        mean_clicks = float(np.average(self.measures(unfloored)["clicks"], weights=auctions.weights))
        return CountingClicks(**self.options, usual_clicks=mean_clicks or 1.0)

    def at_vickrey_prices(self) -> Position:
        """Return the same slots under the rules by which bidders would bid their values."""
        return VickreySlots(**self.options)

    def scores(self, bids: Bids) -> Floats:
        """Return what each ad is ranked by."""
        return bids.amount * self._factor(bids)

    def weights_won(self, bids: Bids, reserves: Floats) -> Floats:
        """Return the weight of the slot that each ad wins, or 0."""
        sales = self.clear(bids, reserves)
        won = np.zeros(len(bids.amount))
        won[sales.winners] = sales.units / self._factor(bids)[sales.winners]
        return won

    def bid_columns(self) -> list[BidColumn]:
        return [
            BidColumn("quality", self.quality, ("quality",)),
            BidColumn("clicks", self.clicks, ("clicks", "click", "clicked"), is_outcome=True),
        ]

    def merit(self, amount: Floats, numbers: Mapping[str, Floats]) -> Floats:
        if "quality" not in numbers:
            return amount
        return amount * np.maximum(np.nan_to_num(numbers["quality"]), _TINY_QUALITY)

    def prepared(self, auctions: Auctions) -> Auctions:
        bids = auctions.bids
        if len(self.slots) > 1 and not bids.complete:
            raise InputError(
                "missing-column",
                "A position auction needs every bid, and not only the top two. Export one row for each bid.",
            )
        if self.slot_count:
            counts = auctions.columns.numbers(self.slot_count)[bids.auction]
            self._check_slot_counts(counts)
            bids = replace(bids, numbers=bids.numbers | {"slots": counts})
        if "quality" in bids.numbers:
            scores = bids.amount * bids.numbers["quality"]
            if self.reserve_on == "score":
                bids, order = bids.with_amounts(scores)
                scores = scores[order]
            bids = bids.where(scores > 0)
        return replace(auctions, bids=bids)

    def _check_slot_counts(self, counts: Floats) -> None:
        invalid = counts[~np.isin(counts, np.arange(len(self.slots) + 1))]
        if len(invalid):
            raise InputError(
                "bad-column",
                f"The column {self.slot_count!r} has {invalid[0]:g}. It must count slots, from 0 to the "
                f"{len(self.slots)} that --slots lists.",
            )

    def measures(self, sales: Sales) -> dict[str, Floats]:
        rate = _quality(sales.bids)[sales.winners] if self.reserve_on == "score" else 1.0
        return {"filled_slots": sales.by_auction(1.0), "clicks": sales.by_auction(sales.units * rate)}

    @property
    def _pricing(self) -> Pricing:
        return Pricing[self.pricing.upper()]

    def _factor(self, bids: Bids) -> Floats:
        """Return what turns each bid's amount into its score."""
        return np.ones(len(bids.amount)) if self.reserve_on == "score" else _quality(bids)

    def _curves(self, bids: Bids, click_worth: float) -> KnottedCurves:
        """Return the gain curves. With a ``click_worth``, each click counts as that much sold, and not each slot."""
        from floorwise.auction.position_loops import trace_knots

        ads, slots = self._arrays(bids)

        # The first pass counts the knots, and the second writes them.
        starts = trace_knots(ads, slots, click_worth, np.empty((4, 0)))
        knots = np.empty((4, starts[-1]))
        trace_knots(ads, slots, click_worth, knots)

        # The reserve is a trade around the last slot that can be filled, so those bids stand for the price level.
        last = bids.starts[:-1] + np.minimum(bids.counts, max(len(self.slots) - 1, 1)) - 1
        amounts = np.append(bids.amount, 0.0)
        top = np.sqrt(bids.top * amounts[last])
        second = np.where(last + 1 < bids.starts[1:], amounts[last + 1], 0.0)
        return KnottedCurves(top, second, Knots(starts, *knots))

    def _arrays(self, bids: Bids) -> tuple[Ads, Slots]:
        offered = np.full(len(bids), len(self.slots))
        if "slots" in bids.numbers:
            known = ~np.isnan(bids.numbers["slots"])
            offered[bids.auction[known]] = bids.numbers["slots"][known]

        ads = Ads(
            starts=bids.starts,
            amount=_for_kernel(bids.amount),
            factor=_for_kernel(self._factor(bids)),
            quality=_for_kernel(_quality(bids)),
        )
        step_starts, step_amounts, step_shares = read_increments(self.increment)
        weights = np.array(self.slots, np.float64)
        return ads, Slots(weights, offered, int(self._pricing), step_starts, step_amounts, step_shares)


@dataclass(frozen=True)
class CountingClicks(Position):
    """The same auction, in which what counts as sold is clicks, of which ``usual_clicks`` make the whole offer."""

    usual_clicks: float = 1.0

    def gain_curves(self, bids: Bids) -> GainCurves:
        return self._curves(bids, click_worth=1 / self.usual_clicks)

    def at_vickrey_prices(self) -> Position:
        return VickreyClicks(**self.options)


@dataclass(frozen=True)
class VickreySlots(Position):
    """The same slots at Vickrey's prices.

    On bidders' values, it earns what paying one's own bid does in equilibrium.
    """

    @property
    def _pricing(self) -> Pricing:
        return Pricing.VICKREY


@dataclass(frozen=True)
class VickreyClicks(CountingClicks, VickreySlots):
    """Vickrey's prices, with clicks as what counts as sold."""


class Ads(NamedTuple):
    """The bids as the compiled loops take them. An ad's score is ``amount * factor``."""

    starts: Ints
    amount: Floats
    factor: Floats
    quality: Floats


class Slots(NamedTuple):
    """The rules as the compiled loops take them: each auction's number of slots, and the schedule of increments."""

    weights: Floats
    offered: Ints
    pricing: int
    step_starts: Floats
    step_amounts: Floats
    step_shares: Floats


def _for_kernel(values: Floats) -> Floats:
    """Return a contiguous, writable array, since numba compiles a loop again for any other layout."""
    return np.require(values, requirements=["C", "W"])


def _quality(bids: Bids) -> Floats:
    """Return each ad's click rate. A bid that is only supposed has the best rate of all."""
    if "quality" not in bids.numbers:
        return np.ones(len(bids.amount))
    quality = bids.numbers["quality"]
    unknown = np.isnan(quality)
    if not unknown.any():
        return quality
    return np.where(unknown, quality[~unknown].max(initial=_LEAST_SUPPOSED_QUALITY), quality)
