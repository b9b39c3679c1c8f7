"""The rule search's compiled loops, against a table that is matched and added up a cell at a time."""

import numpy as np
import pytest

from floorwise.core.columns import Categories
from floorwise.learn.rules.cells import FEWEST_AUCTIONS, Candidates, Cells
from floorwise.learn.rules.search import Search
from floorwise.policy.rules import precedence

PRICES = 6


def random_search(seed):
    rng = np.random.default_rng(seed)
    columns = {name: Categories.from_codes(rng.integers(-1, 3, 60), "xyz") for name in "abc"}
    cells = Cells.over(columns, 60)
    count = rng.integers(1, 5, len(cells)).astype(float)
    candidates = Candidates.over(cells, count)
    curves = rng.normal(size=(len(cells), PRICES)).astype(np.float32)
    allowed = np.column_stack([rng.random(len(cells)) < 0.05, PRICES - 1 - (rng.random(len(cells)) < 0.05)])
    price = np.where(rng.random(len(candidates)) < 0.2, 2, -1).astype(np.int32)
    price[-1] = 2
    return Search(candidates, curves, count, allowed.astype(np.int32), np.zeros(PRICES), price)


def winners(search, rules):
    """Return each cell's rule by Prebid's precedence, from the rules' keys alone."""
    table = search.candidates.cells.table
    columns = [[[*column.levels, None][code] for code in column.codes] for column in table.columns.values()]
    keys = {rule: search.candidates.key(rule) for rule in rules}
    ranked = sorted(keys, key=lambda rule: precedence([part == "*" for part in keys[rule]]))
    return np.array(
        [
            next(rule for rule in ranked if all(part in ("*", own) for part, own in zip(keys[rule], cell, strict=True)))
            for cell in zip(*columns, strict=True)
        ]
    )


def best_price(search, cells):
    allowed = range(search.allowed[cells, 0].max(initial=0), search.allowed[cells, 1].min(initial=PRICES - 1) + 1)
    return max(allowed, key=lambda price: search.curves[cells, price].sum(dtype=float))


@pytest.mark.parametrize("seed", range(8))
def test_each_cell_gets_its_strongest_rule_at_that_rules_best_price(seed):
    search = random_search(seed)
    won = winners(search, search.rules)
    assert search.winner.tolist() == won.tolist()
    assert search.price[search.rules].tolist() == [best_price(search, won == rule) for rule in search.rules]


@pytest.mark.parametrize("seed", range(8))
def test_a_rule_is_worth_what_dropping_it_loses(seed):
    search = random_search(seed)
    cells = np.arange(len(search.curves))
    worth, count = search.worth()
    for at, rule in enumerate(search.rules[:-1]):
        own = search.winner == rule
        without = search.price[winners(search, search.rules[search.rules != rule])]
        is_allowed = ((search.allowed[:, 0] <= without) & (without <= search.allowed[:, 1]))[own].all()
        loss = search.total() - search.curves[cells, without].sum(dtype=float)
        assert worth[at] == pytest.approx(loss if is_allowed else np.inf, abs=1e-4)
        assert count[at] == search.count[own].sum()
    assert worth[-1] == np.inf


@pytest.mark.parametrize("seed", range(8))
def test_the_rule_that_is_added_gains_most(seed):
    search = random_search(seed)
    before = search.rules.tolist()
    today = search.curves[np.arange(len(search.curves)), search.price[search.winner]]
    gains = {}
    for rule in set(range(len(search.price))) - set(before):
        own = winners(search, [*before, rule]) == rule
        if search.count[own].sum() >= FEWEST_AUCTIONS:
            gains[rule] = search.curves[own, best_price(search, own)].sum(dtype=float) - today[own].sum(dtype=float)
    search.grow(len(before) + 1)
    (added,) = set(search.rules.tolist()) - set(before)
    assert gains[added] == pytest.approx(max(gains.values()), abs=1e-4)
