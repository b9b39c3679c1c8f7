"""Finding the reserve in force among the columns, when no option names it.

A column is that reserve if the bids stop short at it. This asks only whether a *column* holds the reserve, and the
answer changes how the log is read. ``sensitivity.unlogged_floor`` asks how high a floor that is in no column could be.
"""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanism import Mechanism
from floorwise.checks.agreement import MISMATCH
from floorwise.checks.facts import LogFacts
from floorwise.core.arrays import Floats
from floorwise.core.columns import Categories, fold, is_times
from floorwise.core.findings import Finding
from floorwise.core.shell import shell_word

_FLOOR_NAME = re.compile(r"floor|reserve|minimum|^min(bid|price|cpm)|(open|opening|start|starting)(bid|price|$)")
_CEILING_NAME = re.compile(r"reserve|ceiling|budget")
#: Of the names above, those that can hardly mean anything else.
_SURE_FLOOR_NAME = re.compile(
    r"(floor|reserve)(price|cpm|value|amount|bid|usd|eur|gbp|micros)?$|^min(imum)?(bid|price|cpm)"
)
_SURE_CEILING_NAME = re.compile("ceiling")

_SEARCHED = 10_000  # auctions enough to find a column of reserves
_MATERIAL = 0.05  # the share of the auctions from which a second floor is reported
_TOLERANCE = 1e-6  # relative, within which two prices are the same

# Which columns could hold reserves.
_ENOUGH = 30  # auctions with both a bid and a price in the column
_LEAST_FILLED = 0.3  # the same, as a share of the auctions with a bid
_MOSTLY_A_BID = 0.9  # a column that equals a bid this often is an outcome, such as the price paid
_LEAST_OF_TOP_BID = 0.02  # a column of prices is typically between these multiples of the top bid
_MOST_OF_TOP_BID = 10

# When bids stop short at a column. A gap is the log of a bid over the column's price.
_MOST_UNDER_NAMED = 0.05  # of the bids may lie under a column that is named like a floor
_WIDEST_GAP_NAMED = math.log(100)  # for the median bid
_MOST_UNDER = 0.02  # of the bids may lie under any other column
_WIDEST_BAND = 0.2  # of gaps that count as just under or just over
_SHARE_JUST_OVER = 0.015  # of the bids
_FEWEST_JUST_OVER = 20
_JUMP = 15  # times as many bids just over as just under


def find_reserve_column(auctions: Auctions, mechanism: Mechanism) -> str | None:
    """Return the column that seems to hold the reserve in force."""
    if mechanism.side.capabilities.reserve_is_ceiling:
        return _find_ceiling(auctions)
    return _find_floor(auctions)


