"""The final prices of a table's rules, from a fine grid and within all of the seller's limits.

Each limit narrows a mask of the prices that each rule is ``allowed``. Each rule then takes its best allowed price, with
a bonus for each sale if the table would otherwise sell too little.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.training import TrainingSet
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.core.arrays import Floats, Ints, Mask, Sums
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP
from floorwise.learn.rules.cells import FEWEST_AUCTIONS
from floorwise.learn.rules.predicted import PredictedCurves, blend
from floorwise.learn.rules.prices import PriceGrid, auctions_per_row, choose_bandwidth, commonest
from floorwise.learn.rules.request import ROUNDING, TableRequest
from floorwise.learn.scaling import wanted_sell_rate
from floorwise.learn.sell_rate import least_bonus
from floorwise.policy.contracts import Contracts
from floorwise.policy.rules import WILDCARD, RuleTable
from floorwise.read.files import caps

_FINE_PRICES = 240
_MOST_EXTRA_PRICES = 300  # that join the grid from the contracts, from the censoring floors, or from a current table
_NEARLY_A_STEP = 0.999  # added to a price, it turns the grid's rounding down into rounding up
_BANDWIDTH_SHARE = 0.8  # of Silverman's bandwidth, for the final curves
_FEWEST_AT_A_FLOOR = 30  # auctions, for a logged floor to count as a common one
_CENSORED_SHARE = 0.25  # of a rule's auctions, which a logged floor must cover to count as that rule's

_HIGHEST_LOG_BONUS = 16.0  # over a typical bid
_HALVINGS = 30
_MOST_SLACK_MOVES = 20
_SALES_TOLERANCE = 1e-5  # sales are summed in single precision


@dataclass(frozen=True)
class PricedRules:
    """A table at its final prices, and the ``bonus`` per sale that meeting the sell rate took.

    ``gains`` and ``sales`` have a row for each rule and a column for each of the ``prices``. A price that is not
    allowed has a gain of minus infinity.
    """

    rules: RuleTable
    bonus: float
    prices: Floats
    gains: Floats
    sales: Floats

    @property
    def table(self) -> RuleTable:
        """The rules, with a catch-all."""
        return self.rules.with_catch_all()

    def with_bonus(self, bonus: float) -> RuleTable:
        """Return the table at the prices that are best if each sale is worth that much more, and that are no higher."""
        worth = self.gains + (self.bonus + bonus) * self.sales
        worth[self.prices > np.array(self.rules.floors)[:, None]] = -np.inf
        return self.rules.changed(floors=self.prices[worth.argmax(axis=1)].tolist()).with_catch_all()


def price_rules(
    table: RuleTable, auctions: TrainingSet, predicted: PredictedCurves | None, request: TableRequest
) -> PricedRules:
    """Give each rule its final price."""
    coarse = _split_by_censoring_floors(_split_by_contracts(table, request), request)
    logged_floors = _common_logged_floors(auctions)
    grid = _fine_grid(auctions, request, logged_floors)
    table = _with_feasible_keys(coarse, grid.prices, request)
    allowed = _allowed_prices(table, grid.prices, request)

    rule = table.match(auctions.features)
    bid_counts = np.bincount(rule, auctions.top > 0, len(table.keys))
    whole_log_counts = bid_counts * auctions_per_row(auctions)
    auctions_per_rule = float(np.median(whole_log_counts))
    grid = replace(grid, bandwidth=_BANDWIDTH_SHARE * choose_bandwidth(auctions, rule, auctions_per_rule))
    gains, sales = _sum_by_rule(table, auctions, grid)
    expected_sales = sales
    if predicted:
        expected = predicted.by_group(auctions, rule, len(table.keys), grid.prices)
        gains = blend(gains, expected.gains, whole_log_counts)
        expected_sales = blend(sales, expected.sales, whole_log_counts)

    # The limits can add rules with too few auctions to judge by. Those stay as near as they may to where they were.
    if request.change_limit or request.contracts:
        before = request.change_limit.current if request.change_limit else coarse
        is_thin = bid_counts < FEWEST_AUCTIONS
        allowed[is_thin] = _only_nearest(before.predict(table.own_contexts), grid.prices, allowed)[is_thin]
    allowed &= ~_no_better_than_logged_floors(auctions, rule, grid, logged_floors, allowed)

    limits = request.limits
    total_weight = auctions.weight.sum()
    wanted_sales = wanted_sell_rate(auctions, limits) * total_weight if limits.min_sell_rate else 0.0
    if request.censoring_floors:
        uncensored = _uncensored_prices(request.censoring_floors.predict(auctions.features), rule, grid.prices, allowed)
        most_sales = np.where(uncensored, sales, 0.0).max(axis=1).sum()
        if most_sales >= wanted_sales * (1 - _SALES_TOLERANCE):  # a limit on sales comes first
            allowed = uncensored

    gains = np.where(allowed, gains, -np.inf)
    chosen, bonus = _choose_prices(gains, expected_sales, sales, wanted_sales, auctions.price_unit())
    if _total_at(sales, chosen) < (limits.min_sell_rate or 0) * total_weight * (1 - _SALES_TOLERANCE):
        raise InputError(
            "limits-conflict", "--min-sell-rate cannot be met within --max-change or the ladder. Ease one."
        )
    return PricedRules(table.changed(floors=grid.prices[chosen].tolist()), bonus, grid.prices, gains, expected_sales)


def _split_by_contracts(table: RuleTable, request: TableRequest) -> RuleTable:
    """Split the rules that break a contract in some contexts. The least valuable ones make room for that."""
    if not request.contracts:
        return table
    catch_all = (WILDCARD,) * len(table.fields)
    floor_of = dict(zip(table.keys, table.floors, strict=True))
    kept = [key for key in floor_of if key != catch_all]
    while True:
        keys = [*kept, catch_all]
        unsplit = table.changed(keys=keys, floors=[floor_of[key] for key in keys])
        split = request.contracts.split(unsplit, caps.RULES)
        if len(split.keys) <= request.max_rules:
            return split
        if not kept:
            return request.contracts.split(unsplit, request.max_rules)

        # Drop rules in proportion to the overrun, and at least one.
        in_proportion = len(kept) * request.max_rules // len(split.keys) + 1
        kept = kept[: min(in_proportion, len(kept) - 1)]


def _split_by_censoring_floors(table: RuleTable, request: TableRequest) -> RuleTable:
    """Use any room that is left for rules where the table goes under the floors that hide bids."""
    censoring = request.censoring_floors
    if censoring is None or not set(censoring.used) <= set(table.fields):
        return table
    return Contracts(min_floors=censoring).split(table, request.max_rules)


def _common_logged_floors(auctions: TrainingSet) -> list[float]:
    """Return the commonest logged floors, if the log hides the bids under them."""
    if not hides_low_bids(auctions.top, auctions.second, auctions.floor):
        return []
    floors: list[float] = commonest(auctions.floor[auctions.floor > 0], _FINE_PRICES, _FEWEST_AT_A_FLOOR).tolist()
    return floors


def _fine_grid(auctions: TrainingSet, request: TableRequest, logged_floors: list[float]) -> PriceGrid:
    """Return a fine grid that also holds the prices at which a limit may bind."""
    contract_prices = request.contracts.prices[:_MOST_EXTRA_PRICES]
    lower_bounds = [*contract_prices, *logged_floors]
    if request.censoring_floors:
        lower_bounds += np.unique(request.censoring_floors.prices)[:_MOST_EXTRA_PRICES].tolist()

    # The grid rounds down, which suits an upper bound. A contract's price may be either kind.
    extra = [request.lowest_price_from(price) for price in lower_bounds]
    extra += contract_prices

    limit = request.change_limit
    if limit:
        today = np.unique(limit.current.prices)
        today = today[:: 1 + len(today) // _MOST_EXTRA_PRICES]
        highest = today * (1 + limit.share)
        lowest = today * max(1 - limit.share, 0) + (request.menu.step or 0.0) * _NEARLY_A_STEP
        extra += [*today, *highest, *lowest]
    return PriceGrid.of(auctions, request, _FINE_PRICES, filter(math.isfinite, extra))


def _with_feasible_keys(table: RuleTable, prices: Floats, request: TableRequest) -> RuleTable:
    """Return the table with keys that can keep to the limit on change, if there is one."""
    if request.change_limit is None:
        return table
    keys = request.change_limit.feasible_keys(table.fields, table.keys, prices, request.max_rules)
    return table.changed(keys=keys, floors=[0.0] * len(keys))


def _allowed_prices(table: RuleTable, prices: Floats, request: TableRequest) -> Mask:
    """Mark the prices that the contracts and the limit on change allow each rule. Refuse limits that cannot be met."""
    if len(table.keys) > request.max_rules:
        raise InputError(
            "limits-conflict",
            f"Staying within --max-change takes {len(table.keys):,} of the current rules, and the budget is "
            f"{request.max_rules:,}. Raise --max-change or --max-rules.",
        )

    low = np.zeros(len(table.keys))
    high = np.full(len(table.keys), np.inf)
    if request.change_limit:
        low, high = request.change_limit.rule_ranges(table)

    # A contract outranks the limit on change. Its least floor may lie between two allowed prices, and then rounds up.
    contract_low, contract_high = request.contracts.ranges(table)
    low, high = np.clip([low, high], contract_low, contract_high)
    rounded_up = [request.lowest_price_from(price) for price in contract_low]
    if not np.isfinite(rounded_up).all():
        raise InputError(
            "limits-conflict",
            f"A minimum floor of {contract_low.max():g} is above the top of the ladder of prices. Lower the minimum, "
            "or list higher prices with --price-ladder.",
        )
    high = np.maximum(high, np.where(contract_low > 0, rounded_up, 0))

    allowed: Mask = (prices >= low[:, None] * (1 - ROUNDING)) & (prices <= high[:, None] * (1 + ROUNDING))
    stuck = np.flatnonzero(~allowed.any(axis=1))
    if len(stuck):
        rule = stuck[0]
        raise InputError(
            "limits-conflict",
            f"--max-change keeps the rule {table.names[rule]} from {low[rule]:g} to {high[rule]:g}, and the other "
            "limits allow no price there. Raise --max-change, or ease the range, the step or the ladder.",
        )
    return allowed


def _sum_by_rule(table: RuleTable, auctions: TrainingSet, grid: PriceGrid) -> tuple[Floats, Floats]:
    """Return each rule's gains and sales at each price, over the whole log, scaled to these auctions' weight."""

    def tally(part: TrainingSet) -> Sums:
        rule = table.match(part.features)
        return {
            "gains": grid.gains(part, rule, len(table.keys)).astype(np.float64),
            "sales": grid.sales(part, rule, len(table.keys)).astype(np.float64),
            "weight": part.weight.sum(),
        }

    sums = auctions.whole.parts.total(tally) if auctions.whole else tally(auctions)
    scale = auctions.weight.sum() / sums["weight"]
    return sums["gains"] * scale, sums["sales"] * scale


def _only_nearest(floors: Floats, prices: Floats, allowed: Mask) -> Mask:
    """Mark, for each rule, only the allowed price that is nearest to its floor."""
    distance = np.where(allowed, np.abs(prices - floors[:, None]), np.inf)
    is_nearest: Mask = np.arange(len(prices)) == distance.argmin(axis=1)[:, None]
    return is_nearest


def _no_better_than_logged_floors(
    auctions: TrainingSet, rule: Ints, grid: PriceGrid, logged_floors: list[float], allowed: Mask
) -> Mask:
    """Mark, for each rule, the prices under its logged floor that earn no more than that floor is seen to.

    A curve has a sharp peak at the floor under which its bids are hidden, and smoothing would miss it.
    """
    is_no_better = np.zeros_like(allowed)
    if not logged_floors:
        return is_no_better
    rule_count = len(allowed)
    unsmoothed = replace(grid, bandwidth=0.0).gains(auctions, rule, rule_count)
    sizes = np.bincount(rule, minlength=rule_count)

    for floor in logged_floors:
        place = min(int(np.searchsorted(grid.prices, floor * (1 - ROUNDING))), len(grid.prices) - 1)
        under_this_floor = np.bincount(rule[auctions.floor == floor], minlength=rule_count)
        rules = (under_this_floor > sizes * _CENSORED_SHARE) & allowed[:, place]
        is_no_better[rules, :place] |= unsmoothed[rules, :place] <= unsmoothed[rules, place, None]
    return is_no_better


def _uncensored_prices(censoring_floors: Floats, rule: Ints, prices: Floats, allowed: Mask) -> Mask:
    """Narrow each rule's ``allowed`` prices to those at or above the lowest floor that hid its auctions' bids.

    That is done only where such a floor is itself allowed. The next rung of a ladder could lose many sales.
    """
    lowest = np.full(len(allowed), np.inf)
    np.minimum.at(lowest, rule, censoring_floors)
    is_high_enough = prices >= lowest[:, None]
    is_that_floor = is_high_enough & np.isclose(prices, lowest[:, None], rtol=0, atol=PRICE_STEP)
    allows_that_floor = (is_that_floor & allowed).any(axis=1, keepdims=True)
    return np.where(allows_that_floor, allowed & is_high_enough, allowed)


def _choose_prices(
    gains: Floats, expected_sales: Floats, sales: Floats, wanted_sales: float, unit: float
) -> tuple[Ints, float]:
    """Return the index of each rule's price, and the least bonus per sale under which enough of the log sells.

    The bonus is paid on the expected sales. On the log's own, a thin rule would settle just under one of its few bids.
    """

    def best_prices(bonus: float) -> Ints:
        return np.argmax(gains + bonus * expected_sales, axis=1)

    def sells_enough(bonus: float) -> bool:
        return _total_at(sales, best_prices(bonus)) >= wanted_sales

    bonus = least_bonus(sells_enough, unit, highest_log=_HIGHEST_LOG_BONUS, halvings=_HALVINGS)
    chosen = best_prices(bonus)
    if not bonus:
        return chosen, bonus

    # One bonus can overshoot where a rule jumps between clusters of prices. Spend the spare sales where they earn most.
    rules = np.arange(len(gains))
    for _ in range(_MOST_SLACK_MOVES):
        spare_sales = _total_at(sales, chosen) - wanted_sales
        is_affordable = sales[rules, chosen, None] - sales <= spare_sales
        improvement = np.where(is_affordable, gains - gains[rules, chosen, None], 0.0)
        if improvement.max() <= 0:
            break
        rule, price = np.unravel_index(improvement.argmax(), improvement.shape)
        chosen[rule] = price
    return chosen, bonus


def _total_at(values: Floats, chosen: Ints) -> float:
    """Return the sum over the rules of each one's value at its chosen price."""
    return float(values[np.arange(len(chosen)), chosen].sum())
