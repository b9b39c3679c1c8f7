"""How far a winner must bid above its nearest rival."""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats


def increments(rule: float | str, prices: Floats) -> Floats:
    """Return the step at each price.

    The rule is an amount, a percentage such as ``5%``, or a ladder such as ``0:1,100:5``, which means a step of 1 from
    a price of 0, and of 5 from 100.
    """
    text = str(rule).strip()
    try:
        rungs = np.array(
            [each.split(":") for each in (text if ":" in text else f"0:{text}").rstrip("%").split(",")], float
        )
        starts, steps = rungs.T
        if not (np.isfinite(rungs).all() and (rungs >= 0).all() and (np.diff(starts) > 0).all()):
            raise ValueError
    except ValueError:
        raise ValueError("write an amount, a percentage like 5%, or a rising ladder like 0:1,100:5") from None
    found = steps[np.maximum(np.searchsorted(starts, prices, "right") - 1, 0)]
    return found * prices / 100 if text.endswith("%") else found
