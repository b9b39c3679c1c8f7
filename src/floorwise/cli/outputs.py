"""The files that a command writes."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING

import typer

import floorwise
from floorwise.core.errors import InputError
from floorwise.core.file_kinds import FileKind
from floorwise.core.outputs import Output, PathLike, check_apart
from floorwise.exports.csv_table import as_csv
from floorwise.present.terminal import say
from floorwise.read.options import LogOptions
from floorwise.read.sources.paths import local_files

if TYPE_CHECKING:
    from floorwise.backtesting.results import Backtest
    from floorwise.catalogue.pricing import PricedCatalogue
    from floorwise.experiments.jobs import Reading
    from floorwise.fitting import FitResult
    from floorwise.totals.result import HistoryResult

#: The parameters of any command, besides its logs or rows, that may name a file which it reads.
_INPUT_PARAMETERS = (
    "policy",
    "lots",
    "against",
    "plan",
    "settings",
    "under",
    "min_floor",
    "max_floor",
    "floor_history",
)
_EIGHT_DIGITS_WITH_CENTS = 100_000


class Outputs:
    """A command's outputs. Each is checked as it is named, so that a refusal comes before any work."""

    def __init__(self, context: typer.Context, options: LogOptions | None = None) -> None:
        given = context.params
        self._overwrite = options.files.overwrite if options else given["overwrite"]
        self._sources = given.get("logs") or given.get("rows") or ()
        self._other_inputs = [given[name] for name in _INPUT_PARAMETERS if given.get(name)]
        self._named: list[Output] = []
        self.optional(options.files.rejects if options else None)

    def file(self, path: PathLike, kind: FileKind | None = None) -> Output:
        """Return the output of that name, once it is sure to replace no input and no other output."""
        output = Output(path, self._overwrite, [*local_files(self._sources), *self._other_inputs])
        output.check(kind)
        self._named.append(output)
        check_apart(self._named)
        return output

    def optional(self, path: PathLike | None, kind: FileKind | None = None) -> Output | None:
        """Return the same, if it has a name."""
        return self.file(path, kind) if path else None


def write_report(
    result: FitResult | Backtest | Reading | PricedCatalogue, output: Output | None, quiet: bool = False
) -> None:
    """Write the HTML report, if one is wanted, and say so unless ``quiet``."""
    if output:
        floorwise.write_report(result, output.path, overwrite=output.overwrite)
    if output and not quiet:
        say(f"Wrote the report {output.path}.", stderr=True)


def write_statement(result: Backtest | HistoryResult, output: Output | None, quiet: bool = False) -> None:
    """Write each segment's figures as CSV, if they are wanted, and say so unless ``quiet``."""
    if output is None:
        return
    if not isinstance(result, floorwise.Backtest) or result.segment_column is None:
        raise InputError("missing-column", "--statement needs a column to give statements for. Name it with --by.")

    rows = []
    for segment in result.breakdown.segments:
        figures = asdict(segment)
        low, high = figures.pop("lift_interval") or (None, None)
        rows.append({result.segment_column: figures.pop("name"), **figures, "lift_low": low, "lift_high": high})
    output.write(as_csv([list(rows[0]), *([*map(_rounded, row.values())] for row in rows)]))
    if not quiet:
        say(f"Wrote the statements {output.path}.", stderr=True)


def _rounded(cell: object) -> object:
    """Return a figure with eight significant digits, or to the cent if that is finer, so that sums still agree."""
    if not isinstance(cell, float):
        return cell
    return round(cell, 2) if abs(cell) >= _EIGHT_DIGITS_WITH_CENTS else float(f"{cell:.8g}")
