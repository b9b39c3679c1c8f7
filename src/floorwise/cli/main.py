"""Running a command: every failure becomes a message and an exit status."""

from __future__ import annotations

import os
import sys
from collections.abc import Callable
from functools import cache

import typer

from floorwise.cli.app import app
from floorwise.core.callers import TERMINAL, called_by
from floorwise.core.errors import CheckFailed, InputError, MissingLibrary
from floorwise.present.terminal import print_error

_DONE, _CHECK_FAILED, _BAD_INPUT, _SYSTEM_FAILURE = range(4)
_INTERRUPTED = 130  # as a shell reports SIGINT


@cache
def _program() -> Callable[..., int | None]:
    """Return the tree of commands. Calling ``app`` would build it again for each run, from hundreds of options."""
    return typer.main.get_command(app)


@called_by(TERMINAL)
def run(arguments: list[str]) -> int:
    """Run a command. Return 0 if done, 1 for a failed check, 2 for bad input, 3 for a system failure."""
    as_json = "--json" in arguments
    try:
        status = _program()(arguments or ["--help"], prog_name="floorwise", standalone_mode=False)
        if status == _INTERRUPTED:  # Typer turns Ctrl-C into this status
            raise KeyboardInterrupt
        return status or _DONE
    except InputError as error:
        print_error(error.code, error.message, as_json)
        return _CHECK_FAILED if isinstance(error, CheckFailed) else _BAD_INPUT
    except MissingLibrary as error:
        print_error("missing-library", str(error), as_json)
        return _SYSTEM_FAILURE
    except (KeyboardInterrupt, typer.Abort):
        print_error("interrupted", "Interrupted. No output was left half written.", as_json)
        return _INTERRUPTED
    except typer.TyperException as error:
        print_error("usage", f"{error.format_message()} Add --help to see the options.", as_json)
        return _BAD_INPUT
    except BrokenPipeError:
        # The reader has gone. Python would fail again when it flushes standard output on exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return _SYSTEM_FAILURE
    except Exception as error:
        if os.environ.get("FLOORWISE_DEBUG"):
            raise
        if isinstance(error, MemoryError):
            print_error("system", "Out of memory. Close other programs, or set a lower --memory-limit.", as_json)
        elif isinstance(error, OSError):
            print_error("system", f"{error}. Check free space and permissions.", as_json)
        else:
            cause = f"{type(error).__name__}: {error}"
            print_error("internal", f"{cause}. This is a bug; set FLOORWISE_DEBUG=1 to see where.", as_json)
        return _SYSTEM_FAILURE
