import lightgbm
import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy.ndimage import gaussian_filter1d

import floorwise as fw
from benchmarks.forest import thin_timber
from benchmarks.rough_markets import RoughMarket
from benchmarks.trials import Week, features_of
from floorwise.auction.fixed_prices import fixed_prices
from floorwise.bidders.level.additive import Additive, Part, Term
from floorwise.bidders.level.booster import _convert
from floorwise.core.columns import Table
from floorwise.core.frames import as_table
from floorwise.learn.arrays import from_arrays
from floorwise.learn.forest.grid import CurveGrid
from floorwise.learn.forest.likelihoods import Arrivals
from floorwise.learn.forest.prices import choose_prices
from floorwise.learn.forest.stacking import formula_share
from floorwise.learn.forest.trees import LANES, best_split, grow_tree, shrunk_leaves
from floorwise.learn.peak_search import smoothed
from floorwise.learn.price_peaks import PricePeaks
from floorwise.policy.forest.demand import DemandModel, between_knots
from floorwise.policy.forest.kernels import leaves_of
from floorwise.policy.forest.prices import UNIT, PriceList, bases_of
from floorwise.policy.forest.trees import join_trees
from floorwise.simulate.sample import draw


def random_rows(seed, count=80):
    rng = np.random.default_rng(seed)
    weight = rng.uniform(0.5, 2, (count, 1))
    targets = np.hstack([weight, weight * rng.normal(size=(count, LANES - 1))]).astype(np.float32)
    return rng.integers(0, 9, (count, 3)).astype(np.uint8), targets


@settings(max_examples=40)
@given(st.integers(0, 10**6), st.integers(1, 30))
def test_histogram_split_matches_trying_every_split(seed, min_leaf):
    bins, targets = random_rows(seed)

    def error(left):
        values, weight = targets[:, 1:] / targets[:, :1], targets[:, 0]
        return sum(weight[s] @ ((values[s] - np.average(values[s], 0, weight[s])) ** 2).sum(1) for s in (left, ~left))

    splits = [bins[:, j] <= last for j in range(3) for last in range(9)]
    best = min(error(left) for left in splits if min_leaf <= left.sum() <= 80 - min_leaf)
    column, last = best_split(bins, targets, np.arange(80, dtype=np.int32), np.arange(3, dtype=np.int32), min_leaf)
    assert error(bins[:, column] <= last) == pytest.approx(best, rel=1e-5)


def test_leaves_match_a_naive_walk_and_unshrunk_leaves_are_means():
    bins, targets = random_rows(0, 500)
    tree = grow_tree(bins, targets, np.arange(500, dtype=np.int32), 20, 2, 0)

    def walk(row, node=0):
        while node >= 0:
            right = np.unpackbits(tree.sides[node], bitorder="little")[row[tree.nodes[node, 0]]]
            node = tree.nodes[node, 1 + right]
        return ~node

    leaf = leaves_of(bins, tree.root, tree.nodes, tree.sides)[:, 0]
    assert leaf.tolist() == [walk(row) for row in bins]
    assert np.bincount(leaf).min() >= 20
    sums = np.column_stack([np.bincount(leaf, targets[:, 1]), np.bincount(leaf, targets[:, 0])])
    means = sums[:, 0] / sums[:, 1] - sums[:, 0].sum() / sums[:, 1].sum()
    assert shrunk_leaves(tree.nodes, sums, 0.0)[:, 0] == pytest.approx(means)
    assert shrunk_leaves(tree.nodes, sums, 1e12) == pytest.approx(0, abs=1e-8)


def test_converted_trees_predict_what_lightgbm_does():
    rng = np.random.default_rng(0)
    bins = rng.integers(0, 40, (3000, 3)).astype(np.uint8)
    target = rng.normal(size=40)[bins[:, 0]] * (bins[:, 1] > 20) + bins[:, 2] / 40
    model = lightgbm.train({"verbose": -1}, lightgbm.Dataset(bins.astype(float), target, categorical_feature=[0]), 10)
    trees = join_trees([_convert(tree["tree_structure"]) for tree in model.dump_model()["tree_info"]], 1)
    new = rng.integers(0, 60, (500, 3)).astype(np.uint8)
    assert trees.total(new)[:, 0] == pytest.approx(model.predict(new.astype(float)), abs=1e-5)


