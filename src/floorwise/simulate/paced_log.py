"""Writing a log of the market ``paced``."""

from __future__ import annotations

import csv
import math
from collections.abc import Callable, Sequence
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
from floorwise.simulate.paced import PacedMarket, by_segment
from floorwise.simulate.sample import START
from floorwise.simulate.writing import Simulation

PACED = "paced"
_WORLD = 11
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
    market = PacedMarket.drawn(np.random.default_rng(_WORLD), daily, slots)
    rng = np.random.default_rng([run.seed, run.first_day])
    market.world = rng.spawn(1)[0]
    none = by_segment(np.zeros(len(market.sizes)))
    pricing = market.priced_by(run.tables, _read_schedule(run.schedule)) if run.tables else none
    list(market.run(rng, 3, none if run.schedule else pricing))
    market.day = run.first_day
    hours = list(market.run(rng, run.days, pricing))
    rows = market.rows(hours)
    write_table(rows, output)
    step("Working out what floors can earn")
    small = PacedMarket.drawn(np.random.default_rng(_WORLD), min(daily, _MOST_DAILY), slots)
    plain = small.settled_revenue(none)
    best = max(small.settled_revenue(by_segment(multiple * np.median(small.worth, axis=1))) for multiple in _MULTIPLES)
    settled = small.settled_revenue(pricing) / plain - 1 if run.tables and not run.schedule else None
    count = sum(len(hour.segment) for hour in hours)
    return Simulation(count, len(rows), plain, max(best, plain), max(best / plain - 1, 0.0), flags, settled)


def _read_schedule(path: Path | None) -> Callable[[Ints, int], list[str]] | None:
    """Read what ``experiment plan`` wrote for a switchback, or for clusters of categories."""
    if path is None:
        return None
    lines = list(csv.reader(read_small(path).splitlines()))
    header = lines[0] if lines else []
    rows = [row for row in lines[1:] if len(row) == len(header)]
    if header not in (["start", "end", "arm"], ["category", "arm"]):
        raise InputError("bad-file", f"{path} is no schedule of periods or categories. `experiment plan` writes one.")

    def arms(segment: Ints, day: int) -> list[str]:
        if len(header) == 2:
            arm_of = {row[0]: row[1] for row in rows}
            return [arm_of.get(f"category-{at}", CONTROL) for at in segment]
        noon = f"{START.astype('M8[D]') + day}T12"
        return [next((arm for start, end, arm in rows if start <= noon < end), CONTROL)] * len(segment)

    return arms
