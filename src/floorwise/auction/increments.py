"""How far a winner must bid above its nearest rival."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from floorwise.core.arrays import Floats


class Ladder(NamedTuple):
    """From the price ``starts[k]`` up, the step is ``amounts[k]`` plus ``shares[k]`` of the price."""

    starts: Floats
    amounts: Floats
    shares: Floats


def ladder_of(rule: float | str) -> Ladder:
    """Read an amount, a percentage such as ``5%``, or a ladder such as ``0:1,100:5``.

    That ladder means a step of 1 from a price of 0, and of 5 from 100.
    """
    text = str(rule).strip()
    rungs = (text if ":" in text else f"0:{text}").rstrip("%").split(",")
    try:
        table = np.array([rung.split(":") for rung in rungs], float)
        starts, steps = np.ascontiguousarray(table.T)
        if not (np.isfinite(table).all() and (table >= 0).all() and (np.diff(starts) > 0).all()):
            raise ValueError
    except ValueError:
        raise ValueError("write an amount, a percentage like 5%, or a rising ladder like 0:1,100:5") from None
    nothing = np.zeros(len(steps))
    return Ladder(starts, nothing, steps / 100) if text.endswith("%") else Ladder(starts, steps, nothing)


def increments(rule: float | str, prices: Floats) -> Floats:
    """Return the step at each price."""
    ladder = ladder_of(rule)
    rung = np.maximum(np.searchsorted(ladder.starts, prices, "right") - 1, 0)
    return ladder.amounts[rung] + ladder.shares[rung] * prices


def _checked(rule: float | str) -> float | str:
    ladder_of(rule)
    return rule if isinstance(rule, str) and ("%" in rule or ":" in rule) else float(rule)


Increment = Annotated[
    float | str,
    AfterValidator(_checked),
    Field(description="What a winner pays above the next bid: 0.01, 5%, or a ladder such as 0:1,100:5."),
]
