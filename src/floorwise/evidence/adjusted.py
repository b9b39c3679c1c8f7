"""What floors would earn at first price once bidders have adjusted to them."""

from __future__ import annotations

import math
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats, uniform
from floorwise.core.compiled import in_threads
from floorwise.evidence.trial import Estimate, Trial
from floorwise.infer.values import Recovery
from floorwise.learn.arrays import Auctions

_RESAMPLES = 40
_T = 2.02  # Student's t at 97.5% for that many
_RESAMPLE_DRAW = 7000  # the first purpose of the random draws


class Adjusted(NamedTuple):
    """The scenario's estimate, its revenue per auction, and its sell rate."""

    estimate: Estimate
    revenue: float
    sell_rate: float


def if_bidders_adjust(recovery: Recovery, values: Auctions, trial: Trial) -> Adjusted:
    """Compare the floors on recovered values, with an interval that includes the error of recovering them.

    Only differences are taken from the values, and added to what the log really earned. A floor's effect depends
    on values up to that floor, so the highest values, which are the least sure, drop out.
    """
    floors, baseline = ([each._replace(paid=None) for each in side] for side in (trial.floors, trial.baseline))
    as_bid, replay = trial.replay, replace(trial.replay, top=values.top, second=values.second)
    shift = replay.weight * (as_bid.earned(as_bid.floor) - replay.earned(replay.floor))
    trial = replace(trial, replay=replay, floors=floors, baseline=baseline, shift=shift)
    found, pairs, weight = Estimate.of(trial), trial.pairs, float(replay.weight.sum())

    def edges(other: Auctions) -> Floats:
        again = replace(replay, top=other.top, second=other.second).compare(floors, baseline)
        return again.earned - again.baseline

    plain = pairs.earned - pairs.baseline

    def resample(index: int) -> tuple[float, float]:
        weight = -np.log1p(-uniform(values.keys, _RESAMPLE_DRAW + index))
        weight /= weight.mean()
        return float((weight * edges(recovery.values(weight))).sum()), float((weight * plain).sum())

    # The bootstrap's spread with and without recovering the values again, and the sway of the spline's detail.
    whole, sampling = np.var(in_threads(resample, range(_RESAMPLES)), axis=0, ddof=1)
    sway = max(abs(float(edges(recovery.values(detail=each)).sum()) - found.gain) for each in (0.6, 1.7))
    extra = _T**2 * max(whole - sampling, 0.0) + sway**2
    low = found.gain - math.sqrt((found.gain - found.low) ** 2 + extra)
    high = found.gain + math.sqrt((found.high - found.gain) ** 2 + extra)
    return Adjusted(
        replace(found, low=low, high=high), (found.baseline + found.gain) / weight, trial.sold(floors) / weight
    )
