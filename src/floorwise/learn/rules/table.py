"""A whole fit of a table over given fields: search for the rules at coarse prices, and then price them finely."""

from __future__ import annotations

from collections.abc import Iterable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Ints, Singles, Sums
from floorwise.core.errors import InputError
from floorwise.core.progress import step
from floorwise.learn.price_peaks import PricePeaks
from floorwise.learn.rules.cells import Candidates, Cells, labels_of
from floorwise.learn.rules.predicted import PredictedCurves, add_to_groups, blend
from floorwise.learn.rules.prices import PriceGrid, auctions_per_row, choose_bandwidth
from floorwise.learn.rules.pricing import PricedRules, price_rules
from floorwise.learn.rules.request import ChangeLimit, TableRequest
from floorwise.learn.rules.search import UNUSED, Search
from floorwise.policy.rules import RuleTable

#: The budgets that a search passes through, so that the user can be told what each would earn.
_USUAL_BUDGETS = (100, 1000)

SEARCH_PRICES = 48
_MOST_CELLS = 200_000  # with more, a large log's rules are found on its sample, and only priced on every auction
_CURRENT_PRICES = 12  # of a current table, which join those of the search
_LEAST_SALE_WORTH = 0.25  # of a typical bid, so that a rule at a very low price still has a bar to clear


class FittedTables(NamedTuple):
    """The table that was asked for, and those of other usual sizes."""

    priced: PricedRules
    others: list[RuleTable]


@dataclass(frozen=True)
class CellCurves:
    """Each cell's gain at each of the ``prices``, its auctions with a bid, and the weight of a typical auction."""

    cells: Cells
    prices: Floats
    gains: Singles
    bid_count: Floats
    typical_weight: float

    def merged(self, fields: list[str]) -> CellCurves:
        """Return the curves of the coarser cells that some of the fields make."""
        coarser = Cells.over(labels_of(self.cells.table, fields), len(self.cells))
        gains = np.zeros((len(coarser), len(self.prices)), np.float32)
        add_to_groups(coarser.of_auction, self.gains, gains)
        bid_count = np.bincount(coarser.of_auction, self.bid_count).astype(np.float64)
        return replace(self, cells=coarser, gains=gains, bid_count=bid_count)

    def start_search(self, typical_price: float, limit: ChangeLimit | None = None) -> Search:
        """Return a search that starts from the catch-all, and from any current rules."""
        candidates = Candidates.over(self.cells, self.bid_count)
        price, allowed = _starting_table(candidates, self.prices, limit)
        sale_worth = self.typical_weight * np.maximum(self.prices, typical_price * _LEAST_SALE_WORTH)
        return Search(candidates, self.gains, self.bid_count, allowed, sale_worth, price)


def fit_tables(auctions: TrainingSet, fields: list[str], request: TableRequest) -> FittedTables:
    """Return the best table over these fields, and what the same search finds with other budgets."""
    predicted = PredictedCurves.fit(auctions, fields) if fields else None

    # A table prices the days ahead, so bids at a price peak count as what their buyer bids at the end of the log.
    peaks = PricePeaks.find(auctions)
    auctions = auctions.then(partial(peaks.move_bids, prices=peaks.latest_prices(auctions)))

    def search_and_price(bonus: float) -> tuple[PricedRules, dict[int, RuleTable]]:
        tables = dict(_search_rules(auctions, predicted, request, bonus))
        # The search stops short of the budget that was asked for if no further rule pays.
        reached = max(budget for budget in tables if budget <= request.max_rules)
        wanted = tables.pop(reached)
        return price_rules(wanted, auctions, predicted, request), tables

    def mean_payoff(priced: PricedRules) -> float:
        return auctions.mean(auctions.payoff(priced.table.predict(auctions.features)))

    step("Searching for rules")
    priced, coarse_tables = search_and_price(bonus=0.0)
    if priced.bonus:  # the sell rate binds. With each sale worth that bonus, other rules may be the best
        options = [(priced, coarse_tables), search_and_price(priced.bonus)]
        priced, coarse_tables = max(options, key=lambda option: mean_payoff(option[0]))

    others = []
    for budget, table in coarse_tables.items():
        with suppress(InputError):  # the contracts may need more rules than a smaller budget allows
            others.append(price_rules(table, auctions, predicted, replace(request, max_rules=budget)).table)
    return FittedTables(priced, others)


