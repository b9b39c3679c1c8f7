"""What Ad Manager's ladder of prices costs

`fit` learns 100 rules by site, country and device from 100,000 simulated second-price auctions: once for `gam`, which
chooses a ladder of up to 50 prices, and once with free prices. Each lift is the exact expectation in the week after,
as a mean over three seeds. Buckets of 0.10 are Prebid's usual ones, and its `high` granularity has buckets of 0.01.
"""

import numpy as np

import floorwise as fw
from benchmarks.harness import Results
from benchmarks.trials import Week, log_of
from floorwise.simulate.sample import draw

FIELDS = ["site", "country", "device"]
NAMES = {"site": "domain", "device": "deviceType"}
TABLES = {
    "free prices": {"target": "csv"},
    "buckets of 0.10": {"target": "gam", "field_map": NAMES},
    "buckets of 0.01": {"target": "gam", "field_map": NAMES, "price_step": 0.01},
}


def lifts_in(market: str) -> list[float]:
    """Return the true lift of each kind of table."""
    week = Week.of(market)
    logs = [log_of(draw(market, 100_000, seed), "second-price") for seed in range(3)]
    lifts = []
    for options in TABLES.values():
        floors = [
            fw.fit(log, fields=FIELDS, max_rules=100, against=0, **options).policy.predict(week.x) for log in logs
        ]
        lifts.append(float(week.sample.demand.revenue(np.column_stack(floors)).mean() / week.ends[0] - 1))
    return lifts


def run(results: Results) -> None:
    """Measure."""
    found = {market: lifts_in(market) for market in ("level", "exchange")}
    rows = ((market, *(f"{lift:+.2%}" for lift in lifts)) for market, lifts in found.items())
    results.table("The true lift", ("market", *TABLES), rows)
    for at, name in list(enumerate(TABLES))[1:]:
        cost = max(1 - lifts[at] / lifts[0] for lifts in found.values())
        results.at_most(f"Share of the lift that is lost with {name}, worst market", cost, 0.02)
