"""The sample from which a log's schema is inferred. The order of the log's rows cannot change it.

A ``Survey`` draws the sample as the chunks go by, and a ``Sample`` answers questions about the result. It is a bottom-k
sample: the auctions whose ids have the lowest hashes, which in a small log is all of them. For each column of text it
also keeps one example of each shape of cell, so that a single 007 or $5 among millions of numbers is seen.
"""

from __future__ import annotations

import string
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field

import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Bytes, Codes, Ints, Keys, Mask
from floorwise.core.compiled import kernel
from floorwise.read.grouping.hashing import hash_ids, hash_together
from floorwise.read.sources.cells import Cells, Field, as_text, by_text, count_texts, text_at, text_buffers
from floorwise.read.sources.raw_table import RawTable

MOST_ROWS = 50_000
_MOST_CELLS = 5_000_000  # so a very wide log gives fewer rows
_LONGEST_EXAMPLE = 255  # characters

# An id is a placeholder for a missing one if its rows reach all three of these.
_PLACEHOLDER_ROWS = 1000
_PLACEHOLDER_SHARE = 0.01  # of the log's rows
_PLACEHOLDER_MULTIPLE = 20  # of the median auction's rows

# A chunk counts an id's rows only if a thinned look at it suggests that they reach both of these.
_CROWDED_ROWS = 10
_CROWDED_SHARE = 0.003  # of the chunk's rows
_THINNED_ROWS = 4000

_ZERO = ord("0")
_EXACT_DIGITS = 15  # a float holds so many

# A cell's shape is a sum of these. The first six say which characters it has.
_DIGIT = 1
_LETTER = 2
_POINT = 4
_COMMA = 8
_SLASH = 16
_OTHER = 32
_LIKE_A_CODE = 64  # only digits, with a leading zero or too many for a float
_LIKE_THOUSANDS = 128  # three characters after the last point or comma


def _character_shapes() -> Bytes:
    shapes = np.full(256, _OTHER, np.uint8)
    kinds = {string.digits: _DIGIT, string.ascii_letters: _LETTER, ".": _POINT, ",": _COMMA, "/": _SLASH, "+-": 0}
    for characters, shape in kinds.items():
        shapes[list(characters.encode())] = shape
    return shapes


_SHAPES = _character_shapes()


