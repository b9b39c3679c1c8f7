"""How bidders set their bids. Most of those in advertising are programs, which scale all their bids by one factor."""

from __future__ import annotations

from enum import IntEnum

from floorwise.core.names import words_in

#: The keys in ``Bids.numbers`` of each bid's ``Strategy``, and of its bidder's daily budget.
STRATEGY = "strategy"
BUDGET = "budget"


class Strategy(IntEnum):
    """What a bidder holds steady when floors change."""

    UNKNOWN = -1
    FIXED = 0  # its bids
    BUDGET = 1  # its spending, by bidding less
    THROTTLE = 2  # its spending, by sitting auctions out
    TARGET = 3  # what it pays as a share of the value that it wins
    VOLUME = 4  # its number of wins

    @property
    def word(self) -> str:
        """What options and results call it."""
        return self.name.lower()


STRATEGY_WORDS = [strategy.word for strategy in Strategy if strategy is not Strategy.UNKNOWN]
_SYNONYMS = {
    Strategy.FIXED: "manual, manual cpc, manual cpm, static",
    Strategy.BUDGET: "paced, pacing, lowest cost, maximize clicks, maximize conversions, max clicks, max conversions",
    Strategy.THROTTLE: "throttled, throttling",
    Strategy.TARGET: "target cpa, target roas, tcpa, troas, cpa, roas, cost cap",
    Strategy.VOLUME: "guaranteed",
}


def strategy_named(text: str) -> Strategy:
    """Return the strategy that a word stands for, be it floorwise's own or an ad platform's."""
    phrase = " ".join(words_in(text.lower()))
    for strategy, synonyms in _SYNONYMS.items():
        if phrase == strategy.word or phrase in synonyms.split(", "):
            return strategy
    return Strategy.UNKNOWN
