"""The forest: trees that split on revenue curves, and keep revenue and sell-rate curves in their leaves."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.bidders.level.additive import FOLDS
from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.threads import in_threads
from floorwise.learn.forest.grid import Grid
from floorwise.learn.forest.trees import LANES, grow_tree, shrunk_leaves
from floorwise.policy.forest.kernels import leaves_of
from floorwise.policy.forest.prices import LEVEL
from floorwise.policy.forest.trees import Tree, Trees, join_trees

_STRENGTHS = (10.0, 30.0, 100.0, 300.0, 1000.0, 3000.0, 10_000.0, 100_000.0)  # of shrinkage, in auctions
_MOST_ROWS = 300_000  # to grow one tree on; its leaves are filled from all
_FOR_CHOICES = 100_000  # auctions, which are plenty to choose the directions and the shrinkage
_ROW_SHARE = 0.4  # for each tree: half of the folds that it may see, so that the other half steadies its leaves
_COLUMN_SHARE = 0.4  # tried at each node, so that the trees differ and their mean is smooth
_LEAF_BLUR = 1.5  # multiples over which a leaf's noisy curve is smoothed
_GROUP_BLUR = 2.0  # the same for the groups that show how curves differ, where only the broad shape counts
_NEAR_THE_PEAK = 0.3  # a price that gains this much less than the best is no rival to it
_LIFT_IGNORED = 0.8  # of a rise of the whole curve. It moves no price, but often goes with a change that does


class _Size(NamedTuple):
    trees: int
    rows: int
    min_leaf: int

    @classmethod
    def of(cls, count: int, has_guess: bool) -> _Size:
        """More trees earn nothing. A guess leaves less to learn, so half as many do, with larger leaves."""
        trees = 20 if count > 50_000 else 30
        rows = min(int(count * _ROW_SHARE) + 1, _MOST_ROWS)
        if has_guess:
            return cls(trees // 2, rows, max(int(1.5 * rows**0.5), 10))
        return cls(trees, rows, max(int(0.6 * rows**0.5), 10))


class Grown(NamedTuple):
    """The forest; for each fold, the trees that never saw it; and the trees one by one, with their shrinkage."""

    forest: Trees
    unseen: list[Trees]
    trees: list[Tree]
    strength: float


def leaf_totals(trees: list[Tree], bins: Bytes, grid: Grid) -> Floats:
    """Return the sums of these auctions in each leaf, tree after tree."""
    groupings = [(leaves_of(bins, tree.root, tree.nodes, tree.sides)[:, 0], len(tree.values)) for tree in trees]
    return np.vstack(grid.left_over(groupings))


def refilled(grown: Grown, grid: Grid, totals: Floats, count: float) -> Trees:
    """Return the forest with its leaves filled from the ``leaf_totals`` of that many auctions."""
    sums = np.split(totals, np.cumsum([len(tree.values) for tree in grown.trees])[:-1])
    overall = sums[0].sum(axis=0)
    return _average(_filled(grown.trees, sums, grid, overall[:-1] / overall[-1], count, grown.strength))


def _filled(
    trees: list[Tree], sums: list[Floats], grid: Grid, mean: Floats, count: float, strength: float
) -> list[Tree]:
    wide = _smoother(grid, _LEAF_BLUR)
    mean_blur = min(30 * count**-0.4, 3.0)  # the mean of all auctions needs less: 0.6 multiples at 20,000
    base = _smoother(grid, mean_blur, linear=True) @ mean
    return [
        tree._replace(values=(base + shrunk_leaves(tree.nodes, own, strength) @ wide.T).astype(np.float32))
        for tree, own in zip(trees, sums, strict=True)
    ]


def _average(trees: list[Tree]) -> Trees:
    return join_trees(trees, trees[0].values.shape[1], 1 / len(trees))


def grow_forest(bins: Bytes, grid: Grid, directions: Floats, fold: Codes, seed: int) -> Grown:
    """Grow the trees, each on a sample of all folds but one."""
    count = len(bins)
    targets = np.column_stack([np.ones(count, np.float32), grid.projected(directions)])
    targets[:, 1:] -= np.average(targets[:, 1:], 0, grid.weight.astype(np.float64)).astype(np.float32)
    targets *= grid.weight[:, None]

    tree_count, size, min_leaf = _Size.of(count, grid.guess is not None)
    inside = [np.flatnonzero(fold != index).astype(np.int32) for index in range(FOLDS)]
    outside = [np.flatnonzero(fold == index)[:: 1 + count // _FOR_CHOICES] for index in range(FOLDS)]

    def grow(index: int) -> tuple[Tree, Codes, Codes]:
        rows = inside[index % FOLDS]
        chosen = rows[np.random.default_rng([seed, index]).random(len(rows)) * len(rows) < size]
        tree = grow_tree(bins, targets, chosen, min_leaf, max(int(bins.shape[1] * _COLUMN_SHARE), 1), seed + index)
        leaf = leaves_of(bins, tree.root, tree.nodes, tree.sides)[:, 0]
        return tree, np.where(fold == index % FOLDS, np.int32(-1), leaf), leaf[outside[index % FOLDS]]

    bare = in_threads(grow, range(tree_count))
    (overall,), *sums = grid.left_over([(0 * fold, 1), *((leaf, len(tree.values)) for tree, leaf, _ in bare)])
    grown = [(tree, own, held) for (tree, _, held), own in zip(bare, sums, strict=True)]
    mean = overall[:-1] / overall[-1]
    strength = _best_strength(grown, directions, [targets[rows] for rows in outside])
    trees = _filled([tree for tree, _, _ in grown], [sums for _, sums, _ in grown], grid, mean, count, strength)
    return Grown(_average(trees), [_average(trees[index::FOLDS]) for index in range(FOLDS)], trees, strength)


def informative_directions(bins: Bytes, grid: Grid) -> Floats:
    """Return the few ways in which gain curves differ between contexts, where that could move the best price.

    Trees that split on these see nearly all of the curves' signal, and little of their noise.
    """
    prices = len(grid.prices.multiples)
    rows = np.arange(0, len(bins), 1 + len(bins) // _FOR_CHOICES, dtype=np.int32)
    sample = bins[rows]
    sums = np.vstack([grid.sums(rows, np.minimum(column >> 3, 7).astype(np.int32), 8) for column in sample.T])
    sums = sums[sums[:, -1] > 0]
    mean = sums[:, :-1].sum(axis=0) / sums[:, -1].sum()
    smoother = _smoother(grid, _GROUP_BLUR)[:prices, :prices]
    curves = sums[:, :prices] / sums[:, -1:] @ smoother.T
    mass = sums[:, -1]
    near_peak = curves >= curves.max(axis=1, keepdims=True) - _NEAR_THE_PEAK * np.abs(curves.max(axis=1, keepdims=True))
    relevance = (mass @ near_peak / mass.sum()) ** 0.25 + 0.02
    focus = relevance[:, None] * (np.eye(prices) - _LIFT_IGNORED * relevance**2 / (relevance**2).sum())
    spread = np.sqrt(mass)[:, None] * (curves - smoother @ mean[:prices]) @ focus.T
    axes = np.linalg.svd(spread, full_matrices=False)[2]
    kept = axes[: LANES - 1].T
    return np.pad(smoother.T @ focus.T @ kept, ((0, 0), (0, LANES - 1 - kept.shape[1])))


def _best_strength(grown: list[tuple[Tree, Floats, Codes]], directions: Floats, held: list[Singles]) -> float:
    """Return the shrinkage under which the trees best predict the curves of auctions that they did not see."""
    projected = [np.column_stack([sums[:, : len(directions)] @ directions, sums[:, -1]]) for _, sums, _ in grown]

    def error(strength: float) -> float:
        total = 0.0
        for index, seen in enumerate(held):
            guesses = [
                shrunk_leaves(tree.nodes, sums, strength).astype(np.float32)[leaf]
                for (tree, _, leaf), sums in zip(grown[index::FOLDS], projected[index::FOLDS], strict=True)
            ]
            guess = np.mean(guesses, axis=0)
            total += float((guess * (seen[:, :1] * guess - 2 * seen[:, 1:])).sum(dtype=np.float64))
        return total

    return _STRENGTHS[int(np.argmin(in_threads(error, _STRENGTHS)))]


def _smoother(grid: Grid, width: float, linear: bool = False) -> Floats:
    """Return the matrix that smooths curves along the level's multiples. Fixed prices keep their cliffs."""
    prices = len(grid.prices.multiples)
    count = len(grid.prices.of(LEVEL)) - 1
    steps = np.arange(count)
    kernel = np.exp(-0.5 * (np.subtract.outer(steps, steps) / width) ** 2)
    kernel /= kernel.sum(axis=1, keepdims=True)
    if linear:
        kernel = 2 * kernel - kernel @ kernel  # smoothing the remainder again undoes most of the flattening
    matrix = np.eye(2 * prices + 1)
    for start in (1, prices + 1):
        matrix[start : start + count, start : start + count] = kernel
    return matrix
