"""Ways in which evidence could flatter floors."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.intervals import short_log_rates
from benchmarks.trials import frame_of
from floorwise.simulate.bidding import as_logged
from floorwise.simulate.sample import draw

FIXTURES = Path(__file__).parents[1] / "fixtures" / "trained-v1"


def read(rows, **options):
    return fw.read_log(rows, auction="second-price", **options)


@pytest.mark.parametrize("days", [1, 3])
def test_a_few_dear_days_do_not_pass_for_a_gain(days):
    false, plain, _ = short_log_rates(days, 60)
    assert (false < 0.1, plain > 0.3) == (True, True)


def test_a_good_floor_is_still_adopted_on_a_short_log():
    assert short_log_rates(3, 20)[2] > 0.9


def test_a_model_fitted_through_an_estimator_knows_its_auctions():
    sample = draw("level", 3000)
    model = fw.ConstantReserve().fit(None, sample.bids[:2000])
    assert fw.backtest(model, read(frame_of(sample.rows()))).reason == "seen-in-training"
    assert fw.backtest(model, read(frame_of(draw("level", 3000, seed=1).rows()))).reason == "gain"


@pytest.mark.parametrize("seed", [0, 53, 91, 92])
def test_no_seed_collides_with_the_sample(seed):
    log = read(frame_of(draw("uniform", 12_000).rows()).drop(columns="time"), memory_limit="2MB")
    assert fw.fit(log, "constant", seed=seed).backtest.test_auctions == pytest.approx(3000, rel=0.15)


@pytest.mark.parametrize(
    ("name", "floors"),
    [
        ("rules", [0.792, 3.86, 1.52, 3.86, 3.86]),
        ("linear", [0.77582327, 3.91056869, 1.50800815, 2.06480004, 3.91056869]),
    ],
)
def test_released_models_give_the_same_floors_and_know_their_log(cli, write, name, floors):
    model, rows = FIXTURES / f"{name}.json", pd.read_csv(FIXTURES / "bids.csv", dtype=str)
    rows[:5].assign(tier=["1.0", "2.0", "other", "unseen", "2"]).to_csv("rows.csv", index=False)
    cli("predict", model, "rows.csv", "-o", "priced.csv")
    assert pd.read_csv("priced.csv").reserve.tolist() == pytest.approx(floors)
    rows[: len(rows) // 2].to_csv("half.csv", index=False)
    assert cli("backtest --json --auction second-price", model, "half.csv").json["reason"] == "seen-in-training"


def test_every_method_is_scored_as_the_policy_is_on_a_floor_free_slice(rng):
    sample = draw("level", 12_000)
    log = read(frame_of(as_logged(sample, np.where(rng.random(12_000) < 0.2, 0.0, 3.0)).rows()))
    result = fw.fit(log, "linear")
    constant = fw.backtest(
        result.backtest.constant_reserve, log.take(log.time >= np.datetime64(result.backtest.first_time[:-1]))
    )
    assert "floor-free-slice" in {each.code for each in constant.notes}
    assert result.methods[0].lift == pytest.approx(constant.lift)


def test_a_rule_that_prices_only_the_winner_is_alive(write):
    rows = pd.DataFrame({"auction_id": [1, 1], "bidder": ["a", "b"], "size": ["728x90", "300x250"], "bid": [5, 3]})
    result = fw.backtest(write("floors.csv", "size,floor\n728x90,9\n300x250,2\n*,0\n"), read(rows))
    assert (result.revenue, [each.rule for each in result.rules if each.revenue_share]) == (2, ["300x250"])


@pytest.fixture
def fallback_test(rng):
    value, arm = rng.uniform(0, 2, 30_000), rng.integers(0, 3, 30_000)
    floor = np.array([0, 0.8, 1.4])[arm]
    bid = np.where(value >= floor, np.maximum(value / 2, floor), np.nan)
    return pd.DataFrame(
        {"auction_id": range(30_000), "bid": bid, "floor": floor, "arm": np.array(["control", "current", "new"])[arm]}
    )


def test_live_tests_count_the_fallback(cli, fallback_test):
    fallback_test.to_csv("test.csv", index=False)
    lifts = [
        cli(f"experiment read test.csv --auction first-price --json {more}").json["arms"][2]["lift_over_current"]
        for more in ("", "--unsold-value 0.8")
    ]
    assert lifts == pytest.approx([-0.14, 0.2], abs=0.03)
    fallback_test[fallback_test.floor == 0].to_csv("free.csv", index=False)
    plan = "experiment plan 0.8 free.csv --auction first-price -o plan.csv --json"
    assert [cli(f"{plan} {more}").json["arms"][0]["worst_loss"] > 0.5 for more in ("", "--unsold-value 0.8")] == [
        True,
        False,
    ]


def test_booked_revenue_does_not_hide_unsold_auctions(cli, fallback_test):
    fallback_test.assign(booked=fallback_test.bid.fillna(0.8)).to_csv("test.csv", index=False)
    arms = cli("experiment read test.csv --auction first-price --revenue booked --json").json["arms"]
    assert [each["sell_rate"] for each in arms] == pytest.approx([1, 0.6, 0.3], abs=0.02)
