"""Every decision on how to read a log, as plain data that another process can follow."""

from __future__ import annotations

import shlex
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.checks.leaks import is_about_the_winner
from floorwise.checks.slot_weights import check_slot_weights
from floorwise.core.arrays import Mask
from floorwise.core.dates import NOT_A_TIME
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.core.numbers import Mark
from floorwise.core.personal import is_personal, names_people
from floorwise.core.prebid_fields import BID_FIELDS, PAGE_FIELDS, SERVER_FIELDS
from floorwise.read.columns.by_values import is_usual_time, possible_times
from floorwise.read.columns.campaigns import with_campaign_columns
from floorwise.read.columns.conditions import Condition
from floorwise.read.columns.currencies import Conversion, conversion
from floorwise.read.columns.filler import filler_rows
from floorwise.read.columns.flags import check_flags
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.numbers import NO_PRICE, ListFormat, NumberFormat, read_numbers
from floorwise.read.columns.outcomes import WinnerColumn, for_review, winner_column, with_outcomes
from floorwise.read.columns.readers import ColumnReader, Kind, reader_of
from floorwise.read.columns.roles import Roles, assign_roles
from floorwise.read.columns.spans import span_of
from floorwise.read.columns.statuses import Statuses
from floorwise.read.columns.survey import Sample
from floorwise.read.columns.times import TimeFormat, share_of_dates, time_format
from floorwise.read.formats.events import EVENT_FORMATS
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Field, as_text, decoded, is_text, text_at

PERSONAL = "looks like personal data or markup"
NEARLY_UNIQUE = "different in nearly every auction"
EXCLUDED = "excluded"
_MANY_ROWS = 25_000  # from this many on, labels that hardly ever repeat are not read, since they could fill memory
_MOST_NUMBERED = 2_000_000  # rows, past which their numbers would slow the reading


@dataclass(frozen=True)
class LogSchema:
    """How to read a log. Two schemas are equal if they turn the same rows into the same auctions.

    Attributes
    ----------
    marks : dict
        The decimal mark of each column of numbers that has a role.
    longest_gap : int or None
        How far apart, in microseconds, one auction's bids can lie. With None, an auction ends with its day.
    lists : ListSpelling or None
        How one cell lists an auction's bids, if the log has that layout.
    columns : list
        How to read each column that has no role.
    per_bid, always_per_bid : lists
        The columns whose rules would apply to each bid if they vary within an auction, and those that always do.
    placeholders : dict
        Ids that stand in for a missing one, by their hashes.
    unwanted : dict
        Why each column that cannot be a feature is none, as far as its name and the options tell.
    numbers_rows : bool
        Whether each row's number is carried along: to list those left out, or to match a user's array to the auctions.
    named : list
        The columns that ``--features`` names.
    """

    layout: Layout
    roles: Roles
    marks: Mapping[Field, Mark]
    lists: ListFormat | None
    times: TimeFormat | None
    longest_gap: int | None
    money: Conversion
    winners: WinnerColumn | None
    columns: list[ColumnReader]
    per_bid: list[Field]
    always_per_bid: list[Field]
    placeholders: dict[int, str]
    numbers_rows: bool
    unwanted: dict[str, str] = field(compare=False)
    named: list[Field] = field(compare=False)
    spelling: dict[str, str] = field(compare=False)
    findings: list[Finding] = field(compare=False)

    @property
    def options(self) -> LogOptions:
        """The user's options, with the format's defaults filled in."""
        return self.layout.options


