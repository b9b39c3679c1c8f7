"""Floors in Google Ad Manager, which reach Ad Exchange as Prebid's do not.

Its pricing rules cannot be uploaded, and where they overlap the highest wins. So the publisher makes one rule for each
price on a *ladder*, once. The page's script looks up each slot's floor in a Prebid file, and names it in a key-value.
"""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER
from floorwise.core.errors import InputError, Notice
from floorwise.core.prebid_fields import BID_FIELDS, CLOCK_FIELDS, LADDER_KEY, PAGE_FIELDS
from floorwise.core.prices import PriceMenu
from floorwise.exports.prebid.lint import LintFinding
from floorwise.exports.prebid.target import BROWSER, PrebidTarget
from floorwise.policy.arms import CANDIDATE
from floorwise.policy.rules import RulesModel, RuleTable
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
    def is_browser(self) -> bool:
        return True

    def field_for(self, column: str, field_map: Mapping[str, str], custom: Collection[str] = ()) -> str | None:
        field = super().field_for(column, field_map, custom)
        return None if field in (*BID_FIELDS, BIDDER) else field

    def extras_for(self, log: Input, menu: PriceMenu, extras: Mapping[str, Any]) -> dict[str, Any]:
        if menu.ladder:
            return {**extras, LADDER_KEY: sorted(filter(None, menu.ladder))}
        return {LADDER_KEY: ladder_for(log.prices, menu.step or _BUCKET), **extras}

    def menu(self, wanted: PriceMenu, extras: Mapping[str, Any]) -> PriceMenu:
        return PriceMenu(ladder=_checked_ladder(extras[LADDER_KEY]))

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
                f"The ladder runs from {ladder[0]:g} to {ladder[-1]:g}, and many bids now lie beyond it. Set a new "
                "price_ladder, and make its pricing rules in Ad Manager first.",
            )

    def lint(self, text: str, name: str, custom: Collection[str]) -> list[LintFinding]:
        return BROWSER.lint(text, name, [*custom, *self.fields])

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        ladder = _ladder_of(rules)
        tables = [_round_to_ladder(ladder, table) for table in rules.tables]
        return super().render(
            rules.model_copy(update={"tables": tables, "extras": rules.extras | {LADDER_KEY: ladder}})
        )

    def instructions(self, rules: RulesModel) -> str:
        prices = [f"{price:.2f}" for price in _ladder_of(rules)]
        rows = "\n".join(f"| floorwise {price} | {FLOOR_KEY} is {price} | {price} |" for price in prices)
        return f"""# Setting up Ad Manager for floorwise

Do this once, before the floors go live. The rules never change afterwards.

1. Under Inventory, Key-values, add the key `{ARM_KEY}`. Make it predefined and reportable, with these values:
   {", ".join(ARM_VALUES)}.
2. Add the key `{FLOOR_KEY}`. Make it predefined, with these values: 0.00, {", ".join(prices)}.
3. Under Inventory, Pricing rules, add each rule below. Set its price as a floor, and not as a target CPM.
4. Check your other pricing rules. Where rules overlap, the highest price applies.

| Name | Targeting | Floor, in {rules.currency} |
| --- | --- | --- |
{rows}
"""


def ladder_for(top: Floats, bucket: float) -> list[float]:
    """Return up to 50 multiples of the bucket, spread evenly in logs over the range in which good floors lie."""
    low, high = np.quantile(top[top > 0], _LADDER_QUANTILES) if top.any() else (bucket, bucket)
    # Low points of a grid round to the same bucket, so take the finest grid that leaves few enough rungs.
    for count in range(_MOST_GRID_POINTS, _MOST_RUNGS - 1, -1):
        grid = np.geomspace(low / 2, high, count)
        rungs = np.unique(np.maximum(np.round(grid / bucket), 1))
        if len(rungs) <= _MOST_RUNGS:
            break
    return [round(rung * bucket, 4) for rung in rungs.tolist()]


def _checked_ladder(ladder: Any) -> list[float]:
    is_sound = isinstance(ladder, list) and all(is_number(price) and 0 < price == round(price, 2) for price in ladder)
    if not is_sound or len(ladder) > _MOST_RULES:
        raise InputError(
            "over-target-limit",
            f"Ad Manager takes up to {_MOST_RULES} prices, in whole cents. `floorwise fit --for gam` keeps to that.",
        )
    return sorted(ladder)


def _ladder_of(rules: RulesModel) -> list[float]:
    own = sorted({price for table in rules.tables for price in table.prices.tolist() if price})
    return _checked_ladder(rules.extras.get(LADDER_KEY, own))


def _round_to_ladder(ladder: list[float], table: RuleTable) -> RuleTable:
    """Round down to a rung. The control's floors are the seller's minimums, so they round up."""
    rungs = np.array([0.0, *ladder])
    if table.name == CONTROL:
        places = np.searchsorted(rungs, table.prices)
    else:
        places = np.searchsorted(rungs, table.prices, "right") - 1
    return table.with_prices(rungs.take(places, mode="clip").tolist())


AD_MANAGER = AdManagerTarget("gam", ("adUnitCode", "gptSlot", "domain", *PAGE_FIELDS, *CLOCK_FIELDS))
