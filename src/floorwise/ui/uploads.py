"""Files that arrive from the page."""

from __future__ import annotations

import re
import tempfile
from collections.abc import Callable
from pathlib import Path

from starlette.requests import ClientDisconnect, Request

from floorwise.core.errors import InputError

#: The largest file that the page takes.
MOST_BYTES = 2 * 10**9
LIMIT_IN_WORDS = f"{MOST_BYTES / 10**9:g} GB"

_LONGEST_NAME = 60  # characters, which is under 255 bytes in any script
#: What means something to a file system, to a pattern of files or to a list of names.
_UNSAFE = re.compile(r"""[\x00-\x1f\x7f/\\:*?"<>|\[\]=]""")
_DEVICES_OF_WINDOWS = re.compile(r"(con|prn|aux|nul|com\d|lpt\d)(\.|$)", re.IGNORECASE)


def free_place(folder: Path, wanted: str) -> Path:
    """Return a path in the folder, with a harmless name like the one wanted, that nothing has yet."""
    name = _UNSAFE.sub("_", wanted)[-_LONGEST_NAME:].strip(" .-~") or "file"
    if _DEVICES_OF_WINDOWS.match(name):
        name = f"_{name}"
    if name.startswith("_"):  # a job passes over such a name among its reports
        name = f"file{name}"
    stem, dot, suffixes = name.partition(".")
    place = folder / name
    copies = 1
    while place.exists():
        copies += 1
        place = folder / f"{stem}-{copies}{dot}{suffixes}"
    return place


async def receive(request: Request, folder: Path, keep: Callable[[Path, str], None]) -> None:
    """Stream a request's body to disk. Only if all of it arrives is ``keep`` given that file, and its own name."""
    name = request.query_params.get("name", "")
    too_large = InputError(
        "too-large", f"{name} is over the page's limit of {LIMIT_IN_WORDS}. Compress it, or give it in several parts."
    )
    stated = request.headers.get("content-length", "")
    if stated.isdecimal() and int(stated) > MOST_BYTES:
        raise too_large

    try:
        with tempfile.TemporaryDirectory(prefix=".arriving-", dir=folder) as scratch:
            arriving = Path(scratch) / "upload"
            with arriving.open("wb") as file:
                async for chunk in request.stream():
                    if file.tell() + len(chunk) > MOST_BYTES:
                        raise too_large
                    file.write(chunk)
            keep(arriving, name)
    except ClientDisconnect:
        raise InputError("bad-file", f"{name} did not arrive whole. Add it again.") from None
    except OSError as error:
        raise InputError("bad-file", f"{name} could not be stored: {error.strerror}. Free some space.") from None
