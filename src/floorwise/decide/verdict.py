"""From a lift and its interval to advice."""

from __future__ import annotations

from typing import NamedTuple

from floorwise.core.errors import Notice
from floorwise.policy.provenance import Verdict
from floorwise.policy.seller import Limits
from floorwise.read.audit import Audit
from floorwise.read.checks.agreement import MISMATCH, NOT_ENFORCED, OTHER_DEMAND
from floorwise.read.log import AuctionLog
from floorwise.replay.paired import Estimate

#: The interval's error rates are measured from this many held-out auctions up.
MIN_AUCTIONS = 200

#: What each reason means to the reader.
REASONS = {
    "gain": "These floors earn more than what runs today, by more than luck can explain.",
    "gain-if-bidders-adjust": "These floors pay only if bidders adjust to them. Only a live test can tell.",
    "gain-if-bidders-ignore": "These floors pay only if bidders don't react to them. Only a live test can tell.",
    "gain-if-model-holds": "These floors pay if bidders behave as the model supposes. Only a live test can tell.",
    "no-gain": "These floors show no gain over what runs today.",
    "not-enough-data": "There is not enough data to tell a gain from luck. Come back with a longer log.",
    "possible-leak": "A column seems to give away the outcome. Name it in --features or --exclude, and fit again.",
    "seen-in-training": "The model has seen these auctions. Backtest on later ones.",
    "live-gain": "In the live test, an arm earns more than what runs today.",
    "live-loss": "In the live test, no arm can gain even half a percent over what runs today. End it.",
    "undecided": "The live test has no winner yet. Let it run: it may be read as often as you like.",
    "split-mismatch": "The arms did not get their planned traffic, so they may differ in more than floors.",
    "limit-not-met": "These floors do not meet the seller's limits.",
    "one-buyer": "The gain rests on one buyer, who can take it away. Only a live test can tell.",
    "one-price": "The gain rests on one repeated price, which its buyer can lower. Only a live test can tell.",
}
#: Warnings of a log that no replay of it can get past, the gravest first. Each is also a reason for ``keep``.
OBSTACLES = (MISMATCH, "hidden-top-bid", "another-unit", "no-second-bids", NOT_ENFORCED, OTHER_DEMAND)


class Decision(NamedTuple):
    """A verdict, the code of its reason, and that reason in words."""

    verdict: Verdict
    reason: str
    why: str

    @classmethod
    def of(cls, verdict: Verdict, reason: str) -> Decision:
        """Give a verdict for one of the ``REASONS``."""
        return cls(verdict, reason, REASONS[reason])


def obstacle(audit: Audit, limits: Limits) -> Notice | None:
    """Return the gravest warning that says that a replay does not describe this log."""
    has_fallback = limits.unsold_value is not None or limits.unsold_value_column is not None
    return next(
        filter(None, (audit.warning(code) for code in OBSTACLES if code != OTHER_DEMAND or not has_fallback)), None
    )


def decide(estimate: Estimate, auctions: int, blocker: str | None = None, adjusted: Estimate | None = None) -> Decision:
    """Advise ``adopt`` only if the whole interval lies above zero and nothing stands in the way.

    At first price, ``adjusted`` is the second scenario. Both must show a gain; one alone calls for a live test.
    """
    if auctions < MIN_AUCTIONS and blocker != "seen-in-training":
        return Decision.of("keep", "not-enough-data")
    if blocker:
        return Decision.of("keep", blocker)
    scenarios = [estimate] if adjusted is None else [estimate, adjusted]
    if all(each.low > 0 for each in scenarios):
        return Decision.of("adopt", "gain")
    if any(each.low > 0 for each in scenarios):
        return Decision.of("experiment", "gain-if-bidders-ignore" if estimate.low > 0 else "gain-if-bidders-adjust")
    promising = any(each.gain > 0.01 * each.baseline for each in scenarios)
    return Decision.of("keep", "not-enough-data" if promising else "no-gain")


def within_reach(decision: Decision, log: AuctionLog) -> Decision:
    """Ask for a live test where a replay cannot prove a gain: winners' values are hidden, or tenders are
    first-price."""
    mechanism = log.need_mechanism()
    if decision.reason.startswith("gain") and (
        mechanism.hides_top_bid or (log.is_tender and mechanism.given_values and decision.verdict == "adopt")
    ):
        return Decision.of("experiment", "gain-if-model-holds")
    return decision
