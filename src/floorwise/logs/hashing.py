"""Hashes of ids and labels, the same whether a file stored 12 as text or as a number. Model files depend on them."""

from __future__ import annotations

import numpy as np
import pyarrow as pa

from floorwise.arrays import Bytes, Codes, Keys, float_bits, mix
from floorwise.compiled import kernel
from floorwise.policies.table import Categories


def hash_array(array: pa.Array) -> Keys:
    """Hash each cell. One that is missing or blank gives 0."""
    if pa.types.is_string(array.type):
        _, offsets, data = array.buffers()
        starts = np.frombuffer(offsets, np.int32, len(array) + 1, 4 * array.offset)
        hashes = _hash_texts(starts, np.frombuffer(data or b"", np.uint8))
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


def _hash_texts(starts: Codes, data: Bytes) -> Keys:
    digests, blank = _digests(starts, data)
    return mix(digests) * ~blank


@kernel
def _digests(starts: Codes, data: Bytes) -> tuple[Keys, np.ndarray]:
    """Return each trimmed text's value if it is a plain integer, else its FNV-1a hash; and whether it is blank."""
    digests, blank = np.empty(len(starts) - 1, np.uint64), np.empty(len(starts) - 1, np.bool_)
    for row in range(len(digests)):
        first, stop = starts[row], starts[row + 1]
        while first < stop and data[first] <= 32:
            first += 1
        while first < stop and data[stop - 1] <= 32:
            stop -= 1
        blank[row] = first == stop
        digits = first + (first < stop and data[first] == 45)
        plain = 0 < stop - digits <= 19 and (data[digits] != 48 or stop - first == 1)
        value, at = np.uint64(0), digits
        while plain and at < stop:
            plain = 48 <= data[at] <= 57
            value, at = value * np.uint64(10) + np.uint64(data[at] & 15), at + 1
        if not plain:
            value = np.uint64(0xCBF29CE484222325)
            for at in range(first, stop):
                value = (value ^ np.uint64(data[at])) * np.uint64(0x100000001B3)
        digests[row] = np.uint64(0) - value if plain and digits > first else value
    return digests, blank
