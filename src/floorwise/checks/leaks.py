"""Columns that must not reach a model, since they give away an auction's outcome."""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sides import Side
from floorwise.checks.diagnosis import highest_prices
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Categories, Column, fold, is_times
from floorwise.core.names import words_in
from floorwise.core.prebid_fields import USUAL_FIELDS

_OUTCOME_NAME = re.compile(
    r"(^|_)(clearing|clear_?price|winner|winning|win_?(price|bid|cpm)|won|paid|pay_?price|hammer|is_sold|"
    r"(final|sale|sold|settlement)_price|(n|num|number_of)_?bid(s|ders)|bid(s|der)?_count|"
    r"(top|max|highest|second)_?(bid|price))($|_)|^(sold|filled|revenue|bids|bidders|bid_?\d+)$"
)
_HISTORY = re.compile(r"(^|_)(prev|previous|last|past|prior|hist|historical|avg|mean|expected|predicted|lag)")
_ENOUGH = 30
_SAMPLE = 50_000
#: A column that is known beforehand cannot tell one auction's bids apart. So one that comes this much nearer to a price
#: than the top two bids are to each other has seen them.
_NEARER = 0.3


@dataclass(frozen=True)
class Endings:
    """How some of a log's auctions ended: its ``rows``, their prices by name, and their outcomes by name.

    A price is 0 where the floor set it, since the floor is known beforehand.
    """

    rows: slice
    prices: dict[str, Floats]
    outcomes: dict[str, Mask]
    top: Floats
    second: Floats
    floor: Floats

    @classmethod
    def of(cls, auctions: Auctions, rules: Mechanism) -> Endings:
        """Replay a sample of the auctions."""
        rows = slice(None, None, max(1, len(auctions) // _SAMPLE))
        some = replace(auctions.take(rows), is_void=None)
        bids = some.bids
        sales = as_it_ran(some, rules)
        prices = {
            "the winning bid": bids.top,
            "the second bid": bids.second,
            "the price paid": highest_prices(sales),
            "the revenue": sales.revenue,
            "the highest bid": bids.by_amount.top,
        }
        if some.paid is not None:
            prices["the logged price"] = np.nan_to_num(some.paid)
        distinct = {own.tobytes(): name for name, own in reversed(prices.items())}.values()
        free = {
            name: prices[name] * ~np.isclose(prices[name], some.floors, 2e-3, 0) for name in prices if name in distinct
        }
        outcomes = {"sold": sales.sold > 0, "had a second bid": bids.second > 0}
        return cls(rows, free, outcomes, bids.top, bids.second, some.floors)


def is_about_the_winner(name: str, side: Side) -> bool:
    """Return whether a column's name speaks of whoever bid or won."""
    words = words_in(name)
    return bool({*words} & {"winner", "winning", "bidder", *side.bidders}) and not _HISTORY.search("_".join(words))


def gives_away(name: str, column: Column, endings: Endings) -> str | None:
    """Return why a column seems to follow from the bids, or None."""
    column = column[endings.rows]
    if isinstance(column, Categories):
        values = np.where(column.codes < 0, np.nan, column.codes)
    elif is_times(column):
        values = np.isnat(column).astype(np.float64)
    else:
        values = np.where(np.isfinite(column), column, np.nan).astype(np.float64)
        for what, price in endings.prices.items():
            if _tracks(values, price, endings):
                return f"it follows {what} almost exactly"
        if _lies_between(values, endings.top, endings.second):
            return "it nearly always lies between the top two bids"
    # Where an ad is shown can decide who bids, and so can a floor.
    for what, outcome in endings.outcomes.items() if fold(name) not in map(fold, USUAL_FIELDS) else ():
        rarer = min(outcome.sum(), (~outcome).sum())
        if (
            rarer >= _ENOUGH
            and _errors(values, outcome) <= 0.01 * rarer
            and _errors(endings.floor, outcome) > 0.1 * rarer
        ):
            return f"it shows whether the auction {what}"
    words = "_".join(words_in(name))
    if _OUTCOME_NAME.search(words) and not _HISTORY.search(words):
        return "its name speaks of the result"
    return None


def _tracks(values: Floats, price: Floats, endings: Endings) -> bool:
    """Return whether values rank auctions as the price does, or are often one fixed multiple of it."""
    known = (values > 0) & (price > 0)
    values = values[known]
    price = price[known]
    if len(price) < _ENOUGH or min(len(np.unique(price)), len(np.unique(values))) < 10:
        return False
    ratio = np.round(np.log(values / price), 3)
    ratios, counts = np.unique(ratio, return_counts=True)
    matching = ratio == ratios[counts.argmax()]
    if matching.mean() >= 0.5 and len(np.unique(price[matching])) >= 10:
        return True
    distance = _disagreement(values, price)
    if distance > 0.03:
        return False
    contested = (endings.second > 0) & (endings.second != endings.top)
    if contested.sum() < _ENOUGH:
        return distance < 0.001
    return distance < _NEARER**2 * _disagreement(endings.top[contested], endings.second[contested])


def _disagreement(first: Floats, second: Floats) -> float:
    """Return 1 less the correlation of their ranks, which grows as the square of the noise between them."""
    return (
        float(1 - np.nan_to_num(np.corrcoef(_ranks(first), _ranks(second))[0, 1]))
        if np.ptp(first) and np.ptp(second)
        else 1.0
    )


def _ranks(values: Floats) -> Floats:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[index]


def _lies_between(values: Floats, top: Floats, second: Floats) -> bool:
    known = (second > 0) & (second != top) & ~np.isnan(values)
    between = (values[known] - second[known]) * (values[known] - top[known]) <= 0
    return bool(known.sum() >= _ENOUGH and between.mean() >= 0.98)


def _errors(values: Floats, outcome: Mask) -> float:
    """Return how many outcomes are told wrongly from the value alone, of those that recur."""
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    index = np.where(counts[index] >= 10, index, len(counts))
    return float(np.minimum(np.bincount(index, outcome), np.bincount(index, ~outcome)).sum())
