"""The price level: an additive model of the log bids, then LightGBM on what that misses."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import Additive, Part, Term
from floorwise.bidders.level.inputs import Input
from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.dates import DAY

_PERIODS = (2, 4, 8)  # moves at several time scales add up to something like a random walk
_TREND_STEPS = 64
_MANY_LEVELS = 16
_MOST_EFFECTS = 4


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
        What that leaves unexplained, with outliers cut short; and 0 weight where nobody bid.
    """

    scores_of: Singles
    scores: Singles
    residual: Floats
    weight: Floats

    @property
    def held_out(self) -> Singles:
        """Each auction's out-of-fold log level."""
        return self.scores[:, 0]


def fit_level(auctions: TrainingSet, inputs: list[Input], fold: Codes) -> Level:
    """Fit the additive level."""
    bid = auctions.top > 0
    contested = auctions.second > 0
    top, second = (np.log(np.where(bids > 0, bids, 1.0)) for bids in (auctions.top, auctions.second))
    weight = auctions.weight * bid * (auctions.effective_size / len(auctions))
    constant = Term(np.zeros(len(auctions), np.int32), 1, [Part()])
    drifting, drift_terms = _drift_terms(auctions, inputs)
    model = Additive([constant, *(feature.level_term() for feature in inputs), *drift_terms], 1)

    def quadratic(target: Floats, weight: Floats, robust: bool = True) -> tuple[Singles, Singles, Floats]:
        residual = target - model.fitted[:, 0]
        limit = _reach(residual[bid]) if robust else np.inf
        residual = np.clip(residual, -limit, limit)
        precision = weight / max(float((weight * residual**2).sum()) / max(float(auctions.weight @ bid), 1e-9), 1e-8)
        precision *= auctions.effective_size / len(auctions)
        return (precision * residual).astype(np.float32)[:, None], precision.astype(np.float32)[:, None], residual

    for robust in (False, False, True):
        model.sweep(*quadratic(top, weight, robust)[:2])
    target, weight = _with_second_bids(top, second, model.fitted[:, 0].astype(np.float64), weight, bid, contested)
    for _ in range(4):
        slope, curvature, _ = quadratic(target, weight)
        model.sweep(slope, curvature)
    held_out, by_fold = model.out_of_fold(slope, curvature, fold)

    tables = [model.table(index)[:, 0] for index in range(len(model.terms))]
    own = [*tables[1 : len(inputs) + 1], tables[0]]
    paths: dict[int, Floats] = {}
    for index, table in zip(drifting, tables[len(inputs) + 1 :], strict=True):
        moves = table.reshape(-1, len(own[index]))
        steps = _TREND_STEPS if index == len(inputs) else _PERIODS[-1]
        paths[index] = paths.get(index, 0) + np.repeat(moves, steps // len(moves), axis=0)
    for index, path in paths.items():
        own[index] = own[index] + _ahead(path)
    scores_of = [np.concatenate(own)]
    scores = [held_out[:, 0].astype(np.float64)]
    for index in _large_categories(inputs, tables[1:]):
        table = tables[index + 1]
        refits = by_fold[index + 1][:, :, 0]
        slots = inputs[index].slots
        scores_of.append(np.concatenate([table if at == index else 0 * member for at, member in enumerate(own)]))
        # A refit may move a constant from one term to another.
        scores.append(
            (refits - np.average(refits - table, 1, np.bincount(slots, minlength=len(table)))[:, None])[fold, slots]
        )
    residual = target - scores[0]
    limit = _reach(residual[bid])
    return Level(
        np.stack(scores_of, axis=1, dtype=np.float32),
        np.stack(scores, axis=1, dtype=np.float32),
        np.clip(residual, -limit, limit),
        weight,
    )


def _large_categories(inputs: list[Input], tables: list[Floats]) -> list[int]:
    """Return those of the categories with many levels that move the price most."""
    large = [
        index for index, feature in enumerate(inputs) if feature.is_category and feature.coding.size > _MANY_LEVELS
    ]
    return sorted(large, key=lambda index: -tables[index][inputs[index].slots].std())[:_MOST_EFFECTS]


def _ahead(path: Floats) -> Floats:
    """Return where each column of a path over time will be shortly after the log, when the floors will run.

    The slope is carried on for a tenth of the log's span, but only as far as the paths are straighter than
    random walks, of whose variance a line explains about 60%.
    """
    time = (np.arange(len(path)) + 0.5) / len(path) - 0.5
    slope = time @ path / (time @ time)
    straight = (slope**2).sum() * time.var() / (path.var(axis=0).sum() + 1e-12)
    return path[-1] + np.clip((straight - 0.6) / 0.3, 0, 1) * slope * (0.6 - time[-1])


def _reach(residual: Floats) -> float:
    """Return the size past which a residual counts no more."""
    sample = np.abs(residual[:: 1 + len(residual) // 20_000])
    return max(2 * float(np.quantile(sample, 0.85)), 1e-3) if len(sample) else 1.0


def _with_second_bids(
    top: Floats, second: Floats, level: Floats, weight: Floats, bid: np.ndarray, contested: np.ndarray
) -> tuple[Floats, Floats]:
    """Return a less noisy target and its weights, if second bids rise in step with the level.

    Two bids are mixed in the proportion that varies least, and a lone bid is centred on its own.
    """
    if contested.sum() < 100 or level[contested].std() < 1e-3:
        return top, weight
    if not 0.75 < np.polyfit(level[contested], second[contested], 1)[0] < 1.3:
        return top, weight
    high = (top - level)[contested]
    gap = (top - second)[contested]
    mix = float(np.clip(np.cov(high, gap)[0, 1] / max(gap.var(), 1e-12), 0, 0.6))
    target = np.where(contested, top - mix * (top - second), top)
    precision = np.ones(len(top))
    for group in (contested, bid & ~contested):
        if group.sum() >= 30:
            target[group] -= (target - level)[group].mean()
            precision[group] = np.clip((top - level)[bid].var() / max((target - level)[group].var(), 1e-12), 0.3, 3)
    return target, weight * precision


def _drift_terms(auctions: TrainingSet, inputs: list[Input]) -> tuple[list[int], list[Term]]:
    """Return terms for a slow trend and for each category's moves between periods, and the table that each joins.

    Their forecasts are folded into the tables, so the model prices the days after the log without a clock.
    """
    if auctions.time is None or np.ptp(timestamps := auctions.time.view(np.int64)) < 6.5 * DAY:
        return [], []
    progress = (timestamps - timestamps.min()) / (np.ptp(timestamps) + 1.0)
    at = (np.arange(_TREND_STEPS) + 0.5) / _TREND_STEPS
    bends = int(min(np.ptp(timestamps) / DAY / 7, 6))
    waves = [np.cos(np.pi * order * at) / order for order in range(2, bends + 1)]
    parts = [Part((3.5 * at - 1.75)[:, None], 0.01), *([Part(np.column_stack(waves), 0.001)] if waves else [])]
    joins = [len(inputs)]
    terms = [Term((progress * _TREND_STEPS).astype(np.int32), _TREND_STEPS, parts)]
    for index, feature in enumerate(inputs):
        if feature.coding.feature.kind == "category":
            for periods in _PERIODS if feature.coding.size < 10_000 else _PERIODS[1:2]:
                codes = (progress * periods).astype(np.int32) * feature.coding.size + feature.slots
                joins.append(index)
                terms.append(Term(codes, periods * feature.coding.size, [Part(None, 0.001)]))
    return joins, terms
