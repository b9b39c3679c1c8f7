"""A user's own floors and estimators, what-ifs, curves, and comparisons."""

import numpy as np
import pandas as pd
import pyarrow as pa
import pytest
from sklearn.ensemble import RandomForestRegressor
from sklearn.linear_model import Ridge

import floorwise as fw
from floorwise.core.frames import as_table

COUNT = 2000


@pytest.fixture(scope="module")
def rows():
    rng = np.random.default_rng(0)
    frame = pd.DataFrame({"device": rng.choice(["phone", "tv"], COUNT), "x": rng.random(COUNT)})
    level = np.where(frame.device == "tv", 2, 1) * (1 + frame.x.to_numpy())
    top, second = (np.sort(rng.lognormal(0, 0.3, (COUNT, 2)) * (rng.random((COUNT, 2)) < 0.7)).T * level)[::-1]
    return frame.assign(auction_id=rng.permutation(COUNT), top=top, second=second, mine=0.7 * level)


@pytest.fixture(scope="module")
def log(rows):
    return fw.read_log(rows, auction="second-price")


def earned(floors, rows):
    return pytest.approx(fw.revenue(floors, rows.top, rows.second).mean())


def by_formula(frame):
    return 0.7 * np.where(frame.device == "tv", 2, 1) * (1 + frame.x)


@pytest.mark.parametrize("kind", ["column", "rows", "series", "log's order", "ids", "text ids", "function"])
def test_own_floors_meet_their_own_auctions(rows, log, kind):
    listed = rows[["auction_id", "mine"]].rename(columns={"mine": "floor"})[::-1]
    floors = {
        "column": "mine",
        "rows": rows.mine.to_numpy(),
        "series": rows.mine,
        "log's order": list(log.to_frame().mine),
        "ids": listed,
        "text ids": listed.astype({"auction_id": str}),
        "function": by_formula,
    }[kind]
    result = fw.backtest(floors, log, against=0)
    assert result.revenue == earned(rows.mine, rows) and result.verdict == "adopt"
    assert fw.backtest(0, log, against=floors).baseline_revenue == earned(rows.mine, rows)


def test_an_array_may_have_a_floor_for_each_bid(rows):
    bids = pd.concat([rows.assign(bid=rows.top), rows.assign(bid=rows.second)]).drop(columns=["top", "second"])
    bids = bids.sample(frac=1, random_state=0).rename(columns={"mine": "my_floor"})
    log = fw.read_log(bids, auction="second-price")
    each = bids.drop_duplicates("auction_id")
    for floors in (bids.my_floor, each.my_floor.to_numpy(), each.set_index("auction_id").my_floor):
        assert fw.backtest(floors, log).revenue == earned(rows.mine, rows)
    assert fw.backtest("my_floor", log, against=0).verdict == "adopt"


def test_a_dataframe_of_rules(rows, log):
    rules = pd.DataFrame({"device": ["tv", "*"], "floor": [2.0, 1.0]})
    expected = earned(np.where(rows.device == "tv", 2, 1), rows)
    assert fw.backtest(rules, log).revenue == expected
    assert fw.fit(log, "constant", against="mine").backtest.verdict == "keep"


def test_floors_that_saw_the_bids_or_fit_no_order_are_not_adopted(rows, log):
    assert fw.backtest(0.99 * log.top, log, against=0).reason == "floors-saw-bids"
    assert fw.backtest(np.random.default_rng(1).uniform(1, 1.1, COUNT), log, against=0).reason == "order-unclear"
    with pytest.raises(AttributeError, match="top"):
        fw.backtest(lambda frame: frame.top, log)


