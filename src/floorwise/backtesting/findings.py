"""What an evaluation shows beyond its figures, and the evidence that it hands to the verdict."""

from __future__ import annotations

import math
from collections.abc import Iterable, Iterator
from itertools import compress

import numpy as np
from scipy.special import ndtri

from floorwise.auction.mechanism import Mechanism
from floorwise.auction.sales import Reserves
from floorwise.auction.strategies import Strategy
from floorwise.backtesting.evaluation import Evaluation
from floorwise.backtesting.evidence import SHOWING_UNKNOWN, Evidence, ScenarioGain
from floorwise.backtesting.figures.price_changes import check_season
from floorwise.backtesting.gain_sources import check_gain_sources
from floorwise.backtesting.matching import check_terms
from floorwise.bidders.scenario import Role
from floorwise.checks.sensitivity.analyses import check_outliers, check_sensitivity
from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER
from floorwise.core.findings import Finding
from floorwise.core.words import counted
from floorwise.replay.comparison import FreeSlice
from floorwise.replay.intervals import MIN_DAYS
from floorwise.replay.pricing import stated_prices
from floorwise.replay.replay import largest

#: With a smaller share of blind auctions than this, the worst case is much like any other, and gets no warning.
_MIN_BLIND_SHARE = 0.01
#: If more than this share of the auctions whose floor changes are blind, a lack of gain says little.
_MOSTLY_BLIND = 0.3
#: A share that misses its limit by under this many standard errors may do so by chance.
_LIMIT_Z = 2
#: The chance of wrongly naming any segment as selling too seldom. It is split among them, by Bonferroni's rule.
_SEGMENT_ALPHA = 0.01
#: The most segments that a message lists.
_MAX_LISTED = 5
#: The errors that rounding may leave: in a share, and relative to a price.
_SHARE_ROUNDING = 1e-12
_PRICE_ROUNDING = 1e-9


def evidence_of(evaluation: Evaluation) -> Evidence:
    """Return the gain in each scenario that has a say, and everything that may hold the verdict back."""
    deciding = [scenario for scenario in evaluation.scenarios.all if scenario.role is not Role.SHOWN]
    gains = [
        ScenarioGain(
            estimate=evaluation.forecasts[scenario.name].estimate,
            if_only_here=scenario.if_gain_is_only_here,
            if_not_here=scenario.if_gain_is_not_here,
            rules_out=scenario.rules_out,
        )
        for scenario in deciding
    ]
    always_gains = all(gain.estimate.is_a_gain for gain in gains)
    objections = [scenario.if_gain_is_everywhere for scenario in deciding if scenario.if_gain_is_everywhere]
    unproven = objections[0] if objections else None

    findings = list(_findings(evaluation))
    # The sensitivity analyses replay the log many times, and matter only for floors that could be adopted.
    if always_gains and not unproven:
        findings += _sensitivity(evaluation)

    return Evidence(
        findings=findings,
        auctions=evaluation.auction_count,
        scenario_gains=gains,
        unproven=unproven,
        is_blind=not always_gains and _is_mostly_blind(evaluation),
    )


def _is_mostly_blind(evaluation: Evaluation) -> bool:
    """Return whether the changed floors often lie where the log may lack bids."""
    # Ask the guiding scenario, since inferred values may fill places that the logged bids leave open.
    paired = evaluation.scenarios.guide.adapted(evaluation.comparison.sample)
    return paired.blind_share > _MOSTLY_BLIND


def _findings(evaluation: Evaluation) -> Iterator[Finding]:
    """Yield the findings in the order in which a result lists its warnings."""
    problem = evaluation.problem
    pairing = evaluation.comparison.pairing
    yield from problem.findings
    if pairing.against:
        yield from check_terms(pairing.against, problem)
    if pairing.free:
        yield _note_free_slice(pairing.free, baseline_is_logged=pairing.against is None)

    for scenario in evaluation.scenarios.all:
        yield from scenario.findings()
        yield from evaluation.forecasts[scenario.name].findings

    if problem.seller.side.capabilities.reserve_is_ceiling:
        prices = [group.floors for group in stated_prices(evaluation.policy, problem)]
        yield from _ceilings_above_cost(prices, problem.outside)
    if evaluation.replayed.estimate.is_a_gain:
        sample = evaluation.comparison.sample
        yield from check_gain_sources(
            sample.replay.bids, sample.pairs.earned - sample.pairs.baseline, evaluation.buyers
        )
    if evaluation.setup.levels:
        yield from check_season(evaluation.seasons)
    yield from _under_floor_min(evaluation)
    yield from _check_sell_rate(evaluation)
    yield from _check_segment_sell_rates(evaluation)
    yield from _check_click_share(evaluation)

    if not (problem.campaigns or problem.terms.strategy is Strategy.FIXED):
        yield from _left_out_of_replay(problem.stated)
    yield from _notes_on_buyer_floors(evaluation)
    yield from _limits_of_the_log(evaluation)


