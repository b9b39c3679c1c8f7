"""JSON, as one document: parsing it within limits, and looking into it without trusting its shape."""

from __future__ import annotations

import json
import re
from typing import Any

from floorwise.core.errors import InputError
from floorwise.core.numbers import LARGEST_NUMBER
from floorwise.read.files import caps

_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")


def parse(text: str, name: object, code: str = "bad-file", **hooks: Any) -> Any:
    """Parse one document. ``name`` and ``code`` are for the error."""
    try:
        return _check_and_mend(json.loads(text, **hooks), text)
    except json.JSONDecodeError as error:
        cause = f"its JSON breaks at line {error.lineno}, column {error.colno}"
    except RecursionError:
        cause = f"it is nested over the limit of {caps.NESTING} levels"
    except ValueError:
        cause = "it has a number with thousands of digits"
    raise InputError(code, f"{name} is cut short or damaged: {cause}. Mend it, or restore it from a copy.")


def _check_and_mend(value: Any, text: str) -> Any:
    """Refuse deep nesting, and mend halves of surrogate pairs, which no file could be written with."""
    if text.count("{") + text.count("[") > caps.NESTING and is_too_deep(value):
        raise RecursionError
    if _SURROGATE.search(text):
        return json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace"))
    return value


def is_too_deep(value: Any) -> bool:
    """Return whether a JSON value is nested over the limit."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(caps.NESTING):
        members = (outer.values() if isinstance(outer, dict) else outer for outer in level)
        level = [inner for values in members for inner in values if isinstance(inner, dict | list)]
        if not level:
            return False
    return True


def dig(value: Any, *keys: str | int) -> Any:
    """Return what lies down a path of keys and positions, or None."""
    for key in keys:
        if isinstance(key, int):
            value = value[key] if isinstance(value, list) and key < len(value) else None
        elif isinstance(value, dict):
            value = value.get(key)
        else:
            return None
    return value


def objects(value: Any, *keys: str | int) -> list[dict[str, Any]]:
    """Return the objects of the array that lies down a path, if one does."""
    inner = dig(value, *keys)
    return [item for item in inner if isinstance(item, dict)] if isinstance(inner, list) else []


def is_number(value: Any) -> bool:
    """Return whether a JSON value is a finite number."""
    return type(value) in (int, float) and abs(value) < LARGEST_NUMBER
