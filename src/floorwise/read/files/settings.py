"""Settings files: TOML, checked against a schema, with errors that name the setting."""

from __future__ import annotations

import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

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
        stated = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
        if len(stated) < len(table):
            raise InputError("bad-option", f"{path} has one setting twice, spelled in two ways. Remove one.")
        return stated

    return {
        name: plain(value) if name in ("log", "serve", "revenue") and isinstance(value, dict) else value
        for name, value in plain(stored).items()
    }


def setting_name(name: str, place: str, flags: Collection[str]) -> str:
    """Name a setting as the user gave it: as one of the ``flags``, or at a ``place`` such as ``floorwise.toml: ``."""
    return f"--{name.replace('_', '-')}" if name in flags else f"{place}{name}"


def validated(schema: type[M], values: Mapping[str, Any], place: str, flags: Collection[str] = ()) -> M:
    """Check one table of settings, and name the first that is wrong."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")  # a typo also causes a gap
    name = str(fault["loc"][0])
    setting = setting_name(name, place, flags)
    if fault["type"] == "extra_forbidden":
        raise InputError("bad-option", f"{setting} is not an option. {suggestion(name, schema.model_fields)}")
    if fault["type"] == "missing":
        raise InputError("bad-option", f"{setting} is missing. {schema.model_fields[name].description}")
    raise InputError("bad-option", f"{setting} is {fault['input']!r}: {fault['msg'].removeprefix('Value error, ')}.")
