"""Writing a simulated log, and the truth behind it."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.columns import Table
from floorwise.core.outputs import PathLike
from floorwise.core.progress import step
from floorwise.logs.writers import write_table
from floorwise.simulate.sample import Sample


@dataclass(frozen=True)
class Simulation:
    """What was written. Revenues are expected means per auction, over up to 5,000 of the auctions."""

    auctions: int
    rows: int
    no_reserve_revenue: float
    best_revenue: float
    attainable_lift: float


def write_simulation(sample: Sample, output: PathLike, truth: PathLike | None = None) -> Simulation:
    """Write a row per bid; and to ``truth``, apart so that no fit can see it, each auction's best reserve."""
    rows = sample.rows()
    step(f"Writing {len(rows):,} rows")
    write_table(rows, output)
    step("Working out the best reserves")
    if truth is not None:
        columns = {"auction_id": sample.ids, "best_reserve": sample.demand.best_reserves().round(6)}
        write_table(Table(len(sample.ids), columns), truth)  # type: ignore[arg-type]
    demand = sample.demand.take(slice(None, None, 1 + len(sample.ids) // 5001))
    plain, best = demand.revenue(np.column_stack([np.zeros(len(demand)), demand.best_reserves()])).mean(axis=0)
    return Simulation(len(sample.ids), len(rows), float(plain), float(best), float(best / plain - 1))
