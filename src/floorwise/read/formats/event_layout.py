"""What is settled over all the events of a log at once, in the table ``events``, before its rows are read."""

from __future__ import annotations

import math
from collections.abc import Iterator
from dataclasses import dataclass
from typing import ClassVar

from floorwise.auction.mechanism import Mechanism
from floorwise.core.arrays import Mask
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.prebid_fields import BID_FIELDS
from floorwise.read.columns.layouts import Layout
from floorwise.read.formats.flat import BOOKKEEPING
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Cells, Field, by_text, count_texts, is_among
from floorwise.read.sources.duck import Database, identifier, literal
from floorwise.read.sources.raw_table import RawTable

_AUCTION_TYPES: dict[str | None, str] = {"1": "first-price", "2": "second-price"}  # by OpenRTB's ``at``
_PREBID_FORMATS = ("prebid-js", "prebid-server")
_DEAL_NAMES = ("dealid", "deal")  # the field that marks deals, in the events and once they are flattened
_NEGLIGIBLE_SHARE = 0.01  # of bids or auctions. The fees on so few bids cannot move a lift by a tenth of a point
_STRAY_SHARE = 0.002  # of the events, which may be left out for their currency
_EVENTS_FOR_ONE_STRAY = 20  # with this many events, a single one may be left out too
_LEAST_SIGNALLED_SHARE = 0.9  # of the floored bids. From here on, the floors count as not enforced
_HOUR_MS = 3_600_000
_DAY_MS = 24 * _HOUR_MS
_GO_SLACK = 0.01  # Prebid Server Go rejects a bid only if it is more than this under the floor


@dataclass(frozen=True, kw_only=True)
class EventLayout(Layout):
    """The layout of a log of events.

    Attributes
    ----------
    reason : Field
        The column that says why a row is left out.
    was_accepted, was_shown : Field or None
        The columns that mark accepted bids and shown ads, if the log tells of those.
    """

    has_filler_rows: ClassVar[bool] = False

    reason: Field
    was_accepted: Field | None
    was_shown: Field | None

    def shown(self, cells: Cells) -> Mask | None:
        return None if self.was_shown is None else by_text(cells[self.was_shown], bool)

    def accepted(self, cells: Cells) -> Mask | None:
        return None if self.was_accepted is None else by_text(cells[self.was_accepted], bool)

    def _ineligible(self, cells: Cells) -> dict[str, Mask]:
        return {reason: is_among(cells[self.reason], (reason,)) for reason in count_texts(cells[self.reason])}


def event_layout(raw: RawTable) -> Layout:
    """Mark repeated events, fill in what they leave out, and return the layout."""
    deal = raw.options.columns.deal
    if deal is not None and fold(deal) not in _DEAL_NAMES:
        raise InputError(
            "bad-option", f"In a log of events only a bid's deal id marks a deal, so {deal!r} cannot. Leave out --deal."
        )

    db = raw.db
    _leave_out_duplicates(db)
    options = _tender_options(raw.options) if raw.format == "ocds" else _ad_options(raw)
    _leave_out_stray_currencies(raw)
    if raw.format == "prebid-js":
        _fill_floors(db)
        _mark_shown(db)
        _ignore_stray_notices(db)

    names = [name for name, *_ in db.rows("DESCRIBE SELECT * EXCLUDE (file, number) FROM events")]
    columns = {name: raw.need(name, "the format") for name in names}
    unused = _empty_columns(db, names) - {"auction_id", "bid"}
    if "weight" not in unused:
        db.run("UPDATE events SET weight = '1' WHERE weight IS NULL")
        options = options.with_defaults(weight="weight")

    is_prebid = raw.format in _PREBID_FORMATS
    return EventLayout(
        options,
        hidden=frozenset(columns[name] for name in (*BOOKKEEPING, *unused)),
        deal=columns["deal"],
        floor_currency=columns["floor_currency"],
        least_floor=None if "least_floor" in unused else columns["least_floor"],
        per_bid=BID_FIELDS if raw.format == "prebid-js" else (),
        slack=_slack(raw),
        hides_showing=is_prebid and "shown" in unused,
        findings=[*_check_pods(raw), *_check_unread_floors(db), *_check_bids(db, is_of_tenders=raw.format == "ocds")],
        was_shown=None if "shown" in unused else columns["shown"],
        reason=columns["left_out"],
        was_accepted=columns["accepted"] if is_prebid else None,
    )


