"""Finding the reserve in force among the columns, when no option names it."""

from __future__ import annotations

import math
import re
import shlex
from collections.abc import Collection, Iterator

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, fold, is_times
from floorwise.core.findings import Finding

_FLOOR_NAME = re.compile(r"floor|reserve|minimum|^min(bid|price|cpm)|(open|opening|start|starting)(bid|price|$)")
_CEILING_NAME = re.compile(r"reserve|ceiling|budget")
#: Of the names above, those that can hardly mean anything else.
_RESERVE_NAME = re.compile(
    r"(floor|reserve)(price|cpm|value|amount|bid|usd|eur|gbp|micros)?$|^min(imum)?(bid|price|cpm)"
)
_ENOUGH = 30
_MATERIAL = 0.05  # of the auctions


def find_floor(auctions: Auctions) -> tuple[str | None, list[Finding]]:
    """Return the column of prices that bids crowd above and do not undercut. Of several, it is the highest."""
    edges = {
        name: gaps
        for name, gaps in _gaps(auctions)
        if "soft" not in fold(name) and _is_edge(gaps, bool(_FLOOR_NAME.search(fold(name))))
    }
    if not edges:
        return None, []
    column = min(edges, key=lambda name: np.median(edges[name]))
    template = (
        "Bids do not go under the column {column!r}, so it was taken for the floor in force, and lifts are measured "
        "against it. Pass --floor {option} to confirm that, or --floor none if it is no minimum."
    )
    return column, [Finding("floor-found", template, {"column": column, "option": shlex.quote(column)})]


def find_ceiling(auctions: Auctions) -> tuple[str | None, list[Finding]]:
    """Return a column that is named like a buyer's limit, and that bids crowd under and do not pass."""
    template = (
        "Bids do not pass the column {column!r}, so it was taken for the ceiling in force. Pass --floor {option} to "
        "confirm that, or --floor none if it is no limit."
    )
    for column, gaps in _gaps(auctions):
        if _CEILING_NAME.search(fold(column)) and _is_edge(-gaps, False):
            return column, [Finding("floor-found", template, {"column": column, "option": shlex.quote(column)})]
    return None, []


def check_no_ceiling(auctions: Auctions) -> Iterator[Finding]:
    """Yield a finding if a log that is read as a sale has a buyer's ceiling among its columns."""
    column, _ = find_ceiling(auctions)
    if column:
        yield Finding(
            "replay-mismatch",
            "Bids crowd under the column {column!r} and do not pass it. This looks like another kind of auction: a "
            "tender, in which a buyer looks for the lowest price. If so, pass --winner lowest.",
            {"column": column},
            allows="keep",
        )


def check_other_floors(auctions: Auctions, settled: Collection[str | None], has_soft_floors: bool) -> Iterator[Finding]:
    """Yield a finding for each column that is named like a floor, and often lies above the one in force."""
    for name, prices in _named_prices(auctions, _RESERVE_NAME):
        is_soft = "soft" in fold(name)
        if is_soft and has_soft_floors and np.mean(prices > 0) >= _MATERIAL:
            template = (
                "The column {column!r} holds soft floors, under which a winner pays its own bid. A replay would leave "
                "those payments out, and invent a gain. Remove the column only if they were not in force."
            )
            yield Finding("soft-floor", template, {"column": name}, allows="keep")
        elif not is_soft and name not in settled and np.mean(prices > auctions.floors * (1 + 1e-6)) >= _MATERIAL:
            yield _unclear(name)


def check_other_ceilings(auctions: Auctions, settled: Collection[str | None]) -> Iterator[Finding]:
    """Yield a finding for each column that is named like a ceiling, in a log that is read as having none."""
    for name, _ in _named_prices(auctions, re.compile("ceiling")) if auctions.floor is None else ():
        if name not in settled:
            yield _unclear(name)


def _unclear(column: str) -> Finding:
    template = (
        "The column {column!r} is named like a {floor}, but was not taken for the one in force. If it is, pass --floor "
        "{option}. If not, name it in --features or --exclude."
    )
    return Finding("floor-unclear", template, {"column": column, "option": shlex.quote(column)}, allows="keep")


def _named_prices(auctions: Auctions, pattern: re.Pattern[str]) -> Iterator[tuple[str, Floats]]:
    """Yield the columns with such a name whose numbers are on the scale of the bids, as a floor area's are not."""
    top = auctions.bids.top
    for name, column in auctions.columns.columns.items():
        if pattern.search(fold(name)) and not (isinstance(column, Categories) or is_times(column)):
            prices = np.nan_to_num(auctions.money(name))
            known = (prices > 0) & (top > 0)
            if known.any() and 0.02 < np.median(prices[known] / top[known]) < 10:
                yield name, prices


def _gaps(auctions: Auctions) -> Iterator[tuple[str, Floats]]:
    """Yield, for each column that could hold prices, how far above it each bid lies, in logs."""
    bids = auctions.bids.by_amount
    lowest = bids.lowest
    for name, column in auctions.columns.columns.items():
        if isinstance(column, Categories) or is_times(column):
            continue
        prices = auctions.money(name)
        known = (prices > 0) & (bids.top > 0)
        if known.sum() < max(_ENOUGH, 0.3 * np.count_nonzero(bids.top)):
            continue
        is_a_bid = np.isclose(prices, lowest) | np.isclose(prices, bids.top) | np.isclose(prices, bids.second)
        if is_a_bid[known].mean() < 0.9:  # or else it is an outcome, such as the price paid
            own = known[bids.auction]
            yield name, np.log(bids.amount[own] / prices[bids.auction][own])


def _is_edge(gaps: Floats, is_named: bool) -> bool:
    """Return whether the gaps stop short at 0. The thin tail of bids that merely tend to lie higher does not."""
    width = min(0.2, float(gaps.std()) / 2)
    under = gaps < -1e-6
    just_under = np.count_nonzero(under & (gaps > -width))
    just_over = np.count_nonzero(~under & (gaps <= width))
    if is_named:
        return bool(under.mean() <= 0.05 and np.median(gaps) < math.log(100))
    return bool(under.mean() <= 0.02 and just_over >= max(0.015 * len(gaps), 20.0, 15.0 * int(just_under)))