def survey_size(columns: int) -> int:
    """Return how many rows a survey of so many columns keeps."""
    return min(MOST_ROWS, _MOST_CELLS // max(columns, 1))


@dataclass
class Survey:
    """What has been seen of a log. Surveys of its parts add up to that of the whole.

    Attributes
    ----------
    pieces : list
        The rows that may be among the lowest, each piece with its keys.
    cutoff : int
        No row with a higher key can be among them.
    examples : dict
        By a column's index and a shape: the rank and the text of the cell of that shape which ranks highest.
    crowded : Counter
        The rows of each id that fills much of some part, by its hash and its text.
    """

    rows: int = 0
    pieces: list[tuple[Keys, Cells]] = field(default_factory=list)
    cutoff: int = 2**64 - 1
    examples: dict[tuple[int, int], tuple[int, str]] = field(default_factory=dict)
    crowded: Counter[tuple[int, str]] = field(default_factory=Counter)

    @classmethod
    def of(cls, cells: Cells, columns: list[Field], ids: list[Field], keys: Keys, cutoff: int) -> Survey:
        """Survey some rows. ``keys`` hash their ``ids``, and ``cutoff`` is that of the survey which this will join."""
        # Taking 1 away wraps a missing id, 0, round to the highest rank.
        ranks = keys - np.uint64(1) if ids else hash_together(cells.columns, len(cells))
        rows = np.flatnonzero(ranks <= cutoff)
        rows = rows[_lowest(ranks[rows], survey_size(len(columns)))]
        examples = {
            (column.index, shape): example
            for column in columns
            if column.untyped and column not in ids
            for shape, example in examples_in(cells[column]).items()
        }
        return cls(
            rows=len(cells),
            pieces=[(ranks[rows], cells.take(rows))],
            cutoff=cutoff,
            examples=examples,
            crowded=_count_crowded_ids(cells, ids, keys),
        )

    def add(self, other: Survey) -> None:
        """Take in the survey of other rows."""
        self.rows += other.rows
        self.crowded += other.crowded
        for key, example in other.examples.items():
            self.examples[key] = max(self.examples.get(key, example), example)
        self.pieces += other.pieces
        if self.pieces and sum(len(ranks) for ranks, _ in self.pieces) > 2 * self._size:
            self.thin()

    def thin(self) -> tuple[Keys, Cells]:
        """Keep only the lowest rows, and return them with their keys."""
        ranks = np.concatenate([ranks for ranks, _ in self.pieces])
        cells = Cells.joined([cells for _, cells in self.pieces])
        if len(ranks) > self._size:
            rows = _lowest(ranks, self._size)
            ranks = ranks[rows]
            cells = cells.take(rows)
            self.cutoff = int(ranks.max())
        self.pieces = [(ranks, cells)]
        return ranks, cells

    @property
    def _size(self) -> int:
        return survey_size(len(self.pieces[0][1].columns))


def _lowest(ranks: Keys, count: int) -> Ints:
    """Return the rows of the ``count`` lowest ranks, and those that tie with the last, up to as many again."""
    if len(ranks) <= count:
        return np.arange(len(ranks))
    last = np.partition(ranks, count - 1)[count - 1]
    return np.sort(np.concatenate([np.flatnonzero(ranks < last), np.flatnonzero(ranks == last)[:count]]))


def _count_crowded_ids(cells: Cells, ids: list[Field], keys: Keys) -> Counter[tuple[int, str]]:
    """Count the rows of each id that fills much of a chunk, by its hash and its text."""
    stride = 1 + len(keys) // _THINNED_ROWS
    seen, firsts, counts = np.unique(keys[::stride], return_index=True, return_counts=True)
    is_crowded = (counts * stride >= max(_CROWDED_SHARE * len(keys), _CROWDED_ROWS)) & (seen != 0)

    crowded = Counter[tuple[int, str]]()
    for key, first in zip(seen[is_crowded], firsts[is_crowded], strict=True):
        text = " / ".join(text_at(cells[column], first * stride) for column in ids)
        crowded[int(key), text] = int(np.count_nonzero(keys == key))
    return crowded


def examples_in(array: pa.Array) -> dict[int, tuple[int, str]]:
    """Return, for each shape of cell in a column, the rank and the text of the longest."""
    text = as_text(array)
    text = text.dictionary if pa.types.is_dictionary(text.type) else text
    starts, data = text_buffers(text)
    rows = np.full(256, -1)
    ranks = np.zeros(256, np.int64)
    _find_examples(starts, data, _SHAPES, rows, ranks)
    return {
        shape: (int(ranks[shape]), text[int(rows[shape])].as_py().strip()[:_LONGEST_EXAMPLE])
        for shape in np.flatnonzero(rows >= 0).tolist()
    }


@kernel
def _find_examples(starts: Codes, data: Bytes, shapes: Bytes, rows: Ints, ranks: Ints) -> None:
    """Note the row and the rank of each shape's best cell.

    Cells rank by their length, and then by their sum of bytes.
    """
    for row in range(len(starts) - 1):
        first = np.uint32(starts[row])
        stop = np.uint32(starts[row + 1])
        length = np.int64(stop - first)
        shape = 0
        total = 0
        for at in range(first, stop):
            shape |= shapes[data[at]]
            total = total * 2 + data[at]
        if shape == _DIGIT and (length > _EXACT_DIGITS or (length > 1 and data[first] == _ZERO)):
            shape |= _LIKE_A_CODE
        if length > 4 and shapes[data[stop - np.uint32(4)]] & (_POINT | _COMMA) and data[first] != _ZERO:
            shape |= _LIKE_THOUSANDS
        rank = (length << 32) | (total & 0xFFFFFFFF)
        if rank > ranks[shape]:
            ranks[shape] = rank
            rows[shape] = row


class Sample:
    """A log's columns as its survey shows them. Every decision on how to read the log is made from this.

    Attributes
    ----------
    cells : Cells
        The surveyed rows.
    auction : array
        Which of them share an id, as numbers from 0.
    spelling : dict
        The ``decimal`` mark and the ``date_order``, once known. They settle a column whose own cells do not.
    """

    def __init__(self, raw: RawTable, survey: Survey) -> None:
        self.raw = raw
        self.spelling: dict[str, str] = {}
        ranks, self.cells = survey.thin()
        self.auction = np.unique(ranks, return_inverse=True)[1]
        self._survey = survey
        self._examples = defaultdict[int, list[str]](list)
        self._texts: dict[Field, Counter[str]] = {}
        for (index, _), (_, text) in sorted(survey.examples.items()):
            self._examples[index].append(text)

    def __len__(self) -> int:
        return len(self.cells)

    def __getitem__(self, column: Field) -> pa.Array:
        return self.cells[column]

    @property
    def has_several_rows(self) -> Mask:
        """Which auctions have more than one row."""
        return np.bincount(self.auction) > 1

    def examples(self, column: Field) -> list[str]:
        """Return a cell of each shape that the column has."""
        if column.index in self._examples:
            return [text for text in self._examples[column.index] if text]
        return [text for _, text in examples_in(self[column]).values() if text]

    def texts(self, column: Field) -> Counter[str]:
        """Count the column's texts in the surveyed rows. An example from elsewhere counts once."""
        if column not in self._texts:
            self._texts[column] = count_texts(self[column]) | Counter(self.examples(column))
        return self._texts[column]

    def first(self, column: Field, test: Callable[[str], bool]) -> tuple[str, str] | None:
        """Return the place and the text of the first cell that passes a test, if any does."""
        passes = by_text(self[column], lambda text: bool(text) and test(text))
        if passes.any():
            row = int(np.argmax(passes))
            return self.raw.place(self.cells.numbers[row]), text_at(self[column], row)
        return next(((self.raw.name, text) for text in self.examples(column) if test(text)), None)

    @property
    def placeholders(self) -> dict[int, str]:
        """The ids, by their hashes, that are on far too many rows to be one auction's."""
        usual = float(np.median(np.bincount(self.auction))) if len(self) else 0.0
        least = max(_PLACEHOLDER_ROWS, _PLACEHOLDER_SHARE * self._survey.rows, _PLACEHOLDER_MULTIPLE * usual)
        return dict(key for key, count in self._survey.crowded.items() if count >= least)


def draw_sample(raw: RawTable, chunks: Iterable[Cells], ids: list[Field]) -> Sample:
    """Survey these rows alone."""
    survey = Survey()
    for cells in chunks:
        survey.add(Survey.of(cells, raw.columns, ids, hash_ids(cells, ids), survey.cutoff))
    return Sample(raw, survey)


def ids_by_hash(raw: RawTable, survey: Survey, ids: list[Field], keys: Keys, most: int) -> list[str]:
    """Return the ids that the first few of these hashes stand for, of those that the survey has kept."""
    if not ids:
        return []
    cells = Sample(raw, survey).cells
    known, rows = np.unique(hash_ids(cells, ids), return_index=True)
    wanted = rows[np.searchsorted(known, keys[np.isin(keys, known)][:most])]
    return [" / ".join(text_at(cells[column], row)[:40] for column in ids) for row in wanted]


def pair_codes(groups: Ints, labels: np.ndarray) -> Ints:
    """Return a number for each row's pair of a group and a label. Groups count from 0, and labels from -1."""
    return groups * (int(labels.max(initial=0)) + 2) + labels + 1


def count_distinct(groups: Ints, labels: np.ndarray, least_groups: int = 0) -> Ints:
    """Return how many different labels each group has."""
    first_of_each_pair = np.unique(pair_codes(groups, labels), return_index=True)[1]
    return np.bincount(groups[first_of_each_pair], minlength=least_groups)
