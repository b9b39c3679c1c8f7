"""The additive part of the price level::

    log bid = constant + Σ f_j(feature j) + trend(time) + Σ drift_j(category j, period) + noise

This assumes that features and time only multiply bids. Residuals are winsorised, which gives Huber's loss, so that a
few wild bids move nothing. The terms in time are forecast and folded into the others, so the model prices the days
after the log without a clock. ``additive.py`` has the priors, the fitting and their sources.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import Additive, Part, Term
from floorwise.bidders.level.inputs import Input
from floorwise.core.arrays import Codes, Floats, Mask, Singles
from floorwise.core.dates import DAY

_MANY_LEVELS = 16  # a category with more has its effect passed to the trees
_MOST_EFFECTS = 4

_PLAIN_SWEEPS = 2  # come first, since winsorising needs residuals of about the right size
_FINAL_SWEEPS = 4
_WINSOR_QUANTILE = 0.85  # residuals are cut at twice this quantile of their size, which is about 2.9 sds if normal
_WINSOR_SAMPLE = 20_000

_FEWEST_CONTESTED = 100  # auctions, for their second bids to be used
_IN_STEP = (0.75, 1.3)  # slopes of the log second bid on the level that are near enough to 1
_MOST_SECOND_SHARE = 0.6  # of the mix of two log bids
_FEWEST_TO_CENTRE = 30
_PRECISION_RANGE = (0.3, 3)  # of a kind of auction, relative to that of all top bids

_SHORTEST_DRIFT = 6.5 * DAY  # a shorter log gets no terms in time
_TREND_STEPS = 64
_MOST_WAVES = 6  # in the trend, which gets one for each week
_TREND_VARIANCE = 0.01  # the priors' variances at the start
_DRIFT_VARIANCE = 0.001
_PERIODS = (2, 4, 8)  # moves at several time scales add up to something like a random walk
_HUGE_CATEGORY = 10_000  # levels; such a category drifts at one time scale only
_RANDOM_WALK_R2 = 0.6  # about the share of a random walk's variance that a line explains
_R2_RAMP = 0.3  # with so much more explained, the whole slope is carried on
_HORIZON = 0.6  # a tenth of the log's span past its end, on a time that runs from -0.5 to 0.5


@dataclass(frozen=True)
class Level:
    """The additive part of the log level.

    Attributes
    ----------
    scores_of : array of shape (slots, 1 + k)
        What each slot of each input, and a last slot for all auctions, adds to the scores. The first score is the log
        level in the days just after the log. The others are the effects of k large categories, each on its own, by
        which trees can tell dear levels from cheap ones without having seen much of either.
    scores : array of shape (n, 1 + k)
        Each auction's scores out of fold, and at its own time.
    residual, weight : arrays of shape (n,)
        What that leaves unexplained, winsorised; and 0 weight where nobody bid.
    """

    scores_of: Singles
    scores: Singles
    residual: Floats
    weight: Floats

    @property
    def held_out(self) -> Singles:
        """Each auction's out-of-fold log level."""
        return self.scores[:, 0]


class _Drift(NamedTuple):
    """The terms in time, and the input that each belongs to. The trend's is ``len(inputs)``, for the constant."""

    owners: list[int]
    terms: list[Term]


