"""Writing files so that a failure loses nothing."""

from __future__ import annotations

import glob
import os
import secrets
import shutil
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from floorwise.core.errors import InputError

PathLike = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike] = ()) -> None:
    """Refuse, before any work is done, an output that cannot be written or would replace an input."""
    target = Path(path)
    if target.exists() and not target.is_file():
        raise InputError("bad-output", f"{target} is a folder or a device. Give the name of a file to write.")
    if not target.parent.is_dir():
        raise InputError("bad-output", f"Cannot write {target}: create the folder {target.parent} first.")
    if target.exists() and any(Path(each).exists() and target.samefile(each) for each in inputs):
        raise InputError(
            "output-is-input", f"{target} is also an input, and would be overwritten. Choose another output."
        )


@contextmanager
def atomic(path: PathLike) -> Iterator[Path]:
    """Yield a scratch path beside ``path``, which takes its place only once the block has succeeded."""
    check_output(path)
    target = Path(path).resolve()
    scratch = target.with_name(f".{target.name[:50]}.{secrets.token_hex(6)}.part")
    try:
        yield scratch
        with scratch.open("rb+") as written:
            os.fsync(written.fileno())
        if target.exists():
            shutil.copymode(target, scratch)
        scratch.replace(target)
    finally:
        scratch.unlink(missing_ok=True)


def write_text(path: PathLike, text: str) -> None:
    """Write UTF-8 text, atomically, with its line ends as they are."""
    with atomic(path) as scratch:
        scratch.write_bytes(text.encode())


def remove_leftovers(path: Path) -> None:
    """Remove the scratch files of writers of ``path`` that were killed. No other writer may be at work."""
    target = path.resolve()
    for scratch in target.parent.glob(f".{glob.escape(target.name[:50])}.*.part"):
        scratch.unlink(missing_ok=True)
