"""Ascending auctions: their rules, the hidden top value, and the seller's terms."""

import duckdb
import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.auction.increments import increments
from floorwise.experiments.arms import ArmOptions
from floorwise.experiments.jobs import read_test
from floorwise.policy.rules import RuleTable
from floorwise.policy.scale import Scale
from floorwise.policy.seller import Seller
from floorwise.replay.problem import pose
from floorwise.simulate.sample import draw
from floorwise.simulate.venues import venue_for

pytestmark = pytest.mark.usefixtures("no_comparison_forest")


def results(count, **options):
    sample, venue = draw("lots", count, **options), venue_for("lots", {})
    return sample, frame_of(venue.rows(venue.logged(sample, 0.0, None, "adjust")))


@pytest.fixture(scope="module")
def frame():
    return results(4000)[1]


@pytest.mark.parametrize(("rule", "steps"), [(2, [2, 2, 2]), ("5%", [0.5, 5, 10]), ("0:1,100:5", [1, 5, 5])])
def test_increments(rule, steps):
    assert increments(rule, np.array([10.0, 100, 200])) == pytest.approx(steps)


def test_a_history_is_replayed_with_a_ladder():
    rows = [
        (1, "a", 20, 10, 125),
        (1, "b", 120, 10, 125),
        (1, "a", 125, 10, 125),
        (2, "c", 80, 30, 30),
        (2, "c", 90, 30, 30),
    ]
    frame = pd.DataFrame(rows, columns=["auction_id", "bidder", "bid", "opening", "price"])
    for increment in (0, "0:1,100:5"):
        log = fw.read_log(frame, auction="ascending", floor="opening", increment=increment)
        assert log.audit.replay_check.prices == 1
    assert log.audit.warning("no-unsold-lots")


def test_the_verdict_is_at_best_a_test_and_the_models_figure_leads(frame):
    result = fw.fit(fw.read_log(frame, auction="ascending"), "constant", multiple_of="estimate", holdout=0.6).backtest
    model, worst = result.scenarios
    assert (result.verdict, result.reason) == ("experiment", "gain-if-model-holds")
    assert model.lift > 0 > worst.lift == result.lift
    assert f"{model.lift:+.1%}" in repr(result)


@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize("method", ["constant", "linear", "forest", "rules"])
def test_a_cap_holds_for_every_method(frame, method):
    frame = frame.assign(low=0.5 * frame.estimate)
    policy = fw.fit(
        fw.read_log(frame, auction="ascending"), method, multiple_of="estimate", max_floor_column="low"
    ).policy
    share = policy.predict(frame) / frame.low
    assert share.max() <= 1 and share.mean() > 0.95


def test_fees_change_the_payoff_and_relisting_raises_the_reserve(frame):
    frame = frame[frame.department == "furniture"]
    log = fw.read_log(frame, auction="ascending")
    plain, net = (
        fw.backtest(100, log, **terms).revenue
        for terms in ({}, {"commission": 0.15, "buyers_premium": 0.05, "listing_fee": 4})
    )
    assert net == pytest.approx(0.9 * plain - 4)
    once, again = (fw.fit(log, "constant", multiple_of="estimate", relist=each) for each in (None, 0.8))
    assert again.backtest.constant_reserve > 1.2 * once.backtest.constant_reserve
    worth = again.policy.seller.fallback.next_sale * frame.estimate.mean()
    assert again.backtest.scenarios[0].revenue == pytest.approx(worth, rel=0.15)


def test_live_tests_of_hundreds_of_lots_find_a_large_gain_and_no_false_one():
    def verdicts(multiple, runs):
        table = RuleTable.constant(multiple).changed(scale=Scale(multiple_of="estimate"), name="candidate", share=0.5)
        for seed in range(runs):
            sample, venue = draw("lots", 800, seed, days=200), venue_for("lots", {})
            rows = venue.rows(venue.logged(sample, 0.0, [table], "adjust"))
            log = fw.read_log(frame_of(rows), auction="ascending", floor="opening_price")
            reading = read_test(pose(log, Seller()), ArmOptions([table]))
            yield reading.verdict, reading.lift_interval

    assert all(verdict == "experiment" and low < 0 < high for verdict, (low, high) in verdicts(0.3, 8))
    assert all(verdict == "keep" for verdict, _ in verdicts(2.0, 2))


