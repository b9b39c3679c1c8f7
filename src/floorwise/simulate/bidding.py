"""What simulated bidders bid, given their values, the auction type and the floor."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import Literal

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.core.arrays import Floats, Ints, uniform
from floorwise.core.columns import BIDDER, Categories, Table
from floorwise.core.errors import InputError
from floorwise.policy.rules import RuleTable
from floorwise.simulate.demand import Demand
from floorwise.simulate.sample import Sample

Behaviour = Literal["adjust", "ignore", "partial"]

#: Under ``partial``, this share of bidders ever adjusts, and they catch on with this time constant in days.
PARTIAL_SHARE = 0.6
PARTIAL_DAYS = 7.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_ROWS = 1 << 15


def equilibrium_bids(sample: Sample, floor: Floats, rivals_known: bool = False) -> Floats:
    """Return each bidder's first-price bid, v - (the integral of H from the floor to v) / H(v).

    H(t) is the chance that no rival's value reaches t. A bidder whose value is under the floor bids that value.
    """
    buyers = sample.demand.buyers
    if any(buyer.law == "fixed" for buyer in buyers) or (
        len(buyers) > 1 and (rivals_known or any(b.seats for b in buyers))
    ):
        raise InputError(
            "bad-option", "This market's bidders are not alike, so their first-price bids are not known. Choose level."
        )
    rivals = np.bincount(sample.auction)[sample.auction] - 1
    share = (_NODES + 1) / 2  # the nodes crowd towards the floor, where a long tail's integral lies
    bids = np.empty(len(sample.value))
    for start in range(0, len(bids), _ROWS):
        rows = slice(start, start + _ROWS)
        value = sample.value[rows]
        demand = sample.demand.take(sample.auction[rows])
        low = np.minimum(floor[sample.auction[rows]], value)
        prices = np.column_stack([low[:, None] + (value - low)[:, None] * share**2, value])
        if rivals_known:
            wins = (1 - demand.buyers[0].survival(prices)) ** rivals[rows, None]
        else:
            others = [
                buyer if buyer.seats is None else replace(buyer, seats=buyer.seats - 1) for buyer in demand.buyers
            ]
            wins = 1 - Demand(others).reach(prices)[0]
        losing = 1 - wins[:, :-1] / np.maximum(wins[:, -1:], 1e-300)
        bids[rows] = low + (value - low) * (losing * _WEIGHTS * share).sum(axis=1)
    return np.maximum(bids, 1e-6)


def as_logged(
    sample: Sample,
    floor: Floats | float = 0.0,
    behaviour: Behaviour | None = None,
    rivals_known: bool = False,
    rejected_too: bool = False,
    by_bid: Floats | None = None,
) -> Sample:
    """Return the sample with bids for values: at second price, or with a ``behaviour`` at first price.

    Bids under the floor are left out, as most logs leave them, unless ``rejected_too``. ``by_bid`` gives each bidder a
    floor of its own.
    """
    floors = np.full(len(sample.ids), floor, np.float64)
    bids = sample.value
    if behaviour is not None:
        bids = equilibrium_bids(sample, floors * (behaviour != "ignore"), rivals_known)
    if behaviour == "partial":
        days = (sample.time - sample.time[0])[sample.auction] / np.timedelta64(1, "D")
        aware = np.random.default_rng(sample.ids[0]).random(len(bids)) < PARTIAL_SHARE * -np.expm1(-days / PARTIAL_DAYS)
        bids = np.where(aware, bids, equilibrium_bids(sample, 0 * floors, rivals_known))
    order = np.lexsort((-bids, sample.auction))
    order = order[rejected_too | (bids >= (floors[sample.auction] if by_bid is None else by_bid))[order]]
    features = sample.features.with_columns({"floor": floors}) if floors.any() else sample.features
    per_bid = {
        name: column[order] for name, column in (sample.per_bid | ({} if by_bid is None else {"floor": by_bid})).items()
    }
    return replace(sample, features=features, auction=sample.auction[order], value=bids[order], per_bid=per_bid)


def served(
    sample: Sample,
    tables: list[RuleTable],
    behaviour: Behaviour | None = None,
    as_reserves: Callable[[Floats], Floats] | None = None,
) -> Sample:
    """Return the sample as logged under a floors file: each auction draws a table, or else the control.

    ``as_reserves`` translates the tables' prices, if those are in other terms than the values.
    """
    arm = np.searchsorted(
        np.cumsum([table.share for table in tables]), uniform(sample.ids.astype(np.uint64), 0), "right"
    )

    def drawn(rows: Table, arm: Ints) -> Floats:
        return np.stack([*(table.predict(rows) for table in tables), np.zeros(len(arm))])[arm, np.arange(len(arm))]

    floors = drawn(sample.features.with_columns({BIDDER: np.full(len(arm), np.nan)}), arm)
    by_bid = None
    if any(BIDDER in table.used for table in tables):
        by_bid = drawn(sample.features.take(sample.auction).with_columns(sample.per_bid), arm[sample.auction])
    if as_reserves:
        floors = as_reserves(floors)
    logged = as_logged(sample, floors, behaviour, by_bid=by_bid)
    names = Categories.from_codes(arm, [*(table.name or "(unnamed)" for table in tables), CONTROL])
    return replace(logged, features=logged.features.with_columns({"floor": floors, "arm": names}))
