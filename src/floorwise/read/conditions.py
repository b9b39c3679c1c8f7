"""``--where``: a condition in SQL on a log's columns. It sees numbers and times as floorwise reads them."""

from __future__ import annotations

from dataclasses import dataclass

import duckdb
import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Mask
from floorwise.core.errors import InputError
from floorwise.read.cells import Cells, by_text, decoded
from floorwise.read.columns import ColumnReader, reader_of
from floorwise.read.numbers import NumberSpelling
from floorwise.read.survey import Sample
from floorwise.read.times import share_of_dates

_SEALED = {"enable_external_access": False, "autoinstall_known_extensions": False, "threads": 1}


@dataclass(frozen=True)
class Condition:
    """The user's ``text``; the same as ``sql`` on columns named c0, c1 and so on; and how to read those."""

    text: str
    sql: str
    readers: tuple[ColumnReader, ...]

    @classmethod
    def of(cls, text: str, sample: Sample, numbers: NumberSpelling) -> Condition:
        """Find the columns that a condition names. It must be about one row at a time."""
        import sqlglot
        from sqlglot import exp

        try:
            tree = sqlglot.parse_one(f"({text}\n)", "duckdb", into=exp.Condition)
        except sqlglot.errors.SqlglotError:
            raise _refusal(text, "it is no condition in SQL") from None
        if tree.find(exp.Query, exp.AggFunc, exp.Window, exp.Rand) or not tree.find(exp.Column):
            raise _refusal(text, "it must depend on each row's own columns alone")
        readers: list[ColumnReader] = []
        for named in list(tree.find_all(exp.Column)):
            column = sample.raw.need(".".join(part.name for part in named.parts), "--where")
            is_time = (
                column.type == pa.string()
                and share_of_dates(sample, column) > 0.9
                and not numbers.holds_numbers(column)
            )
            named.replace(exp.column(f"c{len(readers)}"))
            readers.append(reader_of(sample, column, numbers, "time" if is_time else None))
        return cls(text, tree.sql("duckdb"), tuple(readers))

    def holds(self, cells: Cells) -> Mask:
        """Return which rows meet it. Where an empty cell leaves it unknown, it is not met."""
        rows = pa.table({f"c{index}": _typed(reader, cells) for index, reader in enumerate(self.readers)})
        try:
            with duckdb.connect(config=dict(_SEALED)) as connection:
                connection.register("rows", rows)
                met = connection.execute(f"SELECT {self.sql} IS TRUE AS met FROM rows").fetchnumpy()["met"]
        except duckdb.Error as error:
            raise _refusal(self.text, str(error).partition("\n")[0][:200].rstrip(".")) from None
        return np.asarray(met, np.bool_)


def _typed(reader: ColumnReader, cells: Cells) -> pa.Array:
    read = decoded(reader.read(cells))
    if reader.kind == "category":
        return pa.array(by_text(read, lambda text: text or None, object), pa.string())
    values = read.to_numpy()
    return pa.array(values.view("M8[us]") if reader.kind == "time" else values, from_pandas=True)


def _refusal(text: str, cause: str) -> InputError:
    example = "country = 'de' AND bid < 100"
    return InputError("bad-option", f'--where is {text!r}, and {cause}. Write it like "{example}".')
