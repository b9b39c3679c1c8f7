"""The audit: counts over the whole log, and every check of its content."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import Auctions, extent_of
from floorwise.auction.mechanisms import PLAIN_SALE
from floorwise.auction.pairs import dominant_bids
from floorwise.auction.strategies import STRATEGY_WORDS, strategy_named
from floorwise.checks.agreement import check_replay
from floorwise.checks.facts import FreakBid, LogFacts
from floorwise.checks.registry import run_checks
from floorwise.checks.rejected_bids import keeps_rejected_bids
from floorwise.checks.reserve_columns import find_reserve_column
from floorwise.core.arrays import Sums
from floorwise.core.columns import period
from floorwise.core.dataset import Dataset, Parts
from floorwise.core.findings import Finding
from floorwise.read.audit import Audit
from floorwise.read.columns.features import column_roles, features_of, varying_item_columns, without_personal_labels
from floorwise.read.columns.roles import OFF, looks_like_price_paid, prices_paid_only
from floorwise.read.columns.schema import EXCLUDED, LogSchema
from floorwise.read.columns.survey import ids_by_hash
from floorwise.read.gaps import SOLD_WITHOUT_PRICE, Gaps, rows_dropped
from floorwise.read.grouping.grouping import Grouping
from floorwise.read.grouping.scanning import Scan
from floorwise.read.grouping.settling import settled
from floorwise.read.log import AuctionLog, Terms
from floorwise.read.options import PRICE_UNITS
from floorwise.read.sources.raw_table import RawTable

_CHECKED = 200_000  # auctions enough for any warning


@dataclass(frozen=True)
class Totals:
    """Sums over all of a log's auctions, before the mechanism has prepared their bids.

    Attributes
    ----------
    bid_on, contested : int
        The auctions with a bid, and with bids from two bidders.
    top, second, highest : float
        The sums of the best bids, the second best, and the highest, whichever is best.
    """

    bid_on: int = 0
    contested: int = 0
    top: float = 0.0
    second: float = 0.0
    highest: float = 0.0

    @classmethod
    def of(cls, parts: Parts[Auctions]) -> Totals:
        """Make one pass over the parts."""

        def totals(part: Auctions) -> Sums:
            bids = part.bids
            sums = (bids.top.sum(), bids.second.sum(), bids.by_amount.top.sum())
            return vars(cls(int(np.count_nonzero(bids.top)), int(np.count_nonzero(bids.second)), *sums))

        return cls(**parts.total(totals))


class Counts(NamedTuple):
    """What was counted of a log's rows as they went by, of its auctions as they were made, and of those at the end."""

    scan: Scan
    grouping: Grouping
    totals: Totals


