"""The search for the best few rules under Prebid's precedence: add the best, reprice, and at last drop the weakest.

Candidates are numbered in order of precedence, so a cell's rule is the lowest-numbered one in use that covers it. A
price is an index into the grid's prices throughout.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Codes, Floats, Ints, Singles
from floorwise.core.compiled import kernel
from floorwise.learn.rules.cells import FEWEST_AUCTIONS, Candidates
from floorwise.policy.rules import RuleTable

#: The price of a candidate that is not in the table.
UNUSED = -1

_OVERSHOOT = 2  # times its budget, to which a table grows before it is cut back. A second round earns nothing
# A rule must gain what this many sales at its price are worth to be added, and half of that to stay.
_SALES_TO_ENTER = 0.03
_SALES_TO_STAY = 0.015
#: With room to spare, the weakest rules go if together they add less than this share of what the search gained.
_NEGLIGIBLE_SHARE = 0.005

# With many cells or a large budget, rules are added and dropped several at a time, since each pass reads every cell.
_MANY_CELLS = 3000
_MANY_RULES = 200
_BATCHES_TO_GROW = 25  # over the whole budget
_BATCHES_TO_SHRINK = 8  # each drop takes this part of the excess
_TRIES_PER_PLACE = 3  # candidates that are looked at again for each place in a batch
_LEAST_GAIN_LEFT = 0.8  # of a candidate's gain, which the earlier rules of its batch must have left it


class _State(NamedTuple):
    """The arrays that the kernels need of a ``Search`` and its ``Candidates``."""

    members: Codes
    starts: Ints
    winner: Codes
    price: Codes
    curves: Singles
    bid_count: Floats
    allowed: Codes


@dataclass
class Search:
    """A table in the making.

    Attributes
    ----------
    curves : array of shape (cells, prices)
        Each cell's gain at each price.
    count : array of shape (cells,)
        The auctions with a bid.
    allowed : array of shape (cells, 2)
        The first and last price that each cell may have.
    sale_worth : array of shape (prices,)
        What one sale at each price is worth.
    price : array of shape (candidates,)
        Each rule's price, or ``UNUSED``.
    winner : array of shape (cells,)
        The rule that sets each cell's floor.
    """

    candidates: Candidates
    curves: Singles
    count: Floats
    allowed: Codes
    sale_worth: Floats
    price: Codes

    def __post_init__(self) -> None:
        self.reprice()
        self._first_total = self.total()

    @property
    def rules(self) -> Ints:
        """The candidates in use."""
        return np.flatnonzero(self.price != UNUSED)

    def run(self, budget: int) -> bool:
        """Find the best rules that fit the budget. Return whether more would earn more."""
        self.grow(_OVERSHOOT * budget)
        is_full = len(self.rules) > budget
        self.shrink(budget)
        if not is_full:
            self._drop_negligible()
        return is_full

    def _drop_negligible(self) -> None:
        worth, _ = self.worth()
        negligible = _NEGLIGIBLE_SHARE * (self.total() - self._first_total)
        self.shrink(int((np.cumsum(np.sort(worth)) > negligible).sum()))

    def grow(self, budget: int) -> None:
        """Add rules, in batches that are small beside the table, until the budget or the gains run out."""
        batch = max(budget // _BATCHES_TO_GROW, 1) if len(self.curves) > _MANY_CELLS or budget > _MANY_RULES else 1
        hurdle = _SALES_TO_ENTER * self.sale_worth
        while len(self.rules) < budget:
            room = budget - len(self.rules)
            added = _add_best(self._state(), min(batch, room), hurdle)
            if not added:
                return
            self.reprice()

    def shrink(self, budget: int) -> None:
        """Drop the weakest rules until the rest fit the budget, each gains, and none wins too few auctions."""
        while True:
            rules = self.rules
            worth, count = self.worth()
            can_go = worth < np.inf
            net_worth = worth - _SALES_TO_STAY * self.sale_worth[self.price[rules]]
            net_worth[can_go & (count < FEWEST_AUCTIONS)] = -np.inf

            should_go = max(len(rules) - budget, int((net_worth <= 0).sum()))
            excess = min(should_go, int(can_go.sum()))
            if excess <= 0:
                return
            weakest_first = rules[np.argsort(net_worth, kind="stable")]
            self.drop(weakest_first[: max(excess // _BATCHES_TO_SHRINK, 1)])

    def drop(self, rules: Ints) -> None:
        """Take rules out."""
        self.price[rules] = UNUSED
        self.reprice()

    def reprice(self) -> None:
        """Give each rule the best price for the cells that it wins."""
        self.winner = _winners(self.candidates.covering, self.price)
        _reprice(self._state(), self.rules)

    def total(self) -> float:
        """Return what the table gains over no floor."""
        return float(self.curves[np.arange(len(self.curves)), self.price[self.winner]].sum(dtype=np.float64))

    def worth(self) -> tuple[Floats, Floats]:
        """Return what each rule in use earns over those beneath it, and the auctions that it wins.

        A rule that cannot go is worth infinity. That is the catch-all, and any rule over a price that is not allowed.
        """
        worth, won = _worth(self._state(), self.candidates.covering)
        return worth[self.rules], won[self.rules]

    def table(self, prices: Floats) -> RuleTable:
        """Return the rules at these prices, the most valuable first."""
        worth, _ = self.worth()
        rules = self.rules[np.argsort(-worth, kind="stable")].tolist()
        keys = [self.candidates.key(rule) for rule in rules]
        fields = list(self.candidates.cells.table.columns)
        return RuleTable(fields=fields, keys=keys, floors=prices[self.price[rules]].tolist())

    def _state(self) -> _State:
        candidates = self.candidates
        return _State(
            candidates.members, candidates.starts, self.winner, self.price, self.curves, self.count, self.allowed
        )


@kernel
def _winners(covering: Codes, price: Codes) -> Codes:
    winner = np.empty(len(covering), np.int32)
    for cell in range(len(covering)):
        for rule in covering[cell]:
            if rule >= 0 and price[rule] != UNUSED:
                winner[cell] = rule
                break
    return winner


@kernel
def _best_price(state: _State, rule: int, sums: Floats) -> tuple[int, float, float]:
    """Return a rule's best price, its gain over the table as it stands, and the auctions that it would win.

    The price is ``UNUSED`` if none is allowed in all of its cells. ``sums`` is scratch space, one entry for each price.
    """
    members, starts, winner, price, curves, bid_count, allowed = state
    sums[:] = 0.0
    earned_now = 0.0
    won = 0.0
    first = 0
    last = len(sums) - 1
    for cell in members[starts[rule] : starts[rule + 1]]:
        if winner[cell] >= rule:  # no stronger rule holds the cell
            row = curves[cell]
            for k in range(len(sums)):
                sums[k] += row[k]
            earned_now += row[price[winner[cell]]]
            won += bid_count[cell]
            first = max(first, allowed[cell, 0])
            last = min(last, allowed[cell, 1])

    if first > last:
        return UNUSED, -np.inf, won
    best = first + int(np.argmax(sums[first : last + 1]))
    return best, sums[best] - earned_now, won


@kernel
def _reprice(state: _State, rules: Ints) -> None:
    sums = np.empty(state.curves.shape[1])
    for rule in rules:
        best, _, _ = _best_price(state, rule, sums)
        if best != UNUSED:
            state.price[rule] = best


@kernel
def _add_best(state: _State, most: int, hurdle: Floats) -> int:
    """Add the candidates that gain most over the ``hurdle`` at their price, and return how many were added."""
    members, starts, winner, price, curves, _, _ = state
    sums = np.empty(curves.shape[1])
    net_gains = np.zeros(len(price))
    for rule in range(len(price)):
        if price[rule] == UNUSED:
            best, gain, won = _best_price(state, rule, sums)
            if won >= FEWEST_AUCTIONS:
                net_gains[rule] = gain - hurdle[best]

    added = 0
    for rule in np.argsort(-net_gains, kind="mergesort")[: _TRIES_PER_PLACE * most]:
        if added == most or net_gains[rule] <= 0:
            break
        # The rules that were added before this one may have taken most of its gain.
        best, gain, won = _best_price(state, rule, sums)
        if won >= FEWEST_AUCTIONS and gain - hurdle[best] >= _LEAST_GAIN_LEFT * net_gains[rule]:
            price[rule] = best
            added += 1
            for cell in members[starts[rule] : starts[rule + 1]]:
                winner[cell] = min(winner[cell], rule)
    return added


@kernel
def _worth(state: _State, covering: Codes) -> tuple[Floats, Floats]:
    """Return what ``Search.worth`` does, for every candidate."""
    _, _, winner, price, curves, bid_count, allowed = state
    worth = np.zeros(len(price))
    won = np.zeros(len(price))
    for cell in range(len(covering)):
        rule = winner[cell]
        price_beneath = UNUSED
        for other in covering[cell]:
            if other > rule and price[other] != UNUSED:
                price_beneath = price[other]
                break

        if allowed[cell, 0] <= price_beneath <= allowed[cell, 1]:
            worth[rule] += curves[cell, price[rule]] - curves[cell, price_beneath]
        else:
            worth[rule] = np.inf
        won[rule] += bid_count[cell]
    worth[-1] = np.inf
    return worth, won