def _sensitivity(evaluation: Evaluation) -> Iterator[Finding]:
    """Yield a finding for each thing that the log leaves unknown, and that could undo the gain."""
    comparison = evaluation.comparison
    estimate = evaluation.replayed.estimate
    knows_floors = evaluation.setup.no_other_floors
    if knows_floors is None:
        knows_floors = comparison.pairing.against is not None
    yield from check_sensitivity(evaluation.problem, comparison.pairing.on, estimate, knows_floors)
    yield from check_outliers(evaluation.problem, comparison.sample, estimate)


def _under_floor_min(evaluation: Evaluation) -> Iterator[Finding]:
    least = evaluation.problem.auctions.least_floor
    if least is None:
        return
    groups = stated_prices(evaluation.policy, evaluation.problem)
    share = sum(group.share * float((group.floors < least).mean()) for group in groups)
    if share:
        template = (
            "In {share:.0%} of the {auctions} these {floors} lie under a minimum that is set elsewhere, such as "
            "Prebid's floorMin or an opening price. It was scored in their place. To let them run, lower it."
        )
        yield Finding("under-floor-min", template, {"share": share})


def _note_free_slice(free: FreeSlice, baseline_is_logged: bool) -> Finding:
    template = (
        "{share:.1%} of the scored {auctions} ran with no {floor} and look like a random slice, so {floors} {under} "
        "the logged ones were scored on them alone."
    )
    if baseline_is_logged:
        template += " On those {auctions} the baseline is the {floor} that like {auctions} had."
    return Finding("floor-free-slice", template, {"share": free.share}, is_remark=True)


def _check_sell_rate(evaluation: Evaluation) -> Iterator[Finding]:
    """Yield a finding if too little sells. If that is so only when bids stay as they were, a live test may tell."""
    wanted = evaluation.problem.seller.limits.min_sell_rate
    replayed = evaluation.replayed
    if _is_met(replayed.sell_rate, wanted, replayed.effective_size):
        return
    believed = evaluation.believed
    may_be_met = _is_met(believed.sell_rate, wanted, believed.effective_size)
    yield Finding(
        "limit-not-met",
        "The {sell_rate} is only {rate:.1%}, under --min-sell-rate {wanted:g}.",
        {"rate": replayed.sell_rate, "wanted": wanted},
        allows="experiment" if may_be_met else "keep",
    )


def _check_segment_sell_rates(evaluation: Evaluation) -> Iterator[Finding]:
    limits = evaluation.problem.seller.limits
    if not limits.sell_rate_by:
        return
    short = _short_segments(evaluation, limits.sell_rate_by)
    if short:
        template = (
            "The {sell_rate} is under --min-sell-rate {wanted:g} for {names}, where a {lower} {floor} would raise it."
        )
        values = {"wanted": limits.min_sell_rate, "names": ", ".join(map(repr, short[:_MAX_LISTED]))}
        yield Finding("limit-not-met", template, values, allows="keep")


def _check_click_share(evaluation: Evaluation) -> Iterator[Finding]:
    wanted = evaluation.problem.seller.limits.min_click_share
    if not wanted:
        return
    clicks, _, clicks_with_no_floor = evaluation.measures["clicks"]
    share = clicks / (clicks_with_no_floor or 1.0)
    if not _is_met(share, wanted, evaluation.replayed.effective_size):
        template = "Only {share:.1%} of the clicks remain, under --min-click-share {wanted:g}."
        yield Finding("limit-not-met", template, {"share": share, "wanted": wanted}, allows="keep")


