"""A log as learners see it."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.pairs import dominant_bids
from floorwise.core.arrays import Floats, Mask, uniform
from floorwise.core.errors import InputError
from floorwise.core.progress import step
from floorwise.infer.values import Bids, Context, Recovery, context_of
from floorwise.learn.arrays import Auctions, Whole
from floorwise.logs.log import AuctionLog
from floorwise.policies.limits import Limits

_BY_REVENUE = 92  # the purpose of the random draw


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
    if log.parts is not None and log.auction != "first-price":
        return _by_revenue(log, limits)
    auctions = recovery_of(log, limits).values() if log.auction == "first-price" else auctions_of(log, limits)
    return _capped(auctions, auctions.top[~dominant_bids(auctions.top)].max())


def _capped(auctions: Auctions, cap: float) -> Auctions:
    return replace(auctions, top=np.minimum(auctions.top, cap), second=np.minimum(auctions.second, cap))


def _by_revenue(log: AuctionLog, limits: Limits) -> Auctions:
    """Draw a sample of a large log: half of it evenly, and half in proportion to the top bid. Weights undo that."""
    share, cap = log.sample_share, log.highest_sane_bid
    usual = float((np.minimum(log.top, cap) * log.weights).mean()) or 1.0

    def chance(part: AuctionLog) -> Floats:
        return np.minimum(share * (1 + np.minimum(part.top, cap) * part.weights / usual) / 2, 1.0)

    def is_drawn(part: AuctionLog) -> Mask:
        return uniform(part.keys, _BY_REVENUE) < chance(part)

    def prepare(part: AuctionLog) -> Auctions:
        return _capped(auctions_of(part, limits), cap)

    step("Sampling the auctions that carry the revenue")
    sample = AuctionLog.joined(log.gather(lambda part: part.take(is_drawn(part)).compacted()))
    whole = Whole(log, sample, prepare, chance(sample), is_drawn)
    return replace(prepare(sample), weight=sample.weights / whole.chance, whole=whole)
