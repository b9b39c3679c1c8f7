"""``--where``: a condition in SQL that chooses auctions. It sees numbers and times as floorwise reads them.

An auction is in or out as a whole, and is out if any of its rows fails. Taking single bids away would score auctions
that never ran. Nor may many be chosen by how they went, since a floor is set before that is known.
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import TYPE_CHECKING

import duckdb
import numpy as np
import pyarrow as pa

from floorwise.core.arrays import Mask
from floorwise.core.errors import InputError
from floorwise.read.columns.numbers import NumberFormat
from floorwise.read.columns.readers import ColumnReader, choose_reader, label_codes
from floorwise.read.columns.survey import Sample, count_distinct
from floorwise.read.columns.times import share_of_dates
from floorwise.read.sources.cells import Cells, Field, by_text, decoded

if TYPE_CHECKING:
    from floorwise.read.columns.roles import Roles

_FREAKS = 0.02  # of the auctions: so few may be left out for their bids, as mistakes are
_ALWAYS_FEW = 3  # auctions, however short the log
_MOSTLY_DATES = 0.9  # of its cells must be dates for a column of text to be compared as times
_SEALED = {"enable_external_access": False, "autoinstall_known_extensions": False, "threads": 1}


@dataclass(frozen=True)
class Condition:
    """A condition, and how to read the columns that it names.

    Attributes
    ----------
    text, sql : str
        As the user wrote it, and on columns named c0, c1 and so on.
    sql_beforehand : str
        The same with each comparison of an outcome taken as unknown.
    is_outcome : tuple of bool
        Whether each column says who bid or what happened, and so is empty where nobody did or nothing has.
    may_split : bool
        Whether the rows of one auction may differ in meeting it.
    """

    text: str
    sql: str
    sql_beforehand: str
    readers: tuple[ColumnReader, ...]
    is_outcome: tuple[bool, ...]
    may_split: bool

    @classmethod
    def of(cls, text: str, sample: Sample, numbers: NumberFormat, roles: Roles) -> Condition:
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
            named.replace(exp.column(f"c{len(readers)}"))
            readers.append(_reader(sample, column, numbers))
        columns = [reader.column for reader in readers]
        varying = [_share_varying(sample, column) if roles.bid else 0.0 for column in columns]
        is_outcome = [_is_outcome(column, share, roles) for column, share in zip(columns, varying, strict=True)]

        def as_unknown(node: exp.Expression) -> exp.Expression:
            if isinstance(node, exp.Connector | exp.Not | exp.Paren):
                return node
            names_an_outcome = any(is_outcome[int(own.name[1:])] for own in node.find_all(exp.Column))
            return exp.cast(exp.null(), "boolean") if names_an_outcome else node

        return cls(
            text=text,
            sql=tree.sql("duckdb"),
            sql_beforehand=tree.transform(as_unknown).sql("duckdb"),
            readers=tuple(readers),
            is_outcome=tuple(is_outcome),
            may_split=bool(roles.bid) and (any(is_outcome) or any(varying)),
        )

    def holds(self, cells: Cells) -> Mask:
        """Return which rows meet it. Where an empty cell leaves it unknown it is not met, unless that is an outcome."""
        return self._evaluate(self.sql, cells)

    def check_not_on_outcomes(self, sample: Sample, counts: Mask) -> None:
        """Refuse a condition that leaves many auctions out for how they went. Only rows that ``counts`` marks can."""
        if not any(self.is_outcome):
            return

        def failing_auctions(sql: str) -> Mask:
            return np.bincount(sample.auction, counts & ~self._evaluate(sql, sample.cells)) > 0

        fails = failing_auctions(self.sql)
        fails_beforehand = failing_auctions(self.sql_beforehand)
        for_outcome = np.count_nonzero(fails & ~fails_beforehand)
        candidates = np.count_nonzero(~fails_beforehand)
        if for_outcome > max(_FREAKS * candidates, _ALWAYS_FEW):
            raise InputError(
                "bad-option",
                f"--where is {self.text!r}, which leaves out {for_outcome / candidates:.0%} of the auctions for who "
                "bid or what came of it. A floor is set before that is known, so the lift would be untrue. Choose "
                "auctions by what is known beforehand. To mark bids that took no part, use --status or --deal.",
            )

    def _evaluate(self, sql: str, cells: Cells) -> Mask:
        rows = pa.table({f"c{index}": _typed(reader, cells) for index, reader in enumerate(self.readers)})
        filled = [f"c{index} IS NOT NULL" for index, is_outcome in enumerate(self.is_outcome) if not is_outcome]
        if_unknown = " AND ".join([str(any(self.is_outcome)), *filled])
        try:
            with duckdb.connect(config=dict(_SEALED)) as connection:
                connection.register("rows", rows)
                query = f"SELECT coalesce({sql}, {if_unknown}) IS TRUE AS met FROM rows"
                return np.asarray(connection.execute(query).fetchnumpy()["met"], np.bool_)
        except duckdb.Error as error:
            raise _refusal(self.text, str(error).partition("\n")[0][:200].rstrip(".")) from None


def _reader(sample: Sample, column: Field, numbers: NumberFormat) -> ColumnReader:
    is_time = (
        column.type == pa.string()
        and share_of_dates(sample, column) > _MOSTLY_DATES
        and not numbers.holds_numbers(column)
    )
    return choose_reader(sample, column, numbers, "time" if is_time else None)


def _share_varying(sample: Sample, column: Field) -> float:
    """Return the share of the auctions with several rows in which a column has several values."""
    varies = count_distinct(sample.auction, label_codes(sample, column)) > 1
    return int(varies.sum()) / max(int(sample.has_several_rows.sum()), 1)


def _is_outcome(column: Field, share_varying: float, roles: Roles) -> bool:
    """A column that differs between an auction's bids describes them, whatever it is called."""
    if column in (*roles.ids, roles.time, roles.floor, roles.weight, roles.arm):
        return False
    return share_varying > _FREAKS or (column in roles.taken() and column != roles.currency)


def _typed(reader: ColumnReader, cells: Cells) -> pa.Array:
    read = decoded(reader.read(cells))
    if reader.kind == "category":
        return pa.array(by_text(read, lambda text: text or None, object), pa.string())
    values = read.to_numpy()
    return pa.array(values.view("M8[us]") if reader.kind == "time" else values, from_pandas=True)


def _refusal(text: str, cause: str) -> InputError:
    example = "country = 'de' AND bid < 100"
    return InputError("bad-option", f'--where is {text!r}, and {cause}. Write it like "{example}".')
