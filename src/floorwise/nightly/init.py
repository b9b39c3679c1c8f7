"""``floorwise init``: a first settings file for the nightly job and the server."""

from __future__ import annotations

import os
import re
import sys
import tomllib
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from floorwise.core.columns import Categories
from floorwise.core.errors import InputError, Notice, redacted, suggestion
from floorwise.core.outputs import seen_from
from floorwise.core.prebid_fields import PAGE_FIELDS
from floorwise.core.shell import is_windows, shell_line
from floorwise.exports.target import Target
from floorwise.exports.targets import TARGETS, file_suffix, target_named
from floorwise.nightly.settings import NO_ORIGINS, Settings
from floorwise.read.files.settings import as_toml
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions
from floorwise.read.reports.report import Report
from floorwise.read.sources.paths import is_local

#: How the events of the page's script are read.
_PAGE_DEFAULTS = {"format": "prebid-js", "auction": "first-price", "currency": "USD"}
_NAMES_SHOWN = 10
#: What later files' names end in too: ``.csv`` or ``.csv.gz``, but not the date in ``bids.2026-03-01.csv``.
_EXTENSION = re.compile(r"\.[a-z]+\.(gz|zst|bz2|xz|zip)$|\.[a-z]\w*$", re.IGNORECASE)
#: The keys that are written from arguments of their own, and which those are.
_OWN_ARGUMENTS = {"logs": "logs", "target": "target", "log": "the options for reading a log", "serve": "origins"}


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
    log_table = options.changed(rejects=None, overwrite=None).given
    log_paths = [_relative(name, path) for name in logs]
    if isinstance(log, Report):
        log_table |= {"requests": next(column.name for column in log.audit.columns if column.role == "requests")}
        return _text_for_report(log, log_paths, log_table, target_named(target or "csv")), list(log.audit.warnings)

    if log is None:
        log_table = _PAGE_DEFAULTS | log_table
    else:
        log_table |= _detect_options(log, options)
    log_format = log.audit.format if log else "prebid-js"
    chosen = target_named(target or (log_format if log_format in TARGETS else "csv"))
    if chosen.reads_cpm and "currency" not in log_table:
        raise InputError("missing-currency", "Prebid takes floors with no currency for dollars. Pass --currency.")
    if log:
        chosen.check_unit(log.price_unit)

    return _text_for_bids(log, log_paths, log_table, chosen, origins), _warnings(log, chosen, origins)


def with_settings(text: str, settings: Mapping[str, Any], path: Path) -> str:
    """Return a first file's text with these top-level keys. Each takes the place of a line that sets or suggests it."""
    top, _, tables = text.partition("\n\n[log]\n")
    lines = top.split("\n")
    for name, value in settings.items():
        line = _setting_line(name, value, path)
        places = [at for at, old in enumerate(lines) if re.match(f"(# )?{name} = ", old)]
        if places:
            lines[places[0]] = line
        else:
            lines.append(line)
    return "\n".join([*lines, "", "[log]", tables])


def _setting_line(name: str, value: Any, path: Path) -> str:
    if name in _OWN_ARGUMENTS:
        raise InputError("bad-option", f"{name} cannot be among the further settings. Give {_OWN_ARGUMENTS[name]}.")
    if name not in Settings.model_fields:
        raise InputError("bad-option", f"{name} is not an option. {suggestion(name, Settings.model_fields)}")
    if isinstance(value, os.PathLike):
        value = seen_from(path.parent, value).as_posix()
    try:
        line = f"{name} = {as_toml(value)}"
        tomllib.loads(line)
    except (TypeError, ValueError):
        raise InputError("bad-option", f"{name} is {value!r}. Give text, a finite number or a list of those.") from None
    return line


def _detect_options(log: AuctionLog, options: LogOptions) -> dict[str, Any]:
    """Return what reading the log found out, so that every night reads it alike. A log with no times is refused."""
    detected = {
        "auction": log.need_mechanism().name,
        "currency": log.currency,
        "price_unit": options.money.price_unit or log.price_unit,
    }
    if log.time is None:
        raise InputError(
            "missing-column", f"The nightly job needs times, and {log.name} has none. Name their column with --time."
        )
    return {name: value for name, value in detected.items() if value}


def _categories(log: AuctionLog | None) -> list[str]:
    """Return the log's features that a rule could name."""
    if not log:
        return []
    return [name for name in log.audit.features if isinstance(log.columns.column(name), Categories)]


def _warnings(log: AuctionLog | None, target: Target, origins: list[str]) -> list[Notice]:
    notices = list(log.audit.warnings) if log else []
    if not origins:
        notices.append(NO_ORIGINS)
    unseen = [name for name in _categories(log) if not target.field_for(name, {})]
    if unseen:
        names = ", ".join(unseen[:_NAMES_SHOWN])
        message = f"{target.name} cannot see {names}. To use one, set field_map or custom_fields."
        notices.append(Notice("unknown-field", message))
    return notices


