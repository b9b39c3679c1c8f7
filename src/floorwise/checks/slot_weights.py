"""Estimating the slots' weights of a position auction from the clicks in its log."""

from __future__ import annotations

from collections.abc import Iterator, Mapping

import numpy as np

from floorwise.auction.mechanism import Mechanism
from floorwise.core.arrays import Floats
from floorwise.core.errors import InputError
from floorwise.core.findings import Finding

_LOWEST_PLACE = 100  # a higher number in a column of positions is a code for "not shown"


def check_slot_weights(mechanism: Mechanism, rows: Mapping[str, Floats]) -> Iterator[Finding]:
    """Yield the weights that the clicks suggest, and refuse a position auction that states none.

    ``rows`` has some of the log's rows: the mechanism's ``bid_columns`` by role, and the winners' ``place``.
    """
    if not mechanism.capabilities.sells_clicks:
        return

    weights = _weights_from_clicks(rows)
    suggestion = Finding(
        "slot-weights",
        "The log's clicks suggest --slots {weights}. Better ads win higher slots, so whatever "
        "--quality misses of that makes lower slots look worse than they are. Only showing ads in a random order "
        "removes that bias.",
        {"weights": ",".join(f"{weight:.2g}" for weight in weights)},
        is_remark=True,
    )
    if not mechanism.options.get("slots"):
        if weights:
            remedy = suggestion.notice(mechanism.words).message
        else:
            remedy = "List them from the best slot down, like --slots 1,0.55,0.3."
        raise InputError("missing-slots", f"A position auction needs each slot's share of the clicks. {remedy}")
    if len(weights) > 1:
        yield suggestion


def _weights_from_clicks(rows: Mapping[str, Floats]) -> list[float]:
    """Return each slot's clicks over what its ads' qualities promised, as shares of the first slot's, never rising."""
    if "place" not in rows or "clicks" not in rows:
        return []

    is_shown = (rows["place"] >= 1) & (rows["place"] <= _LOWEST_PLACE)
    _, slot = np.unique(rows["place"][is_shown], return_inverse=True)
    quality = np.nan_to_num(rows["quality"][is_shown]) if "quality" in rows else None
    clicks = np.bincount(slot, np.nan_to_num(rows["clicks"][is_shown]))
    expected_clicks = np.bincount(slot, quality)

    is_used = (clicks > 0) & (expected_clicks > 0)
    rates = np.minimum.accumulate(clicks[is_used] / expected_clicks[is_used])
    return (rates / rates[:1]).tolist()
