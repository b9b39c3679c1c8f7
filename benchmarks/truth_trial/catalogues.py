"""The trial of a catalogue: its reserves, and the totals that the next sale is said to expect."""

import numpy as np
import pandas as pd

from benchmarks.truth_trial.case import Case
from benchmarks.truth_trial.commands import Score, call
from benchmarks.truth_trial.exporting import in_logged_money, log_of, save, save_prices, save_text
from benchmarks.truth_trial.limits import check_floors
from benchmarks.truth_trial.market import DAYS

_LOTS = 300
_REPEATS = 200  # of the sale, from which to tell what it can expect
_OUTCOMES = ["paid", "won", "status", "time", "auction_id"]


def check_catalogue(case: Case, score: Score, count: int) -> None:
    """Price a sale from so many past lots, and then hold it many times."""
    flags = {name: value for name, value in case.flags.items() if name not in ("report", "model")}
    save_prices(case)
    past = log_of(case, case.market.auctions(case.rng, count))
    source, described = save(case, in_logged_money(case, past, case.rate), "past")
    lots = case.market.auctions(case.rng, _LOTS, DAYS, 1)
    listed = log_of(case, lots).drop_duplicates("time").drop(columns=_OUTCOMES, errors="ignore")
    listed = in_logged_money(case, listed, case.rate).rename(columns={"floor": case.heading("floor")})
    save_text(case, listed, "next.csv")
    result = call("catalogue", "next.csv", source, **flags | described | {"multiple_of": "estimate"})

    priced = pd.DataFrame(result["lots"])
    reserves = priced.reserve.to_numpy(float)
    score.same("the estimates", priced.estimate, lots.known.estimate)
    proposed = result["proposed"]
    score.same("the hammer total", proposed["hammer"], priced.chance_of_selling @ priced.expected_hammer)
    score.same("the share sold", proposed["sell_rate"], priced.chance_of_selling.mean())
    score.same("the lift", result["lift"], proposed["income"] / result["usual"]["income"] - 1, 1e-6)
    score.limit(reserves <= case.rules.buy_now * lots.known.estimate + 1e-4, "a reserve lies above the buy-now price")
    if result["reserves"] == "learned":
        score.same("the usual reserves", priced.usual_reserve, case.logged_floors(lots))
        check_floors(case, lots, reserves, score)

    many = case.market.bidding_on(pd.concat([lots.known] * _REPEATS, ignore_index=True), case.rng)
    sales = [
        case.rules.sales(many, np.tile(side, _REPEATS)) for side in (reserves, priced.usual_reserve.to_numpy(float))
    ]
    hammer_totals = sales[0].paid.sum(axis=1).reshape(_REPEATS, _LOTS).sum(axis=1)
    score.interval("catalogues' totals", proposed["hammer_range"], hammer_totals[0])
    if "relist" not in flags:
        income, usual = (case.terms.payoff(case.rules, many, own).sum() for own in sales)
        score.interval("catalogues' lifts", result["lift_interval"], income / usual - 1)
