"""Giving columns their roles: the id, the bids, the time, the floor, and the mechanism's own."""

from __future__ import annotations

import re
from dataclasses import replace

from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.core.errors import InputError
from floorwise.read.columns.bid_columns import add_bid_columns, find_bid_column, holds_lists
from floorwise.read.columns.by_values import is_usual_time, likely_ids, time_column
from floorwise.read.columns.finder import ColumnFinder, existing_columns
from floorwise.read.columns.headings import which_one
from floorwise.read.columns.layouts import Layout
from floorwise.read.columns.roles import OFF, Roles
from floorwise.read.columns.survey import Sample
from floorwise.read.options import ColumnOptions, LogOptions
from floorwise.read.sources.cells import Field
from floorwise.read.sources.raw_table import RawTable

_STATUS_NAMES = ("status", "bidstatus", "lotstatus", "salestatus", "paymentstatus", "bids.status")
_PRECISION_NAMES = ("precision", "precisiontype", "revenueprecision", "valueprecision")
#: The part of a heading that names a unit, as in ``floor_micros`` or ``Floor (USD)``.
_UNIT = re.compile(r"micros|\(.*\)")


def id_columns(raw: RawTable, layout: Layout) -> list[Field]:
    """Return the columns that identify an auction, as far as names tell. That is known before any row is read."""
    if names := layout.options.columns.auction_id:
        return [raw.need(name, "--auction-id") for name in names]
    column = ColumnFinder.of(raw, layout).by_option(None, "auction-id", "auction_id")
    return [column] if column else []


def with_likely_id(first_rows: Sample, layout: Layout) -> Layout:
    """Name the id of a log that has a row for each bid and no ``auction_id``, if its words or values show it."""
    find = ColumnFinder.of(first_rows.raw, layout)
    bid = find_bid_column(layout.options, find)
    if bid is None or holds_lists(first_rows, bid):
        return layout

    likely = find.suited("auction-id") or likely_ids(first_rows, (column for column in find.free if column != bid))
    if not likely:
        return layout
    if len(likely) > 1:
        raise which_one(first_rows.raw.name, "auction-id", [column.name for column in likely])
    return replace(layout, options=layout.options.changed(auction_id=[likely[0].name]))


def assign_roles(sample: Sample, layout: Layout) -> Roles:
    """Find the columns that the options name, and those whose plain names need no option."""
    raw = sample.raw
    options = layout.options
    named = options.columns
    find = ColumnFinder.of(raw, layout)
    # A status or a precision that is excluded as a feature still says what became of its row.
    find_even_excluded = ColumnFinder(raw, layout.hidden)

    roles = add_bid_columns(sample, Roles(id_columns(raw, layout)), options, find)
    if roles.bid is None and named.bids != [named.revenue]:  # a log of revenue alone is read with it for its bid
        _refuse_options_of_bids(raw, named)
    numbers, outcomes = _find_mechanism_columns(roles, options, find)

    # A weight is never found by its name alone, since a lot's weight is a feature.
    weight_name = named.weight if isinstance(named.weight, str) else None
    return replace(
        roles,
        time=find.by_option(named.time, "time", "time") or _find_time(sample, roles, find),
        floor=_find_floor(roles, options, find),
        weight=find.by_option(weight_name, "weight"),
        currency=find.by_option(options.money.currency_column, "currency-column", "currency"),
        arm=_find_arm(named, find),
        revenue=find.by_option(named.revenue, "revenue"),
        precision=find_even_excluded.by_name(*_PRECISION_NAMES) if named.revenue else None,
        status=_find_status(named, find_even_excluded),
        numbers=numbers,
        outcomes=outcomes,
    )


def _find_mechanism_columns(
    roles: Roles, options: LogOptions, find: ColumnFinder
) -> tuple[dict[str, Field], dict[str, Field]]:
    """Return, by role, the columns that clearing needs, and those that only say what happened."""
    numbers: dict[str, Field] = {}
    outcomes: dict[str, Field] = {}
    for wanted in options.mechanism.bid_columns() if options.mechanism else ():
        if wanted.named == OFF:
            continue
        if roles.bid is None and wanted.named:
            raise InputError(
                "missing-column",
                f"--{wanted.role} needs one row for each bid, and {find.raw.name} has one for each auction. Export "
                "it that way.",
            )
        column = find.by_option(wanted.named, wanted.role, *wanted.usual_names) if roles.bid else None
        if column and wanted.is_outcome:
            outcomes[wanted.role] = column
        elif column:
            numbers[wanted.role] = column
    return numbers, outcomes


def _find_time(sample: Sample, roles: Roles, find: ColumnFinder) -> Field | None:
    """Find the time by its values, in a log that has no usable column called ``time``."""
    raw = sample.raw
    if raw.get("time"):  # it was excluded
        return None
    features = existing_columns(raw, raw.options.inputs.features)
    candidates = [*find.free, *filter(is_usual_time, features)]
    return time_column(sample, (column for column in candidates if column not in roles.taken()))


def _find_floor(roles: Roles, options: LogOptions, find: ColumnFinder) -> Field | None:
    """Find the floor. One that is known only by the words of its heading must be in the bids' unit."""
    if options.columns.floor == OFF:
        return None
    if floor := find.by_option(options.columns.floor, "floor", "floor"):
        return floor

    floors = find.suited("floor")
    is_tender = (options.mechanism or PLAIN_SALE).side.capabilities.reserve_is_ceiling
    if len(floors) != 1 or is_tender:  # in a tender, such a name means a lower limit
        return None
    floor_unit = _UNIT.findall(floors[0].name.lower())
    bid_unit = _UNIT.findall(roles.first_bid_column.name.lower())
    return floors[0] if not floor_unit or floor_unit == bid_unit else None


def _find_arm(named: ColumnOptions, find: ColumnFinder) -> Field | None:
    """Find the arm of a live test. Only some files need have it, since those from before the test have no arms."""
    if not named.arm:
        return find.by_name("arm")
    return find.raw.get(named.arm) or find.by_option(named.arm, "arm")


def _find_status(named: ColumnOptions, find: ColumnFinder) -> Field | None:
    """Find the column of statuses, unless it is turned off or ``--won`` has claimed it."""
    if named.status == OFF:
        return None
    if named.status is None and named.won and find.raw.get(named.won) in map(find.raw.get, _STATUS_NAMES):
        return None
    return find.by_option(named.status, "status", *_STATUS_NAMES)


def _refuse_options_of_bids(raw: RawTable, named: ColumnOptions) -> None:
    """Refuse the options that a log with a row for each auction would have to ignore."""
    given = [name for name in ("bidder", "auction_span") if getattr(named, name)]
    if given:
        raise InputError(
            "bad-option",
            f"--{given[0].replace('_', '-')} needs one row for each bid, and {raw.name} has one for each auction. "
            "Leave it out, or export the log that way.",
        )
