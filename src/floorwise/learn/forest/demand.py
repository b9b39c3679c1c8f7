"""Who bids, as additive models of the features: how many bids come at each multiple of the price level, and the
chance that a campaign bids each fixed price.

Read from the top down, an auction shows every bid until its second. So each price at or above the second bid, and
above any logged floor, is an observation, and missing low bids are not mistaken for weak demand.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.ndimage import gaussian_filter1d

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import Additive, Part, Term
from floorwise.bidders.level.inputs import Input
from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.columns import Table
from floorwise.core.compiled import kernel
from floorwise.core.draws import Draw
from floorwise.core.simd import add_row
from floorwise.core.threads import chunks, in_threads
from floorwise.learn.campaigns import Campaigns, running
from floorwise.learn.forest.crosses import coarse_of, cross_term, telling_pairs
from floorwise.policy.demand import COARSE, DemandModel
from floorwise.policy.forest_kernels import add_up

_KNOTS = 10  # along the multiples, at which a context may have more or fewer bids. Between them it is interpolated
_MOST_PAIRS = 8  # of features that are crossed; each adds 1,024 rows to the model
_STEPS = 7  # of Newton's method. Pairs are chosen halfway, once the plain effects have settled
_MOST_ROWS = 1_000_000  # past which the tables no longer improve
_ABSENT = -15.0  # the logit of a campaign that is not running


class DemandFit(NamedTuple):
    """The model; each slot's row of ``logits``; and each auction's out-of-fold sum of those rows."""

    demand: DemandModel
    row_of: Codes
    logits: Singles
    held_out: Singles


def fit_demand(
    auctions: TrainingSet, inputs: list[Input], level: Floats, fold: Codes, multiples: Floats, campaigns: Campaigns
) -> DemandFit:
    """Fit the model of today's demand. Each auction's own logits have the campaigns that ran at its time."""
    spans = campaigns.spans(auctions)
    fit = _on_a_sample(campaigns.sharpened(auctions), inputs, level, fold, multiples, campaigns.low, spans)
    knots = fit.demand.knots
    fit.held_out[:, knots:][~running(spans, auctions)] = _ABSENT
    for_all = fit.row_of[sum(feature.coding.size for feature in inputs)]
    fit.logits[for_all, knots:] += np.where(spans[:, 1] < np.inf, _ABSENT, 0)
    return fit


def _on_a_sample(
    auctions: TrainingSet,
    inputs: list[Input],
    level: Floats,
    fold: Codes,
    multiples: Floats,
    prices: Floats,
    spans: Floats,
) -> DemandFit:
    """Fit on up to a million auctions. The others are held out already."""
    if len(auctions) <= _MOST_ROWS:
        return _fit(auctions, inputs, level, fold, multiples, prices, spans)
    rows = np.flatnonzero(auctions.draw(Draw.DEMAND_SAMPLE) < _MOST_ROWS / len(auctions))
    sample = replace(auctions, features=Table(len(auctions))).take(rows)
    fitted = _fit(
        sample,
        [replace(feature, slots=feature.slots[rows]) for feature in inputs],
        level[rows],
        fold[rows],
        multiples,
        prices,
        spans,
    )
    starts = np.cumsum([0, *(feature.coding.size for feature in inputs)])
    logits = np.empty((len(auctions), fitted.logits.shape[1]), np.float32)
    for part in chunks(len(auctions), 1 << 17):
        slots = np.column_stack([*(feature.slots[part] for feature in inputs), 0 * fold[part]]) + starts
        logits[part] = add_up(fitted.demand.crossed(slots.astype(np.int32)), fitted.row_of, fitted.logits)
    logits[rows] = fitted.held_out
    return fitted._replace(held_out=logits)


def _fit(
    auctions: TrainingSet,
    inputs: list[Input],
    level: Floats,
    fold: Codes,
    multiples: Floats,
    prices: Floats,
    spans: Floats,
) -> DemandFit:
    weight = (auctions.weight * (auctions.effective_size / len(auctions))).astype(np.float32)
    seen_from = np.maximum(auctions.second, auctions.floor)
    bids = np.column_stack([auctions.top, auctions.second])
    is_loose = (bids > 0) & (bids >= seen_from[:, None]) & ~np.isin(bids, prices)
    cells = np.where(is_loose, np.searchsorted(multiples, bids / level[:, None], "right") - 1, -1).astype(np.int32)
    start = np.interp(
        seen_from / level,
        np.append(multiples, 2 * multiples[-1]),
        np.append(np.arange(len(multiples)), len(multiples) - 0.1),
    )
    events = np.bincount(cells[is_loose], np.broadcast_to(weight[:, None], cells.shape)[is_loose], len(multiples))
    demand = DemandModel(
        rates=np.ones(len(multiples)),
        knots=min(_KNOTS, len(multiples)),
        prices=prices,
        coarse_of=np.concatenate([*map(coarse_of, inputs), np.zeros(1, np.uint8)]),
    )
    rates = np.ones(len(multiples))
    blur = min(25 * len(auctions) ** -0.3, 3.0)

    def arrivals(logits: Singles) -> tuple[Singles, Singles]:
        for _ in range(1 + (not logits.any())):
            slope, curvature, expected = _arrivals(
                np.exp(np.clip(logits, -6, 6)), *demand.between, rates, cells, start, weight
            )
            rates[:] *= (gaussian_filter1d(events, blur, mode="nearest") + 1e-3) / (
                gaussian_filter1d(expected, blur, mode="nearest") + 1e-3
            )
        return (
            (slope, curvature)
            if logits.any()
            else _arrivals(np.exp(logits), *demand.between, rates, cells, start, weight)[:2]
        )

    def campaigns(logits: Singles) -> tuple[Singles, Singles]:
        chance = 1 / (1 + np.exp(-np.clip(logits, -15, 15)))
        error = (has_bid - chance) * is_seen
        # The curvature is never far below the slope, which keeps a surprise from throwing a logit far off.
        return error, np.maximum(chance * (1 - chance) * is_seen, 0.2 * np.abs(error))

    has_bid = (bids[:, :1] == prices) | (bids[:, 1:] == prices)
    is_seen = ((prices >= seen_from[:, None]) & running(spans, auctions)) * weight[:, None]
    made = (has_bid * is_seen).sum(axis=0, dtype=np.float64)
    usual = np.log((made + 0.5) / (is_seen.sum(axis=0, dtype=np.float64) - made + 0.5))
    jobs = [(arrivals, np.zeros(demand.knots), 0.6)]
    if len(prices):
        jobs.append((campaigns, usual, 0.0))
    fits = in_threads(lambda job: _additive(inputs, fold, *job), jobs)
    pairs = sorted({pair for _, crosses, _ in fits for pair in crosses})
    tables = np.hstack(
        [
            np.vstack([own, *(crosses.get(pair, np.zeros((COARSE**2, own.shape[1]))) for pair in pairs)])
            for own, crosses, _ in fits
        ]
    )
    codes = [feature.band_codes for feature in inputs]
    starts = np.cumsum([0, *(code.max() + 1 for code in codes)])
    row_of = np.concatenate(
        [*(coded + at for coded, at in zip(codes, starts, strict=False)), np.arange(starts[-1], len(tables))]
    )
    held_out = np.hstack([fit for _, _, fit in fits])
    return DemandFit(
        demand.model_copy(update={"rates": rates, "pairs": pairs}),
        row_of.astype(np.int32),
        tables.astype(np.float32),
        held_out,
    )


def _additive(
    inputs: list[Input],
    fold: Codes,
    newton: Callable[[Singles], tuple[Singles, Singles]],
    start: Floats,
    correlation: float,
) -> tuple[Floats, dict[tuple[int, int], Floats], Singles]:
    """Take a few Newton steps. Return the inputs' tables one under another, those of pairs of inputs, and the
    out-of-fold sums."""
    terms = [*(feature.band_term() for feature in inputs), Term(np.zeros(len(fold), np.int32), 1, [Part()])]
    for term in terms:
        term.parts = [replace(part, correlation=correlation) for part in term.parts]
    model = Additive(terms, len(start))
    model.fitted += start.astype(np.float32)
    plain = len(terms)
    pairs = []
    for turn in range(_STEPS):
        slope, curvature = newton(model.fitted)
        if turn == _STEPS // 2:
            strength = np.array(
                [
                    np.abs(model.table(at)[terms[at].codes[:: 1 + len(fold) // 2000]].std(axis=0)).sum()
                    for at in range(len(inputs))
                ]
            )
            pairs = telling_pairs(inputs, strength, slope, _MOST_PAIRS)
            for pair in pairs:
                model.add(cross_term(inputs, pair, correlation))
        model.sweep(slope, curvature, learn=2)
    tables = [model.table(index) for index in range(len(model.terms))]
    tables[plain - 1] += start
    return (
        np.vstack(tables[:plain]),
        dict(zip(pairs, tables[plain:], strict=True)),
        model.out_of_fold(slope, curvature, fold, passes=1).fitted,
    )


@kernel
def _arrivals(
    factors: Singles, knot: Ints, share: Floats, rates: Floats, cells: Codes, start: Floats, weight: Singles
) -> tuple[Singles, Singles, Floats]:
    """Return the slope and curvature of the Poisson log-likelihood in each log factor, and the bids expected in each
    cell. An auction is observed from ``start`` up, which is a cell and a fraction of it."""
    cell_count = len(rates)
    knots = factors.shape[1]
    # What a factor of 1 at each knot adds to the bids expected in each cell, and from that cell up.
    inside = np.zeros((cell_count, knots))
    onwards = np.zeros((cell_count + 1, knots))
    for cell in range(cell_count - 1, -1, -1):
        inside[cell, knot[cell]] = rates[cell] * (1 - share[cell])
        inside[cell, knot[cell] + 1] = rates[cell] * share[cell]
        for k in range(knots):
            onwards[cell, k] = onwards[cell + 1, k] + inside[cell, k]
    slope = np.zeros_like(factors)
    curvature = np.empty_like(factors)
    joining = np.zeros((cell_count, knots))
    missed = np.zeros((cell_count, knots))
    for i in range(len(factors)):
        first = int(start[i])
        add_row(joining, first, factors, i, weight[i])
        add_row(missed, first, factors, i, weight[i] * (start[i] - first))
        for cell in cells[i]:
            if cell >= 0:
                k = knot[cell]
                low = (1 - share[cell]) * factors[i, k]
                high = share[cell] * factors[i, k + 1]
                slope[i, k] += weight[i] * low / (low + high)
                slope[i, k + 1] += weight[i] * high / (low + high)
        for k in range(knots):
            exposed = weight[i] * factors[i, k] * (onwards[first, k] - (start[i] - first) * inside[first, k])
            slope[i, k] -= exposed
            curvature[i, k] = max(exposed, 0.2 * abs(slope[i, k]))
    expected = np.zeros(cell_count)
    watching = np.zeros(knots)
    for cell in range(cell_count):
        for k in range(knots):
            watching[k] += joining[cell, k]
            expected[cell] += inside[cell, k] * (watching[k] - missed[cell, k])
    return slope, curvature, expected