def _text_for_bids(
    log: AuctionLog | None, log_paths: list[str], log_table: dict[str, Any], target: Target, origins: list[str]
) -> str:
    lines = [
        "# Settings for `floorwise run` and `floorwise serve`. Paths are relative to this file.",
        f"logs = {as_toml(log_paths or 'logs')}",
        f"live = {as_toml(_live_file(target))}  # the file that your auctions run on",
        f"target = {as_toml(target.name)}",
        'report = "last-night.html"',
        "",
        "# What rules may name. By default, the job picks those of the target's standard fields that pay.",
        _fields_line(_categories(log), target),
        "# What an unsold impression earns elsewhere, in the unit of the bids. Floors depend on it.",
        "# unsold_value = 0.3",
    ]
    if log is None:
        lines.append(f"custom_fields = {as_toml(PAGE_FIELDS)}  # what the page's script supplies")
    lines += [
        "max_change = 0.2  # how far any floor may move in a night",
        "max_loss = 0.02  # the share of revenue that a live test may lose",
        "",
        "[log]",
        *(f"{name} = {as_toml(value)}" for name, value in log_table.items()),
        "",
        "[serve]",
        f"origins = {as_toml(origins)}  # the sites that may post events, such as https://www.example.com",
        "port = 8080",
        "",
        "# To judge floors on the ad server's money, name its report by day and by the key-value fw_arm.",
        "# [revenue]",
        '# files = "reports/*.csv"',
    ]
    return "\n".join(lines) + "\n"


def _text_for_report(log: Report, log_paths: list[str], log_table: dict[str, Any], target: Target) -> str:
    target.need_fields(log.audit.features, {})
    lines = [
        "# Settings for `floorwise run`. Paths are relative to this file.",
        f"logs = {as_toml(log_paths)}  # keep earlier exports, as they hold its history",
        f"live = {as_toml(_live_file(target))}  # put today's floors here, if you have any",
        f"target = {as_toml(target.name)}",
        'report = "last-night.html"',
        f"fields = {as_toml(log.audit.features)}  # each combination gets a floor",
        "",
        "# What an unfilled request earns elsewhere, as a CPM. Floors depend on it.",
        "# unsold_value = 0.3",
        "# These suit someone who sets floors by hand. If a program sets them, remove both, and add [push].",
        'cadence = "7d"',
        "max_changes = 12",
        '# groups = [["US", "CA"], ["DE", "AT", "CH"]]  # labels that must share a floor',
        _zone_line(log),
        "max_change = 0.2  # how far the best guess may move in a day",
        "max_loss = 0.02  # the share of revenue that varying the floors may cost",
        "",
        "[log]",
        *(f"{name} = {as_toml(value)}" for name, value in log_table.items()),
    ]
    if "baseline" not in log_table:
        lines.append(_baseline_line(log))
    return "\n".join(lines) + "\n"


def _baseline_line(report: Report) -> str:
    if report.is_optimized:
        return 'baseline = "as-it-was"  # a cell with no floor runs on the vendor\'s own. If not, write "no-floor"'
    return '# baseline = "as-it-was"  # if a cell with no floor runs on the vendor\'s own floors, as in AdMob'


def _zone_line(report: Report) -> str:
    if report.time_zone:
        return f"# The report says that its days are those of {as_toml(report.time_zone)}."
    return '# time_zone = "America/Los_Angeles"  # the zone of the report\'s days, unless that is UTC'


def nightly_schedule(path: Path) -> tuple[str, str]:
    """Return what to do so that this system runs the job each night, and the line to do it with.

    A scheduler has a bare PATH, so the line names this very Python, in its virtual environment.
    """
    settings = path.resolve()
    if is_windows():
        task = f"'{sys.executable}' -m floorwise run '{settings}'"  # schtasks turns these quotes into double ones
        name = f"floorwise {settings.parent.name} {settings.stem}"
        words = ["schtasks", "/create", "/sc", "daily", "/st", "03:30", "/tn", name, "/tr", task]
        return "schedule it with this command", shell_line(words)
    command = shell_line([sys.executable, "-m", "floorwise", "run", str(settings)])
    escaped = command.replace("%", "\\%")  # cron takes a bare % for the end of the command
    return "add this line to cron", f"30 3 * * * {escaped}"


def _live_file(target: Target) -> str:
    return f"floors.{file_suffix(target.name)}"


def _fields_line(names: list[str], target: Target) -> str:
    """Given the log's categories, return the setting ``fields``, or else a comment that suggests it."""
    seen = [name for name in names if target.field_for(name, {})]
    if names and not seen:
        return "fields = []  # the target can see none of your columns. Set field_map, and then remove this line"
    if not all(target.is_standard(name, {}) for name in seen):
        return f"# fields = {as_toml(seen)}  # not all are standard, so check that their values may be published"
    return f"# fields = {as_toml(seen or ['adUnitCode', 'domain'])}"


def _relative(name: str, settings: Path) -> str:
    """Return a log's name as seen from the settings file. One file stands for all that are like it in its folder."""
    if not is_local(name):
        return redacted(name, "")
    path = seen_from(settings.parent, name)
    if Path(name).is_file() and path.parent.name:
        extension = _EXTENSION.search(path.name)
        path = path.with_name(f"*{extension[0]}" if extension else "*")
    return path.as_posix()
