"""The command that opens the local page."""

from __future__ import annotations

import sys
import threading
import webbrowser
from pathlib import Path
from typing import Annotated

import typer

from floorwise.cli.options import Json
from floorwise.present.terminal import print_json, say


def ui(
    files: Annotated[list[Path] | None, typer.Argument(metavar="[FILE]...", help="Files to start with.")] = None,
    *,
    port: Annotated[int, typer.Option(min=0, max=65_535, help="The port. Default: any that is free.")] = 0,
    no_browser: Annotated[bool, typer.Option("--no-browser", help="Only print the address.")] = False,
    folder: Annotated[
        Path | None, typer.Option(help="Where weekly plans are kept. Default: floorwise-plans, in your home folder.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Open a page in your browser that leads from a file to floors. Nothing leaves this computer."""
    from floorwise.ui.running import serve_page

    def announce(url: str) -> None:
        if as_json:
            print_json({"url": url})
        else:
            say("Keep this window open while you use the page, and press Ctrl-C to stop. Its address is:")
            print(url)  # on one line, however narrow the window
        sys.stdout.flush()
        if not no_browser:  # some browsers do not return until the page has loaded
            threading.Thread(target=webbrowser.open, args=[url], daemon=True).start()

    serve_page(files or [], folder or Path.home() / "floorwise-plans", port, announce)
