"""The program and its commands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import typer

import floorwise
from floorwise.cli import applying, fitting, live, loop, simulating
from floorwise.cli.terminal import say

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"floorwise {floorwise.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Learn reserve prices from auction logs, and say how sure the gain is. Start with `floorwise demo`."""


command: Callable[..., None]
for command in (
    fitting.demo,
    fitting.audit,
    fitting.fit,
    fitting.backtest,
    applying.predict,
    applying.explain,
    applying.export,
    applying.lint,
):
    app.command()(command)
app.add_typer(live.experiment, name="experiment")
for command in (loop.init, loop.run, loop.serve, simulating.simulate):
    app.command()(command)
