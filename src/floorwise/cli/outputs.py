"""The files that a command writes."""

from __future__ import annotations

from typing import TYPE_CHECKING, Any

import typer

import floorwise
from floorwise.core.errors import InputError
from floorwise.core.outputs import Output, OutputSet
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


class Outputs(OutputSet):
    """A command's outputs, none of which may replace a file that it reads. The file of ``--rejects`` is one."""

    def __init__(self, context: typer.Context, options: LogOptions | None = None) -> None:
        given = context.params
        overwrite = options.files.overwrite if options else given["overwrite"]
        sources = given.get("logs") or given.get("rows") or ()
        other_inputs = [given[name] for name in _INPUT_PARAMETERS if given.get(name)]
        super().__init__(overwrite, [*local_files(sources), *other_inputs])
        if options:
            self.optional(options.files.rejects)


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

    rows = [_statement_row(segment) for segment in result.to_dict()["segments"]]
    header = [result.segment_column, *list(rows[0])[1:]]
    output.write(as_csv([header, *(list(row.values()) for row in rows)]))
    if not quiet:
        say(f"Wrote the statements {output.path}.", stderr=True)


def _statement_row(segment: dict[str, Any]) -> dict[str, object]:
    """Return a segment's name and then its figures, with a column for each end of the lift's interval."""
    figures = dict(segment)
    figures["lift_low"], figures["lift_high"] = figures.pop("lift_interval") or (None, None)
    return {name: _rounded(figure) for name, figure in figures.items()}


def _rounded(cell: object) -> object:
    """Return a figure with eight significant digits, or to the cent if that is finer, so that sums still agree."""
    if not isinstance(cell, float):
        return cell
    return round(cell, 2) if abs(cell) >= _EIGHT_DIGITS_WITH_CENTS else float(f"{cell:.8g}")
