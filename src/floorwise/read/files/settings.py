"""Settings files: TOML, checked against a schema, with errors that name the setting."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from floorwise.core.errors import InputError, suggestion
from floorwise.core.outputs import PathLike
from floorwise.read.files import caps
from floorwise.read.files.text import read_small

M = TypeVar("M", bound=BaseModel)


def read_toml(path: PathLike) -> dict[str, Any]:
    """Read a settings file. A key may be written in any case, with hyphens or underscores."""
    text = read_small(path, caps.SETTINGS_BYTES)
    try:
        if re.search(rf"^[^=#\n.]*(\.[^=#\n.]*){{{caps.NESTING}}}", text, re.MULTILINE):
            raise ValueError(f"a key is nested over the limit of {caps.NESTING} levels")
        stored = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("bad-option", f'{path} is not valid TOML: {error}. Write lines like bid = "cpm".') from None

    def plain(table: dict[str, Any]) -> dict[str, Any]:
        found = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
        if len(found) < len(table):
            raise InputError("bad-option", f"{path} has one setting twice, spelled in two ways. Remove one.")
        return found

    return {
        name: plain(value) if name in ("log", "serve", "revenue") and isinstance(value, dict) else value
        for name, value in plain(stored).items()
    }


def validated(schema: type[M], values: dict[str, Any], source: PathLike | None, flags: Collection[str] = ()) -> M:
    """Check the values, which came from the file ``source``, but for those given as ``flags``."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda each: each["type"] != "extra_forbidden")  # a typo also causes a gap
    path = [str(each) for each in fault["loc"]]
    kind = schema.model_fields[path[0]].annotation if path[0] in schema.model_fields else None
    inner = next(iter(get_args(kind)), kind)  # a table may be optional
    if len(path) > 1 and isinstance(inner, type) and issubclass(inner, BaseModel):
        known, name, place = inner.model_fields, path[1], f"{source}: [{path[0]}] {path[1]}"
    else:
        known, name = schema.model_fields, path[0]
        place = f"--{path[0].replace('_', '-')}" if path[0] in flags else f"{source}: {path[0]}"
    if fault["type"] == "extra_forbidden":
        homes = [key for key, each in known.items() if name in getattr(each.annotation, "model_fields", ())]
        hint = f"It belongs under [{homes[0]}]." if homes else suggestion(name, known)
        raise InputError("bad-option", f"{place} is not an option. {hint}")
    if fault["type"] == "missing":
        raise InputError("bad-option", f"{place} is missing. {known[name].description}")
    raise InputError("bad-option", f"{place} is {fault['input']!r}: {fault['msg'].removeprefix('Value error, ')}.")
