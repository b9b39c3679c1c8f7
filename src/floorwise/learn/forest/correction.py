"""Fitting the last stage: how far to trust the demand model's guess, and trees on what it misses."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.inputs import quantile_edges
from floorwise.core.arrays import Bytes, Codes, Floats, Rows, Singles, Sums
from floorwise.core.threads import chunks, in_threads
from floorwise.learn.campaigns import CampaignPrices
from floorwise.learn.forest.curves import Grown, grow_forest, informative_directions, leaf_totals, refilled
from floorwise.learn.forest.grid import CHUNK, Grid
from floorwise.policy.forest.demand import DemandModel, Guess
from floorwise.policy.forest.model import Contexts, Correction, ForestModel
from floorwise.policy.forest.prices import LEVEL, PriceList
from floorwise.policy.forest.trees import binned

_MOST_KEPT = 300_000  # auctions whose guessed curves stay in memory, at about 600 bytes each
_FOR_EDGES = 20_000  # auctions, which are plenty for the quantiles of a few dozen bins
_FOR_TRUST = 50_000  # auctions, which are plenty for one slope
_LEAST_SLOPE = 0.3  # a guess that the curves follow less than this would only add its own errors
#: The share of the guess that is used at best. The rest leaves the trees a signal to split on, and they then mend the
#  formula's bias too. That costs about 3% more regret where bidders are as the formula has them, and saves 10%
# elsewhere.
_MOST_TRUST = 0.85
_FOR_DRIFT = 200_000  # auctions, which are plenty to show how the level moved during a large log
_DRIFT_STEPS = 32  # periods of such a log, or about one a day in a month


@dataclass(frozen=True)
class CorrectionFit:
    """The model; and its trees as they were grown, the ``bins`` that they split on, and the curves that filled them."""

    model: Correction
    grown: Grown
    bins: Bytes
    grid: Grid

    @property
    def unseen(self) -> list[Correction]:
        """For each fold, the model with only the trees that never saw it."""
        return [self.model.model_copy(update={"trees": trees}) for trees in self.grown.unseen]


def fit_correction(
    auctions: TrainingSet, contexts: Contexts, prices: PriceList, demand: DemandModel, fold: Codes
) -> CorrectionFit:
    """Grow trees on what the guess leaves unexplained. The ``contexts`` are out of fold."""

    def guess(rows: Rows) -> Guess:
        return demand.guess(
            np.ascontiguousarray(contexts.logits[rows]), np.ascontiguousarray(contexts.bases[rows]), prices
        )

    count = len(auctions)
    grid = Grid.at(prices, auctions, contexts.bases)
    edges = quantile_edges(guess(slice(None, None, 1 + count // _FOR_EDGES)).guides)
    bins = np.empty((count, contexts.raw_bins.shape[1] + len(edges)), np.uint8)
    # The guess is a second-price auction's. Curves of another shape use only its guides.
    is_usable = grid.knots is None
    kept = np.empty((count if is_usable and count <= _MOST_KEPT else 0, 2 * len(prices.multiples) + 1), np.float32)

    def place(rows: slice) -> None:
        guides, curves = guess(rows)
        bins[rows] = binned(contexts.raw_bins[rows], guides, edges)
        if len(kept):
            kept[rows] = curves

    def guessed(rows: slice) -> Singles:
        return kept[rows] if len(kept) else guess(rows).curves

    in_threads(place, chunks(count, CHUNK))
    directions = informative_directions(bins, grid)
    trust = _trust(grid, guessed, directions) if is_usable else 0.0
    if trust:
        grid = replace(grid, guess=lambda rows: guessed(rows) * np.float32(trust))
    grown = grow_forest(bins, grid, directions, fold, int(auctions.keys[0] >> np.uint64(33)))
    return CorrectionFit(Correction(trust=trust, edges=edges, trees=grown.forest), grown, bins, grid)


def _trust(grid: Grid, guessed: Callable[[slice], Singles], directions: Floats) -> float:
    """Return how much of the guess to use, from the slope of the auctions' own curves on their out-of-fold guesses."""
    rows = slice(None, None, 1 + len(grid.weight) // _FOR_TRUST)
    some = replace(
        grid, cells=grid.cells[rows], stakes=grid.stakes[rows], paid=grid.paid[rows], weight=grid.weight[rows]
    )
    guess = guessed(rows)[:, : len(directions)] @ directions
    weight = some.weight[:, None].astype(np.float64)
    guess -= (weight * guess).sum(axis=0) / weight.sum()
    slope = float((weight * guess * some.projected(directions)).sum() / ((weight * guess**2).sum() + 1e-300))
    return _MOST_TRUST * min(slope, 1.0) if slope > _LEAST_SLOPE else 0.0


def from_every_auction(
    model: ForestModel, fit: CorrectionFit, level: Floats, campaigns: CampaignPrices, sample: TrainingSet
) -> Correction:
    """Fill the leaves from the sample, out of fold, and from all other auctions, which the model has never seen."""
    assert sample.whole is not None
    trees = fit.grown.trees
    correction = fit.model
    shift_of = _drift(model, level, sample)

    def tally(part: TrainingSet) -> Sums:
        contexts = model.contexts(part.features, shift_of(part))
        guides, curves = model.demand.guess(contexts.logits, contexts.bases, model.prices)
        scaled = campaigns.with_cliffs(replace(part, curves=part.curves.in_units(model.unit)))
        grid = Grid.at(model.prices, scaled, contexts.bases)
        if correction.trust:
            grid = replace(grid, guess=lambda rows: curves[rows] * np.float32(correction.trust))
        return {"leaves": leaf_totals(trees, binned(contexts.raw_bins, guides, correction.edges), grid)}

    chance = sample.whole.chance
    drawn = leaf_totals(trees, fit.bins, replace(fit.grid, weight=(fit.grid.weight * chance).astype(np.float32)))
    rest = sample.whole.undrawn.total(tally).get("leaves", 0.0)
    scale = float((1 / chance).mean())  # so that an auction weighs about 1, as the shrinkage supposes
    forest = refilled(fit.grown, fit.grid, (drawn + rest) * scale, len(sample) * scale)
    return correction.model_copy(update={"trees": forest})


def _drift(model: ForestModel, level: Floats, sample: TrainingSet) -> Callable[[TrainingSet], Floats | float]:
    """Return what gives each auction's log level in its own day, less the model's, which is that of the days ahead."""
    if sample.time is None:
        return lambda part: 0.0
    rows = np.arange(0, len(sample), 1 + len(sample) // _FOR_DRIFT)
    rows = rows[np.argsort(sample.time[rows], kind="stable")]
    gaps = np.log(level[rows] / model.contexts(sample.features.take(rows)).bases[:, LEVEL])
    steps = min(_DRIFT_STEPS, len(rows))
    timestamps = [period.mean() for period in np.array_split(sample.time[rows].astype(np.float64), steps)]
    shifts = [period.mean() for period in np.array_split(gaps, steps)]
    return lambda part: 0.0 if part.time is None else np.interp(part.time.astype(np.float64), timestamps, shifts)
