"""Fitting a ``Law`` for each group to the lots' ``Sightings``.

All that is fitted is one vector: the law's terms, a slope for each of the ``Levels.hints``, and then how far each group
lies from the first three terms. It has a normal prior, which decides whatever the log cannot.
"""

from __future__ import annotations

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from floorwise.bidders.lots.law import GRID, STEP, TERMS, Kinds, Law, Term, blur, on_grid
from floorwise.bidders.lots.levels import Levels
from floorwise.bidders.lots.sightings import Sightings
from floorwise.core.arrays import Floats, Ints

_OWN_TERMS = 3  # the first so many differ by group
_HINTS = 2
_SHARED = TERMS + _HINTS  # the numbers that all groups have in common
_GAP_BINS = 10
_STRAY = 1e-4  # the least chance of any sighting, so that one wild price cannot bend the law
_ALL_STRAYS = _STRAY * np.ptp(GRID)
_NUDGE = 1e-4  # for slopes by differences
_MOST_STEPS = 30
_HALVINGS = 7  # of a step that overshoots
_SETTLED = 0.02  # a step that promises less log likelihood than this is not taken
_ALIKE = (0.05, 0.1, 0.1, 0.1)  # units: lots whose place, reserve and hints are this close are fitted as one cell


class Prior(NamedTuple):
    """What is believed of each number before the log is seen, and the range that it stays in."""

    mean: Floats
    sd: Floats
    low: Floats
    high: Floats

    @classmethod
    def of(cls, groups: int) -> Prior:
        """The prices' variance is about 1, so anything from none to most of it may be the hidden shock's."""
        rows = [
            (0, 1.5, -6, 6),  # the centre
            (0, 1.0, -3, 3),  # the log of the variance
            (1.1, 0.8, -2, 4),  # the log of the number of bidders: from under one to about fifteen
            (0.9, 0.7, 0, 6),  # from a fixed number of bidders to crowds
            (0.3, 0.35, 0, 6),  # the hidden variance
            (0.1, 0.4, 0, 2.5),  # the hidden tail
            (0.8, 0.25, 0.2, 1),  # bidders who come in any order show two third values in three
            *[(0, 0.15, -0.6, 2)] * (TERMS - Term.BENDS),
            (0, 0.6, -2, 2),  # a reserve may be drawn at random, or say all that there is to know
            (0, 0.4, -2, 2),
            *[(0, 0.6, -4, 4), (0, 0.5, -2, 2), (0, 0.5, -2, 2)] * groups,
        ]
        return cls(*np.array(rows, float).T)

    @property
    def starts(self) -> list[Floats]:
        """Vectors to climb from. A few bidders who always come, and many who come at random, are separate peaks."""
        fixed = self.mean.copy()
        fixed[[Term.DISPERSION, Term.HIDDEN_VARIANCE, Term.HIDDEN_TAIL]] = 0.0
        return [self.mean, fixed]


class Fit(NamedTuple):
    """A fitted vector, and its log likelihood less the prior's penalty."""

    vector: Floats
    merit: float


def terms_of(vector: Floats) -> Floats:
    """Return each group's terms, with a row for each ``Term``."""
    own = vector[_SHARED:].reshape(-1, _OWN_TERMS).T
    terms = np.repeat(vector[:TERMS, None], own.shape[1], axis=1)
    terms[:_OWN_TERMS] += own
    return terms


def slopes_of(vector: Floats) -> Floats:
    """Return how far each of the hints moves a lot's level."""
    return vector[TERMS:_SHARED]


def kinds_of(sightings: Sightings, unit: float) -> tuple[Kinds, Ints]:
    """Return the kinds of sighting, with their gaps rounded to a few sizes, and each lot's kind."""
    seen = sightings.seen
    headroom = _binned(np.where(seen > 0, sightings.headroom / unit, np.inf))
    depth = _binned(np.minimum(sightings.depth / unit, np.ptp(GRID)))
    rows, kind = np.unique(np.column_stack([seen, headroom, depth]), axis=0, return_inverse=True)
    return Kinds(rows[:, :1].astype(np.int64), rows[:, 1:2], rows[:, 2:]), kind


def _binned(gaps: Floats) -> Floats:
    """Replace each gap that is neither 0 nor endless by the mean of those like it."""
    is_gap = (gaps > 0) & np.isfinite(gaps)
    if not is_gap.any():
        return gaps
    own = gaps[is_gap]
    bins = np.searchsorted(np.quantile(own, np.arange(1, _GAP_BINS) / _GAP_BINS), own)
    binned = gaps.copy()
    binned[is_gap] = np.bincount(bins, own)[bins] / np.bincount(bins)[bins]
    return binned