def test_group_curves_match_direct_averaging():
    rng = np.random.default_rng(0)
    auctions = from_arrays(Table(900), draw("campaigns", 900).bids, rng.uniform(0.5, 2, 900), None, None, 0)
    bases = bases_of(rng.uniform(0.5, 2, 900), rng.uniform(0.5, 2, 900))
    listed = choose_prices(auctions, auctions.top, bases[:, 0], PricePeaks.find(auctions).low, [])
    listed = PriceList(base_of=np.append(listed.base_of, [2, 2]), multiples=np.append(listed.multiples, [0.7, 1.3]))
    grid, group = CurveGrid.at(listed, auctions, bases), rng.integers(0, 3, 900).astype(np.int32)
    assert set(listed.base_of) == {0, 1, 2}
    prices = listed.multiples * bases[:, listed.base_of]
    gains = np.array([auctions.payoff(each) - auctions.second for each in prices.T]).T / bases[:, :1]
    sold = (prices <= auctions.top[:, None]) & (auctions.top[:, None] > 0)
    direct = np.column_stack([gains, sold, auctions.second / bases[:, 0], np.ones(900)]) * auctions.weight[:, None]
    expected = np.array([direct[group == each].sum(axis=0) for each in range(3)])
    assert grid.curves.sums(np.arange(900, dtype=np.int32), group, 3) == pytest.approx(expected, abs=1e-3)
    directions = rng.normal(size=(len(listed.multiples), 2))
    assert grid.project_residuals(directions) == pytest.approx(gains @ directions, abs=1e-3)


def test_additive_model_learns_the_spread_of_effects_and_does_not_leak():
    rng = np.random.default_rng(0)
    real, useless = rng.integers(0, 300, (2, 3000)).astype(np.int32)
    effect, noise = rng.normal(0, 0.5, 300), rng.normal(size=3000)
    model = Additive([Term(real, 300, [Part()]), Term(useless, 300, [Part()])], 1)
    slope, curvature = (effect[real] + noise).astype(np.float32)[:, None], np.ones((3000, 1), np.float32)
    for _ in range(8):
        model.sweep(slope, curvature)
    assert model.terms[0].parts[0].scale == pytest.approx(0.25, rel=0.25)
    assert model.terms[1].parts[0].scale < 0.02
    held_out = model.out_of_fold(slope, curvature, (np.arange(3000) % 5).astype(np.int32)).fitted[:, 0]
    assert np.corrcoef(model.fitted[:, 0] - effect[real], noise)[0, 1] > 0.2
    assert abs(np.corrcoef(held_out - effect[real], noise)[0, 1]) < 0.06


@pytest.fixture(scope="module")
def campaigns():
    sample = draw("campaigns", 15_000)
    return fw.ForestReserve().fit(features_of(sample), sample.bids), Week(draw("campaigns", 1500, 1, first_day=28))


def test_floors_sit_just_under_fixed_prices(campaigns):
    model, week = campaigns
    floors = model.predict(week.x)
    assert week.regrets([floors])[0] < 0.08
    assert np.isin(floors.round(4), [0.6, 0.85, 1.2, 1.75, 2.5, 3.2, 4.5, 7.0]).mean() > 0.9


def test_curves_match_the_truth(campaigns):
    model, week = campaigns
    prices = np.array([0, 0.3, 1.2, 2.5, 1000])
    revenue, sell_rate = model.predict_curve(week.x, prices)
    table = np.tile(prices, (len(week.x), 1))
    assert revenue.mean(axis=0) == pytest.approx(week.sample.demand.revenue(table).mean(axis=0), abs=0.06)
    assert sell_rate.mean(axis=0)[1:] == pytest.approx(
        week.sample.demand.top_two_survival(table)[0].mean(axis=0)[1:], abs=0.03
    )
    assert (np.diff(sell_rate) <= 1e-9).all()
    assert np.corrcoef(revenue[:, 3], week.sample.demand.revenue(table)[:, 3])[0, 1] > 0.9


def test_an_appraisal_becomes_the_floor():
    _, appraisal, forest, auto = thin_timber(0)
    assert min(forest, auto) > appraisal - 0.003


def test_hour_and_weekday_come_from_a_time_column():
    rng = np.random.default_rng(0)
    x = pd.DataFrame({"at": pd.Timestamp("2026-01-05") + pd.to_timedelta(rng.uniform(0, 28, 5000), "D")})
    top = (1 + (x["at"].dt.hour >= 12)) * (1 + 2 * (x["at"].dt.day_of_week == 6)) * rng.uniform(1, 1.1, 5000)
    model = fw.ForestReserve().fit(x, np.column_stack([top, 0 * top]))
    floors = model.predict({"at": ["2026-03-02T03:00Z", "2026-03-02T18:00Z", "2026-03-08T18:00Z"]})
    assert floors == pytest.approx([1, 2, 6], rel=0.12)


