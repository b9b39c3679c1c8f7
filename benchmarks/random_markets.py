"""Markets drawn at random from a wide family. A seed fixes a market's whole structure.

Seeds under 1,000 may be used for tuning. The others are for reports only.
"""

import numpy as np
from scipy.special import expit

from floorwise.simulate.demand import Demand
from floorwise.simulate.markets import named

TUNING, UNSEEN = range(12), range(1011, 1021)


class _Context:
    """Two to five categories of any size and skew, up to three numbers, the hour, and some useless columns."""

    def __init__(self, s):
        self.s, world = s, s.world
        self.sizes = [
            round(np.exp(world.uniform(np.log(3), np.log(most))))
            for most in (20_000, 300, 40, 12, 6)[: world.integers(2, 6)]
        ]
        self.codes = [s.zipf(size, world.uniform(0.5, 1.3)) for size in self.sizes]
        self.numbers = [s.rng.normal(size=len(s)) for _ in range(world.integers(0, 4))]
        self.columns = {
            f"c{at}": named(codes, "level", size)
            for at, (codes, size) in enumerate(zip(self.codes, self.sizes, strict=False))
        }
        self.columns |= {
            f"x{at}": (np.exp(each) if world.random() < 0.5 else each).round(3) for at, each in enumerate(self.numbers)
        }
        for at in range(world.integers(0, 4)):
            self.columns[f"noise{at}"] = named(s.zipf(50), "level", 50) if at % 2 else s.rng.random(len(s)).round(3)
        self.interplay = world.choice([0, 0.3, 0.7])

    def effect(self, sd):
        """Return a new function of some of the columns, with about this spread."""
        s, world = self.s, self.s.world
        parts = [s.effect(codes, size, 1) for codes, size in zip(self.codes, self.sizes, strict=False)]
        for x in self.numbers:
            shapes = (
                x,
                1.4 * np.sin(world.uniform(1, 2) * x + world.uniform(0, 6)),
                2.0 * (x > world.normal(0, 0.6)) - 1,
            )
            parts.append(world.choice([-1, 1]) * shapes[world.integers(3)])
        parts.append(0.5 * np.sin(2 * np.pi * (s.days + world.random())))
        first, second = world.choice(len(parts) - 1, 2, replace=False)
        pair = s.effect(self.codes[-1] * self.sizes[-2] + self.codes[-2], self.sizes[-1] * self.sizes[-2], 1)
        shares = np.sqrt(world.dirichlet(np.full(len(parts), 0.8)))
        total = shares @ parts + self.interplay * (pair + np.clip(parts[first] * parts[second], -3, 3)) / np.sqrt(2)
        return sd * total / np.hypot(1, self.interplay)


def random_market(seed):
    """Return a market whose level, spread and competition move with the context, and that may also have a rich buyer,
    a power-law tail, campaigns at fixed prices, and drift."""

    def market(s):
        world, context = s.world, _Context(s)
        level = context.effect(world.uniform(0.3, 1.0))
        if world.random() < 0.3:
            level += world.normal(0, 0.005) * (s.days - 14) + context.effect(0.15) * np.sin(
                s.days / world.uniform(10, 30)
            )
        spread = np.clip(world.uniform(0.2, 0.7) * np.exp(context.effect(world.uniform(0, 0.4))), 0.08, 0.95)
        crowd = np.clip(world.uniform(0.8, 3) * np.exp(context.effect(world.uniform(0, 0.5))), 0.2, 8)
        buyers = [s.buyers(world.choice(["lognormal", "uniform"], p=[0.8, 0.2]), np.exp(level), spread, crowd)]
        if world.random() < 0.4:
            keen = 0.8 * expit(world.uniform(-2.5, -1) + context.effect(1.4))
            buyers.append(
                s.buyers("lognormal", world.uniform(2, 4) * np.exp(level + context.effect(0.15)), 0.25, keen, seats=1)
            )
        if world.random() < 0.3:
            buyers.append(s.buyers("lomax", 1.5 * np.exp(level), world.uniform(0.25, 0.45), world.uniform(0.1, 0.5)))
        for _ in range(world.choice([0, 0, 1, 3, 6])):
            price = round(world.lognormal(0.5, 0.6), 2)
            buyers.append(
                s.buyers("fixed", price, 0.0, 0.85 * expit(-1.3 - np.log(price) + context.effect(1.5)), seats=1)
            )
        return context.columns, Demand(buyers)

    market.__name__ = f"market {seed}"
    return market
