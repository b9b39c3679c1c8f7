"""Binned decision trees as ONNX's ``TreeEnsemble``."""

from __future__ import annotations

from typing import Any

import numpy as np
from onnx import TensorProto, numpy_helper

from floorwise.core.arrays import Codes, Floats, Ints, Mask, Singles
from floorwise.exports.onnx.graph import INT, Value
from floorwise.policy.forest.trees import BIN_VALUES, SIDE_BYTES, Trees

# ONNX's codes for a node's test. A row that passes it goes left.
_AT_MOST = 0
_AMONG = 6


def sum_of_leaves(trees: Trees, edges: Singles, raw_bins: Value, derived_features: Value, raw_count: int) -> Value:
    """Return the sum of the leaves that each row reaches, for trees whose leaves hold one number."""
    nodes = _Nodes(trees)
    return raw_bins.beside(derived_features).then(
        "TreeEnsemble",
        n_targets=1,
        leaf_targetids=[0] * len(trees.values),
        leaf_weights=_tensor(trees.values[:, 0]),
        **nodes.attributes(edges, raw_count),
    )


def leaf_indices(trees: Trees, edges: Singles, raw_bins: Value, derived_features: Value, raw_count: int) -> Value:
    """Return the leaf that each row reaches in each tree.

    ONNX's leaves hold one number, and a forest's hold curves. So each tree is a target, whose leaves hold their index.
    """
    nodes = _Nodes(trees)
    indices = raw_bins.beside(derived_features).then(
        "TreeEnsemble",
        n_targets=len(trees.roots),
        leaf_targetids=nodes.tree_of_leaves().tolist(),
        leaf_weights=_tensor(np.arange(len(trees.values))),
        **nodes.attributes(edges, raw_count),
    )
    return indices.to(INT)


class _Nodes:
    """The nodes of some trees. ONNX has no tree without one, so a lone leaf gets a node that leads to it both ways."""

    def __init__(self, trees: Trees) -> None:
        lone = np.flatnonzero(trees.roots < 0)
        leaves = trees.roots[lone]
        nodes = np.vstack([trees.nodes, np.column_stack([np.zeros_like(lone), leaves, leaves])])
        sides = np.vstack([trees.sides, np.zeros((len(lone), SIDE_BYTES), np.uint8)])

        self.leaf_count = len(trees.values)
        self.roots: Codes = trees.roots.copy()
        self.roots[lone] = len(trees.nodes) + np.arange(len(lone))
        self.columns: Ints = nodes[:, 0]
        self.children: Ints = nodes[:, 1:]
        self.goes_right: Mask = np.unpackbits(sides, axis=1, bitorder="little").astype(np.bool_)

    def tree_of_leaves(self) -> Ints:
        """Return the tree that each leaf belongs to."""
        tree_of = np.zeros(self.leaf_count, np.int64)
        pending = list(enumerate(self.roots.tolist()))
        while pending:
            tree, link = pending.pop()
            if link < 0:
                tree_of[~link] = tree
            else:
                pending += [(tree, child) for child in self.children[link].tolist()]
        return tree_of

    def attributes(self, edges: Singles, raw_count: int) -> dict[str, Any]:
        """Return the attributes of a ``TreeEnsemble`` that describe its nodes."""
        is_threshold = (self.goes_right[:, 1:] >= self.goes_right[:, :-1]).all(axis=1)
        members: list[float] = []
        for goes_right in self.goes_right[~is_threshold]:
            members += [*np.flatnonzero(~goes_right).tolist(), np.nan]  # NaN ends a node's set

        is_leaf = self.children < 0
        left, right = np.where(is_leaf, ~self.children, self.children).T.tolist()
        is_left_leaf, is_right_leaf = is_leaf.T.astype(int).tolist()
        return {
            "tree_roots": self.roots.tolist(),
            "nodes_featureids": self.columns.tolist(),
            "nodes_modes": _tensor(np.where(is_threshold, _AT_MOST, _AMONG), np.uint8),
            "nodes_splits": _tensor(self._thresholds(edges, raw_count)),
            "nodes_truenodeids": left,
            "nodes_trueleafs": is_left_leaf,
            "nodes_falsenodeids": right,
            "nodes_falseleafs": is_right_leaf,
            "membership_values": _tensor(members) if members else None,
        }

    def _thresholds(self, edges: Singles, raw_count: int) -> Floats:
        """Return each node's last bin to go left. The graph does not bin derived features, so they get its edge."""
        last_left = (~self.goes_right).sum(axis=1) - 1
        upper_edges = np.pad(edges, ((0, 0), (0, BIN_VALUES)), constant_values=np.inf)
        derived = np.maximum(self.columns - raw_count, 0)
        return np.where(self.columns < raw_count, last_left, upper_edges[derived, last_left])


def _tensor(array: Any, dtype: type = np.float32) -> TensorProto:
    return numpy_helper.from_array(np.asarray(array, dtype))
