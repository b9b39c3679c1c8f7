"""The entries of a JSON log: one on each line, an array of them, or documents one after another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import IO, Any

import ijson

from floorwise.core.errors import InputError
from floorwise.read.files import caps
from floorwise.read.files.documents import is_too_deep, parse
from floorwise.read.files.text import open_text

_PIECE = 4096  # characters that ijson reads at a time
_OBJECT_ON_A_LINE = re.compile(r"\s*\{[^\n]*\}[ \t]*(\n|$)")


def entries(path: Path, encoding: str, name: str, within: str | None = None) -> Iterator[Any]:
    """Yield each entry, or those that lie ``within`` the documents, down an ijson path. No array is held whole."""
    with open_text(path, encoding) as text:
        opening = text.read(1 << 12) + text.readline(caps.LINE_BYTES)
    with open_text(path, encoding) as text:
        if within:
            yield from _streamed(text, within, name)
        elif _OBJECT_ON_A_LINE.match(opening):
            yield from (parse(line, place) for place, line in lines(text, name) if line.strip())
        else:
            yield from _streamed(text, "item" if opening.lstrip().startswith("[") else "", name)


def lines(text: IO[str], name: str) -> Iterator[tuple[str, str]]:
    """Yield each line after what a message calls it, and refuse one that is over the limit."""
    for number, line in enumerate(iter(partial(text.readline, caps.LINE_BYTES + 1), ""), 1):
        if len(line) > caps.LINE_BYTES:
            raise _too_large(f"{name}, line {number}")
        yield f"{name}, line {number},", line


def _too_large(place: str) -> InputError:
    limits = f"{caps.LINE_BYTES >> 20} MiB or {caps.NESTING} levels"
    return InputError("too-large", f"{place} is over the limit of {limits}. Check that it is the right file.")


@dataclass
class _Metered:
    """Text as the bytes that ijson reads, of which one entry may take only so many.

    ijson's memory grows as the square of the depth, so far too deep an entry must be stopped before it is whole.
    """

    text: IO[str]
    name: str
    entry: int = 1
    taken: int = 0
    open_brackets: int = 0

    @property
    def place(self) -> str:
        return f"{self.name}, entry {self.entry}"

    def read(self, size: int) -> bytes:
        text = self.text.read(size)
        self.taken += len(text)
        self.open_brackets += sum(map(text.count, "[{")) - sum(map(text.count, "]}"))
        if self.taken > caps.LINE_BYTES or self.open_brackets > _PIECE:
            raise _too_large(self.place)
        return text.encode()


def _streamed(text: IO[str], prefix: str, name: str) -> Iterator[Any]:
    stream = _Metered(text, name)
    try:
        for entry in ijson.items(stream, prefix, multiple_values=True, use_float=True, buf_size=_PIECE):
            if is_too_deep(entry):
                raise _too_large(stream.place)
            stream.entry += 1
            stream.taken = stream.open_brackets = 0
            yield from entry if isinstance(entry, list) else [entry]
    except ijson.JSONError:
        remedy = "It is cut short or damaged: mend it, or export it again."
        raise InputError("bad-file", f"{stream.place}: the JSON breaks. {remedy}") from None
