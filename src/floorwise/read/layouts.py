"""What a log's format says of its columns, so that the user need not."""

from __future__ import annotations

import math
from dataclasses import dataclass, field

from floorwise.auction.mechanism import Mechanism
from floorwise.core.columns import fold
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.prebid_fields import BID_FIELDS
from floorwise.read.database import literal
from floorwise.read.formats.events import READERS
from floorwise.read.formats.flat import BOOKKEEPING, COLUMNS
from floorwise.read.options import LogOptions
from floorwise.read.raw_table import Field, RawTable

_AUCTION_TYPES: dict[str | None, str] = {"1": "first-price", "2": "second-price"}  # by OpenRTB's ``at``
_GO_SLACK = 0.01  # Prebid Server Go rejects a bid only if it is more than this under the floor
_GAM_DEMAND = "('winner', 'outbid', 'floor', 'optimized pricing')"
_GAM_NO_DEAL = "('', '0', 'none', 'open auction', 'open_auction')"
_GAM_FEATURES = ("AdUnitId", "Country", "MobileAppId", "Domain", "DeviceCategory", "Browser", "OS", "Region", "Metro")


@dataclass(frozen=True)
class Layout:
    """The options with the format's defaults filled in, and what no option says.

    Attributes
    ----------
    left_out, deal : str
        SQL on ``raw``: why a row is not demand, or NULL; and whether it is a deal.
    per_bid : tuple of str
        Columns that describe a bid even where they happen not to vary within an auction.
    won, accepted : str or None
        SQL on ``raw``: whether a bid won, and whether it was let into the auction. A format that gives ``won`` lists
        every winner among its bids, so an auction that should have one and has none went to other demand.
    slack : float
        How far under the floor the stack accepts a bid.
    """

    options: LogOptions
    left_out: str = "NULL"
    deal: str = "false"
    floor_currency: Field | None = None
    per_bid: tuple[str, ...] = ()
    findings: list[Finding] = field(default_factory=list)
    won: str | None = None
    accepted: str | None = None
    slack: float = 0.0


def layout_of(raw: RawTable, options: LogOptions) -> Layout:
    """Work out the layout. Columns that the format keeps from models are taken out of ``staged``."""
    if raw.format in READERS:
        return _events(raw, options)
    if options.files.format == "gam" or (
        options.files.format is None and all(map(raw.get, ("BidPrice", "BidRejectionReason")))
    ):
        return _ad_manager(raw, options)
    if options.columns.deal is None:
        return Layout(options)
    column = raw.need(options.columns.deal, "--deal")
    raw.forget(column)
    return Layout(options, deal=f"coalesce(lower({column.text}), '') NOT IN ('', '0', 'false', 'no', 'none', 'null')")


def _events(raw: RawTable, options: LogOptions) -> Layout:
    db = raw.db
    c = {name: raw.need(name, "the format").sql for name in COLUMNS}
    if options.money.price_unit not in (None, "cpm"):
        raise InputError("bad-option", f"Prices in a {raw.format} log are CPM. Leave out --price-unit.")
    db.run(
        f"UPDATE raw SET {c['left_out']} = 'duplicate-event' FROM (SELECT {c['event']} AS event, "
        f"min({c['delivery']}) AS "
        f"first FROM raw GROUP BY 1 HAVING first <> max({c['delivery']})) WHERE {c['event']} = event AND "
        f"{c['delivery']} <> first"
    )
    auction = _auction_type(raw, c["at"], c["left_out"], options.mechanism if "auction" in options.rules else None)
    if raw.format == "prebid-js":
        _fill_floors(raw, c)
    findings = []
    if gross := db.row(f"SELECT count({c['gross']}) FROM raw WHERE {c['left_out']} IS NULL")[0]:
        template = (
            "{count:,} bids say that their price is gross of fees. Set a bidCpmAdjustment for those bidders, if you "
            "have not, so that all prices are net."
        )
        findings.append(Finding("gross-prices", template, {"count": gross}))
    if merged := db.row(f"SELECT count({c['alias']}) FROM raw WHERE {c['left_out']} IS NULL")[0]:
        template = (
            "{count:,} bids were made under an alias, and count as bids of the bidder behind it (originalBidder)."
        )
        findings.append(Finding("bidders-merged", template, {"count": merged}))
    (signalled,) = db.row(
        f"SELECT avg(({c['signalled']} IS NOT NULL)::INT) FROM raw WHERE {c['bid']} IS NOT NULL AND "
        f"TRY_CAST({c['floor']} AS DOUBLE) > 0"
    )
    slack = math.inf if (signalled or 0) >= 0.9 else _GO_SLACK * (raw.format == "prebid-server")
    floor_currency = raw.need("floor_currency", "the format")
    counts = db.row(f"SELECT {', '.join(f'count({sql})' for sql in c.values())} FROM raw")
    for name, count in zip(c, counts, strict=True):
        if name in BOOKKEEPING or not (count or name in ("auction_id", "bid")):
            raw.forget(raw.need(name, "the format"))
    per_bid = BID_FIELDS if raw.format == "prebid-js" else ()
    span = None if raw.format == "openrtb" else "0.0001s"  # elsewhere one event is one auction, whatever its id
    chosen = options.with_defaults(price_unit="cpm", auction=auction, auction_span=span)
    accepted = None if raw.format == "openrtb" else f"{c['accepted']} IS NOT NULL"  # a bidder's answer is no verdict
    return Layout(
        chosen, c["left_out"], f"{c['deal']} IS NOT NULL", floor_currency, per_bid, findings, None, accepted, slack
    )


