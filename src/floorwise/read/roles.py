"""Which column is what."""

from __future__ import annotations

import re
import shlex
from dataclasses import dataclass, field, fields

from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.read.options import LogOptions
from floorwise.read.raw_table import Field, RawTable

#: Given in place of a column's name, this turns off the search for that column.
OFF = "none"
_TIME_NAMES = (
    "timestamp",
    "datetime",
    "eventtime",
    "auctiontime",
    "createdat",
    "ts",
    "date",
    "saledate",
    "closingdate",
    "auctiondate",
)
_PAID = re.compile(r"paid|pay|clear|revenue|win|won|final|hammer|sale|sold|settle", re.IGNORECASE)


class NoBids(InputError):
    """The log has no column of bids."""


@dataclass(frozen=True)
class Roles:
    """The columns with a part to play. Either ``bid`` is set, or ``bids``, or ``top`` and ``second``."""

    ids: list[Field]
    bids: list[Field]
    bid: Field | None
    bidder: Field | None
    top: Field | None
    second: Field | None
    time: Field | None
    floor: Field | None
    weight: Field | None
    currency: Field | None
    arm: Field | None
    revenue: Field | None
    won: Field | None = None
    paid: Field | None = None
    #: The mechanism's columns, by role: those that clearing needs, and those that only say what happened.
    numbers: dict[str, Field] = field(default_factory=dict)
    outcomes: dict[str, Field] = field(default_factory=dict)

    def taken(self) -> list[Field]:
        """Return every column that has a role."""
        singles = (getattr(self, each.name) for each in fields(self)[2:-2])
        return [*self.ids, *self.bids, *filter(None, singles), *self.numbers.values(), *self.outcomes.values()]


def assign_roles(raw: RawTable, options: LogOptions) -> Roles:
    """Find the columns that the options name, and those whose plain names need no option."""
    excluded = [raw.need(name, "--exclude") for name in options.inputs.exclude or ()]

    def find(given: str | None, plain: str | None, option: str) -> Field | None:
        if given is None and (plain is None or raw.get(plain) is None or raw.get(plain) in excluded):
            return None
        return raw.need(given or plain or "", f"--{option}")

    if sum(map(bool, (options.columns.bid, options.columns.bids, options.columns.top or options.columns.second))) > 1:
        raise InputError(
            "bad-option", "Give --bid for one row per bid; or for one row per auction, --bids, or --top and --second."
        )
    ids = [raw.need(name, "--auction-id") for name in options.columns.auction_id or ()]
    ids = ids or [column for column in [find(None, "auction_id", "auction-id")] if column]
    per_bid = not (options.columns.top or options.columns.second) and bool(options.columns.bid or raw.get("bid"))
    bid = bidder = top = second = None
    bids = _listed_bids(raw, options)
    mechanism = options.mechanism
    if mechanism and mechanism.price_columns and not (per_bid or bids or options.columns.second or raw.get("second")):
        plain = next(filter(raw.get, mechanism.price_columns), mechanism.price_columns[0])
        top = second = raw.need(
            options.columns.top or options.columns.paid or plain, "the hammer price (name it with --paid)"
        )
        if not options.columns.top:
            _refuse_history(raw, top)
    elif per_bid and not bids:
        bid = find(options.columns.bid, "bid", "bid")
        bidder = find(options.columns.bidder, "bidder", "bidder")
        if not ids and bid and looks_like_price_paid(bid.name):
            raise prices_paid_only(raw, bid.name)
        ids = ids or [raw.need("auction_id", "the auction's id (name it with --auction-id)")]
    elif not bids:
        top = find(options.columns.top, "top", "top")
        second = find(options.columns.second, "second", "second")
        if top is None or second is None or top is second:
            raise _no_bids(raw, top)
    numbers: dict[str, Field] = {}
    outcomes: dict[str, Field] = {}
    for wanted in mechanism.bid_columns() if mechanism else ():
        if wanted.named == OFF:
            continue
        if bid is None and wanted.named:
            raise InputError(
                "missing-column",
                f"--{wanted.role} needs one row for each bid, and {raw.name} has one for each auction. Export it "
                "that way.",
            )
        usual = next(filter(raw.get, wanted.usual_names), None) if bid else None
        if column := find(wanted.named, usual, wanted.role):
            (outcomes if wanted.is_outcome else numbers)[wanted.role] = column
    return Roles(
        ids,
        bids,
        bid,
        bidder,
        top,
        second,
        find(options.columns.time, _time_name(raw), "time"),
        None if options.columns.floor == OFF else find(options.columns.floor, "floor", "floor"),
        find(options.columns.weight, None, "weight"),  # never by its name alone: a lot's weight is a feature
        find(options.money.currency_column, "currency", "currency-column"),
        find(options.columns.arm, "arm", "arm"),
        find(options.columns.revenue, None, "revenue"),
        numbers=numbers,
        outcomes=outcomes,
    )


