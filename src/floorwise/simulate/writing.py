"""Writing a simulated log, and the truth behind it."""

from __future__ import annotations

from dataclasses import dataclass

from floorwise.core.columns import Table
from floorwise.core.outputs import Output
from floorwise.core.progress import step
from floorwise.read.writers import write_table
from floorwise.simulate.sample import Sample
from floorwise.simulate.venues import Venue


@dataclass(frozen=True)
class Simulation:
    """What was written. Revenues are expected means per auction, over up to 5,000 of the auctions."""

    auctions: int
    rows: int
    no_reserve_revenue: float
    best_revenue: float
    attainable_lift: float
    fit_options: str
    settled_lift: float | None = None


def write_simulation(sample: Sample, venue: Venue, output: Output, truth: Output | None = None) -> Simulation:
    """Write a row per bid; and to ``truth``, apart so that no fit can see it, each auction's best reserve."""
    rows = venue.rows(sample)
    step(f"Writing {len(rows):,} rows")
    write_table(rows, output)
    step("Working out the best reserves")
    if truth is not None:
        columns = {"auction_id": sample.ids, "best_reserve": venue.best_reserves(sample).round(6)}
        write_table(Table(len(sample.ids), columns), truth)  # type: ignore[arg-type]
    without_reserve, best = venue.revenues(sample)
    return Simulation(
        auctions=len(sample.ids),
        rows=len(rows),
        no_reserve_revenue=without_reserve,
        best_revenue=best,
        attainable_lift=best / without_reserve - 1 if without_reserve else 0.0,
        fit_options=venue.flags,
    )
