"""Learning for the settled market, by any method.

Learners climb each auction's own curve, but a campaign ties its auctions together. So they are given a surrogate: the
same auctions, changed so that plain learning gives floors that suit the settled market. Two changes are tried on pilot
fits, and the settled replay chooses.

1. All bids are multiplied by one number, which multiplies the floors.
2. Bids are also moved to where they would settle, and each sale counts what it is worth once its winner has reacted.
   Those worths are the Lagrange multipliers of the campaigns' constraints, found for each strategy by finite
   differences. That assumes one multiplier for all the campaigns of a strategy.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.auction.bids import PAID_WORTH, WON_WORTH
from floorwise.auction.sales import Reserves
from floorwise.auction.strategies import Strategy
from floorwise.bidders.automatic.settling import ReactingMarket, Settled
from floorwise.bidders.hidden_bids import hides_low_bids
from floorwise.core.arrays import Floats, Mask
from floorwise.core.draws import Draw
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.replay.campaigns import Campaigns
from floorwise.replay.pricing import priced
from floorwise.replay.problem import Problem
from floorwise.replay.replay import Mixture, Priced

_PILOT_BIDS = 90_000
_MOST_BIDS = 500_000  # curves of worth are slow to trace and to climb
_MULTIPLES = (0.05, 0.3, 0.5, 0.7, 0.85, 1.0, 1.2, 1.5)
_FINE_MULTIPLES = (0.7, 0.85, 1.0, 1.15)
_ROUNDS = 15
_DIFFERENCE_STEP = 0.04  # in the controls
_LARGEST_MULTIPLIERS = (0.95, 2.5, 1.5)  # for budgets, targets and volumes
_PAST_THE_PEAK = 0.99  # of the best earnings; once trials fall on from under that, no higher multiple is tried
_TIE = 0.0005  # of the revenue; of floors that earn alike, the lowest are the safest
_ENOUGH_FREE = 500  # auctions of the control, for them to stand for all


class Trial(NamedTuple):
    """A multiple of a pilot's floors, and where the market settles under them."""

    multiple: float
    floors: Mixture
    settled: Settled

    @property
    def earned(self) -> float:
        """The seller's payoff there."""
        return float(self.settled.takings.earned[0])


class _Worths(NamedTuple):
    """For each campaign, what the seller gains by a unit that it pays, a unit of its winning bids, and an item won."""

    per_payment: Floats
    per_bid: Floats
    per_win: Floats


def for_settled_market(problem: Problem, campaigns: Campaigns, fit: Callable[[Problem], Policy]) -> Problem:
    """Return the surrogate problem. ``fit`` learns floors from any problem as if its bids stayed."""
    plain = replace(problem, campaigns=None)
    share = min(_PILOT_BIDS / max(len(plain.auctions.bids.amount), 1), 1.0)
    draw = Draw.PILOT_SAMPLE.of(plain.auctions.keys)
    training = plain.take(draw < share)
    validation = plain.take(draw >= 1 - share)  # overlaps the training auctions only in a small log
    market = _uncensored_market(validation, campaigns)
    if not market.today.spend.any():
        return plain

    step("Trying floors on the settled market")
    scaled = _best_multiple(market, validation, fit(training), _MULTIPLES)
    worths = _estimate_worths(market, scaled)

    def surrogate(part: Problem, multiple: float) -> Problem:
        uncensored = part.take(uncensored_rows(part))
        return with_prices_times(_with_worths(uncensored, campaigns, scaled.settled, worths), multiple)

    pilot = fit(surrogate(training, 1.0))
    reweighted = _best_multiple(market, validation, pilot, _FINE_MULTIPLES, start=scaled.settled.control)
    if reweighted.earned > scaled.earned * (1 + _TIE):
        return surrogate(plain.take(draw < share * _MOST_BIDS / _PILOT_BIDS), reweighted.multiple)
    return plain if scaled.multiple == 1 else with_prices_times(plain, scaled.multiple)


def uncensored_rows(problem: Problem, fewest: int = _ENOUGH_FREE) -> Mask:
    """Mark the control's auctions if only they show every bid, and there are enough. Or else mark all."""
    control = problem.auctions.in_arms(CONTROL)
    is_needed = control.sum() >= fewest and hides_low_bids(problem.top, problem.second, problem.auctions.floors)
    return control if is_needed else np.ones(len(problem), np.bool_)


