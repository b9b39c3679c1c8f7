"""The trial of a daily report, whose floors were drawn at random for each site, device and day."""

from typing import Any

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.truth_trial.case import Case
from benchmarks.truth_trial.checking import DAYS_IN_A_MONTH, check_choices
from benchmarks.truth_trial.commands import Score, call
from benchmarks.truth_trial.exporting import in_logged_money, save, save_prices, save_text
from benchmarks.truth_trial.habits import as_saved
from benchmarks.truth_trial.limits import check_floors
from benchmarks.truth_trial.market import DAYS, Auctions
from benchmarks.truth_trial.rules import Rules

_RULES = Rules("second-price")
_CELL = ["site", "device"]
_REQUESTS = 500_000
_EACH = 20  # requests that one simulated auction stands for
_RETRIED_SHARE = 0.5  # of the reports
_SELL_RATE_NOISE = 0.02


def report_of(case: Case, auctions: Auctions, is_retried: bool) -> pd.DataFrame:
    """Return the totals of each cell and day, with revenue as money.

    If it ``is_retried``, a refused request is made once more, and the same bids refuse it again.
    """
    known = auctions.known.assign(time=auctions.known.time.dt.floor("D"))
    sharing = known.replace({"site": {"games": "news"}}) if "groups" in case.flags else known
    row = sharing.groupby(["time", *_CELL]).ngroup().to_numpy()
    floors = case.rng.uniform(0.25, 1.1, row.max() + 1).round(2)[row]
    sales = _RULES.sales(auctions, floors)
    sold = sales.sold.astype(int)
    tries = 2 - sold if is_retried else 1
    known = known.assign(floor=floors, requests=_EACH * tries, impressions=_EACH * sold, users=_EACH)
    known["revenue"] = _EACH * sales.paid.sum(axis=1) / 1000
    sums = {"floor": "first", "requests": "sum", "impressions": "sum", "revenue": "sum"}
    if "per" in case.flags:
        sums["users"] = "sum"
    return known.groupby(["time", *_CELL], as_index=False).agg(sums).round({"revenue": 4})


def check_report(case: Case, score: Score) -> None:
    """Fit a report, and compare its projection with what the floors earn in its last week."""
    flags = case.flags
    if "where" in flags:
        flags["where"] = "site <> 'mail'"
    # With retries, a sell rate or an unsold value would be that of requests, which the truth does not count.
    is_retried = case.rng.random() < _RETRIED_SHARE and not flags.keys() & {"min_sell_rate", "unsold_value"}
    report = report_of(case, case.market.auctions(case.rng, _REQUESTS), is_retried)
    rows = in_logged_money(case, as_saved(report, case.rng), case.rate)
    if "floor_history" in flags:
        save_text(case, in_logged_money(case, report[["time", *_CELL, "floor"]], case.rate), "history.csv")
        rows = rows if "floor" in flags else rows.drop(columns="floor")
    save_prices(case)
    source, described = save(case, rows, "report")
    result = call("fit", source, **flags | described)
    score.verdict = result["verdict"]
    score.reason = result["reason"]
    score.can_be_adopted = "varied_at_random" in flags
    is_whole = score.can_be_adopted and not (rows.duplicated().any() or rows.revenue.isna().any())
    score.warnings += [own["code"] for own in result["warnings"] if is_whole]
    _check_consistent(result, score)
    check_choices(case, result, score)

    fresh = case.market.auctions(case.rng, 300_000, DAYS - 7, 7)
    fresh = fresh.take((fresh.known.site != "mail").to_numpy() | ("where" not in flags))
    last = report[report.time == report.time.max()]
    before = fresh.known.merge(last[[*_CELL, "floor"]], on=_CELL, how="left").floor.to_numpy()
    floors = fw.load("model.json").predict(fresh.known)
    ours, theirs = (_RULES.sales(fresh, side) for side in (floors, before))
    revenue, baseline = (case.terms.payoff(_RULES, fresh, side).mean() for side in (ours, theirs))
    score.true_lift = revenue / baseline - 1
    score.interval("reports' lifts", result["lift_interval"], score.true_lift)
    daily_requests = len(fresh) / 300_000 * _REQUESTS * _EACH / DAYS
    requests = sum(cell["requests"] for cell in result["cells"])
    if not is_retried:
        score.same("the requests of a day", requests, daily_requests, relative=0.02)
    money = requests * result["baseline_revenue"]
    score.same("the baseline's revenue", money, daily_requests * baseline, relative=0.15)
    check_floors(case, fresh, floors, score, before)
    if result["verdict"] == "adopt" and "min_sell_rate" in flags:
        score.limit(ours.sold.mean() >= flags["min_sell_rate"] - _SELL_RATE_NOISE, f"only {ours.sold.mean():.3f} sell")


def _check_consistent(result: dict[str, Any], score: Score) -> None:
    gain = result["revenue"] - result["baseline_revenue"]
    monthly_requests = DAYS_IN_A_MONTH * np.sum([cell["requests"] for cell in result["cells"]])
    score.same("the lift", result["lift"], gain / result["baseline_revenue"], 1e-6)
    score.same("the monthly gain", result["monthly_gain"], gain * monthly_requests / 1000)
    score.same("the cells' gain", sum(cell["monthly_gain"] for cell in result["cells"]), result["monthly_gain"])
