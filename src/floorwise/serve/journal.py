"""Where collected events wait until they become a log file.

An event is written to a hidden file before it is acknowledged, so it survives the death of the process. That file is
renamed when it is done, so the nightly job sees only whole files.
"""

from __future__ import annotations

import errno
import os
import secrets
import time
from datetime import UTC, datetime
from pathlib import Path

from filelock import FileLock, Timeout

from floorwise.core.errors import CheckFailed

_OPEN_FILE = ".collecting"
_LOCK_FILE = ".collector-lock"


class Journal:
    """The collector's folder. Only one process may hold it."""

    def __init__(self, folder: Path) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        try:
            self._lock = FileLock(folder / _LOCK_FILE, thread_local=False).acquire(blocking=False).lock
        except Timeout:
            raise CheckFailed(
                "already-running", f"Another server collects into {folder}. Stop it, or set [serve] events."
            ) from None
        self._path = folder / _OPEN_FILE
        self._file = self._path.open("ab", buffering=0)
        # A server that was killed leaves its file behind, perhaps in mid-line. Only its whole lines are kept.
        with self._path.open("rb") as leftover:
            self._size = sum(len(line) for line in leftover if line.endswith(b"\n"))
        self.rotate()

    def append(self, lines: list[str]) -> None:
        """Write all the lines or none. If the disk is full, raise OSError."""
        data = "".join(lines).encode()
        self._open()
        try:
            if self._file.write(data) != len(data):
                raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        except OSError:
            self._file.truncate(self._size)
            raise
        self._size += len(data)

    def sync(self) -> None:
        """Push what is written to the disk, so that it also survives a loss of power."""
        self._open()
        os.fsync(self._file.fileno())

    def rotate(self) -> None:
        """Turn what has been collected into a log file."""
        self._open()
        self._file.truncate(self._size)
        if not self._size:
            return
        self.sync()
        self._file.close()  # Windows cannot rename a file that is open
        self._path.replace(self._path.with_name(file_name()))
        self._size = 0
        self._open()

    def _open(self) -> None:
        """Open the hidden file if it is closed, as it stays when a rotation fails."""
        if self._file.closed:
            self._file = self._path.open("ab", buffering=0)

    def forget(self, age: float) -> None:
        """Delete the files of events that the collector wrote more than so many seconds ago."""
        for path in self._path.parent.glob("events-????????T??????-??????.jsonl"):
            if path.stat().st_mtime < time.time() - age:
                path.unlink(missing_ok=True)

    def close(self) -> None:
        """Finish the last file, and free the folder."""
        self.rotate()
        self._file.close()
        self._lock.release()


def file_name() -> str:
    """Return a new name for a file of events."""
    return f"events-{datetime.now(UTC):%Y%m%dT%H%M%S}-{secrets.token_hex(3)}.jsonl"
