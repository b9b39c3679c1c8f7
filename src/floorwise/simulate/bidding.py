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
from floorwise.simulate.sample import LEAST_BID, Sample

Behaviour = Literal["adjust", "ignore", "partial"]

#: Under ``partial``, this share of bidders ever adjusts, and they catch on with this time constant in days.
PARTIAL_SHARE = 0.6
PARTIAL_DAYS = 7.0
_NODES, _WEIGHTS = np.polynomial.legendre.leggauss(32)
_CHUNK = 1 << 15  # bidders at a time, which bounds the memory
_TINY = 1e-300  # stands in for a divisor of 0


def equilibrium_bids(sample: Sample, floor: Floats, rivals_known: bool = False) -> Floats:
    """Return each bidder's first-price bid, v - (the integral of H from the floor to v) / H(v).

    H(t) is the chance that no rival's value reaches t. A bidder whose value is under the floor bids that value.
    This is the symmetric equilibrium of risk-neutral bidders with independent private values. With ``rivals_known``,
    they know how many rivals came.
    """
    _check_symmetric(sample.demand, rivals_known)
    rivals = np.bincount(sample.auction)[sample.auction] - 1
    # Gauss-Legendre in u from 0 to 1, with t = low + (v - low) u^2. So the nodes crowd towards the floor, where a long
    # tail's integral lies.
    u = (_NODES + 1) / 2

    bids = np.empty(len(sample.value))
    for start in range(0, len(bids), _CHUNK):
        rows = slice(start, start + _CHUNK)
        value = sample.value[rows]
        auction = sample.auction[rows]
        low = np.minimum(floor[auction], value)
        prices = np.column_stack([low[:, None] + (value - low)[:, None] * u**2, value])
        wins = _chance_of_winning(sample.demand.take(auction), prices, rivals[rows] if rivals_known else None)
        integrand = 1 - wins[:, :-1] / np.maximum(wins[:, -1:], _TINY)
        bids[rows] = low + (value - low) * (integrand * _WEIGHTS * u).sum(axis=1)
    return np.maximum(bids, LEAST_BID)


def _check_symmetric(demand: Demand, rivals_known: bool) -> None:
    """Refuse a market for which the symmetric equilibrium does not hold.

    Several kinds of buyer are fine if they come in unknown Poisson numbers, since all then face the same rivals.
    """
    buyers = demand.buyers
    has_fixed_values = any(buyer.distribution == "fixed" for buyer in buyers)
    face_other_rivals = len(buyers) > 1 and (rivals_known or any(buyer.seats for buyer in buyers))
    if has_fixed_values or face_other_rivals:
        raise InputError(
            "bad-option", "This market's bidders are not alike, so their first-price bids are not known. Choose level."
        )


def _chance_of_winning(demand: Demand, prices: Floats, rivals: Ints | None) -> Floats:
    """Return H at a row of prices for each bidder. ``rivals`` has the number of each one's, if it knows that."""
    if rivals is not None:
        return (1 - demand.buyers[0].survival(prices)) ** rivals[:, None]
    others = [buyer if buyer.seats is None else replace(buyer, seats=buyer.seats - 1) for buyer in demand.buyers]
    top_rival_reaches, _ = Demand(others).top_two_survival(prices)
    return 1 - top_rival_reaches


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
    bids = _make_bids(sample, floors, behaviour, rivals_known)

    kept = np.lexsort((-bids, sample.auction))
    if not rejected_too:
        floor_of_bid = floors[sample.auction] if by_bid is None else by_bid
        kept = kept[bids[kept] >= floor_of_bid[kept]]

    features = sample.features.with_columns({"floor": floors}) if floors.any() else sample.features
    per_bid = {name: column[kept] for name, column in sample.per_bid.items()}
    if by_bid is not None:
        per_bid["floor"] = by_bid[kept]
    return replace(sample, features=features, auction=sample.auction[kept], value=bids[kept], per_bid=per_bid)


def _make_bids(sample: Sample, floors: Floats, behaviour: Behaviour | None, rivals_known: bool) -> Floats:
    """Return each bidder's bid: its value at second price, and else as if it did or did not know the floor."""
    if behaviour is None:
        return sample.value
    no_floors = np.zeros(len(floors))
    if behaviour == "ignore":
        return equilibrium_bids(sample, no_floors, rivals_known)
    adjusted = equilibrium_bids(sample, floors, rivals_known)
    if behaviour != "partial":
        return adjusted

    days = (sample.time - sample.time[0])[sample.auction] / np.timedelta64(1, "D")
    share_aware = PARTIAL_SHARE * -np.expm1(-days / PARTIAL_DAYS)
    is_aware = np.random.default_rng(sample.ids[0]).random(len(adjusted)) < share_aware
    return np.where(is_aware, adjusted, equilibrium_bids(sample, no_floors, rivals_known))


def served(
    sample: Sample,
    tables: list[RuleTable],
    behaviour: Behaviour | None = None,
    as_reserves: Callable[[Floats], Floats] | None = None,
) -> Sample:
    """Return the sample as logged under a floors file: each auction draws a table, or else the control.

    ``as_reserves`` translates the tables' prices, if those are in other terms than the values.
    """
    cumulative_shares = np.cumsum([table.share for table in tables])
    arm = np.searchsorted(cumulative_shares, uniform(sample.ids.astype(np.uint64), 0), "right")

    def floors_in_arm(rows: Table, arm: Ints) -> Floats:
        by_arm = np.stack([*(table.predict(rows) for table in tables), np.zeros(len(arm))])
        return by_arm[arm, np.arange(len(arm))]

    # An auction's own floor is that of a bidder whom no rule names.
    floors = floors_in_arm(sample.features.with_columns({BIDDER: np.full(len(arm), np.nan)}), arm)
    by_bid = None
    if any(BIDDER in table.used for table in tables):
        bid_rows = sample.features.take(sample.auction).with_columns(sample.per_bid)
        by_bid = floors_in_arm(bid_rows, arm[sample.auction])
    if as_reserves:
        floors = as_reserves(floors)

    logged = as_logged(sample, floors, behaviour, by_bid=by_bid)
    names = Categories.from_codes(arm, [*(table.name or "(unnamed)" for table in tables), CONTROL])
    return replace(logged, features=logged.features.with_columns({"floor": floors, "arm": names}))
