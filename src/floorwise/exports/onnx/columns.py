"""Raw columns inside a graph: missing values, times, and labels."""

from __future__ import annotations

from collections.abc import Mapping, Sequence

import numpy as np

from floorwise.core.columns import BIDDER, respelled
from floorwise.exports.onnx.graph import DOUBLE, INT, STRING, Graph, Value
from floorwise.exports.spellings import spellings
from floorwise.policy.features import EPOCH_WEEKDAY, Feature, Vocabulary
from floorwise.policy.forest.level import NUMERIC_SLOTS, NumericBinner

#: ``Value.asinh`` squares its input, which is clipped here so that the square stays finite.
_LARGEST = 1e100


class Columns:
    """Reads each input as a model's features do. Every result has a row for each auction, and one column."""

    def __init__(self, graph: Graph, buyers: list[str] | None) -> None:
        self.graph = graph
        self._buyers = buyers
        self._read: dict[tuple[str, ...], Value] = {}

    def numbers(self, *names: str) -> Value:
        """Return these columns side by side, with NaN for what is missing or infinite."""
        if names not in self._read:
            first, *rest = (self.graph.input(name, DOUBLE).then("Unsqueeze", [1]) for name in names)
            joined = first.beside(*rest)
            self._read[names] = joined.then("IsInf").choose(np.nan, joined)
        return self._read[names]

    def clock(self, feature: Feature) -> Value:
        """Return the hour or the weekday of a time in seconds, or 24 if it is missing."""
        if feature.kind == "hour":
            seconds, start, count = 3600.0, 0.0, 24
        else:
            seconds, start, count = 86_400.0, float(EPOCH_WEEKDAY), 7
        steps = (self.numbers(feature.column) / seconds + start).then("Floor")
        return steps.then("IsNaN").choose(24, steps.otherwise(0.0).to(INT).then("Mod", count))

    def band(self, name: str, edges: Sequence[float]) -> Value:
        """Return the place of each number's band, from 1 up, or 0 if the number is missing."""
        edges_reached = self.numbers(name).then("GreaterOrEqual", np.array([-np.inf, *edges]))
        return edges_reached.to(INT).then("ReduceSum", [1])

    def coded(self, name: str, codes: Mapping[str, int], other: int, lowered: bool = False) -> Value:
        """Return the code of each label, once the spaces around it are gone."""
        # Splitting at most 0 times trims. The extra label keeps an empty batch, or an all-empty one, in shape.
        padded = self.graph.input(name, STRING).then("Concat", np.array(["x"], object), axis=0)
        if lowered:
            padded = padded.then("StringNormalizer", case_change_action="LOWER", is_case_sensitive=1, locale="C")
        labels = padded.then("StringSplit", outputs=2, maxsplit=0).then("Slice", [0], [-1])
        return labels.then(
            "LabelEncoder", keys_strings=list(codes), values_int64s=list(codes.values()), default_int64=other
        )

    def slots(self, vocabulary: Vocabulary, offset: int = 0) -> Value:
        """Return each row's slot in a vocabulary, plus ``offset``."""
        feature = vocabulary.feature
        other = len(vocabulary.levels)
        missing = other + 1
        known = {level: index for index, level in enumerate(vocabulary.levels)}
        if feature.is_clock:
            by_hour = [known.get(str(hour), other) for hour in range(24)]
            return self.clock(feature).pick(offset + np.array([*by_hour, missing]))

        lowered = vocabulary.slot_in_lower_case
        if feature.column == BIDDER and self._buyers is not None:
            # Only an exact name has a reserve of its own. Any other buyer counts as missing, as in ``Policy``.
            known = {buyer: known.get(buyer, other) for buyer in self._buyers}
            other = missing
            lowered = {}

        # A label is looked up as it is written, and failing that, in lower case.
        codes = {respelled(label): slot for label, slot in known.items()} | known | {"": missing}
        exact = self.coded(feature.column, {label: offset + slot for label, slot in codes.items()}, -1)
        in_any_case = {"": offset + other} | {
            spelling: offset + slot
            for label, slot in lowered.items()
            for spelling in spellings(label, lowered, lowers_only_ascii=True)
        }
        return exact.equals(-1).choose(self.coded(feature.column, in_any_case, offset + other, lowered=True), exact)

    def binners(self, binners: list[NumericBinner], offsets: list[int]) -> Value:
        """Return each row's slot in each of these binners, plus its offset."""
        plain = [binner.feature.column for binner in binners if not binner.feature.is_clock]
        hours = [
            self.clock(binner.feature).pick(np.append(np.arange(24.0), np.nan))
            for binner in binners
            if binner.feature.is_clock
        ]
        blocks = [self.numbers(*plain)] if plain else []
        blocks += hours
        values = blocks[0].beside(*blocks[1:])

        low, high, knee = np.array([(binner.low, binner.high, binner.knee or 0.0) for binner in binners]).T
        is_missing = values.then("IsNaN")
        if knee.any():
            compressed = (values.then("Clip", -_LARGEST, _LARGEST) / np.where(knee > 0, knee, 1.0)).asinh()
            values = self.graph.op("Where", knee > 0, compressed, values)
        steps = ((values - low) * ((NUMERIC_SLOTS - 1) / (high - low)) + 0.5).then("Clip", 0.0, NUMERIC_SLOTS - 0.5)
        return is_missing.choose(float(NUMERIC_SLOTS), steps).to(INT) + np.array(offsets)
