"""A reserve for each buyer.

With the other buyers' reserves fixed, each bid has a gain curve in its own reserve, which any learner can climb. Under
the lazy rule those curves do not depend on the other reserves, so one pass is exact. Under the eager rule they do, and
passes are repeated from the lazy reserves.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from itertools import compress

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.curves import KnottedCurves
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER, Table, take_or_missing
from floorwise.core.ragged import take_runs
from floorwise.learn.constant import best_constant
from floorwise.learn.rules.cells import as_values
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.policy.policy import Policy
from floorwise.policy.rules import WILDCARD, Key, RuleTable
from floorwise.policy.seller import Limits

#: A buyer has a reserve of its own from this many bids among the top two.
FEWEST = 50
_COMMON, _COMMON_SHARE = 81, 0.3  # the purpose of the draw, and the share of auctions that also teach the common floor
_PASSES, _MOST_PASSES = 2, 20


def known_buyers(bids: Bids) -> Bids:
    """Return the bids with names as rules see them, and none for buyers that are too rare to price."""
    assert bids.bidder is not None
    counts = np.bincount(bids.bidder.codes[bids.rank < 2] + 1, minlength=len(bids.bidder.levels) + 1)[1:]
    return replace(bids, bidder=bids.bidder.keeping(compress(bids.bidder.levels, counts >= FEWEST)).compacted())


def own_curves(bids: Bids, reserves: Floats | None) -> KnottedCurves:
    """Return, for each bid, what it adds to its auction as a curve in its own reserve.

    ``reserves`` are every bid's under the eager rule, and None under the lazy one.
    """
    place, auction = np.arange(len(bids.amount)), bids.auction
    if reserves is None:
        rival, is_top, without, other = bids.second[auction], bids.rank == 0, np.zeros(len(place)), np.zeros(len(place))
        is_alone = is_top
    else:
        passed = bids.amount >= reserves
        left, amounts = bids.where(passed), np.append(bids.amount, 0.0)
        first, second, third = (left.at_rank(rank, place[passed], len(place))[auction] for rank in range(3))
        leader, follower = (
            np.where(first == place, second, first),
            np.where((first == place) | (second == place), third, second),
        )
        rival, is_top, is_alone = amounts[leader], place < leader, leader == len(place)
        without = np.maximum(np.append(reserves, 0.0)[leader], amounts[follower])
        other = np.maximum(bids.amount - without, 0.0)  # a runner-up adds what it drives the price up by
    nothing = np.zeros(len(place))
    own = (bids.amount, np.where(is_top, -without, other), is_top, is_alone)
    beaten = (rival * is_top, rival, -np.ones(len(place)), nothing)
    second_bid = np.where(is_top, rival, bids.amount)
    return KnottedCurves.of_rows(
        bids.amount, second_bid, *(np.column_stack(pair) for pair in zip(own, beaten, strict=True))
    )


def best_table(auctions: TrainingSet, bids: Bids, is_eager: bool, limits: Limits) -> RuleTable:
    """Return a reserve for each buyer, by exact sweeps of one buyer at a time, and the common floor for the rest."""
    assert bids.bidder is not None
    names, common = as_values(bids.bidder), best_constant(auctions, limits)
    floors, plain = np.full(len(names.levels) + 1, common), replace(auctions, features=Table(len(auctions)))
    spare = (auctions.sell_rate(common) - wanted_sell_rate(auctions, limits)) * auctions.weight.sum()
    met = [np.unique(bids.auction[names.codes == buyer]) for buyer in range(len(names.levels))]
    for turn in range(1 + _MOST_PASSES * is_eager):
        before = floors.copy()
        for buyer, rows in enumerate(met):
            present, codes = bids.take(rows), names.codes[take_runs(bids.starts, rows)[0]]
            curves = own_curves(present, floors[codes] if turn else None).take(codes == buyer)
            own = replace(plain.take(rows[present.auction[codes == buyer]]), curves=curves)
            now, total = own.sell_rate(floors[buyer]), own.weight.sum()
            needed = max(now - max(spare, 0.0) / total, 0.0) if limits.min_sell_rate else None
            if len(curves.knots.at):
                floors[buyer] = best_constant(own, replace(limits, min_sell_rate=needed))
            spare += (own.sell_rate(floors[buyer]) - now) * total
        if turn and (floors == before).all():
            break
    keys: list[Key] = [(each,) for each in (*names.levels, WILDCARD)]
    return RuleTable(fields=[BIDDER], keys=keys, floors=floors.tolist(), default=common)


def by_context(learn: Callable[[TrainingSet], Policy], auctions: TrainingSet, bids: Bids, is_eager: bool) -> Policy:
    """Learn floors from the buyer and the features together.

    Some auctions are given again with no bidder, from which the model learns the common floor.
    """
    assert bids.bidder is not None
    pairs = auctions.take(bids.auction)
    pairs = replace(pairs, features=pairs.features.with_columns({BIDDER: bids.bidder}))
    common = bids.starts[:-1][(auctions.draw(_COMMON) < _COMMON_SHARE) & (bids.counts > 0)]
    lazy = own_curves(bids, None)

    def fitted(curves: KnottedCurves) -> Policy:
        used = np.flatnonzero(np.diff(curves.knots.starts) > 0)
        rows, is_own = np.append(used, common), np.arange(len(used) + len(common)) < len(used)
        found = pairs.take(rows)
        bidder = take_or_missing(bids.bidder, np.where(is_own, rows, -1))
        mixed = curves.take(rows).where(is_own, lazy.take(rows))
        return learn(replace(found, features=found.features.with_columns({BIDDER: bidder}), curves=mixed))

    policy = fitted(lazy)
    reserves = policy.predict(pairs.features)
    for _ in range(_PASSES * is_eager):
        policy = fitted(own_curves(bids, reserves))
        reserves = (reserves + policy.predict(pairs.features)) / 2  # all buyers move at once, so each goes halfway
    return policy.model_copy(update={"buyers": bids.bidder.levels})
