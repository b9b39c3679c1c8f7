"""What floors earn, by the manual. Arrays have a row for each auction and a column for each bidder."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from benchmarks.truth_trial.market import Auctions

_MOST_RISE = 1.6  # how far a campaign that paces its budget can raise its bids


class Sales(NamedTuple):
    """For each auction: the share that sold. For each bid: what it paid in all, its price, and its clicks."""

    sold: np.ndarray
    paid: np.ndarray
    price: np.ndarray
    clicks: np.ndarray


@dataclass
class Rules:
    """An auction's rules. ``kind`` is ``second-price``, ``first-price``, ``position``, ``ascending`` or ``tender``."""

    kind: str
    increment: float = 0.0
    is_lazy: bool = False
    slots: tuple[float, ...] = (1.0, 0.5, 0.3)
    has_quality: bool = False
    has_slot_count: bool = False
    reserve_on_score: bool = False
    pays_own_bid: bool = False
    buy_now: float = np.inf  # times the estimate
    opening: float = 0.0  # times the estimate, under a secret reserve
    lower_limit: float = 0.0  # times the estimate
    has_deals: bool = False

    def sales(self, auctions: Auctions, floors: np.ndarray) -> Sales:
        """Run the auctions, under a floor for each auction or for each bid."""
        floors = np.broadcast_to(floors.reshape(len(auctions), -1), auctions.bids.shape)
        if self.kind == "position":
            return self._slots(auctions, floors)
        if self.kind == "tender":
            return self._tender(auctions, floors[:, 0])
        return self._one_item(auctions, floors)

    def _one_item(self, auctions: Auctions, floors: np.ndarray) -> Sales:
        bids = auctions.bids
        estimate = auctions.known.estimate.to_numpy()
        if self.has_deals:  # a deal that offers the most takes the slot, whatever the floor
            bids = bids * (auctions.deal < bids.max(axis=1))[:, None]
        floors = np.maximum(floors, (self.opening * estimate).round(4)[:, None])
        is_common = (floors == floors[:, :1]).all()
        competing = bids if self.is_lazy or is_common else bids * (bids >= floors)
        rows = np.arange(len(bids))
        winner = competing.argmax(axis=1)
        second, top = np.sort(competing, axis=1)[:, -2:].T
        floor = floors[rows, winner]
        sold = (top > 0) & (top >= floor)
        price = np.maximum(floor, np.where(second > 0, np.minimum(second + self.increment, top), 0.0))
        if self.kind == "first-price":
            price = top
        buy_now = (self.buy_now * estimate).round(4)
        price = np.where(top >= buy_now, buy_now, price)
        return _single_winners(bids.shape, winner, sold, price)

    def _tender(self, auctions: Auctions, ceilings: np.ndarray) -> Sales:
        known = auctions.known
        is_valid = (auctions.bids > 0) & (auctions.bids >= (self.lower_limit * known.estimate.to_numpy())[:, None])
        bids = np.where(is_valid, auctions.bids, np.inf)
        lowest, second = np.sort(bids, axis=1)[:, :2].T
        return _single_winners(bids.shape, bids.argmin(axis=1), lowest <= ceilings, np.minimum(second, ceilings))

    def _slots(self, auctions: Auctions, floors: np.ndarray) -> Sales:
        bids = auctions.bids
        quality = auctions.quality if self.has_quality else np.ones(bids.shape)
        least_price = floors / quality if self.reserve_on_score else floors
        is_let_in = (bids * quality if self.reserve_on_score else bids) >= floors
        scores = bids * quality * is_let_in
        order = np.argsort(-scores, axis=1)
        offered = auctions.known.offered.to_numpy() if self.has_slot_count else np.full(len(bids), len(self.slots))
        rows = np.arange(len(bids))
        price = np.zeros(bids.shape)
        clicks = np.zeros(bids.shape)
        for place, weight in enumerate(self.slots):
            ad = rows, order[:, place]
            is_shown = (scores[ad] > 0) & (place < offered)
            to_keep_slot = scores[rows, order[:, place + 1]] / quality[ad]
            to_keep_slot = np.minimum(to_keep_slot + self.increment * (to_keep_slot > 0), bids[ad])
            price[ad] = is_shown * (bids[ad] if self.pays_own_bid else np.maximum(to_keep_slot, least_price[ad]))
            clicks[ad] = is_shown * weight * quality[ad]
        return Sales((clicks > 0).sum(axis=1) / offered, price * clicks, price, clicks)

    def settled(self, auctions: Auctions, floors: np.ndarray, weight: np.ndarray, budgets: np.ndarray) -> Auctions:
        """Return the auctions once each bidder with a finite budget has scaled its bids so as to spend it."""
        factors = np.ones(len(budgets))
        for _ in range(25):
            spend = weight @ self.sales(auctions.with_bids(auctions.bids * factors), floors).paid
            room = np.where(np.isfinite(budgets), budgets / np.maximum(spend, 1e-9), 1.0)
            factors = np.minimum(factors * np.clip(room, 0.5, 2) ** 0.4, _MOST_RISE)
        return auctions.with_bids(auctions.bids * factors)


def _single_winners(shape: tuple[int, ...], winner: np.ndarray, sold: np.ndarray, price: np.ndarray) -> Sales:
    won = np.zeros(shape)
    won[np.arange(shape[0]), winner] = sold
    paid = won * np.where(sold, price, 0.0)[:, None]
    return Sales(sold * 1.0, paid, paid, won)


@dataclass
class Terms:
    """What outcomes are worth to the seller. A name stands for that column of the auctions."""

    unsold: float | str = 0.0
    commission: float | str = 0.0
    is_agent: bool = False
    premium: float = 0.0
    fee: float = 0.0
    relisted: float = 0.0  # what an unsold lot will bring later, times its estimate
    relist: float = 0.0
    weight: float | str = 1.0

    def given_up(self, auctions: Auctions) -> np.ndarray:
        """Return the share of each price that goes to a publisher or a consignor."""
        commission = value_of(self.commission, auctions)
        return 1 - commission if self.is_agent else commission

    def payoff(self, rules: Rules, auctions: Auctions, sales: Sales) -> np.ndarray:
        """Return what each auction brings the seller, or saves the buyer."""
        paid = sales.paid.sum(axis=1)
        unsold = value_of(self.unsold, auctions)
        if rules.kind == "tender":
            return sales.sold * (unsold - paid)
        kept = 1 - self.given_up(auctions) + self.premium
        unsold = np.maximum(unsold, self.relist * (self.relisted * auctions.known.estimate.to_numpy() - self.fee))
        if rules.has_deals:
            unsold = np.where(auctions.deal > 0, kept * auctions.deal, unsold)
        return kept * paid + (1 - sales.sold) * unsold - self.fee


def value_of(term: float | str, auctions: Auctions) -> np.ndarray:
    """Return a number for each auction, given one for all or the name of a column."""
    return auctions.known[term].to_numpy(float) if isinstance(term, str) else np.full(len(auctions), term)


def contract(
    rows: list[tuple[str, str, float]], auctions: Auctions, strictest: np.ufunc, otherwise: float
) -> np.ndarray:
    """Return the strictest price of all the rows, each with a site, a device and a price, that match each auction."""
    prices = np.full(len(auctions), otherwise)
    for site, device, price in rows:
        matches = ((auctions.known.site == site) | (site == "*")) & (
            (auctions.known.device == device) | (device == "*")
        )
        prices = np.where(matches, strictest(prices, price), prices)
    return prices
