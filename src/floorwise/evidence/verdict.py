"""From a lift and its interval to advice."""

from __future__ import annotations

from typing import NamedTuple

from floorwise.evidence.trial import Estimate
from floorwise.policies.provenance import Verdict

#: The interval's error rates are measured from this many held-out auctions up.
MIN_AUCTIONS = 200

#: What each reason means to the reader.
REASONS = {
    "gain": "These floors earn more than what runs today, by more than luck can explain.",
    "gain-if-bidders-adjust": "These floors pay only if bidders adjust to them. Only a live test can tell.",
    "gain-if-bidders-ignore": "These floors pay only if bidders don't react to them. Only a live test can tell.",
    "no-gain": "These floors show no gain over what runs today.",
    "not-enough-data": "There is not enough data to tell a gain from luck. Come back with a longer log.",
    "possible-leak": "A column seems to give away the outcome. Name it in --features or --exclude, and fit again.",
    "seen-in-training": "The model has seen these auctions. Backtest on later ones.",
    "live-gain": "In the live test, an arm earns more than what runs today.",
    "live-loss": "In the live test, no arm can gain even half a percent over what runs today. End it.",
    "undecided": "The live test has no winner yet. Let it run: it may be read as often as you like.",
    "split-mismatch": "The arms did not get their planned traffic, so they may differ in more than floors.",
    "limit-not-met": "These floors do not meet the seller's limits.",
}


class Decision(NamedTuple):
    """A verdict, and a key of ``REASONS``."""

    verdict: Verdict
    reason: str


def decide(estimate: Estimate, auctions: int, blocker: str | None = None, adjusted: Estimate | None = None) -> Decision:
    """Advise ``adopt`` only if the whole interval lies above zero and nothing stands in the way.

    At first price, ``adjusted`` is the second scenario. Both must show a gain; one alone calls for a live test.
    """
    if auctions < MIN_AUCTIONS and blocker != "seen-in-training":
        return Decision("keep", "not-enough-data")
    if blocker:
        return Decision("keep", blocker)
    scenarios = [estimate] if adjusted is None else [estimate, adjusted]
    if all(each.low > 0 for each in scenarios):
        return Decision("adopt", "gain")
    if any(each.low > 0 for each in scenarios):
        return Decision("experiment", "gain-if-bidders-ignore" if estimate.low > 0 else "gain-if-bidders-adjust")
    promising = any(each.gain > 0.01 * each.baseline for each in scenarios)
    return Decision("keep", "not-enough-data" if promising else "no-gain")
