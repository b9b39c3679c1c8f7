"""Each kind of run, in a scratch folder of its own."""

from collections.abc import Callable
from contextlib import chdir
from tempfile import TemporaryDirectory

import numpy as np

from benchmarks.truth_trial.case import KINDS, REPORT, Case
from benchmarks.truth_trial.catalogues import check_catalogue
from benchmarks.truth_trial.checking import check_log
from benchmarks.truth_trial.commands import Refusal, Score, flags_of
from benchmarks.truth_trial.drawing import case_with, may_be_combined, with_needs
from benchmarks.truth_trial.ledgers import OF_THE_LOG, SETTINGS, check_ledger
from benchmarks.truth_trial.options import ALWAYS, OPTIONS
from benchmarks.truth_trial.reports import check_report

_MOST_LOTS = 2500  # a saleroom has no more
_MOST_IN_A_SHEET = 4000  # auctions, since spreadsheets are slow to write
_BAD_INPUT = 2  # the exit status of a refusal


def _scored(case: Case, check: Callable[[Score], None]) -> Score:
    score = Score(case.kind, [f"{name}={value}" for name, value in case.flags.items()])
    with TemporaryDirectory() as folder, chdir(folder):
        try:
            check(score)
        except Refusal as refusal:
            score.faults.append(str(refusal))
    return score


def _check_fit(case: Case, score: Score, count: int) -> None:
    if case.kind == REPORT:
        check_report(case, score)
        return
    count = min(count, _MOST_LOTS) if case.kind == "ascending" else count
    check_log(case, score, min(count, _MOST_IN_A_SHEET) if "sheet" in case.flags else count)


def run_fit(case: Case, count: int) -> Score:
    """Fit a case on about so many auctions, and check all that follows from it."""
    return _scored(case, lambda score: _check_fit(case, score, count))


def run_refused(pair: frozenset[str], rng: np.random.Generator) -> Score:
    """Check that a pair of options is refused, for a reason that names one of them."""
    kind = next(
        kind for kind in KINDS if all(may_be_combined(with_needs((*ALWAYS[kind], name)), kind) for name in pair)
    )
    case = case_with(kind, pair, rng)
    flags = [flags_of("fit")[name] for name in with_needs(pair)]

    def check(score: Score) -> None:
        try:
            _check_fit(case, Score(kind, []), 600)
        except Refusal as refusal:
            is_explained = refusal.status == _BAD_INPUT and any(flag in str(refusal) for flag in flags)
            score.require(is_explained, f"{sorted(pair)} is refused with: {refusal}")
        else:
            score.require(False, f"{sorted(pair)} is not refused")

    return _scored(case, check)


def _some_of(names: list[str], kind: str, rng: np.random.Generator) -> set[str]:
    chosen = set(ALWAYS[kind])
    for name in rng.permutation(names)[: len(names) // 3]:
        if may_be_combined(with_needs((*chosen, name)), kind):
            chosen.add(name)
    return chosen


def run_catalogue(rng: np.random.Generator, count: int) -> Score:
    """Price a catalogue under a random third of the options that it takes."""
    names = [name for name in OPTIONS if name in flags_of("catalogue")]
    case = case_with("ascending", {"multiple_of", *_some_of(names, "ascending", rng)}, rng)
    return _scored(case, lambda score: check_catalogue(case, score, count))


def run_ledger(rng: np.random.Generator, daily: int) -> Score:
    """Run the nightly job under a random third of the settings that it shares with a fit."""
    case = case_with("second-price", {"price_unit", *_some_of([*SETTINGS, *OF_THE_LOG], "second-price", rng)}, rng)
    return _scored(case, lambda score: check_ledger(case, score, daily))
