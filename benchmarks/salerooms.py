"""Simulated salerooms, which share no code with floorwise's model of bidders, and in part not its laws either."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd

DEPARTMENTS = np.array(["ceramics", "furniture", "jewellery", "pictures"])
MULTIPLES = np.geomspace(0.2, 3, 100)
_SEATS = 16
_STEPS = np.outer(10 ** np.arange(7), [*range(10, 20), *range(20, 50, 2), *range(50, 100, 5)]).ravel() / 10


def _on_steps(prices):
    return np.append(0.0, _STEPS)[np.searchsorted(_STEPS, prices * (1 + 1e-9), "right")]


@dataclass(frozen=True)
class Lots:
    """Lots with the three highest values of each, which are 0 where there is no such bidder."""

    department: np.ndarray
    estimate: np.ndarray
    values: np.ndarray
    has_steps: bool = False

    @property
    def catalogue(self):
        return pd.DataFrame({"department": DEPARTMENTS[self.department], "estimate": self.estimate})

    @cached_property
    def _bid_up_to(self):
        """Each lot's price with no reserve. In every other lot, it is the winner's turn when the runner-up stops."""
        top, second = self.values[:, :2].T
        if not self.has_steps:
            return second
        last = _on_steps(second)
        raised = _STEPS[np.searchsorted(_STEPS, last, "right")]
        return np.where((np.arange(len(top)) % 2 == 0) & (raised <= top) & (last > 0), raised, last)

    def _opening(self, reserves):
        return _on_steps(reserves) if self.has_steps else reserves

    def _sold_from(self, opening):
        return np.where(self.values[:, 0] >= opening, np.maximum(self._bid_up_to, opening), 0.0)

    def hammer(self, reserves):
        """Return each lot's price under these reserves, or 0."""
        return self._sold_from(self._opening(reserves))

    def results(self, reserves):
        """Return the table that the house would keep, with a sale every week."""
        sale = np.arange(len(reserves)) * 80 // len(reserves)
        date = pd.Timestamp("2025-01-06") + pd.to_timedelta(7 * sale, "D")
        return self.catalogue.assign(date=date, opening=self._opening(reserves), hammer=self.hammer(reserves))

    def best_multiples(self):
        """Return each department's best multiple of the estimate."""
        estimates, which = np.unique(self.estimate, return_inverse=True)
        openings = (self._opening(multiple * estimates)[which] for multiple in MULTIPLES)
        totals = [np.bincount(self.department, self._sold_from(opening)) for opening in openings]
        return MULTIPLES[np.argmax(totals, axis=0)]


@dataclass(frozen=True)
class Saleroom:
    """Four departments, each with its own number of bidders, and its own level and spread of values.

    ``shock`` is the sd of a factor on all of a lot's values that the log does not show. The ``law`` of values is
    lognormal, gamma, or that of dealers and collectors, who value a lot differently. With gamma values, the shock
    is skewed too.
    """

    seed: int
    shock: float
    is_fixed: bool
    law: str = "lognormal"
    has_steps: bool = False

    def lots(self, count, draw):
        world = np.random.default_rng([self.seed, 0])
        worth, spread, crowd = world.normal(0, 0.2, 4), world.uniform(0.3, 0.6, 4), world.uniform(1.2, 4, 4)
        rng = np.random.default_rng([self.seed, draw])
        department = rng.integers(0, 4, count)
        estimate = rng.lognormal(6, 0.7, count).round()
        values = self._tastes(rng, spread[department, None] * np.ones(_SEATS))
        hidden = (rng.gamma(4, size=count) - 4) / 2 if self.law == "gamma" else rng.normal(size=count)
        values *= (estimate * np.exp(worth[department] + self.shock * hidden))[:, None]
        bidders = np.ceil(crowd)[department] if self.is_fixed else rng.poisson(crowd[department])
        values *= np.arange(_SEATS) < bidders[:, None]
        return Lots(department, estimate, -np.sort(-values, axis=1)[:, :3], self.has_steps)

    def _tastes(self, rng, spread):
        if self.law == "gamma":
            return rng.gamma(spread**-2, spread**2)
        if self.law == "two kinds":
            is_collector = rng.random(spread.shape) < 0.35
            return rng.lognormal(1.5 * spread * (is_collector - 0.35), 0.7 * spread)
        return rng.lognormal(0, spread)
