"""A whole forest fit. Whatever a later stage learns from is out of fold in the earlier ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from floorwise.auction.curves import in_units
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.booster import boost_level
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import Input, make_inputs, quantile_edges
from floorwise.core.arrays import Bytes, Codes, Floats, Singles, Sums
from floorwise.core.columns import Rows
from floorwise.core.progress import step
from floorwise.core.threads import chunks, in_threads
from floorwise.learn.campaigns import Campaigns
from floorwise.learn.forest.curves import Grown, grow_forest, leaf_totals, refilled, telling_directions
from floorwise.learn.forest.demand import DemandFit, fit_demand
from floorwise.learn.forest.held_out import ForestFit, meeting_sell_rate
from floorwise.learn.forest.prices import Grid, find_anchor, flattened, price_lists
from floorwise.policy.demand import DemandModel
from floorwise.policy.forest import ForestModel, bases_of
from floorwise.policy.forest_kernels import to_bins
from floorwise.policy.seller import Limits
from floorwise.policy.trees import Trees

_MOST_KEPT = 300_000  # auctions whose guessed curves stay in memory, at about 600 bytes each
_FOR_EDGES = 20_000  # auctions, which are plenty for the quantiles of a few dozen bins
_CHUNK = 16_384  # auctions, whose curves fit in a processor's cache
_LEAST_TRUST = 0.3  # a guess that the curves follow less than this would only add its own errors


@dataclass(frozen=True)
class LevelStage:
    """Each auction's price level and bins, out of fold, and the parts of the model that give them."""

    level: Floats
    bins: Bytes
    parts: dict[str, Any]

    @classmethod
    def of(cls, auctions: TrainingSet, inputs: list[Input], fold: Codes) -> LevelStage:
        """Fit the level of these auctions, from which the campaigns' bids have been taken out."""
        step("Fitting the price level")
        additive = fit_level(auctions, inputs, fold)
        booster, edges, bins, level = boost_level(auctions, inputs, additive)
        parts = {
            "inputs": [feature.coding for feature in inputs],
            "bin_of": np.concatenate([*(feature.bin_of for feature in inputs), np.zeros(1, np.uint8)]),
            "level_of": additive.scores_of,
            "level_edges": edges,
            "booster": booster,
        }
        return cls(level, bins[:, : len(inputs)], parts)


@dataclass(frozen=True)
class PriceStage:
    """The prices at which curves are kept: ``lists`` of multiples of each auction's ``bases``."""

    bases: Floats
    lists: dict[int, Floats]
    parts: dict[str, Any]

    @classmethod
    def of(cls, auctions: TrainingSet, inputs: list[Input], level: Floats, campaigns: Campaigns) -> PriceStage:
        """Choose multiples of the level, the campaigns' prices, and multiples of any column such as an appraisal."""
        numbers = [feature.coding.feature.column for feature in inputs if feature.coding.feature.kind == "number"]
        anchor, anchor_unit = find_anchor(auctions, numbers, level) or (None, 1.0)
        bases = bases_of(level, None if anchor is None else auctions.features.numbers(anchor) / anchor_unit)
        lists = price_lists(auctions, campaigns.taken_out(auctions).top, bases, campaigns.low, anchor is not None)
        base_of, multiples = flattened(lists)
        parts = {"anchor": anchor, "anchor_unit": anchor_unit, "base_of": base_of, "multiples": multiples}
        return cls(bases, lists, parts)


