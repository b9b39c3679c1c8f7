"""Learning a reserve for each buyer, from the curves that a ``BuyerRule`` gives each bid in its own reserve."""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BuyerRule, lazy_curves
from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import take_runs
from floorwise.core.columns import BIDDER, Categories, Table, take_or_missing
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.learn.base import ReserveEstimator
from floorwise.learn.constant import best_constant
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.learn.task import Learned, Task
from floorwise.policy.policy import Policy
from floorwise.policy.rules import WILDCARD, Key, RulesModel, RuleTable, as_values
from floorwise.policy.seller import Limits

#: A buyer has a reserve of its own from this many bids among the top two.
FEWEST = 50
_COMMON_SHARE = 0.3  # of the auctions, which also teach the floor for a buyer that has none of its own
_FITS = 2  # after the first, of a model with features, each of which costs a whole fit
_SWEEPS = 20  # after the first, at most, over a table of buyers alone


def learn_for_buyers(task: Task, estimator: ReserveEstimator, bids: Bids, rule: BuyerRule) -> Learned:
    """Learn floors that depend on the bidder, and on the features too if the estimator would use them."""
    seller = task.seller
    if seller.scale:
        raise InputError(
            "bad-option", "--per-buyer cannot be combined with multiples, a cap column, or fees. Leave those out."
        )
    if not len(bids.amount):
        return estimator.learn(task)
    bids = known_buyers(bids.distinct)
    bids = replace(bids, amount=np.minimum(bids.amount, task.auctions.top.max()))
    if not estimator.uses_features(task.auctions):
        table = best_table(estimator.weighed(task.auctions, seller), bids, rule, seller.limits)
        return Learned(Policy(method="rules", model=RulesModel(tables=[table]), seller=seller).under(seller))
    if seller.limits.min_sell_rate:  # reserves that sell enough under the lazy rule sell as much under the eager one
        among_bids = min(seller.limits.min_sell_rate / (task.auctions.sell_rate(0.0) or 1.0), 1.0)
        task = replace(task, seller=replace(seller, limits=replace(seller.limits, min_sell_rate=among_bids)))
        rule = BuyerRule()
    learned = _by_context(replace(task, needed=(BIDDER,)), estimator, bids, rule)
    terms = {"seller": seller, "buyers": cast(Categories, bids.bidder).levels}
    return Learned(
        learned.policy.model_copy(update=terms), [rival.model_copy(update=terms) for rival in learned.rivals]
    )


def known_buyers(bids: Bids) -> Bids:
    """Return the bids with names as rules see them, and none for buyers that are too rare to price."""
    assert bids.bidder is not None
    counts = np.bincount(bids.bidder.codes[bids.rank < 2] + 1, minlength=len(bids.bidder.levels) + 1)[1:]
    return replace(bids, bidder=bids.bidder.keeping(compress(bids.bidder.levels, counts >= FEWEST)).compacted())


def best_table(auctions: TrainingSet, bids: Bids, rule: BuyerRule, limits: Limits) -> RuleTable:
    """Return a reserve for each buyer, by exact sweeps of one buyer at a time, and the common floor for the rest."""
    assert bids.bidder is not None
    names = as_values(bids.bidder)
    common = best_constant(auctions, limits)
    floors = np.full(len(names.levels) + 1, common)
    plain = replace(auctions, features=Table(len(auctions)))
    spare_sales = (auctions.sell_rate(common) - wanted_sell_rate(auctions, limits)) * auctions.weight.sum()
    entered = [np.unique(bids.auction[names.codes == buyer]) for buyer in range(len(names.levels))]
    for sweep, sweep_rule in enumerate([BuyerRule(), *(rule for _ in rule.passes(_SWEEPS))]):
        before = floors.copy()
        for buyer, rows in enumerate(entered):
            present = bids.take(rows)
            codes = names.codes[take_runs(bids.starts, rows)[0]]
            curves = sweep_rule.own_curves(present, floors[codes]).take(codes == buyer)
            its_bids = replace(plain.take(rows[present.auction[codes == buyer]]), curves=curves)
            sell_rate = its_bids.sell_rate(floors[buyer])
            weight = its_bids.weight.sum()
            needed = max(sell_rate - max(spare_sales, 0.0) / weight, 0.0) if limits.min_sell_rate else None
            if len(curves.knots.at):
                floors[buyer] = best_constant(its_bids, replace(limits, min_sell_rate=needed))
            spare_sales += (its_bids.sell_rate(floors[buyer]) - sell_rate) * weight
        if sweep and (floors == before).all():
            break
    keys: list[Key] = [(name,) for name in (*names.levels, WILDCARD)]
    return RuleTable(fields=[BIDDER], keys=keys, floors=floors.tolist(), default=common)


def _by_context(task: Task, estimator: ReserveEstimator, bids: Bids, rule: BuyerRule) -> Learned:
    """Learn floors from the buyer and the features together, with a row for each bid.

    Some auctions are given again with no bidder, from which the model learns the common floor.
    """
    assert bids.bidder is not None
    by_bid = task.auctions.take(bids.auction)
    by_bid = replace(by_bid, features=by_bid.features.with_columns({BIDDER: bids.bidder}))
    common = bids.starts[:-1][(task.auctions.draw(Draw.COMMON_FLOOR) < _COMMON_SHARE) & (bids.counts > 0)]
    lazy = lazy_curves(bids)

    def fitted(curves: KnottedCurves) -> Learned:
        used = np.flatnonzero(np.diff(curves.knots.starts) > 0)
        rows = np.append(used, common)
        is_named = np.arange(len(rows)) < len(used)
        auctions = by_bid.take(rows)
        features = auctions.features.with_columns({BIDDER: take_or_missing(bids.bidder, np.where(is_named, rows, -1))})
        auctions = replace(auctions, features=features, curves=curves.take(rows).where(is_named, lazy.take(rows)))
        return estimator.learn(replace(task, auctions=auctions))

    learned = fitted(lazy)
    reserves = learned.policy.predict(by_bid.features)
    for _ in rule.passes(_FITS):
        learned = fitted(rule.own_curves(bids, reserves))
        reserves = (reserves + learned.policy.predict(by_bid.features)) / 2  # all move at once, so each goes halfway
    return learned
