"""Scoring lower floors on a log's floor-free slice, the only auctions that can show what they earn."""

from __future__ import annotations

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import depends_on, hides_low_bids
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.arrays import Floats
from floorwise.core.columns import DAY
from floorwise.core.errors import Notice
from floorwise.decide.verdict import MIN_AUCTIONS
from floorwise.learn.training import as_bid
from floorwise.policy.policy import Policy
from floorwise.policy.seller import Limits
from floorwise.read.log import AuctionLog
from floorwise.replay.pricing import priced

_MOST_ROWS = 200_000
_CHECK = 54  # the purpose of the random draw


class Slice(NamedTuple):
    """A random floor-free share of the traffic, and what gives the floor that each auction had or would have had."""

    share: float
    usual_floors: Callable[[AuctionLog], Floats]

    @classmethod
    def given(cls, share: float, policy: Policy) -> Slice:
        """Return the slice of traffic that otherwise runs on a known policy."""
        return cls(float(share), lambda log: priced(policy, log)[0].floors)

    def weights(self, floor: Floats, usual: Floats, lowest: Floats) -> Floats:
        """Return how much each auction counts when the ``lowest`` floor tried on it is compared.

        Where that is under the usual floor, the slice stands in for everyone. Elsewhere all auctions count alike.
        """
        return np.where(lowest < usual, (floor == 0) / self.share, 1.0)

    def notice(self, is_baseline: bool) -> Notice:
        """Say how the slice was used."""
        also = " On those auctions the baseline is the floor that like auctions had." if is_baseline else ""
        return Notice(
            "floor-free-slice",
            f"{self.share:.1%} of the scored auctions ran with no floor and look like a random slice, so floors under "
            f"the logged ones were scored on them alone.{also}",
        )


def find_slice(log: AuctionLog) -> Slice | None:
    """Return the slice, if there is one, it looks random, and the features tell what its floors would have been."""
    if log.floor is None or min((free := log.floor == 0).sum(), (~free).sum()) < MIN_AUCTIONS:
        return None
    auctions = as_bid(log, Limits())
    if not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return None
    inputs = make_inputs(auctions)
    codings, start = [each.coding for each in inputs], None if log.time is None else log.auctions.ticks[0]

    def coded(part: AuctionLog) -> list[np.ndarray]:
        hours = [] if start is None else [np.maximum(part.auctions.ticks - start, 0) // (DAY // 24)]
        return [*(coding.slots(part.columns) for coding in codings), *hours]

    groups = [each.bin_of[each.slots].astype(np.int64) for each in inputs]
    columns = coded(log)
    if any(depends_on(free, each) for each in [*groups, *(hours // 24 for hours in columns[len(inputs) :])]):
        return None
    guess = _floor_guesser(auctions, columns)
    if guess is None:
        return None

    def usual_floors(part: AuctionLog) -> Floats:
        assert part.floor is not None
        return np.where(part.floor > 0, part.floor, guess(coded(part), len(part)))

    # Above the floor the two kinds of auction see the same bids, if chance alone set them apart.
    usual = usual_floors(log)
    if depends_on(free, (auctions.top >= usual).astype(np.int64) + (auctions.second >= usual)):
        return None
    return Slice(auctions.mean(free), usual_floors)


def _floor_guesser(
    auctions: TrainingSet, columns: list[np.ndarray]
) -> Callable[[list[np.ndarray], int], Floats] | None:
    """Learn the floors in force from the auctions that had one. None unless 90% of them can be reproduced."""
    from sklearn.tree import DecisionTreeRegressor

    floored = auctions.floor > 0
    logs = np.log(auctions.floor[floored])
    # A level's mean floor puts levels with like floors side by side, so the tree needs few splits.
    means = [
        np.bincount(each[floored], logs, each.max() + 1) / np.maximum(np.bincount(each, floored), 1) for each in columns
    ]

    def matrix(coded: list[np.ndarray], length: int) -> Floats:
        usual = (mean.take(each, mode="clip") for mean, each in zip(means, coded, strict=True))
        return np.column_stack([np.zeros(length), *coded, *usual])

    def guess(coded: list[np.ndarray], length: int) -> Floats:
        return known[np.rint(tree.predict(matrix(coded, length))).astype(np.int64)]

    draw, known = auctions.draw(_CHECK), np.unique(auctions.floor[floored])
    check, learn = floored & (draw < 0.1), floored & (draw >= 0.1) & (draw < 0.1 + _MOST_ROWS / len(draw))
    tree = DecisionTreeRegressor(random_state=0)
    tree.fit(matrix([each[learn] for each in columns], learn.sum()), np.searchsorted(known, auctions.floor[learn]))
    checked = guess([each[check] for each in columns], check.sum())
    return guess if np.mean(np.abs(checked / auctions.floor[check] - 1) < 0.02) >= 0.9 else None
