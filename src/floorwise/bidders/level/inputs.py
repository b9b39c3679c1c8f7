"""Each feature as slots, as bins for the trees, and as terms of an additive model.

A *slot* is a category's level, or a narrow range of a number. The last slot is for missing values. *Bins* join slots,
so that there are few enough to fit a byte.
"""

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
_BAND_LEVELS = 2000  # of a category that the model of demand tells apart
_LEVEL_WAVES = 12  # in a number's term of the price level
_BAND_WAVES = 6  # in its term of the model of demand
_WAVE_VARIANCE = 0.01  # that of the waves' prior at the start
_WAVE_DECAY = 1.5  # the power of its order by which each wave is smaller
_SCORE_SAMPLE = 20_000
_NUMBER_SAMPLE = 200_000
_LARGEST_NUMBER = 1e100  # keeps differences finite
_SKEWED = 3  # a number is put on a log-like scale if one tail is so many times as long as the other
_OVERHANG = 0.1  # of a number's span, by which its slots reach past the data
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
        return Term(self.slots, self.coding.size, _number_parts(self.slots, self.coding.size, _LEVEL_WAVES))

    @property
    def band_codes(self) -> Codes:
        """Each slot's code in the coarser ``band_term``."""
        if self.is_category:
            return _pooled(self.coding.size, _BAND_LEVELS)
        return self.bin_of.astype(np.int32)

    def band_term(self) -> Term:
        """Return its term in the model of demand."""
        codes = self.band_codes[self.slots]
        size = int(self.band_codes.max()) + 1
        if self.is_category:
            return Term(codes, size, [Part()])
        return Term(codes, size, _number_parts(codes, size, _BAND_WAVES))


def make_inputs(auctions: TrainingSet) -> list[Input]:
    """Code every usable feature."""

    def code(feature: Feature) -> Input:
        if feature.kind in ("category", "weekday"):
            return _code_category(feature, auctions.features)
        return _code_number(feature, auctions.features)

    return in_threads(code, usable_features(auctions))


def quantile_edges(values: Singles) -> Singles:
    """Return the edges that cut each column of scores into bins of equal size, a row per column.

    Auctions with the same features have the same score but for rounding, and a quantile lies in the midst of such a
    cluster. An edge there would part them by their last digit, which differs between processors. So it lies just above.
    """
    ranks = np.arange(1, NUMBER_BINS + 1) / (NUMBER_BINS + 1)
    quantiles = np.quantile(values[:: 1 + len(values) // _SCORE_SAMPLE], ranks, axis=0)
    return np.ascontiguousarray(quantiles.T + _SAME_SCORE, np.float32)


def _pooled(size: int, most: int) -> Codes:
    """Map a vocabulary's slots onto its ``most`` commonest levels, one code for the rest, and one for missing."""
    kept = min(size - 2, most)
    return np.append(np.minimum(np.arange(size - 1), kept), kept + 1).astype(np.int32)


def _code_category(feature: Feature, table: Table) -> Input:
    """Keep the levels seen twice, commonest first. Those seen once teach the slot of unseen levels."""
    column = feature.categories(table)
    counts = np.bincount(column.codes + 1, minlength=len(column.levels) + 1)[1:]
    order = np.argsort(-counts, kind="stable")[: int((counts >= 2).sum())]
    coding = Vocabulary(feature=feature, levels=[column.levels[at] for at in order])
    return Input(coding, coding.slots(table), _pooled(coding.size, _CATEGORY_BINS - 2).astype(np.uint8))


def _code_number(feature: Feature, table: Table) -> Input:
    """Cut a number into slots of equal width, and join those into bins that hold about equally many auctions."""
    coding = _fit_binner(feature, feature.numbers(table))
    slots = coding.slots(table)

    counts = np.bincount(slots, minlength=coding.size)[:NUMERIC_SLOTS]
    mid_ranks = np.minimum((np.cumsum(counts) - counts / 2) / max(counts.sum(), 1), 1 - 1e-9)
    seen = np.flatnonzero(counts) if counts.any() else np.zeros(1, np.int64)
    _, bins = np.unique(np.floor(mid_ranks[seen] * NUMBER_BINS), return_inverse=True)

    # An empty slot takes the bin of the nearest one that was seen, and missing values get a bin of their own.
    nearest = np.rint(np.interp(np.arange(NUMERIC_SLOTS), seen, bins))
    return Input(coding, slots, np.append(nearest, bins.max() + 1).astype(np.uint8))


def _fit_binner(feature: Feature, values: Floats) -> NumericBinner:
    """Choose the scale and the range of a number's slots."""
    sample = values[~np.isnan(values)][:: 1 + len(values) // _NUMBER_SAMPLE]
    known = np.sort(np.clip(sample, -_LARGEST_NUMBER, _LARGEST_NUMBER)) if len(sample) else np.zeros(1)
    low, middle, high = np.quantile(known, [0.005, 0.5, 0.995], method="nearest")

    knee = None
    shorter_tail, longer_tail = sorted([high - middle, middle - low])
    if longer_tail > _SKEWED * shorter_tail and high > low:
        # arcsinh is straight under the knee and logarithmic above it, for either sign.
        knee = float(low / 4 if low > 0 else np.quantile(np.abs(known[known != 0]), 0.1))
        known = np.arcsinh(known / knee)
        low = np.arcsinh(low / knee)
        high = np.arcsinh(high / knee)

    # Reach a little past the data, but not so far that one absurd value squeezes the rest into a slot.
    span = high - low or np.ptp(known) or 1.0
    start = max(known[0] - _OVERHANG * span, low - span)
    end = min(known[-1] + _OVERHANG * span, high + span)
    return NumericBinner(feature=feature, knee=knee, low=float(start), high=float(max(end, np.nextafter(high, np.inf))))


def _number_parts(codes: Codes, size: int, most_waves: int) -> list[Part]:
    """Return a line with a jump for the last code, which is missing; and waves over the ranks, ever smaller."""
    counts = np.bincount(codes, minlength=size).astype(np.float64)
    share = counts[:-1] / max(counts[:-1].sum(), 1)

    line = np.arange(size - 1) - share @ np.arange(size - 1)
    line /= np.sqrt(share @ line**2) or 1.0
    is_missing = np.arange(size) == size - 1
    straight = np.column_stack([np.append(line, 0.0), is_missing])
    parts = [Part(straight if counts[-1] else straight[:, :1])]

    wave_count = min(most_waves, int((share > 0).sum()) - 2)
    if wave_count > 0:
        order = np.arange(1, wave_count + 1)
        mid_ranks = np.cumsum(share) - share / 2
        waves: Floats = np.cos(np.pi * np.outer(mid_ranks, order))
        waves -= share @ waves + np.outer(line, (share * line) @ waves)  # orthogonal to the constant and the line
        waves /= np.maximum(order - 1, 1) ** _WAVE_DECAY
        parts.append(Part(np.vstack([waves, np.zeros(wave_count)]), _WAVE_VARIANCE))
    return parts
