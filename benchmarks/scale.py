"""The forest on millions of auctions

`ForestReserve().fit` on a dataframe of simulated auctions with 10 categories of 3 to 100,000 levels and 10 numbers.
Each size runs in a process of its own, after a warm-up. Peak memory includes the interpreter and the dataframe.
"""

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.harness import Results, in_own_process, timed
from floorwise.core.arrays import Floats


def _draw(count: int) -> tuple[pd.DataFrame, Floats]:
    rng, level, columns = np.random.default_rng(0), np.zeros(count), {}
    for index, size in enumerate((3, 5, 8, 12, 30, 60, 200, 1000, 10_000, 100_000)):
        codes = (size ** rng.random(count)).astype(np.int32)
        columns[f"c{index}"] = pd.Categorical.from_codes(codes, [f"level-{each}" for each in range(size + 1)])
        columns[f"x{index}"] = rng.normal(size=count)
        level += rng.normal(0, 0.15, size + 1)[codes] + 0.1 * np.sin(columns[f"x{index}"])
    level += 0.1 * columns["x0"] * columns["x1"]
    values = rng.lognormal(0, 0.5, (count, 2)) * (rng.random((count, 2)) < 0.7)
    return pd.DataFrame(columns, copy=False), np.exp(level)[:, None] * np.sort(values)[:, ::-1]


def measure(count: int) -> float:
    """Return the seconds of one fit."""
    fw.ForestReserve().fit(*_draw(5000))
    x, bids = _draw(count)
    return timed(lambda: fw.ForestReserve().fit(x, bids))[0]


def run(results: Results) -> None:
    """Measure."""
    found = {count: in_own_process(__name__, "measure", count) for count in (500_000, 5_000_000)}
    rows = ((f"{count:,}", f"{seconds:.1f}", f"{peak:.2f}") for count, (seconds, peak) in found.items())
    results.table("20 features", ("auctions", "seconds", "peak GiB"), rows)
    results.at_most("Peak GiB at 5M auctions", found[5_000_000][1], 4)
    results.at_most("Time at 5M / time at 500,000", found[5_000_000][0] / found[500_000][0], 12)
