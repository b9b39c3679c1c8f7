"""Python's short way in: a fit or a live test straight from a dataframe, and what its result offers."""

import dataclasses
import inspect
import pickle
from pathlib import Path

import numpy as np
import pytest

import floorwise as fw
from floorwise.policy.seller import SellerOptions
from floorwise.read.options import GROUP_OF

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

RULES = {"auction": "second-price"}


@pytest.fixture(autouse=True)
def in_an_empty_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


@pytest.fixture(scope="module")
def bids():
    return fw.datasets.make_bids(3000)


@pytest.fixture(scope="module")
def result(bids):
    return fw.fit(bids, fields="size", by="country", against=0.2, min_floor=0.3, **RULES)


def test_one_call_gives_what_two_do(bids, result):
    in_two = fw.fit(fw.read_log(bids, **RULES), fields="size", by="country", against=0.2, min_floor=0.3)
    assert result.to_dict() == in_two.to_dict()
    for name in ("verdict", "why", "lift", "lift_interval", "warnings"):
        assert getattr(result, name) == getattr(in_two.backtest, name)
    result.save("model.json")
    assert list(fw.load("model.json").predict(bids)) == list(result.predict(bids)) == list(in_two.policy.predict(bids))
    assert pickle.loads(pickle.dumps(result.backtest)).lift == result.lift


def test_the_choices_are_those_of_the_backtest(result):
    choices = [fw.Choice("most", 0.1, (0.05, 0.15), 0.8, None, is_chosen=True)]
    chosen = dataclasses.replace(result, backtest=dataclasses.replace(result.backtest, choices=choices))
    assert chosen.choices == choices and list(chosen.to_frame("choices").name) == ["most"]


def test_numbers_that_name_a_category_are_read_as_the_command_line_reads_them(bids, cli):
    bids.assign(zone=bids["size"].cat.codes * 10).drop(columns="size").to_csv("bids.csv", index=False)
    Path("today.csv").write_text("zone,floor\n10,0.4\n*,0.1\n")
    Path("log.toml").write_text('auction = "second-price"')
    for flags, options in {"--fields zone": {"fields": "zone"}, "--method constant": {"method": "constant"}}.items():
        printed = cli(f"fit bids.csv --auction second-price --against today.csv {flags} --json").json
        found = fw.fit(Path("bids.csv"), settings="log.toml", against="today.csv", **options)
        assert (found.lift, found.backtest.baseline_revenue) == (printed["lift"], printed["baseline_revenue"])
    with pytest.raises(fw.InputError, match="also an input"):
        found.save("bids.csv", overwrite=True)


def test_the_one_name_that_reading_and_fitting_share_serves_both():
    assert {*inspect.signature(fw.fit).parameters, *SellerOptions.__annotations__} & set(GROUP_OF) == {"per_buyer"}
    rows = fw.datasets.make_bids(1000, "buyers")
    found = fw.fit(rows, "constant", per_buyer="lazy", **RULES)
    assert found.policy.features == ["bidder"]
    assert found.lift == fw.fit(fw.read_log(rows, per_buyer="lazy", **RULES), "constant").lift


def test_an_option_is_never_ignored(bids):
    with pytest.raises(fw.InputError, match="Give auction to read_log"):
        fw.fit(fw.read_log(bids, **RULES), auction="first-price")
    for wrong, meant in {"max_rule": "max_rules", "auctoin": "auction", "min_flor": "min_floor"}.items():
        with pytest.raises(fw.InputError, match=f"Did you mean '{meant}'"):
            fw.fit(bids, **{wrong: 1})


def test_the_default_table_is_a_row_of_the_main_figures(result):
    (row,) = result.to_frame().itertuples()
    assert (row.verdict, row.lift, (row.lift_low, row.lift_high)) == (result.verdict, result.lift, result.lift_interval)


def test_a_plot_has_a_few_smooth_curves_with_both_floors_marked(result):
    figure = result.plot()
    curves = result.backtest.detail.curves
    assert len(curves) > 4 and [title.text for title in figure.layout.annotations] == [own.name for own in curves[:4]]
    exact, smooth, today, new = figure.data[-4:]
    assert set(today.x) == {0.2} and set(new.x) == {curves[3].proposed[0]}
    assert np.abs(np.diff(smooth.y, 2)).sum() < np.abs(np.diff(exact.y, 2)).sum() / 3
    assert max(smooth.y) == pytest.approx(max(exact.y), rel=0.05)

    assert list(result.plot("sell_rate", segments=curves[4].name).data[0].y) == curves[4].sell_rate
    with pytest.raises(fw.InputError, match="no curve for 'nowhere'"):
        result.plot(segments="nowhere")


def test_a_live_test_finds_the_better_arm(bids):
    plan = fw.experiment.plan(0.5, fw.read_log(bids, **RULES), "plan.csv", multiples=[], max_loss=1)
    live = fw.datasets.make_bids(30_000, under="plan.csv", random_state=1)
    reading = fw.experiment.read(live, plan="plan.csv", **RULES)
    assert set(reading.to_frame().name) == {arm.name for arm in plan.arms}
    assert reading.policy.advice.verdict == reading.verdict
    assert reading.verdict == "adopt" and reading.policy.predict({}) == [0.5]
    with pytest.raises(fw.InputError, match="file or dataframe itself"):
        fw.experiment.read(fw.read_log(live, **RULES))


def test_a_plan_replaces_none_of_its_inputs(bids):
    bids.to_csv("bids.csv", index=False)
    Path("today.csv").write_text("size,floor\n*,0.1\n")
    for source in ("bids.csv", fw.read_log("bids.csv", **RULES)):
        for path in ("bids.csv", "today.csv"):
            with pytest.raises(fw.InputError, match="also an input"):
                fw.experiment.plan(0.5, source, path, against="today.csv", overwrite=True)


def test_a_result_serves_as_its_policy_and_knows_what_it_was_trained_on(result):
    train, test = result.split
    assert fw.backtest(result, train).to_dict() == fw.backtest(result.policy, train).to_dict()
    assert fw.backtest(result, train).verdict != "adopt"
    assert fw.explain(result) == fw.explain(result.policy)
    assert list(result.predict(test)) == list(result.predict(test.to_frame()))


@pytest.mark.parametrize("source", [None, np.ones((5, 2)), [1.0, 2.0]])
def test_what_is_no_log_is_refused(source):
    with pytest.raises(fw.InputError, match="is not a log"):
        fw.fit(source, **RULES)
