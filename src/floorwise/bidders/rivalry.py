"""From first-price bids to the values behind them (Guerre, Perrigne and Vuong, 2000).

A bidder who wins with chance H(b) does best where value = b + H(b) / h(b). The ratio h / H is a reverse hazard
rate: bids just beaten, per price, over the cases in which b would win. So it is estimated as a rate, by Poisson
regression on a spline in the bids' ranks. That needs no bandwidth, has no bias at the ends, and lets thin tails
borrow from their neighbours.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np
from scipy.interpolate import BSpline
from scipy.optimize import isotonic_regression

from floorwise.core.arrays import Floats, Ints

_BINS = 160


@dataclass(frozen=True)
class Rivalry:
    """Evidence on H in one group of like auctions, on a scale u of log prices, on which -inf is no bid.

    Each case is exposed from ``start`` up to ``stop``, with a weight, and its start is an event. ``auction``
    says where it came from. The cases are binned once, so that reweighting the auctions is cheap.
    """

    edges: Floats
    auction: Ints
    weight: Floats
    cells: Ints  # shape (2, cases): the bins of the start and the stop, 0 being below the first edge
    rests: Floats  # shape (2, cases): how much of that bin lies above the start or the stop

    @classmethod
    def of(cls, start: Floats, stop: Floats, weight: Floats, auction: Ints) -> Rivalry:
        """Bin the cases by the ranks of their events."""
        events = start[np.isfinite(start)]
        ranks = np.linspace(0, 1, min(_BINS, len(events) // 8) + 1)
        edges = np.unique(np.quantile(events, 0.001 + 0.998 * ranks))
        ends = np.array([start, stop])
        cells = np.searchsorted(edges, ends, side="right")
        inside = (cells > 0) & (cells < len(edges))
        rests = np.where(inside, edges[np.minimum(cells, len(edges) - 1)] - np.where(inside, ends, 0.0), 0.0)
        return cls(edges, auction, weight, cells, rests)

    @property
    def centers(self) -> Floats:
        """The middle of each bin."""
        return (self.edges[1:] + self.edges[:-1]) / 2

    def log_rates(self, auction_weight: Floats, detail: float = 1.0) -> Floats:
        """Return log(h / H) per unit of u, at ``centers``. ``detail`` scales the number of the spline's pieces."""
        size = len(self.edges) + 1
        weight = self.weight * auction_weight[self.auction]
        starts, stops = (np.bincount(cells, weight, size) for cells in self.cells)
        partial = np.subtract(*(np.bincount(c, weight * r, size) for c, r in zip(self.cells, self.rests, strict=True)))
        exposure = np.cumsum(starts - stops)[:-2] * np.diff(self.edges) + partial[1:-1]
        unit = weight.mean() or 1.0
        pieces = round(detail * 1.1 * len(weight) ** 0.2)
        return _poisson_spline(starts[1:-1] / unit, np.maximum(exposure / unit, 1e-12), max(pieces, 1))


def _poisson_spline(events: Floats, exposure: Floats, pieces: int) -> Floats:
    """Fit log(events / exposure) by a cubic spline over the bins, with knots closer together at the ends."""
    knots = (1 - np.cos(np.pi * np.linspace(0, 1, pieces + 1))) / 2
    at = (np.arange(len(events)) + 0.5) / len(events)
    basis = BSpline.design_matrix(at, np.pad(knots, 3, mode="edge"), 3).toarray()
    bends = np.diff(np.eye(basis.shape[1]), 2, axis=0)
    penalty = 2 * bends.T @ bends + 1e-6 * np.eye(basis.shape[1])
    fitted = np.log((events + 0.5) / exposure)
    for _ in range(8):
        expected = exposure * np.exp(fitted)
        target = expected * fitted + np.clip(events - expected, -expected, 2 * expected)
        fitted = basis @ np.linalg.solve((basis.T * expected) @ basis + penalty, basis.T @ target)
    return fitted


def rising_values(centers: Floats, log_rates: Floats, rivals: float = 1.0) -> tuple[Floats, float]:
    """Return log(value - floor) at each center, made to rise; and the share of bins that had to move over 5%.

    With u = log(b - floor), value - floor = (b - floor) (1 + 1 / (rivals * rate)).
    """
    raw = centers + np.logaddexp(0, -log_rates - np.log(rivals))
    rising = isotonic_regression(raw).x
    return rising, float(np.mean(np.abs(rising - raw) > 0.05))


def read_off(u: Floats, centers: Floats, log_values: Floats) -> Floats:
    """Return log(value - floor) for bids at ``u``. In the tails, the ratio of value to bid stays as it is.

    Near the highest bids, a slight error in the price level would multiply the value many times over, and invite
    floors that nobody meets. So the upper tail starts at the top eighth, which understates the values in it.
    """
    kept = max(len(centers) * 7 // 8, 1)
    centers = centers[:kept]
    log_values = log_values[:kept]
    return np.maximum(np.interp(u, centers, log_values) + (u - np.clip(u, centers[0], centers[-1])), u)


def shared_movement(scores: Floats, auction: Ints) -> tuple[float, float]:
    """Return the correlation between two bids of one auction, and its standard error. ``scores`` are standardised."""
    sums, squares, counts = (np.bincount(auction, values) for values in (scores, scores**2, None))
    products = ((sums**2 - squares) / np.maximum(counts * (counts - 1), 1))[counts > 1]
    if len(products) < 30:
        return 0.0, 1.0
    return float(products.mean()), float(products.std() / np.sqrt(len(products)))
