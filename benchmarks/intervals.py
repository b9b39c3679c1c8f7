"""Honesty of the interval and the verdict

Each row is 2,000 simulated held-out sets, put through the backtest's own comparison, interval and verdict. Auctions
have a Poisson number of bidders, 2 on average, with lognormal values (sd 0.5) around a price level. The floor is a
fixed multiple of the level that the policy knows; a daily shock is one that it does not. True lifts come from the
revenue formula. The peer is the plain paired normal interval.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from scipy.optimize import brentq

from benchmarks.harness import Results
from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.auction.payoff import Payoff
from floorwise.auction.second_price import SecondPrice
from floorwise.backtesting.evidence import Evidence, ScenarioGain
from floorwise.backtesting.verdict import GAIN, decide
from floorwise.core.arrays import Floats, Ints
from floorwise.core.columns import Table
from floorwise.core.words import Words
from floorwise.replay.paired import Estimate, PairedReplay
from floorwise.replay.replay import Replay, for_all
from floorwise.replay.shocks import unseen_shock
from floorwise.simulate.demand import Buyers, Demand

RUNS = 2000
Draw = Callable[[np.random.Generator], tuple[Floats, Floats, Floats, Ints | None]]  # top, second, floors, day


def _buyers(level: Floats) -> Buyers:
    return Buyers("lognormal", level, np.full(len(level), 0.5), np.full(len(level), 2.0))


def true_lift(floor: float, shock: float = 0.0) -> float:
    """Return the lift of a floor over no reserve, averaged over daily shocks by Gauss-Hermite quadrature."""
    nodes, weights = np.polynomial.hermite_e.hermegauss(31)
    plain, earned = weights @ Demand([_buyers(np.exp(shock * nodes))]).revenue(np.tile([0.0, floor], (31, 1)))
    return float(earned / plain - 1)


def market(
    rng: np.random.Generator, count: int, floor: float, levels: float = 0.0, shock: float = 0.0, days: int = 1
) -> tuple[Floats, Floats, Floats, Ints | None]:
    """Draw auctions whose known levels, and unknown daily shocks, have these sds in logs."""
    level, day = rng.lognormal(0, levels, count), np.arange(count) * days // count
    present = np.arange(12) < rng.poisson(2.0, count)[:, None]
    values = np.zeros((count, 12))
    values[present] = rng.lognormal(0, 0.5, present.sum())
    second, top = np.sort(values, axis=1)[:, -2:].T * level * rng.lognormal(0, shock, days)[day]
    return top, second, floor * level, day if shock else None


def one_floor(rng: np.random.Generator, count: int) -> tuple[Floats, Floats, Floats, Ints | None]:
    """Draw auctions whose levels have sd 2, under a floor of 1 that ignores them."""
    return *market(rng, count, 1.0, levels=2.0)[:2], np.ones(count), None


def rare_loss(
    rng: np.random.Generator, count: int, rate: float, levels: float = 0.0
) -> tuple[Floats, Floats, Floats, Ints | None]:
    """Draw auctions where the floor gains a little on nearly all, loses the rest, and so gains nothing."""
    level, lost = rng.lognormal(0, levels, count), rng.random(count) < rate
    floors = level / (1 - rate)
    return np.where(lost, level, 2 * floors), level, floors, None


def rates(draw: Draw, truth: float, runs: int = RUNS) -> Floats:
    """Return how often the interval covers the truth and the verdict is adopt; then the same for the peer."""
    rng, outcomes = np.random.default_rng(0), []
    for _ in range(runs):
        top, second, floors, day = draw(rng)
        nothing, bids, days = np.zeros(len(top)), Bids.from_top_two(top, second), 1 if day is None else day.max() + 1
        auctions = Auctions(
            bids=bids, columns=Table(len(top)), time=None if day is None else day.astype("M8[D]").astype("M8[us]")
        )
        replay = Replay(SecondPrice(), bids, nothing, Payoff(nothing), nothing + 1)
        trial = PairedReplay(replay, for_all(floors), for_all(nothing), day, days, unseen_shock(auctions, auctions))
        found, pairs = Estimate.of(trial), trial.pairs
        difference = pairs.earned - pairs.baseline
        half = 1.96 * np.sqrt(len(top)) * (difference - found.lift * pairs.baseline).std()
        outcomes.append(
            (
                found.low <= truth * found.baseline <= found.high,
                decide(Evidence([], len(top), [ScenarioGain(found, GAIN, GAIN)]), Words()).verdict == "adopt",
                abs(found.gain - truth * found.baseline) <= half,
                found.gain > half,
            )
        )
    return np.mean(outcomes, axis=0)


def short_log_rates(days: int, runs: int = RUNS) -> tuple[float, float, float]:
    """Return how often a useless floor is adopted, by us and by the peer; and how often we adopt the best floor."""
    useless = brentq(true_lift, 0.9, 3.0, args=(0.3,))
    best = max(np.linspace(0.5, 1.2, 15), key=lambda floor: true_lift(floor, 0.1))
    false, good = (
        rates(partial(market, count=9000, floor=floor, shock=shock, days=days), 0, runs)
        for floor, shock in ((useless, 0.3), (best, 0.1))
    )
    return false[1], false[3], good[1]


def run(results: Results) -> None:
    """Measure."""
    cases = {f"independent, {n:,}": {"count": n} for n in (200, 2000, 20_000)}
    cases |= {
        f"daily shocks of sd {sd}, {days} days, {n:,}": {"count": n, "shock": sd, "days": days}
        for sd, days, n in ((0.15, 7, 14_000), (0.3, 7, 14_000), (0.3, 14, 14_000), (0.3, 30, 6000))
    }
    cases |= {f"price levels of sd 2, {n:,}": {"count": n, "levels": 2.0} for n in (200, 2000, 20_000)}
    cover = {
        name: rates(partial(market, floor=0.8, **case), true_lift(0.8, case.get("shock", 0.0)))
        for name, case in cases.items()
    }
    for n in (2000, 20_000):
        level = np.linspace(-7, 9, 400)
        demand = Demand([_buyers(np.exp(2 * level))])
        plain, earned = np.exp(-(level**2) / 2) @ demand.revenue(np.tile([0.0, 1.0], (400, 1)))
        cover[f"price levels of sd 2 under one floor, {n:,}"] = rates(partial(one_floor, count=n), earned / plain - 1)
    header = ("held-out auctions", "floorwise", "plain interval")
    results.table(
        "How often the 95% interval covers", header, ((k, f"{v[0]:.1%}", f"{v[2]:.1%}") for k, v in cover.items())
    )

    false = {
        f"{rate:.1%} of sales lost, levels of sd {sd}, {n:,}": rates(
            partial(rare_loss, count=n, rate=rate, levels=sd), 0
        )
        for rate, sd in ((0.005, 0), (0.001, 0), (0.02, 0), (0.005, 1), (0.02, 2))
        for n in (200, 1000, 3000, 20_000)
    }
    results.table("Adopt, with no true lift", header, ((k, f"{v[1]:.1%}", f"{v[3]:.1%}") for k, v in false.items()))

    floors = {"a low floor": (0.01, 0.7), "a floor past the peak": (0.9, 3.0)}
    power = {
        f"{name}, 20,000": rates(
            partial(market, count=20_000, floor=brentq(lambda r: true_lift(r) - 0.05, *ends)), 0.05
        )
        for name, ends in floors.items()
    }
    results.table(
        "Adopt, with a true lift of 5%", header, ((k, f"{v[1]:.1%}", f"{v[3]:.1%}") for k, v in power.items())
    )
    short = {days: short_log_rates(days) for days in (1, 2, 3, 4, 5, 6, 7, 14)}
    results.table(
        "Adopt, by the length of the log (9,000 auctions)",
        ("days", "no true lift, shocks of sd 0.3", "the same, plain interval", "the best floor, shocks of sd 0.1"),
        ((days, *(f"{each:.1%}" for each in row)) for days, row in short.items()),
    )
    results.at_most("False adoption on 1 to 6 days, worst case", max(short[days][0] for days in range(1, 7)), 0.05)
    results.at_least(
        "Adoption of the best floor on 2 to 6 days, worst case", min(short[days][2] for days in range(2, 7)), 0.8
    )
    results.at_least("Adoption of the best floor on 1 day", short[1][2], 0.8)
    results.at_least("Coverage, worst case", min(row[0] for row in cover.values()), 0.93)
    results.at_most("False adoption, worst case", max(row[1] for row in false.values()), 0.05)
    results.at_least("Adoption of a 5% lift, worst case", min(row[1] for row in power.values()), 0.9)
