"""Decision trees as plain arrays: one as it is grown, and many as a model stores them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Bytes, Codes, Singles
from floorwise.core.records import PackedBytes, PackedCodes, PackedSingles, Record, require

#: A bin is one byte.
BIN_VALUES = 256
#: A node has one bit for each bin, which says to which side it goes.
SIDE_BYTES = BIN_VALUES // 8


class Trees(Record):
    """Trees over binned columns. A link of 0 or more is a node, and a negative link c is the leaf ~c.

    Attributes
    ----------
    roots : array of shape (trees,)
        The link to each tree.
    nodes : array of shape (nodes, 3)
        Each node's column, and its left and right links.
    sides : array of shape (nodes, 32)
        Bit b is set if the bin b goes right. That serves numbers, categories and missing values alike.
    values : array of shape (leaves, width)
    """

    roots: PackedCodes
    nodes: PackedCodes
    sides: PackedBytes
    values: PackedSingles

    def check(self, edges: Singles, *, raw_count: int, derived_count: int, width: int) -> None:
        """Refuse arrays that would send the compiled loops out of bounds, or round in circles.

        The trees split on the bins of the raw features, and on derived features that are cut at the ``edges``.
        """
        do_edges_fit = edges.ndim == 2 and len(edges) == derived_count and edges.shape[1] < BIN_VALUES
        require(do_edges_fit, "edges has the wrong shape")

        node_count = len(self.nodes)
        leaf_count = len(self.values)
        do_shapes_fit = (
            self.roots.ndim == 1
            and self.nodes.shape == (node_count, 3)
            and self.sides.shape == (node_count, SIDE_BYTES)
            and self.values.shape == (leaf_count, width)
        )
        require(do_shapes_fit, "the trees' arrays have the wrong shapes")
        require(np.isfinite(self.values).all(), "a leaf is not finite")

        columns = self.nodes[:, 0]
        children = self.nodes[:, 1:]
        links = np.append(children, self.roots)
        require(((links < node_count) & (~links < leaf_count)).all(), "a tree points outside itself")
        follows_parent = children > np.arange(node_count)[:, None]
        require(((children < 0) | follows_parent).all(), "a tree has a loop")
        require(((columns >= 0) & (columns < raw_count + derived_count)).all(), "a tree splits on a missing column")

    def total(self, bins: Bytes) -> Singles:
        """Return the sum of the leaves that each row reaches."""
        from floorwise.policy.forest.kernels import leaf_sums, leaves_of

        return leaf_sums(leaves_of(bins, self.roots, self.nodes, self.sides), self.values)


def binned(raw_bins: Bytes, derived_features: Singles, edges: Singles) -> Bytes:
    """Return the raw bins, and after them the bin of each derived feature."""
    from floorwise.policy.forest.kernels import to_bins

    raw_count = raw_bins.shape[1]
    bins = np.empty((len(derived_features), raw_count + len(edges)), np.uint8)
    bins[:, :raw_count] = raw_bins
    to_bins(derived_features, edges, bins, raw_count)
    return bins


class Tree(NamedTuple):
    """One tree in the layout of ``Trees``. With no nodes, it is a single leaf."""

    nodes: Codes
    sides: Bytes
    values: Singles

    @property
    def root(self) -> Codes:
        """The root, as a list of one."""
        return np.array([0 if len(self.nodes) else -1], np.int32)


def join_trees(trees: list[Tree], width: int, scale: float = 1.0) -> Trees:
    """Return the trees as one record, with nodes and leaves numbered through, and their values scaled."""
    roots = []
    nodes = [np.empty((0, 3), np.int32)]
    node_count = 0
    leaf_count = 0
    for tree in trees:
        shifted = np.where(tree.nodes >= 0, tree.nodes + node_count, tree.nodes - leaf_count)
        shifted[:, 0] = tree.nodes[:, 0]  # a column, and no link
        roots.append(node_count if len(tree.nodes) else ~leaf_count)
        nodes.append(shifted)
        node_count += len(tree.nodes)
        leaf_count += len(tree.values)

    return Trees(
        roots=np.array(roots, np.int32),
        nodes=np.vstack(nodes),
        sides=np.vstack([np.empty((0, SIDE_BYTES), np.uint8), *(tree.sides for tree in trees)]),
        values=np.vstack([np.empty((0, width), np.float32), *(tree.values for tree in trees)]) * np.float32(scale),
    )
