"""Opening any source as one table on this machine."""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from contextlib import contextmanager
from typing import Any

from floorwise.core.outputs import Output
from floorwise.read.options import LogOptions
from floorwise.read.sources.duck import database
from floorwise.read.sources.paths import expand
from floorwise.read.sources.raw_table import RawTable, open_raw
from floorwise.read.sources.remote import fetched
from floorwise.read.writers import copy_options


@contextmanager
def opened(
    source: Any, options: LogOptions, skip_copies: bool = True, codes: Collection[str] = ()
) -> Iterator[RawTable]:
    """Yield any source as one table on this machine."""
    with fetched(source, options) as local, database(options.resources.memory_limit) as db:
        if options.files.rejects:
            is_paths = isinstance(local.source, str | os.PathLike | list | tuple)
            Output(options.files.rejects, inputs=expand(local.source) if is_paths else ()).check()
            copy_options(options.files.rejects)
        yield open_raw(db, local, options, skip_copies, codes)
