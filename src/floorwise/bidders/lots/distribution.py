"""The distribution of a lot's values.

Let the intensity Λ(t) be the expected number of values at or above the position t::

    Λ(t) = n Φ(-bend(offset + slope t))
    P[no value ≥ t]          = (1 + kΛ)^(-1/k)
    P[exactly one value ≥ t] = Λ (1 + kΛ)^(-1/k - 1)

Here n is the mean number of bidders. That number is Poisson as k → 0, always n if k = -1/n, and negative binomial if
k > 0. Values are normal in log prices, but for a few smooth bends that the data may ask for. All of a lot's values are
then shifted by one hidden shock, which its bidders see and the log does not. The shock is normal plus exponential.

Assumptions: given the shock, values are private and independent, and the reserve does not change who comes.

Sources: the intensity is that of a mixed Poisson process. Haile and Tamer (2003), and Aradillas-López, Gandhi and
Quint (2013), give bounds for ascending auctions that assume less.
"""

from __future__ import annotations

from enum import IntEnum
from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import exprel, ive, ndtr, ndtri

from floorwise.bidders.lots.observations import AT_LEAST_ONE, AT_LEAST_TWO
from floorwise.core.arrays import Floats, Ints

STEP = 0.08
#: The positions at which probabilities are tabulated. Reserves may lie far under the prices.
GRID = np.arange(-8.0, 6.0, STEP)
_SHOCK_STEPS = np.arange(1 - len(GRID), len(GRID))
#: The sizes that a hidden shock may have.
SHOCKS: Floats = STEP * _SHOCK_STEPS.astype(np.float64)
#: At [i, j], the index of the shock that leads from position i of the grid to position j.
_SHOCK_BETWEEN = len(GRID) - 1 + np.arange(len(GRID)) - np.arange(len(GRID))[:, None]

_BENDS_AT = np.array([-2.4, -1.2, 0.0, 1.2, 2.4])  # normal scores
_BEND_WIDTH = 0.8
_FINE_SCORES = np.linspace(-12, 12, 481)  # on which the bends are inverted
_COARSE_SCORES = np.linspace(-5, 5, 51)  # on which the second value's moments are summed
_LEAST_K = -0.7  # past the -1/2 of two fixed bidders, so that a fit can approach that from both sides
_POISSON_K = 1e-7  # stands for k = 0, since the formulas divide by k
_LEAST_VARIANCE = 0.02  # where a lot's own variance levels off, as the hidden one nears the whole
_MOST_LOG_GROWTH = 50.0  # an intensity that grows by so much is past the last bidder, whatever the parameters


class Parameter(IntEnum):
    """The index of each parameter in an array. The first three differ by group, and the bends come last."""

    CENTRE = 0  # the mean of the second value
    LOG_VARIANCE = 1  # that of the second value, the hidden shock included
    LOG_BIDDERS = 2
    DISPERSION = 3  # the variance of the number of bidders over its mean: 0 if it is fixed, and 1 if Poisson
    HIDDEN_VARIANCE = 4  # of the shock's normal part
    HIDDEN_TAIL = 5  # the mean of its exponential part, by which a few lots are worth far more than they look
    SHOWN = 6  # the chance that a history shows the value of a bidder under the top two
    BENDS = 7


PARAMETERS = Parameter.BENDS + len(_BENDS_AT)


class CensoringPatterns(NamedTuple):
    """The distinct ways in which ``Observations`` are censored. Each field is a column, with a row for each way."""

    seen: Ints
    headroom: Floats
    depth: Floats


