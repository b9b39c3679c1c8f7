"""Options that several commands share."""

from __future__ import annotations

import functools
import inspect
from collections.abc import Callable, Iterable
from pathlib import Path
from typing import Annotated, Any, NamedTuple

import typer

from floorwise.core.errors import InputError
from floorwise.core.names import as_names
from floorwise.core.numbers import plain_float
from floorwise.policy.loading import as_policy
from floorwise.policy.options import FIT_OPTIONS, SELLER_OPTIONS, TABLE_OPTIONS
from floorwise.policy.policy import Policy
from floorwise.read.options import GROUP_OF, OPTION_GROUPS, OVERWRITE_HELP, LogOptions, log_options

Command = Callable[..., None]

Logs = Annotated[
    list[str],
    typer.Argument(metavar="LOG...", help="Files, folders, quoted patterns or URLs, or - for standard input."),
]
PolicyName = Annotated[
    str,
    typer.Argument(metavar="POLICY", help="A model file, a Prebid floors file, a floors CSV, or one floor for all."),
]
Json = Annotated[bool, typer.Option("--json", help="Print one JSON object.")]
Report = Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write an HTML report.")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help=OVERWRITE_HELP)]
Force = Annotated[bool, typer.Option("--force", help="Go on even if the log had a fault when it was fitted.")]
Seed = Annotated[int, typer.Option(min=0, help="Seeds every random choice.")]
Against = Annotated[str | None, typer.Option(metavar="POLICY", help=FIT_OPTIONS["against"].help)]

FieldMap = Annotated[str | None, typer.Option(metavar="COLUMN=FIELD,...", help=FIT_OPTIONS["field_map"].help)]
CustomFields = Annotated[str | None, typer.Option(metavar="A,B", help=FIT_OPTIONS["custom_fields"].help)]
Choose = Annotated[str, typer.Option(metavar="NAME", help=FIT_OPTIONS["choose"].help)]
For = Annotated[str, typer.Option("--for", metavar="TARGET", help="prebid-js, prebid-server, gam, csv, sql or onnx.")]

#: The heading of each group of log options in a command's help.
_PANELS = {
    "rules": "The auction's rules",
    "columns": "Which column is what",
    "money": "Money",
    "inputs": "What floors may depend on",
    "files": "Reading the files",
    "resources": "Reading the files",
}


#: The log options that are not one string.
_LOG_OPTION_TYPES = {"rate": list[str], "status_map": list[str], "overwrite": bool}


class _Option(NamedTuple):
    kind: Any
    help: str
    panel: str


def output(help: str) -> Any:
    """Return the option ``-o``."""
    return typer.Option("--output", "-o", metavar="FILE", help=help)


def flag(option: str) -> str:
    """Return how the command line spells an option."""
    return f"--{option.replace('_', '-')}"


def _with_option_group(command: Command, name: str, options: dict[str, _Option], build: Callable[..., Any]) -> Command:
    """Return the command with a group of ``options`` in place of its parameter ``name``.

    When it runs, it collects their values in a dict, and passes ``build`` of that as ``name``.
    """

    def run(**given: Any) -> None:
        values = {option: given.pop(option) for option in options}
        command(**given, **{name: build(values)})

    added = {
        option: Annotated[kind | None, typer.Option(flag(option), help=text, rich_help_panel=panel)]
        for option, (kind, text, panel) in options.items()
    }
    return in_place_of(command, run, added, dropped=name)


def in_place_of(command: Command, run: Command, added: dict[str, Any], dropped: str | None = None) -> Command:
    """Return ``run`` with the command's name, help and parameters, but for those ``added`` and the one ``dropped``.

    Typer reads a command's options from its signature, so ``run`` is given one that lists them.
    """
    own = inspect.signature(command, eval_str=True).parameters
    parameters = [parameter for parameter in own.values() if parameter.name != dropped]
    for name, annotation in added.items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation))
    functools.update_wrapper(run, command)
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {parameter.name: parameter.annotation for parameter in parameters}
    return run


def reads_logs(only: Iterable[str] = GROUP_OF) -> Callable[[Command], Command]:
    """Give a command the log options. It gets them validated, as ``options``."""
    options = {}
    for name in only:
        group = GROUP_OF[name]
        description = OPTION_GROUPS[group].model_fields[name].description or ""
        options[name] = _Option(_LOG_OPTION_TYPES.get(name, str), description, _PANELS[group])
    options["settings"] = _Option(Path, "A TOML file of these options.", _PANELS["files"])

    def build(values: dict[str, Any]) -> LogOptions:
        settings = values.pop("settings")
        repeated = {name: values.get(name) or None for name in ("rate", "status_map")}  # an empty list is not given
        return log_options(values | repeated, settings)

    return lambda command: _with_option_group(command, "options", options, build)


def _seller_options(names: Iterable[str]) -> dict[str, _Option]:
    return {name: _Option(*SELLER_OPTIONS[name], "The seller's limits") for name in names}


def takes_terms(command: Command) -> Command:
    """Give a command all the seller's terms. It gets them as the dict ``terms``."""
    return _with_option_group(command, "terms", _seller_options(SELLER_OPTIONS), dict)


def takes_payoff(command: Command) -> Command:
    """Give a command the options for what outcomes are worth, and the range of floors, as ``terms``."""
    names = (
        "unsold_value",
        "unsold_value_column",
        "acts_as",
        "commission",
        "commission_column",
        "buyers_premium",
        "listing_fee",
        "min_floor",
        "max_floor",
    )
    return _with_option_group(command, "terms", _seller_options(names), dict)


def takes_table(command: Command) -> Command:
    """Give a command the options of a table of rules. It gets them as the dict ``table``."""

    def build(values: dict[str, Any]) -> dict[str, Any]:
        step = plain_float(values["price_step"] or "")
        return values | {
            "price_step": values["price_step"] if step is None else step,
            "price_ladder": number_list(values["price_ladder"], "--price-ladder") or None,
        }

    options = {name: _Option(*option, "A table of rules") for name, option in TABLE_OPTIONS.items()}
    return _with_option_group(command, "table", options, build)


def named_policy(source: str | None, field_map: Any, options: LogOptions) -> Policy | None:
    """Load the floors that an option names, if it is given, as the log's options say that files are written."""
    return None if source is None else as_policy(source, field_map, options.files.spelling)


def number_list(given: str | None, option: str) -> list[float]:
    """Read numbers that are separated by commas."""
    try:
        return [float(number) for number in as_names(given)]
    except ValueError:
        raise InputError("bad-option", f"{option} is {given!r}. List numbers, like 0.5,1.25.") from None
