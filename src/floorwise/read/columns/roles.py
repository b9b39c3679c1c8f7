"""Which column is what."""

from __future__ import annotations

import re
import shlex
from collections.abc import Collection
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.core.numbers import plain_float
from floorwise.read.columns.by_values import bidder_column, is_usual_time, likely_ids, time_column
from floorwise.read.columns.headings import suits, which_one
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.survey import Sample
from floorwise.read.options import ColumnOptions, LogOptions
from floorwise.read.sources.cells import Field, by_text, is_list
from floorwise.read.sources.raw_table import RawTable

#: Given in place of a column's name, this turns off the search for that column.
OFF = "none"
_STATUS_NAMES = ("status", "bidstatus", "lotstatus", "salestatus", "paymentstatus", "bids.status")
_PRECISION_NAMES = ("precision", "precisiontype", "revenueprecision", "valueprecision")
_LISTED = re.compile(r"^[\[{]|\d\D{0,4}[;|]\D{0,4}\d|\.\d+[, ] ?\d+\.\d|\d, \D?\d")
_UNIT = re.compile(r"micros|\(.*\)")
_PAID = re.compile(r"paid|pay|clear|revenue|win|won|final|hammer|sale|sold|settle", re.IGNORECASE)


class NoBids(InputError):
    """The log has no column of bids."""


class SeemsAReport(NoBids):
    """It has requests and revenue instead."""

    @classmethod
    def called(cls, name: str) -> SeemsAReport:
        """Return the error for a job that needs bids."""
        remedy = "Give it to `floorwise fit`, or to `floorwise init` for a daily job."
        return cls("report-of-totals", f"{name} is a report of totals, and has no bids to replay. {remedy}")


class OnlyPrices(NoBids):
    """The log has one price for each auction, in its ``column``."""

    column: str


@dataclass(frozen=True)
class Roles:
    """The columns with a part to play. Either ``bid`` is set, or ``bids``, or ``top`` and ``second``."""

    ids: list[Field]
    bids: list[Field] = field(default_factory=list)
    bid: Field | None = None
    bidder: Field | None = None
    top: Field | None = None
    second: Field | None = None
    time: Field | None = None
    floor: Field | None = None
    weight: Field | None = None
    currency: Field | None = None
    arm: Field | None = None
    revenue: Field | None = None
    precision: Field | None = None
    won: Field | None = None
    paid: Field | None = None
    status: Field | None = None
    strategy: Field | None = None
    budget: Field | None = None
    #: The mechanism's columns, by role: those that clearing needs, and those that only say what happened.
    numbers: dict[str, Field] = field(default_factory=dict)
    outcomes: dict[str, Field] = field(default_factory=dict)

    def taken(self) -> set[Field]:
        """Return every column that has a role."""
        return set(self.by_column())

    def by_column(self) -> dict[Field, str]:
        """Return each such column's role, as the option that names it is called."""
        singles = {role: column for role, column in vars(self).items() if isinstance(column, Field)}
        roles = {column: role for role, column in (singles | self.numbers | self.outcomes).items()}
        return dict.fromkeys(self.ids, "auction-id") | dict.fromkeys(self.bids, "bids") | roles


@dataclass(frozen=True)
class _Finder:
    """Finds the column that an option names, or else one whose plain name needs no option."""

    raw: RawTable
    hidden: Collection[Field]

    def plain(self, *names: str) -> Field | None:
        return next((column for column in map(self.raw.get, names) if column and column not in self.hidden), None)

    @property
    def free(self) -> list[Field]:
        """The columns of which the user has said nothing."""
        given = self.raw.options.changed(columns=None).given.values()  # --columns only supplies the headings
        names = [name for value in given for name in (value if isinstance(value, list) else [value])]
        spoken_for = {self.raw.get(name) for name in names if isinstance(name, str)}
        return [column for column in self.raw.columns if column not in self.hidden and column not in spoken_for]

    def suited(self, role: str) -> list[Field]:
        """Return those whose words suit a role."""
        return [column for column in self.free if suits(role, column.name) and not pa.types.is_nested(column.type)]

    def by_words(self, role: str) -> Field | None:
        """Return the one whose words suit a role, or ask if several do."""
        columns = self.suited(role)
        if len(columns) > 1:
            raise which_one(self.raw.name, role, [column.name for column in columns])
        return self.raw.need(columns[0].name, f"--{role}") if columns else None

    def __call__(self, given: str | None, option: str, *plain_names: str) -> Field | None:
        column = self.plain(*plain_names)
        name = given or (column.name if column else None)
        return None if name is None else self.raw.need(name, f"--{option}")


