"""Whether rows that share an id, and lie on different days, are one long auction or several that reuse the id.

Each id's rows are cut into pieces, one for each day. The pieces are one auction if no bidder returns in a later piece,
if only one piece has a winner, or if the id lives briefly. They are several if each piece is over in a moment, if
bidders bid afresh in each, or if some column describes each piece differently.
"""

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
from floorwise.read.columns.readers import label_codes
from floorwise.read.columns.roles import Roles
from floorwise.read.columns.survey import Sample, count_distinct, pair_codes
from floorwise.read.columns.times import TimeFormat
from floorwise.read.options import LogOptions
from floorwise.read.sources.cells import Field

_MOMENT = 600 * 10**6  # microseconds; bids this close belong together even if midnight falls between them
_ENOUGH = 10  # cases, in fewer of which any sign could be chance
_MATERIAL = 0.02  # of the ids must span days before the user is asked
_LIFETIME_QUANTILE = 0.99  # the inferred span covers this share of the lifetimes of ids that span days
_SHORT_LIFE = 0.25  # of the log's period

# The shares at which each sign counts as seen.
_NEARLY_ALL = 0.9
_LEAST_BUSY_PIECES = 0.2  # pieces with several rows, for each id that is cut
_RARE_RETURNS = 0.1  # of the returns that chance would give
_RARE_REPEATS = 0.05  # of the pieces have a bidder who bids twice
_CONSTANT_PIECES = 0.95  # of the pieces have a single label
_DIFFERING_IDS = 0.3  # of the ids that are cut have several labels


class Span(NamedTuple):
    """How far apart one auction's bids can lie, in microseconds, or None if it ends with its day."""

    longest_gap: int | None = None
    findings: tuple[Finding, ...] = ()


