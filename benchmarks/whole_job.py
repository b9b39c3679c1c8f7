"""The whole job, against a script

Both start from a CSV file with a row for each bid, in a new process, and end with the lift over no floor on the latest
quarter of the auctions. The market has hundreds of sites and twenty unlike bidders, and was not used in tuning.

Ours is `floorwise fit FILE --auction second-price`, with its compiled code on disk. It also works out what the columns
mean, audits the log, compares methods, and gives an interval and three choices. The script is told the columns. It
reads them with pandas' pyarrow engine, as categories, and takes the top two bids. It then fits one early-stopped
LightGBM to the log of the top bid, and tunes one multiplier.

On the smallest file, two tables are measured as well: ours with `--for csv`, and that of a script which groups by the
best one or two labels, and gives each large segment its best floor.

The two run in turns, and the quicker of two runs is shown. Memory is the process's peak, and the cores that it kept
busy are its processor time over its time on the clock.
"""

import json
import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import NamedTuple

import numpy as np
import pyarrow as pa
import pyarrow.csv

from benchmarks import wide_markets
from benchmarks.harness import Results, compile_bytecode
from benchmarks.wide_markets import WideMarket

#: For each number of auctions, the most that our time may be, over the script's.
TARGETS = {200_000: 1.5, 1_000_000: 1.0, 2_000_000: 0.8}
_REPEATS = 2
_SCRIPT = Path(__file__).parent / "peers" / "whole_job.py"
_GROUP_BY = _SCRIPT.with_name("whole_group_by.py")


class Run(NamedTuple):
    seconds: float
    gib: float
    lift: float
    cores: float

    def cells(self) -> list[str]:
        return [f"{self.seconds:.1f}", f"{self.gib:.2f}", f"{self.lift:+.2%}", f"{self.cores:.1f}"]


def write_log(seed: int, count: int, path: str) -> None:
    """Write so many auctions of a wide market, with times to the second."""
    rows = WideMarket(seed).log(count, np.random.default_rng(count))
    table = pa.Table.from_pandas(rows.astype({"time": "M8[s]"}), preserve_index=False)
    pyarrow.csv.write_csv(table, path, pyarrow.csv.WriteOptions(quoting_style="none"))


def _write_in_own_process(seed: int, count: int, path: str) -> None:
    """Keep this process small, since a child's peak memory starts from its parent's."""
    code = f"from benchmarks.whole_job import write_log; write_log({seed}, {count}, {path!r})"
    subprocess.run([sys.executable, "-c", code], check=True)


def _measure(*arguments: str) -> Run:
    """Run Python with these arguments, which must print JSON with a lift."""
    start = time.perf_counter()
    with subprocess.Popen([sys.executable, *arguments], stdout=subprocess.PIPE) as process:
        assert process.stdout is not None
        output = process.stdout.read()
        _, status, usage = os.wait4(process.pid, 0)
    seconds = time.perf_counter() - start
    if status:
        raise subprocess.CalledProcessError(os.waitstatus_to_exitcode(status), process.args)
    cores = (usage.ru_utime + usage.ru_stime) / seconds
    return Run(seconds, gib=usage.ru_maxrss / 2**20, lift=json.loads(output)["lift"], cores=cores)


def _both(path: str, script: Path, *options: str) -> tuple[Run, Run]:
    """Return our quicker run, and the script's."""
    fit = ("-m", "floorwise", "fit", path, "--auction", "second-price", "--json", *options)
    runs = [(_measure(*fit), _measure(str(script), path)) for _ in range(_REPEATS)]
    ours, theirs = map(min, zip(*runs, strict=True))
    return ours, theirs


def run(results: Results, seed: int = wide_markets.UNSEEN[0]) -> None:
    compile_bytecode()
    ours: dict[int, Run] = {}
    script: dict[int, Run] = {}
    with tempfile.TemporaryDirectory() as folder:
        path = f"{folder}/bids.csv"
        for count in TARGETS:
            _write_in_own_process(seed, count, path)
            if not ours:  # the first of these runs also compiles the kernels
                tables = _both(path, _GROUP_BY, "--for", "csv")
                _both(path, _SCRIPT)
            ours[count], script[count] = _both(path, _SCRIPT)

    sides = {"floorwise": ours, "the script": script}
    results.table(
        "From the file to a held-out lift",
        ("auctions", "", "seconds", "peak GiB", "lift", "cores busy"),
        [(f"{count:,}", name, *runs[count].cells()) for count in TARGETS for name, runs in sides.items()],
    )
    small, large = min(TARGETS), max(TARGETS)
    results.table(
        f"Tables, from {small:,} auctions",
        ("", "seconds", "peak GiB", "lift", "cores busy"),
        [(name, *run.cells()) for name, run in zip(("floorwise", "GROUP BY"), tables, strict=True)],
    )
    results.table(
        f"At {large // small} times the size",
        ("", "times the seconds", "times the memory"),
        [
            (name, f"{runs[large].seconds / runs[small].seconds:.1f}", f"{runs[large].gib / runs[small].gib:.1f}")
            for name, runs in sides.items()
        ],
    )
    for count, limit in TARGETS.items():
        results.at_most(f"Our time / the script's, on {count:,}", ours[count].seconds / script[count].seconds, limit)
        lead = 100 * (ours[count].lift - script[count].lift)
        results.at_least(f"Our lift less the script's, in points, on {count:,}", lead, 0)
