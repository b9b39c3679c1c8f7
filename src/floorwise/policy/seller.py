"""What the seller controls."""

from __future__ import annotations

import math
import numbers
from dataclasses import asdict, dataclass, replace

import numpy as np

from floorwise.auction.payoff import Payoff
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.policy.scale import Scale


@dataclass(frozen=True)
class Limits:
    """The seller's terms. A policy keeps those that it was fitted under.

    Attributes
    ----------
    unsold_value : float
        What an item is worth to the seller if it does not sell.
    unsold_value_column : str
        The column that holds that worth for each item. An empty cell falls back on ``unsold_value``.
    min_sell_rate : float
        The share of all auctions that must sell, those without a bid included.
    min_floor, max_floor : float
        The range that every floor lies in.
    min_click_share : float
        In a position auction, the share of the clicks with no reserve that must remain.
    multiple_of, max_floor_column : str
        The column, such as an estimate, that floors are multiples of; and the column that they may not exceed.
    commission, buyers_premium : float
        The share of the price that the seller gives up, and the share that it gets on top.
    listing_fee : float
        What the seller pays for each auction, sold or not.
    relist : float
        What listing an unsold lot again is worth, as a share of the same listing today.
    next_sale : float
        With ``relist``: what a listing brings before its fee, as a multiple of ``multiple_of``. A fit solves for it.
    lowest_wins : bool
        Whether the floors are a buyer's ceilings. The unsold value is then the cost of buying elsewhere.
    """

    unsold_value: float | None = None
    unsold_value_column: str | None = None
    min_sell_rate: float | None = None
    min_floor: float | None = None
    max_floor: float | None = None
    min_click_share: float | None = None
    multiple_of: str | None = None
    max_floor_column: str | None = None
    commission: float | None = None
    buyers_premium: float | None = None
    listing_fee: float | None = None
    relist: float | None = None
    next_sale: float | None = None
    lowest_wins: bool | None = None

    def __post_init__(self) -> None:
        shares = ("min_sell_rate", "min_click_share", "commission", "buyers_premium", "relist")
        for name in ("unsold_value", "min_floor", "max_floor", "listing_fee", *shares):
            value, option = getattr(self, name), f"--{name.replace('_', '-')}"
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
                raise InputError("bad-option", f"{option} is {value!r}. It must be a number, at least 0.")
            if name in shares and (float(value or 0) > 1 or (value == 1 and name in ("commission", "relist"))):
                raise InputError("bad-option", f"{option} is {value}. Write it as a fraction: 0.8 for 80%.")
        if self.min_click_share and (self.min_sell_rate or self.unsold_value or self.unsold_value_column):
            raise InputError(
                "limits-conflict",
                "--min-click-share cannot be combined with --min-sell-rate or an unsold value. Give one.",
            )
        if self.lowest > self.highest:
            raise InputError(
                "limits-conflict",
                f"--min-floor {self.min_floor:g} is above --max-floor {self.max_floor:g}. Change one of them.",
            )

    @property
    def lowest(self) -> float:
        """The lowest floor allowed."""
        return self.min_floor or 0.0

    @property
    def highest(self) -> float:
        """The highest floor allowed."""
        return math.inf if self.max_floor is None else self.max_floor

    @property
    def columns(self) -> list[str]:
        """The columns that the limits name."""
        return [*dict.fromkeys(filter(None, (self.unsold_value_column, self.multiple_of, self.max_floor_column)))]

    @property
    def scale(self) -> Scale | None:
        """How a model's numbers become prices, or None if they are prices already and earn just what is paid."""
        terms = (self.multiple_of, self.max_floor_column, self.commission, self.buyers_premium, self.listing_fee)
        if not (self.lowest_wins or any(terms)):
            return None
        caps, highest = [self.max_floor_column], self.max_floor
        if self.lowest_wins and self.unsold_value_column:
            caps.append(self.unsold_value_column)
        elif self.lowest_wins and self.unsold_value is not None:
            highest = min(self.highest, self.unsold_value)
        return Scale(
            multiple_of=self.multiple_of or (self.unsold_value_column if self.lowest_wins else None),
            capped_by=[*filter(None, caps)],
            lowest=self.lowest,
            highest=highest,
            is_ceiling=bool(self.lowest_wins),
        )

    @property
    def for_learner(self) -> Limits:
        """The limits that are left for a learner, once any ``scale`` and the payoff are part of its curves."""
        left = self if self.scale is None else Limits(min_sell_rate=self.min_sell_rate)
        return replace(left, min_sell_rate=self.min_click_share, min_click_share=None) if self.min_click_share else left

    def overridden_by(self, other: Limits) -> Limits:
        """Return these limits, with those that ``other`` sets in their place."""
        changes = {name: value for name, value in asdict(other).items() if value is not None}
        if other.unsold_value is not None:
            changes.setdefault("unsold_value_column", None)
        if changes.keys() & {"commission", "buyers_premium", "listing_fee", "relist", "multiple_of"}:
            changes.setdefault("next_sale", None)
        return Limits(**asdict(self) | changes)

    def clip(self, floors: Floats) -> Floats:
        """Bring floors into the allowed range."""
        return np.minimum(np.maximum(floors, self.lowest), self.highest)

    def payoff(self, table: Table) -> Payoff:
        """Return what outcomes are worth in these auctions. A tender's bids are savings, so a failed one is worth 0."""
        if self.lowest_wins:
            return Payoff(np.zeros(len(table)))
        unsold, fee = self.unsold(table), self.listing_fee or 0.0
        if self.relist and self.next_sale and self.multiple_of:
            unsold = np.fmax(unsold, self.relist * (self.next_sale * table.numbers(self.multiple_of) - fee))
        return Payoff(unsold, 1 - (self.commission or 0.0) + (self.buyers_premium or 0.0), fee)

    def unsold(self, table: Table) -> Floats:
        """Return each row's worth if unsold."""
        default = float(self.unsold_value or 0.0)
        if self.unsold_value_column is None:
            return np.full(len(table), default)
        values = table.numbers(self.unsold_value_column)
        if (values < 0).any():
            raise InputError(
                "bad-feature",
                f"The column {self.unsold_value_column!r} has {np.nanmin(values):g}. An unsold item's worth "
                "cannot be negative: write 0.",
            )
        return np.where(np.isnan(values), default, values)
