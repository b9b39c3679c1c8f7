"""How far a winner must bid above its nearest rival."""

from __future__ import annotations

from typing import Annotated, NamedTuple

import numpy as np
from pydantic import AfterValidator, Field

from floorwise.core.arrays import Floats


class IncrementSchedule(NamedTuple):
    """From the price ``starts[k]`` up, the step is ``amounts[k]`` plus ``shares[k]`` of the price."""

    starts: Floats
    amounts: Floats
    shares: Floats


def read_increments(rule: float | str) -> IncrementSchedule:
    """Read an amount, a percentage such as ``5%``, or a ladder such as ``0:1,100:5``.

    That ladder means a step of 1 from a price of 0, and of 5 from 100.
    """
    text = str(rule).strip()
    try:
        starts, steps = _read_bands(text.rstrip("%"))
    except ValueError:
        raise ValueError("write an amount, a percentage like 5%, or a rising ladder like 0:1,100:5") from None
    zeros = np.zeros(len(steps))
    if text.endswith("%"):
        return IncrementSchedule(starts, amounts=zeros, shares=steps / 100)
    return IncrementSchedule(starts, amounts=steps, shares=zeros)


def _read_bands(text: str) -> tuple[Floats, Floats]:
    """Read ``start:step,start:step``, or a lone step that holds from 0. Raise ValueError for anything else."""
    if ":" not in text:
        text = f"0:{text}"
    table = np.array([band.split(":") for band in text.split(",")], float)
    starts, steps = np.ascontiguousarray(table.T)
    if not (np.isfinite(table).all() and (table >= 0).all() and (np.diff(starts) > 0).all()):
        raise ValueError(text)
    return starts, steps


def increments(rule: float | str, prices: Floats) -> Floats:
    """Return the step at each price. Under the first band, it is that band's."""
    schedule = read_increments(rule)
    band = np.maximum(np.searchsorted(schedule.starts, prices, "right") - 1, 0)
    return schedule.amounts[band] + schedule.shares[band] * prices


def _checked(rule: float | str) -> float | str:
    """Refuse a rule that cannot be read, and return a plain amount as a number."""
    read_increments(rule)
    return rule if isinstance(rule, str) and ("%" in rule or ":" in rule) else float(rule)


Increment = Annotated[
    float | str,
    AfterValidator(_checked),
    Field(description="What a winner pays above the next bid: 0.01, 5%, or a ladder such as 0:1,100:5."),
]
