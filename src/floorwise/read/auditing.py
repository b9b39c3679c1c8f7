"""The audit: counts over the whole log, and every check of its content."""

from __future__ import annotations

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import compress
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
from floorwise.read.columns.bid_columns import looks_like_price_paid, prices_paid_only
from floorwise.read.columns.candidates import EXCLUDED
from floorwise.read.columns.features import (
    Features,
    choose_features,
    column_roles,
    varying_item_columns,
    without_personal_labels,
)
from floorwise.read.columns.roles import OFF
from floorwise.read.columns.schema import LogSchema
from floorwise.read.columns.survey import ids_by_hash
from floorwise.read.gaps import SOLD_WITHOUT_PRICE, Gaps, rows_dropped
from floorwise.read.grouping.grouping import Grouping
from floorwise.read.grouping.scanning import Scan
from floorwise.read.grouping.settling import settle
from floorwise.read.log import AuctionLog, Terms
from floorwise.read.options import PRICE_UNITS
from floorwise.read.sources.raw_table import RawTable

_CHECKED = 200_000  # auctions enough for any warning
_EARLIEST_DATE = np.datetime64("1971")  # times before this were small numbers, read as seconds since 1970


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
            return {
                "bid_on": int(np.count_nonzero(bids.top)),
                "contested": int(np.count_nonzero(bids.second)),
                "top": bids.top.sum(),
                "second": bids.second.sum(),
                "highest": bids.by_amount.top.sum(),
            }

        return cls(**parts.total(totals))


class Counts(NamedTuple):
    """What was counted of a log's rows as they went by, of its auctions as they were made, and of those at the end."""

    scan: Scan
    grouping: Grouping
    totals: Totals


class _LargestBids(NamedTuple):
    """The highest bid; the highest that is no freak, if some are; and the freaks."""

    highest: float
    highest_sane: float | None
    freaks: list[FreakBid]


def audit_log(
    dataset: Dataset[Auctions], unfiltered: Dataset[Auctions] | None, raw: RawTable, schema: LogSchema, counts: Counts
) -> AuctionLog:
    """Check the auctions, and return them as a log. ``unfiltered`` samples them as they were before ``--where``."""
    scan, grouping, totals = counts
    roles = schema.roles
    mechanism = schema.options.mechanism
    rules = mechanism or PLAIN_SALE
    has_one_row_each = 1 < grouping.auctions == scan.survey.rows
    if roles.bid and has_one_row_each and looks_like_price_paid(roles.bid.name):
        raise prices_paid_only(raw, roles.bid.name)

    found_reserve = None
    if not roles.floor and schema.options.columns.floor != OFF:
        found_reserve = find_reserve_column(dataset.sample, rules)
    dataset = _prepare_for_replay(dataset, schema, scan, found_reserve)

    checked = dataset.sample.thinned(_CHECKED)
    has_rejected_bids = keeps_rejected_bids(checked, rules)
    may_hide_bids = checked.floor is not None and not has_rejected_bids
    blind = dataset.total(lambda part: {"blind": part.is_blind.sum()})["blind"] if may_hide_bids else 0
    replay = check_replay(dataset, mechanism, schema.layout.slack, partial(ids_by_hash, raw, scan.survey, roles.ids))
    largest = _largest_bids(raw, scan, totals)

    features = choose_features(dataset.sample, schema, grouping, found_reserve)
    dataset = replace(dataset, sample=without_personal_labels(dataset.sample, features.names, schema))

    audit = replace(
        _audit_of_counts(dataset, raw, schema, counts, features),
        columns=list(column_roles(raw, schema, features, found_reserve)),
        blind_auctions=int(blind),
        booked=replay.booked,
        replay_check=replay.agreement,
        highest_bid=largest.highest,
        highest_sane_bid=largest.highest_sane,
    )
    facts = LogFacts(
        auctions=checked,
        mechanism=rules,
        replay=replay,
        found_reserve=found_reserve,
        explained_columns=_explained_columns(checked, schema, found_reserve),
        may_hide_bids=may_hide_bids,
        id_columns=[column.name for column in roles.ids],
        varying_item_columns=varying_item_columns(checked, schema, grouping),
        void_bids=grouping.void_bids,
        freak_bids=largest.freaks,
    )
    findings = [
        *_reading_findings(raw, schema, grouping, audit),
        *run_checks(facts),
        *features.findings,
        *schema.findings,
    ]
    audit = audit.listing(findings, rules.words)

    terms = _terms_of(schema, slack=replay.slack, has_rejected_bids=has_rejected_bids)
    gaps = Gaps.of(dataset, scan.unreadable if roles.bid else None, audit.dropped, audit.rows, grouping.auctions)
    if unfiltered:
        unfiltered = _prepare_for_replay(unfiltered, schema, scan, found_reserve)
    log = AuctionLog(dataset, mechanism, terms, audit, findings, gaps=gaps, unfiltered=unfiltered)
    log.check_bidders()
    return log