def _time_name(raw: RawTable) -> str:
    """Return ``time``, or if there is no such column, one with a like name in which every cell is clearly a time."""
    for column in filter(None, map(raw.get, () if raw.get("time") else _TIME_NAMES)):
        unclear = (
            f"NOT regexp_matches(coalesce({column.text}, ''), "
            f"'^(\\d{{4}}[-/]\\d\\d[-/]\\d\\d|[12]\\d{{7,18}}(\\.\\d+)?$)')"
        )
        (faulty,) = raw.db.row(f"SELECT avg(({unclear})::INT) FROM raw")
        if faulty <= 0.01 and len(column.files) >= sum(map(bool, raw.counts)):
            return column.name
    return "time"


def _refuse_history(raw: RawTable, hammer: Field) -> None:
    """A bid history repeats each lot's price on all its rows. Read as results, every bid would count as a lot."""
    priced = f"SELECT {hammer.text} AS price, rowid AS place FROM raw WHERE regexp_matches({hammer.text}, '[1-9]')"
    count, repeats = raw.db.row(
        "SELECT count(*), count_if(same) FROM (SELECT price = lag(price) OVER (ORDER BY place) AS same FROM "
        f"({priced}))"
    )
    if count >= 20 and repeats > 0.6 * count:
        raise InputError(
            "missing-column",
            f"{raw.name} looks like a bid history, since most rows repeat the {hammer.name!r} of the row before. "
            "Name its columns with --auction-id, --bid and --bidder. If each row really is one lot, pass --top "
            f"{shlex.quote(hammer.name)}.",
        )


def _listed_bids(raw: RawTable, options: LogOptions) -> list[Field]:
    """Return the column that lists each auction's bids, or the columns bid_1 to bid_n, if the log has such."""
    if options.columns.bids or options.columns.top or options.columns.second:
        return [raw.need(name, "--bids") for name in options.columns.bids or ()]
    column = raw.get(options.columns.bid or "bid") or (None if options.columns.bid else raw.get("bids"))
    if column and is_list(raw, column):
        return [raw.need(column.name, "--bids")]
    if options.columns.bid or raw.get("bid") or raw.get("top"):
        return []
    numbered = [column for column in raw.fields.values() if re.fullmatch(r"bid\d+", fold(column.name))]
    return numbered if len(numbered) > 1 else []


def is_list(raw: RawTable, column: Field) -> bool:
    """Return whether a column's cells are lists. A bare 1,5 could be one number, so it does not count."""
    if column.type != "VARCHAR":
        return column.type.endswith("]")
    listed = r"'^[\[{]|\d\D{0,4}[;|]\D{0,4}\d|\.\d+[, ] ?\d+\.\d|\d, \D?\d'"
    lists, cells = raw.db.row(
        f"SELECT count_if(regexp_matches({column.text}, {listed})), count({column.text}) FROM raw"
    )
    return bool(lists and lists >= 0.02 * cells)


def looks_like_price_paid(name: str) -> bool:
    """Return whether a column's name speaks of what the winner paid."""
    return bool(_PAID.search(name)) or name.casefold() == "price"


def prices_paid_only(raw: RawTable, name: str) -> InputError:
    """Return the error for a log with one price per auction."""
    return NoBids(
        "prices-paid-only",
        f"{raw.name} seems to hold one price per auction ({name!r}). Prices paid alone cannot show what a "
        "higher floor would earn: that takes the winner's own bid and the second bid. Export one row per bid "
        "and name it with --bid, or name both bids with --top and --second. For an English auction, pass "
        "--auction ascending and name the price with --paid.",
    )


def _no_bids(raw: RawTable, top: Field | None) -> InputError:
    names = [column.name for column in raw.fields.values()]
    bids = [
        name
        for name in names
        if re.search("bid(?!der)|cpm|cpc|quote|offer", name, re.IGNORECASE) and not _PAID.search(name)
    ]
    paid = top.name if top else next(filter(looks_like_price_paid, names), None)
    if paid and (top or not (bids or raw.get("bidder"))):
        return prices_paid_only(raw, paid)
    return NoBids(
        "missing-column",
        f"{raw.name} has no column 'bid'. Name it with --bid, and the auction's id with --auction-id. Or, with "
        "one row per auction, give --bids, "
        f"or --top and --second. {suggestion(bids[0] if bids else 'bid', names)}",
    )
