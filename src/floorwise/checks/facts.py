"""What a check is given: a sample of a log's auctions, their rules, and what was learned in reading them."""

from __future__ import annotations

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from typing import NamedTuple

from floorwise.auction.auctions import Auctions
from floorwise.auction.mechanism import Mechanism
from floorwise.checks.agreement import ReplayCheck


class FreakBid(NamedTuple):
    """A bid that dominates a log: its auction's name, its amount, and its share of the sum of all highest bids."""

    auction: str
    amount: float
    share: float


@dataclass(frozen=True, kw_only=True)
class LogFacts:
    """All that the checks in the registry may look at.

    Attributes
    ----------
    auctions : Auctions
        An even sample of the log, in the user's terms, with its bids as ``mechanism.clear`` takes them.
    mechanism : Mechanism
        The stated rules, or those of a plain sale if none were stated.
    replay : ReplayCheck
        How well a replay reproduces the outcomes that the whole log records.
    found_reserve : str or None
        The column that was taken for the reserve in force, though no option names it.
    explained_columns : collection of str
        The columns whose meaning the user has settled, by naming or excluding them.
    may_hide_bids : bool
        Whether the log has reserves, and may lack the bids that they turned away.
    id_columns : sequence of str
        The columns that identify an auction.
    varying_item_columns : mapping
        For each column that is named like an item and varies within auctions, in how many it does.
    void_bids : int
        How many bids were left out for lying under a lower limit.
    freak_bids : sequence of FreakBid
        Those of the whole log, from the highest down.
    """

    auctions: Auctions
    mechanism: Mechanism
    replay: ReplayCheck
    found_reserve: str | None
    explained_columns: Collection[str]
    may_hide_bids: bool
    id_columns: Sequence[str]
    varying_item_columns: Mapping[str, int]
    void_bids: int
    freak_bids: Sequence[FreakBid]
