"""Procurement

Five simulated markets of second-price tenders for three kinds of work. Costs are lognormal around a share of the cost
of buying elsewhere. Ceilings are fitted on 20,000 tenders and scored on 400,000 others, on which each kind's best
multiple is also found. Savings are counted beyond those of a ceiling at the cost of buying elsewhere.
"""

import numpy as np
import pyarrow as pa

import floorwise as fw

MULTIPLES = np.linspace(0.4, 1, 121)


def market(seed, count, draw):
    world, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, draw])
    usual, spread, crowd = world.uniform(0.6, 0.85, 3), world.uniform(0.08, 0.25, 3), world.uniform(1.3, 3.5, 3)
    kind, elsewhere = rng.integers(0, 3, count), rng.lognormal(10, 0.8, count)
    costs = elsewhere[:, None] * rng.lognormal(np.log(usual)[kind, None], spread[kind, None], (count, 12))
    return kind, elsewhere, np.sort(np.where(np.arange(12) < rng.poisson(crowd[kind])[:, None], costs, np.inf), axis=1)


def saved(elsewhere, costs, ceilings):
    return ((elsewhere - np.minimum(costs[:, 1], ceilings)) * (costs[:, 0] <= ceilings)).sum()


def searched(kind, elsewhere, costs):
    parts = ((elsewhere[kind == each], costs[kind == each, :2]) for each in range(3))
    return np.array([max(MULTIPLES, key=lambda multiple: saved(o, c, multiple * o)) for o, c in parts])


def run(results):
    shares, methods = [], ("auto", "rules", "constant")
    for seed in range(101, 106):
        (kind, elsewhere, costs), (kinds, *test) = market(seed, 20_000, 1), market(seed, 400_000, 2)
        tender, seat = np.nonzero(np.isfinite(costs))
        rows = pa.table(
            {"auction_id": tender, "kind": kind[tender], "elsewhere": elsewhere[tender], "bid": costs[tender, seat]}
        )
        log = fw.read_log(rows, auction="second-price", winner="lowest", categorical="kind")
        fits = (fw.fit(log, each, unsold_value_column="elsewhere", refit=True).policy for each in methods)
        ceilings = [each.predict({"kind": kinds, "elsewhere": test[0]}) for each in fits]
        ceilings += [searched(*each)[kinds] * test[0] for each in ((kind, elsewhere, costs), (kinds, *test))]
        gains = np.array([saved(*test, each) for each in ceilings]) - saved(*test, test[0])
        shares.append(gains[:-1] / gains[-1])
    rows = zip(
        (*methods, "a grid search for each kind"),
        np.mean(shares, axis=0).round(3),
        np.min(shares, axis=0).round(3),
        strict=True,
    )
    results.table("Share of the attainable saving", ("", "mean", "worst"), rows)
    results.at_least("Share of the attainable saving", np.mean(shares, axis=0)[0], 0.95)
