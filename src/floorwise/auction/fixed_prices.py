"""Prices that buyers bid again and again, exactly, as campaigns with a fixed price do."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats


def fixed_prices(values: Floats, most: int) -> tuple[Floats, float]:
    """Return the exact values that recur far more than their neighbours do, and the share of all that they hold."""
    values = values[values > 0]
    distinct, counts = np.unique(values[:: 1 + len(values) // 200_000], return_counts=True)
    if not len(distinct):
        return distinct, 0.0
    common = np.flatnonzero(counts >= max(8, 0.002 * counts.sum()))
    if len(distinct) > most:  # prices in whole cents recur too, but so do those beside them
        windows = ((at, slice(max(at - 5, 0), at + 6)) for at in common)
        # A far neighbour is another fixed price, with only prices that nobody bids in between.
        around = [np.median(np.where(np.abs(distinct[w] / distinct[at] - 1) < 0.15, counts[w], 0)) for at, w in windows]
        common = common[counts[common] > 4 * np.array(around)]
    kept = np.sort(common[np.argsort(-(counts * distinct)[common], kind="stable")[:most]])
    return distinct[kept], float(counts[kept].sum() / counts.sum())
