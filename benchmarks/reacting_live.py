"""Live tests and the nightly job among bidders who react

The markets are those of the benchmark `reacting`. In the first table, the floors that would be best if bids stayed are
tested against no floor for 28 days, or for 56 in a switchback. The truth is their settled lift on all traffic. For
clusters, each of eight categories has campaigns of its own, and the log starts two weeks before the test. In a budget
split, each arm has its own copy of every campaign. The days needed are those that the plan gives for a lift of 3%.

In the second table, the nightly job starts from a week with no floor and runs for 60 nights of 20,000 auctions, with
its default settings. It is told no strategy and no budget, and sees no bid under its floors. The truth is a twin of the
market that meets the same auctions with no floor. The start is that twin's revenue, and a week is any seven days in a
row. The attainable lift is that of the best multiple of plain floors, found in the simulator.
"""

import math
from collections.abc import Callable
from copy import deepcopy
from functools import lru_cache

import numpy as np
import pandas as pd
from numpy.random import Generator

import floorwise as fw
from benchmarks.harness import Results
from benchmarks.reacting import drawn, fitted, history, rules_of, truth_of
from benchmarks.trials import frame_of, next_move
from floorwise.auction.auctions import CONTROL
from floorwise.backtesting.steps import problem_of
from floorwise.core.arrays import Floats, Ints
from floorwise.experiments.arms import ArmOptions
from floorwise.experiments.designs import plan_design
from floorwise.experiments.jobs import read_test
from floorwise.experiments.plan import KINDS, Design
from floorwise.nightly.ledger import statement
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller
from floorwise.replay.problem import Problem
from floorwise.simulate.paced import PacedMarket

TESTS = 20
JOBS = 10
NIGHTS = 60
SETTINGS = Settings(logs=[], live="-", target="csv", fields=["category"])
START_DAY = int(np.datetime64("2026-01-01").astype(int))
Arms = Callable[[Ints, int], list[str]]


def problem_from(market: PacedMarket, rows: pd.DataFrame) -> Problem:
    """Pose a log of this market."""
    return problem_of(fw.read_log(rows, **rules_of(market)), Seller())


def ran(market: PacedMarket, rng: Generator, days: int, table: RuleTable, arms: Arms | None) -> pd.DataFrame:
    """Return the log of some days in which the table is one arm."""
    return frame_of(market.rows(list(market.run(rng, days, market.priced_by([table], arms)))))


def always(name: str) -> Arms:
    """Return the schedule with one arm."""
    return lambda segment, _: [name] * len(segment)


@lru_cache(2)
def start_of(index: int, has_clusters: bool) -> tuple[PacedMarket, Generator, pd.DataFrame, Floats, float]:
    """Return a market after two weeks with no floor, its generator, its log, the floors to test and their true lift."""
    market, rng = drawn(2000 + index, daily=3000)
    if has_clusters:
        own = np.arange(len(market.strategy)) % len(market.sizes) == np.arange(len(market.sizes))[:, None]
        market = PacedMarket.draw(rng, 3000, market.slots.tolist(), presence=0.6 * own)
    before = ran(market, rng, 14, RuleTable.constant(0.0), always(CONTROL))
    floors = fitted(market, before.drop(columns=["strategy", "daily_budget", "arm"]), strategy="fixed")[1]
    return market, rng, before, floors, truth_of(market, days=16)(floors)