@pytest.mark.parametrize(
    ("floors", "message"),
    [
        (np.ones(5), "2,000 auctions"),
        (-np.ones(COUNT), "at least 0"),
        (pd.DataFrame({"a": [1]}), "no column 'floor'"),
        (pd.DataFrame({"auction_id": range(1500), "floor": 1}), "lacks 500"),
        (lambda frame: [1, 2], "Give one each"),
        ({"tv": 2}, "is no policy"),
    ],
)
def test_bad_floors_get_a_remedy(log, floors, message):
    with pytest.raises(fw.InputError, match=message):
        fw.backtest(floors, log)


def test_what_if_changes_only_its_segment(cli, rows):
    higher = rows.mine * np.where(rows.device == "phone", 1.1, 1)
    log = fw.read_log(rows, auction="second-price", floor="mine")
    result = fw.what_if(log, 1.1, only={"device": "Phone"})
    assert (result.revenue, result.baseline_revenue) == (earned(higher, rows), earned(rows.mine, rows))
    assert {segment.name: segment.lift == 0 for segment in result.segments} == {"phone": False, "tv": True}
    rows.to_csv("bids.csv", index=False)
    printed = cli("what-if 2 bids.csv --auction second-price --against 0.5 --only device=phone,tv --json").json
    assert printed["revenue"] == earned(1, rows)
    assert "phone" in cli("what-if 2 bids.csv --auction second-price --against 1 --only device=fone").err
    assert "no floors to change" in cli("what-if 2 bids.csv --auction second-price --floor none").err


def test_curves_come_as_a_dataframe_and_a_figure(rows, log):
    result = fw.backtest(1.0, log)
    curve = result.to_frame("curves").query("segment == 'All auctions'")
    assert list(curve.revenue) == [earned(floor, rows) for floor in curve.floor]
    assert list(result.plot().data[0].y) == list(curve.revenue)
    assert list(result.plot("sell_rate").data[0].y) == list(curve.sell_rate)


class HalfTheMean:
    def fit(self, X, y):
        self.floor = y[:, 0].mean() / 2

    def predict(self, X):
        return np.full(len(X), self.floor)


def test_any_estimator_is_fitted_on_the_split_that_the_result_gives(rows, tmp_path):
    log = fw.read_log(rows, auction="second-price", features="x")
    result = fw.fit(log, Ridge())
    train, test = (part.to_frame() for part in result.split)
    assert (len(train), len(test)) == (1500, 500)
    assert result.backtest.revenue == earned(Ridge().fit(train[["x"]], train.top).predict(test[["x"]]), test)
    assert fw.fit(log, HalfTheMean()).backtest.revenue == earned(train.top.mean() / 2, test)
    assert fw.backtest(result.policy, result.split.test).revenue == result.backtest.revenue
    for write in (result.policy.save, lambda path: fw.export(result.policy, path, target="onnx", force=True)):
        with pytest.raises(fw.InputError, match="code and not data"):
            write(tmp_path / "model")


def test_compare_pairs_its_splits_and_its_errors_cover_other_samples():
    methods = {"constant": fw.ConstantReserve(), "half": HalfTheMean(), "twin": fw.ConstantReserve()}
    frames = [
        fw.compare(methods, *fw.datasets.make_lognormal(400, seed), sizes=[50, 200], repeats=8).to_frame()
        for seed in range(12)
    ]
    assert not frames[0].query("estimator == 'twin'")[["difference", "difference_error"]].any(axis=None)
    half = pd.concat(frames).query("estimator == 'half' and size == 200")
    assert 0.5 < half.revenue.std() / half.revenue_error.mean() < 1.6
    assert half.difference.std() < 1.6 * half.difference_error.mean()


def test_compare_draws_fresh_samples_from_a_function():
    found = fw.compare(
        {"ridge": Ridge(), "none": HalfTheMean()}, fw.datasets.make_absolute_sum, sizes=[40, 80], repeats=3
    )
    assert len(found.to_frame("scores")) == 12 and list(found.plot().data[0].x) == [40, 80]


