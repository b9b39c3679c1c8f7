"""The running estimates that the job acts on. Each is a mean over the ledger's days, in which old days count less.

They are looked at every night. So the k-th look may be wrong with chance 0.05 / (k (k + 1)) on each side, and all looks
together with chance 0.05, whatever shares the arms had.
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from floorwise.auction.auctions import CONTROL
from floorwise.experiments.sequences import ALPHA
from floorwise.nightly.ledger import ArmDay, Day
from floorwise.policy.arms import CURRENT

_PRIOR_PRECISION = 4.0  # until shown otherwise, we suppose that bidders adjust, give or take a half


class Running(NamedTuple):
    """An estimate, its precision (one over its variance), and the days of evidence behind it."""

    mean: float
    precision: float
    looks: int

    @classmethod
    def of(cls, observed: Iterable[tuple[float, float, float]], half_life: float) -> Running:
        """Average observations, each given as its age in days, its value and its standard error."""
        age, value, error = np.array([*observed]).reshape(-1, 3).T
        weight = np.exp2(-age / half_life) / np.maximum(error, 1e-6) ** 2
        return cls(float(weight @ value / (weight.sum() or 1.0)), float(weight.sum()), len(np.unique(age)))

    @property
    def interval(self) -> tuple[float, float]:
        """The ends that hold however often they are looked at."""
        half = errors_at(self.looks) / math.sqrt(self.precision) if self.precision else math.inf
        return self.mean - half, self.mean + half


def errors_at(look: int) -> float:
    """Return how many standard errors an interval reaches at this look."""
    return float(-ndtri(ALPHA / (look * (look + 1))))


class Reaction(NamedTuple):
    """How far bidders go from ignoring floors (0) to fully adjusting (1): at least, most likely, and at most."""

    low: float
    likely: float
    high: float


def reaction_of(ledger: list[Day], today: int, half_life: float) -> Reaction:
    """Place each arm's measured lift between its two scenarios.

    Every arm, segment and past test adds to one estimate.
    """
    gaps = ((today - day.day, arm, arm.expected) for day in ledger for arm in day.arms if arm.expected)
    measured = Running.of(
        (
            # Arms of one day share a control, and nearby days share the auctions behind their scenarios.
            (age, (arm.lift - ends.ignore) / gap, math.hypot(arm.error, 2 * ends.error) / gap)
            for age, arm, ends in gaps
            if (gap := ends.adjust - ends.ignore) > 0.01
        ),
        half_life,
    )
    likely = (measured.mean * measured.precision + _PRIOR_PRECISION) / (measured.precision + _PRIOR_PRECISION)
    return Reaction(*np.clip([measured.interval[0], likely, measured.interval[1]], 0.0, 1.0).tolist())


def lift_of_floors(ledger: list[Day], since: int, today: int, half_life: float) -> Running:
    """Return the lift over the control of whichever floors were in force after the day ``since``."""
    arms = ((day.day, arm) for day in ledger for arm in day.arms if day.day > since and arm.name.startswith(CURRENT))
    return Running.of(((today - day, arm.lift, arm.error) for day, arm in arms), half_life)


def lift_between(ledger: list[Day], names: tuple[str, str], today: int, half_life: float) -> Running:
    """Return the first arm's lift less the second's, from the days on which both ran."""

    def observed(day: Day) -> Iterator[tuple[float, float, float]]:
        arms = {CONTROL: ArmDay(name=CONTROL, lift=0.0, error=0.0, own_error=0.0)} | {arm.name: arm for arm in day.arms}
        if set(names) <= arms.keys():
            ours, theirs = (arms[name] for name in names)
            yield (
                today - day.day,
                ours.lift - theirs.lift,
                math.hypot(ours.own_error, theirs.own_error) if names[1] != CONTROL else ours.error,
            )

    return Running.of((observation for day in ledger for observation in observed(day)), half_life)