class ValueDistribution(NamedTuple):
    """The values in a lot with no shock, for several sets of parameters at once.

    All fields broadcast against each other, but for a first axis of the ``bends``.
    """

    offset: Floats
    slope: Floats
    bidders: Floats
    k: Floats
    shown: Floats
    bends: Floats

    @classmethod
    def of(cls, parameters: Floats) -> ValueDistribution:
        """Build from an array whose first axis runs over ``Parameter``.

        The parameters describe the second value, which the log shows, so that each is nearly settled without the
        others. The offset and the slope are solved for, to give the second value that mean and variance.
        """
        bidders = np.exp(parameters[Parameter.LOG_BIDDERS])
        k = np.maximum((parameters[Parameter.DISPERSION] - 1) / bidders, _LEAST_K)
        standard = cls(
            offset=np.zeros(bidders.shape),
            slope=np.ones(bidders.shape),
            bidders=bidders,
            k=np.where(np.abs(k) < _POISSON_K, _POISSON_K, k),
            shown=parameters[Parameter.SHOWN],
            bends=parameters[Parameter.BENDS :],
        )
        standard_mean, standard_sd = standard._second_value_moments()

        # The lot's own variance is what the shock leaves over. A smooth maximum keeps it positive.
        left_over = np.exp(parameters[Parameter.LOG_VARIANCE]) - hidden_variance(parameters)
        own_variance = _LEAST_VARIANCE + (left_over + np.hypot(left_over, 4 * _LEAST_VARIANCE)) / 2
        own_mean = parameters[Parameter.CENTRE] - parameters[Parameter.HIDDEN_TAIL]
        slope = standard_sd / np.sqrt(own_variance)
        return standard._replace(offset=standard_mean - slope * own_mean, slope=slope)

    def _second_value_moments(self) -> tuple[Floats, Floats]:
        """Return the mean and sd of the second value's position, in lots that have one."""
        edges = _COARSE_SCORES.reshape((-1,) + (1,) * self.bidders.ndim)
        none, exactly_one = self._none_and_one(self.intensity(edges))
        mass = np.diff(none + exactly_one, axis=0)
        middles = (edges[1:] + edges[:-1]) / 2
        mean = (mass * middles).sum(0) / mass.sum(0)
        mean_square = (mass * middles**2).sum(0) / mass.sum(0)
        return mean, np.sqrt(mean_square - mean**2)

    def take(self, groups: Ints) -> ValueDistribution:
        """Given a distribution for each group, return one for each lot."""
        return ValueDistribution(*(field[..., groups] for field in self))

    def intensity(self, positions: Floats) -> Floats:
        """Return Λ, the expected number of values at or above these positions."""
        return self.bidders * ndtr(-_bend(self.offset + self.slope * positions, self.bends))

    def position(self, intensity: Floats) -> Floats:
        """Invert ``intensity``. Past the last bidder, that is minus infinity. All the bends must be the same."""
        bends = self.bends.reshape(len(self.bends), -1)[:, :1]
        bent_score = -ndtri(np.minimum(intensity / self.bidders, 1.0))
        score = np.interp(bent_score, _bend(_FINE_SCORES, bends), _FINE_SCORES)
        return np.where(intensity < self.bidders, (score - self.offset) / self.slope, -np.inf)

    def draw_next(self, intensity: Floats, above: int, uniform: Floats) -> Floats:
        """Draw the intensity at the next value down from this one, given how many values lie ``above`` it.

        The cumulative hazard grows by an exponential wait, so 1 + kΛ grows by the factor exp(k wait).
        """
        wait = -np.log1p(-uniform) / (1 + above * self.k)
        # Where bidders are rare and come in crowds, k is in the hundreds, and most waits run far past the last bidder.
        log_growth = np.minimum(self.k * wait, _MOST_LOG_GROWTH)
        return intensity + (1 + self.k * intensity) * wait * exprel(log_growth)

    def likelihoods(self, patterns: CensoringPatterns) -> Floats:
        """Return the probability, or the density, of each pattern at each position of the ``GRID``.

        The fields must end in two axes of length 1, which become those of the patterns and the positions. Densities
        are differences of probabilities, so that they add up to 1 even where the grid is coarse for them.
        """
        seen = patterns.seen
        intensity = self.intensity(GRID)
        none, exactly_one = self._none_and_one(intensity)
        at_most_one = none + exactly_one
        top_density = np.gradient(none, STEP, axis=-1)
        second_density = np.gradient(at_most_one, STEP, axis=-1)

        # Given one value above t, it lies above t + h with the chance Λ(t + h) / Λ(t).
        past_headroom = np.isfinite(patterns.headroom) * _shift(intensity, patterns.headroom)
        within_headroom = 1 - past_headroom / (intensity + 1e-300)

        contested = second_density * within_headroom
        if (patterns.depth > 0).any():
            no_third, third_density = self._third_value(intensity, patterns.depth)
            contested = contested * no_third * np.where(seen == 3, third_density, 1.0)

        # A second value within a bid step of the reserve leaves the price where a lone bidder would.
        looks_lone = _shift(at_most_one, np.maximum(-patterns.depth, 0.0)) - none
        lone = np.where(patterns.headroom > 0, looks_lone * within_headroom, top_density)

        likelihoods = np.select(
            [seen == AT_LEAST_TWO, seen == AT_LEAST_ONE, seen == 0, seen == 1],
            [1 - none - exactly_one, 1 - none, none, lone],
            default=contested,
        )
        return np.maximum(likelihoods, 0.0)

    def _third_value(self, intensity: Floats, depth: Floats) -> tuple[Floats, Floats]:
        """Return the chance that a history shows no third value down to that depth, and the hazard of one there."""
        at_depth = _shift(intensity, -depth)
        visible = intensity + self.shown * (at_depth - intensity)
        crowding = np.maximum(1 + 2 * self.k, 0.0)  # two values make more likelier in a crowd, and less so among a few
        no_third = np.exp((self._cumulative_hazard(intensity) - self._cumulative_hazard(visible)) * crowding)
        rate = crowding / np.maximum(1 + self.k * visible, 1e-9)
        return no_third, -np.gradient(at_depth, STEP, axis=-1) * self.shown * rate

    def _none_and_one(self, intensity: Floats) -> tuple[Floats, Floats]:
        """Return the chances of no value, and of exactly one, where so many are expected."""
        hazard = self._cumulative_hazard(intensity)
        return np.exp(-hazard), intensity * np.exp(-hazard * (1 + self.k))

    def _cumulative_hazard(self, intensity: Floats) -> Floats:
        """Return minus the log of the chance of no value, where so many are expected."""
        return np.log1p(np.maximum(self.k * intensity, 1e-9 - 1)) / self.k


