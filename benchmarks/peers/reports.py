"""Two ways to set floors from daily totals, one cell at a time. Each sees a first week with no floors."""

import numpy as np
import pandas as pd

from floorwise.core.arrays import Floats


def _per_request(report: pd.DataFrame, column: str) -> Floats:
    return (report[column] / report.requests.clip(lower=1)).to_numpy()


class Thompson:
    """A bandit for each cell, over seven multiples of its revenue with no floor.

    Each day's common level is taken out.
    """

    def __init__(self, week: list[pd.DataFrame], highest: float, noise: float) -> None:
        self.plain = 1000 * np.mean([_per_request(day, "revenue") for day in week], axis=0) + 1e-9
        self.multiples = np.linspace(0, highest, 7)
        self.noise = noise
        self.counts = np.ones((len(self.plain), 7)) * (noise / 0.15) ** 2
        self.counts[:, 0] = len(week)
        self.sums = self.counts * np.where(self.multiples > 0, 1.1, 1.0)
        self.level = 1.0
        self.rng = np.random.default_rng(0)

    def floors(self) -> Floats:
        """Draw tomorrow's floors."""
        self.arms = self.rng.normal(self.sums / self.counts, self.noise / np.sqrt(self.counts)).argmax(axis=1)
        return self.level * self.plain * self.multiples[self.arms]

    def learn(self, report: pd.DataFrame) -> None:
        """Take in a day."""
        at = np.arange(len(self.plain)), self.arms
        earned = 1000 * _per_request(report, "revenue") / self.plain
        self.level = float(np.median(earned / (self.sums / self.counts)[at]))
        self.counts[at] += 1
        self.sums[at] += earned / self.level


class Steering:
    """Raise a floor while its fill is above a target, as a share of the fill with no floor. Otherwise lower it."""

    def __init__(self, week: list[pd.DataFrame], target: float, speed: float) -> None:
        fill = np.mean([_per_request(day, "impressions") for day in week], axis=0)
        self.now = 1000 * np.mean([_per_request(day, "revenue") for day in week], axis=0) / fill
        self.wanted = target * fill
        self.speed = speed

    def floors(self) -> Floats:
        """Return tomorrow's floors."""
        return self.now

    def learn(self, report: pd.DataFrame) -> None:
        """Take in a day."""
        gap = _per_request(report, "impressions") / self.wanted - 1
        self.now = self.now * np.exp(np.clip(self.speed * gap, -0.2, 0.2))
