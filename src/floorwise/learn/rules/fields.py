"""Choosing the columns that a table's rules may name, by forward selection."""

from __future__ import annotations

from collections.abc import Sequence

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.columns import Categories, Column, is_times
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.core.threads import in_threads
from floorwise.learn.rules.cells import Cells, labels_of
from floorwise.learn.rules.predicted import PredictedCurves
from floorwise.learn.rules.prices import PriceGrid
from floorwise.learn.rules.request import TableRequest
from floorwise.learn.rules.table import SEARCH_PRICES, CellCurves

_MOST_VALUES = 50  # of a numeric column that can serve as a field
_ROWS_TO_COUNT_VALUES = 100_000

_FEWEST_AUCTIONS = 90  # from which any field is tried
_MOST_FOR_FOREST = 100_000  # auctions. A field that does not show in these is too weak to be among the best few
# Many tables are fitted, so each gets a sample, a limited budget and one pass of the search.
_MOST_FOR_TRIALS = 40_000
_MOST_RULES = 1000
_HELD_OUT_SHARE = 0.25
_LEAST_SHARE_ADDED = 0.01  # to what the table gains over one floor, by a further field


def possible_fields(auctions: TrainingSet) -> list[str]:
    """Return the columns that could be fields: categories, and whole numbers with few values."""
    return [name for name, column in auctions.features.columns.items() if _can_be_field(column)]


def _can_be_field(column: Column) -> bool:
    if isinstance(column, Categories):
        return bool(len(column) and np.ptp(column.codes))
    if is_times(column):
        return False
    values = np.unique(column[:_ROWS_TO_COUNT_VALUES])
    values = values[~np.isnan(values)]
    return 1 < len(values) <= _MOST_VALUES and bool((values % 1 == 0).all())


def choose_fields(auctions: TrainingSet, options: Sequence[str], request: TableRequest) -> list[str]:
    """Add the field that earns most while one helps. Return the fields in the log's order."""
    chosen = list(dict.fromkeys([*request.current_fields, *request.needed_fields]))
    others = [name for name in options if name not in chosen]
    if len(auctions) < _FEWEST_AUCTIONS or not others or len(chosen) >= request.most_fields:
        return chosen

    predicted = PredictedCurves.fit(auctions, [*chosen, *others], _MOST_FOR_FOREST)
    if not predicted.beats_one_floor(request.limits):
        return chosen

    trial = _FieldTrial(predicted, request)
    gain_of_one_floor = trial.gain([])
    gain = trial.gain(chosen)
    while others and len(chosen) < request.most_fields:
        step(f"Choosing field {len(chosen) + 1}")
        gains = in_threads(lambda name: trial.gain([*chosen, name]), others)
        if max(gains) - gain <= _LEAST_SHARE_ADDED * (gain - gain_of_one_floor):
            break
        gain = max(gains)
        chosen.append(others.pop(gains.index(gain)))

    # The order decides which of two rules wins, so a current table's must stay. Otherwise the search suits its rules to
    # any order, and the log's own keeps a table's columns in their places from one fit to the next.
    if request.current_fields:
        return chosen
    place = {name: at for at, name in enumerate(auctions.features.columns)}
    return sorted(chosen, key=lambda name: place.get(name, len(place)))


class _FieldTrial:
    """Scores sets of fields on the forest's curves for a sample of contexts, which are free of the bids' noise.

    Rules are found on some of the contexts and scored on the others, so that cutting them finely earns nothing itself.
    """

    def __init__(self, predicted: PredictedCurves, request: TableRequest) -> None:
        sample = predicted.sample.at_most(_MOST_FOR_TRIALS, Draw.FIELDS_SAMPLE)
        is_held_out = sample.draw(Draw.FIELDS_HOLD_OUT) < _HELD_OUT_SHARE
        self._prices = PriceGrid.of(sample, request, SEARCH_PRICES).prices
        self._typical_price = sample.price_unit()
        self._budget = min(request.max_rules, _MOST_RULES)

        def contexts_of(auctions: TrainingSet) -> CellCurves:
            cells = Cells.over(labels_of(auctions.features, predicted.fields), len(auctions))
            gains = predicted.by_group(auctions, cells.of_auction, len(cells), self._prices).gains
            bid_count = np.bincount(cells.of_auction, auctions.top > 0).astype(np.float64)
            return CellCurves(cells, self._prices, gains, bid_count, float(auctions.weight.mean()))

        self._training = contexts_of(sample.take(~is_held_out))
        self._held_out = contexts_of(sample.take(is_held_out))

    def gain(self, fields: list[str]) -> float:
        """Return what a quick search's table over these fields gains on the held-out contexts."""
        search = self._training.merged(fields).start_search(self._typical_price)
        search.grow(self._budget)
        floors = search.table(self._prices).predict(self._held_out.cells.table)
        places = np.searchsorted(self._prices, floors)
        return float(self._held_out.gains[np.arange(len(places)), places].sum(dtype=np.float64))
