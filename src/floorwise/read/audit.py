"""What a log holds, and what was left out of it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import asdict, dataclass, field, replace
from typing import Any

from floorwise.auction.sides import SIDES
from floorwise.checks.agreement import Agreement
from floorwise.core.callers import as_typed
from floorwise.core.errors import Notice
from floorwise.core.findings import Finding, notes_among, warnings_among
from floorwise.core.words import Words, price, unit
from floorwise.read.options import LogOptions

#: The role of a column that plays no part.
UNUSED = "unused"


@dataclass(frozen=True)
class ColumnRole:
    """What a column of the input was taken for, and the reason."""

    name: str
    role: str
    why: str


@dataclass(frozen=True, kw_only=True)
class Audit:
    """What a log holds, and what was left out of it.

    Attributes
    ----------
    rows : int
        Every row of data read. Each is used, or counted in ``dropped``.
    auctions, no_bid_auctions, one_bid_auctions : int
    blind_auctions : int
        Those under a logged floor with fewer than two bids, where lower bids may be missing.
    top_sum, second_sum : float
        The sums of the best and the second best bids, unweighted.
    dropped : dict
        How many rows were left out for each reason.
    repeat_bids : int
        Bids that lost to the same bidder's best. They are not counted as dropped.
    columns : list of ColumnRole
        Every column of the input.
    features : list of str
        The columns that a model may use.
    not_features : dict
        Why each other column without a role may not.
    booked : dict or None
        With ``--revenue``: the ``booked`` total, the ``replayed`` one, and the share of auctions ``within_1_percent``.
    replay_check : Agreement or None
        How well a replay reproduces the winners, prices and revenue that the log records, if it records any.
    encoding : str or None
        What text files were read as.
    totals, time_zone
        For a report: its ``requests``, ``impressions`` and ``revenue``; and the zone of its days, if it names one.
    highest_bid, highest_sane_bid : float
        The second is the highest once freak bids are set aside, and None if there are none.

    Examples
    --------
    >>> import floorwise as fw
    >>> log = fw.read_log(fw.datasets.make_bids(), auction="second-price")
    >>> log.audit.auctions, log.audit.dropped
    (2000, {})
    """

    files: list[str]
    rows: int
    auctions: int
    no_bid_auctions: int = 0
    one_bid_auctions: int = 0
    blind_auctions: int = 0
    top_sum: float = 0.0
    second_sum: float = 0.0
    dropped: dict[str, int]
    repeat_bids: int = 0
    auction: str | None = None
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None
    columns: list[ColumnRole]
    features: list[str]
    not_features: dict[str, str]
    warnings: list[Notice] = field(default_factory=list)
    notes: list[Notice] = field(default_factory=list)
    booked: dict[str, float] | None = None
    replay_check: Agreement | None = None
    highest_bid: float = 0.0
    highest_sane_bid: float | None = None
    format: str | None = None
    winner: str = "highest"
    encoding: str | None = None
    totals: dict[str, float | None] | None = None
    time_zone: str | None = None

    def warning(self, code: str) -> Notice | None:
        """Return the first warning with this code."""
        return next((warning for warning in self.warnings if warning.code == code), None)

    def listing(self, findings: Sequence[Finding], words: Words) -> Audit:
        """Return the audit with these findings as its warnings and notes."""
        return replace(self, warnings=warnings_among(findings, words), notes=notes_among(findings, words))

    def to_dict(self) -> dict[str, Any]:
        """Return what ``audit --json`` prints."""
        return asdict(self)


def why_found(role: str, options: LogOptions) -> str:
    """Return how a column came by its role, if that was in the usual way."""
    option = {"currency": "currency-column"}.get(role, role)
    if options.given.get(option.replace("-", "_")):
        return as_typed(f"named by --{option}")
    return "holds dates" if role == "time" else "known by its name"


def audit_facts(audit: Audit) -> list[tuple[str, object]]:
    """Return an audit as people read it. An indented line belongs to the one above."""
    return [*content_facts(audit), *_column_facts(audit)]


def content_facts(audit: Audit) -> list[tuple[str, object]]:
    """Return the lines that count what a log holds, without those on its columns."""
    facts: list[tuple[str, object]] = [("Files", len(audit.files))]
    if audit.encoding:
        facts.append(("  read as", audit.encoding))
    facts.append(("Rows", f"{audit.rows:,}"))
    facts += [(f"  left out: {reason}", f"{count:,}") for reason, count in audit.dropped.items()]

    if audit.totals:
        totals = {name: total for name, total in audit.totals.items() if total is not None}
        facts += [(name.capitalize(), f"{total:,.2f}".removesuffix(".00")) for name, total in totals.items()]
        facts.append(("Currency", audit.currency or "not stated"))
    else:
        facts += _auction_facts(audit)

    if audit.first_time:
        facts.append(("Period", f"{audit.first_time} to {audit.last_time}"))
    else:
        facts.append(("Period", as_typed("unknown. If a column holds times, name it with --time")))
    if audit.time_zone:
        facts.append(("  in the zone", audit.time_zone))
    return facts


def _auction_facts(audit: Audit) -> list[tuple[str, str]]:
    words = SIDES[audit.winner].words
    say = words.say
    facts = []
    if audit.repeat_bids:
        facts.append(("  beaten by the same bidder", f"{audit.repeat_bids:,}"))
    facts += [
        (say("{Auctions}"), f"{audit.auctions:,}"),
        ("  with no bid", f"{audit.no_bid_auctions:,}"),
        ("  with one bid", f"{audit.one_bid_auctions:,}"),
    ]
    if audit.blind_auctions:
        facts.append((say("  whose {floor} may hide bids"), f"{audit.blind_auctions:,}"))
    no_replay = "not possible, since the log has no outcomes beside its bids"
    return [
        *facts,
        (say("{Auction} type"), f"{audit.auction or 'not stated'}; the {audit.winner} bid wins"),
        ("Prices in", unit(audit.currency, audit.price_unit)),
        *_sums(audit, words),
        *_booked(audit.booked),
        ("Replay check", audit.replay_check.summary(words) if audit.replay_check else no_replay),
    ]


def _column_facts(audit: Audit) -> list[tuple[str, object]]:
    floor = SIDES[audit.winner].words.floor
    roles = [(f"  {column.name}", f"{column.role.replace('floor', floor)}: {column.why}") for column in audit.columns]
    return [("Features", ", ".join(audit.features) or "none"), ("Columns", len(audit.columns)), *roles]


def _sums(audit: Audit, words: Words) -> list[tuple[str, str]]:
    roles = {column.role for column in audit.columns}
    if "paid" in roles and not roles & {"bid", "bids", "top"}:  # a table of results has one price for each lot
        return [("Sum of prices", price(audit.top_sum))]
    return [(words.say("Sum of {top_bids}"), price(audit.top_sum)), ("Sum of second bids", price(audit.second_sum))]


def _booked(check: dict[str, float] | None) -> list[tuple[str, str]]:
    if check is None:
        return []
    share = f"{check['replayed'] / check['booked']:.1%} of it; " if check["booked"] else ""
    detail = f"{price(check['replayed'])} ({share}{check['within_1_percent']:.1%} of auctions within 1%)"
    return [("Booked", price(check["booked"])), ("  by replay", detail)]
