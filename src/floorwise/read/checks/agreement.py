"""The replay check: clear every auction under its logged floor, and compare with what the log says happened.

Every lift rests on a model of the auction. If that model cannot reproduce the past, it says nothing of other floors.
"""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED, Auctions
from floorwise.auction.enforcement import as_it_ran, let_in
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.second_price import SecondPrice
from floorwise.core.arrays import Sums
from floorwise.core.dataset import Dataset
from floorwise.core.errors import Notice
from floorwise.read.checks.diagnosis import highest_prices, why_prices_differ, why_winners_differ

MISMATCH, OTHER_DEMAND, NOT_ENFORCED = "replay-mismatch", "other-demand", "floors-not-enforced"
#: A disagreement counts from this share of the auctions, or of the money.
MATERIAL = 0.05


@dataclass(frozen=True)
class Agreement:
    """How well a replay reproduces a log. A figure is None if the log does not say.

    Attributes
    ----------
    agrees : bool
        False if any disagreement is large enough to withhold ``adopt``.
    winners, winner_counts : float
        The shares of auctions with a bid in which the replay picks the same winners, and as many.
    prices, price_error : float
        The share of them whose price is within 1%; and the sum of all errors, as a share of what was paid.
    revenue_ratio : float
        The replay's revenue over what was booked for the same sales.
    accepted_under_floor : float
        Of the top bids that lay under their floor, the share that was accepted all the same.
    """

    agrees: bool
    winners: float | None = None
    winner_counts: float | None = None
    prices: float | None = None
    price_error: float | None = None
    revenue_ratio: float | None = None
    accepted_under_floor: float | None = None

    def facts(self) -> list[tuple[str, str]]:
        """Return the figures as people read them."""
        shares = {
            "the same winners": self.winners,
            "as many winners": self.winner_counts,
            "prices within 1%": self.prices,
            "of booked revenue": self.revenue_ratio,
            "of top bids under the floor were accepted": self.accepted_under_floor,
        }
        return [(name, f"{share:.1%}") for name, share in shares.items() if share is not None]

    def __str__(self) -> str:
        figures = ", ".join(f"{share} {name}" for name, share in self.facts())
        return f"{'agrees' if self.agrees else 'does not agree'} with the log ({figures})"


class ReplayCheck(NamedTuple):
    """The agreement, if the log has outcomes; the totals of booked revenue; the slack to replay with; and warnings."""

    agreement: Agreement | None
    booked: dict[str, float] | None
    slack: float
    notices: list[Notice]


