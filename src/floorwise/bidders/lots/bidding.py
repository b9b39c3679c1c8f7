"""The accounts of a log's bidders that fit it, and the values that its lots did not show.

Prices seldom tell a large hidden shock from bidders who differ widely, yet the two call for different reserves. So the
law is fitted many times, each time to lots with random weights and from a random belief beforehand. Where the log
settles a question these accounts agree, and where it does not they range over the answers.
"""

from __future__ import annotations

from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri
from threadpoolctl import threadpool_limits

from floorwise.auction.training import TrainingSet
from floorwise.bidders.inferred import bootstrap_weights
from floorwise.bidders.lots.law import SHOCKS, Law, Term, hidden_variance, on_grid, shock_chances
from floorwise.bidders.lots.levels import Levels
from floorwise.bidders.lots.likelihood import Likelihood, Prior, kinds_of, slopes_of, terms_of
from floorwise.bidders.lots.sightings import SOME, Sightings, Strengths
from floorwise.core.arrays import Floats, Keys, Rows
from floorwise.core.dates import DAY
from floorwise.core.draws import Draw
from floorwise.core.threads import in_threads

ACCOUNTS = 32
_T = 2.04  # Student's t at 97.5% for that many
_PAST_THE_LAST = 1.5
_WIDEST = 2.0  # what passes a high reserve spreads about a third as widely as all second values do
_MOST_LOTS = 60_000  # past this, it is not the number of lots that leaves the law in doubt
_ENOUGH_DAYS = 12  # to resample whole sales, whose lots share a mood
_CLEARLY = 10.0  # the log likelihood by which a log must show that some lots were left out of it
_UNLIKELY = 1e-3  # times the likeliest size of a shock: those less likely are never drawn
_MOST_SHOCKS = 40


