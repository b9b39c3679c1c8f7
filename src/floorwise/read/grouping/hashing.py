"""Hashes of ids and labels, the same whether a file stored 12 as text or as a number. Model files depend on them."""

from __future__ import annotations

from collections.abc import Iterable
from functools import reduce
from typing import Any

import numpy as np
import pyarrow as pa

from floorwise.core.allocation import empty, zeros
from floorwise.core.arrays import Bytes, Codes, Keys, float_bits, mix
from floorwise.core.columns import Categories
from floorwise.core.compiled import kernel
from floorwise.read.sources.cells import Cells, Field, as_text, text_buffers

_SPACE, _MINUS, _ZERO, _NINE = b" -09"  # as numbers, since compiling ``ord`` takes a second

_MOST_LABELS = 1024  # a column with more gets no dictionary
_SLOT_BITS = 13  # so the table of labels is at most an eighth full
_SLOTS = 1 << _SLOT_BITS
_INTEGER_DIGITS = 19  # so many always fit in 64 bits


def hash_array(array: pa.Array) -> Keys:
    """Hash each cell's value. One that is missing or blank gives 0."""
    if pa.types.is_dictionary(array.type):
        return np.append(hash_array(array.dictionary), np.uint64(0))[array.indices.fill_null(-1).to_numpy()]
    if pa.types.is_string(array.type):
        return _hash_texts(*text_buffers(array))
    if pa.types.is_signed_integer(array.type):
        filled = array.fill_null(0) if array.null_count else array
        hashes = _hash_integers(filled.to_numpy().astype(np.int64, copy=False).view(np.uint64))
    elif pa.types.is_float64(array.type):
        hashes = mix(float_bits(array.to_numpy(zero_copy_only=False)))
    else:
        return hash_array(as_text(array))
    if array.null_count:
        hashes[array.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def hash_ids(cells: Cells, ids: list[Field]) -> Keys:
    """Hash each row's auction id, which may have several parts. It is 0 if any part is missing."""
    parts = [hash_array(as_text(cells[part]) if pa.types.is_floating(part.type) else cells[part]) for part in ids]
    joined = parts[0] if parts else np.zeros(len(cells), np.uint64)
    for part in parts[1:]:
        is_complete = (joined != 0) & (part != 0)
        joined = np.where(is_complete, mix(joined, part), np.uint64(0))
    return joined


def hash_together(arrays: Iterable[pa.Array], length: int) -> Keys:
    """Hash each row of some columns."""
    hashes = map(hash_array, arrays)
    return reduce(mix, hashes, next(hashes, np.zeros(length, np.uint64)))


def hash_labels(column: Categories) -> Keys:
    """Hash each row's label."""
    return hash_array(pa.array([*column.levels, None], pa.string()))[column.codes]


def coded_if_few(array: pa.Array) -> pa.Array:
    """Give plain text a dictionary if it has few labels, as most columns do. All further work on it is then quick."""
    if not pa.types.is_string(array.type):
        return array
    codes, firsts = _encode(*text_buffers(array))
    if not len(firsts):
        return array
    missing = array.is_null().to_numpy(zero_copy_only=False) if array.null_count else None
    return pa.DictionaryArray.from_arrays(pa.array(codes, mask=missing), array.take(firsts).fill_null(""), safe=False)


@kernel
def _encode(starts: Codes, data: Bytes) -> tuple[Codes, Codes]:
    """Return each text's code, and each code's first row, or none if there are too many. It goes by 64-bit hashes."""
    codes = empty(len(starts) - 1, np.int32)
    firsts = empty(_MOST_LABELS, np.int32)
    count = 0
    slots = zeros(_SLOTS, np.int16)  # each holds its label's code plus 1, or 0 while it is free
    keys = empty(_SLOTS, np.uint64)
    for row in range(len(codes)):
        key = _fnv(data, np.uint32(starts[row]), np.uint32(starts[row + 1]))
        # Fibonacci hashing, with linear probing.
        slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(64 - _SLOT_BITS)
        while slots[slot] and keys[slot] != key:
            slot = (slot + np.uint64(1)) & np.uint64(_SLOTS - 1)
        if not slots[slot]:
            if count == len(firsts):
                return codes, firsts[:0]
            slots[slot] = count + 1
            keys[slot] = key
            firsts[count] = row
            count += 1
        codes[row] = slots[slot] - 1
    return codes, firsts[:count]


@kernel
def _fnv(data: Bytes, first: Any, stop: Any) -> np.uint64:
    """Return the FNV-1a hash of some bytes."""
    key = np.uint64(0xCBF29CE484222325)
    for at in range(first, stop):
        key = (key ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
    return key


@kernel
def _mixed(value: np.uint64) -> np.uint64:
    """Return what ``mix`` does with no salt: a step of SplitMix64."""
    value += np.uint64(0x9E3779B97F4A7C15)
    value = (value ^ (value >> np.uint64(30))) * np.uint64(0xBF58476D1CE4E5B9)
    value = (value ^ (value >> np.uint64(27))) * np.uint64(0x94D049BB133111EB)
    return value ^ (value >> np.uint64(31))


@kernel
def _hash_integers(values: Keys) -> Keys:
    hashes = empty(len(values), np.uint64)
    for row in range(len(values)):
        hashes[row] = _mixed(values[row])
    return hashes


@kernel
def _hash_texts(starts: Codes, data: Bytes) -> Keys:
    """Hash each trimmed text: by its value if it is a plain integer, and else by its bytes. A blank one gives 0."""
    hashes = zeros(len(starts) - 1, np.uint64)
    one = np.uint64(1)
    for row in range(len(hashes)):
        first = np.uint64(starts[row])
        stop = np.uint64(starts[row + 1])
        while first < stop and data[first] <= _SPACE:
            first += one
        while first < stop and data[stop - one] <= _SPACE:
            stop -= one
        if first == stop:
            continue
        digits = first + np.uint64(data[first] == _MINUS)
        is_plain = 0 < stop - digits <= _INTEGER_DIGITS and (data[digits] != _ZERO or stop - first == 1)
        value = np.uint64(0)
        at = digits
        while is_plain and at < stop:
            is_plain = _ZERO <= data[at] <= _NINE
            value = value * np.uint64(10) + np.uint64(data[at] & 15)
            at += one
        if not is_plain:
            value = _fnv(data, first, stop)
        elif digits > first:
            value = np.uint64(0) - value
        hashes[row] = _mixed(value)
    return hashes
