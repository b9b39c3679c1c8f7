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
from floorwise.backtesting.evidence import SHOWING_UNKNOWN, Evidence, Outlook
from floorwise.backtesting.figures.price_changes import check_season
from floorwise.backtesting.gain_sources import narrow_source
from floorwise.backtesting.matching import check_terms
from floorwise.bidders.scenario import Role
from floorwise.checks.sensitivity.weighing import check_outliers, check_sensitivity
from floorwise.core.arrays import Floats
from floorwise.core.columns import BIDDER
from floorwise.core.findings import Finding
from floorwise.core.words import counted
from floorwise.replay.comparison import FreeSlice
from floorwise.replay.intervals import MIN_DAYS
from floorwise.replay.pricing import stated_prices
from floorwise.replay.replay import largest

_WORTH_SAYING = 0.01  # of the auctions: with fewer that are blind, the worst case is much like any other
_MOSTLY_BLIND = 0.3  # of the auctions whose floor changes


def evidence_of(evaluation: Evaluation) -> Evidence:
    """Return the gain in each scenario that has a say, and everything that may hold the verdict back."""
    deciding = [scenario for scenario in evaluation.scenarios.all if scenario.role is not Role.SHOWN]
    unproven = next(filter(None, (scenario.if_gain_is_everywhere for scenario in deciding)), None)
    findings = list(_findings(evaluation))
    always_gains = all(evaluation.forecasts[scenario.name].estimate.is_a_gain for scenario in deciding)
    if always_gains and not unproven:
        findings += _sensitivity(evaluation)
    return Evidence(
        findings=findings,
        auctions=evaluation.auction_count,
        outlooks=[
            Outlook(
                evaluation.forecasts[scenario.name].estimate,
                scenario.if_gain_is_only_here,
                scenario.if_gain_is_not_here,
                scenario.rules_out,
            )
            for scenario in deciding
        ],
        unproven=unproven,
        is_blind=not always_gains and _is_mostly_blind(evaluation),
    )


def _is_mostly_blind(evaluation: Evaluation) -> bool:
    """The guide's replay is asked, since inferred values may fill places that the logged bids leave open."""
    return evaluation.scenarios.guide.adapted(evaluation.comparison.sample).blind_share > _MOSTLY_BLIND


def _findings(evaluation: Evaluation) -> Iterator[Finding]:
    """Yield the findings in the order in which a result lists its warnings."""
    problem = evaluation.problem
    pairing = evaluation.comparison.pairing
    yield from problem.findings
    if pairing.against:
        yield from check_terms(pairing.against, problem)
    if pairing.free:
        yield _free_slice(pairing.free, pairing.against is None)
    for scenario in evaluation.scenarios.all:
        yield from scenario.findings()
        yield from evaluation.forecasts[scenario.name].findings
    prices = (group.floors for group in stated_prices(evaluation.policy, problem))
    if problem.seller.side.capabilities.reserve_is_ceiling:
        yield from _ceilings_above_cost(prices, problem.outside)
    if evaluation.replayed.estimate.is_a_gain:
        sample = evaluation.comparison.sample
        yield from narrow_source(sample.replay.bids, sample.pairs.earned - sample.pairs.baseline, evaluation.buyers)
    yield from check_season(evaluation.seasons) if evaluation.setup.levels else ()
    yield from _under_floor_min(evaluation)
    yield from _unmet_limits(evaluation)
    if not (problem.campaigns or problem.terms.strategy is Strategy.FIXED):
        yield from _left_out_of_replay(problem.stated)
    yield from _caveats(evaluation)


def _sensitivity(evaluation: Evaluation) -> Iterator[Finding]:
    """Floors that would be adopted must also survive what the log leaves unknown."""
    comparison = evaluation.comparison
    estimate = evaluation.replayed.estimate
    stated = evaluation.setup.no_other_floors
    knows_floors = comparison.pairing.against is not None if stated is None else stated
    yield from check_sensitivity(evaluation.problem, comparison.pairing.on, estimate, knows_floors)
    yield from check_outliers(evaluation.problem, comparison.sample, estimate)


def _under_floor_min(evaluation: Evaluation) -> Iterator[Finding]:
    least = evaluation.problem.auctions.least_floor
    if least is None:
        return
    groups = stated_prices(evaluation.policy, evaluation.problem)
    if share := sum(group.share * float((group.floors < least).mean()) for group in groups):
        template = (
            "In {share:.0%} of the {auctions} these {floors} lie under a minimum that is set elsewhere, such as "
            "Prebid's floorMin or an opening price. It was scored in their place. To let them run, lower it."
        )
        yield Finding("under-floor-min", template, {"share": share})


