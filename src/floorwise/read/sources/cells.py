"""Some rows of a log with nothing interpreted, and the ways to look at a column's cells."""

from __future__ import annotations

import re
from collections import Counter
from collections.abc import Callable, Collection
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import accumulate
from typing import Any, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.core.arrays import Bytes, Codes, Ints, Mask
from floorwise.core.columns import fold

_LARGEST_PLAIN_INTEGER = 1e16  # from here on, Python too writes a float with an exponent


@dataclass(frozen=True)
class Field:
    """A column of a log.

    Attributes
    ----------
    index : int
        Its place among the columns of ``Cells``.
    type : pyarrow.DataType
        Text, if the files disagree on it.
    untyped : bool
        Whether it came from where there are no types, such as a CSV file, so that the text 12 may be a number.
    files : frozenset of int
        The files that have it.
    is_inner : bool
        Whether it is a key of a column of objects.
    """

    name: str
    index: int
    type: pa.DataType = field(compare=False)
    untyped: bool = field(compare=False)
    files: frozenset[int] = field(compare=False)
    is_inner: bool = field(default=False, compare=False)

    @property
    def is_unnamed(self) -> bool:
        """Whether it has no heading of its own, as the index that a dataframe writes has not."""
        return bool(re.fullmatch(r"Unnamed: \d+|__index_level_\d+__", self.name))

    @property
    def is_numeric(self) -> bool:
        """Whether the source stored it as numbers."""
        return is_numeric(self.type)


@dataclass(frozen=True)
class Cells:
    """Rows of a log.

    Attributes
    ----------
    columns : list of pyarrow.Array
        One for each ``Field``. Text may be encoded with a dictionary.
    numbers : array
        Each row's place among all the log's rows, from 0. It is negative if that is unknown.
    files : array or None
        Each row's file, if the log has several.
    last : tuple of int
        Those of these rows that are among the last two of a file.
    """

    columns: list[pa.Array]
    numbers: Ints
    files: Codes | None = None
    last: tuple[int, ...] = ()

    @classmethod
    def joined(cls, parts: list[Cells]) -> Cells:
        """Return the parts' rows, one part after another."""
        if len(parts) == 1:
            return parts[0]

        columns = [_concatenate([part.columns[index] for part in parts]) for index in range(len(parts[0].columns))]
        numbers = np.concatenate([part.numbers for part in parts])
        files = None if parts[0].files is None else np.concatenate([cast(Codes, part.files) for part in parts])
        starts = accumulate(map(len, parts), initial=0)
        last = tuple(start + row for part, start in zip(parts, starts, strict=False) for row in part.last)
        return cls(columns, numbers, files, last)

    def __len__(self) -> int:
        return len(self.numbers)

    def __getitem__(self, column: Field) -> pa.Array:
        return self.columns[column.index]

    def take(self, rows: Ints) -> Cells:
        """Return those rows, with no dictionaries."""
        return Cells([decoded(array.take(rows)) for array in self.columns], self.numbers[rows])


def _concatenate(arrays: list[pa.Array]) -> pa.Array:
    is_alike = all(array.type == arrays[0].type for array in arrays)
    return pa.concat_arrays(arrays if is_alike else [decoded(array) for array in arrays])


def is_numeric(kind: pa.DataType) -> bool:
    """Return whether a type is one of numbers."""
    return pa.types.is_integer(kind) or pa.types.is_floating(kind) or pa.types.is_decimal(kind)


def is_time(kind: pa.DataType) -> bool:
    """Return whether a type is one of dates or times."""
    return pa.types.is_timestamp(kind) or pa.types.is_date(kind)


def is_text(kind: pa.DataType) -> bool:
    """Return whether a type is any of Arrow's kinds of text."""
    return pa.types.is_string(kind) or pa.types.is_large_string(kind) or pa.types.is_string_view(kind)


def is_list(kind: pa.DataType) -> bool:
    """Return whether a column's cells are lists."""
    return isinstance(kind, pa.ListType | pa.LargeListType | pa.FixedSizeListType)


def decoded(array: pa.Array) -> pa.Array:
    """Return an array without its dictionary, if it has one."""
    return array.dictionary_decode() if pa.types.is_dictionary(array.type) else array