def hidden_variance(parameters: Floats) -> Floats:
    """Return the variance of the whole hidden shock."""
    return parameters[Parameter.HIDDEN_VARIANCE] + parameters[Parameter.HIDDEN_TAIL] ** 2


def shock_probabilities(parameters: Floats) -> Floats:
    """Return the probability of each of the ``SHOCKS``: a discrete Gaussian convolved with a geometric tail."""
    normal = _discrete_gaussian(float(parameters[Parameter.HIDDEN_VARIANCE]))
    tail_mean = parameters[Parameter.HIDDEN_TAIL]
    ratio = tail_mean / (tail_mean + STEP)
    geometric = (1 - ratio) * ratio ** np.arange(len(GRID))
    return np.convolve(normal, geometric)[: len(SHOCKS)]


@lru_cache(maxsize=64)  # each step of a fit asks for the same variance several times
def _discrete_gaussian(variance: float) -> Floats:
    """Return the probability of each of the ``SHOCKS`` under the shock's normal part alone."""
    by_distance: Floats = ive(np.arange(len(GRID)), variance / STEP**2)
    return by_distance[np.abs(_SHOCK_STEPS)]


def shock_matrix(parameters: Floats) -> Floats:
    """Return M, such that ``likelihoods @ M`` averages likelihoods on the ``GRID`` over the hidden shock."""
    probabilities = shock_probabilities(parameters)
    matrix = probabilities[_SHOCK_BETWEEN]
    # Beyond the grid, likelihoods are taken to be as at its ends, so the ends get the whole tails.
    matrix[0] = np.cumsum(probabilities[::-1])[::-1][_SHOCK_BETWEEN[0]]
    matrix[-1] = np.cumsum(probabilities)[_SHOCK_BETWEEN[-1]]
    return matrix


def locate_on_grid(positions: Floats) -> tuple[Ints, Floats]:
    """Return the step of the ``GRID`` that each position lies in, or else the nearest, and how far along that step."""
    steps = np.clip((positions - GRID[0]) / STEP, 0, len(GRID) - 1 - 1e-9)
    whole = steps.astype(np.int64)
    return whole, steps - whole


def _shift(values: Floats, gaps: Floats) -> Floats:
    """Given values on the grid, return for each gap those that lie so much further along."""
    step, along = locate_on_grid(GRID + gaps)
    return values[..., 0, step] * (1 - along) + values[..., 0, step + 1] * along


def _bend(scores: Floats, bends: Floats) -> Floats:
    """Warp normal scores. Each bend adds to the slope around one score. The result rises if none is under -0.6."""
    turns = (bend * np.tanh((scores - at) / _BEND_WIDTH) for bend, at in zip(bends, _BENDS_AT, strict=True))
    return scores + _BEND_WIDTH * sum(turns)
