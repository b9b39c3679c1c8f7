"""JSON, as one document or as a stream of entries."""

from __future__ import annotations

import json
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from floorwise.core.errors import InputError
from floorwise.read.files import caps

_BLOCK = 1 << 20
_BETWEEN = re.compile(r"[\s,]*")
_SURROGATE = re.compile(r"\\u[dD][89a-fA-F]")
_DECODER = json.JSONDecoder()


def parse(text: str, name: object, code: str = "bad-file", **hooks: Any) -> Any:
    """Parse one document. ``name`` and ``code`` are for the error."""
    try:
        return _checked(json.loads(text, **hooks), text)
    except json.JSONDecodeError as error:
        cause = f"its JSON breaks at line {error.lineno}, column {error.colno}"
    except RecursionError:
        cause = f"it is nested over the limit of {caps.NESTING} levels"
    except ValueError:
        cause = "it has a number with thousands of digits"
    raise InputError(code, f"{name} is cut short or damaged: {cause}. Mend it, or restore it from a copy.")


def _checked(value: Any, text: str) -> Any:
    """Refuse deep nesting, and mend halves of surrogate pairs, which no file could be written with."""
    level = [value] if text.count("{") + text.count("[") > caps.NESTING else []
    for _ in range(caps.NESTING):
        level = [
            inner
            for outer in level
            if isinstance(outer, dict | list)
            for inner in (outer.values() if isinstance(outer, dict) else outer)
            if isinstance(inner, dict | list)
        ]
        if not level:
            break
    else:
        raise RecursionError
    return (
        json.loads(json.dumps(value, ensure_ascii=False).encode(errors="replace")) if _SURROGATE.search(text) else value
    )


def entries(path: Path, name: str) -> Iterator[tuple[int, Any]]:
    """Yield the line and the value of each entry of a UTF-8 file: one, an array of them, or one after another.

    An array is not held in memory whole.
    """
    with path.open(encoding="utf-8") as file:
        text = file.read(_BLOCK)
        at = 0
        line = 1
        depth = 0

        def damaged(cause: str, where: int) -> InputError:
            place = f"{name}, line {line + text.count(chr(10), at, where)}"
            return InputError("bad-file", f"{place}: {cause}. It is cut short or damaged: mend it, or export it again.")

        while True:
            start = _BETWEEN.match(text, at).end()  # type: ignore[union-attr]
            line = line + text.count("\n", at, start)
            at = start
            if at == len(text):
                text = file.read(_BLOCK)
                at = 0
                if not text:
                    break
            elif text[at] == "[" or (text[at] == "]" and depth):
                depth = depth + (1 if text[at] == "[" else -1)
                at = at + 1
                if depth > caps.NESTING:
                    raise damaged(f"the JSON is nested over the limit of {caps.NESTING} levels", at)
            else:
                try:
                    value, end = _DECODER.raw_decode(text, at)
                    value = _checked(value, text[at:end])
                except json.JSONDecodeError as error:
                    more = file.read(max(_BLOCK, len(text) - at)) if len(text) - at <= caps.LINE_BYTES else ""
                    if not more:
                        long = error.pos - at > caps.LINE_BYTES - 20 or "Unterminated" in error.msg
                        limit = f", or an entry is over the limit of {caps.LINE_BYTES >> 20} MiB" if long else ""
                        raise damaged(f"the JSON breaks{limit}", error.pos) from None
                    text = text[at:] + more
                    at = 0
                except (RecursionError, ValueError):
                    raise damaged(f"an entry has over {caps.NESTING} levels or an endless number", at) from None
                else:
                    if end - at > caps.LINE_BYTES:
                        raise damaged(f"an entry is over the limit of {caps.LINE_BYTES >> 20} MiB", at)
                    yield line, value
                    line = line + text.count("\n", at, end)
                    at = end
        if depth:
            raise damaged("the array never ends", at)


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
    found = dig(value, *keys)
    return [each for each in found if isinstance(each, dict)] if isinstance(found, list) else []


def is_number(value: Any) -> bool:
    """Return whether a JSON value is a finite number."""
    return type(value) in (int, float) and abs(value) < 1e100