def test_ids_that_mean_nothing_leak_nothing():
    sample = draw("uniform", 20_000)
    x = pd.DataFrame({"id": np.random.default_rng(0).integers(0, 100_000, 20_000).astype(str)})
    floors = fw.ForestReserve().fit(x, sample.bids).predict(x)
    assert (floors.mean(), floors.std()) == (pytest.approx(0.5, abs=0.08), pytest.approx(0, abs=0.03))


def test_weights_move_the_floors():
    rng = np.random.default_rng(0)
    top = np.where(np.arange(2000) % 2, 1.0, 1.5) * rng.uniform(1, 1.05, 2000)
    x, bids = rng.random((2000, 1)), np.column_stack([top, 0 * top])
    assert fw.ForestReserve().fit(x, bids).predict(x).mean() == pytest.approx(1, abs=0.06)
    heavy = fw.ForestReserve().fit(x, bids, sample_weight=np.where(top > 1.2, 9, 1))
    assert heavy.predict(x).mean() == pytest.approx(1.5, abs=0.08)


def test_demand_fitted_on_a_sample_serves_all_auctions(campaigns, monkeypatch):
    monkeypatch.setattr("floorwise.learn.forest.demand._MOST_ROWS", 8000)
    sample, week = draw("campaigns", 15_000), campaigns[1]
    assert week.regrets([fw.ForestReserve().fit(features_of(sample), sample.bids).predict(week.x)])[0] < 0.12


def test_fixed_prices_with_no_other_bids_between_them_are_found():
    loose, fixed = np.random.default_rng(0).uniform(0.1, 0.5, 200), [1.0, 1.5, 2.0, 3.0, 4.0, 6.0, 9.0]
    assert fixed_prices(np.append(loose, np.repeat(fixed, 50)), 12)[0].tolist() == fixed
    assert not len(fixed_prices(np.random.default_rng(0).uniform(1, 3, 20_000).round(2), 12)[0])


@pytest.mark.parametrize("crowd", ["independent", "three"])
def test_the_demand_model_gives_the_curves_of_auctions_drawn_from_it(rng, crowd):
    edges, fixed, chances = np.linspace(0, 3, 31), np.array([1.25, 4.1]), np.array([0.5, 0.2])
    rates = np.full(31, 0.06) if crowd == "independent" else 3 * np.diff(np.log(np.arange(32).clip(1e-3)))
    demand = DemandModel(
        row_of=np.zeros(1), table=np.zeros((1, 4)), coarse_of=np.zeros(1), knots=2, rates=rates,
        rivalry=1 if crowd == "independent" else 2 / 3, outside=[0.1, 0], inside=[0.9, 0.4],
    )  # fmt: skip
    prices = PriceList(base_of=np.repeat([0, 1], [31, 2]), multiples=np.append(edges, fixed))
    (curves,) = demand.predict(np.zeros((1, 4), np.float32), np.array([[2.0, 1, 2]]), prices).curves
    cell = rng.integers(0, 31, (200_000, 12))
    loose = 2 * np.where(cell < 30, (cell + rng.random(cell.shape)) / 10, rng.uniform(3, 6, cell.shape))
    loose *= np.arange(12) < (rng.poisson(rates.sum(), (200_000, 1)) if crowd == "independent" else 3)
    second, top = np.sort(np.hstack([loose, fixed * (rng.random((200_000, 2)) < chances)]))[:, -2:].T
    gains = [(fw.revenue(price, top, second) - second).mean() / 2 for price in np.append(2 * edges, fixed)]
    assert curves[:33] == pytest.approx(gains, abs=0.006)
    assert curves[64:66] == pytest.approx([(top >= each).mean() for each in fixed], abs=0.005)


def test_a_campaign_that_targets_pairs_of_values_is_found(rng):
    x = pd.DataFrame({"site": rng.integers(0, 12, 20_000), "country": rng.integers(0, 12, 20_000)})
    wanted = ((x.site + x.country) % 2 == 0).to_numpy()
    bids = np.sort(np.column_stack([rng.lognormal(0, 0.3, 20_000), 4.0 * (rng.random(20_000) < 0.05 + 0.7 * wanted)]))[
        :, ::-1
    ]
    floors = fw.ForestReserve().fit(x.astype(str), bids).predict(x.astype(str))
    assert floors[wanted] == pytest.approx(4, rel=1e-4) and floors[~wanted].max() < 1.2


