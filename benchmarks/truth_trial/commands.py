"""Running floorwise as its users do, and keeping the score."""

import io
import json
from contextlib import redirect_stderr, redirect_stdout
from dataclasses import dataclass, field
from functools import cache
from typing import Any

import numpy as np
import typer

from floorwise.cli.app import app
from floorwise.cli.main import run


class Refusal(Exception):
    """A command did not do its work."""

    def __init__(self, status: int, message: str) -> None:
        super().__init__(message)
        self.status = status


@cache
def flags_of(command: str) -> dict[str, str]:
    """Return how each option of a command is spelled, by its name."""
    parameters = typer.main.get_command(app).commands[command].params
    return {own.name: max(own.opts, key=len) for own in parameters if own.opts[0].startswith("-")}


def call(command: str, *arguments: object, **options: Any) -> Any:
    """Run a command with those of the options that it has. Return its JSON, or else what it printed."""
    line = [command, *map(str, arguments)]
    for name, flag in flags_of(command).items():
        if name in options:
            line += [flag] if options[name] is True else [flag, str(options[name])]
    with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
        status = run(line)
    if status:
        raise Refusal(status, f"{command}: {err.getvalue().strip().splitlines()[-1]}")
    return json.loads(out.getvalue()) if "as_json" in options else out.getvalue()


@dataclass
class Score:
    """What a run showed.

    Attributes
    ----------
    faults, broken_limits, warnings : lists
        Each figure that is untrue, each limit that floors do not keep to, and each warning on an honest, whole log.
    intervals : list
        For each interval that was stated: what it is of, and whether it holds the truth.
    true_lift : float or None
        Of the floors that were fitted, if a replay of such a log can prove a gain.
    """

    kind: str
    options: list[str]
    faults: list[str] = field(default_factory=list)
    broken_limits: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    intervals: list[tuple[str, bool]] = field(default_factory=list)
    figures: int = 0
    verdict: str | None = None
    reason: str | None = None
    true_lift: float | None = None
    can_be_adopted: bool = True

    def same(self, what: str, stated: Any, true: Any, within: float = 0.0, relative: float = 1e-4) -> None:
        """Note a fault unless a figure is true."""
        self.figures += np.size(true)
        if stated is None or not np.allclose(stated, true, rtol=relative, atol=within + 1e-9):
            self.faults.append(f"{what} is {stated}, and should be {true}")

    def require(self, is_so: bool, fault: str) -> None:
        """Note a fault unless something is so."""
        self.figures += 1
        if not is_so:
            self.faults.append(fault)

    def limit(self, is_kept: Any, what: str) -> None:
        """Note a limit, unless it is kept everywhere."""
        if not np.all(is_kept):
            self.broken_limits.append(what)

    def interval(self, what: str, ends: list[float] | None, true: float) -> None:
        """Note whether an interval holds the truth."""
        if ends is not None:
            self.intervals.append((what, bool(ends[0] - 1e-9 <= true <= ends[1] + 1e-9)))
