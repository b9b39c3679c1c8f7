"""Every numbered statement of the paper's appendix. docs/researcher.md maps them to these tests."""

import itertools
import math

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import sparse

import floorwise as fw
from floorwise import bounds
from floorwise.auction.losses import loss, loss_parts, surrogate
from floorwise.simulate.sample import draw

seeds = st.integers(0, 10**6)


def uniform_bids(rng, count):
    second, top = np.sort(rng.random((2, count)), axis=0)
    return top, second


def true_revenue(reserve):
    """Two bidders uniform on 0 to 1, by formula A.1."""
    r = np.minimum(reserve, 1)
    return 1 / 3 + r**2 - 4 * r**3 / 3


def true_surrogate_revenue(reserve, gamma):
    low = reserve / (1 + gamma)  # integrate the ramp against the top bid's density, 2b
    ramp = (2 * (1 + gamma) * (reserve**3 - low**3) / 3 - reserve * (reserve**2 - low**2)) / gamma
    return true_revenue(reserve) + ramp


def every_sign(count):
    return np.array(list(itertools.product([-1, 1], repeat=count)))


def complexity(values):
    """The Rademacher complexity of a finite class, given a row of values for each member."""
    return (every_sign(values.shape[1]) @ values.T).max(axis=1).mean() / values.shape[1]


@given(seeds, st.floats(0.05, 1))
def test_contraction_lemma(seed, gamma):
    rng = np.random.default_rng(seed)
    floors = rng.uniform(0, 1.5, (5, 7))
    assert complexity(surrogate(floors, *uniform_bids(rng, 7), gamma)) <= complexity(floors) / gamma + 1e-12


def test_contraction_is_tight_on_the_ramp():
    floors = np.random.default_rng(0).uniform(1, 1.2, (5, 7))
    assert complexity(surrogate(floors, np.ones(7), np.zeros(7), 0.2)) == pytest.approx(complexity(floors) / 0.2)


@given(seeds)
def test_proposition_9(seed):
    rng = np.random.default_rng(seed)
    floors = rng.uniform(0, 1, (6, 8))
    bound = bounds.proposition_9(complexity(floors))
    assert complexity(loss_parts(floors, *uniform_bids(rng, 8))[0]) <= bound + 1e-12
    assert complexity(loss_parts(floors, np.ones(8), np.zeros(8))[0]) == pytest.approx(bound)


@given(seeds)
def test_proposition_10_needs_the_factor_m(seed):
    top = np.sort(np.random.default_rng(seed).uniform(50, 100, 10))
    constants = np.append(top, 101)[:, None]  # one for each pattern of sales: pseudo-dimension 1
    found = complexity(loss_parts(constants, top, 0 * top)[1])
    assert bounds.proposition_10(10, 1, 1.0) < found <= bounds.proposition_10(10, 1, 100.0)


def test_rademacher_estimates_match_enumeration():
    x = np.random.default_rng(0).normal(size=(10, 3))
    exact = 2 * np.linalg.norm(every_sign(10) @ x, axis=1).mean() / 10
    assert bounds.rademacher_linear(x, 2, draws=4000) == pytest.approx(exact, rel=0.03)
    assert bounds.rademacher_kernel(x @ x.T, 2, draws=4000) == pytest.approx(exact, rel=0.03)
    closed = bounds.rademacher_linear(x, 2)
    assert exact <= closed <= math.sqrt(2) * exact  # Khintchine and Kahane
    assert [bounds.rademacher_kernel(x @ x.T, 2), bounds.rademacher_linear(sparse.csr_array(x), 2)] == pytest.approx(
        [closed] * 2
    )


@pytest.mark.parametrize("mix", [0.02, 0.1, 0.3, 0.6, 0.9])
def test_theorem_2_two_point_markets(mix):
    top = np.repeat([1.0, 100.0], [95, 5])
    bids, nothing = np.column_stack([top, 0 * top]), np.empty((100, 0))
    convex = fw.LinearReserve(solver="convex", convex_mix=mix, alpha=0, calibrate=False).fit(nothing, bids)
    assert convex.score(nothing, bids) < 1
    assert fw.best_reserve(top, 0 * top, gamma=0.05).revenue == fw.best_reserve(top, 0 * top).revenue == 5


@given(seeds, st.floats(0.01, 1))
def test_lemma_4_and_the_gap(seed, gamma):
    top, second = uniform_bids(np.random.default_rng(seed), 30)
    found = fw.best_reserve(top, second, gamma)
    r = found.reserve
    binding, on_ramp = (second < r) & (r <= top), (top < r) & (r < (1 + gamma) * top)
    assert binding.mean() >= on_ramp.mean() / gamma - 1e-12
    assert 0 <= found.objective - found.revenue + 1e-12 <= gamma * top.max()


def test_the_gap_can_be_large_away_from_the_minimiser():
    top, second = np.ones(1), np.zeros(1)
    assert loss(1.001, top, second) - surrogate(1.001, top, second, 0.1) > 0.9


@given(seeds, st.floats(0.05, 1))
def test_lemmas_13_and_14_and_proposition_7(seed, eta):
    rng = np.random.default_rng(seed)
    (top, second), weight = uniform_bids(rng, 6), rng.uniform(0.1, 3, 6)

    def total(r):
        return weight @ surrogate(r, top, second, eta)

    for low, high in itertools.pairwise(np.sort(top)):
        r = rng.uniform(low, high)
        step = rng.random() * min(r - low, high - r)
        assert min(total(r + step), total(r - step)) <= total(r) + 1e-12
        end, step = (high, step) if total(r + step) <= total(r - step) else (low, -step)
        assert all(total(further) <= total(r) + 1e-9 for further in np.linspace(r + step, end, 5))
    assert min(map(total, top)) <= min(map(total, np.linspace(0, 2, 200))) + 1e-12


