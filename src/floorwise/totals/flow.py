"""Where a request goes once a floor has refused it.

Revenue for each request is money only if floors leave the number of requests alone. They do not where an app asks again
(a *retry*), where a second ad unit is asked for what the first left (a *waterfall*), or where the report counts only
the requests that were matched. Floors that change show each of these, whatever the columns are called.

Every test here regresses the change in a count from one day to the next on the change in a floor. Differences remove
each cell's size and slow drift. A floor is the instrument, and the fill that it moves gives the effect its size. So a
burst of traffic that fills badly is not taken for a retry.

A second unit may meet the same bids as the first, or new ones. With the chance θ that they are the same, its
*persistence*, and with S(r) the share of all auctions that sell under a floor r::

    S(second floor) = (second's impressions + θ first's impressions) / (second's requests + θ first's impressions)

That does not depend on the first floor. So θ is chosen to make it so, and the second unit's curves are fitted to it.
"""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask, number_rows
from floorwise.totals.history import TINY, History

_MIN_Z = 4.0  # for a slope to count. Dozens are tested each night
_MIN_LINK_Z = 5.0  # and for a link, of which thousands may be
_MIN_SLOPE = 0.05  # of the log requests, in the unfilled share or in the floor. Less is not worth a wider interval
_PASSED_ON = (0.15, 3.0)  # the plausible requests to one unit for each that another leaves unfilled
_TRAFFIC_NOISE = 0.03  # in logs. Beyond what counting explains, it decides how much more a large cell weighs
_MIN_CHANGES = 4  # of floors, for any test
_MAX_UNITS = 60  # the busiest values of a label, among which links are sought
_MAX_PLACES = 30  # the busiest combinations of the other labels, in which they are
_MAX_DAYS = 90
_PERSISTENCES = np.linspace(0, 1, 21)
_SAME_BIDS = 0.5  # from this persistence on, a floor above the first unit's is taken to act as that one does
_UNKNOWN_SLOPE_ERROR = 0.3  # of requests in the unfilled share, until floors have changed enough to measure it


class Slope(NamedTuple):
    """A regression's coefficient, and its standard error."""

    value: float
    error: float

    @property
    def z(self) -> float:
        """The one over the other."""
        return self.value / self.error


_NO_SLOPE = Slope(0.0, np.inf)


@dataclass(frozen=True)
class Link:
    """Each of the cells ``first`` passes what it leaves unfilled to its counterpart among ``second``.

    Attributes
    ----------
    share : float
        The second's requests for each that the first leaves unfilled.
    persistence : float
        The chance that such a request meets the same bids again.
    """

    first: Ints
    second: Ints
    share: float
    persistence: float

    @property
    def new_share(self) -> float:
        """The second's requests that meet new bids, for each that the first leaves unfilled."""
        return self.share * (1 - self.persistence)

    @property
    def repeated(self) -> float:
        """The share of the first's sales that the second would have made too, on the same bids."""
        return self.persistence * min(self.share, 1.0)

    def with_sales_above(self, requests: Floats, impressions: Floats) -> tuple[Floats, Floats]:
        """Return the second's requests and impressions, with those that the first took from it on the same bids.

        Where not every sale becomes an impression, each impression stands for more than one request.
        """
        sold_above = impressions[self.first]
        return (
            requests[self.second] + self.persistence * self.share * sold_above,
            impressions[self.second] + self.repeated * sold_above,
        )


