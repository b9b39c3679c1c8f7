"""One account of how a lot's values come about.

A lot has a hidden shock, which all its bidders see and the log does not. Given that, a number of bidders come, and each
draws a value. Let Λ(t), the *reach*, be the expected number of values at or above t. Then none is there with the chance
(1 + kΛ)^(-1/k). With k = 0 the number of bidders is Poisson, with k = -1/n it is always n, and with k > 0 they come in
crowds. Values are normal on the scale of strengths, but for a few bends that the data may ask for.

Every place here is a strength over the lot's level, in the unit of ``Levels``.
"""

from __future__ import annotations

from enum import IntEnum
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ive, ndtr, ndtri

from floorwise.core.arrays import Floats, Ints

STEP = 0.08
#: The places at which chances are tabulated. Reserves may lie far under the prices.
GRID = np.arange(-8.0, 6.0, STEP)
_STEPS = np.arange(1 - len(GRID), len(GRID))
#: The sizes that a hidden shock may have, and which of them leads from one place to another.
SHOCKS: Floats = STEP * _STEPS.astype(np.float64)
_APART = len(GRID) - 1 + np.arange(len(GRID)) - np.arange(len(GRID))[:, None]
_BENDS_AT = np.array([-2.4, -1.2, 0.0, 1.2, 2.4])  # sds of a value
_BEND_WIDTH = 0.8
_SCORES = np.linspace(-12, 12, 481)  # on which the bends are undone
_COARSE_SCORES = np.linspace(-5, 5, 51)
_LEAST_K = -0.7  # past that of two fixed bidders, so that a fit can approach that from both sides
_LEAST_VARIANCE = 0.02  # where a lot's own variance levels off, as the hidden one nears the whole


class Term(IntEnum):
    """A law's numbers, by their place in an array. The first three differ by group, and the bends come last."""

    CENTRE = 0  # the mean of the second value
    LOG_VARIANCE = 1  # that of the second value, the hidden shock included
    LOG_BIDDERS = 2
    DISPERSION = 3  # the variance of the number of bidders over its mean: 0 if it is fixed, and 1 if Poisson
    HIDDEN_VARIANCE = 4  # of the shock's normal part
    HIDDEN_TAIL = 5  # the mean of its exponential part, by which a few lots are worth far more than they look
    SHOWN = 6  # the chance that a history shows the value of a bidder under the top two
    BENDS = 7


TERMS = Term.BENDS + len(_BENDS_AT)


class Kinds(NamedTuple):
    """The kinds of ``Sightings`` that a log has, each field a column with a row for each kind."""

    seen: Ints
    headroom: Floats
    depth: Floats


