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
from floorwise.replay.campaigns import places_in

#: A gain rests on a source that gives at least this share of it.
_DOMINANT_SHARE = 0.75
#: The most buyers that a result lists.
_MAX_BUYERS = 20
#: A top bid counts as a recurring price if it occurs this often.
_MIN_REPEATS = 10
#: The most recurring prices that are taken to be one buyer's.
_MAX_PRICES = 3
#: A change of payments under this share of all revenue is a rounding error.
_ROUNDING = 1e-12

_ADVICE = "That bidder can take it away by changing its bids, so test these {floors} live first."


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
    buyer = places_in(names, sales.bids.bidder)[sales.winners]
    sale_weight = weight[sales.auction]
    paid = np.bincount(buyer, sale_weight * (sales.price * sales.units), minlength=len(names) + 1)
    wins = np.bincount(buyer, sale_weight, minlength=len(names) + 1)
    return np.array([paid, wins], np.float64)


def gain_by_buyer(names: list[str], means: Floats) -> list[BuyerGain]:
    """List the buyers whose payments change most, from the largest rise down.

    ``means`` has their ``buyer_sums`` per auction, under the policy and then under the baseline.
    """
    (paid, wins), (baseline_paid, baseline_wins) = means
    change = paid - baseline_paid
    rise = np.maximum(change, 0.0)
    share_of_rise = rise / (rise.sum() or 1.0)

    largest = np.argsort(-np.abs(change[: len(names)]), kind="stable")[:_MAX_BUYERS]
    listed = [buyer for buyer in largest if abs(change[buyer]) > _ROUNDING * paid.sum()]
    listed.sort(key=lambda buyer: -change[buyer])
    return [
        BuyerGain(
            name=masked(names[buyer]),
            share=float(share_of_rise[buyer]),
            revenue=float(paid[buyer]),
            baseline_revenue=float(baseline_paid[buyer]),
            wins=float(wins[buyer]),
            baseline_wins=float(baseline_wins[buyer]),
        )
        for buyer in listed
    ]


def check_gain_sources(bids: Bids, gain: Floats, buyers: list[BuyerGain]) -> Iterator[Finding]:
    """Yield a finding if most of the ``gain``, which is given for each auction, has a single source."""
    if buyers and buyers[0].share >= _DOMINANT_SHARE:
        template = "The gain rests on one buyer: {name!r} pays {share:.0%} of it. " + _ADVICE
        yield Finding("one-buyer", template, {"name": buyers[0].name, "share": buyers[0].share}, allows="experiment")
        return

    prices, price_index, counts = np.unique(bids.top, return_inverse=True, return_counts=True)
    rise = np.maximum(gain, 0.0)
    shares = np.bincount(price_index, rise) / (rise.sum() or 1.0)
    shares[counts < _MIN_REPEATS] = 0.0
    leading = np.argsort(-shares, kind="stable")[:_MAX_PRICES]

    largest = leading[:1]
    if shares[largest].sum() >= _DOMINANT_SHARE:
        yield _rests_on_prices(prices[largest], shares[largest].sum())
    elif not buyers:
        # Without names, a few prices that are never outbid are one buyer's, as in that buyer's own log.
        is_ever_outbid = np.isin(prices[leading], bids.second[bids.second < bids.top])
        unbeaten = leading[~is_ever_outbid & (shares[leading] > 0)]
        if shares[unbeaten].sum() >= _DOMINANT_SHARE:
            yield _rests_on_prices(prices[unbeaten], shares[unbeaten].sum())


def _rests_on_prices(prices: Floats, share: float) -> Finding:
    template = (
        "The gain rests on {what}: {share:.0%} of it comes from a best bid worth exactly {listed}. This may be "
        "one bidder's own log. " + _ADVICE
    )
    values = {
        "what": "one price" if len(prices) == 1 else "a few prices",
        "share": share,
        "listed": " or ".join(f"{price:g}" for price in prices),
    }
    return Finding("one-price", template, values, allows="experiment")