def check_replay(dataset: Dataset[Auctions], mechanism: Mechanism | None, slack: float) -> ReplayCheck:
    """Compare the replay with the log. ``slack`` is how far under a floor the stack is known to accept bids."""
    sample, rules = dataset.sample, mechanism or SecondPrice()  # every kind of sale agrees on who wins
    has_prices = sample.paid is not None or sample.booked is not None
    if not len(sample) or not (has_prices or let_in(sample.bids) is not None):
        return ReplayCheck(None, None, slack, [])
    sums, figures = dataset.total(partial(_compared, rules, slack if math.isfinite(slack) else 0.0)), {}
    notices, booked, bid_on = [], None, max(sums["bid_on"], 1)
    if sums["under"]:
        figures["accepted_under_floor"] = share = float(sums["accepted"] / sums["under"])
        if share >= 0.9 and sums["accepted"] >= 0.01 * bid_on:
            slack = math.inf
        elif sums["accepted"] > MATERIAL * bid_on:
            cause = (
                f"{share:.0%} of the top bids under the floor were accepted, so floors bind only part of the traffic"
            )
            notices.append(_mismatch(cause, "Enforce them on all of it, or read that part alone."))
    if math.isinf(slack):
        remedy = "Have the stack enforce them (in Prebid.js, enforceJS), or check --floor."
        notices.append(Notice(NOT_ENFORCED, f"These floors are only signalled: bids under them still win. {remedy}"))
    if sample.bids.won is not None:
        figures |= {name: float(sums[name] / bid_on) for name in ("winners", "winner_counts")}
        if bid_on - sums["winners"] > MATERIAL * bid_on and sums["bid_on"]:
            notices.append(_mismatch(*why_winners_differ(sample, rules)))
    if has_prices and mechanism is None:
        notices.append(Notice("revenue-not-checked", "Pass --auction, to check the logged prices against a replay."))
    if sample.paid is not None and mechanism:
        error = float(sums["price_error"] / (sums["paid"] or sums["price_error"] or 1.0))
        figures |= {"prices": float(sums["prices"] / bid_on), "price_error": error}
        if error > MATERIAL:
            notices.append(_mismatch(*why_prices_differ(sample, mechanism, sample.paid, highest_prices)))
    if sample.booked is not None and mechanism:
        total, replayed, elsewhere = (float(sums[name]) for name in ("booked", "replayed", "booked_unsold"))
        booked = {"booked": total, "replayed": replayed, "within_1_percent": float(sums["close"] / sums["auctions"])}
        if total > elsewhere:
            figures["revenue_ratio"] = replayed / (total - elsewhere)
        if abs(replayed - total + elsewhere) > MATERIAL * total:
            cause, remedy = why_prices_differ(sample, mechanism, sample.booked, lambda sales: sales.revenue)
            notices.append(
                _mismatch(f"it gives {replayed:,.6g} where {total - elsewhere:,.6g} was booked; {cause}", remedy)
            )
        elif elsewhere > MATERIAL * total:
            notices.append(
                Notice(
                    OTHER_DEMAND,
                    f"{elsewhere / total:.0%} of the booked revenue comes from auctions that these bids did not win, "
                    f"about "
                    f"{elsewhere / sums['unsold']:.3g} each. Pass that as --unsold-value.",
                )
            )
    agrees = all(each.code != MISMATCH for each in notices)
    return ReplayCheck(Agreement(agrees, **figures) if figures else None, booked, slack, notices)


def _mismatch(cause: str, remedy: str) -> Notice:
    return Notice(MISMATCH, f"A replay does not reproduce this log: {cause}. {remedy}")


def _compared(mechanism: Mechanism, slack: float, part: Auctions) -> Sums:
    bids, sales, weights = part.demand, as_it_ran(part, mechanism), part.weights
    bid_on, accepted = bids.top > 0, let_in(bids)
    shown = np.zeros(len(part), np.bool_) if accepted is None else bids.at_rank(0, accepted)
    if part.paid is not None:
        shown |= part.paid > 0
    best = bids.amount.take(bids.starts[1:] - 1, mode="clip") if mechanism.lowest_wins and bid_on.any() else bids.top
    under = bid_on & ~(mechanism.admits(best + slack, part.floors) | np.isclose(best + slack, part.floors, 1e-9, 0))
    under &= ~part.in_arms(CONTROL, NOT_FLOORED)
    under &= accepted is not None or part.paid is not None
    sums: Sums = {
        "auctions": len(part),
        "bid_on": bid_on.sum(),
        "under": under.sum(),
        "accepted": (under & shown).sum(),
    }
    if bids.won is not None:  # winners are compared by their bids, so that it does not matter who won a tie
        count, amount = (np.bincount(bids.auction, bids.won * each, len(part)) for each in (1.0, bids.amount))
        as_many = bid_on & (sales.by_auction(1.0) == count)
        same = as_many & np.isclose(sales.by_auction(sales.bids.amount[sales.winners]), amount, atol=0)
        sums |= {"winner_counts": as_many.sum(), "winners": same.sum()}
    if part.paid is not None:
        error = np.abs(highest_prices(sales) - part.paid) * bid_on
        sums |= {
            "paid": part.paid @ bid_on,
            "price_error": error.sum(),
            "prices": (bid_on & (error <= 0.01 * part.paid)).sum(),
        }
    if part.booked is not None:
        revenue, unsold = sales.revenue, weights * (sales.sold == 0)
        sums |= {"booked": part.booked @ weights, "replayed": revenue @ weights, "booked_unsold": part.booked @ unsold}
        sums |= {"unsold": unsold.sum(), "close": (np.abs(revenue - part.booked) <= 0.01 * part.booked).sum()}
    return sums
