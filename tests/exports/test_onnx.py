"""ONNX files against ``predict``."""

import json
import subprocess
from pathlib import Path

import numpy as np
import onnx
import onnxruntime
import pytest

import floorwise as fw
from benchmarks.rough_markets import RoughMarket
from benchmarks.trials import frame_of
from floorwise.core.frames import as_table
from floorwise.exports.onnx.models import labelled
from floorwise.exports.onnx.target import inputs_of
from floorwise.simulate.sample import draw
from floorwise.simulate.venues import venue_for

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

TESTS = Path(__file__).parents[1]


def run(path, policy, rows):
    return onnxruntime.InferenceSession(path).run(None, inputs_of(policy, as_table(rows)))[0]


@pytest.mark.parametrize(
    "path", sorted(TESTS.glob("fixtures/v*/*.json")), ids=lambda path: f"{path.parent.name}-{path.stem}"
)
def test_stored_models(path, tmp_path):
    stored = [json.loads(line) for line in (path.parent / "rows.jsonl").read_text().splitlines()]
    expected, policy = [row.pop("floors")[path.stem] for row in stored], fw.load(path)
    fw.export(path, tmp_path / "m.onnx", target="onnx", force=True)
    onnx.checker.check_model(tmp_path / "m.onnx", full_check=True)
    assert run(tmp_path / "m.onnx", policy, stored) == pytest.approx(
        expected[: len(expected) if policy.features else 1], rel=1e-6
    )


@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize(
    ("market", "method", "options"),
    [
        ("exchange", "forest", {}),
        ("campaigns", "forest", {}),
        ("heavy", "forest", {"unsold_value_column": "size", "max_floor": 60, "min_floor": 2}),
        ("exchange", "forest", {"min_sell_rate": 0.75, "unsold_value": 0.2}),
        ("heavy", "linear", {"unsold_value_column": "size"}),
        ("heavy", "kernel", {}),
        ("campaigns", "rules", {"fields": "site,country,size"}),
        ("buyers", "forest", {"per_buyer": "lazy"}),
        ("lots", "forest", {"multiple_of": "estimate", "max_floor_column": "estimate"}),
        ("tenders", "forest", {"unsold_value_column": "outside_cost"}),
        ("tenders", "rules", {"unsold_value_column": "outside_cost"}),
    ],
)
def test_raw_columns_give_the_same_floors(market, method, options, rng, tmp_path):
    sample, venue = draw(market, 12_000), venue_for(market, {"auction": "second-price"})
    rows = frame_of(venue.rows(venue.logged(sample, 0.0, None, "adjust")))
    policy = fw.fit(
        fw.read_log(rows, auction="second-price", currency="EUR", winner="lowest" if market == "tenders" else None),
        method,
        **options,
    ).policy
    rows = rows.head(4000)[policy.features].mask(rng.random((4000, len(policy.features))) < 0.1)
    for name in labelled(policy):
        rows[name] = rows[name].astype(object).mask(rng.random(4000) < 0.1, "never seen")
    fw.export(policy, tmp_path / "m.onnx", target="onnx", force=True)
    found, expected = run(tmp_path / "m.onnx", policy, rows), policy.predict(rows)
    assert found == pytest.approx(expected, rel=1e-6, nan_ok=True)
    for price in (0.6, 0.85, 1.2, 1.75, 2.5):  # the campaigns' fixed prices
        assert ((found <= price) == (expected <= price)).all()
    assert {each.key: each.value for each in onnx.load(tmp_path / "m.onnx").metadata_props}["currency"] == "EUR"


def test_labels_are_matched_as_predict_matches_them(write, tmp_path):
    table = write("floors.csv", "site,floor\nnews site,1\nmünchen,2\n7,3\n*,0.5\n")
    labels = [" News Site ", "MÜNCHEN", "7.0", "", "news"]
    fw.export(table, tmp_path / "m.onnx", target="onnx")
    session = onnxruntime.InferenceSession(tmp_path / "m.onnx")
    for chosen in (labels, [""]):
        assert (
            session.run(None, {"site": np.array(chosen, object)})[0].tolist()
            == fw.load(table).predict({"site": chosen}).tolist()
        )


def test_a_file_that_differs_is_not_written(monkeypatch, tmp_path):
    monkeypatch.setattr("floorwise.exports.onnx.models._number", lambda term, columns: columns.numbers(term.column))
    with pytest.raises(fw.InputError, match="nothing was written"):
        fw.export(TESTS / "fixtures/v1/linear.json", tmp_path / "m.onnx", target="onnx", force=True)
    assert not (tmp_path / "m.onnx").exists()


def test_node_gives_the_same_floors(program, exchange, tmp_path):
    policy, rows = fw.fit(fw.read_log(exchange, auction="second-price"), "forest").policy, exchange.head(50)
    fw.export(policy, tmp_path / "m.onnx", target="onnx")
    columns = json.dumps({name: values.tolist() for name, values in inputs_of(policy, as_table(rows)).items()})
    printed = subprocess.run(
        [program("node"), TESTS / "prebid" / "score.js", tmp_path / "m.onnx"],
        input=columns,
        text=True,
        capture_output=True,
        check=True,
    )
    assert json.loads(printed.stdout) == pytest.approx(policy.predict(rows), rel=1e-6)


def test_a_forest_with_fixed_prices_that_nobody_bids(rng, tmp_path):
    market = RoughMarket(42)  # its blurred prices merge, so the forest lists plain ones
    x = market.contexts(10_000, rng, (0, 28)).assign(time=np.datetime64("2026-01-01", "us"))
    policy = fw.ForestReserve().fit(x, market.bids(x, rng)[:, 0]).policy_
    assert len(policy.model.demand.inside) > 8

    policy.save(tmp_path / "m.json")
    fw.export(tmp_path / "m.json", tmp_path / "m.onnx", target="onnx", force=True)
    assert run(tmp_path / "m.onnx", policy, x[:300]) == pytest.approx(policy.predict(x[:300]), rel=1e-4)


def test_what_is_stated_of_the_floors_is_recorded_or_refused(write, tmp_path):
    table = write("floors.csv", "site,floor,currency\nnews,1,EUR\n*,0.5,EUR\n")
    path = tmp_path / "m.onnx"
    with pytest.raises(fw.InputError, match="in EUR, not USD"):
        fw.export(table, path, target="onnx", currency="usd")
    with pytest.raises(fw.InputError, match="named as the columns"):
        fw.export(table, path, target="onnx", field_map={"site": "domain"})
    fw.export(table, path, target="onnx", price_unit="cpm")
    metadata = {each.key: each.value for each in onnx.load(path).metadata_props}
    assert (metadata["currency"], metadata["price_unit"]) == ("EUR", "cpm")
