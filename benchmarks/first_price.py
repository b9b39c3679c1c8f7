"""First price

Each row is `floorwise.fit(log, "forest")` on 200,000 simulated first-price auctions with equilibrium bidders. Its
floors are then valued exactly on the following week, with bidders who adjust fully. Gains are shares of what the
same learner gains over the floor in force when it is given the true values of the same auctions.

The peers are no floor; the same learner on the raw bids, as if they were second-price; and whichever fraction of
the average winning bid does best on that week. The true lift is that of the held-out auctions.
Recovery is timed beside one LightGBM median fit.
"""

from dataclasses import dataclass, replace

import numpy as np

import floorwise as fw
from benchmarks.harness import Results, timed
from benchmarks.peers import boosted
from benchmarks.trials import features_of, frame_of, inference_of
from floorwise.read.log import AuctionLog
from floorwise.simulate.bidding import as_logged
from floorwise.simulate.demand import Demand
from floorwise.simulate.markets import Market, Setting, level
from floorwise.simulate.sample import Sample, draw

AUCTIONS = 200_000


def crowds(s: Setting) -> tuple[dict, Demand]:
    """The market `level`, with a number of bidders that depends on the device."""
    columns, demand = level(s)
    return columns, Demand([replace(demand.buyers[0], presence=np.array([1.0, 2.0, 4.0])[columns["device"].codes])])


@dataclass(frozen=True)
class Case:
    """A market, and how its log came about."""

    market: str | Market = "level"
    floor: float = 0.0
    known: bool = False
    top_two: bool = False
    step: float = 0.0
    shock: float = 0.0

    def log(self, sample: Sample) -> AuctionLog:
        """Return the log that the seller would have."""
        bids = as_logged(sample, self.floor, "adjust", self.known)
        if self.step:
            bids = replace(bids, value=np.round(bids.value / self.step) * self.step)
        rows = (
            features_of(bids).assign(top=bids.bids[:, 0], second=bids.bids[:, 1])
            if self.top_two
            else frame_of(bids.rows())
        )
        # The learner with the true values has every column, even one such as `seller` that must be named to be used.
        features = list(features_of(sample).columns)
        return fw.read_log(rows, auction="first-price", rivals="known" if self.known else "hidden", features=features)


CASES = {
    "level": Case(),
    "linear": Case("linear"),
    "heavy": Case("heavy"),
    "crowds vary": Case(crowds),
    "rivals known": Case(known=True),
    "a floor of 0.4 in force": Case(floor=0.4),
    "top two bids only": Case(top_two=True),
    "bids in steps of 0.05": Case(step=0.05),
    "shared shock, sd 0.3": Case(shock=0.3),
}


def measure(case: Case, count: int = AUCTIONS, seed: int = 0) -> dict:
    """Fit, and compare with the truth."""
    sample, week = draw(case.market, count, seed, shock=case.shock), draw(case.market, 20_000, 999, 7, 28, case.shock)
    log, x, later = case.log(sample), features_of(sample), features_of(week)
    result = fw.fit(log, "forest")
    train = slice(result.policy.training.auctions)
    as_bid = frame_of(log.columns.only(x.columns)), np.column_stack([log.top, log.second])
    rivals = [fw.ForestReserve().fit(a[train], b[train]).predict(later) for a, b in ((x, sample.bids), as_bid)]
    fractions = np.outer(np.ones(len(later)), np.linspace(0.2, 1.6, 15) * log.top[log.top > 0].mean())
    floors = np.column_stack(
        [np.full(len(later), case.floor), 0 * rivals[0], result.policy.predict(later), *rivals, fractions]
    )
    today, none, ours, ideal, raw, *fraction = week.demand.revenue(floors).mean(axis=0)

    held = slice(train.stop, None)
    both = np.column_stack([np.full(count - train.stop, case.floor), result.policy.predict(x[held])])
    before, after = sample.demand.take(held).revenue(both).mean(axis=0)
    spelled = boosted.prepared(x)
    return {
        "shares": [(each - today) / (ideal - today) for each in (ours, none, raw, max(fraction))],
        "truth": after / before - 1,
        "backtest": result.backtest,
        "time": timed(lambda: inference_of(log).values())[0]
        / timed(lambda: boosted.boost(spelled, log.top, "q0.5"))[0],
    }


def run(results: Results) -> None:
    """Measure."""
    found = {name: measure(case) for name, case in CASES.items()}
    results.table(
        "Share of the gain from true values",
        ("log", "floorwise", "no floor", "raw bids", "fixed fraction", "recovery / LightGBM fit"),
        ((name, *(f"{share:.3f}" for share in each["shares"]), f"{each['time']:.2f}") for name, each in found.items()),
    )
    checks = ("bids-move-together", "values-not-rising", "values-not-recovered")
    results.table(
        "Lifts",
        ("log", "bidders don't react", "bidders adjust", "its interval", "true", "verdict", "checks that fired"),
        (
            (
                name,
                f"{test.lift:+.1%}",
                f"{test.lift_if_bidders_adjust:+.1%}",
                "{:+.1%} to {:+.1%}".format(*test.lift_if_bidders_adjust_interval),
                f"{each['truth']:+.1%}",
                test.verdict,
                ", ".join(notice.code for notice in test.warnings if notice.code in checks) or "none",
            )
            for name, each in found.items()
            for test in [each["backtest"]]
        ),
    )
    fair = [each for name, each in found.items() if not CASES[name].shock]
    errors = [
        abs(each["backtest"].lift_if_bidders_adjust / each["truth"] - 1) for each in fair if each["truth"] >= 0.05
    ]
    results.at_least("Share of the gain, worst case without a shock", min(each["shares"][0] for each in fair), 0.9)
    results.at_most("Relative error of the adjusted lift, worst such case", max(errors), 0.2)
    results.at_most("Recovery / one LightGBM fit, worst case", max(each["time"] for each in found.values()), 2)
