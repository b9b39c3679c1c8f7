"""Parting the auctions that floors are learned from, and those that judge them."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Mask
from floorwise.core.draws import Draw
from floorwise.core.errors import InputError
from floorwise.read.log import AuctionLog
from floorwise.replay.problem import ParentProblem, Problem


@dataclass(frozen=True)
class Split:
    """A problem in two parts. ``is_learned_from`` marks the first in any auctions of the same log."""

    train: Problem
    test: Problem
    parent: ParentProblem
    is_learned_from: Callable[[Auctions], Mask]

    def with_features(self, features: list[str]) -> Split:
        """Return the split in which floors may depend on just these columns."""
        parent = self.parent._replace(whole=self.parent.whole.with_features(features))
        train = self.train.with_features(features)
        return replace(self, train=train, test=self.test.with_features(features), parent=parent)


def hold_out(problem: Problem, share: float, seed: int) -> Split:
    """Hold out the latest auctions, never parting equal times; or a random share, if times do not differ."""
    is_held = held_out(problem, share, seed)
    held = is_held(problem.auctions)
    if not held.any():  # one auction is scored on itself, and the verdict is that the data is too little
        return Split(problem, problem, ParentProblem(problem), lambda part: np.ones(len(part), np.bool_))

    def is_learned_from(part: Auctions) -> Mask:
        return ~is_held(part)

    return Split(problem.where(is_learned_from), problem.where(is_held), ParentProblem(problem, held), is_learned_from)


def held_out(log: AuctionLog, share: float, seed: int) -> Callable[[Auctions], Mask]:
    """Return what marks the held-out auctions in any part of the log."""
    if not 0 < share < 1:
        raise InputError("bad-option", f"--holdout is {share}. Give a fraction between 0 and 1, such as 0.25.")
    train_size = round(len(log) * (1 - share))
    train_size = max(min(train_size, len(log) - 1), 1)  # an auction on each side, if there are two

    if log.time is not None and log.time[0] != log.time[-1]:
        # Cut at the nearest change of time, so that auctions with equal times stay together.
        cuts = np.flatnonzero(log.time[1:] != log.time[:-1]) + 1
        cut = cuts[np.argmin(np.abs(cuts - train_size))]
        first_held_time = log.auctions.timestamps[cut]
        return lambda part: part.timestamps >= first_held_time

    # Each auction's draw follows from its key, so any part of the log can be split by itself.
    draws = Draw.HOLD_OUT.of(log.auctions.keys, seed=seed)
    last_train_draw = np.partition(draws, train_size - 1)[train_size - 1]
    return lambda part: Draw.HOLD_OUT.of(part.keys, seed=seed) > last_train_draw
