"""Fitting the last stage: how far to trust the demand model's curves, and trees on what they miss.

The model is ``curve = trust * the demand model's curve + the mean of the trees' leaves``. The trees split on the raw
features, and on *derived features* from the earlier stages, such as the price level and the logits.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.inputs import quantile_edges
from floorwise.core.arrays import Bytes, Codes, Floats, Singles, Sums
from floorwise.core.draws import Draw
from floorwise.core.threads import chunks, in_threads
from floorwise.learn.forest.ensemble import GrownForest, grow_forest, informative_directions, leaf_totals, refill_leaves
from floorwise.learn.forest.grid import CHUNK, CurveGrid
from floorwise.learn.forest.stacking import formula_share, with_formula
from floorwise.learn.price_peaks import PricePeaks
from floorwise.policy.forest.demand import DemandModel, DemandPrediction
from floorwise.policy.forest.model import Contexts, Correction, ForestModel
from floorwise.policy.forest.prices import LEVEL, PriceList
from floorwise.policy.forest.trees import Trees, binned

#: The trees learn from at most this many auctions, whose predicted curves take about 600 bytes each. They mend only
#: what the demand model misses, and four times as many auctions add about a thousandth to the lift.
_MOST_ROWS = 300_000
_ROWS_FOR_EDGES = 20_000  # which are plenty for the quantiles of a few dozen bins
_ROWS_FOR_TRUST = 50_000  # which are plenty for one slope
_LEAST_SLOPE = 0.3  # a prediction that the curves follow less than this would only add its own errors
#: The share of the prediction that is taken off the trees' targets at best. The rest leaves them a signal to split on,
#: and they then mend the formula's bias too. Where it has none, stacking gives the formula its full say.
_MOST_TRUST = 0.85
_ROWS_FOR_DRIFT = 200_000  # which are plenty to show how the level moved during a large log
_DRIFT_PERIODS = 32  # of such a log, or about one a day in a month


@dataclass(frozen=True)
class CorrectionFit:
    """The correction before stacking; the ``formula_share`` that stacking mixes into it; and its trees one by one."""

    unstacked: Correction
    formula_share: float
    grown: GrownForest

    @property
    def model(self) -> Correction:
        """The finished model."""
        return with_formula(self.unstacked, self.formula_share)

    def with_trees(self, trees: Trees) -> Correction:
        """Return the finished model, with other trees in place of those that were grown."""
        return with_formula(self.unstacked.model_copy(update={"trees": trees}), self.formula_share)

    @property
    def out_of_fold(self) -> list[Correction]:
        """For each fold, the model with only the trees that never saw it."""
        return [self.with_trees(trees) for trees in self.grown.out_of_fold]


def fit_correction(
    auctions: TrainingSet, contexts: Contexts, prices: PriceList, demand: DemandModel, fold: Codes
) -> CorrectionFit:
    """Grow trees on what the demand model leaves unexplained. The ``contexts`` are out of fold."""
    if len(auctions) > _MOST_ROWS:
        drawn = np.flatnonzero(auctions.draw(Draw.TREES_SAMPLE) < _MOST_ROWS / len(auctions))
        auctions, contexts, fold = auctions.take(drawn), contexts.take(drawn), fold[drawn]

    count = len(auctions)
    # The demand model's curves are a second-price auction's. Curves of another shape use only its derived features.
    uses_curves = auctions.curves.follows_from_two_bids
    predicted_curves = np.empty((count if uses_curves else 0, prices.curve_width), np.float32)

    def predict(rows: slice) -> DemandPrediction:
        logits = np.ascontiguousarray(contexts.logits[rows])
        bases = np.ascontiguousarray(contexts.bases[rows])
        return demand.predict(logits, bases, prices)

    edges = quantile_edges(predict(slice(None, None, 1 + count // _ROWS_FOR_EDGES)).derived_features)
    bins = np.empty((count, contexts.raw_bins.shape[1] + len(edges)), np.uint8)

    def bin_and_keep(rows: slice) -> None:
        prediction = predict(rows)
        bins[rows] = binned(contexts.raw_bins[rows], prediction.derived_features, edges)
        if uses_curves:
            predicted_curves[rows] = prediction.curves

    in_threads(bin_and_keep, chunks(count, CHUNK))

    grid = CurveGrid.at(prices, auctions, contexts.bases)
    directions = informative_directions(bins, grid)
    rows = slice(None, None, 1 + count // _ROWS_FOR_TRUST)
    trust = 0.0
    if uses_curves:
        sample = CurveGrid.at(prices, auctions.take(rows), contexts.bases[rows])
        observed = sample.curves.project(directions)
        formula = predicted_curves[rows, : len(directions)] @ directions
        trust = _estimate_trust(observed, formula, sample.weight)

    grid = grid.with_offset(lambda rows: predicted_curves[rows], trust)
    seed = int(auctions.keys[0] >> np.uint64(33))  # the keys hold the user's seed already
    grown = grow_forest(bins, grid, directions, fold, seed)

    share = 0.0
    if uses_curves:
        corrected = trust * formula + _project_out_of_fold(grown, bins[rows], fold[rows], directions)
        share = formula_share(observed, formula, corrected, sample.weight)
    return CorrectionFit(Correction(trust=trust, edges=edges, trees=grown.forest), share, grown)


def _project_out_of_fold(grown: GrownForest, bins: Bytes, fold: Codes, directions: Floats) -> Floats:
    """Return what the trees that never saw each auction add to its gain curve, times the matrix ``directions``."""
    projections = np.empty((len(bins), directions.shape[1]))
    for index, trees in enumerate(grown.out_of_fold):
        in_fold = fold == index
        values = trees.values[:, : len(directions)] @ directions
        projections[in_fold] = trees.model_copy(update={"values": values.astype(np.float32)}).total(bins[in_fold])
    return projections


def _estimate_trust(observed: Singles, formula: Floats, weights: Singles) -> float:
    """Return how much of the prediction to use, from the least-squares slope of the auctions' own curves on it."""
    weight = weights[:, None].astype(np.float64)
    predicted = formula - (weight * formula).sum(axis=0) / weight.sum()

    covariance = (weight * predicted * observed).sum()
    variance = (weight * predicted**2).sum() + 1e-300  # it is 0 if all contexts are alike
    slope = float(covariance / variance)
    return _MOST_TRUST * min(slope, 1.0) if slope > _LEAST_SLOPE else 0.0