def test_an_interaction_is_learned_for_the_rare_levels_of_a_large_category():
    rng = np.random.default_rng(0)
    effect = rng.normal(0, 0.5, 1500)

    def auctions(count):
        site, device, news = rng.integers(0, 1500, count), rng.integers(0, 2, count), rng.normal(size=count)
        level = np.exp(effect[site] * (0.4 + 1.2 * device) + news)
        x = pd.DataFrame(
            {"site": [f"s{each}" for each in site], "device": np.array(["tv", "phone"])[device], "n": news}
        )
        return x, np.column_stack([level * rng.lognormal(0, 0.05, count), np.zeros(count)])

    model, (x, bids) = fw.ForestReserve().fit(*auctions(30_000)), auctions(5000)
    assert fw.revenue(model.predict(x), *bids.T).sum() > 0.83 * bids.sum()  # 0.80 without the effects


def campaign_market(rng, count, blur=0.0, price=lambda day: 2.0):
    """A campaign bids in half of one site's auctions, far above the other bidders."""
    day = np.sort(rng.uniform(0, 28, count))
    x = pd.DataFrame({"site": rng.choice(["a", "b"], count), "time": pd.Timestamp("2026") + pd.to_timedelta(day, "D")})
    campaign = price(day) * (x.site == "a") * (rng.random(count) < 0.5)
    bids = np.sort(np.column_stack([rng.lognormal(-1, 0.6, (count, 2)), campaign]))[:, :0:-1]
    return x, bids * rng.lognormal(0, blur, (count, 1))


@pytest.mark.parametrize("blur", [0, 0.005, 0.02, 0.05])
@pytest.mark.parametrize("decimals", [2, 6])
def test_a_campaign_is_a_peak_whose_width_may_be_zero(rng, blur, decimals):
    x, bids = campaign_market(rng, 8000, blur)
    floor = fw.ForestReserve().fit(x, bids.round(decimals)).predict(x[x.site == "a"][-50:])
    assert np.median(floor) == pytest.approx(2 * np.exp(-2.3 * blur), rel=0.001 + 0.7 * blur)


@pytest.mark.parametrize("decimals", [2, 6])
def test_smooth_bids_have_no_campaigns(rng, decimals):
    bids = np.sort(rng.lognormal(1, 0.5, (50_000, 2)).round(decimals))[:, ::-1]
    assert not len(PricePeaks.find(from_arrays(Table(len(bids)), bids, None, None, None, 0)).low)


def test_a_plateau_is_no_campaign(rng):
    bids = np.column_stack([rng.uniform(1, 1.5, 20_000) * rng.choice([1, 4, 9], 20_000), np.zeros(20_000)])
    assert not len(PricePeaks.find(from_arrays(Table(len(bids)), bids, None, None, None, 0)).low)


def test_floors_follow_a_campaign_that_changed_its_price(rng):
    x, bids = campaign_market(rng, 8000, price=lambda day: np.where(day < 24, 2.0, 1.7))
    assert np.median(fw.ForestReserve().fit(x, bids).predict(x[x.site == "a"][-50:])) == pytest.approx(1.7, rel=0.001)


def test_a_small_smooth_log_gets_linear_floors_and_still_has_curves():
    x, bids = fw.datasets.make_absolute_sum(4800)
    model = fw.ForestReserve().fit(x[:800], bids[:800])
    assert model.score(x[800:], bids[800:]) > 0.68 * bids[800:, 0].mean()
    assert model.predict_curve(x[:2], [1.0])[0].shape == (2, 1)


def test_no_floor_waits_for_a_campaign_that_came_and_went(rng):
    x, bids = campaign_market(rng, 12_000, price=lambda day: np.where((day > 16) & (day < 23), 4.0, 0.0))
    assert np.median(fw.ForestReserve().fit(x, bids).predict(x[x.site == "a"][-50:])) < 0.6


def test_a_table_too_stays_under_a_blurred_price_that_has_moved(rng):
    x, bids = campaign_market(rng, 8000, 0.02, price=lambda day: np.where(day < 24, 2.0, 1.7))
    floor = fw.RuleReserve(fields=["site"]).fit(x, bids).predict(x[x.site == "a"][:1])
    assert floor == pytest.approx(1.7 * np.exp(-0.04), rel=0.015)


