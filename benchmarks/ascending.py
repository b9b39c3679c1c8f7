"""Ascending auctions

Simulated lots in four departments, each with its own number of bidders and spread of values around an estimate. The log
is a results table, so no top value is seen. Lots open at a fifth of the estimate, and lifts are over that. A shock is a
factor on all of a lot's values that the log does not show. Each row is the mean of four markets, scored on 400,000 new
lots, on which each department's best multiple is also found. The peers choose a multiple of the estimate for each
department: one takes the price for the top bid, and one fits a lognormal to the prices and takes its monopoly price.

The real bids are the timber sales, whose sealed bids stand in for values. Each winner's bid is hidden, and the price is
the second bid. Reserves are multiples of the appraisal. The file has no sale with fewer than two bids, which the
model does not expect. The stated range runs from the worst case to the model's estimate.
"""

import numpy as np
import pyarrow as pa
from scipy.stats import norm

import floorwise as fw
from benchmarks.trials import frame_of
from floorwise.apps.demo import timber_log
from floorwise.auction.curves import GainCurves
from floorwise.bidders.registry import scenarios_of
from floorwise.policy.seller import Seller
from floorwise.pose.problem import pose

OPENING, MULTIPLES = 0.2, np.geomspace(0.2, 3, 150)


def market(seed, count, draw, shock, fixed):
    world, rng = np.random.default_rng([seed, 0]), np.random.default_rng([seed, draw])
    worth, spread, crowd = world.normal(0, 0.2, 4), world.uniform(0.3, 0.6, 4), world.uniform(1.2, 4, 4)
    department, estimate = rng.integers(0, 4, count), rng.lognormal(6, 0.7, count)
    values = rng.lognormal(
        (worth[department] + rng.normal(0, shock, count))[:, None], spread[department, None], (count, 14)
    )
    values *= np.arange(14) < (np.ceil(crowd)[department] if fixed else rng.poisson(crowd[department]))[:, None]
    second, top = np.sort(values * (values >= OPENING), axis=1)[:, -2:].T
    return department, estimate, top * estimate, second * estimate


def best_multiples(department, estimate, top, second):
    own = [department == each for each in range(4)]
    return np.array([max(MULTIPLES, key=lambda m: fw.revenue(m * estimate[r], top[r], second[r]).sum()) for r in own])


def lognormal_multiples(department, ratio):
    logs = [np.log(ratio[(department == each) & (ratio > OPENING * 1.001)]) for each in range(4)]
    return np.array(
        [MULTIPLES[np.argmax(MULTIPLES * norm.sf(np.log(MULTIPLES), each.mean(), each.std()))] for each in logs]
    )


def shares(seed, count, shock, fixed):
    (department, estimate, top, second), test = (
        market(seed, count, 1, shock, fixed),
        market(seed, 400_000, 2, shock, fixed),
    )
    price = fw.revenue(OPENING * estimate, top, second)
    rows = pa.table({"department": department, "estimate": estimate, "opening": OPENING * estimate, "hammer": price})
    policy = fw.fit(
        fw.read_log(rows, auction="ascending", floor="opening", categorical="department"), refit=True
    ).policy
    tables = (
        best_multiples(department, estimate, price, np.where(second > 0, price, 0)),
        lognormal_multiples(department, price / estimate),
        best_multiples(*test),
    )
    reserves = [
        policy.predict({"department": test[0], "estimate": test[1]}),
        *(each[test[0]] * test[1] for each in tables),
    ]
    gains = (
        np.array([fw.revenue(each, *test[2:]).mean() for each in reserves])
        - fw.revenue(OPENING * test[1], *test[2:]).mean()
    )
    return gains[:3] / gains[3]


def timber(results):
    real = timber_log(
        auction="second-price", floor="adv_value", features="adv_value,volume_total_1,hhi,forest,state,year"
    )
    kept = real.second > real.floor
    table, top, second = frame_of(real.columns.take(kept)), real.top[kept], real.second[kept]
    log = fw.read_log(table.assign(hammer=second), auction="ascending", floor="adv_value", features=real.audit.features)
    model, shocked, _ = scenarios_of(pose(log, Seller())).all
    rows, inside, errors = [], [], []
    curves = [model.inference.expected_curves(), shocked.inference.expected_curves(), GainCurves(log.top, log.top)]
    for multiple in (1.1, 1.25, 1.5, 2, 3):
        truth = fw.revenue(multiple * real.floor[kept], top, second).sum() / second.sum() - 1
        model, shocked, worst = (each.earned(multiple * log.floor).sum() / second.sum() - 1 for each in curves)
        inside.append(worst <= truth <= model)
        errors.append(abs(model - truth))
        rows.append(
            (multiple, *(f"{each:+.1%}" for each in (truth, model, shocked, worst)), "yes" if inside[-1] else "no")
        )
    results.table(
        "Timber: the lift of a reserve",
        ("times the appraisal", "true", "model", "hidden shock", "worst case", "in range"),
        rows,
    )
    results.text(
        f"The model's mean error is {100 * np.mean(errors):.1f} points of lift. The range holds the truth at "
        f"{sum(inside)} of 5 reserves."
    )


def run(results):
    rows = []
    for count, shock, fixed, target in (
        (30_000, 0, False, 0.9),
        (30_000, 0.15, False, 0.85),
        (30_000, 0.3, False, None),
        (30_000, 0, True, None),
        (1000, 0, False, None),
    ):
        found = np.mean([shares(seed, count, shock, fixed) for seed in range(101, 105)], axis=0)
        rows.append((f"{count:,}", shock, "fixed" if fixed else "Poisson", *found.round(3)))
        if target:
            results.at_least(f"Share of the attainable lift, shock {shock}", found[0], target)
            results.at_least(f"Lead over the better peer, shock {shock}", found[0] - found[1:].max(), 0)
    results.table(
        "Share of the attainable lift",
        ("lots", "shock", "bidders", "floorwise", "price as top bid", "lognormal fit"),
        rows,
    )
    timber(results)
