"""Finding the columns that say how each auction ended, and reading which bids won."""

from __future__ import annotations

import re
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np
import pyarrow as pa

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.core.numbers import plain_float
from floorwise.read.columns.bid_columns import result_price_names
from floorwise.read.columns.numbers import read_numbers
from floorwise.read.columns.readers import label_codes
from floorwise.read.columns.roles import OFF, Roles
from floorwise.read.columns.survey import Sample, count_distinct
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Cells, Field, by_text, count_texts, is_among

_WON = ("won", "winner", "win", "iswinner", "iswin", "iswon", "iswinningbid", "winning", "winflag", "awarded")
_POSITION = ("position", "adposition", "slotposition")
_SOLD = ("sold", "issold", "result")
_PAID = (
    "paid",
    "pricepaid",
    "paidprice",
    "payprice",
    "clearingprice",
    "winprice",
    "hammer",
    "hammerprice",
    "finalprice",
)
_YES = {"1", "1.0", "true", "t", "yes", "y", "x", "won", "win", "winner", "awarded", "sold"}
_NO = {"", "0", "0.0", "false", "f", "no", "n", "lost", "loss", "lose", "loser", "outbid"}
_NO |= {"unsold", "not sold", "passed", "bought in", "reserve not met"}
_FLAGS = _YES | _NO
_ENOUGH = 30  # auctions with several bids, in which a column under any name can be seen to mark the winner
_MARKED_SHARE = 0.9  # of those must then have one mark, and that on the best bid
_FLAG_SHARE = 0.98  # of a column's cells must say yes or no for it to hold flags
_PLACE_SHARE = 0.9  # and so many must be small whole numbers for it to hold places
_MOST_PLACES = 1000


@dataclass(frozen=True)
class WinnerColumn:
    """A column that shows which bids won: by ``flags``, by the winner's ``name``, or by each winner's ``place``."""

    column: Field
    holds: Literal["flags", "name", "place"]
    bidder: Field | None = None

    def read(self, cells: Cells) -> Mask:
        """Return which rows' bids won."""
        if self.holds == "flags":
            return is_among(cells[self.column], _YES)
        if self.holds == "place":
            return read_numbers(cells[self.column]).values > 0
        assert self.bidder is not None
        winner, bidder = (by_text(cells[column], str.lower, object) for column in (self.column, self.bidder))
        return (winner == bidder) & (bidder != "")


def with_outcomes(sample: Sample, roles: Roles, free: list[Field], options: LogOptions) -> Roles:
    """Add the columns of winners and of prices paid: as the options name them, or else from the ``free`` ones."""
    raw = sample.raw
    named = options.columns
    mechanism = options.mechanism or PLAIN_SALE
    won = None
    if named.won is None:
        is_table_of_results = not roles.bid and not mechanism.capabilities.shows_winning_bid
        words = _WON + _POSITION + (_SOLD if is_table_of_results else ())
        candidates = (column for column in free if fold(column.name) in words and winner_column(sample, roles, column))
        won = next(candidates, None) or next(
            (column for column in free if _marks_best_bids(sample, roles, column)), None
        )
    elif named.won != OFF:
        won = raw.need(named.won, "--won")
        if not winner_column(sample, roles, won):
            raise InputError(
                "bad-column",
                f"{raw.name}: the column {won.name!r} does not show which bids won. --won takes 1 and 0, true and "
                "false, the winning bidder's name, or each winner's position.",
            )
    paid = None
    if named.paid is None:
        words = _PAID + result_price_names(mechanism)
        paid = next((column for column in free if fold(column.name) in words and _holds_prices(sample, column)), None)
    elif named.paid != OFF:
        paid = raw.need(named.paid, "--paid")
    return replace(roles, won=won, paid=None if paid == roles.top else paid)


def winner_column(sample: Sample, roles: Roles, column: Field) -> WinnerColumn | None:
    """Return how a column shows which bids won, or None if it does not."""
    texts = sample.texts(column)
    if not texts:
        return None

    def share(test: Callable[[str], bool]) -> float:
        return sum(count for text, count in texts.items() if test(text.lower())) / texts.total()

    holds_places = share(_is_place) > _PLACE_SHARE
    if fold(column.name) in _POSITION:
        return WinnerColumn(column, "place") if holds_places and _describes_bids(sample, roles, column) else None
    if share(_FLAGS.__contains__) > _FLAG_SHARE:
        return WinnerColumn(column, "flags")
    bidders = {name.lower() for name in sample.texts(roles.bidder)} if roles.bidder else set()
    if share(bidders.__contains__) > 0.5 and not _describes_bids(sample, roles, column):
        return WinnerColumn(column, "name", roles.bidder)
    return WinnerColumn(column, "place") if holds_places and roles.bid else None


def _is_place(text: str) -> bool:
    number = plain_float(text)
    return number is not None and number.is_integer() and number < _MOST_PLACES


def _describes_bids(sample: Sample, roles: Roles, column: Field) -> bool:
    """Return whether a column differs within most auctions. A ``position`` that does not is a place on the page."""
    has_several = sample.has_several_rows
    if roles.bid is None or not has_several.any():
        return False
    codes = label_codes(sample, column)
    is_filled = codes >= 0
    differs = count_distinct(sample.auction[is_filled], codes[is_filled], len(has_several)) > 1
    if fold(column.name) in _POSITION:  # it may be filled in for the winner alone
        differs |= np.bincount(sample.auction, is_filled) == 1
    return bool(differs[has_several].mean() > 0.5)


def _marks_best_bids(sample: Sample, roles: Roles, column: Field) -> bool:
    """Return whether a column, under any name, has flags that mark each auction's highest bid, or else its lowest."""
    if roles.bid is None or not all(text.lower() in _FLAGS for text in _some_texts(sample, column)):
        return False
    has_several = sample.has_several_rows
    if has_several.sum() < _ENOUGH or not is_among(sample[column], _FLAGS).all():
        return False
    bids = read_numbers(sample[roles.bid]).values
    is_marked = is_among(sample[column], _YES)
    has_one = has_several & (np.bincount(sample.auction, is_marked) == 1)
    for best_of in (np.fmax, np.fmin):
        best = np.full(len(has_several), np.nan)
        best_of.at(best, sample.auction, bids)
        is_best = np.bincount(sample.auction, is_marked & (bids == best[sample.auction])) > 0
        if (has_one & is_best).sum() >= _MARKED_SHARE * has_several.sum():
            return True
    return False


def _some_texts(sample: Sample, column: Field) -> list[str]:
    """Return a few cells, by which most columns are ruled out at once."""
    return list(count_texts(sample[column].slice(0, 20)))


def _holds_prices(sample: Sample, column: Field) -> bool:
    """A column called ``paid`` may only mark paid traffic."""
    return any(re.search(r"\d", text) and text.lower() not in _FLAGS for text in sample.texts(column))


def read_mechanism_columns(sample: Sample, roles: Roles) -> dict[str, Floats]:
    """Return the mechanism's columns and the winners' ``place`` as numbers, for ``check_slot_weights``."""
    columns = roles.numbers | roles.outcomes
    if columns and roles.won:
        columns["place"] = roles.won
    return {role: _numbers_or_flags(sample[column]) for role, column in columns.items()}


def _numbers_or_flags(cells: pa.Array) -> Floats:
    """Read a column in which ``true`` and ``false`` may stand for 1 and 0."""
    numbers = read_numbers(cells)
    if not numbers.is_unreadable.any():
        return numbers.values
    return np.select([is_among(cells, ["true"]), is_among(cells, ["false"])], [1.0, 0.0], numbers.values)