def check_found_floor(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if a column was taken for the floor in force."""
    if log.found_reserve:
        yield Finding(
            "floor-found",
            "Bids do not go under the column {column!r}, so it was taken for the floor in force, and lifts are "
            "measured against it. Pass --floor {option} to confirm that, or --floor none if it is no minimum.",
            _naming(log.found_reserve),
        )


def check_found_ceiling(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if a column was taken for the ceiling in force."""
    if log.found_reserve:
        yield Finding(
            "floor-found",
            "Bids do not pass the column {column!r}, so it was taken for the ceiling in force. Pass --floor {option} "
            "to confirm that, or --floor none if it is no limit.",
            _naming(log.found_reserve),
        )


def check_no_ceiling(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding if a log that is read as a sale has a buyer's ceiling among its columns.

    An excluded column counts too. To exclude it says that floors may not depend on it, and not that these are sales.
    """
    column = _find_ceiling(log.auctions)
    if column:
        yield Finding(
            MISMATCH,
            "Bids crowd under the column {column!r} and do not pass it. This looks like another kind of auction: a "
            "tender, in which a buyer looks for the lowest price. If so, pass --winner lowest. If the highest bid does "
            "win, remove the column from the log.",
            {"column": column},
            allows="keep",
        )


def check_other_floors(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding for each column of soft floors, and each other floor that often lies above the one in force."""
    for name, prices in _prices_named_like(_SURE_FLOOR_NAME, log.auctions):
        if _is_soft(name):
            # A soft floor makes a winner pay its own bid, which changes nothing if it does so anyway.
            if log.mechanism.capabilities.rivals_affect_revenue and np.mean(prices > 0) >= _MATERIAL:
                yield _soft_floor(name)
        elif name not in log.explained_columns:
            is_above = prices > log.auctions.floors * (1 + _TOLERANCE)
            if is_above.mean() >= _MATERIAL:
                yield _unclear(name)


def check_other_ceilings(log: LogFacts) -> Iterator[Finding]:
    """Yield a finding for each column that is named like a ceiling, in a log that is read as having none."""
    if log.auctions.floor is not None:
        return
    for name, _ in _prices_named_like(_SURE_CEILING_NAME, log.auctions):
        if name not in log.explained_columns:
            yield _unclear(name)


def _soft_floor(column: str) -> Finding:
    template = (
        "The column {column!r} holds soft floors, under which a winner pays its own bid. A replay would leave "
        "those payments out, and invent a gain. Remove the column only if they were not in force."
    )
    return Finding("soft-floor", template, {"column": column}, allows="keep")


def _unclear(column: str) -> Finding:
    template = (
        "The column {column!r} is named like a {floor}, but was not taken for the one in force. If it is, pass --floor "
        "{option}. If not, name it in --features or --exclude."
    )
    return Finding("floor-unclear", template, _naming(column), allows="keep")


def _naming(column: str) -> dict[str, str]:
    """Return a column's name as a message shows it, and as a shell takes it."""
    return {"column": column, "option": shell_word(column)}


def _is_soft(column: str) -> bool:
    return "soft" in fold(column)


def _find_floor(auctions: Auctions) -> str | None:
    """Return the column of prices that bids crowd above and do not undercut. Of several, it is the highest."""
    median_gaps = {}
    for name, gaps in _gaps_by_column(auctions):
        if _is_soft(name):
            continue
        is_floor = _is_lower_bound(gaps) if _FLOOR_NAME.search(fold(name)) else _stop_short_at_zero(gaps)
        if is_floor:
            median_gaps[name] = float(np.median(gaps))
    return min(median_gaps, key=lambda name: median_gaps[name], default=None)


def _find_ceiling(auctions: Auctions) -> str | None:
    """Return a column that is named like a buyer's limit, and that bids crowd under and do not pass."""
    for name, gaps in _gaps_by_column(auctions):
        if _CEILING_NAME.search(fold(name)) and _stop_short_at_zero(-gaps):
            return name
    return None


def _numeric_columns(auctions: Auctions) -> list[str]:
    columns = auctions.columns.columns
    return [name for name, column in columns.items() if not (isinstance(column, Categories) or is_times(column))]


def _prices_named_like(pattern: re.Pattern[str], auctions: Auctions) -> Iterator[tuple[str, Floats]]:
    """Yield the columns with such a name whose numbers are on the scale of the bids, as a floor area's are not."""
    top = auctions.bids.top
    for name in _numeric_columns(auctions):
        if not pattern.search(fold(name)):
            continue
        prices = np.nan_to_num(auctions.money(name))
        is_known = (prices > 0) & (top > 0)
        if is_known.any() and _LEAST_OF_TOP_BID < np.median(prices[is_known] / top[is_known]) < _MOST_OF_TOP_BID:
            yield name, prices


def _gaps_by_column(auctions: Auctions) -> Iterator[tuple[str, Floats]]:
    """Yield, for each column that could hold reserves, how far above it each bid of a sample lies, in logs."""
    sample = auctions.thinned(_SEARCHED)
    bids = sample.bids.by_amount
    lowest = bids.lowest
    for name in _numeric_columns(sample):
        prices = sample.money(name)
        is_known = (prices > 0) & (bids.top > 0)
        if is_known.sum() < max(_ENOUGH, _LEAST_FILLED * np.count_nonzero(bids.top)):
            continue
        is_a_bid = np.isclose(prices, lowest) | np.isclose(prices, bids.top) | np.isclose(prices, bids.second)
        if is_a_bid[is_known].mean() < _MOSTLY_A_BID:
            has_price = is_known[bids.auction]
            yield name, np.log(bids.amount[has_price] / prices[bids.auction][has_price])


def _is_lower_bound(gaps: Floats) -> bool:
    """Return whether few bids lie under a column that is on their scale. With a floor's name, that is enough."""
    return bool(np.mean(gaps < -_TOLERANCE) <= _MOST_UNDER_NAMED and np.median(gaps) < _WIDEST_GAP_NAMED)


def _stop_short_at_zero(gaps: Floats) -> bool:
    """Return whether the gaps' density jumps at 0. The thin tail of bids that merely tend to lie higher does not."""
    band = min(_WIDEST_BAND, float(gaps.std()) / 2)
    is_under = gaps < -_TOLERANCE
    just_under = int(np.count_nonzero(is_under & (gaps > -band)))
    just_over = int(np.count_nonzero(~is_under & (gaps <= band)))
    needed_over = max(_SHARE_JUST_OVER * len(gaps), _FEWEST_JUST_OVER, _JUMP * just_under)
    return bool(is_under.mean() <= _MOST_UNDER and just_over >= needed_over)
