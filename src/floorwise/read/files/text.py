"""Bytes to text: archives, compression and encodings, each by a library."""

from __future__ import annotations

import codecs
import io
import re
import zipfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager
from dataclasses import dataclass
from itertools import islice
from pathlib import Path
from typing import IO

from xopen import xopen

from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike
from floorwise.read.files import caps
from floorwise.read.files.spreadsheet import is_archive, is_spreadsheet, write_sheet

BLOCK = 1 << 20
MEND_THE_PLACE = "It may be cut short or damaged: mend that place, or export it again."
_HEAD = 4 * BLOCK  # from which the encoding is told
_MOST_WORDS = 5000  # shown to the detector
#: A word with a byte outside ASCII.
_FOREIGN_WORD = re.compile(rb"(?<![@-~])[@-~]*+[\x80-\xff][@-\xff]*")
#: What damaged data raises. Which libraries xopen uses depends on the machine, so these go by name.
_DAMAGE = ("error", "IsalError", "LZMAError", "ZstdError", "BadZipFile", "EOFError")


@dataclass(frozen=True)
class TextFile:
    """A file of text, and what to call it in a message."""

    path: Path
    encoding: str
    name: str

    def open(self) -> AbstractContextManager[IO[str]]:
        """Open it at its start."""
        return open_text(self.path, self.encoding)


def damaged(name: object, cause: object) -> InputError:
    """Return the error for a file whose bytes cannot be decoded."""
    return InputError("bad-file", f"{name} is cut short or damaged ({cause}). Fetch or export it again.")


@contextmanager
def open_bytes(path: Path) -> Iterator[IO[bytes]]:
    """Open a file's uncompressed bytes, whatever it is called. Damage is an error wherever the reading reaches it."""
    try:
        with (
            path.open("rb") as named,
            open(named.fileno(), "rb", closefd=False) as nameless,  # xopen would trust a name such as .gz
            _only_member(path) if is_archive(path) else xopen(nameless, "rb", threads=0) as stream,
        ):
            yield stream
    except Exception as error:
        if type(error).__name__ in _DAMAGE or (isinstance(error, OSError) and not error.errno):
            raise damaged(path, error) from None
        raise


def _only_member(path: Path) -> IO[bytes]:
    with zipfile.ZipFile(path) as archive:
        names = [name for name in archive.namelist() if not name.endswith("/") and "__MACOSX" not in name]
        if "[Content_Types].xml" in names:
            raise InputError("bad-file", f"{path} is a document, and no table. Give CSV or xlsx.")
        if len(names) != 1:
            raise InputError("bad-file", f"{path} holds {len(names)} files. Unpack it, and name the logs.")
        return archive.open(names[0])


def is_packed(path: Path) -> bool:
    """Return whether a file is compressed, or is an archive."""
    with path.open("rb") as file, open_bytes(path) as stream:
        return file.read(8) != stream.read(8)


def encoding_of(path: Path) -> str:
    """Return the encoding that the start of a file suggests."""
    with open_bytes(path) as stream:
        head = stream.read(_HEAD) + stream.readline(BLOCK)
    if head.startswith((codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)):
        return "utf-16"
    if head.isascii():
        return "utf-8"

    import chardet  # which is slow to import

    # A detector is made for prose. Among a table's digits and repeats, it takes a lone £ for a Polish letter.
    # So it is shown only the distinct words that are not ASCII.
    matches = islice(_FOREIGN_WORD.finditer(head), _MOST_WORDS)
    words = dict.fromkeys(match[0] for match in matches)
    found = chardet.detect(b" ".join(words), encoding_era=chardet.EncodingEra.MODERN_WEB, prefer_superset=True)
    return str(found["encoding"]).lower().removesuffix("-sig")


def encoding_beside(path: Path, of_the_log: str | None) -> str:
    """Return the encoding of a file that comes with a log.

    floorwise writes UTF-8 whatever its logs are in, so the log's encoding is only for files that are not.
    """
    found = encoding_of(path)
    return of_the_log if of_the_log and not found.startswith("utf") else found


@contextmanager
def open_text(path: Path, encoding: str) -> Iterator[IO[str]]:
    """Open a file as text with Unix line ends."""
    codec = "utf-8-sig" if codecs.lookup(encoding).name == "utf-8" else encoding
    try:
        with open_bytes(path) as stream:
            yield io.TextIOWrapper(stream, codec)
    except UnicodeError:
        raise InputError(
            "bad-file",
            f"{path} is not text in {encoding}, or is damaged. Name its encoding with --encoding, or give CSV, TSV, "
            "Parquet or JSON Lines.",
        ) from None


def read_small(path: PathLike, most: int = caps.SMALL_FILE_BYTES, encoding: str | None = None) -> str:
    """Return the whole text of a file of at most ``most`` bytes, with Unix line ends. A spreadsheet becomes CSV."""
    file = Path(path)
    try:
        if file.exists() and not file.is_file():
            raise InputError("missing-file", f"{path} is a folder or a device. Give the name of a file.")
        if is_spreadsheet(file):
            sheet = io.StringIO()
            write_sheet(file, None, sheet)
            return sheet.getvalue()
        if _unpacks_to_more_than(file, most):
            raise InputError(
                "too-large", f"{path} is over the limit of {most >> 20} MiB. Check that it is the right file."
            )
        with open_text(file, encoding_beside(file, encoding)) as text:
            return text.read()
    except OSError as error:
        raise InputError("missing-file", f"Cannot read {path}: {error.strerror}. Check the path.") from None


def _unpacks_to_more_than(path: Path, most: int) -> bool:
    size = 0
    with open_bytes(path) as stream:
        while size <= most and (block := stream.read(BLOCK)):
            size += len(block)
    return size > most
