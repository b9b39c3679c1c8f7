"""Where the job's tables go, and moving a table within the prices and the limits that are allowed there."""

from __future__ import annotations

import math
from dataclasses import replace

from floorwise.core.prices import PriceMenu
from floorwise.exports.ad_manager import AD_MANAGER, with_listed_ladder, with_minimums_on
from floorwise.exports.destination import TargetDestination
from floorwise.exports.targets import TARGETS
from floorwise.nightly.settings import Settings
from floorwise.policy.arms import CURRENT
from floorwise.policy.policy import within_terms
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller

NO_FLOORS = RuleTable.constant(0.0).changed(name=f"{CURRENT}-none")


def destination(settings: Settings) -> TargetDestination:
    """Return where the job's tables go."""
    extras = {}
    if settings.target == AD_MANAGER.name and settings.price_ladder:
        extras = with_listed_ladder({}, settings.price_ladder)
    return TargetDestination(settings.field_map, settings.custom_fields or (), extras, target=TARGETS[settings.target])


def for_tables(seller: Seller) -> Seller:
    """Return the terms of the job's tables, in which no floor lies under the unsold value. Only the control does."""
    least = min(max(seller.limits.lowest, seller.fallback.unsold_value or 0.0), seller.limits.highest)
    return replace(seller, limits=replace(seller.limits, min_floor=least or None))


def multiply_floors(table: RuleTable, factor: float, settings: Settings) -> RuleTable:
    """Return a table with each floor multiplied, at the allowed price that moves it no further than that."""
    menu = settings.menu
    if factor < 1:
        floors = [menu.lowest_from(floor * factor, floor) for floor in table.floors]
    else:
        floors = [max(_highest_up_to(menu, floor * factor), floor) for floor in table.floors]
    return table.changed(floors=floors).with_catch_all()


def step_towards_limits(table: RuleTable, settings: Settings) -> RuleTable:
    """Return a table that meets every minimum at once, and has taken a step towards every maximum.

    A floor above the top of Ad Manager's ladder comes down to that at once, since no pricing rule may lie higher.
    It is the very same object if no floor moves.
    """
    seller = for_tables(settings.seller)
    ladder = settings.price_ladder if settings.target == AD_MANAGER.name else None
    if ladder:
        seller = with_minimums_on(ladder, seller)
    bound = within_terms(table.with_catch_all(), seller)
    before = table.predict(bound.own_contexts).tolist()
    floors = [_step_towards(old, limit, settings) for old, limit in zip(before, bound.floors, strict=True)]
    if ladder:
        floors = [min(floor, max(ladder)) for floor in floors]
    return table if floors == before else bound.changed(floors=floors).with_catch_all()


def _step_towards(floor: float, limit: float, settings: Settings) -> float:
    menu = settings.menu
    if limit > floor:
        allowed = menu.lowest_from(limit, math.inf)
        if settings.price_ladder and limit > max(settings.price_ladder):  # a minimum outranks the ladder
            return limit
        return allowed
    if limit < floor:
        one_step_down = menu.lowest_from(floor * (1 - settings.max_change), floor)
        if one_step_down < floor:
            return max(_highest_up_to(menu, limit), one_step_down)
        return _highest_up_to(menu, limit)  # no allowed price lies within a step, and the floor must not stay for ever
    return floor


def _highest_up_to(menu: PriceMenu, price: float) -> float:
    return float(menu.candidates([price])[-1])
