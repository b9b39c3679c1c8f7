"""From first-price bids to the values behind them.

A bidder who wins with the probability H(b) does best where::

    value = b + H(b) / h(b)

H is the distribution of the highest rival bid, and h its density. This assumes independent private values, and bidders
who are risk neutral and bid their best against each other.

The ratio h / H is a reverse hazard rate: bids just beaten, per price, over the cases in which b would win. So it is
estimated as a rate, by Poisson regression on a spline in the bids' ranks. That needs no bandwidth, has no bias at the
ends, and lets thin tails borrow from their neighbours.

Source: Guerre, Perrigne and Vuong (2000).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression

from floorwise.core.arrays import Floats, Ints

_MOST_BINS = 160
_EVENTS_PER_BIN = 8  # at least
_TRIMMED = 0.001  # of the events lie outside the bins, at each end
_PIECES_FACTOR = 1.1  # the spline has about this many pieces times n^(1/5), as with the bandwidth of a density
_DEGREE = 3
_ROUGHNESS_PENALTY = 2
_RIDGE = 1e-6
_ITERATIONS = 8
_CLEAR_ADJUSTMENT = 0.05  # in logs: how far isotonic regression must move a value for that to count


class _BinnedPoints(NamedTuple):
    """The bin of each point, 0 being below the first edge, and how much of that bin lies above the point."""

    bin: Ints
    remainder: Floats

    @classmethod
    def of(cls, points: Floats, edges: Floats) -> _BinnedPoints:
        bins = np.searchsorted(edges, points, side="right")
        is_inside = (bins > 0) & (bins < len(edges))
        remainder = np.zeros(len(points))
        remainder[is_inside] = edges[bins[is_inside]] - points[is_inside]
        return cls(bins, remainder)


@dataclass(frozen=True)
class ReverseHazard:
    """The evidence on h / H in one group of like auctions, on a log scale u, on which -inf is no bid.

    Each case has an event at its ``start``, and is at risk from there up to its ``stop``. ``auction`` says where it
    came from. The cases are binned once, so that reweighting the auctions is cheap.
    """

    edges: Floats
    auction: Ints
    weight: Floats
    start: _BinnedPoints
    stop: _BinnedPoints

    @classmethod
    def of(cls, start: Floats, weight: Floats, auction: Ints, stop: Floats | None = None) -> ReverseHazard:
        """Bin the cases by the ranks of their events. With no ``stop``, each is at risk at all higher bids."""
        if stop is None:
            stop = np.full(len(start), np.inf)
        events = start[np.isfinite(start)]
        ranks = np.linspace(0, 1, min(_MOST_BINS, len(events) // _EVENTS_PER_BIN) + 1)
        edges = np.unique(np.quantile(events, _TRIMMED + (1 - 2 * _TRIMMED) * ranks))
        return cls(edges, auction, weight, _BinnedPoints.of(start, edges), _BinnedPoints.of(stop, edges))

    @property
    def centres(self) -> Floats:
        """The middle of each bin."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    def log_rates(self, auction_weight: Floats, detail: float = 1.0) -> Floats:
        """Return log(h / H) per unit of u, at ``centres``. ``detail`` scales the number of the spline's pieces."""
        size = len(self.edges) + 1
        weight = self.weight * auction_weight[self.auction]
        starts = np.bincount(self.start.bin, weight, size)
        stops = np.bincount(self.stop.bin, weight, size)

        # A case is exposed over every bin that it enters from below, and over part of its first and last bins.
        whole_bins = np.cumsum(starts - stops)[:-2] * np.diff(self.edges)
        after_start = np.bincount(self.start.bin, weight * self.start.remainder, size)
        after_stop = np.bincount(self.stop.bin, weight * self.stop.remainder, size)
        exposure = whole_bins + (after_start - after_stop)[1:-1]

        unit = weight.mean() or 1.0
        pieces = max(round(detail * _PIECES_FACTOR * len(weight) ** 0.2), 1)
        return _poisson_spline(starts[1:-1] / unit, np.maximum(exposure / unit, 1e-12), pieces)


def _poisson_spline(events: Floats, exposure: Floats, pieces: int) -> Floats:
    """Fit log(events / exposure) by a penalised cubic spline over the bins, with knots closer together at the ends."""
    knots = (1 - np.cos(np.pi * np.linspace(0, 1, pieces + 1))) / 2
    ranks = (np.arange(len(events)) + 0.5) / len(events)
    basis = BSpline.design_matrix(ranks, np.pad(knots, _DEGREE, mode="edge"), _DEGREE).toarray()
    identity = np.eye(basis.shape[1])
    second_differences = np.diff(identity, 2, axis=0)
    penalty = _ROUGHNESS_PENALTY * second_differences.T @ second_differences + _RIDGE * identity

    # Iteratively reweighted least squares. Residuals are clipped, so that no step overshoots far.
    fitted = np.log((events + 0.5) / exposure)
    for _ in range(_ITERATIONS):
        expected = exposure * np.exp(fitted)
        target = expected * fitted + np.clip(events - expected, -expected, 2 * expected)
        fitted = basis @ np.linalg.solve((basis.T * expected) @ basis + penalty, basis.T @ target)
    return fitted


class InverseBidFunction(NamedTuple):
    """log(value - floor) at some ``centres`` of u = log(bid - floor), made to rise by isotonic regression.

    ``adjusted_share`` is the share of the centres at which that clearly moved the value.
    """

    centres: Floats
    log_values: Floats
    adjusted_share: float

    @classmethod
    def of(cls, centres: Floats, log_rates: Floats, rivals: float) -> InverseBidFunction:
        """Apply value - floor = (bid - floor) (1 + 1 / (rivals * rate))."""
        raw = centres + np.logaddexp(0, -log_rates - np.log(rivals))
        rising = isotonic_regression(raw).x
        return cls(centres, rising, float(np.mean(np.abs(rising - raw) > _CLEAR_ADJUSTMENT)))

    def at(self, u: Floats) -> Floats:
        """Return log(value - floor) for bids at ``u``. In the tails, the ratio of value to bid stays as it is.

        Near the highest bids, a slight error in the price level would multiply the value many times over, and invite
        floors that nobody meets. So the upper tail starts at the top eighth, which understates the values in it.
        """
        kept = max(len(self.centres) * 7 // 8, 1)
        centres = self.centres[:kept]
        into_tail = u - np.clip(u, centres[0], centres[-1])
        return np.maximum(np.interp(u, centres, self.log_values[:kept]) + into_tail, u)
