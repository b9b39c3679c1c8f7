"""Measuring, on held-out auctions, what a model keeps so that it can be explained without its log."""

from __future__ import annotations

from dataclasses import replace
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
#: How many typical contexts a model keeps, as the starting points of Shapley values.
_CONTEXTS = 32
#: A rule gets a curve only if it met this many auctions.
_MIN_RULE_AUCTIONS = 30
#: The size of the sample, which is enough to rank the features.
_SAMPLE_SIZE = 30_000
#: Keeps a ratio defined for a rule that met no auction.
_TINY = 1e-300


def profile_of(evaluation: Evaluation) -> Profile:
    """Measure the evaluated policy in the scenario that it was learned from."""
    policy = evaluation.policy
    seller = policy.seller
    bids = evaluation.problem.auctions.bids
    shipped = evaluation.setup.shipped or policy
    by_bid = [name for name in (*policy.features, *shipped.features) if name in bids.described]
    auctions = with_bid_columns(evaluation.scenarios.guide.auctions(), bids, by_bid)
    if policy.protection:  # today's floors may follow a column that is no feature
        columns = evaluation.problem.columns.only(policy.protection.columns).columns
        auctions = replace(auctions, features=auctions.features.with_columns(columns))
    sample = auctions.at_most(_SAMPLE_SIZE, Draw.PROFILE_SAMPLE)
    table = sample.features.only(policy.features)
    floors = policy.predict(table)
    shuffle = np.argsort(sample.draw(Draw.PROFILE_SHUFFLE))
    payoff = seller.payoff(sample.features)
    outside = seller.fallback.values(sample.features)

    def outcome(prices: Floats) -> tuple[Floats, Floats | Mask]:
        reserves = seller.side.mirrored(prices, outside)
        return sample.curves.earned(reserves), sample.curves.sold(reserves)

    earned = sample.mean(payoff.of(*outcome(floors)))

    def permutation_importance(name: str) -> float:
        shuffled = policy.predict(table.with_columns({name: table.column(name)[shuffle]}))
        return 1 - sample.mean(payoff.of(*outcome(shuffled))) / earned if earned > 0 else 0.0

    size: Floats = np.where(floors > 0, floors, sample.price_unit())
    tried = [outcome(multiple * size) for multiple in CURVE_MULTIPLES]
    return Profile(
        contexts=_records(table.take(shuffle[:_CONTEXTS])),
        earnings={name: permutation_importance(name) for name in policy.features},
        typical_price=sample.price_unit(),
        multiples=CURVE_MULTIPLES,
        revenue=np.array([sample.mean(revenue) for revenue, _ in tried]) / sample.mean(size),
        sell_rate=np.array([sample.mean(sold) for _, sold in tried]),
        by_rule=_by_rule(shipped, sample) if shipped.rules else {},
    )


def _by_rule(policy: Policy, sample: TrainingSet) -> dict[str, Floats]:
    """Return each large rule's curve: its revenue at each multiple of its floor, and then its sell rate at each."""
    assert policy.rules is not None
    table = policy.rules.main
    rule = table.match(sample.features) % len(table.names)
    floors = policy.predict(sample.features.only(policy.features))
    size = np.where(floors > 0, floors, sample.price_unit())
    outside = policy.seller.fallback.values(sample.features)
    reserves = [policy.seller.side.mirrored(multiple * size, outside) for multiple in CURVE_MULTIPLES]

    def means(values: Floats | Mask, over: Floats | float) -> Floats:
        return np.bincount(rule, sample.weight * values) / np.maximum(np.bincount(rule, sample.weight * over), _TINY)

    revenues = [means(sample.curves.earned(reserve), size) for reserve in reserves]
    sell_rates = [means(sample.curves.sold(reserve), 1.0) for reserve in reserves]
    curves = np.array(revenues + sell_rates)
    large_rules = np.flatnonzero(np.bincount(rule) >= _MIN_RULE_AUCTIONS)
    return {table.names[index]: curves[:, index].copy() for index in large_rules}


def _records(table: Table) -> list[dict[str, float | str | None]]:
    """Return the rows as plain values for a model file, with personal columns left empty."""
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
