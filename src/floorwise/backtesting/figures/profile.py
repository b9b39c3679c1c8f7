"""Measuring, on held-out auctions, what a model keeps so that it can be explained without its log."""

from __future__ import annotations

from typing import Any

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.backtesting.evaluation import Evaluation
from floorwise.core.arrays import Floats, Mask
from floorwise.core.columns import Categories, Table, is_times
from floorwise.core.draws import Draw
from floorwise.core.personal import is_personal_column
from floorwise.learn.training import with_bid_columns
from floorwise.policy.policy import Policy
from floorwise.policy.provenance import Profile

#: The multiples of a floor at which a curve is shown.
CURVE_MULTIPLES = np.array([0, 0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2])
_CONTEXTS = 32
_FEWEST = 30  # auctions of a rule, for it to have a curve
_AUCTIONS = 30_000  # enough to rank the features


def profile_of(evaluation: Evaluation) -> Profile:
    """Measure the evaluated policy in the scenario that it was learned from."""
    policy = evaluation.policy
    seller = policy.seller
    bids = evaluation.problem.auctions.bids
    shipped = evaluation.setup.shipped or policy
    by_bid = [name for name in (*policy.features, *shipped.features) if name in bids.described]
    auctions = with_bid_columns(evaluation.scenarios.guide.auctions(), bids, by_bid)
    sample = auctions.at_most(_AUCTIONS, Draw.PROFILE_SAMPLE)
    table = sample.features.only(policy.features)
    floors = policy.predict(table)
    shuffle = np.argsort(sample.draw(Draw.PROFILE_SHUFFLE))
    payoff = seller.payoff(sample.features)
    outside = seller.fallback.values(sample.features)

    def outcome(prices: Floats) -> tuple[Floats, Floats | Mask]:
        reserves = seller.side.mirrored(prices, outside)
        return sample.curves.earned(reserves), sample.curves.sold(reserves)

    earned = sample.mean(payoff.of(*outcome(floors)))

    def loss_without(name: str) -> float:
        shuffled = policy.predict(table.with_columns({name: table.column(name)[shuffle]}))
        return 1 - sample.mean(payoff.of(*outcome(shuffled))) / earned if earned > 0 else 0.0

    size: Floats = np.where(floors > 0, floors, sample.price_unit())
    tried = [outcome(multiple * size) for multiple in CURVE_MULTIPLES]
    return Profile(
        contexts=_records(table.take(shuffle[:_CONTEXTS])),
        earnings={name: loss_without(name) for name in policy.features},
        typical_price=sample.price_unit(),
        multiples=CURVE_MULTIPLES,
        revenue=np.array([sample.mean(revenue) for revenue, _ in tried]) / sample.mean(size),
        sell_rate=np.array([sample.mean(sold) for _, sold in tried]),
        by_rule=_by_rule(shipped, sample) if shipped.rules else {},
    )


def _by_rule(policy: Policy, sample: TrainingSet) -> dict[str, Floats]:
    """Return the curves of the auctions that each rule of a table met."""
    assert policy.rules is not None
    table = policy.rules.main
    rule = table.match(sample.features) % len(table.names)
    floors = policy.predict(sample.features.only(policy.features))
    size = np.where(floors > 0, floors, sample.price_unit())
    outside = policy.seller.fallback.values(sample.features)
    reserves = [policy.seller.side.mirrored(multiple * size, outside) for multiple in CURVE_MULTIPLES]

    def means(values: Floats | Mask, over: Floats | float) -> Floats:
        return np.bincount(rule, sample.weight * values) / np.maximum(np.bincount(rule, sample.weight * over), 1e-300)

    curves = [
        *(means(sample.curves.earned(own), size) for own in reserves),
        *(means(sample.curves.sold(own), 1.0) for own in reserves),
    ]
    return {table.names[at]: np.array(curves)[:, at].copy() for at in np.flatnonzero(np.bincount(rule) >= _FEWEST)}


def _records(table: Table) -> list[dict[str, float | str | None]]:
    cells: dict[str, list[Any]] = {}
    for name, column in table.columns.items():
        if is_personal_column(name, column):
            cells[name] = [None] * len(table)
        elif isinstance(column, Categories):
            cells[name] = [column.levels[code] if code >= 0 else None for code in column.codes]
        elif is_times(column):
            cells[name] = [None if np.isnat(time) else f"{time.astype('M8[h]')}:00" for time in column]
        else:
            cells[name] = [float(number) if np.isfinite(number) else None for number in column]
    return [{name: values[index] for name, values in cells.items()} for index in range(len(table))]
