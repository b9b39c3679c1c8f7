"""Writing an ONNX file, and checking it before it leaves."""

from __future__ import annotations

import json
import os
from typing import Any, ClassVar

import numpy as np

from floorwise.core.columns import Table
from floorwise.core.errors import CheckFailed, InputError, Notice, need_extra
from floorwise.core.frames import as_table
from floorwise.exports.target import Naming, Target, agreed_currency, agreed_unit
from floorwise.policy.policy import Policy, currency_of
from floorwise.policy.rules import WILDCARD, Key, RulesModel, RuleTable

#: How far the file's floors may differ from the model's, as a share.
_TOLERANCE = 1e-6
#: About how many of a table's rules are checked.
_RULES_CHECKED = 500
_ONE_GROUP_ONLY = "An ONNX file cannot hold several groups or a skip rate. Pass --for csv."


class OnnxTarget(Target):
    """Any program with an ONNX runtime."""

    needs_table: ClassVar[bool] = False

    def render(self, rules: RulesModel) -> tuple[str, list[Notice]]:
        raise InputError("several-groups", _ONE_GROUP_ONLY)

    def export(self, policy: Policy, naming: Naming) -> tuple[bytes, list[Notice]]:
        need_extra("onnx", "onnx", "onnxruntime")
        os.environ.setdefault("ORT_DISABLE_TELEMETRY", "1")  # the check must not use the network
        import onnxruntime

        from floorwise.exports.onnx.graph import Graph
        from floorwise.exports.onnx.models import build_reserves

        if policy.rules and policy.rules.is_split:
            raise InputError("several-groups", _ONE_GROUP_ONLY)
        if naming.field_map:
            raise InputError("bad-option", "An ONNX file's inputs are named as the columns. Leave out --field-map.")
        graph = Graph()
        content = graph.model(build_reserves(policy, graph), _metadata(policy, naming))

        rows = _samples(policy)
        session = onnxruntime.InferenceSession(content, providers=["CPUExecutionProvider"])
        (computed,) = session.run(None, inputs_of(policy, rows))
        expected = policy.predict(rows)[: len(computed)]  # a graph with no inputs gives one row
        differing = np.flatnonzero(~np.isclose(computed, expected, rtol=_TOLERANCE, atol=0, equal_nan=True))
        if len(differing):
            row = differing[0]
            raise CheckFailed(
                "onnx-mismatch",
                f"ONNX Runtime {onnxruntime.__version__} gives {computed[row]:.8g} where the model gives "
                f"{expected[row]:.8g}, so nothing was written. Upgrade onnxruntime, or export a table with --for "
                "csv.",
            )
        return content, []


def inputs_of(policy: Policy, rows: Table) -> dict[str, Any]:
    """Return rows as a policy's ONNX file takes them."""
    from floorwise.exports.onnx.models import labelled, sparse_width

    if sparse_width(policy):
        return {"X": np.column_stack([*map(rows.numbers, rows.columns)])}
    texts = labelled(policy)
    times = {feature.column for feature in policy.model.features if feature.is_clock}

    def column(name: str) -> Any:
        if name in texts:
            return np.array([*rows.categories(name).levels, ""], object)[rows.categories(name).codes]
        if name in times:
            return (rows.times(name) - np.datetime64(0, "s")) / np.timedelta64(1, "s")
        return rows.numbers(name)

    return {name: column(name) for name in policy.features}


def _samples(policy: Policy) -> Table:
    """Return the contexts that the model keeps, one in which all is missing, and for a table some of its rules'."""
    from floorwise.exports.onnx.models import sparse_width

    if width := sparse_width(policy):
        return as_table(np.random.default_rng(0).random((4, width)))
    contexts: list[Any] = [{}, *(policy.profile.contexts if policy.profile else ())]
    if policy.rules:
        table = policy.rules.main
        stride = 1 + len(table.keys) // _RULES_CHECKED
        contexts += [contexts[-1] | _context_of(table, key) for key in table.keys[::stride]]
    return as_table([dict.fromkeys(policy.features or [""]) | context for context in contexts])


def _context_of(table: RuleTable, key: Key) -> dict[str, Any]:
    """Return a row that a rule matches."""
    context: dict[str, Any] = dict(zip(table.fields, key, strict=True))
    for field, bands in table.bands.items():
        context[field] = None if context[field] == WILDCARD else bands.by_label[context[field]].example
    return context


def _metadata(policy: Policy, naming: Naming) -> dict[str, str]:
    training = policy.training
    price_unit = (policy.rules and policy.rules.price_unit) or (training and training.price_unit)
    facts = {
        "currency": agreed_currency(currency_of(policy), naming.currency),
        "price_unit": agreed_unit(price_unit or None, naming.price_unit),
        "auction": training and training.auction,
        "mechanism": training and json.dumps(training.mechanism),
        "winner": (policy.side or policy.seller.side).winner,
        "verdict": policy.advice and policy.advice.verdict,
    }
    return {name: str(value or "") for name, value in facts.items()}
