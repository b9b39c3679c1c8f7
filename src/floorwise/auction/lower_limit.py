"""A lower limit under which a tender's bids are void, where it is a share of the ceiling and so moves with it."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.capabilities import Capabilities
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Sales
from floorwise.core.arrays import Floats, Mask

#: Keys of ``Bids.numbers``. In a tender: the highest ceiling under which the bid is valid. In the sale that the tender
#: amounts to: the lowest reserve under which it is.
VALID_UP_TO = "valid_up_to"
VALID_FROM = "valid_from"
_ROUNDING = 0.01  # the share by which a limit may be off its usual part of the ceiling
_NEARLY_ALL = 0.9  # of the limits must be that near
_FEWEST = 30  # tenders with both a limit and a ceiling


def follows_ceiling(limits: Floats, ceilings: Floats) -> bool:
    """Return whether nearly all limits are the same share of their ceiling."""
    is_known = (limits > 0) & (ceilings > 0)
    shares = limits[is_known] / ceilings[is_known]
    if len(shares) < _FEWEST:
        return False
    is_usual = np.abs(shares / np.median(shares) - 1) < _ROUNDING
    return bool(is_usual.mean() >= _NEARLY_ALL)


def among_all_bids(is_valid: Mask, bids: Bids, sales: Sales) -> Sales:
    """Return what the valid bids came to as sales among all the bids."""
    return replace(sales, bids=bids, winners=np.flatnonzero(is_valid)[sales.winners])


@dataclass(frozen=True)
class MovingLimit(Mechanism):
    """A sale in which a bid counts only from some reserve up. Among those that count, ``pricing_rules`` apply."""

    pricing_rules: Mechanism

    @property
    def name(self) -> str:  # type: ignore[override]
        return self.pricing_rules.name

    @property
    def depth(self) -> int:
        return self.pricing_rules.depth

    @property
    def capabilities(self) -> Capabilities:
        return replace(self.pricing_rules.capabilities, reserve_voids_bids=True, pseudo_dimension=None)

    def clear(self, bids: Bids, reserves: Floats) -> Sales:
        is_valid = ~(reserves[bids.auction] < bids.numbers[VALID_FROM])  # NaN stands for no limit
        return among_all_bids(is_valid, bids, self.pricing_rules.clear(bids.where(is_valid), reserves))

    def kinks(self, bids: Bids) -> list[Floats]:
        valid_from = np.fmax(bids.numbers[VALID_FROM], 0)
        kinks = []
        for rank in range(int(bids.counts.max(initial=1))):  # any bid may win, once the better ones are void
            kinks += [bids.at_rank(rank, bids.amount), bids.at_rank(rank, valid_from)]
        return kinks
