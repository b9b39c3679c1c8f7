"""From a log to what a learner may know of it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.curves import GainCurves
from floorwise.auction.pairs import dominant_bids
from floorwise.auction.position import Position
from floorwise.auction.sanity_checks import IGNORED
from floorwise.auction.training import FullLog, TrainingSet
from floorwise.bidders.slot_values import SlotValues
from floorwise.bidders.top_values import TopValues, lots_of
from floorwise.bidders.values import Recovery, context_of
from floorwise.core.arrays import Floats, Mask, uniform
from floorwise.core.columns import Rows
from floorwise.core.errors import InputError
from floorwise.core.progress import step
from floorwise.policy.seller import Limits
from floorwise.read.log import AuctionLog

_BY_REVENUE, _ADJUSTS = 92, 93  # purposes of the random draws


Inference = Recovery | SlotValues | TopValues


def as_bid(log: AuctionLog, limits: Limits) -> TrainingSet:
    """Return the log's auctions with the bids as they were, and only the columns that are known beforehand."""
    return _with_curves(log, limits, log.need_mechanism().gain_curves(log.auctions.demand.distinct))


def as_valued(log: AuctionLog, limits: Limits, values: Bids) -> TrainingSet:
    """Return the log's auctions as they would run on these values, once bidders have adjusted."""
    mechanism = log.need_mechanism().given_values
    assert mechanism is not None
    return _with_curves(log, limits, mechanism.gain_curves(values))


def top_two(log: AuctionLog) -> TrainingSet:
    """Return the log's auctions for a model of their prices, which needs no mechanism."""
    return _with_curves(log, Limits(), GainCurves(log.top, log.second))


def _with_curves(log: AuctionLog, limits: Limits, curves: GainCurves) -> TrainingSet:
    auctions = log.auctions
    table = auctions.columns.only([*log.audit.features, *limits.columns])
    return TrainingSet(
        table, curves, auctions.weights, auctions.floors, limits.payoff(table).unsold, auctions.keys, auctions.time
    )


def expects_adjusting(log: AuctionLog) -> bool:
    """Return whether inferred values are a better guide than the bids: not if bidders are seen to ignore floors."""
    return log.need_mechanism().given_values is not None and not log.audit.warning(IGNORED)


def recovery_of(log: AuctionLog, whole: AuctionLog | None = None, rows: Rows = slice(None)) -> Inference:
    """Infer the values that the log hides.

    If it is these ``rows`` of a ``whole`` log, price levels are judged on all of that, which has less noise.
    """
    step("Inferring bidders' values")
    mechanism, whole = log.need_mechanism(), log if whole is None else whole
    auctions, bids = as_bid(log, Limits()), log.auctions.demand.distinct
    if mechanism.hides_top_bid:
        return TopValues(auctions, bids.second, lots_of(as_bid(whole, Limits())).take(rows))
    if mechanism.rivals_known and not bids.complete:
        raise InputError(
            "bad-option",
            f"--rivals known needs each auction's number of bidders, and {log.name} has only the top two bids. "
            "Export one row per bid, or leave the option out.",
        )
    context = context_of(as_bid(whole, Limits()), whole.auctions.demand.distinct, mechanism.rivals_known).take(rows)
    if isinstance(mechanism, Position):
        return SlotValues(auctions, bids, context.level, mechanism)
    return Recovery(auctions, bids, context, mechanism.rivals_known)


def to_learn_from(
    log: AuctionLog, limits: Limits, bid_columns: Collection[str] = (), reaction: float = 1.0
) -> TrainingSet:
    """Return what a learner may know of the log. Where bidders adjust to floors, that is their values.

    A freak bid is cut down, or the best floor would chase it. ``bid_columns`` name columns that describe a bid, of
    which each auction takes its top bid's value as a feature. If bidders adjust only in part, ``reaction`` is the share
    of auctions in which they do.
    """
    if expects_adjusting(log):
        inferred = recovery_of(log)
        found = as_valued(log, limits, inferred.values())
        if isinstance(inferred, TopValues):
            found = replace(found, curves=inferred.expected_curves())
        if reaction < 1:
            curves, adjusts = (found.curves, as_bid(log, limits).curves), found.draw(_ADJUSTS) < reaction
            found = replace(found, curves=curves[0].where(adjusts, curves[1]))
    elif log.dataset.parts is None:
        found = as_bid(log, limits)
    else:
        return _by_revenue(log, limits, bid_columns)
    found = with_bid_columns(found, log.auctions.bids, bid_columns)
    return replace(found, curves=found.curves.capped(found.top[~dominant_bids(found.top)].max()))


def with_bid_columns(auctions: TrainingSet, bids: Bids, names: Collection[str]) -> TrainingSet:
    """Add, as features, the values that each auction's top bid has in these columns."""
    return replace(auctions, features=auctions.features.with_columns(bids.top_columns(names)))


def _by_revenue(log: AuctionLog, limits: Limits, bid_columns: Collection[str]) -> TrainingSet:
    """Draw a sample of a large log: half of it evenly, and half in proportion to the top bid. Weights undo that."""
    share, cap, holding = log.sample_share, log.audit.highest_sane_bid or math.inf, log.holder()
    usual = float((np.minimum(log.top, cap) * log.auctions.weights).mean()) or 1.0

    def chance(part: Auctions) -> Floats:
        return np.minimum(share * (1 + np.minimum(part.bids.top, cap) * part.weights / usual) / 2, 1.0)

    def is_drawn(part: Auctions) -> Mask:
        return uniform(part.keys, _BY_REVENUE) < chance(part)

    def prepared(part: Auctions) -> TrainingSet:
        found = with_bid_columns(as_bid(holding(part), limits), part.bids, bid_columns)
        return replace(found, curves=found.curves.capped(cap))

    step("Sampling the auctions that carry the revenue")
    parts = log.dataset.parts
    assert parts is not None
    sample = Auctions.joined(parts.map(lambda part: part.take(is_drawn(part)).compacted()))
    undrawn = parts.then(lambda part: part.take(~is_drawn(part)))
    whole = FullLog(parts.then(prepared), undrawn.then(prepared), chance(sample))
    return replace(prepared(sample), weight=sample.weights / whole.chance, whole=whole)
