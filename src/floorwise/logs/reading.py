"""``read_log``: the stages of reading, in order."""

from __future__ import annotations

import re
from collections.abc import Collection, Iterator
from dataclasses import replace
from typing import Any

import numpy as np

from floorwise.errors import InputError, Notice
from floorwise.logs.checks import check_bids, check_booked, check_floors, check_stray_text
from floorwise.logs.cleaning import clean
from floorwise.logs.columns import fetch_feature, fetch_labels, fetch_offers
from floorwise.logs.database import database
from floorwise.logs.formats.events import READERS
from floorwise.logs.grouping import Grouping, group
from floorwise.logs.layouts import layout_of
from floorwise.logs.leaks import gives_away, is_personal
from floorwise.logs.log import AuctionLog, Audit, period
from floorwise.logs.numbers import NumberReader
from floorwise.logs.options import PRICE_UNITS, LogOptions, log_options
from floorwise.logs.roles import Roles, assign_roles, looks_like_price_paid, prices_paid_only
from floorwise.logs.staging import Field, Staged, stage
from floorwise.outputs import PathLike
from floorwise.policies.table import Categories, Column, Table
from floorwise.policies.targets import BID_FIELDS, SERVER_FIELDS
from floorwise.progress import step

_UNNAMED = re.compile(r"Unnamed: \d+|__index_level_\d+__")


def read_log(source: Any, *, settings: PathLike | None = None, **options: Any) -> AuctionLog:
    """Read auction logs into one row per auction.

    Parameters
    ----------
    source : path, pattern, folder, a list of them, or a pandas, Polars or Arrow table
        Tables (CSV, TSV, Parquet, JSON Lines) or an ad stack's own logs, compressed or not.
    settings : path, optional
        A TOML file of options.
    **options
        The command line's log options, with underscores: ``auction="second-price", bid="cpm"``.
    """
    return read_with(source, log_options(options, settings))


def read_with(source: Any, options: LogOptions, codes: Collection[str] = ()) -> AuctionLog:
    """Read a log. ``codes`` name further columns to read as categories, if they are there."""
    with database() as db:
        staged = stage(db, source, options.format)
        if not sum(staged.counts):
            raise InputError("empty-log", f"{staged.name} has no rows of data. Check the export.")
        layout = layout_of(staged, options)
        options = layout.options
        roles = assign_roles(staged, options)
        named = [staged.need(name, "--features") for name in options.features or ()]
        categorical = [staged.need(name, "--categorical") for name in options.categorical or ()]
        categorical += filter(None, map(staged.get, (*codes, *(SERVER_FIELDS if staged.format in READERS else ()))))
        taken = roles.taken()
        for column in named:
            if column in taken and column not in (*roles.ids, roles.time, roles.floor, roles.currency):
                raise InputError(
                    "bad-feature", f"{column.name!r} is not known before the auction. Remove it from --features."
                )
        others = [
            column
            for column in staged.fields.values()
            if (column not in taken or (column not in (roles.time, roles.bidder) and column in (*named, *categorical)))
            and not _UNNAMED.fullmatch(column.name)
        ]

        step("Grouping bids into auctions")
        numbers = NumberReader(staged, options.decimal)
        currency = clean(staged, roles, layout, numbers)
        described = [*filter(None, map(staged.get, BID_FIELDS)), *categorical] if roles.bid else []
        per_bid = [column for column in (*others, roles.bidder) if column in described]
        grouping = group(staged, roles, options, others, per_bid)
        for column in filter(None, map(staged.get, layout.per_bid)):
            grouping.varying[column.sql] = sum(staged.counts)
        per_bid = [column for column in per_bid if column.sql in grouping.varying or column is roles.bidder]
        columns = {
            column.name: fetch_feature(staged, "auctions", column, numbers, column in categorical)
            for column in others
            if column.sql not in grouping.varying
        }
        log = _assemble(staged, roles, options, grouping, currency, others, columns)
        if per_bid or "floor" in grouping.varying:
            log = replace(log, offers=fetch_offers(staged, per_bid, roles.bidder, numbers))
        booked, notices = check_booked(log)
        return replace(
            log, audit=replace(log.audit, booked=booked, warnings=[*log.audit.warnings, *layout.notices, *notices])
        )