def test_lemma_14_fails_below_lambda_1():
    totals = [surrogate(r, np.array([1.0, 10]), np.zeros(2), 0.5).sum() for r in (1.4, 1.5, 1.7)]
    assert totals == pytest.approx([-1.6, -1.5, -1.7])


def test_formulas_against_hand_arithmetic():
    terms = {"rademacher": 0.01, "auctions": 10_000, "max_bid": 2, "empirical": False}
    assert bounds.theorem_1(-1, pseudo_dimension=3, **terms).value == pytest.approx(
        -1 + 0.02 + 0.29576 + 0.02448, abs=1e-4
    )
    assert bounds.theorem_5(-1, gamma=0.1, **terms).value == pytest.approx(-1 + 0.2 + 0.02448, abs=1e-4)
    eleven = bounds.theorem_11(gamma=0.1, pseudo_dimension=3, **terms)
    assert eleven.value == pytest.approx(0.22 + 0.2 + 0.29576 + 0.05432, abs=1e-4)
    measured = bounds.theorem_5(-1, gamma=0.1, **terms | {"empirical": True})
    assert measured.value == pytest.approx(-1 + 0.2 + 3 * 0.02716, abs=1e-4)
    at_once = bounds.theorem_5(-1, gamma=0.1, all_gammas=True, **terms)  # k = 4: a ramp of 1/16, delta / 30
    assert at_once.value == pytest.approx(-1 + 0.32 + 0.03577, abs=1e-4)
    revenue = np.tile([0.0, 1.0], 500)
    assert bounds.empirical_bernstein(revenue, max_bid=2).value == pytest.approx(0.5 - 0.04297 - 0.01723, abs=1e-4)
    assert bounds.hoeffding(revenue, max_bid=2).value == pytest.approx(0.5 - 0.07740, abs=1e-4)


def test_coverage_of_theorems_1_5_and_11():
    rng, count, gamma, grid = np.random.default_rng(0), 4000, 0.2, np.linspace(0, 1, 21)
    terms = {"rademacher": bounds.rademacher_linear(np.ones((count, 1)), 1), "auctions": count, "max_bid": 1}
    held = []
    for _ in range(60):
        top, second = uniform_bids(rng, count)
        first = [bounds.theorem_1(loss(r, top, second).mean(), pseudo_dimension=1, **terms) for r in grid]
        fifth = [bounds.theorem_5(surrogate(r, top, second, gamma).mean(), gamma=gamma, **terms) for r in grid]
        ramp = rng.uniform(0.1, 1)
        any_ramp = [
            bounds.theorem_5(surrogate(r, top, second, ramp / 2).mean(), gamma=ramp, all_gammas=True, **terms)
            for r in grid
        ]
        eleventh = bounds.theorem_11(gamma=gamma, pseudo_dimension=1, **terms)
        held.append(
            [
                (-true_revenue(grid) <= [each.value for each in first]).all(),
                (-true_surrogate_revenue(grid, gamma) <= [each.value for each in fifth]).all(),
                (-true_surrogate_revenue(grid, ramp) <= [each.value for each in any_ramp]).all(),
                5 / 12 - true_revenue(fw.best_reserve(top, second, gamma, cap=1).reserve) <= eleventh.value,
            ]
        )
    assert (np.mean(held, axis=0) >= 0.95).all()
    assert not any(each.vacuous for each in (first[10], fifth[10], eleventh))  # so these checks can fail


@pytest.mark.parametrize("bound", [bounds.empirical_bernstein, bounds.hoeffding])
def test_coverage_of_the_held_out_bounds(bound):
    samples = np.random.default_rng(0).random((500, 300)) < 0.9
    values = np.array([bound(sample, max_bid=1, delta=0.2).value for sample in samples])
    assert (values <= 0.9).mean() >= 0.8
    assert values.mean() > 0.8


def test_convergence_as_gamma_shrinks():
    regrets = []
    for count in (100, 2500, 62_500):
        found = [fw.best_reserve(*draw("uniform", count, seed).bids.T, count**-0.25).reserve for seed in range(8)]
        regrets.append(5 / 12 - true_revenue(np.array(found)).mean())
    assert regrets[0] > 2 * regrets[1] > 4 * regrets[2] > 0
    assert regrets[2] < 1e-3


def test_auctions_needed_is_the_first_size_that_suffices():
    terms = {"max_bid": 1, "pseudo_dimension": 2, "gamma": 0.05}
    needed = bounds.auctions_needed(0.1, norm=1, radius=2, **terms)
    values = [
        bounds.theorem_11(rademacher=2 / math.sqrt(m), auctions=m, empirical=False, **terms).value
        for m in (needed - 1, needed)
    ]
    assert values[0] > 0.1 >= values[1]
    assert bounds.auctions_needed(0.1, norm=1, radius=2, **terms | {"gamma": None}) <= needed


@pytest.mark.parametrize(
    "ask",
    [
        lambda: bounds.proposition_10(5, 6, 1),
        lambda: bounds.theorem_5(-0.5, rademacher=0, auctions=9, gamma=1.5, max_bid=1),
        lambda: bounds.theorem_1(0.5, rademacher=0, auctions=9, pseudo_dimension=1, max_bid=1),
        lambda: bounds.empirical_bernstein([0, 2], max_bid=1),
        lambda: bounds.hoeffding([0, 1], max_bid=1, delta=0),
        lambda: bounds.auctions_needed(0.1, max_bid=1, pseudo_dimension=1, norm=1, radius=1, gamma=0.2),
    ],
)
def test_failed_assumptions_are_refused(ask):
    with pytest.raises(fw.InputError, match="does not apply"):
        ask()
