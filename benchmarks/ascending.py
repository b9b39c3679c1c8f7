"""Ascending auctions

Simulated lots in four departments, each with its own number of bidders and spread of values around an estimate. The log
is a results table, so no top value is seen. A shock is a factor on all of a lot's values that the log does not show.
Every figure is checked on 200,000 new lots, on which each department's best multiple of the estimate is also found. No
market here was used in tuning.

In the first table, each row has six houses. Their reserves are 0.5 to 1 times the estimate, and their bidders' values
are lognormal, gamma or of two kinds. Half of them bid in steps. The stated lift is that of the scenario `model`, for
the default fit.

In the second, lots open at a fifth of the estimate, values are lognormal, and each row is the mean of four houses. The
peers choose a multiple for each department: one takes the price for the top bid, and one fits a lognormal to the prices
and takes its monopoly price.

The real bids are the timber sales, whose sealed bids stand in for values. Each winner's bid is hidden, and the price is
the second bid. The file has no sale with fewer than two bids, and so lacks the best evidence of the hidden shock.
"""

from itertools import product

import numpy as np
from scipy.stats import norm

import floorwise as fw
from benchmarks.salerooms import MULTIPLES, Lots, Saleroom
from benchmarks.trials import frame_of
from floorwise.cli.demo import timber_log

FIRST_SEED = 5000
LAWS = ("lognormal", "gamma", "two kinds")
TODAY = (0.5, 0.6, 0.7, 0.8, 0.9, 1.0)
LOW_OPENING = 0.2


def fitted(lots, reserves, **options):
    log = fw.read_log(lots.results(reserves), auction="ascending", floor="opening")
    return fw.fit(log, multiple_of="estimate", **options)


def trial(house, count, today):
    """Return the stated interval, the true lift of the proposed reserves, and that of the best multiples."""
    past, future = house.lots(count, 1), house.lots(200_000, 2)
    result = fitted(past, today * past.estimate)
    multiples = (today, future.best_multiples()[future.department])
    usual, best = (future.hammer(multiple * future.estimate).sum() for multiple in multiples)
    ours = future.hammer(result.policy.predict(future.catalogue)).sum()
    return *result.backtest.scenarios[0].lift_interval, ours / usual - 1, best / usual - 1


def honesty(results):
    rng = np.random.default_rng(FIRST_SEED)
    rows, everything = [], []
    for at, (shock, is_fixed, count) in enumerate(product((0, 0.15, 0.3, 0.5), (False, True), (6000, 30_000))):
        houses = (Saleroom(FIRST_SEED + 6 * at + own, shock, is_fixed, LAWS[own % 3], own >= 3) for own in range(6))
        found = [trial(house, count, today) for house, today in zip(houses, rng.permutation(TODAY), strict=True)]
        everything += found
        rows.append((shock, "fixed" if is_fixed else "Poisson", f"{count:,}", *summary(found)))
    header = ("interval holds", "lose over 1%", "interval's width", "true lift", "best lift")
    results.table(
        "The stated lift and the true one",
        ("shock", "bidders", "lots", *header),
        [*rows, ("all", "", "", *summary(everything))],
    )
    low, high, true, _ = np.transpose(everything)
    results.at_least("The interval holds the true lift", np.mean((low <= true) & (true <= high)), 0.9)
    results.at_most("Proposed reserves lose over 1%", np.mean(true < -0.01), 0.05)


def summary(found):
    low, high, true, best = np.transpose(found)
    counts = (f"{marks.sum()} of {len(found)}" for marks in ((low <= true) & (true <= high), true < -0.01))
    return *counts, f"{np.mean(high - low):.1%}", f"{true.mean():+.1%}", f"{best.mean():+.1%}"


def lognormal_multiple(ratios):
    logs = np.log(ratios[ratios > LOW_OPENING * 1.001])
    return MULTIPLES[np.argmax(MULTIPLES * norm.sf(np.log(MULTIPLES), logs.mean(), logs.std()))]


def shares(house, count):
    """Return the shares of the attainable lift that we and the two peers get."""
    past, future = house.lots(count, 1), house.lots(200_000, 2)
    opening = LOW_OPENING * past.estimate
    price = past.hammer(opening)
    as_top_bids = Lots(past.department, past.estimate, np.column_stack([price, price * (price > opening)]))
    lognormal = np.array([lognormal_multiple((price / past.estimate)[past.department == own]) for own in range(4)])
    tables = (as_top_bids.best_multiples(), lognormal, future.best_multiples())
    ours = fitted(past, opening, refit=True).policy.predict(future.catalogue)
    reserves = [ours, *(table[future.department] * future.estimate for table in tables)]
    gains = (
        np.array([future.hammer(own).sum() for own in reserves]) - future.hammer(LOW_OPENING * future.estimate).sum()
    )
    return gains[:3] / gains[3]


def revenue(results):
    rows = []
    for count, shock, is_fixed, target in (
        (30_000, 0, False, 0.9),
        (30_000, 0.15, False, 0.85),
        (30_000, 0.3, False, None),
        (30_000, 0, True, 0.7),
        (1000, 0, False, None),
    ):
        found = np.mean([shares(Saleroom(seed, shock, is_fixed), count) for seed in range(101, 105)], axis=0)
        bidders = "fixed" if is_fixed else "Poisson"
        rows.append((f"{count:,}", shock, bidders, *found.round(3)))
        if target:
            results.at_least(f"Share of the attainable lift, shock {shock}, {bidders}", found[0], target)
            results.at_least(f"Lead over the better peer, shock {shock}, {bidders}", found[0] - found[1:].max(), 0)
    header = ("lots", "shock", "bidders", "floorwise", "price as top bid", "lognormal fit")
    results.table("Share of the attainable lift", header, rows)


def timber(results):
    features = "adv_value,volume_total_1,hhi,forest,state,year"
    real = timber_log(auction="second-price", floor="adv_value", features=features)
    kept = real.second > real.floor
    table, top, second = frame_of(real.columns.take(kept)), real.top[kept], real.second[kept]
    log = fw.read_log(table.assign(hammer=second), auction="ascending", floor="adv_value", features=real.audit.features)
    rows, errors = [], []
    for multiple in (1.1, 1.25, 1.5, 2, 3):
        truth = fw.revenue(multiple * real.floor[kept], top, second).sum() / second.sum() - 1
        model, worst = fw.backtest(multiple, log, multiple_of="adv_value").scenarios
        errors.append(100 * abs(model.lift - truth))
        rows.append((multiple, *(f"{lift:+.1%}" for lift in (truth, model.lift, *model.lift_interval, worst.lift))))
    header = ("times the appraisal", "true", "model", "from", "to", "worst case")
    results.table("Timber: the lift of a reserve", header, rows)
    results.at_most("Timber: the mean error of the lift, in points", np.mean(errors), 6)


def run(results):
    honesty(results)
    revenue(results)
    timber(results)
