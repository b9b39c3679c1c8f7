"""The search for the best few rules under Prebid's precedence: add the best, reprice, drop the weakest, and again.

Candidates are numbered in order of precedence, so a cell's rule is the lowest-numbered one in use that covers it.
"""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.compiled import kernel
from floorwise.learn.rules.cells import FEWEST, Candidates

_ROUNDS = 4
_SPARE = 0.3  # the share by which a table outgrows its budget before it is cut back
_DOUBT = 1.5  # a rule must gain what this many sales at its price are worth


@dataclass
class Search:
    """A table in the making.

    Attributes
    ----------
    curves : array of shape (cells, prices)
    count : array of shape (cells,)
        The auctions with a bid.
    allowed : array of shape (cells, 2)
        The first and last price that each cell may have.
    stake : array of shape (prices,)
        What one sale at each price is worth.
    price : array of shape (candidates,)
        Each rule's price, or -1 if it is not in use.
    """

    candidates: Candidates
    curves: Singles
    count: Floats
    allowed: Codes
    stake: Floats
    price: Codes

    def __post_init__(self) -> None:
        self.banned = np.zeros(len(self.price), np.bool_)
        self.reprice()

    @property
    def rules(self) -> Ints:
        """The candidates in use."""
        return np.flatnonzero(self.price >= 0)

    def reprice(self) -> None:
        """Give each rule the best price for the cells that it wins."""
        self.winner = _winners(self.candidates.covering, self.price)
        _reprice(self.rules, self.candidates.members, self.candidates.starts, *self._state())

    def _state(self) -> tuple[Codes, Codes, Singles, Floats, Codes]:
        return self.winner, self.price, self.curves, self.count, self.allowed

    def total(self, curves: Singles) -> float:
        """Return what the table earns on these curves."""
        return float(curves[np.arange(len(curves)), self.price[self.winner]].sum(dtype=np.float64))

    def worth(self, curves: Singles, count: Floats) -> tuple[Floats, Floats]:
        """Return what each rule in use earns on these curves over those beneath it, and the auctions that it wins."""
        worth = _worth(self.candidates.covering, self.winner, self.price, curves, count, self.allowed)
        return worth[self.rules, 0], worth[self.rules, 1]

    def grow(self, budget: int) -> None:
        """Add rules, in batches that are small beside the table, until the budget or the gains run out."""
        batch = max(budget // 40, 1) if len(self.curves) > 3000 else 1
        members = self.candidates.members
        starts = self.candidates.starts
        while (room := budget - len(self.rules)) > 0:
            if not _add_best(min(batch, room), self.banned, _DOUBT * self.stake, members, starts, *self._state()):
                return
            self.reprice()

    def shrink(self, budget: int) -> None:
        """Drop the weakest rules until the rest fit the budget, each gains, and none is thin."""
        while True:
            rules = self.rules
            worth, count = self.worth(self.curves, self.count)
            worth = np.where(
                (count < FEWEST) & np.isfinite(worth), -np.inf, worth - _DOUBT / 2 * self.stake[self.price[rules]]
            )
            excess = min(max(len(rules) - budget, int((worth <= 0).sum())), int((worth < np.inf).sum()))
            if excess <= 0:
                return
            self.drop(rules[np.argsort(worth, kind="stable")[: max(excess // 8, 1)]])

    def drop(self, rules: Ints) -> None:
        """Take rules out."""
        self.price[rules] = -1
        self.reprice()

    def run(self, budget: int, held_out: Singles, held_count: Floats, rounds: int = _ROUNDS) -> None:
        """Find somewhat more rules than the budget, each of which earns on the held-out curves."""
        wide = round(budget * (1 + _SPARE))
        for turn in range(rounds):
            self.grow(round(wide * (1 + _SPARE)) if turn else wide)
            self.shrink(wide)
            if turn:
                failed = self.rules[self.worth(held_out, held_count)[0] <= 0]
                self.banned[failed] = True
                self.drop(failed)
        while len(failed := self.rules[self.worth(held_out, held_count)[0] <= 0]):
            self.drop(failed)


@kernel
def _winners(covering: Codes, price: Codes) -> Codes:
    winner = np.empty(len(covering), np.int32)
    for cell in range(len(covering)):
        for rule in covering[cell]:
            if rule >= 0 and price[rule] >= 0:
                winner[cell] = rule
                break
    return winner


@kernel
def _best_price(
    rule: int, cells: Codes, winner: Codes, price: Codes, curves: Singles, count: Floats, allowed: Codes, sums: Floats
) -> tuple[int, float, float]:
    """Return a rule's best price (-1 if none is allowed), its gain over today, and the auctions that it would win."""
    sums[:] = 0.0
    today = 0.0
    won = 0.0
    first = 0
    last = len(sums) - 1
    for cell in cells:
        if winner[cell] >= rule:
            row = curves[cell]
            for k in range(len(sums)):
                sums[k] += row[k]
            today += row[price[winner[cell]]]
            won += count[cell]
            first = max(first, allowed[cell, 0])
            last = min(last, allowed[cell, 1])
    if first > last:
        return -1, -np.inf, won
    best = first + int(np.argmax(sums[first : last + 1]))
    return best, sums[best] - today, won


@kernel
def _reprice(
    rules: Ints,
    members: Codes,
    starts: Ints,
    winner: Codes,
    price: Codes,
    curves: Singles,
    count: Floats,
    allowed: Codes,
) -> None:
    sums = np.empty(curves.shape[1])
    for rule in rules:
        cells = members[starts[rule] : starts[rule + 1]]
        best, _, _ = _best_price(rule, cells, winner, price, curves, count, allowed, sums)
        if best >= 0:
            price[rule] = best


@kernel
def _add_best(
    most: int,
    banned: np.ndarray,
    uncertainty: Floats,
    members: Codes,
    starts: Ints,
    winner: Codes,
    price: Codes,
    curves: Singles,
    count: Floats,
    allowed: Codes,
) -> int:
    """Add the best candidates, passing over any whose gain those before it have mostly taken. Return how many."""
    sums = np.empty(curves.shape[1])
    gains = np.zeros(len(price))
    for rule in range(len(price)):
        if price[rule] < 0 and not banned[rule]:
            cells = members[starts[rule] : starts[rule + 1]]
            best, gain, won = _best_price(rule, cells, winner, price, curves, count, allowed, sums)
            gains[rule] = gain - uncertainty[best] if won >= FEWEST else 0.0
    added = 0
    for rule in np.argsort(-gains, kind="mergesort")[: 3 * most]:
        if added == most or gains[rule] <= 0:
            break
        cells = members[starts[rule] : starts[rule + 1]]
        best, gain, won = _best_price(rule, cells, winner, price, curves, count, allowed, sums)
        if won >= FEWEST and gain - uncertainty[best] >= 0.8 * gains[rule]:
            price[rule] = best
            added = added + 1
            for cell in cells:
                winner[cell] = min(winner[cell], rule)
    return added


@kernel
def _worth(covering: Codes, winner: Codes, price: Codes, curves: Singles, count: Floats, allowed: Codes) -> Floats:
    """A rule that cannot go, being the catch-all or above a price that is not allowed, is worth infinity."""
    totals = np.zeros((len(price), 2))
    for cell in range(len(covering)):
        rule = winner[cell]
        beneath = -1
        for other in covering[cell]:
            if other > rule and price[other] >= 0:
                beneath = price[other]
                break
        if allowed[cell, 0] <= beneath <= allowed[cell, 1]:
            totals[rule, 0] += curves[cell, price[rule]] - curves[cell, beneath]
        else:
            totals[rule, 0] = np.inf
        totals[rule, 1] += count[cell]
    totals[-1, 0] = np.inf
    return totals
