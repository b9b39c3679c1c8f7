"""Floors from a report: the best guess for each cell, and how to vary it so that later days teach more."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP, PriceMenu
from floorwise.policy.seller import Seller
from floorwise.totals.history import PER_MILLE, History
from floorwise.totals.response import CellForecast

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
_MAX_EXTRAPOLATION = 2.0  # times the highest floor that a cell has had
_MAX_FIRST_FLOOR = 0.5  # times its price for an impression, if it has had none

# A least sell rate.
_MAX_SHADOW_PRICE = 10  # times the highest candidate
_BISECTIONS = 30
_SELL_RATE_SLACK = 0.005  # a smaller miss is not reported

# Varying the floors. A width is the logarithm of a floor over the guess.
_MIN_WIDTH, _MAX_WIDTH = 0.07, 0.25
_WIDTH_PER_SD = 1.2  # of the best floor's logarithm, over draws from the posterior
_PEAK_DRAWS = 12
_PEAK_GRID = np.linspace(-0.6, 0.6, 25)  # where each draw's best floor is sought
_PEAK_GRID_STEP = 0.05
_OPTIMISM = 1.0  # standard errors that are added to the gain of a cell's first floor
_SHRINKAGES = 0.85 ** np.arange(30)  # of the widths, tried in turn until the risk is small enough
_LOWERING, _MAX_LOWERINGS = 0.97, 8  # enough to undo the variation. A larger miss is for the best guess to mend
_PAIRING_NOISE = 0.3  # in the logarithm of a cell's size, so that the pairs differ from day to day
_LARGE_CELL = 2  # times the mean cell's earnings
_CHANGE_OPTIMISM = 2  # standard errors that are added to a change's gain, where only some changes may be made


@dataclass(frozen=True)
class CellProblem:
    """The problem of choosing a floor for each cell: what floors would earn, and which are allowed."""

    history: History
    forecast: CellForecast
    seller: Seller
    menu: PriceMenu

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
        """Return the money that each cell earns in a day."""
        return self.requests * self.forecast.payoff(floors[:, None])[:, 0] / PER_MILLE

    def gain(self, floors: Floats, baseline: Floats) -> tuple[float, float]:
        """Return what all cells earn in a day over ``baseline``, and half its 95% interval."""
        gain, margin = self.forecast.gain(floors[:, None], baseline[:, None], self.requests[:, None])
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
        highest = np.maximum(_MAX_EXTRAPOLATION * highest_tried, _MAX_FIRST_FLOOR * price)
        return self.candidates(np.zeros(len(highest)), highest)

    def best(self, candidates: Floats, baseline: Floats, caution: float = _CAUTION) -> Floats:
        """Return the candidate of each cell whose gain over ``baseline``, less ``caution`` standard errors, is highest.

        A least sell rate is met by a Lagrange multiplier for each group of cells: a shadow price that each sale earns
        on top. Bisection finds the lowest that is enough.
        """
        errors = self.forecast.standard_error(candidates, baseline[:, None])
        worth = self.forecast.payoff(candidates) - caution * errors
        sell_rate = self.forecast.sell_rate(candidates)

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


def vary_around(choice: CellProblem, guess: Floats, max_loss: float, rng: np.random.Generator) -> Floats:
    """Return floors that lie above the guess in a random half of the cells, and below it in the others.

    A cell with no floor tries the one that might earn most. Together they risk at most the share ``max_loss``.
    """
    earnings = choice.earnings(guess)
    is_up = _randomise_in_pairs(earnings, rng)
    widths = np.where(is_up, 1, -1) * _widths(choice, guess)
    first_floors = choice.best(choice.nearby_candidates, guess, caution=-_OPTIMISM)

    for shrinkage in _SHRINKAGES:
        floors = np.where(guess > 0, guess * np.exp(shrinkage * widths), shrinkage * is_up * first_floors)
        gain, margin = choice.gain(choice.allowed(floors), choice.allowed(guess))
        worst_loss = margin - gain
        if worst_loss <= max_loss * earnings.sum():
            break
    return choice.allowed(choice.lower_to_sell_rate(floors))


def _widths(choice: CellProblem, guess: Floats) -> Floats:
    """Return how far to vary each floor: about as far as its best value is uncertain."""
    forecast = choice.forecast
    nearby = guess[:, None] * np.exp(_PEAK_GRID)
    peaks = [forecast.payoff(nearby, forecast.amount_draws[:, :, draw]).argmax(axis=1) for draw in range(_PEAK_DRAWS)]
    widths = np.clip(_WIDTH_PER_SD * _PEAK_GRID_STEP * np.std(peaks, axis=0), _MIN_WIDTH, _MAX_WIDTH)

    low, high = choice.history.floor_range
    return np.where(high > low, widths, _MAX_WIDTH)


def _randomise_in_pairs(sizes: Floats, rng: np.random.Generator) -> Mask:
    """Mark one at random of each two cells of like size, so that a day's prices cannot pass for a floor's effect."""
    rank = _rank_from_largest(sizes * rng.lognormal(0, _PAIRING_NOISE, len(sizes)))
    pair, member = np.divmod(rank, 2)
    coins = rng.integers(2, size=len(sizes))
    return coins[pair] == member


def _rank_from_largest(values: Floats) -> Ints:
    return np.argsort(np.argsort(-values))


@dataclass(frozen=True)
class Pace:
    """How fast floors may change.

    Attributes
    ----------
    rise, fall : float
        What the best guess may be multiplied by, at most and at least.
    max_loss, explore : float
        The share of revenue that varying may cost, and the share of cells that go back to the old floors.
    max_changes : int or None
        How many cells may get a new floor at once.
    """

    rise: float
    fall: float
    max_loss: float
    explore: float
    max_changes: int | None = None


def next_floors(
    choice: CellProblem, old: Floats, guess: Floats | None, live: Floats, pace: Pace, rng: np.random.Generator
) -> tuple[Floats | None, Floats]:
    """Return the new best guess, and the floors to run.

    ``old`` are the floors from before the loop. There is no guess until other floors have clearly beaten them.
    """
    guess = _update_guess(choice, old, guess, pace)
    varied = vary_around(choice, old if guess is None else guess, pace.max_loss, rng)

    is_control = _draw_controls(choice.earnings(varied), pace.explore, rng)
    floors = np.where(is_control, choice.allowed(old), varied)
    floors = np.where(choice.requests > 0, floors, np.clip(live, *choice.bounds))  # an idle cell keeps its floor
    if pace.max_changes is not None:
        floors = _keep_best_changes(choice, floors, live, pace.max_changes)

    # A least sell rate outranks the control and the limit on changes. The busiest cells give way first.
    for cell in np.argsort(-choice.requests):
        if floors[cell] > varied[cell]:
            if not choice.needs_lowering(floors):
                break
            floors[cell] = varied[cell]
    return guess, floors


def _update_guess(choice: CellProblem, old: Floats, guess: Floats | None, pace: Pace) -> Floats | None:
    """Return the guess after one step towards the best floors, or None if there is no reason yet to leave the old."""
    start = old if guess is None else guess
    target = choice.best(choice.nearby_candidates, start)
    gain, margin = choice.gain(target, start)
    should_move = guess is not None or gain > margin or choice.needs_lowering(start)
    if not should_move:
        return None

    moved = np.where(start > 0, np.clip(target, pace.fall * start, pace.rise * start), target)
    return np.where(choice.allowed(moved) > 0, moved, 0.0)


def _draw_controls(earnings: Floats, share: float, rng: np.random.Generator) -> Mask:
    """Mark about this share of the cells, to run on their old floors.

    A very large cell is drawn less often. A day on the old floor teaches little more there, and costs far more.
    """
    large = _LARGE_CELL * earnings.mean()
    return rng.random(len(earnings)) * np.maximum(earnings, large) < share * large


def _keep_best_changes(choice: CellProblem, floors: Floats, live: Floats, count: int) -> Floats:
    """Keep the ``count`` changes that may gain most, and all that bring a floor into its range."""
    errors = choice.requests * choice.forecast.standard_error(floors[:, None], live[:, None])[:, 0] / PER_MILLE
    upper_bound = choice.earnings(floors) - choice.earnings(live) + _CHANGE_OPTIMISM * errors
    is_promising = _rank_from_largest(np.where(floors != live, upper_bound, -np.inf)) < count

    lowest, highest = choice.bounds
    is_out_of_range = (live < lowest) | (live > highest)
    return np.where(is_promising | is_out_of_range, floors, live)
