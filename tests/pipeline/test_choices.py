"""The three choices between revenue and sales, and protected sites."""

import numpy as np
import pandas as pd
import pytest
from sklearn.dummy import DummyRegressor

import floorwise as fw
from benchmarks.choices import TODAY, UnevenSites, by_site, sell_rate, todays_floors
from benchmarks.report_markets import ReportMarket
from floorwise.core.choices import Point, find_easings
from floorwise.core.errors import InputError
from tests.totals.test_money import varied_report

pytestmark = pytest.mark.usefixtures("no_comparison_forest")


def trade(easing):
    """The gain falls with the square of the easing, and the sell rate rises in proportion."""
    return Point(gain=1 - easing**2, sell_rate=0.7 + 0.2 * easing)


@pytest.mark.parametrize(
    ("todays_sell_rate", "careful"),
    [(0.6, 0.05**0.5), (0.8, 0.51), (0.95, (1 / 3) ** 0.5)],
    ids=["balanced sells enough", "today's is reached", "today's is out of reach"],
)
def test_each_choice_lies_where_its_definition_puts_it(todays_sell_rate, careful):
    easings = find_easings(trade, todays_sell_rate)
    assert easings == pytest.approx({"careful": careful, "balanced": 0.05**0.5, "most": 0}, abs=0.02)


@pytest.mark.parametrize("measure", [lambda easing: Point(-easing, easing), lambda easing: Point(1 - easing, 0.5)])
def test_nothing_is_given_up_where_there_is_no_gain_or_no_sale_to_be_had(measure):
    assert set(find_easings(measure, 0.9).values()) == {0.0}


def read(rows):
    return fw.read_log(rows, auction="second-price", top="top", second="second")


@pytest.fixture(scope="module")
def sites():
    market = UnevenSites(0, sites=40)
    return read(market.auctions(12_000)), market.auctions(300_000)


METHODS = ["constant", "linear", "forest", "rules", DummyRegressor(strategy="quantile", quantile=0.35)]


@pytest.mark.parametrize("method", METHODS, ids=str)
def test_every_method_trades_a_known_share_of_its_gain_for_sales(sites, method):
    log, fresh = sites
    results = {name: fw.fit(log, method, choose=name) for name in ("careful", "most")}
    listed = {choice.name: choice for choice in results["most"].backtest.choices}
    assert listed["careful"].sell_rate > listed["balanced"].sell_rate > listed["most"].sell_rate
    assert (listed["careful"].lift, listed["most"].lift) == tuple(own.backtest.lift for own in results.values())

    careful, most = (own.policy.predict(fresh) for own in results.values())
    assert (careful <= most + 1e-9).all()
    lifts = [by_site(fresh, floors, np.zeros(len(fresh)))[0] for floors in (careful, most)]
    assert lifts[0] / lifts[1] >= 0.55


def test_careful_sells_as_much_as_today_and_keeps_to_a_tables_limits(sites):
    log, fresh = sites
    today = TODAY.assign(floor=0.7 * TODAY.floor)
    result = fw.fit(log, choose="careful", against=today, price_step=0.05, min_floor=0.1, max_rules=30)
    floors = result.policy.predict(fresh)
    assert sell_rate(fresh, floors) >= sell_rate(fresh, 0.7 * todays_floors(fresh, True)) - 0.005
    assert by_site(fresh, floors, 0.7 * todays_floors(fresh, True))[0] > 0.01
    assert floors.min() >= 0.1 and np.allclose(floors / 0.05, np.round(floors / 0.05))


@pytest.mark.parametrize(
    "options",
    [pytest.param({"method": "linear"}, marks=pytest.mark.slow), {"target": "csv"}, {"max_rules": 25}],
    ids=str,
)
def test_a_protected_site_that_would_lose_keeps_todays_floors(options, tmp_path):
    market = UnevenSites(0, sites=30)
    market.traffic[:3] = np.median(market.traffic)
    market.traffic[3] = market.traffic.sum() / 5000
    rows, fresh = market.auctions(20_000), market.auctions(400_000)
    for own in (rows, fresh):  # on the first site, bids are tied, so that a floor can only lose sales
        own["second"] = own.second.mask(own.site == "site-0", own.top)
    today = todays_floors(fresh, True)

    result = fw.fit(read(rows), against=TODAY.assign(floor=0.5 * TODAY.floor), protect="site", **options)
    result.policy.save(tmp_path / "model.json")
    policy = fw.load(tmp_path / "model.json")
    floors = policy.predict(fresh)
    is_thin = (fresh.site == "site-3").to_numpy()
    assert (floors[is_thin] == 0.5 * today[is_thin]).all()
    assert policy.predict({"site": "a new site", "country": "C0", "size": "728x90"}) == [0.2]
    lift, losers = by_site(fresh, floors, 0.5 * today)
    assert lift > 0.01 and losers == 0
    assert "protected" in {note.code for note in result.backtest.notes}
    if "max_rules" in options:
        assert len(policy.to_frame()) <= 25


def test_a_protected_consignor_keeps_the_reserves_of_a_column():
    rng = np.random.default_rng(0)
    count = 6000
    estimate = rng.lognormal(5, 0.5, count).round()
    house = rng.choice(["thin", "crowded"], count)
    bids = np.sort(estimate[:, None] * rng.lognormal(0, 0.3, (count, 2)))
    second = np.where(house == "thin", 0.2 * bids[:, 0], bids[:, 1])
    rows = pd.DataFrame({"house": house, "estimate": estimate, "asked": 0.3 * estimate})
    log = read(rows.assign(top=bids[:, 1], second=second))
    result = fw.fit(log, "constant", multiple_of="estimate", against="asked", protect="house")
    floors = result.policy.predict(rows)
    assert np.allclose(floors[house == "crowded"], rows.asked[house == "crowded"])
    assert (floors[house == "thin"] > 0.5 * estimate[house == "thin"]).all()


@pytest.mark.parametrize(
    ("options", "cause"),
    [
        ({"protect": "sight"}, "site"),
        ({"protect": "site", "against": TODAY, "max_change": 0.2}, "cannot be combined"),
        ({"choose": "best"}, "careful, balanced or most"),
    ],
)
def test_a_wrong_choice_or_column_is_refused(sites, options, cause):
    with pytest.raises(InputError, match=cause):
        fw.fit(sites[0], **options)


def test_a_report_has_the_choices_and_protects_a_label():
    market = ReportMarket("second price", 0, count=24)
    rows = varied_report(market, 0.5 * market.best_floors)
    report = fw.read_log(rows, requests="requests")
    careful, balanced, most = fw.fit(report, varied_at_random=True).backtest.choices
    assert careful.sell_rate >= balanced.sell_rate > most.sell_rate
    assert balanced.lift / most.lift == pytest.approx(0.95, abs=0.025)
    assert fw.fit(report, choose="careful").backtest.lift == careful.lift

    # One country's floors have never varied, and so cannot be shown to gain.
    steady = rows.assign(floor=rows.floor.mask(rows.country == "C0", 0.5))
    cells = fw.fit(fw.read_log(steady, requests="requests"), protect="country").backtest.cells
    assert {cell.floor for cell in cells if "C0" in cell.labels} == {0.5}
    assert any(cell.floor != cell.before for cell in cells)
