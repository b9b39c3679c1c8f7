"""Whether the columns of money that the seller's terms name are in the same unit as the bids."""

from __future__ import annotations

import math
import re
from collections.abc import Iterator

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding
from floorwise.policy.seller import Seller

_MONEY_NAME = re.compile("estimat|price|value|cost|apprais|budget|worth|reserve|amount|ceiling|floor", re.IGNORECASE)
_FAR = 8  # times the bids, for a column as a whole
_VERY_FAR = 30  # times its usual ratio to them, for one auction
_MANY = 0.1  # of the auctions
_ENOUGH = 20


def check_scales(auctions: Auctions, seller: Seller) -> Iterator[Finding]:
    """Yield a finding for each column that is out of scale with the bids, as a whole or in many auctions."""
    top = auctions.bids.top
    for name in seller.columns:
        values = auctions.columns.numbers(name)
        known = (values > 0) & (top > 0)
        if known.sum() >= _ENOUGH and (sign := _sign(np.log(values[known] / top[known]), *_limits(name, seller))):
            template = (
                "The column {column!r} is {sign}, so it is probably in another unit or currency. Convert it, or name "
                "each row's currency with --currency-column."
            )
            yield Finding("out-of-scale", template, {"column": name, "sign": sign}, allows="keep")


def _limits(name: str, seller: Seller) -> tuple[bool, bool]:
    """Return whether a column may well be far under the bids, and whether far above them."""
    if name == seller.basis.multiple_of:  # which may also be an area or a volume
        is_money = bool(_MONEY_NAME.search(name))
        return not is_money, not is_money
    if name == seller.basis.max_floor_column:
        return False, True
    return seller.side.capabilities.keeps_the_item, False


def _sign(logs: Floats, may_be_small: bool, may_be_large: bool) -> str | None:
    usual = float(np.median(logs))
    if (usual > math.log(_FAR) and not may_be_large) or (usual < -math.log(_FAR) and not may_be_small):
        return f"about {math.exp(usual):.3g} times the best bid"
    low, high = np.quantile(logs, [_MANY, 1 - _MANY])
    is_free = may_be_small != may_be_large  # a fallback or a cap need not follow the bids at all
    if is_free and not (high > math.log(_VERY_FAR) if may_be_small else low < -math.log(_VERY_FAR)):
        return None
    if high - low > math.log(_VERY_FAR) and np.mean(np.abs(logs - (low + high) / 2) < (high - low) / 6) < _MANY:
        return (
            f"about {math.exp(low):.3g} times the best bid in some auctions, and {math.exp(high):.3g} times in others"
        )
    return None
