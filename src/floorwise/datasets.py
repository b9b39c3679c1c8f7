"""Data to try things on: a simulated log, and the synthetic sets of two papers, as those describe them."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError

if TYPE_CHECKING:
    from floorwise.policy.loading import PolicyLike

__all__ = ["make_absolute_sum", "make_bids", "make_huchette", "make_lognormal"]
Seed = int | np.random.Generator

#: The numbers of features in the two papers.
_MOHRI_FEATURES = 20
_HUCHETTE_FEATURES = 50
#: The standard deviation of a log bid in ``make_lognormal``.
_LOG_SD = 0.5


def make_bids(n: int = 2000, market: str = "level", *, under: PolicyLike | None = None, random_state: int = 0) -> Any:
    """Draw four weeks of a simulated market's log, as ``floorwise simulate`` writes it.

    Parameters
    ----------
    n : int
        The number of auctions.
    market : str
        One of the markets of ``floorwise simulate``, except ``paced``. Most run second-price auctions.
    under : Policy, path of a floors file, or one floor for all, optional
        The floors in force. If they have arms, each auction draws one, which is logged.
    random_state : int
        Seeds the auctions.

    Returns
    -------
    dataframe
        In pandas or else Polars, with a row for each bid. The market ``lots`` has a row for each lot.

    Examples
    --------
    >>> import floorwise as fw
    >>> list(fw.datasets.make_bids(100, "uniform").columns)
    ['auction_id', 'time', 'bidder', 'bid']
    """
    # The simulator is slow to import, and the papers' sets do not need it.
    from floorwise.core.notebook import table_as_frame
    from floorwise.policy.loading import as_policy
    from floorwise.policy.policy import as_rules
    from floorwise.simulate.sample import draw
    from floorwise.simulate.venues import venue_for

    if n < 1:
        raise InputError("bad-option", f"n is {n}. Ask for at least one auction.")
    venue = venue_for(market, {})
    tables = None if under is None else as_rules(as_policy(under), "A simulation").tables
    sample = venue.logged(draw(market, n, random_state), floor=0.0, tables=tables, bidders="adjust")
    return table_as_frame(venue.rows(sample))


def make_absolute_sum(n: int, noise: float = 0.25, random_state: Seed = 0) -> tuple[Floats, Floats]:
    """Draw the first set of Mohri and Muñoz Medina (2014).

    The bids are |s| and |s / 2|, each plus normal ``noise``, where s is 1 plus the sum of 20 normal features.

    Parameters
    ----------
    n : int
        The number of auctions.
    noise : float
        The standard deviation of that noise.
    random_state : int or NumPy generator
        Draws only the auctions.

    Returns
    -------
    X : array of shape (n, 20)
    bids : array of shape (n, 2)
        The top bid comes first.

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_absolute_sum(100)
    >>> X.shape, bids.shape
    ((100, 20), (100, 2))
    """
    rng = np.random.default_rng(random_state)
    x = rng.normal(size=(n, _MOHRI_FEATURES))
    size = np.abs(x.sum(axis=1) + 1)
    return x, _ordered(size + rng.normal(0, noise, n), size / 2 + rng.normal(0, noise, n))


def make_lognormal(n: int, random_state: Seed = 0, market: int = 0) -> tuple[Floats, Floats]:
    """Draw the second set of Mohri and Muñoz Medina (2014).

    The bids are lognormal with locations x . w and x . w / 2, for a random w of about unit length.

    Parameters
    ----------
    n : int
        The number of auctions.
    random_state : int or NumPy generator
        Draws only the auctions.
    market : int
        Seeds the coefficients.

    Returns
    -------
    X : array of shape (n, 20)
    bids : array of shape (n, 2)
        The top bid comes first.

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_lognormal(100)
    >>> X.shape, bids.shape
    ((100, 20), (100, 2))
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

    Parameters
    ----------
    n : int
        The number of auctions.
    rho : float
        The correlation of the two buyers' tastes over the features.
    sigma, margin : float
        The scale of the noise in their bids, and how far those are then pushed apart.
    random_state : int or NumPy generator
        Draws only the auctions.
    market : int
        Seeds the coefficients.

    Returns
    -------
    X : array of shape (n, 50)
    bids : array of shape (n, 2)
        The top bid comes first.

    Examples
    --------
    >>> import floorwise as fw
    >>> X, bids = fw.datasets.make_huchette(100)
    >>> X.shape, bids.shape
    ((100, 50), (100, 2))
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
