"""What a log holds, and what was left out of it."""

from __future__ import annotations

from dataclasses import asdict, dataclass
from typing import Any

from floorwise.core.errors import Notice
from floorwise.core.words import price, unit
from floorwise.read.checks.agreement import Agreement


@dataclass(frozen=True)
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
        The sums of the top and the second bids, unweighted.
    dropped : dict
        How many rows were left out for each reason.
    repeat_bids : int
        Bids that lost to the same bidder's best. They are not counted as dropped.
    features : list of str
        The columns that a model may use.
    not_features : dict
        Why each other column without a role may not.
    booked : dict or None
        With ``--revenue``: the ``booked`` total, the ``replayed`` one, and the share of auctions ``within_1_percent``.
    replay_check : Agreement or None
        How well a replay reproduces the winners, prices and revenue that the log records, if it records any.
    highest_bid, highest_sane_bid : float
        The second is the highest once freak bids are set aside, and None if there are none.
    """

    files: list[str]
    rows: int
    auctions: int
    no_bid_auctions: int
    one_bid_auctions: int
    blind_auctions: int
    top_sum: float
    second_sum: float
    dropped: dict[str, int]
    repeat_bids: int
    auction: str | None
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None
    features: list[str]
    not_features: dict[str, str]
    warnings: list[Notice]
    booked: dict[str, float] | None = None
    replay_check: Agreement | None = None
    highest_bid: float = 0.0
    highest_sane_bid: float | None = None
    format: str | None = None
    winner: str = "highest"

    def warning(self, code: str) -> Notice | None:
        """Return the first warning with this code."""
        return next((each for each in self.warnings if each.code == code), None)

    def to_dict(self) -> dict[str, Any]:
        """Return what ``audit --json`` prints."""
        return asdict(self)


def audit_facts(found: Audit) -> list[tuple[str, object]]:
    """Return an audit as people read it. An indented line belongs to the one above."""
    return [
        ("Files", len(found.files)),
        ("Rows", f"{found.rows:,}"),
        *((f"  left out: {reason}", f"{count:,}") for reason, count in found.dropped.items()),
        *([("  beaten by the same bidder", f"{found.repeat_bids:,}")] if found.repeat_bids else []),
        ("Auctions", f"{found.auctions:,}"),
        ("  with no bid", f"{found.no_bid_auctions:,}"),
        ("  with one bid", f"{found.one_bid_auctions:,}"),
        *([("  blind under a floor", f"{found.blind_auctions:,}")] if found.blind_auctions else []),
        ("Auction type", (found.auction or "not stated") + ", and the lowest bid wins" * (found.winner == "lowest")),
        ("Prices in", unit(found.currency, found.price_unit)),
        ("Sum of top bids", price(found.top_sum)),
        ("Sum of second bids", price(found.second_sum)),
        *_booked(found.booked),
        ("Replay check", found.replay_check or "not possible, since the log records no winners or prices"),
        (
            "Period",
            f"{found.first_time} to {found.last_time}"
            if found.first_time
            else "unknown. If a column holds times, name it with --time",
        ),
        ("Features", ", ".join(found.features) or "none"),
        *((f"  not {name}", why) for name, why in found.not_features.items()),
    ]


def _booked(check: dict[str, float] | None) -> list[tuple[str, str]]:
    if check is None:
        return []
    share = f"{check['replayed'] / check['booked']:.1%} of it; " if check["booked"] else ""
    detail = f"{price(check['replayed'])} ({share}{check['within_1_percent']:.1%} of auctions within 1%)"
    return [("Booked revenue", price(check["booked"])), ("  by replay", detail)]
