"""The seller's terms: its limits, what outcomes are worth to it, and what its prices are measured against.

Users give them as one flat list of options. ``Seller.of`` sorts that list into five parts, by the names of their
fields: ``Limits``, ``Fallback``, ``Fees``, ``PriceBasis`` and ``Contracts``.

To add a limit
--------------
1. **Declare** it as a field, with the default None, of the part that it belongs to, and under the same name in
   ``SellerOptions``. Its flag goes in ``cli/options.py`` and, if the nightly job is to take it, its key in
   ``nightly/settings.py``. If it names a column, list that in ``Seller.columns`` or ``Seller.other_columns``. A fit on
   a report refuses it until it is in ``_SELLER_OPTIONS`` in ``totals/choice.py``. The estimators need no argument for
   it, since ``fit`` hands them the seller's terms.
2. **Check** it in that part's ``__post_init__``, and against other parts in ``Seller.__post_init__``. These run on
   options and on model files alike, and on partial terms that are merged later. So a check that one option needs
   another goes in ``replay/terms_checks.py``, which sees the merged terms.
3. **Storing** takes no work: a model file holds ``Seller.options``. A name that ends in ``column``, ``_of`` or ``_by``
   is checked to be text.
4. **Apply** it where limits of its kind are applied:

   - One bound for all floors: ``Limits.lowest`` and ``Limits.highest``, which ``Limits.clip`` applies. They see only
     their own part. Work out a bound that depends on another part in ``pose``, in ``replay/problem.py``, which has
     the merged terms, and put it into ``Limits`` there.
   - A cap for each row, from a column: ``Seller.scale``, which ``Scale.prices`` applies and the exports copy. Also
     ``Seller.allowed``, for prices that no model gave, and ``policy._on_basis``, for tables that were not fitted.
   - A bound for each segment: ``Contracts.clip`` for rows, and ``Contracts.bind`` for tables.
   - A bound on outcomes, such as a sell rate: no row can enforce it, so the learners meet it. Hand it to them in
     ``Seller.for_learner``.

``Limits.min_floor`` is not always the number that the user gave. A file of minimums goes to ``Contracts`` instead, and
the nightly job raises the minimum to the unsold value, in ``nightly/limits.py``.

Where limits disagree, a cap from a column outranks the range, and a contract's minimum outranks every maximum.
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
from floorwise.core.callers import can_pass, flag_of
from floorwise.core.columns import Table
from floorwise.core.errors import InputError, suggestion
from floorwise.core.records import require
from floorwise.policy.contracts import Contracts
from floorwise.policy.rules import RuleTable
from floorwise.policy.scale import Scale

#: The options that take a number or a table, and the field of ``Contracts`` that holds the table.
_TABLE_FIELD_OF = {"min_floor": "min_floors", "max_floor": "max_floors"}
#: ``Fallback.next_sale`` is solved for under these terms, so it is stale once one of them changes.
_NEXT_SALE_DEPENDS_ON = {"acts_as", "commission", "buyers_premium", "listing_fee", "relist", "multiple_of"}
#: How the names of the terms that name a column end.
_COLUMN_SUFFIXES = ("column", "_of", "_by")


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


def _check_amounts(part: object, *names: str) -> None:
    """Refuse any of these fields that is set to something other than a finite number of at least 0."""
    for name in names:
        value = getattr(part, name)
        is_amount = isinstance(value, numbers.Real) and 0 <= float(value) < math.inf
        if value is not None and not is_amount:
            raise InputError("bad-option", f"{flag_of(name)} is {value!r}. It must be a number, at least 0.")


def _check_shares(part: object, *names: str, may_be_whole: bool = True) -> None:
    """Refuse any of these fields that is set to something other than a fraction."""
    _check_amounts(part, *names)
    for name in names:
        value = getattr(part, name) or 0
        if value > 1 or (value == 1 and not may_be_whole):
            raise InputError("bad-option", f"{flag_of(name)} is {value}. Write it as a fraction: 0.8 for 80%.")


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
        commissions = self._commissions(table)
        return 1 - commissions if self.acts_as == "agent" else commissions

    def _commissions(self, table: Table) -> Floats | float:
        if self.commission_column is None:
            return self.commission or 0.0
        shares = table.numbers(self.commission_column)
        invalid = shares[(shares < 0) | (shares > 1)]
        if len(invalid):
            raise InputError(
                "bad-feature", f"The column {self.commission_column!r} has {invalid[0]:g}. Write a share: 0.8 for 80%."
            )
        if self.commission is None and np.isnan(shares).any():
            remedy = "Give their share with --commission." if can_pass("--commission") else "Fill them in."
            raise InputError("bad-feature", f"The column {self.commission_column!r} has empty cells. {remedy}")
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
        if self.contracts and not self.has_plain_floors:
            raise InputError(
                "bad-option", "Limits for each segment work only on plain floors, not on multiples, caps or ceilings."
            )

    @classmethod
    def of(cls, **options: Any) -> Seller:
        """Sort a flat list of options into the parts. A ``min_floor`` or ``max_floor`` may be a table."""
        for name, table_field in _TABLE_FIELD_OF.items():
            if isinstance(options.get(name), RuleTable):
                options[table_field] = options.pop(name)

        def take_options(part: type) -> dict[str, Any]:
            return {term.name: options.pop(term.name, None) for term in fields(part)}

        limits = Limits(**take_options(Limits))
        fallback = Fallback(**take_options(Fallback))
        fees = Fees(**take_options(Fees))
        basis = PriceBasis(**take_options(PriceBasis))
        contracts = Contracts(**take_options(Contracts))

        if options:
            unknown = next(iter(options))
            hint = suggestion(unknown, SellerOptions.__annotations__)
            raise InputError("bad-option", f"{unknown} is not an option. {hint}")
        return cls(limits, fallback, fees, basis, contracts)

    @property
    def options(self) -> dict[str, Any]:
        """The terms that are set, as a flat list."""
        return {name: value for part in vars(self).values() for name, value in vars(part).items() if value is not None}

    def overridden_by(self, other: Seller) -> Seller:
        """Return these terms, with those that ``other`` sets in their place."""
        own = self.options
        changes = other.options

        # A new unsold value would count for little if the old column still outranked it.
        if "unsold_value" in changes:
            changes.setdefault("unsold_value_column", None)

        differing = {name for name, value in changes.items() if value != own.get(name)}
        if differing & _NEXT_SALE_DEPENDS_ON:
            changes.setdefault("next_sale", None)

        # A number and a table are two forms of one option, so either replaces both.
        for name, table_field in _TABLE_FIELD_OF.items():
            if name in changes or table_field in changes:
                changes.setdefault(name, None)
                changes.setdefault(table_field, None)
        return Seller.of(**own | changes)

    @property
    def side(self) -> Side:
        """Whether these are a seller's terms or a buyer's."""
        return SIDES[self.basis.winner or "highest"]

    @property
    def columns(self) -> list[str]:
        """The columns of money that the terms name."""
        names = (self.fallback.unsold_value_column, self.basis.multiple_of, self.basis.max_floor_column)
        return list(dict.fromkeys(filter(None, names)))

    @property
    def other_columns(self) -> list[str]:
        """The columns that the terms name and that hold no money."""
        return [*filter(None, (self.fees.commission_column, self.limits.sell_rate_by)), *self.contracts.fields]

    @property
    def has_plain_floors(self) -> bool:
        """Whether floors are a seller's prices that follow no column: not multiples, capped prices or ceilings."""
        scale = self.scale
        return scale is None or scale.is_plain

    def least(self, table: Table) -> Floats:
        """Return the lowest floor that each row may have, even in a test's control.

        ``min_floor`` counts here only for plain floors. Lots and tenders may go with no reserve.
        """
        lowest = self.limits.lowest if self.has_plain_floors else 0.0
        return np.maximum(self.contracts.lowest(table), lowest)

    def allowed(self, prices: Floats, table: Table) -> Floats:
        """Bring prices that no model gave within the range, then the contracts, and then the cap."""
        prices = self.limits.clip(prices)
        prices = self.contracts.clip(prices, table)
        if self.basis.max_floor_column is None:
            return prices
        caps = np.maximum(table.numbers(self.basis.max_floor_column), 0.0)
        return np.fmin(prices, caps)  # fmin, since an empty cell is no cap

    @property
    def scale(self) -> Scale | None:
        """How a model's numbers become prices, or None if they are prices already and earn just what is paid."""
        # A buyer never pays more than it costs to buy elsewhere, so its fallback is a cap too. A seller's is none.
        cost_column, cost = self.side.bounds(self.fallback.unsold_value_column, self.fallback.unsold_value)
        scale = Scale(
            multiple_of=self.basis.multiple_of or cost_column,
            capped_by=[name for name in (self.basis.max_floor_column, cost_column) if name],
            winner=self.side.winner,
        )
        if scale == Scale() and not self.fees:
            return None

        highest = self.limits.highest
        if cost is not None:
            highest = min(highest, float(cost))
        bounds = {"lowest": self.limits.lowest, "highest": highest if highest < math.inf else None}
        return scale.model_copy(update=bounds)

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
        share_kept = 1 - self.fees.given_up(table) + (self.fees.buyers_premium or 0.0)
        return Payoff(unsold, share_kept, fee)


def _from_file(stored: Any) -> Seller:
    """Read the flat list of options that a model file holds."""
    if isinstance(stored, Seller):
        return stored
    is_valid = isinstance(stored, dict) and all(_is_valid_term(name, value) for name, value in stored.items())
    require(is_valid, "must list the seller's terms")
    tables = {name: RuleTable.model_validate(stored[name]) for name in _TABLE_FIELD_OF.values() if name in stored}
    return Seller.of(**stored | tables)


def _to_file(seller: Seller) -> dict[str, Any]:
    options = seller.options
    for name in _TABLE_FIELD_OF.values():
        if name in options:
            options[name] = options[name].model_dump(mode="json")
    return options


def _is_valid_term(name: str, value: Any) -> bool:
    """Return whether a stored term has the right type. Numbers are checked by the parts that hold them."""
    if name == "winner":
        return value in (None, *SIDES)
    if name in _TABLE_FIELD_OF:  # a model file never names another file
        return not isinstance(value, str)
    if name.endswith(_COLUMN_SUFFIXES):
        return isinstance(value, str | None)
    return True


#: A seller in a stored record.
StoredSeller = Annotated[Seller, PlainValidator(_from_file), PlainSerializer(_to_file)]
