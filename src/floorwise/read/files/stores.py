"""Files in object stores, through Arrow's file systems and their usual credentials."""

from __future__ import annotations

import math
import mimetypes
import os
import re
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING
from urllib.parse import quote

from floorwise.core.errors import InputError, without_secrets
from floorwise.core.file_kinds import BYTES_TO_TELL, kind_of
from floorwise.core.outputs import Output
from floorwise.core.shell import is_windows

if TYPE_CHECKING:
    from pyarrow.fs import FileSystem

_WILDCARD = re.compile(r"[*\[]")
_PARALLEL_DOWNLOADS = 16
_QUOTED_CHARACTERS = 400  # of the client's own message
#: Google's client would otherwise retry for 15 minutes, even when the login is wrong.
RETRY_SECONDS = 15


def in_store(name: object) -> bool:
    """Return whether a name is a URL in S3 or Google Cloud Storage."""
    return isinstance(name, str) and name.startswith(("s3://", "gs://"))


def download(url: str, folder: Path, since: float = -math.inf) -> list[Path]:
    """Copy an object, a folder's objects, or those that match a pattern, to their keys' paths under ``folder``.

    Objects last changed before ``since``, in seconds since 1970, are passed over. The copies keep that time.
    """
    from fsspec.implementations.arrow import ArrowFSWrapper

    with _opened(url) as (system, path):
        store = ArrowFSWrapper(system)
        search = store.glob if _WILDCARD.search(path) else store.find
        listed = search(path, detail=True, on_error=_raise_unless_missing)
        changed = {
            key: facts["mtime"].timestamp()
            for key, facts in listed.items()
            if facts["type"] == "file" and not is_hidden(key, path)
        }
        if not changed:
            raise InputError("missing-file", f"No object matches {url}. Check the bucket and the path.")

        def fetch(key: str) -> Path:
            copy = _new_copy(key, folder)
            store.get_file(key, str(copy))
            os.utime(copy, (changed[key], changed[key]))
            return copy

        with ThreadPoolExecutor(_PARALLEL_DOWNLOADS) as pool:
            return list(pool.map(fetch, [key for key, time in changed.items() if time > since]))


def is_hidden(key: str, path: str) -> bool:
    """Return whether an object has a name that starts with . or _, beyond the folders that the ``path`` spells out."""
    spelled_out = path
    if wildcard := _WILDCARD.search(path):
        spelled_out = path[: wildcard.start()].rpartition("/")[0]
    return bool(re.search("/[._]", key.removeprefix(spelled_out)))


def _new_copy(key: str, folder: Path) -> Path:
    """Make an empty file for an object, at its key's path under the folder."""
    name = key.replace("..", "__")  # so that no key leads out of the folder
    if is_windows():  # whose names cannot hold the colons of a time; Hive's folders are escaped in the same way
        name = re.sub(r'[<>:"|?*]', lambda match: quote(match[0]), name)
    copy = folder.joinpath(*re.split(r"[/\\]", name))
    copy.parent.mkdir(parents=True, exist_ok=True)
    try:
        copy.touch(exist_ok=False)
    except FileExistsError:
        raise InputError(
            "bad-source", f"This computer cannot tell {key} from another object's name, as by its case. Rename one."
        ) from None
    return copy


def _raise_unless_missing(error: OSError) -> None:
    """A folder that cannot be listed must not pass for an empty one."""
    if not isinstance(error, FileNotFoundError | NotADirectoryError):
        raise error


def get(url: str, most: int | None = None) -> bytes | None:
    """Return a small object's content, or its first ``most`` bytes; or None if there is no such object."""
    with _opened(url) as (system, path):
        if not system.get_file_info(path).is_file:
            return None
        with system.open_input_file(path) as stream:
            return stream.read(None if most is None else min(most, stream.size()))


def put(url: str, content: bytes) -> None:
    """Write an object. Readers see the old content or the new, and never a part."""
    types = mimetypes.MimeTypes()  # Python's own table, since Windows's calls a CSV file a workbook
    headers = {
        "Content-Type": types.guess_type(url.partition("?")[0])[0] or "application/octet-stream",
        "Cache-Control": "public, max-age=600",  # or a CDN may keep it for a day
    }
    with _opened(url) as (system, path), system.open_output_stream(path, compression=None, metadata=headers) as stream:
        stream.write(content)


def put_checked(output: Output, content: bytes) -> None:
    """Write an object, unless that would destroy one of another kind."""
    url = str(output.path)
    with tempfile.TemporaryDirectory(prefix="floorwise-") as folder:
        old = Path(folder, "old")
        new = Path(folder, "new")
        old.write_bytes(get(url, BYTES_TO_TELL) or b"")
        new.write_bytes(content)
        output.check_replacing(kind_of(old), kind_of(new))
    put(url, content)


@contextmanager
def _opened(url: str) -> Iterator[tuple[FileSystem, str]]:
    """Yield the file system and the path in it. After a question mark, a URL may have Arrow's options."""
    from pyarrow import fs

    scheme, _, rest = url.partition("://")
    place, _, options = rest.partition("?")
    bucket, _, key = place.partition("/")
    if scheme == "gs" and "retry_limit_seconds" not in options:
        options = "&".join(filter(None, [options, f"retry_limit_seconds={RETRY_SECONDS}"]))
    try:
        system, root = fs.FileSystem.from_uri(f"{scheme}://{bucket}?{options}".rstrip("?"))
        yield system, f"{root}/{key}".rstrip("/")
    except InputError:
        raise
    except (OSError, ValueError) as error:
        cause = without_secrets(str(error), url)[:_QUOTED_CHARACTERS].rstrip(".")
        remedy = "Check the bucket, your credentials and the connection."
        raise InputError("bad-source", f"Cannot reach {url}: {cause}. {remedy}") from None
