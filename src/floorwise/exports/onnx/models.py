"""Every kind of policy as a graph."""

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
from floorwise.policy.linear import LinearModel
from floorwise.policy.model import FloorModel
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import WILDCARD, RuleTable
from floorwise.policy.scale import FLOAT_ERROR, MILLIONTHS, Scale
from floorwise.policy.steps import SLACK, Steps


def reserves_of(policy: Policy, graph: Graph) -> Value:
    """Return what ``predict`` gives."""
    policy.model.check_is_data()
    columns = Columns(graph, policy.buyers)
    rows = _zeros(policy, graph)
    if policy.is_table:
        table = as_rules(policy, "ONNX").main.with_catch_all()
        numbers = _table(table, columns, rows)
        return numbers if table.scale is None else _scaled(table.scale, numbers, columns)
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
                return _linear(model, columns, unsold, rows)
            case ForestModel():
                return forest_floors(model, columns, unsold, terms.limits, rows)
        raise NotImplementedError(f"{type(model).__name__} has no graph")

    floors = floors_of(policy.model)
    if scale := policy.seller.scale:
        floors = _scaled(scale, (floors > 1e-300).choose(floors.then("Pow", float(scale.side.exponent)), 0.0), columns)
    else:
        floors = clipped(floors)
    if highest := policy.seller.contracts.max_floors:
        most = _table(highest.with_catch_all(), columns, rows)
        floors = floors.at_most((most > 0.0).choose(most, np.inf))
    least = policy.seller.contracts.min_floors
    return floors if least is None else floors.at_least(_table(least.with_catch_all(), columns, rows))


def labelled(policy: Policy) -> set[str]:
    """Return the columns whose inputs are strings."""
    categories = {feature.column for feature in policy.model.features if feature.kind == "category"}
    return categories | set(policy.seller.contracts.fields)


def sparse_width(policy: Policy) -> int | None:
    """Return the number of columns of a model that was fitted on a sparse matrix."""
    model = policy.model
    return model.encoder.width if isinstance(model, LinearModel) and model.encoder.sparse_spread is not None else None


def _zeros(policy: Policy, graph: Graph) -> Value:
    """Declare the inputs, and return a column of zeros. With no inputs, there is one row."""
    texts = labelled(policy)
    inputs = [graph.input(name, STRING if name in texts else DOUBLE) for name in policy.features]
    inputs += [graph.input("X", DOUBLE, width)] if (width := sparse_width(policy)) else []
    zero = graph.constant(np.zeros((1, 1)))
    return zero.then("Expand", inputs[0].then("Shape", end=1).then("Concat", [1], axis=0)) if inputs else zero


def _table(table: RuleTable, columns: Columns, rows: Value) -> Value:
    """Look each pattern of wildcards up, a field at a time. The strongest rule found has the lowest number."""
    keys, floors = zip(*table.ranked(), strict=True)
    codes = {}
    read = {}
    for at, field in enumerate(table.fields):
        if field in table.used:
            codes[at] = {label: code for code, label in enumerate(sorted({key[at] for key in keys} - {WILDCARD}), 1)}
            spelled = {
                spelling: code for label, code in codes[at].items() for spelling in spellings(label, codes[at], True)
            }
            read[at] = columns.coded(field, spelled, 0, lowered=True)
    by_rule = rows.to(INT) + (len(keys) - 1)
    for exact, group in groupby(range(len(keys) - 1), lambda rule: [at for at in codes if keys[rule][at] != WILDCARD]):
        rules = list(group)
        number = rows.to(INT)
        known = np.zeros(len(rules), np.int64)
        for at in exact:
            size = len(codes[at]) + 1
            distinct, known = np.unique(
                known * size + [codes[at][keys[rule][at]] for rule in rules], return_inverse=True
            )
            number = (number * size + read[at]).then(
                "LabelEncoder", keys_int64s=distinct.tolist(), values_int64s=range(len(distinct)), default_int64=-1
            )
        by_rule = by_rule.at_most(number.pick(np.append(np.array(rules)[np.argsort(known)], len(keys) - 1)))
    return by_rule.pick(np.array(floors))