def as_text(array: pa.Array) -> pa.Array:
    """Return any column as text, which keeps its dictionary if it has one.

    A float that is whole reads as an integer.
    """
    kind = array.type
    if pa.types.is_string(kind):
        return array
    if pa.types.is_dictionary(kind):
        return pa.DictionaryArray.from_arrays(array.indices.cast(pa.int32()), as_text(array.dictionary), safe=False)
    if pa.types.is_floating(kind):
        numbers = array.to_numpy(zero_copy_only=False).astype(np.float64)
        is_whole = (np.abs(numbers) < _LARGEST_PLAIN_INTEGER) & (numbers == np.trunc(numbers))
        integers = pa.array(np.where(is_whole, numbers, 0).astype(np.int64)).cast(pa.string())
        return pc.if_else(pa.array(is_whole, mask=np.isnan(numbers)), integers, array.cast(pa.string()))
    if pa.types.is_timestamp(kind):
        text = array.cast(pa.timestamp(kind.unit)).cast(pa.string())
        return pc.replace_substring_regex(text, r"(\.\d*[1-9])0+$|\.0+$", r"\1")  # no zeros at a fraction's end
    if not isinstance(kind, pa.BaseExtensionType):
        with suppress(pa.ArrowInvalid, pa.ArrowNotImplementedError):
            return array.cast(pa.string())
    return pa.array([None if value is None else str(value) for value in array.to_pylist()], pa.string())


def _encode(array: pa.Array) -> tuple[Codes, list[str]]:
    """Return each cell's place among the column's distinct texts, and those texts. The last is for a missing cell."""
    coded = as_text(array).dictionary_encode()
    codes = coded.indices.fill_null(len(coded.dictionary)) if coded.null_count else coded.indices
    texts = [(text or "").strip() for text in coded.dictionary.to_pylist()]
    return codes.to_numpy(), [*texts, ""]


def by_text(array: pa.Array, read: Callable[[str], Any], dtype: Any = np.bool_) -> Any:
    """Return what ``read`` makes of each cell's trimmed text, which is empty if the cell is missing.

    It is called once for each distinct text, so plain Python is quick enough.
    """
    codes, texts = _encode(array)
    return np.array([read(text) for text in texts], dtype)[codes]


def is_among(array: pa.Array, words: Collection[str]) -> Mask:
    """Return which cells are one of these lower-case words."""
    return by_text(array, lambda text: text.lower() in words)


def count_texts(array: pa.Array) -> Counter[str]:
    """Count each trimmed text among the cells that are not empty."""
    codes, texts = _encode(array)
    counts = Counter[str]()
    for text, count in zip(texts, np.bincount(codes, minlength=len(texts)).tolist(), strict=True):
        if text and count:
            counts[text] += count
    return counts


def text_at(array: pa.Array, row: int) -> str:
    """Return one cell's trimmed text."""
    return (as_text(array.slice(row, 1))[0].as_py() or "").strip()


def text_buffers(array: pa.Array) -> tuple[Codes, Bytes]:
    """Return where each cell of plain text starts and the last one ends, and their bytes. A missing cell is empty."""
    array = array.fill_null("") if array.null_count else array
    _, offsets, data = array.buffers()
    if not len(array):
        return np.zeros(1, np.int32), np.zeros(0, np.uint8)
    return np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset), np.frombuffer(data or b"", np.uint8)


def flattened(batch: pa.RecordBatch, names: list[str], bid: str) -> pa.RecordBatch:
    """Return a batch under these names, with each key of its objects as a column too, such as ``page.site``.

    Where the column ``bid`` lies inside a list of objects, as ``bids.price`` does, each object gets a row. An empty
    list gets one empty row.
    """
    names = list(names)
    arrays = list(batch.columns)
    for index, name in enumerate(names):  # the lists grow on the way, so objects within objects are reached too
        array = arrays[index]
        holds_bids = fold(bid) == fold(name) or fold(bid).startswith(fold(name) + ".")
        if holds_bids and is_list(array.type) and pa.types.is_struct(array.type.value_type):
            parents, array = _one_row_each(array)
            arrays = [array if place == index else other.take(parents) for place, other in enumerate(arrays)]
        if pa.types.is_struct(array.type):
            names.extend(f"{name}.{key.name}" for key in array.type)
            arrays.extend(array.flatten())
    return pa.record_batch(arrays, names=names)


def _one_row_each(lists: pa.Array) -> tuple[Ints, pa.Array]:
    """Return, for each new row, the old row that it comes from and its object."""
    lengths = pc.list_value_length(lists).fill_null(0).to_numpy()
    parents = np.repeat(np.arange(len(lists)), np.maximum(lengths, 1))
    is_real = lengths[parents] > 0
    return parents, lists.flatten().take(pa.array(np.cumsum(is_real) - 1, mask=~is_real))
