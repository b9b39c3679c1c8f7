"""What really came of each auction, where that is not what its bids suggest."""

from __future__ import annotations

from dataclasses import replace
from functools import partial

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.mechanism import Mechanism
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Categories, fold
from floorwise.core.dataset import Dataset
from floorwise.core.draws import Draw

_SLOT_NAMES = ("adunitcode", "adunitid", "adunit")
_ENOUGH = 30  # sales, from which to tell how many fall through


def with_void_sales(auctions: Auctions, shown: Mask | None, unpaid: Mask | None, lists_every_winner: bool) -> Auctions:
    """Mark the auctions whose bids brought in nothing, given which were shown and which went unpaid."""
    bids = auctions.bids
    deal = auctions.deal
    if shown is None and deal is None and not lists_every_winner:
        return replace(auctions, is_void=unpaid)
    has_cleared = np.bincount(bids.auction, bids.amount >= bids.floors_in_force(auctions.floors), len(bids)) > 0
    has_winner = None if bids.won is None else bids.marked_winners > 0

    causes = [] if unpaid is None else [unpaid]
    if deal is not None:
        deal_won = deal >= bids.top
        if has_winner is not None:
            deal_won = ~has_winner & (has_cleared | deal_won)
        causes.append((deal > 0) & deal_won)
    if has_winner is not None and lists_every_winner:  # the impression went to demand that the log does not list
        causes.append(has_cleared & ~has_winner)
    if shown is not None:
        has_buyer = has_cleared
        if deal is not None:
            has_buyer = has_cleared | (deal > 0)
            deal = deal * shown
        causes.append(has_buyer & ~shown)
    return replace(auctions, deal=deal, is_void=np.any(causes, axis=0) if causes else None)


def settle(dataset: Dataset[Auctions], rules: Mechanism, unpriced: int) -> Dataset[Auctions]:
    """Return the auctions as a replay takes them. So many were left out as ``unpriced``, though they sold."""
    dataset = dataset.then(_accept_paid_bids).then(rules.prepared)
    if unpriced:
        priced = dataset.total(lambda part: {"sales": np.count_nonzero(part.bids.top)})["sales"]
        dataset = dataset.then(partial(_scale_up_sales, 1 + unpriced / max(float(priced), 1.0)))
    sample = dataset.sample
    rates = {} if sample.is_void is None else _failure_rates(sample, rules)
    if rates:
        dataset = dataset.then(partial(_impute_failures, rules, rates))
    return dataset


def _accept_paid_bids(part: Auctions) -> Auctions:
    """Mark the top bid as accepted, whatever its floor, where a price was paid."""
    bids = part.bids
    if part.paid is None or bids.accepted is not None or bids.won is not None:
        return part
    return replace(part, bids=replace(bids, accepted=(part.paid > 0)[bids.auction] & (bids.rank == 0)))


def _scale_up_sales(sales: float, part: Auctions) -> Auctions:
    """Let each sale with a price stand for so many ``sales``, since those without a price were no failures."""
    return replace(part, weight=part.weights * np.where(part.bids.top > 0, sales, 1.0))


def _slots(auctions: Auctions) -> Categories:
    name = next((name for name in auctions.columns.columns if fold(name) in _SLOT_NAMES), None)
    return auctions.columns.categories(name) if name else Categories(np.full(len(auctions), -1, np.int32), [])


def _would_sell(auctions: Auctions, rules: Mechanism) -> Mask:
    return as_it_ran(replace(auctions, is_void=None), rules).sold > 0


def _failure_rates(auctions: Auctions, rules: Mechanism) -> dict[str | None, float]:
    """Return the share of sales that fell through: in each slot with enough of them, and under None in all."""
    assert auctions.is_void is not None
    slots = _slots(auctions)
    sells = _would_sell(auctions, rules)
    if auctions.deal is not None:
        sells &= auctions.deal == 0
    bins = len(slots.levels) + 1  # the first is for auctions without a slot
    sales = np.bincount(slots.codes + 1, sells, bins)
    failures = np.bincount(slots.codes + 1, sells & auctions.is_void, bins)
    if sales.sum() < _ENOUGH or not failures.any():
        return {}
    own: dict[str | None, float] = {
        level: failures[at] / sales[at] for at, level in enumerate(slots.levels, 1) if sales[at] >= _ENOUGH
    }
    return {None: failures.sum() / sales.sum(), **own}


def _impute_failures(rules: Mechanism, rates: dict[str | None, float], part: Auctions) -> Auctions:
    """Void the sales that a lower floor would have made, at random, as often as real sales fell through."""
    assert part.is_void is not None
    slots = _slots(part)
    by_slot = [rates.get(level, rates[None]) for level in slots.levels]
    rate: Floats = np.array([*by_slot, rates[None]])[slots.codes]  # a missing slot, -1, takes the last
    fails = ~_would_sell(part, rules) & (Draw.FALLS_THROUGH.of(part.keys) < rate)
    return replace(part, is_void=part.is_void | fails)
