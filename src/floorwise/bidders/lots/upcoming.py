"""Lots that are still to be offered, under the ensemble that fits the past ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.lots.ensemble import Ensemble
from floorwise.bidders.lots.observations import LogScale, Observations
from floorwise.bidders.lots.scenarios import lots_of
from floorwise.core.arrays import Floats, Keys
from floorwise.core.columns import Table, join_columns
from floorwise.replay.problem import Problem


class Upcoming(NamedTuple):
    """Their columns, the reserves that the house would give them, and their buy-now prices, which may be infinite."""

    table: Table
    usual_reserves: Floats
    buy_now: Floats
    keys: Keys


def with_upcoming(problem: Problem, upcoming: Upcoming) -> Ensemble:
    """Return the past lots and then the upcoming ones. Those have no weight, so they get levels and change none."""
    past = lots_of(problem)
    nothing = np.zeros(len(upcoming.table))
    columns = {name: join_columns([own, upcoming.table.columns[name]]) for name, own in past.features.columns.items()}
    top = np.append(past.top, nothing)
    lots = TrainingSet(
        features=Table(len(top), columns),
        curves=GainCurves(top, 0 * top),
        weight=np.append(past.weight, nothing),
        floor=0 * top,
        unsold=0 * top,
        keys=np.append(past.keys, upcoming.keys),
        time=None if past.time is None else np.append(past.time, np.full(len(nothing), past.time.max())),
    )

    log_scale = LogScale(problem.seller.side, problem.outside)
    observed = Observations.of(problem, log_scale)
    reserve = log_scale.of_prices(upcoming.usual_reserves)
    unobserved = Observations(
        seen=nothing.astype(np.int64),
        at=reserve,
        headroom=nothing + np.inf,
        depth=nothing,
        reserve=reserve,
        buy_now=log_scale.of_prices(upcoming.buy_now),
    )
    joined = [np.concatenate(fields) for fields in zip(observed, unobserved, strict=True)]
    log_scale = log_scale._replace(outside=np.append(problem.outside, nothing))
    return Ensemble.fit(lots, Observations(*joined), log_scale, problem.seller.basis.multiple_of)
