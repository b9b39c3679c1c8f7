"""How many auctions of a kind there are to test floors on: millions, as with ads, or hundreds, as with lots."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError

_MOST_DAYS = 730  # after which the market is no longer the one that was tested
_MOST_HISTORIES = 3  # times the length of a log that has no dates


@dataclass(frozen=True)
class Volume:
    """What a live test can count on where auctions are plentiful.

    Attributes
    ----------
    fewest_in_arm : int
        How many auctions an arm needs before it has an interval.
    usual_test : int
        The number of auctions at which intervals are tightest, in a log that has no times.
    multiples : tuple of float
        The multiples of a candidate that are tested beside it, unless the user names others.
    has_campaigns : bool
        Whether its bidders take part so often that they may keep a daily budget or a target.
    """

    fewest_in_arm: int = 200
    usual_test: int = 100_000
    multiples: tuple[float, ...] = (0.75, 1.25)
    has_campaigns: bool = True

    def control_floors(self, logged: Floats) -> Floats:
        """Return the floors that a test's control runs under, given those in the log, if no current table is named."""
        return np.zeros(len(logged))

    def is_out_of_reach(self, needed: int, logged: int, days: int | None) -> bool:
        """Return whether a test of so many auctions, or ``days``, cannot be done, where a log has so many."""
        return False

    def check_nightly(self) -> None:
        """Refuse auctions that are too few to judge each night."""


@dataclass(frozen=True)
class Scarce(Volume):
    """Lots and tenders. None can be spared to run with no reserve, so a control keeps the one that it would have."""

    fewest_in_arm: int = 50
    usual_test: int = 500
    multiples: tuple[float, ...] = ()
    has_campaigns: bool = False

    def control_floors(self, logged: Floats) -> Floats:
        return logged

    def is_out_of_reach(self, needed: int, logged: int, days: int | None) -> bool:
        return needed > _MOST_HISTORIES * logged if days is None else days > _MOST_DAYS

    def check_nightly(self) -> None:
        raise InputError(
            "bad-option",
            "The nightly job does not run ascending auctions or tenders, which are too few to judge each night. "
            "Use `floorwise fit` and `floorwise experiment`.",
        )