def fit_level(auctions: TrainingSet, inputs: list[Input], fold: Codes) -> Level:
    """Fit the additive level."""
    has_bid = auctions.top > 0
    constant = Term(np.zeros(len(auctions), np.int32), 1, [Part()])
    owners, drift_terms = _drift_terms(auctions, inputs)
    model = Additive([constant, *(feature.level_term() for feature in inputs), *drift_terms], targets=1)

    def linearise(target: Floats, weight: Floats, winsorise: bool = True) -> tuple[Singles, Singles]:
        """Return the slope and curvature of a normal log-likelihood, with the variance that the residuals have."""
        residual = target - model.fitted[:, 0]
        if winsorise:
            residual = _winsorise(residual, has_bid)
        variance = float((weight * residual**2).sum()) / max(float(auctions.weight @ has_bid), 1e-9)
        precision = weight / max(variance, 1e-8)
        precision *= auctions.effective_size / len(auctions)
        return (precision * residual).astype(np.float32)[:, None], precision.astype(np.float32)[:, None]

    # A rough fit on the top bids shows whether the second bids can help.
    log_top = _log_bids(auctions.top)
    weight = auctions.weight * has_bid * (auctions.effective_size / len(auctions))
    for sweep in range(_PLAIN_SWEEPS + 1):
        slope, curvature = linearise(log_top, weight, winsorise=sweep >= _PLAIN_SWEEPS)
        model.sweep(slope, curvature)

    target, weight = _with_second_bids(auctions, model.fitted[:, 0].astype(np.float64), weight)
    for _ in range(_FINAL_SWEEPS):
        slope, curvature = linearise(target, weight)
        model.sweep(slope, curvature)
    held_out, refits = model.out_of_fold(slope, curvature, fold)

    constant_table, *other_tables = (model.table(index)[:, 0] for index in range(len(model.terms)))
    input_tables = other_tables[: len(inputs)]
    drift_tables = other_tables[len(inputs) :]
    tables = _with_drift_forecasts([*input_tables, constant_table], owners, drift_tables)

    scores_of = [np.concatenate(tables)]
    scores = [held_out[:, 0].astype(np.float64)]
    for index in _large_categories(inputs, input_tables):
        alone = [0 * table for table in tables]
        alone[index] = input_tables[index]
        scores_of.append(np.concatenate(alone))
        by_fold = refits[1 + index][:, :, 0]  # the constant's term comes first
        scores.append(_held_out_effects(input_tables[index], by_fold, inputs[index].slots, fold))

    return Level(
        scores_of=np.stack(scores_of, axis=1, dtype=np.float32),
        scores=np.stack(scores, axis=1, dtype=np.float32),
        residual=_winsorise(target - scores[0], has_bid),
        weight=weight,
    )


def _log_bids(bids: Floats) -> Floats:
    """Return the logarithms, and 0 where there is no bid."""
    return np.log(np.where(bids > 0, bids, 1.0))


