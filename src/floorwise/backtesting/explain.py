"""Why a context gets its floor, and which features earn a model's money."""

from __future__ import annotations

import math
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.backtesting.figures.profile import CURVE_MULTIPLES
from floorwise.core.columns import Table
from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.frames import as_table
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.policy.policy import Policy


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
    curve_of : {"this-context", "this-rule", "all-auctions"}
        A forest knows each context's curve, a table each large rule's, and a single floor that of all auctions.
    rule : str
        For a table, the rule that wins.

    Examples
    --------
    >>> import floorwise as fw
    >>> fw.explain(0.5).floor
    0.5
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
    """Explain the floor for a context; or, without one, the whole model.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
    context : dict, optional
        A value for each feature, such as ``{"site": "a.com"}``.

    Returns
    -------
    Explanation

    Examples
    --------
    >>> import floorwise as fw
    >>> result = fw.fit(fw.datasets.make_bids(), auction="second-price", fields="size")
    >>> why = fw.explain(result.policy, {"size": "300x250"})
    >>> [why.floor] == result.predict({"size": "300x250"}).tolist()
    True
    """
    chosen = as_policy(policy)
    earnings = _largest_first(chosen.profile.earnings) if chosen.profile else {}
    whole = Explanation(chosen.method, earnings, winner=(chosen.side or chosen.seller.side).winner)
    if context or not chosen.features:
        return _explain_context(whole, chosen, context or {})
    if chosen.profile is None:
        raise InputError(
            "not-profiled",
            "This model was never scored on held-out auctions, so what its features earn is unknown. Fit it "
            "with `floorwise fit` or floorwise.fit, or give a context to explain.",
        )
    return whole


def _explain_context(whole: Explanation, policy: Policy, context: Mapping[str, Any]) -> Explanation:
    row, warnings = _complete_context(policy, context)
    table = as_table([row or {"": 0}])  # a table needs a column in order to have a row
    floor = float(policy.predict(table)[0])
    if math.isnan(floor):
        column = policy.seller.fallback.unsold_value_column
        raise InputError("missing-column", f"A ceiling needs the cost of buying elsewhere. Give {column}=AMOUNT.")

    typical = floor
    moves: dict[str, float] = {}
    if row:
        typical_contexts = policy.profile.contexts if policy.profile else [{}]
        typical, moves = _shapley_values(policy, row, typical_contexts)

    explanation = replace(
        whole, floor=floor, typical_floor=typical, moves=moves, warnings=[*warnings, *policy.model.caveats()]
    )
    if policy.rules:
        rules = policy.rules.main
        explanation = replace(explanation, rule=rules.names[rules.match(table)[0]])
    return _with_curve(explanation, policy, table, floor)


def _with_curve(explanation: Explanation, policy: Policy, table: Table, floor: float) -> Explanation:
    """Add the context's own curve if the model knows it in plain prices, and else that of its rule."""
    profile = policy.profile
    prices = CURVE_MULTIPLES * (floor or (profile.typical_price if profile else 1.0))
    is_plain = policy.seller.scale is None and policy.buyers is None and not policy.seller.limits.min_click_share
    own_curve = policy.model.curve(table, prices[None]) if is_plain else None

    if own_curve:
        curve_of = "this-context"
        revenue = own_curve[0][0]
        sold = own_curve[1][0]
    elif profile and explanation.rule in profile.by_rule:
        curve_of = "this-rule"
        revenue, sold = profile.by_rule[explanation.rule].reshape(2, -1)
        revenue = revenue * (floor or profile.typical_price)
    elif profile and not policy.features:
        curve_of = "all-auctions"
        revenue = np.interp(CURVE_MULTIPLES, profile.multiples, profile.revenue) * (floor or profile.typical_price)
        sold = np.interp(CURVE_MULTIPLES, profile.multiples, profile.sell_rate)
    else:
        return explanation
    curve = [
        {"floor": price, "revenue": earned, "sell_rate": rate}
        for price, earned, rate in zip(prices.tolist(), revenue.tolist(), sold.tolist(), strict=True)
    ]
    point = next(point for point in curve if point["floor"] == floor)
    return replace(explanation, revenue=point["revenue"], sell_rate=point["sell_rate"], curve=curve, curve_of=curve_of)


def _largest_first(values: dict[str, float]) -> dict[str, float]:
    return dict(sorted(values.items(), key=lambda pair: -abs(pair[1])))


def _complete_context(policy: Policy, context: Mapping[str, Any]) -> tuple[dict[str, Any], list[Notice]]:
    """Return a value for every feature, with warnings of those not given, and of names that the model lacks."""
    names = {name.casefold(): name for name in policy.features}
    row = dict.fromkeys(policy.features)
    warnings = []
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


def _shapley_values(
    policy: Policy, row: dict[str, Any], contexts: list[dict[str, Any]]
) -> tuple[float, dict[str, float]]:
    """Return the mean floor of the typical ``contexts``, and each feature's part in the move from that to this row's.

    The Shapley values are sampled. Each typical context is turned into this one a feature at a time, in a random order
    and in its reverse. A feature's value is the mean change of the floor at its step.
    """
    names = list(row)
    rng = np.random.default_rng(0)
    orders = []
    steps = []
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
