"""Logs that are not local files: objects in a store, a database's rows, an Arrow stream, or standard input.

Each is streamed to a scratch folder and then read like any file. So memory stays bounded, the log can be gone through
twice, and a transfer that breaks off is an error before any row is used.
"""

from __future__ import annotations

import math
import os
import shutil
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from functools import reduce
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from floorwise.core.errors import InputError, redacted
from floorwise.core.progress import step
from floorwise.read.files.stores import download, in_store
from floorwise.read.options import LogOptions
from floorwise.read.sources.databases import save_query, write_parquet
from floorwise.read.sources.paths import expand, is_local
from floorwise.read.sources.spill import scratch_folder


class Fetched(NamedTuple):
    """What to read, and what the copies among it are really called, by the start of their paths."""

    source: Any
    origins: dict[str, str]

    def named(self, text: object) -> str:
        """Return text with each copy's path replaced by its origin."""
        return reduce(lambda renamed, pair: renamed.replace(*pair), self.origins.items(), str(text))


@contextmanager
def fetched(source: Any, options: LogOptions, since: float = -math.inf) -> Iterator[Fetched]:
    """Yield a source that is all local. Of an object store, only what has changed ``since`` then is fetched."""
    is_stream = hasattr(source, "__arrow_c_stream__") and not hasattr(source, "columns")
    names = [source] if is_stream or isinstance(source, str | os.PathLike) else source
    is_all_local = isinstance(names, list | tuple) and not is_stream and all(map(is_local, names))
    if is_all_local and not isinstance(source, Fetched) and (options.files.table or options.files.query):
        file = expand(names)[0]
        raise InputError("bad-option", f"{file} is a file, and --table and --query are for a database's URL.")
    if isinstance(source, Fetched) or is_all_local or not isinstance(names, list | tuple):
        yield source if isinstance(source, Fetched) else Fetched(source, {})
        return
    with scratch_folder() as scratch:
        local = Fetched([], {})
        for index, name in enumerate(names if is_stream else dict.fromkeys(names)):
            copy = scratch / f"source-{index}-"
            if not is_stream and is_local(name):
                local.source.append(name)
            elif in_store(name):
                step(f"Fetching {redacted(name)}")
                local.source.extend(download(name, copy, since))
                local.origins[f"{copy}{os.sep}"] = name[:5]
            else:
                local.origins[str(copy)] = _saved(name, copy, options)
                local.source.append(copy)
        try:
            yield local
        except InputError as error:
            raise type(error)(error.code, local.named(error.message)) from None


def _saved(source: Any, copy: Path, options: LogOptions) -> str:
    """Save a stream of rows or bytes, and return what to call it."""
    if not isinstance(source, str):
        try:
            write_parquet(pa.RecordBatchReader.from_stream(source), copy)
        except (pa.ArrowException, OSError) as error:
            raise InputError("bad-source", f"The Arrow stream broke off: {str(error)[:300]}. Open it again.") from None
        return "the Arrow stream"
    if source == "-":
        with copy.open("wb") as file:
            shutil.copyfileobj(sys.stdin.buffer, file, 1 << 20)
        return "standard input"
    save_query(source, copy, options.files)
    return redacted(source)
