"""Columns that must not reach a model: those that give away an auction's outcome."""

from __future__ import annotations

import re

import numpy as np

from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Categories, Column, is_times
from floorwise.core.names import words_in

_OUTCOME_NAME = re.compile(
    r"(^|_)(clearing|clear_?price|winner|winning|win_?(price|bid|cpm)|won|paid|pay_?price|hammer|is_sold|"
    r"(final|sale|sold|settlement)_price|(n|num|number_of)_?bid(s|ders)|bid(s|der)?_count|"
    r"(top|max|highest|second)_?(bid|price))($|_)|^(sold|filled|revenue|bids|bidders|bid_?\d+)$"
)
_HISTORY = re.compile(r"(^|_)(prev|previous|last|past|prior|hist|historical|avg|mean|expected|predicted|lag)")
_ENOUGH = 30
_SAMPLE = 50_000


def gives_away(name: str, column: Column, top: Floats, second: Floats, floor: Floats | None) -> str | None:
    """Return why a column seems to follow from the bids, or None."""
    rows = slice(None, None, max(1, len(top) // _SAMPLE))
    column = column[rows]
    top = top[rows]
    second = second[rows]
    floors = np.zeros(len(top)) if floor is None else floor[rows]
    if isinstance(column, Categories):
        values = np.where(column.codes < 0, np.nan, column.codes)
    elif is_times(column):
        values = np.isnat(column).astype(np.float64)
    else:
        values = np.where(np.isfinite(column), column, np.nan).astype(np.float64)
        paid = np.where(top >= floors, np.maximum(second, floors), 0.0)
        for what, price in (("the top bid", top), ("the second bid", second), ("the price paid", paid)):
            if _tracks(values, price):
                return f"it follows {what} almost exactly"
        if _lies_between(values, top, second):
            return "it nearly always lies between the top two bids"
    for what, outcome in (("sold", (top > 0) & (top >= floors)), ("had a second bid", second > 0)):
        if _separates(values, outcome):
            return f"it shows whether the auction {what}"
    words = "_".join(words_in(name))
    if _OUTCOME_NAME.search(words) and not _HISTORY.search(words):
        return "its name speaks of the result"
    return None


def _tracks(values: Floats, price: Floats) -> bool:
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
    return bool(np.corrcoef(_ranks(values), _ranks(price))[0, 1] > 0.99)


def _ranks(values: Floats) -> Floats:
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    return (np.cumsum(counts) - counts / 2)[index]


def _lies_between(values: Floats, top: Floats, second: Floats) -> bool:
    known = (second > 0) & ~np.isnan(values)
    between = (values[known] >= second[known]) & (values[known] <= top[known])
    return bool(known.sum() >= _ENOUGH and between.mean() >= 0.98)


def _separates(values: Floats, outcome: Mask) -> bool:
    """Return whether the value alone, of those that recur, tells the outcome all but perfectly."""
    rarer = min(outcome.sum(), (~outcome).sum())
    if rarer < _ENOUGH:
        return False
    _, index, counts = np.unique(values, return_inverse=True, return_counts=True)
    index = np.where(counts[index] >= 10, index, len(counts))
    yes = np.bincount(index, outcome)
    no = np.bincount(index, ~outcome)
    return bool(np.minimum(yes, no).sum() <= 0.01 * rarer)
