"""The command line and the settings file that stand for some options."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from typing import Any

from floorwise.core.callers import flag_of
from floorwise.core.shell import shell_line
from floorwise.read.files.settings import as_toml

#: The options that are true or false and yet no switches, since leaving them out means neither.
_YES_OR_NO = ("limit_moves",)


def command_line(words: Sequence[str], options: Mapping[str, Any]) -> str:
    """Return the command that passes these options, quoted for this system's shell.

    Parameters
    ----------
    words : list of str
        The command and its arguments.
    options : dict
        By their names in Python. Those that are None are left out, as are switches that are False.

    Returns
    -------
    str

    Examples
    --------
    >>> from floorwise import guide
    >>> guide.command_line(["fit", "bids.csv"], {"auction": "second-price", "target": "csv", "min_floor": 2.0})
    'floorwise fit bids.csv --auction second-price --for csv --min-floor 2'
    """
    line = ["floorwise", *words]
    for name, value in options.items():
        if isinstance(value, bool) and name not in _YES_OR_NO:
            if value:
                line.append(flag_of(name))
        elif value is not None:
            line += [flag_of(name), _as_word(value)]
    return shell_line(line)


def _as_word(value: Any) -> str:
    if isinstance(value, bool):
        return "yes" if value else "no"
    if isinstance(value, Mapping):
        return ",".join(f"{key}={_as_word(inner)}" for key, inner in value.items())
    if isinstance(value, list | tuple):
        return ",".join(map(_as_word, value))
    return repr(value).removesuffix(".0") if isinstance(value, float) else str(value)


def settings_text(options: Mapping[str, Any]) -> str:
    """Return a settings file that holds options of ``read_log``.

    Parameters
    ----------
    options : dict
        Those that are None are left out.

    Returns
    -------
    str
        TOML, which ``--settings`` and ``settings=`` read.

    Examples
    --------
    >>> from floorwise import guide
    >>> guide.settings_text({"auction": "first-price"}).splitlines()[-1]
    'auction = "first-price"'
    """
    lines = [f"{name} = {as_toml(value)}" for name, value in options.items() if value is not None]
    return "\n".join(["# How floorwise reads this log. Pass this file with --settings.", *lines, ""])
