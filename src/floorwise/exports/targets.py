"""The places that ``--for`` can name."""

from __future__ import annotations

from floorwise.core.errors import InputError, suggestion
from floorwise.exports.ad_manager import AD_MANAGER
from floorwise.exports.csv_table import CsvTarget
from floorwise.exports.onnx.target import OnnxTarget
from floorwise.exports.prebid.target import BROWSER, SERVER
from floorwise.exports.sql import SqlTarget
from floorwise.exports.target import Target

TARGETS: dict[str, Target] = {
    target.name: target
    for target in (BROWSER, SERVER, AD_MANAGER, CsvTarget("csv"), SqlTarget("sql"), OnnxTarget("onnx"))
}


def target_named(name: str) -> Target:
    """Return a target."""
    if name not in TARGETS:
        raise InputError("bad-option", f"There is no target {name!r}. {suggestion(str(name), TARGETS)}")
    return TARGETS[name]


def file_suffix(target: str) -> str:
    """Return how the name of a target's file usually ends. Those that are not named after a format read JSON."""
    return target if target in ("csv", "sql", "onnx") else "json"
