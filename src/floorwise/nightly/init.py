"""``floorwise init``: a first settings file for the nightly job and the server."""

from __future__ import annotations

import json
import os
from pathlib import Path
from typing import Any

from floorwise.core.columns import Categories
from floorwise.core.errors import InputError, Notice, redacted
from floorwise.core.prebid_fields import PAGE_FIELDS
from floorwise.exports.target import Target
from floorwise.exports.targets import TARGETS, target_named
from floorwise.nightly.settings import NO_ORIGINS
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions
from floorwise.read.reports.report import Report
from floorwise.read.sources.paths import is_local


def first_settings(
    log: AuctionLog | Report | None,
    logs: list[str],
    options: LogOptions,
    path: Path,
    target: str | None,
    origins: list[str],
) -> tuple[str, list[Notice]]:
    """Return the file's text, and warnings. ``log`` is what was read from ``logs``.

    With none, the settings are for a page whose events are yet to be collected.
    """
    given = options.changed(rejects=None, overwrite=None).given
    if isinstance(log, Report):
        given |= {"requests": next(column.name for column in log.audit.columns if column.role == "requests")}
        return _for_a_report(log, logs, given, path, target_named(target or "csv")), list(log.audit.warnings)
    if log is None:
        given = {"format": "prebid-js", "auction": "first-price", "currency": "USD"} | given
    else:
        detected = {
            "auction": log.need_mechanism().name,
            "currency": log.currency,
            "price_unit": options.money.price_unit or log.price_unit,
        }
        given |= {name: value for name, value in detected.items() if value}
        if log.time is None:
            raise InputError(
                "missing-column",
                f"The nightly job needs times, and {log.name} has none. Name their column with --time.",
            )
    format = log.audit.format if log else "prebid-js"
    place = target_named(target or (format if format in TARGETS else "csv"))
    if place.reads_cpm and "currency" not in given:
        raise InputError("missing-currency", "Prebid takes floors with no currency for dollars. Pass --currency.")
    if log:
        place.check_unit(log.price_unit)
    names = [name for name in log.audit.features if isinstance(log.columns.column(name), Categories)] if log else []
    seen = [name for name in names if place.field_for(name, {})]
    lines = [
        "# Settings for `floorwise run` and `floorwise serve`. Paths are relative to this file.",
        f"logs = {_toml([_relative(log, path) for log in logs] or 'logs')}",
        f"live = {_toml('floors.json' if place.reads_cpm else 'floors.csv')}  # the file that your auctions run on",
        f"target = {_toml(place.name)}",
        'report = "last-night.html"',
        "",
        "# What rules may name. By default, the job picks the best three of the target's standard fields.",
        _fields_line(names, seen, place),
        "# What an unsold impression earns elsewhere, in the unit of the bids. Floors depend on it.",
        "# unsold_value = 0.3",
        *([f"custom_fields = {_toml(PAGE_FIELDS)}  # what the page's script supplies"] if log is None else ()),
        "max_change = 0.2  # how far any floor may move in a night",
        "max_loss = 0.02  # the share of revenue that a live test may lose",
        "",
        "[log]",
        *(f"{name} = {_toml(value)}" for name, value in given.items()),
        "",
        "[serve]",
        f"origins = {_toml(origins)}  # the sites that may post events, such as https://www.example.com",
        "port = 8080",
        "",
        "# To judge floors on the ad server's money, name its report by day and by the key-value fw_arm.",
        "# [revenue]",
        '# files = "reports/*.csv"',
    ]
    notices = list(log.audit.warnings) if log else []
    if not origins:
        notices.append(NO_ORIGINS)
    if unseen := [name for name in names if name not in seen]:
        notices.append(
            Notice(
                "unknown-field",
                f"{place.name} cannot see {', '.join(unseen[:10])}. To use one, set field_map or custom_fields.",
            )
        )
    return "\n".join(lines) + "\n", notices


def _for_a_report(log: Report, logs: list[str], given: dict[str, Any], path: Path, place: Target) -> str:
    place.need_fields(log.audit.features, {})
    lines = [
        "# Settings for `floorwise run`. Paths are relative to this file.",
        f"logs = {_toml([_relative(name, path) for name in logs])}  # keep earlier exports, as they hold its history",
        f"live = {_toml('floors.json' if place.reads_cpm else 'floors.csv')}  # put today's floors here, if you have "
        "any",
        f"target = {_toml(place.name)}",
        'report = "last-night.html"',
        f"fields = {_toml(log.audit.features)}  # each combination gets a floor",
        "",
        "# What an unfilled request earns elsewhere, as a CPM. Floors depend on it.",
        "# unsold_value = 0.3",
        "# If you set floors by hand, ask for fewer changes.",
        '# cadence = "7d"',
        "# max_changes = 20",
        "max_change = 0.2  # how far the best guess may move in a day",
        "max_loss = 0.02  # the share of revenue that varying the floors may cost",
        "",
        "[log]",
        *(f"{name} = {_toml(value)}" for name, value in given.items()),
    ]
    return "\n".join(lines) + "\n"


def _fields_line(names: list[str], seen: list[str], target: Target) -> str:
    """Given the log's categories and those that the target can see, return the setting or else a comment on it."""
    if names and not seen:
        return "fields = []  # the target can see none of your columns. Set field_map, and then remove this line"
    if not all(target.is_standard(name, {}) for name in seen):
        return f"# fields = {_toml(seen)}  # not all are standard, so check that their values may be published"
    return f"# fields = {_toml(seen or ['adUnitCode', 'domain'])}"


def _relative(name: str, settings: Path) -> str:
    """Return a log's name as seen from the settings file. One file stands for all that are like it in its folder."""
    if not is_local(name):
        return redacted(name, "")
    path = Path(os.path.relpath(name, settings.parent))
    return (
        path.with_name("*" + "".join(path.suffixes[-2:])) if Path(name).is_file() and path.parent.name else path
    ).as_posix()


def _toml(value: Any) -> str:
    if isinstance(value, dict):
        return "{ " + ", ".join(f"{_toml(key)} = {_toml(inner)}" for key, inner in value.items()) + " }"
    return json.dumps(value, ensure_ascii=False)
