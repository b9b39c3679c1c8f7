"""Installing, and the first fit

A first fit reads 5,000 simulated auctions and learns the default floors, in a new process: once with nothing compiled,
and once with numba's cache. Sizes are those of floorwise's required packages as installed here.
"""

import os
import subprocess
import sys
import tempfile
from collections import Counter
from importlib import metadata

from packaging.requirements import Requirement

from benchmarks.harness import timed
from floorwise.apps.simulate.sample import draw
from floorwise.core.outputs import Output
from floorwise.read.writers import write_table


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


def run(results):
    with tempfile.TemporaryDirectory() as folder:
        write_table(draw("exchange", 5000).rows(), Output(f"{folder}/bids.csv"))
        command = [sys.executable, "-m", "floorwise", "fit", f"{folder}/bids.csv", "--auction", "second-price"]
        cold, warm = (
            timed(
                lambda: subprocess.run(
                    command, env=os.environ | {"NUMBA_CACHE_DIR": folder}, check=True, capture_output=True
                )
            )[0]
            for _ in range(2)
        )
    results.table("Seconds for a small fit", ("with nothing compiled", "warm"), [(f"{cold:.1f}", f"{warm:.1f}")])
    sizes = Counter(_sizes("floorwise", {}))
    results.table(
        "Installed size",
        ("package", "MB"),
        [(name, round(size)) for name, size in (("all", sizes.total()), *sizes.most_common(9))],
    )
    results.at_most("First fit / warm fit", cold / warm, 3)
