"""``decide``: from evidence to advice. ``RULES`` is all that there is, and nothing changes its answer afterwards."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial

from floorwise.backtesting.evidence import Evidence
from floorwise.core.findings import Finding, Verdict
from floorwise.core.words import Words
from floorwise.replay.paired import LEAST_LIFT, MIN_AUCTIONS

#: Findings that no amount of data gets past, the gravest first. Each makes any other reason beside the point.
GRAVEST = (
    "split-mismatch",
    "filled-only",
    "replay-mismatch",
    "hidden-top-bid",
    "another-unit",
    "no-second-bids",
    "floors-not-enforced",
    "other-demand",
    "several-slots",
    "ids-unclear",
    "tied-bids",
    "soft-floor",
    "floor-unclear",
    "ceiling-above-cost",
    "seen-in-training",
)
#: A lift above this is worth a longer log, even if its interval includes zero.
_PROMISING_LIFT = 0.01
#: A live test goes on while some arm's lift may be this large.
_WORTHWHILE_LIFT = 0.005

GAIN = Finding("gain", "These {floors} {earn} more than what runs today, by more than luck can explain.")
NO_GAIN = Finding("no-gain", "These {floors} show no gain over what runs today.")
CANNOT_SHOW = Finding(
    "no-gain",
    "This log cannot show whether these {floors} gain. They lie {under} the logged ones, where it may lack bids, so "
    "the lift is a worst case. To find out, run a random share of the {auctions} with no {floor}.",
)
NOT_ENOUGH_DATA = Finding(
    "not-enough-data", "There is not enough data to tell a gain from luck. Come back with a longer log."
)
NEVER_VARIED = Finding(
    "floors-never-varied",
    "The floors in this report have not varied, so it cannot show what others would earn. These are a first plan to "
    "find out. If floors did vary, give them with --floor-history.",
)
BOUNDED_RISK = Finding("bounded-risk", "These {floors} are not proven, but what they can lose is within your limit.")
VARIED_AT_RANDOM = Finding("bounded-risk", "These {floors} vary at random, at a likely cost that is within your limit.")
LIVE_GAIN = Finding("live-gain", "In the live test, an arm {earns} more than what runs today.")
LIVE_LOSS = Finding("live-loss", "In the live test, no arm can gain even half a percent over what runs today. End it.")
UNDECIDED = Finding("undecided", "The live test has no winner yet. Let it run: it may be read as often as you like.")


@dataclass(frozen=True)
class Decision:
    """A verdict, the code of its reason, and that reason in the user's words."""

    verdict: Verdict
    reason: str
    why: str


def decide(evidence: Evidence, words: Words) -> Decision:
    """Return the verdict of the first rule that finds a reason."""
    for verdict, rule in RULES:
        reason = rule(evidence)
        if reason is not None:
            return Decision(verdict, reason.code, reason.notice(words).message)
    raise AssertionError("the last rule always finds a reason")


def _grave_finding(evidence: Evidence) -> Finding | None:
    grave = [finding for finding in evidence.findings if finding.allows == "keep" and finding.code in GRAVEST]
    return min(grave, key=lambda finding: GRAVEST.index(finding.code), default=None)


def _too_few_replayed(evidence: Evidence) -> Finding | None:
    return NOT_ENOUGH_DATA if evidence.scenario_gains and evidence.auctions < MIN_AUCTIONS else None


def _finding_that_allows(verdict: Verdict, evidence: Evidence) -> Finding | None:
    return next((finding for finding in evidence.findings if finding.allows == verdict), None)


def _no_scenario_gains(evidence: Evidence) -> Finding | None:
    # Where some scenarios are likely enough to rule floors out, a gain in the others is not worth a test.
    decisive = [scenario for scenario in evidence.scenario_gains if scenario.rules_out] or evidence.scenario_gains
    estimates = [scenario.estimate for scenario in decisive]
    if not estimates or any(estimate.is_a_gain for estimate in estimates):
        return None
    is_promising = any(estimate.gain > _PROMISING_LIFT * estimate.baseline for estimate in estimates)
    if is_promising:
        return NOT_ENOUGH_DATA
    return CANNOT_SHOW if evidence.is_blind else NO_GAIN


def _arm_gains(interval: tuple[float, float]) -> bool:
    low, high = interval
    return low > 0 and (low + high) / 2 >= LEAST_LIFT


def _no_arm_can_gain(evidence: Evidence) -> Finding | None:
    hopeful = [(low, high) for low, high in evidence.arms if _arm_gains((low, high)) or high >= _WORTHWHILE_LIFT]
    return LIVE_LOSS if evidence.arms and not hopeful else None


def _stake_is_not_worth_it(evidence: Evidence) -> Finding | None:
    stake = evidence.stake
    if stake is None:
        return None
    gains_enough = stake.lift > stake.least_lift
    risk_is_allowed = stake.worst_lift > -stake.allowed_loss
    return None if gains_enough and risk_is_allowed else NO_GAIN


def _stake_is_unproven(evidence: Evidence) -> Finding | None:
    return BOUNDED_RISK if evidence.stake else None


def _no_arm_gains_yet(evidence: Evidence) -> Finding | None:
    return UNDECIDED if evidence.arms and not any(map(_arm_gains, evidence.arms)) else None


def _not_every_scenario_gains(evidence: Evidence) -> Finding | None:
    gaining = [scenario for scenario in evidence.scenario_gains if scenario.estimate.is_a_gain]
    failing = [scenario for scenario in evidence.scenario_gains if not scenario.estimate.is_a_gain]
    if not (gaining and failing):
        return None
    if len(gaining) == 1:
        return gaining[0].if_only_here
    return failing[0].if_not_here


def _replay_cannot_prove(evidence: Evidence) -> Finding | None:
    return evidence.unproven


def _otherwise(evidence: Evidence) -> Finding:
    return LIVE_GAIN if evidence.arms else GAIN


#: A scenario or an arm "gains" if its whole 95% interval lies above zero, and its lift is at least 0.1%.
RULES: tuple[tuple[Verdict, Callable[[Evidence], Finding | None]], ...] = (
    ("keep", _grave_finding),
    ("keep", _too_few_replayed),
    ("keep", partial(_finding_that_allows, "keep")),
    ("keep", _no_scenario_gains),
    ("keep", _no_arm_can_gain),
    ("keep", _stake_is_not_worth_it),
    ("experiment", _stake_is_unproven),
    ("experiment", _no_arm_gains_yet),
    ("experiment", _not_every_scenario_gains),
    ("experiment", _replay_cannot_prove),
    ("experiment", partial(_finding_that_allows, "experiment")),
    ("adopt", _otherwise),
)