def _auction_type(raw: RawTable, at: str, left_out: str, given: Mechanism | None) -> str | None:
    """Return the type that every request states. With one ``given``, requests that state another are left out."""
    stated = [each for (each,) in raw.db.rows(f"SELECT DISTINCT {at} FROM raw WHERE {left_out} IS NULL")]
    kinds = {_AUCTION_TYPES.get(each) for each in stated}
    if given is None:
        return kinds.pop() if len(kinds) == 1 else None
    if kinds and not kinds & {given.name, None}:
        raise InputError(
            "auction-type-mismatch", f"{raw.name} states that its auctions are {kinds.pop()}. Leave out --auction."
        )
    others = ", ".join(literal(code) for code, name in _AUCTION_TYPES.items() if name != given.name)
    raw.db.run(f"UPDATE raw SET {left_out} = 'other-auction-type' WHERE {left_out} IS NULL AND {at} IN ({others})")
    return given.name


def _fill_floors(raw: RawTable, c: dict[str, str]) -> None:
    """Give a floored slot that drew no bid the middle floor of like slots, or it would pass for floor-free."""
    day = f"floor(TRY_CAST({c['time']} AS DOUBLE) / 864e5)"
    for keys in ([c["arm"], c["adUnitCode"], c["domain"], day], [c["arm"], c["adUnitCode"]], [c["arm"]]):
        same = " AND ".join(f"{key} IS NOT DISTINCT FROM k{index}" for index, key in enumerate(keys))
        named = ", ".join(f"{key} AS k{index}" for index, key in enumerate(keys))
        raw.db.run(
            f"UPDATE raw SET {c['floor']} = usual::VARCHAR, {c['floor_currency']} = unit FROM (SELECT {named}, "
            f"quantile_disc(TRY_CAST({c['floor']} AS DOUBLE), 0.5) AS usual, min({c['floor_currency']}) AS unit FROM "
            f"raw "
            f"WHERE {c['left_out']} IS NULL AND {c['bid']} IS NOT NULL GROUP BY ALL) WHERE {c['floor']} IS NULL AND "
            f"{same}"
        )


def _ad_manager(raw: RawTable, options: LogOptions) -> Layout:
    if options.money.price_unit is None:
        raise InputError(
            "missing-price-unit",
            f"{raw.name} is an Ad Manager bid file, which does not say whether BidPrice is per thousand or per "
            "impression. Compare a few with your reports, and pass --price-unit cpm or --price-unit impression.",
        )

    def present(name: str) -> str | None:
        return name if raw.get(name) else None

    def lower(name: str) -> str:
        column = raw.get(name)
        return "''" if column is None else f"coalesce(lower({column.text}), '')"

    chosen = options.with_defaults(
        auction_id=["KeyPart", "TimeUsec2"],
        bid="BidPrice",
        bidder=present("BidBuyer") or present("BidBidder"),
        time=present("TimeUsec2"),
        floor=present("BidSellerReservePrice"),
    )
    codes = [*(options.inputs.categorical or ()), *filter(present, _GAM_FEATURES)]
    raw.need("BidRejectionReason", "telling demand from blocked bids")
    left_out = f"CASE WHEN {lower('BidRejectionReason')} NOT IN {_GAM_DEMAND} THEN 'ineligible-bid' END"
    deal = f"({lower('BidDealId')} NOT IN {_GAM_NO_DEAL} OR {lower('BidDealType')} NOT IN {_GAM_NO_DEAL})"
    won = f"{lower('BidRejectionReason')} = 'winner'"
    findings = [
        Finding("no-bid-auctions-missing", "Ad Manager lists no request without a bid, so sell rates read high.")
    ]
    if not raw.get("BidSourceType"):
        findings.append(
            Finding("rounded-winners", "This kind of bid file rounds the winning bid, which blurs the floors.")
        )
    named = [each for each in chosen.given.values() if isinstance(each, str | list)]
    kept = {fold(name) for each in (*named, codes) for name in ([each] if isinstance(each, str) else each)}
    for column in list(raw.fields.values()):
        if fold(column.name) not in kept:
            raw.forget(column)
    return Layout(chosen.changed(categorical=codes), left_out, deal, findings=findings, won=won)