def audited(
    dataset: Dataset[Auctions], unfiltered: Dataset[Auctions] | None, raw: RawTable, schema: LogSchema, counts: Counts
) -> AuctionLog:
    """Check the auctions, and return them as a log."""
    scan, grouping, totals = counts
    roles = schema.roles
    options = schema.options
    mechanism = options.mechanism
    count = grouping.auctions
    price_unit = PRICE_UNITS[options.money.price_unit][0]
    if roles.bid and looks_like_price_paid(roles.bid.name) and 1 < count == scan.survey.rows:
        raise prices_paid_only(raw, roles.bid.name)
    rules = mechanism or PLAIN_SALE
    minimum = None
    if not roles.floor and options.columns.floor != OFF:
        minimum = find_reserve_column(dataset.sample, rules)

    def as_replayed(read: Dataset[Auctions]) -> Dataset[Auctions]:
        if minimum:
            read = read.then(partial(_under_floor, minimum))
        if isinstance(weight := options.columns.weight, float):
            read = read.then(lambda part: replace(part, weight=np.full(len(part), weight)))
        return settled(read, rules, scan.dropped[SOLD_WITHOUT_PRICE])

    dataset = as_replayed(dataset)
    some = dataset.sample.thinned(_CHECKED)
    is_whole = keeps_rejected_bids(some, rules)
    may_be_blind = some.floor is not None and not is_whole
    blind = dataset.total(lambda part: {"blind": part.is_blind.sum()})["blind"] if may_be_blind else 0
    replay = check_replay(dataset, mechanism, schema.layout.slack, partial(ids_by_hash, raw, scan.survey, roles.ids))
    features = features_of(dataset.sample, schema, grouping, minimum)
    dataset = replace(dataset, sample=without_personal_labels(dataset.sample, features.names, schema))
    copied = sum(raw.counts[index] for index in raw.copies.values())
    first_time, last_time = period(extent_of(dataset)[1])
    highest, highest_sane, freak_bids = _largest_bids(raw, scan, totals)
    audit = Audit(
        files=raw.files,
        rows=scan.survey.rows + copied,
        auctions=count,
        no_bid_auctions=count - int(totals.bid_on),
        one_bid_auctions=int(totals.bid_on - totals.contested),
        blind_auctions=int(blind),
        top_sum=float(totals.top),
        second_sum=float(totals.second),
        dropped=dict(sorted((scan.dropped + grouping.dropped).items()))
        | ({"duplicate-file": copied} if copied else {}),
        repeat_bids=grouping.repeat_bids,
        auction=mechanism.name if mechanism else None,
        winner=rules.side.winner,
        currency=schema.money.currency,
        price_unit=price_unit,
        first_time=first_time,
        last_time=last_time,
        columns=list(column_roles(raw, schema, features, minimum)),
        features=features.names,
        not_features=features.left_out,
        booked=replay.booked,
        replay_check=replay.agreement,
        format=raw.format,
        encoding=raw.encodings,
        highest_bid=highest,
        highest_sane_bid=highest_sane,
    )
    facts = LogFacts(
        auctions=some,
        mechanism=rules,
        replay=replay,
        found_reserve=minimum,
        explained_columns=_explained_columns(some, schema, minimum),
        may_hide_bids=may_be_blind,
        id_columns=[column.name for column in roles.ids],
        varying_item_columns=varying_item_columns(some, schema, grouping),
        void_bids=grouping.void_bids,
        freak_bids=freak_bids,
    )
    findings = [
        *_reading_findings(raw, schema, grouping, audit),
        *run_checks(facts),
        *features.findings,
        *schema.findings,
    ]
    audit = audit.listing(findings, rules.words)
    spelling = schema.spelling | options.files.spelling
    if options.money.price_unit and options.money.price_unit != price_unit:
        spelling["price_unit"] = options.money.price_unit
    terms = Terms(
        currency=audit.currency,
        price_unit=price_unit,
        rates=options.money.rate,
        slack=replay.slack,
        spelling=spelling,
        hides_showing=schema.layout.hides_showing,
        keeps_rejected_bids=is_whole,
    )
    if options.columns.strategy in STRATEGY_WORDS:
        terms = replace(terms, strategy=strategy_named(options.columns.strategy))
    gaps = Gaps.of(dataset, scan.unreadable if roles.bid else None, audit.dropped, audit.rows, count)
    log = AuctionLog(
        dataset, mechanism, terms, audit, findings, gaps=gaps, unfiltered=unfiltered and as_replayed(unfiltered)
    )
    log.check_bidders()
    return log


def _under_floor(column: str, part: Auctions) -> Auctions:
    return replace(part, floor=np.maximum(np.nan_to_num(part.money(column)), 0.0))


def _explained_columns(auctions: Auctions, schema: LogSchema, found_reserve: str | None) -> set[str]:
    """Return the columns whose meaning is settled. Once --floor is given, no other column can be the floor."""
    explained = {name for name, why in schema.unwanted.items() if why == EXCLUDED}
    explained.update(column.name for column in schema.named)
    if found_reserve:
        explained.add(found_reserve)
    if schema.options.columns.floor:
        explained.update(auctions.columns.columns)
    return explained


def _largest_bids(raw: RawTable, scan: Scan, totals: Totals) -> tuple[float, float | None, list[FreakBid]]:
    """Return the highest bid; the highest that is no freak, if some are; and the freaks."""
    largest = sorted({key: (bid, name) for bid, key, name in scan.largest[::-1]}.values(), key=lambda pair: -pair[0])
    bids = np.array([bid for bid, _ in largest])
    total = float(totals.highest)
    freak = dominant_bids(bids, total, int(totals.bid_on)) & (bids <= total)
    freaks = [
        FreakBid(_named(raw, name), bid, bid / total)
        for (bid, name), is_freak in zip(largest, freak, strict=True)
        if is_freak
    ]
    return float(bids.max(initial=0)), float(bids[~freak].max()) if freak.any() and not freak.all() else None, freaks


def _named(raw: RawTable, name: str | int) -> str:
    """Name an auction by its id, or else by its row's number among all."""
    return name if isinstance(name, str) else f"at {raw.place(name)}"


def _reading_findings(raw: RawTable, schema: LogSchema, grouping: Grouping, audit: Audit) -> Iterator[Finding]:
    roles = schema.roles
    yield from rows_dropped(audit.dropped, audit.rows)
    for copy, index in raw.copies.items():
        if raw.counts[index]:
            template = "{copy} is a copy of {original}, and was not read again."
            yield Finding("duplicate-file", template, {"copy": copy, "original": raw.files[index]})
    if grouping.reused_ids:
        template = "{count:,} {auctions} reuse the id of another, and were kept apart from it."
        if not roles.bid:
            template += " Check --auction-id."
        yield Finding("reused-ids", template, {"count": grouping.reused_ids}, is_remark=bool(roles.bid))
    if "placeholder-id" in audit.dropped:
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
