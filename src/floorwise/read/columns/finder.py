"""Finding a column: by the option that names it, by its plain name, or by the words of its heading."""

from __future__ import annotations

from collections.abc import Collection, Iterable
from dataclasses import dataclass

import pyarrow as pa

from floorwise.read.columns.headings import suits, which_one
from floorwise.read.columns.layouts import Layout
from floorwise.read.sources.cells import Field
from floorwise.read.sources.raw_table import RawTable


@dataclass(frozen=True)
class ColumnFinder:
    """Finds columns of a table. Those that are ``hidden`` are found only if an option names them."""

    raw: RawTable
    hidden: Collection[Field]

    @classmethod
    def of(cls, raw: RawTable, layout: Layout) -> ColumnFinder:
        """Return a finder that passes over what the format hides and what ``--exclude`` names."""
        excluded = {raw.need(name, "--exclude") for name in layout.options.inputs.exclude or ()}
        return cls(raw, excluded | layout.hidden)

    def by_option(self, given: str | None, option: str, *plain_names: str) -> Field | None:
        """Return the column that was ``given`` for an option, or else the first that has one of the plain names."""
        if given:
            return self.raw.need(given, f"--{option}")
        column = self.by_name(*plain_names)
        return self.raw.need(column.name, f"--{option}") if column else None

    def by_name(self, *names: str) -> Field | None:
        """Return the first column that has one of these names."""
        return next((column for column in existing_columns(self.raw, names) if column not in self.hidden), None)

    def by_words(self, role: str) -> Field | None:
        """Return the column whose heading suits a role, or ask if several do."""
        columns = self.suited(role)
        if len(columns) > 1:
            raise which_one(self.raw.name, role, [column.name for column in columns])
        return self.raw.need(columns[0].name, f"--{role}") if columns else None

    def suited(self, role: str) -> list[Field]:
        """Return the free columns whose headings suit a role."""
        return [column for column in self.free if suits(role, column.name) and not pa.types.is_nested(column.type)]

    @property
    def free(self) -> list[Field]:
        """The columns that no option names."""
        options = self.raw.options.changed(columns=None)  # --columns only supplies the headings
        spoken_for = set(existing_columns(self.raw, options.given_texts))
        return [column for column in self.raw.columns if column not in self.hidden and column not in spoken_for]


def existing_columns(raw: RawTable, names: Iterable[str] | None) -> list[Field]:
    """Return the columns with these names, of those that the table has."""
    return [column for column in map(raw.get, names or ()) if column]
