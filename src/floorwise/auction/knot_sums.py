"""The compiled loop of ``KnottedCurves``. It lies apart so that the command line can start without numba."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats, Ints
from floorwise.core.compiled import kernel


@kernel
def sum_knots(starts: Ints, at: Floats, level: Floats, slope: Floats, reserves: Floats) -> Floats:
    """Add up the knots that each auction's reserve does not pass. An empty ``slope`` is 0."""
    total = np.zeros(len(reserves))
    for i in range(len(reserves)):
        for j in range(starts[i], starts[i + 1]):
            total[i] += (level[j] + (slope[j] * reserves[i] if len(slope) else 0.0)) * (reserves[i] <= at[j])
    return total
