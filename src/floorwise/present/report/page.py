"""A view to one HTML file."""

from __future__ import annotations

import base64
import gzip
from collections.abc import Callable
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader, pass_context

import floorwise
from floorwise.backtesting.results import Backtest
from floorwise.catalogue.pricing import PricedCatalogue
from floorwise.core.callers import as_typed
from floorwise.core.errors import InputError, Notice
from floorwise.core.outputs import Output, PathLike
from floorwise.core.words import Words, amount, lift_text
from floorwise.experiments.jobs import Reading
from floorwise.fitting import FitResult
from floorwise.present.catalogue import catalogue_view
from floorwise.present.report.history import history_view
from floorwise.present.report.views import View, backtest_view, experiment_view
from floorwise.present.report.wording import floor_text, gain_in_column, largest_size, price_text, range_text
from floorwise.totals.result import HistoryResult

_MOST_BYTES = 2_900_000  # of a page
_MOST_RULES = 3000
_MOST_WARNINGS = 50
#: The parts of a view that may name an option.
_MESSAGES = ("why", "to_do", "warnings", "notes", "rests_on", "next_step", "seasons", "audit")
_LONGEST = 600  # characters of any one text


def write_page(view: View, output: Output) -> None:
    """Write the report, atomically."""
    output.write(render(view))


def render(view: View) -> str:
    """Return the report's HTML. If it would be too large, the rules that matter least are left out."""
    template = _environment().get_template(view.get("page", "report.html"))

    rules = view.get("rules", [])
    context = {
        "words": Words().terms,
        "layout": "base.html",
        **view,
        "charts": _clipped(view.get("charts", {})),
        "warnings": _not_yet_said(view)[:_MOST_WARNINGS],
        "rule_count": len(rules),
        "version": floorwise.__version__,
    }
    shown = min(len(rules), _MOST_RULES)
    while True:
        text = template.render(context, rules=rules[:shown], plotly=_plotly)
        if len(text.encode()) <= _MOST_BYTES or shown == 0:
            return text
        shown = shown * 3 // 4


@cache
def _environment() -> Environment:
    """Return the templates and their filters. Each template is compiled once, when it is first used."""
    environment = Environment(loader=PackageLoader("floorwise.present.report"), autoescape=True, finalize=_clipped)
    environment.filters |= {
        # Jinja would otherwise spell a constant once, for whichever caller first needed the template.
        "as_typed": pass_context(lambda _, message: as_typed(message)),
        "price": price_text,
        "floor": floor_text,
        "gain": gain_in_column,
        "largest": largest_size,
        "range": range_text,
        "amount": amount,
        "round_sum": lambda value: amount(value, None).removesuffix(".00"),
        "lift": lift_text,
        "percent": "{:+.1%}".format,
        "share": "{:.1%}".format,
    }
    return environment


def _not_yet_said(view: View) -> list[Notice]:
    """Return each warning once, and none that the top of the page already gives as its reason or as a step."""
    said = [view.get("why") or "", *view.get("to_do", ())]
    by_message = {warning.message: warning for warning in view.get("warnings", ())}
    return [
        warning
        for message, warning in by_message.items()
        if not any(message == text or message in _clipped(text) for text in said)
    ]


@cache
def _plotly() -> str:
    """Return plotly.js, packed to a third of its size. The page unpacks it."""
    script = (resources.files("plotly") / "package_data" / "plotly.min.js").read_bytes()
    return base64.b64encode(gzip.compress(script, 6, mtime=0)).decode()


def _clipped(value: Any) -> Any:
    """Cut users' text to a length that a page can hold."""
    if isinstance(value, dict):
        return {key: _clipped(inner) for key, inner in value.items()}
    if isinstance(value, list | tuple):
        return [_clipped(inner) for inner in value]
    if type(value) is str and len(value) > _LONGEST:  # not a subclass, since Markup must stay whole
        return value[:_LONGEST] + "..."
    return value


def write_report(
    result: FitResult | Backtest | HistoryResult | Reading | PricedCatalogue, path: PathLike, *, overwrite: bool = False
) -> None:
    """Write a result as one HTML file, which opens offline.

    Parameters
    ----------
    result : FitResult, Backtest, HistoryResult, Reading or PricedCatalogue
    path : path
        It may never be the log that the result came from.
    overwrite : bool
        Whether to replace a file that is no report.

    Returns
    -------
    None

    Examples
    --------
    >>> import floorwise as fw
    >>> result = fw.fit(fw.datasets.make_bids(), "constant", auction="second-price")
    >>> fw.write_report(result, "report.html")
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
    advice = result.policy.advice if isinstance(result, FitResult) else None
    result = result.backtest if isinstance(result, FitResult) else result
    if isinstance(result, HistoryResult):
        return history_view(result)
    if isinstance(result, Backtest):
        return backtest_view(result, methods) | {"is_refitted": bool(advice and advice.refit)}
    if isinstance(result, Reading):
        return experiment_view(result)
    raise InputError("bad-option", f"A report needs the result of fit or backtest, not a {type(result).__name__}.")


def render_embedded(result: FitResult | PricedCatalogue, reword: Callable[[str], str]) -> str:
    """Return a report's body, for a page that has its styles. ``reword`` puts its messages in that page's terms."""
    view = catalogue_view(result) if isinstance(result, PricedCatalogue) else view_of(result)

    def reworded(message: Any) -> Any:
        if isinstance(message, list | tuple):
            return [reworded(each) for each in message]
        if isinstance(message, Notice):
            return Notice(message.code, reword(message.message))
        return reword(message) if isinstance(message, str) else message

    messages = {name: reworded(view[name]) for name in _MESSAGES if name in view}
    return render(view | messages | {"layout": "embedded.html", "is_embedded": True})
