"""Hashes of ids and labels, the same whether a file stored 12 as text or as a number. Model files depend on them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Bytes, Codes, Keys, float_bits, mix
from floorwise.core.columns import Categories
from floorwise.core.compiled import kernel


def hash_array(array: pa.Array) -> Keys:
    """Hash each cell. One that is missing or blank gives 0."""
    if pa.types.is_string(array.type):
        digests, blank = _digests(*_buffers(array))
        hashes = mix(digests) * ~blank
    elif pa.types.is_integer(array.type):
        hashes = mix(array.fill_null(0).to_numpy().astype(np.int64, copy=False).view(np.uint64))
    else:
        hashes = mix(float_bits(array.to_numpy(zero_copy_only=False)))
    if array.null_count:
        hashes[array.is_null().to_numpy(zero_copy_only=False)] = 0
    return hashes


def hash_labels(column: Categories) -> Keys:
    """Hash each row's label."""
    return hash_array(pa.array([*column.levels, None], pa.string()))[column.codes]


def few_labels(array: pa.Array) -> pa.Array | None:
    """Return text as a dictionary with two-byte codes, unless it has over a thousand or so labels."""
    codes, firsts = _encode(*_buffers(array))
    if not len(firsts):
        return None
    return pa.DictionaryArray.from_arrays(codes, array.take(firsts).fill_null(""), safe=False)


def _buffers(array: pa.Array) -> tuple[Codes, Bytes]:
    _, offsets, data = array.fill_null("").buffers() if array.null_count else array.buffers()
    return np.frombuffer(offsets, np.int32, len(array) + 1, 0 if array.null_count else 4 * array.offset), np.frombuffer(
        data or b"", np.uint8
    )


@kernel
def _encode(starts: Codes, data: Bytes) -> tuple[np.ndarray, Codes]:
    """Return each text's code, and each code's first row, or none if there are too many. It goes by hashes."""
    codes = np.empty(len(starts) - 1, np.int16)
    firsts = np.empty(1024, np.int32)
    count = 0
    slots = np.full(8192, -1, np.int16)
    keys = np.empty(8192, np.uint64)
    for row in range(len(codes)):
        key = np.uint64(0xCBF29CE484222325)
        for at in range(np.uint32(starts[row]), np.uint32(starts[row + 1])):
            key = (key ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        slot = (key * np.uint64(0x9E3779B97F4A7C15)) >> np.uint64(51)
        while slots[slot] >= 0 and keys[slot] != key:
            slot = (slot + np.uint64(1)) & np.uint64(8191)
        if slots[slot] < 0:
            if count == len(firsts):
                return codes, firsts[:0]
            slots[slot] = count
            keys[slot] = key
            firsts[count] = row
            count = count + 1
        codes[row] = slots[slot]
    return codes, firsts[:count]


@kernel
def _digests(starts: Codes, data: Bytes) -> tuple[Keys, np.ndarray]:
    """Return each trimmed text's value if it is a plain integer, else its FNV-1a hash; and whether it is blank."""
    digests = np.empty(len(starts) - 1, np.uint64)
    blank = np.empty(len(starts) - 1, np.bool_)
    for row in range(len(digests)):
        first = starts[row]
        stop = starts[row + 1]
        while first < stop and data[first] <= 32:
            first += 1
        while first < stop and data[stop - 1] <= 32:
            stop -= 1
        blank[row] = first == stop
        digits = first + (first < stop and data[first] == 45)
        plain = 0 < stop - digits <= 19 and (data[digits] != 48 or stop - first == 1)
        value = np.uint64(0)
        at = digits
        while plain and at < stop:
            plain = 48 <= data[at] <= 57
            value = value * np.uint64(10) + np.uint64(data[at] & 15)
            at = at + 1
        if not plain:
            value = np.uint64(0xCBF29CE484222325)
            for at in range(first, stop):
                value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        digests[row] = np.uint64(0) - value if plain and digits > first else value
    return digests, blank
