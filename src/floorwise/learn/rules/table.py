"""A whole fit of a table over given fields: search for the rules at coarse prices, and then price them finely."""

from __future__ import annotations

import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.core.arrays import Codes, Floats, Ints, Mask, Singles, Sums
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.learn.rules.cells import Candidates, Cells
from floorwise.learn.rules.prices import PriceGrid, auctions_per_row, choose_bandwidth
from floorwise.learn.rules.pricing import PricedRules, price_rules
from floorwise.learn.rules.request import ChangeLimit, TableRequest
from floorwise.learn.rules.search import ROUNDS, UNUSED, Search
from floorwise.policy.rules import RuleTable, as_values

_HELD_OUT_SHARE = 0.25
_MOST_CELLS = 200_000  # with more, a large log's rules are found on its sample, and only priced on every auction
_SEARCH_PRICES = 48
_CURRENT_PRICES = 12  # of a current table, which join those of the search
_LEAST_SALE_WORTH = 0.25  # of a typical bid, so that a rule at a very low price still has a bar to clear
# The first rules, by which it is judged whether a table beats one floor: two, and one more for each so many auctions.
_FIRST_RULES = 2
_AUCTIONS_PER_FIRST_RULE = 2000


@dataclass(frozen=True)
class _CellSums:
    """Each cell's gain curve and its auctions with a bid, apart for those that are searched and those held out."""

    curves: Singles
    count: Floats
    held_out_curves: Singles
    held_out_count: Floats
    typical_weight: float


def fit_table(auctions: TrainingSet, fields: list[str], request: TableRequest) -> PricedRules:
    """Return the best table over these fields."""
    step("Searching for rules")
    first = price_rules(search_rules(auctions, fields, request), auctions, request)
    if not first.bonus:
        return first

    # The sell rate binds. With each sale worth that bonus, other rules may be the best.
    other = price_rules(search_rules(auctions, fields, request, bonus=first.bonus), auctions, request)
    return max(first, other, key=lambda option: auctions.mean(auctions.payoff(option.table.predict(auctions.features))))


