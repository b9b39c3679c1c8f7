"""A first look at a file: its first rows, the role of each column, and the kind of sale that it suggests."""

from __future__ import annotations

import re
from contextlib import closing, suppress
from dataclasses import dataclass, field, replace
from typing import Any

from floorwise.core.errors import InputError, Notice
from floorwise.core.names import words_in
from floorwise.core.outputs import PathLike
from floorwise.guide.option_list import Sale, role_name
from floorwise.read.audit import Audit, content_facts
from floorwise.read.options import LogOptions, log_options
from floorwise.read.reading import read_input
from floorwise.read.sources.cells import as_text
from floorwise.read.sources.opening import opened

_ROWS = 4
_LONGEST_CELL = 60

#: Words in a heading that go with one kind of sale.
_OF_PURCHASES = {"tender", "tenderer", "supplier", "ceiling", "contractor", "quote", "outside"}
_OF_LOTS = {"hammer", "lot", "consignor", "opening"}
_OF_CLICKS = {"clicks", "cpc", "keyword", "position"}
_OF_PREBID = ("prebid-js", "prebid-server", "gam")


@dataclass(frozen=True, kw_only=True)
class Preview:
    """What a file looks like, and how far it could be read.

    Attributes
    ----------
    cells : dict
        The first few cells of each column, as text. It is empty if the file could not be opened.
    roles, reasons : dict
        Each column's role, such as ``bid``, ``feature`` or ``unused``, and why. They are empty if there is a question.
    facts : list of pairs
        Counts and totals in words, to compare with your own books.
    is_report : bool
        Whether it was read as a report of totals.
    question : Notice or None
        What stopped the reading, with the remedy.
    asks_about : list of str
        The columns that the question names.
    suggested : dict
        If the rules were not stated: what the file suggests for ``auction`` and ``winner``, each with a reason.
    warnings : list

    Examples
    --------
    >>> import floorwise as fw
    >>> first_look = fw.guide.preview(fw.datasets.make_bids(100))
    >>> first_look.roles["bid"], first_look.question
    ('bid', None)
    """

    cells: dict[str, list[str]] = field(default_factory=dict)
    roles: dict[str, str] = field(default_factory=dict)
    reasons: dict[str, str] = field(default_factory=dict)
    facts: list[tuple[str, str]] = field(default_factory=list)
    is_report: bool = False
    question: Notice | None = None
    asks_about: list[str] = field(default_factory=list)
    suggested: dict[str, tuple[str, str]] = field(default_factory=dict)
    warnings: list[Notice] = field(default_factory=list)


def preview(source: Any, *, settings: PathLike | None = None, **options: Any) -> Preview:
    """Read a file as ``read_log`` would, and describe it. Bad input is not raised, but becomes the ``question``.

    Parameters
    ----------
    source : anything that ``read_log`` takes
    settings : path, optional
        A TOML file of options.
    **options
        Those of ``read_log``.

    Returns
    -------
    Preview

    Examples
    --------
    >>> import floorwise as fw
    >>> lots = fw.datasets.make_bids(100, "lots")
    >>> fw.guide.preview(lots).suggested["auction"][0]
    'ascending'
    """
    cells: dict[str, list[str]] = {}
    has_rules = "auction" in options
    try:
        how = log_options(options, settings)
        has_rules = "auction" in how.rules
        cells = _first_cells(source, how)
        audit = read_input(source, how).audit
    except InputError as error:
        return Preview(
            cells=cells,
            question=Notice(error.code, error.message),
            asks_about=[name for name in cells if _is_named_in(error.message, name)],
            suggested={} if has_rules else _suggested_by_headings(list(cells)),
        )

    in_days = replace(audit, first_time=_day_of(audit.first_time), last_time=_day_of(audit.last_time))
    is_report = bool(audit.totals)
    return Preview(
        cells=cells,
        roles={column.name: role_name(column.role) for column in audit.columns},
        reasons={column.name: column.why for column in audit.columns},
        facts=[(name, str(value)) for name, value in content_facts(in_days)],
        is_report=is_report,
        suggested={} if how.mechanism or is_report else _suggest_rules(source, how, audit),
        warnings=list(audit.warnings),
    )


def _day_of(time: str | None) -> str | None:
    return time and time.partition("T")[0]


def _first_cells(source: Any, how: LogOptions) -> dict[str, list[str]]:
    with opened(source, how) as raw, closing(raw.chunks(_ROWS)) as chunks:
        first = next(chunks)
        texts = {column.name: as_text(first[column][:_ROWS]).to_pylist() for column in raw.columns}
    return {name: [(cell or "")[:_LONGEST_CELL] for cell in own] for name, own in texts.items()}


def _is_named_in(message: str, column: str) -> bool:
    """Return whether a message quotes a column, or gives one of its cells as in "date is '03/04/2026'"."""
    return repr(column) in message or bool(re.search(rf"(^|: ){re.escape(column)} (is|was) ", message))


def _suggest_rules(source: Any, how: LogOptions, audit: Audit) -> dict[str, tuple[str, str]]:
    """Return the rules under which a replay reproduces the prices paid, or else what the format and headings say."""
    suggested = _suggested_by_headings([column.name for column in audit.columns])
    if audit.format in _OF_PREBID:
        suggested["auction"] = ("first-price", "Auctions in this format nearly always work so.")
    if not any(column.role == "paid" for column in audit.columns):
        return suggested

    winner, _ = suggested.get("winner", ("highest", ""))
    agreeing = [name for name in ("second-price", "first-price") if _replays(source, how, Sale(name, winner))]
    if len(agreeing) == 1:
        suggested["auction"] = (agreeing[0], "This rule reproduces the prices that your file says were paid.")
    return suggested


def _replays(source: Any, how: LogOptions, sale: Sale) -> bool:
    with suppress(InputError):
        check = read_input(source, how.changed(**sale.options)).audit.replay_check
        return bool(check and check.agrees and check.has_money)
    return False


def _suggested_by_headings(headings: list[str]) -> dict[str, tuple[str, str]]:
    suggested = {}
    for option, value, words in (
        ("winner", "lowest", _OF_PURCHASES),
        ("auction", "position", _OF_CLICKS),
        ("auction", "ascending", _OF_LOTS),
    ):
        telling = next((heading for heading in headings if words & set(words_in(heading))), None)
        if telling:
            suggested[option] = (value, f"It has a column {telling!r}.")
    return suggested
