"""The likelihood that each campaign bids.

A campaign buys where several conditions all hold, such as a list of sites and one country, and there it bids in only a
share of the auctions. A plain logit cannot say that, since its chance goes on rising towards 1. So a logit here says
whether the auction is targeted, and the chance of a bid runs from one fitted rate to another.
"""

from __future__ import annotations

import numpy as np
from scipy.special import expit, logit

from floorwise.core.arrays import Floats, Mask, Singles
from floorwise.learn.forest.arrivals import LEAST_CURVATURE

_FOR_RATES = 20_000  # auctions, which are plenty for two rates
_ROUNDS = 3  # of expectation and maximisation in each step
_STRAY = 1e-3  # the chance of a bid outside the targets, at first
_FIRST_INSIDE = 2.0  # times a campaign's share of all auctions, as if it targeted half of them


class Targeting:
    """Each campaign's chance of a bid ``outside`` its targets and ``inside`` them. Each ``newton`` improves them.

    ``has_bid`` and ``weight`` have a row for each auction and a column for each campaign. The weight is 0 where the
    campaign was not running, or where its bid would not have been among the top two.
    """

    correlation = 0.0  # campaigns at neighbouring prices have nothing in common
    steps = 12  # the logits must grow large before they draw a sharp edge

    def __init__(self, has_bid: Mask, weight: Singles) -> None:
        self._has_bid = has_bid
        self._weight = weight
        usual = ((has_bid * weight).sum(axis=0, dtype=np.float64) + 0.5) / (weight.sum(axis=0, dtype=np.float64) + 1)
        self.outside = np.minimum(_STRAY, usual / 10)
        self.inside = np.minimum(usual * _FIRST_INSIDE, (1 + usual) / 2)
        self.start = logit(usual / self.inside)

    def newton(self, logits: Singles) -> tuple[Singles, Singles]:
        """Return the slope and the curvature of each auction's log-likelihood in its logits."""
        targeted = expit(logits)
        self._update_rates(targeted)
        reach = (self.inside - self.outside).astype(np.float32)
        chance = np.clip(self.outside.astype(np.float32) + reach * targeted, 1e-6, 1 - 1e-6)
        rise = reach * targeted * (1 - targeted)
        leverage = self._weight * rise / (chance * (1 - chance))
        slope = (self._has_bid - chance) * leverage
        return slope, np.maximum(rise * leverage, LEAST_CURVATURE * np.abs(slope))

    def _update_rates(self, targeted: Singles) -> None:
        rows = slice(None, None, 1 + len(targeted) // _FOR_RATES)
        prior = targeted[rows]
        has_bid = self._has_bid[rows]
        weight = self._weight[rows]
        for _ in range(_ROUNDS):
            if_inside: Floats = prior * np.where(has_bid, self.inside, 1 - self.inside)
            if_outside = (1 - prior) * np.where(has_bid, self.outside, 1 - self.outside)
            inside = weight * if_inside / (if_inside + if_outside)
            outside = weight - inside
            # One made-up auction keeps each rate off 0 and 1.
            self.inside = ((inside * has_bid).sum(axis=0) + 0.99) / (inside.sum(axis=0) + 1)
            self.outside = ((outside * has_bid).sum(axis=0) + _STRAY) / (outside.sum(axis=0) + 1)
