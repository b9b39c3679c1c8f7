"""Target leakage: columns that must not reach a model, since they give away an auction's outcome.

A column leaks if it follows a price too closely, lies between the top two bids, predicts an outcome almost without
error, or is named like a result.
"""

from __future__ import annotations

import re
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.enforcement import as_it_ran
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sides import Side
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
_ENOUGH = 30  # auctions; in fewer, any of these signs could be chance
_SAMPLE = 50_000  # about how many auctions are looked at
_SET_BY_FLOOR = 2e-3  # a price within this share of the floor was set by it

# A column that follows a price. Distances are 1 less Spearman's rank correlation.
_FEWEST_VALUES = 10  # different ones, in the column and in the price
_OFTEN_A_MULTIPLE = 0.5  # of the auctions
_FAR = 0.03  # a column at this distance from a price never counts as following it
_VERY_NEAR = 0.001  # at this distance it does, where there are too few second bids to compare with
#: A column that is known beforehand cannot tell one auction's bids apart. So one that comes this much nearer to a price
#: than the top two bids are to each other has seen them.
_NEARER = 0.3
_NEARLY_ALWAYS_BETWEEN = 0.98  # the share of the auctions in which a leaked price lies between the top two bids

# A column that predicts an outcome. Errors are counted against the number of auctions with the rarer outcome.
_FEW_ERRORS = 0.01
_MANY_ERRORS = 0.1
_FEWEST_REPEATS = 10  # of a value, for it to have a prediction of its own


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
            "the price paid": sales.highest_prices,
            "the revenue": sales.revenue,
            "the highest bid": bids.by_amount.top,
        }
        if some.paid is not None:
            prices["the logged price"] = np.nan_to_num(some.paid)

        # Several names may stand for the same prices, of which the first is enough.
        seen = set()
        unfloored = {}
        for name, price in prices.items():
            if price.tobytes() not in seen:
                seen.add(price.tobytes())
                unfloored[name] = price * ~np.isclose(price, some.floors, rtol=_SET_BY_FLOOR, atol=0)

        outcomes = {"sold": sales.sold > 0, "had a second bid": bids.second > 0}
        return cls(rows, unfloored, outcomes, bids.top, bids.second, some.floors)


def is_about_the_winner(name: str, side: Side) -> bool:
    """Return whether a column's name speaks of whoever bid or won."""
    words = words_in(name)
    names_a_bidder = not {"winner", "winning", "bidder", *side.bidders}.isdisjoint(words)
    return names_a_bidder and not _HISTORY.search("_".join(words))


def gives_away(name: str, column: Column, endings: Endings) -> str | None:
    """Return why a column seems to follow from the bids, or None."""
    column = column[endings.rows]
    if isinstance(column, Categories):
        values = np.where(column.codes < 0, np.nan, column.codes)
    elif is_times(column):
        values = np.isnat(column).astype(np.float64)  # a time of sale leaks by being there at all
    else:
        values = np.where(np.isfinite(column), column, np.nan).astype(np.float64)
        for what, price in endings.prices.items():
            if _tracks(values, price, endings):
                return f"it follows {what} almost exactly"
        if _lies_between(values, endings.top, endings.second):
            return "it nearly always lies between the top two bids"

    # Where an ad is shown can decide who bids, so the usual fields of an ad request may predict outcomes fairly.
    if fold(name) not in map(fold, USUAL_FIELDS):
        for what, outcome in endings.outcomes.items():
            if _reveals(values, outcome, endings.floor):
                return f"it shows whether the auction {what}"

    words = "_".join(words_in(name))
    if _OUTCOME_NAME.search(words) and not _HISTORY.search(words):
        return "its name speaks of the result"
    return None


def _tracks(values: Floats, price: Floats, endings: Endings) -> bool:
    """Return whether values rank auctions as the price does, or are often one fixed multiple of it."""
    is_known = (values > 0) & (price > 0)
    values = values[is_known]
    price = price[is_known]
    if len(price) < _ENOUGH or min(len(np.unique(price)), len(np.unique(values))) < _FEWEST_VALUES:
        return False
    if _is_often_a_multiple(values, price):
        return True

    distance = _rank_distance(values, price)
    if distance > _FAR:
        return False
    is_contested = (endings.second > 0) & (endings.second != endings.top)
    if is_contested.sum() < _ENOUGH:
        return distance < _VERY_NEAR
    return distance < _NEARER**2 * _rank_distance(endings.top[is_contested], endings.second[is_contested])


def _is_often_a_multiple(values: Floats, price: Floats) -> bool:
    log_ratio = np.round(np.log(values / price), 3)
    log_ratios, counts = np.unique(log_ratio, return_counts=True)
    is_commonest = log_ratio == log_ratios[counts.argmax()]
    return bool(is_commonest.mean() >= _OFTEN_A_MULTIPLE and len(np.unique(price[is_commonest])) >= _FEWEST_VALUES)


def _rank_distance(first: Floats, second: Floats) -> float:
    """Return 1 less Spearman's rank correlation, which grows as the square of the noise between the two."""
    if not (np.ptp(first) and np.ptp(second)):
        return 1.0
    correlation = np.corrcoef(_midranks(first), _midranks(second))[0, 1]
    return float(1 - np.nan_to_num(correlation))


def _midranks(values: Floats) -> Floats:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[index]


def _lies_between(values: Floats, top: Floats, second: Floats) -> bool:
    known = (second > 0) & (second != top) & ~np.isnan(values)
    between = (values[known] - second[known]) * (values[known] - top[known]) <= 0
    return bool(known.sum() >= _ENOUGH and between.mean() >= _NEARLY_ALWAYS_BETWEEN)


def _reveals(values: Floats, outcome: Mask, floor: Floats) -> bool:
    """Return whether the values predict an outcome almost without error, where the floor alone does not."""
    rarer = min(outcome.sum(), (~outcome).sum())
    return bool(
        rarer >= _ENOUGH
        and _prediction_errors(values, outcome) <= _FEW_ERRORS * rarer
        and _prediction_errors(floor, outcome) > _MANY_ERRORS * rarer
    )


def _prediction_errors(values: Floats, outcome: Mask) -> float:
    """Return how many outcomes a majority vote within each value gets wrong. Rare values vote together."""
    _, group, counts = np.unique(values, return_inverse=True, return_counts=True)
    group = np.where(counts[group] >= _FEWEST_REPEATS, group, len(counts))
    return float(np.minimum(np.bincount(group, outcome), np.bincount(group, ~outcome)).sum())
