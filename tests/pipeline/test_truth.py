"""A seeded slice of the trial that knows the truth. The whole is ``make bench ONLY=truth``."""

from itertools import combinations, islice

import numpy as np
import pytest

from benchmarks.truth import FITS, SEED
from benchmarks.truth_trial.case import KINDS
from benchmarks.truth_trial.commands import flags_of
from benchmarks.truth_trial.drawing import cases, pairs_that_must_work
from benchmarks.truth_trial.options import OF_THE_TERMINAL, OPTIONS, REFUSED
from benchmarks.truth_trial.running import run_catalogue, run_fit, run_ledger, run_refused

SLICE = 12


def assert_all_is_true(score):
    assert (score.faults, score.broken_limits) == ([], []), score.options
    assert score.figures


def test_the_trial_draws_every_option_of_fit():
    assert set(OPTIONS) | OF_THE_TERMINAL == set(flags_of("fit"))


def test_the_whole_trial_has_every_pair_meet_and_the_slice_every_kind():
    drawn = list(islice(cases(SEED), FITS))
    assert pairs_that_must_work() <= {frozenset(pair) for case in drawn for pair in combinations(case.flags, 2)}
    assert {case.kind for case in islice(cases(0), SLICE)} == set(KINDS)


@pytest.mark.slow
@pytest.mark.parametrize("number", range(SLICE))
def test_a_fit_and_all_that_follows_from_it(number):
    case = next(islice(cases(0), number, None))
    score = run_fit(case, 1000 if case.kind == "ascending" else 4000)
    assert_all_is_true(score)
    assert score.verdict != "adopt" or score.true_lift > 0


@pytest.mark.parametrize("pair", sorted(REFUSED, key=sorted), ids=lambda pair: "+".join(sorted(pair)))
def test_options_that_cannot_be_combined_are_refused_with_a_reason(pair):
    assert_all_is_true(run_refused(pair, np.random.default_rng(0)))


def test_a_catalogue():
    assert_all_is_true(run_catalogue(np.random.default_rng(0), 600))


@pytest.mark.parametrize("seed", range(2))
def test_a_ledger(seed):
    assert_all_is_true(run_ledger(np.random.default_rng(seed), 1500))