def tested(index: int, kind: str) -> tuple[bool, float]:
    """Return whether a test's interval holds the truth, and the days that its plan asks for."""
    market, rng, before, floors, truth = deepcopy(start_of(index, kind == "cluster"))
    keys = [(f"category-{at}",) for at in range(len(floors))]
    design = Design(
        max_loss=1, lift=0.03, multiples=(), kind=kind, unit="category" if kind == "cluster" else None, seed=index
    )
    plan = plan_design(
        RuleTable(fields=["category"], keys=keys, floors=floors.tolist()), None, problem_from(market, before), design
    )
    table = plan.tables[0].changed(share=0.5)
    names = [table.name, CONTROL]
    if kind == "budget-split":
        halves = [ran(deepcopy(market), rng, 31, table, always(name)) for name in names]
        rows = pd.concat([half.assign(auction_id=2 * half.auction_id + at) for at, half in enumerate(halves)])
        rows = rows[rows.time >= rows.time.min().floor("D") + pd.Timedelta(days=3)]
    elif kind == "switchback":
        flips = np.concatenate([rng.permutation(2) for _ in range(15)])
        rows = ran(market, rng, 56, table, lambda segment, day: [names[flips[(day - 14) // 2]]] * len(segment))
    elif kind == "cluster":
        arm_of = dict(map(tuple, plan.schedule[1:]))
        rows = pd.concat(
            [before, ran(market, rng, 28, table, lambda segment, _: [arm_of[keys[at][0]] for at in segment])]
        )
    else:
        rows = ran(market, rng, 28, table, None)
    unit = {"cluster": "category", "switchback": "period"}.get(kind)
    naming = ArmOptions(unit=unit, splits_budgets=kind == "budget-split")
    low, high = read_test(problem_from(market, rows), naming, in_detail=False).test.lift_interval or (-1, math.inf)
    return low <= truth <= high, plan.days_needed or math.inf


def nights(index: int) -> tuple[float, float, float, float, bool]:
    """Return the worst week's lift, the lift of the last 30 nights, the attainable one, the ledger's error, and
    whether its interval holds the truth."""
    market, rng = drawn(3000 + index, daily=20_000)
    small = drawn(3000 + index)[0]
    plain = fitted(small, history(small, rng), strategy="fixed")[1]
    attainable = max(map(truth_of(small, days=10), (multiple * plain for multiple in (0, 0.3, 0.5, 0.75, 1))))
    twin = deepcopy(market)
    twins_rng = deepcopy(rng)
    tables: list[RuleTable] = []
    memory = Memory()
    window: list[pd.DataFrame] = []
    money = []
    for night in range(7 + NIGHTS):
        hours = list(market.run(rng, 1, market.priced_by(tables)))
        twins = twin.run(twins_rng, 1, twin.priced_by([]))
        money.append([sum(hour.paid.sum() for hour in own) for own in (hours, twins)])
        window = [*window[-6:], frame_of(market.rows(hours)).drop(columns=["strategy", "daily_budget"])]
        if night >= 6:
            move = next_move(problem_from(market, pd.concat(window)), tables, memory, SETTINGS)
            tables = move.tables
            memory = move.memory
    ours, start = np.array(money[7:]).T
    weeks = np.convolve(ours, np.ones(7), "valid") / np.convolve(start, np.ones(7), "valid") - 1
    total = statement(memory.ledger, None, None)["total"]
    truth = sum(money[day.day - START_DAY][0] - money[day.day - START_DAY][1] for day in memory.ledger)
    low, high = total["gain_interval"]
    error = (total["gain"] - truth) / start.sum()
    return weeks.min(), ours[30:].sum() / start[30:].sum() - 1, attainable, error, low <= truth <= high


def run(results: Results) -> None:
    """Measure."""
    tests = np.array([[tested(index, kind) for kind in KINDS] for index in range(TESTS)])
    designs = dict(zip(KINDS, tests.swapaxes(0, 1), strict=True))
    rows = ((kind, f"{found[:, 0].mean():.2f}", f"{np.median(found[:, 1]):.0f}") for kind, found in designs.items())
    results.table(f"{TESTS} tests of each design", ("design", "coverage", "median days needed"), rows)
    for kind, found in designs.items():
        results.at_least(f"Coverage, {kind}", found[:, 0].mean(), 0.9)
    jobs = [nights(index) for index in range(JOBS)]
    header = ("worst week", "last 30 nights", "attainable", "the ledger's error", "within its interval")
    results.table(
        "The nightly job", header, ((*(f"{lift:+.1%}" for lift in job[:4]), "yes" if job[4] else "no") for job in jobs)
    )
    results.text(
        f"The job earned {sum(job[1] for job in jobs) / sum(job[2] for job in jobs):.2f} of the attainable lift."
    )
    results.at_least("The worst week's lift over the start", min(job[0] for job in jobs), -0.01)
    results.at_least("Runs in which the ledger's interval holds the truth", np.mean([job[4] for job in jobs]), 0.9)
