"""The three choices between revenue and sales that a fit offers.

Near its peak a revenue curve is flat, so a few more sales cost almost nothing. Every method can lower its best floors
by an *easing*, which runs from 0, for not at all, towards 1, for no floors. Those that know their revenue curves lower
them where that is cheapest, by giving each sale a bonus. Tracing the easing traces the trade, with no further fit.
"""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import cache
from itertools import pairwise
from typing import Literal, NamedTuple, get_args

from floorwise.core.errors import InputError

ChoiceName = Literal["careful", "balanced", "most"]
CHOICES: tuple[ChoiceName, ...] = get_args(ChoiceName)

# The shares of the most gain that are kept.
_BALANCED_SHARE = 0.95
_CAREFUL_SHARE = 2 / 3
_LEAST_SHARE = 0.1  # with less, selling as much as today is not worth a change
_SELL_RATE_MARGIN = 0.002  # over today's, so that other auctions sell as much too
_LEAST_MORE_SOLD = 0.001  # for which any gain is given up
_EASINGS = (0.08, 0.18, 0.3, 0.45, 0.65, 0.9)  # at which the trade is traced
_SHORTFALL = 0.02  # of the most gain, by which a point between two of those may miss its aim


@dataclass(frozen=True)
class Choice:
    """How one of a fit's three sets of floors did, in the scenario that floors were learned from.

    Attributes
    ----------
    name : {"careful", "balanced", "most"}
        ``most`` earns most. ``balanced`` sells as much as it can while it keeps about 95% of that gain. ``careful``
        sells as much as today's floors if it can still gain, and otherwise keeps about two thirds of the gain.
    is_chosen : bool
        Whether these are the floors that were judged and saved.

    Examples
    --------
    >>> import floorwise as fw
    >>> result = fw.fit(fw.datasets.make_bids(), "constant", auction="second-price")
    >>> careful, balanced, most = result.choices
    >>> balanced.sell_rate > most.sell_rate, most.is_chosen
    (True, True)
    """

    name: ChoiceName
    lift: float | None
    lift_interval: tuple[float, float] | None
    sell_rate: float | None
    monthly_gain: float | None
    is_chosen: bool


class Point(NamedTuple):
    """What floors gain over today's, in any unit, and their sell rate."""

    gain: float
    sell_rate: float


def check_choice(name: str) -> ChoiceName:
    """Return the name of a choice, or refuse it."""
    if name not in CHOICES:
        raise InputError("bad-option", f"--choose is {name!r}. Give careful, balanced or most.")
    return name


def sale_bonus(easing: float, typical_price: float) -> float:
    """Return what a sale is deemed to be worth beyond its price, at that easing."""
    return typical_price * easing / (1 - easing)


def find_easings(measure: Callable[[float], Point], todays_sell_rate: float) -> dict[ChoiceName, float]:
    """Return the easing of each choice. ``measure`` says what the floors at an easing come to on training auctions."""
    measure = cache(measure)
    most = measure(0.0)
    if most.gain <= 0:
        return dict.fromkeys(CHOICES, 0.0)

    def keeping(share: float) -> float:
        """Return the most easing that keeps this share of the gain, unless it sells no more than none does."""
        aim = share * most.gain
        kept, lost = _first_step(lambda easing: measure(easing).gain < aim)
        between = _interpolate(kept, lost, lambda easing: measure(easing).gain, aim)
        easing = between if measure(between).gain >= aim - _SHORTFALL * most.gain else kept
        return easing if measure(easing).sell_rate >= most.sell_rate + _LEAST_MORE_SOLD else 0.0

    def selling(aim: float) -> float | None:
        """Return the least easing that sells this much and still gains, if there is one."""
        least_gain = _LEAST_SHARE * most.gain
        short, enough = _first_step(lambda at: measure(at).sell_rate >= aim or measure(at).gain < least_gain)
        if measure(enough).sell_rate < aim:
            return None
        between = _interpolate(short, enough, lambda easing: measure(easing).sell_rate, aim)
        easing = between if measure(between).sell_rate >= todays_sell_rate else enough
        return easing if measure(easing).gain >= least_gain else None

    balanced = keeping(_BALANCED_SHARE)
    if measure(balanced).sell_rate >= todays_sell_rate:
        return {"careful": balanced, "balanced": balanced, "most": 0.0}
    careful = selling(todays_sell_rate + _SELL_RATE_MARGIN) or keeping(_CAREFUL_SHARE)
    return {"careful": max(careful, balanced), "balanced": balanced, "most": 0.0}


def _first_step(has_passed: Callable[[float], bool]) -> tuple[float, float]:
    """Return the two traced easings between which a condition first holds, or the last one twice if it never does."""
    for before, after in pairwise((0.0, *_EASINGS)):
        if has_passed(after):
            return before, after
    return _EASINGS[-1], _EASINGS[-1]


def _interpolate(low: float, high: float, value: Callable[[float], float], aim: float) -> float:
    """Return the easing from ``low`` to ``high`` at which a straight line through their values meets the aim."""
    rise = value(high) - value(low)
    if not rise:
        return high
    return low + (high - low) * min(max((aim - value(low)) / rise, 0.0), 1.0)
