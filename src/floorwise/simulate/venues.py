"""How each kind of auction turns simulated values into a log, and what its best reserves are."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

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
USUAL: dict[str, dict[str, Any]] = {
    "listings": {"auction": "position"},
    "lots": {"auction": "ascending"},
    "tenders": {"winner": "lowest"},
}
SLOTS = (1.0, 0.55, 0.3)
_CLICK_RATE = 0.04
_QUALITY_SPREAD = 0.4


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
        demand = sample.demand.take(slice(None, None, 1 + len(sample.ids) // 5001))
        return tuple(
            demand.revenue(np.column_stack([np.zeros(len(demand)), demand.best_reserves()])).mean(axis=0).tolist()
        )


class Saleroom(Venue):
    """An ascending auction, of which the log is a results table. With no floor given, lots open at a fraction of their
    usual value."""

    def logged(self, sample: Sample, floor: float, tables: list[RuleTable] | None, bidders: Behaviour) -> Sample:
        ran = super().logged(sample, floor, tables, bidders)
        has_estimate = "estimate" in sample.features.columns
        usual = 0.3 * (sample.features.numbers("estimate") if has_estimate else np.median(sample.value))
        own = ran.features.numbers("floor") if "floor" in ran.features.columns else np.zeros(len(sample.ids))
        return as_logged(replace(sample, features=ran.features), np.where(own > 0, own, usual).round(2))

    def rows(self, sample: Sample) -> Table:
        top, second = sample.bids.T
        columns = dict(sample.features.columns)
        opening = columns.pop("floor")
        hammer = np.where(top > 0, np.maximum(second.round(2), sample.features.numbers("floor")), np.nan)
        head: dict[str, Any] = {"auction_id": sample.ids, "time": sample.time}
        return Table(
            len(top), head | columns | {"opening_price": opening, "hammer": hammer, "sold": (top > 0).astype(np.int64)}
        )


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
        return ran if tables else replace(ran, features=ran.features.only([*sample.features.columns, "floor"]))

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


@dataclass(frozen=True)
class Listings(Venue):
    """A position auction in which advertisers bid their value for a click. Its best reserves are found by trial."""

    mechanism: Position

    @property
    def flags(self) -> str:
        return f"{super().flags} --slots {','.join(f'{slot:g}' for slot in self.mechanism.slots)} --quality quality"

    def rows(self, sample: Sample) -> Table:
        rng = np.random.default_rng(sample.ids[0])
        bids = _with_qualities(sample.auction, sample.value, len(sample.ids), rng)
        quality = bids.numbers["quality"]
        sales = self.mechanism.clear(bids, np.zeros(len(bids)))
        position = np.zeros(len(bids.amount))
        position[sales.winners] = 1 + np.arange(len(sales.winners)) - np.searchsorted(sales.auction, sales.auction)
        chance = quality * np.array([0.0, *self.mechanism.slots])[position.astype(np.int64)]
        shown = {"quality": quality, "position": position, "clicks": (rng.random(len(chance)) < chance) * 1.0}
        return replace(sample, per_bid=sample.per_bid | shown).rows()

    def best_reserves(self, sample: Sample) -> Floats:
        return self._searched(sample)[0]

    def revenues(self, sample: Sample) -> tuple[float, float]:
        return self._searched(sample)[1:]

    def _searched(self, sample: Sample, trials: int = 200_000) -> tuple[Floats, float, float]:
        """Try multiples of the best reserve for one item on fresh auctions: for each context, if there are few."""
        rng = np.random.default_rng(0)
        rows = np.resize(np.arange(len(sample.ids)), trials)
        auction, value = map(
            np.concatenate, zip(*(buyer.draw(rng) for buyer in sample.demand.take(rows).buyers), strict=True)
        )
        order = np.lexsort((-value, auction))
        start = sample.demand.best_reserves()
        curves = self.mechanism.gain_curves(_with_qualities(auction[order], value[order], trials, rng))
        context = np.unique(start, return_inverse=True)[1]
        context = context * (context.max() < 50)
        multiples = np.append(0.0, np.geomspace(0.5, 2, 71))
        earned = (
            np.array(
                [
                    np.bincount(context[rows], curves.earned(multiple * start[rows]), context.max() + 1)
                    for multiple in multiples
                ]
            )
            / trials
        )
        return (
            start * multiples[earned.argmax(axis=0)][context],
            float(earned[0].sum()),
            float(earned.max(axis=0).sum()),
        )


def _with_qualities(auction: Ints, value: Floats, count: int, rng: np.random.Generator) -> Bids:
    quality = (_CLICK_RATE * rng.lognormal(0, _QUALITY_SPREAD, len(value))).round(5)
    return Bids(value, starts_of(np.bincount(auction, minlength=count)), numbers={"quality": quality})


def venue_for(market: str, given: Mapping[str, Any]) -> Venue:
    """Return the venue that these options of ``read_log`` describe. Those that are None follow the market."""
    chosen = (
        {"auction": SecondPrice.name}
        | USUAL.get(market, {})
        | {name: value for name, value in given.items() if value is not None}
    )
    mechanism = log_options(chosen).mechanism
    assert mechanism is not None
    if isinstance(mechanism, Position):
        return Listings(replace(mechanism, slots=mechanism.slots or SLOTS))
    if isinstance(mechanism, Procurement):
        return Tendering(mechanism)
    return Saleroom(mechanism) if isinstance(mechanism, Ascending) else Venue(mechanism)
