"""A reserve for each buyer

Five simulated markets of eight unequal buyers, under the eager rule. Reserves are fitted on 40,000 auctions and scored
on 100,000 others. The yardstick is coordinate ascent on those test auctions, written here, over 120 prices for each
buyer. In the second table a site also moves every buyer's prices, and the yardstick has reserves for each site.
"""

import numpy as np
import pyarrow as pa

import floorwise as fw


def market(seed, count, draw, sites):
    world, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, draw])
    level, spread, presence = world.normal(0, 0.8, 8), world.uniform(0.2, 0.7, 8), world.uniform(0.1, 0.5, 8)
    site = rng.integers(0, sites, count)
    bids = rng.lognormal(level + world.normal(0, 0.4, (sites, 1))[site], spread, (count, 8))
    return site, bids * (rng.random((count, 8)) < presence)


def earned(bids, reserves):
    left = bids * (bids >= reserves)
    own = np.take_along_axis(np.broadcast_to(reserves, bids.shape), left.argmax(axis=1)[:, None], axis=1)[:, 0]
    return (np.maximum(own, np.partition(left, 6, axis=1)[:, 6]) * left.any(axis=1)).sum()


def ascent(bids):
    reserves = np.zeros(8)
    for buyer in list(range(8)) * 3:
        own = bids[bids[:, buyer] > 0]
        tried = np.tile(reserves, (120, 1))
        tried[:, buyer] = np.quantile(own[:, buyer], np.linspace(0, 0.95, 120))
        reserves = max(tried, key=lambda each: earned(own, each))
    return reserves


def run(results):
    for sites in (1, 4):
        shares = []
        for seed in range(101, 106):
            (site, bids), (where, test) = market(seed, 40_000, 1, sites), market(seed, 100_000, 2, sites)
            auction, seat = np.nonzero(bids)
            rows = pa.table({"auction_id": auction, "site": site[auction], "bidder": seat, "bid": bids[auction, seat]})
            log, cells = (
                fw.read_log(rows, auction="second-price", categorical="site"),
                np.indices((sites, 8)).reshape(2, -1),
            )
            fits = (fw.fit(log, per_buyer=each, refit=True).policy for each in ("eager", "lazy", None))
            tables = [each.predict({"site": cells[0], "bidder": cells[1]}).reshape(sites, 8) for each in fits]
            tables.append(np.array([ascent(test[where == each]) for each in range(sites)]))
            gains = np.array([earned(test, each[where]) for each in tables]) - earned(test, 0.0)
            shares.append(gains[:3] / gains[3])
        rows = zip(
            ("eager", "lazy reserves, used eagerly", "one reserve"),
            np.mean(shares, axis=0).round(3),
            np.min(shares, axis=0).round(3),
            strict=True,
        )
        results.table(
            f"Share of the yardstick's lift, with {sites} site{'s' * (sites > 1)}", ("", "mean", "worst"), rows
        )
        results.at_least(f"Eager, {sites} site{'s' * (sites > 1)}", np.mean(shares, axis=0)[0], 0.97)