def are_apart(timestamps: Ints, longest_gap: int | None) -> Mask:
    """Given times in order, return whether each is of another auction than the one before it."""
    gaps = np.diff(timestamps.astype(np.float64))
    if longest_gap is not None:
        return gaps > longest_gap
    return (gaps > _MOMENT) & (np.diff(timestamps // DAY) != 0)


def infer_span(
    sample: Sample,
    roles: Roles,
    options: LogOptions,
    *,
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
    if not pieces.is_cut.any() or pieces.are_moments():
        return Span()

    is_proven_long = False
    seems_reused = False
    if roles.bidder:
        bidder = pieces.labels(roles.bidder)
        is_proven_long = pieces.no_bidder_returns(bidder)
        seems_reused = pieces.bidders_bid_anew(bidder)
    if winners and pieces.has_one_winner(winners.read(sample.cells)[pieces.rows]):
        is_proven_long = True
    seems_reused = seems_reused or any(pieces.differ_in(pieces.labels(column)) for column in others)

    if is_proven_long or (pieces.are_short_lived and not seems_reused):
        longest_days = np.quantile(pieces.lifetimes, _LIFETIME_QUANTILE) / DAY
        days = 2 ** math.ceil(math.log2(1 + longest_days))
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
    """The sampled ``rows`` in order of id and time, each with a number for its id and one for its ``piece``."""

    sample: Sample
    rows: Ints
    timestamps: Ints
    id_code: Ints
    piece: Ints

    @classmethod
    def of(cls, sample: Sample, timestamps: Ints) -> _Pieces:
        rows = np.lexsort((timestamps, sample.auction))
        rows = rows[timestamps[rows] != NOT_A_TIME]
        is_new_id = np.diff(sample.auction[rows], prepend=-1) != 0
        is_new_piece = is_new_id | np.append(False, are_apart(timestamps[rows], None))[: len(rows)]
        return cls(sample, rows, timestamps[rows], np.cumsum(is_new_id) - 1, np.cumsum(is_new_piece) - 1)

    def labels(self, column: Field) -> Ints:
        return label_codes(self.sample, column)[self.rows]

    @cached_property
    def is_cut(self) -> Mask:
        """Which ids have several pieces."""
        return count_distinct(self.id_code, self.piece) > 1

    @cached_property
    def _has_several(self) -> Mask:
        """Which pieces have several rows, and are of an id that has several pieces."""
        return np.bincount(self.piece, self.is_cut[self.id_code]) > 1

    @cached_property
    def lifetimes(self) -> Floats:
        """For each id that is cut, the time from its first row to its last."""
        return self._lengths(self.id_code)[self.is_cut]

    @property
    def are_short_lived(self) -> bool:
        """Whether ids end soon, as auctions do. One that is reused comes back throughout the log."""
        return bool(np.median(self.lifetimes) < _SHORT_LIFE * np.ptp(self.timestamps))

    def are_moments(self) -> bool:
        """Return whether a fine clock shows each piece's bids to come at once, as those of a whole auction do."""
        lengths = self._lengths(self.piece)[self._has_several]
        has_fine_clock = len(np.unique(self.timestamps % DAY)) > 2
        has_enough_pieces = len(lengths) > _LEAST_BUSY_PIECES * self.is_cut.sum()
        return bool(has_fine_clock and has_enough_pieces and np.mean(lengths < _MOMENT) > _NEARLY_ALL)

    def no_bidder_returns(self, bidder: Ints) -> bool:
        """Return whether bidders come back to an id far less often than they would if it were a new auction."""
        pairs_across_pieces = _count_pairs(self.id_code) - _count_pairs(self.piece)
        shares = np.unique(bidder, return_counts=True)[1] / len(bidder)
        same_bidder_chance = float((shares**2).sum())
        by_chance = pairs_across_pieces * same_bidder_chance
        returns = _count_pairs(pair_codes(self.id_code, bidder)) - _count_pairs(pair_codes(self.piece, bidder))
        return by_chance >= _ENOUGH and returns < _RARE_RETURNS * by_chance

    def bidders_bid_anew(self, bidder: Ints) -> bool:
        """Return whether bidders bid once in each piece, and yet come back to most ids."""
        repeats = np.bincount(self.piece) > count_distinct(self.piece, bidder)
        returns = np.bincount(self.id_code) > count_distinct(self.id_code, bidder)
        is_seen = self._has_several.any() and returns[self.is_cut].mean() > 0.5
        return bool(is_seen and repeats[self._has_several].mean() < _RARE_REPEATS)

    def has_one_winner(self, won: Mask) -> bool:
        """Return whether nearly every id that is cut has its winners in one piece."""
        winning_pieces = count_distinct(self.id_code, np.where(won, self.piece, -1))[self.is_cut] - 1
        has_losers = (np.bincount(self.id_code, ~won) > 0)[self.is_cut]
        return self.is_cut.sum() >= _ENOUGH and np.mean((winning_pieces == 1) & has_losers) > _NEARLY_ALL

    def differ_in(self, labels: Ints) -> bool:
        """Return whether a column describes each piece, and an id's pieces differently.

        The day's name does not count.
        """
        if not self._has_several.any():
            return False
        is_constant = count_distinct(self.piece, labels)[self._has_several] == 1
        day = np.unique(self.timestamps // DAY, return_inverse=True)[1]
        is_more_than_the_day = np.mean(count_distinct(day, labels) > 1) > 0.5
        differs = count_distinct(self.id_code, labels)[self.is_cut] > 1
        return bool(is_constant.mean() > _CONSTANT_PIECES and is_more_than_the_day and differs.mean() > _DIFFERING_IDS)

    def _lengths(self, runs: Ints) -> Floats:
        """Return the time from the first row to the last in each run of equal numbers."""
        firsts = np.flatnonzero(np.diff(runs, prepend=-1))
        return (np.maximum.reduceat(self.timestamps, firsts) - self.timestamps[firsts]).astype(np.float64)


def _count_pairs(groups: Ints) -> int:
    """Return how many pairs of rows are of one group."""
    counts = np.unique(groups, return_counts=True)[1]
    return int((counts * (counts - 1) // 2).sum())
