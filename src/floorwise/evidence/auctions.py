"""A log as learners see it."""

from __future__ import annotations

import numpy as np

from floorwise.learn.auctions import Auctions
from floorwise.logs.log import AuctionLog
from floorwise.policies.limits import Limits


def auctions_of(log: AuctionLog, limits: Limits) -> Auctions:
    """Return the log's auctions, with only the columns that are known before each one."""
    table = log.columns.only([*log.audit.features, *filter(None, [limits.unsold_value_column])])
    floor = np.zeros(len(log)) if log.floor is None else log.floor
    return Auctions(table, log.top, log.second_price, log.weights, floor, limits.unsold(table), log.keys, log.time)
