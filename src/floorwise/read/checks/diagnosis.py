"""Which assumption fails when a replay does not reproduce a log. Each function returns a cause and a remedy."""

from __future__ import annotations

from collections.abc import Callable

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.mechanism import Mechanism, Sales
from floorwise.auction.mechanisms import MECHANISMS
from floorwise.core.arrays import Floats


def highest_prices(sales: Sales) -> Floats:
    """Return the highest price that a winner pays in each auction, or 0."""
    prices = np.zeros(len(sales.bids))
    np.maximum.at(prices, sales.auction, sales.price if sales.quoted is None else sales.quoted)
    return prices


def why_winners_differ(auctions: Auctions, mechanism: Mechanism) -> tuple[str, str]:
    """Name the commonest way in which the logged winners differ from the replay's."""
    bids, replayed = auctions.demand, as_it_ran(auctions, mechanism).by_auction(1.0)
    assert bids.won is not None
    count, bid_on = np.bincount(bids.auction, bids.won, len(bids)), max(np.count_nonzero(bids.top), 1)
    upset = (count == replayed) & (count > 0) & ~bids.at_rank(0, bids.won)
    several, fewer = (count > replayed) & (count > 1), count < replayed
    other_column = "If the column does not mark winners, pass --won none."
    if several.sum() > max(upset.sum(), fewer.sum()):
        cause = f"in {several.sum() / bid_on:.0%} of auctions several bids win, more than these rules allow"
        return (
            cause,
            "This is another kind of auction, with several slots or items: see --auction position and --slots. "
            f"{other_column}",
        )
    if fewer.sum() > upset.sum():
        cause = f"in {fewer.sum() / bid_on:.0%} of auctions a bid that should have won did not"
        return cause, f"Name the floor in force with --floor, or leave out what other demand took. {other_column}"
    if bids.won[bids.starts[1:][upset] - 1].sum() > 0.7 * upset.sum() > 0.35 * np.count_nonzero(bids.second):
        cause = "the marked winner is not the top bid, but the lowest"
        return (
            cause,
            "This is another kind of auction: a tender, in which a buyer looks for the lowest price. Pass "
            "--winner lowest.",
        )
    cause = "the marked winner is often not the top bid, so bids are ranked by something besides their price"
    return (
        cause,
        "Give as --bid the net price that they are ranked by, or for ads, pass --auction position and "
        f"--quality. {other_column}",
    )


def why_prices_differ(
    auctions: Auctions, mechanism: Mechanism, logged: Floats, measure: Callable[[Sales], Floats]
) -> tuple[str, str]:
    """Find what would explain the ``logged`` prices, which are the ``measure`` of what each auction came to."""
    sales = as_it_ran(auctions, mechanism)
    replayed, sold = measure(sales), sales.sold > 0
    for name, kind in MECHANISMS.items():
        error = np.abs(measure(as_it_ran(auctions, kind())) - logged)[sold].sum()
        if name != mechanism.name and error < 0.05 * logged[sold].sum():
            return f"the prices are those of {name} auctions", f"Pass --auction {name}."
    both = (replayed > 0) & (logged > 0)
    if both.any():
        ratio, excess = logged[both] / replayed[both], logged[both] - replayed[both]
        if np.mean(np.abs(ratio / np.median(ratio) - 1) < 0.02) > 0.8 and abs(np.median(ratio) - 1) > 0.02:
            return (
                f"the logged prices are {np.median(ratio):.3g} times the replay's",
                "A fee or a unit differs: give bids and prices in the same terms.",
            )
        if np.median(excess) > 0 and np.mean(np.abs(excess / np.median(excess) - 1) < 0.02) > 0.6:
            return "winners pay a fixed step more", f"Pass --increment {np.median(excess):.3g}."
        if auctions.floor is None and np.mean((ratio > 0.99) & (logged <= auctions.bids.top * 1.01)[both]) > 0.95:
            return "some winners pay more, or nothing, as they would under a floor", "Name its column with --floor."
    return (
        "winners pay other prices",
        "Check --auction, --floor, the price unit and fees, and whether other demand takes some sales.",
    )