def _free_slice(free: FreeSlice, is_baseline: bool) -> Finding:
    template = (
        "{share:.1%} of the scored {auctions} ran with no {floor} and look like a random slice, so {floors} {under} "
        "the logged ones were scored on them alone."
    )
    if is_baseline:
        template += " On those {auctions} the baseline is the {floor} that like {auctions} had."
    return Finding("floor-free-slice", template, {"share": free.share}, is_remark=True)


def _unmet_limits(evaluation: Evaluation) -> Iterator[Finding]:
    """A limit that is missed only if bids stay as they were calls for a live test, and any other for keeping."""
    limits = evaluation.problem.seller.limits
    replayed = evaluation.replayed
    believed = evaluation.believed
    if not _is_met(replayed.sell_rate, limits.min_sell_rate, replayed.effective_size):
        may_be_met = _is_met(believed.sell_rate, limits.min_sell_rate, believed.effective_size)
        yield Finding(
            "limit-not-met",
            "The {sell_rate} is only {rate:.1%}, under --min-sell-rate {wanted:g}.",
            {"rate": replayed.sell_rate, "wanted": limits.min_sell_rate},
            allows="experiment" if may_be_met else "keep",
        )
    if limits.sell_rate_by and (short := _short_segments(evaluation, limits.sell_rate_by)):
        template = (
            "The {sell_rate} is under --min-sell-rate {wanted:g} for {names}, where a {lower} {floor} would raise it."
        )
        values = {"wanted": limits.min_sell_rate, "names": ", ".join(map(repr, short[:5]))}
        yield Finding("limit-not-met", template, values, allows="keep")
    if limits.min_click_share:
        clicks, _, unfloored = evaluation.measures["clicks"]
        share = clicks / (unfloored or 1.0)
        if not _is_met(share, limits.min_click_share, replayed.effective_size):
            template = "Only {share:.1%} of the clicks remain, under --min-click-share {wanted:g}."
            yield Finding("limit-not-met", template, {"share": share, "wanted": limits.min_click_share}, allows="keep")


def _short_segments(evaluation: Evaluation, column: str) -> list[str]:
    """Return the values that clearly sell too seldom, allowing for how many are looked at."""
    problem = evaluation.problem
    paired = evaluation.comparison.sample
    labels = problem.columns.categories(column)
    sides = (largest(paired.floors).reserves, Reserves(problem.seller.least(problem.columns)))
    counts = np.maximum(np.bincount(labels.codes + 1, minlength=len(labels.levels) + 1), 1)
    rate, most = (
        np.bincount(labels.codes + 1, paired.replay.outcome(side).sold, len(counts)) / counts for side in sides
    )
    wanted = np.minimum(most, problem.seller.limits.min_sell_rate or 0.0)
    is_short = rate < wanted + ndtri(0.01 / len(counts)) * np.sqrt(wanted * (1 - wanted) / counts) - 1e-12
    return list(compress(labels.levels, is_short[1:]))


def _is_met(share: float, wanted: float | None, auctions: float) -> bool:
    """A share that falls short by under two standard errors may do so by chance."""
    return not wanted or share >= wanted - 2 * math.sqrt(wanted * (1 - wanted) / auctions) - 1e-12


def _caveats(evaluation: Evaluation) -> Iterator[Finding]:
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
    if evaluation.tally.blind > _WORTH_SAYING * evaluation.weight:
        yield Finding(
            "blind-traffic",
            "In {share:.1%} of the scored {auctions} a {floor} lies {under} the logged one, where the log may not show "
            "the bids. The worst case was assumed there. To learn whether {lower} {floors} pay, run a random share of "
            "the {auctions} with no {floor}.",
            {"share": evaluation.tally.blind / evaluation.weight},
        )


def _ceilings_above_cost(prices: Iterable[Floats], cost: Floats) -> Iterator[Finding]:
    """A replay takes a ceiling above the cost of buying elsewhere for that cost, which flatters the policy."""
    is_sound = np.all([(ceilings > 0) & (ceilings <= cost * (1 + 1e-9)) for ceilings in prices], axis=0)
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
