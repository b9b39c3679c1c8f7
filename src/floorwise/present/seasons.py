"""What a result says of other price levels, in the terminal and in the report alike."""

from __future__ import annotations

from collections.abc import Iterator
from typing import TYPE_CHECKING

from floorwise.core.words import amount, percent

if TYPE_CHECKING:
    from floorwise.pipeline.results import Backtest


def season_lines(result: Backtest) -> Iterator[str]:
    """Yield the gain in money, and the lift if prices move."""
    seasons = result.seasons
    say = result.detail.words.say
    if seasons.monthly_gain is not None and result.decision.verdict != "keep":
        yield f"At the usual prices, the gain is about {amount(seasons.monthly_gain, result.scope.currency)} a month."
    if not seasons.price_changes or not any(change.lift for change in seasons.price_changes):
        return
    _, third, fifth, _, up_fifth, up_third = (change.lift for change in seasons.price_changes)
    if_bids_stay = ", and bidders do not react" if result.breakdown.campaigns else ""
    falls = f"If prices fall by a fifth or a third{if_bids_stay}, the lift is {percent(fifth)} or {percent(third)}."
    if up_fifth is None or up_third is None:
        yield say("{falls} The log lacks the bids under its {floors}, so it cannot say what a rise does.", falls=falls)
    else:
        yield f"{falls} If they rise as much, it is {percent(up_fifth)} or {percent(up_third)}."
    if seasons.break_even_fall:
        yield say("These {floors} start to lose at a fall of {fall:.0%}.", fall=seasons.break_even_fall)
