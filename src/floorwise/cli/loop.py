"""The commands of the loop that keeps floors up by itself."""

from __future__ import annotations

import sys
from contextlib import ExitStack
from dataclasses import asdict
from datetime import datetime
from pathlib import Path
from typing import Annotated

import typer

from floorwise.cli.options import Json, output, reads_logs
from floorwise.cli.outputs import Outputs
from floorwise.core.errors import InputError
from floorwise.core.names import as_names
from floorwise.core.shell import shell_word
from floorwise.nightly.settings import NO_ORIGINS
from floorwise.present.terminal import print_json, print_warnings, say, showing_progress
from floorwise.read.options import LogOptions

SettingsFile = Annotated[Path, typer.Argument(metavar="floorwise.toml", help="The job's settings.")]


@reads_logs()
def init(
    context: typer.Context,
    logs: Annotated[
        list[str] | None, typer.Argument(metavar="[LOG]...", help="Your logs, if you have any yet.")
    ] = None,
    *,
    options: LogOptions,
    path: Annotated[Path, output("Where to write the settings.")] = Path("floorwise.toml"),
    target: Annotated[
        str | None, typer.Option("--for", metavar="TARGET", help="prebid-js, prebid-server, gam or csv.")
    ] = None,
    origins: Annotated[
        str | None, typer.Option(metavar="A,B", help="The sites that may post events. Default: you are asked.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Write a commented settings file for `run` and `serve`, from a look at your logs."""
    from floorwise import job
    from floorwise.nightly.init import nightly_schedule
    from floorwise.nightly.settings import read_settings

    file = Outputs(context, options).file(path)
    if path.exists() and not file.overwrite:
        raise InputError("bad-output", f"{path} exists, and was left as it is. Edit it, or name another file with -o.")

    with ExitStack() as progress:
        progress.enter_context(showing_progress())

        def ask_for_origins() -> list[str]:
            """Ask only once the sites are needed, which they are not for a report."""
            progress.close()
            question = "Which sites may post auction events, such as https://www.example.com"
            return as_names(typer.prompt(question, default=""))

        may_ask = origins is None and sys.stdin.isatty() and not as_json
        sites = ask_for_origins if may_ask else as_names(origins)
        notices = job.init(logs, path, target=target, origins=sites, **options.given)

    has_server = not read_settings(path).log.columns.requests
    if as_json:
        print_json({"output": str(path), "warnings": [*map(asdict, notices)]})
    else:
        quoted = shell_word(str(path))
        advice, line = nightly_schedule(path)
        if has_server:
            say(f"Wrote {path}. Read it over, then start `floorwise serve {quoted}`, and {advice}:")
        else:
            say(f"Wrote {path}. Read it over. Once a week, export the report and run `floorwise run {quoted}`.")
            say(f"If the report arrives by itself and a program sets the floors, {advice} instead:")
        say(line)
    print_warnings(notices)


def run(
    settings: SettingsFile,
    dry_run: Annotated[bool, typer.Option("--dry-run", help="Say what would be done, and write nothing.")] = False,
    rollback: Annotated[bool, typer.Option("--rollback", help="Restore the file before, and hold it.")] = False,
    resume: Annotated[
        bool,
        typer.Option(
            "--resume", help="Lift a rollback or --settle, and accept the live file and logs as they are now."
        ),
    ] = False,
    as_of: Annotated[
        datetime | None,
        typer.Option(
            formats=["%Y-%m-%d", "%Y-%m-%dT%H:%M:%S", "%Y-%m-%dT%H:%M:%S%z"],
            metavar="TIME",
            help="Run as if it were this time, in UTC.",
        ),
    ] = None,
    rebuild: Annotated[bool, typer.Option("--rebuild", help="Work the ledger out again, from every log.")] = False,
    settle: Annotated[
        bool, typer.Option("--settle", help="With a report: stop varying the floors, and give the best ones.")
    ] = False,
    as_json: Json = False,
) -> None:
    """The nightly job: read recent logs, check them, and change the live floors only on evidence."""
    from floorwise import job
    from floorwise.nightly.show import print_night

    with showing_progress():
        night = job.run(
            settings, dry_run=dry_run, rollback=rollback, resume=resume, as_of=as_of, rebuild=rebuild, settle=settle
        )

    if as_json:
        print_json(night.to_dict())
    else:
        print_night(night)
    print_warnings(night.warnings, said="" if as_json else night.message)


def serve(
    settings: SettingsFile,
    host: Annotated[str | None, typer.Option(help="The address to listen on. Default: 127.0.0.1.")] = None,
    port: Annotated[int | None, typer.Option(min=0, max=65_535, help="The port. Default: 8080.")] = None,
    as_json: Json = False,
) -> None:
    """Serve the live floors file and the page's script, and collect auction events."""
    from floorwise.nightly.settings import read_settings
    from floorwise.serve import running

    stored = read_settings(settings)
    given = {"host": host, "port": port}
    server = stored.serve.model_copy(update={name: value for name, value in given.items() if value is not None})

    def announce(url: str) -> None:
        if as_json:
            print_json({"url": url})
        else:
            say(f"Serving on {url}. Load {url}/floorwise.js in your page.")
        sys.stdout.flush()
        if not server.origins:
            print_warnings([NO_ORIGINS])

    running.serve(stored.model_copy(update={"serve": server}), announce)
