"""How each kind of auction turns simulated values into a log, and what its best reserves are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.ascending import Ascending
from floorwise.auction.bids import Bids
from floorwise.auction.first_price import FirstPrice
from floorwise.auction.mechanism import Mechanism
from floorwise.auction.position import Position
from floorwise.auction.procurement import Procurement
from floorwise.auction.second_price import SecondPrice
from floorwise.core.arrays import Floats, Ints, starts_of
from floorwise.core.columns import Table
from floorwise.core.errors import InputError
from floorwise.policy.rules import RuleTable
from floorwise.read.options import log_options
from floorwise.simulate.bidding import Behaviour, as_logged, served
from floorwise.simulate.sample import Sample

#: The kind of auction that a market is made for, if that is not second price.
_USUAL_AUCTIONS: dict[str, dict[str, Any]] = {
    "listings": {"auction": "position"},
    "lots": {"auction": "ascending"},
    "tenders": {"winner": "lowest"},
}
_MOST_AUCTIONS = 5000  # over which expected revenue is averaged
_OPENING_SHARE = 0.3  # of a lot's usual value, at which it opens if no floor is given

# Position auctions.
_USUAL_SLOTS = (1.0, 0.55, 0.3)
_CLICK_RATE = 0.04  # the median, in the top slot
_QUALITY_SPREAD = 0.4  # in logs
_TRIAL_AUCTIONS = 200_000
_TRIAL_MULTIPLES = np.append(0.0, np.geomspace(0.5, 2, 71))  # of the best reserve for one item; the first is none
_MOST_CONTEXTS = 50  # that each get a multiple of their own


@dataclass(frozen=True)
class Venue:
    """A sealed auction of one item."""

    mechanism: Mechanism

    @property
    def flags(self) -> str:
        """The options with which to fit its log."""
        return f"--auction {self.mechanism.name}"

    def logged(self, sample: Sample, floor: float, tables: list[RuleTable] | None, bidders: Behaviour) -> Sample:
        """Return the sample as it runs under one floor, or under tables."""
        behaviour = bidders if isinstance(self.mechanism, FirstPrice) else None
        return as_logged(sample, floor, behaviour) if tables is None else served(sample, tables, behaviour)

    def slots_for_campaigns(self) -> Sequence[float]:
        """Return the weights of the slots, for the market whose campaigns react."""
        if isinstance(self.mechanism, Position):
            return self.mechanism.slots
        if not isinstance(self.mechanism, SecondPrice):
            raise InputError("bad-option", "The market paced runs second-price and position auctions. Choose one.")
        return (1.0,)

    def rows(self, sample: Sample) -> Table:
        """Return the log."""
        return sample.rows()

    def best_reserves(self, sample: Sample) -> Floats:
        """Return each auction's best single reserve."""
        return sample.demand.best_reserves()

    def revenues(self, sample: Sample) -> tuple[float, float]:
        """Return the expected revenue per auction with no reserve, and with the best."""
        stride = 1 + len(sample.ids) // (_MOST_AUCTIONS + 1)
        demand = sample.demand.take(slice(None, None, stride))
        reserves = np.column_stack([np.zeros(len(demand)), demand.best_reserves()])
        without_reserve, best = demand.revenue(reserves).mean(axis=0).tolist()
        return without_reserve, best


class Saleroom(Venue):
    """An ascending auction, of which the log is a results table."""

    def logged(self, sample: Sample, floor: float, tables: list[RuleTable] | None, bidders: Behaviour) -> Sample:
        features = super().logged(sample, floor, tables, bidders).features
        usual_value = features.numbers("estimate") if "estimate" in features.columns else np.median(sample.value)
        given = features.numbers("floor") if "floor" in features.columns else np.zeros(len(sample.ids))
        opening = np.where(given > 0, given, _OPENING_SHARE * usual_value)
        return as_logged(replace(sample, features=features), opening.round(2))

    def rows(self, sample: Sample) -> Table:
        top, second = sample.bids.T
        is_sold = top > 0
        opening = sample.features.numbers("floor")
        features = {name: column for name, column in sample.features.columns.items() if name != "floor"}
        columns: dict[str, Any] = {
            "auction_id": sample.ids,
            "time": sample.time,
            **features,
            "opening_price": opening,
            "hammer": np.where(is_sold, np.maximum(second.round(2), opening), np.nan),
            "sold": is_sold.astype(np.int64),
        }
        return Table(len(top), columns)


