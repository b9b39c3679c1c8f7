"""How a test's arms lie in time: its pages, the spans over which the arms' shares held, and a switchback's periods.

A log seldom records its design, so these are inferred from the auctions' times and arms. Auctions are in order of time.
"""

from __future__ import annotations

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Ints, Mask, number_rows
from floorwise.core.dates import DAY
from floorwise.replay.problem import Problem

_LARGEST_PAGE = 20  # with more auctions at each time, the clock is too coarse to tell which shared a page
_SMALLEST_SPAN = 40  # pages for each arm; a day with fewer cannot show their spread, so such days are joined
_CHANGE_POINT_LIMIT = 36.0  # a chi-squared statistic that chance hardly ever reaches, wherever a day is cut

_LEAST_CORRELATION = 0.8  # of arms within a group, from which the group is taken to have drawn one
_FEWEST_DISAGREEMENTS = 15  # that chance would bring; with fewer, their absence shows nothing

_PAGES_IN_A_STRETCH = 20  # in a row, by whose arms a period shorter than a day is recognised
_PARTS_OF_A_RUN = 4  # an arm that is seen in each is no mere leftover of a switch
_FEWEST_RUNS = 4  # from which a period's length is estimated
_SHORT_RUN_QUANTILE = 0.15  # a run of this rank is taken to be one period long
_MOST_PERIODS_IN_A_RUN = 4  # on average; random draws give about two


def number_groups(*columns: np.ndarray) -> Ints:
    """Number the distinct combinations of the columns' values, from 0."""
    return number_rows(columns, len(columns[0]))


def first_rows(group: Ints) -> Ints:
    """Return the first row of each stretch of equal numbers, such as each page's first auction."""
    return np.flatnonzero(np.diff(group, prepend=-1))


def on_weekend(day: Ints) -> Mask:
    """Mark Saturdays and Sundays among days that are counted from 1 January 1970, a Thursday."""
    return (day + 3) % 7 >= 5


def determines_arm(group: Ints, arm: Ints) -> bool:
    """Return whether two auctions of one group nearly always share their arm, where chance would often part them.

    One less the ratio of observed to expected disagreement is the intraclass correlation of the arms.
    """
    arm_count = int(arm.max()) + 1
    group_count = int(group.max()) + 1
    counts = np.bincount(group * arm_count + arm, minlength=group_count * arm_count).reshape(-1, arm_count)
    counts = counts[counts.any(axis=1)]
    sizes = counts.sum(axis=1)
    shares = counts.sum(axis=0) / len(arm)

    expected = (1 - (shares**2).sum()) * (sizes - 1).sum()
    observed = (sizes - (counts**2).sum(axis=1) / sizes).sum()
    return bool(expected >= _FEWEST_DISAGREEMENTS and observed <= (1 - _LEAST_CORRELATION) * expected)


def number_pages(problem: Problem) -> Ints:
    """Number each auction's page. The slots of a page share a time, and draw one arm."""
    if problem.time is not None and not problem.terms.is_totals:
        page = _count_rises(problem.auctions.timestamps)
        if page[-1] * _LARGEST_PAGE >= len(problem):
            return page
    return np.arange(len(problem))


def _count_rises(values: Ints) -> Ints:
    """Number sorted values from 0, with one number for those that are equal."""
    return np.cumsum(np.diff(values, prepend=values[0]) > 0, dtype=np.int64)


def number_spans(problem: Problem, arm: Ints, page: Ints) -> Ints:
    """Number each auction's span: its day, cut by binary segmentation wherever the arms' shares changed."""
    if problem.time is None:
        return np.zeros(len(problem), np.int64)
    firsts = first_rows(page)
    timestamps = problem.auctions.timestamps[firsts]
    page_arm = arm[firsts]
    arm_count = int(arm.max()) + 1
    day = _join_thin_days(timestamps, _SMALLEST_SPAN * arm_count)

    is_start = np.diff(day, prepend=-1) > 0
    edges = [*np.flatnonzero(is_start).tolist(), len(day)]
    pending = list(pairwise(edges))
    while pending:
        start, stop = pending.pop()
        cut = _find_change_point(page_arm[start:stop], timestamps[start:stop])
        if cut is not None:
            is_start[start + cut] = True
            pending += [(start, start + cut), (start + cut, stop)]
    return (np.cumsum(is_start) - 1)[page]


