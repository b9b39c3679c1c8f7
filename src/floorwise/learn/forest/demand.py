"""Fitting demand: how many bids come at each multiple of the price level, and whether each price peak is bid.

Both are generalised additive models with several outputs::

    logits(x) = intercept + sum over features of effect[feature's value] + sum over chosen pairs of effect[pair's cell]

Effects are shrunk towards 0 by as much as the data warrant (``bidders/level/additive.py``). The two likelihoods are in
``likelihoods.py``, and each is maximised by a few steps of Newton's method.
"""

from __future__ import annotations

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import Additive, Part, Term
from floorwise.bidders.level.inputs import Input
from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.columns import Table
from floorwise.core.draws import Draw
from floorwise.core.threads import chunks, in_threads
from floorwise.learn.forest.crosses import coarse_bins, cross_term, informative_pairs
from floorwise.learn.forest.grid import CHUNK
from floorwise.learn.forest.likelihoods import Arrivals, PeakBids
from floorwise.learn.price_peaks import ActiveSpans, PricePeaks
from floorwise.policy.forest.demand import INACTIVE_LOGIT, PAIR_CELLS, DemandModel

_MOST_PAIRS = 8  # of features that are crossed; each adds 1,024 rows to the model
_PLAIN_STEPS = 3  # of Newton's method, after which the plain effects have settled enough to choose pairs
_MOST_ROWS = 1_000_000  # past which the tables no longer improve
_ROWS_FOR_IMPORTANCE = 2000  # auctions, since inputs only need a rough ranking


class DemandFit(NamedTuple):
    """The model, and each auction's logits out of fold."""

    model: DemandModel
    held_out: Singles


class DemandData(NamedTuple):
    """Auctions whose bids in a peak are exactly at its price, and what the earlier stages say of each."""

    auctions: TrainingSet
    inputs: list[Input]
    level: Floats
    fold: Codes

    def take(self, rows: Ints) -> DemandData:
        """Return the data of some auctions. Their raw features are left out, since ``inputs`` has them coded."""
        auctions = replace(self.auctions, features=Table(len(self.auctions))).take(rows)
        inputs = [replace(feature, slots=feature.slots[rows]) for feature in self.inputs]
        return DemandData(auctions, inputs, self.level[rows], self.fold[rows])


class _AdditiveFit(NamedTuple):
    """The effects of each input and the intercept, one under another; those of each pair; and logits out of fold."""

    main_effects: Floats
    interactions: dict[tuple[int, int], Floats]
    held_out: Singles

    def table(self, pairs: list[tuple[int, int]]) -> Floats:
        """Return the main effects, and under them those of the ``pairs``. A pair that was not fitted has none."""
        no_effect = np.zeros((PAIR_CELLS, self.main_effects.shape[1]))
        return np.vstack([self.main_effects, *(self.interactions.get(pair, no_effect) for pair in pairs)])


def fit_demand(data: DemandData, multiples: Floats, peaks: PricePeaks) -> DemandFit:
    """Fit the model of demand at the end of the log. Each auction's own logits have the peaks of its own time."""
    spans = peaks.active_spans(data.auctions)
    count = len(data.auctions)
    if count <= _MOST_ROWS:
        model, logits = _fit_model(data, multiples, peaks.low, spans)
    else:
        rows = np.flatnonzero(data.auctions.draw(Draw.DEMAND_SAMPLE) < _MOST_ROWS / count)
        model, held_out = _fit_model(data.take(rows), multiples, peaks.low, spans)
        logits = _predict_logits(model, data)  # the other auctions are held out already
        logits[rows] = held_out

    peak_logits = logits[:, model.knots :]
    peak_logits[~spans.is_active(data.auctions)] = INACTIVE_LOGIT

    intercept_slot = sum(feature.coding.size for feature in data.inputs)
    model.table[model.row_of[intercept_slot], model.knots :] += np.where(spans.has_ended, INACTIVE_LOGIT, 0)
    return DemandFit(model, logits)


def _predict_logits(model: DemandModel, data: DemandData) -> Singles:
    count = len(data.auctions)
    offsets = np.cumsum([0, *(feature.coding.size for feature in data.inputs)], dtype=np.int32)
    intercept = np.zeros(count, np.int32)
    columns = [*(feature.slots for feature in data.inputs), intercept]

    logits = np.empty((count, model.table.shape[1]), np.float32)
    for rows in chunks(count, CHUNK):
        slots = np.column_stack([column[rows] for column in columns]) + offsets
        logits[rows] = model.logits(slots)
    return logits


