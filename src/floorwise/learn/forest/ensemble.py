"""A random forest whose trees split on gain curves, and keep revenue and sell-rate curves in their leaves.

One auction's curve is a noisy sawtooth with dozens of points. So the trees split on its projection on the few
directions in which contexts differ. Each leaf then gets the mean of the whole curves that reach it, shrunk towards its
parent's and smoothed along the prices. Each tree leaves out one fold, which gives predictions out of fold.
"""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.bidders.level.additive import FOLDS
from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.threads import in_threads
from floorwise.learn.forest.grid import CurveGrid, Grouping
from floorwise.learn.forest.trees import BINS, LANES, grow_tree, shrunk_leaves
from floorwise.policy.forest.kernels import leaves_of
from floorwise.policy.forest.prices import LEVEL, PriceList
from floorwise.policy.forest.trees import Tree, Trees, join_trees

# The size of the forest. More trees earn nothing.
_TREES = 30
_TREES_FOR_LARGE_LOG = 20
_LARGE_LOG = 50_000  # auctions
_ROW_SHARE = 0.4  # for each tree: half of the folds that it may see, so that the other half steadies its leaves
_COLUMN_SHARE = 0.4  # tried at each node, so that the trees differ and their mean is smooth
_LEAF_FACTOR = 0.6  # a leaf holds at least this times the square root of its tree's rows
_LEAF_FACTOR_WITH_OFFSET = 1.5
_SMALLEST_LEAF = 10

_SHRINKAGES = (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0, 100_000.0)  # that are tried, in auctions
_ROWS_FOR_CHOICES = 100_000  # which are plenty to choose the directions and the shrinkage

# Bandwidths, counted in multiples of the level.
_LEAF_BANDWIDTH = 1.5  # for a leaf's noisy curve
_GROUP_BANDWIDTH = 2.0  # for the groups that show how curves differ, where only the broad shape counts
_WIDEST_MEAN_BANDWIDTH = 3.0

# The choice of directions.
_GROUPS_PER_COLUMN = 8
_NEAR_THE_BEST = 0.3  # a price that gains this much less than the best is no contender
_RELEVANCE_POWER = 0.25  # under 1, so that a price which contends in only a few groups still counts
_LEAST_RELEVANCE = 0.02
_SHIFT_IGNORED = 0.8  # of a rise of the whole curve. It moves no price, but often goes with a change that does


class GrownForest(NamedTuple):
    """The forest; for each fold, the trees that never saw it; and the trees one by one, with their shrinkage."""

    forest: Trees
    out_of_fold: list[Trees]
    trees: list[Tree]
    shrinkage: float


class _ForestSize(NamedTuple):
    trees: int
    rows: int
    min_leaf: int

    @classmethod
    def of(cls, count: int, has_offset: bool) -> _ForestSize:
        """Size a forest for that many auctions. An offset leaves less to learn: half the trees, larger leaves."""
        trees = _TREES_FOR_LARGE_LOG if count > _LARGE_LOG else _TREES
        leaf_factor = _LEAF_FACTOR
        if has_offset:
            trees //= 2
            leaf_factor = _LEAF_FACTOR_WITH_OFFSET
        rows = int(count * _ROW_SHARE) + 1
        return cls(trees, rows, max(int(leaf_factor * rows**0.5), _SMALLEST_LEAF))


class _EmptyTree(NamedTuple):
    """A tree with no values yet; the leaves of the auctions that may fill it; and those of some from its other fold."""

    tree: Tree
    training: Grouping
    validation_leaves: Codes


