"""Room on disk that is always given back. It lies where ``TMPDIR`` says."""

from __future__ import annotations

import os
import shutil
import tempfile
import threading
import time
import weakref
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from filelock import FileLock

_PREFIX = "floorwise-scratch-"
_LOCK = "in-use"
_GRACE_SECONDS = 2  # a newer lock file may be one that its owner is about to take


@contextmanager
def scratch_folder() -> Iterator[Path]:
    """Yield an empty folder, and delete it afterwards."""
    _remove_abandoned_folders()
    # Windows cannot delete a file that a failed read has left open, and that must not hide the read's own error.
    with (
        tempfile.TemporaryDirectory(prefix=_PREFIX, ignore_cleanup_errors=True) as folder,
        FileLock(Path(folder) / _LOCK),
    ):
        yield Path(folder)


def _remove_abandoned_folders() -> None:
    """Delete the scratch folders of processes that were killed outright, whose locks nobody holds."""
    for lock in Path(tempfile.gettempdir()).glob(f"{_PREFIX}*/{_LOCK}"):
        with suppress(OSError):  # it is in use, or somebody else's
            if lock.stat().st_mtime < time.time() - _GRACE_SECONDS and not lock.parent.is_symlink():
                with FileLock(lock).acquire(blocking=False):
                    pass  # Windows cannot delete a lock that is held
                shutil.rmtree(lock.parent)


class Spill:
    """Blocks of bytes under numbered headings, in a file that has no name and so cannot outlive the process."""

    def __init__(self, headings: int) -> None:
        self._file = tempfile.TemporaryFile()  # noqa: SIM115
        self._lock = threading.Lock()
        self._blocks: list[list[tuple[int, int]]] = [[] for _ in range(headings)]
        weakref.finalize(self, self._file.close)

    def __len__(self) -> int:
        return len(self._blocks)

    def add(self, heading: int, block: bytes) -> None:
        """Store a block."""
        with self._lock:
            start = self._file.seek(0, os.SEEK_END)
            size = self._file.write(block)
            self._blocks[heading].append((start, size))

    def read(self, heading: int) -> list[bytes]:
        """Return a heading's blocks."""
        blocks = []
        with self._lock:
            for start, size in self._blocks[heading]:
                self._file.seek(start)
                blocks.append(self._file.read(size))
        return blocks
