"""Varying floors at random around the best guess, so that later days teach more."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.totals.choice import CHANGE_OPTIMISM, PEAK_DRAWS, PEAK_GRID, CellProblem

# Varying the floors. A width is the logarithm of a floor over the guess.
_MIN_WIDTH, _MAX_WIDTH = 0.07, 0.25
_WIDTH_PER_SD = 1.2  # of the best floor's logarithm, over draws from the posterior
_PEAK_GRID_STEP = 0.05
_OPTIMISM = 1.0  # standard errors that are added to the gain of a cell's first floor
_SHRINKAGES = 0.85 ** np.arange(30)  # of the widths, tried in turn until the risk is small enough
_REFUSAL_PESSIMISM = 2.0  # times the sales that a first floor is expected to refuse
_PAIRING_NOISE = 0.3  # in the logarithm of a cell's size, so that the pairs differ from day to day
_LARGE_CELL = 2  # times the mean cell's earnings


def vary_around(choice: CellProblem, guess: Floats, max_loss: float, rng: np.random.Generator) -> Floats:
    """Return floors that lie above the guess in a random half of the cells, and below it in the others.

    A cell with no floor tries the one that might earn most. Together they risk at most the share ``max_loss``.
    """
    earnings = choice.earnings(guess)
    is_up = _randomise_in_pairs(earnings, rng)
    widths = np.where(is_up, 1, -1) * _widths(choice, guess)
    first_floors = choice.best(choice.nearby_candidates, guess, caution=-_OPTIMISM)

    turn = rng.random(len(guess)) if choice.history.is_optimized else np.zeros(len(guess))
    for shrinkage in _SHRINKAGES:
        # Even a low floor turns the vendor's own off. So there, less is risked by trying fewer cells.
        first_sizes = is_up & (turn < shrinkage) if choice.history.is_optimized else shrinkage * is_up
        floors = np.where(guess > 0, guess * np.exp(shrinkage * widths), first_sizes * first_floors)
        if _worst_loss(choice, choice.allowed(floors), choice.allowed(guess)) <= max_loss * choice.total(guess):
            break
    return choice.allowed(choice.lower_to_sell_rate(floors))


def _worst_loss(choice: CellProblem, floors: Floats, guess: Floats) -> float:
    """Return what the floors may lose in a day against the guess, at the bad end of the interval.

    Where there was no floor, one can lose no more than the sales that it refuses, however little is known of its gain.
    """
    gain, margin = choice.gain(floors, guess)
    is_first = (guess == 0) & (floors > 0)
    if choice.history.is_optimized or not is_first.any():
        return margin - gain
    others_gain, others_margin = choice.gain(np.where(is_first, 0.0, floors), guess)
    refused = _REFUSAL_PESSIMISM * choice.refused_money(floors)[is_first].sum()
    return min(margin - gain, others_margin - others_gain + refused)


def _widths(choice: CellProblem, guess: Floats) -> Floats:
    """Return how far to vary each floor: about as far as its best value is uncertain."""
    forecast = choice.forecast
    nearby = guess[:, None] * np.exp(PEAK_GRID)
    peaks = [forecast.payoff(nearby, forecast.amount_draws[:, :, draw]).argmax(axis=1) for draw in range(PEAK_DRAWS)]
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
    floors = choice.worthwhile(floors, live)
    if pace.max_changes is not None:
        # A control shows a loss, but nothing else shows what the vendor's own floors earn today.
        is_needed = is_control & choice.history.is_optimized
        floors = _keep_best_changes(choice, floors, live, pace.max_changes, is_needed)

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


def _keep_best_changes(choice: CellProblem, floors: Floats, live: Floats, count: int, is_needed: Mask) -> Floats:
    """Keep the ``count`` changes that may gain most, and all that bring a floor into its range.

    The best of those that are marked as needed is among them.
    """
    upper_bound = choice.cell_gains(floors, live) + CHANGE_OPTIMISM * choice.cell_errors(floors, live)
    needed = np.flatnonzero(is_needed & (floors != live))
    if len(needed) and count > 1:
        upper_bound[needed[upper_bound[needed].argmax()]] = np.inf
    is_promising = _rank_from_largest(np.where(floors != live, upper_bound, -np.inf)) < count
    return np.where(is_promising | choice.is_out_of_range(live), floors, live)