def grow_forest(bins: Bytes, grid: CurveGrid, directions: Floats, fold: Codes, seed: int) -> GrownForest:
    """Grow the trees and fill their leaves. Each leaves out one fold in turn, and splits on a sample of the rest."""
    count = len(bins)
    targets = _split_targets(grid, directions)
    size = _ForestSize.of(count, has_offset=grid.offset is not None)
    columns_tried = max(int(bins.shape[1] * _COLUMN_SHARE), 1)
    training_rows = [np.flatnonzero(fold != index).astype(np.int32) for index in range(FOLDS)]
    validation_rows = [np.flatnonzero(fold == index)[:: 1 + count // _ROWS_FOR_CHOICES] for index in range(FOLDS)]

    def grow(index: int) -> _EmptyTree:
        left_out = index % FOLDS
        rows = training_rows[left_out]
        is_drawn = np.random.default_rng([seed, index]).random(len(rows)) * len(rows) < size.rows
        tree = grow_tree(bins, targets, rows[is_drawn], size.min_leaf, columns_tried, seed + index)
        leaf = _leaves_in(tree, bins)
        training = Grouping(np.where(fold == left_out, np.int32(-1), leaf), len(tree.values))
        return _EmptyTree(tree, training, leaf[validation_rows[left_out]])

    grown = in_threads(grow, range(size.trees))
    everything = Grouping(np.zeros_like(fold), 1)
    overall, *leaf_sums = grid.residual_sums([everything, *(each.training for each in grown)])

    shrinkage = _choose_shrinkage(grown, leaf_sums, directions, [targets[rows] for rows in validation_rows])
    root = _root_curve(grid.prices, overall[0], count)
    trees = _fill_leaves([each.tree for each in grown], leaf_sums, root, grid.prices, shrinkage)
    out_of_fold = [_average(trees[index::FOLDS]) for index in range(FOLDS)]
    return GrownForest(_average(trees), out_of_fold, trees, shrinkage)


def leaf_totals(trees: list[Tree], bins: Bytes, grid: CurveGrid) -> Floats:
    """Return the sums of these auctions' residual curves in each leaf, tree after tree."""
    return np.vstack(grid.residual_sums([Grouping(_leaves_in(tree, bins), len(tree.values)) for tree in trees]))


def refill_leaves(grown: GrownForest, prices: PriceList, totals: Floats, count: float) -> Trees:
    """Return the forest with its leaves filled from the ``leaf_totals`` of that many auctions."""
    ends = np.cumsum([len(tree.values) for tree in grown.trees])
    leaf_sums = np.split(totals, ends[:-1])
    root = _root_curve(prices, leaf_sums[0].sum(axis=0), count)
    return _average(_fill_leaves(grown.trees, leaf_sums, root, prices, grown.shrinkage))


def informative_directions(bins: Bytes, grid: CurveGrid) -> Floats:
    """Return the few ways in which gain curves differ between contexts, where that could move the best price.

    They are the principal components of the mean curves of many groups, each of which is a range of one column's bins.
    Trees that split on them see nearly all of the curves' signal, and little of their noise.
    """
    price_count = len(grid.prices.multiples)
    sums = _sums_by_column(bins, grid)
    group_weight = sums[:, -1]
    mean = sums[:, :-1].sum(axis=0) / group_weight.sum()
    smoother = _smoother(grid.prices, _GROUP_BANDWIDTH)[:price_count, :price_count]
    curves = sums[:, :price_count] / sums[:, -1:] @ smoother.T

    # A price counts by how often it is nearly a group's best.
    best = curves.max(axis=1, keepdims=True)
    is_contender = curves >= best - _NEAR_THE_BEST * np.abs(best)
    relevance = (group_weight @ is_contender / group_weight.sum()) ** _RELEVANCE_POWER + _LEAST_RELEVANCE
    without_shift = np.eye(price_count) - _SHIFT_IGNORED * relevance**2 / (relevance**2).sum()
    metric = relevance[:, None] * without_shift

    deviations = np.sqrt(group_weight)[:, None] * (curves - smoother @ mean[:price_count]) @ metric.T
    _, _, components = np.linalg.svd(deviations, full_matrices=False)
    wanted = LANES - 1
    directions = smoother.T @ metric.T @ components[:wanted].T
    return np.pad(directions, ((0, 0), (0, wanted - directions.shape[1])))


def _sums_by_column(bins: Bytes, grid: CurveGrid) -> Floats:
    """Part a sample of the auctions by each column in turn, and return the summed curves of each group that has any."""
    rows = np.arange(0, len(bins), 1 + len(bins) // _ROWS_FOR_CHOICES, dtype=np.int32)
    sums = []
    for column in bins[rows].T:
        group = np.minimum(column // (BINS // _GROUPS_PER_COLUMN), _GROUPS_PER_COLUMN - 1).astype(np.int32)
        sums.append(grid.curves.sums(rows, group, _GROUPS_PER_COLUMN))
    stacked = np.vstack(sums)
    return stacked[stacked[:, -1] > 0]


def _split_targets(grid: CurveGrid, directions: Floats) -> Singles:
    """Return each auction's weight, and then its centred projections times that weight."""
    targets = np.column_stack([np.ones(len(grid.weight), np.float32), grid.project_residuals(directions)])
    targets[:, 1:] -= np.average(targets[:, 1:], 0, grid.weight.astype(np.float64)).astype(np.float32)
    targets *= grid.weight[:, None]
    return targets


def _leaves_in(tree: Tree, bins: Bytes) -> Codes:
    return leaves_of(bins, tree.root, tree.nodes, tree.sides)[:, 0]


def _choose_shrinkage(
    grown: list[_EmptyTree], leaf_sums: list[Floats], directions: Floats, validation_targets: list[Singles]
) -> float:
    """Return the shrinkage under which the trees best predict the targets of the folds that they left out."""
    projected_sums = [np.column_stack([sums[:, : len(directions)] @ directions, sums[:, -1]]) for sums in leaf_sums]

    def squared_error(shrinkage: float) -> float:
        """Return the sum of w (prediction - target)², less the term w target², which is the same for any shrinkage."""
        total = 0.0
        for fold, targets in enumerate(validation_targets):
            predictions = [
                shrunk_leaves(each.tree.nodes, sums, shrinkage).astype(np.float32)[each.validation_leaves]
                for each, sums in zip(grown[fold::FOLDS], projected_sums[fold::FOLDS], strict=True)
            ]
            prediction = np.mean(predictions, axis=0)
            weight = targets[:, :1]
            weighted_targets = targets[:, 1:]
            total += float((prediction * (weight * prediction - 2 * weighted_targets)).sum(dtype=np.float64))
        return total

    return _SHRINKAGES[int(np.argmin(in_threads(squared_error, _SHRINKAGES)))]


def _root_curve(prices: PriceList, total: Floats, count: float) -> Floats:
    """Return the smoothed mean curve of all auctions, given the ``total`` of that many."""
    bandwidth = min(
        30 * count**-0.4, _WIDEST_MEAN_BANDWIDTH
    )  # 0.6 multiples at 20,000, which is less than a leaf needs
    return _smoother(prices, bandwidth, twice=True) @ (total[:-1] / total[-1])


def _fill_leaves(
    trees: list[Tree], leaf_sums: list[Floats], root: Floats, prices: PriceList, shrinkage: float
) -> list[Tree]:
    """Give each leaf the ``root`` curve, plus its own shrunk and smoothed difference from that."""
    smoother = _smoother(prices, _LEAF_BANDWIDTH)
    filled = []
    for tree, sums in zip(trees, leaf_sums, strict=True):
        values = root + shrunk_leaves(tree.nodes, sums, shrinkage) @ smoother.T
        filled.append(tree._replace(values=values.astype(np.float32)))
    return filled


def _average(trees: list[Tree]) -> Trees:
    return join_trees(trees, width=trees[0].values.shape[1], scale=1 / len(trees))


def _smoother(prices: PriceList, bandwidth: float, twice: bool = False) -> Floats:
    """Return the matrix that smooths a curve along the level's multiples above 0. Other prices keep their cliffs.

    ``twice`` adds back the smoothed residual (Tukey's twicing), which undoes most of the flattening.
    """
    price_count = len(prices.multiples)
    smoothed_count = len(prices.of(LEVEL)) - 1
    steps = np.arange(smoothed_count)
    kernel = np.exp(-0.5 * (np.subtract.outer(steps, steps) / bandwidth) ** 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    if twice:
        kernel = 2 * kernel - kernel @ kernel

    matrix = np.eye(2 * price_count + 1)
    for start in (1, price_count + 1):  # the gains, and then the sales
        block = slice(start, start + smoothed_count)
        matrix[block, block] = kernel
    return matrix
