"""The running estimates that the job acts on. Each is a mean over the ledger's days, in which old days count less.

They are looked at every night, so their intervals are those of ``z_at_look``, which hold at all looks together.
"""

from __future__ import annotations

import math
from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.experiments.sequences import z_at_look
from floorwise.nightly.ledger import Day
from floorwise.policy.arms import CURRENT

_LEAST_ERROR = 1e-6  # keeps a weight finite
_LEAST_GAP = 0.01  # between an arm's two scenarios. Any closer, and its lift says nothing of the reaction
_PRIOR_PRECISION = 4.0  # until shown otherwise, we suppose that bidders adjust, give or take a half


class RunningMean(NamedTuple):
    """An estimate, its precision (one over its variance), and the days of evidence behind it."""

    mean: float
    precision: float
    looks: int

    @classmethod
    def of(cls, observed: Iterable[tuple[float, float, float]], half_life: float) -> RunningMean:
        """Average observations, each given as its age in days, its value and its standard error."""
        age, value, error = np.array([*observed]).reshape(-1, 3).T
        weight = np.exp2(-age / half_life) / np.maximum(error, _LEAST_ERROR) ** 2
        return cls(float(weight @ value / (weight.sum() or 1.0)), float(weight.sum()), len(np.unique(age)))

    @property
    def interval(self) -> tuple[float, float]:
        """The ends that hold however often they are looked at."""
        half = z_at_look(self.looks) / math.sqrt(self.precision) if self.precision else math.inf
        return self.mean - half, self.mean + half


class Reaction(NamedTuple):
    """How far bidders go from ignoring floors (0) to fully adjusting (1): at least, most likely, and at most."""

    low: float
    likely: float
    high: float

    @property
    def is_measured(self) -> bool:
        """Whether the ledger has narrowed it down at all."""
        return self.high - self.low < 1


def reaction_of(ledger: list[Day], today: int, half_life: float) -> Reaction:
    """Place each arm's measured lift between its two scenarios. Every arm and past test adds to one estimate."""
    observations = []
    for day in ledger:
        for arm in day.arms:
            expected = arm.expected
            if expected is None or expected.adjust - expected.ignore <= _LEAST_GAP:
                continue
            gap = expected.adjust - expected.ignore
            # The scenarios' error counts double, since the arms of a day and of nearby days share their auctions.
            error = math.hypot(arm.error, 2 * expected.error)
            observations.append((today - day.day, (arm.lift - expected.ignore) / gap, error / gap))

    measured = RunningMean.of(observations, half_life)
    low, high = measured.interval
    likely = (measured.mean * measured.precision + _PRIOR_PRECISION) / (measured.precision + _PRIOR_PRECISION)
    return Reaction(*np.clip([low, likely, high], 0.0, 1.0).tolist())


def lift_of_floors(ledger: list[Day], since: int, today: int, half_life: float) -> RunningMean:
    """Return the lift over the control of whichever floors were in force after the day ``since``."""
    observations = [
        (today - day.day, arm.lift, arm.error)
        for day in ledger
        for arm in day.arms
        if day.day > since and arm.name.startswith(CURRENT)
    ]
    return RunningMean.of(observations, half_life)


def lift_between(ledger: list[Day], names: tuple[str, str], today: int, half_life: float) -> RunningMean:
    """Return the first arm's lift less the second's, from the days on which both ran. The second may be the control."""
    name, base = names
    observations = []
    for day in ledger:
        arms = {arm.name: arm for arm in day.arms}
        if name not in arms:
            continue
        ours = arms[name]
        if base == CONTROL:
            observations.append((today - day.day, ours.lift, ours.error))
        elif base in arms:  # the control's error is in both lifts, and cancels
            theirs = arms[base]
            error = math.hypot(ours.own_error, theirs.own_error)
            observations.append((today - day.day, ours.lift - theirs.lift, error))
    return RunningMean.of(observations, half_life)
