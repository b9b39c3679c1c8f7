"""How results look in a notebook, and how they give their tables."""

from __future__ import annotations

import importlib
from collections.abc import Iterable, Mapping
from dataclasses import asdict
from html import escape
from importlib.util import find_spec
from typing import Any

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
    library = library or next(filter(find_spec, ("pandas", "polars")), "pandas")
    if library not in ("pandas", "polars") or not find_spec(library):
        raise InputError(
            "bad-option", f"Dataframes need pandas or polars, and {library!r} is not at hand. Install one."
        )
    return importlib.import_module(library).DataFrame(
        [row if isinstance(row, dict) else asdict(row) for row in tables[name]]
    )
