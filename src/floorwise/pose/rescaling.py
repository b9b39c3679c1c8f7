"""Learning on a ``Scale``: multiples of a column, prices under a cap, or a buyer's ceilings.

The scale and the seller's payoff are worked into the gain curves, so that no learner needs to know of them.
"""

from __future__ import annotations

import math
from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import with_hidden_bids
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.core.prices import round_down, round_up
from floorwise.learn.constant import best_constant
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Limits


def on_scale(auctions: TrainingSet, limits: Limits) -> TrainingSet:
    """Return the auctions with curves in a learner's numbers, of what is gained over leaving the item unsold."""
    scale, table, curves, payoff = limits.scale, auctions.features, auctions.curves, limits.payoff(auctions.features)
    assert scale is not None
    base, elsewhere = scale.base(table), limits.unsold(table)

    def mirrored(prices: Floats) -> Floats:
        return np.maximum(elsewhere - prices, 0.0) if scale.is_ceiling else prices

    def number(prices: Floats) -> Floats:
        """The number that gives each price, shaded so that rounding cannot lose a sale."""
        return scale.inverted(np.divide(prices, base, out=np.zeros(len(base)), where=(base > 0) & (prices > 0))) * (
            1 - 1e-9
        )

    def outcome(numbers: Floats) -> tuple[Floats, Floats]:
        reserves = mirrored(scale.prices(scale.inverted(numbers), table))
        sold = curves.sold(reserves).astype(np.float64)
        return payoff.share * curves.earned(reserves) - payoff.unsold * sold, sold

    top, second, floor = (number(mirrored(each)) * (each > 0) for each in (curves.top, curves.second, auctions.floor))
    lowest, highest = number(np.full(len(base), scale.lowest)), number(scale.prices(1e100, table))
    kinks = [number(mirrored(each)) for each in curves.kinks()]
    kinks += [np.minimum(each, np.max(kinks, axis=0, initial=0)) for each in (lowest, highest)]
    if scale.is_ceiling:  # a price is not linear in its reciprocal, so short straight pieces stand in for it
        start = np.minimum(np.maximum(second, highest), top)
        kinks += [start + share * (top - start) for share in (0.25, 0.5, 0.75)]
    else:
        top, second = np.minimum(top, highest), np.minimum(second, highest)
    end = np.full(len(base), 4 * np.max(kinks, initial=0))  # a cap keeps the sale, whatever the number
    traced = KnottedCurves.traced(top, second, [*kinks, end], outcome)
    return replace(auctions, curves=traced, floor=floor, unsold=np.zeros(len(base)), whole=None)


def for_learning(auctions: TrainingSet, limits: Limits, by_size: bool) -> TrainingSet:
    """Return the auctions ``on_scale``, with gains about as large as the numbers, as a learner expects of prices.

    With ``by_size``, gains are relative to each lot's size. That suits a learner that can tell sizes apart, whose
    averages a few dear lots would otherwise swamp.
    """
    assert limits.scale is not None
    scaled, base = on_scale(with_hidden_bids(auctions), limits), limits.scale.base(auctions.features)
    curves = scaled.curves
    assert isinstance(curves, KnottedCurves)
    size = np.where(base > 0, base, 1.0) if by_size else np.ones(len(base))
    size *= (np.abs(curves.at_stake(curves.top)) / size).sum() / (curves.top.sum() or 1.0) or 1.0
    knots = curves.knots._replace(
        level=curves.knots.level / size[curves.auction], slope=curves.knots.slope / size[curves.auction]
    )
    return replace(scaled, curves=replace(curves, knots=knots))


def in_prices(
    policy: Policy, limits: Limits, step: float | None = None, ladder: Sequence[float] | None = None
) -> Policy:
    """Return a policy that was learned on the scale as one that gives prices. Ceilings go up to a step or a ladder."""
    scale, model = limits.scale, policy.model
    assert scale is not None
    if policy.is_table:
        rules = as_rules(policy, "A table")
        numbers = scale.inverted(rules.main.prices)
        most = math.inf if scale.multiple_of or scale.highest is None else scale.highest
        most = 1.0 if scale.multiple_of in scale.capped_by else most
        if not scale.columns:
            numbers, scale = scale.prices(numbers, Table(len(numbers))), Scale(is_ceiling=scale.is_ceiling)
        if scale.is_ceiling:
            numbers = _rounded_up(numbers, most, step, ladder)
        *floors, default = numbers.tolist()
        table = rules.main.changed(floors=floors, default=default, scale=None if scale == Scale() else scale)
        model = rules.model_copy(update={"tables": [table]})
    return policy.model_copy(update={"model": model, "limits": limits})


def _rounded_up(numbers: Floats, most: float, step: float | None, ladder: Sequence[float] | None) -> Floats:
    """Raise each ceiling to the next allowed one, but never past ``most``."""
    if ladder:
        rungs = np.sort([each for each in ladder if 0 < each <= most])
        found = rungs[np.minimum(np.searchsorted(rungs, numbers), len(rungs) - 1)] if len(rungs) else 0 * numbers
    else:
        highest = round_down(most, step) if step and math.isfinite(most) else most
        found = np.minimum(
            [round_up(each, step or 10.0 ** (math.floor(math.log10(each or 1)) - 4)) for each in numbers], highest
        )
    if not found.any() and numbers.any():
        raise InputError(
            "limits-conflict",
            f"No price on the ladder or step is as low as {most:g}, the highest ceiling allowed. Add one.",
        )
    return found * (numbers > 0)


def single_floor(auctions: TrainingSet, limits: Limits) -> Policy:
    """Return the best single floor for the auctions in memory, or on a scale the best single number."""
    auctions = replace(auctions, whole=None) if limits.scale is None else on_scale(auctions, limits)
    found = as_policy(best_constant(auctions, limits.for_learner))
    return found if limits.scale is None else in_prices(found, limits)