def _empty_columns(db: Database, names: list[str]) -> set[str]:
    counts = ", ".join(f"count({identifier(name)})" for name in names)
    filled = db.row(f"SELECT {counts} FROM events")
    return {name for name, count in zip(names, filled, strict=True) if not count}


def _leave_out_duplicates(db: Database) -> None:
    """Keep only the fullest delivery of each event. ``flat.py`` names deliveries so that it sorts first."""
    repeats = "SELECT event AS repeated, min(delivery) AS first FROM events GROUP BY 1 HAVING first <> max(delivery)"
    db.run(
        f"UPDATE events SET left_out = 'duplicate-event' FROM ({repeats}) "
        "WHERE event = repeated AND delivery <> first AND event <> ''"
    )


def _mark_shown(db: Database) -> None:
    """Mark the auctions with a win notice, and those from before the page sent any notices."""
    with_notice = "SELECT auction_id FROM events WHERE left_out = 'win-notice'"
    db.run(f"UPDATE events SET shown = 'true' WHERE auction_id IN ({with_notice})")

    first_shown = "SELECT min(TRY_CAST(time AS DOUBLE)) FROM events WHERE shown IS NOT NULL"
    db.run(f"UPDATE events SET shown = 'true' WHERE TRY_CAST(time AS DOUBLE) < ({first_shown}) - {_HOUR_MS}")


def _tender_options(options: LogOptions) -> LogOptions:
    return options.with_defaults(price_unit="item", winner="lowest" if "auction" in options.rules else None)


def _ad_options(raw: RawTable) -> LogOptions:
    options = raw.options
    if options.money.price_unit not in (None, "cpm"):
        raise InputError("bad-option", f"Prices in a {raw.format} log are CPM. Leave out --price-unit.")
    auction = _auction_type(raw, options.mechanism if "auction" in options.rules else None)
    # Outside OpenRTB one event is one auction. So bids of another instant are another's, even under the same id.
    span = None if raw.format == "openrtb" else "0.0001s"
    return options.with_defaults(price_unit="cpm", auction=auction, auction_span=span)


def _auction_type(raw: RawTable, given: Mechanism | None) -> str | None:
    """Return the type that every request states. With one ``given``, requests that state another are left out."""
    stated = raw.db.rows('SELECT DISTINCT "at" FROM events WHERE left_out IS NULL')
    kinds = {_AUCTION_TYPES.get(code) for (code,) in stated}
    if given is None:
        return kinds.pop() if len(kinds) == 1 else None
    if kinds and not kinds & {given.name, None}:
        raise InputError(
            "auction-type-mismatch", f"{raw.name} states that its auctions are {kinds.pop()}. Leave out --auction."
        )
    others = ", ".join(literal(code) for code, name in _AUCTION_TYPES.items() if name != given.name)
    raw.db.run(f"UPDATE events SET left_out = 'other-auction-type' WHERE left_out IS NULL AND \"at\" IN ({others})")
    return given.name


def _leave_out_stray_currencies(raw: RawTable) -> None:
    """Leave out the events that have a currency with no rate, if they are only a few strays."""
    money = raw.options.money
    (usual,) = raw.db.row("SELECT mode(upper(currency)) FROM events WHERE left_out IS NULL")
    known = ", ".join(literal(code) for code in (money.currency or usual or "", *money.rate))
    is_stray = f"left_out IS NULL AND (upper(currency) NOT IN ({known}) OR upper(floor_currency) NOT IN ({known}))"
    strays, events = raw.db.row(f"SELECT count(DISTINCT event) FILTER ({is_stray}), count(DISTINCT event) FROM events")

    most_strays = _STRAY_SHARE * events
    if events >= _EVENTS_FOR_ONE_STRAY:
        most_strays = max(most_strays, 1)
    if 0 < strays <= most_strays:
        raw.db.run(
            f"UPDATE events SET left_out = 'odd-event' WHERE event IN (SELECT event FROM events WHERE {is_stray})"
        )


def _ignore_stray_notices(db: Database) -> None:
    """Ignore win notices if they are few. Anyone could post some, and every other ad would count as never shown."""
    shown, bid_on = db.row(
        "SELECT count(DISTINCT auction_id) FILTER (shown IS NOT NULL), count(DISTINCT auction_id) FROM events "
        "WHERE accepted IS NOT NULL"
    )
    (notices,) = db.row("SELECT count(DISTINCT auction_id) FROM events WHERE left_out = 'win-notice'")
    if shown and notices < _NEGLIGIBLE_SHARE * bid_on:
        db.run("UPDATE events SET shown = NULL")


