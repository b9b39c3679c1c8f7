"""The three choices between revenue and sales that a fit offers."""

from __future__ import annotations

from dataclasses import dataclass
from typing import Literal, get_args

ChoiceName = Literal["careful", "balanced", "most"]
CHOICES: tuple[ChoiceName, ...] = get_args(ChoiceName)


@dataclass(frozen=True)
class Choice:
    """How one of a fit's three sets of floors did, in the scenario that floors were learned from.

    Attributes
    ----------
    name : {"careful", "balanced", "most"}
        ``most`` earns most. ``balanced`` sells as much as it can while it keeps about 95% of that gain. ``careful``
        sells as much as today's floors if it can still gain, and otherwise keeps about two thirds of the gain.
    is_chosen : bool
        Whether these are the floors that were judged and saved.
    """

    name: ChoiceName
    lift: float | None
    lift_interval: tuple[float, float] | None
    sell_rate: float | None
    monthly_gain: float | None
    is_chosen: bool