class Likelihood:
    """How well any vector explains some lots, which reached the log only if ``least_seen`` values met their reserve."""

    def __init__(self, sightings: Sightings, levels: Levels, least_seen: int) -> None:
        kinds, kind = kinds_of(sightings, levels.unit)
        # A last kind stands for reaching the log at all. Each lot's chance is divided by that one's at its reserve.
        self._kinds = Kinds(*map(np.vstack, zip(kinds, (-least_seen, np.inf, 0.0), strict=True)))
        self._is_filtered = least_seen > 0
        at, reserve = (
            np.clip((strength - levels.level) / levels.unit, 2 * GRID[0], 2 * GRID[-1])
            for strength in (sightings.at, sightings.reserve)
        )
        numbers = np.column_stack([at, reserve * self._is_filtered, levels.hints])
        keys = np.column_stack([levels.group, kind, np.rint(numbers / _ALIKE).astype(np.int64)])
        cells, self._cell = np.unique(keys, axis=0, return_inverse=True)
        sums = np.column_stack([np.bincount(self._cell, column) for column in numbers.T])
        means = sums / np.bincount(self._cell)[:, None]
        self._group = cells[:, 0]
        self._kind = cells[:, 1]
        self._at = means[:, 0]
        self._reserve = means[:, 1]
        self._hints = means[:, 2:]

    def fitted(self, weight: Floats, prior: Prior, starts: Iterable[Floats]) -> Fit:
        """Climb from the best start by Newton's method, with the scores' products for the curvature.

        ``weight`` has each lot's.
        """
        counts = np.bincount(self._cell, weight).astype(np.float64)

        def tried(vector: Floats) -> Fit:
            penalty = (((vector - prior.mean) / prior.sd) ** 2).sum() / 2
            return Fit(vector, float(counts @ self._by_cell(vector, is_nudged=False)[0][0] - penalty))

        best = max(map(tried, starts), key=lambda fit: fit.merit)
        for _ in range(_MOST_STEPS):
            slope, curvature = self._slope_and_curvature(best.vector, counts)
            slope -= (best.vector - prior.mean) / prior.sd**2
            step = _newton_step(slope, curvature + np.diag(prior.sd**-2), best.vector, prior)
            if slope @ step < 2 * _SETTLED:
                break
            step /= max(1.0, np.abs(step / prior.sd).max())
            shortened = (np.clip(best.vector + step / 2**halved, prior.low, prior.high) for halved in range(_HALVINGS))
            better = next((fit for fit in map(tried, shortened) if fit.merit > best.merit), None)
            if better is None:
                break
            best = better
        return best

    def _by_cell(self, vector: Floats, is_nudged: bool) -> tuple[Floats, Floats]:
        """Return each cell's log likelihood, and its slope in the cell's level.

        The first has a row for the vector, and if it ``is_nudged``, one more for a nudge to each term.
        """
        nudges = np.eye(TERMS, 1 + TERMS * is_nudged, 1) * _NUDGE
        terms = terms_of(vector)[:, None, :] + nudges[:, :, None]
        unshocked = Law.of(terms[..., None, None]).chances(self._kinds)
        chances = (unshocked.reshape(-1, len(GRID)) @ blur(vector)).reshape(unshocked.shape)
        for term in (Term.HIDDEN_VARIANCE, Term.HIDDEN_TAIL) if is_nudged else ():
            chances[1 + term] = unshocked[1 + term] @ blur(terms[:, 1 + term, 0])
        chances[:, :, -1] = (chances[:, :, -1] + _ALL_STRAYS) / (1 + _ALL_STRAYS)
        table = np.log(chances + _STRAY)
        shift = self._hints @ slopes_of(vector)

        def looked_up(kind: Ints | int, places: Floats) -> tuple[Floats, Floats]:
            step, along = on_grid(places - shift)
            here = table[:, self._group, kind, step]
            rise = table[:, self._group, kind, step + 1] - here
            return here + along * rise, -rise[0] / STEP * (places - shift > GRID[0])

        logs, slope = looked_up(self._kind, self._at)
        if self._is_filtered:
            of_filter, its_slope = looked_up(-1, self._reserve)
            return logs - of_filter, slope - its_slope
        return logs, slope

    def _slope_and_curvature(self, vector: Floats, counts: Floats) -> tuple[Floats, Floats]:
        """A group's own terms add to the first shared ones, so they have the same scores, in that group's cells."""
        logs, in_level = self._by_cell(vector, is_nudged=True)
        scores = np.vstack([(logs[1:] - logs[0]) / _NUDGE, in_level * self._hints.T])
        scores = np.vstack([scores, scores[:_OWN_TERMS]])
        slope = np.zeros(len(vector))
        curvature = np.zeros((len(vector), len(vector)))
        for group in np.unique(self._group):
            cells = slice(*np.searchsorted(self._group, [group, group + 1]))
            places = np.append(np.arange(_SHARED), _SHARED + _OWN_TERMS * group + np.arange(_OWN_TERMS))
            slope[places] += scores[:, cells] @ counts[cells]
            curvature[np.ix_(places, places)] += (scores[:, cells] * counts[cells]) @ scores[:, cells].T
        return slope, curvature


def _newton_step(slope: Floats, curvature: Floats, vector: Floats, prior: Prior) -> Floats:
    """Return the step in which each number that would leave its range goes to the end of it, and the rest adapt."""
    step = np.zeros(len(vector))
    is_free = np.ones(len(vector), np.bool_)
    while True:
        pull = slope - curvature[:, ~is_free] @ step[~is_free]
        step[is_free] = np.linalg.solve(curvature[np.ix_(is_free, is_free)], pull[is_free])
        allowed = np.clip(step, prior.low - vector, prior.high - vector)
        if (allowed == step).all():
            return step
        worst = np.argmax(np.abs(allowed - step) / np.maximum(np.abs(step), 1e-300))
        step[worst] = allowed[worst]
        is_free[worst] = False
