"""Each rule of the verdict, on evidence that is written out by hand."""

import math

import pytest

from floorwise.backtesting.evidence import Evidence, ScenarioGain, Stake
from floorwise.backtesting.verdict import GRAVEST, decide
from floorwise.core.findings import Finding
from floorwise.core.words import Words
from floorwise.replay.paired import Estimate
from floorwise.totals.result import evidence_of

GAINS = (0.02, 0.05, 0.08)
LOSES = (-0.05, -0.03, -0.01)
UNPROVEN = Finding("unproven", "")


def scenario(low, lift, high, name="", rules_out=False):
    estimate = Estimate(1000 * lift, 1000 * low, 1000 * high, 1000.0)
    return ScenarioGain(estimate, Finding(f"only-{name}", ""), Finding(f"not-{name}", ""), rules_out)


def found(code, allows):
    return Finding(code, "", allows=allows)


def verdict(*scenario_gains, findings=(), auctions=200, **rest):
    decision = decide(Evidence(findings, auctions, scenario_gains, **rest), Words())
    return decision.verdict, decision.reason


@pytest.mark.parametrize(
    ("figures", "expected"),
    [
        (GAINS, ("adopt", "gain")),
        ((0.0001, 0.001, 0.002), ("adopt", "gain")),
        ((0.0001, 0.0009, 0.002), ("keep", "no-gain")),
        ((0.0, 0.05, 0.1), ("keep", "not-enough-data")),
        ((-0.01, 0.011, 0.03), ("keep", "not-enough-data")),
        ((-0.01, 0.01, 0.03), ("keep", "no-gain")),
        (LOSES, ("keep", "no-gain")),
    ],
)
def test_a_replay_is_adopted_only_if_its_whole_interval_gains(figures, expected):
    assert verdict(scenario(*figures)) == expected


def test_too_few_auctions_prove_nothing():
    assert verdict(scenario(*GAINS), auctions=199) == ("keep", "not-enough-data")


def test_a_blind_log_says_that_it_cannot_show_a_gain():
    whys = [decide(Evidence((), 500, [scenario(*LOSES)], is_blind=blind), Words()).why for blind in (True, False)]
    assert ["cannot show" in why for why in whys] == [True, False]


def test_a_finding_caps_the_verdict_and_the_gravest_is_the_reason():
    gains = scenario(*GAINS)
    assert verdict(gains, findings=[found("remark", "adopt")]) == ("adopt", "gain")
    assert verdict(gains, findings=[found("doubt", "experiment")]) == ("experiment", "doubt")
    assert verdict(scenario(*LOSES), findings=[found("doubt", "experiment")]) == ("keep", "no-gain")
    assert verdict(gains, findings=[found("doubt", "experiment"), found("fault", "keep")]) == ("keep", "fault")
    faults = [found(code, "keep") for code in ("fault", GRAVEST[3], GRAVEST[1])]
    assert verdict(gains, findings=[*faults, found(GRAVEST[0], "adopt")], auctions=10) == ("keep", GRAVEST[1])
    assert verdict(gains, findings=faults[:1], auctions=10) == ("keep", "not-enough-data")


def test_scenarios_that_disagree_ask_for_a_test():
    first, second = scenario(*GAINS, "first"), scenario(*GAINS, "second")
    third, fourth = scenario(*LOSES, "third"), scenario(*LOSES, "fourth")
    assert verdict(first, second) == ("adopt", "gain")
    assert verdict(third, first) == ("experiment", "only-first")
    assert verdict(first, second, third, fourth) == ("experiment", "not-third")
    assert verdict(first, scenario(*LOSES, rules_out=True)) == ("keep", "no-gain")


def test_a_gain_that_no_replay_can_prove_asks_for_a_test():
    assert verdict(scenario(*GAINS), unproven=UNPROVEN) == ("experiment", "unproven")
    assert verdict(scenario(*LOSES), unproven=UNPROVEN) == ("keep", "no-gain")


@pytest.mark.parametrize(
    ("arms", "expected"),
    [
        ([(0.01, 0.05)], ("adopt", "live-gain")),
        ([(-0.2, -0.1), (0.0005, 0.0015)], ("adopt", "live-gain")),
        ([(0.0004, 0.0015)], ("keep", "live-loss")),
        ([(0.0, 0.05)], ("experiment", "undecided")),
        ([(-0.05, 0.005)], ("experiment", "undecided")),
        ([(-0.05, 0.0049)], ("keep", "live-loss")),
        ([(-0.2, -0.1), (-math.inf, math.inf)], ("experiment", "undecided")),
    ],
)
def test_a_live_test_is_won_only_by_an_arm_whose_whole_interval_gains(arms, expected):
    assert verdict(arms=arms, auctions=0) == expected


@pytest.mark.parametrize(
    ("interval", "allows", "expected"),
    [
        ((0.01, 0.05), "adopt", ("adopt", "gain")),
        ((0.0005, 0.0015), "adopt", ("adopt", "gain")),
        ((0.0004, 0.0015), "adopt", ("keep", "no-gain")),
        ((0.01, 0.05), "experiment", ("experiment", "finding")),
        ((0.01, 0.05), "keep", ("keep", "finding")),
        ((0.0, 0.05), "adopt", ("keep", "not-enough-data")),
        ((-0.05, 0.04), "experiment", ("keep", "no-gain")),
        (None, "experiment", ("experiment", "floors-never-varied")),
        (None, "keep", ("keep", "finding")),
    ],
)
def test_the_verdict_on_a_report(interval, allows, expected):
    decision = decide(evidence_of(interval, 10_000, [found("finding", allows)]), Words())
    assert (decision.verdict, decision.reason) == expected


@pytest.mark.parametrize(
    ("lift", "worst_lift", "allows", "expected"),
    [
        (0.5, 0.4, "adopt", ("experiment", "bounded-risk")),  # a stake is never adopted
        (0.0011, -0.0199, "adopt", ("experiment", "bounded-risk")),
        (0.001, 0.0, "adopt", ("keep", "no-gain")),
        (0.5, -0.02, "adopt", ("keep", "no-gain")),
        (0.5, 0.4, "keep", ("keep", "finding")),
    ],
)
def test_unproven_floors_may_run_only_if_they_risk_little(lift, worst_lift, allows, expected):
    stake = Stake(lift=lift, worst_lift=worst_lift, allowed_loss=0.02)
    assert verdict(findings=[found("finding", allows)], stake=stake) == expected
