"""Columns of numbers: deciding how one is spelled, and reading it."""

from __future__ import annotations

import re
from collections import Counter
from contextlib import suppress
from dataclasses import dataclass
from functools import cache, partial
from typing import NamedTuple, cast

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.errors import InputError
from floorwise.core.numbers import (
    MISSING_NUMBER,
    POINT_FOR_THOUSANDS,
    Mark,
    bare,
    currency_of_sign,
    currency_sign,
    decimal_mark,
    marks_of,
    plain_float,
    read_number,
)
from floorwise.read.columns.survey import Sample
from floorwise.read.sources.cells import Field, as_text, by_text, decoded, is_among, is_list, is_numeric

#: A spreadsheet's error is a missing measure; but as a price it is unknown, which is not the same as no bid.
NO_PRICE = (*(word for word in MISSING_NUMBER if not word.endswith("!")), "unsold", "not sold", "passed", "bought in")

_STRAY = 0.02  # the share of a measure's cells that may hold words
_LEAST_CELLS = 20  # among fewer, none may
#: Digits that are no measure: with a leading zero, too many for a float, or joined by underscores.
_CODE = re.compile(r"0\d+|-?\d{16,}|\d+(_\d+)+")
_BRACKETS = str.maketrans("", "", "[](){}\"'")


class Numbers(NamedTuple):
    """A column's values, which are NaN where it has none; and which of those cells say that they have none."""

    values: Floats
    is_empty: Mask

    @property
    def is_unreadable(self) -> Mask:
        """Which cells hold something, and yet no number."""
        return np.isnan(self.values) & ~self.is_empty


def read_numbers(array: pa.Array, mark: Mark = "point", missing: tuple[str, ...] = MISSING_NUMBER) -> Numbers:
    """Read a column by that decimal mark. A cell that has one of the ``missing`` words counts as empty."""
    floats = _as_floats(array, mark, missing)
    if floats is not None:
        is_empty = (
            floats.is_null().to_numpy(zero_copy_only=False) if floats.null_count else np.zeros(len(floats), np.bool_)
        )
        return Numbers(floats.to_numpy(zero_copy_only=False), is_empty)
    coded = as_text(array).dictionary_encode()
    return Numbers(by_text(coded, partial(read_number, mark=mark), np.float64), is_among(coded, missing))


def _as_floats(array: pa.Array, mark: Mark, missing: tuple[str, ...] = MISSING_NUMBER) -> pa.Array | None:
    """Return a column as floats if Arrow alone can read all of it, which is many times quicker than Python."""
    if pa.types.is_float64(array.type) or pa.types.is_integer(array.type):
        return array.cast(pa.float64(), safe=False)
    if pa.types.is_dictionary(array.type):
        floats = _as_floats(array.dictionary, mark, missing)
        return None if floats is None else floats.take(array.indices)
    text = as_text(array)  # so a 32-bit 0.1 is the 0.1 of a CSV file
    if mark == "comma" and not is_numeric(array.type):
        if pc.any(pc.match_substring(text, ".")).as_py():
            return None
        text = pc.replace_substring(text, ",", ".")
    # Arrow is slow to fail, and most columns of words give themselves away at once.
    if _cast_to_floats(text.slice(0, 20), missing) is None:
        return None
    return _cast_to_floats(text, missing)


def _cast_to_floats(text: pa.Array, missing: tuple[str, ...]) -> pa.Array | None:
    """Return text as floats, or None if some cell is neither a plain number nor a word for a missing one."""
    with suppress(pa.ArrowInvalid):
        return text.cast(pa.float64())
    is_missing = pc.is_in(pc.ascii_lower(text), pa.array(missing))
    with suppress(pa.ArrowInvalid):
        return pc.if_else(is_missing, None, text).cast(pa.float64())
    return None


@dataclass(frozen=True)
class ListFormat:
    """How a cell lists numbers, as in [3, 2.5] or 3;2,5: the pattern between them, and their decimal mark."""

    between: str
    mark: Mark

    def read(self, array: pa.Array) -> tuple[Floats, Ints]:
        """Return all the numbers, with NaN for what is none, and the row of each."""
        if not is_list(array.type):
            bare_lists = pc.replace_substring_regex(decoded(as_text(array)), "[][(){}\"']", "")
            array = pc.split_pattern_regex(bare_lists, self.between)
        numbers = read_numbers(array.flatten(), self.mark, NO_PRICE)
        return numbers.values[~numbers.is_empty], pc.list_parent_indices(array).to_numpy()[~numbers.is_empty]


