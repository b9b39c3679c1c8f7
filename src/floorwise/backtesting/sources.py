"""The log that a Python call works on, which it may first have to read."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from floorwise.backtesting.price_files import limit_fields
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import FieldMap, as_field_map, as_names
from floorwise.exports.targets import target_named
from floorwise.policy.loading import as_fitted, as_policy, code_columns
from floorwise.policy.policy import Policy
from floorwise.policy.seller import SellerOptions
from floorwise.read.log import AuctionLog
from floorwise.read.options import GROUP_OF, LogOptions, log_options
from floorwise.read.reading import read_input
from floorwise.read.reports.report import Report

_FOR_READING = (*GROUP_OF, "settings")
_FOR_THE_SELLER = tuple(SellerOptions.__annotations__)


def split_options(options: Mapping[str, Any], caller: Callable[..., Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return those of a function's further options that are for reading a log, unless None, and the seller's terms."""
    unknown = [name for name in options if name not in (*_FOR_READING, *_FOR_THE_SELLER)]
    if unknown:
        own = [name for name in inspect.signature(caller).parameters if name != "options"]
        hint = suggestion(unknown[0], (*own, *_FOR_THE_SELLER, *_FOR_READING))
        raise InputError("bad-option", f"{caller.__name__} has no option {unknown[0]!r}. {hint}")
    reading = {name: value for name, value in options.items() if name in _FOR_READING and value is not None}
    return reading, {name: value for name, value in options.items() if name in _FOR_THE_SELLER}


def as_log_options(reading: Mapping[str, Any]) -> LogOptions:
    """Check the options for reading a log, of which one may name a file of ``settings``."""
    given = {name: value for name, value in reading.items() if name != "settings"}
    return log_options(given, reading.get("settings"))


def refuse_reading_again(reading: Iterable[str]) -> None:
    """Refuse options for reading where the log is already read, since they would be ignored."""
    if names := ", ".join(reading):
        raise InputError(
            "bad-option", f"This log is already read. Give {names} to read_log, or pass the file or dataframe itself."
        )


def field_codes(target: str | None, fields: Iterable[str] | str | None, field_map: FieldMap) -> list[str]:
    """Return the columns that a table's options name, as the log's reader is to be told of them."""
    names = [*as_names(fields), *as_field_map(field_map)]
    return target_named(target).codes(names) if target else names


def log_to_fit(
    source: Any,
    reading: Mapping[str, Any],
    terms: Mapping[str, Any],
    *,
    codes: Iterable[str],
    against: Any,
    field_map: FieldMap,
    per_buyer: str | None,
) -> AuctionLog | Report:
    """Return the log that a fit learns from, which is read unless ``source`` is one.

    ``codes`` are the columns of categories that the fit's options name. Those, and any whose labels today's floors or
    the seller's limits go by, are read as categories even if they hold numbers.
    """
    if isinstance(source, AuctionLog | Report):
        refuse_reading_again(reading)
        return source

    how = as_log_options({**reading, "per_buyer": per_buyer})
    codes = [*codes, *limit_fields(terms, how.files.spelling)]
    if _is_stored(against):
        codes += code_columns(as_policy(against, field_map, how.files.spelling))
    return read_input(source, how, codes)


def log_to_score(
    source: Any,
    reading: Mapping[str, Any],
    terms: Mapping[str, Any],
    *,
    policies: Sequence[Any],
    by: str | None,
    field_map: FieldMap,
) -> Any:
    """Return the log that a backtest scores on. A file is read under the rules that the first policy was fitted for."""
    if isinstance(source, AuctionLog | Report):
        refuse_reading_again(reading)
        return source

    how = as_log_options(reading)
    spelling = how.files.spelling
    stored = [as_policy(each, field_map, spelling) if _is_stored(each) else None for each in policies]
    if stored[0]:
        how = as_fitted(how, stored[0])
    return read_input(source, how, [*code_columns(*stored), *limit_fields(terms, spelling), *as_names(by)])


def _is_stored(floors: Any) -> bool:
    """Return whether floors are a model or a file. A string may also name a column of the log."""
    if isinstance(floors, str | os.PathLike):
        return Path(floors).is_file()
    return isinstance(getattr(floors, "policy_", floors), Policy)
