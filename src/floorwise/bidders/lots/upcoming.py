"""Lots that are still to be offered, under the accounts of bidders that fit the past ones."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.auction.curves import GainCurves
from floorwise.auction.training import TrainingSet
from floorwise.bidders.lots.bidding import Bidding
from floorwise.bidders.lots.scenarios import lots_of
from floorwise.bidders.lots.sightings import Sightings, Strengths
from floorwise.core.arrays import Floats, Keys
from floorwise.core.columns import Table, join_columns
from floorwise.replay.problem import Problem


class Upcoming(NamedTuple):
    """Their columns, the reserves that the house would give them, and their buy-now prices, which may be infinite."""

    table: Table
    usual_reserves: Floats
    buy_now: Floats
    keys: Keys


def with_upcoming(problem: Problem, upcoming: Upcoming) -> Bidding:
    """Return the past lots and then the upcoming ones. Those have no weight, so they get levels and change none."""
    past = lots_of(problem)
    nothing = np.zeros(len(upcoming.table))
    columns = {name: join_columns([own, upcoming.table.columns[name]]) for name, own in past.features.columns.items()}
    top, weight, outside = (np.append(values, nothing) for values in (past.top, past.weight, problem.outside))
    lots = TrainingSet(
        features=Table(len(top), columns),
        curves=GainCurves(top, 0 * top),
        weight=weight,
        floor=0 * top,
        unsold=0 * top,
        keys=np.append(past.keys, upcoming.keys),
        time=None if past.time is None else np.append(past.time, np.full(len(nothing), past.time.max())),
    )
    strengths = Strengths(problem.seller.side, problem.outside)
    reserve, buy_now = map(strengths.of_prices, (upcoming.usual_reserves, upcoming.buy_now))
    unseen = Sightings(nothing.astype(np.int64), reserve, nothing + np.inf, nothing, reserve, buy_now)
    sightings = Sightings(*map(join_columns, map(list, zip(Sightings.of(problem, strengths), unseen, strict=True))))
    return Bidding.fitted(lots, sightings, strengths._replace(outside=outside), problem.seller.basis.multiple_of)
