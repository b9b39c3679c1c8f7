"""The scenario in which bidders who pay their own bid adjust fully to a floor.

With independent private values, a floor then earns what it would if bidders bid those values and paid the next one's
(Myerson, 1981).
"""

from __future__ import annotations

from dataclasses import dataclass
from typing import ClassVar

from floorwise.auction.sanity_checks import BIDDERS_IGNORE_FLOORS
from floorwise.bidders.inferred import IF_MODEL_HOLDS, Inference, InferredValues
from floorwise.bidders.scenario import Role
from floorwise.bidders.slot_values import SlotRanking, SlotValues
from floorwise.bidders.values import Context, Recovery, context_of
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding
from floorwise.pose.problem import as_logged_for_prices


@dataclass(frozen=True)
class BiddersAdjust(InferredValues):
    """For one item.

    Attributes
    ----------
    sees_rivals : bool
        Whether bidders know how many rivals they have, which changes how far they shade.
    can_prove : bool
        Whether a gain both here and in the replay is enough to adopt floors.
    """

    name: ClassVar[str] = "bidders-adjust"
    phrase: ClassVar[str] = "if bidders fully adjust"

    sees_rivals: bool = False
    can_prove: bool = True

    @property
    def role(self) -> Role:
        return Role.SHOWN if self.problem.finding(BIDDERS_IGNORE_FLOORS) else Role.GUIDES

    def infer(self) -> Inference:
        bids = self.problem.auctions.bids.distinct
        if self.sees_rivals and not bids.complete:
            raise InputError(
                "bad-option",
                f"--rivals known needs each auction's number of bidders, and {self.problem.name} has only the top two "
                "bids. Export one row per bid, or leave the option out.",
            )
        return Recovery(as_logged_for_prices(self.problem), bids, self._context(), self.sees_rivals)

    def _context(self) -> Context:
        whole, rows = self.excerpt
        return context_of(as_logged_for_prices(whole), whole.auctions.bids.distinct, self.sees_rivals).take(rows)

    @property
    def if_gain_is_only_here(self) -> Finding:
        template = "These {floors} pay only if bidders adjust to them. Only a live test can tell."
        return Finding("gain-if-bidders-adjust", template, allows="experiment")

    @property
    def if_gain_is_everywhere(self) -> Finding | None:
        return None if self.can_prove else IF_MODEL_HOLDS


@dataclass(frozen=True, kw_only=True)
class AdvertisersAdjust(BiddersAdjust):
    """For several slots, which are ranked by the rules ``ranking``."""

    ranking: SlotRanking

    def infer(self) -> Inference:
        bids = self.problem.auctions.bids.distinct
        return SlotValues(as_logged_for_prices(self.problem), bids, self._context().level, self.ranking)