@dataclass(frozen=True)
class Bidding:
    """Some lots, and a fitted vector for each account of their bidders."""

    strengths: Strengths
    sightings: Sightings
    levels: Levels
    accounts: list[Floats]

    @classmethod
    def fitted(cls, lots: TrainingSet, sightings: Sightings, strengths: Strengths, multiple_of: str | None) -> Bidding:
        """Fit the accounts to those of the lots that have a weight."""
        levels = Levels.of(lots, sightings, strengths, multiple_of)
        rows = (lots.weight > 0) & (lots.draw(Draw.LOTS_SAMPLE) < _MOST_LOTS / len(lots))
        used = lots.take(rows)
        weight = used.weight * used.effective_size / used.weight.sum()
        prior = Prior.of(int(levels.group.max()) + 1)
        # Each number's beliefs are spread evenly over its prior, and are paired at random with those of the others.
        spread = ndtri((np.arange(ACCOUNTS) + 0.5) / ACCOUNTS)
        offsets = np.random.default_rng(0).permuted(np.tile(spread, (len(prior.mean), 1)), axis=1).T
        with threadpool_limits(1, "blas"):  # which would add up in an order that depends on its threads
            levels = levels.moved(*_second_values(sightings.take(rows), levels.take(rows), weight, prior))
            readings = _readings(sightings.take(rows), levels.take(rows), weight, prior)

            def account(turn: int) -> Floats:
                likelihood, peaks, _ = readings[turn % len(readings)]
                belief = prior._replace(mean=prior.mean + prior.sd * offsets[turn])
                return likelihood.fitted(weight * resampled(used, turn), belief, peaks).vector

            return cls(strengths, sightings, levels, in_threads(account, range(ACCOUNTS)))

    def take(self, rows: Rows) -> Bidding:
        """Return the same accounts of those lots."""
        strengths = self.strengths._replace(outside=self.strengths.outside[rows])
        return replace(self, strengths=strengths, sightings=self.sightings.take(rows), levels=self.levels.take(rows))

    @property
    def hidden_shocks(self) -> Floats:
        """The sd of the hidden shock in each account, as a strength."""
        return self.levels.unit * np.sqrt(list(map(hidden_variance, self.accounts)))

    def centres(self, account: int) -> Floats:
        """Return the strength that each lot's places are measured from."""
        return self.levels.level + self.levels.unit * self.levels.hints @ slopes_of(self.accounts[account])

    def values(self, account: int, keys: Keys, repeats: int) -> tuple[Floats, Floats]:
        """Draw each lot's two strongest values, given how it ended. Each array has a row for each repeat."""
        sightings = self.sightings
        unit = self.levels.unit
        evenly = np.arange(repeats)[:, None] / repeats
        draws = (Draw.LOT_VALUES.of(keys, turn, seed=account) for turn in range(3))
        # Each draw goes round its range at another pace, so that they do not move together.
        for_shock, for_top, for_second = (
            (draw + pace * evenly) % 1 for draw, pace in zip(draws, (3, 1, 5), strict=True)
        )
        law = Law.of(terms_of(self.accounts[account])).take(self.levels.group)
        centre = self.centres(account)
        origin = centre + unit * self._shocks(account, (sightings.at - centre) / unit, for_shock)
        edge = law.reach((sightings.at - origin) / unit)
        is_open = np.isinf(sightings.headroom)
        limit = law.reach((sightings.at + np.where(is_open, 0.0, sightings.headroom) - origin) / unit) * ~is_open
        has_none = sightings.seen == 0
        top = np.where(has_none, law.next_reach(edge, 0, for_top), edge - for_top * (edge - limit))
        unnoticed = law.reach((sightings.at - np.minimum(sightings.depth, 0.0) - origin) / unit)
        second = law.next_reach(np.where(has_none, top, unnoticed), 1, for_second)
        top, second = (origin + unit * law.place(reach) for reach in (top, second))
        is_bought = sightings.seen == SOME
        return (
            np.where(is_bought, sightings.at, top),
            np.where(is_bought | sightings.is_contested, sightings.at, np.minimum(second, sightings.at)),
        )

    def _shocks(self, account: int, places: Floats, draws: Floats) -> Floats:
        """Draw each lot's hidden shock. A lot that fetched much probably had a large one."""
        law = Law.of(terms_of(self.accounts[account])[..., None, None])
        prior = shock_chances(self.accounts[account])
        likely = np.flatnonzero(prior > _UNLIKELY * prior.max())
        tried = likely[:: 1 + len(likely) // _MOST_SHOCKS]
        kinds, kind = kinds_of(self.sightings, self.levels.unit)
        step, along = on_grid(places - SHOCKS[tried, None])
        chances = law.chances(kinds)[self.levels.group, kind, step + (along > 0.5)]
        below = np.cumsum((chances + 1e-30) * prior[tried, None], axis=0)
        drawn = draws * below[-1]
        return SHOCKS[tried][sum((row < drawn for row in below[:-1]), np.zeros(drawn.shape, np.int64))]


def resampled(lots: TrainingSet, turn: int) -> Floats:
    """Return random weights with a mean of 1: one for each day of sales if there are enough, or else for each lot."""
    days = None if lots.time is None else (lots.time.view(np.int64) // DAY).view(np.uint64)
    keys = days if days is not None and len(np.unique(days)) >= _ENOUGH_DAYS else lots.keys
    return bootstrap_weights(keys, turn)


def margins(figures: Floats) -> tuple[float, float]:
    """Return how far a 95% interval reaches under and over the mean of a figure from each account.

    Neither is less than for a normal law, and that on the side of a long tail is more. Nor does either reach far past
    the last account, as it would where they fall into two camps.
    """
    off = figures - figures.mean()

    def margin(side: Floats) -> float:
        return float(min(_T * max(off.var(ddof=1), 2 * np.mean(side**2)) ** 0.5, _PAST_THE_LAST * side.max()))

    return margin(np.maximum(-off, 0)), margin(np.maximum(off, 0))


def _second_values(sightings: Sightings, levels: Levels, weight: Floats, prior: Prior) -> tuple[float, float]:
    """Return the mean and sd of all second values, of which prices show only those that passed the reserve.

    A first fit finds them, in a unit that is the wider the more of them are hidden.
    """
    wider = 1 + _WIDEST * (1 - sightings.is_contested.mean())
    fit = Likelihood(sightings, levels.moved(0.0, wider), 0).fitted(weight, prior, prior.starts)
    terms = terms_of(fit.vector)[:, levels.group].mean(axis=1)
    return wider * terms[Term.CENTRE], wider * np.exp(terms[Term.LOG_VARIANCE] / 2)


class _Reading(NamedTuple):
    """One supposition about which lots reached the log, its likelihood's peaks, and the merit of the highest."""

    likelihood: Likelihood
    peaks: list[Floats]
    merit: float


def _readings(sightings: Sightings, levels: Levels, weight: Floats, prior: Prior) -> list[_Reading]:
    """Take the log as whole, unless it has no failed lots and its prices clearly call for some.

    If no lot sold at its reserve either, then those were left out too, or top values lie close above the prices. Only
    the shape of the law could tell these apart, which is no evidence. So each gets half of the accounts.
    """

    def reading(least_seen: int) -> _Reading:
        likelihood = Likelihood(sightings, levels, least_seen)
        fits = [likelihood.fitted(weight, prior, [start]) for start in prior.starts]
        return _Reading(likelihood, [fit.vector for fit in fits], max(fit.merit for fit in fits))

    whole, *filtered = map(reading, range(1 + min(int(np.abs(sightings.seen).min()), 2)))
    return filtered if any(other.merit > whole.merit + _CLEARLY for other in filtered) else [whole]
