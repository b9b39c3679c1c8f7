"""Printing, with users' text kept as text: no markup, and no control codes."""

from __future__ import annotations

import json
import logging
import math
import re
import sys
from collections.abc import Iterable, Iterator, Sequence
from contextlib import contextmanager
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Table
from rich.text import Text

from floorwise.core.errors import Notice, redacted
from floorwise.core.progress import LOGGER

_PIPED_WIDTH = 120  # of a table, at least, where there is no terminal to fit
_SCREEN_WIDTH = 80  # at which lines are counted, so that what is printed does not depend on the window
_SPINNER_WIDTH = 2  # with its space

# Control codes, marks that reorder text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object, style: str = "") -> Text:
    """Return text that a terminal will show and not obey."""
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))
    encoding = sys.stdout.encoding or "utf-8"
    return Text(text.encode(encoding, "backslashreplace").decode(encoding), style)


def say(value: object = "", style: str = "", stderr: bool = False) -> None:
    """Print a line."""
    show(plain(value, style), stderr)


def show(item: Text | Table, stderr: bool = False) -> None:
    """Print a line or a table. The terminal wraps a line, so that a path or command stays whole when copied."""
    console = Console(stderr=stderr)
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    console.print(item, soft_wrap=isinstance(item, Text))


def height(item: Text | Table) -> int:
    """Return how many lines ``show`` fills on a narrow screen."""
    if isinstance(item, Text):
        return max(1, math.ceil(item.cell_len / _SCREEN_WIDTH))
    return len(Console(width=_SCREEN_WIDTH).render_lines(item))


def table_of(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: bool = True) -> Table:
    """Return rows under a header, or without one if it is blank."""
    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(plain(title), justify="right" if index and numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    return table


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: bool = True) -> None:
    """Print such a table."""
    show(table_of(header, rows, numeric))


def print_json(document: Any) -> None:
    """Print the one JSON object of ``--json``."""
    print(json.dumps(document, allow_nan=False))


def unsaid(notices: Iterable[Notice], said: str = "") -> list[Notice]:
    """Return one notice for each message, but none whose message is part of what is ``said`` elsewhere."""
    by_message = {notice.message: notice for notice in notices}
    return [notice for message, notice in by_message.items() if message not in said]


def warning_text(notice: Notice) -> Text:
    """Return a warning's line."""
    return plain(f"Warning: {notice.message}", "yellow")


def note_text(notice: Notice) -> Text:
    """Return a note's line."""
    return plain(f"Note: {notice.message}", "dim")


def print_warnings(notices: Iterable[Notice], said: str = "") -> None:
    """Print warnings on standard error, other than those in ``said``, such as a verdict's reason."""
    for notice in unsaid(notices, said):
        show(warning_text(notice), stderr=True)


def print_notes(notices: Iterable[Notice]) -> None:
    """Print notes on standard error."""
    for notice in unsaid(notices):
        show(note_text(notice), stderr=True)


def print_error(code: str, message: str, as_json: bool) -> None:
    """Print a failure on standard error and, for scripts, as JSON."""
    message = redacted(message)
    say(f"Error: {message}", "red", stderr=True)
    if as_json:
        print_json({"error": {"code": code, "message": message}})


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show the current step on standard error, in one line that goes away. A file or a pipe gets nothing."""
    console = Console(stderr=True)
    status = console.status("Starting")

    class Steps(logging.Handler):
        def emit(self, record: logging.LogRecord) -> None:
            line = plain(record.getMessage())
            line.truncate(console.width - _SPINNER_WIDTH, overflow="ellipsis")
            status.update(line)

    handler = Steps()
    level = LOGGER.level
    LOGGER.addHandler(handler)
    LOGGER.setLevel(logging.INFO)
    try:
        if console.is_terminal:
            status.start()
        yield
    finally:
        status.stop()
        LOGGER.removeHandler(handler)
        LOGGER.setLevel(level)