def refill_from_whole_log(
    model: ForestModel, fit: CorrectionFit, held_out: Contexts, peaks: PricePeaks, sample: TrainingSet
) -> Correction:
    """Fill the leaves from the sample, out of fold, and from all other auctions, which the model has never seen.

    ``held_out`` are the sample's contexts, out of fold.
    """
    assert sample.whole is not None
    trees = fit.grown.trees
    correction = fit.unstacked
    drift_of = _estimate_drift(model, held_out.bases[:, LEVEL], sample)

    def totals_of(part: TrainingSet, contexts: Contexts) -> Floats:
        prediction = model.demand.predict(contexts.logits, contexts.bases, model.prices)
        bins = binned(contexts.raw_bins, prediction.derived_features, correction.edges)
        scaled = peaks.snap_top_bids(replace(part, curves=part.curves.in_units(model.unit)))
        grid = CurveGrid.at(model.prices, scaled, contexts.bases)
        grid = grid.with_offset(lambda rows: prediction.curves[rows], correction.trust)
        return leaf_totals(trees, bins, grid)

    def tally(part: TrainingSet) -> Sums:
        return {"leaves": totals_of(part, model.contexts(part.features, drift_of(part)))}

    # The sample's weights make it stand for the whole log. Here each of its auctions must stand only for itself.
    chance = sample.whole.chance
    unweighted = replace(sample, weight=sample.weight * chance)
    drawn = sum(totals_of(unweighted.take(rows), held_out.take(rows)) for rows in chunks(len(sample), _MOST_ROWS))
    undrawn = sample.whole.undrawn.total(tally).get("leaves", 0.0)

    scale = float((1 / chance).mean())  # so that an auction weighs about 1, as the shrinkage supposes
    forest = refill_leaves(fit.grown, model.prices, (drawn + undrawn) * scale, len(sample) * scale)
    return fit.with_trees(forest)


def _estimate_drift(model: ForestModel, level: Floats, sample: TrainingSet) -> Callable[[TrainingSet], Floats | float]:
    """Return what gives each auction's log level in its own day, less the model's, which is that of the days ahead."""
    if sample.time is None:
        return lambda part: 0.0
    rows = np.arange(0, len(sample), 1 + len(sample) // _ROWS_FOR_DRIFT)
    rows = rows[np.argsort(sample.time[rows], kind="stable")]
    level_ahead = model.contexts(sample.features.take(rows)).bases[:, LEVEL]
    gaps = np.log(level[rows] / level_ahead)

    periods = min(_DRIFT_PERIODS, len(rows))
    mean_times = [period.mean() for period in np.array_split(sample.time[rows].astype(np.float64), periods)]
    mean_gaps = [period.mean() for period in np.array_split(gaps, periods)]

    def drift_of(part: TrainingSet) -> Floats | float:
        if part.time is None:
            return 0.0
        return np.interp(part.time.astype(np.float64), mean_times, mean_gaps)

    return drift_of
