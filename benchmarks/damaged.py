"""Verdicts on damaged logs

Each run draws a market at random: its rules, how many bidders come, how their bids are spread, and how prices differ
by site. In the first table there is little or nothing to gain, since competition is keen or a good floor runs already.
The log is then damaged in one or two ways, and `fit` learns a table with its defaults. The floors' true lift comes from
100,000 fresh auctions of the undamaged market, cleared by this script's own code. Floors gain nothing if that lift is
under 0.1%. A log that is refused counts as not adopted.

The second table has whole logs with no floor, of markets in which the learned floors truly gain 3% or more. It leaves
out first price and ascending auctions, where a backtest never says `adopt` for higher floors. Every log has 12,000
simulated auctions over four weeks.
"""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pandas as pd
from numpy.random import Generator

import floorwise as fw
from benchmarks.harness import Results
from benchmarks.trials import fit_table
from floorwise.core.arrays import Floats

AUCTIONS = 12_000
SITES = 6
SEATS = 12
SLOTS = np.array([1, 0.5, 0.3])
COST = 100.0  # of buying elsewhere, in a tender
RULES: dict[str, dict[str, Any]] = {
    "second price": {"auction": "second-price"},
    "first price": {"auction": "first-price"},
    "position": {"auction": "position", "slots": SLOTS.tolist()},
    "tender": {"auction": "second-price", "winner": "lowest"},
    "ascending": {"auction": "ascending", "increment": 0.01},
}
DEMAND = ("few bidders", "thin", "fixed prices", "uneven", "keen")


@dataclass(frozen=True)
class Market:
    """A market's laws.

    Bids and floors are kept as a seller would see them, and a tender's are turned on the way out.
    """

    rules: str
    demand: str
    levels: Floats
    spread: float
    bidders: float
    prices: Floats

    @classmethod
    def drawn(cls, rng: Generator, rules: str, demand: str) -> "Market":
        """Draw the laws."""
        bidders = {"thin": rng.uniform(0.6, 1.6), "keen": rng.uniform(8, 11)}.get(demand, rng.uniform(1.6, 2.6))
        spread = rng.uniform(0.15, 0.35) if demand == "keen" else rng.uniform(0.35, 0.9)
        levels = rng.lognormal(0, rng.uniform(0, 0.7), SITES)
        prices = rng.lognormal(0, spread, (SITES, SEATS))
        return cls(rules, demand, levels, spread, bidders + 2 * (rules == "position" and demand != "thin"), prices)

    def auctions(self, rng: Generator, count: int) -> tuple[Any, Floats]:
        """Return each auction's site, and a bid or 0 for each seat."""
        site = rng.integers(SITES, size=count)
        chance = np.full((count, SEATS), min(self.bidders / SEATS, 1.0))
        if self.demand == "few bidders":
            chance = np.broadcast_to(np.arange(SEATS) < round(self.bidders), chance.shape) * 1.0
        elif self.demand == "uneven":
            chance = chance * rng.gamma(1.5, 1 / 1.5, (count, 1)) * np.linspace(1.8, 0.2, SEATS)
        bids = self.prices[site] if self.demand == "fixed prices" else rng.lognormal(0, self.spread, chance.shape)
        return site, bids * self.levels[site, None] * (rng.random(chance.shape) < chance)

    def stated(self, amounts: Floats) -> Floats:
        """Return bids or floors as the log has them."""
        return COST / (1 + 0.3 * amounts) if self.rules == "tender" else amounts

    def earned(self, bids: Floats, floors: Floats) -> float:
        """Return the mean revenue, or a buyer's saving."""
        ranked = -np.sort(-bids)
        is_won = (ranked[:, :3] >= floors[:, None]) & (ranked[:, :3] > 0)
        price = np.maximum(ranked[:, 1:4], floors[:, None])
        if self.rules == "position":
            return float((is_won * price @ SLOTS).mean())
        paid = ranked[:, 0] if self.rules == "first price" else price[:, 0]
        return float((is_won[:, 0] * (COST - self.stated(paid) if self.rules == "tender" else paid)).mean())

    def best_floors(self, rng: Generator) -> Floats:
        """Return each site's best floor at second price."""
        site, bids = self.auctions(rng, 12_000)
        rules = replace(self, rules="second price") if self.rules == "first price" else self

        def best(own: Floats) -> float:
            tried = np.quantile(own[own > 0], np.linspace(0.02, 0.9, 23)) * (1 - 1e-9)
            return float(max(tried, key=lambda floor: rules.earned(own, np.full(len(own), floor))))

        return np.array([best(bids[site == index]) for index in range(SITES)])


