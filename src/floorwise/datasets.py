"""The synthetic sets of two papers, reconstructed from their descriptions.

Each function returns features of shape (n, d), and bids of shape (n, 2) with the top bid first. ``random_state`` is a
seed or a NumPy generator, and draws only the auctions. Sets that have coefficients draw those from the seed ``market``.
"""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats

__all__ = ["make_absolute_sum", "make_huchette", "make_lognormal"]
Seed = int | np.random.Generator


def make_absolute_sum(n: int, noise: float = 0.25, random_state: Seed = 0) -> tuple[Floats, Floats]:
    """Mohri and Muñoz Medina (2014): bids |s| and |s / 2| plus noise, where s sums 20 normal features and 1."""
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, 20))
    size = np.abs(x.sum(axis=1) + 1)
    return x, _ordered(size + rng.normal(0, noise, n), size / 2 + rng.normal(0, noise, n))


def make_lognormal(n: int, random_state: Seed = 0, market: int = 0) -> tuple[Floats, Floats]:
    """The same paper: two lognormal bids with locations x . w and x . w / 2, for a random w of about unit length."""
    rng = np.random.default_rng(random_state)
    w = _coefficients(market, 21) / np.sqrt(21)
    x = rng.normal(size=(n, 20))
    location = x @ w[1:] + w[0]
    return x, _ordered(rng.lognormal(location, 0.5), rng.lognormal(location / 2, 0.5))


def make_huchette(
    n: int, rho: float = 0.9, sigma: float = 0.1, margin: float = 0.1, random_state: Seed = 0, market: int = 0
) -> tuple[Floats, Floats]:
    """Huchette, Lu, Esfandiari and Mirrokni (2020): two buyers whose tastes over 50 features correlate by ``rho``.

    ``sigma`` scales the noise in their bids, which are then pushed apart by the ``margin``.
    """
    rng = np.random.default_rng(random_state)
    first, other = _coefficients(market, 2, 50) / np.sqrt(50)
    x = rng.normal(size=(n, 50)) / np.sqrt(50)
    tastes = (first, rho * first + np.sqrt(1 - rho**2) * other)
    return x, _ordered(*(rng.lognormal(x @ taste, sigma * np.abs(x @ taste)) for taste in tastes)) * [
        1 + margin,
        1 - margin,
    ]


def _coefficients(market: int, *shape: int) -> Floats:
    """Draw from a stream that no sample's seed gives."""
    return np.random.default_rng(np.random.SeedSequence(market, spawn_key=(1,))).normal(size=shape)


def _ordered(first: Floats, second: Floats) -> Floats:
    return np.maximum(np.column_stack([np.maximum(first, second), np.minimum(first, second)]), 0.0)