def test_a_synthetic_market_stays_when_only_the_sample_changes():
    model = fw.LinearReserve(solver="ridge").fit(*fw.datasets.make_huchette(1000, random_state=0))
    same, other = (fw.datasets.make_huchette(2000, random_state=1, market=market) for market in (0, 1))
    assert model.score(*same) / same[1][:, 0].mean() > 0.9 > model.score(*other) / other[1][:, 0].mean()


def test_dc_starts_and_stops_where_it_is_told():
    X, y = fw.datasets.make_absolute_sum(400)

    def fitted(**options):
        return fw.LinearReserve(solver="dc", gamma=0.1, alpha=1.0, calibrate=False, **options).fit(X, y)

    whole = fitted(init="ridge", tol=0)
    assert whole.n_iter_ > 2 and fitted(init="ridge", max_iter=2).objective_history_ == whole.objective_history_[:3]
    assert fitted(init="ridge", tol=0.5).n_iter_ == 1
    resumed = fitted(init=np.append(whole.intercept_, whole.coef_))
    assert resumed.objective_history_[0] == pytest.approx(whole.objective_history_[-1], rel=1e-4)
    for options in ({"init": [1, 2], "solver": "dc"}, {"max_iter": 3}):
        with pytest.raises(fw.InputError, match="init"):
            fw.LinearReserve(**options).fit(X, y)


def test_floors_that_were_fitted_on_these_auctions_are_not_adopted(rows, log):
    forest = RandomForestRegressor(20, random_state=0).fit(rows[["x"]], rows.top)
    floors = 0.8 * forest.predict(rows[["x"]])
    assert fw.backtest(floors, log, against=0).reason == "floors-may-be-fitted"
    assert fw.backtest(floors, log, against=0, held_out=True).verdict == "adopt"


def test_own_floors_and_what_ifs_keep_to_the_sellers_limits(rows, log):
    assert fw.backtest("mine", log, min_floor=1, max_floor=2).revenue == earned(rows.mine.clip(1, 2), rows)
    assert fw.what_if(log, 0.3, against=2.5, min_floor=2).revenue == earned(2, rows)


def test_a_log_without_the_bids_under_its_floors_says_what_it_cannot_show(rows):
    shown = rows.assign(**{name: rows[name] * (rows[name] >= rows.mine) for name in ("top", "second")})
    log = fw.read_log(shown, auction="second-price", floor="mine")
    assert "cannot show" in fw.what_if(log, 0.6, only={"device": "tv"}).why
    higher = fw.what_if(log, 1.1)
    assert "cannot show" not in higher.why
    assert [change.lift is None for change in higher.price_changes] == [False] * 4 + [True] * 2


def test_long_ids_keep_their_digits_in_nullable_columns(rows):
    long = rows.assign(auction_id=(rows.auction_id + 2**60).astype("Int64"))
    floors = long[["auction_id"]].assign(floor=rows.mine)
    assert fw.backtest(floors, long, auction="second-price").revenue == earned(rows.mine, rows)

    ids = [2**60, 2**60 + 1, None]
    for frame in (
        pd.DataFrame({"id": ids, "n": [1, 2, None]}, dtype="Int64"),
        pa.table({"id": ids, "n": [1, 2, None]}),
    ):
        columns = as_table(frame).columns
        assert (columns["id"].levels, columns["id"].codes.tolist()) == ([str(2**60), str(2**60 + 1)], [0, 1, -1])
        np.testing.assert_array_equal(columns["n"], [1, 2, np.nan])


def test_what_if_reads_a_file(rows, tmp_path):
    path = tmp_path / "bids.csv"
    rows.assign(site=np.where(rows.device == "phone", "007", "7")).to_csv(path, index=False)
    result = fw.what_if(path, 1.1, only={"site": "007"}, auction="second-price", floor="mine")
    assert result.revenue == earned(rows.mine * np.where(rows.device == "phone", 1.1, 1), rows)
    with pytest.raises(fw.InputError, match="already read"):
        fw.what_if(fw.read_log(path, auction="second-price"), 1.1, floor="mine")
