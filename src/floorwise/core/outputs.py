"""Writing files so that nothing is lost: neither to a failure, nor to a slip in naming an output."""

from __future__ import annotations

import glob
import os
import re
import secrets
import shutil
import time
from collections.abc import Collection, Iterator
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from pathlib import Path

from floorwise.core.errors import InputError
from floorwise.core.file_kinds import DATABASE_KIND, FileKind, kind_of

PathLike = str | os.PathLike[str]

#: A scratch file takes only so much of its target's name, so that its own stays within the file system's limit.
_SCRATCH_NAME_LENGTH = 50
#: Where a writer's process cannot be asked after, its scratch file counts as abandoned after a day.
_ABANDONED_AFTER_SECONDS = 86_400
#: Windows cannot replace a file that is open. A server or a virus scanner lets go of it within these pauses.
_PAUSES_SECONDS = (0.05, 0.2, 0.75)


@dataclass(frozen=True)
class Output:
    """A file to write. Every file that floorwise writes goes through ``atomic``, and so through ``check``.

    Attributes
    ----------
    overwrite : bool
        Whether it may replace a file of another kind.
    inputs : paths
        The files that it may never replace.
    """

    path: PathLike
    overwrite: bool = False
    inputs: Collection[PathLike] = ()

    def check(self, kind: FileKind | None = None) -> None:
        """Refuse an output that cannot be written or would destroy a file. Its ``kind`` may not be known yet."""
        target = Path(self.path)
        if re.match(r"\w\w+:/", os.fspath(self.path)):
            raise InputError(
                "bad-output", f"Cannot write {self.path}: only floors can be written to a URL. Name a local file."
            )
        if target.exists() and not target.is_file():
            raise InputError("bad-output", f"{target} is a folder or a device. Give the name of a file to write.")
        if not target.parent.is_dir():
            raise InputError("bad-output", f"Cannot write {target}: create the folder {target.parent} first.")
        try:
            # On Windows, tempfile would try billions of names in a folder that it may not write to.
            probe = _scratch_beside(target.resolve())
            probe.touch()
            probe.unlink(missing_ok=True)
        except OSError as error:
            raise InputError("bad-output", f"Cannot write {target}: {error.strerror}. Choose another place.") from None

        if target.exists() and any(os.path.exists(name) and target.samefile(name) for name in self.inputs):  # noqa: PTH110
            raise InputError(
                "output-is-input", f"{target} is also an input, and would be overwritten. Choose another output."
            )
        self.check_replacing(kind_of(target), kind)

    def check_replacing(self, old: FileKind | None, new: FileKind | None) -> None:
        """Refuse to put a file of the ``new`` kind in place of one of the ``old``."""
        if old == DATABASE_KIND:
            raise InputError("output-exists", f"{self.path} is a database, and was left as it is. Name another output.")
        if old and new and old != new and not self.overwrite:
            held = "a table with other columns" if old.name == new.name else old.name
            raise InputError(
                "output-exists",
                f"{self.path} is {held}, and was left as it is. Name another output, or pass --overwrite to replace "
                f"it with {new.name}.",
            )

    @contextmanager
    def atomic(self) -> Iterator[Path]:
        """Yield a scratch path beside the file, which takes its place only once the block has succeeded."""
        self.check()
        target = Path(self.path).resolve()
        remove_leftovers(target)
        scratch = _scratch_beside(target)
        try:
            yield scratch
            with scratch.open("rb+") as written:
                os.fsync(written.fileno())
            if target.exists():
                self.check(kind_of(scratch))
                shutil.copymode(target, scratch)
            _replace(scratch, target)
        finally:
            scratch.unlink(missing_ok=True)

    def write(self, content: bytes | str) -> None:
        """Write the file atomically. Text becomes UTF-8, with its line ends as they are."""
        with self.atomic() as scratch:
            scratch.write_bytes(content.encode() if isinstance(content, str) else content)


def _scratch_beside(target: Path) -> Path:
    return target.with_name(f".{target.name[:_SCRATCH_NAME_LENGTH]}.{os.getpid()}-{secrets.token_hex(4)}.part")


def _replace(scratch: Path, target: Path) -> None:
    for pause in (0, *_PAUSES_SECONDS):
        time.sleep(pause)
        with suppress(PermissionError):
            scratch.replace(target)
            return
    raise InputError(
        "bad-output",
        f"Cannot replace {target}: it is open in another program, such as Excel, or is protected. Close it there, or "
        "name another output.",
    )


def seen_from(folder: PathLike, path: PathLike) -> Path:
    """Return a path relative to a folder. If it is on another of Windows's drives, it can only be absolute."""
    try:
        return Path(os.path.relpath(path, folder))
    except ValueError:
        return Path(path).absolute()


class OutputSet:
    """One job's outputs. Each is checked as it is named, so that a refusal comes before any work."""

    def __init__(self, overwrite: bool, inputs: Collection[PathLike]) -> None:
        self._overwrite = overwrite
        self._inputs = inputs
        self._named: list[Output] = []

    def file(self, path: PathLike, kind: FileKind | None = None) -> Output:
        """Return the output of that name, once it is sure to replace no input and no other output."""
        output = Output(path, self._overwrite, self._inputs)
        output.check(kind)
        self._named.append(output)
        check_apart(self._named)
        return output

    def optional(self, path: PathLike | None, kind: FileKind | None = None) -> Output | None:
        """Return the same, if it has a name."""
        return self.file(path, kind) if path else None


def check_apart(outputs: Collection[Output]) -> None:
    """Refuse outputs of which two are one file. On macOS and Windows, names that differ only in case are."""
    paths = [Path(output.path).resolve() for output in outputs]
    folded = [str(path).casefold() for path in paths]
    repeated = [path for path, name in zip(paths, folded, strict=True) if folded.count(name) > 1]
    if repeated:
        raise InputError("bad-output", f"{repeated[0].name} is named for two outputs. Give two files.")


def remove_leftovers(path: Path) -> None:
    """Remove the scratch files of writers of ``path`` that were killed. Each has its writer's process in its name."""
    target = path.resolve()
    for scratch in target.parent.glob(f".{glob.escape(target.name[:_SCRATCH_NAME_LENGTH])}.*.part"):
        with suppress(OSError):
            if not _is_in_use(scratch):
                scratch.unlink()


def _is_in_use(scratch: Path) -> bool:
    """Return whether a scratch file's writer may still be at work."""
    match = re.search(r"\.(\d{1,9})-\w+\.part$", scratch.name)
    if match is None:
        return False
    if os.name != "posix":
        return scratch.stat().st_mtime > time.time() - _ABANDONED_AFTER_SECONDS
    try:
        os.kill(int(match[1]), 0)  # sends nothing
    except ProcessLookupError:
        return False
    return True
