"""Second-price revenue, its loss, and the surrogate of Mohri and Muñoz Medina (2014).

Every function broadcasts its arguments and gives one value per auction. A reserve equal to the top bid
sells.
"""

from __future__ import annotations

import math

import numpy as np
from numpy.typing import ArrayLike

from floorwise.auction.pairs import as_floats, checked_bids
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError

Reserve = Floats | float


def revenue(reserve: ArrayLike, top: ArrayLike, second: ArrayLike) -> Floats:
    """Return what each auction earns: ``max(reserve, second)`` if ``reserve <= top``, else 0.

    Parameters
    ----------
    reserve : float or array of shape (n,)
    top, second : arrays of shape (n,)
        The two highest bids. A missing bid is 0.

    Returns
    -------
    array of shape (n,)

    Examples
    --------
    >>> import floorwise as fw
    >>> fw.revenue(2.0, top=[1.0, 3.0, 5.0], second=[0.5, 1.0, 4.0]).tolist()
    [0.0, 2.0, 4.0]
    """
    high, low = checked_bids(top, second)
    floors = as_floats(reserve, "reserve")
    if np.isnan(floors).any():
        raise InputError("bad-reserve", "A reserve is NaN. Use 0 for no reserve.")
    if floors.size > 1 and high.size > 1 and floors.shape != high.shape:
        raise InputError(
            "bad-reserve",
            f"reserve has shape {floors.shape} and the bids {high.shape}. Give one number or one per auction.",
        )
    return second_price_revenue(floors, high, low)


def surrogate_loss(reserve: ArrayLike, top: ArrayLike, second: ArrayLike, gamma: float) -> Floats:
    """Return each auction's surrogate loss: minus revenue, with the cliff at the top bid replaced by a ramp.

    Parameters
    ----------
    reserve, top, second
        As in ``revenue``.
    gamma : float
        The ramp ends at ``(1 + gamma) top``. A ``gamma`` of 0 gives the true loss.

    Returns
    -------
    array of shape (n,)

    Examples
    --------
    >>> import floorwise as fw
    >>> fw.surrogate_loss(2.5, top=[2.0], second=[1.0], gamma=0.5).tolist()
    [-1.0]
    """
    if not 0 <= gamma < math.inf:
        raise InputError("bad-option", f"gamma is {gamma}. It must be finite and at least 0.")
    earned = revenue(reserve, top, second)
    if gamma == 0:
        return -earned
    high, low = checked_bids(top, second)
    return surrogate(as_floats(reserve, "reserve"), high, low, gamma)


def second_price_revenue(reserve: Reserve, top: Floats, second: Floats) -> Floats:
    """Return ``revenue`` without checking the arguments."""
    return np.where(sells(reserve, top), np.maximum(reserve, second), 0.0)


def sells(reserve: Reserve, top: Floats) -> np.typing.NDArray[np.bool_]:
    """Return whether each auction sells: there is a bid, and it meets the reserve."""
    return (top >= reserve) & (top > 0)


def loss(reserve: Reserve, top: Floats, second: Floats) -> Floats:
    """Return L, which is minus revenue."""
    return -second_price_revenue(reserve, top, second)


def loss_parts(reserve: Reserve, top: Floats, second: Floats) -> tuple[Floats, Floats]:
    """Return l1 and l2, whose sum is L: a 1-Lipschitz part, and the cliff at the top bid."""
    return -np.clip(reserve, second, top), np.where(reserve > top, top, 0.0)


def surrogate(reserve: Reserve, top: Floats, second: Floats, gamma: float) -> Floats:
    """Return L_gamma: L with the cliff replaced by a ramp from ``top`` to ``(1 + gamma) top``."""
    ramp = np.minimum((reserve - top) / gamma - top, 0.0)
    return np.where(reserve <= top, -np.maximum(reserve, second), ramp)


def surrogate_parts(reserve: Reserve, top: Floats, second: Floats, gamma: float) -> tuple[Floats, Floats]:
    """Return u and v, both convex in the reserve, with L_gamma = u - v."""
    u = -reserve + (1 + 1 / gamma) * np.maximum(reserve - top, 0.0)
    v = np.maximum(np.maximum(second - reserve, 0.0), (reserve - top) / gamma - top)
    return u, v
