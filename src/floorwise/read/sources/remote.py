"""Logs that are not local files: objects in a store, a database's rows, an Arrow stream, or standard input.

Each is streamed to a scratch folder and then read like any file. So memory stays bounded, the log can be gone through
twice, and a transfer that breaks off is an error before any row is used.
"""

from __future__ import annotations

import math
import os
import shutil
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from floorwise.core.errors import InputError, redacted
from floorwise.core.progress import step
from floorwise.read.files.stores import download, in_store
from floorwise.read.files.text import BLOCK
from floorwise.read.options import LogOptions
from floorwise.read.sources.databases import save_query, write_parquet
from floorwise.read.sources.paths import expand, is_local
from floorwise.read.sources.spill import scratch_folder

_QUOTED_CHARACTERS = 300  # of Arrow's own message


class Fetched(NamedTuple):
    """What to read, and what the copies among it are really called, by the start of their paths."""

    source: Any
    origins: dict[str, str]

    def named(self, text: object) -> str:
        """Return text with each copy's path replaced by its origin."""
        renamed = str(text)
        for copy, origin in self.origins.items():
            renamed = renamed.replace(copy, origin)
        return renamed

    def paths(self) -> list[Path]:
        """Return the files to read. A dataframe has none."""
        return expand(self.source) if isinstance(self.source, str | os.PathLike | list | tuple) else []


@contextmanager
def fetched(source: Any, options: LogOptions, since: float = -math.inf) -> Iterator[Fetched]:
    """Yield a source that is all local. Of an object store, only what has changed ``since`` then is fetched."""
    if isinstance(source, Fetched):
        yield source
        return

    is_stream = hasattr(source, "__arrow_c_stream__") and not hasattr(source, "columns")
    names = [source] if is_stream or isinstance(source, str | os.PathLike) else source
    if not isinstance(names, list | tuple):  # a dataframe
        yield Fetched(source, {})
    elif not is_stream and all(map(is_local, names)):
        if options.files.table or options.files.query:
            file = expand(names)[0]
            raise InputError("bad-option", f"{file} is a file, and --table and --query are for a database's URL.")
        yield Fetched(source, {})
    else:
        with scratch_folder() as scratch:
            local = _save_stream(source, scratch) if is_stream else _fetch_all(names, scratch, options, since)
            try:
                yield local
            except InputError as error:
                raise type(error)(error.code, local.named(error.message)) from None


def _save_stream(stream: Any, scratch: Path) -> Fetched:
    copy = scratch / "source-0-"
    try:
        write_parquet(pa.RecordBatchReader.from_stream(stream), copy)
    except (pa.ArrowException, OSError) as error:
        cause = str(error)[:_QUOTED_CHARACTERS]
        raise InputError("bad-source", f"The Arrow stream broke off: {cause}. Open it again.") from None
    return Fetched([copy], {str(copy): "the Arrow stream"})


def _fetch_all(names: Iterable[Any], scratch: Path, options: LogOptions, since: float) -> Fetched:
    paths = []
    origins = {}
    for index, name in enumerate(dict.fromkeys(names)):
        copy = scratch / f"source-{index}-"  # the last hyphen keeps source-1 from being the start of source-10
        if is_local(name):
            paths.append(name)
        elif in_store(name):
            step(f"Fetching {redacted(name)}")
            paths += download(name, copy, since)
            origins[f"{copy}{os.sep}"] = name[: len("s3://")]
        elif name == "-":
            with copy.open("wb") as file:
                shutil.copyfileobj(sys.stdin.buffer, file, BLOCK)
            paths.append(copy)
            origins[str(copy)] = "standard input"
        else:
            save_query(name, copy, options.files)
            paths.append(copy)
            origins[str(copy)] = redacted(name)
    return Fetched(paths, origins)
