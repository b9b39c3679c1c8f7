"""The options for reading a log, listed in a docstring from the descriptions that the command line shows too."""

from __future__ import annotations

import inspect
import re
import textwrap
from collections.abc import Callable
from typing import Any, TypeVar

from floorwise.read.options import OPTION_GROUPS

Function = TypeVar("Function", bound=Callable[..., Any])

#: The list ends the section of parameters, which this heading follows.
_NEXT_SECTION = "\n\nReturns\n"
_WIDTH = 100
_INDENT = "    "


def lists_options(function: Function) -> Function:
    """Add every option for reading a log to the parameters in a function's docstring."""
    if function.__doc__:  # ``python -OO`` drops docstrings
        entries = [
            _entry(name, option.description or "")
            for group in OPTION_GROUPS.values()
            for name, option in group.model_fields.items()
        ]
        function.__doc__ = inspect.cleandoc(function.__doc__).replace(_NEXT_SECTION, "".join(entries) + _NEXT_SECTION)
    return function


def _entry(name: str, description: str) -> str:
    in_python = re.sub(r"--([a-z][a-z-]*)", lambda flag: f"``{flag[1].replace('-', '_')}``", description)
    return f"\n{name}\n" + textwrap.fill(in_python, _WIDTH, initial_indent=_INDENT, subsequent_indent=_INDENT)