def _linear(model: LinearModel, columns: Columns, unsold: Value | float, rows: Value) -> Value:
    """With landmarks, a row's squared distance to each is its own length, plus theirs, less twice their product."""
    encoder = model.encoder
    marks = model.landmarks
    weights = model.coef[:, None] if marks is None else marks.points.T
    dense = [_number(number, columns) for number in encoder.numbers]
    dense += [columns.numbers(name).then("IsNaN").to(DOUBLE) for name in encoder.gaps]
    at = len(dense)
    if encoder.sparse_spread is not None:
        dense = [columns.graph.input("X", DOUBLE, encoder.width).otherwise(0.0) / encoder.sparse_spread]
        at = encoder.width
    matrix = dense[0].beside(*dense[1:]) if dense else None
    products = rows if matrix is None else matrix @ weights[:at]
    for category in encoder.categories:
        products = products + columns.slots(category).then("Squeeze", [1]).pick(weights[at : at + category.size])
        at = at + category.size
    if marks is not None:
        length = rows if matrix is None else matrix.then("ReduceSumSquare", [1])
        squared = (length - products * 2.0 + (len(encoder.categories) + (marks.points**2).sum(axis=1))).at_least(
            0.0
        ) / marks.bandwidth**2
        products = (squared * -0.5 if marks.kernel == "rbf" else squared.then("Sqrt") * -1.0).then("Exp") @ model.coef[
            :, None
        ]
    score = products + model.intercept
    floors = (
        score.at_least(0.0) if model.link == "identity" else score.at_most(100.0).then("Exp")
    ) * model.scale + unsold * model.unsold_share
    return floors if model.cap is None else floors.at_most(model.cap)


def _number(term: NumberTerm, columns: Columns) -> Value:
    raw = columns.numbers(term.column)
    values = raw.then("Clip", -np.inf if term.low is None else term.low, np.inf if term.high is None else term.high)
    values = values if term.knee is None else (values / term.knee).asinh()
    return raw.then("IsNaN").choose(0.0, (values - term.center) / term.spread)


def _scaled(scale: Scale, numbers: Value, columns: Columns) -> Value:
    prices = (
        numbers
        if scale.multiple_of is None
        else numbers * columns.numbers(scale.multiple_of).otherwise(0.0).at_least(0.0)
    )
    if scale.multiple_of and not scale.steps:
        clean = (prices * MILLIONTHS + 0.5).then("Floor") / MILLIONTHS
        prices = ((clean - prices).then("Abs") > prices * FLOAT_ERROR).choose(prices, clean)
    if scale.steps and scale.side.capabilities.reserve_is_ceiling:
        prices = _stepped(prices, Steps.of(scale.steps), is_upwards=True)
    prices = (prices > 0.0).choose(prices, scale.side.no_reserve)
    prices = prices.at_least(scale.lowest).at_most(np.inf if scale.highest is None else scale.highest)
    for name in scale.capped_by:
        prices = prices.at_most(columns.numbers(name).otherwise(np.inf).at_least(0.0))
    rounded = _stepped(prices, Steps.of(scale.steps), is_upwards=False) if scale.steps else prices
    return prices.then("IsInf").choose(np.nan, rounded)


def _stepped(prices: Value, steps: Steps, is_upwards: bool) -> Value:
    """Round as ``Steps`` does."""
    prices = prices + prices * (-SLACK if is_upwards else SLACK)  # a runtime would drop a factor so near to 1
    result = prices * 0.0
    for start, size, end in zip(*(values.tolist() for values in (*steps, steps.ends)), strict=True):
        rounded = end if is_upwards else start
        if size:
            rounded = (((prices - start) / size).then("Ceil" if is_upwards else "Floor") * size + start).at_most(end)
        result = (prices > start).choose(rounded, result)
    return result
