"""Writing a log of the market ``paced``."""

from __future__ import annotations

import csv
import math
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Ints
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output
from floorwise.core.progress import step
from floorwise.policy.rules import RuleTable
from floorwise.read.files.text import read_small
from floorwise.read.writers import write_table
from floorwise.simulate.paced import SETTLING_DAYS, PacedMarket, Schedule, by_segment
from floorwise.simulate.sample import START
from floorwise.simulate.writing import Simulation

PACED = "paced"
_WORLD_SEED = 11  # draws the campaigns, which are the same for every seed of the user's
_MULTIPLES = (0.3, 0.45, 0.6, 0.75, 0.9)  # of each category's median value, among which the best floors are looked for
_MOST_DAILY = 5000  # auctions enough for that search


@dataclass(frozen=True)
class PacedRun:
    """How much to simulate, under which tables, and the schedule that says which of them runs when or where."""

    auctions: int
    days: int
    first_day: int
    seed: int
    tables: list[RuleTable] | None
    schedule: Path | None


def write_paced(run: PacedRun, slots: Sequence[float], flags: str, output: Output) -> Simulation:
    """Write the log. Unless a schedule moves them about, the campaigns have settled under its floors beforehand."""
    daily = math.ceil(run.auctions / run.days)
    market = PacedMarket.draw(np.random.default_rng(_WORLD_SEED), daily, slots)
    rng = np.random.default_rng([run.seed, run.first_day])
    market.world = rng.spawn(1)[0]
    no_floors = by_segment(np.zeros(len(market.sizes)))
    pricing = no_floors
    if run.tables:
        pricing = market.priced_by(run.tables, _read_schedule(run.schedule) if run.schedule else None)

    market.settle(rng, SETTLING_DAYS, no_floors if run.schedule else pricing)
    market.day = run.first_day
    hours = list(market.run(rng, run.days, pricing))
    rows = market.rows(hours)
    write_table(rows, output)

    step("Working out what floors can earn")
    small = PacedMarket.draw(np.random.default_rng(_WORLD_SEED), min(daily, _MOST_DAILY), slots)
    median_values = np.median(small.worth, axis=1)
    without_floors = small.settled_revenue(no_floors)
    best = max(small.settled_revenue(by_segment(multiple * median_values)) for multiple in _MULTIPLES)
    settled_lift = None
    if run.tables and not run.schedule:
        settled_lift = small.settled_revenue(pricing) / without_floors - 1
    return Simulation(
        auctions=sum(len(hour.segment) for hour in hours),
        rows=len(rows),
        no_reserve_revenue=without_floors,
        best_revenue=max(best, without_floors),
        attainable_lift=max(best / without_floors - 1, 0.0),
        fit_options=flags,
        settled_lift=settled_lift,
    )


def _read_schedule(path: Path) -> Schedule:
    """Read what ``experiment plan`` wrote for a switchback, or for clusters of categories."""
    lines = list(csv.reader(read_small(path).splitlines()))
    header = lines[0] if lines else []
    rows = [row for row in lines[1:] if len(row) == len(header)]

    def by_period(segment: Ints, day: int) -> list[str]:
        noon = f"{START.astype('M8[D]') + day}T12"  # ISO times sort as text
        arm = next((arm for start, end, arm in rows if start <= noon < end), CONTROL)
        return [arm] * len(segment)

    def by_category(segment: Ints, day: int) -> list[str]:
        arm_of = {row[0]: row[1] for row in rows}
        return [arm_of.get(f"category-{number}", CONTROL) for number in segment]

    if header == ["start", "end", "arm"]:
        return by_period
    if header == ["category", "arm"]:
        return by_category
    raise InputError("bad-file", f"{path} is no schedule of periods or categories. `experiment plan` writes one.")
