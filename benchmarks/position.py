"""Position auctions

Simulated sponsored listings: three slots with weights 1, 0.55 and 0.3, twelve categories with their own price level,
spread and competition, and unequal click rates. Each market is drawn afresh. Floors are fitted on 40,000 auctions and
scored on 600,000 others, by a clearing written here. The best reserves are found on those 600,000. The peers are
floorwise reading the log as one item, and a search of 200 prices for each category on the training auctions.
"""

import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

import floorwise as fw
from benchmarks.harness import in_own_process, timed

SLOTS = np.array([1, 0.55, 0.3])


def market(seed, count, draw, crowd=None):
    world, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, draw])
    level, spread, usual = world.normal(0, 0.6, 12), world.uniform(0.3, 0.8, 12), world.uniform(2, 7, 12)
    category = rng.choice(12, count, p=world.dirichlet(np.full(12, 4.0)))
    bids = rng.lognormal(level[category, None], spread[category, None], (count, 10))
    bids *= np.arange(10) < (crowd or rng.poisson(usual[category])[:, None])
    return category, bids, rng.lognormal(-3, 0.5, (count, 10))


def earned(bids, quality, reserves):
    scores = np.where(bids >= np.reshape(reserves, (-1, 1)), bids * quality, 0.0)
    order = np.argsort(-scores, axis=1)[:, :4]
    scores, quality = (np.take_along_axis(each, order, axis=1) for each in (scores, quality))
    return (np.maximum(np.reshape(reserves, (-1, 1)) * quality[:, :3], scores[:, 1:]) * (scores[:, :3] > 0)) @ SLOTS


def searched(category, bids, quality, size):
    best = []
    for each in range(12):
        own, rates = bids[category == each], quality[category == each]
        grid = np.quantile(own[own > 0], np.linspace(0.02, 0.9, size))
        best.append(max(grid, key=lambda price: earned(own, rates, price).sum()))
    return np.array(best)


def frame(category, bids, quality):
    auction, seat = np.nonzero(bids)
    return pa.table(
        {
            "auction_id": auction,
            "category": category[auction],
            "bid": bids[auction, seat],
            "quality": quality[auction, seat],
        }
    )


def fit_million(path, options):
    fw.fit(fw.read_log(Path(path).with_name("small.parquet"), categorical="category", **options))
    return timed(lambda: fw.fit(fw.read_log(path, categorical="category", **options)).backtest.test_auctions)


def run(results):
    position, shares = {"auction": "position", "slots": SLOTS.tolist()}, []
    for seed in range(101, 106):
        train, (category, *test) = market(seed, 40_000, 1), market(seed, 600_000, 2)
        fits = (
            fw.fit(fw.read_log(frame(*train), categorical="category", **each), refit=True).policy
            for each in (position, {"auction": "second-price"})
        )
        tables = [
            *(each.predict({"category": np.arange(12)}) for each in fits),
            searched(*train, 200),
            searched(category, *test, 60),
        ]
        gains = np.array([earned(*test, each[category]).mean() for each in tables]) - earned(*test, 0.0).mean()
        shares.append(gains[:3] / gains[3])
    names, means = ("floorwise", "read as one item", "a grid search for each category"), np.mean(shares, axis=0)
    results.table(
        "Share of the attainable lift, on five markets",
        ("", "mean", "worst"),
        zip(names, means.round(4), np.min(shares, axis=0).round(4), strict=True),
    )
    results.at_least("Share of the attainable lift", means[0], 0.98)
    results.at_least("Lead over the better peer", means[0] - means[1:].max(), 0)
    with tempfile.TemporaryDirectory() as folder:
        for name, count in (("small", 5000), ("large", 10**6)):
            pq.write_table(frame(*market(1, count, 1, 10)), f"{folder}/{name}.parquet")
        runs = [
            in_own_process(__name__, "fit_million", f"{folder}/large.parquet", each)
            for each in (position, {"auction": "second-price"})
        ]
    rows = [
        (name, f"{seconds:.1f}", f"{peak:.2f}")
        for name, ((seconds, _), peak) in zip(("position", "second price"), runs, strict=True)
    ]
    results.table("Reading and fitting a million auctions of ten bids", ("", "seconds", "peak GiB"), rows)
    results.at_most("Time over a second-price fit's", runs[0][0][0] / runs[1][0][0], 3)
    results.at_most("Peak GB, under the default limit", runs[0][1] * 2**30 / 1e9, 4)
