"""What a sensitivity analysis returns, and the change to the auctions that several of them make."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.core.arrays import Floats
from floorwise.core.findings import Finding
from floorwise.replay.paired import PairedReplay


class Supposition(NamedTuple):
    """A fault that the log may have.

    Attributes
    ----------
    finding : Finding
        What the user is told if the gain does not survive. Its template may use the ``lift`` that is left.
    suppose : callable
        Returns the same auctions as they would have run, if the log has the fault.
    """

    finding: Finding
    suppose: Callable[[PairedReplay], PairedReplay]


def with_rivals(rivals: Floats, paired: PairedReplay) -> PairedReplay:
    """Return the auctions with further bids. ``rivals`` has shape (places, auctions), and is 0 where none is added.

    In all but its amount, such a bid is like the one above it.
    """
    for amounts in rivals:
        bids, old_positions = paired.replay.bids.with_added(amounts, 1)
        is_added = old_positions < 0
        source = np.arange(len(old_positions)) - is_added
        numbers = {role: values[source] for role, values in bids.numbers.items()}
        paired = paired.with_bids(replace(bids, numbers=numbers), old_positions)
    return paired
