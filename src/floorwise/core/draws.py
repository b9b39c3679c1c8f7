"""Every random draw that is made on auctions, by name.

A draw is a hash of an auction's key and a salt, so it does not depend on the order of rows. Two draws with one salt
would pick the same auctions: a 30% draw among those that a 20% draw had kept would take them all.
"""

from __future__ import annotations

from enum import IntEnum, unique

from floorwise.core.arrays import Floats, Keys, uniform


@unique
class Draw(IntEnum):
    """The salt of each draw. Results depend on these numbers, so give a new draw an unused one and change no other."""

    HOLD_OUT = 0
    LINEAR_FOLDS = 11
    LINEAR_SAMPLE = 12
    LINEAR_SCALE_FOLDS = 13
    CONTEST_SAMPLE = 14
    KERNEL_LANDMARKS = 21
    LEVEL_FOLDS = 31
    BOOSTER_HALVES = 32
    DEMAND_SAMPLE = 33
    FOREST_SAMPLE = 34
    TREES_SAMPLE = 39
    CONSTANT_FOLDS = 41
    CONSTANT_SAMPLE = 42
    CHOICES_SAMPLE = 43
    PROTECTION_FOLDS = 44
    PROFILE_SAMPLE = 51
    PROFILE_SHUFFLE = 52
    CHART_SAMPLE = 53
    SLICE_CHECK = 54
    CURVE_CHECK = 55
    SENSITIVITY_SAMPLE = 56
    FALLS_THROUGH = 57
    MISSING_RIVALS = 58  # and the turn after it
    LOT_ACCOUNT = 61
    LOT_KNOTS = 62
    TIED_BIDS = 63
    LONE_BIDDER = 64
    LOTS_SAMPLE = 65
    LOT_VALUES = 66  # and the two turns after it
    VARIED_RESERVE = 69
    RULES_SAMPLE = 71
    FIELDS_SAMPLE = 72
    FIELDS_HOLD_OUT = 73
    NIGHTLY_SAMPLE = 81
    NIGHTLY_HOLD_OUT = 82
    COMMON_FLOOR = 83
    LOG_SAMPLE = 91
    REVENUE_SAMPLE = 92
    BIDDERS_ADJUST = 93
    RELISTING_SAMPLE = 94
    SITS_OUT = 101
    SETTLED_SAMPLE = 102
    SETTLED_GROUPS = 103
    PILOT_SAMPLE = 104
    DONORS = 1000  # and the 40 turns after it
    BOOTSTRAP = 7000  # and the 40 turns after it

    def of(self, keys: Keys, turn: int = 0, seed: int = 0) -> Floats:
        """Return a number from [0, 1) for each key. Each ``turn`` and each ``seed`` gives independent ones."""
        return uniform(keys, self.value + turn + (seed << 32))
