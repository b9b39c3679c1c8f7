"""Cells, which are the distinct combinations of the fields' values, and the rules that could cover them."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import dataclass
from itertools import product

import numpy as np

from floorwise.core.arrays import Codes, Floats, Ints, number_rows
from floorwise.core.columns import Categories, Table, join_columns
from floorwise.policy.rules import WILDCARD, Key, as_values, precedence

#: A rule must win this many auctions with a bid. It is so few since a thin rule's price comes from the forest.
FEWEST_AUCTIONS = 3


def labels_of(features: Table, fields: Iterable[str]) -> dict[str, Categories]:
    """Return the fields' values, as rules see them."""
    return {name: as_values(features.categories(name)) for name in fields}


@dataclass(frozen=True)
class Cells:
    """The cells of some auctions.

    Attributes
    ----------
    table : Table
        A row for each cell.
    of_auction : array
        Each auction's cell.
    """

    table: Table
    of_auction: Ints

    @classmethod
    def over(cls, columns: dict[str, Categories], length: int) -> Cells:
        """Group auctions by their values in the columns."""
        cell = number_rows([column.codes for column in columns.values()], length)
        example_auction = np.empty(cell.max(initial=-1) + 1, np.int64)
        example_auction[cell] = np.arange(length)
        return cls(Table(length, dict(columns)).take(example_auction), cell)

    def find(self, rows: Table) -> Ints:
        """Return the cell of each of some other rows, or -1 if its values make none of these."""
        # Number the cells and the rows together, so that equal values get equal numbers.
        codes = [
            join_columns([column, as_values(rows.categories(name))]).codes
            for name, column in self.table.columns.items()
        ]
        numbers = number_rows(codes, len(self) + len(rows))
        cell_of_number = np.full(len(numbers), -1)
        cell_of_number[numbers[: len(self)]] = np.arange(len(self))
        return cell_of_number[numbers[len(self) :]]

    def __len__(self) -> int:
        return len(self.table)


@dataclass(frozen=True)
class Candidates:
    """Every rule that has enough auctions, numbered from the strongest pattern to the catch-all, which is last.

    Attributes
    ----------
    patterns : list
        Every way to make some of the fields wildcards, in order of precedence.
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
        candidate_count = 0
        for index, pattern in enumerate(patterns):
            # The cells that agree on the pattern's named fields make one group, which may become a candidate.
            named = [column for column, is_wild in zip(codes, pattern, strict=True) if not is_wild]
            group = number_rows(named, len(cells))
            if named:
                can_be_named = np.all([column >= 0 for column in named], axis=0)  # no rule names a missing value
                is_candidate = np.bincount(group, count * can_be_named) >= FEWEST_AUCTIONS
            else:
                is_candidate = np.ones(group.max(initial=-1) + 1, np.bool_)  # the catch-all

            covered = np.flatnonzero(is_candidate[group])
            candidate = (np.cumsum(is_candidate) - 1)[group[covered]]
            covering[covered, index] = candidate_count + candidate
            members.append(covered[np.argsort(candidate, kind="stable")].astype(np.int32))
            sizes.append(np.bincount(candidate))
            candidate_count += int(is_candidate.sum())

        starts = np.append(0, np.cumsum(np.concatenate(sizes)))
        return cls(cells, patterns, covering, np.concatenate(members), starts)

    def __len__(self) -> int:
        return len(self.starts) - 1

    def key(self, candidate: int) -> Key:
        """Return a candidate's key."""
        cell = self.members[self.starts[candidate]]
        table = self.cells.table
        pattern = self.patterns[self.covering[cell].tolist().index(candidate)]
        key = []
        for name, is_wild in zip(table.columns, pattern, strict=True):
            column = table.categories(name)
            key.append(WILDCARD if is_wild else column.levels[column.codes[cell]])
        return tuple(key)
