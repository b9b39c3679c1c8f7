import pickle

import numpy as np
import pandas as pd
import polars as pl
import pytest
from sklearn.base import clone
from sklearn.model_selection import GridSearchCV
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler

import floorwise as fw
from floorwise.simulate.sample import draw

LEARNERS = [
    fw.ConstantReserve(),
    fw.LinearReserve(),
    fw.LinearReserve(solver="dc"),
    fw.KernelReserve(solver="smooth", rank=40),
    fw.ForestReserve(),
    fw.AutoReserve(),
]
every_learner = pytest.mark.parametrize("learner", LEARNERS, ids=repr)


def raw_table(count, seed=0):
    rng = np.random.default_rng(seed)
    kind, size = rng.choice(["a", "b", "c", None], count), rng.lognormal(12, 1, count)
    level = size / 1e5 * np.select([kind == "a", kind == "b"], [2.0, 1.0], 0.5)
    bids = np.sort(level[:, None] * rng.uniform(0.6, 1, (count, 2)) * (rng.random((count, 2)) < 0.6))[:, ::-1]
    noise = np.where(rng.random(count) < 0.2, np.nan, rng.normal(size=count))
    return pd.DataFrame({"kind": kind, "size": size, "noise": noise, "same": 1}), bids


@pytest.mark.parametrize("learner", LEARNERS[1:], ids=repr)
def test_features_beat_the_best_constant_on_raw_tables(learner):
    train, test = raw_table(2000), raw_table(4000, 1)
    assert clone(learner).fit(*train).score(*test) > 1.2 * fw.ConstantReserve().fit(*train).score(*test)


@every_learner
def test_price_unit_only_rescales(learner):
    x, bids = raw_table(500)
    plain = clone(learner).fit(x, bids).predict(x)
    for unit in (1e-6, 3.7, 1e9):
        assert clone(learner).fit(x, bids * unit).predict(x) == pytest.approx(plain * unit, rel=1e-6)


@every_learner
def test_row_order_and_threads_change_nothing(learner, monkeypatch):
    x, bids = raw_table(600)
    bids, order = bids.round(1), np.random.default_rng(0).permutation(600)
    first = clone(learner).fit(x, bids).policy_
    monkeypatch.setenv("FLOORWISE_THREADS", "1")
    assert clone(learner).fit(x.iloc[order], bids[order]).policy_ == first


@every_learner
def test_saving_and_pickling_keep_predictions(learner, tmp_path):
    x, bids = raw_table(500)
    model = clone(learner).fit(x, bids)
    model.policy_.save(tmp_path / "model.json")
    for copy in (fw.load(tmp_path / "model.json"), pickle.loads(pickle.dumps(model))):
        assert (copy.predict(x) == model.predict(x)).all()


@every_learner
def test_every_kind_of_input_gives_the_same_floors(learner):
    x, bids = raw_table(500)
    model = clone(learner).fit(x, bids)
    records = x.astype(object).where(x.notna(), None).to_dict("records")
    expected = model.predict(x)
    for rows in (records, pl.DataFrame(records), x.to_numpy(), x[x.columns[::-1]], x.astype({"kind": "category"})):
        assert (model.predict(rows) == expected).all()
    assert model.predict(records[7]) == expected[7]
    assert len(model.predict(x[:0])) == 0


@every_learner
def test_strange_rows_get_a_sane_floor(learner):
    x, bids = raw_table(500)
    rows = {"kind": ["new", None, "a"], "size": [None, 1e300, -5], "noise": [np.inf, 0, -1e300], "same": [2, 1, 1]}
    floors = clone(learner).fit(x, bids).predict(rows)
    assert ((floors >= 0) & (floors < 1000 * bids.max())).all()


@every_learner
@pytest.mark.parametrize("count", [1, 5, 40])
@pytest.mark.parametrize("bid", [(0, 0), (2, 2), (2, 0)])
def test_degenerate_bids(learner, count, bid):
    x, bids = raw_table(count)[0], np.tile(bid, (count, 1))
    too_few = isinstance(learner, fw.AutoReserve) and count == 1  # nothing can be held out, so it sets no floor
    assert clone(learner).fit(x, bids).score(x, bids) == pytest.approx(bid[too_few], rel=0.05)


def test_pipeline_and_grid_search():
    sample = draw("linear", 600)
    x = np.column_stack(list(sample.features.columns.values()))
    pipeline = make_pipeline(StandardScaler(), fw.LinearReserve(solver="dc", gamma=0.1))
    search = GridSearchCV(pipeline, {"linearreserve__alpha": [1e7, 1.0]}, cv=2, error_score="raise").fit(x, sample.bids)
    assert search.best_params_ == {"linearreserve__alpha": 1.0}


def test_the_papers_algorithm_recovers_an_exact_linear_bid():
    x = np.random.default_rng(0).uniform(1, 2, (200, 3))
    top = x @ [1, 2, 3.0] + 1
    model = fw.LinearReserve(solver="dc", gamma=0.01, alpha=1e-3, calibrate=False)
    assert model.fit(x, np.column_stack([top, top / 2])).score(x, np.column_stack([top, top / 2])) > 0.9999 * top.mean()
    assert (np.diff(model.objective_history_) <= 0).all()


def test_constant_weights_equal_repeated_rows():
    _, bids = raw_table(50)
    counts = np.random.default_rng(0).integers(0, 4, 50)
    repeated = fw.ConstantReserve().fit(None, np.repeat(bids, counts, axis=0))
    assert fw.ConstantReserve().fit(None, bids, sample_weight=counts).reserve_ == repeated.reserve_


@pytest.mark.parametrize(
    ("learner", "bids", "words"),
    [
        (fw.LinearReserve(), [1.0, 2.0], "shape"),
        (fw.LinearReserve(), [[1, 2], [1, 0]], "above the top"),
        (fw.LinearReserve(), [[1, 0]], "rows"),
        (fw.LinearReserve(solver="best"), [[1, 0]] * 2, "Choose from"),
        (fw.LinearReserve(gamma=0), [[1, 0]] * 2, "gamma"),
        (fw.LinearReserve(solver="dc", link="log"), [[1, 0]] * 2, "smooth"),
    ],
)
def test_clear_errors(learner, bids, words):
    with pytest.raises(fw.InputError, match=words):
        learner.fit([[1], [2]], bids)