def schema_of(sample: Sample, layout: Layout, codes: Collection[str]) -> LogSchema:
    """Decide from a sample. ``codes`` name further columns to read as categories, if they are there."""
    raw = sample.raw
    options = layout.options
    if not len(sample):
        raise InputError("empty-log", f"{raw.name} has no rows of data. Check the export.")
    visible = [column for column in raw.columns if column not in layout.hidden and not pa.types.is_struct(column.type)]
    named = [raw.need(name, "--features") for name in options.inputs.features or ()]
    roles = assign_roles(sample, layout)
    spoken_for = roles.taken() | set(named)
    roles = with_outcomes(sample, roles, [column for column in visible if column not in spoken_for], options)
    spoken_for |= set(filter(None, map(raw.get, options.inputs.exclude or ())))
    roles = with_campaign_columns(sample, roles, [column for column in visible if column not in spoken_for], options)
    findings = [*layout.findings, *check_slot_weights(options.mechanism or PLAIN_SALE, for_review(sample, roles))]
    _check_known_beforehand(named, roles)

    numbers = NumberFormat(sample, options.files.decimal)
    for column in _number_columns(roles):
        with suppress(InputError):  # prices have the first say on the decimal mark, but a later column may settle it
            numbers.mark(column)
    layout = _with_filters(layout, sample, roles, numbers)
    categorical = {raw.need(name, "--categorical") for name in options.inputs.categorical or ()}
    categorical |= set(
        filter(None, map(raw.get, (*codes, *((*SERVER_FIELDS, *PAGE_FIELDS) if raw.format in EVENT_FORMATS else ()))))
    )
    money = conversion(sample, roles, layout, numbers, [column for column in visible if column not in categorical])
    kinds: dict[Field, Kind] = {**dict.fromkeys(money.signed, "number"), **dict.fromkeys(categorical, "category")}
    columns, unwanted = _other_columns(sample, visible, roles, {*named, *categorical}, kinds, numbers)
    unwanted |= {raw.need(name, "--exclude").name: EXCLUDED for name in options.inputs.exclude or ()}
    stray = "The column {column!r} holds numbers, and text in a few cells. Those were read as missing values."
    findings += [Finding("text-among-numbers", stray, {"column": name}) for name in numbers.strays]
    findings += _partly_dated(sample, roles, unwanted, {*named, *categorical, *roles.taken(), *layout.hidden})
    findings += check_flags(sample, layout, [column for column in visible if column not in roles.taken()])
    described = {*filter(None, map(raw.get, BID_FIELDS)), *categorical} if roles.bid else set()
    marks = {column: numbers.mark(column) for column in _number_columns(roles)}
    times = time_format(sample, roles.time, options.files.date_order) if roles.time else None
    winners = winner_column(sample, roles, roles.won) if roles.won else None
    span = span_of(sample, roles, options, times, winners, [reader.column for reader in columns])
    findings += span.findings
    schema = LogSchema(
        layout=layout,
        roles=roles,
        marks=marks,
        lists=numbers.of_lists(roles.bids[0]) if _lists_in_one_cell(roles) else None,
        times=times,
        longest_gap=span.longest_gap,
        money=money,
        winners=winners,
        columns=columns,
        per_bid=[
            column
            for column in (*(reader.column for reader in columns), roles.bidder)
            if column and column in described
        ],
        always_per_bid=[column for column in map(raw.get, layout.per_bid) if column and column not in layout.hidden],
        placeholders=sample.placeholders if roles.bid else {},
        numbers_rows=bool(options.files.rejects)
        or (options.resources.engine == "local" and raw.format == "table" and raw.expected_rows <= _MOST_NUMBERED),
        unwanted=unwanted,
        named=named,
        spelling=sample.spelling,
        findings=findings,
    )
    _check_readable(sample, schema)
    return schema


def _with_filters(layout: Layout, sample: Sample, roles: Roles, numbers: NumberFormat) -> Layout:
    named = layout.options.columns
    if named.status_map and not roles.status:
        raise InputError("bad-option", "--status-map needs a column of statuses. Name it with --status.")
    if roles.status:
        layout = replace(layout, statuses=Statuses.of(sample, roles.status, named.status_map, bool(roles.bid)))
    return replace(layout, condition=Condition.of(named.where, sample, numbers, roles)) if named.where else layout


def _check_known_beforehand(named: list[Field], roles: Roles) -> None:
    outcomes = roles.taken() - {*roles.ids, roles.time, roles.floor, roles.currency}
    for column in (column for column in named if column in outcomes):
        raise InputError("bad-feature", f"{column.name!r} is not known before the auction. Remove it from --features.")


def _lists_in_one_cell(roles: Roles) -> bool:
    return len(roles.bids) == 1 and roles.bids[0] != roles.revenue and not roles.bids[0].is_numeric


def _number_columns(roles: Roles) -> list[Field]:
    columns = [roles.bid, roles.top, roles.second, roles.floor, roles.revenue, roles.weight, roles.paid, roles.budget]
    return [*filter(None, columns), *roles.numbers.values(), *(() if _lists_in_one_cell(roles) else roles.bids)]


