"""The chance of a bid in each band of prices, as an additive model of the features.

The top two bids settle every band from the second bid's up: each holds one of them or is empty. A logged floor only
hides the bands under it, so missing low bids are not mistaken for weak demand.
"""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.fixed_prices import fixed_prices
from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Singles
from floorwise.core.columns import Table
from floorwise.core.compiled import chunks, kernel
from floorwise.infer.level.additive import Additive, Part, Term
from floorwise.infer.level.inputs import Input
from floorwise.policies.forest_kernels import add_up

_SHARES = (0.06, 0.17, 0.32, 0.5, 0.68, 0.83, 0.94)
_MOST_BANDS = 16
_MOST_ROWS = 1_000_000
_SAMPLE = 33  # the purpose of the random draw


@dataclass(frozen=True)
class Bands:
    """Band k runs from ``cuts[k]`` up to the next; the cuts are prices if ``absolute``, else multiples of the level.

    ``row_of`` gives each slot's row of ``logits``, and ``held_out`` each auction's out-of-fold logits.
    """

    cuts: Floats
    absolute: bool
    row_of: Codes
    logits: Singles
    held_out: Singles


def fit_bands(auctions: TrainingSet, inputs: list[Input], level: Floats, fold: Codes) -> Bands:
    """Fit the logits on up to a million auctions. The others are held out already."""
    if len(auctions) <= _MOST_ROWS:
        return _fit(auctions, inputs, level, fold)
    rows = np.flatnonzero(auctions.draw(_SAMPLE) < _MOST_ROWS / len(auctions))
    sample = replace(auctions, features=Table(len(auctions))).take(rows)
    bands = _fit(sample, [replace(each, slots=each.slots[rows]) for each in inputs], level[rows], fold[rows])
    starts = np.cumsum([0, *(each.coding.size for each in inputs)])
    logits = np.empty((len(auctions), len(bands.cuts)), np.float32)
    for part in chunks(len(auctions), 1 << 17):
        slots = np.column_stack([*(each.slots[part] for each in inputs), 0 * fold[part]]) + starts
        logits[part] = add_up(slots.astype(np.int32), bands.row_of, bands.logits)
    logits[rows] = bands.held_out
    return replace(bands, held_out=logits)


def _fit(auctions: TrainingSet, inputs: list[Input], level: Floats, fold: Codes) -> Bands:
    """Take a few Newton steps."""
    prices, share = fixed_prices(auctions.top, _MOST_BANDS - 4)
    absolute = share > 0.3
    base = np.ones(len(auctions)) if absolute else level
    ratio = (auctions.top / base)[auctions.top > 0]
    if absolute:
        loose = ratio[~np.isin(ratio, prices)]
        cuts = np.append(prices, np.quantile(loose, [0.15, 0.5, 0.9]) if len(loose) > 0.05 * len(ratio) else [])
    else:
        cuts = np.quantile(ratio, _SHARES) if len(ratio) else np.empty(0)
    cuts = np.unique(np.append(0.0, cuts))

    def band(bids: Floats) -> Codes:
        return np.where(bids > 0, np.searchsorted(cuts, bids / base, side="right") - 1, -1).astype(np.int32)

    top, second = band(auctions.top), band(auctions.second)
    lowest = np.maximum(second, np.searchsorted(cuts, auctions.floor / base)).astype(np.int32)
    coded = [each.band_term() for each in inputs]
    model = Additive([*(term for term, _ in coded), Term(np.zeros(len(top), np.int32), 1, [Part()])], len(cuts))
    weight = (auctions.weight * (auctions.effective_size / len(auctions))).astype(np.float32)

    everywhere = _newton(model.fitted, top, second, lowest, weight)  # at logits of 0, this counts the events
    events, exposed = everywhere[0].sum(axis=0, dtype=np.float64), 2 * everywhere[1].sum(axis=0, dtype=np.float64)
    start = np.log((exposed + events + 1) / (exposed - events + 1))
    del everywhere
    model.fitted += start.astype(np.float32)
    for _ in range(5):
        slope, curvature = _newton(model.fitted, top, second, lowest, weight)
        model.sweep(slope, curvature, learn=2)
    held_out = model.out_of_fold(slope, curvature, fold)

    tables = [model.table(index) for index in range(len(model.terms))]
    tables[-1] += start
    starts = np.cumsum([0, *map(len, tables)])
    row_of = np.concatenate([*(code_of + at for (_, code_of), at in zip(coded, starts, strict=False)), starts[-2:-1]])
    return Bands(cuts, absolute, row_of.astype(np.int32), np.vstack(tables).astype(np.float32), held_out)


def _newton(logits: Singles, top: Codes, second: Codes, lowest: Codes, weight: Singles) -> tuple[Singles, Singles]:
    """Return the slope and curvature of the log-likelihood."""
    return _from_chances(np.exp(np.clip(logits, -15, 15)), top, second, lowest, weight)


@kernel
def _from_chances(odds: Singles, top: Codes, second: Codes, lowest: Codes, weight: Singles) -> tuple[Singles, Singles]:
    """The curvature is never far below the slope, which keeps a surprise from throwing a logit far off."""
    slope, curvature = np.zeros_like(odds), np.zeros_like(odds)
    for i in range(len(odds)):
        for k in range(lowest[i], odds.shape[1]):
            chance = odds[i, k] / (1 + odds[i, k])
            error = ((top[i] == k) | (second[i] == k)) - chance
            slope[i, k] = weight[i] * error
            curvature[i, k] = weight[i] * max(chance * (1 - chance), 0.2 * abs(error))
    return slope, curvature
