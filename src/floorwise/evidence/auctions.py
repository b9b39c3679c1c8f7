"""A log as learners see it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.bids import dominant_bids
from floorwise.errors import InputError
from floorwise.learn.auctions import Auctions
from floorwise.learn.values import Bids, Context, Recovery, context_of
from floorwise.logs.log import AuctionLog
from floorwise.policies.limits import Limits
from floorwise.progress import step


def auctions_of(log: AuctionLog, limits: Limits) -> Auctions:
    """Return the log's auctions, with only the columns that are known before each one.

    At first price the winner pays its own bid, so that stands as the second: a floor can only lose sales.
    """
    table = log.columns.only([*log.audit.features, *filter(None, [limits.unsold_value_column])])
    floor = np.zeros(len(log)) if log.floor is None else log.floor
    return Auctions(table, log.top, log.price_paid, log.weights, floor, limits.unsold(table), log.keys, log.time)


def bids_of(log: AuctionLog) -> Bids:
    """Return all the bids of a first-price log, or the top two if it has no more."""
    if log.bids is not None:
        return Bids(*log.bids, complete=True, rivals_known=log.rivals_known)
    if log.rivals_known:
        raise InputError(
            "bad-option",
            f"--rivals known needs each auction's number of bidders, and {log.audit.files[0]} has only the top two "
            "bids. Export one row per bid, or leave the option out.",
        )
    pairs = np.column_stack([log.top, log.second])
    return Bids(pairs[pairs > 0], np.nonzero(pairs > 0)[0], complete=False)


def recovery_of(log: AuctionLog, limits: Limits, context: Context | None = None) -> Recovery:
    """Recover a first-price log's values. A ``context`` fitted on a longer log has less noise than its own."""
    step("Recovering bidders' values")
    auctions, bids = auctions_of(log, limits), bids_of(log)
    return Recovery(auctions, bids, context_of(auctions, bids) if context is None else context)


def to_learn_from(log: AuctionLog, limits: Limits) -> Auctions:
    """Return what a learner may know of the log: at first price the values, never the bids.

    A freak bid is cut down, or the best floor would chase it.
    """
    auctions = recovery_of(log, limits).values() if log.auction == "first-price" else auctions_of(log, limits)
    top = np.minimum(auctions.top, auctions.top[~dominant_bids(auctions.top)].max())
    return replace(auctions, top=top, second=np.minimum(auctions.second, top))
