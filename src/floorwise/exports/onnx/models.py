"""Every kind of policy as a graph. Each function takes the same steps as its counterpart in ``floorwise.policy``.

``zeros`` is a column with a 0 for each row, which gives a constant the length of the batch.
"""

from __future__ import annotations

from itertools import groupby

import numpy as np

from floorwise.exports.onnx.columns import Columns
from floorwise.exports.onnx.forest import forest_floors
from floorwise.exports.onnx.graph import DOUBLE, INT, STRING, Graph, Value
from floorwise.exports.spellings import spellings
from floorwise.policy.blend import BlendModel
from floorwise.policy.encoding import NumberTerm
from floorwise.policy.forest.model import ForestModel
from floorwise.policy.linear import MAX_LOG_SCORE, Landmarks, LinearModel
from floorwise.policy.model import FloorModel
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import WILDCARD, RuleTable
from floorwise.policy.scale import FLOAT_ERROR, MILLIONTHS, Scale
from floorwise.policy.steps import SLACK, Steps

#: A model's number up to this stands for no reserve, and is not inverted.
_TINY = 1e-300


def build_reserves(policy: Policy, graph: Graph) -> Value:
    """Return what ``predict`` gives."""
    policy.model.check_is_data()
    columns = Columns(graph, policy.buyers)
    zeros = _zeros(policy, graph)
    if policy.is_table:
        table = as_rules(policy, "ONNX").main.with_catch_all()
        numbers = _table(table, columns, zeros)
        return numbers if table.scale is None else _apply_scale(table.scale, numbers, columns)

    terms = policy.seller.for_learner
    unsold: Value | float = float(terms.fallback.unsold_value or 0.0)
    if terms.fallback.unsold_value_column:
        unsold = columns.numbers(terms.fallback.unsold_value_column).otherwise(unsold)

    def clipped(floors: Value) -> Value:
        return floors.then("Clip", float(terms.limits.lowest), float(terms.limits.highest))

    def floors_of(model: FloorModel) -> Value:
        match model:
            case BlendModel():
                return (clipped(floors_of(model.linear)) + floors_of(model.forest)) / 2.0
            case LinearModel():
                return _linear(model, columns, unsold, zeros)
            case ForestModel():
                return forest_floors(model, columns, unsold, terms.limits, zeros)
        raise NotImplementedError(f"{type(model).__name__} has no graph")

    floors = floors_of(policy.model)
    if scale := policy.seller.scale:
        numbers = (floors > _TINY).choose(floors.then("Pow", float(scale.side.exponent)), 0.0)
        floors = _apply_scale(scale, numbers, columns)
    else:
        floors = clipped(floors)

    contracts = policy.seller.contracts
    if contracts.max_floors is not None:
        maximums = _table(contracts.max_floors.with_catch_all(), columns, zeros)
        floors = floors.at_most((maximums > 0.0).choose(maximums, np.inf))
    if contracts.min_floors is not None:
        floors = floors.at_least(_table(contracts.min_floors.with_catch_all(), columns, zeros))
    return floors


def labelled(policy: Policy) -> set[str]:
    """Return the columns whose inputs are strings."""
    categories = {feature.column for feature in policy.model.features if feature.kind == "category"}
    return categories | set(policy.seller.contracts.labelled_fields)


def sparse_width(policy: Policy) -> int | None:
    """Return the number of columns of a model that was fitted on a sparse matrix."""
    model = policy.model
    return model.encoder.width if isinstance(model, LinearModel) and model.encoder.sparse_spread is not None else None


def _zeros(policy: Policy, graph: Graph) -> Value:
    """Declare the inputs, and return a column of zeros. With no inputs, there is one row."""
    texts = labelled(policy)
    inputs = [graph.input(name, STRING if name in texts else DOUBLE) for name in policy.features]
    if width := sparse_width(policy):
        inputs.append(graph.input("X", DOUBLE, width))

    zero = graph.constant(np.zeros((1, 1)))
    if not inputs:
        return zero
    shape = inputs[0].then("Shape", end=1).then("Concat", [1], axis=0)
    return zero.then("Expand", shape)


def _table(table: RuleTable, columns: Columns, zeros: Value) -> Value:
    """Return each row's number in a table that has a catch-all.

    Rules are ranked from the strongest, so of those that the patterns of wildcards find, the lowest rank wins.
    """
    keys, floors = zip(*table.ranked(), strict=True)
    catch_all = len(keys) - 1

    codes = {}  # for each field in use, the code of each label; 0 is any other
    row_codes = {}
    for at, field in enumerate(table.fields):
        if field in table.bands:
            codes[at] = {label: code for code, label in enumerate(table.bands[field].by_label, 1)}
            row_codes[at] = columns.band(field, table.bands[field].edges)
        elif field in table.used:
            labels = sorted({key[at] for key in keys} - {WILDCARD})
            codes[at] = {label: code for code, label in enumerate(labels, 1)}
            by_spelling = {
                spelling: code
                for label, code in codes[at].items()
                for spelling in spellings(label, codes[at], lowers_only_ascii=True)
            }
            row_codes[at] = columns.coded(field, by_spelling, 0, lowered=True)

    def exact_fields(rank: int) -> list[int]:
        return [at for at in codes if keys[rank][at] != WILDCARD]

    winner = zeros.to(INT) + catch_all
    for fields, group in groupby(range(catch_all), exact_fields):
        ranks = list(group)
        # Fold the fields into one id, a field at a time. Numbering the ids afresh each time keeps them small.
        # A row that no rule matches gets -1, which stays negative and at last picks the catch-all.
        row_ids = zeros.to(INT)
        rule_ids = np.zeros(len(ranks), np.int64)
        for at in fields:
            radix = len(codes[at]) + 1
            rule_codes = [codes[at][keys[rank][at]] for rank in ranks]
            distinct, rule_ids = np.unique(rule_ids * radix + rule_codes, return_inverse=True)
            row_ids = (row_ids * radix + row_codes[at]).then(
                "LabelEncoder", keys_int64s=distinct.tolist(), values_int64s=range(len(distinct)), default_int64=-1
            )
        rank_of_id = np.append(np.array(ranks)[np.argsort(rule_ids)], catch_all)
        winner = winner.at_most(row_ids.pick(rank_of_id))
    return winner.pick(np.array(floors))


