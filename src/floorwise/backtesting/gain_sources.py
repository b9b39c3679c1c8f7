"""Where a gain comes from. One that rests on one buyer, or on one price, can vanish with one decision of that buyer."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.sales import Sales
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding
from floorwise.core.personal import masked

_DOMINANT = 0.75
_LISTED = 20


@dataclass(frozen=True)
class BuyerGain:
    """What a buyer pays, as a mean over all auctions, and its share of the rise among those who pay more.

    ``wins`` and ``baseline_wins`` are its wins per auction. A buyer whose wins fall to 0 has dropped out.
    """

    name: str
    share: float
    revenue: float
    baseline_revenue: float
    wins: float
    baseline_wins: float


def buyer_sums(sales: Sales, weight: Floats, names: list[str]) -> Floats:
    """Return two rows, of what each named buyer pays and of how often it wins. The last column is everyone else's."""
    assert sales.bids.bidder is not None
    place = {name: at for at, name in enumerate(names)}
    places = np.array([*(place.get(level, len(names)) for level in sales.bids.bidder.levels), len(names)])
    buyer = places[sales.bids.bidder.codes[sales.winners]]
    own = weight[sales.auction]
    return np.array(
        [np.bincount(buyer, own * amount, len(names) + 1) for amount in (sales.price * sales.units, 1.0)], np.float64
    )


def gain_by_buyer(names: list[str], means: Floats) -> list[BuyerGain]:
    """List the buyers whose payments change most, from the largest rise down.

    ``means`` has their ``buyer_sums`` per auction, under the policy and then under the baseline.
    """
    (paid, wins), (before, won_before) = means
    change = (paid - before)[:-1]
    rise = np.maximum(paid - before, 0.0)
    table = np.column_stack([rise / (rise.sum() or 1.0), paid, before, wins, won_before])
    largest = sorted(np.argsort(-np.abs(change), kind="stable")[:_LISTED], key=lambda at: -change[at])
    return [BuyerGain(masked(names[at]), *table[at].tolist()) for at in largest if abs(change[at]) > 1e-12 * paid.sum()]


def narrow_source(bids: Bids, gain: Floats, buyers: list[BuyerGain]) -> Iterator[Finding]:
    """Yield a finding if most of the ``gain``, which is given for each auction, has a single source."""
    advice = "That bidder can take it away by changing its bids, so test these {floors} live first."
    if buyers and buyers[0].share >= _DOMINANT:
        template = "The gain rests on one buyer: {name!r} pays {share:.0%} of it. " + advice
        yield Finding("one-buyer", template, {"name": buyers[0].name, "share": buyers[0].share}, allows="experiment")
        return
    prices, index, counts = np.unique(bids.top, return_inverse=True, return_counts=True)
    shares = np.bincount(index, np.maximum(gain, 0.0)) / (np.maximum(gain, 0.0).sum() or 1.0) * (counts >= 10)
    order = np.argsort(-shares, kind="stable")[:3]
    # Without names, a few prices that are never outbid are one buyer's, as in that buyer's own log.
    unbeaten = order[~np.isin(prices[order], bids.second[bids.second < bids.top]) & (shares[order] > 0)]
    for chosen in (order[:1], unbeaten[: 0 if buyers else None]):
        if shares[chosen].sum() >= _DOMINANT:
            yield Finding(
                "one-price",
                "The gain rests on {what}: {share:.0%} of it comes from a best bid worth exactly {listed}. This may be "
                "one bidder's own log. " + advice,
                {
                    "what": "one price" if len(chosen) == 1 else "a few prices",
                    "share": shares[chosen].sum(),
                    "listed": " or ".join(f"{price:g}" for price in prices[chosen]),
                },
                allows="experiment",
            )
            return
