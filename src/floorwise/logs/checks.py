"""Warnings about a log's content: what would mislead a fit if nobody looked."""

from __future__ import annotations

import re
from collections.abc import Iterator

import numpy as np

from floorwise.auction.losses import payoff
from floorwise.core.arrays import Floats, Sums
from floorwise.core.columns import Categories, Column
from floorwise.core.errors import Notice
from floorwise.logs.log import AuctionLog

_ENOUGH = 30
_NUMBER = re.compile(r"[+-]?[0-9.,]+(e[+-]?[0-9]+)?", re.IGNORECASE)


def check_bids(top: Floats, second: Floats) -> Iterator[Notice]:
    """Yield the warnings that apply."""
    contested = second > 0
    if contested.sum() >= _ENOUGH and _one_step_apart(top[contested], second[contested]):
        yield Notice(
            "hidden-top-bid",
            "The top bid is nearly always one step above the second, as in a proxy or ascending auction. The "
            "winner's true maximum is hidden, so the gain from a higher floor is understated. Export the "
            "bidders' maximum bids if you can.",
        )
    if (top > 0).sum() >= _ENOUGH and not contested.any():
        yield Notice(
            "no-second-bids",
            "No auction has a second bid. If these are the prices paid, or the winning bids alone, any gain "
            "shown is not real: export the losing bids too.",
        )


def check_floors(second: Floats, floor: Floats) -> Iterator[Notice]:
    """Say how much of the traffic a logged floor may have blinded."""
    if (blind := (floor > 0) & (second == 0)).any():
        yield Notice(
            "logged-floors",
            f"{np.mean(floor > 0):.1%} of the auctions ran under a floor, and {blind.mean():.1%} of all are blind "
            "below it: they show fewer than two bids, so lower ones may be missing. Only floor-free auctions can "
            "show what lower floors would earn.",
        )


def outlier(name: str, bid: float, total: float) -> Notice:
    """Warn of a top bid that dominates the totals."""
    return Notice(
        "outlier",
        f"Auction {name} has a top bid of {bid:.3g}, which is {bid / total:.0%} of the sum of all top bids, and "
        "dominates the totals. If it is a mistake, remove it from the log.",
    )


def _one_step_apart(top: Floats, second: Floats) -> bool:
    """Return whether 80% of gaps are one fixed step, a small step from a short ladder, or tiny."""
    gap = top - second
    _, counts = np.unique(np.round(np.log(gap[gap > 0]), 3), return_counts=True)
    shares = np.sort(counts)[::-1] / len(gap)
    _, ratios = np.unique(np.round(gap / top, 3), return_counts=True)
    small = float(np.mean(gap <= 0.1 * top))
    return bool(
        shares[:1].sum() >= 0.8
        or (small >= 0.8 and (shares[:10].sum() >= 0.8 or ratios.max() >= 0.8 * len(gap)))
        or np.mean(gap <= 0.01 * top) >= 0.9
    )


def check_stray_text(name: str, column: Column) -> Iterator[Notice]:
    """Warn of a measure that a few cells of text have turned into categories."""
    if isinstance(column, Categories) and len(column.levels) > 20:
        words = [level for level in column.levels if not _NUMBER.fullmatch(level)]
        if 0 < len(words) <= 0.05 * len(column.levels):
            yield Notice(
                "text-among-numbers",
                f"The column {name!r} holds numbers but also text, such as {words[0]!r}, so it was read as "
                "categories. If it is a measure, mend or empty those cells.",
            )


def check_booked(log: AuctionLog) -> tuple[dict[str, float] | None, list[Notice]]:
    """Say how closely replaying the bids under the logged floors reproduces the booked revenue, if there is any."""
    if log.revenue is None or not len(log):
        return None, []
    if log.auction is None:
        return None, [Notice("revenue-not-checked", "Pass --auction, to check the booked revenue against a replay.")]

    def compared(part: AuctionLog) -> Sums:
        assert part.revenue is not None
        replayed = payoff(0.0 if part.floor is None else part.floor, part.top, part.price_paid)
        close = np.abs(replayed - part.revenue) <= 0.01 * part.revenue
        return {"sums": np.array([part.revenue @ part.weights, replayed @ part.weights, close.sum() / auctions])}

    auctions = log.audit.auctions
    booked, total, close = log.total(compared)["sums"].tolist()
    message = (
        f"Replay gives {total:,.6g} where {booked:,.6g} was booked, so lifts may be off. Check the auction type, the "
        "price unit, fees, and whether other demand takes some of these sales."
    )
    notices = [Notice("replay-mismatch", message)] * (abs(total - booked) > 0.05 * booked)
    return {"booked": booked, "replayed": total, "within_1_percent": close}, notices
