"""Floors from a report: the best for each cell, within the seller's limits."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.choices import ChoiceName, Point, find_easings, sale_bonus
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP, PriceMenu
from floorwise.policy.seller import Seller
from floorwise.totals.history import PER_MILLE, History
from floorwise.totals.response import CellForecast, Traffic
from floorwise.totals.revenue import LOST_SALES

_SELLER_OPTIONS = (
    "unsold_value",
    "min_sell_rate",
    "sell_rate_by",
    "min_floor",
    "max_floor",
    "min_floors",
    "max_floors",
)

# The prices that are allowed.
_NO_CEILING = 1e12  # finite, so that it can be rounded to a step
_CENT = 0.01  # the default step, if an impression's typical CPM is above the next
_MIN_PRICE_FOR_CENTS = 0.3
_STEP_TOLERANCE = 1e-9  # so that a limit which lies on a step is not lost to rounding
_DECIMALS = 10

# The best guess.
_CANDIDATE_POSITIONS = np.linspace(-3, 1.2, 141)  # logarithms of a floor over the one that halves the fill
_CAUTION = 0.3  # standard errors that are taken off a floor's gain
_OPTIMISM_DRAWS = 16
_MAX_EXTRAPOLATION = 2.0  # times the highest floor that a cell has had
_MAX_FIRST_FLOOR = 0.8  # times its price for an impression, if it has had none

# A least sell rate.
_MAX_SHADOW_PRICE = 10  # times the highest candidate
_BISECTIONS = 30
_SELL_RATE_SLACK = 0.005  # a smaller miss is not reported

# What further variation may teach.
PEAK_DRAWS = 12
PEAK_GRID = np.linspace(-0.6, 0.6, 25)  # where each draw's best floor is sought
_LOWERING, _MAX_LOWERINGS = 0.97, 8  # enough to undo the variation. A larger miss is for the best guess to mend
CHANGE_OPTIMISM = 2  # standard errors that are added to a change's gain, where only some changes may be made
_NEGLIGIBLE_STAKE = 0.01  # of all that a list of changes puts at stake


@dataclass(frozen=True)
class CellProblem:
    """The problem of choosing a floor for each cell: what floors would earn, and which are allowed.

    The best floors count each sale as worth ``sale_bonus`` more than it is, as a CPM.
    """

    history: History
    forecast: CellForecast
    seller: Seller
    menu: PriceMenu
    sale_bonus: float = 0.0

    def __post_init__(self) -> None:
        unsupported = [name for name in self.seller.options if name not in _SELLER_OPTIONS]
        if unsupported:
            option = unsupported[0].replace("_", "-")
            raise InputError("bad-option", f"--{option} does not apply to a report. Leave it out.")
        if self.history.fill is None and (self.seller.limits.min_sell_rate or self.forecast.unsold):
            raise InputError(
                "missing-column", "A sell rate or an unsold value needs the fill. Name its column with --impressions."
            )

    # What floors earn

    @cached_property
    def requests(self) -> Floats:
        """Each cell's requests in a day."""
        return self.history.daily_requests

    def earnings(self, floors: Floats) -> Floats:
        """Return the money that each cell's requests earn in a day, there or further down a waterfall."""
        return self.requests * self.forecast.payoff(floors[:, None])[:, 0] / PER_MILLE

    @cached_property
    def traffic(self) -> Traffic:
        """A day like those of the last week."""
        return Traffic(self.requests[:, None], self.history.recent_fill[:, None])

    def total(self, floors: Floats) -> float:
        """Return the money that all cells earn in a day."""
        no_floors = np.zeros_like(floors)
        at_the_top = self.earnings(no_floors)[~self.forecast.flow.is_second]
        return float(at_the_top.sum() + self.cell_gains(floors, no_floors).sum())

    def cell_gains(self, floors: Floats, baseline: Floats) -> Floats:
        """Return what each cell's floor earns in a day over ``baseline``."""
        return self.forecast.cell_gains(floors[:, None], baseline[:, None], self.traffic)[:, 0]

    def refused_money(self, floors: Floats) -> Floats:
        """Return the most that the sales which each cell's floor refuses would have paid in a day."""
        lost_sales = self.forecast.shapes(floors[:, None])[:, 0, LOST_SALES]
        return -self.requests * lost_sales / PER_MILLE

    def cell_errors(self, floors: Floats, baseline: Floats) -> Floats:
        """Return the standard errors of those gains."""
        return self.requests * self.forecast.standard_error(floors[:, None], baseline[:, None])[:, 0] / PER_MILLE

    def gain(self, floors: Floats, baseline: Floats) -> tuple[float, float]:
        """Return what all cells earn in a day over ``baseline``, and half its 95% interval."""
        gain, margin = self.forecast.gain(floors[:, None], baseline[:, None], self.traffic)
        return float(gain[0]), float(margin[0])

    # Which floors are allowed

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Each cell's lowest and highest allowed floor."""
        cells = self.history.cells
        ceiling = min(self.seller.limits.highest, _NO_CEILING)
        most = self.seller.contracts.clip(np.full(len(cells), ceiling), cells)
        least = np.maximum(self.seller.least(cells), np.minimum(self.forecast.unsold, most))
        return least, np.maximum(least, most)

    def allowed(self, floors: Floats, low: Floats | float = 0.0, high: Floats | float = np.inf) -> Floats:
        """Return the nearest prices on the menu: within the limits, and if they allow, from ``low`` to ``high``."""
        lowest, highest = self.bounds
        least = np.clip(low, lowest, highest)
        most = np.clip(high, lowest, highest)
        rounded = np.minimum(self._round_to_menu(floors, least, most), self._highest_on_menu)

        # A floor that the caller's range pins down is left unrounded, unless the user gave a menu.
        is_pinned = (least == most) & (lowest < highest) & (self.menu == PriceMenu())
        return np.where(is_pinned, least, rounded)

    @cached_property
    def _highest_on_menu(self) -> Floats:
        lowest, highest = self.bounds
        return self._round_to_menu(highest, lowest, highest)

    def _round_to_menu(self, floors: Floats, least: Floats, most: Floats) -> Floats:
        """Return the nearest prices from ``least`` to ``most``. Where the menu has none, ``least`` is the one kept."""
        floors = np.clip(floors, least, most)
        if self.menu.ladder:
            return _round_to_rungs(floors, np.array([0.0, *sorted(self.menu.ladder)]), least, most)

        typical_log_price = np.average(self.forecast.fill.log_price, weights=self.requests)
        default_step = _CENT if typical_log_price > np.log(_MIN_PRICE_FOR_CENTS) else PRICE_STEP
        return _round_to_steps(floors, self.menu.step or default_step, least, most)

    # The best floors

    def candidates(self, low: Floats, high: Floats) -> Floats:
        """Return a row of floors for each cell, from ``low`` to ``high`` as far as the limits allow."""
        prices = np.exp(self.forecast.level + self.forecast.fill.midpoint[:, None] + _CANDIDATE_POSITIONS)
        prices = np.column_stack([np.zeros(len(low)), prices])
        prices = np.clip(prices, low[:, None], high[:, None])
        lowest, highest = self.bounds
        return np.clip(prices, lowest[:, None], highest[:, None])

    @cached_property
    def nearby_candidates(self) -> Floats:
        """The candidates that are not far above any floor that has run."""
        _, highest_tried = self.history.floor_range
        price = np.exp(self.forecast.fill.log_price)
        # The curves are pooled, so a multiple of the price that has run on half of the money is known in every cell.
        money = self.requests * self.forecast.revenue.base
        widely_tried = np.quantile(highest_tried / price, 1 / 2, weights=money, method="inverted_cdf")
        highest = np.maximum(_MAX_EXTRAPOLATION * highest_tried, max(_MAX_FIRST_FLOOR, widely_tried) * price)
        return self.candidates(np.zeros(len(highest)), highest)

    def best(self, candidates: Floats, baseline: Floats, caution: float = _CAUTION) -> Floats:
        """Return the candidate of each cell whose gain over ``baseline``, less ``caution`` standard errors, is highest.

        A least sell rate is met by a Lagrange multiplier for each group of cells: a shadow price that each sale earns
        on top. Bisection finds the lowest that is enough.
        """
        errors = self.forecast.standard_error(candidates, baseline[:, None])
        worth = self.forecast.payoff(candidates) - caution * errors
        sell_rate = self.forecast.sell_rate(candidates)
        worth += (1 - sell_rate) * self._added_below(baseline)[:, None] + self.sale_bonus * sell_rate

        def best_at(shadow_price: Floats) -> Floats:
            column = (worth + shadow_price[self._groups, None] * sell_rate).argmax(axis=1)
            return candidates[np.arange(len(column)), column]

        low = np.zeros(self._groups.max() + 1)
        unconstrained = best_at(low)
        high = np.where(self._should_sell_more(unconstrained), _MAX_SHADOW_PRICE * candidates.max(), 0.0)
        if not high.any():
            return unconstrained

        for _ in range(_BISECTIONS):
            middle = (low + high) / 2
            is_short = self._sell_too_little(best_at(middle))
            low = np.where(is_short, middle, low)
            high = np.where(is_short, high, middle)
        return best_at(high)

    def for_each_choice(
        self, best_floors: Callable[[CellProblem], Floats], today: Floats
    ) -> dict[ChoiceName, CellProblem]:
        """Return the problem with the bonus of each choice between revenue and fill."""
        typical_price = float(np.exp(np.average(self.forecast.fill.log_price, weights=self.requests)))

        def eased(easing: float) -> CellProblem:
            return replace(self, sale_bonus=sale_bonus(easing, typical_price))

        def measure(easing: float) -> Point:
            floors = best_floors(eased(easing))
            return Point(float(self.cell_gains(floors, today).sum()), self.sell_rate(floors))

        return {name: eased(easing) for name, easing in find_easings(measure, self.sell_rate(today)).items()}

    def sell_rate(self, floors: Floats) -> float:
        """Return the fill of all requests."""
        return float(np.average(self.forecast.sell_rate(floors[:, None])[:, 0], weights=self.requests))

    def _added_below(self, floors: Floats) -> Floats:
        """Return what the floors further down a waterfall add to each request that a cell leaves unfilled, as a CPM."""
        effect = self.forecast.effect(floors[:, None])[:, 0]
        added = np.zeros(len(floors))
        for link in self.forecast.flow.links:
            added[link.first] += link.new_share * effect[link.second]
        return added

    def worthwhile(self, floors: Floats, live: Floats) -> Floats:
        """Return the floors without the smallest changes, which together can neither earn nor teach anything."""
        at_stake = np.abs(self.cell_gains(floors, live)) + CHANGE_OPTIMISM * self.cell_errors(floors, live)
        order = np.argsort(at_stake, kind="stable")
        is_negligible = np.zeros(len(floors), np.bool_)
        is_negligible[order] = np.cumsum(at_stake[order]) < _NEGLIGIBLE_STAKE * at_stake.sum()
        may_stay = ~self.is_out_of_range(live)
        if self.menu != PriceMenu():
            may_stay &= np.isclose(self.allowed(live), live)
        return np.where(is_negligible & may_stay, live, floors)

    def is_out_of_range(self, floors: Floats) -> Mask:
        """Mark the floors that the seller's limits do not allow."""
        lowest, highest = self.bounds
        return (floors < lowest) | (floors > highest)

    def value_of_learning(self, guess: Floats) -> float:
        """Return what knowing the curves exactly would earn in a day over the guess, as far as the posterior says."""
        nearby = np.column_stack([guess, guess[:, None] * np.exp(PEAK_GRID)])
        payoffs = [self.forecast.payoff(nearby, self.forecast.amount_draws[:, :, draw]) for draw in range(PEAK_DRAWS)]
        regret = np.mean([payoff.max(axis=1) - payoff[:, 0] for payoff in payoffs], axis=0)
        return float(self.requests @ regret / PER_MILLE)

    def optimism(self, floors: Floats, baseline: Floats) -> float:
        """Return by how much the gain of the best floors is overstated in a day, since the same curves chose them.

        This is a parametric bootstrap. Each draw from the posterior chooses floors within the range that has run, and
        is asked how much more it expects of them than the fitted curves do. Cells that keep their floor add nothing.
        """
        candidates = np.column_stack([baseline, self.candidates(*self.history.floor_range)])
        shapes = self.forecast.shapes(candidates)
        changes = shapes - shapes[:, :1]
        fitted = np.einsum("cgj,cj->cg", changes, self.forecast.revenue.amounts)
        cells = np.arange(len(floors))

        overstated = np.zeros(len(floors))
        for draw in range(_OPTIMISM_DRAWS):
            drawn = np.einsum("cgj,cj->cg", changes, self.forecast.amount_draws[:, :, draw])
            overstated += (drawn - fitted)[cells, drawn.argmax(axis=1)]
            mirrored = 2 * fitted - drawn  # so that the errors which have nothing to do with choosing cancel
            overstated += (mirrored - fitted)[cells, mirrored.argmax(axis=1)]
        per_request = overstated / (2 * _OPTIMISM_DRAWS) * (floors != baseline)
        return float(self.requests @ per_request / PER_MILLE)

    # A least sell rate

    @cached_property
    def _groups(self) -> Ints:
        """The group of each cell. Each group must meet the least sell rate by itself."""
        column = self.seller.limits.sell_rate_by
        if not column:
            return np.zeros(len(self.history), np.int64)
        return (self.history.cells.categories(column).codes + 1).astype(np.int64)  # a missing label has the code -1

    def _sell_too_little(self, floors: Floats, slack: float = 0.0) -> Mask:
        """Mark each group of cells that misses the least sell rate."""
        required = self.seller.limits.min_sell_rate or 0.0
        sell_rate = self.forecast.sell_rate(floors[:, None])[:, 0]
        spare_sales = self.requests * (sell_rate - required + slack)
        return np.bincount(self._groups, spare_sales) < 0

    def _should_sell_more(self, floors: Floats) -> Mask:
        """Mark those of them that lower floors could bring up to it. In the others, lowering would only lose money."""
        lowest, _ = self.bounds
        return self._sell_too_little(floors) & ~self._sell_too_little(lowest)

    def needs_lowering(self, floors: Floats) -> bool:
        """Return whether lower floors would reach a sell rate that these miss."""
        return bool(self._should_sell_more(floors).any())

    def misses_sell_rate(self, floors: Floats) -> bool:
        """Return whether these floors clearly sell less than the seller asks."""
        return bool(self._sell_too_little(floors, slack=_SELL_RATE_SLACK).any())

    def lower_to_sell_rate(self, floors: Floats) -> Floats:
        """Return the floors, lowered a little in the groups that would miss the least sell rate."""
        for _ in range(_MAX_LOWERINGS):
            is_short = self._should_sell_more(self.allowed(floors))[self._groups]
            if not is_short.any():
                break
            floors = np.where(is_short, _LOWERING * floors, floors)
        return floors


def _round_to_rungs(floors: Floats, rungs: Floats, least: Floats, most: Floats) -> Floats:
    nearest = np.abs(floors[:, None] - rungs).argmin(axis=1)
    first = np.searchsorted(rungs, least)
    last = np.searchsorted(rungs, most, "right") - 1
    chosen = np.maximum(np.minimum(nearest, last), first)
    return np.maximum(rungs.take(chosen, mode="clip"), least)


def _round_to_steps(floors: Floats, step: float, least: Floats, most: Floats) -> Floats:
    first = np.ceil(least / step - _STEP_TOLERANCE)
    last = np.floor(most / step + _STEP_TOLERANCE)
    chosen = np.maximum(np.minimum(np.round(floors / step), last), first)
    return np.round(step * chosen, _DECIMALS) + 0.0  # never -0
