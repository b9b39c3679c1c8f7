"""Finding the bids, and explaining what is missing if a log has none.

A log has one of four shapes: a row for each bid; or a row for each auction, with a list of its bids, with its top two
bids, or with only the price that it fetched.
"""

from __future__ import annotations

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from floorwise.auction.mechanism import Mechanism
from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.core.numbers import plain_float
from floorwise.core.shell import shell_word
from floorwise.read.columns.by_values import bidder_column
from floorwise.read.columns.finder import ColumnFinder
from floorwise.read.columns.headings import suits
from floorwise.read.columns.roles import OFF, NoBids, OnlyPrices, Roles, SeemsAReport
from floorwise.read.columns.survey import Sample
from floorwise.read.options import ColumnOptions, LogOptions
from floorwise.read.sources.cells import Field, by_text, is_list
from floorwise.read.sources.raw_table import RawTable

_BID_NAMES = ("bid", "bids.bid")
_SPEAKS_OF_BIDS = re.compile("bid(?!der)|cpm|cpc|quote|offer", re.IGNORECASE)
_PAID = re.compile(r"paid|pay|clear|revenue|win|won|final|hammer|sale|sold|settle", re.IGNORECASE)
#: A cell that lists several numbers: in brackets, or parted by semicolons, bars, commas or spaces.
_LISTED = re.compile(r"^[\[{]|\d\D{0,4}[;|]\D{0,4}\d|\.\d+[, ] ?\d+\.\d|\d, \D?\d")
_LEAST_LISTED_SHARE = 0.02  # of the cells; an auction with one bid has a bare number
_HISTORY_LEAST_PRICES = 20  # among fewer, repeats could be chance
_HISTORY_REPEAT_SHARE = 0.6  # of a bid history's prices equal that of the row before


def add_bid_columns(sample: Sample, roles: Roles, options: LogOptions, find: ColumnFinder) -> Roles:
    """Return the roles with the columns of bids, in whichever shape the log has."""
    raw = sample.raw
    named = options.columns
    shapes_named = [names for names in (named.bid, named.bids, named.top or named.second) if names]
    if len(shapes_named) > 1:
        raise InputError(
            "bad-option", "Give --bid for one row per bid; or for one row per auction, --bids, or --top and --second."
        )

    if listed := _listed_bids(sample, named):
        return replace(roles, bids=listed)

    bid = find_bid_column(options, find)
    if bid and (roles.ids or named.bid or bid == find.by_name(*_BID_NAMES)):
        if not roles.ids and looks_like_price_paid(bid.name):
            raise prices_paid_only(raw, bid.name)
        ids = roles.ids or [raw.need("auction_id", "the auction's id (name it with --auction-id)")]
        bidder = find.by_option(named.bidder, "bidder", "bidder", "bids.bidder")
        return replace(roles, ids=ids, bid=bid, bidder=bidder or bidder_column(sample, find.suited("bidder")))

    price_names = result_price_names(options.mechanism)
    if price_names and not (named.second or raw.get("second")):
        plain_name = next(filter(raw.get, price_names), price_names[0])
        hammer = raw.need(named.top or named.paid or plain_name, "the hammer price (name it with --paid)")
        if not named.top:
            _refuse_bid_history(sample, hammer)
        return replace(roles, top=hammer, second=hammer)

    top = find.by_option(named.top, "top", "top")
    second = find.by_option(named.second, "second", "second")
    if top is None or second is None or top == second:
        paid_name = None if named.paid == OFF else named.paid
        raise _no_bids_error(raw, top or find.by_option(paid_name, "paid"))
    return replace(roles, top=top, second=second)


def find_bid_column(options: LogOptions, find: ColumnFinder) -> Field | None:
    """Return the column of bids, if the log may have a row for each. A looser name counts only if nothing else fits."""
    named = options.columns
    if named.bids or named.top or named.second:
        return None
    if bid := find.by_option(named.bid, "bid", *_BID_NAMES):
        return bid
    price_names = result_price_names(options.mechanism)
    if (named.paid and price_names) or find.by_name("top", "bids", *price_names):
        return None
    return find.by_words("bid")


