"""Installing, and the first fit

A fit reads 3,000 simulated auctions and learns the default floors, in a new process: once with nothing compiled, and
then with numba's cache. One log has only categories, and the other has numbers and times too. The peer is a script that
reads the same file with pandas, and fits LightGBM to the mean and four quantiles of the top bid. Warm times are the
best of three. Sizes are those of floorwise's required packages as installed here.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import metadata

from packaging.requirements import Requirement

from benchmarks.harness import best_times, compile_bytecode, timed
from benchmarks.trials import frame_of
from floorwise.simulate.sample import draw


def _sizes(name, found):
    package = metadata.distribution(name)
    if package.name not in found:
        found[package.name] = (
            sum(each.locate().stat().st_size for each in package.files if each.locate().is_file()) / 1e6
        )
        for needed in map(Requirement, package.requires or ()):
            if needed.marker is None or needed.marker.evaluate({"extra": ""}):
                _sizes(needed.name, found)
    return found


PEER = """
import sys, lightgbm, numpy as np, pandas as pd
rows = pd.read_csv(sys.argv[1]).dropna(subset="bid").sort_values("bid").groupby("auction_id").last()
x = rows.drop(columns=["bid", "bidder", "time"], errors="ignore")
x = x.astype({name: "category" for name in x if not pd.api.types.is_numeric_dtype(x[name])})
top, held = np.log(rows.bid.clip(1e-6)), np.arange(len(x)) % 5 == 0
for objective in [{"objective": "l2"}, *({"objective": "quantile", "alpha": q} for q in (0.2, 0.35, 0.5, 0.65))]:
    train = lightgbm.Dataset(x[~held], top[~held])
    settings = {"num_leaves": 8, "learning_rate": 0.05, "early_stopping_round": 30, "verbose": -1} | objective
    lightgbm.train(settings, train, 3000, [train.create_valid(x[held], top[held])])
"""


def _seconds(without):
    """Return the time of a first fit, of a warm one, and of the peer."""
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/bids.csv"
        frame_of(draw("exchange", 3000).rows()).drop(columns=without).to_csv(path, index=False)

        def python(*arguments):
            env = os.environ | {"NUMBA_CACHE_DIR": folder}
            return lambda: subprocess.run([sys.executable, *arguments], env=env, check=True, capture_output=True)

        fit = python("-m", "floorwise", "fit", path, "--auction", "second-price")
        return timed(fit)[0], *best_times(fit, python("-c", PEER, path), repeats=3)


def run(results):
    compile_bytecode()
    found = {"categories": _seconds(["time", "viewability", "visits"]), "numbers and times too": _seconds([])}
    rows = ((name, *(f"{seconds:.1f}" for seconds in own)) for name, own in found.items())
    results.table("Seconds for a small fit", ("features", "with nothing compiled", "warm", "the peer"), rows)
    sizes = Counter(_sizes("floorwise", {}))
    results.table(
        "Installed size",
        ("package", "MB"),
        [(name, round(size)) for name, size in (("all", sizes.total()), *sizes.most_common(9))],
    )
    for name, (cold, warm, peer) in found.items():
        results.at_most(f"First fit / warm fit, with {name}", cold / warm, 2.5)
        results.at_most(f"Warm fit / the peer, with {name}", warm / peer, 1.5)