def test_the_slopes_of_arrivals_are_those_of_the_likelihood(rng):
    multiples, weight = np.arange(12.0), rng.uniform(0.5, 2, 30).astype(np.float32)
    bids = np.sort(rng.uniform(0, 11, (30, 2)))[:, ::-1]
    is_used = rng.random((30, 2)) < 0.7
    arrivals = Arrivals(bids, is_used, bids[:, 1], weight, multiples)
    rates, (knot, share) = arrivals.rates, between_knots(10, 12)
    observed = np.clip(multiples + 1 - bids[:, 1:], 0, 1)

    def likelihood(logits):
        means = rates * ((1 - share) * np.exp(logits[:, knot]) + share * np.exp(logits[:, knot + 1]))
        seen = np.log(np.take_along_axis(means, bids.astype(int), 1)) * is_used
        return weight * (seen.sum(axis=1) - (means * observed).sum(axis=1))

    logits = rng.normal(size=(30, 10))
    steps = np.array([likelihood(logits + step) - likelihood(logits - step) for step in 1e-5 * np.eye(10)]).T
    assert arrivals.newton(logits.astype(np.float32))[0] == pytest.approx(steps / 2e-5, abs=1e-4)


def test_a_fit_stores_independent_bidders_and_plain_logits(campaigns):
    demand = campaigns[0].policy_.model.demand
    assert (demand.rivalry, set(demand.outside), set(demand.inside)) == (1, {0}, {1})


def test_two_narrow_peaks_are_not_taken_for_one_wide_one(rng):
    top = np.where(rng.random(20_000) < 0.3, rng.choice([1.14, 1.21], 20_000), rng.lognormal(0, 0.6, 20_000))
    bids = np.column_stack([top * rng.lognormal(0, 0.005, 20_000), 0 * top])
    low = PricePeaks.find(from_arrays(Table(len(bids)), bids, None, None, None, 0)).low
    assert low == pytest.approx([1.14 * 0.986, 1.21 * 0.986], rel=0.004)


@pytest.mark.parametrize("truth", [-0.5, 0.3, 1.5])
def test_the_formulas_share_matches_trying_every_share(rng, truth):
    formula, corrected, noise = rng.normal(size=(3, 200, 4))
    observed, weight = truth * formula + (1 - truth) * corrected + noise, rng.random(200)

    def error(share):
        return weight @ ((share * formula + (1 - share) * corrected - observed) ** 2).sum(axis=1)

    best = min(np.linspace(0, 1, 1001), key=error)
    assert formula_share(observed, formula, corrected, weight) == pytest.approx(best, abs=1e-3)


def test_the_formula_has_the_whole_say_only_where_bidders_follow_it(campaigns, rng):
    market = RoughMarket(90)  # always two bidders, who are not independent arrivals
    x = market.contexts(8000, rng, (0, 28))
    unlike = fw.ForestReserve().fit(x, market.bids(x, rng)[:, 0])
    assert campaigns[0].policy_.model.correction.trust > 0.95
    assert unlike.policy_.model.correction.trust < 0.88


def test_the_booster_finds_interactions_among_many_rare_levels(rng):
    market = RoughMarket(103)
    x, later = market.contexts(20_000, rng, (0, 28)), market.contexts(2000, rng, (28, 35))
    model = fw.ForestReserve().fit(x, market.bids(x, rng)[:, 0]).policy_.model
    level = model.contexts(as_table(later)).bases[:, 0]
    true_level = np.log(market.bids(later, rng, 400)).mean(axis=(1, 2))
    assert np.var(np.log(level) - true_level) < 0.021  # 0.025 where trees may split on rare levels


def test_floors_find_the_edge_of_blurred_prices_that_have_merged(rng, monkeypatch, tmp_path):
    market = RoughMarket(42)  # eight campaigns, each blurred by 5%
    x, later = market.contexts(10_000, rng, (0, 28)), market.contexts(30_000, rng, (28, 35))
    bids, later_bids = market.bids(x, rng)[:, 0], market.bids(later, rng)[:, 0]
    fw.ForestReserve().fit(x, bids).policy_.save(tmp_path / "model.json")
    monkeypatch.setattr("floorwise.learn.forest.stages.plain_prices", lambda *_: np.empty(0))
    without = fw.ForestReserve().fit(x, bids)

    def gain(model):
        return (fw.revenue(model.predict(later), *later_bids.T) - later_bids[:, 1]).mean()

    assert gain(fw.load(tmp_path / "model.json")) > 1.05 * gain(without)


def test_a_lone_blurred_price_brings_no_other_fixed_prices(rng):
    model = fw.ForestReserve().fit(*campaign_market(rng, 20_000, blur=0.05)).policy_.model
    assert len(model.prices.of(UNIT)) == 1


@pytest.mark.parametrize(("bins", "bandwidth"), [(5000, 2.8), (5000, 115.7), (30, 40.0), (1, 3.0)])
def test_smoothing_by_fft_equals_the_direct_sum(rng, bins, bandwidth):
    counts = rng.poisson(3, bins).astype(float)
    assert smoothed(counts, bandwidth) == pytest.approx(gaussian_filter1d(counts, bandwidth), abs=1e-12)
