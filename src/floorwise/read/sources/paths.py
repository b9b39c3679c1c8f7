"""Names, folders and patterns to a list of files, each once."""

from __future__ import annotations

import filecmp
import glob
import os
import re
from collections.abc import Iterable
from contextlib import suppress
from pathlib import Path
from typing import Any
from urllib.parse import unquote

from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike

#: What Windows leaves in a folder, and what Excel puts beside a workbook while it is open.
_OF_THE_DESKTOP = re.compile(r"desktop\.ini|thumbs\.db|~\$.*", re.IGNORECASE)


def is_local(name: object) -> bool:
    """Return whether a log's name is a path or a pattern, and not a URL or standard input."""
    return not isinstance(name, str) or (name != "-" and "://" not in name)


def expand(sources: PathLike | Iterable[PathLike]) -> list[Path]:
    """Return the files that ``sources`` name, sorted. A file that several of them match is listed once."""
    names: list[Any] = [sources]
    if isinstance(sources, Iterable) and not isinstance(sources, str):
        names = list(sources)
    if not all(isinstance(name, str | os.PathLike) for name in names):
        raise InputError(
            "bad-option",
            f"This {type(sources).__name__} is not a log. Give a path, a list of paths, or a dataframe.",
        )
    found: dict[object, Path] = {}
    for name in names:
        for path in _matches(Path(name).expanduser(), os.fspath(name)):
            if not os.access(path, os.R_OK):
                raise InputError("missing-file", f"Cannot read {path}: permission denied.")
            status = path.stat()
            identity = (status.st_dev, status.st_ino) if status.st_ino else path.resolve()  # the same for two links
            found.setdefault(identity, path)
    if not found:
        raise InputError("missing-file", "No log was named. Give one or more files, or a pattern.")
    return sorted(found.values())


def _matches(path: Path, name: str) -> list[Path]:
    """Return the files that one path, folder or pattern names."""
    if path.is_file():
        return [path]
    if path.is_dir():
        candidates = [file for file in path.rglob("*") if not _is_hidden(file.relative_to(path))]
    elif path.exists():
        raise InputError(
            "bad-file", f"{name} is a pipe or a device. Name - to read standard input, or save the log to a file first."
        )
    else:
        candidates = [Path(file) for file in glob.glob(str(path), recursive=True)]  # noqa: PTH207
    files = [file for file in candidates if file.is_file() and not _OF_THE_DESKTOP.fullmatch(file.name)]
    if not files:
        raise InputError("missing-file", f"No file matches {name}. Check the path.")
    return files


def _is_hidden(path: Path) -> bool:
    """Return whether a path is hidden, or is a writer's bookkeeping, such as Spark's ``_SUCCESS``."""
    return any(part.startswith((".", "_")) for part in path.parts)


def without_copies(paths: list[Path]) -> tuple[list[Path], dict[str, int]]:
    """Return the distinct files; and for each other one, the place among those of the file that it repeats."""
    kept: list[Path] = []
    by_size: dict[object, list[int]] = {}
    copies = {}
    for path in paths:
        # Equal files in different partitions hold different rows.
        alike = by_size.setdefault((path.stat().st_size, *partition_of(path).items()), [])
        original = next((index for index in alike if filecmp.cmp(kept[index], path, shallow=False)), None)
        if original is None:
            alike.append(len(kept))
            kept.append(path)
        else:
            copies[str(path)] = original
    return kept, copies


def partition_of(path: Path) -> dict[str, str | None]:
    """Return the columns that Hive folders, such as geo=de, give to a file in them."""
    columns = {}
    for folder in path.parts[:-1]:
        if match := re.fullmatch(r"(\w[\w .-]*)=([^=]*)", folder):
            name, value = match.groups()
            columns[name] = None if value == "__HIVE_DEFAULT_PARTITION__" else unquote(value)
    return columns


def local_files(sources: Iterable[str]) -> list[Path]:
    """Return the files on this machine that these sources name, if they name any yet. A database's is among them."""
    files = []
    for source in sources:
        if source.startswith("sqlite:"):
            files.append(sqlite_file(source))
        elif is_local(source):
            with suppress(InputError):  # reading it will say so
                files += expand([source])
    return files


def sqlite_file(url: str) -> Path:
    """Return the file that a URL such as ``sqlite:///shop.db`` names."""
    return Path(url.removeprefix("sqlite:///"))