@dataclass(frozen=True)
class Flow:
    """How a report's requests answer to its floors.

    Attributes
    ----------
    links : list of Link
        From the top of each waterfall down.
    retries : array
        For each cell, the slope of its log requests in its unfilled share, or 0 if they are not seen to move.
    unseen_slope : float
        How steep that slope may still be in the other cells, at the end of its 95% interval.
    is_shrinking : array
        Marks the cells whose requests fall as their floor rises.
    """

    links: list[Link]
    retries: Floats
    unseen_slope: float
    is_shrinking: Mask

    @classmethod
    def of(cls, history: History) -> Flow:
        """Test whether each cell's requests answer to its own floor, or to another's."""
        links = _find_links(history)

        # A lower unit's requests swing with the floor above it, so its own floor's effect shows in what it is passed.
        changes = _Changes.of(history, links)
        is_shrinking = _cells_with_slope(history, changes, sign=-1)
        retries = np.zeros(len(history))
        is_retried = _cells_with_slope(history, changes, sign=1)
        if is_retried.any():
            retries[is_retried] = max(changes.in_unfilled(is_retried).value, 0.0)

        is_steady = ~is_retried & ~_is_second(links, len(history))
        left = changes.in_unfilled(is_steady) if is_steady.any() else Slope(0.0, 0.0)
        unseen_slope = min(abs(left.value) + 2 * left.error, _UNKNOWN_SLOPE_ERROR)
        return cls(links, retries, unseen_slope if history.per is None else 0.0, is_shrinking)

    @property
    def is_first(self) -> Mask:
        """Marks the cells that pass requests on."""
        marked = np.zeros(len(self.retries), np.bool_)
        for link in self.links:
            marked[link.first] = True
        return marked

    @property
    def is_second(self) -> Mask:
        """Marks the cells that are passed requests."""
        return _is_second(self.links, len(self.retries))

    @property
    def persistence(self) -> Floats:
        """For each cell, the chance that a request which it is passed meets the same bids again."""
        persistence = np.zeros(len(self.retries))
        for link in self.links:
            persistence[link.second] = link.persistence
        return persistence

    @property
    def lost_for_good(self) -> Floats:
        """For each cell, the share of its unfilled requests that no cell of the report is asked for again."""
        asked_again = np.minimum(self.retries, 1.0)
        for link in self.links:
            asked_again[link.first] += link.share
        return np.maximum(1 - asked_again, 0.0)

    def steadied(self, history: History) -> History:
        """Return the history over counts that a cell's own floor cannot move. Each cell's money stays what it was."""
        requests = history.requests.copy()
        impressions = history.requests * history.known_fill
        floor = history.floor.copy()
        for link in self.links:
            requests[link.second], impressions[link.second] = link.with_sales_above(requests, impressions)
            if link.persistence >= _SAME_BIDS:
                floor[link.second] = np.minimum(floor[link.second], floor[link.first])
        fill = impressions / np.maximum(requests, TINY)

        first_tries = requests * np.exp(-self.retries[:, None] * (1 - fill))
        is_retried = self.retries > 0
        if history.per is not None:
            is_counted = ~self.is_second & (history.per > 0).any(axis=1)
            expected = _in_proportion(history.per, first_tries)
        else:
            is_counted = is_retried & ~self.is_second
            expected = _two_way_fit(first_tries, ~self.is_second)
        counts = np.where(is_counted[:, None], expected, first_tries) * (requests > 0)
        revenue = history.requests * history.revenue / np.maximum(counts, TINY)
        return replace(
            history, requests=counts, revenue=revenue, floor=floor, fill=None if history.fill is None else fill
        )

    def passed_on(self, requests: Floats, more_unfilled: Floats) -> Floats:
        """Return the requests of each cell, once each leaves that much more of its own unfilled."""
        moved = requests.copy()
        for link in self.links:
            # What the second's count already holds, as sales of the same bids above it, does not move.
            moved[link.second] += link.new_share * requests[link.first] * more_unfilled[link.first]
        return np.maximum(moved, 0.0)


def _is_second(links: list[Link], count: int) -> Mask:
    marked = np.zeros(count, np.bool_)
    for link in links:
        marked[link.second] = True
    return marked


def _in_proportion(counts: Floats, like: Floats) -> Floats:
    """Return the counts, scaled so that each cell's add up as those of ``like`` do."""
    counts = counts * (like > 0)
    return counts * (like.sum(axis=1) / np.maximum(counts.sum(axis=1), TINY))[:, None]


def _two_way_fit(counts: Floats, cells: Mask) -> Floats:
    """Return a size for each cell times a factor for each day, which these ``cells`` show."""
    is_known = counts[cells] > 0
    size = counts[cells].sum(axis=1) / np.maximum(is_known.sum(axis=1), 1)
    daily = counts[cells].sum(axis=0) / np.maximum(size @ is_known, TINY)
    return _in_proportion(np.broadcast_to(daily, counts.shape), counts)


