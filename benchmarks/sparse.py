"""Sparse input

Default `LinearReserve()` on simulated auctions with five one-hot fields of 2,000 Zipf-sized levels each. Each size
runs in a process of its own, after a warm-up, and peak memory includes the interpreter and the data. Revenue is on
100,000 new auctions; the peer is scikit-learn's sparse ridge with a held-out scale.
"""

import numpy as np
from scipy import sparse
from sklearn.linear_model import Ridge

import floorwise as fw
from benchmarks.harness import Results, in_own_process, timed
from benchmarks.peers.linear import Part
from floorwise.learn.scaling import exact_scale

FIELDS, LEVELS = 5, 2000


def _draw(count: int, seed: int) -> Part:
    rng, sizes = np.random.default_rng(seed), 1 / np.arange(1, LEVELS + 1)
    columns = rng.choice(LEVELS, (count, FIELDS), p=sizes / sizes.sum()) + LEVELS * np.arange(FIELDS)
    x = sparse.csr_array(
        (np.ones(columns.size), columns.ravel(), FIELDS * np.arange(count + 1)), shape=(count, FIELDS * LEVELS)
    )
    level = np.exp(x @ np.random.default_rng(0).normal(0, 0.25, x.shape[1]))
    values = rng.lognormal(0, 0.4, (count, 2)) * (rng.random((count, 2)) < 0.7)
    return Part(x, level[:, None] * np.sort(values)[:, ::-1])


def measure(count: int) -> list[float]:
    """Return our seconds and test share, and the peer's share."""
    fw.LinearReserve().fit(*_draw(200, 3))
    train, test = _draw(count, 1), _draw(100_000, 2)
    seconds, model = timed(lambda: fw.LinearReserve().fit(*train))
    cut = count * 4 // 5
    ridge = Ridge(10.0).fit(train.x[:cut], train.bids[:cut, 0])
    scale = exact_scale(ridge.predict(train.x[cut:]), *train.bids[cut:].T, np.ones(count - cut))
    return [seconds, test.share(model.predict), test.share(lambda x: scale * ridge.predict(x))]


def run(results: Results) -> None:
    """Measure."""
    found = {count: in_own_process(__name__, "measure", count) for count in (100_000, 1_000_000)}
    results.table(
        "10,000 columns",
        ("auctions", "seconds", "peak GiB", "share of top bids", "peer's share"),
        (
            (f"{n:,}", f"{s:.1f}", f"{peak:.2f}", f"{ours:.3f}", f"{peer:.3f}")
            for n, ((s, ours, peer), peak) in found.items()
        ),
    )
    results.at_most("Peak GiB at 1M auctions", found[1_000_000][1], 2)
    results.at_most("Time at 1M / time at 100,000", found[1_000_000][0][0] / found[100_000][0][0], 12)
