"""Floors in Google Ad Manager, which reach Ad Exchange as Prebid's do not.

Where its pricing rules overlap the highest wins, so a table in which the most exact rule wins cannot be copied there.
Instead the publisher makes one rule for each price on a *ladder*, once. The page's script looks up each slot's floor in
a Prebid file, and names it in a key-value. Google's REST API can create pricing rules, but floorwise does not call it.

The rules also bind Prebid's line items, whose prices stop at the highest price bucket. A rule above that would void
every header bid, so no rung lies there. Only a ladder that the user lists says that the buckets go past the default.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER
from floorwise.core.errors import InputError, Notice
from floorwise.core.prebid_fields import BID_FIELDS, CLOCK_FIELDS, LADDER_KEY, PAGE_FIELDS
from floorwise.core.prices import PriceMenu, round_down
from floorwise.exports.prebid.lint import TOP_BUCKET_KEY, LintFinding
from floorwise.exports.prebid.target import BROWSER, PrebidTarget
from floorwise.exports.target import Naming
from floorwise.policy.arms import CANDIDATE
from floorwise.policy.destination import Room
from floorwise.policy.policy import Policy, within_terms
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.files.documents import is_number
from floorwise.read.log import AuctionLog, Input

FLOOR_KEY = "fw_floor"
ARM_KEY = "fw_arm"
#: Every value that the page's script gives ``fw_arm``.
ARM_VALUES = ("control", "current", "candidate", "lower", "higher", "notfloored")
#: The most prices on a ladder that floorwise chooses, and the most pricing rules that Ad Manager takes.
_MOST_RUNGS = 50
_MOST_RULES = 200
#: Prebid's usual price bucket. It rounds bids down to a bucket, so a floor between two would void good bids.
_BUCKET = 0.10
#: Prebid's highest bucket in every built-in granularity but "low". Only a ``granularityMultiplier`` scales it, and the
#: currency by itself does not.
_DEFAULT_TOP_BUCKET = 20.0
_HOW_TO_GO_HIGHER = "If your Prebid price buckets go higher, fit with the prices listed in --price-ladder."
#: A ladder runs from half the first of these quantiles of the top bids to the second.
_LADDER_QUANTILES = (0.02, 0.995)
#: The finest grid that is tried for a ladder.
_MOST_GRID_POINTS = 20 * _MOST_RUNGS
#: A ladder is too low once bids of over twice its highest rung make up more than this share of the top bids' sum.
_OUT_OF_REACH = 0.2


def arm_value(name: str) -> str:
    """Return what the ad server calls an arm, given its name or that value itself."""
    name = name.strip("() ").lower().replace(" ", "")
    if multiple := re.match(r"candidate-x(\d[\d.]*)-", name):
        return "lower" if multiple[1].startswith("0") else "higher"
    if name in ARM_VALUES:
        return name
    return "candidate" if name.startswith(CANDIDATE) else "current"


@dataclass(frozen=True)
class AdManagerTarget(PrebidTarget):
    """A slot has one floor, whatever the size of its bids. The script supplies its fields."""

    @property
    def room(self) -> Room:
        return Room()

    def field_for(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> str | None:
        field = super().field_for(column, field_map, custom)
        return None if field in (*BID_FIELDS, BIDDER) else field

    def extras_for(self, log: Input, menu: PriceMenu, extras: Mapping[str, Any]) -> dict[str, Any]:
        if menu.ladder:
            return with_listed_ladder(extras, menu.ladder)
        if LADDER_KEY in extras:
            return {**extras, LADDER_KEY: _stored_ladder(extras)}
        return {LADDER_KEY: ladder_for(log.prices, menu.step or _BUCKET, _top_bucket(extras)), **extras}

    def menu(self, wanted: PriceMenu, extras: Mapping[str, Any]) -> PriceMenu:
        return PriceMenu(ladder=_stored_ladder(extras))

    def named(self, policy: Policy, naming: Naming) -> RulesModel:
        rules = super().named(policy, naming)
        return rules.model_copy(update={"tables": self.within_minimums(rules, policy.seller)})

    def within_minimums(self, rules: RulesModel, seller: Seller) -> list[RuleTable]:
        on_rungs = with_minimums_on(_ladder_of(rules), seller)
        if LADDER_KEY not in rules.extras:  # the tables' own prices become the ladder
            return rules.tables
        return [within_terms(table, on_rungs) for table in rules.tables]

    def check_fit(self, log: AuctionLog, extras: Mapping[str, Any]) -> Iterator[Notice]:
        ladder = extras[LADDER_KEY]
        top = log.top[log.top > 0]
        if not len(top):
            return
        is_too_low = top[top > 2 * ladder[-1]].sum() > _OUT_OF_REACH * top.sum()
        is_too_high = np.median(top) < 2 * ladder[0]
        if is_too_low or is_too_high:
            yield Notice(
                "ladder-unfit",
                f"The ladder runs from {ladder[0]:g} to {ladder[-1]:g}, and many bids now lie beyond it. Fit with a "
                "new --price-ladder, within your Prebid price buckets, and make its pricing rules in Ad Manager first.",
            )

    def lint(self, text: str, name: str, custom: Collection[str]) -> list[LintFinding]:
        return BROWSER.lint(text, name, [*custom, *self.fields])

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        ladder = _ladder_of(rules)
        tables = [_round_to_ladder(ladder, table) for table in rules.tables]
        on_ladder = rules.model_copy(update={"tables": tables, "extras": rules.extras | {LADDER_KEY: ladder}})
        text, notices = super().render(on_ladder)

        if exceeds_buckets(rules.tables, rules.extras):
            top_bucket = _top_bucket(rules.extras)
            message = (
                f"Floors above {top_bucket:g}, the highest price bucket, would void every header bid. They were "
                f"lowered to {max(ladder, default=0):g}. {_HOW_TO_GO_HIGHER}"
            )
            notices.append(Notice("ladder-unfit", message))
        return text, notices

    def instructions(self, rules: RulesModel) -> str:
        prices = [f"{price:.2f}" for price in _ladder_of(rules)]
        rows = "\n".join(f"| floorwise {price} | {FLOOR_KEY} is {price} | {price} |" for price in prices)
        return f"""# Setting up Ad Manager for floorwise

