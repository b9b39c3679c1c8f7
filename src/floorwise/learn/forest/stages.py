"""A whole forest fit. Whatever a later stage learns from is out of fold in the earlier ones."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.curves import in_units
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.booster import boost_level
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs, quantile_edges
from floorwise.core.arrays import Bytes, Codes, Floats, Singles, Sums
from floorwise.core.columns import Rows
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.core.threads import chunks, in_threads
from floorwise.learn.forest.curves import Grown, grow_forest, leaf_totals, refilled, telling_directions
from floorwise.learn.forest.demand import campaign_prices, fit_demand, without_prices
from floorwise.learn.forest.prices import Grid, find_anchor, flattened, price_lists
from floorwise.learn.scaling import HeldOut, highest_that_sells, wanted_sell_rate
from floorwise.policy.demand import DemandModel
from floorwise.policy.forest import Curves, ForestModel, bases_of
from floorwise.policy.forest_kernels import to_bins
from floorwise.policy.seller import Limits
from floorwise.policy.trees import Trees

_MOST_KEPT = 300_000


@dataclass(frozen=True)
class ForestFit:
    """The model, and floors for training auctions from trees that did not see them."""

    model: ForestModel
    bins: Bytes
    bases: Floats
    logits: Singles
    fold: Codes
    unseen: list[Trees]

    def curves(self, rows: np.ndarray) -> Curves:
        """Return those auctions' held-out curves."""
        model = self.model
        values = model.demand.curves(self.logits[rows], self.bases[rows], model.base_of, model.multiples) * np.float32(
            model.demand.trust
        )
        for index, trees in enumerate(self.unseen):
            own = self.fold[rows] == index
            values[own] += trees.total(self.bins[rows[own]])
        return Curves(self.bases[rows], values)

    def held_out(self, auctions: TrainingSet, limits: Limits, rows: np.ndarray) -> HeldOut:
        """Return those auctions' held-out floors."""
        return HeldOut(rows, self.model.peaks(self.curves(rows), auctions.unsold[rows], limits))