def _prepare_for_replay(
    dataset: Dataset[Auctions], schema: LogSchema, scan: Scan, found_reserve: str | None
) -> Dataset[Auctions]:
    """Return the auctions with the floor that was found, the weight that was stated, and what came of each."""
    if found_reserve:
        dataset = dataset.then(partial(_under_floor, found_reserve))
    weight = schema.options.columns.weight
    if isinstance(weight, float):
        dataset = dataset.then(lambda part: replace(part, weight=np.full(len(part), weight)))
    return settle(dataset, schema.options.mechanism or PLAIN_SALE, unpriced=scan.dropped[SOLD_WITHOUT_PRICE])


def _audit_of_counts(
    dataset: Dataset[Auctions], raw: RawTable, schema: LogSchema, counts: Counts, features: Features
) -> Audit:
    """Return the audit as far as it needs no check of the content."""
    scan, grouping, totals = counts
    mechanism = schema.options.mechanism
    first_time, last_time = period(extent_of(dataset)[1])
    dropped = dict(sorted((scan.dropped + grouping.dropped).items()))
    copied_rows = sum(raw.counts[index] for index in raw.copies.values())
    if copied_rows:
        dropped["duplicate-file"] = copied_rows

    return Audit(
        files=raw.files,
        rows=scan.survey.rows + copied_rows,
        auctions=grouping.auctions,
        no_bid_auctions=grouping.auctions - int(totals.bid_on),
        one_bid_auctions=int(totals.bid_on - totals.contested),
        top_sum=float(totals.top),
        second_sum=float(totals.second),
        dropped=dropped,
        repeat_bids=grouping.repeat_bids,
        auction=mechanism.name if mechanism else None,
        winner=(mechanism or PLAIN_SALE).side.winner,
        currency=schema.money.currency,
        price_unit=PRICE_UNITS[schema.options.money.price_unit][0],
        first_time=first_time,
        last_time=last_time,
        columns=[],
        features=features.names,
        not_features=features.left_out,
        format=raw.format,
        encoding=raw.encodings,
    )


def _terms_of(schema: LogSchema, *, slack: float, has_rejected_bids: bool) -> Terms:
    """Return what later steps must know of how the log was written."""
    options = schema.options
    stated_unit = options.money.price_unit
    price_unit = PRICE_UNITS[stated_unit][0]
    spelling = schema.spelling | options.files.spelling
    if stated_unit and stated_unit != price_unit:
        spelling["price_unit"] = stated_unit

    terms = Terms(
        currency=schema.money.currency,
        price_unit=price_unit,
        rates=options.money.rate,
        slack=slack,
        spelling=spelling,
        hides_showing=schema.layout.hides_showing,
        keeps_rejected_bids=has_rejected_bids,
    )
    if options.columns.strategy in STRATEGY_WORDS:
        return replace(terms, strategy=strategy_named(options.columns.strategy))
    return terms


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


def _largest_bids(raw: RawTable, scan: Scan, totals: Totals) -> _LargestBids:
    """Tell the freaks among the log's highest bids from the others."""
    best_by_auction = {large.auction: large for large in reversed(scan.largest)}  # each auction's highest comes last
    largest = sorted(best_by_auction.values(), key=lambda large: -large.bid)
    bids = np.array([large.bid for large in largest])
    total = float(totals.highest)
    is_freak = dominant_bids(bids, total, int(totals.bid_on)) & (bids <= total)

    freaks = [
        FreakBid(_name_auction(raw, large.name), large.bid, large.bid / total) for large in compress(largest, is_freak)
    ]
    highest_sane = float(bids[~is_freak].max()) if is_freak.any() and not is_freak.all() else None
    return _LargestBids(float(bids.max(initial=0)), highest_sane, freaks)


def _name_auction(raw: RawTable, name: str | int) -> str:
    """Name an auction by its id, or else by its row's number among all."""
    return name if isinstance(name, str) else f"at {raw.place(name)}"


def _reading_findings(raw: RawTable, schema: LogSchema, grouping: Grouping, audit: Audit) -> Iterator[Finding]:
    """Yield what reading itself found: rows left out, copied files, reused ids, and times that are no dates."""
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
    if roles.time and audit.last_time and np.datetime64(audit.last_time[:-1]) < _EARLIEST_DATE:
        yield Finding(
            "times-not-dates",
            "The column {column!r} holds small numbers, which were read as seconds. They put the {auctions} in order, "
            "but give dates if the interval is to allow for changes from day to day.",
            {"column": roles.time.name},
        )
