"""One regression tree with several targets: growing it by histograms, and shrinking its leaves."""

from __future__ import annotations

import numpy as np

from floorwise.core.allocation import empty, zeros
from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.policy.forest.trees import BIN_VALUES, Tree

#: A histogram cell holds a weight and seven weighted targets: one vector register.
LANES = 8
#: The bins of a column that a split can tell apart.
BINS = 64
#: Columns that follow from the same features offer the same split, and only rounding tells their scores apart. So a
#: split must beat the best so far by this factor, which is well above the error of sums in single precision.
_CLEARLY_BETTER = 1 + 2e-5
_LEAST_GAIN = 1e-12  # so that a node whose targets are all 0 is not split
_LEAST_WEIGHT_SHARE = 1e-4  # on either side of a split. A smaller one is lost in the rounding of the histogram
_LEFT, _RIGHT = 1, 2  # where a node keeps its children, after its column


def grow_tree(bins: Bytes, targets: Singles, rows: Codes, min_leaf: int, tried: int, seed: int) -> Tree:
    """Grow a tree on ``rows``, trying ``tried`` random columns at each node. Its leaves have no values yet.

    ``targets`` has ``LANES`` columns: the weight, then weighted targets. Bins past ``BINS`` count as the last.
    """
    most_nodes = 2 * (len(rows) // min_leaf) + 1  # leaves included
    shuffled = np.argsort(np.random.default_rng(seed).random((most_nodes, bins.shape[1])), axis=1)
    columns = np.ascontiguousarray(shuffled[:, :tried], np.int32)

    nodes = np.empty((most_nodes, 3), np.int32)
    thresholds = np.empty(most_nodes, np.int32)
    order = np.arange(len(rows), dtype=np.int32)
    count = _grow(bins[rows], targets[rows], order, min_leaf, columns, nodes, thresholds)

    goes_right = np.arange(BIN_VALUES) > thresholds[:count, None]
    sides = np.packbits(goes_right, axis=1, bitorder="little")
    return Tree(nodes[:count].copy(), sides, values=np.empty((count + 1, 0), np.float32))


@kernel
def best_split(bins: Bytes, targets: Singles, rows: Codes, columns: Codes, min_leaf: int) -> tuple[int, int]:
    """Return the column, and the last bin to go left, that lower the squared error most; or (-1, -1).

    The error falls as the score rises, which is the sum over both sides and all targets of (sum of w y)² / (sum of w).
    """
    # One histogram for each column. Unsigned indices spare numba its check for negative ones.
    cells = zeros((len(columns) * BINS, LANES), np.float32)
    counts = zeros(len(columns) * BINS, np.int32)
    for row in rows:
        i = np.uint32(row)
        for j in range(len(columns)):
            cell = np.uint32(j * BINS + min(bins[i, np.uint32(columns[j])], BINS - 1))
            counts[cell] += 1
            add_row(cells, cell, targets, i, 1.0)

    # Any column's histogram adds up to the node's totals.
    total = zeros(LANES, np.float64)
    for lane in range(LANES):
        for place in range(BINS):
            total[lane] += cells[place, lane]
    unsplit_squares = 0.0
    for lane in range(1, LANES):
        unsplit_squares += total[lane] * total[lane]

    best_score = unsplit_squares / total[0] + _LEAST_GAIN
    best_column = -1
    best_bin = -1
    left = empty(LANES, np.float64)
    for j in range(len(columns)):
        for lane in range(LANES):
            left[lane] = 0.0
        left_count = 0
        for last in range(BINS - 1):
            place = j * BINS + last
            left_count += counts[place]
            for lane in range(LANES):
                left[lane] += cells[place, lane]
            if not counts[place] or not min_leaf <= left_count <= len(rows) - min_leaf:
                continue
            if not _LEAST_WEIGHT_SHARE < left[0] / total[0] < 1 - _LEAST_WEIGHT_SHARE:
                continue

            left_squares = 0.0
            right_squares = 0.0
            for lane in range(1, LANES):
                left_squares += left[lane] ** 2
                right_squares += (total[lane] - left[lane]) ** 2
            score = left_squares / left[0] + right_squares / (total[0] - left[0])
            if score > best_score * _CLEARLY_BETTER:
                best_score = score
                best_column = columns[j]
                best_bin = last
    return best_column, best_bin


@kernel
def _grow(
    bins: Bytes, targets: Singles, rows: Codes, min_leaf: int, columns: Codes, nodes: Codes, thresholds: Codes
) -> int:
    """Split depth first, and return the number of nodes.

    Each pending entry is a range of ``rows``, its parent, and which child it is.
    """
    right_rows = empty(len(bins), np.int32)
    pending = [(0, len(rows), -1, 0)]
    node_count = leaf_count = 0
    while pending:
        start, stop, parent, side = pending.pop()
        column = last = -1
        if stop - start >= 2 * min_leaf:
            column, last = best_split(bins, targets, rows[start:stop], columns[node_count + leaf_count], min_leaf)
        if parent >= 0:
            nodes[parent, side] = ~leaf_count if column < 0 else node_count
        if column < 0:
            leaf_count += 1
            continue

        # A stable partition with no branch: each row is written to both sides, and only its own side moves on.
        middle = start
        right_count = 0
        for at in range(start, stop):
            row = rows[at]
            rows[middle] = right_rows[right_count] = row
            goes_left = bins[row, column] <= last
            middle = middle + goes_left
            right_count = right_count + 1 - goes_left
        for at in range(right_count):
            rows[middle + at] = right_rows[at]

        nodes[node_count, 0] = column
        thresholds[node_count] = last
        pending.append((middle, stop, node_count, _RIGHT))
        pending.append((start, middle, node_count, _LEFT))
        node_count += 1
    return node_count


def shrunk_leaves(nodes: Codes, sums: Floats, shrinkage: float) -> Floats:
    """Return each leaf's mean less the root's, with every step down the tree shrunk.

    ``sums`` has a row per leaf, whose last entry is the weight. A step between children of weights a and b is
    kept in the proportion n / (n + shrinkage), for n = ab / (a + b), as is the precision of their difference.
    """
    count = len(nodes)
    width = sums.shape[1] - 1

    # Nodes and leaves share one numbering here, with the leaves last.
    totals = np.concatenate((np.zeros((count, width + 1)), sums))
    children = np.where(nodes[:, 1:] < 0, count + ~nodes[:, 1:], nodes[:, 1:])
    values = np.zeros((len(totals), width))
    _step_down(children, totals, shrinkage, values)
    return values[count:]


@kernel
def _step_down(children: Codes, totals: Floats, shrinkage: float, values: Floats) -> None:
    """Sum ``totals`` up the tree, and then fill ``values`` down it. A child always comes after its parent."""
    width = values.shape[1]
    for node in range(len(children) - 1, -1, -1):
        for k in range(width + 1):
            totals[node, k] = totals[children[node, 0], k] + totals[children[node, 1], k]

    for node in range(len(children)):
        left_weight = totals[children[node, 0], width]
        right_weight = totals[children[node, 1], width]
        weight = left_weight + right_weight
        product = left_weight * right_weight
        kept = product / (product + shrinkage * weight + 1e-300)  # 0 if either child is empty
        for child in children[node]:
            for k in range(width):
                step = 0.0
                if kept > 0:
                    step = totals[child, k] / totals[child, width] - totals[node, k] / weight
                values[child, k] = values[node, k] + kept * step
