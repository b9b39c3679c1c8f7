"""What is known of how a log's bidders set their bids. A *campaign* is one named bidder."""

from __future__ import annotations

from dataclasses import dataclass, replace
from itertools import compress

import numpy as np

from floorwise.auction.bids import Bids
from floorwise.auction.strategies import Strategy
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Categories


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
        The strategy to fear of each whose own is unknown, or is belied by what it did. Otherwise it is ``FIXED``.
    signs : str
        In words, the signs that those of unknown strategy are automatic. It is empty if there are none.
    headroom_if_sampled : array or None
        If no budget is nearly spent, the log may be a sample. This is the headroom if it is the smallest sample
        that the budgets allow: all spending is scaled up until the tightest budget is spent.
    """

    names: list[str]
    strategy: Ints
    headroom: Floats
    suspected: Ints
    signs: str = ""
    headroom_if_sampled: Floats | None = None

    @property
    def are_known_to_react(self) -> bool:
        """Whether any has a stated strategy or budget that a floor could set off."""
        return bool((self.strategy > Strategy.FIXED).any() or np.isfinite(self.headroom).any())

    @property
    def may_react(self) -> bool:
        """Whether any seems to react in a way that is not stated."""
        return bool((self.suspected > Strategy.FIXED).any())

    @property
    def belied(self) -> list[str]:
        """The names of those that do not behave as their stated strategy says."""
        is_belied = (self.suspected > Strategy.FIXED) & (self.strategy != Strategy.UNKNOWN)
        return list(compress(self.names, is_belied))

    def at_worst(self) -> Campaigns:
        """Return them with each doubtful strategy as it is feared to be."""
        is_doubtful = (self.strategy == Strategy.UNKNOWN) | (self.suspected > Strategy.FIXED)
        strategy = np.where(is_doubtful, self.suspected, self.strategy)
        is_spent = is_doubtful & (strategy == Strategy.BUDGET)
        return replace(self, strategy=strategy, headroom=np.where(is_spent, 1.0, self.headroom))

    def if_sampled(self) -> Campaigns:
        """Return them as they are if the log is such a sample."""
        assert self.headroom_if_sampled is not None
        is_spent = (self.headroom_if_sampled == 1) & (self.strategy != Strategy.THROTTLE)
        strategy = np.where(is_spent, int(Strategy.BUDGET), self.strategy)
        return replace(self, strategy=strategy, headroom=self.headroom_if_sampled)

    def of_bids(self, bids: Bids) -> Ints:
        """Return each bid's campaign."""
        return places_among(self.names, bids)


def places_among(names: list[str], bids: Bids) -> Ints:
    """Return the place of each bid's bidder among the names, or the place after the last."""
    if bids.bidder is None:
        return np.full(len(bids.amount), len(names))
    return places_in(names, bids.bidder)


def places_in(names: list[str], labels: Categories) -> Ints:
    """Return the place of each label among the names. Any other, or a missing one, gets the place after the last."""
    other = len(names)
    place_of_name = {name: place for place, name in enumerate(names)}
    place_of_code = [place_of_name.get(level, other) for level in labels.levels]
    place_of_code.append(other)  # a missing label has the code -1
    return np.array(place_of_code)[labels.codes]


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