def _fit_model(data: DemandData, multiples: Floats, peak_prices: Floats, spans: ActiveSpans) -> DemandFit:
    arrivals, peak_bids = _make_likelihoods(data, multiples, peak_prices, spans)
    likelihoods: list[Arrivals | PeakBids] = [arrivals, peak_bids] if len(peak_prices) else [arrivals]
    fits = in_threads(lambda likelihood: _fit_additive(data, likelihood), likelihoods)

    pairs = sorted({pair for fit in fits for pair in fit.interactions})
    table = np.hstack([fit.table(pairs) for fit in fits])
    intercept_bin = np.zeros(1, np.uint8)
    model = DemandModel(
        row_of=_rows_of_slots(data.inputs, len(table)),
        table=table.astype(np.float32),
        rates=arrivals.rates,
        knots=len(arrivals.start),
        outside=np.zeros(len(peak_prices)),  # from 0 to 1, a peak's chance is a plain logistic function
        inside=np.ones(len(peak_prices)),
        pairs=pairs,
        coarse_of=np.concatenate([*map(coarse_bins, data.inputs), intercept_bin]),
    )
    return DemandFit(model, np.hstack([fit.held_out for fit in fits]))


def _make_likelihoods(
    data: DemandData, multiples: Floats, peak_prices: Floats, spans: ActiveSpans
) -> tuple[Arrivals, PeakBids]:
    auctions = data.auctions
    # Unequal weights hold less information, so they are scaled to add up to the effective number of auctions.
    weight = (auctions.weight * (auctions.effective_size / len(auctions))).astype(np.float32)
    observed_from = np.maximum(auctions.second, auctions.floor)
    bids = np.column_stack([auctions.top, auctions.second])

    is_off_peak_bid = (bids > 0) & (bids >= observed_from[:, None]) & ~np.isin(bids, peak_prices)
    arrivals = Arrivals(bids / data.level[:, None], is_off_peak_bid, observed_from / data.level, weight, multiples)

    has_peak_bid = (bids[:, :1] == peak_prices) | (bids[:, 1:] == peak_prices)
    is_peak_observed = (peak_prices >= observed_from[:, None]) & spans.is_active(auctions)
    return arrivals, PeakBids(has_peak_bid, is_peak_observed * weight[:, None])


def _rows_of_slots(inputs: list[Input], row_count: int) -> np.ndarray:
    """Return each slot's row of the table. Slots of one input may share a row; the other slots each have one."""
    rows = []
    start = 0
    for feature in inputs:
        rows.append(feature.band_codes.astype(np.int64) + start)
        start += int(feature.band_codes.max()) + 1
    return np.concatenate([*rows, np.arange(start, row_count)])


def _fit_additive(data: DemandData, likelihood: Arrivals | PeakBids) -> _AdditiveFit:
    """Maximise the likelihood over the main effects, and after a few steps over the best pairs as well."""
    inputs = data.inputs
    intercept = Term(np.zeros(len(data.fold), np.int32), 1, [Part()])
    terms = [*(feature.band_term() for feature in inputs), intercept]
    for term in terms:
        term.parts = [replace(part, correlation=likelihood.correlation) for part in term.parts]
    main_count = len(terms)
    model = Additive(terms, len(likelihood.start))
    model.fitted += likelihood.start.astype(np.float32)

    pairs = []
    for step in range(likelihood.steps):
        slope, curvature = likelihood.newton(model.fitted)
        if step == _PLAIN_STEPS:
            pairs = informative_pairs(inputs, _importances(model, len(inputs)), slope, _MOST_PAIRS)
            for pair in pairs:
                model.add(cross_term(inputs, pair, likelihood.correlation))
        model.sweep(slope, curvature, learn=2)

    tables = [model.table(index) for index in range(len(model.terms))]
    main_effects = tables[:main_count]
    main_effects[-1] += likelihood.start  # the intercept's
    return _AdditiveFit(
        main_effects=np.vstack(main_effects),
        interactions=dict(zip(pairs, tables[main_count:], strict=True)),
        held_out=model.out_of_fold(slope, curvature, data.fold, passes=1).fitted,
    )


def _importances(model: Additive, input_count: int) -> Floats:
    """Return how far each input moves the logits."""
    rows = slice(None, None, 1 + len(model.fitted) // _ROWS_FOR_IMPORTANCE)
    importances = []
    for index in range(input_count):
        effects = model.table(index)[model.terms[index].codes[rows]]
        importances.append(effects.std(axis=0).sum())
    return np.array(importances)
