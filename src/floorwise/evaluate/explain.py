"""Why a context gets its floor, and which features earn a model's money."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats, Mask, uniform
from floorwise.core.columns import Categories, Table, is_times
from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.frames import as_table
from floorwise.policy.blend import BlendModel
from floorwise.policy.forest import ForestModel
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.policy import Policy
from floorwise.policy.profile import Profile
from floorwise.policy.rules import RulesModel

_MULTIPLES = np.array([0, 0.25, 0.5, 0.75, 0.9, 1, 1.1, 1.25, 1.5, 2])
_CONTEXTS = 32


@dataclass(frozen=True)
class Explanation:
    """For a context, its floor and what lies behind it. For a whole model, ``earnings`` alone.

    Attributes
    ----------
    earnings : dict
        For each feature, the share of held-out revenue lost when its column is shuffled; largest first.
    floor, revenue, sell_rate : float
        The context's floor, and what to expect from it.
    typical_floor : float
        The mean floor of typical auctions.
    moves : dict
        How far each feature moved the floor from that: Shapley values, which sum to the difference.
    curve : list of dicts
        ``floor``, ``revenue`` and ``sell_rate`` around the floor.
    curve_of : {"this-context", "all-auctions"}
        A forest knows each context's curve. Other models show the average one, scaled to this floor.
    rule : str
        For a table, the rule that wins.
    """

    method: str
    earnings: dict[str, float]
    floor: float | None = None
    revenue: float | None = None
    sell_rate: float | None = None
    typical_floor: float | None = None
    moves: dict[str, float] = field(default_factory=dict)
    curve: list[dict[str, float]] = field(default_factory=list)
    curve_of: str | None = None
    warnings: list[Notice] = field(default_factory=list)
    rule: str | None = None
    winner: str = "highest"

    def to_dict(self) -> dict[str, Any]:
        """Return what ``explain --json`` prints."""
        return asdict(self)


def explain(policy: PolicyLike, context: Mapping[str, Any] | None = None) -> Explanation:
    """Explain the floor for a ``context``, such as ``{"site": "a.com"}``; or, without one, the whole model."""
    chosen = as_policy(policy)
    found = replace(_explained(chosen, context), winner="lowest" if chosen.limits.lowest_wins else "highest")
    if found.floor is None or not isinstance(chosen.model, RulesModel):
        return found
    table, (row, _) = chosen.model.main, _checked(chosen, context or {})
    rule = table.names[table.match(as_table([row or {"": 0}]))[0]]
    return replace(found, rule=rule, warnings=[*found.warnings, *chosen.model.caveats()])


def _explained(chosen: Policy, context: Mapping[str, Any] | None) -> Explanation:
    profile, names = chosen.profile, chosen.features
    earnings = {} if profile is None else _largest_first(profile.earnings)
    if not context and names:
        if profile is None:
            raise InputError(
                "not-profiled",
                "This model was never scored on held-out auctions, so what its features earn is unknown. Fit it "
                "with `floorwise fit` or floorwise.fit, or give a context to explain.",
            )
        return Explanation(chosen.method, earnings)

    row, warnings = _checked(chosen, context or {})
    floor = float(chosen.predict([row or {"": 0}])[0])
    if math.isnan(floor):
        raise InputError(
            "missing-column",
            f"A ceiling needs the cost of buying elsewhere. Give {chosen.limits.unsold_value_column}=AMOUNT.",
        )
    typical, moves = _moves(chosen, row, [{}] if profile is None else profile.contexts) if names else (floor, {})
    prices = _MULTIPLES * (floor or (profile.typical_price if profile else 1.0))
    model = chosen.model.forest if isinstance(chosen.model, BlendModel) else chosen.model
    if (
        isinstance(model, ForestModel)
        and chosen.limits.scale is None
        and chosen.buyers is None
        and not chosen.limits.min_click_share
    ):
        curve_of, (revenue, sold) = (
            "this-context",
            (each[0] for each in model.curve(as_table([row or {"": 0}]), prices[None])),
        )
    elif profile is not None:
        curve_of = "all-auctions"
        revenue = np.interp(_MULTIPLES, profile.multiples, profile.revenue) * (floor or profile.typical_price)
        sold = np.interp(_MULTIPLES, profile.multiples, profile.sell_rate)
    else:
        return Explanation(chosen.method, earnings, floor, None, None, typical, moves, warnings=warnings)
    curve = [
        {"floor": price, "revenue": earned, "sell_rate": rate}
        for price, earned, rate in zip(prices.tolist(), revenue.tolist(), sold.tolist(), strict=True)
    ]
    at = next(point for point in curve if point["floor"] == floor)
    return Explanation(
        chosen.method, earnings, floor, at["revenue"], at["sell_rate"], typical, moves, curve, curve_of, warnings
    )


def _largest_first(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda pair: -abs(pair[1])))


def _checked(policy: Policy, context: Mapping[str, Any]) -> tuple[dict[str, Any], list[Notice]]:
    """Return a value for every feature, with warnings of those not given, not used, or never seen."""
    names = {name.casefold(): name for name in policy.features}
    row, warnings = dict.fromkeys(policy.features), []
    for key, value in context.items():
        if key.casefold() in names:
            row[names[key.casefold()]] = value
        else:
            warnings.append(
                Notice("not-a-feature", f"The model does not use {key!r}. {suggestion(key, policy.features)}")
            )
    if absent := [name for name, value in row.items() if value is None]:
        warnings.append(Notice("missing-features", f"Not given, and so treated as missing: {', '.join(absent)}."))
    return row, warnings


def _moves(policy: Policy, row: dict[str, Any], contexts: list[dict[str, Any]]) -> tuple[float, dict[str, float]]:
    """Turn each typical context into this one, a feature at a time, in a random order and its reverse."""
    names, rng = list(row), np.random.default_rng(0)
    orders, steps = [], []
    for start in contexts:
        forward = rng.permutation(len(names))
        for order in (forward, forward[::-1]):
            current = dict.fromkeys(names) | start
            steps.append(current)
            for index in order:
                current = current | {names[index]: row[names[index]]}
                steps.append(current)
            orders.append(order)
    floors = policy.predict(steps).reshape(len(orders), -1)
    moves = np.bincount(np.concatenate(orders), np.diff(floors).ravel()) / len(orders)
    return float(floors[:, 0].mean()), _largest_first(dict(zip(names, moves.tolist(), strict=True)))


def profile_of(policy: Policy, auctions: TrainingSet) -> Profile:
    """Measure what ``explain`` needs, on held-out auctions."""
    sample = auctions.at_most(30_000, 51)
    table = sample.features.only(policy.features)
    floors, order = policy.predict(table), np.argsort(uniform(sample.keys, 52))
    payoff, elsewhere = policy.limits.payoff(sample.features), policy.limits.unsold(sample.features)

    def outcome(prices: Floats) -> tuple[Floats, Floats | Mask]:
        reserves = np.maximum(elsewhere - prices, 0.0) if policy.limits.lowest_wins else prices
        return sample.curves.earned(reserves), sample.curves.sold(reserves)

    earned = sample.mean(payoff.of(*outcome(floors)))

    def loss_without(name: str) -> float:
        shuffled = policy.predict(table.with_columns({name: table.column(name)[order]}))
        return 1 - sample.mean(payoff.of(*outcome(shuffled))) / earned if earned > 0 else 0.0

    scale: Floats = np.where(floors > 0, floors, sample.price_unit())
    tried = [outcome(each * scale) for each in _MULTIPLES]
    return Profile(
        contexts=_records(table.take(order[:_CONTEXTS])),
        earnings={name: loss_without(name) for name in policy.features},
        typical_price=sample.price_unit(),
        multiples=_MULTIPLES,
        revenue=np.array([sample.mean(revenue) for revenue, _ in tried]) / sample.mean(scale),
        sell_rate=np.array([sample.mean(sold) for _, sold in tried]),
    )


def _records(table: Table) -> list[dict[str, float | str | None]]:
    cells: dict[str, list[Any]] = {}
    for name, column in table.columns.items():
        if isinstance(column, Categories):
            cells[name] = [column.levels[code] if code >= 0 else None for code in column.codes]
        elif is_times(column):
            cells[name] = [None if np.isnat(each) else f"{each.astype('M8[h]')}:00" for each in column]
        else:
            cells[name] = [float(each) if np.isfinite(each) else None for each in column]
    return [{name: values[index] for name, values in cells.items()} for index in range(len(table))]
