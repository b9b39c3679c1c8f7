"""Users' arrays and dataframes become a Table here, and nowhere else."""

from __future__ import annotations

import numbers
import sys
from collections.abc import Collection, Mapping
from datetime import date
from decimal import Decimal
from typing import Any

import numpy as np

from floorwise.core.columns import Categories, Column, Table, as_times, is_missing
from floorwise.core.errors import InputError

#: From this size up, floats skip whole numbers. Such numbers are ids, and are read as labels.
_MAX_EXACT_INTEGER = 2**53


def as_table(
    rows: Any, wanted: Collection[str] | None = None, positions: list[str] | None = None, count_only: bool = False
) -> Table:
    """Convert rows of features.

    Parameters
    ----------
    rows : dataframe, 2-D array, sparse matrix, dict of columns, dict for one row, or list of such dicts
    wanted : names, optional
        The only columns worth converting, provided that all of them are there.
    positions : names, optional
        What to call the columns of an array. The default is x0, x1, ...
    count_only : bool
        Whether the number of rows is all that is needed.
    """
    if isinstance(rows, Table):
        return rows
    # A library that was never imported cannot have made the rows, and importing it would take time.
    sparse = sys.modules.get("scipy.sparse")
    if sparse and sparse.issparse(rows):
        matrix = sparse.csr_array(rows, dtype=np.float64)
        if not np.isfinite(matrix.data).all():
            raise InputError("bad-feature", "A sparse matrix cannot hold NaN or inf. Use a dataframe.")
        return Table(matrix.shape[0], sparse=matrix)

    length, raw = _split_into_columns(rows, positions)
    if count_only:
        return Table(length)
    if wanted and all(name in raw for name in wanted):
        raw = {name: raw[name] for name in wanted}
    return Table(length, {name: as_column(values, name) for name, values in raw.items()})


def _split_into_columns(rows: Any, positions: list[str] | None) -> tuple[int, dict[str, Any]]:
    """Return the number of rows, and each column by name, still in the user's own type."""
    if isinstance(rows, list | tuple) and rows and all(isinstance(row, Mapping) for row in rows):
        names = dict.fromkeys(name for row in rows for name in row)
        return len(rows), {str(name): [row.get(name) for row in rows] for name in names}

    if isinstance(rows, Mapping):
        raw = {str(name): [cell] if _is_cell(cell) else cell for name, cell in rows.items()}
        lengths = {len(values) for values in raw.values()} or {1}
        if len(lengths) > 1:
            raise InputError("bad-feature", f"The columns differ in length: {sorted(lengths)}.")
        return lengths.pop(), raw

    if _is_pandas(rows) and rows.ndim == 2:
        if not rows.columns.is_unique:
            raise InputError("bad-feature", "Two columns have the same name. Rename one.")
        if not all(isinstance(name, int) for name in rows.columns):
            return len(rows), {str(name): series for name, series in rows.items()}
        return len(rows), _by_position([series for _, series in rows.items()], positions)

    if hasattr(rows, "columns"):
        import narwhals

        frame = narwhals.from_native(rows, eager_only=True)
        return len(frame), {series.name: _from_narwhals(series) for series in frame.iter_columns()}

    array = np.asarray(rows, dtype=object if isinstance(rows, list | tuple) else None)
    if array.ndim != 2:
        raise InputError(
            "bad-feature",
            f"The features have shape {array.shape}. Reshape your data to one row per auction, or give a dataframe.",
        )
    return len(array), _by_position(list(array.T), positions)


def _by_position(columns: list[Any], names: list[str] | None) -> dict[str, Any]:
    names = [f"x{index}" for index in range(len(columns))] if names is None else names
    if len(names) != len(columns):
        raise InputError(
            "bad-feature", f"X has {len(columns)} features, but the model is expecting {len(names)} features."
        )
    return dict(zip(names, columns, strict=True))


def _is_cell(value: object) -> bool:
    return isinstance(value, str) or not hasattr(value, "__len__")


def _is_pandas(value: object) -> bool:
    pandas = sys.modules.get("pandas")
    return pandas is not None and isinstance(value, pandas.DataFrame | pandas.Series)


def _from_narwhals(series: Any) -> Any:
    import narwhals

    if series.dtype == narwhals.Datetime:
        return series.dt.convert_time_zone("UTC").dt.replace_time_zone(None).to_numpy()
    if series.dtype.is_integer():
        whole = series.to_numpy()  # floats, if any is missing
        return whole if _fit_floats(whole) else Categories.from_values(series.to_list())
    if series.dtype.is_numeric() or series.dtype == narwhals.Date:
        return series.to_numpy()
    return Categories.from_values(series.to_list())


def as_column(values: Any, name: str) -> Column:
    """Convert one column: numbers stay numbers, dates become times, and all else is a category."""
    if isinstance(values, Categories):
        return values
    if _is_pandas(values):
        if values.dtype.kind == "M":
            return values.to_numpy("M8[us]")
        is_nullable_integer = values.dtype.kind in "iu" and not isinstance(values.dtype, np.dtype)
        if is_nullable_integer:
            floats = values.to_numpy(np.float64, na_value=np.nan)
            return floats if _fit_floats(floats) else Categories.from_codes(*values.factorize())
        if values.dtype.kind == "f":
            return values.to_numpy(np.float64, na_value=np.nan)
        if values.dtype.kind in "Ob" and values.dtype != object:  # booleans, and pandas' own text and categories
            return Categories.from_codes(*values.factorize())

    array = np.asarray(values, dtype=object if isinstance(values, list | tuple) else None)
    kind = array.dtype.kind
    if kind == "c":
        raise InputError("bad-feature", f"Complex data not supported, in the column {name!r}.")
    if kind == "M":
        return array.astype("M8[us]")
    if kind == "f" or (kind in "ium" and _fit_floats(array)):
        return array.astype(np.float64, copy=False)
    return _from_objects(array.tolist(), name)


def _fit_floats(whole: np.ndarray) -> bool:
    """Return whether floats hold all these whole numbers exactly. A NaN among them stands for a missing one."""
    return not (np.abs(whole.astype(np.float64)) >= _MAX_EXACT_INTEGER).any()


def _from_objects(cells: list[Any], name: str) -> Column:
    """Convert Python objects: to times or numbers if all that are present are such, and else to labels."""
    try:
        present = [cell for cell in set(cells) if not is_missing(cell)]
    except TypeError:
        raise InputError(
            "bad-feature", f"The column {name!r} holds lists or dicts. A feature must be a string or a number."
        ) from None
    if present and all(isinstance(cell, date | np.datetime64) for cell in present):
        return as_times(cells, name)
    if all(_is_measure(cell) for cell in present):
        return np.array([np.nan if is_missing(cell) else cell for cell in cells], np.float64)
    return Categories.from_values(cells)


def _is_measure(cell: object) -> bool:
    """Return whether a cell is a number that a float can hold. A 64-bit id is not."""
    if isinstance(cell, numbers.Integral):
        return not isinstance(cell, bool) and abs(int(cell)) < _MAX_EXACT_INTEGER
    return isinstance(cell, numbers.Real | Decimal)
