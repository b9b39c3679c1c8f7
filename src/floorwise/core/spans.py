"""Spans of time as users write them: ``7d``, ``12h``."""

from __future__ import annotations

import re
from datetime import timedelta

from floorwise.core.errors import InputError

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86_400, "w": 604_800}


def seconds(span: str | timedelta, option: str) -> float:
    """Return the length of ``span`` in seconds; ``option`` names it in the error."""
    if isinstance(span, timedelta) and span > timedelta(0):
        return span.total_seconds()
    match = re.fullmatch(r"\s*(\d{1,9}(?:\.\d+)?)\s*([smhdw])\s*", str(span).lower())
    if not match or float(match[1]) == 0:
        raise InputError("bad-option", f"{option} is {span!r}. Write a positive number and a unit: 90m, 12h, 7d or 2w.")
    return float(match[1]) * _SECONDS[match[2]]


def microseconds(span: str) -> int:
    """Return the length of a span that is known to be valid, in the unit of a log's times."""
    return round(seconds(span, "A span") * 1e6)
