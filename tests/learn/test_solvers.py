import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from scipy import sparse
from scipy.optimize import approx_fprime
from sklearn.linear_model import Ridge

from benchmarks.peers.cvxpy_step import cvxpy_step
from floorwise.auction.losses import second_price_revenue, surrogate
from floorwise.datasets import make_lognormal
from floorwise.learn.linear.baselines import solve_ridge
from floorwise.learn.linear.dc import solve_dc
from floorwise.learn.linear.design import LinearProblem
from floorwise.learn.linear.pinball import solve_pinball
from floorwise.learn.linear.smooth import smoothed_revenue
from floorwise.learn.scaling import exact_scale


def problem_of(seed, rows, width=5):
    rng = np.random.default_rng(seed)
    x, bids = make_lognormal(rows, rng)
    return LinearProblem.of(x[:, :width], bids[:, 0].copy(), bids[:, 1].copy(), rng.uniform(0.5, 2, rows))


def wide_problem(rows=1500, width=450):
    base = problem_of(0, rows)
    matrix = sparse.random_array((rows, width), density=0.01, rng=np.random.default_rng(0), format="csr")
    return LinearProblem.of(matrix, base.top, base.second, base.weight)


def pinball_gap(problem, gamma, alpha):
    tangent = np.random.default_rng(1).choice([-1, 0, 1 / gamma], len(problem), p=[0.3, 0.6, 0.1])
    left, right, penalty = -1 - tangent, 1 / gamma - tangent, problem.penalty(alpha)

    def reached(solver):
        w = solver(problem, problem.top, left, right, penalty, np.zeros(problem.width))
        error = problem.matrix @ w - problem.top
        return penalty @ w**2 + np.maximum(left * error, right * error).sum()

    return reached(solve_pinball) / max(reached(cvxpy_step), 1e-3) - 1


@pytest.mark.parametrize("rows", [12, 200, 3000])
@pytest.mark.parametrize(("gamma", "alpha"), [(0.5, 0), (0.1, 1), (0.001, 30)])
def test_convex_step_matches_cvxpy(rows, gamma, alpha):
    assert pinball_gap(problem_of(rows, rows), gamma, alpha) < 1e-5


def test_convex_step_with_repeated_columns():
    base = problem_of(0, 500)
    twice = LinearProblem.of(np.hstack([base.matrix, base.matrix]), base.top, base.second, base.weight)
    assert pinball_gap(twice, 0.1, 0) < 1e-5


def test_wide_convex_step_comes_close_to_cvxpy():
    assert pinball_gap(wide_problem(), 0.1, 1) < 0.01


@settings(max_examples=40)
@given(st.integers(0, 999), st.integers(1, 150), st.sampled_from([1, 0.1, 0.001]), st.sampled_from([0, 1, 100]))
def test_dc_objective_never_rises(seed, rows, gamma, alpha):
    problem = problem_of(seed, rows)
    w, history = solve_dc(problem, gamma, alpha, np.random.default_rng(seed).normal(size=problem.width))
    assert (np.diff(history) <= 0).all()
    losses = surrogate(problem.matrix @ w, problem.top, problem.second, gamma)
    assert history[-1] == pytest.approx(problem.penalty(alpha) @ w**2 + problem.weight @ losses, rel=1e-6)


@pytest.mark.parametrize("gamma", [0.01, 0.3])
def test_scale_step_is_exact(gamma):
    problem = problem_of(2, 60)
    shape = problem.matrix[:, 1] + 1  # negative for some auctions

    def total(t):
        return problem.weight @ surrogate(t * shape, problem.top, problem.second, gamma)

    best = exact_scale(shape, problem.top, problem.second, problem.weight, gamma)
    assert total(best) <= min(map(total, np.geomspace(0.01, 100, 3000))) + 1e-9


@pytest.mark.parametrize("problem", [problem_of(0, 100), wide_problem()], ids=["narrow", "wide"])
def test_ridge_matches_scikit_learn(problem):
    columns = sparse.csr_array(problem.matrix).toarray()[:, 1:]
    peer = Ridge(alpha=3).fit(columns, problem.top, problem.weight)
    assert solve_ridge(problem, "identity", [3])[0] == pytest.approx([peer.intercept_, *peer.coef_], abs=1e-3)


@pytest.mark.parametrize("in_logs", [False, True])
def test_smoothed_revenue_and_its_slope(in_logs):
    top, second, weight = np.array([2.0, 1, 3, 0]), np.array([1.0, 0, 3, 0]), np.array([1.0, 2, 1, 1])
    scores = [np.log(np.maximum(each, 1e-300)) if in_logs else each for each in (top, second)]
    score, slope = np.array([0.7, 0.1, 1.2, 0.5]), np.empty(4)

    def total(at, into=None):
        return smoothed_revenue(at, top, second, *scores, weight, 0.3, in_logs, np.empty(4) if into is None else into)

    noisy = score + 0.3 * np.random.default_rng(0).normal(size=(400_000, 1))
    averaged = second_price_revenue(np.exp(noisy) if in_logs else noisy, top, second).mean(axis=0) @ weight
    assert total(score, slope) == pytest.approx(averaged, rel=3e-3)
    assert slope == pytest.approx(approx_fprime(score, total), abs=1e-5)