@dataclass(frozen=True)
class _Changes:
    """What changed in each cell from one day to the next, less what changed in all.

    ``weight`` is 0 where either day is missing.
    """

    log_requests: Floats
    floor: Floats
    unfilled: Floats
    weight: Floats
    has_changed: Mask

    @classmethod
    def of(cls, history: History, links: list[Link]) -> _Changes:
        requests = history.requests
        expected = np.ones_like(requests) if history.per is None else history.per.copy()
        for link in links:
            expected[link.second] = (requests * (1 - history.known_fill))[link.first]
        is_known = (requests > 0) & (expected > 0)
        log_requests = np.log(np.maximum(requests, 1.0) / np.where(is_known, expected, 1.0))
        noise = _TRAFFIC_NOISE**2 + 1 / np.maximum(requests, 1.0)
        weight = (is_known[:, 1:] & is_known[:, :-1]) / (noise[:, 1:] + noise[:, :-1])

        # Cells that are passed requests have had the day's effect divided out.
        has_day_effect = ~_is_second(links, len(history))[:, None]

        def change(values: Floats) -> Floats:
            steps = np.diff(values)
            counted = weight * has_day_effect
            return steps - has_day_effect * (counted * steps).sum(axis=0) / np.maximum(counted.sum(axis=0), TINY)

        floor = history.scaled_floor
        return cls(change(log_requests), change(floor), change(1 - history.known_fill), weight, np.diff(floor) != 0)

    def in_floor(self, outcome: Floats, cells: Mask) -> Slope:
        """Return the slope of an outcome in the floor, in these cells."""
        weight = self.weight[cells]
        floor = self.floor[cells]
        if np.count_nonzero(self.has_changed[cells] & (weight > 0)) < _MIN_CHANGES:
            return _NO_SLOPE
        information = (weight * floor**2).sum()
        if information < TINY:  # all floors moved as one, which the days' effects absorb
            return _NO_SLOPE
        slope = (weight * floor * outcome[cells]).sum() / information
        scores = weight * floor * (outcome[cells] - slope * floor)
        # A day's noise is in two differences with opposite signs, and so mostly is its floor. That adds variance.
        variance = (scores**2).sum() + max(2 * (scores[:, 1:] * scores[:, :-1]).sum(), 0.0)
        residual_variance = (weight * (outcome[cells] - slope * floor) ** 2).sum() / np.count_nonzero(weight)
        return Slope(float(slope), float(np.sqrt(max(variance, residual_variance * information, TINY)) / information))

    def in_unfilled(self, cells: Mask) -> Slope:
        """Return the slope of the log requests in the share that floors leave unfilled, in these cells."""
        requests = self.in_floor(self.log_requests, cells)
        unfilled = self.in_floor(self.unfilled, cells)
        if not unfilled.value > 0:
            return _NO_SLOPE
        return Slope(requests.value / unfilled.value, requests.error / unfilled.value)


def _cells_with_slope(history: History, changes: _Changes, sign: int) -> Mask:
    """Mark the cells whose requests rise with their floor, or with a ``sign`` of -1, fall.

    One cell seldom has the evidence. So all are tested together, and then those of each value of each label, such as
    one ad unit's. Values whose cells are shown to move far less than the rest are left unmarked.
    """

    def slope(among: Mask) -> Slope:
        found = changes.in_floor(changes.log_requests, among)
        return Slope(sign * found.value, found.error)

    def moves(among: Mask) -> bool:
        found = slope(among)
        return found.z > _MIN_Z and found.value > _MIN_SLOPE

    every_cell = np.ones(len(history), np.bool_)
    parts = [part for codes in _busiest_values(history) for part in codes]
    if not moves(every_cell):
        return np.any([~every_cell, *filter(moves, parts)], axis=0)
    overall = slope(every_cell)
    steady = [part for part in parts if slope(part).value + 2 * slope(part).error < overall.value / 2]
    return ~np.any([~every_cell, *(part for part in steady if not moves(part))], axis=0)


def _busiest_values(history: History) -> Iterator[Mask]:
    """Yield for each label a row for each of its busiest values, which marks that value's cells."""
    size = history.requests.sum(axis=1)
    for name in history.cells.columns:
        codes = history.cells.categories(name).codes + 1
        busiest = np.argsort(-np.bincount(codes, size))[:_MAX_UNITS]
        yield codes == busiest[np.isin(busiest, codes), None]


def _find_links(history: History) -> list[Link]:
    """Return the links of the waterfalls, from the top down."""
    if np.count_nonzero(np.diff(history.floor)) < _MIN_CHANGES:
        return []
    found = [link for grid in _unit_grids(history) for link in _links_in(history, grid)]
    kept: list[Link] = []
    for _, link in sorted(found, key=lambda pair: -pair[0]):
        if not _leads_to(kept, link.second[0], link.first[0]):  # a weaker link may not close a circle
            kept.append(link)
    # The top of three tiers moves the bottom too, but only through the middle.
    direct = [
        link for link in kept if not _leads_to([own for own in kept if own is not link], link.first[0], link.second[0])
    ]
    top_down = sorted(direct, key=lambda link: sum(_leads_to(direct, own.first[0], link.first[0]) for own in direct))
    return _with_persistence(history, top_down)


def _leads_to(links: list[Link], start: int, end: int) -> bool:
    """Return whether requests can pass from one cell to another along these links, which form no circle."""
    if start == end:
        return True
    following = [int(second) for link in links for second in link.second[link.first == start]]
    return any(_leads_to(links, cell, end) for cell in following)