def result_price_names(mechanism: Mechanism | None) -> tuple[str, ...]:
    """Return the usual names of a column of prices that may stand in for the bids, as in a table of results."""
    if mechanism is None or mechanism.capabilities.shows_winning_bid:
        return ()
    return ("hammer", "hammerprice", "price", "finalprice", "saleprice", "soldprice", "pricepaid", "paid")


def _listed_bids(sample: Sample, named: ColumnOptions) -> list[Field]:
    """Return the column that lists each auction's bids, or the columns bid_1 to bid_n, if the log has such."""
    raw = sample.raw
    if named.bids or named.top or named.second:
        return [raw.need(name, "--bids") for name in named.bids or ()]

    column = raw.get(named.bid) if named.bid else raw.get("bid") or raw.get("bids")
    if column and holds_lists(sample, column):
        return [raw.need(column.name, "--bids")]
    if named.bid or raw.get("bid") or raw.get("top"):
        return []

    numbered = [column for column in raw.columns if re.fullmatch(r"bid\d+", fold(column.name))]
    return numbered if len(numbered) > 1 else []


def holds_lists(sample: Sample, column: Field) -> bool:
    """Return whether a column's cells are lists. A bare 1,5 could be one number, so it does not count."""
    if column.type != pa.string():
        return is_list(column.type)
    if all(plain_float(text) is not None for text in sample.examples(column)):
        return False
    texts = sample.texts(column)
    lists = sum(count for text, count in texts.items() if _LISTED.search(text))
    return lists >= max(_LEAST_LISTED_SHARE * texts.total(), 1)


def _refuse_bid_history(sample: Sample, hammer: Field) -> None:
    """Refuse a log that repeats each lot's price on all its rows. Read as results, every bid would count as a lot."""
    is_priced = by_text(sample[hammer], lambda text: bool(re.search("[1-9]", text)))
    prices = by_text(sample[hammer], str, object)[is_priced]
    if len(prices) >= _HISTORY_LEAST_PRICES and np.mean(prices[1:] == prices[:-1]) > _HISTORY_REPEAT_SHARE:
        raise InputError(
            "missing-column",
            f"{sample.raw.name} looks like a bid history, since most rows repeat the {hammer.name!r} of the "
            "row before. Name its columns with --auction-id, --bid and --bidder. If each row really is one lot, pass "
            f"--top {shell_word(hammer.name)}.",
        )


def looks_like_price_paid(name: str) -> bool:
    """Return whether a column's name speaks of what the winner paid."""
    return bool(_PAID.search(name)) or name.casefold() == "price"


def prices_paid_only(raw: RawTable, name: str) -> InputError:
    """Return the error for a log with one price per auction."""
    error = OnlyPrices(
        "prices-paid-only",
        f"{raw.name} seems to hold one price per auction ({name!r}). Prices paid alone cannot show what a "
        "higher floor would earn: that takes the winner's own bid and the second bid. Export one row per bid "
        "and name it with --bid, or name both bids with --top and --second. If the winner pays the second bid, "
        "pass --auction second-price or ascending, and a model will stand in for its own.",
    )
    error.column = name
    return error


def _no_bids_error(raw: RawTable, price: Field | None) -> InputError:
    """Return the error that best explains a log without bids. ``price`` is its one column of prices, if known."""
    names = [column.name for column in raw.columns]
    if any(suits("requests", name) for name in names) and any(suits("revenue", name) for name in names):
        return SeemsAReport.called(raw.name)

    bid_names = [name for name in names if _SPEAKS_OF_BIDS.search(name) and not _PAID.search(name)]
    paid_name = price.name if price else next(filter(looks_like_price_paid, names), None)
    may_have_bids = bid_names or raw.get("bidder")
    if paid_name and (price or not may_have_bids):
        return prices_paid_only(raw, paid_name)

    hint = suggestion(bid_names[0] if bid_names else "bid", names)
    return NoBids(
        "missing-column",
        f"{raw.name} has no column 'bid'. Name it with --bid, and the auction's id with --auction-id. Or, with "
        f"one row per auction, give --bids, or --top and --second. {hint}",
    )
