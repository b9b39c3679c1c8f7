"""Floors from a daily report

Each market has 48 cells of 100 to 200,000 requests a day, whose totals are sums of simulated auctions. There are four
kinds: second price with lognormal bidders; the same with heavy tails and a hidden shock to each auction; a few bidders
beside a campaign at a nearly fixed price; and first price. Prices have a weekly season and a common drift, and each
cell drifts and jumps by itself too.

After a week with no floors, `run` reads a report that lacks the floors each night, with its default settings. Revenue
is the expectation under the floors that ran. The attainable lift is that of each cell's best floor, given its price
level but not the day's jump. Shares are means over two seeds of each kind, none of which was used in development.

Each peer gets the one setting, of twelve, that is best over all these markets in hindsight. The ledger's interval is
checked after 60 days, in three more seeds of each kind, whose prices fall by 35% on day 40. For `fit`, each cell's
floor is drawn anew each week, around 0.8 times its best, with a spread of 0.5 in logs. With eight bidders in every
auction, where no floor gains, it is drawn around half the usual price.

The markets in which floors move more than prices have one seed of each kind. With retries, an app asks up to three
times and meets new bids. A backfill meets the same bids in two of the markets, and new ones 70% of the time in the
others. Three tiers meet the same bids 70% of the time. The report does not count users. A vendor's own floors are about
0.6 times the best. By hand, the job runs once a week with the settings that `init` writes, on two seeds of each kind,
and its weeks count from its first run.
"""

import copy
import tempfile
from collections.abc import Callable
from datetime import datetime, timedelta
from itertools import product
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.harness import Results, in_own_process, timed
from benchmarks.peers.reports import Steering, Thompson
from benchmarks.report_markets import DENSE, KINDS, ReportMarket, Waterfall
from floorwise.core.arrays import Floats

DAYS = 60
SETTINGS = 'logs = "report.csv"\nlive = "floors.csv"\ntarget = "csv"\n{}\n[log]\nrequests = "requests"\n{}\n'
PEERS: dict[str, tuple[Callable[..., Any], list[tuple[float, float]]]] = {
    "a Thompson bandit for each cell": (Thompson, [*product((2.0, 2.5, 3.0, 4.0), (0.02, 0.05, 0.1))]),
    "steering by fill": (Steering, [*product((0.7, 0.77, 0.84, 0.9), (0.4, 0.8, 1.5))]),
}


def shares(truths: Floats) -> Floats:
    """Return the share of the attainable lift in days 15 to 28, and in days 29 to 60."""
    plain, ours, best = np.array([truths[14:28].sum(axis=0), truths[28:].sum(axis=0)]).T
    return (ours - plain) / (best - plain)


def through_run(
    market: ReportMarket | Waterfall,
    settings: str = "",
    log: str = "",
    hour: float = 0.0,
    every: int = 1,
    days: int = DAYS,
) -> tuple[Floats, bool]:
    """Return each day's true revenues, and whether the last ledger's interval holds the true gain.

    The job runs at that ``hour``, once in so many days. ``settings`` and ``log`` are lines for its settings file.
    """
    floors = np.zeros(market.count)
    truths = []
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "floorwise.toml").write_text(SETTINGS.format(settings, log))
        for day in range(days):
            report, truth = market.trade(floors)
            truths.append(truth)
            report = report.drop(columns=["floor", "users"], errors="ignore")
            report.to_csv(folder / "report.csv", mode="a", header=not day, index=False)
            if day >= 6 and (day - 6) % every == 0:
                night = fw.job.run(folder / "floorwise.toml", as_of=datetime(2026, 1, 2) + timedelta(day, hours=hour))
                floors = fw.load(folder / "floors.csv").predict(market.labels)
    plain, ours, _ = np.sum(truths[7:], axis=0)
    low, high = night.ledger["total"]["gain_interval"]
    return np.array(truths), bool(low <= ours - plain <= high)


def through_peer(market: ReportMarket, kind: Callable[..., Any], setting: tuple[float, float]) -> Floats:
    """Return a peer's shares."""
    week, truths = map(list, zip(*(market.trade(np.zeros(market.count)) for _ in range(7)), strict=True))
    peer = kind(week, *setting)
    for _ in range(7, DAYS):
        report, truth = market.trade(peer.floors())
        peer.learn(report)
        truths.append(truth)
    return shares(np.array(truths))


