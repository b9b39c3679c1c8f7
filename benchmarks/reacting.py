"""Floors among bidders who react

Each market has 30 simulated campaigns in eight categories, with a mix of strategies drawn at random, and one slot or
three. The campaigns correct their bids by feedback, and share no code with the settled replay. `fit` learns a table
from two weeks of 5,000 auctions a day with no floor. The truth is what the simulator then earns over 24 days, once the
campaigns have had three days to settle. Campaigns come and go in those days, which no log can foresee, so the interval
is also checked against a twin of the market in which none does.

The best settled lift comes from a search in the simulator, one category's floor at a time, scored on fresh auctions.
The peer is the best single multiple of the floors that are learned as if bids stayed, also found in the simulator.
Shares are sums over the markets. Floors lose if their true lift is under zero.
"""

from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import floorwise as fw
from benchmarks.harness import Results, best_times
from benchmarks.trials import fit_table, frame_of
from floorwise.core.arrays import Floats
from floorwise.simulate.paced import STRATEGIES, USUAL_MIX, PacedMarket, by_segment

MARKETS = 20
MORE_MARKETS = 20  # for the verdicts alone
DAILY = 5000
SEED = 20_261_230
SLOTS = ((1.0,), (1.0, 0.55, 0.3))


def drawn(index: int, mix: Sequence[float] | None = None, daily: int = DAILY) -> tuple[PacedMarket, Generator]:
    """Return a market, and the generator that goes on with it."""
    rng = np.random.default_rng([SEED, index])
    shares = rng.dirichlet([1.5, 1.2, 0.5, 1.2, 0.2]).tolist()
    return PacedMarket.draw(rng, daily, SLOTS[index % 2], mix or shares), rng


def rules_of(market: PacedMarket) -> dict[str, Any]:
    """Return the options with which to read its log."""
    return (
        {"auction": "position", "slots": market.slots.tolist()}
        if len(market.slots) > 1
        else {"auction": "second-price"}
    )


def history(market: PacedMarket, rng: Generator, days: int = 14) -> pd.DataFrame:
    """Return a log with no floor."""
    return frame_of(market.rows(list(market.run(rng, days, by_segment(np.zeros(len(market.sizes)))))))


def fitted(market: PacedMarket, rows: pd.DataFrame, **options: Any) -> tuple[Any, Floats]:
    """Return the backtest of a table, and each category's floor."""
    result = fit_table(fw.read_log(rows, **rules_of(market), **options), fields="category")
    return result.backtest, result.policy.predict({"category": [f"category-{at}" for at in range(len(market.sizes))]})


def truth_of(market: PacedMarket, seed: int = 1, days: int = 24) -> Callable[[Floats], float]:
    """Return what gives the true lift of floors for each category."""
    base = market.settled_revenue(by_segment(np.zeros(len(market.sizes))), seed, days)
    return lambda floors: market.settled_revenue(by_segment(floors), seed, days) / base - 1


def searched(market: PacedMarket, plain: Floats) -> tuple[Floats, Floats]:
    """Return the best multiple of these floors, and the best floors that a search from there finds."""
    lift = truth_of(market, 2, 5)
    single = max((multiple * plain for multiple in (0, 0.25, 0.5, 0.65, 0.8, 1, 1.25)), key=lift)
    best = single
    for at in range(len(plain)):
        tried = (
            np.where(np.arange(len(plain)) == at, max(best[at] + move * plain[at], 0), best)
            for move in (0, -0.25, 0.25)
        )
        best = max(tried, key=lift)
    return single, best