class Law(NamedTuple):
    """Several laws at once. All fields broadcast against each other, but for a first axis of the ``bends``.

    A value at the place t has the normal score ``offset + slope * t``, before the bends.
    """

    offset: Floats
    slope: Floats
    bidders: Floats
    k: Floats
    shown: Floats
    bends: Floats

    @classmethod
    def of(cls, terms: Floats) -> Law:
        """Build from an array whose first axis runs over ``Term``.

        The terms describe the second value, which the log shows, so that each is nearly settled without the others.
        """
        bidders = np.exp(terms[Term.LOG_BIDDERS])
        k = np.maximum((terms[Term.DISPERSION] - 1) / bidders, _LEAST_K)
        in_scores = cls(
            offset=np.zeros(bidders.shape),
            slope=np.ones(bidders.shape),
            bidders=bidders,
            k=np.where(np.abs(k) < 1e-7, 1e-7, k),
            shown=terms[Term.SHOWN],
            bends=terms[Term.BENDS :],
        )
        mean, sd = in_scores._second_value()
        left = np.exp(terms[Term.LOG_VARIANCE]) - hidden_variance(terms)
        slope = sd / np.sqrt(_LEAST_VARIANCE + (left + np.hypot(left, 4 * _LEAST_VARIANCE)) / 2)
        return in_scores._replace(offset=mean - slope * (terms[Term.CENTRE] - terms[Term.HIDDEN_TAIL]), slope=slope)

    def _second_value(self) -> tuple[Floats, Floats]:
        """Return the mean and sd of the second value's place, in lots that have one."""
        edges = _COARSE_SCORES.reshape(-1, *[1] * self.bidders.ndim)
        reach = self.reach(edges)
        mass = np.diff(np.exp(-self._hazard(reach)) + reach * np.exp(-self._hazard(reach) * (1 + self.k)), axis=0)
        mean, squared = ((mass * ((edges[1:] + edges[:-1]) / 2) ** power).sum(0) / mass.sum(0) for power in (1, 2))
        return mean, np.sqrt(squared - mean**2)

    def take(self, groups: Ints) -> Law:
        """Given a law for each group, return one for each lot."""
        return Law(*(field[..., groups] for field in self))

    def reach(self, places: Floats) -> Floats:
        """Return the expected number of values at or above these places, in a lot with no shock."""
        return self.bidders * ndtr(-_bent(self.offset + self.slope * places, self.bends))

    def place(self, reach: Floats) -> Floats:
        """Undo ``reach``. Past the last bidder, the place is minus infinity. All the laws must have the same bends."""
        bends = self.bends.reshape(len(self.bends), -1)[:, :1]
        score = np.interp(-ndtri(np.minimum(reach / self.bidders, 1.0)), _bent(_SCORES, bends), _SCORES)
        return np.where(reach < self.bidders, (score - self.offset) / self.slope, -np.inf)

    def next_reach(self, reach: Floats, above: int, draw: Floats) -> Floats:
        """Draw the reach of the next value down from this one, given how many values lie ``above`` it."""
        wait = -np.log1p(-draw) / (1 + above * self.k)
        return reach + (1 + self.k * reach) * wait * exprel(self.k * wait)

    def chances(self, kinds: Kinds) -> Floats:
        """Return how likely each kind of sighting is at each place of the ``GRID``, in a lot with no shock.

        The law's fields must end in two axes of length 1, which become those of the kinds and the places. Densities
        are differences of chances, so that they add up to 1 even where the grid is coarse for them.
        """
        seen = kinds.seen
        reach = self.reach(GRID)
        hazard = self._hazard(reach)
        none = np.exp(-hazard)
        lone = reach * np.exp(-hazard * (1 + self.k))
        top_density, second_density = (np.gradient(below, STEP, axis=-1) for below in (none, none + lone))
        within_headroom = 1 - np.isfinite(kinds.headroom) * _shifted(reach, kinds.headroom) / (reach + 1e-300)
        contested = second_density * within_headroom
        if (kinds.depth > 0).any():
            none_shown, third_density = self._under_the_second(reach, kinds.depth)
            contested = contested * none_shown * np.where(seen == 3, third_density, 1.0)
        looks_lone = _shifted(none + lone, np.maximum(-kinds.depth, 0.0)) - none
        one = np.where(kinds.headroom > 0, looks_lone * within_headroom, top_density)
        chances = np.select(  # for at least two values, at least one, none, exactly one, and else a contest
            [seen == -2, seen == -1, seen == 0, seen == 1], [1 - none - lone, 1 - none, none, one], contested
        )
        return np.maximum(chances, 0.0)

    def _under_the_second(self, reach: Floats, depth: Floats) -> tuple[Floats, Floats]:
        """Return the chance that a history shows no third value down to that depth, and the density of one there."""
        under = _shifted(reach, -depth)
        searched = reach + self.shown * (under - reach)
        crowding = np.maximum(1 + 2 * self.k, 0.0)  # two values make more likelier in a crowd, and less so among a few
        none_shown = np.exp((self._hazard(reach) - self._hazard(searched)) * crowding)
        rate = crowding / np.maximum(1 + self.k * searched, 1e-9)
        return none_shown, -np.gradient(under, STEP, axis=-1) * self.shown * rate

    def _hazard(self, reach: Floats) -> Floats:
        """Return minus the log of the chance that no value lies within this reach."""
        return np.log1p(np.maximum(self.k * reach, 1e-9 - 1)) / self.k


def hidden_variance(terms: Floats) -> Floats:
    """Return the variance of the whole hidden shock."""
    return terms[Term.HIDDEN_VARIANCE] + terms[Term.HIDDEN_TAIL] ** 2


def shock_chances(terms: Floats) -> Floats:
    """Return the chance of each of the ``SHOCKS``."""
    normal = ive(np.abs(_STEPS), terms[Term.HIDDEN_VARIANCE] / STEP**2)  # a normal law on a grid
    goes_on = terms[Term.HIDDEN_TAIL] / (terms[Term.HIDDEN_TAIL] + STEP)
    return np.convolve(normal, (1 - goes_on) * goes_on ** np.arange(len(GRID)))[: len(SHOCKS)]


def blur(terms: Floats) -> Floats:
    """Return the matrix that turns chances on the ``GRID`` with no shock into those with one, from the right."""
    chances = shock_chances(terms)
    weights = chances[_APART]
    weights[0] = np.cumsum(chances[::-1])[::-1][_APART[0]]  # beyond the grid, chances are as at its ends
    weights[-1] = np.cumsum(chances)[_APART[-1]]
    return weights


def on_grid(places: Floats) -> tuple[Ints, Floats]:
    """Return the step of the ``GRID`` that each place lies in, or else the nearest, and how far along that step."""
    steps = np.clip((places - GRID[0]) / STEP, 0, len(GRID) - 1 - 1e-9)
    whole = steps.astype(np.int64)
    return whole, steps - whole


def _shifted(values: Floats, gaps: Floats) -> Floats:
    """Given values on the grid, return for each gap those that lie so much further along."""
    step, along = on_grid(GRID + gaps)
    return values[..., 0, step] * (1 - along) + values[..., 0, step + 1] * along


def _bent(scores: Floats, bends: Floats) -> Floats:
    """Each bend adds to the slope around one score. The result rises as long as none is under -0.6."""
    turns = (bend * np.tanh((scores - at) / _BEND_WIDTH) for bend, at in zip(bends, _BENDS_AT, strict=True))
    return scores + _BEND_WIDTH * sum(turns)