def weekly_history(market: ReportMarket, weeks: int) -> pd.DataFrame:
    """Return a report whose floors changed at random each week."""
    rng = np.random.default_rng(market.seed)
    centre = 0.75 if market.kind == DENSE else 0.8 * market.best_floors
    floors = ((centre * market.scale * rng.lognormal(0, 0.5, market.count)) for _ in range(weeks))
    return pd.concat([market.trade(each.round(2))[0] for each in floors for _ in range(7)], ignore_index=True)


def one_fit(market: ReportMarket) -> tuple[float, bool]:
    """Return a fit's share of the attainable lift in the next week, and whether its interval holds its true lift."""
    rows = weekly_history(market, 12)
    result = fw.fit(fw.read_log(rows, requests="requests"), varied_at_random=True)
    new, old = (
        np.sum([twin.trade(floors)[1] for _ in range(7)], axis=0)
        for twin, floors in (
            (copy.deepcopy(market), result.policy.predict(market.labels)),
            (market, rows.floor.to_numpy()[-market.count :]),
        )
    )
    low, high = result.backtest.lift_interval
    return (new[1] - new[0]) / max(new[2] - new[0], 1e-9), bool(low <= new[1] / old[1] - 1 <= high)


def moving_markets() -> dict[str, list[tuple[Floats, bool]]]:
    """Return the runs in each sort of market where floors move more than one cell's price on one day."""
    persistences = (1.0, 0.3, 0.3, 1.0)
    return {
        "Retries": [through_run(Waterfall(kind, 1, tries=3)) for kind in KINDS],
        "A backfill": [
            through_run(Waterfall(kind, 1, tiers=2, persistence=persistence))
            for kind, persistence in zip(KINDS, persistences, strict=True)
        ],
        "Floors set at any hour": [
            through_run(ReportMarket(kind, 1, hour=hour), hour=hour)
            for kind, hour in zip(KINDS, (5, 11, 16, 21), strict=True)
        ],
        "Three tiers": [through_run(Waterfall(kind, 1, tiers=3, persistence=0.7)) for kind in KINDS],
        "Against a vendor's own floors": [
            through_run(ReportMarket(kind, 1, is_optimized=True), log='baseline = "as-it-was"') for kind in KINDS
        ],
    }


def by_hand(market: ReportMarket) -> tuple[float, bool]:
    """Return the share of the attainable lift in weeks five to eight, and whether the ledger's interval holds."""
    truths, holds = through_run(market, 'cadence = "7d"\nmax_changes = 12', every=7, days=63)
    plain, ours, best = truths[35:].sum(axis=0)
    return (ours - plain) / (best - plain), holds


def measure_money(results: Results) -> None:
    """Measure the markets in which floors move requests, the weekly routine, and strong competition."""
    runs = moving_markets()
    late_share = {name: np.mean([shares(truths)[1] for truths, _ in own]) for name, own in runs.items()}
    held = {name: [holds for _, holds in own] for name, own in runs.items()}
    rows = [(name, f"{late_share[name]:.2f}", f"{sum(held[name])} of {len(held[name])}") for name in runs]
    weekly = np.array([by_hand(ReportMarket(*case)) for case in product(KINDS, (1, 2))])
    rows.append(("By hand, in weeks five to eight", f"{weekly[:, 0].mean():.2f}", f"{weekly[:, 1].sum():.0f} of 8"))
    results.table("Where floors move more than prices", ("", "share in days 29 to 60", "ledgers that hold"), rows)

    for name in ("Retries", "A backfill", "Floors set at any hour"):
        results.at_least(f"{name}: share in days 29 to 60", late_share[name], 0.85)
    results.at_least(
        "Runs in those markets in which the ledger's interval holds, of 20", np.mean([*held.values()]), 0.9
    )
    results.at_least("By hand: share in weeks five to eight", weekly[:, 0].mean(), 0.9)
    dense = [one_fit(ReportMarket(DENSE, seed, count=24))[1] for seed in range(1, 16)]
    results.at_least("Eight bidders: fits whose interval holds, of 15", float(np.mean(dense)), 0.9)


