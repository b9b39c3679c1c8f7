"""Columns that have no role: deciding what each holds, and reading it on its way to a table."""

from __future__ import annotations

import re
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Literal

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.core.arrays import Ints
from floorwise.core.columns import Categories, Column
from floorwise.core.numbers import Mark
from floorwise.read.columns.numbers import NumberFormat, read_numbers
from floorwise.read.columns.survey import Sample
from floorwise.read.columns.times import TimeFormat, infer_time_format
from floorwise.read.sources.cells import Cells, Field, as_text, decoded, is_time

Kind = Literal["number", "category", "time"]
_LARGEST_MEASURE = 1e15  # a larger integer is an id


@dataclass(frozen=True)
class ColumnReader:
    """How to read one column.

    Attributes
    ----------
    drops_point_zero : bool
        Whether its labels are whole numbers to which a dataframe added .0 because some were missing.
    """

    column: Field
    kind: Kind
    mark: Mark = "point"
    times: TimeFormat = field(default_factory=TimeFormat)
    drops_point_zero: bool = False

    @property
    def key(self) -> str:
        """What cleaned rows call the column."""
        return f"column{self.column.index}"

    def read(self, cells: Cells) -> pa.Array:
        """Return the column as floats, as timestamps, or as text with a dictionary."""
        array = cells[self.column]
        if self.kind == "number":
            return pa.array(read_numbers(array, self.mark).values)
        if self.kind == "time":
            return pa.array(self.times.read(array))
        if self.drops_point_zero:
            array = pc.replace_substring_regex(decoded(array), r"\.0\s*$", "")
        return as_text(array).dictionary_encode()


def choose_reader(sample: Sample, column: Field, numbers: NumberFormat, kind: Kind | None = None) -> ColumnReader:
    """Read a column as that ``kind``; or else as what it was stored as, or as numbers if its cells are such."""
    if kind == "time" or (kind is None and is_time(column.type)):
        return ColumnReader(
            column, "time", times=infer_time_format(sample, column, sample.raw.options.files.date_order)
        )
    if kind is None and column.is_numeric and not _holds_ids(sample, column):
        return ColumnReader(column, "number")
    if kind == "number" or (kind is None and column.untyped and numbers.holds_numbers(column)):
        return ColumnReader(column, "number", numbers.mark(column))
    return ColumnReader(column, "category", drops_point_zero=_was_floated(sample, column))


def _holds_ids(sample: Sample, column: Field) -> bool:
    return pa.types.is_integer(column.type) and bool(
        (np.abs(read_numbers(sample[column]).values) >= _LARGEST_MEASURE).any()
    )


def _was_floated(sample: Sample, column: Field) -> bool:
    if column.type != pa.string() or not any(text.endswith(".0") for text in sample.examples(column)):
        return False
    texts = sample.texts(column)
    if not all(re.fullmatch(r"\d+(\.0)?", text) for text in texts):
        return False
    return texts.total() < len(sample) or not all(text.endswith(".0") for text in texts)


def label_codes(sample: Sample, column: Field) -> Ints:
    """Return a number for each sampled row's label. An empty cell is -1."""
    return as_labels([as_text(sample[column])]).codes.astype(np.int64)


def as_column(chunks: list[pa.Array], kind: Kind) -> Column:
    """Join the chunks that a ``ColumnReader`` gave."""
    if kind == "category":
        return as_labels(chunks)
    values = pa.chunked_array(chunks).to_numpy()
    return values.view("M8[us]") if kind == "time" else values


def as_labels(chunks: list[pa.Array]) -> Categories:
    """Join chunks of text, whether or not they have dictionaries."""
    coded = [chunk.dictionary_encode() for chunk in chunks]
    texts = pa.concat_arrays([chunk.dictionary for chunk in coded]).dictionary_encode(null_encoding="encode")
    known = Categories.from_codes(texts.indices.to_numpy(), texts.dictionary.to_pylist())
    own_codes = np.split(known.codes, np.cumsum([len(chunk.dictionary) for chunk in coded]))
    codes = np.empty(sum(map(len, coded)), np.int32)
    for chunk, own, start in zip(coded, own_codes, accumulate(map(len, coded), initial=0), strict=False):
        indices = chunk.indices.fill_null(-1) if chunk.null_count else chunk.indices
        np.append(own, np.int32(-1)).take(indices.to_numpy(), out=codes[start : start + len(chunk)], mode="wrap")
    return Categories(codes, known.levels)