def _other_columns(
    sample: Sample,
    visible: list[Field],
    roles: Roles,
    asked: set[Field],
    kinds: Mapping[Field, Kind],
    numbers: NumberFormat,
) -> tuple[list[ColumnReader], dict[str, str]]:
    """Return how to read the columns that have no role or are ``asked`` for, and why some can be no features."""
    asked = asked - {roles.time, roles.bidder}
    named = {sample.raw.get(name) for name in sample.raw.options.inputs.features or ()}
    taken = roles.taken() - asked
    side = (sample.raw.options.mechanism or PLAIN_SALE).side
    readers = []
    unwanted = {}
    for column in visible:
        if column in taken or column.is_unnamed:
            continue
        if column not in named and is_personal(column.name, sample.texts(column) if is_text(column.type) else {}):
            unwanted[column.name] = PERSONAL
            if column not in asked:
                continue
        reader = reader_of(sample, column, numbers, kinds.get(column))
        if column not in named and names_people(column.name):  # it is still read, for statements and contracts
            unwanted.setdefault(column.name, "names people")
        if column not in named and reader.kind == "category" and is_about_the_winner(column.name, side):
            unwanted.setdefault(column.name, "describes a bidder or the winner")
        if reader.kind == "category" and column not in asked and _is_nearly_unique(sample, column, bool(roles.ids)):
            unwanted[column.name] = NEARLY_UNIQUE
        else:
            readers.append(reader)
    return readers, unwanted


def _is_nearly_unique(sample: Sample, column: Field, has_ids: bool) -> bool:
    """Return whether, in a large log, nearly every auction has a label of its own."""
    if len(sample) < _MANY_ROWS:
        return False
    text = decoded(as_text(sample[column]))
    filled = np.flatnonzero(text.is_valid().to_numpy(zero_copy_only=False))
    auctions = len(np.unique(sample.auction[filled])) if has_ids else len(filled)
    return len(filled) >= _MANY_ROWS and len(text.unique()) > max(0.95 * auctions, 1000)


def _partly_dated(sample: Sample, roles: Roles, unwanted: Mapping[str, str], named: set[Field]) -> Iterator[Finding]:
    """Without times, a random quarter is held out in place of the latest, and a change of prices goes unseen."""
    candidates = (column for column in sample.raw.columns if column.name not in unwanted and column not in named)
    for column in possible_times(sample, candidates) if roles.time is None else ():
        share = share_of_dates(sample, column)
        if share > (0 if is_usual_time(column) else 0.5):
            yield Finding(
                "time-unclear",
                "The column {column!r} has a date in only {share:.0%} of the rows, so it was not taken for the time. "
                "Mend its other cells, or pass --time {option} to leave those rows out, or --exclude {option}.",
                {"column": column.name, "share": share, "option": shlex.quote(column.name)},
                allows="keep",
            )


def _check_readable(sample: Sample, schema: LogSchema) -> None:
    """Stop where the fault lies with a whole column, and not with a few rows."""
    roles = schema.roles
    bids = roles.bid or roles.top or roles.bids[0]
    if schema.lists:
        values, rows = schema.lists.read(sample[bids])
        unreadable = np.bincount(rows[np.isnan(values)], minlength=len(sample)) > 0
    else:
        unreadable = read_numbers(sample[bids], schema.marks[bids], NO_PRICE).is_unreadable
    used = schema.layout.used(sample.cells)
    if schema.layout.statuses and (
        question := schema.layout.statuses.unknown_words(sample.cells, used & ~unreadable & _are_data(sample, schema))
    ):
        raise InputError("unknown-status", f"{sample.raw.name}: {question}")
    _refuse_if_mostly(unreadable & used, sample, bids, "numbers. Check --bid, or --top and --second")
    if roles.time and schema.times:
        untimed = (schema.times.read(sample[roles.time]) == NOT_A_TIME) & used & ~unreadable
        _refuse_if_mostly(
            untimed, sample, roles.time, "times. Write them like 2026-03-04T15:00:00Z, or --exclude the column"
        )


def _are_data(sample: Sample, schema: LogSchema) -> Mask:
    everything = np.ones(len(sample), np.bool_)
    fillers = filler_rows(sample.cells, sample.raw.columns, schema.roles.ids, everything)
    return ~np.any([~everything, *fillers.values()], axis=0)


def _refuse_if_mostly(faulty: Mask, sample: Sample, column: Field, remedy: str) -> None:
    if faulty.sum() > max(len(sample) / 2, min(len(sample) - 1, 20)):
        row = int(np.argmax(faulty))
        cell = text_at(sample[column], row)[:60]
        hint = "" if cell.isascii() else " If that cell looks garbled, name the file's encoding with --encoding."
        raise InputError(
            "bad-column",
            f"{sample.raw.place(sample.cells.numbers[row])}: {column.name} is {cell!r}, and most of the "
            "column does not "
            f"read as {remedy}.{hint}",
        )