def _finder(raw: RawTable, layout: Layout) -> _Finder:
    excluded = {raw.need(name, "--exclude") for name in layout.options.inputs.exclude or ()}
    return _Finder(raw, excluded | layout.hidden)


def id_columns(raw: RawTable, layout: Layout) -> list[Field]:
    """Return the columns that identify an auction, as far as names tell. That is known before any row is read."""
    named = [raw.need(name, "--auction-id") for name in layout.options.columns.auction_id or ()]
    return named or list(filter(None, [_finder(raw, layout)(None, "auction-id", "auction_id")]))


def with_likely_id(first_rows: Sample, layout: Layout) -> Layout:
    """Name the id of a log that has a row for each bid and no ``auction_id``, if its words or values show it."""
    raw = first_rows.raw
    find = _finder(raw, layout)
    bid = _bid_column(layout.options, find)
    if bid is None or holds_lists(first_rows, bid):
        return layout
    likely = find.suited("auction-id") or likely_ids(first_rows, (column for column in find.free if column != bid))
    if len(likely) > 1:
        raise which_one(raw.name, "auction-id", [column.name for column in likely])
    return replace(layout, options=layout.options.changed(auction_id=[likely[0].name])) if likely else layout


def _bid_column(options: LogOptions, find: _Finder) -> Field | None:
    """Return the column of bids, if the log may have a row for each. A looser name counts only if nothing else fits."""
    named = options.columns
    if named.bids or named.top or named.second:
        return None
    if bid := find(named.bid, "bid", "bid", "bids.bid"):
        return bid
    prices = result_price_names(options.mechanism)
    return None if (named.paid and prices) or find.plain("top", "bids", *prices) else find.by_words("bid")


def assign_roles(sample: Sample, layout: Layout) -> Roles:
    """Find the columns that the options name, and those whose plain names need no option."""
    options = layout.options
    named = options.columns
    find = _finder(sample.raw, layout)
    roles = _with_bids(sample, Roles(id_columns(sample.raw, layout)), options, find)
    if roles.bid is None and named.bids != [named.revenue]:  # a log of revenue alone is read with it for its bid
        _refuse_options_of_bids(sample.raw, named)
    numbers: dict[str, Field] = {}
    outcomes: dict[str, Field] = {}
    for wanted in options.mechanism.bid_columns() if options.mechanism else ():
        if wanted.named == OFF:
            continue
        if roles.bid is None and wanted.named:
            raise InputError(
                "missing-column",
                f"--{wanted.role} needs one row for each bid, and {sample.raw.name} has one for each auction. Export "
                "it that way.",
            )
        if roles.bid and (column := find(wanted.named, wanted.role, *wanted.usual_names)):
            (outcomes if wanted.is_outcome else numbers)[wanted.role] = column
    return replace(
        roles,
        time=find(named.time, "time", "time") or _time(sample, roles, find),
        floor=None if named.floor == OFF else find(named.floor, "floor", "floor") or _floor(roles, options, find),
        weight=find(
            named.weight if isinstance(named.weight, str) else None, "weight"
        ),  # never by its name alone: a lot's weight is a feature
        currency=find(options.money.currency_column, "currency-column", "currency"),
        # Files from before a test have no arms.
        arm=(sample.raw.get(named.arm) or find(named.arm, "arm")) if named.arm else find.plain("arm"),
        revenue=find(named.revenue, "revenue"),
        precision=_Finder(sample.raw, layout.hidden).plain(*_PRECISION_NAMES) if named.revenue else None,
        status=_status(sample.raw, layout),
        numbers=numbers,
        outcomes=outcomes,
    )


def _time(sample: Sample, roles: Roles, find: _Finder) -> Field | None:
    if sample.raw.get("time"):  # it was excluded
        return None
    named_features = map(sample.raw.get, sample.raw.options.inputs.features or ())
    candidates = [*find.free, *(column for column in named_features if column and is_usual_time(column))]
    return time_column(sample, (column for column in candidates if column not in roles.taken()))


def _floor(roles: Roles, options: LogOptions, find: _Finder) -> Field | None:
    """A floor that is called otherwise must be in the bids' unit. In a tender, such a name means a lower limit."""
    bid = roles.bid or roles.top or roles.bids[0]
    floors = find.suited("floor")
    if len(floors) != 1 or (options.mechanism or PLAIN_SALE).side.capabilities.reserve_is_ceiling:
        return None
    floor_unit, bid_unit = (_UNIT.findall(column.name.lower()) for column in (floors[0], bid))
    return floors[0] if floor_unit in ([], bid_unit) else None


