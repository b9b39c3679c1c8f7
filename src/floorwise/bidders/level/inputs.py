"""Each feature as slots, as bins for the trees, and as terms of an additive model."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.level.additive import Part, Term
from floorwise.bidders.level.features import usable_features
from floorwise.core.arrays import Bytes, Codes, Floats, Singles
from floorwise.core.columns import Table
from floorwise.core.threads import in_threads
from floorwise.policy.features import Feature, Vocabulary
from floorwise.policy.forest.level import NUMERIC_SLOTS, NumericBinner

NUMBER_BINS = 63
_CATEGORY_BINS = 254
_BAND_LEVELS = 2000
_SAME_SCORE = 1e-3  # scores are logs of prices, logits or shares, in which no smaller difference matters


@dataclass(frozen=True)
class Input:
    """A feature's coding, each auction's slot, and each slot's bin."""

    coding: NumericBinner | Vocabulary
    slots: Codes
    bin_of: Bytes

    @property
    def is_category(self) -> bool:
        """Whether its bins have no order."""
        return isinstance(self.coding, Vocabulary)

    def level_term(self) -> Term:
        """Return its term in the price level, at full detail."""
        if self.is_category:
            return Term(self.slots, self.coding.size, [Part()])
        return Term(self.slots, self.coding.size, _number_parts(self.slots, self.coding.size, 12))

    @property
    def band_codes(self) -> Codes:
        """Each slot's code in the coarser ``band_term``."""
        return (_pooled(self.coding.size, _BAND_LEVELS) if self.is_category else self.bin_of).astype(np.int32)

    def band_term(self) -> Term:
        """Return its term in the model of demand."""
        codes = self.band_codes[self.slots]
        size = int(self.band_codes.max()) + 1
        return Term(
            codes,
            size,
            [Part()] if self.is_category else _number_parts(codes, size, 6),
        )


def make_inputs(auctions: TrainingSet) -> list[Input]:
    """Code every usable feature."""
    table = auctions.features
    return in_threads(
        lambda feature: (_category if feature.kind in ("category", "weekday") else _number)(feature, table),
        usable_features(auctions),
    )


def quantile_edges(values: Singles) -> Singles:
    """Return the edges that cut each column of scores into bins of equal size, a row per column.

    Auctions with the same features have the same score but for rounding, and a quantile lies in the midst of such a
    cluster. An edge there would part them by their last digit, which differs between processors. So it lies just above.
    """
    ranks = np.arange(1, NUMBER_BINS + 1) / (NUMBER_BINS + 1)
    quantiles = np.quantile(values[:: 1 + len(values) // 20_000], ranks, axis=0)
    return np.ascontiguousarray(quantiles.T + _SAME_SCORE, np.float32)


def _pooled(size: int, most: int) -> Codes:
    """Map a vocabulary's slots onto its ``most`` commonest levels, one code for the rest, and one for missing."""
    kept = min(size - 2, most)
    return np.append(np.minimum(np.arange(size - 1), kept), kept + 1).astype(np.int32)


def _category(feature: Feature, table: Table) -> Input:
    """Keep the levels seen twice, commonest first. Those seen once teach the slot of unseen levels."""
    column = feature.categories(table)
    counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
    order = np.argsort(-counts, kind="stable")[: int((counts >= 2).sum())]
    coding = Vocabulary(feature=feature, levels=[column.levels[at] for at in order])
    return Input(coding, coding.slots(table), _pooled(coding.size, _CATEGORY_BINS - 2).astype(np.uint8))


def _number(feature: Feature, table: Table) -> Input:
    values = feature.numbers(table)
    known = np.sort(np.clip(values[~np.isnan(values)][:: 1 + len(values) // 200_000], -1e100, 1e100))
    known = known if len(known) else np.zeros(1)
    low, middle, high = np.quantile(known, [0.005, 0.5, 0.995], method="nearest")
    knee = None
    if max(high - middle, middle - low) > 3 * min(high - middle, middle - low) and high > low:
        knee = float(low / 4 if low > 0 else np.quantile(np.abs(known[known != 0]), 0.1))
        known, low, high = (np.arcsinh(array / knee) for array in (known, low, high))
    # Reach a little past the data, but not so far that one absurd value squeezes the rest into a slot.
    span = high - low or np.ptp(known) or 1.0
    coding = NumericBinner(
        feature=feature,
        knee=knee,
        low=float(max(known[0] - 0.1 * span, low - span)),
        high=float(max(min(known[-1] + 0.1 * span, high + span), np.nextafter(high, np.inf))),
    )
    slots = coding.slots(table)
    counts = np.bincount(slots, minlength=coding.size)[:NUMERIC_SLOTS]
    rank = np.minimum((np.cumsum(counts) - counts / 2) / max(counts.sum(), 1), 1 - 1e-9)
    seen = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.int64)
    _, bins = np.unique(np.floor(rank[seen] * NUMBER_BINS), return_inverse=True)
    nearest = np.rint(np.interp(np.arange(NUMERIC_SLOTS), seen, bins))
    return Input(coding, slots, np.append(nearest, bins.max() + 1).astype(np.uint8))


def _number_parts(codes: Codes, size: int, bends: int) -> list[Part]:
    """Return a line with a jump for the last code, which is missing; and waves over the ranks, ever smaller."""
    counts = np.bincount(codes, minlength=size).astype(np.float64)
    share = counts[:-1] / max(counts[:-1].sum(), 1)
    line = np.arange(size - 1) - share @ np.arange(size - 1)
    line /= np.sqrt(share @ line**2) or 1.0
    straight = np.column_stack([np.append(line, 0.0), np.arange(size) == size - 1])
    parts = [Part(straight if counts[-1] else straight[:, :1])]
    bends = min(bends, int((share > 0).sum()) - 2)
    if bends > 0:
        order = np.arange(1, bends + 1)
        waves: Floats = np.cos(np.pi * np.outer(np.cumsum(share) - share / 2, order))
        waves -= share @ waves + np.outer(line, (share * line) @ waves)
        parts.append(Part(np.vstack([waves / np.maximum(order - 1, 1) ** 1.5, np.zeros(bends)]), 0.01))
    return parts