def _linear(model: LinearModel, columns: Columns, unsold: Value | float, zeros: Value) -> Value:
    """Return the floors of a linear or kernel model."""
    encoder = model.encoder
    landmarks = model.landmarks
    dense = [_number(term, columns) for term in encoder.numbers]
    dense += [columns.numbers(name).then("IsNaN").to(DOUBLE) for name in encoder.gaps]
    start = len(dense)
    if encoder.sparse_spread is not None:
        dense = [columns.graph.input("X", DOUBLE, encoder.width).otherwise(0.0) / encoder.sparse_spread]
        start = encoder.width
    matrix = dense[0].beside(*dense[1:]) if dense else None

    # The encoded row times the coefficients, or times each landmark. A one-hot block picks a row of the weights.
    weights = model.coef[:, None] if landmarks is None else landmarks.points.T
    products = zeros if matrix is None else matrix @ weights[:start]
    for category in encoder.categories:
        slots = columns.slots(category).then("Squeeze", [1])
        products = products + slots.pick(weights[start : start + category.size])
        start += category.size

    if landmarks is not None:
        dense_norms = zeros if matrix is None else matrix.then("ReduceSumSquare", [1])
        products = _similarities(landmarks, products, dense_norms, len(encoder.categories)) @ model.coef[:, None]

    score = products + model.intercept
    markup = score.at_least(0.0) if model.link == "identity" else score.at_most(MAX_LOG_SCORE).then("Exp")
    floors = markup * model.scale + unsold * model.unsold_share
    return floors if model.cap is None else floors.at_most(model.cap)


def _similarities(landmarks: Landmarks, products: Value, dense_norms: Value, categories: int) -> Value:
    """Return the kernel between each row x and each landmark p, from |x - p|^2 = |x|^2 - 2 x.p + |p|^2.

    Each category's one-hot block adds 1 to |x|^2, beyond the ``dense_norms``.
    """
    constants = categories + (landmarks.points**2).sum(axis=1)
    squared = (dense_norms - products * 2.0 + constants).at_least(0.0) / landmarks.bandwidth**2
    exponent = squared * -0.5 if landmarks.kernel == "rbf" else squared.then("Sqrt") * -1.0
    return exponent.then("Exp")


def _number(term: NumberTerm, columns: Columns) -> Value:
    raw = columns.numbers(term.column)
    values = raw.then("Clip", -np.inf if term.low is None else term.low, np.inf if term.high is None else term.high)
    values = values if term.knee is None else (values / term.knee).asinh()
    return raw.then("IsNaN").choose(0.0, (values - term.center) / term.spread)


def _apply_scale(scale: Scale, numbers: Value, columns: Columns) -> Value:
    """Turn numbers into prices as ``Scale.prices`` does."""
    prices = numbers
    if scale.multiple_of is not None:
        prices = numbers * columns.numbers(scale.multiple_of).otherwise(0.0).at_least(0.0)
    if scale.multiple_of and not scale.steps:
        clean = (prices * MILLIONTHS + 0.5).then("Floor") / MILLIONTHS
        prices = ((clean - prices).then("Abs") > prices * FLOAT_ERROR).choose(prices, clean)
    if scale.steps and scale.side.capabilities.reserve_is_ceiling:
        prices = _round_to_steps(prices, Steps.of(scale.steps), is_upwards=True)
    prices = (prices > 0.0).choose(prices, scale.side.no_reserve)
    prices = prices.at_least(scale.lowest).at_most(np.inf if scale.highest is None else scale.highest)
    for name in scale.capped_by:
        prices = prices.at_most(columns.numbers(name).otherwise(np.inf).at_least(0.0))
    rounded = _round_to_steps(prices, Steps.of(scale.steps), is_upwards=False) if scale.steps else prices
    return prices.then("IsInf").choose(np.nan, rounded)


def _round_to_steps(prices: Value, steps: Steps, is_upwards: bool) -> Value:
    """Round as ``Steps`` does."""
    prices = prices + prices * (-SLACK if is_upwards else SLACK)  # a runtime would drop a factor so near to 1
    result = prices * 0.0
    for start, size, end in zip(steps.starts.tolist(), steps.sizes.tolist(), steps.ends.tolist(), strict=True):
        rounded = end if is_upwards else start
        if size:
            count = ((prices - start) / size).then("Ceil" if is_upwards else "Floor")
            rounded = (count * size + start).at_most(end)
        result = (prices > start).choose(rounded, result)
    return result
