from itertools import pairwise, product

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.auction.losses import second_price_revenue
from floorwise.core.columns import Table
from floorwise.learn.arrays import from_arrays
from floorwise.learn.rules.predicted import read_curves
from floorwise.learn.rules.prices import PriceGrid
from floorwise.policy.forest.model import Curves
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


def many_sites(count, seed=0):
    """Two bidders, at a level that is the product of a site's and a country's. Most pairs are seen a few times."""
    world, rng = np.random.default_rng(0), np.random.default_rng([seed, 1])
    site, country = rng.integers(150, size=count), rng.integers(12, size=count)
    level = world.lognormal(0, 0.5, 150)[site] * world.lognormal(0, 0.5, 12)[country]
    bids = np.sort(level[:, None] * rng.lognormal(0, 0.25, (count, 2)) * (rng.random((count, 2)) < 0.6))[:, ::-1]
    return pd.DataFrame({"site": [f"s{at}" for at in site], "country": [f"c{at}" for at in country]}), bids


def test_a_table_with_room_earns_what_the_forest_does_on_cells_too_thin_to_price_themselves():
    x, bids = many_sites(15_000)
    later, later_bids = many_sites(100_000, seed=1)
    small, large, forest = (
        method.fit(x, bids).score(later, later_bids) - later_bids[:, 1].mean()
        for method in (fw.RuleReserve(), fw.RuleReserve(max_rules=5000), fw.ForestReserve())
    )
    assert large > 0.97 * forest
    assert large > 1.1 * small


def test_a_fit_tells_what_a_smaller_budget_really_earns():
    x, bids = many_sites(15_000)
    log = fw.read_log(x.assign(top=bids[:, 0], second=bids[:, 1]), auction="second-price", top="top", second="second")
    roomy = fw.fit(log, target="csv", fields=["site", "country"])
    small = fw.fit(log, target="csv", fields=["site", "country"], max_rules=100)
    told = {method.method: method.lift for method in roomy.methods}
    assert len(roomy.policy.model.main.keys) > 500
    assert told["100 rules"] == pytest.approx(small.lift)
    assert told["100 rules"] < told["rules"]
    assert max(method.lift for method in small.methods if method.method.endswith(" rules")) > small.lift


def test_a_sell_rate_holds_on_new_auctions_though_rules_are_thin():
    x, bids = many_sites(15_000)
    later, later_bids = many_sites(100_000, seed=1)
    floors = fw.RuleReserve(max_rules=5000, min_sell_rate=0.82).fit(x, bids).predict(later)
    assert 0.815 < np.mean((later_bids[:, 0] >= floors) & (later_bids[:, 0] > 0)) < 0.835


def test_predicted_curves_are_read_between_listed_prices_and_drop_just_past_a_fixed_one():
    rng = np.random.default_rng(0)
    listed = np.column_stack([np.arange(5) * rng.uniform(0.5, 2, (20, 1)), np.full((20, 2), [1.3, 2.9])])
    is_fixed = np.arange(7) >= 5
    gains = rng.normal(size=(20, 7))
    sell_rates = np.exp(-listed)
    values = np.column_stack([gains, sell_rates, np.ones(20)]).astype(np.float32)
    prices = np.linspace(0, 20, 150)
    read_gains, read_rates = read_curves(Curves(np.ones((20, 3)), values), listed, is_fixed, prices)

    for row in range(20):
        points = sorted(zip(listed[row], gains[row], sell_rates[row], is_fixed, strict=True))
        points.append((2 * points[-1][0], -1.0, 0.0, False))
        cliffs = [(point[0] + 1e-9, *after[1:]) for point, after in pairwise(points) if point[3]]
        at, gain, rate, _ = zip(*sorted(points + cliffs), strict=True)
        assert read_gains[row] == pytest.approx(np.interp(prices, at, gain), abs=1e-5)
        assert read_rates[row] == pytest.approx(np.interp(prices, at, rate), abs=1e-5)
