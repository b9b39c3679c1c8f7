"""What a result says of other price levels, in the terminal and in the report alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from floorwise.core.words import amount, percent

if TYPE_CHECKING:
    from floorwise.backtesting.results import Backtest


def season_lines(result: Backtest) -> Iterator[str]:
    """Yield the gain in money, and the lift if prices move."""
    seasons = result.seasons
    say = result.detail.words.say
    for case in result.headlines or [result.detail.replayed]:
        if case.monthly_gain is not None and result.decision.verdict != "keep":
            condition = f", {case.phrase}" if result.scenarios else ""
            yield f"The gain is about {amount(case.monthly_gain, result.scope.currency)} a month{condition}."

    if not any(change.lift for change in seasons.price_changes):
        return
    _, down_third, down_fifth, _, up_fifth, up_third = (change.lift for change in seasons.price_changes)
    condition = f", and {result.detail.at_other_prices.phrase}" if result.scenarios else ""
    lifts = f"{percent(down_fifth)} or {percent(down_third)}"
    falls = f"If prices fall by a fifth or a third{condition}, the lift is {lifts}."
    if up_fifth is None or up_third is None:
        yield say("{falls} The log lacks the bids under its {floors}, so it cannot say what a rise does.", falls=falls)
    else:
        yield f"{falls} If they rise as much, it is {percent(up_fifth)} or {percent(up_third)}."
    if seasons.break_even_fall:
        yield say("These {floors} start to lose at a fall of {fall:.0%}.", fall=seasons.break_even_fall)
