"""A whole forest fit, in the stages that the package's docstring describes."""

from __future__ import annotations

from dataclasses import replace

import numpy as np

from floorwise.auction.curves import in_units
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.booster import boost_level
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.progress import step
from floorwise.learn.forest.correction import fit_correction, refill_from_whole_log
from floorwise.learn.forest.demand import DemandData, fit_demand
from floorwise.learn.forest.held_out import ForestFit, meet_sell_rate
from floorwise.learn.forest.plain_prices import plain_prices, with_unbid_prices
from floorwise.learn.forest.prices import choose_prices
from floorwise.learn.price_peaks import PricePeaks
from floorwise.policy.forest.model import Contexts, ForestModel
from floorwise.policy.forest.prices import LEVEL, bases_of
from floorwise.policy.seller import Limits


def fit_forest(auctions: TrainingSet, limits: Limits) -> ForestFit:
    """Return the model, and what gives each of these auctions its floor out of fold."""
    unit = auctions.price_unit()
    scaled = replace(auctions, curves=auctions.curves.in_units(unit), floor=in_units(auctions.floor, unit))
    fold = fold_of(auctions)
    inputs = make_inputs(auctions)
    peaks = PricePeaks.find(scaled)

    step("Fitting the price level")
    off_peak = peaks.remove_bids(scaled)
    level = boost_level(off_peak, inputs, fit_level(off_peak, inputs, fold))

    features = [each.coding.feature for each in inputs]
    numeric_columns = [feature.column for feature in features if feature.kind == "number"]
    plain = plain_prices(scaled, peaks, level.held_out)
    fixed = np.union1d(peaks.low, plain)
    prices = choose_prices(scaled, off_peak.top, level.held_out, fixed, numeric_columns)
    bases = bases_of(level.held_out, prices.anchors(auctions.features))

    step("Fitting the chance of a bid at each price")
    demand = fit_demand(DemandData(peaks.snap_bids(scaled), inputs, level.held_out, fold), prices.of(LEVEL), peaks)
    demand = with_unbid_prices(demand, np.searchsorted(peaks.low, plain))
    contexts = Contexts(level.raw_bins, bases, demand.held_out)
    del inputs, off_peak  # they hold a slot for each auction and feature, and a copy of the bids

    step("Growing the forest")
    correction = fit_correction(peaks.snap_top_bids(scaled), contexts, prices, demand.model, fold)
    model = ForestModel(unit=unit, level=level.model, prices=prices, demand=demand.model, correction=correction.model)
    if auctions.whole is not None:
        step("Filling the forest's leaves from every auction")
        refilled = refill_from_whole_log(model, correction, contexts, peaks, auctions)
        model = model.model_copy(update={"correction": refilled})

    fit = ForestFit(model, contexts, fold, correction.out_of_fold)
    if limits.min_sell_rate:
        fit = replace(fit, model=meet_sell_rate(fit, auctions, limits))
    return fit
