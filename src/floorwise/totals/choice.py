"""Floors from a report: the best guess for each cell, and how to vary it so that later days teach more."""

from __future__ import annotations

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.errors import InputError
from floorwise.core.prices import PRICE_STEP, PriceMenu
from floorwise.policy.seller import Seller
from floorwise.totals.history import History
from floorwise.totals.response import Outlook

_PLACES = np.linspace(-3, 1.2, 141)  # logarithms of a floor over the one that halves the fill
_CAUTION = 0.3  # standard errors that are taken off a floor's gain
_REACH = 2.0  # times the highest floor that a cell has had
_FIRST_REACH = 0.5  # times its price for an impression, if it has had none
_NARROWEST, _WIDEST = 0.07, 0.25  # in logs
_DRAWS = 12
_TERMS = ("unsold_value", "min_sell_rate", "sell_rate_by", "min_floor", "max_floor", "min_floors", "max_floors")


@dataclass(frozen=True)
class Choice:
    """All that goes into choosing a floor for each cell."""

    history: History
    outlook: Outlook
    seller: Seller
    menu: PriceMenu

    def __post_init__(self) -> None:
        for name in self.seller.options.keys() - _TERMS:
            raise InputError("bad-option", f"--{name.replace('_', '-')} does not apply to a report. Leave it out.")
        if self.history.fill is None and (self.seller.limits.min_sell_rate or self.outlook.unsold):
            raise InputError(
                "missing-column", "A sell rate or an unsold value needs the fill. Name its column with --impressions."
            )

    @cached_property
    def requests(self) -> Floats:
        """Each cell's requests in a day, as a column."""
        return self.history.daily_requests[:, None]

    @cached_property
    def bounds(self) -> tuple[Floats, Floats]:
        """Each cell's lowest and highest allowed floor."""
        cells = self.history.cells
        most = self.seller.contracts.clip(np.full(len(cells), min(self.seller.limits.highest, 1e12)), cells)
        least = np.maximum(self.seller.least(cells), np.minimum(self.outlook.unsold, most))
        return least, np.maximum(least, most)

    def allowed(self, floors: Floats, low: Floats | float = 0.0, high: Floats | float = np.inf) -> Floats:
        """Return the nearest prices on the menu: within the limits, and if they allow, from ``low`` to ``high``."""
        least, most = (np.clip(end, *self.bounds) for end in (low, high))
        is_fixed = (least == most) & (self.bounds[0] < self.bounds[1]) & (self.menu == PriceMenu())
        return np.where(is_fixed, least, np.minimum(self._on_menu(floors, least, most), self._highest_on_menu))

    @cached_property
    def _highest_on_menu(self) -> Floats:
        return self._on_menu(self.bounds[1], *self.bounds)

    def _on_menu(self, floors: Floats, least: Floats, most: Floats) -> Floats:
        floors = np.clip(floors, least, most)
        if self.menu.ladder:
            rungs = np.array([0.0, *sorted(self.menu.ladder)])
            at = np.abs(floors[:, None] - rungs).argmin(axis=1)
            at = np.maximum(np.minimum(at, np.searchsorted(rungs, most, "right") - 1), np.searchsorted(rungs, least))
            return np.maximum(rungs.take(at, mode="clip"), least)
        is_dear = np.average(self.outlook.fill.price, weights=self.requests[:, 0]) > np.log(0.3)
        step = self.menu.step or (0.01 if is_dear else PRICE_STEP)
        steps = np.minimum(np.round(floors / step), np.floor(most / step + 1e-9))
        return np.round(step * np.maximum(steps, np.ceil(least / step - 1e-9)), 10) + 0.0  # never -0

    def money(self, floors: Floats) -> Floats:
        """Return what each cell earns in a day."""
        return (self.requests * self.outlook.payoff(floors[:, None]))[:, 0] / 1000

    def gain(self, floors: Floats, base: Floats) -> tuple[float, float]:
        """Return what all cells earn in a day over ``base``, and half its 95% interval."""
        gain, half = self.outlook.gain(floors[:, None], base[:, None], self.requests)
        return float(gain[0]), float(half[0])

    def candidates(self, low: Floats, high: Floats) -> Floats:
        """Return a row of floors for each cell, from ``low`` to ``high`` as far as the limits allow."""
        fill = self.outlook.fill
        prices = np.exp(self.outlook.level + fill.midpoint[:, None] + _PLACES)
        prices = np.clip(np.column_stack([0 * low, prices]), low[:, None], high[:, None])
        return np.clip(prices, *(bound[:, None] for bound in self.bounds))

    def best(self, candidates: Floats, base: Floats, caution: float = _CAUTION) -> Floats:
        """Return each cell's best candidate, given how sure its gain over ``base`` is, within any least sell rate."""
        worth = self.outlook.payoff(candidates) - caution * self.outlook.doubt(candidates, base[:, None])
        sold = self.outlook.sold(candidates)

        def chosen(price_of_a_sale: Floats) -> Floats:
            at = (worth + price_of_a_sale[self._groups, None] * sold).argmax(axis=1)
            return candidates[np.arange(len(at)), at]

        low = np.zeros(self._groups.max() + 1)
        high = np.where(self._should_sell_more(chosen(low)), 10 * candidates.max(), 0.0)
        for _ in range(30 if high.any() else 0):
            middle = (low + high) / 2
            is_short = self._sell_too_little(chosen(middle))
            low, high = np.where(is_short, middle, low), np.where(is_short, high, middle)
        return chosen(high)

    @cached_property
    def _groups(self) -> Ints:
        column = self.seller.limits.sell_rate_by
        codes = self.history.cells.categories(column).codes + 1 if column else np.zeros(len(self.history))
        return codes.astype(np.int64)

    def _sell_too_little(self, floors: Floats, slack: float = 0.0) -> Mask:
        """Mark each group of cells that misses the least sell rate."""
        spare = self.requests * (self.outlook.sold(floors[:, None]) - (self.seller.limits.min_sell_rate or 0.0) + slack)
        return np.bincount(self._groups, spare[:, 0]) < 0

    def _should_sell_more(self, floors: Floats) -> Mask:
        """Mark those of them that lower floors could bring up to it. In the others, lowering would only lose money."""
        return self._sell_too_little(floors) & ~self._sell_too_little(self.bounds[0])

    def needs_lowering(self, floors: Floats) -> bool:
        """Return whether lower floors would reach a sell rate that these miss."""
        return bool(self._should_sell_more(floors).any())

    def misses_sell_rate(self, floors: Floats) -> bool:
        """Return whether these floors clearly sell less than the seller asks."""
        return bool(self._sell_too_little(floors, slack=0.005).any())

    @cached_property
    def within_reach(self) -> Floats:
        """The candidates that are not far above any floor that has run."""
        highest = np.maximum(_REACH * self.history.tried[1], _FIRST_REACH * np.exp(self.outlook.fill.price))
        return self.candidates(np.zeros(len(highest)), highest)

    def varied(self, guess: Floats, max_loss: float, rng: np.random.Generator) -> Floats:
        """Return floors that lie above the guess in a random half of the cells, and below it in the others.

        A cell with no floor tries the one that might earn most. Together they risk at most ``max_loss``.
        """
        is_up = _halves(self.money(guess), rng)
        hopeful = self.best(self.within_reach, guess, caution=-1.0)
        width = np.where(is_up, 1, -1) * self._widths(guess)
        for size in 0.85 ** np.arange(30):
            floors = np.where(guess > 0, guess * np.exp(size * width), size * is_up * hopeful)
            gain, half = self.gain(self.allowed(floors), self.allowed(guess))
            if half - gain <= max_loss * self.money(guess).sum():
                break
        for _ in range(8):  # enough to undo the variation. A larger miss is for the best guess to mend
            is_short = self._should_sell_more(self.allowed(floors))[self._groups]
            if not is_short.any():
                break
            floors = np.where(is_short, 0.97 * floors, floors)
        return self.allowed(floors)

    def _widths(self, guess: Floats) -> Floats:
        """Return how far to vary each floor: about as far as its best value is in doubt."""
        nearby = guess[:, None] * np.exp(np.linspace(-0.6, 0.6, 25))
        peaks = [self.outlook.payoff(nearby, self.outlook.drawn[:, :, at]).argmax(axis=1) for at in range(_DRAWS)]
        low, high = self.history.tried
        return np.where(high > low, np.clip(1.2 * 0.05 * np.std(peaks, axis=0), _NARROWEST, _WIDEST), _WIDEST)


