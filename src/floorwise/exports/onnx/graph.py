"""A small way to write ONNX graphs as arithmetic."""

from __future__ import annotations

from collections.abc import Callable
from typing import Any

import numpy as np
import onnx
from onnx import TensorProto, helper, numpy_helper

from floorwise.core.errors import InputError

DOUBLE = TensorProto.DOUBLE
FLOAT = TensorProto.FLOAT
INT = TensorProto.INT64
STRING = TensorProto.STRING
#: The operators that belong to the domain ``ai.onnx.ml``.
_ML = ("LabelEncoder", "TreeEnsemble")


class Graph:
    """Nodes, constants and inputs, in the order in which they were made."""

    def __init__(self) -> None:
        self._nodes: list[onnx.NodeProto] = []
        self._constants: list[TensorProto] = []
        self.inputs: dict[str, onnx.ValueInfoProto] = {}

    def input(self, name: str, kind: int, *width: int) -> Value:
        """Declare an input with an entry for each row."""
        declared = helper.make_tensor_value_info(name, kind, ["n", *width])
        if self.inputs.setdefault(name, declared) != declared or name == "reserve":
            raise InputError(
                "bad-feature",
                f"ONNX cannot take the column {name!r}, whose name has two uses. Rename or copy it, and fit again.",
            )
        return Value(self, name)

    def constant(self, value: Any) -> Value:
        """Store an array. Python's floats are doubles, and its integers have 64 bits."""
        self._constants.append(numpy_helper.from_array(np.asarray(value), f"/constant{len(self._constants)}"))
        return Value(self, self._constants[-1].name)

    def op(self, kind: str, *inputs: Any, outputs: int = 1, **attributes: Any) -> Value:
        """Add a node, and return its first output."""
        names = [(feature if isinstance(feature, Value) else self.constant(feature)).name for feature in inputs]
        made = [f"/{kind}{len(self._nodes)}.{index}" for index in range(outputs)]
        self._nodes.append(
            helper.make_node(kind, names, made, domain="ai.onnx.ml" if kind in _ML else None, **attributes)
        )
        return Value(self, made[0])

    def model(self, reserve: Value, metadata: dict[str, str]) -> bytes:
        """Return the file, with one output."""
        nodes = [*self._nodes, helper.make_node("Reshape", [reserve.name, self.constant([-1]).name], ["reserve"])]

        # Walk back from the output, and keep only the nodes and constants that it depends on.
        needed = {"reserve"}
        kept = []
        for node in nodes[::-1]:
            if needed & set(node.output):
                needed |= set(node.input)
                kept.append(node)
        output = helper.make_tensor_value_info("reserve", DOUBLE, ["n"])
        graph = helper.make_graph(
            kept[::-1],
            "floors",
            list(self.inputs.values()),
            [output],
            [constant for constant in self._constants if constant.name in needed],
        )
        versions = [helper.make_opsetid("", 20), helper.make_opsetid("ai.onnx.ml", 5)]
        model = helper.make_model(graph, opset_imports=versions, ir_version=10, producer_name="floorwise")
        helper.set_model_props(model, metadata)
        return model.SerializeToString()


def _operator(kind: str, is_swapped: bool = False) -> Callable[[Value, Any], Value]:
    return lambda own, other: own.graph.op(kind, *((other, own) if is_swapped else (own, other)))


class Value:
    """A tensor in a graph, usually with a row for each auction. Both sides of an operator must have one type."""

    __array_ufunc__ = None  # so that an array on the left of an operator leaves the work to this class
    __add__ = _operator("Add")
    __radd__ = _operator("Add")
    __sub__ = _operator("Sub")
    __rsub__ = _operator("Sub", is_swapped=True)
    __mul__ = _operator("Mul")
    __rmul__ = _operator("Mul")
    __truediv__ = _operator("Div")
    __rtruediv__ = _operator("Div", is_swapped=True)
    __gt__ = _operator("Greater")
    __ge__ = _operator("GreaterOrEqual")
    __lt__ = _operator("Less")
    __le__ = _operator("LessOrEqual")
    __and__ = _operator("And")
    __matmul__ = _operator("MatMul")
    equals = _operator("Equal")
    at_least = _operator("Max")
    at_most = _operator("Min")

    def __init__(self, graph: Graph, name: str) -> None:
        self.graph = graph
        self.name = name

    @property
    def second(self) -> Value:
        """The second output of the node that this is the first of."""
        return Value(self.graph, self.name.removesuffix("0") + "1")

    def then(self, kind: str, *others: Any, **attributes: Any) -> Value:
        """Apply an operator."""
        return self.graph.op(kind, self, *others, **attributes)

    def to(self, kind: int) -> Value:
        """Convert to another type."""
        return self.then("Cast", to=kind)

    def pick(self, table: Any) -> Value:
        """Return the entries of a table at these indices."""
        return self.graph.op("Gather", table, self)

    def choose(self, if_true: Any, if_false: Any) -> Value:
        """Pick by this condition."""
        return self.graph.op("Where", self, if_true, if_false)

    def otherwise(self, default: Any) -> Value:
        """Replace NaN."""
        return self.then("IsNaN").choose(default, self)

    def columns(self, start: int, stop: int) -> Value:
        """Return a range of columns."""
        return self.then("Slice", [start], [stop], [1])

    def beside(self, *others: Value) -> Value:
        """Join columns."""
        return self.then("Concat", *others, axis=1) if others else self

    def added_in_order(self) -> Value:
        """Sum along the second axis one entry at a time, which rounds just as the library's own loops do."""
        return self.then("CumSum", 1).then("Gather", -1, axis=1)

    def asinh(self) -> Value:
        """Return the inverse hyperbolic sine, which runtimes have only in single precision."""
        return self.then("Sign") * (self.then("Abs") + (self * self + 1.0).then("Sqrt")).then("Log")
