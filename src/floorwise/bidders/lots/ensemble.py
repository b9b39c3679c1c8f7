"""An ensemble of fitted models of a log's bidders, and the values that its lots did not show.

Prices seldom tell a large hidden shock from bidders who differ widely, yet the two call for different reserves. So the
model is fitted many times. Member m maximises::

    Σ w_im log L_i(θ)  -  Σ ((θ_j - mean_jm) / sd_j)² / 2

with random weights w, and a prior mean that is itself drawn from the prior. The members then approximate draws from
the posterior: where the log settles a question they agree, and where it does not they range over the answers.

This is the weighted likelihood bootstrap, here with a randomised prior.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from floorwise.auction.training import TrainingSet
from floorwise.bidders.inferred import bootstrap_weights
from floorwise.bidders.lots.distribution import (
    SHOCKS,
    Parameter,
    ValueDistribution,
    hidden_variance,
    locate_on_grid,
    shock_probabilities,
)
from floorwise.bidders.lots.levels import Levels
from floorwise.bidders.lots.likelihood import (
    Likelihood,
    Prior,
    censoring_patterns,
    covariate_slopes,
    parameters_by_group,
)
from floorwise.bidders.lots.observations import AT_LEAST_ONE, LogScale, Observations
from floorwise.core.arrays import Floats, Keys, Rows
from floorwise.core.blas import one_blas_thread
from floorwise.core.dates import DAY
from floorwise.core.draws import Draw
from floorwise.core.threads import in_threads

#: The number of members in the ensemble.
ENSEMBLE_SIZE = 32
_T = 2.04  # Student's t at 97.5% for that many
_PAST_THE_LAST = 1.5  # an interval reaches at most this many times as far as the furthest member
_MOST_WIDENING = 2.0  # what passes a high reserve spreads about a third as widely as all second values do
_MOST_LOTS = 60_000  # past this, it is not the number of lots that leaves the parameters in doubt
_ENOUGH_DAYS = 12  # to resample whole sales, whose lots share a mood
_TRUNCATION_EVIDENCE = 10.0  # the log likelihood by which a log must show that some lots were left out of it
_NEGLIGIBLE = 1e-3  # times the likeliest size of a shock: those less likely are never drawn
_MOST_SHOCKS = 40  # sizes among which a lot's shock is drawn


@dataclass(frozen=True)
class Ensemble:
    """Some lots, and the fitted vector of each member of the ensemble."""

    log_scale: LogScale
    observations: Observations
    levels: Levels
    members: list[Floats]

    @classmethod
    def fit(
        cls, lots: TrainingSet, observations: Observations, log_scale: LogScale, multiple_of: str | None
    ) -> Ensemble:
        """Fit the ensemble to those of the lots that have a weight."""
        levels = Levels.of(lots, observations, log_scale, multiple_of)
        rows = (lots.weight > 0) & (lots.draw(Draw.LOTS_SAMPLE) < _MOST_LOTS / len(lots))
        used = lots.take(rows)
        observed = observations.take(rows)
        weight = used.weight * used.effective_size / used.weight.sum()
        prior = Prior.of(groups=int(levels.group.max()) + 1)

        # A Latin hypercube: each entry's prior means are spread evenly, and paired at random with those of the others.
        scores = ndtri((np.arange(ENSEMBLE_SIZE) + 0.5) / ENSEMBLE_SIZE)
        offsets = np.random.default_rng(0).permuted(np.tile(scores, (len(prior.mean), 1)), axis=1).T

        with one_blas_thread():
            centre, sd = _second_value_moments(observed, levels.take(rows), weight, prior)
            levels = levels.rescaled(centre, sd)
            truncations = _plausible_truncations(observed, levels.take(rows), weight, prior)

            def fit_member(member: int) -> Floats:
                truncation = truncations[member % len(truncations)]
                own_prior = prior._replace(mean=prior.mean + prior.sd * offsets[member])
                own_weight = weight * cluster_weights(used, member)
                return truncation.likelihood.maximise(own_weight, own_prior, truncation.peaks).vector

            return cls(log_scale, observations, levels, in_threads(fit_member, range(ENSEMBLE_SIZE)))

    def take(self, rows: Rows) -> Ensemble:
        """Return the same members with those lots."""
        log_scale = self.log_scale._replace(outside=self.log_scale.outside[rows])
        return replace(
            self, log_scale=log_scale, observations=self.observations.take(rows), levels=self.levels.take(rows)
        )

    @property
    def shock_sds(self) -> Floats:
        """The sd of the hidden shock under each member, in log prices."""
        return self.levels.unit * np.sqrt([hidden_variance(vector) for vector in self.members])

    def centres(self, member: int) -> Floats:
        """Return the log price that each lot's positions are measured from."""
        levels = self.levels
        return levels.level + levels.unit * levels.covariates @ covariate_slopes(self.members[member])

    def draw_values(self, member: int, keys: Keys, repeats: int) -> tuple[Floats, Floats]:
        """Draw each lot's two highest values, given how it ended. Each array has a row for each repeat."""
        observed = self.observations
        unit = self.levels.unit
        distribution = ValueDistribution.of(parameters_by_group(self.members[member])).take(self.levels.group)

        def uniforms(stream: int, pace: int) -> Floats:
            """Spread the repeats evenly. Each stream goes round at another pace, so that they do not move together."""
            evenly = np.arange(repeats)[:, None] / repeats
            return (Draw.LOT_VALUES.of(keys, stream, seed=member) + pace * evenly) % 1

        centre = self.centres(member)
        shock = self._draw_shocks(member, (observed.at - centre) / unit, uniforms(0, pace=3))
        origin = centre + unit * shock

        def intensity_at(log_prices: Floats) -> Floats:
            return distribution.intensity((log_prices - origin) / unit)

        # A top value that is known to lie between two prices is uniform in the intensity between them.
        at_price = intensity_at(observed.at)
        has_limit = ~np.isinf(observed.headroom)
        at_limit = intensity_at(observed.at + np.where(has_limit, observed.headroom, 0.0)) * has_limit
        has_no_bid = observed.seen == 0
        for_top = uniforms(1, pace=1)
        top_under_price = distribution.draw_next(at_price, 0, for_top)
        top_intensity = np.where(has_no_bid, top_under_price, at_price - for_top * (at_price - at_limit))

        # The second value lies under the top one, or else under the highest price at which it could go unnoticed.
        at_unnoticed = intensity_at(observed.at - np.minimum(observed.depth, 0.0))
        second_starts = np.where(has_no_bid, top_intensity, at_unnoticed)
        second_intensity = distribution.draw_next(second_starts, 1, uniforms(2, pace=5))

        top = origin + unit * distribution.position(top_intensity)
        second = origin + unit * distribution.position(second_intensity)
        is_bought = observed.seen == AT_LEAST_ONE
        return (
            np.where(is_bought, observed.at, top),
            np.where(is_bought | observed.is_contested, observed.at, np.minimum(second, observed.at)),
        )

    def _draw_shocks(self, member: int, positions: Floats, uniforms: Floats) -> Floats:
        """Draw each lot's hidden shock from its posterior. A lot that fetched much probably had a large one."""
        vector = self.members[member]
        prior = shock_probabilities(vector)
        likely = np.flatnonzero(prior > _NEGLIGIBLE * prior.max())
        candidates = likely[:: 1 + len(likely) // _MOST_SHOCKS]

        patterns, pattern = censoring_patterns(self.observations, self.levels.unit)
        table = ValueDistribution.of(parameters_by_group(vector)[..., None, None]).likelihoods(patterns)
        step, along = locate_on_grid(positions - SHOCKS[candidates, None])
        nearest = step + (along > 0.5)
        likelihood = table[self.levels.group, pattern, nearest]

        cumulative = np.cumsum((likelihood + 1e-30) * prior[candidates, None], axis=0)
        threshold = uniforms * cumulative[-1]
        chosen = np.zeros(threshold.shape, np.int64)
        for row in cumulative[:-1]:
            chosen += row < threshold
        return SHOCKS[candidates][chosen]


def cluster_weights(lots: TrainingSet, turn: int) -> Floats:
    """Return random weights with a mean of 1: one for each day of sales if there are enough, or else for each lot."""
    if lots.time is not None:
        days = (lots.time.view(np.int64) // DAY).view(np.uint64)
        if len(np.unique(days)) >= _ENOUGH_DAYS:
            return bootstrap_weights(days, turn)
    return bootstrap_weights(lots.keys, turn)


def margins(figures: Floats) -> tuple[float, float]:
    """Return how far a 95% interval reaches under and over the mean of a figure from each member.

    Neither is less than for a normal figure, and that on the side of a long tail is more. Nor does either reach far
    past the last member, as it would where they fall into two camps.
    """
    deviations = figures - figures.mean()

    def margin(one_sided: Floats) -> float:
        variance = max(deviations.var(ddof=1), 2 * np.mean(one_sided**2))
        return float(min(_T * variance**0.5, _PAST_THE_LAST * one_sided.max()))

    return margin(np.maximum(-deviations, 0)), margin(np.maximum(deviations, 0))


def _second_value_moments(observed: Observations, levels: Levels, weight: Floats, prior: Prior) -> tuple[float, float]:
    """Return the mean and sd of all second values, of which prices show only those that passed the reserve.

    A first fit finds them, in a unit that is the wider the more of them are hidden.
    """
    widening = 1 + _MOST_WIDENING * (1 - observed.is_contested.mean())
    likelihood = Likelihood(observed, levels.rescaled(0.0, widening), least_seen=0)
    fit = likelihood.maximise(weight, prior, prior.starts)
    parameters = parameters_by_group(fit.vector)[:, levels.group].mean(axis=1)
    return widening * parameters[Parameter.CENTRE], widening * np.exp(parameters[Parameter.LOG_VARIANCE] / 2)


class _Truncation(NamedTuple):
    """One hypothesis about which lots reached the log: its likelihood, that one's peaks, and the highest's height."""

    likelihood: Likelihood
    peaks: list[Floats]
    log_posterior: float


def _plausible_truncations(observed: Observations, levels: Levels, weight: Floats, prior: Prior) -> list[_Truncation]:
    """Take the log as whole, unless it has no failed lots and its prices clearly call for some.

    If no lot sold at its reserve either, then those were left out too, or top values lie close above the prices. Only
    the shape of the distribution could tell these apart, which is no evidence. So each gets half of the members.
    """

    def fit_truncation(least_seen: int) -> _Truncation:
        likelihood = Likelihood(observed, levels, least_seen)
        fits = [likelihood.maximise(weight, prior, [start]) for start in prior.starts]
        return _Truncation(likelihood, [fit.vector for fit in fits], max(fit.log_posterior for fit in fits))

    fewest_seen = min(int(np.abs(observed.seen).min()), 2)
    whole = fit_truncation(0)
    truncated = [fit_truncation(least_seen) for least_seen in range(1, fewest_seen + 1)]
    if any(other.log_posterior > whole.log_posterior + _TRUNCATION_EVIDENCE for other in truncated):
        return truncated
    return [whole]