Do this once, before the floors go live. The rules never change afterwards.

1. Under Inventory, Key-values, add the key `{ARM_KEY}`. Make it predefined and reportable, with these values:
   {", ".join(ARM_VALUES)}.
2. Add the key `{FLOOR_KEY}`. Make it predefined, with these values: 0.00, {", ".join(prices)}.
3. Under Inventory, Pricing rules, add each rule below. Set its price as a floor, and not as a target CPM.
   A network may have {_MOST_RULES} pricing rules in all.
4. Check that Prebid's price buckets, and its line items, reach the last price below. A rule above the highest bucket
   voids every header bid. Prebid's default stops at {_DEFAULT_TOP_BUCKET:g}, and its `low` granularity at 5.
5. Check what can override these rules, since the floors that run would then differ from those that are tested.
   - Where pricing rules overlap, the highest price applies.
   - A rule with optimized floor prices overrides every rule that it overlaps. Keep such rules off this inventory.
   - Optimized pricing is on by default, and raises floors even in the control. Turn it off.
6. Check your other line items. Besides Ad Exchange, these rules bind Price Priority line items, such as Prebid's. They
   also bind Network and Bulk line items, and AdSense backfill. None of those serves at a price under the slot's floor.

| Name | Targeting | Floor, in {rules.currency} |
| --- | --- | --- |
{rows}
"""


def ladder_for(top: Floats, bucket: float, top_bucket: float = _DEFAULT_TOP_BUCKET) -> list[float]:
    """Return up to 50 multiples of the bucket, spread evenly in logs over the range in which good floors lie.

    A rung may equal ``top_bucket``, but none is higher.
    """
    highest_rung = round_down(top_bucket, bucket)
    if not highest_rung:
        raise InputError(
            "over-target-limit",
            f"A price step of {bucket:g} is above {top_bucket:g}, the highest price bucket. {_HOW_TO_GO_HIGHER}",
        )

    low, high = np.quantile(top[top > 0], _LADDER_QUANTILES) if top.any() else (bucket, bucket)
    start = min(low / 2, highest_rung)
    end = min(high, highest_rung)
    # Low points of a grid round to the same bucket, so take the finest grid that leaves few enough rungs.
    for count in range(_MOST_GRID_POINTS, _MOST_RUNGS - 1, -1):
        grid = np.geomspace(start, end, count)
        rungs = np.unique(np.maximum(np.round(grid / bucket), 1))
        if len(rungs) <= _MOST_RUNGS:
            break
    return [round(rung * bucket, 4) for rung in rungs.tolist()]


def with_listed_ladder(extras: Mapping[str, Any], prices: Sequence[float]) -> dict[str, Any]:
    """Return a file's further keys with the ladder that the user listed, which says how high the buckets go."""
    listed = {**extras, LADDER_KEY: sorted(filter(None, prices))}
    if max(prices) > _DEFAULT_TOP_BUCKET:
        listed[TOP_BUCKET_KEY] = max(prices)
    else:
        listed.pop(TOP_BUCKET_KEY, None)
    return listed


