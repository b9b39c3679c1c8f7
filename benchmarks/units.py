"""Live tests in which clusters or periods drew the arms

Each run is a log of 150 simulated auctions a day for each of ten or more categories, with revenue alone. Categories
differ in size (sd 0.7, in logs) and in price (sd 0.05 or 0.3). Prices also have a daily and a weekly season, and a
shock for each day (sd 0.05) that partly lasts to the next. The log does not say what drew the arms, so the unit has to
be found. Each test is read after every day. A false winner is any day on which an arm that earns the same has its
interval above zero. Power is the share of runs in which a true lift of 10% is found. The peer is the same interval,
counting auctions.
"""

from functools import cache

import numpy as np
import pandas as pd
from numpy.random import Generator
from scipy.signal import lfilter

from benchmarks.harness import Results
from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.core.arrays import starts_of
from floorwise.core.columns import Categories, Table
from floorwise.experiments.arms import ArmOptions
from floorwise.experiments.jobs import read_test
from floorwise.policy.seller import Seller
from floorwise.read.log import AuctionLog
from floorwise.read.options import log_options
from floorwise.read.reading import read_outcomes
from floorwise.replay.problem import Problem, pose

RUNS = 200
_EACH_DAY = 1500


@cache
def _small_log() -> AuctionLog:
    """Return a log with a test's columns. Each run puts its own auctions in it, which saves half the time."""
    rows = pd.DataFrame({"time": pd.date_range("2026-01-01", periods=40), "revenue": np.linspace(1, 2, 40)})
    rows = rows.assign(category=["c0", "c1"] * 20, arm=["control", "control", "new", "new"] * 10)
    return read_outcomes(rows, log_options({"revenue": "revenue"}), ())


def drawn_test(rng: Generator, unit: str, count: int, spread: float, days: int, lift: float) -> Problem:
    """Return a test in which so many units drew their arm."""
    clusters = count if unit == "category" else 10
    when = np.sort(rng.uniform(0, days, _EACH_DAY * days))
    sizes = rng.lognormal(0, 0.7, clusters)
    category = rng.choice(clusters, len(when), p=sizes / sizes.sum())
    shocks = lfilter([0.8], [1, -0.6], rng.normal(0, 0.05, days))
    season = 0.2 * np.sin(2 * np.pi * when) + 0.1 * ((when + 3) % 7 >= 5) + shocks[when.astype(int)]
    level = np.exp(rng.normal(0, spread, clusters)[category] + season)
    drawn = {"category": category, "period": (when * count / days).astype(int), "auction": np.arange(len(when))}[unit]
    is_new = rng.permutation(np.arange(max(count, drawn.max() + 1)) % 2)[drawn]
    revenue = level * rng.lognormal(0, 0.6, len(when)) * (rng.random(len(when)) < 0.8) * (1 + lift * is_new)
    time = np.datetime64("2026-01-01", "us") + (when * 86_400e6).astype("m8[us]")
    categories = Categories.from_codes(category, [f"c{number}" for number in range(clusters)])
    auctions = Auctions(
        bids=Bids(revenue[revenue > 0], starts_of(revenue > 0)),
        columns=Table(len(when), {"category": categories, "time": time}),
        time=time,
        arm=Categories.from_codes(is_new, ["control", "new"]),
        booked=revenue,
    )
    return pose(_small_log().with_auctions(auctions), Seller())


def read(problem: Problem, unit: str | None = None) -> tuple[bool, str]:
    """Return whether the new arm won on any day, and the unit that was counted."""
    result = read_test(problem, ArmOptions(unit=unit))
    intervals = [day["arms"][1].lift_interval for day in result.detail.days]
    return any(interval[0] > 0 for interval in intervals if interval), result.test.unit


def measure(unit: str, count: int, spread: float, days: int) -> list[float]:
    """Return how often the unit is found, our false winners and the peer's, and our power."""
    rng = np.random.default_rng([count, days, round(100 * spread)])
    found = []
    for run in range(RUNS):
        same = drawn_test(rng, unit, count, spread, days, 0.0)
        wins, named = read(same)
        others = (np.nan, np.nan)
        if run % 2:
            others = read(same, "auction")[0], read(drawn_test(rng, unit, count, spread, days, 0.1))[0]
        found.append([named == unit, wins, *others])
    return np.nanmean(found, axis=0).tolist()


def run(results: Results) -> None:
    """Measure."""
    cases = [("auction", 2, 0.3, 14)]
    cases += [("category", count, spread, 14) for count in (8, 24, 100) for spread in (0.05, 0.3)]
    cases += [("period", count, 0.3, days) for count, days in ((14, 14), (28, 28), (56, 14), (56, 56))]
    found = [(*case, *measure(*case)) for case in cases]
    header = ("unit", "units", "prices' sd", "days", "unit found", "false winners", "the peer's", "power")
    rows = (
        (unit, "all" if unit == "auction" else count, spread, days, *(f"{share:.3f}" for share in shares))
        for unit, count, spread, days, *shares in found
    )
    results.table(f"{RUNS} runs each, and half as many for the last two columns", header, rows)
    results.at_most("False winners, worst case", max(row[5] for row in found), 0.05)
