"""Timing, and writing results with the method and machine that gave them."""

import compileall
import json
import platform
import subprocess
import sys
import time
from collections.abc import Callable, Iterable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any, TypeVar

import floorwise
from floorwise.core.threads import thread_count
from floorwise.core.words import counted

RESULTS = Path(__file__).parent / "results"
MISSED = RESULTS / "missed.md"
T = TypeVar("T")


def timed(work: Callable[[], T]) -> tuple[float, T]:
    """Return the seconds that one call takes, and its result."""
    start = time.perf_counter()
    result = work()
    return time.perf_counter() - start, result


def best_times(*works: Callable[[], object], repeats: int = 5) -> list[float]:
    """Time rivals in turns, after a warm-up, and return the best time of each."""
    rounds = [[timed(work)[0] for work in works] for _ in range(repeats + 1)]
    return [min(times) for times in zip(*rounds[1:], strict=True)]


def in_own_process(module: str, function: str, *arguments: object) -> tuple[Any, float]:
    """Call a function in a fresh interpreter. Return its JSON result, and the peak resident memory in GiB."""
    code = (
        f"import json, re, {module} as m; result = m.{function}(*{arguments!r}); "
        "peak = re.search(r'VmHWM:\\s*(\\d+)', open('/proc/self/status').read())[1]; "
        "print(); print(json.dumps([result, int(peak) / 2**20]))"  # DuckDB may leave a progress bar on the line
    )
    output = subprocess.run([sys.executable, "-c", code], check=True, stdout=subprocess.PIPE, text=True).stdout
    result, peak = json.loads(output.splitlines()[-1])
    return result, peak


def compile_bytecode() -> None:
    """Compile floorwise's Python files, as pip does on installing. Otherwise a checkout may do so in every run."""
    compileall.compile_dir(Path(floorwise.__file__).parent, quiet=1)


class Results:
    """One Markdown page: a benchmark's docstring as its method, then its tables and targets."""

    def __init__(self, name: str, method: str) -> None:
        self._name = name
        self._commit = _commit()
        self._start = time.monotonic()
        self._parts = [f"# {method.strip()}"]
        self._targets: list[Sequence[str]] = []

    def text(self, text: str) -> None:
        """Add a paragraph."""
        print(text, end="\n\n", flush=True)
        self._parts.append(text)

    def table(self, title: str, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
        """Add a table."""
        lines = [header, ["---"] * len(header), *rows]
        self.text(f"## {title}\n\n" + "\n".join(f"| {' | '.join(map(str, line))} |" for line in lines))

    def at_most(self, what: str, measured: float, limit: float) -> None:
        """Record a target that is a ceiling."""
        self._targets.append(
            (what, f"{measured:.3g}", f"at most {limit:g}", "met" if measured <= limit else "**missed**")
        )

    def at_least(self, what: str, measured: float, limit: float) -> None:
        """Record a target that is a floor."""
        self._targets.append(
            (what, f"{measured:.3g}", f"at least {limit:g}", "met" if measured >= limit else "**missed**")
        )

    def write(self) -> None:
        """Write the page."""
        self.table("Targets", ("", "measured", "target", ""), self._targets)
        packages = ", ".join(f"{name} {version(name)}" for name in ("numpy", "numba", "lightgbm", "duckdb"))
        self.text(
            f"Measured at commit {self._commit} by `make bench ONLY={self._name}`, in "
            f"{(time.monotonic() - self._start) / 60:.1f} minutes on {counted(thread_count(), 'core')} of "
            f"{_processor()}, "
            f"with Python {platform.python_version()}, {packages}."
        )
        (RESULTS / f"{self._name}.md").write_text("\n\n".join(self._parts) + "\n", encoding="utf-8")
        MISSED.write_text(missed_targets(), encoding="utf-8")


def missed_targets() -> str:
    """Return a page of the targets that any other page marks as missed."""
    lines = ["# Missed targets", "", "Each page has the method, and the targets that are met.", ""]
    lines += ["| Page | Target | Measured | Wanted |", "| --- | --- | --- | --- |"]
    for page in sorted(set(RESULTS.glob("*.md")) - {MISSED}):
        rows = [row for row in page.read_text(encoding="utf-8").splitlines() if row.endswith(" **missed** |")]
        lines += [f"| [`{page.stem}`]({page.name}) {row.removesuffix(' **missed** |')}" for row in rows]
    return "\n".join(lines) + "\n"


def _commit() -> str:
    """Return the commit that is checked out, and say if the source differs from it."""

    def git(*arguments: str) -> str:
        return subprocess.run(
            ["git", *arguments], cwd=RESULTS.parents[1], capture_output=True, text=True
        ).stdout.strip()

    return git("rev-parse", "--short", "HEAD") + (" with changes" if git("status", "--porcelain", "src") else "")


def _processor() -> str:
    info = Path("/proc/cpuinfo")
    lines = info.read_text().splitlines() if info.exists() else []
    return next((line.partition(":")[2].strip() for line in lines if "model name" in line), platform.machine())
