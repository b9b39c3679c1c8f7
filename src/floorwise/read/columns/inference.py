"""Inferring a log's schema from a sample, and refusing a log in which a whole column cannot be read."""

from __future__ import annotations

from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import replace

import numpy as np
import pyarrow as pa

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.checks.slot_weights import check_slot_weights
from floorwise.core.arrays import Mask
from floorwise.core.dates import NOT_A_TIME
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.names import CodesIfWhole
from floorwise.core.prebid_fields import BID_FIELDS, PAGE_FIELDS, SERVER_FIELDS
from floorwise.core.shell import shell_word
from floorwise.read.columns.assigning import assign_roles
from floorwise.read.columns.by_values import is_usual_time, possible_times
from floorwise.read.columns.campaigns import with_campaign_columns
from floorwise.read.columns.candidates import EXCLUDED, choose_readers
from floorwise.read.columns.conditions import Condition
from floorwise.read.columns.currencies import infer_conversion
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.finder import existing_columns
from floorwise.read.columns.flags import check_flags
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.numbers import NO_PRICE, NumberFormat, read_numbers
from floorwise.read.columns.outcomes import read_mechanism_columns, winner_column, with_outcomes
from floorwise.read.columns.readers import Kind, choose_reader
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.spans import infer_span
from floorwise.read.columns.statuses import Statuses
from floorwise.read.columns.survey import Sample
from floorwise.read.columns.times import infer_time_format, share_of_dates
from floorwise.read.formats.events import EVENT_FORMATS
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Field, text_at
from floorwise.read.sources.raw_table import RawTable

_MOST_NUMBERED = 2_000_000  # rows, past which their numbers would slow the reading
_SEEMS_DATED = 0.5  # of its cells must be dates before a column with an unusual name is suspected of being the time
_FEW_FAULTS = 20  # so many unreadable cells condemn no column, unless it has no others


def infer_schema(sample: Sample, layout: Layout, codes: Collection[str]) -> LogSchema:
    """Decide how to read a log. ``codes`` name further columns to read as categories, if they are there."""
    raw = sample.raw
    options = layout.options
    if not len(sample):
        raise InputError("empty-log", f"{raw.name} has no rows of data. Check the export.")

    # Which column is what.
    visible = [column for column in raw.columns if column not in layout.hidden and not pa.types.is_struct(column.type)]
    named = [raw.need(name, "--features") for name in options.inputs.features or ()]
    roles = _assign_all_roles(sample, layout, _without(visible, named))
    findings = list(layout.findings)
    findings += check_slot_weights(options.mechanism or PLAIN_SALE, read_mechanism_columns(sample, roles))
    _check_known_beforehand(named, roles)

    # How numbers and money are written.
    numbers = NumberFormat(sample, options.files.decimal)
    for column in _number_columns(roles):
        with suppress(InputError):  # prices have the first say on the decimal mark, but a later column may settle it
            numbers.mark(column)
    layout = _add_filters(layout, sample, roles, numbers)
    measures = _measures_among(sample, options, codes, numbers)
    categorical = _categorical_columns(raw, options, codes) - measures
    money = infer_conversion(sample, roles, layout, numbers, _without(visible, categorical))

    # The columns that may become features.
    asked_for = {*named, *categorical, *measures}
    kinds: dict[Field, Kind] = {**dict.fromkeys(money.signed, "number"), **dict.fromkeys(categorical, "category")}
    readers, unwanted = choose_readers(sample, visible, roles, asked_for=asked_for, kinds=kinds, numbers=numbers)
    unwanted |= {raw.need(name, "--exclude").name: EXCLUDED for name in options.inputs.exclude or ()}
    other_columns = [reader.column for reader in readers]

    template = "The column {column!r} holds numbers, and text in a few cells. Those were read as missing values."
    findings += [Finding("text-among-numbers", template, {"column": name}) for name in numbers.strays]
    if roles.time is None:
        unclaimed = _without(raw.columns, {*asked_for, *roles.taken(), *layout.hidden})
        findings += _check_partly_dated(sample, [column for column in unclaimed if column.name not in unwanted])
    findings += check_flags(sample, layout, _without(visible, roles.taken()))

    # How the columns with a role are written, and how long an auction lasts.
    marks = {column: numbers.mark(column) for column in _number_columns(roles)}
    times = infer_time_format(sample, roles.time, options.files.date_order) if roles.time else None
    winners = winner_column(sample, roles, roles.won) if roles.won else None
    span = infer_span(sample, roles, options, times=times, winners=winners, others=other_columns)
    findings += span.findings

    may_describe_bids = {*existing_columns(raw, BID_FIELDS), *categorical} if roles.bid else set()
    schema = LogSchema(
        layout=layout,
        roles=roles,
        marks=marks,
        lists=numbers.of_lists(roles.bids[0]) if _lists_in_one_cell(roles) else None,
        times=times,
        longest_gap=span.longest_gap,
        money=money,
        winners=winners,
        columns=readers,
        per_bid=[column for column in (*other_columns, roles.bidder) if column and column in may_describe_bids],
        always_per_bid=_without(existing_columns(raw, layout.per_bid), layout.hidden),
        placeholders=sample.placeholders if roles.bid else {},
        numbers_rows=_needs_row_numbers(raw, options),
        unwanted=unwanted,
        named=named,
        spelling=sample.spelling,
        findings=findings,
    )
    _check_readable(sample, schema)
    return schema