def _uncensored_market(problem: Problem, campaigns: Campaigns) -> ReactingMarket:
    """Return the market, in which the control stands for all the traffic if floors hide the others' low bids."""
    weight = problem.auctions.weights
    seen = weight * uncensored_rows(problem)
    return ReactingMarket.of(problem, campaigns).weighted(seen * weight.sum() / seen.sum())


def _best_multiple(
    market: ReactingMarket, validation: Problem, pilot: Policy, multiples: Sequence[float], start: Floats | None = None
) -> Trial:
    """Settle the market under rising multiples of a pilot's floors, and return the lowest that earns about most."""
    limits = validation.seller.limits
    reserves = priced(pilot, validation)[0].reserves
    sales_needed = (limits.min_sell_rate or 0.0) * market.replay.weight.sum()

    trials: list[Trial] = []
    for multiple in multiples:
        if multiple > 1 and (limits.min_click_share or limits.min_sell_rate):
            break  # the pilot sells just enough
        by_bid = None if reserves.by_bid is None else limits.clip(multiple * reserves.by_bid)
        floors = [Priced(Reserves(limits.clip(multiple * reserves.floors), by_bid))]
        trials.append(Trial(multiple, floors, market.settle(floors, start, _ROUNDS)))
        start = trials[-1].settled.control
        if _is_past_the_peak([trial.earned for trial in trials]):
            break

    allowed = [trial for trial in trials if trial.settled.takings.sold[0] >= sales_needed] or trials[:1]
    most = max(trial.earned for trial in allowed)
    return next(trial for trial in allowed if trial.earned >= most - _TIE * abs(most))


def _is_past_the_peak(earnings: list[float]) -> bool:
    return len(earnings) > 2 and earnings[-1] < earnings[-2] < max(earnings) * _PAST_THE_PEAK


def _estimate_worths(market: ReactingMarket, trial: Trial) -> _Worths:
    """Return what each campaign's purchases are worth to the seller, near the trial's equilibrium.

    With R the revenue, and g what a kind of campaign could still spend, the multipliers solve dR + sum(mu dg) = 0 for a
    small change of each kind's controls.
    """
    settled = trial.settled
    today = market.today
    follows_strategy = ~settled.at_budget & (today.spend > 0)
    is_target = follows_strategy & (market.strategy == Strategy.TARGET)
    is_volume = follows_strategy & (market.strategy == Strategy.VOLUME)
    kinds = [settled.at_budget, is_target, is_volume]

    def revenue_and_slacks(control: Floats) -> Floats:
        takings = market.takings(trial.floors, control)
        by_strategy, by_budget = market.shortfalls(takings)
        slack = np.where(settled.at_budget, by_budget, by_strategy)
        return np.array([takings.spend.sum()] + [slack[kind].sum() for kind in kinds])

    def central_difference(kind: Mask) -> Floats:
        change = _DIFFERENCE_STEP * kind
        return revenue_and_slacks(settled.control + change) - revenue_and_slacks(settled.control - change)

    differences = np.array([central_difference(kind) for kind in kinds])
    multipliers = np.linalg.lstsq(differences[:, 1:], -differences[:, 0], rcond=1e-6)[0]
    budget, target, volume = np.clip(multipliers, 0.0, _LARGEST_MULTIPLIERS)

    paid_share = today.spend / np.maximum(today.value, 1e-300)
    mean_price = today.spend / np.maximum(today.units, 1e-300)
    return _Worths(
        per_payment=1 - budget * settled.at_budget - target * is_target,
        per_bid=target * paid_share * is_target,
        per_win=-volume * mean_price * is_volume,
    )


def _with_worths(problem: Problem, campaigns: Campaigns, settled: Settled, worths: _Worths) -> Problem:
    """Return the auctions in memory with their bids where they would settle, each with its worths."""
    bids = problem.auctions.bids
    campaign = campaigns.of_bids(bids)
    if_won = worths.per_bid[campaign] * bids.amount + worths.per_win[campaign]
    bids = replace(bids, numbers=bids.numbers | {PAID_WORTH: worths.per_payment[campaign], WON_WORTH: if_won})

    scales_bids = (campaigns.strategy != Strategy.THROTTLE) & (campaigns.strategy > Strategy.FIXED)
    factors = np.exp(settled.control * scales_bids)
    bids, _ = bids.with_amounts(bids.amount * factors[campaign])
    return problem.with_auctions(replace(problem.auctions, bids=bids))


def with_prices_times(problem: Problem, multiple: float) -> Problem:
    """Return the auctions in memory with every bid and logged floor multiplied."""
    return problem.with_auctions(problem.auctions.with_prices_times(multiple))
