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
from floorwise.auction.sides import BUYING, SELLING
from floorwise.core.arrays import Floats

_OTHER_COLUMN = " If the column does not mark winners, pass --won none."

# The log is of the other side's auctions if the worst bid wins in these shares...
_MOST_UPSETS = 0.7  # of the upsets, which are the auctions that the best bid does not win
_MANY_CONTESTED = 0.35  # of the auctions with a second bid

_OTHER_RULES_ERROR = 0.05  # of the logged money, which other rules may miss and still explain the prices
_ALIKE = 0.02  # the share by which a ratio or a step may be off its median, and count as the same
_MOST_RATIOS = 0.8  # of the sales must have the same ratio, for a fee or a unit to explain them
_MOST_STEPS = 0.6  # of the sales must have the same step, for an increment to explain them
_NEARLY_ALL = 0.95  # of the prices must lie between the replay's and the top bid, for a floor to explain them
_ROUNDING = 0.01  # the share by which they may miss those two


class Diagnosis(NamedTuple):
    """The end of a finding's template, which gives a cause and then a remedy, and its values."""

    template: str
    values: Mapping[str, object] = {}


#: What is said of money that no pattern explains.
OTHER_PRICES = Diagnosis(
    "winners pay other prices. Check --auction, --floor, the price unit and fees, and whether other demand takes "
    "some sales."
)
#: A column may have been taken for the prices paid by its name alone.
OTHER_PRICES_PAID = Diagnosis(OTHER_PRICES.template + " If the column does not hold prices paid, pass --paid none.")


def why_winners_differ(auctions: Auctions, mechanism: Mechanism) -> Diagnosis:
    """Name the commonest way in which the logged winners differ from the replay's."""
    bids = auctions.demand
    assert bids.won is not None
    replayed = as_it_ran(auctions, mechanism).by_auction(1.0)
    logged = bids.marked_winners
    bid_on = max(int(np.count_nonzero(bids.top)), 1)

    is_upset = (logged == replayed) & (logged > 0) & ~bids.at_rank(0, bids.won)
    upsets = is_upset.sum()
    several = np.count_nonzero((logged > replayed) & (logged > 1))
    fewer = np.count_nonzero(logged < replayed)
    if several > max(upsets, fewer):
        return Diagnosis(
            "in {share:.0%} of {auctions} several bids win, more than these rules allow. This is another kind of "
            "auction, with several slots or items: see --auction position and --slots." + _OTHER_COLUMN,
            {"share": several / bid_on},
        )
    if fewer > upsets:
        return Diagnosis(
            "in {share:.0%} of {auctions} a bid that should have won did not. Name the {floor} in force with --floor, "
            "or leave out what other demand took." + _OTHER_COLUMN,
            {"share": fewer / bid_on},
        )

    last_bids = bids.starts[1:][is_upset] - 1
    won_by_worst = bids.won[last_bids].sum()
    if won_by_worst > _MOST_UPSETS * upsets > _MANY_CONTESTED * np.count_nonzero(bids.second):
        other = SELLING if mechanism.side.capabilities.reserve_is_ceiling else BUYING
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
) -> Diagnosis | None:
    """Find any cause of the ``logged`` prices, which are the ``measure`` of what each auction came to."""
    sales = as_it_ran(auctions, mechanism)
    is_sold = sales.sold > 0
    for name, kind in MECHANISMS.items():
        under_other_rules = measure(as_it_ran(auctions, kind()))
        error = np.abs(under_other_rules - logged)[is_sold].sum()
        if name != mechanism.name and error < _OTHER_RULES_ERROR * logged[is_sold].sum():
            return Diagnosis("the prices are those of {name} {auctions}. Pass --auction {name}.", {"name": name})

    return _pattern_in_prices(auctions, logged, measure(sales))


def _pattern_in_prices(auctions: Auctions, logged: Floats, replayed: Floats) -> Diagnosis | None:
    """Look for a fixed ratio, a fixed step, or an unstated floor between the replay's prices and the log's."""
    has_both = (replayed > 0) & (logged > 0)
    if not has_both.any():
        return None

    ratio = logged[has_both] / replayed[has_both]
    if _share_near_median(ratio) > _MOST_RATIOS and abs(np.median(ratio) - 1) > _ALIKE:
        return Diagnosis(
            "the logged prices are {ratio:.3g} times the replay's. A fee or a unit differs: give bids and prices "
            "in the same terms.",
            {"ratio": np.median(ratio)},
        )

    step = logged[has_both] - replayed[has_both]
    if np.median(step) > 0 and _share_near_median(step) > _MOST_STEPS:
        return Diagnosis("winners pay a fixed step more. Pass --increment {step:.3g}.", {"step": np.median(step)})

    is_within_top_bid = (logged <= auctions.bids.top * (1 + _ROUNDING))[has_both]
    could_be_floored = (ratio > 1 - _ROUNDING) & is_within_top_bid
    if auctions.floor is None and could_be_floored.mean() > _NEARLY_ALL:
        return Diagnosis(
            "some winners pay more, or nothing, as they would under a {floor}. Name its column with --floor."
        )
    return None


def _share_near_median(values: Floats) -> float:
    return float(np.mean(np.abs(values / np.median(values) - 1) < _ALIKE))
