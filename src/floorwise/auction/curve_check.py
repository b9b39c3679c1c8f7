"""Checking that a mechanism's gain curves say what its ``clear`` does, so that a new one cannot be wrong in silence."""

from __future__ import annotations

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanism import Mechanism
from floorwise.core.draws import Draw
from floorwise.core.errors import CheckFailed

_AUCTIONS = 300  # at most so many are tried
#: Each round tries a reserve of up to this many times each auction's top bid. The last looks beyond every bid.
_MULTIPLES = (0.25, 0.5, 1.0, 1.0, 1.0, 1.5, 10.0)


def check_curves(mechanism: Mechanism, auctions: Auctions) -> None:
    """Compare the curves with clearing at random reserves on a sample, and refuse to go on if they differ."""
    sample = auctions.take(slice(None, None, 1 + len(auctions) // _AUCTIONS))
    bids = sample.demand.distinct
    curves = mechanism.gain_curves(bids)
    for turn, multiple in enumerate(_MULTIPLES):
        reserves = multiple * bids.top * Draw.CURVE_CHECK.of(sample.keys, seed=turn)
        sales = mechanism.clear(bids, reserves)
        earned = curves.earned(reserves)

        agrees = np.isclose(earned, sales.revenue, atol=1e-6 * curves.earned(0.0) + 1e-9 * bids.top)
        agrees &= np.isclose(curves.sold(reserves), sales.sold, atol=1e-6)
        if not agrees.all():
            at = int(np.argmin(agrees))
            raise CheckFailed(
                "bad-mechanism",
                f"The gain curves of {type(mechanism).__name__} differ from its clear: on the bids "
                f"{bids.amount[bids.auction == at][:10].tolist()} and a reserve of {reserves[at]:.6g}, they give "
                f"{earned[at]:.6g} with {float(curves.sold(reserves)[at]):.3g} sold, and clear gives "
                f"{sales.revenue[at]:.6g} with {sales.sold[at]:.3g} sold. Make its kinks list every reserve at which "
                "revenue jumps or bends.",
            )
