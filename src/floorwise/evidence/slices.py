"""Scoring lower floors on a log's floor-free slice, the only auctions that can show what they earn."""

from __future__ import annotations

from typing import NamedTuple

import numpy as np

from floorwise.arrays import Floats
from floorwise.errors import Notice
from floorwise.evidence.verdict import MIN_AUCTIONS
from floorwise.learn.auctions import Auctions
from floorwise.learn.censoring import depends_on, hides_low_bids
from floorwise.learn.forest.inputs import make_inputs
from floorwise.policies.table import DAY

_MOST_ROWS = 200_000


class Slice(NamedTuple):
    """A random floor-free share of the traffic, and the floor that each auction had or would have had."""

    share: float
    usual_floor: Floats

    def weights(self, floor: Floats, lowest: Floats) -> Floats:
        """Return how much each auction counts when the ``lowest`` floor tried on it is compared.

        Where that is under the usual floor, the slice stands in for everyone. Elsewhere all auctions count alike.
        """
        return np.where(lowest < self.usual_floor, (floor == 0) / self.share, 1.0)

    def notice(self, is_baseline: bool) -> Notice:
        """Say how the slice was used."""
        also = " On those auctions the baseline is the floor that like auctions had." if is_baseline else ""
        return Notice(
            "floor-free-slice",
            f"{self.share:.1%} of the scored auctions ran with no floor and look like a random slice, so floors under "
            f"the logged ones were scored on them alone.{also}",
        )


def find_slice(auctions: Auctions) -> Slice | None:
    """Return the slice, if there is one, it looks random, and the features tell what its floors would have been."""
    free = auctions.floor == 0
    if min(free.sum(), (~free).sum()) < MIN_AUCTIONS or not hides_low_bids(
        auctions.top, auctions.second, auctions.floor
    ):
        return None
    inputs = make_inputs(auctions)
    groups = [each.bin_of[each.slots].astype(np.int64) for each in inputs]
    columns = [each.slots for each in inputs]
    if auctions.time is not None:
        hours = (auctions.time - auctions.time.min()).view(np.int64) // (DAY // 24)
        groups, columns = [*groups, hours // 24], [*columns, hours]
    if any(depends_on(free, each) for each in groups):
        return None
    usual = _usual_floors(auctions, columns)
    if usual is None:
        return None
    # Above the floor the two kinds of auction see the same bids, if chance alone set them apart.
    if depends_on(free, (auctions.top >= usual).astype(np.int64) + (auctions.second >= usual)):
        return None
    return Slice(auctions.mean(free), usual)


def _usual_floors(auctions: Auctions, columns: list[np.ndarray]) -> Floats | None:
    """Learn the floors in force from the auctions that had one. None unless 90% of them can be reproduced."""
    from sklearn.tree import DecisionTreeRegressor

    floored = auctions.floor > 0
    logs = np.log(auctions.floor[floored])
    # A level's mean floor puts levels with like floors side by side, so the tree needs few splits.
    means = [
        np.bincount(each[floored], logs, each.max() + 1) / np.maximum(np.bincount(each, floored), 1) for each in columns
    ]
    x = np.column_stack(
        [np.zeros(len(floored)), *columns, *(mean[each] for mean, each in zip(means, columns, strict=True))]
    )
    draw = auctions.draw(0)
    check, learn = floored & (draw < 0.1), floored & (draw >= 0.1) & (draw < 0.1 + _MOST_ROWS / len(draw))
    known = np.unique(auctions.floor[floored])
    tree = DecisionTreeRegressor(random_state=0).fit(x[learn], np.searchsorted(known, auctions.floor[learn]))
    guess = known[np.rint(tree.predict(x)).astype(np.int64)]
    if np.mean(np.abs(guess[check] / auctions.floor[check] - 1) < 0.02) < 0.9:
        return None
    return np.where(floored, auctions.floor, guess)