def _winsorise(residual: Floats, has_bid: Mask) -> Floats:
    """Clip the residuals at a size that few of those with a bid reach."""
    known = residual[has_bid]
    sizes = np.abs(known[:: 1 + len(known) // _WINSOR_SAMPLE])
    limit = max(2 * float(np.quantile(sizes, _WINSOR_QUANTILE)), 1e-3) if len(sizes) else 1.0
    return np.clip(residual, -limit, limit)


def _with_second_bids(auctions: TrainingSet, level: Floats, weight: Floats) -> tuple[Floats, Floats]:
    """Return a target that is less noisy than the log top bid, and its weights, if second bids rise with the level.

    Two bids are mixed in the proportion that varies least, and a lone bid is centred on its own.
    """
    has_bid = auctions.top > 0
    is_contested = auctions.second > 0
    top = _log_bids(auctions.top)
    second = _log_bids(auctions.second)
    if is_contested.sum() < _FEWEST_CONTESTED or level[is_contested].std() < 1e-3:
        return top, weight
    slope, _ = np.polyfit(level[is_contested], second[is_contested], 1)
    if not _IN_STEP[0] < slope < _IN_STEP[1]:
        return top, weight

    # The gap between the two bids serves as a control variate for the top one.
    top_residual = top - level
    gap = (top - second)[is_contested]
    coefficient = np.cov(top_residual[is_contested], gap)[0, 1] / max(gap.var(), 1e-12)
    second_share = float(np.clip(coefficient, 0, _MOST_SECOND_SHARE))
    target = np.where(is_contested, top - second_share * (top - second), top)

    precision = np.ones(len(top))
    for kind in (is_contested, has_bid & ~is_contested):
        if kind.sum() >= _FEWEST_TO_CENTRE:
            target[kind] -= (target - level)[kind].mean()
            variance = max((target - level)[kind].var(), 1e-12)
            precision[kind] = np.clip(top_residual[has_bid].var() / variance, *_PRECISION_RANGE)
    return target, weight * precision


def _large_categories(inputs: list[Input], tables: list[Floats]) -> list[int]:
    """Return those of the categories with many levels that move the price most."""

    def effect_sd(index: int) -> float:
        return tables[index][inputs[index].slots].std()

    large = [index for index, own in enumerate(inputs) if own.is_category and own.coding.size > _MANY_LEVELS]
    return sorted(large, key=lambda index: -effect_sd(index))[:_MOST_EFFECTS]


def _held_out_effects(table: Floats, by_fold: Floats, slots: Codes, fold: Codes) -> Floats:
    """Return each auction's effect from the refit of one table without its fold."""
    # A refit may move a constant from one term to another, so each is shifted back to the whole fit's mean.
    shifts = np.average(by_fold - table, axis=1, weights=np.bincount(slots, minlength=len(table)))
    return (by_fold - shifts[:, None])[fold, slots]


def _drift_terms(auctions: TrainingSet, inputs: list[Input]) -> _Drift:
    """Return terms for a slow trend, and for each category's moves between periods."""
    if auctions.time is None:
        return _Drift([], [])
    timestamps = auctions.time.view(np.int64)
    span = np.ptp(timestamps)
    if span < _SHORTEST_DRIFT:
        return _Drift([], [])

    progress = (timestamps - timestamps.min()) / (span + 1.0)
    owners = [len(inputs)]
    terms = [_trend_term(progress, weeks=span / DAY / 7)]
    for index, feature in enumerate(inputs):
        if feature.coding.feature.kind != "category":
            continue
        size = feature.coding.size
        time_scales = _PERIODS if size < _HUGE_CATEGORY else _PERIODS[1:2]
        for periods in time_scales:
            codes = (progress * periods).astype(np.int32) * size + feature.slots
            owners.append(index)
            terms.append(Term(codes, periods * size, [Part(scale=_DRIFT_VARIANCE)]))
    return _Drift(owners, terms)


def _trend_term(progress: Floats, weeks: float) -> Term:
    """Return a line and ever smaller waves, in the share of the log that has passed."""
    time = (np.arange(_TREND_STEPS) + 0.5) / _TREND_STEPS
    line = 3.5 * time - 1.75  # which has a mean of 0 and an sd of about 1
    parts = [Part(line[:, None], _TREND_VARIANCE)]
    waves = [np.cos(np.pi * order * time) / order for order in range(2, int(min(weeks, _MOST_WAVES)) + 1)]
    if waves:
        parts.append(Part(np.column_stack(waves), _DRIFT_VARIANCE))
    return Term((progress * _TREND_STEPS).astype(np.int32), _TREND_STEPS, parts)


def _with_drift_forecasts(tables: list[Floats], owners: list[int], drift_tables: list[Floats]) -> list[Floats]:
    """Add to each table where its drift will be just after the log. The last table is the constant's."""
    paths: dict[int, Floats] = {}
    for owner, drift_table in zip(owners, drift_tables, strict=True):
        by_period = drift_table.reshape(-1, len(tables[owner]))
        steps = _TREND_STEPS if owner == len(tables) - 1 else _PERIODS[-1]
        paths[owner] = paths.get(owner, 0) + np.repeat(by_period, steps // len(by_period), axis=0)

    forecasts = list(tables)
    for owner, path in paths.items():
        forecasts[owner] = tables[owner] + _extrapolate(path)
    return forecasts


def _extrapolate(path: Floats) -> Floats:
    """Return where each column of a path over time will be shortly after the log, when the floors will run.

    The slope is carried on only as far as the paths are straighter than random walks.
    """
    time = (np.arange(len(path)) + 0.5) / len(path) - 0.5
    slope = time @ path / (time @ time)
    r_squared = (slope**2).sum() * time.var() / (path.var(axis=0).sum() + 1e-12)
    damping = np.clip((r_squared - _RANDOM_WALK_R2) / _R2_RAMP, 0, 1)
    return path[-1] + damping * slope * (_HORIZON - time[-1])
