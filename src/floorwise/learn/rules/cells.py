"""Cells, which are the distinct combinations of the fields' values, and the rules that could cover them."""

from __future__ import annotations

from dataclasses import dataclass
from itertools import product

import numpy as np

from floorwise.core.arrays import Codes, Floats, Ints, number_rows
from floorwise.core.columns import Categories, Table, join_columns
from floorwise.policy.rules import WILDCARD, Key, as_values, precedence

#: A rule must win this many auctions with a bid. Thinner segments stay pooled under a wider rule.
FEWEST = 30


@dataclass(frozen=True)
class Cells:
    """The cells of some auctions.

    Attributes
    ----------
    table : Table
        A row for each cell.
    of : array
        Each auction's cell.
    """

    table: Table
    of: Ints

    @classmethod
    def over(cls, columns: dict[str, Categories], length: int) -> Cells:
        """Group auctions by their values in the columns."""
        of = number_rows([column.codes for column in columns.values()], length)
        example = np.empty(of.max(initial=-1) + 1, np.int64)
        example[of] = np.arange(length)
        return cls(Table(length, dict(columns)).take(example), of)

    @staticmethod
    def find(cells: Table, rows: Table) -> Ints:
        """Return each row's place in a table of cells, or -1."""
        both = [join_columns([own, as_values(rows.categories(name))]).codes for name, own in cells.columns.items()]
        numbers = number_rows(both, len(cells) + len(rows))
        place = np.full(len(numbers), -1)
        place[numbers[: len(cells)]] = np.arange(len(cells))
        return place[numbers[len(cells) :]]

    def __len__(self) -> int:
        return len(self.table)


@dataclass(frozen=True)
class Candidates:
    """Every rule that has enough auctions, numbered from the strongest pattern to the catch-all, which is last.

    Attributes
    ----------
    covering : array of shape (cells, patterns)
        The candidate of each pattern that matches each cell, or -1.
    members, starts : arrays
        The cells of candidate c are ``members[starts[c]:starts[c + 1]]``.
    """

    cells: Cells
    patterns: list[tuple[bool, ...]]
    covering: Codes
    members: Codes
    starts: Ints

    @classmethod
    def over(cls, cells: Cells, count: Floats) -> Candidates:
        """List the rules. ``count`` is each cell's number of auctions with a bid."""
        codes = [cells.table.categories(name).codes for name in cells.table.columns]
        patterns = sorted(product((False, True), repeat=len(codes)), key=precedence)
        covering = np.full((len(cells), len(patterns)), -1, np.int32)
        members = []
        sizes = []
        total = 0
        for index, wild in enumerate(patterns):
            exact = [column for column, is_wild in zip(codes, wild, strict=True) if not is_wild]
            group = number_rows(exact, len(cells))
            known = np.all([column >= 0 for column in exact], axis=0) if exact else True
            enough = (np.bincount(group, count * known) >= FEWEST) | (not exact)
            rows = np.flatnonzero(enough[group])
            own = (np.cumsum(enough) - 1)[group[rows]]
            covering[rows, index] = total + own
            members.append(rows[np.argsort(own, kind="stable")].astype(np.int32))
            sizes.append(np.bincount(own))
            total += int(enough.sum())
        return cls(cells, patterns, covering, np.concatenate(members), np.append(0, np.cumsum(np.concatenate(sizes))))

    def __len__(self) -> int:
        return len(self.starts) - 1

    def key(self, candidate: int) -> Key:
        """Return a candidate's key."""
        cell = self.members[self.starts[candidate]]
        table = self.cells.table
        wild = self.patterns[self.covering[cell].tolist().index(candidate)]
        columns = (table.categories(name) for name in table.columns)
        return tuple(WILDCARD if is_wild else c.levels[c.codes[cell]] for c, is_wild in zip(columns, wild, strict=True))
