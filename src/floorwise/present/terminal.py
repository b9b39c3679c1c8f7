"""Printing, with users' text kept as text: no markup, and no control codes."""

from __future__ import annotations

import json
import logging
import re
import sys
import time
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
_QUIET_SECONDS = 3  # before steps are printed as lines

# Control codes, marks that reorder text, and lone surrogates.
_CONTROL = re.compile("[\x00-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def plain(value: object, style: str = "") -> Text:
    """Return text that a terminal will show and not obey."""
    text = _CONTROL.sub(lambda match: ascii(match[0])[1:-1], str(value))
    encoding = sys.stdout.encoding or "utf-8"
    return Text(text.encode(encoding, "backslashreplace").decode(encoding), style)


def say(value: object = "", style: str = "", stderr: bool = False) -> None:
    """Print a line. The terminal wraps it, so that a path or command stays whole when copied."""
    Console(stderr=stderr).print(plain(value, style), soft_wrap=True)


def print_table(header: Sequence[str], rows: Iterable[Sequence[object]], numeric: bool = True) -> None:
    """Print rows under a header, or without one if it is blank."""
    table = Table(box=box.SIMPLE_HEAD, show_header=any(header), show_edge=False, pad_edge=False)
    for index, title in enumerate(header):
        table.add_column(plain(title), justify="right" if index and numeric else "left", overflow="fold")
    for row in rows:
        table.add_row(*map(plain, row))
    console = Console()
    if not console.is_terminal:
        console.width = max(console.width, _PIPED_WIDTH)
    console.print(table)


def print_json(document: Any) -> None:
    """Print the one JSON object of ``--json``."""
    print(json.dumps(document, allow_nan=False))


def print_warnings(notices: Iterable[Notice]) -> None:
    """Print warnings on standard error."""
    for notice in notices:
        say(f"Warning: {notice.message}", "yellow", stderr=True)


def print_notes(notices: Iterable[Notice]) -> None:
    """Print notes on standard error."""
    for notice in notices:
        say(f"Note: {notice.message}", "dim", stderr=True)


def print_error(code: str, message: str, as_json: bool) -> None:
    """Print a failure on standard error and, for scripts, as JSON."""
    message = redacted(message)
    say(f"Error: {message}", "red", stderr=True)
    if as_json:
        print_json({"error": {"code": code, "message": message}})


@contextmanager
def showing_progress() -> Iterator[None]:
    """Show each step on standard error: by a spinner on a terminal, else as lines once the work runs long."""
    console = Console(stderr=True)
    started = time.monotonic()
    status = console.status("Starting")

    class Steps(logging.Handler):
        last = ""

        def emit(self, record: logging.LogRecord) -> None:
            if console.is_terminal:
                status.update(plain(record.getMessage()))
            elif time.monotonic() - started > _QUIET_SECONDS and record.getMessage() != self.last:
                self.last = record.getMessage()
                say(f"{record.getMessage()} ...", stderr=True)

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
