"""Every figure and limit against the truth, whatever options meet

Each run draws a simulated market, its rules, the seller's options and the habits of its export, all at random and
together. It calls floorwise's commands as a user does. The truth comes from plain code that shares nothing with
floorwise, in `benchmarks/truth_trial`. A fit has up to 8,000 auctions, or 2,500 lots, or a report of 32 days.

A *fault* is any of these: a figure in the JSON, the terminal, the report or a statement that differs from the truth on
the very auctions that were scored; parts that do not add up to their whole; a gain whose sign is not its lift's; a
result that changes with a filter that keeps every row, or with a change of currency; an error for options that may be
combined; and no clear refusal for options that may not.

Intervals and verdicts are judged by what the floors do on 150,000 fresh auctions of the same market. A gain counts as
one to adopt only where a replay can prove it. It cannot where winners pay their own bid, where the top value is hidden,
or where the floors go under those of a log that lacks its rejected bids. A sell rate or a share of clicks counts as
kept if the truth is within one point of it, or two for a report.
"""

import os
from collections import Counter
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from itertools import combinations, islice

import numpy as np
from threadpoolctl import threadpool_limits

from benchmarks.harness import Results
from benchmarks.truth_trial.commands import Score
from benchmarks.truth_trial.drawing import cases, pairs_that_must_work
from benchmarks.truth_trial.options import REFUSED
from benchmarks.truth_trial.running import run_catalogue, run_fit, run_ledger, run_refused
from floorwise.core.threads import thread_count

SEED = 2
FITS = 240
CATALOGUES = 30
LEDGERS = 20
_HONEST_GAIN = 0.03


def run(results: Results) -> None:
    """Run the whole trial."""
    drawn = list(islice(cases(SEED), FITS))
    seeds = iter(np.random.default_rng(SEED).spawn(len(REFUSED) + CATALOGUES + LEDGERS))
    runs: list[Callable[[], Score]] = [partial(run_fit, case, 8000) for case in drawn]
    runs += [partial(run_refused, pair, next(seeds)) for pair in sorted(REFUSED, key=sorted)]
    runs += [partial(run_catalogue, next(seeds), 1500) for _ in range(CATALOGUES)]
    runs += [partial(run_ledger, next(seeds), 1500) for _ in range(LEDGERS)]
    with ProcessPoolExecutor(thread_count()) as pool:
        scores = list(pool.map(_on_one_core, range(len(runs)), runs))

    _verdicts(results, scores[:FITS])
    _intervals(results, scores)
    _faults(results, scores)
    wanted = pairs_that_must_work()
    met = {frozenset(pair) for case in drawn for pair in combinations(case.flags, 2)}
    results.at_least(f"Share of the {len(wanted):,} pairs of options that met", len(met & wanted) / len(wanted), 1)


def _on_one_core(number: int, work: Callable[[], Score]) -> Score:
    os.environ["FLOORWISE_THREADS"] = "1"
    with threadpool_limits(1):
        score = work()
    for fault in (*score.faults[:3], *score.broken_limits):
        print(f"Run {number} ({score.kind}): {fault}", flush=True)
    return score


def _verdicts(results: Results, scores: list[Score]) -> None:
    fitted = [score for score in scores if score.true_lift is not None]
    losing = [score for score in fitted if score.true_lift < 0]
    gaining = [score for score in fitted if score.true_lift >= _HONEST_GAIN and score.can_be_adopted]

    def counts(kind: str) -> list[object]:
        lose, gain = ([score for score in group if score.kind == kind] for group in (losing, gaining))
        return [kind, sum(score.kind == kind for score in scores), len(lose), _adopted(lose), len(gain), _adopted(gain)]

    header = ("kind", "fits", "floors that lose", "adopted", "provable gains of 3% or more", "adopted")
    results.table("Verdicts", header, map(counts, sorted({score.kind for score in scores})))
    passed_over = Counter(f"`{score.reason}`" for score in gaining if score.verdict != "adopt")
    results.table("Why gains were not adopted", ("reason", "fits"), passed_over.most_common())
    warned = Counter(f"`{code}`" for score in scores for code in set(score.warnings))
    results.table("Warnings on honest, whole logs", ("code", "fits"), warned.most_common())
    results.at_most("Share of the floors that lose which are adopted", _adopted(losing) / len(losing), 0.02)
    results.at_least("Share of the provable gains which are adopted", _adopted(gaining) / len(gaining), 0.95)


def _adopted(scores: list[Score]) -> int:
    return sum(score.verdict == "adopt" for score in scores)


def _intervals(results: Results, scores: list[Score]) -> None:
    stated = Counter(what for score in scores for what, _ in score.intervals)
    held = Counter(what for score in scores for what, holds in score.intervals if holds)
    rows = [(what, count, f"{held[what] / count:.1%}") for what, count in stated.items()]
    results.table("Intervals", ("of", "stated", "hold the truth"), rows)
    results.at_least("Share of the fits' intervals that hold the truth", held["lifts"] / stated["lifts"], 0.93)
    results.at_least("Share of all intervals that hold the truth", held.total() / stated.total(), 0.93)


def _faults(results: Results, scores: list[Score]) -> None:
    results.text(
        f"The trial checked {sum(score.figures for score in scores):,} figures. It ran {FITS} fits with their "
        f"backtests and what-ifs, {CATALOGUES} catalogues and {LEDGERS} nightly jobs, and tried the {len(REFUSED)} "
        "pairs of options that must be refused."
    )
    results.at_most("Runs with a fault", sum(bool(score.faults) for score in scores), 0)
    results.at_most("Runs in which a limit is broken", sum(bool(score.broken_limits) for score in scores), 0)
