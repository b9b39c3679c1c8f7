"""The values behind bids for slots, where each winner pays its own bid.

With X(b) the slot weight that a bid of b can expect, a bidder with the value v picks the b that maximises (v - b) X(b).
So v = b (1 + 1 / e), where e is the elasticity of X. X is read off the log, against the score over the price level.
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
        self._live = bids.amount > auctions.floor[bids.auction] * (1 + 1e-9)

    def values(self, resampled: Floats | None = None, detail: float = 1.0) -> Bids:
        """Return the values, from auctions with these extra weights, and with X followed this closely."""
        bids = self._bids
        score = self._score
        live = self._live
        if live.sum() < 2 * _BANDS:
            return bids
        weight = (self._auctions.weight * (1.0 if resampled is None else resampled))[bids.auction][live]
        band = np.unique(
            np.searchsorted(np.quantile(score[live], np.linspace(0, 1, _BANDS + 1)[1:-1]), score[live]),
            return_inverse=True,
        )[1]
        place, won = (
            np.bincount(band, weight * array[live]) / np.bincount(band, weight) for array in (score, self._won)
        )
        if len(place) < 2:
            return bids
        slopes = gaussian_filter1d(
            np.gradient(np.log(np.maximum(won, 1e-4 * won.max())), place), 2 / detail, mode="nearest"
        )
        markup = 1 + 1 / np.maximum(np.interp(score, place, slopes), _LEAST_ELASTIC)
        return bids.with_amounts(np.where(live, bids.amount * markup, bids.amount))[0]

    def findings(self) -> list[Finding]:
        """Return nothing: the scenario's own words say what it supposes."""
        return []
