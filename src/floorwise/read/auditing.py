"""The audit: counts over the whole log, and every check of its content."""

from __future__ import annotations

import shlex
from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from floorwise.auction.auctions import Auctions, extent_of
from floorwise.auction.pairs import dominant_bids
from floorwise.auction.sanity_checks import signs_in
from floorwise.core.arrays import Mask, Sums
from floorwise.core.columns import period
from floorwise.core.dataset import Dataset
from floorwise.core.errors import Notice
from floorwise.read.audit import Audit
from floorwise.read.batches import Scan
from floorwise.read.checks.agreement import MISMATCH, check_replay
from floorwise.read.checks.minimum import find_ceiling, find_minimum
from floorwise.read.features import features_of
from floorwise.read.grouping import Grouping
from floorwise.read.log import AuctionLog, Terms
from floorwise.read.options import PRICE_UNITS
from floorwise.read.raw_table import RawTable
from floorwise.read.roles import OFF, Roles, looks_like_price_paid, prices_paid_only
from floorwise.read.schema import LogSchema

_CHECKED = 200_000  # auctions enough for any warning


def audited(dataset: Dataset[Auctions], raw: RawTable, schema: LogSchema, scan: Scan, grouping: Grouping) -> AuctionLog:
    """Check the auctions, and return them as a log."""
    sums, roles, options, mechanism = grouping.sums, schema.roles, schema.options, schema.options.mechanism
    count, (price_unit, per_unit) = int(sums["auctions"]), PRICE_UNITS[options.price_unit]
    if roles.bid and looks_like_price_paid(roles.bid.name) and 1 < count == scan.rows:
        raise prices_paid_only(raw, roles.bid.name)
    is_tender = mechanism is not None and mechanism.lowest_wins
    find = find_ceiling if is_tender else find_minimum
    minimum = None if roles.floor or options.floor == OFF else find(_thinned(dataset.sample, 10_000), per_unit)
    if minimum:
        dataset = dataset.then(partial(_under_floor, minimum, per_unit))
    if mechanism:
        dataset = dataset.then(mechanism.prepared)
    some = _thinned(dataset.sample, _CHECKED)
    features = features_of(dataset.sample, schema, grouping, minimum)
    replay = check_replay(dataset, mechanism, schema.layout.slack)
    copied = sum(raw.counts[index] for index in raw.copies.values())
    first_time, last_time = period(extent_of(dataset)[1])
    highest, highest_sane, outliers = _largest_bids(raw, scan, sums)
    audit = Audit(
        files=raw.files,
        rows=scan.rows + copied,
        auctions=count,
        no_bid_auctions=count - int(sums["bid"]),
        one_bid_auctions=int(sums["bid"] - sums["contested"]),
        blind_auctions=int(dataset.total(lambda part: {"blind": _blind(part).sum()})["blind"])
        if some.floor is not None
        else 0,
        top_sum=float(sums["top"]),
        second_sum=float(sums["second"]),
        dropped=dict(sorted((scan.dropped + grouping.dropped).items()))
        | ({"duplicate-file": copied} if copied else {}),
        repeat_bids=grouping.repeat_bids,
        auction=mechanism.name if mechanism else None,
        winner="lowest" if is_tender else "highest",
        currency=schema.query.currency,
        price_unit=price_unit,
        first_time=first_time,
        last_time=last_time,
        features=features.names,
        not_features=features.left_out,
        warnings=[],
        booked=replay.booked,
        replay_check=replay.agreement,
        format=raw.format,
        highest_bid=highest,
        highest_sane_bid=highest_sane,
    )
    if is_tender:
        void = int(sums["bids"] - dataset.total(lambda part: {"bids": len(part.bids.amount)})["bids"])
        floor_notices = _ceiling_notices(minimum, void)
    else:
        floor_notices = _floor_notices(some, minimum, per_unit)
    warnings = [*_reading_notices(raw, roles, grouping, audit), *outliers, *signs_in(some, mechanism)]
    warnings += [*replay.notices, *floor_notices, *features.notices, *schema.layout.notices]
    if schema.placeholders:
        ids = ", ".join(repr(each[:40]) for each in schema.placeholders.values())
        warnings.append(
            Notice(
                "placeholder-id",
                f"{audit.dropped['placeholder-id']:,} rows share the auction id {ids}, which is too many for one "
                f"auction. They were left out. Give them real ids, or check --auction-id.",
            )
        )
    terms = Terms(audit.currency, price_unit, options.rate, replay.slack, raw.spelling)
    return AuctionLog(dataset, mechanism, terms, replace(audit, warnings=warnings)).per_buyer(options.per_buyer)


