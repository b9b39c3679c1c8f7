"""Adding floors to a DataFrame."""

from __future__ import annotations

import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import pyarrow as pa

from floorwise.core.errors import InputError
from floorwise.core.outputs import PathLike
from floorwise.policy.policy import Policy
from floorwise.predict.files import PricedRows, Pricing
from floorwise.read.columns.survey import MOST_ROWS, draw_sample
from floorwise.read.options import LogOptions
from floorwise.read.sources.duck import database
from floorwise.read.spark.frames import file_url, open_on_spark, spark_session


def priced_frame(policy: Policy, source: Any, options: LogOptions) -> Any:
    """Return the rows of a DataFrame or paths, with a column ``reserve``, and for a table ``rule``."""
    with database(options.resources.memory_limit) as db, spark_session(source):
        frame = open_on_spark(db, source, options)
        pricing = Pricing.of(draw_sample(frame.raw, frame.raw.chunks(MOST_ROWS), []), policy)
    as_cells = frame.as_cells

    def price(batches: Iterator[pa.RecordBatch]) -> Iterator[pa.RecordBatch]:
        for rows in batches:
            for name, column in zip(pricing.added, pricing.price(as_cells(rows)), strict=True):
                rows = rows.append_column(name, column)
            yield rows

    schema = type(frame.rows.schema)([*frame.rows.schema.fields])
    for name, kind in zip(pricing.added, ("double", "string"), strict=False):
        schema = schema.add(name, kind)
    return frame.rows.mapInArrow(price, schema).toDF(*frame.as_cells.names, *pricing.added)


def price_on_spark(policy: Policy, source: Any, output: PathLike, options: LogOptions) -> PricedRows:
    """Write the priced rows as a folder of Parquet files, which Spark commits as a whole."""
    path = os.fspath(output)
    if not Path(path).name.endswith(".parquet") or Path(path).exists():
        raise InputError(
            "bad-output", f"Spark writes a new folder of Parquet files. In place of {path}, name one *.parquet."
        )
    path = path if "://" in path else file_url(Path(path).resolve())
    with spark_session(source):
        frame = priced_frame(policy, source, options)
        frame.write.parquet(path)
        count, priced = frame.sparkSession.read.parquet(path).selectExpr("count(*)", "count(reserve)").first()
    return PricedRows.of(policy, count, unpriced=count - priced)
