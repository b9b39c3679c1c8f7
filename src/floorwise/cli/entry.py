"""The program's entry point. It imports nothing slow before it can catch Ctrl-C."""

import gc
import signal
import sys


def main() -> None:
    """Run the command line, and exit with its status. Being told to stop cleans up as Ctrl-C does."""
    try:
        signal.signal(signal.SIGTERM, signal.default_int_handler)
        gc.set_threshold(100_000)  # imports make millions of objects, and by default all are searched again and again
        from floorwise.cli.main import run

        status = run(sys.argv[1:])
        gc.freeze()  # nor need they be searched on the way out
        sys.exit(status)
    except KeyboardInterrupt:
        print("Error: Interrupted. No output was left half written.", file=sys.stderr)
        sys.exit(130)