@pytest.mark.usefixtures("small_ensemble")
def test_real_proxy_bids_go_from_the_file_to_a_report(cli, shared_data):
    found = cli("fit --auction ascending --report report.html --json", shared_data / "ebay-proxy" / "bids.csv").json
    assert found["verdict"] != "adopt" and found["replay_check"]["prices"] > 0.99
    assert "no-unsold-lots" in [each["code"] for each in found["warnings"]]


@pytest.mark.usefixtures("small_ensemble")
def test_a_cap_outranks_the_lowest_floor_wherever_floors_are_worked_out(frame, tmp_path):
    frame = frame.assign(cap=0.8 * frame.estimate)
    policy = fw.fit(
        fw.read_log(frame, auction="ascending"), "rules", multiple_of="estimate", max_floor_column="cap", min_floor=150
    ).policy
    for target in ("csv", "sql", "onnx"):
        fw.export(policy, tmp_path / target, target=target, force=True)
    expected = policy.predict(frame)
    assert (expected <= frame.cap).all() and (expected >= np.minimum(frame.cap, 150)).all()
    assert fw.load(tmp_path / "csv").predict(frame) == pytest.approx(expected)
    assert duckdb.sql(f"SELECT {(tmp_path / 'sql').read_text()} AS r FROM frame").df().r.to_numpy() == pytest.approx(
        expected
    )


@pytest.mark.usefixtures("small_ensemble")
def test_a_backtest_with_fees_keeps_the_floors_and_one_with_a_cap_obeys_it(frame):
    frame = frame.head(500)
    log = fw.read_log(frame.assign(cap=1.0), auction="ascending")
    model = fw.fit(log, "linear", unsold_value=200).policy
    assert fw.backtest(model, log, commission=0.1).sell_rate == fw.backtest(model, log).sell_rate
    table = fw.fit(log, "constant", multiple_of="estimate").policy
    assert fw.backtest(table, log, max_floor_column="cap").sell_rate == pytest.approx(frame.sold.mean())


def test_a_results_table_as_a_saleroom_writes_it(frame, tmp_path):
    worded = frame.assign(
        hammer=frame.hammer.astype(object).fillna("Unsold"), sold=np.where(frame.sold, "Sold", "Bought In")
    )
    worded.rename(columns={"sold": "Status", "time": "Sale Date"}).to_csv(tmp_path / "lots.csv", index=False)
    audit = fw.read_log(tmp_path / "lots.csv", auction="ascending").audit
    assert (audit.dropped, audit.no_bid_auctions, audit.features) == (
        {},
        (frame.sold == 0).sum(),
        ["department", "estimate", "Sale Date"],
    )


def test_a_history_with_other_names_is_not_read_as_results(frame):
    with pytest.raises(fw.InputError, match="looks like a bid history"):
        fw.read_log(frame.loc[frame.index.repeat(4)].assign(offer=1.0), auction="ascending")


@pytest.mark.usefixtures("small_ensemble")
def test_an_agent_keeps_the_commission_and_the_premium_and_the_consignors_get_the_rest(frame):
    log = fw.read_log(frame.head(600), auction="ascending")
    hammer = fw.backtest(100, log).scenarios[0].revenue
    result = fw.backtest(100, log, acts_as="agent", commission=0.15, buyers_premium=0.25)
    assert result.scenarios[0].revenue == pytest.approx(0.4 * hammer)
    assert result.outcomes[0].value == pytest.approx(0.85 * hammer, rel=0.05)
    with pytest.raises(fw.InputError, match="needs what you keep"):
        fw.backtest(100, log, acts_as="agent")


@pytest.mark.usefixtures("small_ensemble")
def test_the_worst_case_counts_a_sale_that_is_worth_less_than_keeping_the_lot():
    lots = pd.DataFrame({"reserve": 1.0, "price": np.resize([1.0, 3.0], 400)})
    log = fw.read_log(lots, auction="ascending", floor="reserve")
    # At a reserve of 2, a lot that fetched 1 is kept, for 2.5, or it sells for 2.
    assert fw.backtest(2.0, log, unsold_value=2.5).revenue == pytest.approx((2 + 3) / 2)
