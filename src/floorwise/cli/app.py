"""The program and its commands."""

from __future__ import annotations

from collections.abc import Callable
from typing import Annotated

import typer

import floorwise
from floorwise.cli import applying, learning, live, loop, page, simulating
from floorwise.cli.help import ShortHelpCommand, with_help_all
from floorwise.present.terminal import say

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
    """Learn reserve prices from auction logs, and say how sure the gain is. Start with `floorwise ui`."""


def _add(group: typer.Typer, command: Callable[..., None], panel: str | None, example: str) -> None:
    register = group.command(cls=ShortHelpCommand, rich_help_panel=panel, epilog=f"Example: `floorwise {example}`")
    register(with_help_all(command))


_LEARN = "Learn floors"
_USE = "Put them to use"
_KEEP = "Test them live, and keep them fresh"
experiment = typer.Typer(help="Plan a live test of floors, and read its result.")
_add(app, page.ui, _LEARN, "ui results.xlsx")
_add(app, learning.demo, _LEARN, "demo position")
_add(app, simulating.simulate, _LEARN, "simulate exchange -n 20000 -o bids.csv")
_add(app, learning.audit, _LEARN, "audit bids.csv --rejects left-out.csv")
_add(app, learning.fit, _LEARN, "fit bids.csv --auction second-price --for csv -o model.json --report report.html")
_add(app, learning.backtest, _LEARN, "backtest model.json later.csv --auction second-price")
_add(app, learning.what_if, _LEARN, "what-if 1.1 bids.csv --auction second-price --only device=phone")
_add(app, applying.explain, _USE, "explain model.json site=example.com device=phone")
_add(app, applying.predict, _USE, "predict model.json rows.csv -o priced.csv")
_add(
    app,
    applying.catalogue,
    _USE,
    "catalogue next.csv past.csv --auction ascending --multiple-of estimate -o sheet.csv --report sale.html",
)
_add(app, applying.export, _USE, "export model.json --for sql --dialect postgres -o floors.sql")
_add(app, applying.lint, _USE, "lint floors.json --for prebid-js")
_add(experiment, live.plan, None, "experiment plan model.json bids.csv --auction first-price -o plan.csv")
_add(experiment, live.read, None, "experiment read live.csv --auction first-price --plan plan.csv")
app.add_typer(experiment, name="experiment", rich_help_panel=_KEEP)
_add(app, loop.init, _KEEP, "init logs --auction first-price --currency USD")
_add(app, loop.run, _KEEP, "run floorwise.toml --dry-run")
_add(app, loop.serve, _KEEP, "serve floorwise.toml --port 8080")
