"""Which column is what."""

from __future__ import annotations

import re
from dataclasses import dataclass, fields

from floorwise.errors import InputError, suggestion
from floorwise.logs.options import LogOptions
from floorwise.logs.staging import Field, Staged

_PAID = re.compile(r"paid|pay|clear|revenue|win|won|final|hammer|sale|sold|settle", re.IGNORECASE)


@dataclass(frozen=True)
class Roles:
    """The columns with a part to play. Either ``bid`` is set, or ``top`` and ``second`` are."""

    ids: list[Field]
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

    def taken(self) -> list[Field]:
        """Return every column that has a role."""
        singles = (getattr(self, each.name) for each in fields(self)[1:])
        return [*self.ids, *(column for column in singles if column)]


def assign_roles(staged: Staged, options: LogOptions) -> Roles:
    """Find the columns that the options name, and those whose plain names need no option."""
    excluded = [staged.need(name, "--exclude") for name in options.exclude or ()]

    def find(given: str | None, plain: str | None, option: str) -> Field | None:
        if given is None and (plain is None or staged.get(plain) is None or staged.get(plain) in excluded):
            return None
        return staged.need(given or plain or "", f"--{option}")

    if options.bid and (options.top or options.second):
        raise InputError(
            "bad-option",
            "Give --bid for one row per bid, or --top and --second for one row per auction, but not both.",
        )
    ids = [staged.need(name, "--auction-id") for name in options.auction_id or ()]
    ids = ids or [column for column in [find(None, "auction_id", "auction-id")] if column]
    per_bid = not (options.top or options.second) and bool(options.bid or staged.get("bid"))
    bid = bidder = top = second = None
    if per_bid:
        bid, bidder = find(options.bid, "bid", "bid"), find(options.bidder, "bidder", "bidder")
        if not ids and bid and looks_like_price_paid(bid.name):
            raise prices_paid_only(staged, bid.name)
        ids = ids or [staged.need("auction_id", "the auction's id (name it with --auction-id)")]
    else:
        top, second = find(options.top, "top", "top"), find(options.second, "second", "second")
        if top is None or second is None or top is second:
            raise _no_bids(staged, top)
    return Roles(
        ids,
        bid,
        bidder,
        top,
        second,
        find(options.time, "time", "time"),
        find(options.floor, "floor", "floor"),
        find(options.weight, None, "weight"),  # never by its name alone: a lot's weight is a feature
        find(options.currency_column, "currency", "currency-column"),
        find(options.arm, "arm", "arm"),
        find(options.revenue, None, "revenue"),
    )


def looks_like_price_paid(name: str) -> bool:
    """Return whether a column's name speaks of what the winner paid."""
    return bool(_PAID.search(name)) or name.casefold() == "price"


def prices_paid_only(staged: Staged, name: str) -> InputError:
    """Return the error for a log with one price per auction."""
    return InputError(
        "prices-paid-only",
        f"{staged.name} seems to hold one price per auction ({name!r}). Prices paid alone cannot show what a "
        "higher floor would earn: that takes the winner's own bid and the second bid. Export one row per bid "
        "and name it with --bid, or name both bids with --top and --second.",
    )


def _no_bids(staged: Staged, top: Field | None) -> InputError:
    names = [column.name for column in staged.fields.values()]
    bids = [name for name in names if re.search("bid(?!der)|cpm", name, re.IGNORECASE) and not _PAID.search(name)]
    paid = top.name if top else next(filter(looks_like_price_paid, names), None)
    if paid and (top or not (bids or staged.get("bidder"))):
        return prices_paid_only(staged, paid)
    return InputError(
        "missing-column",
        f"{staged.name} has no column 'bid'. Name it with --bid, or, with one row per auction, give --top and "
        f"--second. {suggestion(bids[0] if bids else 'bid', names)}",
    )