class NumberFormat:
    """Decides how a log's columns of numbers are spelled. One whose own cells show no decimal mark has the others'.

    Attributes
    ----------
    strays : list of str
        The columns that were taken for numbers although a few of their cells hold words.
    """

    def __init__(self, sample: Sample, stated: Mark | None) -> None:
        self.strays: list[str] = []
        self._sample = sample
        self._stated = stated
        self._shown: Mark | None = None
        self._is_plain = cache(self._reads_as_it_is)
        if stated:
            sample.spelling["decimal"] = stated

    def mark(self, column: Field) -> Mark:
        """Return a column's decimal mark: the one that was stated, or that its cells show."""
        if self._stated or column.is_numeric:
            return self._stated or "point"
        if self._shown != "comma" and not self._is_decorated(column):
            return "point"
        sample = self._sample
        if own := decimal_mark(sample.texts(column)):
            self._shown = self._shown or own
            sample.spelling["decimal"] = self._shown
            return own
        if usual := self._shown or sample.spelling.get("decimal"):
            return cast(Mark, usual)
        unclear = sample.first(column, lambda text: "," in text and len(marks_of(text)) == 2)
        unclear = unclear or self._point_for_thousands(column)
        if unclear:
            place, cell = unclear
            raise _ambiguous(f"{place}: {column.name} is {cell!r}")
        return "point"

    def of_lists(self, column: Field) -> ListFormat:
        """Return how a column's cells list numbers."""
        if is_list(column.type):
            return ListFormat("", "point")
        cells = list(self._sample.texts(column))
        between = _separator(cells, self._stated)
        pieces = {piece.strip() for cell in cells for piece in re.split(between, cell.translate(_BRACKETS))}
        mark = self._stated or decimal_mark(pieces) or self._shown
        if not mark and (unclear := [piece for piece in pieces if re.search(r"\d,\d", piece)]):
            raise _ambiguous(f"{self._sample.raw.name}: {column.name} lists {min(unclear)!r}")
        return ListFormat(between, mark or "point")

    def holds_numbers(self, column: Field) -> bool:
        """Return whether a column of text is a measure. Codes such as 007, and 64-bit ids, are not.

        A few stray words among many numbers are missing values.
        """
        filled = [text for text in self._sample.examples(column) if text.lower() not in MISSING_NUMBER]
        if any(map(_CODE.fullmatch, filled)):
            return False
        if self._is_plain(column):
            return bool(filled)
        texts = {
            text: count for text, count in self._sample.texts(column).items() if text.lower() not in MISSING_NUMBER
        }
        cells = sum(texts.values())
        allowed = max(_STRAY * cells, 1) if cells >= _LEAST_CELLS else 0
        words = 0
        for text, count in texts.items():
            if _is_word(text):
                words += count
            if words > allowed or _CODE.fullmatch(text):
                return False
        if words and column.name not in self.strays:  # ``--where`` may have asked about it already
            self.strays.append(column.name)
        return bool(cells)

    def currency_signs(self, column: Field) -> Counter[str]:
        """Count the currencies that the column's numbers carry, each by its code or else by its symbol."""
        counts = Counter[str]()
        if not (column.is_numeric or self._is_plain(column)):
            for text, count in self._sample.texts(column).items():
                counts[currency_of_sign(sign_of_number(text))] += count
        del counts[""]
        return counts

    def _reads_as_it_is(self, column: Field) -> bool:
        """Return whether every cell is a number as programs write them, or a word for a missing one."""
        examples = self._sample.examples(column)
        are_plain = all(plain_float(text) is not None or text.lower() in MISSING_NUMBER for text in examples)
        return are_plain and _as_floats(self._sample[column], "point") is not None

    def _is_decorated(self, column: Field) -> bool:
        """Return whether reading the column as programs write numbers would lose or misread some cell."""
        if not self._is_plain(column):
            for text in self._sample.texts(column):
                if plain_float(text) is None and marks_of(text):
                    return True
        return self._point_for_thousands(column) is not None

    def _point_for_thousands(self, column: Field) -> tuple[str, str] | None:
        """Return a cell whose point may part thousands, as in 1.250 beside 990 or 1.250 €, unless one rules it out."""
        sample = self._sample
        pointed = [text for text in sample.examples(column) if "." in text]
        if not pointed or not all(POINT_FOR_THOUSANDS.fullmatch(bare(text)) for text in pointed):
            return None
        texts = sample.texts(column)
        if not all(POINT_FOR_THOUSANDS.fullmatch(bare(text)) for text in texts if "." in text):
            return None
        has_whole = any(re.fullmatch(r"[1-9]\d*", bare(text)) for text in texts)
        giveaway = r"0\D*$|\d\s*€" if has_whole else r"\d\s*€"  # who writes 990 does not write 1.25 with a last 0
        return sample.first(column, lambda text: "." in text and bool(re.search(giveaway, text)))


def sign_of_number(text: str) -> str:
    """Return the currency symbol or code beside a number, or an empty string."""
    sign = currency_sign(text)
    return sign if sign and marks_of(text) else ""


def _is_word(text: str) -> bool:
    """Return whether a cell is no number. A label such as TOP 10 is no sum of money, though TOP is a currency."""
    return plain_float(text) is None and (not marks_of(text) or currency_sign(text)[-1:].isalpha())


def _ambiguous(place: str) -> InputError:
    cause = "no other cell shows whether that mark parts decimals or thousands"
    return InputError("ambiguous-number", f"{place}, and {cause}. Pass --decimal comma or --decimal point.")


def _separator(cells: list[str], decimal: str | None) -> str:
    """Return the pattern between a list's numbers. Commas are part of the numbers if something else parts them."""
    text = "\n".join(cell for cell in cells if not cell.startswith(("[", "{")))
    if re.search("[;|]", "".join(cells)):
        return "[;|]"
    if re.search(r"\d,\d", text) and (decimal == "comma" or re.search(r"\d,? +\D?\d", text)):
        return r",?\s+"
    return r"[,\s]+"
