"""Rows that stop the reading, since leaving them out would hide a mistake in the whole log."""

from __future__ import annotations

import re
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Mask
from floorwise.core.numbers import LARGEST_NUMBER
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.statuses import Statuses
from floorwise.read.sources.cells import Cells, Field, by_text, decoded, text_at, text_buffers

#: An id that a spreadsheet has rounded, such as 1.23457E+15.
_ROUNDED_ID = re.compile(r"\d\.\d+[eE]\+1\d")


class Fault(NamedTuple):
    """A row that stops the reading: its number among all, the error's code, and the message after its place."""

    number: int
    code: str
    message: str


def check_ids(cells: Cells, ids: list[Field]) -> Iterator[Fault]:
    """Yield a fault for an id that has lost digits to a floating-point number."""
    for column in ids:
        array = cells[column]
        if pa.types.is_floating(column.type):
            exact_bits = 24 if column.type.bit_width < 64 else 53
            is_rounded = np.abs(array.to_numpy(zero_copy_only=False)) > 2**exact_bits
        elif column.untyped and ord("+") in text_buffers(decoded(array))[1]:  # most columns are ruled out at once
            is_rounded = by_text(array, lambda text: bool(_ROUNDED_ID.fullmatch(text)))
        else:
            continue
        if is_rounded.any():
            yield Fault(
                cells.numbers[np.argmax(is_rounded)],
                "bad-column",
                f"{column.name} was rounded to a floating-point number, so different auctions may share it. Export the "
                "ids as text or 64-bit integers.",
            )


def check_statuses(cells: Cells, statuses: Statuses, is_used: Mask) -> Iterator[Fault]:
    """Yield a fault for a status whose meaning is unknown."""
    if question := statuses.unknown_words(cells, is_used):
        row = np.argmax(is_used & (statuses.read(cells) < 0))
        yield Fault(cells.numbers[row], "unknown-status", question)


def check_bids(cells: Cells, read: Mapping[str, Any], roles: Roles) -> Iterator[Fault]:
    """Yield a fault for a bid that lacks a number that the mechanism needs, and for a second bid above the top one."""
    top = read["top"]
    for role, column in roles.numbers.items():
        numbers = read[f"number_{role}"]
        is_lacking = (top > 0) & ~((numbers >= 0) & (numbers <= LARGEST_NUMBER))
        if is_lacking.any():
            row = int(np.argmax(is_lacking))
            cell = text_at(cells[column], row)[:60]
            yield Fault(
                cells.numbers[row],
                "bad-column",
                f"{column.name} is {repr(cell) if cell else 'missing'}. Every bid needs a {role} of at least 0. "
                f"Mend that row, or pass --{role} none.",
            )

    if roles.top and roles.second:
        is_swapped = read["second"] > top
        if is_swapped.any():
            row = int(np.argmax(is_swapped))
            yield Fault(
                cells.numbers[row],
                "second-above-top",
                f"the second bid ({roles.second.name} = {read['second'][row]:g}) is above the top bid "
                f"({roles.top.name} = {top[row]:g}). Check that --top and --second are not swapped, or mend the row.",
            )