def _join_thin_days(timestamps: Ints, size: int) -> Ints:
    """Number each time's day from 0. If days average under ``size`` times, join them into blocks of about so many."""
    day = _count_rises(timestamps // DAY)
    if len(timestamps) >= size * (day[-1] + 1):
        return day
    start_of_day = np.searchsorted(day, day)
    last_block = max(len(timestamps) // size - 1, 0)
    block = np.minimum(start_of_day // size, last_block)
    return np.unique(block, return_inverse=True)[1]


def _find_change_point(arm: Ints, timestamps: Ints) -> int | None:
    """Return the place at which the shares before and after differ most, if chance cannot explain it."""
    count = len(arm)
    places = np.flatnonzero(np.diff(timestamps) > 0) + 1
    places = places[(places >= _SMALLEST_SPAN) & (places <= count - _SMALLEST_SPAN)]

    chi_squared = np.zeros(len(places))
    for number in np.unique(arm):
        seen = np.cumsum(arm == number)
        expected = seen[-1] * places / count
        variance = expected * (1 - places / count) + 1
        chi_squared += (seen[places - 1] - expected) ** 2 / variance

    if chi_squared.max(initial=0) > _CHANGE_POINT_LIMIT:
        return int(places[chi_squared.argmax()])
    return None


class Runs(NamedTuple):
    """The stretches of time in each of which one arm, its leader, had nearly all the traffic.

    Attributes
    ----------
    edges : array
        The time at which each run begins, and then the end of the last.
    leaders : array
        Each run's leader.
    side_arms : array
        The arms that ran all through some run that another led.
    """

    edges: Ints
    leaders: Ints
    side_arms: Ints

    @property
    def is_switchback(self) -> bool:
        """Whether each arm ran alone, or several led more than once."""
        returning_leaders = np.count_nonzero(np.bincount(self.leaders) > 1)
        return bool(len(self.side_arms) == 0 or returning_leaders > 1)

    @property
    def is_succession(self) -> bool:
        """Whether each leader took the last one's place for good, while other arms ran beside them."""
        each_led_once = np.bincount(self.leaders).max() == 1
        return bool(each_led_once and not np.isin(self.side_arms, self.leaders).any())

    def period_edges(self) -> Ints:
        """Return the times at which the arm changed, and those at which the same arm was drawn again.

        Runs of 1, 2, 1 and 3 hours are seven periods of an hour. Random draws change the arm about every other period.
        With far fewer changes, each run counts as one draw.
        """
        lengths = np.diff(self.edges)
        if len(lengths) < _FEWEST_RUNS:
            return self.edges

        whole = lengths[1:-1]  # the log may cut the first run and the last short
        short = np.quantile(whole, _SHORT_RUN_QUANTILE, method="lower")
        period = np.median(whole[whole <= 1.5 * short])  # of the runs that are nearer to one period than to two
        counts = np.maximum(np.round(lengths / period), 1).astype(np.int64)
        if counts.sum() > _MOST_PERIODS_IN_A_RUN * len(lengths):
            return self.edges

        starts = [
            start + np.arange(count) * (length // count)
            for start, length, count in zip(self.edges[:-1], lengths, counts, strict=True)
        ]
        return np.concatenate([*starts, self.edges[-1:]])


def find_runs(problem: Problem, arm: Ints, page: Ints) -> Runs | None:
    """Return the runs if nearly all traffic had one arm at a time, and else None."""
    if problem.time is None:
        return None
    firsts = first_rows(page)
    timestamps = problem.auctions.timestamps[firsts]
    page_arm = arm[firsts]

    group = number_groups(timestamps // DAY)
    if not determines_arm(group, page_arm):
        group = number_groups(np.searchsorted(timestamps, timestamps) // _PAGES_IN_A_STRETCH)
        if not determines_arm(group, page_arm):
            return None

    starts, leaders = find_switches(group, page_arm)
    side_arms: list[int] = []
    for run, leader in zip(np.split(page_arm, starts[1:]), leaders, strict=True):
        arms_by_part = [set(np.unique(part)) for part in np.array_split(run, _PARTS_OF_A_RUN)]
        side_arms += set.intersection(*arms_by_part) - {leader}
    edges = np.append(timestamps[starts], timestamps[-1] + 1)
    return Runs(edges, leaders, np.array(side_arms, np.int64))


def find_switches(group: Ints, arm: Ints) -> tuple[Ints, Ints]:
    """Given groups that follow each other, return the rows at which their commonest arm changes, and the new arms."""
    counts = np.zeros((group.max() + 1, arm.max() + 1))
    np.add.at(counts, (group, arm), 1)
    commonest = counts.argmax(axis=1)
    changes = first_rows(commonest)
    return np.searchsorted(group, changes), commonest[changes]
