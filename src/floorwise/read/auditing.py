"""The audit: counts over the whole log, and every check of its content."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import replace
from functools import partial

import numpy as np

from floorwise.auction.auctions import Auctions, extent_of
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.pairs import dominant_bids
from floorwise.core.arrays import Mask, Sums
from floorwise.core.columns import period
from floorwise.core.dataset import Dataset
from floorwise.core.findings import Finding
from floorwise.read.audit import Audit
from floorwise.read.batches import Scan
from floorwise.read.checks.agreement import check_replay
from floorwise.read.features import features_of
from floorwise.read.grouping import Grouping
from floorwise.read.log import AuctionLog, Terms
from floorwise.read.options import PRICE_UNITS
from floorwise.read.raw_table import RawTable
from floorwise.read.roles import OFF, looks_like_price_paid, prices_paid_only
from floorwise.read.schema import LogSchema

_CHECKED = 200_000  # auctions enough for any warning
_SEARCHED = 10_000  # auctions enough to find a column of floors


def audited(dataset: Dataset[Auctions], raw: RawTable, schema: LogSchema, scan: Scan, grouping: Grouping) -> AuctionLog:
    """Check the auctions, and return them as a log."""
    sums = grouping.sums
    roles = schema.roles
    options = schema.options
    mechanism = schema.options.mechanism
    count = int(sums["auctions"])
    price_unit, per_unit = PRICE_UNITS[options.money.price_unit]
    if roles.bid and looks_like_price_paid(roles.bid.name) and 1 < count == scan.rows:
        raise prices_paid_only(raw, roles.bid.name)
    rules = mechanism or PLAIN_SALE
    minimum = None
    reserve_findings = list[Finding]()
    if not roles.floor and options.columns.floor != OFF:
        minimum, reserve_findings = rules.find_reserve(_thinned(dataset.sample, _SEARCHED), per_unit)
    if minimum:
        dataset = dataset.then(partial(_under_floor, minimum, per_unit))
    dataset = dataset.then(rules.prepared)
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
        winner=rules.side.winner,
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
    findings = [
        *_reading_findings(raw, schema, grouping, audit),
        *outliers,
        *rules.sanity_checks(some),
        *replay.findings,
        *reserve_findings,
        *rules.check_columns(_thinned(some, _SEARCHED), per_unit),
        *_floor_findings(some, int(sums["void"])),
        *features.findings,
        *schema.layout.findings,
    ]
    audit = replace(audit, warnings=[finding.notice(rules.words) for finding in findings])
    terms = Terms(audit.currency, price_unit, options.money.rate, replay.slack, raw.spelling)
    log = AuctionLog(dataset, mechanism, terms, audit, findings)
    log.check_bidders()
    return log


def _thinned(auctions: Auctions, most: int) -> Auctions:
    return auctions if len(auctions) <= most else auctions.take(slice(None, None, 1 + len(auctions) // most))


def _under_floor(column: str, per_unit: float, part: Auctions) -> Auctions:
    return replace(part, floor=np.maximum(np.nan_to_num(part.columns.numbers(column)), 0.0) / per_unit)


def _blind(part: Auctions) -> Mask:
    return (part.floors > 0) & (part.bids.distinct.counts < 2)


def _floor_findings(auctions: Auctions, void_bids: int) -> Iterator[Finding]:
    if (blind := _blind(auctions)).any():
        yield Finding(
            "logged-floors",
            "{floored:.1%} of the {auctions} ran under a {floor}, and {blind:.1%} of all are blind {under} it: they "
            "show fewer than two bids, so {lower} ones may be missing. Only {auctions} with no {floor} can show what "
            "{lower} {floors} would {earn}.",
            {"floored": np.mean(auctions.floors > 0), "blind": blind.mean()},
        )
    if void_bids:
        yield Finding(
            "void-bids",
            "{count:,} bids lie under their {auction}'s lower limit, and were left out as void. If the log has no "
            "such limit, pass --lower-limit none.",
            {"count": void_bids},
        )


def _largest_bids(raw: RawTable, scan: Scan, sums: Sums) -> tuple[float, float | None, list[Finding]]:
    """Return the highest bid; the highest that is no freak, if some are; and a warning for each freak."""
    largest = sorted({key: (bid, name) for bid, key, name in scan.largest[::-1]}.values(), key=lambda pair: -pair[0])
    bids = np.array([bid for bid, _ in largest])
    total = float(sums["highest"])
    freak = dominant_bids(bids, total, int(sums["bid"])) & (bids <= total)
    findings = [
        Finding(
            "outlier",
            "{Auction} {name} has a bid of {bid:.3g}, which is {share:.0%} of the sum of all highest bids, and "
            "dominates the totals. If it is a mistake, remove it from the log.",
            {"name": _named(raw, name), "bid": bid, "share": bid / total},
        )
        for (bid, name), is_freak in zip(largest, freak, strict=True)
        if is_freak
    ]
    return float(bids.max(initial=0)), float(bids[~freak].max()) if freak.any() and not freak.all() else None, findings


def _named(raw: RawTable, name: str | int) -> str:
    """Name an auction by its id, or else by its row's number among all."""
    for file, count in zip(raw.files, raw.counts, strict=True):
        if isinstance(name, int) and 0 <= name < count:
            return f"at {file}, row {name + 1}"
        name = name - count if isinstance(name, int) else name
    return name if isinstance(name, str) else f"in {raw.name}"


def _reading_findings(raw: RawTable, schema: LogSchema, grouping: Grouping, audit: Audit) -> Iterator[Finding]:
    roles = schema.roles
    if audit.dropped:
        counts = ", ".join(f"{count:,} {reason}" for reason, count in audit.dropped.items())
        yield Finding(
            "rows-dropped",
            "{dropped:,} of {rows:,} rows were left out: {counts}.",
            {"dropped": sum(audit.dropped.values()), "rows": audit.rows, "counts": counts},
        )
    for copy, index in raw.copies.items():
        if raw.counts[index]:
            template = "{copy} is a copy of {original}, and was not read again."
            yield Finding("duplicate-file", template, {"copy": copy, "original": raw.files[index]})
    if grouping.reused_ids:
        template = "{count:,} {auctions} reuse the id of another, and were kept apart from it."
        if not roles.bid:
            template += " Check --auction-id."
        elif raw.format == "table":
            template += " If one can last days, pass --auction-span 7d."
        yield Finding("reused-ids", template, {"count": grouping.reused_ids})
    if schema.placeholders:
        ids = ", ".join(repr(text[:40]) for text in schema.placeholders.values())
        yield Finding(
            "placeholder-id",
            "{count:,} rows share the {auction} id {ids}, which is too many for one {auction}. They were left out. "
            "Give them real ids, or check --auction-id.",
            {"count": audit.dropped["placeholder-id"], "ids": ids},
        )
    if roles.time and audit.last_time and np.datetime64(audit.last_time[:-1]) < np.datetime64("1971"):
        yield Finding(
            "times-not-dates",
            "The column {column!r} holds small numbers, which were read as seconds. They put the {auctions} in order, "
            "but give dates if the interval is to allow for changes from day to day.",
            {"column": roles.time.name},
        )
