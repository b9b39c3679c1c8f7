"""The program's entry point. It imports nothing slow before it can catch Ctrl-C."""

import signal
import sys


def main() -> None:
    """Run the command line, and exit with its status. Being told to stop cleans up as Ctrl-C does."""
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        from floorwise.apps.cli.main import run

        sys.exit(run(sys.argv[1:]))
    except KeyboardInterrupt:
        print("Error: Interrupted. No output was left half written.", file=sys.stderr)
        sys.exit(130)