def _refuse_options_of_bids(raw: RawTable, named: ColumnOptions) -> None:
    """In a log with a row for each auction, these would be ignored."""
    given = [name for name in ("bidder", "auction_span") if getattr(named, name)]
    if given:
        raise InputError(
            "bad-option",
            f"--{given[0].replace('_', '-')} needs one row for each bid, and {raw.name} has one for each auction. "
            "Leave it out, or export the log that way.",
        )


def _status(raw: RawTable, layout: Layout) -> Field | None:
    """A status that is excluded as a feature still says what became of its row."""
    named = layout.options.columns.status
    if named == OFF or (
        named is None
        and layout.options.columns.won
        and raw.get(layout.options.columns.won) in map(raw.get, _STATUS_NAMES)
    ):
        return None
    return _Finder(raw, layout.hidden)(named, "status", *_STATUS_NAMES)


def _with_bids(sample: Sample, roles: Roles, options: LogOptions, find: _Finder) -> Roles:
    """Add the columns of bids, in whichever layout the log has."""
    raw = sample.raw
    named = options.columns
    if sum(map(bool, (named.bid, named.bids, named.top or named.second))) > 1:
        raise InputError(
            "bad-option", "Give --bid for one row per bid; or for one row per auction, --bids, or --top and --second."
        )
    if listed := _listed_bids(sample, named):
        return replace(roles, bids=listed)
    bid = _bid_column(options, find)
    if bid and (roles.ids or named.bid or bid == find.plain("bid", "bids.bid")):
        if not roles.ids and looks_like_price_paid(bid.name):
            raise prices_paid_only(raw, bid.name)
        ids = roles.ids or [raw.need("auction_id", "the auction's id (name it with --auction-id)")]
        bidder = find(named.bidder, "bidder", "bidder", "bids.bidder") or bidder_column(sample, find.suited("bidder"))
        return replace(roles, ids=ids, bid=bid, bidder=bidder)
    prices = result_price_names(options.mechanism)
    if prices and not (named.second or raw.get("second")):
        plain = next(filter(raw.get, prices), prices[0])
        hammer = raw.need(named.top or named.paid or plain, "the hammer price (name it with --paid)")
        if not named.top:
            _refuse_history(sample, hammer)
        return replace(roles, top=hammer, second=hammer)
    top = find(named.top, "top", "top")
    second = find(named.second, "second", "second")
    if top is None or second is None or top == second:
        raise _no_bids(raw, top or find(named.paid if named.paid != OFF else None, "paid"))
    return replace(roles, top=top, second=second)


def _refuse_history(sample: Sample, hammer: Field) -> None:
    """A bid history repeats each lot's price on all its rows. Read as results, every bid would count as a lot."""
    prices = by_text(sample[hammer], str, object)[by_text(sample[hammer], lambda text: bool(re.search("[1-9]", text)))]
    if len(prices) >= 20 and np.mean(prices[1:] == prices[:-1]) > 0.6:
        raise InputError(
            "missing-column",
            f"{sample.raw.name} looks like a bid history, since most rows repeat the {hammer.name!r} of the "
            "row before. "
            "Name its columns with --auction-id, --bid and --bidder. If each row really is one lot, pass --top "
            f"{shlex.quote(hammer.name)}.",
        )


def _listed_bids(sample: Sample, named: ColumnOptions) -> list[Field]:
    """Return the column that lists each auction's bids, or the columns bid_1 to bid_n, if the log has such."""
    raw = sample.raw
    if named.bids or named.top or named.second:
        return [raw.need(name, "--bids") for name in named.bids or ()]
    column = raw.get(named.bid or "bid") or (None if named.bid else raw.get("bids"))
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
    return sum(count for text, count in texts.items() if _LISTED.search(text)) >= max(0.02 * texts.total(), 1)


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


def _no_bids(raw: RawTable, top: Field | None) -> InputError:
    names = [column.name for column in raw.columns]
    if all(any(suits(role, name) for name in names) for role in ("requests", "revenue")):
        return SeemsAReport.called(raw.name)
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


def result_price_names(mechanism: Mechanism | None) -> tuple[str, ...]:
    """Return the usual names of a column of prices that may stand in for the bids, as in a table of results."""
    if mechanism is None or mechanism.capabilities.shows_winning_bid:
        return ()
    return ("hammer", "hammerprice", "price", "finalprice", "saleprice", "soldprice", "pricepaid", "paid")
