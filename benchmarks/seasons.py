"""Floors through a peak and a fall

Prices swing by 8% within each week, rise by 30% on day 14, and fall by 35% from there on day 28. Each day has 60,000
simulated second-price auctions, and floors go by country and device. Revenue is the exact expectation.

One fit learns from the first 28 days, with no floors, and `backtest --prices 0.65` states its lift after the fall. The
truth is the lift of those floors over the following week. The nightly job runs with its default settings on logs that
lack the bids under its floors, and its control counts against it. The attainable lift is that of each day's exact best
floors. In the run with contracts, a third of the countries have a minimum that lies above their best floor.
"""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

import floorwise as fw
from benchmarks.harness import Results
from benchmarks.nightly import FIELDS, SETTINGS, World
from benchmarks.trials import fit_table, log_of, next_move
from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory
from floorwise.policy.policy import with_control
from floorwise.policy.rules import RuleTable
from floorwise.replay.problem import pose
from floorwise.simulate.bidding import served

AUCTIONS = 60_000
PEAK, FALL = 14, 28


@dataclass(frozen=True)
class Seasonal(World):
    """A market whose prices all move together."""

    def factor(self, rows: Table, night: int) -> Floats:
        level = (1.3 if night >= PEAK else 1.0) * (0.65 if night >= FALL else 1.0)
        return np.full(len(rows), level * (1 + 0.08 * np.sin(2 * np.pi * night / 7)))


def one_fit(world: World) -> tuple[float, float]:
    """Return the stated and the true lift after the fall."""
    logs = [log_of(world.sample(night, AUCTIONS), "second-price") for night in range(FALL)]
    log = logs[0].with_auctions(Auctions.joined([each.auctions for each in logs]))
    policy = fit_table(log, fields=FIELDS, against=0).policy
    last_week = log.with_auctions(Auctions.joined([each.auctions for each in logs[-7:]]))
    week = range(FALL, FALL + 7)
    gain = sum(world.gain(policy.rules.main.predict(world.segments), night) for night in week)
    base = sum(world.revenue[:, 0] @ world.factor(world.segments, night) for night in week)
    return fw.backtest(policy, last_week, against=0, prices=0.65).lift, gain / base


def nights(world: World, settings: Settings, count: int) -> Iterator[list[RuleTable]]:
    """Yield the tables that run on each day."""
    tables: list[RuleTable] = []
    memory = Memory()
    window: list[Auctions] = []
    for night in range(count):
        live = with_control(tables, settings.seller)
        yield live
        log = log_of(served(world.sample(night, AUCTIONS), live), "second-price")
        window = [*window[-6:], log.auctions]
        move = next_move(pose(log.with_auctions(Auctions.joined(window)), settings.seller), tables, memory, settings)
        tables = move.tables
        memory = move.memory


def share_after_the_fall(world: World, calendar: dict[str, float]) -> float:
    """Return the job's share of the attainable lift over two weeks."""
    days = list(enumerate(nights(world, SETTINGS.model_copy(update={"calendar": calendar}), FALL + 14)))[FALL:]
    ours = sum(each.share * world.gain(each.predict(world.segments), night) for night, live in days for each in live)
    return ours / sum(world.gain(world.best(night), night) for night, _ in days)


def traffic_under_contracts(world: World) -> float:
    """Return the largest share of a day's traffic that ran under a minimum."""
    countries = world.segments.categories("country")
    least = {
        countries.levels[code]: round(1.2 * world.best(0)[countries.codes == code].max(), 2) for code in range(0, 30, 3)
    }
    contracts = RuleTable(fields=["country"], keys=[(name,) for name in least], floors=list(least.values()))
    settings = SETTINGS.model_copy(update={"min_floor": contracts})
    shares = []
    for night, live in enumerate(nights(world, settings, FALL + 4)):
        logged = served(world.sample(night, AUCTIONS), live).features
        minimum = settings.seller.least(logged)
        shares.append(float(np.mean(logged.numbers("floor") < minimum)))
    return max(shares)


def run(results: Results) -> None:
    """Measure."""
    worlds = [Seasonal.of(market, 0) for market in ("exchange", "level")]
    calendar = {str(np.datetime64("2026-01-01") + FALL): 0.65}
    fits = np.array([one_fit(world) for world in worlds])
    shares = np.array([[share_after_the_fall(world, known) for known in (calendar, {})] for world in worlds])
    rows = (
        (world.market, *(f"{lift:+.1%}" for lift in lifts), *(f"{share:.3f}" for share in own))
        for world, lifts, own in zip(worlds, fits, shares, strict=True)
    )
    header = ("market", "one fit: stated", "true", "the job's share, with the calendar", "without")
    results.table("After the fall", header, rows)
    results.at_most("One fit: the largest error, in points", 100 * float(np.abs(np.diff(fits)).max()), 1)
    results.at_least("The job with the calendar, worst market", shares[:, 0].min(), 0.9)
    results.at_least("The job without it, worst market", shares[:, 1].min(), 0.8)
    results.at_most("Traffic under a contract's minimum, worst day", traffic_under_contracts(worlds[0]), 0)
