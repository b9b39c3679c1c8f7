"""Files in object stores, through Arrow's file systems and their usual credentials."""

from __future__ import annotations

import math
import mimetypes
import os
import re
import shutil
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from fnmatch import fnmatchcase
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING

from floorwise.core.errors import InputError, without_secrets

if TYPE_CHECKING:
    from pyarrow.fs import FileInfo, FileSystem

_AT_ONCE = 16


def in_store(name: object) -> bool:
    """Return whether a name is a URL in S3, Google Cloud Storage or Azure."""
    return isinstance(name, str) and name.startswith(("s3://", "gs://", "az://"))


def download(url: str, folder: Path, since: float = -math.inf) -> list[Path]:
    """Copy an object, a folder's objects, or those that match a pattern, to their keys' paths under ``folder``.

    Objects last changed before ``since``, in seconds since 1970, are passed over. The copies keep that time.
    """
    with _opened(url) as (system, path):
        found = _matches(system, path)
        if not found:
            raise InputError("missing-file", f"No object matches {url}. Check the bucket and the path.")
        with ThreadPoolExecutor(_AT_ONCE) as pool:
            return list(
                pool.map(partial(_copy, system, folder), [each for each in found if each.mtime_ns / 1e9 > since])
            )


def get(url: str) -> bytes | None:
    """Return a small object's content, or None if there is no such object."""
    with _opened(url) as (system, path):
        if not system.get_file_info(path).is_file:
            return None
        with system.open_input_file(path) as stream:
            return stream.read()


def put(url: str, content: bytes) -> None:
    """Write an object. Readers see the old content or the new, and never a part."""
    kind = {"Content-Type": mimetypes.guess_type(url.partition("?")[0])[0] or "application/octet-stream"}
    with _opened(url) as (system, path), system.open_output_stream(path, None, metadata=kind) as stream:
        stream.write(content)


@contextmanager
def _opened(url: str) -> Iterator[tuple[FileSystem, str]]:
    """Yield the file system and the path in it. After a question mark, a URL may have Arrow's options."""
    from pyarrow import fs

    scheme, _, rest = url.partition("://")
    place, mark, options = rest.partition("?")
    bucket, _, key = place.partition("/")
    try:
        if scheme != "az":
            system, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}{mark}{options}")
        elif account := os.environ.get("AZURE_STORAGE_ACCOUNT_NAME"):
            system = fs.AzureFileSystem(account, os.environ.get("AZURE_STORAGE_ACCOUNT_KEY"))
            root = bucket
        else:
            raise InputError("bad-source", f"{url} names no account. Set AZURE_STORAGE_ACCOUNT_NAME.")
        yield system, f"{root}/{key}".rstrip("/")
    except InputError:
        raise
    except (OSError, ValueError) as error:
        raise InputError(
            "bad-source",
            f"Cannot reach {url}: {without_secrets(str(error), url)[:400].rstrip('.')}. Check the bucket, your "
            "credentials and the "
            "connection.",
        ) from None


def _matches(system: FileSystem, path: str) -> list[FileInfo]:
    from pyarrow.fs import FileSelector

    fixed = re.split(r"[*\[]", path)[0]
    if fixed != path:
        listed = system.get_file_info(
            FileSelector(fixed.rpartition("/")[0], recursive="/" in path[len(fixed) :] or "**" in path)
        )
        parts = path.split("/")
        return [each for each in listed if each.is_file and _fits(each.path.split("/"), parts)]
    if (named := system.get_file_info(path)).is_file:
        return [named]
    listed = system.get_file_info(FileSelector(path, recursive=True))
    return [each for each in listed if each.is_file and not re.search("/[._]", each.path[len(path) :])]


def _fits(parts: list[str], pattern: list[str]) -> bool:
    """Match as a shell does: a star stays within one folder, and two stars span any number."""
    if pattern[:1] == ["**"]:
        return any(_fits(parts[at:], pattern[1:]) for at in range(len(parts) + 1))
    return (
        fnmatchcase(parts[0], pattern[0]) and _fits(parts[1:], pattern[1:]) if parts and pattern else parts == pattern
    )


def _copy(system: FileSystem, folder: Path, found: FileInfo) -> Path:
    copy = folder.joinpath(*(part.replace("..", "__") for part in re.split(r"[/\\]", found.path)))
    copy.parent.mkdir(parents=True, exist_ok=True)
    with system.open_input_stream(found.path, None) as stream, copy.open("wb") as file:
        shutil.copyfileobj(stream, file, 8 << 20)
    if copy.stat().st_size != found.size:
        raise OSError(f"{found.path} gave {copy.stat().st_size:,} of its {found.size:,} bytes")
    os.utime(copy, ns=(found.mtime_ns, found.mtime_ns))
    return copy
