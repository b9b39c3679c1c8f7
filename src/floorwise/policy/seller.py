"""The seller's terms: its limits, what outcomes are worth to it, and what its prices are measured against.

Users give them as one flat list of options, and a model file stores them so.
"""

from __future__ import annotations

import math
import numbers
from dataclasses import dataclass, field, fields, replace
from typing import Annotated, Any, TypedDict

import numpy as np
from pydantic import PlainSerializer, PlainValidator

from floorwise.auction.payoff import Payoff
from floorwise.auction.sides import SIDES, Side, Winner
from floorwise.core.arrays import Floats
from floorwise.core.columns import Table
from floorwise.core.errors import InputError, suggestion
from floorwise.core.records import require
from floorwise.policy.contracts import Contracts
from floorwise.policy.rules import RuleTable
from floorwise.policy.scale import Scale

_TABLES = ("min_floors", "max_floors")


class SellerOptions(TypedDict, total=False):
    """The terms that ``fit`` and ``backtest`` take."""

    unsold_value: float | None
    unsold_value_column: str | None
    min_sell_rate: float | None
    min_click_share: float | None
    sell_rate_by: str | None
    min_floor: Any
    max_floor: Any
    multiple_of: str | None
    max_floor_column: str | None
    acts_as: str | None
    commission: float | None
    commission_column: str | None
    buyers_premium: float | None
    listing_fee: float | None
    relist: float | None


def _check_amounts(record: object, *names: str) -> None:
    for name in names:
        value = getattr(record, name)
        if value is not None and not (isinstance(value, numbers.Real) and 0 <= float(value) < math.inf):
            raise InputError("bad-option", f"--{name.replace('_', '-')} is {value!r}. It must be a number, at least 0.")


def _check_shares(record: object, *names: str, may_be_whole: bool = True) -> None:
    _check_amounts(record, *names)
    for name in names:
        value = getattr(record, name) or 0
        if value > 1 or (value == 1 and not may_be_whole):
            raise InputError(
                "bad-option", f"--{name.replace('_', '-')} is {value}. Write it as a fraction: 0.8 for 80%."
            )


@dataclass(frozen=True)
class Limits:
    """What floors must keep to.

    Attributes
    ----------
    min_sell_rate : float
        The share of all auctions that must sell, those without a bid included.
    sell_rate_by : str
        The column for each of whose values that must hold.
    min_click_share : float
        In a position auction, the share of the clicks with no reserve that must remain.
    min_floor, max_floor : float
        The range that every floor lies in.
    """

    min_sell_rate: float | None = None
    min_click_share: float | None = None
    min_floor: float | None = None
    max_floor: float | None = None
    sell_rate_by: str | None = None

    def __post_init__(self) -> None:
        _check_amounts(self, "min_floor", "max_floor")
        _check_shares(self, "min_sell_rate", "min_click_share")
        if self.lowest > self.highest:
            raise InputError(
                "limits-conflict",
                f"--min-floor {self.min_floor:g} is above --max-floor {self.max_floor:g}. Change one of them.",
            )

    @property
    def lowest(self) -> float:
        """The lowest floor allowed."""
        return float(self.min_floor or 0.0)

    @property
    def highest(self) -> float:
        """The highest floor allowed."""
        return math.inf if self.max_floor is None else float(self.max_floor)

    def clip(self, floors: Floats) -> Floats:
        """Bring floors into the allowed range."""
        return np.minimum(np.maximum(floors, self.lowest), self.highest)


@dataclass(frozen=True)
class Fallback:
    """What an auction is worth if it fails. To a buyer, that is the cost of buying elsewhere.

    Attributes
    ----------
    unsold_value : float
    unsold_value_column : str
        The column that holds that worth for each item. An empty cell falls back on ``unsold_value``.
    relist : float
        What listing an unsold lot again is worth, as a share of the same listing today.
    next_sale : float
        With ``relist``: what a listing brings before its fee, as a multiple of ``multiple_of``. A fit solves for it.
    """

    unsold_value: float | None = None
    unsold_value_column: str | None = None
    relist: float | None = None
    next_sale: float | None = None

    def __post_init__(self) -> None:
        _check_amounts(self, "unsold_value", "next_sale")
        _check_shares(self, "relist", may_be_whole=False)

    @property
    def is_stated(self) -> bool:
        """Whether the user has said what an unsold item is worth, even if that is nothing."""
        return self.unsold_value is not None or self.unsold_value_column is not None

    def values(self, table: Table) -> Floats:
        """Return each row's stated worth, leaving relisting aside."""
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


