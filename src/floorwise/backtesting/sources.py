"""Reading the log that a job works on, as its floors, limits and options need it."""

from __future__ import annotations

import inspect
import os
from collections.abc import Callable, Collection, Iterable, Mapping
from pathlib import Path
from typing import Any, TypeVar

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

Log = TypeVar("Log")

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


def fit_codes(
    *,
    by: str | None,
    protect: str | None,
    target: str | None,
    fields: Iterable[str] | str | None,
    field_map: FieldMap,
    custom_fields: Iterable[str] | str | None,
) -> list[str]:
    """Return all the columns of categories that a fit's options name."""
    return [*as_names(by), *as_names(protect), *as_names(custom_fields), *field_codes(target, fields, field_map)]


def read_for_job(
    read: Callable[[Any, LogOptions, Collection[str]], Log],
    source: Any,
    how: LogOptions,
    terms: Mapping[str, Any],
    *,
    policy: Policy | None = None,
    against: Policy | None = None,
    codes: Iterable[str] = (),
) -> Log:
    """Read a log so that a job's floors and limits can be applied to it.

    Every column whose labels they go by is read as a category, even if it holds numbers. Otherwise the site ``007``
    would become 7, and match no rule.

    Parameters
    ----------
    read : function
        One of those in ``read/reading.py``. It decides whether a report of totals is accepted too.
    terms : dict
        The seller's options.
    policy : Policy, optional
        The floors to score or to test. The auction's rules default to those that it was fitted for.
    against : Policy, optional
        Floors that ran, or that run today.
    codes : names
        Further columns of categories, which the job's options name.
    """
    categories = [*code_columns(policy, against), *limit_fields(terms, how.files.spelling), *codes]
    if policy is not None:
        how = as_fitted(how, policy)
    return read(source, how, categories)


def as_log(
    source: Any,
    reading: Mapping[str, Any],
    terms: Mapping[str, Any],
    *,
    policy: Any = None,
    against: Any,
    field_map: FieldMap,
    codes: Iterable[str],
) -> AuctionLog | Report:
    """Return the log of a Python call, which is read unless ``source`` is one. Floors are as the user gave them."""
    if isinstance(source, AuctionLog | Report):
        refuse_reading_again(reading)
        return source

    how = as_log_options(reading)

    def load(floors: Any) -> Policy | None:
        return as_policy(floors, field_map, how.files.spelling) if _is_stored(floors) else None

    return read_for_job(read_input, source, how, terms, policy=load(policy), against=load(against), codes=codes)


def _is_stored(floors: Any) -> bool:
    """Return whether floors are a model or a file. A string may also name a column of the log."""
    if isinstance(floors, str | os.PathLike):
        return Path(floors).is_file()
    return isinstance(getattr(floors, "policy_", floors), Policy)
