"""What is known of how a log's bidders set their bids. A *campaign* is one named bidder."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.strategies import Strategy
from floorwise.core.arrays import Floats, Ints


@dataclass(frozen=True)
class Campaigns:
    """An entry for each of the ``names``, and a last one for all other bids, which stay as they are.

    Attributes
    ----------
    strategy : array
        Each one's ``Strategy``, as stated.
    headroom : array
        Its budget over what it spends: 1 if the budget is spent, and infinite if there is none.
    suspected : array
        For those whose strategy is unknown, the one to fear. It is ``FIXED`` if the log has no sign of any other.
    signs : str
        Those signs, in words.
    """

    names: list[str]
    strategy: Ints
    headroom: Floats
    suspected: Ints
    signs: str = ""

    @property
    def are_known_to_react(self) -> bool:
        """Whether any has a stated strategy or budget that a floor could set off."""
        return bool((self.strategy > Strategy.FIXED).any() or np.isfinite(self.headroom).any())

    @property
    def may_react(self) -> bool:
        """Whether any other seems to be automatic."""
        return bool((self.suspected[self.strategy == Strategy.UNKNOWN] > Strategy.FIXED).any())

    def at_worst(self) -> Campaigns:
        """Return them with each unknown strategy as it is feared to be."""
        strategy = np.where(self.strategy == Strategy.UNKNOWN, self.suspected, self.strategy)
        is_spent = (self.strategy == Strategy.UNKNOWN) & (strategy == Strategy.BUDGET)
        return replace(self, strategy=strategy, headroom=np.where(is_spent, 1.0, self.headroom))

    def of_bids(self, bids: Bids) -> Ints:
        """Return each bid's campaign."""
        return places_among(self.names, bids)


def places_among(names: list[str], bids: Bids) -> Ints:
    """Return the place of each bid's bidder among the names, or the place after the last."""
    if bids.bidder is None:
        return np.full(len(bids.amount), len(names))
    place = {name: at for at, name in enumerate(names)}
    return np.array([*(place.get(level, len(names)) for level in bids.bidder.levels), len(names)])[bids.bidder.codes]


@dataclass(frozen=True)
class CampaignChange:
    """What new floors do to a campaign once it has settled. ``spend`` and ``wins`` are means for an auction."""

    name: str
    strategy: str
    bid_change: float
    spend: float
    baseline_spend: float
    wins: float
    baseline_wins: float
    at_budget: bool
