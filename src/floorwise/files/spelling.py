"""How people spell numbers. The patterns serve Python here, and SQL in ``logs.numbers``."""

from __future__ import annotations

import math
import re
import unicodedata
from collections.abc import Iterable

POINT = r"[+-]?([1-9]\d{0,2}(,\d{2,3})*,\d{3}|\d*)(\.\d*)?([eE][+-]?\d+)?"
COMMA = r"[+-]?([1-9]\d{0,2}(\.\d{3})+|\d*)(,\d*)?([eE][+-]?\d+)?"


def _bare(cell: str) -> str:
    signs = "".join("$" if unicodedata.category(char) == "Sc" else char for char in cell)
    return re.sub(r"[A-Z]{0,2}\$|\b[A-Z]{3}\b|[\s'\u2019]", "", signs).replace("\N{MINUS SIGN}", "-")


def decimal_mark(cells: Iterable[str]) -> str | None:
    """Return ``point`` or ``comma``, as most of the cells that can only be read one way have it; None if none can."""
    votes = sum(bool(re.fullmatch(POINT, bare)) - bool(re.fullmatch(COMMA, bare)) for bare in map(_bare, cells))
    return None if not votes else "point" if votes > 0 else "comma"


def read_number(cell: str, mark: str | None) -> float | None:
    """Return a cell's number; None if it is none, or is like 1,234 with no ``mark`` to settle it."""
    bare = _bare(cell)
    if not re.fullmatch(COMMA if mark == "comma" else POINT, bare) or (mark is None and "," in bare):
        return None
    try:
        value = float(bare.replace(".", "").replace(",", ".") if mark == "comma" else bare.replace(",", ""))
    except ValueError:
        return None
    return value if math.isfinite(value) else None