def mislabelled(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Give a fifth of the campaigns another strategy."""
    own = rows.dropna(subset="strategy").groupby("bidder", observed=True).strategy.first().astype(str)
    for name in rng.choice(own.index, len(own) // 5, replace=False):
        own[name] = rng.choice(STRATEGIES[own[name] != STRATEGIES])
    return rows.assign(strategy=rows.bidder.astype(object).map(own))


def measure(index: int) -> dict[str, Any]:
    """Return one market's figures."""
    market, rng = drawn(index)
    rows = history(market, rng)
    lift = truth_of(market)
    found: dict[str, Any] = {
        "slots": len(market.slots),
        "mix": " ".join(map(str, np.bincount(market.strategy, minlength=5))),
    }
    logs = {"known": rows, "unknown": rows.drop(columns=["strategy", "daily_budget"]), "wrong": mislabelled(rows, rng)}
    floors = {}
    for name, log in logs.items():
        result, floors[name] = fitted(market, log)
        found[name] = (result.verdict, lift(floors[name]))
        if name == "known":
            settled = result.scenarios[0] if result.scenarios else result
            found["stated"] = settled.lift
            found["interval"] = settled.lift_interval
    found["if none leaves"] = truth_of(replace(market, leaving=0.0))(floors["known"])
    if index < MARKETS:
        found["plain"] = lift(floors["unknown"])
        found["single"], found["best"] = map(lift, searched(market, floors["unknown"]))
    return found


def among_fixed_bidders(index: int) -> bool | None:
    """Return whether floors are adopted, or None if they truly gain under 3%. Prices have daily shocks of 4% or 15%."""
    market, rng = drawn(1000 + index, (1, 0, 0, 0, 0))
    market.shock = (0.04, 0.15)[index // 2 % 2]
    result, floors = fitted(market, history(market, rng, 28).drop(columns=["strategy", "daily_budget"]))
    return result.verdict == "adopt" if truth_of(market, days=8)(floors) >= 0.03 else None


def slowdown() -> float:
    """Return the time of a default fit of 2 million bids with the settled replay, over that of one without."""
    market, rng = drawn(0, USUAL_MIX, 70_000)
    rows = history(market, rng).head(2_000_000)
    logs = [fw.read_log(rows, **rules_of(market), **options) for options in ({}, {"strategy": "fixed"})]
    settled, plain = best_times(*(partial(fw.fit, log) for log in logs), repeats=1)
    return settled / plain


def run(results: Results) -> None:
    """Measure."""
    found = [measure(index) for index in range(MARKETS + MORE_MARKETS)]
    full = found[:MARKETS]
    header = (
        "slots",
        "fixed, budget, throttle, target, volume",
        "verdict",
        "stated",
        "true",
        "as if bids stayed",
        "peer",
        "best",
    )
    rows = (
        (
            row["slots"],
            row["mix"],
            row["known"][0],
            *(f"{lift:+.1%}" for lift in (row["stated"], row["known"][1], row["plain"], row["single"], row["best"])),
        )
        for row in full
    )
    results.table("Strategies known: the settled lift", header, rows)
    verdicts = {name: [row[name] for row in found] for name in ("known", "unknown", "wrong")}
    counts = {
        name: (
            sum(verdict == "adopt" for verdict, _ in own),
            sum(lift < 0 for _, lift in own),
            sum(verdict == "adopt" and lift < 0 for verdict, lift in own),
        )
        for name, own in verdicts.items()
    }
    header = ("strategies", "adopted", "floors that lose", "both")
    results.table(f"Verdicts in {len(found)} markets", header, ((name, *own) for name, own in counts.items()))
    low, high = np.transpose([row["interval"] for row in found])
    truths = {
        "the same campaigns": np.array([row["if none leaves"] for row in found]),
        "campaigns that come and go": np.array([row["known"][1] for row in found]),
    }
    holds = {name: (low <= truth) & (truth <= high) for name, truth in truths.items()}
    places = ((name, (truth < low).sum(), holds[name].sum(), (truth > high).sum()) for name, truth in truths.items())
    results.table(
        "Strategies known: where the true lift lies", ("among", "under the interval", "in it", "over it"), places
    )
    best = sum(max(row["best"], row["single"], 0.0) for row in full)
    ours, peer = (sum(lifts) / best for lifts in ([row["known"][1] for row in full], [row["single"] for row in full]))
    results.at_least(
        "Markets with the settled lift within 1.5 points",
        np.mean([abs(row["stated"] - row["known"][1]) <= 0.015 for row in found]),
        0.9,
    )
    for name, own in holds.items():
        results.at_least(f"The settled lift's interval holds, among {name}", own.mean(), 0.9)
    results.at_least("Share of the best settled lift", ours, 0.85)
    results.at_least("The same, beside the peer's share", ours, round(peer, 3))
    for name, (_, _, both) in counts.items():
        results.at_most(f"Markets in which floors that lose are adopted, strategies {name}", both / len(found), 0.05)
    good = [is_adopted for index in range(MARKETS) if (is_adopted := among_fixed_bidders(index)) is not None]
    results.at_least(f"Good floors adopted among fixed bidders, of {len(good)}", np.mean(good), 0.9)
    results.at_most("Time of a fit with the settled replay, over one without", slowdown(), 2)
