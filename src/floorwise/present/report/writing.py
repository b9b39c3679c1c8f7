"""``write_report``."""

from __future__ import annotations

from floorwise.core.errors import InputError
from floorwise.core.outputs import Output, PathLike
from floorwise.pipeline.catalogue import PricedCatalogue
from floorwise.pipeline.history_result import HistoryResult
from floorwise.pipeline.live import Reading
from floorwise.pipeline.results import Backtest, FitResult
from floorwise.present.catalogue import catalogue_view
from floorwise.present.history import history_view
from floorwise.present.report.page import write_page
from floorwise.present.report.views import View, backtest_view, experiment_view


def write_report(
    result: FitResult | Backtest | HistoryResult | Reading | PricedCatalogue, path: PathLike, *, overwrite: bool = False
) -> None:
    """Write what ``fit``, ``backtest`` or ``price_catalogue`` returned as one HTML file, which opens offline.

    It replaces a file that is no report only with ``overwrite``, and never the log that the result came from.
    """
    if isinstance(result, PricedCatalogue):
        write_page(catalogue_view(result), Output(path, overwrite, result.files))
        return
    view = view_of(result)
    scored = result.backtest if isinstance(result, FitResult) else result
    audit = scored.detail.audit if isinstance(scored, Backtest) else scored.audit
    write_page(view, Output(path, overwrite, audit.files))


def view_of(result: FitResult | Backtest | HistoryResult | Reading) -> View:
    """Return what the report says of a result."""
    methods = result.methods if isinstance(result, FitResult) else ()
    result = result.backtest if isinstance(result, FitResult) else result
    if isinstance(result, HistoryResult):
        return history_view(result)
    if not isinstance(result, Backtest | Reading):
        raise InputError("bad-option", f"A report needs the result of fit or backtest, not a {type(result).__name__}.")
    return backtest_view(result, methods) if isinstance(result, Backtest) else experiment_view(result)
