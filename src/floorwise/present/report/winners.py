"""Who gains and who loses: one sentence on all the segments, and a bar for those that move most money."""

from __future__ import annotations

from collections.abc import Sequence
from typing import Any, NamedTuple

from floorwise.present.report.wording import gain_in_column, largest_size, range_text

_SHOWN_AT_EACH_END = 5
_LEAST_MOVE = 0.0005  # a smaller lift would be written as 0.0%


class Party(NamedTuple):
    """A site, a department or the like. ``gain`` is money, in any unit that all parties share."""

    name: str
    lift: float
    lift_interval: tuple[float, float] | None
    gain: float
    monthly_gain: float | None


def winners_sentence(parties: Sequence[Party]) -> str:
    """Count those that gain and lose, and name the one that loses the largest share, which may be too small to draw."""
    gaining = sum(party.lift >= _LEAST_MOVE for party in parties)
    losing = sum(party.lift <= -_LEAST_MOVE for party in parties)
    sentence = f"{_so_many(gaining, 'gain')} and {_so_many(losing, 'lose')}, of {len(parties):,}.".capitalize()
    if not losing:
        return sentence
    worst = min(parties, key=lambda party: party.lift)
    sentence += f" The worst off is {worst.name}, at {worst.lift:+.1%}"
    if worst.lift_interval is None:  # as for a report of totals, so nothing can be said of luck
        return f"{sentence}."
    sentence += f" (likely {range_text(worst.lift_interval)})."

    clear_losses = sum(party.lift_interval is not None and party.lift_interval[1] < 0 for party in parties)
    if not clear_losses:
        return f"{sentence} No loss is more than luck can explain."
    if clear_losses < losing:
        return f"{sentence} Luck can explain all but {clear_losses:,} of the losses."
    return sentence


def _so_many(count: int, verb: str) -> str:
    return f"{count:,} {verb}" if count > 1 else f"{count or 'none'} {verb}s"


def winners_bars(parties: Sequence[Party]) -> list[dict[str, Any]]:
    """Return the parties that gain most money, and as many that gain least."""
    ordered = sorted(parties, key=lambda party: -party.gain)
    if len(ordered) > 2 * _SHOWN_AT_EACH_END:
        ordered = [*ordered[:_SHOWN_AT_EACH_END], *ordered[-_SHOWN_AT_EACH_END:]]
    largest = largest_size(party.monthly_gain for party in ordered)
    return [
        {
            "name": party.name,
            "lift": party.lift,
            "money": "" if party.monthly_gain is None else gain_in_column(party.monthly_gain, largest),
        }
        for party in ordered
    ]
