from itertools import product

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.auction.losses import second_price_revenue
from floorwise.core.columns import Table
from floorwise.learn.arrays import from_arrays
from floorwise.learn.rules.prices import PriceGrid
from floorwise.policy.rules import RulesModel, RuleTable

LEVELS = {"site": ["a", "b", "c", "d"], "size": ["s", "l"], "noise": ["p", "q", "r"]}
EVERYWHERE = pd.DataFrame(product(*([*each, "unseen"] for each in LEVELS.values())), columns=list(LEVELS))


def market(count=12_000, seed=0):
    """One bidder, who bids from 1 to 1.5 times a level: 1, or 4 on site a, or 9 for large slots on site b."""
    rng = np.random.default_rng(seed)
    x = pd.DataFrame({name: rng.choice(levels, count) for name, levels in LEVELS.items()})
    level = np.where(x.site == "a", 4.0, np.where((x.site == "b") & (x["size"] == "l"), 9.0, 1.0))
    return x, np.column_stack([level * rng.uniform(1, 1.5, count), np.zeros(count)]), level


def test_curves_equal_direct_sums():
    rng = np.random.default_rng(0)
    auctions = from_arrays(Table(300), np.sort(rng.integers(0, 9, (300, 2)))[:, ::-1], rng.random(300), None, None, 0)
    group, prices = rng.integers(0, 4, 300), np.arange(10.0)
    gains = [
        auctions.weight * (second_price_revenue(price, auctions.top, auctions.second) - auctions.second)
        for price in prices
    ]
    naive = np.transpose([np.bincount(group, each) for each in gains])
    assert PriceGrid(prices, np.array([3.0]), 0.0).gains(auctions, group, 4) == pytest.approx(naive, abs=1e-4)


def test_finds_the_fields_and_the_few_rules_that_matter():
    x, bids, level = market()
    model = fw.RuleReserve().fit(x, bids)
    assert sorted(model.fields_) == ["site", "size"]
    assert model.predict(x) == pytest.approx(level, rel=0.08)
    assert len(fw.RuleReserve(max_rules=2).fit(x, bids).policy_.model.main.keys) == 2


@pytest.mark.parametrize("columns", [["site", "size"], ["size", "site"]])
def test_chosen_fields_keep_the_order_of_the_logs_columns(columns):
    x, bids, _ = market(4000)
    assert fw.RuleReserve().fit(x[columns], bids).fields_ == columns


def test_noise_and_thin_segments_get_no_rule():
    x, bids, level = market()
    bids /= level[:, None]
    x.loc[:2, "site"], bids[:3, 0] = "thin", 30
    assert fw.RuleReserve(fields=list(LEVELS)).fit(x, bids).policy_.model.main.names == ["*|*|*", "(default)"]


def test_values_that_no_key_can_hold_fall_to_the_wildcard():
    x, bids, _ = market()
    x["site"] = x.site.replace({"a": "a|b", "b": "*", "c": "D"})
    assert {key[0] for key in fw.RuleReserve(fields=["site"]).fit(x, bids).policy_.model.main.keys} <= {"d", "*"}


def test_prices_keep_to_the_step_the_ladder_and_the_limits():
    x, bids, _ = market()

    def floors(**arguments):
        return set(fw.RuleReserve(fields=["site", "size"], **arguments).fit(x, bids).predict(EVERYWHERE))

    assert floors(price_step=0.5) == {1, 4, 9}
    assert floors(price_ladder=[0.9, 3.9, 6.1, 20]) == {0.9, 3.9, 6.1}
    assert floors(price_step=0.4, min_floor=1.1, max_floor=5.3) == {1.2, 4, 5.2}
    assert fw.RuleReserve(unsold_value=2).fit(x, bids).predict(EVERYWHERE).min() >= 1.45
    bids[:, 0] *= np.random.default_rng(1).random(len(bids))
    assert 0.9 <= np.mean(fw.RuleReserve(min_sell_rate=0.9).fit(x, bids).predict(x) <= bids[:, 0]) < 0.92


@pytest.mark.parametrize("seed", range(6))
def test_max_change_holds_in_every_context_seen_or_not(seed):
    rng, (x, bids, _) = np.random.default_rng(seed), market(5000)
    keys = {(rng.choice([*"ab*", "unseen"]), rng.choice([*"sl*"])) for _ in range(6)} | {("*", "*")}
    table = RuleTable(fields=["site", "size"], keys=sorted(keys), floors=rng.uniform(0.3, 6, len(keys)).round(2))
    current = fw.Policy(method="rules", model=RulesModel(tables=[table]))
    model = fw.RuleReserve(fields=list(LEVELS), current=current, max_change=0.2).fit(x, bids)
    assert np.abs(model.predict(EVERYWHERE) / current.predict(EVERYWHERE) - 1).max() <= 0.2 + 1e-9
    assert model.score(x, bids) > second_price_revenue(current.predict(x), *bids.T).mean()
