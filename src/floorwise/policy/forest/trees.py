"""Decision trees as plain arrays: one as it is grown, and many as a model stores them."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Bytes, Codes, Singles
from floorwise.core.records import PackedBytes, PackedCodes, PackedSingles, Record, require


class Trees(Record):
    """Trees over binned columns, in the layout of ``leaves_of``, with a row of ``values`` for each leaf."""

    roots: PackedCodes
    nodes: PackedCodes
    sides: PackedBytes
    values: PackedSingles

    def check(self, raw: int, edges: Singles, scores: int, width: int) -> None:
        """Refuse arrays that would send the compiled loops out of bounds, or round in circles.

        The trees split on ``raw`` bins, and on that many ``scores`` cut at the ``edges``.
        """
        require(edges.ndim == 2 and len(edges) == scores and edges.shape[1] < 256, "edges has the wrong shape")
        columns = raw + scores
        nodes = self.nodes
        count = len(self.nodes)
        shapes = nodes.shape == (count, 3) and self.sides.shape == (count, 32) and self.roots.ndim == 1
        require(shapes and self.values.shape == (len(self.values), width), "the trees' arrays have the wrong shapes")
        require(np.isfinite(self.values).all(), "a leaf is not finite")
        links = np.append(nodes[:, 1:], self.roots)
        require(((links < count) & (~links < len(self.values))).all(), "a tree points outside itself")
        require(((nodes[:, 1:] < 0) | (nodes[:, 1:] > np.arange(count)[:, None])).all(), "a tree has a loop")
        require(((nodes[:, 0] >= 0) & (nodes[:, 0] < columns)).all(), "a tree splits on a missing column")

    def total(self, bins: Bytes) -> Singles:
        """Return the sum of the leaves that each row reaches."""
        from floorwise.policy.forest.kernels import leaf_sums, leaves_of

        return leaf_sums(leaves_of(bins, self.roots, self.nodes, self.sides), self.values)


def binned(raw_bins: Bytes, scores: Singles, edges: Singles) -> Bytes:
    """Return the raw bins, and after them each score's bin."""
    from floorwise.policy.forest.kernels import to_bins

    raw = raw_bins.shape[1]
    bins = np.empty((len(scores), raw + len(edges)), np.uint8)
    bins[:, :raw] = raw_bins
    to_bins(scores, edges, bins, raw)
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
    """Number the trees' nodes and leaves through, and scale their values."""
    roots = []
    nodes = [np.empty((0, 3), np.int32)]
    node_count = 0
    leaf_count = 0
    for tree in trees:
        shifted = np.where(tree.nodes >= 0, tree.nodes + node_count, tree.nodes - leaf_count)
        shifted[:, 0] = tree.nodes[:, 0]
        roots.append(node_count if len(tree.nodes) else ~leaf_count)
        nodes.append(shifted)
        node_count = node_count + len(tree.nodes)
        leaf_count = leaf_count + len(tree.values)
    return Trees(
        roots=np.array(roots, np.int32),
        nodes=np.vstack(nodes),
        sides=np.vstack([np.empty((0, 32), np.uint8), *(tree.sides for tree in trees)]),
        values=np.vstack([np.empty((0, width), np.float32), *(tree.values for tree in trees)]) * np.float32(scale),
    )
