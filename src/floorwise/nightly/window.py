"""The auctions that a night learns from."""

from __future__ import annotations

import math
from dataclasses import replace

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.core.arrays import Mask
from floorwise.core.dates import DAY
from floorwise.core.draws import Draw
from floorwise.policy.arms import CANDIDATE, CURRENT
from floorwise.policy.rules import RuleTable
from floorwise.read.log import AuctionLog
from floorwise.replay.paired import MIN_AUCTIONS
from floorwise.replay.pricing import priced_by
from floorwise.replay.problem import Problem

_JUMP = math.log(1.3)  # a larger move in prices from one day to the next makes earlier days useless
_JUMP_Z = 3  # standard errors by which a move must exceed that
_WINSORISED_AT = 0.99  # a quantile, so that one freak bid makes no jump


def with_floors(problem: Problem, current: RuleTable | None) -> Problem:
    """Give a log that names no floors those of the live table, if it seems to have been made under them."""
    if problem.floor is not None or current is None:
        return problem
    floors = np.where(problem.auctions.in_arms(CONTROL, NOT_FLOORED), 0.0, priced_by(current, problem).floors)
    if not hides_low_bids(problem.top, problem.second, floors):
        return problem
    return problem.with_auctions(replace(problem.auctions, floor=floors))


def floor_free(log: Problem) -> Mask:
    """Mark the auctions that ran with no floor, and not merely under a rule of 0."""
    if log.floor is None:
        return np.ones(len(log), np.bool_)
    arms = log.auctions.arm.levels if log.auctions.arm else []
    floored_arms = [name for name in arms if name.startswith((CURRENT, CANDIDATE))]
    return (log.raised_floors == 0) & ~log.auctions.in_arms(*floored_arms)


def latest(log: AuctionLog, parts: int, longest: float = math.inf) -> Mask:
    """Mark the auctions to hold out: the last of so many equal ``parts`` of the log's time, but at most ``longest``."""
    timestamps = log.auctions.timestamps
    span = int(timestamps[-1] - timestamps[0])
    return timestamps > timestamps[-1] - min(span // parts, longest)


def thinned(log: AuctionLog, rows: Mask, most: int) -> Mask:
    """Mark about ``most`` of those auctions, or all of them if there are no more."""
    return rows if rows.sum() <= most else rows & (Draw.NIGHTLY_SAMPLE.of(log.auctions.keys) < most / rows.sum())


def last_jump(log: Problem) -> int | None:
    """Return the latest time, in whole days back from the end, at which the level of top bids jumped."""
    end = int(log.auctions.timestamps[-1])
    age = (end - log.auctions.timestamps) // DAY
    # A change of floors moves the logged bids too, so auctions without one are used if every day has enough.
    rows = floor_free(log)
    if np.bincount(age, rows).min() < MIN_AUCTIONS:
        rows = np.ones(len(log), np.bool_)

    top = np.minimum(log.top[rows], np.quantile(log.top[rows], _WINSORISED_AT))
    counts = np.bincount(age[rows])
    means = np.bincount(age[rows], top) / np.maximum(counts, 1)
    for day in range(len(counts) - 1):
        pair = slice(day, day + 2)
        if counts[pair].min() < MIN_AUCTIONS or not means[pair].all():
            continue
        standard_error = top.std() / top.mean() * math.sqrt((1 / counts[pair]).sum())
        if abs(math.log(means[day] / means[day + 1])) > _JUMP + _JUMP_Z * standard_error:
            return end - (day + 1) * DAY
    return None