def _halves(sizes: Floats, rng: np.random.Generator) -> Mask:
    """Mark one at random of each two cells of like size, so that a day's prices cannot pass for a floor's effect."""
    rank = np.argsort(np.argsort(-sizes * rng.lognormal(0, 0.3, len(sizes))))
    return rng.integers(2, size=len(sizes))[rank // 2] == rank % 2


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
    """

    rise: float
    fall: float
    max_loss: float
    explore: float
    max_changes: int | None = None


def next_floors(
    choice: Choice, old: Floats, guess: Floats | None, live: Floats, pace: Pace, rng: np.random.Generator
) -> tuple[Floats | None, Floats]:
    """Return the new best guess, and the floors to run.

    ``old`` are the floors from before the loop. There is no guess until other floors have clearly beaten them.
    """
    start = old if guess is None else guess
    target = choice.best(choice.within_reach, start)
    gain, half = choice.gain(target, start)
    if guess is not None or gain > half or choice.needs_lowering(start):
        guess = np.where(start > 0, np.clip(target, pace.fall * start, pace.rise * start), target)
        guess = np.where(choice.allowed(guess) > 0, guess, 0.0)
    floors = varied = choice.varied(old if guess is None else guess, pace.max_loss, rng)
    money = choice.money(floors)
    # A day on the old floor teaches little more in a very large cell than in others, and costs far more.
    is_control = rng.random(len(old)) * np.maximum(money, 2 * money.mean()) < pace.explore * 2 * money.mean()
    floors = np.where(is_control, choice.allowed(old), floors)
    floors = np.where(choice.requests[:, 0] > 0, floors, np.clip(live, *choice.bounds))
    if pace.max_changes is not None:
        floors = _only_the_best_changes(choice, floors, live, pace.max_changes)
    for at in np.argsort(-choice.requests[:, 0]):  # a least sell rate outranks the control and the limit on changes
        if floors[at] > varied[at]:
            if not choice.needs_lowering(floors):
                break
            floors[at] = varied[at]
    return guess, floors


def _only_the_best_changes(choice: Choice, floors: Floats, live: Floats, count: int) -> Floats:
    """Keep the changes that may gain most, and all that bring a floor into its range."""
    doubt = choice.requests[:, 0] * choice.outlook.doubt(floors[:, None], live[:, None])[:, 0] / 1000
    hope = np.where(floors != live, choice.money(floors) - choice.money(live) + 2 * doubt, -np.inf)
    least, most = choice.bounds
    is_changed = (np.argsort(np.argsort(-hope)) < count) | (live < least) | (live > most)
    return np.where(is_changed, floors, live)
