"""Growing one tree on several targets by histograms."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.compiled import kernel
from floorwise.core.simd import add_row
from floorwise.policy.forest.trees import Tree

#: A histogram cell holds a weight and seven weighted targets: one vector register.
LANES = 8
BINS = 64
#: Columns that follow from the same features offer the same split, and only rounding tells their scores apart. So a
#: split must beat the best so far by this factor, which is well above the error of sums in single precision.
_CLEARLY_BETTER = 1 + 2e-5


def grow_tree(bins: Bytes, targets: Singles, rows: Codes, min_leaf: int, tried: int, seed: int) -> Tree:
    """Grow a tree on ``rows``, trying ``tried`` random columns at each node. Its leaves have no values yet.

    ``targets`` has ``LANES`` columns: the weight, then weighted targets. Bins past ``BINS`` count as the last.
    """
    most = 2 * (len(rows) // min_leaf) + 1
    columns = np.argsort(np.random.default_rng(seed).random((most, bins.shape[1])), axis=1)[:, :tried]
    nodes = np.empty((most, 3), np.int32)
    thresholds = np.empty(most, np.int32)
    order = np.arange(len(rows), dtype=np.int32)
    count = _grow(
        bins[rows], targets[rows], order, min_leaf, np.ascontiguousarray(columns, np.int32), nodes, thresholds
    )
    nodes = nodes[:count].copy()
    thresholds = thresholds[:count]
    sides = np.packbits(np.arange(256) > thresholds[:, None], axis=1, bitorder="little")
    return Tree(nodes, sides, np.empty((len(nodes) + 1, 0), np.float32))


@kernel
def best_split(bins: Bytes, targets: Singles, rows: Codes, columns: Codes, min_leaf: int) -> tuple[int, int]:
    """Return the column, and the last bin to go left, that lower the squared error most; or (-1, -1)."""
    cells = np.zeros((len(columns) * BINS, LANES), np.float32)
    counts = np.zeros(len(columns) * BINS, np.int32)
    for row in rows:
        i = np.uint32(row)
        for j in range(len(columns)):
            cell = np.uint32(j * BINS + min(bins[i, np.uint32(columns[j])], BINS - 1))
            counts[cell] += 1
            add_row(cells, cell, targets, i, 1.0)
    total = np.zeros(LANES)
    left = np.empty(LANES)
    whole = 0.0
    for lane in range(LANES):
        for place in range(BINS):
            total[lane] += cells[place, lane]
        whole += total[lane] * total[lane] * (lane > 0)
    best = whole / total[0] + 1e-12
    best_column = -1
    best_bin = -1
    for j in range(len(columns)):
        left[:] = 0.0
        count = 0
        for last in range(BINS - 1):
            count += counts[j * BINS + last]
            for lane in range(LANES):
                left[lane] += cells[j * BINS + last, lane]
            if (
                counts[j * BINS + last]
                and min_leaf <= count <= len(rows) - min_leaf
                and 1e-4 < left[0] / total[0] < 1 - 1e-4
            ):
                ours = theirs = 0.0
                for lane in range(1, LANES):
                    ours += left[lane] ** 2
                    theirs += (total[lane] - left[lane]) ** 2
                score = ours / left[0] + theirs / (total[0] - left[0])
                if score > best * _CLEARLY_BETTER:
                    best = score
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
    spare = np.empty(len(bins), np.int32)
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
        middle = start
        moved = 0
        for at in range(start, stop):
            row = rows[at]
            rows[middle] = spare[moved] = row
            goes_left = bins[row, column] <= last
            middle = middle + goes_left
            moved = moved + 1 - goes_left
        for at in range(moved):
            rows[middle + at] = spare[at]
        nodes[node_count, 0] = column
        thresholds[node_count] = last
        pending.append((middle, stop, node_count, 2))
        pending.append((start, middle, node_count, 1))
        node_count += 1
    return node_count


def shrunk_leaves(nodes: Codes, sums: Floats, strength: float) -> Floats:
    """Return each leaf's mean less the root's, with every step down the tree shrunk.

    ``sums`` has a row per leaf, whose last entry is the weight. A step between children of weights a and b is
    kept in the proportion n / (n + strength), for n = ab / (a + b), as is the precision of their difference.
    """
    count = len(nodes)
    width = sums.shape[1] - 1
    totals = np.concatenate((np.zeros((count, width + 1)), sums))
    children = np.where(nodes[:, 1:] < 0, count + ~nodes[:, 1:], nodes[:, 1:])
    values = np.zeros((len(totals), width))
    _step_down(children, totals, strength, values)
    return values[count:]


@kernel
def _step_down(children: Codes, totals: Floats, strength: float, values: Floats) -> None:
    width = values.shape[1]
    for node in range(len(children) - 1, -1, -1):
        for k in range(width + 1):
            totals[node, k] = totals[children[node, 0], k] + totals[children[node, 1], k]
    for node in range(len(children)):
        a = totals[children[node, 0], width]
        b = totals[children[node, 1], width]
        kept = a * b / (a * b + strength * (a + b) + 1e-300)
        for child in children[node]:
            for k in range(width):
                step = totals[child, k] / totals[child, width] - totals[node, k] / (a + b) if kept > 0 else 0.0
                values[child, k] = values[node, k] + kept * step
