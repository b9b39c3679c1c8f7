"""What floors would earn on bidders' inferred values: once they adjust their bids, or if their maximum were known."""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.mechanism import Reserves
from floorwise.bidders.top_values import TopValues
from floorwise.core.arrays import Floats, Keys, uniform
from floorwise.core.compiled import in_threads
from floorwise.learn.training import Inference
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.replay import Priced

_RESAMPLES = 40
_T = 2.02  # Student's t at 97.5% for that many
_RESAMPLE_DRAW = 7000  # the first purpose of the random draws


class Adjusted(NamedTuple):
    """The scenario's estimate, its revenue per auction, and its sell rate."""

    estimate: Estimate
    revenue: float
    sell_rate: float


def on_values(trial: PairedReplay, values: Bids) -> PairedReplay:
    """Return the trial as it would run on recovered values.

    Only differences are taken from the values, and added to what the log really earned. A floor's effect depends
    on values up to that floor, so the highest values, which are the least sure, drop out.
    """
    as_bid, mechanism, logged = trial.replay, trial.replay.mechanism.given_values, Reserves(trial.replay.floor)
    assert mechanism is not None
    floors, baseline = (
        [Priced(Reserves(each.floors), each.share) for each in side] for side in (trial.floors, trial.baseline)
    )
    replay = replace(as_bid, mechanism=mechanism, bids=values)
    offset = replay.weight * (as_bid.outcome(logged).earned - replay.outcome(logged).earned)
    return replace(trial, replay=replay, floors=floors, baseline=baseline, offset=offset)


def if_bidders_adjust(recovery: Inference, trial: PairedReplay, keys: Keys) -> Adjusted:
    """Estimate from a trial ``on_values``, with an interval that includes the error of recovering them."""
    found, weight, plain = (
        Estimate.of(trial),
        float(trial.replay.weight.sum()),
        trial.pairs.earned - trial.pairs.baseline,
    )

    def edges(values: Bids) -> Floats:
        again = replace(trial.replay, bids=values).compare(trial.floors, trial.baseline)
        return again.earned - again.baseline

    def resample(index: int) -> tuple[float, float]:
        weight = -np.log1p(-uniform(keys, _RESAMPLE_DRAW + index))
        weight /= weight.mean()
        return float((weight * edges(recovery.values(weight))).sum()), float((weight * plain).sum())

    # The bootstrap's spread with and without recovering the values again, and the sway of the spline's detail.
    whole, sampling = np.var(in_threads(resample, range(_RESAMPLES)), axis=0, ddof=1)
    sway = max(abs(float(edges(recovery.values(detail=each)).sum()) - found.gain) for each in (0.6, 1.7))
    extra = math.sqrt(_T**2 * max(whole - sampling, 0.0) + sway**2)
    return Adjusted(
        found.widened(extra, extra), (found.baseline + found.gain) / weight, trial.sold(trial.floors) / weight
    )


@dataclass(frozen=True)
class Scenario:
    """What the floors come to under one supposition about bidders."""

    name: str
    lift: float | None
    lift_interval: tuple[float, float] | None
    revenue: float
    sell_rate: float

    @classmethod
    def of(cls, name: str, found: Adjusted) -> Scenario:
        """Name a result."""
        return cls(name, found.estimate.lift, found.estimate.interval, found.revenue, found.sell_rate)


def scenarios_of(
    replayed: Adjusted, inferred: Adjusted, recovery: Inference, trial: PairedReplay, keys: Keys
) -> list[Scenario]:
    """List the scenarios, given the results on the logged bids and on the inferred values."""
    if not isinstance(recovery, TopValues):
        return [Scenario.of("bidders-ignore", replayed), Scenario.of("bidders-adjust", inferred)]
    cautious = recovery.under_shock()
    shocked = if_bidders_adjust(cautious, replace(on_values(trial, cautious.values()), shock=None), keys)
    return [Scenario.of("model", inferred), Scenario.of("hidden-shock", shocked), Scenario.of("worst-case", replayed)]
