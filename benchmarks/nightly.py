"""Sixty nights

Each night has 200,000 simulated auctions, logged under the floors then live, with no bid below them. Every country's
prices drift by up to 1% a day, and all halve on night 30. Everyone starts with no floors, sets them by country and
device, and may move one by 20% a night. The oracle knows the exact best floors of the night before. Revenue is the
exact expectation, exploring and test arms included, and counts from night 10 at second price and from night 20 at
first price. For bidders who ignore floors, it is what the simulated bids paid over all 60 nights.

The job's decisions run on logs in memory, with its default settings. The peers fit the same learner once; or refit it
on each night's log without exploring; or steer each segment's floor by its exact sell rate, from the oracle's first
floors, with the best of 33 settings in hindsight. None of them tests a floor before it goes live.

Published gains at first price are about 2%. So one more market has enough bidders to leave only that much to gain, if
all of them adjust. It has no drift or crash, and runs at two sizes.
"""

from dataclasses import dataclass, replace
from itertools import product

import numpy as np

from benchmarks.harness import Results
from benchmarks.peers import nightly as peers
from benchmarks.trials import log_of, next_move
from floorwise.auction.auctions import Auctions
from floorwise.core.arrays import Floats
from floorwise.core.columns import Column, Table
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory
from floorwise.policy.rules import RuleTable
from floorwise.replay.problem import pose
from floorwise.simulate.bidding import as_logged, served
from floorwise.simulate.demand import Demand
from floorwise.simulate.markets import Market, Setting, level
from floorwise.simulate.sample import Sample, draw

NIGHTS, AUCTIONS, FIELDS = 60, 200_000, ["country", "device"]
SETTINGS = Settings(logs=[], live="-", target="prebid-server", fields=FIELDS, field_map={"device": "deviceType"})
PRICES = np.append(0.0, np.geomspace(0.02, 60, 160))


@dataclass(frozen=True)
class World:
    """A market's segments, with each one's share of revenue at ``PRICES`` and its sell rate, before any drift."""

    market: str | Market
    seed: int
    segments: Table
    revenue: Floats
    sells: Floats

    @classmethod
    def of(cls, market: str | Market, seed: int) -> "World":
        sample = draw(market, 40_000, seed=999)
        codes = sample.features.categories("country").codes * 3 + sample.features.categories("device").codes
        _, first, segment = np.unique(codes, return_index=True, return_inverse=True)
        prices = np.tile(PRICES, (len(codes), 1))
        revenue, sells = np.zeros((2, len(first), len(PRICES)))
        np.add.at(revenue, segment, sample.demand.revenue(prices) / len(codes))
        np.add.at(sells, segment, sample.demand.top_two_survival(prices)[0])
        return cls(market, seed, sample.features.take(first), revenue, sells / sells[:, :1])

    def factor(self, rows: Table, night: int) -> Floats:
        """Return what multiplies the values in each context."""
        phase = np.random.default_rng(self.seed).random(30)[rows.categories("country").codes]
        return np.exp(0.2 * np.sin(2 * np.pi * (night / 120 + phase))) * (0.5 if night >= 30 else 1.0)

    def sample(self, night: int, auctions: int = AUCTIONS) -> Sample:
        """Draw a night's auctions."""
        plain = draw(self.market, auctions, self.seed, days=1, first_day=night)
        factor = self.factor(plain.features, night)
        demand = replace(
            plain.demand, buyers=[replace(each, price=each.price * factor) for each in plain.demand.buyers]
        )
        return replace(
            plain, demand=demand, value=plain.value * factor[plain.auction], features=plain.features.only(FIELDS)
        )

    def at(self, curves: Floats, floors: Floats, night: int) -> Floats:
        """Read each segment's curve at its floor."""
        scaled = floors / self.factor(self.segments, night)
        return np.array([np.interp(floor, PRICES, curve) for floor, curve in zip(scaled, curves, strict=True)])

    def gain(self, floors: Floats, night: int) -> float:
        """Return the expected gain per auction over no floors."""
        return float((self.at(self.revenue, floors, night) - self.revenue[:, 0]) @ self.factor(self.segments, night))

    def best(self, night: int) -> Floats:
        """Return the best floors."""
        return PRICES[self.revenue.argmax(axis=1)] * self.factor(self.segments, night)


