"""A whole forest fit, in the stages that this package's first file describes."""

from __future__ import annotations

from dataclasses import replace

from floorwise.auction.curves import in_units
from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import fold_of
from floorwise.bidders.level.booster import boost_level
from floorwise.bidders.level.estimate import fit_level
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.progress import step
from floorwise.learn.campaigns import CampaignPrices
from floorwise.learn.forest.correction import fit_correction, from_every_auction
from floorwise.learn.forest.demand import Evidence, fit_demand
from floorwise.learn.forest.held_out import ForestFit, meeting_sell_rate
from floorwise.learn.forest.prices import choose_prices
from floorwise.policy.forest.model import Contexts, ForestModel
from floorwise.policy.forest.prices import LEVEL, bases_of
from floorwise.policy.seller import Limits


def fit_forest(auctions: TrainingSet, limits: Limits) -> ForestFit:
    """Return the model, and what gives each of these auctions its floor out of fold."""
    unit = auctions.price_unit()
    scaled = replace(auctions, curves=auctions.curves.in_units(unit), floor=in_units(auctions.floor, unit))
    fold = fold_of(auctions)
    inputs = make_inputs(auctions)
    campaigns = CampaignPrices.of(scaled)

    step("Fitting the price level")
    loose = campaigns.taken_out(scaled)
    level = boost_level(loose, inputs, fit_level(loose, inputs, fold))

    numbers = [feature.coding.feature.column for feature in inputs if feature.coding.feature.kind == "number"]
    prices = choose_prices(scaled, loose.top, level.held_out, campaigns.low, numbers)
    bases = bases_of(level.held_out, prices.anchors(auctions.features))

    step("Fitting the chance of a bid at each price")
    demand = fit_demand(
        Evidence(campaigns.sharpened(scaled), inputs, level.held_out, fold), prices.of(LEVEL), campaigns
    )
    contexts = Contexts(level.raw_bins, bases, demand.held_out)
    del inputs, loose  # they hold a slot for each auction and feature, and a copy of the bids

    step("Growing the forest")
    correction = fit_correction(campaigns.with_cliffs(scaled), contexts, prices, demand.model, fold)
    model = ForestModel(unit=unit, level=level.model, prices=prices, demand=demand.model, correction=correction.model)
    if auctions.whole is not None:
        step("Filling the forest's leaves from every auction")
        refilled = from_every_auction(model, correction, level.held_out, campaigns, auctions)
        model = model.model_copy(update={"correction": refilled})

    fit = ForestFit(model, contexts, fold, correction.unseen)
    return replace(fit, model=meeting_sell_rate(fit, auctions, limits)) if limits.min_sell_rate else fit
