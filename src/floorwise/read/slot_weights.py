"""Estimating a position auction's slot weights from the clicks in its log."""

from __future__ import annotations

import numpy as np

from floorwise.auction.position import Position
from floorwise.core.errors import InputError, Notice
from floorwise.read.options import LogOptions
from floorwise.read.raw_table import Field, RawTable
from floorwise.read.roles import Roles

_BIAS = (
    "Better ads win higher slots, so whatever --quality misses of that makes lower slots look worse than they are. "
    "Only showing ads in a random order removes that bias."
)


def slot_notices(raw: RawTable, roles: Roles, options: LogOptions) -> list[Notice]:
    """Offer slot weights if the log has positions and clicks. Refuse a position auction that has none."""
    clicks = roles.clicks
    weights = _weights(raw, roles.won, clicks, roles.quality) if clicks and roles.won else []
    offer = f"The clicks in the log's first rows suggest --slots {','.join(f'{each:.2g}' for each in weights)}. {_BIAS}"
    if isinstance(options.mechanism, Position) and not options.mechanism.slots:
        remedy = offer if weights else "List them from the best slot down, like --slots 1,0.55,0.3."
        raise InputError("missing-slots", f"A position auction needs each slot's share of the clicks. {remedy}")
    return [Notice("slot-weights", offer)] * (len(weights) > 1)


def _weights(raw: RawTable, position: Field, clicks: Field, quality: Field | None) -> list[float]:
    """Return each slot's clicks over what its ads' qualities promised, as shares of the first slot's, never rising."""

    def number(column: Field) -> str:
        return f"TRY_CAST({column.text} AS DOUBLE)"

    clicked = f"coalesce({number(clicks)}, TRY_CAST({clicks.text} AS BOOLEAN)::INT, 0)"
    found = raw.db.rows(
        f"SELECT sum({clicked}) / sum({number(quality) if quality else 1}) AS rate FROM raw WHERE {number(position)} "
        f"BETWEEN 1 AND 100 GROUP BY {number(position)} HAVING rate > 0 ORDER BY {number(position)}"
    )
    rates = np.minimum.accumulate(np.array(found, np.float64).ravel())
    return (rates / rates[:1]).tolist()
