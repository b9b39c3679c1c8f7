"""Settings files: TOML, checked against a schema, with errors that name the setting."""

from __future__ import annotations

import json
import re
import tomllib
from collections.abc import Collection, Mapping
from typing import Any, TypeVar

from pydantic import BaseModel, ValidationError

from floorwise.core.callers import flag_of
from floorwise.core.errors import InputError, suggestion
from floorwise.core.outputs import PathLike
from floorwise.read.files import caps
from floorwise.read.files.text import read_small

M = TypeVar("M", bound=BaseModel)

#: The tables whose keys are options too. The keys of any other table are left as they were written.
_TABLES_OF_OPTIONS = ("log", "serve", "revenue", "pull", "push")


def read_toml(path: PathLike) -> dict[str, Any]:
    """Read a settings file. A key may be written in any case, with hyphens or underscores."""
    text = read_small(path, caps.SETTINGS_BYTES)
    try:
        if re.search(rf"^[^=#\n.]*(\.[^=#\n.]*){{{caps.NESTING}}}", text, re.MULTILINE):
            raise ValueError(f"a key is nested over the limit of {caps.NESTING} levels")
        stored = tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError("bad-option", f'{path} is not valid TOML: {error}. Write lines like bid = "cpm".') from None

    settings = _normalise_keys(stored, path)
    for name in _TABLES_OF_OPTIONS:
        if isinstance(settings.get(name), dict):
            settings[name] = _normalise_keys(settings[name], path)
    return settings


def _normalise_keys(table: dict[str, Any], path: PathLike) -> dict[str, Any]:
    normalised = {name.strip().lower().replace("-", "_"): value for name, value in table.items()}
    if len(normalised) < len(table):
        raise InputError("bad-option", f"{path} has one setting twice, spelled in two ways. Remove one.")
    return normalised


def _setting_name(name: str, place: str, flags: Collection[str]) -> str:
    """Name a setting as the user gave it: as one of the ``flags``, or at a ``place`` such as ``floorwise.toml: ``."""
    return flag_of(name) if name in flags else f"{place}{name}"


def validated(schema: type[M], values: Mapping[str, Any], place: str, flags: Collection[str] = ()) -> M:
    """Check one table of settings, and name the first that is wrong."""
    try:
        return schema.model_validate(values)
    except ValidationError as error:
        # A mistyped name also leaves the right one missing, so an unknown name is reported first.
        fault = min(error.errors(), key=lambda fault: fault["type"] != "extra_forbidden")

    name = str(fault["loc"][0])
    setting = _setting_name(name, place, flags)
    if fault["type"] == "extra_forbidden":
        raise InputError("bad-option", f"{setting} is not an option. {suggestion(name, schema.model_fields)}")
    if fault["type"] == "missing":
        raise InputError("bad-option", f"{setting} is missing. {schema.model_fields[name].description}")
    raise InputError("bad-option", f"{setting} is {fault['input']!r}: {fault['msg'].removeprefix('Value error, ')}.")


def as_toml(value: Any) -> str:
    """Return a value as a settings file writes it."""
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{as_toml(key)} = {as_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