@dataclass(frozen=True)
class Tendering(Venue):
    """Tenders, whose bids are the cost of buying elsewhere less what each bidder would save the buyer."""

    mechanism: Procurement

    @property
    def flags(self) -> str:
        return f"{super().flags} --winner lowest --unsold-value-column outside_cost"

    def logged(self, sample: Sample, floor: float, tables: list[RuleTable] | None, bidders: Behaviour) -> Sample:
        behaviour = bidders if isinstance(self.mechanism.sale, FirstPrice) else None
        as_savings = partial(self.mechanism.side.as_reserves, outside=self._outside_cost(sample))
        ran = served(sample, tables or [RuleTable.constant(floor)], behaviour, as_savings)
        if tables:
            return ran
        without_arm = ran.features.only([*sample.features.columns, "floor"])
        return replace(ran, features=without_arm)

    def rows(self, sample: Sample) -> Table:
        rows = sample.rows()
        cost = rows.numbers("outside_cost")
        return rows.with_columns({name: (cost - rows.numbers(name)).round(2) for name in ("bid", "floor")})

    def best_reserves(self, sample: Sample) -> Floats:
        return self._outside_cost(sample) - super().best_reserves(sample)

    def _outside_cost(self, sample: Sample) -> Floats:
        if "outside_cost" not in sample.features.columns:
            raise InputError(
                "bad-option", "--winner lowest needs a market with a cost of buying elsewhere. Choose tenders."
            )
        return sample.features.numbers("outside_cost")


class _BestReserves(NamedTuple):
    """Each auction's best reserve, and the mean revenue without and with them."""

    reserves: Floats
    no_reserve_revenue: float
    best_revenue: float


@dataclass(frozen=True)
class Listings(Venue):
    """A position auction in which advertisers bid their value for a click. Its best reserves are found by trial."""

    mechanism: Position

    @property
    def flags(self) -> str:
        slots = ",".join(f"{slot:g}" for slot in self.mechanism.slots)
        return f"{super().flags} --slots {slots} --quality quality"

    def rows(self, sample: Sample) -> Table:
        rng = np.random.default_rng(sample.ids[0])
        bids = _with_qualities(sample.auction, sample.value, len(sample.ids), rng)
        quality = bids.numbers["quality"]
        sales = self.mechanism.clear(bids, np.zeros(len(bids)))

        # Positions count from 1, and a bid that is not shown has 0.
        first_of_auction = np.searchsorted(sales.auction, sales.auction)
        position = np.zeros(len(bids.amount))
        position[sales.winners] = 1 + np.arange(len(sales.winners)) - first_of_auction
        click_rate = quality * np.array([0.0, *self.mechanism.slots])[position.astype(np.int64)]
        clicks = (rng.random(len(click_rate)) < click_rate).astype(np.float64)
        shown = {"quality": quality, "position": position, "clicks": clicks}
        return replace(sample, per_bid=sample.per_bid | shown).rows()

    def best_reserves(self, sample: Sample) -> Floats:
        return self._search_reserves(sample).reserves

    def revenues(self, sample: Sample) -> tuple[float, float]:
        found = self._search_reserves(sample)
        return found.no_reserve_revenue, found.best_revenue

    def _search_reserves(self, sample: Sample) -> _BestReserves:
        """Try multiples of the best reserve for one item on fresh auctions: for each context, if there are few."""
        rng = np.random.default_rng(0)
        rows = np.resize(np.arange(len(sample.ids)), _TRIAL_AUCTIONS)
        auction, value, _ = sample.demand.take(rows).draw(rng)
        order = np.lexsort((-value, auction))
        curves = self.mechanism.gain_curves(_with_qualities(auction[order], value[order], _TRIAL_AUCTIONS, rng))

        for_one_item = sample.demand.best_reserves()
        distinct, context = np.unique(for_one_item, return_inverse=True)
        if len(distinct) > _MOST_CONTEXTS:
            context = np.zeros_like(context)

        totals = [
            np.bincount(context[rows], curves.earned(multiple * for_one_item[rows]), context.max() + 1)
            for multiple in _TRIAL_MULTIPLES
        ]
        earned = np.array(totals) / _TRIAL_AUCTIONS  # by multiple and context
        best_multiple = _TRIAL_MULTIPLES[earned.argmax(axis=0)]
        return _BestReserves(
            reserves=for_one_item * best_multiple[context],
            no_reserve_revenue=float(earned[0].sum()),
            best_revenue=float(earned.max(axis=0).sum()),
        )


def _with_qualities(auction: Ints, value: Floats, count: int, rng: np.random.Generator) -> Bids:
    """Return the values as bids in ``count`` auctions, each with a random quality, which is its click rate."""
    quality = (_CLICK_RATE * rng.lognormal(0, _QUALITY_SPREAD, len(value))).round(5)
    return Bids(value, starts_of(np.bincount(auction, minlength=count)), numbers={"quality": quality})


def venue_for(market: str, given: Mapping[str, Any]) -> Venue:
    """Return the venue that these options of ``read_log`` describe. Those that are None follow the market."""
    stated = {name: value for name, value in given.items() if value is not None}
    options = {"auction": SecondPrice.name} | _USUAL_AUCTIONS.get(market, {}) | stated
    mechanism = log_options(options).mechanism
    assert mechanism is not None
    if isinstance(mechanism, Position):
        return Listings(replace(mechanism, slots=mechanism.slots or _USUAL_SLOTS))
    if isinstance(mechanism, Procurement):
        return Tendering(mechanism)
    if isinstance(mechanism, Ascending):
        return Saleroom(mechanism)
    return Venue(mechanism)
