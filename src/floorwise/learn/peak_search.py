"""Finding narrow peaks in the distribution of log bids.

Near a peak, the log bids are taken to be a normal bump on level ground. For each of several widths, the histogram is
smoothed, and its ground is found by a morphological opening, which removes anything narrower than a few widths. A bump
that stands clearly above that ground then has its centre and width fitted by expectation-maximisation.
"""

from __future__ import annotations

import math
from typing import NamedTuple

import numpy as np
from scipy.fft import irfft, next_fast_len, rfft
from scipy.ndimage import grey_opening

from floorwise.core.arrays import Floats

_FEWEST_BIDS = 200
#: The standard deviations that are tried, in logs. Past 0.06, the price level follows a peak as well.
_WIDTHS = 0.002 * 1.4 ** np.arange(11)

# The histogram, in logs: the quantiles that it covers, a margin on either side, its greatest length, and its bins.
_COVERED = (0.001, 0.9995)
_MARGIN = 0.5
_LONGEST_RANGE = 12
_BIN = 0.0005

# Distances, in widths of a peak.
_BANDWIDTH = 0.7  # by which the histogram is smoothed
_EXTENT = 3.5  # from the centre, past which there is only ground
_BODY = 2.5  # from the centre, within which nearly all of its bids lie
_FLANK = (1.5, 3)  # from the centre, where a true peak has fallen away

_KERNEL_RADIUS = 4.0  # bandwidths, at which the smoothing is cut off

# What a bump needs to count as a peak.
_LEAST_Z = 5.0  # standard errors above the ground, since thousands of places are tried
_LEAST_HEIGHT = 1.15  # times the ground; a lower bump is mostly other bidders
_LEAST_SHARE = 0.002  # of all bids
_FEWEST_PRICES = 5  # distinct ones in its body. On a grid of cents, every price is a peak if one looks closely enough
_WIDEST = 1.25  # times the width that found it; a wider peak is left to a larger one, or is no peak

_EM_ROUNDS = 30
_EM_MOST_BIDS = 5000
_EM_HIGHEST_SHARE = 0.999  # of the nearby bids that the bump may take, so that the ground never vanishes

#: The share of a peak's price that a lost sale costs, since other bidders would have paid some of it.
_LOSS_PER_SALE = 0.6


class Peak(NamedTuple):
    """A normal bump in log bids, which stands ``z`` standard errors above the ground."""

    z: float
    centre: float
    width: float

    @property
    def radius(self) -> float:
        """How far under the centre the best floor lies: 2.8 widths if they are 0.5%, and 1.8 if they are 5%.

        There, the sales that a higher floor loses cost as much as the others gain.
        """
        return self.width * math.sqrt(-2 * math.log(self.width * math.sqrt(2 * math.pi) / _LOSS_PER_SALE))


def find_peaks(log_bids: Floats) -> list[Peak]:
    """Return the peaks, clearest first. One peak may be found at several widths, and is clearest at about its own."""
    if len(log_bids) < _FEWEST_BIDS:
        return []
    histogram = _Histogram.of(log_bids)
    distinct = np.unique(log_bids)

    peaks = []
    for width in _WIDTHS:
        for z, position in histogram.bumps(width, len(log_bids)):
            first, last = np.searchsorted(distinct, [position - _BODY * width, position + _BODY * width])
            if last - first < _FEWEST_PRICES:
                continue
            centre, fitted_width = _fit_bump(log_bids, position, width)
            if fitted_width < _WIDEST * width and histogram.falls_on_both_sides(centre, fitted_width):
                peaks.append(Peak(z, centre, fitted_width))
    return sorted((peak for peak in peaks if not _is_two_peaks(peak, peaks)), reverse=True)


