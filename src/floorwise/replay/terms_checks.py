"""Whether the seller's terms make sense, by themselves and for a log.

``check_seller`` refuses terms that cannot be met. The other two checks give findings: ``check_scales`` for a column of
money in another unit than the bids, and ``check_contracts`` for a limit that matches no auction, and so binds nothing.
"""

from __future__ import annotations

import difflib
import math
import re
from collections.abc import Iterator

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanism import Mechanism
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table, fold
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.policy.contracts import Contracts
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Seller
from floorwise.read.columns.features import VARIES
from floorwise.read.log import AuctionLog

_MONEY_NAME = re.compile("estimat|price|value|cost|apprais|budget|worth|reserve|amount|ceiling|floor", re.IGNORECASE)
#: A column is out of scale if its median ratio to the best bid is beyond this, either way.
_MAX_MEDIAN_RATIO = 8
#: It mixes two units if its ratios form two clusters that lie this many times apart.
_MIN_CLUSTER_RATIO = 30
#: Each cluster must hold this share of the auctions, and the gap between them less.
_MIN_CLUSTER_SHARE = 0.1
#: A column's scale is judged only from this many auctions up.
_MIN_AUCTIONS = 20

#: The most unmatched values that a message lists.
_MAX_LISTED = 5
#: The most that are tried as misspellings, since each is compared with every value of the log.
_MAX_COMPARED = 200
#: difflib's ratio at which one value is likely to be a misspelling of the other.
_MIN_SIMILARITY = 0.85


def check_seller(seller: Seller, stated: Mechanism, log: AuctionLog) -> None:
    """Refuse terms whose columns cannot be used, or that do not go with each other or with the auction's rules."""
    _check_columns(seller, stated, log)
    _check_options(seller, stated, log)


def _check_columns(seller: Seller, stated: Mechanism, log: AuctionLog) -> None:
    varying = {fold(name) for name, why in log.audit.not_features.items() if why == VARIES}
    for name in seller.columns:
        if fold(name) in varying - set(map(fold, log.columns.columns)):
            several = log.finding("several-slots")
            advice = several.notice(stated.words).message if several else "Check --auction-id."
            raise InputError("bad-feature", f"The column {name!r} varies within an auction. {advice}")

    worth_column = seller.fallback.unsold_value_column
    has_no_default = seller.side.capabilities.keeps_the_item and seller.fallback.unsold_value is None
    if worth_column and has_no_default and np.isnan(log.columns.numbers(worth_column)).any():
        raise InputError(
            "bad-feature",
            f"The column {worth_column!r} has empty cells. Give the worth of those items with --unsold-value, which "
            "may be 0.",
        )


def _check_options(seller: Seller, stated: Mechanism, log: AuctionLog) -> None:
    if seller.limits.sell_rate_by and not seller.limits.min_sell_rate:
        raise InputError("bad-option", "--sell-rate-by needs --min-sell-rate, to say how much of each value must sell.")
    if seller.limits.sell_rate_by and not (seller.scale or Scale()).is_plain:
        raise InputError(
            "bad-option", "--sell-rate-by works only on plain floors, not on multiples, caps or ceilings. Leave it out."
        )
    if seller.limits.min_click_share:
        stated.counting_clicks(log.auctions)  # raises if these rules have no clicks
    if seller.fallback.relist and not seller.basis.multiple_of:
        raise InputError(
            "bad-option", "--relist needs to know how large each lot is. Name its estimate with --multiple-of."
        )
    fees = seller.fees
    if fees.acts_as == "agent" and not (fees.commission or fees.commission_column or fees.buyers_premium):
        raise InputError("bad-option", "--acts-as agent needs what you keep. Give --commission or --buyers-premium.")
    if (fees or seller.fallback.relist) and not stated.side.capabilities.has_selling_terms:
        raise InputError(
            "bad-option", "Commission, premium, fee and relisting are a seller's terms. Leave them out of tenders."
        )


def check_scales(auctions: Auctions, seller: Seller) -> Iterator[Finding]:
    """Yield a finding for each column that is out of scale with the bids, as a whole or in many auctions."""
    top = auctions.bids.top
    for name in seller.columns:
        values = auctions.columns.numbers(name)
        known = (values > 0) & (top > 0)
        if known.sum() < _MIN_AUCTIONS:
            continue
        may_be_small, may_be_large = _allowed_extremes(name, seller)
        mismatch = _describe_mismatch(np.log(values[known] / top[known]), may_be_small, may_be_large)
        if mismatch:
            template = (
                "The column {column!r} is {sign}, so it is probably in another unit or currency. Convert it, or name "
                "each row's currency with --currency-column."
            )
            yield Finding("out-of-scale", template, {"column": name, "sign": mismatch}, allows="keep")


