"""What the seller controls."""

from __future__ import annotations

import math
import numbers
from dataclasses import asdict, dataclass

import numpy as np

from floorwise.auction.payoff import Payoff
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import InputError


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
    """

    unsold_value: float | None = None
    unsold_value_column: str | None = None
    min_sell_rate: float | None = None
    min_floor: float | None = None
    max_floor: float | None = None

    def __post_init__(self) -> None:
        for name in ("unsold_value", "min_sell_rate", "min_floor", "max_floor"):
            value = getattr(self, name)
            if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
                option = name.replace("_", "-")
                raise InputError("bad-option", f"--{option} is {value!r}. It must be a number, at least 0.")
        if (self.min_sell_rate or 0) > 1:
            raise InputError(
                "bad-option", f"--min-sell-rate is {self.min_sell_rate}. Write it as a fraction: 0.8 for 80%."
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

    def overridden_by(self, other: Limits) -> Limits:
        """Return these limits, with those that ``other`` sets in their place."""
        changes = {name: value for name, value in asdict(other).items() if value is not None}
        if other.unsold_value is not None:
            changes.setdefault("unsold_value_column", None)
        return Limits(**asdict(self) | changes)

    def clip(self, floors: Floats) -> Floats:
        """Bring floors into the allowed range."""
        return np.minimum(np.maximum(floors, self.lowest), self.highest)

    def payoff(self, table: Table) -> Payoff:
        """Return what outcomes are worth to the seller in these auctions."""
        return Payoff(self.unsold(table))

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
