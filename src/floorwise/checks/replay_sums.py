"""Comparing a replay of one part of a log with the outcomes that it records, as sums that add up over the parts."""

from __future__ import annotations

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED, Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.enforcement import as_it_ran, shown_as_accepted
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales
from floorwise.core.arrays import Floats, Mask, Sums

#: A replayed amount matches the logged one if it is within this share of it.
CLOSE = 0.01

_PRICES_FOR_ROUNDING = 10_000  # enough to tell how many decimals a log keeps
_MOST_DECIMALS = 4
_HALF_A_STEP = 0.501  # a little over a half, to allow for floating-point error


def rounding_error(prices: Floats | None) -> float:
    """Return how far rounding may have moved these prices, or 0 unless they all have few decimals."""
    some = np.zeros(1) if prices is None else prices[prices > 0][:_PRICES_FOR_ROUNDING]
    for decimals in range(_MOST_DECIMALS + 1):
        step = 10.0**-decimals
        if np.allclose(some / step, np.round(some / step), rtol=0, atol=1e-6):
            return _HALF_A_STEP * step
    return 0.0


def compare_with_replay(part: Auctions, *, mechanism: Mechanism, slack: float, rounding: float) -> Sums:
    """Return the sums for every outcome that the log has. Each helper below lists its own.

    The log always gives ``auctions``, ``bid_on`` (those with a bid) and ``replayed`` (the replay's revenue).
    """
    sales = as_it_ran(part, mechanism)
    revenue = sales.revenue + revenue_from_deals(part, sales)
    sums: Sums = {"auctions": len(part), "bid_on": (part.demand.top > 0).sum(), "replayed": revenue @ part.weights}
    sums |= _enforcement_sums(part, mechanism, slack)
    if part.demand.won is not None:
        sums |= _winner_sums(part.demand, sales)
    if part.sold is not None:
        sums |= _status_sums(part, sales)
    if part.paid is not None:
        sums |= _price_sums(part, sales, rounding)
    if part.booked is not None:
        sums |= _booked_sums(part, sales, revenue)
    return sums


def _enforcement_sums(part: Auctions, mechanism: Mechanism, slack: float) -> Sums:
    """Count the top bids that lay ``under`` their floor, and those of them that were ``accepted`` all the same."""
    bids = part.demand
    accepted_bids = shown_as_accepted(bids)
    if accepted_bids is None and part.paid is None:
        return {"under": 0, "accepted": 0}

    is_accepted = np.zeros(len(part), np.bool_) if accepted_bids is None else bids.at_rank(0, accepted_bids)
    if part.paid is not None:
        is_accepted |= part.paid > 0

    top_with_slack = bids.top + slack
    is_at_floor = np.isclose(top_with_slack, part.floors, rtol=1e-9, atol=0)
    meets_floor = mechanism.admits(top_with_slack, part.floors) | is_at_floor
    is_under = (bids.top > 0) & ~meets_floor & ~part.in_arms(CONTROL, NOT_FLOORED)
    return {"under": is_under.sum(), "accepted": (is_under & is_accepted).sum()}


def _winner_sums(bids: Bids, sales: Sales) -> Sums:
    """Count the auctions in which the replay has as many winners as the log, and the same ``winners``."""
    assert bids.won is not None
    has_as_many = (bids.top > 0) & (sales.by_auction(1.0) == bids.marked_winners)

    # Winners are compared by their bids, so that it does not matter who won a tie.
    logged_amount = np.bincount(bids.auction, bids.won * bids.amount, len(bids))
    replayed_amount = sales.by_auction(sales.bids.amount[sales.winners])
    has_same = has_as_many & np.isclose(replayed_amount, logged_amount, atol=0)
    return {"winner_counts": has_as_many.sum(), "winners": has_same.sum()}


def _status_sums(part: Auctions, sales: Sales) -> Sums:
    """Count the lots with a status and those that the replay reproduces. ``missold`` is the money in the others."""
    assert part.sold is not None
    differs = differs_in_sale(part, sales)
    with_status = np.count_nonzero(~np.isnan(part.sold))
    at_stake = np.where(sales.sold > 0, sales.revenue, part.demand.top)
    return {
        "with_status": with_status,
        "same_sales": with_status - differs.sum(),
        "missold": at_stake @ (differs * part.weights),
    }


def _price_sums(part: Auctions, sales: Sales, rounding: float) -> Sums:
    """Over the ``priced`` auctions, sum the logged and the replayed prices and their errors, and count the matches."""
    logged = prices_paid(part)
    is_priced = ~np.isnan(logged)
    paid = logged[is_priced]
    replayed = sales.highest_prices[is_priced]
    error = np.abs(replayed - paid)
    return {
        "priced": is_priced.sum(),
        "paid": paid.sum(),
        "replayed_prices": replayed.sum(),
        "price_error": error.sum(),
        "same_prices": (error <= np.maximum(CLOSE * paid, rounding)).sum(),
    }


def _booked_sums(part: Auctions, sales: Sales, revenue: Floats) -> Sums:
    """Sum the ``booked`` revenue, in all and in the auctions that the replay leaves ``unsold``; count the matches."""
    assert part.booked is not None
    booked = np.nan_to_num(part.booked)
    unsold_weights = part.weights * ((sales.sold == 0) & (revenue == 0))
    return {
        "booked": booked @ part.weights,
        "booked_unsold": booked @ unsold_weights,
        "unsold": unsold_weights.sum(),
        "same_revenue": (np.abs(revenue - booked) <= CLOSE * booked).sum(),
    }


def revenue_from_deals(auctions: Auctions, sales: Sales) -> Floats | float:
    """Return what deals earn in each auction. A deal is taken only if no bid wins."""
    if auctions.deal is None:
        return 0.0
    return auctions.deal * (sales.sold == 0)


def differs_in_sale(auctions: Auctions, sales: Sales) -> Mask:
    """Mark the auctions, other than void ones, that sold in the log and not in the replay, or the other way round."""
    assert auctions.sold is not None
    differs: Mask = auctions.sold == (sales.sold == 0)  # never true where the status is NaN
    return differs if auctions.is_void is None else differs & ~auctions.is_void


def prices_paid(auctions: Auctions) -> Floats:
    """Return each price, or NaN where there is none to compare: a sale with no price is no failure.

    Where the log does not say what sold, an empty price means that nothing did.
    """
    assert auctions.paid is not None
    bids = auctions.demand
    has_sold = bids.marked_winners > 0
    if auctions.sold is not None:
        has_sold |= auctions.sold == 1
    paid = np.where(has_sold, auctions.paid, np.nan_to_num(auctions.paid))

    # A price with no bid behind it counts against the replay, unless the auction was void or a deal may have paid it.
    is_void = auctions.bids.top != bids.top
    needs_a_bid = (paid > 0) & ~is_void
    if auctions.deal is not None:
        needs_a_bid &= auctions.deal == 0
    return np.where((bids.top > 0) | needs_a_bid, paid, np.nan)