class _Histogram(NamedTuple):
    """The counts of log bids in equal bins from ``start`` to ``stop``."""

    start: float
    stop: float
    counts: Floats

    @classmethod
    def of(cls, log_bids: Floats) -> _Histogram:
        low, high = np.quantile(log_bids, _COVERED)
        stop = high + _MARGIN
        start = max(low - _MARGIN, stop - _LONGEST_RANGE)
        counts, _ = np.histogram(log_bids, round((stop - start) / _BIN), (start, stop))
        return cls(start, stop, counts.astype(np.float64))

    def bumps(self, width: float, bid_count: int) -> list[tuple[float, float]]:
        """Return the z and the position of each bump of about this width that stands out."""
        bins = width / _BIN
        smooth = smoothed(self.counts, _BANDWIDTH * bins)
        ground = smoothed(grey_opening(smooth, 2 * round(_EXTENT * bins) + 1), bins)
        excess = smooth - ground

        # Counts are Poisson, and this smoothing averages 2 sqrt(pi) * 0.7, or about 2.5, widths of them.
        z = excess / np.sqrt((smooth + 0.01) / (2.5 * bins))
        bids_in_bump = 3 * bins * excess  # about the area of a smoothed normal bump of that height

        is_summit = (smooth > np.roll(smooth, 1)) & (smooth >= np.roll(smooth, -1))
        is_large = bids_in_bump > _LEAST_SHARE * bid_count
        is_clear = (z > _LEAST_Z) & (smooth > _LEAST_HEIGHT * ground)
        found = np.flatnonzero(is_summit & is_large & is_clear)
        positions = self.start + (self.stop - self.start) * (found + 0.5) / len(self.counts)
        return list(zip(z[found].tolist(), positions.tolist(), strict=True))

    def falls_on_both_sides(self, centre: float, width: float) -> bool:
        """Tell a peak from the edge of a plateau."""
        bins = width / _BIN
        nearest, farthest = _FLANK
        # Only the bins that can reach the flanks are smoothed.
        reach = math.ceil((farthest + _KERNEL_RADIUS * _BANDWIDTH) * bins) + 2
        place = round((centre - self.start) / _BIN)
        first = max(place - reach, 0)
        smooth = smoothed(self.counts[first : place + reach + 1], _BANDWIDTH * bins)
        summit = place - first
        flank = np.arange(round(nearest * bins), round(farthest * bins) + 1)
        left = smooth.take(summit - flank, mode="clip").min()
        right = smooth.take(summit + flank, mode="clip").min()
        return bool(_LEAST_HEIGHT * max(left, right) < smooth[summit])


def smoothed(counts: Floats, bandwidth: float) -> Floats:
    """Return what SciPy's ``gaussian_filter1d`` does, by FFT, which is far quicker for a kernel of hundreds of bins."""
    radius = int(_KERNEL_RADIUS * bandwidth + 0.5)
    kernel = np.exp(-0.5 * (np.arange(-radius, radius + 1) / bandwidth) ** 2)
    mirrored = np.pad(counts, radius, "symmetric")
    length = next_fast_len(len(mirrored), real=True)
    convolved: Floats = irfft(rfft(mirrored, length) * rfft(kernel / kernel.sum(), length), length)
    return convolved[2 * radius : len(mirrored)]  # what comes before has wrapped around


def _fit_bump(log_bids: Floats, centre: float, width: float) -> tuple[float, float]:
    """Return the centre and width of a mixture of one normal and a uniform, fitted to the bids near a bump."""
    extent = _EXTENT * width
    near = log_bids[np.abs(log_bids - centre) < extent]
    near = near[:: 1 + len(near) // _EM_MOST_BIDS]

    share = 0.5
    for _ in range(_EM_ROUNDS):
        bump_density = share * np.exp(-0.5 * ((near - centre) / width) ** 2) / (width * math.sqrt(2 * math.pi))
        ground_density = (1 - share) / (2 * extent)
        responsibility = bump_density / (bump_density + ground_density)

        total = float(responsibility.sum())
        share = min(total / len(near), _EM_HIGHEST_SHARE)
        centre = float((near * responsibility).sum()) / total
        variance = float(((near - centre) ** 2 * responsibility).sum()) / total
        width = min(max(math.sqrt(variance), _BIN), extent / 2)
    return centre, width


def _is_two_peaks(peak: Peak, peaks: list[Peak]) -> bool:
    """Return whether a peak is only two narrower ones side by side."""
    inside = [
        other for other in peaks if other.width < peak.width / 2 and abs(other.centre - peak.centre) < peak.radius
    ]
    return any(high.centre - low.centre > low.radius + high.radius for low in inside for high in inside)