def _allowed_extremes(name: str, seller: Seller) -> tuple[bool, bool]:
    """Return whether a column may well be far under the bids, and whether far above them."""
    if name == seller.basis.multiple_of:  # which may also be an area or a volume
        is_money = bool(_MONEY_NAME.search(name))
        return not is_money, not is_money
    if name == seller.basis.max_floor_column:
        return False, True
    return seller.side.capabilities.keeps_the_item, False


def _describe_mismatch(log_ratios: Floats, may_be_small: bool, may_be_large: bool) -> str | None:
    """Say how a column is out of scale, given the logs of its ratios to the best bids. Return None if it is not."""
    median = float(np.median(log_ratios))
    is_too_large = median > math.log(_MAX_MEDIAN_RATIO) and not may_be_large
    is_too_small = median < -math.log(_MAX_MEDIAN_RATIO) and not may_be_small
    if is_too_large or is_too_small:
        return f"about {math.exp(median):.3g} times the best bid"

    low, high = np.quantile(log_ratios, [_MIN_CLUSTER_SHARE, 1 - _MIN_CLUSTER_SHARE])
    far = math.log(_MIN_CLUSTER_RATIO)
    # An unsold value or a cap need not follow the bids at all. Only a cluster on its wrong side tells against it.
    if may_be_small != may_be_large:
        is_on_wrong_side = high > far if may_be_small else low < -far
        if not is_on_wrong_side:
            return None

    is_in_middle_third = np.abs(log_ratios - (low + high) / 2) < (high - low) / 6
    if high - low > far and np.mean(is_in_middle_third) < _MIN_CLUSTER_SHARE:
        return (
            f"about {math.exp(low):.3g} times the best bid in some auctions, and {math.exp(high):.3g} times in others"
        )
    return None


def check_contracts(contracts: Contracts, columns: Table) -> Iterator[Finding]:
    """Yield a finding for each field in which a limit names values that no auction has."""
    for table in filter(None, (contracts.min_floors, contracts.max_floors)):
        for field in table.labelled_fields:
            if fold(field) not in map(fold, columns.columns):
                continue  # it describes a bid or the clock
            named = table.values_in(field)
            logged = {level.lower() for level in columns.categories(field).levels}
            if unmatched := sorted(named - logged):
                yield _unmatched_limit(field, unmatched, sorted(logged - named))


def _unmatched_limit(field: str, unmatched: list[str], without_limit: list[str]) -> Finding:
    """Return the finding on values that have a limit and no auction.

    A contract may well be for a site that had no traffic. But if the log has a like name, it is being broken.
    """
    for value in unmatched[:_MAX_COMPARED]:
        if meant := _likely_meant(value, without_limit):
            template = (
                "A limit names {value!r}, and no {auction} has that as its {field}, so it binds nothing. Did you mean "
                "{meant!r}? Spell it as the log does, or give {meant!r} a row of its own if it is another."
            )
            values = {"value": value, "field": field, "meant": meant}
            return Finding("limit-misspelled", template, values, allows="keep")
    template = "No {auction} of this log has the {field} {listing}, so the limits for that were not needed here."
    listing = ", ".join(map(repr, unmatched[:_MAX_LISTED])) + (", ..." if len(unmatched) > _MAX_LISTED else "")
    return Finding("limit-unused", template, {"field": field, "listing": listing}, is_remark=True)


def _likely_meant(value: str, candidates: list[str]) -> str | None:
    """Return a value that differs only by the trimmings of an address, or by a slip that is not in a number."""
    same_digits = [other for other in candidates if re.findall(r"\d+", other) == re.findall(r"\d+", value)]
    same_name = [other for other in same_digits if _bare(other) == _bare(value)]
    return next(iter(same_name or difflib.get_close_matches(value, same_digits, 1, _MIN_SIMILARITY)), None)


def _bare(name: str) -> str:
    return re.sub(r"^(https?://)?(www\.|m\.)?|[\W_]", "", name)