def simulate(world: World, behaviour: str | None) -> dict[str, float]:
    """Return each player's share of the oracle's lift; or where bidders ignore floors, its share of revenue lost."""
    auction, most = "first-price" if behaviour else "second-price", SETTINGS.max_change
    tables: dict[str, list[RuleTable]] = {"floorwise": [], "fit once": [], "refit nightly": []}
    steered = dict.fromkeys(product(np.arange(0.45, 1, 0.05), (0.3, 1, 3)), world.best(0))
    memory, window, oracle = Memory(), [], world.best(0)
    gains = dict.fromkeys([*tables, *steered, "oracle", "base"], 0.0)
    for night in range(NIGHTS):
        sample = world.sample(night)
        if behaviour == "ignore":  # their bids are the same under any floors
            sample = as_logged(sample, 0.0, "ignore")
            top = sample.bids[:, 0]
            gains["base"] += top.sum()
            for name, running in tables.items():
                gains[name] -= sum(each.share * top[top < each.predict(sample.features)].sum() for each in running)
        elif night >= (20 if behaviour else 10):
            gains["base"] += world.revenue[:, 0] @ world.factor(world.segments, night)
            for name, running in tables.items():
                gains[name] += sum(each.share * world.gain(each.predict(world.segments), night) for each in running)
            for name, floors in [*steered.items(), ("oracle", oracle)]:
                gains[name] += world.gain(floors, night)
        oracle = np.clip(world.best(night), oracle * (1 - most), oracle * (1 + most))
        steered = {key: peers.steer(f, world.at(world.sells, f, night), *key, most) for key, f in steered.items()}
        ours, theirs = (
            log_of(served(sample, tables[name], "adjust" if behaviour == "adjust" else None), auction)
            for name in ("floorwise", "refit nightly")
        )
        window = [*window[-6:], ours]
        decision = next_move(
            pose(ours.with_auctions(Auctions.joined([each.auctions for each in window])), SETTINGS.seller),
            tables["floorwise"],
            memory,
            SETTINGS,
        )
        tables["floorwise"], memory = decision.tables, decision.memory
        tables["refit nightly"] = peers.refit(theirs, tables["refit nightly"], FIELDS, most)
        tables["fit once"] = tables["fit once"] or tables["refit nightly"]
    if behaviour == "ignore":
        return {name: -gains[name] / gains["base"] for name in tables}
    shares = {name: gains[name] / gains["oracle"] for name in tables}
    best_steered = max(gains[key] for key in steered) / gains["oracle"]
    return shares | {"steer by sell rate": best_steered, "the oracle's lift": gains["oracle"] / gains["base"]}


def crowded(setting: Setting) -> tuple[dict[str, Column], Demand]:
    """The market `level`, with more bidders."""
    columns, demand = level(setting)
    return columns, Demand([replace(each, presence=1.93 * each.presence) for each in demand.buyers])


@dataclass(frozen=True)
class Still(World):
    """A market whose prices stay where they are."""

    def factor(self, rows: Table, night: int) -> Floats:
        return np.ones(len(rows))


def nights_to_half(world: World, auctions: int) -> int | None:
    """Return the first night on which the job's floors earn half of what can be gained, at first price."""
    tables: list[RuleTable] = []
    memory = Memory()
    window: list[Auctions] = []
    for night in range(1, 31):
        log = log_of(served(world.sample(night, auctions), tables, "adjust"), "first-price")
        window = [*window[-6:], log.auctions]
        move = next_move(pose(log.with_auctions(Auctions.joined(window)), SETTINGS.seller), tables, memory, SETTINGS)
        tables = move.tables
        memory = move.memory
        gain = sum(each.share * world.gain(each.predict(world.segments), night) for each in tables)
        if gain >= world.gain(world.best(night), night) / 2:
            return night
    return None


def run(results: Results) -> None:
    """Measure."""
    cases = [("exchange", None), ("level", None), ("level", "adjust"), ("level", "ignore")]
    *shares, losses = (simulate(World.of(market, 0), behaviour) for market, behaviour in cases)
    names = [f"{market}, {'first' if behaviour else 'second'} price" for market, behaviour in cases]
    rows = ((name, *(f"{each:.3f}" for each in found.values())) for name, found in zip(names, shares, strict=False))
    results.table("Share of the oracle's lift", ("market", *shares[0]), rows)
    results.table(
        "Revenue lost where first-price bidders ignore floors",
        list(losses),
        [[f"{each:.2%}" for each in losses.values()]],
    )
    small = Still.of(crowded, 0)
    results.table(
        f"A true gain of {small.gain(small.best(0), 0) / small.revenue[:, 0].sum():.1%} at first price",
        ("auctions a day", "nights until the floors earn half of it"),
        ((f"{size:,}", nights_to_half(small, size) or "over 30") for size in (50_000, 400_000)),
    )
    results.at_least("Second price, worst market", min(each["floorwise"] for each in shares[:2]), 0.97)
    results.at_least("First price, bidders adjust", shares[2]["floorwise"], 0.95)
    results.at_most("Share lost, bidders ignore floors", losses["floorwise"], 0.005)