@dataclass(frozen=True)
class Fees:
    """The share of each price that the seller gives up, the share that it gets on top, and its fee for each auction.

    ``commission_column`` has the first for each auction. An empty cell falls back on ``commission``. A house that
    ``acts_as`` an agent keeps the commission, and gives up the rest of the price to the consignor.
    """

    commission: float | None = None
    buyers_premium: float | None = None
    listing_fee: float | None = None
    commission_column: str | None = None
    acts_as: str | None = None

    def __post_init__(self) -> None:
        if self.acts_as not in (None, "owner", "agent"):
            raise InputError("bad-option", f"--acts-as is {self.acts_as!r}. Choose owner or agent.")
        _check_amounts(self, "listing_fee")
        _check_shares(self, "buyers_premium")
        _check_shares(self, "commission", may_be_whole=False)

    def __bool__(self) -> bool:
        return bool(self.commission or self.buyers_premium or self.listing_fee or self.commission_column)

    def given_up(self, table: Table) -> Floats | float:
        """Return the share of each auction's price that goes to its publisher or consignor."""
        return 1 - self._commissions(table) if self.acts_as == "agent" else self._commissions(table)

    def _commissions(self, table: Table) -> Floats | float:
        if self.commission_column is None:
            return self.commission or 0.0
        shares = table.numbers(self.commission_column)
        for fault in shares[(shares < 0) | (shares > 1)][:1]:
            raise InputError(
                "bad-feature", f"The column {self.commission_column!r} has {fault:g}. Write a share: 0.8 for 80%."
            )
        if self.commission is None and np.isnan(shares).any():
            raise InputError(
                "bad-feature",
                f"The column {self.commission_column!r} has empty cells. Give their share with --commission.",
            )
        return np.where(np.isnan(shares), self.commission or 0.0, shares)


@dataclass(frozen=True)
class PriceBasis:
    """The column that floors are multiples of, the column that they may not exceed, and which bid wins."""

    multiple_of: str | None = None
    max_floor_column: str | None = None
    winner: Winner | None = None


