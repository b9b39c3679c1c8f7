"""Checks on the arrays that users pass: pairs of top and second bids, and weights."""

from __future__ import annotations

import numpy as np
from numpy.typing import ArrayLike

from floorwise.core.arrays import Floats, Mask
from floorwise.core.errors import InputError

# A bid dominates a log if it holds over this share of the sum, and is over this many times the mean of the others.
_DOMINANT_SHARE = 0.05
_DOMINANT_MULTIPLE = 20


def as_floats(values: ArrayLike, name: str) -> Floats:
    """Return ``values`` as float64, or say that ``name`` holds something else."""
    try:
        array = np.asarray(values)
        if np.iscomplexobj(array):
            raise TypeError("Complex data not supported")
        return array.astype(np.float64, copy=False)
    except (TypeError, ValueError) as error:
        raise InputError("bad-bids", f"{name} must hold numbers: {error}") from None


def paired(top: ArrayLike, second: ArrayLike) -> tuple[Floats, Floats]:
    """Return both bids as float64 arrays of one shape, without looking at their values."""
    high = as_floats(top, "top")
    low = as_floats(second, "second")
    if high.shape != low.shape:
        raise InputError(
            "bad-bids", f"top has shape {high.shape} and second {low.shape}. Give one of each per auction."
        )
    return high, low


def checked_bids(top: ArrayLike, second: ArrayLike) -> tuple[Floats, Floats]:
    """Return both bids as float64 arrays with ``inf > top >= second >= 0``, or name the first fault."""
    high, low = paired(top, second)

    def refuse(faulty: Mask, cause: str) -> None:
        if faulty.any():
            at = int(np.argmax(faulty))
            raise InputError("bad-bids", f"Auction {at} has top {high.flat[at]} and second {low.flat[at]}: {cause}")

    refuse(~(np.isfinite(high) & np.isfinite(low)), "a bid cannot be NaN or inf. Use 0 for no bid.")
    refuse((low < 0) | (high < 0), "a bid cannot be negative.")
    refuse(low > high, "the second bid is above the top. Give the top bid first.")
    return high, low


def checked_weights(weight: ArrayLike, length: int) -> Floats:
    """Return one finite, non-negative weight per auction, not all zero."""
    values = as_floats(weight, "sample_weight")
    if values.shape != (length,):
        raise InputError(
            "bad-weights", f"sample_weight has shape {values.shape}. Give one for each of {length} auctions."
        )
    if not (np.isfinite(values).all() and (values >= 0).all() and values.any()):
        raise InputError("bad-weights", "Each weight must be finite and at least 0, and not all zero.")
    return np.ascontiguousarray(values)


def dominant_bids(top: Floats, total: float | None = None, count: int | None = None) -> Mask:
    """Mark the top bids that each hold over 5% of the sum, and over 20 times the mean of the other bids.

    If these are only the largest, give the ``total`` and the ``count`` of all the positive ones.
    """
    total = top.sum() if total is None else total
    count = int((top > 0).sum()) if count is None else count
    is_large_share = top > _DOMINANT_SHARE * total
    is_far_above_others = top * (count - 1) > _DOMINANT_MULTIPLE * (total - top)
    return is_large_share & is_far_above_others
