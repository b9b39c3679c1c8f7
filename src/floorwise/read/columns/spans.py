"""Whether rows that share an id, and lie on different days, are one long auction or several that reuse the id."""

from __future__ import annotations

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY, NOT_A_TIME, seconds
from floorwise.core.findings import Finding
from floorwise.read.columns.outcomes import WinnerColumn
from floorwise.read.columns.readers import as_labels
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.survey import Sample
from floorwise.read.columns.times import TimeFormat
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Field, as_text

_MOMENT = 600 * 10**6  # bids this close belong together even if midnight falls between them
_ENOUGH = 10  # cases, in fewer of which any sign could be chance
_MATERIAL = 0.02  # of the ids


class Span(NamedTuple):
    """How far apart one auction's bids can lie, in microseconds, or None if it ends with its day."""

    longest_gap: int | None = None
    findings: tuple[Finding, ...] = ()


def are_apart(timestamps: Ints, longest_gap: int | None) -> Mask:
    """Given times in order, return whether each is of another auction than the one before it."""
    gaps = np.diff(timestamps.astype(np.float64))
    return (gaps > _MOMENT) & (np.diff(timestamps // DAY) != 0) if longest_gap is None else gaps > longest_gap


def span_of(
    sample: Sample,
    roles: Roles,
    options: LogOptions,
    times: TimeFormat | None,
    winners: WinnerColumn | None,
    others: list[Field],
) -> Span:
    """Return the span that the user states, or else the one that the log shows. ``others`` have no role."""
    if stated := options.columns.auction_span:
        return Span(round(seconds(stated, "--auction-span") * 1e6))
    if not (roles.bid and roles.time and times):
        return Span()
    pieces = _Pieces.of(sample, times.read(sample[roles.time]))
    if not pieces.is_cut.any():
        return Span()
    bidder = pieces.labels(roles.bidder) if roles.bidder else None
    won = winners.read(sample.cells)[pieces.rows] if winners else None
    if pieces.are_moments():
        return Span()
    is_proven = (bidder is not None and pieces.no_bidder_returns(bidder)) or (
        won is not None and pieces.has_one_winner(won)
    )
    seems_reused = (bidder is not None and pieces.bidders_bid_anew(bidder)) or any(
        pieces.differ_in(pieces.labels(column)) for column in others
    )
    if is_proven or (pieces.are_short_lived and not seems_reused):
        days = 2 ** math.ceil(math.log2(1 + np.quantile(pieces.lifetimes, 0.99) / DAY))
        template = (
            "Bids with one id come on several days, and were read as one {auction} unless over {days} days apart. If "
            "ids are reused sooner, pass --auction-span."
        )
        return Span(days * DAY, (Finding("long-auctions", template, {"days": days}, is_remark=True),))
    if (seems_reused and not pieces.are_short_lived) or pieces.is_cut.mean() < _MATERIAL:
        return Span()
    template = (
        "{share:.0%} of the ids have bids on several days, and the log does not show whether those are one {auction} "
        "or several. Say how far apart one {auction}'s bids can lie, such as --auction-span 7d or --auction-span 1h."
    )
    return Span(None, (Finding("ids-unclear", template, {"share": pieces.is_cut.mean()}, allows="keep"),))


@dataclass(frozen=True)
class _Pieces:
    """The surveyed ``rows`` by id and time, each with its ``owner`` id, and its ``piece`` if ids were cut by day."""

    sample: Sample
    rows: Ints
    timestamps: Ints
    owner: Ints
    piece: Ints

    @classmethod
    def of(cls, sample: Sample, timestamps: Ints) -> _Pieces:
        rows = np.lexsort((timestamps, sample.auction))
        rows = rows[timestamps[rows] != NOT_A_TIME]
        is_new_id = np.diff(sample.auction[rows], prepend=-1) != 0
        is_new_piece = is_new_id | np.append(False, are_apart(timestamps[rows], None))[: len(rows)]
        return cls(sample, rows, timestamps[rows], np.cumsum(is_new_id) - 1, np.cumsum(is_new_piece) - 1)

    def labels(self, column: Field) -> Ints:
        return as_labels([as_text(self.sample[column])]).codes[self.rows].astype(np.int64)

    @cached_property
    def is_cut(self) -> Mask:
        """Which ids have several pieces."""
        return _distinct(self.owner, self.piece) > 1

    @cached_property
    def _has_several(self) -> Mask:
        """Which pieces have several rows, and are of an id that has several pieces."""
        return np.bincount(self.piece, self.is_cut[self.owner]) > 1

    @cached_property
    def lifetimes(self) -> Floats:
        """For each id that is cut, the time from its first row to its last."""
        return self._lengths(self.owner)[self.is_cut]

    @property
    def are_short_lived(self) -> bool:
        """An id that is reused comes back throughout the log, while an auction ends."""
        return bool(np.median(self.lifetimes) < np.ptp(self.timestamps) / 4)

    def are_moments(self) -> bool:
        """Return whether a fine clock shows each piece's bids to come at once, as those of a whole auction do."""
        lengths = self._lengths(self.piece)[self._has_several]
        has_fine_clock = len(np.unique(self.timestamps % DAY)) > 2
        return bool(has_fine_clock and len(lengths) > 0.2 * self.is_cut.sum() and np.mean(lengths < _MOMENT) > 0.9)

    def no_bidder_returns(self, bidder: Ints) -> bool:
        """Return whether bidders come back to an id far less often than they would if it were a new auction."""
        pairs = _pairs(self.owner) - _pairs(self.piece)
        by_chance = pairs * float(((np.unique(bidder, return_counts=True)[1] / len(bidder)) ** 2).sum())
        returns = _pairs(_crossed(self.owner, bidder)) - _pairs(_crossed(self.piece, bidder))
        return by_chance >= _ENOUGH and returns < 0.1 * by_chance

    def bidders_bid_anew(self, bidder: Ints) -> bool:
        """Return whether bidders bid once in each piece, and yet come back to most ids."""
        repeats = np.bincount(self.piece) > _distinct(self.piece, bidder)
        returns = np.bincount(self.owner) > _distinct(self.owner, bidder)
        is_seen = self._has_several.any() and returns[self.is_cut].mean() > 0.5
        return bool(is_seen and repeats[self._has_several].mean() < 0.05)

    def has_one_winner(self, won: Mask) -> bool:
        """Return whether nearly every id that is cut has its winners in one piece."""
        winning_pieces = _distinct(self.owner, np.where(won, self.piece, -1))[self.is_cut] - 1
        has_losers = (np.bincount(self.owner, ~won) > 0)[self.is_cut]
        return self.is_cut.sum() >= _ENOUGH and np.mean((winning_pieces == 1) & has_losers) > 0.9

    def differ_in(self, labels: Ints) -> bool:
        """Return whether a column describes each piece, and an id's pieces differently.

        The day's name does not count.
        """
        describes = self._has_several.any() and np.mean(_distinct(self.piece, labels)[self._has_several] == 1) > 0.95
        day = np.unique(self.timestamps // DAY, return_inverse=True)[1]
        is_more_than_the_day = np.mean(_distinct(day, labels) > 1) > 0.5
        return bool(
            describes and is_more_than_the_day and np.mean(_distinct(self.owner, labels)[self.is_cut] > 1) > 0.3
        )

    def _lengths(self, runs: Ints) -> Floats:
        firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        return (np.maximum.reduceat(self.timestamps, firsts) - self.timestamps[firsts]).astype(np.float64)


def _crossed(groups: Ints, labels: Ints) -> Ints:
    return groups * (int(labels.max(initial=0)) + 2) + labels + 1


def _distinct(groups: Ints, labels: Ints) -> Ints:
    """Return how many labels each group has. Groups are numbered from 0."""
    return np.bincount(groups[np.unique(_crossed(groups, labels), return_index=True)[1]])


def _pairs(groups: Ints) -> int:
    """Return how many pairs of rows are of one group."""
    counts = np.unique(groups, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())
