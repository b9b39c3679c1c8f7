"""What code outside ``auction`` may ask about a kind of auction.

Such code branches on these fields. It does not test a mechanism's class, and it does not infer a kind from a number
such as ``depth`` or ``exponent``, which are there for arithmetic.
"""

from __future__ import annotations

from dataclasses import dataclass


@dataclass(frozen=True, kw_only=True)
class Capabilities:
    """What an auction can do, and what its log can show. The defaults describe a sealed sale with truthful bids.

    Attributes
    ----------
    rivals_affect_revenue : bool
        Whether a bid other than the best can change what the auction earns, by setting a price or by winning a further
        slot. If so, a log that lacks losing bids misstates the revenue.
    shows_winning_bid : bool
        Whether the log shows the most that the winner offered. In an ascending auction it shows only the price at
        which bidding stopped, so a table of results can stand in for the bids.
    pays_own_bid : bool
        Whether winners pay what they bid. They then bid less than their values, and react to a reserve.
    sells_clicks : bool
        Whether several ad slots are on offer, with bids and reserves that are prices for a click.
    reserve_voids_bids : bool
        Whether a bid can be void under a lax reserve, and valid under a stricter one.
    pseudo_dimension : int or None
        The pseudo-dimension of the class of single reserves, if Theorem 1 of Mohri and Muñoz Medina (2014) covers
        these rules.
    """

    rivals_affect_revenue: bool = True
    shows_winning_bid: bool = True
    pays_own_bid: bool = False
    sells_clicks: bool = False
    reserve_voids_bids: bool = False
    pseudo_dimension: int | None = None

    @property
    def bids_are_values(self) -> bool:
        """Whether the logged bids can be taken for the bidders' values."""
        return self.shows_winning_bid and not self.pays_own_bid


@dataclass(frozen=True, kw_only=True)
class SideCapabilities:
    """What depends on whether the user sells or buys.

    Attributes
    ----------
    reserve_is_ceiling : bool
        Whether the lowest bid wins, so that the reserve is the most that will be paid, and not the least.
    keeps_the_item : bool
        Whether a failed auction leaves the user with an item, which may be worth little. If not, it leaves a need to
        buy elsewhere, which costs about as much as the bids or more.
    has_selling_terms : bool
        Whether a commission, a buyer's premium, a listing fee or relisting can apply.
    """

    reserve_is_ceiling: bool
    keeps_the_item: bool
    has_selling_terms: bool
