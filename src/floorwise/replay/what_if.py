"""Today's floors, multiplied in some segments."""

from __future__ import annotations

import math
import numbers
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from floorwise.auction.sales import Reserves
from floorwise.core.arrays import Floats, Rows
from floorwise.core.columns import Table, label
from floorwise.core.errors import InputError, suggestion
from floorwise.policy.seller import Seller
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Mixture, Priced


@dataclass(frozen=True)
class WhatIf:
    """Floors are ``times`` today's where each column of ``only`` has one of its values, which are in lower case."""

    times: float
    only: dict[str, set[str]]

    @classmethod
    def of(cls, times: float, only: Mapping[str, Any], columns: Table) -> WhatIf:
        """Refuse a value that the log lacks, since nothing would change."""
        if not (isinstance(times, numbers.Real) and 0 <= times < math.inf):
            raise InputError("bad-option", f"The multiple is {times!r}. Give a number, such as 1.1 for 10% higher.")

        wanted = {}
        for name, given in only.items():
            values = given if isinstance(given, list | tuple | set) else [given]
            wanted[name] = {str(label(value)).lower() for value in values}

            known = [level.lower() for level in columns.categories(name).levels]
            unknown = wanted[name].difference(known)
            if unknown:
                value = min(unknown)
                raise InputError("bad-option", f"No auction has {value!r} as its {name!r}. {suggestion(value, known)}")
        return cls(times, wanted)

    def multiples(self, columns: Table) -> Floats:
        """Return what each auction's floor is multiplied by."""
        is_changed = np.ones(len(columns), np.bool_)
        for name, values in self.only.items():
            labels = columns.categories(name)
            is_wanted = [level.lower() in values for level in labels.levels]
            is_wanted.append(False)  # a missing value has the code -1
            is_changed &= np.array(is_wanted)[labels.codes]
        return np.where(is_changed, self.times, 1.0)

    def prices(self, today: Floats, columns: Table, seller: Seller) -> Floats:
        """Return the changed prices, which keep to the seller's limits."""
        multiples = self.multiples(columns)
        return np.where(multiples == 1, today, seller.allowed(today * multiples, columns))

    def applied(self, today: Mixture, part: Problem) -> Mixture:
        """Change the reserves as they are really in force, so that all other auctions stay exactly as they are."""
        side = part.seller.side
        least = part.auctions.least_floor

        def changed(reserves: Floats, rows: Rows) -> Floats:
            outside = part.outside[rows]
            before = side.mirrored(reserves, outside)
            after = self.prices(before, part.columns.take(rows), part.seller)
            allowed = np.maximum(side.mirrored(after, outside), 0.0 if least is None else least[rows])
            return np.where(after == before, reserves, allowed)

        mixture = []
        for (floors, by_bid), share in today:
            new_floors = changed(floors, slice(None))
            new_by_bid = None if by_bid is None else changed(by_bid, part.auctions.demand.auction)
            mixture.append(Priced(Reserves(new_floors, new_by_bid), share))
        return mixture
