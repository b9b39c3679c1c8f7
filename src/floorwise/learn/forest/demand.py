"""Who bids, as additive models of the features: the bids at each multiple of the price level, and each campaign's."""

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
from floorwise.learn.campaigns import CampaignPrices, running
from floorwise.learn.forest.crosses import coarse_of, cross_term, informative_pairs
from floorwise.learn.forest.grid import CHUNK
from floorwise.learn.forest.likelihoods import Arrivals, PeakBids
from floorwise.policy.forest.demand import COARSE, NOT_RUNNING, DemandModel

_MOST_PAIRS = 8  # of features that are crossed; each adds 1,024 rows to the model
_PLAIN_STEPS = 3  # of Newton's method, after which the plain effects have settled enough to choose pairs
_MOST_ROWS = 1_000_000  # past which the tables no longer improve
_FOR_STRENGTHS = 2000  # auctions, since inputs only need a rough ranking


class DemandFit(NamedTuple):
    """The model, and each auction's logits out of fold."""

    model: DemandModel
    held_out: Singles


class Evidence(NamedTuple):
    """Auctions whose campaigns' bids are exactly at their prices, and what the earlier stages say of each."""

    auctions: TrainingSet
    inputs: list[Input]
    level: Floats
    fold: Codes

    def take(self, rows: Ints) -> Evidence:
        """Return that of some auctions."""
        auctions = replace(self.auctions, features=Table(len(self.auctions))).take(rows)
        inputs = [replace(feature, slots=feature.slots[rows]) for feature in self.inputs]
        return Evidence(auctions, inputs, self.level[rows], self.fold[rows])


class _Tables(NamedTuple):
    """The inputs' tables one under another, a table for each pair of inputs, and their sums out of fold."""

    plain: Floats
    crosses: dict[tuple[int, int], Floats]
    held_out: Singles

    def stacked(self, pairs: list[tuple[int, int]]) -> Floats:
        unused = np.zeros((COARSE**2, self.plain.shape[1]))
        return np.vstack([self.plain, *(self.crosses.get(pair, unused) for pair in pairs)])


def fit_demand(evidence: Evidence, multiples: Floats, campaigns: CampaignPrices) -> DemandFit:
    """Fit the model of today's demand. Each auction's own logits have the campaigns that ran at its time."""
    spans = campaigns.spans(evidence.auctions)
    count = len(evidence.auctions)
    if count <= _MOST_ROWS:
        model, logits = _fit(evidence, multiples, campaigns.low, spans)
    else:
        rows = np.flatnonzero(evidence.auctions.draw(Draw.DEMAND_SAMPLE) < _MOST_ROWS / count)
        model, held_out = _fit(evidence.take(rows), multiples, campaigns.low, spans)
        logits = _logits_of_all(model, evidence)  # the other auctions are held out already
        logits[rows] = held_out
    logits[:, model.knots :][~running(spans, evidence.auctions)] = NOT_RUNNING
    for_all = model.row_of[sum(feature.coding.size for feature in evidence.inputs)]
    model.table[for_all, model.knots :] += np.where(spans[:, 1] < np.inf, NOT_RUNNING, 0)
    return DemandFit(model, logits)


def _logits_of_all(model: DemandModel, evidence: Evidence) -> Singles:
    starts = np.cumsum([0, *(feature.coding.size for feature in evidence.inputs)], dtype=np.int32)
    columns = [*(feature.slots for feature in evidence.inputs), np.zeros(len(evidence.fold), np.int32)]
    logits = np.empty((len(evidence.fold), model.table.shape[1]), np.float32)
    for rows in chunks(len(logits), CHUNK):
        logits[rows] = model.logits(np.column_stack([slots[rows] for slots in columns]) + starts)
    return logits


def _fit(evidence: Evidence, multiples: Floats, prices: Floats, spans: Floats) -> DemandFit:
    auctions, inputs, level, fold = evidence
    weight = (auctions.weight * (auctions.effective_size / len(auctions))).astype(np.float32)
    seen_from = np.maximum(auctions.second, auctions.floor)
    bids = np.column_stack([auctions.top, auctions.second])
    is_loose = (bids > 0) & (bids >= seen_from[:, None]) & ~np.isin(bids, prices)
    arrivals = Arrivals(bids / level[:, None], is_loose, seen_from / level, weight, multiples)
    is_seen = (prices >= seen_from[:, None]) & running(spans, auctions)
    targeting = PeakBids((bids[:, :1] == prices) | (bids[:, 1:] == prices), is_seen * weight[:, None])
    likelihoods: list[Arrivals | PeakBids] = [arrivals, targeting] if len(prices) else [arrivals]
    fits = in_threads(lambda likelihood: _additive(inputs, fold, likelihood), likelihoods)

    pairs = sorted({pair for fit in fits for pair in fit.crosses})
    table = np.hstack([fit.stacked(pairs) for fit in fits])
    codes = [feature.band_codes for feature in inputs]
    starts = np.cumsum([0, *(own.max() + 1 for own in codes)])
    rows = [own + start for own, start in zip(codes, starts, strict=False)]
    model = DemandModel(
        row_of=np.concatenate([*rows, np.arange(starts[-1], len(table))]),
        table=table.astype(np.float32),
        rates=arrivals.rates,
        knots=len(arrivals.start),
        outside=np.zeros(len(prices)),
        inside=np.ones(len(prices)),
        pairs=pairs,
        coarse_of=np.concatenate([*map(coarse_of, inputs), np.zeros(1, np.uint8)]),
    )
    return DemandFit(model, np.hstack([fit.held_out for fit in fits]))


def _additive(inputs: list[Input], fold: Codes, likelihood: Arrivals | PeakBids) -> _Tables:
    """Climb the likelihood by a few steps of Newton's method."""
    terms = [*(feature.band_term() for feature in inputs), Term(np.zeros(len(fold), np.int32), 1, [Part()])]
    for term in terms:
        term.parts = [replace(part, correlation=likelihood.correlation) for part in term.parts]
    model = Additive(terms, len(likelihood.start))
    model.fitted += likelihood.start.astype(np.float32)
    plain = len(terms)
    pairs = []
    for turn in range(likelihood.steps):
        slope, curvature = likelihood.newton(model.fitted)
        if turn == _PLAIN_STEPS:
            pairs = informative_pairs(inputs, _strengths(model, len(inputs)), slope, _MOST_PAIRS)
            for pair in pairs:
                model.add(cross_term(inputs, pair, likelihood.correlation))
        model.sweep(slope, curvature, learn=2)
    tables = [model.table(index) for index in range(len(model.terms))]
    tables[plain - 1] += likelihood.start
    held_out = model.out_of_fold(slope, curvature, fold, passes=1).fitted
    return _Tables(np.vstack(tables[:plain]), dict(zip(pairs, tables[plain:], strict=True)), held_out)


def _strengths(model: Additive, inputs: int) -> Floats:
    """Return how far each input moves the logits."""
    rows = slice(None, None, 1 + len(model.fitted) // _FOR_STRENGTHS)
    return np.array([model.table(at)[model.terms[at].codes[rows]].std(axis=0).sum() for at in range(inputs)])