def _assemble(
    staged: Staged,
    roles: Roles,
    options: LogOptions,
    grouping: Grouping,
    currency: str | None,
    others: list[Field],
    columns: dict[str, Column],
) -> AuctionLog:
    def fetch(sql: str, present: object = True) -> Any:
        return staged.db.array(f"SELECT {sql} FROM auctions") if present else None

    def name_of(position: int) -> str:
        (name,) = staged.db.row(f"SELECT replace(id, chr(31), ' / ') FROM auctions WHERE rowid = {position}")
        if name is None:
            found = f"SELECT min(at_row) FROM clean WHERE top = (SELECT top FROM auctions WHERE rowid = {position})"
            return f"at {staged.place(staged.db.row(found)[0])}"
        return str(name)

    top, second, floor = fetch("top"), fetch("second"), fetch("floor", roles.floor)
    time = fetch("time").view("M8[us]") if roles.time else None
    if roles.bid and looks_like_price_paid(roles.bid.name) and len(top) > 1 and len(top) == sum(staged.counts):
        raise prices_paid_only(staged, roles.bid.name)

    not_features = _not_features(staged, options, others, columns)
    features = [name for name in columns if name not in not_features]
    leaks = {} if options.features else {name: gives_away(name, columns[name], top, second, floor) for name in features}
    suspects = {name: why for name, why in leaks.items() if why}
    not_features |= dict.fromkeys(suspects, "seems to give away the outcome")
    features = [name for name in features if name not in suspects]
    if roles.time and time is not None:
        columns[roles.time.name] = time
        if options.features is None or roles.time in map(staged.get, options.features):
            features.append(roles.time.name)

    copied = sum(staged.counts[index] for index in staged.copies.values())
    dropped = grouping.dropped | ({"duplicate-file": copied} if copied else {})
    first_time, last_time = period(time)
    price_unit = PRICE_UNITS[options.price_unit][0]
    audit = Audit(
        files=staged.files,
        rows=sum(staged.counts) + copied,
        auctions=len(top),
        no_bid_auctions=int((top == 0).sum()),
        one_bid_auctions=int(((top > 0) & (second == 0)).sum()),
        blind_auctions=0 if floor is None else int(((floor > 0) & (second == 0)).sum()),
        top_sum=float(top.sum()),
        second_sum=float(second.sum()),
        dropped=dropped,
        repeat_bids=grouping.repeat_bids,
        auction=options.auction,
        currency=currency,
        price_unit=price_unit,
        first_time=first_time,
        last_time=last_time,
        features=features,
        not_features=not_features,
        warnings=[],
    )
    warnings = [*_reading_notices(staged, roles, grouping, audit, suspects), *check_bids(top, second, name_of)]
    warnings += [] if floor is None else check_floors(second, floor)
    for column in others:
        if column.name in features:
            warnings += check_stray_text(column.name, columns[column.name])
        elif 0 < (count := grouping.varying.get(column.sql, 0)) <= 0.05 * (second > 0).sum() + (len(top) > 30):
            remedy = "If it should be one, mend those rows or check --auction-id."
            message = f"The column {column.name!r} is no feature because it varies within {count:,} auctions."
            warnings.append(Notice("nearly-a-feature", f"{message} {remedy}"))
    return AuctionLog(
        top=top,
        second=second,
        time=time,
        floor=floor,
        weight=fetch("weight", roles.weight),
        auction=options.auction,
        currency=currency,
        price_unit=price_unit,
        audit=replace(audit, warnings=warnings),
        columns=Table(len(top), columns),
        id_hash=fetch("md5_number_lower(coalesce(id, rowid::VARCHAR))", roles.ids),
        time_column=roles.time.name if roles.time else None,
        increment=options.increment,
        bids=(fetch("unnest(bids)"), np.repeat(np.arange(len(top)), fetch("coalesce(len(bids), 0)")))
        if roles.bid and options.auction == "first-price"
        else None,
        rivals_known=options.rivals == "known",
        offers=None,
        arm=fetch_labels(staged, "auctions", "arm", "arm") if roles.arm else None,
        revenue=fetch("revenue", roles.revenue),
        rates=options.rate,
        suspects=list(suspects),
    )


def _not_features(
    staged: Staged, options: LogOptions, others: list[Field], columns: dict[str, Column]
) -> dict[str, str]:
    """Say why each column without a role is no feature."""
    excluded = [staged.get(name) for name in options.exclude or ()]
    named = [staged.get(name) for name in options.features or ()]
    reasons = {}
    for column in others:
        values = columns.get(column.name)
        if column in excluded:
            reasons[column.name] = "excluded"
        elif column not in named and is_personal(column.name):
            reasons[column.name] = "looks like personal data or markup"
        elif values is None and column in named:
            raise InputError(
                "bad-feature",
                f"{column.name!r} varies within an auction in {staged.name}, so it cannot be known when the floor "
                "is set. Remove it from --features, or add it to --auction-id if each value is its own auction.",
            )
        elif values is None:
            reasons[column.name] = "varies within an auction"
        elif options.features is not None and column not in named:
            reasons[column.name] = "not named in --features"
        elif (
            column not in named and isinstance(values, Categories) and len(values.levels) > max(50, 0.95 * len(values))
        ):
            reasons[column.name] = "different in nearly every auction"
    return reasons


def _reading_notices(
    staged: Staged, roles: Roles, grouping: Grouping, audit: Audit, suspects: dict[str, str]
) -> Iterator[Notice]:
    if audit.dropped:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in audit.dropped.items())
        yield Notice("rows-dropped", f"{sum(audit.dropped.values()):,} of {audit.rows:,} rows were left out: {counts}.")
    for copy, index in staged.copies.items():
        if staged.counts[index]:
            yield Notice("duplicate-file", f"{copy} is a copy of {staged.files[index]}, and was not read again.")
    if grouping.reused_ids:
        remedy = "If an auction can last days, pass --auction-span 7d." if roles.bid else "Check --auction-id."
        yield Notice(
            "reused-ids",
            f"{grouping.reused_ids:,} auctions reuse the id of another, and were kept apart from it. {remedy}",
        )
    if roles.time and audit.last_time and np.datetime64(audit.last_time[:-1]) < np.datetime64("1971"):
        yield Notice(
            "times-not-dates",
            f"The column {roles.time.name!r} holds small numbers, which were read as seconds. They put the "
            "auctions in order, but give dates if the interval is to allow for changes from day to day.",
        )
    for name, why in suspects.items():
        yield Notice(
            "possible-leak",
            f"The column {name!r} seems to give away the outcome: {why}. It was not used, and the verdict cannot "
            f"be adopt until you decide. If it is known before the auction, name it in --features; if not, pass "
            f"--exclude {name}.",
        )