def _without(columns: list[Field], others: Collection[Field]) -> list[Field]:
    return [column for column in columns if column not in others]


def _assign_all_roles(sample: Sample, layout: Layout, candidates: list[Field]) -> Roles:
    """Assign the main roles, and then look among the remaining candidates for outcomes and for campaigns."""
    options = layout.options
    roles = assign_roles(sample, layout)
    free = _without(candidates, roles.taken())
    roles = with_outcomes(sample, roles, free, options)  # an outcome counts even if it is excluded as a feature
    excluded = existing_columns(sample.raw, options.inputs.exclude)
    return with_campaign_columns(sample, roles, _without(free, excluded), options)


def _check_known_beforehand(features: list[Field], roles: Roles) -> None:
    """Refuse a feature that is a bid or an outcome."""
    outcomes = roles.taken() - {*roles.ids, roles.time, roles.floor, roles.currency}
    for column in features:
        if column in outcomes:
            message = f"{column.name!r} is not known before the auction. Remove it from --features."
            raise InputError("bad-feature", message)


def _add_filters(layout: Layout, sample: Sample, roles: Roles, numbers: NumberFormat) -> Layout:
    """Return the layout with what ``--status`` and ``--where`` leave out."""
    named = layout.options.columns
    if named.status_map and not roles.status:
        raise InputError("bad-option", "--status-map needs a column of statuses. Name it with --status.")
    if roles.status:
        layout = replace(layout, statuses=Statuses.of(sample, roles.status, named.status_map, bool(roles.bid)))
    if named.where:
        layout = replace(layout, condition=Condition.of(named.where, sample, numbers, roles))
    return layout


def _categorical_columns(raw: RawTable, options: LogOptions, codes: Collection[str]) -> set[Field]:
    """Return the columns that hold labels even if those look like numbers."""
    columns = {raw.need(name, "--categorical") for name in options.inputs.categorical or ()}
    columns.update(existing_columns(raw, codes))
    if raw.format in EVENT_FORMATS:
        columns.update(existing_columns(raw, (*SERVER_FIELDS, *PAGE_FIELDS)))
    return columns


def _measures_among(sample: Sample, options: LogOptions, codes: Collection[str], numbers: NumberFormat) -> set[Field]:
    """Return the columns that are codes only if they are whole numbers, and that have decimals."""
    raw = sample.raw
    certain = _categorical_columns(raw, options, [name for name in codes if not isinstance(name, CodesIfWhole)])
    return {
        column
        for column in _without(existing_columns(raw, codes), certain)
        if (reader := choose_reader(sample, column, numbers)).kind == "number"
        and (read_numbers(sample[column], reader.mark).values % 1 > 0).any()
    }


