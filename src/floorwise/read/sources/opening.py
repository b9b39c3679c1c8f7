"""Opening any source as one table on this machine."""

from __future__ import annotations

from collections.abc import Collection, Iterator, Mapping
from contextlib import contextmanager
from dataclasses import replace
from functools import partial
from typing import Any

import pyarrow as pa

from floorwise.core.outputs import Output
from floorwise.read.formats.flat import event_schema
from floorwise.read.formats.ocds import stage_processes
from floorwise.read.options import LogOptions
from floorwise.read.sources.batches import Source, open_file, open_frame
from floorwise.read.sources.cells import flattened
from floorwise.read.sources.duck import Database, database
from floorwise.read.sources.paths import expand, partition_of, without_copies
from floorwise.read.sources.raw_table import RawTable, column_key
from floorwise.read.sources.remote import Fetched, fetched
from floorwise.read.writers import copy_options


@contextmanager
def opened(
    source: Any, options: LogOptions, skip_copies: bool = True, codes: Collection[str] = ()
) -> Iterator[RawTable]:
    """Yield paths, URLs, or a pandas, Polars or Arrow table as one table. Files may differ in format and in columns.

    With ``skip_copies``, a file that repeats another byte for byte is left out. ``codes`` name further fields to read
    from a log of events.
    """
    with fetched(source, options) as local, database(options.resources.memory_limit) as db:
        if options.files.rejects:  # refuse a bad path or file type before the long reading
            Output(options.files.rejects, inputs=local.paths()).check()
            copy_options(options.files.rejects)

        if hasattr(local.source, "columns"):
            frame = _flatten(open_frame(db, local.source), options)
            yield RawTable(db, options, ["the dataframe"], [frame])
        else:
            yield _open_files(db, local, options, skip_copies, codes)


def _open_files(
    db: Database, local: Fetched, options: LogOptions, skip_copies: bool, codes: Collection[str]
) -> RawTable:
    paths = expand(local.source)
    copies: dict[str, int] = {}
    if skip_copies:
        paths, copies = without_copies(paths)

    declared = [*codes, *(options.inputs.categorical or ()), *(options.inputs.features or ())]
    sources = []
    for index, path in enumerate(paths):
        source = _flatten(open_file(db, path, index, options.files, declared), options)
        sources.append(_add_constants(source, partition_of(path)))

    # A tender's releases may lie in several files, so they are merged only once all are open.
    tender_files = [index for index, source in enumerate(sources) if source.format == "ocds"]
    stage_processes(db, tender_files, event_schema(declared))

    names = [local.named(path) for path in paths]
    return RawTable(db, options, names, sources, {local.named(copy): index for copy, index in copies.items()})


def _flatten(source: Source, options: LogOptions) -> Source:
    """Return the source with a column for each key of its objects, and a row for each bid in a list of them."""
    if not any(pa.types.is_nested(column.type) for column in source.schema):
        return source

    flatten = partial(flattened, names=source.schema.names, bid=options.columns.bid or "bids")
    no_rows = pa.record_batch([pa.nulls(0, column.type) for column in source.schema], schema=source.schema)
    schema = flatten(no_rows).schema
    untyped = schema.names if len(source.untyped) == len(source.schema) else source.untyped
    return replace(source, schema=schema, batches=lambda: map(flatten, source.batches()), untyped=untyped)


def _add_constants(source: Source, constants: Mapping[str, str | None]) -> Source:
    """Add the columns that a file's folders give it, unless it has them itself."""
    if not constants or not len(source.schema):
        return source
    present = set(map(column_key, source.schema.names))
    added = {
        name: pa.scalar(value, pa.string()) for name, value in constants.items() if column_key(name) not in present
    }
    if not added:
        return source

    def batches() -> Iterator[pa.RecordBatch]:
        for batch in source.batches():
            arrays = [*batch.columns, *(pa.repeat(value, len(batch)) for value in added.values())]
            yield pa.record_batch(arrays, names=[*batch.schema.names, *added])

    schema = pa.schema([*source.schema, *((name, pa.string()) for name in added)])
    untyped = [*source.untyped, *added] if source.untyped else []
    return replace(source, schema=schema, batches=batches, untyped=untyped)