@dataclass(frozen=True)
class TreeStage:
    """The trees, the ``bins`` that they split on, and the ``grid`` of curves that they were filled from."""

    grown: Grown
    bins: Bytes
    grid: Grid
    parts: dict[str, Any]

    @classmethod
    def of(cls, auctions: TrainingSet, raw_bins: Bytes, prices: PriceStage, fit: DemandFit, fold: Codes) -> TreeStage:
        """Grow trees on what the demand model's curves leave unexplained."""
        step("Growing the forest")
        guessed = _guesses(fit.demand, fit.held_out, prices.bases, prices.lists)

        def guides(rows: slice) -> Singles:
            return fit.demand.guides(fit.held_out[rows], prices.bases[rows], guessed(rows))

        edges = quantile_edges(guides(slice(None, None, 1 + len(auctions) // _FOR_EDGES)))
        bins = np.hstack([raw_bins, np.empty((len(auctions), len(edges)), np.uint8)])
        raw = raw_bins.shape[1]
        in_threads(lambda rows: to_bins(guides(rows), edges, bins[rows], raw), chunks(len(auctions), _CHUNK))

        grid = Grid.at(prices.lists, auctions, prices.bases)
        directions = telling_directions(bins, grid)
        trust = _trust(grid, guessed, directions)
        grid = replace(grid, guess=(lambda rows: guessed(rows) * np.float32(trust)) if trust else None)
        grown = grow_forest(bins, grid, directions, fold, int(auctions.keys[0] >> np.uint64(33)))
        parts = {
            "demand": fit.demand.model_copy(update={"trust": trust}),
            "band_row": fit.row_of,
            "band_logits": fit.logits,
            "edges": edges,
            "forest": grown.forest,
        }
        return cls(grown, bins, grid, parts)


def fit_forest(auctions: TrainingSet, limits: Limits) -> ForestFit:
    """Take the stages in the order that this package's first file gives."""
    unit = auctions.price_unit()
    scaled = replace(auctions, curves=auctions.curves.in_units(unit), floor=in_units(auctions.floor, unit))
    fold = fold_of(auctions)
    inputs = make_inputs(auctions)

    campaigns = Campaigns.of(scaled)
    level = LevelStage.of(campaigns.taken_out(scaled), inputs, fold)
    prices = PriceStage.of(scaled, inputs, level.level, campaigns)
    step("Fitting the chance of a bid at each price")
    demand = fit_demand(scaled, inputs, level.level, fold, prices.lists[0], campaigns)
    del inputs  # it holds a slot for each auction and feature
    trees = TreeStage.of(campaigns.sharpened(scaled), level.bins, prices, demand, fold)

    model = ForestModel(unit=unit, **level.parts, **prices.parts, **trees.parts)
    if auctions.whole is not None:
        step("Filling the forest's leaves from every auction")
        model = model.model_copy(update={"forest": _from_every_auction(model, trees, level.level, campaigns, auctions)})
    fit = ForestFit(model, trees.bins, prices.bases, demand.held_out, fold, trees.grown.unseen)
    return replace(fit, model=meeting_sell_rate(fit, auctions, limits)) if limits.min_sell_rate else fit


def _guesses(
    demand: DemandModel, logits: Singles, bases: Floats, lists: dict[int, Floats]
) -> Callable[[Rows], Singles]:
    """Return what gives some auctions' curves by the demand model. They are asked for three times, so those of a
    modest log are kept."""

    def guess(rows: Rows) -> Singles:
        return demand.curves(np.ascontiguousarray(logits[rows]), np.ascontiguousarray(bases[rows]), *flattened(lists))

    if len(logits) > _MOST_KEPT:
        return guess
    kept = np.empty((len(logits), guess(slice(1)).shape[1]), np.float32)
    in_threads(lambda rows: np.copyto(kept[rows], guess(rows)), chunks(len(logits), _CHUNK))
    return kept.__getitem__


def _trust(grid: Grid, guessed: Callable[[Rows], Singles], directions: Floats) -> float:
    """Return how far the auctions' own curves follow their out-of-fold guesses: the slope of a regression.

    The guess is a second-price auction's, so curves of another shape get none.
    """
    if grid.knots is not None:
        return 0.0
    rows = slice(None, None, 1 + len(grid.weight) // 50_000)
    some = replace(
        grid, cells=grid.cells[rows], stakes=grid.stakes[rows], paid=grid.paid[rows], weight=grid.weight[rows]
    )
    guess = guessed(rows)[:, : len(directions)] @ directions
    weight = some.weight[:, None].astype(np.float64)
    guess -= (weight * guess).sum(axis=0) / weight.sum()
    slope = float((weight * guess * some.projected(directions)).sum() / ((weight * guess**2).sum() + 1e-300))
    return min(slope, 1.0) if slope > _LEAST_TRUST else 0.0


def _from_every_auction(
    model: ForestModel, stage: TreeStage, level: Floats, campaigns: Campaigns, sample: TrainingSet
) -> Trees:
    """Fill the leaves from the sample, out of fold, and from all other auctions, which the model has never seen."""
    assert sample.whole is not None
    chance = sample.whole.chance
    grid = stage.grid
    lists = grid.lists
    trees = stage.grown.trees
    scale = float((1 / chance).mean())  # so that an auction weighs about 1, as the shrinkage supposes
    ticks = np.zeros(1)
    shifts = np.zeros(1)
    if sample.time is not None:  # the model's level is that of the days ahead, and each auction needs its own day's
        rows = np.arange(0, len(sample), 1 + len(sample) // 200_000)
        rows = rows[np.argsort(sample.time[rows], kind="stable")]
        gaps = np.log(level[rows] / model.placed(sample.features.take(rows))[1][:, 0])
        pieces = (np.array_split(series, min(32, len(rows))) for series in (sample.time[rows].astype(np.float64), gaps))
        ticks, shifts = (np.array([piece.mean() for piece in stretch]) for stretch in pieces)

    def tally(part: TrainingSet) -> Sums:
        own, bases, guess = model.placed(
            part.features, 0.0 if part.time is None else np.interp(part.time.astype(np.float64), ticks, shifts)
        )
        scaled = campaigns.sharpened(replace(part, curves=part.curves.in_units(model.unit)))
        return {
            "leaves": leaf_totals(
                trees, own, replace(Grid.at(lists, scaled, bases), guess=None if guess is None else guess.__getitem__)
            )
        }

    drawn = leaf_totals(trees, stage.bins, replace(grid, weight=(grid.weight * chance).astype(np.float32)))
    rest = sample.whole.undrawn.total(tally).get("leaves", 0.0)
    return refilled(stage.grown, grid, (drawn + rest) * scale, len(sample) * scale)
