"""From a problem to what a learner may know of it."""

from __future__ import annotations

import math
from collections.abc import Collection
from dataclasses import replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.pairs import dominant_bids
from floorwise.auction.training import FullLog, TrainingSet
from floorwise.bidders.registry import scenarios_of
from floorwise.core.arrays import Floats, Mask
from floorwise.core.dataset import Parts
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.replay.problem import Problem


def to_learn_from(problem: Problem, bid_columns: Collection[str] = (), reaction: float = 1.0) -> TrainingSet:
    """Return the auctions with the gain curves of the scenario that guides.

    A freak bid is cut down, or the best floor would chase it. ``bid_columns`` name columns that describe a bid, of
    which each auction takes its top bid's value as a feature. ``reaction`` is the share of auctions that follow the
    guide, where the others keep their logged bids.
    """
    scenarios = scenarios_of(problem)
    if scenarios.guide is scenarios.replay and problem.dataset.parts:
        return _sample_by_revenue(problem, problem.dataset.parts, bid_columns)

    auctions = scenarios.guide.auctions_to_learn_from()
    curves = auctions.curves
    if reaction < 1:
        reacts = auctions.draw(Draw.BIDDERS_ADJUST) < reaction
        curves = curves.where(reacts, problem.logged_curves)
    highest_ordinary_bid = curves.top[~dominant_bids(curves.top)].max()
    curves = curves.capped(highest_ordinary_bid)
    return with_bid_columns(replace(auctions, curves=curves), problem.auctions.bids, bid_columns)


def with_bid_columns(auctions: TrainingSet, bids: Bids, names: Collection[str]) -> TrainingSet:
    """Add, as features, the values that each auction's top bid has in these columns."""
    return replace(auctions, features=auctions.features.with_columns(bids.top_columns(names)))


def _sample_by_revenue(problem: Problem, parts: Parts[Auctions], bid_columns: Collection[str]) -> TrainingSet:
    """Draw an importance sample of a large log: half of it evenly, and half in proportion to the top bid.

    Each auction's weight is divided by its chance of being drawn, so that weighted sums stay unbiased.
    """
    share = problem.sample_share
    cap = problem.audit.highest_sane_bid or math.inf
    mean_stake = float((np.minimum(problem.top, cap) * problem.auctions.weights).mean()) or 1.0
    empty = problem.emptied()

    def chance(part: Auctions) -> Floats:
        relative_stake = np.minimum(part.bids.top, cap) * part.weights / mean_stake
        return np.minimum(share * (1 + relative_stake) / 2, 1.0)

    def is_drawn(part: Auctions) -> Mask:
        return Draw.REVENUE_SAMPLE.of(part.keys) < chance(part)

    def as_training_set(part: Auctions) -> TrainingSet:
        posed = empty.with_auctions(part)
        return with_bid_columns(posed.training_set(posed.logged_curves.capped(cap)), part.bids, bid_columns)

    step("Sampling the auctions that carry the revenue")
    sample = Auctions.joined(parts.map(lambda part: part.take(is_drawn(part)).compacted()))
    undrawn = parts.then(lambda part: part.take(~is_drawn(part)))
    whole = FullLog(parts.then(as_training_set), undrawn.then(as_training_set), chance(sample))
    return replace(as_training_set(sample), weight=sample.weights / whole.chance, whole=whole)
