"""Array types, declared once, and the seeded hash that every split and sample draws on."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Singles = NDArray[np.float32]
Bytes = NDArray[np.uint8]
Ints = NDArray[np.int64]
Codes = NDArray[np.int32]
Keys = NDArray[np.uint64]
Mask = NDArray[np.bool_]
Rows = Ints | Mask | slice
Times = NDArray[np.datetime64]
#: Numbers and arrays by name, which add up across the parts of a log.
Sums = dict[str, Any]


def mix(keys: Keys, salt: Keys | int = 0) -> Keys:
    """Scramble 64-bit keys with a salt (the SplitMix64 finaliser). Model files depend on these values."""
    if isinstance(salt, int):
        salt = np.array([salt % 2**64], dtype=np.uint64)
    z = keys + (salt + np.uint64(1)) * np.uint64(0x9E3779B97F4A7C15)
    z ^= z >> np.uint64(30)
    z *= np.uint64(0xBF58476D1CE4E5B9)
    z ^= z >> np.uint64(27)
    z *= np.uint64(0x94D049BB133111EB)
    z ^= z >> np.uint64(31)
    return z


def uniform(keys: Keys, salt: int) -> Floats:
    """Return one draw from [0, 1) for each key: the same for the same key and salt, in any order."""
    top_53_bits = mix(keys, salt) >> np.uint64(11)  # as many as a float holds exactly
    return top_53_bits * 2.0**-53


def float_bits(values: Floats) -> Keys:
    """Return the bits of each float, with one pattern for every zero and one for every NaN."""
    # Adding 0 turns -0.0 into 0.0.
    return np.where(np.isnan(values), -np.inf, values + 0.0).view(np.uint64)


def weighted_quantile(values: Floats, weight: Floats, share: float) -> float:
    """Return the lowest value at or below which lies at least ``share`` of the weight."""
    are_equal = weight.min() == weight.max()  # a quantile then needs no sorting
    return float(np.quantile(values, share, weights=None if are_equal else weight, method="inverted_cdf"))


def quick_order(keys: Ints) -> Ints:
    """Return the stable order of keys that are at least 0, and overwrite them in doing so.

    Sorting plain numbers is many times quicker than finding an order, so each carries its position in its low bits.
    """
    bits = len(keys).bit_length()
    if int(keys.max(initial=0)) >> (63 - bits):  # no room for the position
        return np.argsort(keys, kind="stable").astype(np.int64)
    keys <<= bits
    keys |= np.arange(len(keys))
    keys.sort()
    keys &= (1 << bits) - 1
    return keys


def number_rows(columns: Sequence[np.ndarray], length: int) -> Ints:
    """Give each row a number from 0, the same for rows that agree in every column. Codes start from -1.

    A row's codes are read as the digits of one integer, so that a single sort tells the rows apart.
    """
    numbers = np.zeros(length, np.int64)
    size = 1
    for column in columns:
        width = int(column.max(initial=0)) + 2
        if size * width >= 2**62:  # another digit could overflow, so renumber the rows so far
            distinct, numbers = np.unique(numbers, return_inverse=True)
            size = len(distinct)
        numbers = numbers * width + column + 1
        size = size * width
    return np.unique(numbers, return_inverse=True)[1]


def starts_of(counts: np.ndarray) -> Ints:
    """Return where runs of these lengths start, and then where the last one ends: [2, 0, 3] gives [0, 2, 2, 5]."""
    starts = np.zeros(len(counts) + 1, np.int64)
    np.cumsum(counts, out=starts[1:])
    return starts


def owners(starts: Ints) -> Ints:
    """Return the run that each position belongs to: the starts [0, 2, 2, 5] give [0, 0, 2, 2, 2]."""
    return np.repeat(np.arange(len(starts) - 1), np.diff(starts))


def take_runs(starts: Ints, rows: Rows) -> tuple[Ints, Ints]:
    """Return the positions of the chosen runs, in the order chosen, and the starts that they then have.

    With the starts [0, 2, 2, 5], the runs [2, 0] have the positions [2, 3, 4, 0, 1] and the new starts [0, 3, 5].
    """
    first = starts[:-1][rows]
    counts = starts[1:][rows] - first
    taken = starts_of(counts)
    positions = np.repeat(first - taken[:-1], counts)
    positions += np.arange(len(positions))
    return positions, taken