def _thinned(auctions: Auctions, most: int) -> Auctions:
    return auctions if len(auctions) <= most else auctions.take(slice(None, None, 1 + len(auctions) // most))


def _under_floor(column: str, per_unit: float, part: Auctions) -> Auctions:
    return replace(part, floor=np.maximum(np.nan_to_num(part.columns.numbers(column)), 0.0) / per_unit)


def _blind(part: Auctions) -> Mask:
    return (part.floors > 0) & (part.bids.distinct.counts < 2)


def _floor_notices(auctions: Auctions, minimum: str | None, per_unit: float) -> Iterator[Notice]:
    if minimum:
        yield Notice(
            "floor-found",
            f"Bids do not go under the column {minimum!r}, so it was taken for the floor in force, and lifts are "
            f"measured "
            f"against it. Pass --floor {shlex.quote(minimum)} to confirm that, or --floor none if it is no minimum.",
        )
    if ceiling := find_ceiling(_thinned(auctions, 10_000), per_unit):
        yield Notice(
            MISMATCH,
            f"Bids crowd under the column {ceiling!r} and do not pass it. This looks like another kind of auction: a "
            "tender, in which a buyer looks for the lowest price. If so, pass --winner lowest.",
        )
    if (blind := _blind(auctions)).any():
        yield Notice(
            "logged-floors",
            f"{np.mean(auctions.floors > 0):.1%} of the auctions ran under a floor, and {blind.mean():.1%} of all "
            f"are blind "
            "below it: they show fewer than two bids, so lower ones may be missing. Only floor-free auctions can "
            "show what lower floors would earn.",
        )


def _ceiling_notices(ceiling: str | None, void: int) -> Iterator[Notice]:
    if ceiling:
        yield Notice(
            "floor-found",
            f"Bids do not pass the column {ceiling!r}, so it was taken for the ceiling in force. Pass --floor "
            f"{ceiling} to confirm that, or --floor none if it is no limit.",
        )
    if void:
        yield Notice(
            "void-bids",
            f"{void:,} bids lie under their tender's lower limit, and were left out as void. If the log has no "
            "such limit, pass --lower-limit none.",
        )


def _largest_bids(raw: RawTable, scan: Scan, sums: Sums) -> tuple[float, float | None, list[Notice]]:
    """Return the highest bid; the highest that is no freak, if some are; and a warning for each freak."""
    largest = sorted({key: (bid, name) for bid, key, name in scan.largest[::-1]}.values(), key=lambda pair: -pair[0])
    bids, total = np.array([bid for bid, _ in largest]), float(sums["top"])
    freak = dominant_bids(bids, total, int(sums["bid"])) & (bids <= total)
    notices = [
        Notice(
            "outlier",
            f"Auction {_named(raw, name)} has a bid of {bid:.3g}, which is {bid / total:.0%} of the sum of "
            "all highest bids, and dominates the totals. If it is a mistake, remove it from the log.",
        )
        for (bid, name), is_freak in zip(largest, freak, strict=True)
        if is_freak
    ]
    return float(bids.max(initial=0)), float(bids[~freak].max()) if freak.any() and not freak.all() else None, notices


def _named(raw: RawTable, name: str | int) -> str:
    """Name an auction by its id, or else by its row's number among all."""
    for file, count in zip(raw.files, raw.counts, strict=True):
        if isinstance(name, int) and 0 <= name < count:
            return f"at {file}, row {name + 1}"
        name = name - count if isinstance(name, int) else name
    return name if isinstance(name, str) else f"in {raw.name}"


def _reading_notices(raw: RawTable, roles: Roles, grouping: Grouping, audit: Audit) -> Iterator[Notice]:
    if audit.dropped:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in audit.dropped.items())
        yield Notice("rows-dropped", f"{sum(audit.dropped.values()):,} of {audit.rows:,} rows were left out: {counts}.")
    for copy, index in raw.copies.items():
        if raw.counts[index]:
            yield Notice("duplicate-file", f"{copy} is a copy of {raw.files[index]}, and was not read again.")
    if grouping.reused_ids:
        remedy = (
            "If an auction can last days, pass --auction-span 7d." * (raw.format == "table")
            if roles.bid
            else "Check --auction-id."
        )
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
