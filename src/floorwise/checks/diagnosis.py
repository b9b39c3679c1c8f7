"""Which assumption fails when a replay does not reproduce a log."""

from __future__ import annotations

from collections.abc import Callable, Mapping
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import MECHANISMS
from floorwise.auction.sales import Sales
from floorwise.auction.sides import SIDES
from floorwise.core.arrays import Floats

_OTHER_COLUMN = " If the column does not mark winners, pass --won none."


class Diagnosis(NamedTuple):
    """The end of a finding's template, which gives a cause and then a remedy, and its values."""

    template: str
    values: Mapping[str, object] = {}


def highest_prices(sales: Sales) -> Floats:
    """Return the highest price that a winner pays in each auction, or 0."""
    prices = np.zeros(len(sales.bids))
    np.maximum.at(prices, sales.auction, sales.price if sales.quoted is None else sales.quoted)
    return prices


def why_winners_differ(auctions: Auctions, mechanism: Mechanism) -> Diagnosis:
    """Name the commonest way in which the logged winners differ from the replay's."""
    bids = auctions.demand
    assert bids.won is not None
    replayed = as_it_ran(auctions, mechanism).by_auction(1.0)
    logged = np.bincount(bids.auction, bids.won, len(bids))
    bid_on = max(int(np.count_nonzero(bids.top)), 1)
    upset = (logged == replayed) & (logged > 0) & ~bids.at_rank(0, bids.won)
    several = np.count_nonzero((logged > replayed) & (logged > 1))
    fewer = np.count_nonzero(logged < replayed)
    if several > max(upset.sum(), fewer):
        return Diagnosis(
            "in {share:.0%} of {auctions} several bids win, more than these rules allow. This is another kind of "
            "auction, with several slots or items: see --auction position and --slots." + _OTHER_COLUMN,
            {"share": several / bid_on},
        )
    if fewer > upset.sum():
        return Diagnosis(
            "in {share:.0%} of {auctions} a bid that should have won did not. Name the {floor} in force with --floor, "
            "or leave out what other demand took." + _OTHER_COLUMN,
            {"share": fewer / bid_on},
        )
    worst_won = bids.won[bids.starts[1:][upset] - 1].sum()
    if worst_won > 0.7 * upset.sum() > 0.35 * np.count_nonzero(bids.second):
        (other,) = (side for side in SIDES.values() if side != mechanism.side)
        return Diagnosis(
            "the marked winner is not the {top_bid}, but the {winner}. This is another kind of auction: a "
            "{who}'s {kind}, in which the {winner} bid wins. Pass --winner {winner}.",
            {"winner": other.winner, "who": other.words.seller, "kind": other.words.auction},
        )
    return Diagnosis(
        "the marked winner is often not the {top_bid}, so bids are ranked by something besides their price. Give as "
        "--bid the net price that they are ranked by, or for ads, pass --auction position and --quality."
        + _OTHER_COLUMN
    )


def why_prices_differ(
    auctions: Auctions, mechanism: Mechanism, logged: Floats, measure: Callable[[Sales], Floats]
) -> Diagnosis:
    """Find what would explain the ``logged`` prices, which are the ``measure`` of what each auction came to."""
    sales = as_it_ran(auctions, mechanism)
    replayed = measure(sales)
    sold = sales.sold > 0
    for name, kind in MECHANISMS.items():
        error = np.abs(measure(as_it_ran(auctions, kind())) - logged)[sold].sum()
        if name != mechanism.name and error < 0.05 * logged[sold].sum():
            return Diagnosis("the prices are those of {name} {auctions}. Pass --auction {name}.", {"name": name})
    both = (replayed > 0) & (logged > 0)
    if both.any():
        ratio = logged[both] / replayed[both]
        excess = logged[both] - replayed[both]
        if np.mean(np.abs(ratio / np.median(ratio) - 1) < 0.02) > 0.8 and abs(np.median(ratio) - 1) > 0.02:
            return Diagnosis(
                "the logged prices are {ratio:.3g} times the replay's. A fee or a unit differs: give bids and prices "
                "in the same terms.",
                {"ratio": np.median(ratio)},
            )
        if np.median(excess) > 0 and np.mean(np.abs(excess / np.median(excess) - 1) < 0.02) > 0.6:
            return Diagnosis("winners pay a fixed step more. Pass --increment {step:.3g}.", {"step": np.median(excess)})
        if auctions.floor is None and np.mean((ratio > 0.99) & (logged <= auctions.bids.top * 1.01)[both]) > 0.95:
            return Diagnosis(
                "some winners pay more, or nothing, as they would under a {floor}. Name its column with --floor."
            )
    return Diagnosis(
        "winners pay other prices. Check --auction, --floor, the price unit and fees, and whether other demand takes "
        "some sales."
    )
