"""Live tests, read every day

Each run has 30 days of simulated second-price auctions, and is read after every day. In an A/A run, no arm differs from
the control, and a false winner is any day on which an arm's interval lies above zero. Runs share a pool of auctions,
from which each draws its own, with its own arms and daily price shocks (sd 0.1). The peer is the usual 95% interval
for each arm, read as often. Power is the share of runs in which a true lift is found by day 30.
"""

import numpy as np

from benchmarks.harness import Results
from benchmarks.trials import log_of
from floorwise.experiments.outcomes import TIGHTEST_DAYS, expected_revenue
from floorwise.experiments.sequences import ALPHA, ArmDays, boundary
from floorwise.policy.seller import Seller
from floorwise.replay.problem import pose
from floorwise.simulate.sample import draw

DAYS, RUNS = 30, 500
CASES = [
    ("exchange", 4000, (0.5, 0.5)),
    ("exchange", 4000, (0.05, 0.05, 0.05, 0.85)),
    ("heavy", 4000, (0.9, 0.05, 0.05)),
    ("campaigns", 500, (0.5, 0.5)),
]


def measure(market: str, daily: int, shares: tuple[float, ...]) -> list[float]:
    """Return our false winners and the peer's; then the power for a 5% lift, with the features and without."""
    log = log_of(draw(market, 400_000), "second-price")
    expected, rng, found = expected_revenue(pose(log, Seller()), log.second), np.random.default_rng(0), []
    day, count, arms = np.repeat(np.arange(DAYS), daily), DAYS * daily, len(shares)
    ours = [boundary((each + 1) / TIGHTEST_DAYS, ALPHA / (arms - 1)) for each in range(DAYS)]

    def wins(summary: ArmDays, errors: list[float]) -> bool:
        looks = ((summary.until(at).contrast(arm, 0), errors[at]) for at in range(DAYS) for arm in range(1, arms))
        return any(contrast.interval(width)[0] > 0 for contrast, width in looks)

    for _ in range(RUNS):
        rows, arm = rng.integers(len(log), size=count), rng.choice(arms, count, p=shares)
        revenue, rest = (
            log.second[rows] * rng.lognormal(0, 0.1, DAYS)[day],
            (np.ones(count), day, arm, arms, np.arange(count)),
        )
        same, lifted = ArmDays.of(revenue, expected[rows], *rest), revenue * (1 + 0.05 * (arm == 1))
        powers = [wins(ArmDays.of(lifted, each, *rest), ours) for each in (expected[rows], 0 * revenue)]
        found.append([wins(same, ours), wins(same, [1.96] * DAYS), *powers])
    return np.mean(found, axis=0).tolist()


def run(results: Results) -> None:
    """Measure."""
    found = [(*case, *measure(*case)) for case in CASES]
    header = (
        "market",
        "auctions a day",
        "control and arms",
        "false winners",
        "the peer's",
        "power",
        "without features",
    )
    results.table(f"{RUNS} runs each", header, ((*row[:3], *(f"{each:.3f}" for each in row[3:])) for row in found))
    results.at_most("False winners, worst case", max(row[3] for row in found), 0.05)
