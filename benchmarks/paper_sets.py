"""Reconstructions of the synthetic sets of Mohri and Muñoz Medina (2014) and of Huchette et al. (2020)."""

from collections.abc import Callable
from functools import partial

import numpy as np

from floorwise.core.arrays import Floats

Draw = Callable[[np.random.Generator, int], tuple[Floats, Floats]]


def _ordered(first: Floats, second: Floats) -> Floats:
    return np.maximum(np.column_stack([np.maximum(first, second), np.minimum(first, second)]), 0.0)


def absolute_sum(rng: np.random.Generator, count: int, noise: float) -> tuple[Floats, Floats]:
    """Bids |s| and |s / 2| plus noise, where s sums 20 normal features and a constant."""
    x = rng.normal(size=(count, 20))
    size = np.abs(x.sum(axis=1) + 1)
    return x, _ordered(size + rng.normal(0, noise, count), size / 2 + rng.normal(0, noise, count))


def lognormal(rng: np.random.Generator, count: int) -> tuple[Floats, Floats]:
    """Two lognormal bids with locations x . w and x . w / 2, for a random w of about unit length."""
    w = rng.normal(size=21) / np.sqrt(21)
    x = rng.normal(size=(count, 20))
    location = x @ w[1:] + w[0]
    return x, _ordered(rng.lognormal(location, 0.5), rng.lognormal(location / 2, 0.5))


def huchette(rng: np.random.Generator, count: int, rho: float, sigma: float, margin: float) -> tuple[Floats, Floats]:
    """Two buyers whose tastes over 50 features correlate by rho, with the bids pushed apart by a margin."""
    first, other = rng.normal(size=(2, 50)) / np.sqrt(50)
    x = rng.normal(size=(count, 50)) / np.sqrt(50)
    tastes = (first, rho * first + np.sqrt(1 - rho**2) * other)
    bids = _ordered(*(rng.lognormal(x @ taste, sigma * np.abs(x @ taste)) for taste in tastes))
    return x, bids * [1 + margin, 1 - margin]


PAPER: dict[str, Draw] = {
    **{f"absolute sum, noise {noise}": partial(absolute_sum, noise=noise) for noise in (0, 0.25, 0.5)},
    "lognormal": lognormal,
}
HUCHETTE: dict[str, Draw] = {
    f"Huchette {setting}": partial(huchette, rho=setting[0], sigma=setting[1], margin=setting[2])
    for setting in ((0.9, 0.1, 0.1), (0.9, 0.5, 0.1), (0.5, 0.1, 0.1), (0.9, 0.1, 0.02))
}
