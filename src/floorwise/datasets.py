"""The synthetic sets of two papers, reconstructed from their descriptions.

Each function returns features of shape (n, d), and bids of shape (n, 2) with the top bid first. ``random_state`` is a
seed or a NumPy generator, and draws only the auctions. Sets that have coefficients draw those from the seed ``market``.
"""

from __future__ import annotations

import numpy as np

from floorwise.core.arrays import Floats

__all__ = ["make_absolute_sum", "make_huchette", "make_lognormal"]
Seed = int | np.random.Generator

#: The numbers of features in the two papers.
_MOHRI_FEATURES = 20
_HUCHETTE_FEATURES = 50
#: The standard deviation of a log bid in ``make_lognormal``.
_LOG_SD = 0.5


def make_absolute_sum(n: int, noise: float = 0.25, random_state: Seed = 0) -> tuple[Floats, Floats]:
    """Draw the first set of Mohri and Muñoz Medina (2014).

    The bids are |s| and |s / 2|, each plus normal ``noise``, where s is 1 plus the sum of 20 normal features.
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, _MOHRI_FEATURES))
    size = np.abs(x.sum(axis=1) + 1)
    return x, _ordered(size + rng.normal(0, noise, n), size / 2 + rng.normal(0, noise, n))


def make_lognormal(n: int, random_state: Seed = 0, market: int = 0) -> tuple[Floats, Floats]:
    """Draw the second set of Mohri and Muñoz Medina (2014).

    The bids are lognormal with locations x . w and x . w / 2, for a random w of about unit length.
    """
    rng = np.random.default_rng(random_state)
    w = _coefficients(market, _MOHRI_FEATURES + 1) / np.sqrt(_MOHRI_FEATURES + 1)
    x = rng.normal(size=(n, _MOHRI_FEATURES))
    location = x @ w[1:] + w[0]
    return x, _ordered(rng.lognormal(location, _LOG_SD), rng.lognormal(location / 2, _LOG_SD))


def make_huchette(
    n: int, rho: float = 0.9, sigma: float = 0.1, margin: float = 0.1, random_state: Seed = 0, market: int = 0
) -> tuple[Floats, Floats]:
    """Draw the set of Huchette, Lu, Esfandiari and Mirrokni (2020).

    Two buyers have tastes over 50 features that correlate by ``rho``. ``sigma`` scales the noise in their bids, which
    are then pushed apart by the ``margin``.
    """
    rng = np.random.default_rng(random_state)
    first, other = _coefficients(market, 2, _HUCHETTE_FEATURES) / np.sqrt(_HUCHETTE_FEATURES)
    x = rng.normal(size=(n, _HUCHETTE_FEATURES)) / np.sqrt(_HUCHETTE_FEATURES)
    second = rho * first + np.sqrt(1 - rho**2) * other
    first_bids = rng.lognormal(x @ first, sigma * np.abs(x @ first))
    second_bids = rng.lognormal(x @ second, sigma * np.abs(x @ second))
    return x, _ordered(first_bids, second_bids) * [1 + margin, 1 - margin]


def _coefficients(market: int, *shape: int) -> Floats:
    """Draw from a stream that no sample's seed gives."""
    return np.random.default_rng(np.random.SeedSequence(market, spawn_key=(1,))).normal(size=shape)


def _ordered(first: Floats, second: Floats) -> Floats:
    """Return two bids of each auction as columns, the higher first, with none under 0."""
    return np.maximum(np.column_stack([np.maximum(first, second), np.minimum(first, second)]), 0.0)
