"""Writing files so that a failure loses nothing."""

from __future__ import annotations

import glob
import os
import re
import secrets
import shutil
import tempfile
import time
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from floorwise.core.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    target = Path(path)
    if re.match(r"\w\w+:/", os.fspath(path)):
        raise InputError("bad-output", f"Cannot write {path}: only floors can be written to a URL. Name a local file.")
    if target.exists() and not target.is_file():
        raise InputError("bad-output", f"{target} is a folder or a device. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise InputError("bad-output", f"Cannot write {target}: create the folder {target.parent} first.")
    try:
        tempfile.TemporaryFile(dir=target.resolve().parent).close()
    except OSError as error:
        raise InputError("bad-output", f"Cannot write {target}: {error.strerror}. Choose another place.") from None
    if target.exists() and any(Path(feature).exists() and target.samefile(feature) for feature in inputs):
        raise InputError(
            "output-is-input", f"{target} is also an input, and would be overwritten. Choose another output."
        )


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside ``path``, which takes its place only once the block has succeeded."""
    check_output(path)
    target = Path(path).resolve()
    remove_leftovers(target)
    scratch = target.with_name(f".{target.name[:50]}.{os.getpid()}-{secrets.token_hex(4)}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_bytes(path: PathLike, content: bytes) -> None:
    """Write a file atomically."""
    with atomic(path) as scratch:
        scratch.write_bytes(content)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, atomically, with its line ends as they are."""
    write_bytes(path, text.encode())


def remove_leftovers(path: Path) -> None:
    """Remove the scratch files of writers of ``path`` that were killed. Each has its writer's process in its name."""
    target = path.resolve()
    for scratch in target.parent.glob(f".{glob.escape(target.name[:50])}.*.part"):
        with suppress(OSError):
            if not _is_written(scratch):
                scratch.unlink()


def _is_written(scratch: Path) -> bool:
    """Return whether a scratch file's writer may still be at work."""
    match = re.search(r"\.(\d{1,9})-\w+\.part$", scratch.name)
    if match is None or os.name != "posix":
        return match is not None and scratch.stat().st_mtime > time.time() - 86_400
    try:
        os.kill(int(match[1]), 0)  # sends nothing
    except ProcessLookupError:
        return False
    return True