def fit_forest(auctions: TrainingSet, limits: Limits) -> ForestFit:
    """Fit the level, the demand and the trees, in that order."""
    unit = auctions.price_unit()
    scaled = replace(auctions, curves=auctions.curves.in_units(unit), floor=in_units(auctions.floor, unit))
    fold = fold_of(auctions)
    inputs = make_inputs(auctions)
    raw = len(inputs)

    step("Fitting the price level")
    fixed = campaign_prices(scaled)
    unfixed = without_prices(scaled, fixed)
    additive = fit_level(unfixed, inputs, fold)
    booster, level_edges, bins, level = boost_level(unfixed, inputs, additive)
    level_of = additive.scores_of
    del additive

    step("Fitting the chance of a bid at each price")
    numbers = [feature.coding.feature.column for feature in inputs if feature.coding.feature.kind == "number"]
    anchor, anchor_unit = find_anchor(scaled, numbers, level) or (None, 1.0)
    bases = bases_of(level, None if anchor is None else auctions.features.numbers(anchor) / anchor_unit)

    lists = price_lists(scaled, unfixed.top, bases, fixed, anchor is not None)
    demand, band_row, band_logits, logits = fit_demand(scaled, inputs, level, fold, lists[0], fixed)
    codings = [feature.coding for feature in inputs]
    bin_of = [feature.bin_of for feature in inputs]
    del inputs, unfixed

    guessed = _guesses(demand, logits, bases, lists)

    def guides(rows: slice) -> Singles:
        return demand.guides(logits[rows], bases[rows], guessed(rows))

    edges = quantile_edges(guides(slice(None, None, 1 + len(auctions) // 20_000)))
    bins = np.hstack([bins[:, :raw], np.empty((len(auctions), len(edges)), np.uint8)])
    in_threads(lambda rows: to_bins(guides(rows), edges, bins[rows], raw), chunks(len(auctions), 16_384))

    step("Growing the forest")
    grid = Grid.at(lists, scaled, bases)
    directions = telling_directions(bins, grid)
    trust = _trust(grid, guessed, directions)
    demand = demand.model_copy(update={"trust": trust})
    grid = replace(grid, guess=(lambda rows: guessed(rows) * np.float32(trust)) if trust else None)
    grown = grow_forest(bins, grid, directions, fold, int(auctions.keys[0] >> np.uint64(33)))
    model = ForestModel(
        unit=unit,
        inputs=codings,
        bin_of=np.concatenate([*bin_of, np.zeros(1, np.uint8)]),
        level_of=level_of,
        level_edges=level_edges,
        booster=booster,
        band_row=band_row,
        band_logits=band_logits,
        demand=demand,
        anchor=anchor,
        anchor_unit=anchor_unit,
        edges=edges,
        forest=grown.forest,
        base_of=grid.base_of,
        multiples=grid.multiples,
    )
    if auctions.whole is not None:
        step("Filling the forest's leaves from every auction")
        model = model.model_copy(update={"forest": _from_every_auction(model, grown, grid, bins, level, auctions)})
    fit = ForestFit(model, bins, bases, logits, fold, grown.unseen)
    return replace(fit, model=_meet_sell_rate(fit, auctions, limits)) if limits.min_sell_rate else fit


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
    in_threads(lambda rows: np.copyto(kept[rows], guess(rows)), chunks(len(logits), 16_384))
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
    return min(slope, 1.0) if slope > 0.3 else 0.0


def _from_every_auction(
    model: ForestModel, grown: Grown, grid: Grid, bins: Bytes, level: Floats, sample: TrainingSet
) -> Trees:
    """Fill the leaves from the sample, out of fold, and from all other auctions, which the model has never seen."""
    assert sample.whole is not None
    chance = sample.whole.chance
    lists = grid.lists
    trees = grown.trees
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
        scaled = replace(part, curves=part.curves.in_units(model.unit))
        return {
            "leaves": leaf_totals(
                trees, own, replace(Grid.at(lists, scaled, bases), guess=None if guess is None else guess.__getitem__)
            )
        }

    drawn = leaf_totals(trees, bins, replace(grid, weight=(grid.weight * chance).astype(np.float32)))
    rest = sample.whole.undrawn.total(tally).get("leaves", 0.0)
    return refilled(grown, grid, (drawn + rest) * scale, len(sample) * scale)


def _meet_sell_rate(fit: ForestFit, auctions: TrainingSet, limits: Limits) -> ForestModel:
    """Pay the least bonus per sale that sells enough held-out auctions.

    One bonus for all contexts is the Lagrange multiplier: it buys sales where they cost least. But where floors
    jump between price clusters it can overshoot, so smaller bonuses under a cap are tried too.
    """
    rows = np.flatnonzero(auctions.draw(Draw.FOREST_SAMPLE) < 60_000 / len(auctions))
    sample = auctions.take(rows)
    curves = fit.curves(rows)
    wanted = wanted_sell_rate(sample, limits)

    # The limit must hold out of fold, and for the whole forest, whose floors can lie nearer to a cliff.
    both = (curves, fit.model.curves(sample.features))

    def floors(bonus: float, cap: float | None = None, of: Curves = curves) -> Floats:
        return fit.model.model_copy(update={"sale_bonus": bonus, "cap": cap}).peaks(of, sample.unsold, limits)

    def sells_enough(bonus: float, cap: float | None = None) -> bool:
        return all(sample.sell_rate(floors(bonus, cap, half)) >= wanted for half in both)

    if sells_enough(0.0):
        return fit.model
    unit = fit.model.unit
    low = -12.0
    high = 14.0
    for _ in range(20):
        middle = (low + high) / 2
        low, high = (low, middle) if sells_enough(unit * np.exp(middle)) else (middle, high)
    bonus = unit * float(np.exp(high))
    options: list[tuple[float, float | None]] = [(bonus, None)] if sells_enough(bonus) else []
    for smaller in (0.0, bonus / 2, bonus * 0.99):
        options.append(
            (smaller, min(highest_cap(floors(smaller, None, half), sample, limits, wanted) for half in both))
        )
    options = [option for option in options if sells_enough(*option)] or [(0.0, limits.lowest)]
    bonus, cap = max(options, key=lambda setting: sample.mean(sample.payoff(floors(*setting))))
    return fit.model.model_copy(update={"sale_bonus": bonus, "cap": cap})


def highest_cap(floors: Floats, auctions: TrainingSet, limits: Limits, rate: float) -> float:
    """Return the highest cap on these floors under which ``rate`` of the auctions sell."""
    auction, at, _ = auctions.curves.sale_points()
    room = np.where(floors[auction] <= at, max(floors.max(), auctions.top.max()), at)
    return max(highest_that_sells(auctions, room, rate), limits.lowest)