def log_of(market: Market, rng: Generator, floors: Floats) -> pd.DataFrame:
    """Return a row for each bid, and one for an auction with none. `value` and `value_floor` are for the damage."""
    site, bids = market.auctions(rng, AUCTIONS)
    is_kept = bids > 0
    is_kept[~is_kept.any(axis=1), 0] = True
    auction, seat = np.nonzero(is_kept)
    rows = pd.DataFrame({"auction_id": auction, "bidder": np.char.add("b", seat.astype(str)), "value": bids[is_kept]})
    rows["time"] = pd.Timestamp("2026-01-01") + pd.to_timedelta(auction * (28 * 86_400 // AUCTIONS), "s")
    rows["site"] = np.char.add("site-", site.astype(str))[auction]
    rows["bid"] = np.where(rows.value > 0, market.stated(bids[is_kept]), np.nan)
    rows["value_floor"] = floors[site][auction]
    if floors.any():
        rows["floor"] = market.stated(floors[site])[auction]
    return rows


def _some_auctions(rows: pd.DataFrame, rng: Generator) -> Any:
    """Mark the rows of a random share of the auctions, of half the sites, or of the later weeks."""
    return [
        (rng.random(AUCTIONS) < rng.uniform(0.15, 0.97))[rows.auction_id],
        rows.site < "site-3",
        rows.auction_id > rng.uniform(0.1, 0.6) * AUCTIONS,
    ][rng.integers(3)]


def _is_loser(rows: pd.DataFrame) -> Any:
    return rows.value < rows.groupby("auction_id").value.transform("max")


def without_bids(rows: pd.DataFrame, is_gone: Any) -> pd.DataFrame:
    """Leave bids out, but keep one empty row of an auction that has no other."""
    rows = rows.assign(bid=rows.bid.mask(is_gone), value=rows.value.mask(is_gone, 0)).sort_values("value")
    return rows[(rows.value > 0) | ~rows.duplicated("auction_id", keep="last")]


def floor_not_logged(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """The floor runs upstream. In some logs, a few bids under it get through."""
    leak = rng.choice([0, 0.002, 0.02])
    return without_bids(rows, (rows.value < rows.value_floor) & (rng.random(len(rows)) >= leak)).drop(columns="floor")


def only_sales_logged(rows: pd.DataFrame, _: Generator) -> pd.DataFrame:
    """The floor is not logged, and nor are the auctions in which no bid met it."""
    return rows[rows.groupby("auction_id").value.transform("max") >= rows.value_floor].drop(columns="floor")


def floor_under_another_name(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Bids under the floor are logged, and its column has a name of the seller's own."""
    name = "max_ceiling" if rows.bid.corr(rows.value) < 0 else rng.choice(["hard_floor", "ReservePrice", "bidfloor"])
    return rows.rename(columns={"floor": name})


def losers_missing(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Some auctions have only their winner."""
    return rows[~(_some_auctions(rows, rng) & _is_loser(rows))]


def losers_unreadable(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Some losing bids are a word."""
    is_hidden = _some_auctions(rows, rng) & _is_loser(rows) & (rng.random(len(rows)) < 0.5)
    return rows.assign(bid=rows.bid.map(str).replace("nan", "").mask(is_hidden, "hidden"))


def losers_without_ids(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Some losing bids have lost their auction's id."""
    return rows.assign(is_stray=_some_auctions(rows, rng) & _is_loser(rows))


def bids_over_days(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Each auction takes bids for several days."""
    return rows.assign(time=rows.time + pd.to_timedelta(rng.random(len(rows)) * rng.uniform(2, 8), "D"))


def saved_twice(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """Some top bids were saved twice, and bidders are not named."""
    copies = rows[_some_auctions(rows, rng) & ~_is_loser(rows) & (rows.value > 0)]
    return pd.concat([rows, copies], ignore_index=True).drop(columns="bidder")


def freak_bids(rows: pd.DataFrame, rng: Generator) -> pd.DataFrame:
    """A few bids are a placeholder."""
    freaks = rows[rows.value > 0].sample(12, random_state=rng.integers(1000))
    return pd.concat([rows, freaks.assign(bid=99_999.0)], ignore_index=True)


Damage = Callable[[pd.DataFrame, Generator], pd.DataFrame]
#: These need a floor in force.
OF_THE_FLOOR: list[Damage] = [floor_not_logged, only_sales_logged, floor_under_another_name]
OF_THE_BIDS: list[Damage] = [
    losers_missing,
    bids_over_days,
    saved_twice,
    freak_bids,
    losers_without_ids,
    losers_unreadable,
]


def verdict_and_truth(market: Market, rows: pd.DataFrame, floors: Floats, rng: Generator) -> tuple[str, float]:
    """Fit the log, and return the reason for its verdict with the floors' true lift."""
    if "is_stray" in rows:
        rows = rows.assign(auction_id=rows.auction_id.astype("Int64").mask(rows.pop("is_stray")))
    terms: dict[str, Any] = {"unsold_value": COST} if market.rules == "tender" else {}
    try:
        log = fw.read_log(rows.drop(columns=["value", "value_floor"]), **RULES[market.rules])
        result = fit_table(log, fields=["site"], **terms)
    except fw.InputError as error:
        return error.code, 0.0
    learned = result.policy.predict({"site": [f"site-{index}" for index in range(SITES)]})
    if market.rules == "tender":
        learned = (COST / np.where(learned > 0, learned, COST) - 1) / 0.3 * (1 - 1e-9)
    site, bids = market.auctions(rng, 100_000)
    return result.backtest.reason, market.earned(bids, learned[site]) / market.earned(bids, floors[site]) - 1


def damaged_run(seed: int) -> tuple[list[str], str, float]:
    """Return a run's damages, the reason for its verdict, and its true lift."""
    rng = np.random.default_rng([1, seed])
    rules = rng.choice(list(RULES), p=[0.45, 0.08, 0.2, 0.2, 0.07])
    has_floor = rng.random() < 0.6
    market = Market.drawn(rng, str(rules), str(rng.choice(DEMAND[:-1])) if has_floor else "keen")
    floors = market.best_floors(rng) * has_floor
    damages = [OF_THE_FLOOR[rng.integers(3)]] if has_floor and rng.random() < 0.7 else []
    picked = rng.choice(len(OF_THE_BIDS), rng.integers(1, 3) - len(damages), replace=False)
    damages += [OF_THE_BIDS[index] for index in sorted(picked)]
    rows = log_of(market, rng, floors)
    for damage in damages:
        rows = damage(rows, rng)
    names = [damage.__name__.replace("_", " ") for damage in damages]
    return [str(rules), *names], *verdict_and_truth(market, rows, floors, rng)


def whole_run(seed: int) -> tuple[list[str], str, float]:
    """Return the same for a log with no damage and no floor."""
    rng = np.random.default_rng([2, seed])
    market = Market.drawn(
        rng, str(rng.choice(["second price", "position", "tender"], p=[0.6, 0.2, 0.2])), DEMAND[seed % 4]
    )
    floors = np.zeros(SITES)
    return [market.rules, market.demand], *verdict_and_truth(market, log_of(market, rng, floors), floors, rng)


def _table(results: Results, title: str, runs: list[tuple[list[str], str, float]]) -> float:
    """Show how often each kind of run was adopted, and return how often any was."""
    counts = Counter(name for names, _, _ in runs for name in names)
    adopted = Counter(name for names, reason, _ in runs for name in names if reason == "gain")
    names = sorted(counts, key=lambda name: (name not in RULES, name))
    results.table(title, ("", "runs", "adopted"), [(name, counts[name], adopted[name]) for name in names])
    return float(np.mean([reason == "gain" for _, reason, _ in runs]))


def run(results: Results) -> None:
    """Measure both errors."""
    useless = [run for run in map(damaged_run, range(1000, 1400)) if run[2] < 0.001]
    useful = [run for run in map(whole_run, range(1000, 1200)) if run[2] >= 0.03]
    results.at_most("`adopt` for floors that gain nothing", _table(results, "Floors that gain nothing", useless), 0.05)
    results.at_least("`adopt` for a true gain of 3% or more", _table(results, "Floors that gain", useful), 0.9)