def search_rules(
    auctions: TrainingSet, fields: list[str], request: TableRequest, *, bonus: float = 0.0, rounds: int = ROUNDS
) -> RuleTable:
    """Return the rules, most valuable first, at coarse prices. ``bonus`` is a sale's worth beyond its price."""
    cells = Cells.over({name: as_values(auctions.features.categories(name)) for name in fields}, len(auctions))
    if len(cells) > _MOST_CELLS:
        auctions = replace(auctions, whole=None)
    bid_count = auctions_per_row(auctions) * (auctions.top > 0).sum()
    grid = _coarse_grid(auctions, cells, request, bid_count / request.max_rules)
    sums = _sum_by_cell(auctions, cells, grid, bonus)

    candidates = Candidates.over(cells, sums.count)
    price, allowed = _starting_table(candidates, grid.prices, request.change_limit)
    sale_worth = sums.typical_weight * np.maximum(grid.prices, auctions.price_unit() * _LEAST_SALE_WORTH)
    search = Search(candidates, sums.curves, sums.count, allowed, sale_worth, price)

    # The first few rules are judged before the held-out auctions have had any say, so noise cannot pass for them.
    judge = _HeldOutJudge(auctions, search, grid.prices, sums.held_out_curves, bonus)
    search.grow(min(request.max_rules, _FIRST_RULES + int(bid_count) // _AUCTIONS_PER_FIRST_RULE))
    if request.change_limit or request.needed_fields or judge.has_clearly_gained():
        search.run(request.max_rules, sums.held_out_curves, sums.held_out_count, rounds)
    else:
        search.drop(search.rules[:-1])  # all but the catch-all

    # The held-out auctions have done their job, and can help to price and rank the rules.
    search.curves += sums.held_out_curves
    search.count += sums.held_out_count
    search.reprice()
    search.shrink(request.max_rules)

    worth, _ = search.worth(search.curves, search.count)
    rules = search.rules[np.argsort(-worth, kind="stable")].tolist()
    floors = grid.prices[search.price[rules]].tolist()
    return RuleTable(fields=fields, keys=[candidates.key(rule) for rule in rules], floors=floors)


class _HeldOutJudge:
    """Compares a search's table, on the held-out auctions, with the table that it had when this was made."""

    def __init__(self, auctions: TrainingSet, search: Search, prices: Floats, curves: Singles, bonus: float) -> None:
        is_held_out = _is_held_out(auctions)
        held_out = auctions.take(is_held_out)
        self._held_out = replace(held_out, unsold=held_out.unsold - bonus)
        self._cells = search.candidates.cells.of_auction[is_held_out]
        self._is_sample = auctions.whole is not None
        self._auctions_per_row = auctions_per_row(auctions)
        self._search = search
        self._prices = prices
        self._curves = curves
        self._first_payoffs = self._payoffs()
        self._first_total = search.total(curves)

    def has_clearly_gained(self) -> bool:
        """Return whether the table has gained more than one standard error."""
        differences = self._payoffs() - self._first_payoffs
        standard_error = math.sqrt((differences**2).sum() / self._auctions_per_row)
        if self._is_sample:  # the curves were summed over the whole log, and so know more
            return self._search.total(self._curves) - self._first_total > standard_error
        return bool(differences.sum() > standard_error)

    def _payoffs(self) -> Floats:
        rule = self._search.winner[self._cells]
        return self._held_out.weight * self._held_out.payoff(self._prices[self._search.price[rule]])


def _is_held_out(auctions: TrainingSet) -> Mask:
    return auctions.draw(Draw.RULES_HOLD_OUT) < _HELD_OUT_SHARE


def _coarse_grid(auctions: TrainingSet, cells: Cells, request: TableRequest, auctions_per_rule: float) -> PriceGrid:
    current_prices: Iterable[float] = ()
    if request.change_limit:
        ranks = np.linspace(0, 1, _CURRENT_PRICES)
        current_prices = np.quantile(request.change_limit.current.prices, ranks, method="nearest")
    grid = PriceGrid.of(auctions, request, _SEARCH_PRICES, current_prices)
    return replace(grid, bandwidth=choose_bandwidth(auctions, cells.of_auction, auctions_per_rule))


def _sum_by_cell(auctions: TrainingSet, cells: Cells, grid: PriceGrid, bonus: float) -> _CellSums:
    """Sum over these auctions, or over the whole log if they are a sample. Curves are scaled to their own weight."""
    if auctions.whole is None:
        sums = _sum_part(auctions, cells.of_auction, len(cells), grid, bonus)
    else:
        # Each part may be sent to another process, which has no use for the cells of the sample's auctions.
        known = replace(cells, of_auction=cells.of_auction[:0])
        sums = auctions.whole.parts.total(
            lambda part: _sum_part(part, known.find(part.features), len(known), grid, bonus)
        )

    scale = np.float32(auctions.weight.sum() / sums["weight"])
    curves = sums.pop("curves").astype(np.float32, copy=False)
    held_out_curves = sums.pop("held_out_curves").astype(np.float32, copy=False)
    curves *= scale
    held_out_curves *= scale
    typical_weight = float(scale * sums["squared_weight"] / sums["weight"])
    return _CellSums(curves, sums["count"], held_out_curves, sums["held_out_count"], typical_weight)


def _sum_part(auctions: TrainingSet, cell: Ints, cell_count: int, grid: PriceGrid, bonus: float) -> Sums:
    """Return the sums over some auctions. Those whose cell is -1 add only to the weights."""
    is_held_out = _is_held_out(auctions)
    has_cell = cell >= 0
    cell = np.maximum(cell, 0)

    sums: Sums = {"weight": auctions.weight.sum(), "squared_weight": (auctions.weight**2).sum()}
    for prefix, is_counted in (("", has_cell & ~is_held_out), ("held_out_", has_cell & is_held_out)):
        counted = replace(auctions, weight=auctions.weight * is_counted)
        sums[f"{prefix}curves"] = grid.gains(counted, cell, cell_count, bonus)
        sums[f"{prefix}count"] = np.bincount(cell, is_counted & (auctions.top > 0), cell_count).astype(np.float64)
    return sums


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
