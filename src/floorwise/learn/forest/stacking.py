"""Stacking: mixing the demand model's own curves back into the corrected ones, by what predicts best out of fold::

    curve = share * the demand model's curve + (1 - share) * the corrected curve

Trees mend the formula's bias, and add noise of their own. Where bidders are as the formula has them, there is only the
noise, and the share comes near 1. The method is Breiman's (Stacked regressions, 1996).
"""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats, Singles
from floorwise.policy.forest.model import Correction


def formula_share(observed: Singles, formula: Floats, corrected: Floats, weight: Singles) -> float:
    """Return the share, from 0 to 1, whose mix is nearest to the ``observed`` curves in weighted least squares.

    Each array of curves has a row for each auction. Both predictions must be out of fold.
    """
    gap = formula - corrected
    weighted_gap = weight[:, None] * gap
    covariance = (weighted_gap * (observed - corrected)).sum(dtype=np.float64)
    variance = (weighted_gap * gap).sum(dtype=np.float64)
    return float(np.clip(covariance / variance, 0, 1)) if variance > 0 else 0.0


def with_formula(correction: Correction, share: float) -> Correction:
    """Return the correction whose curves are that mix. Both are linear in the trust and the leaves."""
    trees = correction.trees.model_copy(update={"values": correction.trees.values * np.float32(1 - share)})
    trust = 1 - (1 - share) * (1 - correction.trust)
    return correction.model_copy(update={"trust": trust, "trees": trees})
