"""The parts of the manual that are written from the code: the page of options, and the nightly job's table."""

import re
from collections import Counter

import typer
from pydantic import BaseModel

from floorwise.cli.app import app
from floorwise.nightly.settings import SCHEMAS, Settings
from floorwise.nightly.transitions import BEFORE_READING, WITH_A_REPORT, WITH_BIDS

EVERYWHERE = ("as_json", "help_all")  # options of every command, which the reference explains once
REPEATED = 3  # an option that this many commands have is explained once too


def commands(group=None, prefix=""):
    for name, command in (group or typer.main.get_command(app)).commands.items():
        yield from commands(command, f"{name} ") if hasattr(command, "commands") else [(prefix + name, command)]


def _table(rows):
    return "\n".join(["| Name | Meaning |", "| --- | --- |", *(f"| {name} | {meaning} |" for name, meaning in rows)])


def _meaning(text, default):
    return text + (f" Default: `{default}`." if default not in (None, False, "", [], {}) else "")


def _row(option):
    return ", ".join(f"`{flag}`" for flag in option.opts), _meaning(option.help, option.default)


def _options_of(command):
    return [each for each in command.params if each.opts[0].startswith("-") and each.name not in EVERYWHERE]


def _own_rows(command):
    return [_row(each) for each in _options_of(command) if not each.rich_help_panel]


def _common_rows():
    counts = Counter(row for _, command in commands() for row in _own_rows(command))
    return sorted(row for row, count in counts.items() if count >= REPEATED)


def options_page():
    parts, panels = (
        ["# Options\n\nThis page is written from the code. `floorwise COMMAND --help-all` shows the same."],
        {},
    )
    common = _common_rows()
    for name, command in commands():
        shared = [each for each in _options_of(command) if each.rich_help_panel]
        for each in shared:
            panels.setdefault(each.rich_help_panel, {})[each.name] = each
        links = (
            f"[{panel.lower()}](#{re.sub('[^a-z-]', '', panel.lower().replace(' ', '-'))})"
            for panel in dict.fromkeys(each.rich_help_panel for each in shared)
        )
        parts += [f"## {name}", f"{command.help}\n{command.epilog}"]
        rows = _own_rows(command)
        if own := [row for row in rows if row not in common]:
            parts.append(_table(own))
        if flags := [row[0] for row in rows if row in common]:
            parts.append(f"Of [the common options](#common-options), it takes {', '.join(flags)}.")
        if shared:
            parts.append(f"It also takes options from these groups: {'; '.join(links)}.")
    parts += ["## Common options", _table(common)]
    for panel, options in panels.items():
        parts += [f"## {panel}", _table(map(_row, options.values()))]
    parts += [
        "## Nightly settings",
        "Paths are relative to the settings file. The table `[log]` takes the options above for reading a log.",
    ]
    for table, model in [("", Settings), *((f"[{name}] ", schema) for name, schema in SCHEMAS.items())]:
        fields = model.model_fields.items()
        parts.append(
            _table(
                (
                    f"`{table}{name}`",
                    _meaning(
                        each.description,
                        None
                        if each.is_required() or each.default_factory or isinstance(each.default, BaseModel)
                        else each.default,
                    ),
                )
                for name, each in fields
            )
        )
    return "\n\n".join(parts) + "\n"


def transitions_table():
    def names(states):
        every = {"steady", "resting", "probing", "testing"}
        own = [state.name for state in states]
        if set(own) >= every:
            return "any" if "held" in own else "any with bids"
        return "any but `testing`" if set(own) == every - {"testing"} else ", ".join(f"`{name}`" for name in own)

    lines = ["| From | When | Verdict needed | `action` | To |", "| --- | --- | --- | --- | --- |"]
    for title, rows in (("Before reading", BEFORE_READING), ("With bids", WITH_BIDS), ("With a report", WITH_A_REPORT)):
        lines.append(f"| **{title}** | | | | |")
        for row in rows:
            verdicts = " or ".join(f"`{verdict}`" for verdict in row.verdicts)
            action = " ".join([f"`{row.action}`" if row.action else "", "↓" if row.goes_on else ""]).strip()
            target = f"`{row.target.name}`" if row.target else ""
            lines.append(f"| {names(row.sources)} | {row.when} | {verdicts} | {action} | {target} |")
    return "\n".join(lines) + "\n"
