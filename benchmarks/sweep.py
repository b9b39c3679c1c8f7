"""The best single reserve

`best_reserve` on 10 million simulated auctions, its input checks included, beside NumPy's sorts. Rivals take turns,
and each time is the best of five warm runs. NumPy sorts on one thread, so the target is judged on one thread too.
"""

import os
from collections.abc import Iterator
from unittest.mock import patch

import numpy as np

import floorwise as fw
from benchmarks.harness import Results, best_times
from floorwise.core.arrays import Floats

AUCTIONS = 10_000_000
GAMMA = 0.1


def _bids() -> Iterator[tuple[str, Floats, Floats]]:
    rng = np.random.default_rng(0)
    pair = rng.lognormal(0, 1, (2, AUCTIONS))
    yield "two lognormal bids", pair.max(axis=0), pair.min(axis=0)
    yield "lognormal, 40% with one bid", pair.max(axis=0), pair.min(axis=0) * (rng.random(AUCTIONS) > 0.4)
    pair = rng.random((2, AUCTIONS))
    yield "two uniform bids", pair.max(axis=0), pair.min(axis=0)


def _measure(top: Floats, second: Floats) -> list[float]:
    points = np.concatenate([second, top, (1 + GAMMA) * top])

    def on_one_thread() -> None:
        with patch.dict(os.environ, FLOORWISE_THREADS="1"):
            fw.best_reserve(top, second)

    return [
        *best_times(lambda: (np.sort(top), np.sort(second)), lambda: fw.best_reserve(top, second), on_one_thread),
        *best_times(lambda: np.argsort(points), lambda: fw.best_reserve(top, second, GAMMA)),
    ]


def run(results: Results) -> None:
    """Measure."""
    times = {name: _measure(top, second) for name, top, second in _bids()}
    results.table(
        "Seconds",
        ("bids", "two sorts", "best_reserve", "on one thread", "argsort of 3m", f"gamma = {GAMMA}"),
        ([name, *(f"{each:.3f}" for each in row)] for name, row in times.items()),
    )
    results.at_most(
        "True loss on one thread / two sorts, worst case", max(row[2] / row[0] for row in times.values()), 0.2
    )
    results.at_most("Surrogate / argsort, worst case", max(row[4] / row[3] for row in times.values()), 0.5)