def exceeds_buckets(tables: Sequence[RuleTable], extras: Mapping[str, Any]) -> bool:
    """Return whether any floor is above the highest price bucket of a file with these further keys."""
    return any(table.prices.max(initial=0.0) > _top_bucket(extras) for table in tables)


def with_minimums_on(ladder: Sequence[float], seller: Seller) -> Seller:
    """Return the terms with each minimum raised to a rung, so that rounding floors down cannot break one.

    A minimum that no rung meets is refused.
    """
    rungs = np.array([0.0, *sorted(ladder)])

    def raised(minimum: float) -> float:
        _check_minimum(minimum, ladder)
        return float(rungs[np.searchsorted(rungs, minimum)])

    limits = replace(seller.limits, min_floor=raised(seller.limits.lowest) or None)
    minimums = seller.contracts.min_floors
    if minimums is not None:
        minimums = minimums.with_prices([raised(price) for price in minimums.prices.tolist()])
    return replace(seller, limits=limits, contracts=replace(seller.contracts, min_floors=minimums))


def _check_minimum(minimum: float, ladder: Sequence[float]) -> None:
    top_rung = max(ladder, default=0.0)
    if minimum > top_rung:
        raise InputError(
            "limits-conflict",
            f"A minimum floor of {minimum:g} is above {top_rung:g}, the top of Ad Manager's ladder of prices. Lower "
            f"the minimum. {_HOW_TO_GO_HIGHER}",
        )


def _top_bucket(extras: Mapping[str, Any]) -> float:
    """Return the highest price bucket that a file states, or else Prebid's default."""
    top_bucket = extras.get(TOP_BUCKET_KEY, _DEFAULT_TOP_BUCKET)
    if not is_number(top_bucket) or top_bucket <= 0:
        raise InputError("bad-floors", f"{TOP_BUCKET_KEY} is {top_bucket!r}. Give your highest price bucket there.")
    return float(top_bucket)


def _stored_ladder(extras: Mapping[str, Any]) -> list[float]:
    """Return the ladder that a model or a floors file holds, without any rungs above the highest bucket."""
    stored = _checked_ladder(extras[LADDER_KEY])
    top_bucket = _top_bucket(extras)
    ladder = [rung for rung in stored if rung <= top_bucket]
    if stored and not ladder:
        raise InputError(
            "over-target-limit",
            f"The whole ladder lies above {top_bucket:g}, the highest price bucket. {_HOW_TO_GO_HIGHER}",
        )
    return ladder


def _checked_ladder(ladder: Any) -> list[float]:
    is_sound = isinstance(ladder, list) and all(is_number(price) and 0 < price == round(price, 2) for price in ladder)
    if not is_sound or len(ladder) > _MOST_RULES:
        raise InputError(
            "over-target-limit",
            f"Ad Manager takes up to {_MOST_RULES} prices, in whole cents. `floorwise fit --for gam` keeps to that.",
        )
    return sorted(ladder)


def _ladder_of(rules: RulesModel) -> list[float]:
    """Return the ladder that the tables come with, or else their own prices, up to the highest bucket."""
    if LADDER_KEY in rules.extras:
        return _stored_ladder(rules.extras)
    top_bucket = _top_bucket(rules.extras)
    own = {min(price, top_bucket) for table in rules.tables for price in table.prices.tolist() if price}
    return _checked_ladder(sorted(own))


def _round_to_ladder(ladder: list[float], table: RuleTable) -> RuleTable:
    """Round down to a rung. The control's floors are the seller's minimums, so they round up."""
    rungs = np.array([0.0, *ladder])
    if table.name == CONTROL:
        _check_minimum(table.prices.max(initial=0.0), ladder)
        places = np.searchsorted(rungs, table.prices)
    else:
        places = np.searchsorted(rungs, table.prices, "right") - 1
    return table.with_prices(rungs[places].tolist())


AD_MANAGER = AdManagerTarget("gam", ("adUnitCode", "gptSlot", "domain", *PAGE_FIELDS, *CLOCK_FIELDS), is_browser=True)
