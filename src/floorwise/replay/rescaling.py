"""Learning on a ``Scale``: multiples of a column, prices under a cap, or a buyer's ceilings.

The scale and the seller's payoff are worked into the gain curves on the way to a learner, and its numbers are turned
into prices on the way back.
"""

from __future__ import annotations

import math
from dataclasses import replace
from typing import cast

import numpy as np

from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.prices import PriceMenu
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Seller
from floorwise.policy.steps import Steps

#: Numbers are lowered by this factor, so that rounding cannot lift a price over the bid that it came from.
_JUST_UNDER = 1 - 1e-9
#: Where a cap keeps the sale at any number, curves are traced out to this many times the highest kink.
_TRACE_BEYOND = 4
#: A number so large that its price is whatever the caps allow.
_HUGE = 1e100


def on_scale(auctions: TrainingSet, seller: Seller) -> TrainingSet:
    """Return the auctions with curves in a learner's numbers, of what is gained over leaving the item unsold."""
    scale = seller.scale
    assert scale is not None
    side = scale.side
    table = auctions.features
    curves = auctions.curves
    payoff = seller.payoff(table)
    base = scale.base(table)
    outside = seller.fallback.values(table)

    def number_of_price(prices: Floats) -> Floats:
        multiples = np.divide(prices, base, out=np.zeros(len(base)), where=(base > 0) & (prices > 0))
        return side.inverted(multiples) * _JUST_UNDER

    def number_of(reserves: Floats) -> Floats:
        return number_of_price(side.mirrored(reserves, outside))

    def outcome(numbers: Floats) -> tuple[Floats, Floats]:
        reserves = side.mirrored(scale.prices(side.inverted(numbers), table), outside)
        sold = curves.sold(reserves).astype(np.float64)
        return payoff.share * curves.earned(reserves) - payoff.unsold * sold, sold

    def number_or_zero(amounts: Floats) -> Floats:
        return number_of(amounts) * (amounts > 0)

    top = number_or_zero(curves.top)
    second = number_or_zero(curves.second)
    floor = number_or_zero(auctions.floor)

    # The new curves are traced through their kinks: those of the old curves, and where a limit on prices sets in.
    lowest = number_of_price(np.full(len(base), scale.lowest))
    highest = number_of_price(scale.prices(_HUGE, table))
    kinks = [number_of(reserves) for reserves in curves.kinks()]
    kinks += [np.minimum(bound, np.max(kinks, axis=0, initial=0)) for bound in (lowest, highest)]
    top, second, bends = side.straightened(top, second, highest)
    kinks += bends
    kinks.append(np.full(len(base), _TRACE_BEYOND * np.max(kinks, initial=0)))
    traced = KnottedCurves.traced(top, second, kinks, outcome)
    return replace(auctions, curves=traced, floor=floor, unsold=np.zeros(len(base)), whole=None)


def for_learning(auctions: TrainingSet, seller: Seller, by_size: bool) -> TrainingSet:
    """Return the auctions ``on_scale``, with gains about as large as the numbers, as a learner expects of prices.

    With ``by_size``, gains are relative to each lot's size. That suits a learner that can tell sizes apart, whose
    averages a few dear lots would otherwise swamp.
    """
    assert seller.scale is not None
    scaled = on_scale(auctions, seller)
    curves = cast(KnottedCurves, scaled.curves)
    base = seller.scale.base(auctions.features)
    size = np.where(base > 0, base, 1.0) if by_size else np.ones(len(base))
    total_gain = (np.abs(curves.at_stake(curves.top)) / size).sum()
    gain_per_number = total_gain / (curves.top.sum() or 1.0)
    size *= gain_per_number or 1.0
    return replace(scaled, curves=curves.gains_over(size))


def in_prices(policy: Policy, seller: Seller, menu: PriceMenu | str) -> Policy:
    """Return a policy that was learned under ``seller.for_learner`` as one that gives prices under all the terms.

    ``menu`` is what a table is still to be rounded to: its own numbers, or as ``Steps``, the prices that they give.
    """
    scale = seller.scale
    if scale is None or not policy.is_table:
        return policy.model_copy(update={"seller": seller}).under(seller)
    rules = as_rules(policy, "A table")
    numbers = scale.side.inverted(rules.main.prices)
    most = _highest_number(scale)
    if not scale.columns:  # the numbers can then be the prices themselves
        numbers = scale.prices(numbers, Table(len(numbers)))
        scale = Scale(winner=scale.winner)
    if isinstance(menu, str):
        lowest = float(Steps.of(menu).up(np.array([scale.lowest]))[0])
        scale = scale.model_copy(update={"steps": menu, "lowest": lowest})
        menu = PriceMenu()
    *floors, default = scale.side.onto_menu(numbers, menu, most).tolist()
    table = rules.main.changed(floors=floors, default=default, scale=None if scale == Scale() else scale)
    table = seller.contracts.bind(table)
    return policy.model_copy(update={"model": rules.model_copy(update={"tables": [table]}), "seller": seller})


def _highest_number(scale: Scale) -> float:
    if scale.multiple_of:
        return 1.0 if scale.multiple_of in scale.capped_by else math.inf
    return math.inf if scale.highest is None else scale.highest
