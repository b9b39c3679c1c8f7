"""Run the named benchmarks, or all of them."""

import importlib
import os
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import compress

from benchmarks.harness import Results
from floorwise.core.threads import thread_count

#: These measure revenue or error rates, so each gets one core and they run side by side. The longest come first.
SHARING = (
    "reacting_live",
    "truth",
    "forest",
    "nightly",
    "ascending",
    "paper",
    "reports",
    "choices",
    "damaged",
    "seasons",
    "reacting",
    "small_seller",
    "intervals",
    "ablations",
    "units",
    "first_price",
    "rules",
    "buyers",
    "position",
    "leaks",
    "ladder",
    "experiments",
    "procurement",
)
#: These measure time, and get the machine to themselves.
ALONE = (
    "sweep",
    "dc",
    "sparse",
    "forest_time",
    "startup",
    "whole_job",
    "scoring",
    "sources",
    "scale",
    "serving",
    "reading",
    "growth",
    "large",
)


def measure(name: str) -> None:
    """Run one benchmark, and write its results."""
    if name not in (*SHARING, *ALONE):
        sys.exit(f"There is no benchmark {name!r}. Choose from {', '.join(sorted((*SHARING, *ALONE)))}.")
    module = importlib.import_module(f"benchmarks.{name}")
    results = Results(name, module.__doc__ or "")
    module.run(results)
    results.write()


def measure_all() -> None:
    """Run each in a process of its own, and go on if one fails."""

    def failed(name: str, threads: int) -> bool:
        limits = dict.fromkeys(("FLOORWISE_THREADS", "OMP_NUM_THREADS"), str(threads))
        return subprocess.run([sys.executable, "-m", "benchmarks", name], env=os.environ | limits).returncode != 0

    with ThreadPoolExecutor(thread_count()) as pool:
        failures = list(pool.map(lambda name: failed(name, 1), SHARING))
    failures += [failed(name, thread_count()) for name in ALONE]
    if any(failures):
        sys.exit(f"These failed: {', '.join(compress((*SHARING, *ALONE), failures))}.")


if __name__ == "__main__":
    for wanted in sys.argv[1:]:
        measure(wanted)
    if not sys.argv[1:]:
        measure_all()