@dataclass(frozen=True)
class Seller:
    """All the terms of whoever sets the reserves. A policy keeps those that it was fitted under."""

    limits: Limits = Limits()
    fallback: Fallback = Fallback()
    fees: Fees = Fees()
    basis: PriceBasis = PriceBasis()
    contracts: Contracts = field(default_factory=Contracts)

    def __post_init__(self) -> None:
        has_unsold_value = self.fallback.unsold_value or self.fallback.unsold_value_column
        if self.limits.min_click_share and (self.limits.min_sell_rate or has_unsold_value):
            raise InputError(
                "limits-conflict",
                "--min-click-share cannot be combined with --min-sell-rate or an unsold value. Give one.",
            )
        if self.contracts and not (self.scale or Scale()).is_plain:
            raise InputError(
                "bad-option", "Limits for each segment work only on plain floors, not on multiples, caps or ceilings."
            )

    @classmethod
    def of(cls, **options: Any) -> Seller:
        """Sort a flat list of options by purpose. A ``min_floor`` or ``max_floor`` may be a table."""
        for name in ("min_floor", "max_floor"):
            limit = options.pop(name, None)
            options[f"{name}s" if isinstance(limit, RuleTable) else name] = limit
        parts: list[Any] = [
            part(**{term.name: options.pop(term.name, None) for term in fields(part)})
            for part in (Limits, Fallback, Fees, PriceBasis, Contracts)
        ]
        for name in options:
            raise InputError(
                "bad-option", f"{name} is not an option. {suggestion(name, SellerOptions.__annotations__)}"
            )
        return cls(*parts)

    @property
    def options(self) -> dict[str, Any]:
        """The terms that are set, as a flat list."""
        return {name: value for part in vars(self).values() for name, value in vars(part).items() if value is not None}

    def overridden_by(self, other: Seller) -> Seller:
        """Return these terms, with those that ``other`` sets in their place."""
        changes = other.options
        if "unsold_value" in changes:
            changes.setdefault("unsold_value_column", None)
        differing = {name for name, value in changes.items() if value != self.options.get(name)}
        if differing & {"acts_as", "commission", "buyers_premium", "listing_fee", "relist", "multiple_of"}:
            changes.setdefault("next_sale", None)
        for name in ("min_floor", "max_floor"):
            if changes.keys() & {name, f"{name}s"}:
                changes = dict.fromkeys((name, f"{name}s")) | changes
        return Seller.of(**self.options | changes)

    @property
    def side(self) -> Side:
        """Whether these are a seller's terms or a buyer's."""
        return SIDES[self.basis.winner or "highest"]

    @property
    def columns(self) -> list[str]:
        """The columns that the terms name."""
        names = (self.fallback.unsold_value_column, self.basis.multiple_of, self.basis.max_floor_column)
        return list(dict.fromkeys(filter(None, names)))

    @property
    def other_columns(self) -> list[str]:
        """Those that hold no money."""
        return [*filter(None, (self.fees.commission_column, self.limits.sell_rate_by)), *self.contracts.fields]

    def least(self, table: Table) -> Floats:
        """Return the lowest floor that each row may have, even in a test's control. Lots and tenders have no such."""
        return np.maximum(self.contracts.least(table), self.limits.lowest * (self.scale or Scale()).is_plain)

    def allowed(self, prices: Floats, table: Table) -> Floats:
        """Bring prices that no learner chose within the range, the contracts and the cap."""
        prices = self.contracts.clip(self.limits.clip(prices), table)
        cap = self.basis.max_floor_column
        return prices if cap is None else np.fmin(prices, np.maximum(table.numbers(cap), 0.0))

    @property
    def scale(self) -> Scale | None:
        """How a model's numbers become prices, or None if they are prices already and earn just what is paid."""
        column, amount = self.side.bounds(self.fallback.unsold_value_column, self.fallback.unsold_value)
        scale = Scale(
            multiple_of=self.basis.multiple_of or column,
            capped_by=list(filter(None, (self.basis.max_floor_column, column))),
            winner=self.side.winner,
        )
        if scale == Scale() and not self.fees:
            return None
        highest = self.limits.highest if amount is None else min(self.limits.highest, float(amount))
        return scale.model_copy(
            update={"lowest": self.limits.lowest, "highest": highest if highest < math.inf else None}
        )

    @property
    def for_learner(self) -> Seller:
        """The terms that are left for a learner, once any ``scale`` and the payoff are part of its curves.

        A share of the clicks is a sell rate there, because clicks are what those curves count as sold.
        """
        sell_rate = self.limits.min_click_share or self.limits.min_sell_rate
        if self.scale:
            return Seller(Limits(min_sell_rate=sell_rate))
        return replace(self, limits=replace(self.limits, min_sell_rate=sell_rate, min_click_share=None))

    def payoff(self, table: Table) -> Payoff:
        """Return what the outcomes of these auctions are worth, once they are sales."""
        fallback = self.fallback
        unsold = self.side.kept(fallback.values(table))
        fee = self.fees.listing_fee or 0.0
        if fallback.relist and fallback.next_sale and self.basis.multiple_of:
            relisted = fallback.next_sale * table.numbers(self.basis.multiple_of) - fee
            unsold = np.fmax(unsold, fallback.relist * relisted)
        return Payoff(unsold, 1 - self.fees.given_up(table) + (self.fees.buyers_premium or 0.0), fee)


def _from_file(value: Any) -> Seller:
    if isinstance(value, Seller):
        return value
    require(isinstance(value, dict) and all(map(_is_stored_term, value.items())), "must list the seller's terms")
    return Seller.of(**value | {name: RuleTable.model_validate(value[name]) for name in _TABLES if name in value})


def _to_file(seller: Seller) -> dict[str, Any]:
    return {name: value.model_dump(mode="json") if name in _TABLES else value for name, value in seller.options.items()}


def _is_stored_term(term: tuple[str, Any]) -> bool:
    """Numbers are checked by the records that hold them."""
    name, value = term
    if name == "winner":
        return value in (None, *SIDES)
    if name in ("min_floor", "max_floor"):  # a model file never names another file
        return not isinstance(value, str)
    return isinstance(value, str | None) or not name.endswith(("column", "_of", "_by"))


#: A seller in a stored record.
StoredSeller = Annotated[Seller, PlainValidator(_from_file), PlainSerializer(_to_file)]
