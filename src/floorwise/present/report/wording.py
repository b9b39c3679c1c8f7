"""Words and figures as a report writes them, for a reader who has not seen the manual."""

from __future__ import annotations

from collections.abc import Iterable
from dataclasses import replace

from floorwise.core.words import Words, amount, plain_number

_WHOLE_FROM = 1000  # a price this high is written without cents
_WHOLE_SUMS_FROM = 100
_SMALL_PRICE_DIGITS = 3  # significant ones, of a price under 1


def readers_words(words: Words, price_unit: str | None) -> Words:
    """Return the terms of the reader's trade. Those who quote prices by the thousand sell ads, and speak of fill."""
    if words.sell_rate != Words().sell_rate:
        return words
    if price_unit == "cpm":
        return replace(words, sell_rate="fill", sold="filled", unsold="unfilled")
    return replace(words, sell_rate="share sold")


def price_text(value: float) -> str:
    """Write a price as a price list would: ``0.20``, ``0.699``, ``12.35`` or ``1,250``."""
    if abs(value) >= _WHOLE_FROM:
        return f"{value:,.0f}"
    if abs(value) >= 1:
        return f"{value:.2f}"
    digits = plain_number(float(f"{value:.{_SMALL_PRICE_DIGITS}g}"))
    whole, _, fraction = digits.partition(".")
    return f"{whole}.{fraction:0<2}"


def floor_text(floor: float | None, is_mean: bool = False) -> str:
    """Write a floor. It is None if it is unknown, and a mean if it stands for several."""
    if floor is None:
        return ""
    if not floor:
        return "none"
    return f"~{price_text(floor)}" if is_mean else price_text(floor)


def gain_text(gain: float, currency: str | None) -> str:
    """Write a sum of money with its sign."""
    return f"{'+' if gain > 0 else ''}{amount(gain + 0.0, currency)}"  # never -0


def largest_size(gains: Iterable[float | None]) -> float:
    """Return the size of the largest gain or loss that is known."""
    return max((abs(gain) for gain in gains if gain is not None), default=0.0)


def gain_in_column(gain: float, largest: float) -> str:
    """Write one of a column of gains, all with the same decimals: none if the ``largest`` is large."""
    decimals = 0 if largest >= _WHOLE_SUMS_FROM else 2
    return f"{gain:+,.{decimals}f}" if round(gain, decimals) else "0"


def range_text(interval: tuple[float, float] | None) -> str:
    """Write the interval of a lift."""
    return "too few to say" if interval is None else "{:+.1%} to {:+.1%}".format(*interval)