def seconds_to_fit(path: str) -> float:
    """Read a report, and fit it. Its apps are copies, so their labels are named, or they would pass for networks."""
    return timed(lambda: fw.fit(fw.read_log(path, requests="requests", features="app,ad_unit,country")))[0]


def growth() -> Floats:
    """Return the seconds and the GiB for a year of 500 and of 5,000 cells, which are copies of 50."""
    year = weekly_history(ReportMarket(KINDS[0], 1, count=50), 52)
    with tempfile.TemporaryDirectory() as folder:
        found = []
        for copies in (10, 100):
            path = f"{folder}/{copies}.csv"
            pd.concat([year.assign(app=f"app-{number}") for number in range(copies)]).to_csv(path, index=False)
            found.append(in_own_process(__name__, "seconds_to_fit", path))
    return np.array(found)


def run(results: Results) -> None:
    """Measure."""
    cases = [*product(KINDS, (1, 2))]
    found = {"floorwise": np.array([shares(through_run(ReportMarket(*case))[0]) for case in cases])}
    markets = [ReportMarket(*case) for case in cases]
    for name, (kind, settings) in PEERS.items():
        tried = (np.array([through_peer(copy.deepcopy(each), kind, own) for each in markets]) for own in settings)
        found[name] = max(tried, key=np.mean)

    def pair(values: Floats) -> str:
        return "{:.2f}, {:.2f}".format(*values.mean(axis=0))

    rows = [(kind, *(pair(each[2 * at : 2 * at + 2]) for each in found.values())) for at, kind in enumerate(KINDS)]
    title = "Share of the attainable lift in days 15 to 28, and in days 29 to 60"
    results.table(title, ("market", *found), [*rows, ("all", *map(pair, found.values()))])

    others = {
        "Floors change once a week": ([ReportMarket(kind, 1) for kind in KINDS], 'cadence = "7d"'),
        "10 cells": ([ReportMarket(kind, 1, count=10) for kind in KINDS], ""),
        "First-price bidders take a week to adjust": ([ReportMarket(KINDS[3], 1, bidders="slowly")], ""),
        "The same, and floors change once a week": ([ReportMarket(KINDS[3], 1, bidders="slowly")], 'cadence = "7d"'),
    }
    rows = [
        (name, pair(np.array([shares(through_run(market, settings)[0]) for market in own])))
        for name, (own, settings) in others.items()
    ]
    results.table("Harder cases", ("", "the same shares"), rows)

    fits = np.array([one_fit(ReportMarket(*case)) for case in product(KINDS, (1, 2, 3))]).reshape(len(KINDS), 3, 2)
    rows = [
        (kind, f"{own[:, 0].mean():.2f}", f"{own[:, 1].sum():.0f} of 3") for kind, own in zip(KINDS, fits, strict=True)
    ]
    results.table("One fit on twelve weeks", ("market", "share of the attainable lift", "intervals that hold"), rows)
    sizes = growth()
    rows = [(cells, f"{own[0]:.1f}", f"{own[1]:.2f}") for cells, own in zip(("500", "5,000"), sizes, strict=True)]
    results.table("A year of days", ("cells", "seconds", "GiB"), rows)

    ours, *peers = (each.mean(axis=0) for each in found.values())
    ignoring = (through_run(ReportMarket(KINDS[3], seed, bidders="never"))[0][7:].sum(axis=0) for seed in (1, 2))
    held = [through_run(ReportMarket(*case, crash=40))[1] for case in product(KINDS, (3, 4, 5))]
    results.at_least("Share in days 15 to 28", ours[0], 0.85)
    results.at_least("Share in days 29 to 60", ours[1], 0.93)
    results.at_least("Lead over the better peer, in the worse period", float((ours - np.max(peers, axis=0)).min()), 0)
    results.at_most("Share lost where bidders ignore floors", max(1 - each[1] / each[0] for each in ignoring), 0.01)
    results.at_least("Runs in which the ledger's interval holds, of 12", float(np.mean(held)), 0.9)
    results.at_least("One fit: share of the attainable lift", fits[:, :, 0].mean(), 0.9)
    measure_money(results)
    results.at_most("Time for ten times the cells", sizes[1, 0] / sizes[0, 0], 12)
    results.at_most("Memory for ten times the cells", sizes[1, 1] / sizes[0, 1], 12)
