"""A mid-sized publisher's first 24 nights

Each night, 14,000 simulated first-price auctions are written to a file, with no bid under the floors then live, and the
nightly job runs on it with its default settings. Floors go by country and device, and an unsold impression earns 0.4
elsewhere. Revenue is what each arm would earn on 40,000 other auctions, weighted by its share of traffic. The
attainable lift is that of the best multiple of the floors that are best for bidders who adjust, or of the fallback as a
floor. Shares of it count nights 13 to 24, and the loss counts all nights. Each figure is a mean over three seeds.
"""

import tempfile
from dataclasses import replace
from datetime import datetime, timedelta
from functools import cache
from pathlib import Path

import numpy as np
from scipy.ndimage import gaussian_filter1d

import floorwise as fw
from benchmarks.harness import Results
from floorwise.core.arrays import Floats
from floorwise.core.outputs import Output
from floorwise.policy.rules import RuleTable
from floorwise.read.writers import write_table
from floorwise.simulate.bidding import equilibrium_bids, served
from floorwise.simulate.sample import Sample, draw

NIGHTS, AUCTIONS, FALLBACK = 24, 14_000, 0.4
SETTINGS = f"""
logs = "logs"
live = "floors.csv"
target = "csv"
fields = ["country", "device"]
unsold_value = {FALLBACK}
[log]
auction = "first-price"
"""
#: The share of bidders who adjust, by the nights since floors first ran.
BIDDERS = {
    "all adjust": lambda night: 1.0,
    "60% adjust": lambda night: 0.6,
    "all adjust over a week": lambda night: min((night + 1) / 7, 1.0),
    "all ignore floors": lambda night: 0.0,
}


def bids_under(sample: Sample, floors: Floats, adjusting: float) -> Sample:
    """Return the sample as logged, if that share of the bidders adjusts."""
    adjusts = np.random.default_rng(sample.ids[0]).random(len(sample.value)) < adjusting
    bids = equilibrium_bids(sample, floors)
    bids = np.where(adjusts, bids, equilibrium_bids(sample, 0 * floors))
    order = np.lexsort((-bids, sample.auction))
    order = order[(bids >= floors[sample.auction])[order]]
    return replace(sample, auction=sample.auction[order], value=bids[order])


@cache
def _truth() -> tuple[Sample, Floats]:
    """Return other auctions, and the best floor for each one's segment."""
    sample, prices = draw("level", 40_000, seed=999), np.geomspace(0.2, 8, 60)
    segment = sample.features.categories("country").codes * 3 + sample.features.categories("device").codes
    top, second = sample.bids.T
    curves = np.array(
        [np.bincount(segment, np.where(top >= each, np.maximum(second, each), FALLBACK)) for each in prices]
    )
    return sample, prices[gaussian_filter1d(curves, 2, axis=0).argmax(axis=0)][segment]


def worth(floors: Floats, adjusting: float) -> float:
    """Return the mean payoff of floors for the other auctions."""
    top = bids_under(_truth()[0], floors, adjusting).bids[:, 0]
    return float(np.where(top > 0, top, FALLBACK).mean())


def simulate(bidders: str, seed: int) -> tuple[float, float]:
    """Return the share of the attainable lift in the later nights, and the lift over all of them."""
    (others, best), tables, began, lifts = _truth(), [], None, []
    base = worth(0 * best, 0.0)
    lift_of = cache(
        lambda text, share: worth(RuleTable.model_validate_json(text).predict(others.features), share) / base - 1
    )
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        (folder / "logs").mkdir()
        (folder / "floorwise.toml").write_text(SETTINGS)
        for night in range(NIGHTS):
            began = night if began is None and any(each.prices.any() for each in tables) else began
            share, sample = (
                BIDDERS[bidders](night - (began or night)),
                draw("level", AUCTIONS, seed, days=1, first_day=night),
            )
            lifts.append(sum(each.share * lift_of(each.model_dump_json(), share) for each in tables))
            columns = served(sample, tables).features.only(["country", "device", "floor", "arm"])
            logged = replace(bids_under(sample, columns.numbers("floor"), share), features=columns)
            write_table(logged.rows(), Output(folder / "logs" / f"{night}.parquet"))
            fw.job.run(folder / "floorwise.toml", as_of=datetime(2026, 1, 2) + timedelta(night))
            tables = fw.load(folder / "floors.csv").model.tables if (folder / "floors.csv").exists() else []
    options = [0 * best + FALLBACK, *(np.maximum(each * best, FALLBACK) for each in (0.5, 0.6, 0.7, 0.8, 0.9, 1.0))]
    attainable = max(worth(each, BIDDERS[bidders](NIGHTS)) for each in options) / base - 1
    return float(np.mean(lifts[12:]) / attainable), float(np.mean(lifts))


def run(results: Results) -> None:
    """Measure."""
    found = {name: np.mean([simulate(name, seed) for seed in (1, 2, 3)], axis=0) for name in BIDDERS}
    results.table(
        "What the job earns",
        ("bidders", "share of the attainable lift", "lift over all nights"),
        ((k, f"{a:.2f}", f"{b:+.2%}") for k, (a, b) in found.items()),
    )
    results.at_least("Bidders adjust: share of the attainable lift", found["all adjust"][0], 0.7)
    results.at_most("Bidders ignore floors: share of revenue lost", -found["all ignore floors"][1], 0.01)
