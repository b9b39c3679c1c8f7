"""Learning a reserve for each buyer, from the curves that a ``BuyerRule`` gives each bid in its own reserve.

Paes Leme, Pál and Vassilvitskii (WWW 2016) describe two rules. Under the lazy one, the top bidder is chosen first, and
must then meet its own reserve. The problem splits by winner, so one search for each buyer is exact. Under the eager
one, bidders under their reserves leave first. That problem is NP-hard, but with the other reserves fixed, one buyer's
best is again an exact search. So we start from the lazy reserves and go on by coordinate ascent.
"""

from __future__ import annotations

from dataclasses import replace
from itertools import compress
from typing import cast

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.buyer_rules import BuyerRule, lazy_curves
from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Ints, take_runs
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
_MIN_BIDS = 50
#: This share of the auctions also teaches the floor for a buyer that has none of its own.
_COMMON_SHARE = 0.3
#: The most rounds of ascent after the lazy start. A model with features gets few, since each costs a whole fit.
_MAX_TABLE_ROUNDS = 20
_MAX_MODEL_ROUNDS = 2


def learn_for_buyers(task: Task, estimator: ReserveEstimator, bids: Bids, rule: BuyerRule) -> Learned:
    """Learn floors that depend on the bidder, and on the features too if the estimator would use them."""
    seller = task.seller
    if seller.scale:
        raise InputError(
            "bad-option", "--per-buyer cannot be combined with multiples, a cap column, or fees. Leave those out."
        )
    if not len(bids.amount):
        return estimator.learn(task)

    bids = _drop_rare_names(bids.distinct)
    # The task's freak bids are capped already, and these must agree with them.
    bids = replace(bids, amount=np.minimum(bids.amount, task.auctions.top.max()))
    if not estimator.uses_features(task.auctions):
        table = best_table(estimator.prepare(task.auctions, seller), bids, rule, seller.limits)

        def as_policy(easing: float) -> Policy:
            model = RulesModel(tables=[table]).eased(easing)
            return Policy(method="rules", model=model, seller=seller).under(seller)

        return Learned(as_policy(0.0), lambda easing: as_policy(easing).model)

    if seller.limits.min_sell_rate:
        # The learner sees only auctions with a bid, so its limit is a share of those.
        share_with_bids = task.auctions.sell_rate(0.0) or 1.0
        limits = replace(seller.limits, min_sell_rate=min(seller.limits.min_sell_rate / share_with_bids, 1.0))
        task = replace(task, seller=replace(seller, limits=limits))
        # Reserves that sell enough under the lazy rule sell as much under the eager one.
        rule = BuyerRule()

    learned = _learn_with_features(replace(task, needed=(BIDDER,)), estimator, bids, rule)
    terms = {"seller": seller, "buyers": cast(Categories, bids.bidder).levels}
    baselines = [baseline.model_copy(update=terms) for baseline in learned.baselines]
    return Learned(learned.policy.model_copy(update=terms), learned.eased, baselines)


def _drop_rare_names(bids: Bids) -> Bids:
    """Return the bids without the names of buyers that are too rare to price."""
    assert bids.bidder is not None
    names = bids.bidder.levels
    codes = bids.bidder.codes[bids.rank < 2]
    counts = np.bincount(codes[codes >= 0], minlength=len(names))
    return replace(bids, bidder=bids.bidder.keeping(compress(names, counts >= _MIN_BIDS)).compacted())


def best_table(auctions: TrainingSet, bids: Bids, rule: BuyerRule, limits: Limits) -> RuleTable:
    """Return a reserve for each buyer, by exact searches for one buyer at a time, and the common floor for the rest."""
    assert bids.bidder is not None
    buyers = as_values(bids.bidder)
    common_floor = best_constant(auctions, limits)
    floors = np.full(len(buyers.levels) + 1, common_floor)  # the last serves bids with no name, whose code is -1
    featureless = replace(auctions, features=Table(len(auctions)))
    auctions_of_buyer = [np.unique(bids.auction[buyers.codes == buyer]) for buyer in range(len(buyers.levels))]

    def own_bids(buyer: int, rows: Ints, current_rule: BuyerRule) -> TrainingSet:
        """Return a row for each of the buyer's bids, with revenue as a curve in its reserve while the others stay."""
        contested = bids.take(rows)
        positions, _ = take_runs(bids.starts, rows)
        codes = buyers.codes[positions]
        is_own = codes == buyer
        curves = current_rule.own_curves(contested, floors[codes]).take(is_own)
        return replace(featureless.take(rows[contested.auction[is_own]]), curves=curves)

    # The buyers share one budget of sales: the weight that may go unsold before the limit binds.
    spare_sales = (auctions.sell_rate(common_floor) - wanted_sell_rate(auctions, limits)) * auctions.weight.sum()
    rules = [BuyerRule(), *(rule for _ in rule.passes(_MAX_TABLE_ROUNDS))]  # the lazy rule comes first
    for round_number, current_rule in enumerate(rules):
        before = floors.copy()
        for buyer, rows in enumerate(auctions_of_buyer):
            own = own_bids(buyer, rows, current_rule)
            sell_rate = own.sell_rate(floors[buyer])
            weight = own.weight.sum()
            least_rate = None
            if limits.min_sell_rate:
                least_rate = max(sell_rate - max(spare_sales, 0.0) / weight, 0.0)
            if len(cast(KnottedCurves, own.curves).knots.at):
                floors[buyer] = best_constant(own, replace(limits, min_sell_rate=least_rate))
            spare_sales += (own.sell_rate(floors[buyer]) - sell_rate) * weight
        if round_number > 0 and (floors == before).all():
            break

    keys: list[Key] = [(name,) for name in (*buyers.levels, WILDCARD)]
    return RuleTable(fields=[BIDDER], keys=keys, floors=floors.tolist(), default=common_floor)


def _learn_with_features(task: Task, estimator: ReserveEstimator, bids: Bids, rule: BuyerRule) -> Learned:
    """Learn floors from the buyer and the features together, with a row for each bid.

    Some auctions are given again with no bidder, from which the model learns the common floor.
    """
    assert bids.bidder is not None
    by_bid = task.auctions.take(bids.auction)
    by_bid = replace(by_bid, features=by_bid.features.with_columns({BIDDER: bids.bidder}))
    is_repeated = (task.auctions.draw(Draw.COMMON_FLOOR) < _COMMON_SHARE) & (bids.counts > 0)
    anonymous_rows = bids.starts[:-1][is_repeated]  # the top bids of those auctions
    lazy = lazy_curves(bids)

    def fit(curves: KnottedCurves) -> Learned:
        named_rows = np.flatnonzero(np.diff(curves.knots.starts) > 0)  # a bid with no knots has no say in revenue
        rows = np.append(named_rows, anonymous_rows)
        is_named = np.arange(len(rows)) < len(named_rows)
        bidder = take_or_missing(bids.bidder, np.where(is_named, rows, -1))

        auctions = by_bid.take(rows)
        features = auctions.features.with_columns({BIDDER: bidder})
        auctions = replace(auctions, features=features, curves=curves.take(rows).where(is_named, lazy.take(rows)))
        return estimator.learn(replace(task, auctions=auctions))

    learned = fit(lazy)
    reserves = learned.policy.predict(by_bid.features)
    for _ in rule.passes(_MAX_MODEL_ROUNDS):
        learned = fit(rule.own_curves(bids, reserves))
        reserves = (reserves + learned.policy.predict(by_bid.features)) / 2  # all move at once, so each goes halfway
    return learned