def _search_rules(
    auctions: TrainingSet, predicted: PredictedCurves | None, request: TableRequest, bonus: float
) -> Iterator[tuple[int, RuleTable]]:
    """Yield rising budgets, each with its rules at coarse prices, until the rules that pay run out.

    ``bonus`` is a sale's worth beyond its price.
    """
    curves = _cell_curves(auctions, predicted, request, bonus)
    search = curves.start_search(auctions.price_unit(), request.change_limit)

    # Today's rules and the contracts' fields are there to stay. Any others must show that they are more than noise.
    is_obliged = request.change_limit or request.needed_fields
    if predicted is None or not (is_obliged or predicted.beats_one_floor(request.limits, bonus)):
        yield 1, search.table(curves.prices)
        return

    # A table that may move only a little from today's has no choice of size.
    usual = () if request.change_limit else _USUAL_BUDGETS
    for budget in sorted({request.max_rules, *usual}):
        needs_more_room = search.run(budget)
        yield budget, search.table(curves.prices)
        if not needs_more_room:
            return


def _cell_curves(
    auctions: TrainingSet, predicted: PredictedCurves | None, request: TableRequest, bonus: float
) -> CellCurves:
    """Return the cells' own curves, over the whole log if these auctions are a sample, blended with the forest's."""
    fields = predicted.fields if predicted else []
    cells = Cells.over(labels_of(auctions.features, fields), len(auctions))
    if len(cells) > _MOST_CELLS:
        auctions = replace(auctions, whole=None)
    grid = _coarse_grid(auctions, cells, request)

    if auctions.whole is None:
        sums = _sum_part(auctions, cells.of_auction, len(cells), grid, bonus)
    else:
        # Each part may be sent to another process, which has no use for the cells of the sample's auctions.
        known = replace(cells, of_auction=cells.of_auction[:0])
        sums = auctions.whole.parts.total(
            lambda part: _sum_part(part, known.find(part.features), len(known), grid, bonus)
        )

    scale = np.float32(auctions.weight.sum() / sums["weight"])  # to the weight of the auctions in memory
    gains = sums.pop("gains").astype(np.float32, copy=False)
    gains *= scale
    if predicted:
        with_bonus = replace(auctions, unsold=auctions.unsold - bonus)
        expected = predicted.by_group(with_bonus, cells.of_auction, len(cells), grid.prices).gains
        gains = blend(gains, expected, sums["bid_count"])
    typical_weight = float(scale * sums["squared_weight"] / sums["weight"])
    return CellCurves(cells, grid.prices, gains, sums["bid_count"], typical_weight)


def _coarse_grid(auctions: TrainingSet, cells: Cells, request: TableRequest) -> PriceGrid:
    current_prices: Iterable[float] = ()
    if request.change_limit:
        ranks = np.linspace(0, 1, _CURRENT_PRICES)
        current_prices = np.quantile(request.change_limit.current.prices, ranks, method="nearest")
    grid = PriceGrid.of(auctions, request, SEARCH_PRICES, current_prices)

    # Only large rules lean on their own curves, so those are smoothed as suits the smallest usual table.
    bid_count = auctions_per_row(auctions) * (auctions.top > 0).sum()
    return replace(grid, bandwidth=choose_bandwidth(auctions, cells.of_auction, bid_count / _USUAL_BUDGETS[0]))


def _sum_part(auctions: TrainingSet, cell: Ints, cell_count: int, grid: PriceGrid, bonus: float) -> Sums:
    """Return the sums over some auctions. Those whose cell is -1 add only to the weights."""
    has_cell = cell >= 0
    cell = np.maximum(cell, 0)
    return {
        "weight": auctions.weight.sum(),
        "squared_weight": (auctions.weight**2).sum(),
        "gains": grid.gains(replace(auctions, weight=auctions.weight * has_cell), cell, cell_count, bonus),
        "bid_count": np.bincount(cell, has_cell & (auctions.top > 0), cell_count).astype(np.float64),
    }


def _starting_table(candidates: Candidates, prices: Floats, limit: ChangeLimit | None) -> tuple[Codes, Codes]:
    """Return the ``price`` and ``allowed`` that a ``Search`` starts from: the catch-all, and any current rules."""
    contexts = candidates.cells.table
    last_price = len(prices) - 1
    allowed = np.tile(np.array([0, last_price], np.int32), (len(contexts), 1))
    price = np.full(len(candidates), UNUSED, np.int32)
    price[-1] = 0
    if limit is None:
        return price, allowed

    current_keys = limit.current_keys(list(contexts.columns))
    is_current = set(current_keys)
    price[[rule for rule in range(len(candidates)) if candidates.key(rule) in is_current]] = 0

    low, high = limit.context_ranges(contexts)
    allowed[:, 0] = np.minimum(np.searchsorted(prices, low), last_price)
    allowed[:, 1] = np.maximum(np.searchsorted(prices, high, "right") - 1, allowed[:, 0])

    # Cells under current rules too thin to be candidates get those rules back later, so they bind nothing here.
    keys_in_use = {candidates.key(rule) for rule in np.flatnonzero(price != UNUSED).tolist()}
    is_too_thin = np.array([key not in keys_in_use for key in current_keys])
    current_rule = limit.current.with_catch_all().match(contexts)
    allowed[is_too_thin[current_rule]] = (0, last_price)
    return price, allowed
