"""The entries of a JSON log: one on each line, an array of them, or documents one after another."""

from __future__ import annotations

import re
from collections.abc import Iterator
from dataclasses import dataclass
from functools import partial
from typing import IO, Any

import ijson

from floorwise.core.errors import InputError
from floorwise.read.files import caps
from floorwise.read.files.documents import is_too_deep, parse
from floorwise.read.files.text import TextFile

_OPENING = 4096  # characters, and the rest of that line, from which the layout is told
_PIECE = 4096  # characters that ijson reads at a time
_OBJECT_ON_A_LINE = re.compile(r"\s*\{[^\n]*\}[ \t]*(\n|$)")


def entries(file: TextFile, within: str | None = None) -> Iterator[Any]:
    """Yield each entry, or those that lie ``within`` the documents, down an ijson path. No array is held whole."""
    with file.open() as text:
        opening = text.read(_OPENING) + text.readline(caps.LINE_BYTES)

    with file.open() as text:
        if within:
            yield from _stream_entries(text, within, file.name)
        elif _OBJECT_ON_A_LINE.match(opening):
            yield from (parse(line, place) for place, line in lines(text, file.name) if line.strip())
        else:
            prefix = "item" if opening.lstrip().startswith("[") else ""
            yield from _stream_entries(text, prefix, file.name)


def lines(text: IO[str], name: str) -> Iterator[tuple[str, str]]:
    """Yield each line's place, for a message, and its text. Refuse a line that is over the limit."""
    for number, line in enumerate(iter(partial(text.readline, caps.LINE_BYTES + 1), ""), 1):
        if len(line) > caps.LINE_BYTES:
            raise over_json_limits(f"{name}, line {number} is")
        yield f"{name}, line {number},", line


def over_json_limits(subject: str) -> InputError:
    """Return the error for a JSON entry that is too long or too deep. ``subject`` is the sentence up to "over"."""
    limits = f"{caps.LINE_BYTES >> 20} MiB or {caps.NESTING} levels"
    return InputError("too-large", f"{subject} over the limit of {limits}. Check that it is the right file.")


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
            raise over_json_limits(f"{self.place} is")
        return text.encode()


def _stream_entries(text: IO[str], prefix: str, name: str) -> Iterator[Any]:
    stream = _Metered(text, name)
    try:
        for entry in ijson.items(stream, prefix, multiple_values=True, use_float=True, buf_size=_PIECE):
            if is_too_deep(entry):
                raise over_json_limits(f"{stream.place} is")
            stream.entry += 1
            stream.taken = stream.open_brackets = 0
            yield from entry if isinstance(entry, list) else [entry]
    except ijson.JSONError:
        remedy = "It is cut short or damaged: mend it, or export it again."
        raise InputError("bad-file", f"{stream.place}: the JSON breaks. {remedy}") from None
