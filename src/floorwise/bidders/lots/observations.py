"""Each lot's result, as a censored observation of its bidders' values.

Only the highest few values are ever used. Counts of bidders are not, since those who come after the price has passed
their value leave no trace.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.auction.sides import Side
from floorwise.core.arrays import Floats, Ints, Mask, Rows
from floorwise.replay.problem import Problem

#: In place of an exact count of values, where only a lower bound on it is known.
AT_LEAST_ONE = -1
AT_LEAST_TWO = -2
#: Log prices that are this close are the same price.
TIE = 1e-6
_BAND = 0.12  # in log prices, a little more than a usual bid step
_THINS_OUT = 0.55  # between the 1/3 and the 1 that the two kinds of failed lot's price give
_MANY_AT_OPENING = 0.15  # of the failed lots with a bid


class LogScale(NamedTuple):
    """Turns the amounts of a sale into log prices, and back. The last axis of any array runs over the lots."""

    side: Side
    outside: Floats

    def of_prices(self, prices: Floats) -> Floats:
        """Return the log prices of prices in the user's terms."""
        with np.errstate(divide="ignore"):
            return self.side.exponent * np.log(prices)

    def prices(self, log_prices: Floats) -> Floats:
        """Return the prices in the user's terms."""
        return np.exp(self.side.exponent * log_prices)

    def of(self, amounts: Floats) -> Floats:
        """Return the log prices of a sale's bids or reserves."""
        return self.of_prices(self.side.mirrored(amounts, self.outside))

    def amounts(self, log_prices: Floats) -> Floats:
        """Return the sale's bids or reserves."""
        return self.side.mirrored(self.prices(log_prices), self.outside)

    def revenue(self, sold: Floats, paid: Floats) -> Floats:
        """Return the sale's mean revenue, given the chance that a lot sells and the mean of what is paid for it."""
        return sold * self.side.mirrored(paid / np.maximum(sold, 1e-12), self.outside)


class Observations(NamedTuple):
    """For each lot: exactly ``seen`` of its values are known to lie at or above the log price ``at``.

    For example, a lot that failed has none at its reserve, and one that sold at its reserve has one. A contested lot
    has two, the lower of them exactly ``at`` its price. A third, if it is seen, lies ``depth`` under that.

    Attributes
    ----------
    headroom : array
        How far above ``at`` the top value may lie. A buy-now price that nobody paid is such a limit.
    depth : array
        With two values seen: how far under ``at`` the history shows no third. It is 0 if the log has no history.
        With one: minus how far above ``at`` a second may lie, and still leave the price on the reserve's bid step.
    reserve, buy_now : arrays
        The log prices of the reserve in force and of the price that ends the auction.
    """

    seen: Ints
    at: Floats
    headroom: Floats
    depth: Floats
    reserve: Floats
    buy_now: Floats

    @classmethod
    def of(cls, problem: Problem, log_scale: LogScale) -> Observations:
        """Read the auctions in memory."""
        auctions = problem.auctions
        bids = auctions.bids.distinct

        def log_bid(rank: int) -> Floats:
            amount = bids.at_rank(rank, bids.amount)
            return np.where(amount > 0, log_scale.of(amount), -np.inf)

        top = log_bid(0)
        second = log_bid(1)
        reserve = log_scale.of(reserves_of(problem))
        buy_now = np.full(len(top), np.inf) if auctions.buy_now is None else log_scale.of(auctions.buy_now)

        is_contested = (bids.second > 0) & (second >= reserve - TIE)
        has_sold = (bids.top > 0) & (top >= reserve - TIE)
        seen = has_sold.astype(np.int64) + is_contested
        at = np.where(is_contested, second, reserve)
        headroom = np.where(np.isinf(buy_now), np.inf, np.maximum(buy_now - at, 0.0))

        depth = np.zeros(len(top))
        if bids.complete:
            third = log_bid(2)
            has_history = is_contested & np.isinf(buy_now)
            seen += has_history & np.isfinite(third) & (third >= reserve)
            depth[has_history] = second[has_history] - np.maximum(third, reserve)[has_history]
        else:
            depth[seen == 1] = -_half_a_step(reserve, second[is_contested])

        # A lot that was bought outright shows only that someone valued it at the buy-now price or more.
        is_bought = top >= buy_now - TIE
        observations = cls(
            seen=np.where(is_bought, AT_LEAST_ONE, seen),
            at=np.where(is_bought, buy_now, at),
            headroom=headroom,
            depth=depth,
            reserve=reserve,
            buy_now=buy_now,
        )
        if auctions.least_floor is None:
            return observations
        opening = log_scale.of(auctions.least_floor)
        return observations._under_a_secret_reserve(~has_sold, top, second, opening, is_history=bids.complete)

    def _under_a_secret_reserve(
        self, has_failed: Mask, top: Floats, second: Floats, opening: Floats, is_history: bool
    ) -> Observations:
        """Add what the failed lots show. Their bidding began at the opening price, under the reserve."""
        has_bid = has_failed & np.isfinite(top)
        if is_history:
            rival = second
        elif _stops_at_the_runner_up(top[has_bid], opening[has_bid], self.reserve[has_bid]):
            rival = np.where(top > opening + TIE, top, -np.inf)
        else:  # the last price is the top value itself
            return self._replace(
                seen=np.where(has_bid, 1, self.seen),
                at=np.where(has_failed, np.maximum(top, opening), self.at),
                headroom=np.where(has_bid, 0.0, self.headroom),
            )

        # The top value lies between the rival's and the reserve.
        at = np.where(has_failed, np.maximum(rival, opening), self.at)
        headroom = self.headroom.copy()
        headroom[has_bid] = self.reserve[has_bid] - at[has_bid]
        return self._replace(seen=np.where(has_bid, 1 + np.isfinite(rival), self.seen), at=at, headroom=headroom)

    @property
    def is_contested(self) -> Mask:
        """Whether two bidders drove the price to ``at``."""
        return self.seen >= 2

    def take(self, rows: Rows) -> Observations:
        """Return those lots."""
        seen, *log_prices = self
        return Observations(seen[rows], *(values[rows] for values in log_prices))


def reserves_of(problem: Problem) -> Floats:
    """Return the sale's reserves as the log states them, even where a lot was let go for less."""
    stated = problem.auctions.stated_floor
    return problem.auctions.floors if stated is None else problem.seller.side.as_reserves(stated, problem.outside)


def _half_a_step(reserves: Floats, prices: Floats) -> float:
    """Return half of the usual gap from a reserve to the next price that the log has. Without steps it is about 0."""
    ladder = np.append(np.unique(prices), np.inf)
    reserves = reserves[np.isfinite(reserves)]
    gaps = ladder[np.searchsorted(ladder, reserves + TIE)] - reserves
    if not len(gaps) or not len(prices):
        return 0.0
    return float(min(np.median(gaps), _BAND)) / 2


def _stops_at_the_runner_up(price: Floats, opening: Floats, reserve: Floats) -> bool:
    """Return whether a failed lot's last price is the second value, as with proxy bids, and not the top one.

    An auctioneer who bids for the consignor draws out the top value. Such prices come as thickly just under the reserve
    as a little lower. Second values thin out there, as the top one must fit in between, and lone bidders stay at the
    opening price.
    """
    near, far = np.histogram(reserve - price, [TIE, _BAND, 2 * _BAND])[0]
    at_opening = np.count_nonzero(price <= opening + TIE)
    return bool(near < _THINS_OUT * far or at_opening > _MANY_AT_OPENING * len(price))