def _fill_floors(db: Database) -> None:
    """Give a floored slot that drew no bid the median floor of like slots, or it would pass for floor-free.

    The most alike slots are tried first, and then ever wider groups.
    """
    day = f"floor(TRY_CAST(time AS DOUBLE) / {_DAY_MS})"
    for keys in (["arm", "adUnitCode", "domain", day], ["arm", "adUnitCode"], ["arm"]):
        named = ", ".join(f"{key} AS key{index}" for index, key in enumerate(keys))
        is_alike = " AND ".join(f"{key} IS NOT DISTINCT FROM key{index}" for index, key in enumerate(keys))
        usual = (
            f"SELECT {named}, quantile_disc(TRY_CAST(floor AS DOUBLE), 0.5) AS usual, min(floor_currency) AS unit "
            "FROM events WHERE left_out IS NULL AND bid IS NOT NULL GROUP BY ALL"
        )
        db.run(
            f"UPDATE events SET floor = usual::VARCHAR, floor_currency = unit FROM ({usual}) "
            f"WHERE floor IS NULL AND {is_alike}"
        )


def _slack(raw: RawTable) -> float:
    """Return how far under its floor a bid could lie and still be accepted."""
    (signalled,) = raw.db.row(
        "SELECT avg((signalled IS NOT NULL)::INT) FROM events WHERE bid IS NOT NULL AND TRY_CAST(floor AS DOUBLE) > 0"
    )
    if (signalled or 0) >= _LEAST_SIGNALLED_SHARE:
        return math.inf
    return _GO_SLACK if raw.format == "prebid-server" else 0.0


def _check_pods(raw: RawTable) -> Iterator[Finding]:
    """Refuse or report ad breaks.

    A break with several ads is another kind of auction, and floors for single ads would run on it too.
    """
    pods, auctions = raw.db.row(
        "SELECT count(DISTINCT auction_id) FILTER (left_out = 'ad-pod'), count(DISTINCT auction_id) FROM events"
    )
    cause = "ad breaks with room for several ads (maxseq or poddur), which cannot be replayed as one item"
    if pods and pods == auctions:
        raise InputError(
            "ad-pods", f"{raw.name} holds {cause}. Export a row for each bid, and pass --auction position."
        )
    if pods > _NEGLIGIBLE_SHARE * auctions:
        template = "{count:,} impressions are {cause}. Remove them from the log, and keep these {floors} off them."
        yield Finding("ad-pods", template, {"count": pods, "cause": cause}, allows="keep")


def _check_unread_floors(db: Database) -> Iterator[Finding]:
    """Report a likely floor that was not read. One that runs and is passed over makes any other look like a gain."""
    key, share = db.row("SELECT mode(unread_floor), avg((unread_floor IS NOT NULL)::INT) FROM events")
    if key and share > _NEGLIGIBLE_SHARE:
        template = (
            "The key {key} seems to hold a {floor} above the request's own, and its meaning is not standard. If it is "
            "in force, copy it to imp.bidfloor. If not, remove it from the log."
        )
        yield Finding("floor-in-extension", template, {"key": repr(key[:80])}, allows="keep")


def _check_bids(db: Database, is_of_tenders: bool) -> Iterator[Finding]:
    """Yield findings on prices that include tax or fees, and on bidders with aliases."""
    bids, gross, merged = db.row("SELECT count(bid), count(gross), count(alias) FROM events WHERE left_out IS NULL")
    if is_of_tenders and 0 < gross < bids:
        template = (
            "Only {count:,} of the bids include tax (valueAddedTaxIncluded). Take the tax off those, at its rate."
        )
        yield Finding("mixed-tax", template, {"count": gross}, allows="keep")
    elif gross > _NEGLIGIBLE_SHARE * bids and not is_of_tenders:
        template = (
            "{count:,} bids say that their price is gross of fees, so they bring in less than it seems. Set a "
            "bidCpmAdjustment for those bidders, or confirm any gain on booked revenue."
        )
        yield Finding("gross-prices", template, {"count": gross}, allows="experiment")
    if merged:
        template = (
            "{count:,} bids were made under an alias, and count as bids of the bidder behind it (originalBidder)."
        )
        yield Finding("bidders-merged", template, {"count": merged}, is_remark=True)
