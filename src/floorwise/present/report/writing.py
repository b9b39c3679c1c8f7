"""``write_report``."""

from __future__ import annotations

from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike
from floorwise.pipeline.live import Reading
from floorwise.pipeline.results import Backtest, FitResult
from floorwise.present.report.page import write_page
from floorwise.present.report.views import View, backtest_view, experiment_view


def write_report(result: FitResult | Backtest | Reading, path: PathLike) -> None:
    """Write what ``fit`` or ``backtest`` returned as one HTML file, which opens offline."""
    write_page(view_of(result), path)


def view_of(result: FitResult | Backtest | Reading) -> View:
    """Return what the report says of a result."""
    if isinstance(result, FitResult):
        return backtest_view(result.backtest, result.methods)
    if not isinstance(result, Backtest | Reading):
        raise InputError("bad-option", f"A report needs the result of fit or backtest, not a {type(result).__name__}.")
    return backtest_view(result) if isinstance(result, Backtest) else experiment_view(result)
