"""Bid steps, wherever a price is worked out."""

import duckdb
import numpy as np
import onnxruntime
import pandas as pd
import pytest

import floorwise as fw
from floorwise.core.errors import InputError
from floorwise.core.prices import PriceMenu
from floorwise.policy.policy import table_policy
from floorwise.policy.rules import RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.steps import Steps, steps_text, usual_steps
from floorwise.simulate.sample import draw

PRICES = np.append(np.random.default_rng(0).lognormal(4.5, 1, 300), [0, 100, 110, 0.7 * 300, 1e6])
ALLOWED = {
    "50": np.arange(0, 2e6, 50),
    "0:15,100:10,200:25": np.concatenate([np.arange(0, 100, 15), np.arange(100, 200, 10), np.arange(200, 2e6, 25)]),
    steps_text(None, [110, 30, 400]): np.array([0, 30, 110, 400]),
}


@pytest.mark.parametrize("text", ALLOWED)
def test_rounding_picks_the_nearest_allowed_price_on_each_side(text):
    allowed, steps = ALLOWED[text], Steps.of(text)
    assert list(steps.down(PRICES)) == [allowed[allowed <= price + 1e-9].max() for price in PRICES]
    assert list(steps.up(PRICES)) == [allowed[allowed >= price - 1e-9].min(initial=allowed.max()) for price in PRICES]


@pytest.mark.parametrize(
    ("menu", "limits", "expected"),
    [
        (PriceMenu(), (), [0, 0.3, 1.2345, 9]),
        (PriceMenu(step=0.1), (), [0, 0.3, 1.2, 9]),
        (PriceMenu(step=0.5), (0.7, 4.2), [1, 4]),
        (PriceMenu(ladder=[5, 1, 0.5]), (), [0, 1, 5]),
        (PriceMenu(ladder=[5, 1, 0.5]), (0.4, 4), [0.5, 1]),
    ],
)
def test_a_menu_offers_the_allowed_prices_under_those_wanted(menu, limits, expected):
    assert list(menu.candidates([0.3, 1.23456, 9], *limits)) == expected


@pytest.mark.parametrize("menu", [PriceMenu(step=1), PriceMenu(ladder=[1, 2])])
def test_a_menu_with_no_price_within_the_limits_is_refused(menu):
    with pytest.raises(InputError, match="No price on the ladder or step"):
        menu.candidates([1.5], 1.2, 1.8)


def test_the_lowest_price_of_a_menu_from_some_price_up():
    assert PriceMenu(step=0.25).lowest_from(1.1, 9) == 1.25
    assert PriceMenu(ladder=[2, 0.3]).lowest_from(3 * 0.1, 9) == 0.3
    assert PriceMenu(ladder=[2, 0.3]).lowest_from(2.5, 9) == 9


def test_the_default_step_is_finer_for_tiny_bids():
    assert PriceMenu().with_default_step(2.0).step == 0.0001
    assert PriceMenu().with_default_step(0.0003).step == pytest.approx(1e-6)
    assert PriceMenu(step=0.5).with_default_step(0.0003).step == 0.5


def test_the_usual_steps():
    assert usual_steps(30, 900) == "0:1,20:2,50:5,100:10,200:20,500:50"


@pytest.mark.parametrize("winner", ["highest", "lowest"])
@pytest.mark.parametrize("text", ALLOWED)
def test_every_export_gives_the_same_steps(text, winner, tmp_path):
    rows = pd.DataFrame({"estimate": [*PRICES, np.nan], "cap": 333.0})
    scale = Scale(multiple_of="estimate", capped_by=["cap"], steps=text, winner=winner)
    policy = table_policy(RuleTable.constant(0.7).changed(scale=scale))
    expected = policy.predict(rows)
    assert np.isin(expected, ALLOWED[text]).all() and expected.max() <= 333
    for target in ("csv", "sql", "onnx"):
        fw.export(policy, tmp_path / target, target=target, force=True)
    assert list(fw.load(tmp_path / "csv").predict(rows)) == list(expected)
    assert list(duckdb.sql(f"SELECT {(tmp_path / 'sql').read_text()} AS r FROM rows").df().r) == pytest.approx(expected)
    session = onnxruntime.InferenceSession(tmp_path / "onnx")
    inputs = {own.name: rows[own.name].to_numpy().reshape(-1, *own.shape[1:]) for own in session.get_inputs()}
    assert session.run(None, inputs)[0].ravel() == pytest.approx(expected)


@pytest.mark.parametrize(
    ("multiple", "estimate", "price"),
    [(1.1, 1000.0, 1100.0), (0.7, 42_110.7, 29_477.49), (0.7, 3.0, 2.1), (0.7, 1 / 3, 0.7 * (1 / 3))],
)
@pytest.mark.parametrize("winner", ["highest", "lowest"])
def test_a_multiple_gives_the_exact_product_in_every_export(multiple, estimate, price, winner, tmp_path):
    rows = pd.DataFrame({"estimate": [estimate]})
    policy = table_policy(RuleTable.constant(multiple).changed(scale=Scale(multiple_of="estimate", winner=winner)))
    for target in ("sql", "onnx"):
        fw.export(policy, tmp_path / target, target=target, force=True)
    assert policy.predict(rows)[0] == price
    assert duckdb.sql(f"SELECT {(tmp_path / 'sql').read_text()} FROM rows").fetchall() == [(price,)]
    assert onnxruntime.InferenceSession(tmp_path / "onnx").run(None, {"estimate": np.array([estimate])})[0] == price


def test_a_bid_that_equals_the_product_is_scored_as_a_sale():
    log = fw.read_log(pd.DataFrame({"estimate": [1000.0] * 50, "top": 1100.0, "second": 5.0}), auction="second-price")
    policy = table_policy(RuleTable.constant(1.1).changed(scale=Scale(multiple_of="estimate")))
    assert fw.backtest(policy, log).revenue == 1100


@pytest.mark.parametrize("menu", [{"price_step": 50}, {"price_ladder": [100, 250, 500]}])
def test_a_step_applies_to_the_price_and_not_to_the_multiple(menu):
    sample = draw("level", 2000)
    rows = pd.DataFrame({"estimate": np.random.default_rng(0).uniform(300, 900, 2000)})
    log = fw.read_log(rows.assign(top=sample.bids[:, 0] * rows.estimate, second=0), auction="second-price")
    reserves = fw.fit(log, multiple_of="estimate", min_floor=60, **menu).policy.predict(rows)
    assert (reserves % 50 == 0).all() and reserves.min() >= 100 and len(set(reserves)) > 1
