"""Runs of unequal length, laid end to end. Run i covers the positions from ``starts[i]`` up to ``starts[i + 1]``."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Ints
from floorwise.core.columns import Rows


def starts_of(counts: np.ndarray) -> Ints:
    """Return where runs of these lengths start, and then where the last one ends."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """Return the run that each position belongs to."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def take_runs(starts: Ints, rows: Rows) -> tuple[Ints, Ints]:
    """Return the positions of the chosen runs, in the order chosen, and the starts that they then have."""
    first = starts[:-1][rows]
    counts = starts[1:][rows] - first
    taken = starts_of(counts)
    positions = np.repeat(first - taken[:-1], counts)
    positions += np.arange(len(positions))
    return positions, taken
