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
_STEPS = 50
_MOST_RULES = 200
_BUCKET = 0.10  # Prebid's usual one. It rounds bids down to a bucket, so a floor between two would void good bids
_OUT_OF_REACH = 0.2  # of the top bids' sum may come from bids of over twice the highest rung


def arm_value(name: str) -> str:
    """Return what the ad server calls an arm, given its name or that value itself."""
    name = name.strip("() ").lower().replace(" ", "")
    if multiple := re.match(r"candidate-x(\d[\d.]*)-", name):
        return "lower" if multiple[1].startswith("0") else "higher"
    return name if name in ARM_VALUES else "candidate" if name.startswith(CANDIDATE) else "current"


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
        return PriceMenu(ladder=_checked(extras[LADDER_KEY]))

    def check_fit(self, log: AuctionLog, extras: Mapping[str, Any]) -> Iterator[Notice]:
        ladder = extras[LADDER_KEY]
        top = log.top[log.top > 0]
        if len(top) and (top[top > 2 * ladder[-1]].sum() > _OUT_OF_REACH * top.sum() or np.median(top) < 2 * ladder[0]):
            yield Notice(
                "ladder-unfit",
                f"The ladder runs from {ladder[0]:g} to {ladder[-1]:g}, and many bids now lie beyond it. Set a new "
                "price_ladder, and make its pricing rules in Ad Manager first.",
            )

    def lint(self, text: str, name: str, custom: Collection[str]) -> list[LintFinding]:
        return BROWSER.lint(text, name, [*custom, *self.fields])

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        ladder = _ladder_of(rules)
        tables = [_onto(ladder, table) for table in rules.tables]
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
    low, high = np.quantile(top[top > 0], [0.02, 0.995]) if top.any() else (bucket, bucket)
    for count in range(20 * _STEPS, _STEPS - 1, -1):
        rungs = np.unique(np.maximum(np.round(np.geomspace(low / 2, high, count) / bucket), 1))
        if len(rungs) <= _STEPS:
            break
    return [round(rung * bucket, 4) for rung in rungs.tolist()]


def _checked(ladder: Any) -> list[float]:
    is_sound = isinstance(ladder, list) and all(is_number(price) and 0 < price == round(price, 2) for price in ladder)
    if not is_sound or len(ladder) > _MOST_RULES:
        raise InputError(
            "over-target-limit",
            f"Ad Manager takes up to {_MOST_RULES} prices, in whole cents. `floorwise fit --for gam` keeps to that.",
        )
    return sorted(ladder)


def _ladder_of(rules: RulesModel) -> list[float]:
    own = sorted({price for table in rules.tables for price in table.prices.tolist() if price})
    return _checked(rules.extras.get(LADDER_KEY, own))


def _onto(ladder: list[float], table: RuleTable) -> RuleTable:
    """Round down to a rung. The control's floors are the seller's minimums, so they round up."""
    rungs = np.array([0.0, *ladder])
    at = (
        np.searchsorted(rungs, table.prices)
        if table.name == CONTROL
        else np.searchsorted(rungs, table.prices, "right") - 1
    )
    *floors, default = rungs.take(at, mode="clip").tolist()
    return table.changed(floors=floors, default=default)


AD_MANAGER = AdManagerTarget("gam", ("adUnitCode", "gptSlot", "domain", *PAGE_FIELDS, *CLOCK_FIELDS))
