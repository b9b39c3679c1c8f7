"""The shares of traffic that Prebid can give to the arms of a test."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from floorwise.core.arrays import Floats


def whole_percents(shares: Sequence[float]) -> tuple[list[int], int]:
    """Return group weights of at least 1 that sum to 100, and a skip rate, as near to the shares as can be."""
    total = sum(shares)
    weights = np.maximum(np.rint(100 * np.array(shares) / total) if total else np.ones(len(shares)), 1).astype(int)
    weights[weights.argmax()] += 100 - weights.sum()
    return np.maximum(weights, 1).tolist(), round(100 * (1 - total))


def draws(shares: Sequence[float]) -> Floats:
    """Return the groups' real shares and then the control's: one row for a fair draw, and one for Prebid Server Go.

    Go skips with chance (s + 1) / 101, and gives the lightest group one more than its weight.
    """
    weights, skip = whole_percents(shares)
    tilted = np.array(weights)
    skipped = (skip + 1) / 101 * (skip > 0)
    tilted[tilted.argmin()] += 1
    fair = np.append(np.array(weights) / sum(weights) * (1 - skip / 100), skip / 100)
    return np.array([fair, np.append(tilted / tilted.sum() * (1 - skipped), skipped)])
