"""The values behind bids for slots, where each winner pays its own bid.

With X(b) the slot weight that a bid of b can expect, a bidder with the value v picks the b that maximises
(v - b) X(b). So::

    v = b (1 + 1 / e),    e = d log X / d log b

X is read off the log, against the score over the price level. This assumes private values, and that all bidders face
the same X.

Source: the first-order condition of Guerre, Perrigne and Vuong (2000), with X in place of the chance of winning.
"""

from __future__ import annotations

from typing import Protocol

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorwise.auction.bids import Bids
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding

_BANDS = 40
_FEWEST_BIDS = 2 * _BANDS
_BANDWIDTH = 2  # in bands, over which elasticities are smoothed
_LEAST_WON = 1e-4  # times the most that a band wins, which keeps the logarithm finite
_LEAST_ELASTIC = 0.25  # no value is taken to be over five times its bid


class SlotRanking(Protocol):
    """What the inference needs of an auction's rules."""

    def scores(self, bids: Bids) -> Floats:
        """Return what each ad is ranked by."""

    def weights_won(self, bids: Bids, reserves: Floats) -> Floats:
        """Return the weight of the slot that each ad wins, or 0."""


class SlotValues:
    """Every bidder's value. A bid at or under the floor is taken for its value."""

    def __init__(self, auctions: TrainingSet, bids: Bids, level: Floats, ranking: SlotRanking) -> None:
        self._auctions = auctions
        self._bids = bids
        self._won = ranking.weights_won(bids, auctions.floor)
        self._score = np.log(ranking.scores(bids) / level[bids.auction])
        self._is_above_floor = bids.amount > auctions.floor[bids.auction] * (1 + 1e-9)

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return the values, from auctions with these extra weights, and with X followed this closely."""
        bids = self._bids
        is_used = self._is_above_floor
        if is_used.sum() < _FEWEST_BIDS:
            return bids

        auction_weight = self._auctions.weight if resampled is None else self._auctions.weight * resampled
        weight = auction_weight[bids.auction][is_used]
        score = self._score[is_used]
        edges = np.quantile(score, np.linspace(0, 1, _BANDS + 1)[1:-1])
        _, band = np.unique(np.searchsorted(edges, score), return_inverse=True)
        band_weight = np.bincount(band, weight)
        if len(band_weight) < 2:
            return bids

        band_score = np.bincount(band, weight * score) / band_weight
        won = np.bincount(band, weight * self._won[is_used]) / band_weight
        log_won = np.log(np.maximum(won, _LEAST_WON * won.max()))
        elasticities = gaussian_filter1d(np.gradient(log_won, band_score), _BANDWIDTH / detail, mode="nearest")

        elasticity = np.maximum(np.interp(self._score, band_score, elasticities), _LEAST_ELASTIC)
        values, _ = bids.with_amounts(np.where(is_used, bids.amount * (1 + 1 / elasticity), bids.amount))
        return values

    def findings(self) -> list[Finding]:
        """Return nothing: the scenario's own words say what it supposes."""
        return []