def _unit_grids(history: History) -> Iterator[Ints]:
    """Yield for each label a grid of cells, or -1, with a row for each of its values and a column for each place.

    A *place* is a combination of the other labels. Those that follow from this one, as an ad unit's id does from its
    name, do not count. The busiest places come first.
    """
    count = len(history)
    size = history.requests.sum(axis=1)
    labels = [history.cells.categories(name).codes for name in history.cells.columns]
    seen = set()
    for codes, values in zip(labels, _busiest_values(history), strict=True):
        distinct = len(np.unique(codes))
        others = [other for other in labels if number_rows([codes, other], count).max() >= distinct]
        place = number_rows(others, count)
        place = np.argsort(np.argsort(-np.bincount(place, size)))[place]
        grid = np.full((len(values), place.max() + 1), -1)
        for row, cells in enumerate(values):
            grid[row, place[cells]] = np.flatnonzero(cells)
        if len(grid) > 1 and grid.tobytes() not in seen:
            seen.add(grid.tobytes())
            yield grid


def _links_in(history: History, grid: Ints) -> Iterator[tuple[float, Link]]:
    """Yield each pair of rows of which the first passes requests to the second, with the z of that.

    In one place, the second's requests over the first's are a constant plus the share passed on times the first's
    unfilled share. The instrument is the size of a step in that share, with the sign of the floor's step. The second's
    own floor is held equal, since it may move its own requests.
    """
    tested = grid[:, :_MAX_PLACES]
    days = slice(-_MAX_DAYS, None)
    requests = history.requests[tested, days] * (tested >= 0)[:, :, None]
    unfilled_steps = -np.diff(history.known_fill[tested, days])
    floor_steps = np.diff(history.scaled_floor[tested, days])
    pushes = np.sign(floor_steps) * np.abs(unfilled_steps)

    def sums(*factors: Floats) -> Floats:
        return np.prod(np.broadcast_arrays(*factors), axis=0).sum(axis=(1, 2))

    def by_row(values: Floats) -> Floats:
        return values[:, None, None]

    for row in range(len(grid)):
        is_known = (requests[row, :, 1:] > 0) & (requests[row, :, :-1] > 0) & (tested >= 0)[:, :, None]
        count = np.maximum(is_known.sum(axis=2, keepdims=True), 1)
        ratio_steps = np.diff(requests / np.maximum(requests[row], 1.0)) * is_known
        weight = is_known / ((ratio_steps**2).sum(axis=2, keepdims=True) / count + _TRAFFIC_NOISE**4)

        overlap = sums(weight, pushes[row], floor_steps) / np.maximum(sums(weight, floor_steps**2), TINY)
        instrument = weight * (pushes[row] - by_row(overlap) * floor_steps)
        effect = sums(instrument, ratio_steps)
        share = effect / np.maximum(sums(instrument, unfilled_steps[row]), TINY)

        # A few changes may fit by chance, so no step is taken to be less noisy than its place's usually are.
        squares = (ratio_steps - by_row(np.clip(share, 0, _PASSED_ON[1])) * unfilled_steps[row]) ** 2 * is_known
        noise = np.maximum(squares, squares.sum(axis=2, keepdims=True) / count)
        z = effect / np.sqrt(np.maximum(2 * sums(instrument**2, noise), TINY))  # twice, for the overlap of steps

        has_changed = np.count_nonzero(is_known & (floor_steps[row] != 0), axis=(1, 2)) >= _MIN_CHANGES
        is_link = has_changed & (z > _MIN_LINK_Z) & (share > _PASSED_ON[0]) & (share < _PASSED_ON[1])
        for other in np.flatnonzero(is_link & (np.arange(len(grid)) != row)):
            both = (grid[row] >= 0) & (grid[other] >= 0)
            yield float(z[other]), Link(grid[row, both], grid[other, both], float(share[other]), persistence=0.0)


def _with_persistence(history: History, links: list[Link]) -> list[Link]:
    """Give each link the persistence at which the second's fill answers least to the first's floor."""
    requests = history.requests.copy()
    impressions = requests * history.known_fill
    floor = history.scaled_floor
    measured = []
    for link in links:
        first_steps = np.diff(floor[link.first])
        second_steps = np.diff(floor[link.second])
        # Under a second floor that is the higher, the same bids could not sell anyway, and would show nothing.
        is_usable = (requests[link.second] > 0) & (history.floor[link.second] <= history.floor[link.first])
        is_usable = is_usable[:, 1:] & is_usable[:, :-1]
        design = np.column_stack([first_steps[is_usable], second_steps[is_usable]])

        candidates = [replace(link, persistence=float(persistence)) for persistence in _PERSISTENCES]
        slopes = []
        for candidate in candidates:
            asked, sold = candidate.with_sales_above(requests, impressions)
            fill_steps = np.diff(sold / np.maximum(asked, 1.0))
            slopes.append(np.linalg.lstsq(design, fill_steps[is_usable], rcond=None)[0][0])
        best = candidates[np.abs(slopes).argmin()]
        measured.append(best)
        requests[link.second], impressions[link.second] = best.with_sales_above(requests, impressions)
    return measured
