import numpy as np
import pytest
from scipy import sparse

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.simulate.sample import draw


def bids_around(level, rng):
    return level[:, None] * np.sort(rng.uniform(0.8, 1, (len(level), 2)) * [1, 0.3])[:, ::-1]


def share(model, x, bids):
    return model.score(x, bids) / bids[:, 0].mean()


@pytest.mark.parametrize("solver", ["auto", "dc", "smooth", "convex", "ridge"])
def test_every_solver_comes_near_the_best_on_a_linear_market(solver):
    train, test = draw("linear", 3000), draw("linear", 1000, seed=1)
    model = fw.LinearReserve(solver=solver).fit(frame_of(train.features), train.bids)
    floors = np.column_stack([np.zeros(1000), model.predict(frame_of(test.features)), test.demand.best_reserves()])
    plain, ours, best = test.demand.revenue(floors).mean(axis=0)
    assert (ours - plain) / (best - plain) > 0.85
    assert solver in ("auto", model.solver_)


@pytest.mark.parametrize(("link", "level"), [("log", np.exp), ("identity", lambda x: 3.2 + x)])
def test_the_link_is_chosen_from_the_data(link, level):
    rng = np.random.default_rng(0)
    x = rng.uniform(-3, 3, (1500, 1))
    assert fw.LinearReserve().fit(x, bids_around(level(x[:, 0]), rng)).link_ == link


@pytest.mark.parametrize(
    ("solver", "kernel"), [("dc", "rbf"), ("smooth", "laplacian"), ("convex", "rbf"), ("ridge", "rbf")]
)
def test_a_kernel_learns_what_no_line_can(solver, kernel):
    rng = np.random.default_rng(0)
    x = rng.uniform(-2, 2, (2000, 2))
    bids = bids_around(2 + np.sin(2 * x[:, 0]) * x[:, 1] / 1.5, rng)
    curved = fw.KernelReserve(solver=solver, kernel=kernel, rank=60).fit(x[:1000], bids[:1000])
    straight = fw.LinearReserve(solver=solver).fit(x[:1000], bids[:1000])
    assert share(curved, x[1000:], bids[1000:]) > share(straight, x[1000:], bids[1000:]) + 0.1


@pytest.mark.parametrize(
    "model",
    [*(fw.LinearReserve(solver=each) for each in ("auto", "dc", "convex")), fw.KernelReserve(solver="ridge", rank=100)],
    ids=repr,
)
def test_sparse_input(model, tmp_path):
    rng = np.random.default_rng(0)
    column = np.minimum(rng.zipf(1.6, 4000) - 1, 599)
    x = sparse.coo_matrix((np.full(4000, 5.0), (np.arange(4000), column)), shape=(4000, 600)).tocsr()
    bids = bids_around(rng.uniform(1, 5, 600)[column], rng)
    model.fit(x[:3000], bids[:3000]).policy_.save(tmp_path / "model.json")
    assert share(model, x[3000:], bids[3000:]) > share(fw.ConstantReserve().fit(x, bids), x, bids) + 0.05
    assert (fw.load(tmp_path / "model.json").predict(x[:50].toarray()) == model.predict(x[:50])).all()


def test_coefficients_are_in_the_datas_own_units():
    x, bids = fw.datasets.make_absolute_sum(800)
    x = x * np.arange(1, 21) + 5
    paper = fw.LinearReserve(solver="dc", gamma=0.1, alpha=1.0, calibrate=False).fit(x, 100 * bids)
    assert np.maximum(paper.intercept_ + x @ paper.coef_, 0) == pytest.approx(paper.predict(x))
    logged = fw.LinearReserve(solver="ridge", link="log").fit(x[:, :3] - 9, bids)
    assert np.exp(logged.intercept_ + (x[:, :3] - 9) @ logged.coef_) == pytest.approx(logged.predict(x[:, :3] - 9))


def test_the_public_surrogate_loss():
    assert fw.surrogate_loss([1, 3, 4, 5, 7], [4] * 5, [2] * 5, 0.5).tolist() == [-2, -3, -4, -2, 0]
    assert fw.surrogate_loss(5, [4], [2], 0).tolist() == [0]