def _short_segments(evaluation: Evaluation, column: str) -> list[str]:
    """Return the values that clearly sell too seldom, allowing for how many are looked at."""
    problem = evaluation.problem
    paired = evaluation.comparison.sample
    labels = problem.columns.categories(column)
    segment = labels.codes + 1  # segment 0 is for a missing value
    counts = np.maximum(np.bincount(segment, minlength=len(labels.levels) + 1), 1)

    def sell_rates(reserves: Reserves) -> Floats:
        return np.bincount(segment, paired.replay.outcome(reserves).sold, len(counts)) / counts

    rate = sell_rates(largest(paired.floors).reserves)
    # No segment is asked to sell more than it would at the lowest floor allowed.
    attainable = sell_rates(Reserves(problem.seller.least(problem.columns)))
    wanted = np.minimum(attainable, problem.seller.limits.min_sell_rate or 0.0)

    z = -ndtri(_SEGMENT_ALPHA / len(counts))
    standard_error = np.sqrt(wanted * (1 - wanted) / counts)
    is_short = rate < wanted - z * standard_error - _SHARE_ROUNDING
    return list(compress(labels.levels, is_short[1:]))


def _is_met(share: float, wanted: float | None, auctions: float) -> bool:
    """Return whether a share reaches its limit, or misses it by no more than chance may."""
    if not wanted:
        return True
    standard_error = math.sqrt(wanted * (1 - wanted) / auctions)
    return share >= wanted - _LIMIT_Z * standard_error - _SHARE_ROUNDING


def _notes_on_buyer_floors(evaluation: Evaluation) -> Iterator[Finding]:
    if BIDDER in evaluation.policy.features:
        yield Finding(
            "priced-on-own-bids",
            "A bidder whose reserve follows its own past bids has a reason to bid less keenly. The replay supposes "
            "that none does.",
            is_remark=True,
        )
    elif evaluation.problem.need_mechanism().buyer_rule:
        template = (
            "No buyer's own {floor} earned clearly more than a common one, so all get the same. Bring a longer log."
        )
        yield Finding("no-buyer-floors", template, is_remark=True)


def _limits_of_the_log(evaluation: Evaluation) -> Iterator[Finding]:
    """Yield what the log cannot show: which ads were seen, how days differ, and bids under its floors."""
    if evaluation.problem.terms.hides_showing and not evaluation.problem.has_prices_paid:
        yield SHOWING_UNKNOWN
    if evaluation.days is not None and evaluation.days < MIN_DAYS and not evaluation.scenarios.guide.leads:
        yield Finding(
            "few-days",
            "The scored {auctions} ran on {span}, too few to show how the gain varies. So the interval allows for a "
            "shift of all prices. From {enough} days on, it is usually narrower.",
            {"span": counted(evaluation.days, "day"), "enough": MIN_DAYS},
            is_remark=True,
        )
    if evaluation.tally.blind > _MIN_BLIND_SHARE * evaluation.weight:
        yield Finding(
            "blind-traffic",
            "In {share:.1%} of the scored {auctions} a {floor} lies {under} the logged one, where the log may not show "
            "the bids. The worst case was assumed there. To learn whether {lower} {floors} pay, run a random share of "
            "the {auctions} with no {floor}.",
            {"share": evaluation.tally.blind / evaluation.weight},
        )


def _ceilings_above_cost(prices: Iterable[Floats], cost: Floats) -> Iterator[Finding]:
    """Yield a finding if ceilings pass the cost of buying elsewhere. A replay lowers them, which flatters them."""
    is_sound = np.all([(ceilings > 0) & (ceilings <= cost * (1 + _PRICE_ROUNDING)) for ceilings in prices], axis=0)
    if not is_sound.all():
        yield Finding(
            "ceiling-above-cost",
            "In {share:.1%} of the tenders the ceiling is missing or above the cost of buying elsewhere, so they "
            "would cost more than is shown. Lower those ceilings to that cost.",
            {"share": float(np.mean(~is_sound))},
            allows="keep",
        )


def _left_out_of_replay(mechanism: Mechanism) -> Iterator[Finding]:
    """Yield what a replay of these rules leaves out, if nothing is known of how bidders set their bids."""
    if mechanism.capabilities.sells_clicks:
        yield Finding(
            "short-run",
            "Advertisers have budgets, and change their bids when prices rise. The replay leaves both out, so "
            "it shows the short-run effect. Pass --strategy and --budget to see what is left once they have settled.",
            is_remark=True,
        )
    if mechanism.side.capabilities.reserve_is_ceiling:
        yield Finding(
            "ceiling-must-be-told",
            "A ceiling saves money only if firms are told it before they bid. Check too that you may set it under the "
            "costed estimate: some laws forbid that, such as Japan's for public works.",
        )
