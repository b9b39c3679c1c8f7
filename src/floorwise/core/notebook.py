"""How results look in a notebook, and how they give their tables."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from dataclasses import asdict
from html import escape
from importlib.util import find_spec
from typing import Any

from floorwise.core.columns import Categories, Column, Table
from floorwise.core.errors import InputError, suggestion


def summary_html(title: str, facts: Mapping[str, object], notes: Iterable[str] = ()) -> str:
    """Return a title, a table of facts and a list of notes, with all text escaped."""
    rows = "".join(
        f'<tr><th style="text-align:left">{escape(name)}</th><td style="text-align:left">{escape(str(value))}</td></tr>'
        for name, value in facts.items()
    )
    items = "".join(f"<li>{escape(note)}</li>" for note in notes)
    return f"<div><strong>{escape(title)}</strong><table>{rows}</table><ul>{items}</ul></div>"


def as_frame(tables: Mapping[str, list[Any]], name: str, library: str | None) -> Any:
    """Return the table of that name, a list of dicts or dataclasses, as a dataframe."""
    if name not in tables:
        raise InputError("bad-option", f"There is no table {name!r}. {suggestion(name, tables)}")
    return _import_library(library).DataFrame([row if isinstance(row, dict) else asdict(row) for row in tables[name]])


def table_as_frame(table: Table, library: str | None = None) -> Any:
    """Return columns as a dataframe. In pandas, labels are a categorical."""
    module = _import_library(library)

    def converted(column: Column) -> Any:
        if not isinstance(column, Categories):
            return column
        if module.__name__ == "pandas":
            return module.Categorical.from_codes(column.codes, column.levels)
        return [column.levels[code] if code >= 0 else None for code in column.codes.tolist()]

    columns = {name: converted(column) for name, column in table.columns.items()}
    if module.__name__ == "pandas":
        return module.DataFrame(columns, index=range(len(table)))  # the index keeps the length if there is no column
    return module.DataFrame(columns)


@contextmanager
def features_explained() -> Iterator[None]:
    """Add to an error in a user's own code what that code was given."""
    try:
        yield
    except (TypeError, ValueError, KeyError, AttributeError) as error:
        error.add_note(
            "Your code was given a dataframe of just the log's features, with labels as categoricals. Convert those "
            "with .astype(str), or put a OneHotEncoder before a model that takes only numbers."
        )
        raise


def line_chart(rows: Sequence[Mapping[str, Any]], x: str, y: str, by: str, error: str | None = None) -> Any:
    """Return a Plotly figure with a line for each value of ``by``. The other arguments are keys of the rows too."""
    from plotly.graph_objects import Figure, Scatter

    figure = Figure(layout={"xaxis_title": x, "yaxis_title": y, "legend_title": by, "template": "plotly_white"})
    for name in dict.fromkeys(row[by] for row in rows):
        own = [row for row in rows if row[by] == name]
        bars = {"array": [row[error] for row in own]} if error else None
        figure.add_trace(Scatter(x=[row[x] for row in own], y=[row[y] for row in own], name=escape(name), error_y=bars))
    return figure


def _import_library(name: str | None) -> Any:
    """Import the dataframe library of that name, or else the first that is installed."""
    name = name or next(filter(find_spec, ("pandas", "polars")), "pandas")
    if name not in ("pandas", "polars") or not find_spec(name):
        raise InputError("bad-option", f"Dataframes need pandas or polars, and {name!r} is not at hand. Install one.")
    return importlib.import_module(name)
