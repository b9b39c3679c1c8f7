"""A view to one HTML file."""

from __future__ import annotations

import base64
import gzip
from functools import cache
from importlib import resources
from typing import Any

from jinja2 import Environment, PackageLoader

import floorwise
from floorwise.core.outputs import Output
from floorwise.core.words import Words, amount, lift_text, price
from floorwise.present.report.views import View

_MOST_BYTES = 2_900_000
_LONGEST = 600  # characters of any one text


def write_page(view: View, output: Output) -> None:
    """Write the report, atomically. If it would be too large, the rules that earn least are left out."""
    environment = Environment(loader=PackageLoader("floorwise.present.report"), autoescape=True, finalize=_clipped)
    environment.filters |= {
        "price": price,
        "amount": amount,
        "round_sum": lambda value: amount(value, None).removesuffix(".00"),
        "lift": lift_text,
        "percent": "{:+.1%}".format,
        "share": "{:.1%}".format,
    }
    template = environment.get_template(view.get("page", "report.html"))
    rules = view.get("rules", [])
    view = (
        {"words": Words().terms}
        | view
        | {
            "charts": _clipped(view.get("charts", {})),
            "rule_count": len(rules),
            "version": floorwise.__version__,
        }
    )
    shown = min(len(rules), 3000)
    while len((text := template.render(view, rules=rules[:shown], plotly=_plotly)).encode()) > _MOST_BYTES and shown:
        shown = shown * 3 // 4
    output.write(text)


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
    return value[:_LONGEST] + "..." if type(value) is str and len(value) > _LONGEST else value
