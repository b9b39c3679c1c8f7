"""Bytes to text: compression, encodings and line ends."""

from __future__ import annotations

import bz2
import codecs
import gzip
import io
import lzma
import re
import sys
import zipfile
import zlib
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import IO, Any

import numpy as np

from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike
from floorwise.read.files import caps
from floorwise.read.files.spreadsheet import is_spreadsheet, write_sheet

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_BLOCK = 1 << 20
_SPACES_ONLY = re.compile("^ +$", re.MULTILINE)
_MAGIC = {
    b"\x1f\x8b": "gzip",
    b"\x28\xb5\x2f\xfd": "zstd",
    b"BZh": "bzip2",
    b"\xfd7zXZ": "xz",
    b"PK\x03\x04": "zip",
}


def compression_of(path: Path) -> str:
    """Name the file's compression from its first bytes, whatever it is called."""
    with path.open("rb") as file:
        head = file.read(8)
    return next((name for magic, name in _MAGIC.items() if head.startswith(magic)), "none")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's uncompressed bytes. A damaged archive is an error wherever the reading reaches it."""
    openers: dict[str, Any] = {
        "gzip": gzip.open,
        "zstd": zstd.open,
        "bzip2": bz2.open,
        "xz": lzma.open,
        "zip": _open_zip,
        "none": open,
    }
    kind = compression_of(path)
    try:
        with openers[kind](path, "rb") as stream:
            yield stream
    except (EOFError, OSError, zlib.error, lzma.LZMAError, zipfile.BadZipFile, zstd.ZstdError) as error:
        if isinstance(error, OSError) and error.errno:
            raise
        raise InputError(
            "bad-file", f"{path} is cut short or damaged ({kind}: {error}). Fetch or export it again."
        ) from None


def _open_zip(path: Path, _mode: str) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if "[Content_Types].xml" in names:
            raise InputError("bad-file", f"{path} is a document, and no table. Give CSV or xlsx.")
        if len(names) != 1:
            raise InputError("bad-file", f"{path} holds {len(names)} files. Unpack it, and name the logs.")
        return archive.open(names[0])


def _as_windows(error: Any) -> tuple[str, int]:
    return error.object[error.start : error.end].decode("cp1252"), error.end


codecs.register_error("floorwise-cp1252", _as_windows)


def _encoding_of(head: bytes) -> tuple[str, str]:
    """Return the encoding, and what to do with bytes that it has no meaning for."""
    is_wide = head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE))
    return ("utf-16", "strict") if is_wide else ("utf-8-sig", "floorwise-cp1252")


def as_utf8(path: Path, scratch: Path, sheet: str | None = None) -> Path:
    """Return the file as plain UTF-8 with Unix line ends: itself if it is that, else a copy at ``scratch``.

    Unless the text is marked as UTF-16, bytes that are not UTF-8 are read as Windows-1252. A spreadsheet becomes CSV.
    """
    if is_spreadsheet(path):
        with scratch.open("w", encoding="utf-8", newline="") as copy:
            write_sheet(path, sheet, copy)
        return scratch
    if compression_of(path) == "none" and _is_plain(path, path.stat().st_size, path.stat().st_ctime_ns):
        return path
    with open_bytes(path) as stream:
        encoding = _encoding_of(stream.read(2))
    try:
        with open_bytes(path) as stream, scratch.open("w", encoding="utf-8", newline="\n") as copy:
            text = io.TextIOWrapper(stream, *encoding)
            while block := text.read(_BLOCK) + text.readline(_BLOCK):
                copy.write(_SPACES_ONLY.sub("", block))
    except UnicodeError:
        raise InputError(
            "bad-file", f"{path} is not text, or is damaged. Give CSV, TSV, Parquet or JSON Lines."
        ) from None
    return scratch


@lru_cache(maxsize=1)  # a large file is opened for its first rows, and then again for all
def _is_plain(path: Path, _size: int, _changed: int) -> bool:
    with path.open("rb") as file:
        while block := file.read(_BLOCK) + file.readline(caps.LINE_BYTES):
            if b"\r" in block or block.endswith(b" ") or (b" " in block and _ends_in_space(block)):
                return False
            try:
                if not block.isascii() and block.decode().startswith("\ufeff"):
                    return False
            except UnicodeDecodeError:
                return False
    return True


def _ends_in_space(block: bytes) -> bool:
    codes = np.frombuffer(block, np.uint8)
    return bool(((codes[:-1] == ord(" ")) & (codes[1:] == ord("\n"))).any())


def read_small(path: PathLike, most: int = caps.SMALL_FILE_BYTES) -> str:
    """Return the whole text of a file of at most ``most`` bytes, with Unix line ends."""
    try:
        if Path(path).exists() and not Path(path).is_file():
            raise InputError("missing-file", f"{path} is a folder or a device. Give the name of a file.")
        if is_spreadsheet(Path(path)):
            write_sheet(Path(path), None, text := io.StringIO())
            return text.getvalue()
        with open_bytes(Path(path)) as stream:
            data = b"".join(islice(iter(lambda: stream.read(_BLOCK), b""), most // _BLOCK + 1))
    except OSError as error:
        raise InputError("missing-file", f"Cannot read {path}: {error.strerror}. Check the path.") from None
    if len(data) > most:
        raise InputError("too-large", f"{path} is over the limit of {most >> 20} MiB. Check that it is the right file.")
    with suppress(UnicodeError):
        return data.decode(*_encoding_of(data)).replace("\r\n", "\n").replace("\r", "\n")
    raise InputError("bad-file", f"{path} is not text, or is damaged. Check that it is the right file.")


def check_last_line(path: Path, name: str, most: int) -> None:
    """Refuse a last line of over ``most`` bytes.

    DuckDB refuses any other so long, but passes over that one in silence.
    """
    size = path.stat().st_size
    with path.open("rb") as file:
        for length in (min(1 << 12, most), most + 2):
            file.seek(max(size - length, 0))
            if size <= length or b"\n" in file.read().rstrip():
                return
    raise InputError("too-large", f"{name} ends in a line over the limit of {most >> 20} MiB. Mend or remove it.")