def _lists_in_one_cell(roles: Roles) -> bool:
    return len(roles.bids) == 1 and roles.bids[0] != roles.revenue and not roles.bids[0].is_numeric


def _number_columns(roles: Roles) -> list[Field]:
    """Return the columns that have a role and one number in each cell."""
    singles = [roles.bid, roles.top, roles.second, roles.floor, roles.revenue, roles.weight, roles.paid, roles.budget]
    columns = [column for column in singles if column]
    columns += roles.numbers.values()
    if not _lists_in_one_cell(roles):
        columns += roles.bids
    return columns


def _needs_row_numbers(raw: RawTable, options: LogOptions) -> bool:
    is_small_table = (
        options.resources.engine == "local" and raw.format == "table" and raw.expected_rows <= _MOST_NUMBERED
    )
    return bool(options.files.rejects) or is_small_table


def _check_partly_dated(sample: Sample, columns: list[Field]) -> Iterator[Finding]:
    """Yield a finding for each column that would be the time if more of its cells were dates.

    Without times, a random quarter is held out in place of the latest, and a change of prices goes unseen.
    """
    for column in possible_times(sample, columns):
        share = share_of_dates(sample, column)
        if share > (0 if is_usual_time(column) else _SEEMS_DATED):
            yield Finding(
                "time-unclear",
                "The column {column!r} has a date in only {share:.0%} of the rows, so it was not taken for the time. "
                "Mend its other cells, or pass --time {option} to leave those rows out, or --exclude {option}.",
                {"column": column.name, "share": share, "option": shell_word(column.name)},
                allows="keep",
            )


def _check_readable(sample: Sample, schema: LogSchema) -> None:
    """Stop where the fault lies with a whole column, and not with a few rows."""
    roles = schema.roles
    bids = roles.first_bid_column
    if schema.lists:
        values, rows = schema.lists.read(sample[bids])
        is_unreadable = np.bincount(rows[np.isnan(values)], minlength=len(sample)) > 0
    else:
        is_unreadable = read_numbers(sample[bids], schema.marks[bids], NO_PRICE).is_unreadable
    is_used = schema.layout.used(sample.cells)
    is_readable = is_used & ~is_unreadable

    if statuses := schema.layout.statuses:
        question = statuses.unknown_words(sample.cells, is_readable & ~_is_filler(sample, roles))
        if question:
            raise InputError("unknown-status", f"{sample.raw.name}: {question}")

    _refuse_if_mostly(is_unreadable & is_used, sample, bids, "numbers. Check --bid, or --top and --second")
    if roles.time and schema.times:
        is_untimed = schema.times.read(sample[roles.time]) == NOT_A_TIME
        remedy = "times. Write them like 2026-03-04T15:00:00Z, or name the column in --exclude"
        _refuse_if_mostly(is_untimed & is_readable, sample, roles.time, remedy)


def _is_filler(sample: Sample, roles: Roles) -> Mask:
    """Mark blank rows, repeated headers and totals."""
    every_row = np.ones(len(sample), np.bool_)
    fillers = filler_rows(sample.cells, sample.raw.columns, roles.ids, every_row)
    return np.any(list(fillers.values()), axis=0)


def _refuse_if_mostly(is_faulty: Mask, sample: Sample, column: Field, remedy: str) -> None:
    tolerated = max(len(sample) / 2, min(len(sample) - 1, _FEW_FAULTS))
    if is_faulty.sum() <= tolerated:
        return
    row = int(np.argmax(is_faulty))
    place = sample.raw.place(sample.cells.numbers[row])
    cell = text_at(sample[column], row)[:60]
    hint = "" if cell.isascii() else " If that cell looks garbled, name the file's encoding with --encoding."
    raise InputError(
        "bad-column", f"{place}: {column.name} is {cell!r}, and most of the column does not read as {remedy}.{hint}"
    )
