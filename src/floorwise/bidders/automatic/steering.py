"""Learning for the settled market, by any method.

Learners climb each auction's own curve, but a campaign ties its auctions together. So they are given a *stand-in*: the
same auctions, changed so that plain learning gives floors that suit the settled market. Two changes are tried on pilot
fits, and the settled replay chooses.

1. All bids are multiplied by one number, which multiplies the floors.
2. Bids are also moved to where they would settle, and each sale counts what it is worth once its winner has reacted.
   Those worths are the Lagrange multipliers of the campaigns' constraints, found for each strategy by nudging it.
"""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL
from floorwise.auction.sales import Reserves
from floorwise.auction.strategies import Strategy
from floorwise.auction.worth import PAID_WORTH, WON_WORTH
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
_NUDGE = 0.04
_TIE = 0.0005  # of the revenue; of floors that earn alike, the lowest are the safest
_ENOUGH_FREE = 500


class Trial(NamedTuple):
    """A multiple of a pilot's floors, and where the market settles under them."""

    multiple: float
    floors: Mixture
    settled: Settled

    @property
    def earned(self) -> float:
        """The seller's payoff there."""
        return float(self.settled.takings.earned[0])


def for_settled_market(problem: Problem, campaigns: Campaigns, fit: Callable[[Problem], Policy]) -> Problem:
    """Return the stand-in. ``fit`` learns floors from any problem as if its bids stayed."""
    plain = replace(problem, campaigns=None)
    share = min(_PILOT_BIDS / max(len(plain.auctions.bids.amount), 1), 1.0)
    draw = Draw.PILOT_SAMPLE.of(plain.auctions.keys)
    taught = plain.take(draw < share)
    judged = plain.take(draw >= 1 - share)
    market = market_in_full_view(judged, campaigns)
    if not market.today.spend.any():
        return plain
    step("Trying floors on the settled market")
    first = _best_multiple(market, judged, fit(taught), _MULTIPLES)
    worth = _worths(market, first)

    def with_worth(part: Problem, multiple: float) -> Problem:
        return with_prices_times(_with_worth(part.take(unblinded(part)), campaigns, first.settled, worth), multiple)

    second = _best_multiple(market, judged, fit(with_worth(taught, 1.0)), _FINE_MULTIPLES, first.settled.control)
    if second.earned > first.earned * (1 + _TIE):
        return with_worth(plain.take(draw < share * _MOST_BIDS / _PILOT_BIDS), second.multiple)
    return plain if first.multiple == 1 else with_prices_times(plain, first.multiple)


def unblinded(problem: Problem, fewest: int = _ENOUGH_FREE) -> Mask:
    """Mark the control's auctions if only they show every bid, and there are enough. Or else mark all."""
    control = problem.auctions.in_arms(CONTROL)
    is_needed = control.sum() >= fewest and hides_low_bids(problem.top, problem.second, problem.auctions.floors)
    return control if is_needed else np.ones(len(problem), np.bool_)


def market_in_full_view(problem: Problem, campaigns: Campaigns) -> ReactingMarket:
    """Return the market, in which the control stands for all the traffic if floors hide the others' low bids."""
    weight = problem.auctions.weights
    seen = weight * unblinded(problem)
    return ReactingMarket.of(problem, campaigns).weighted(seen * weight.sum() / seen.sum())


def _best_multiple(
    market: ReactingMarket, judged: Problem, pilot: Policy, multiples: Sequence[float], start: Floats | None = None
) -> Trial:
    limits = judged.seller.limits
    reserves = priced(pilot, judged)[0].reserves
    sales_needed = (limits.min_sell_rate or 0.0) * market.replay.weight.sum()
    trials: list[Trial] = []
    for multiple in multiples:
        if multiple > 1 and (limits.min_click_share or limits.min_sell_rate):
            break  # the pilot sells just enough
        by_bid = None if reserves.by_bid is None else limits.clip(multiple * reserves.by_bid)
        floors = [Priced(Reserves(limits.clip(multiple * reserves.floors), by_bid))]
        trials.append(Trial(multiple, floors, market.settle(floors, start, _ROUNDS)))
        start = trials[-1].settled.control
        if len(trials) > 2 and trials[-1].earned < trials[-2].earned < max(trial.earned for trial in trials) * 0.99:
            break
    trials = [trial for trial in trials if trial.settled.takings.sold[0] >= sales_needed] or trials[:1]
    most = max(trial.earned for trial in trials)
    return next(trial for trial in trials if trial.earned >= most - _TIE * abs(most))


def _worths(market: ReactingMarket, trial: Trial) -> tuple[Floats, Floats, Floats]:
    """Return, for each campaign, the worth of a unit that it pays, of a unit of its winning bids, and of a unit won.

    With R the revenue, and g what a kind of campaign could still spend, the multipliers solve dR + sum(mu dg) = 0 for a
    nudge of each kind's controls.
    """
    settled = trial.settled
    today = market.today
    is_target, is_volume = (
        (market.strategy == strategy) & ~settled.at_budget & (today.spend > 0)
        for strategy in (Strategy.TARGET, Strategy.VOLUME)
    )
    kinds = np.array([settled.at_budget, is_target, is_volume])

    def figures(control: Floats) -> Floats:
        takings = market.takings(trial.floors, control)
        by_strategy, by_budget = market.shortfalls(takings)
        gaps = np.where(settled.at_budget, by_budget, by_strategy)
        return np.array([takings.spend.sum(), *(gaps[kind].sum() for kind in kinds)])

    slopes = np.array(
        [figures(settled.control + _NUDGE * kind) - figures(settled.control - _NUDGE * kind) for kind in kinds]
    )
    budget, target, volume = np.linalg.lstsq(slopes[:, 1:], -slopes[:, 0], rcond=1e-6)[0]
    budget, target, volume = np.clip([budget, target, volume], [0.0, 0.0, 0.0], [0.95, 2.5, 1.5])
    ratio, price = (today.spend / np.maximum(values, 1e-300) for values in (today.value, today.units))
    return 1 - budget * settled.at_budget - target * is_target, target * ratio * is_target, -volume * price * is_volume


def _with_worth(
    problem: Problem, campaigns: Campaigns, settled: Settled, worth: tuple[Floats, Floats, Floats]
) -> Problem:
    """Return the auctions in memory with their bids where they would settle, each with its worths."""
    bids = problem.auctions.bids
    campaign = campaigns.of_bids(bids)
    paid, by_bid, by_unit = (values[campaign] for values in worth)
    bids = replace(bids, numbers=bids.numbers | {PAID_WORTH: paid, WON_WORTH: by_bid * bids.amount + by_unit})
    scales_bids = (campaigns.strategy != Strategy.THROTTLE) & (campaigns.strategy > Strategy.FIXED)
    bids, _ = bids.with_amounts(bids.amount * np.exp(settled.control * scales_bids)[campaign])
    return problem.with_auctions(replace(problem.auctions, bids=bids))


def with_prices_times(problem: Problem, multiple: float) -> Problem:
    """Return the auctions in memory with every bid and logged floor multiplied."""
    return problem.with_auctions(problem.auctions.with_prices_times(multiple))
