"""Fitting a case's log, and comparing every figure and limit with the truth.

A replay's figures are of the very auctions that were scored, so they must be exact. Its intervals speak of the market,
so they are compared with many fresh auctions of the same days.
"""

import html
import json
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.truth_trial.case import Case
from benchmarks.truth_trial.commands import Score, call
from benchmarks.truth_trial.exporting import daily_budgets, in_logged_money, log_of, save, save_prices
from benchmarks.truth_trial.limits import check_export, check_floors
from benchmarks.truth_trial.market import BIDDERS, DAYS, START, Auctions
from benchmarks.truth_trial.rules import Sales

DAYS_IN_A_MONTH = 30.44
_FRESH = 150_000  # auctions, on which a lift is true to about a tenth of a point
_SELL_RATE_NOISE = 0.01  # by which the true sell rate may fall short, since a fit sees only a sample of the market
_TIES = 3e-4  # of a figure, which a few bids that tie with each other or with a floor may move it by
#: The scenario that is true of these markets, where it is not the replay.
_TRUE_SCENARIOS = ("model", "bidders-react")

#: These warnings are true of the trial's bidders, who do not shade their bids as an equilibrium would have them.
_OF_EQUILIBRIUM = ("values-not-rising", "bids-move-together", "values-not-recovered")

Result = dict[str, Any]


@dataclass(frozen=True)
class Truth:
    """What new floors and the baseline really come to on some auctions."""

    case: Case
    auctions: Auctions
    ours: Sales
    theirs: Sales

    @classmethod
    def of(cls, case: Case, auctions: Auctions, floors: np.ndarray) -> "Truth":
        """Run both sides with the bids as they are."""
        return cls(case, auctions, *(case.rules.sales(auctions, own) for own in (floors, case.baseline(auctions))))

    def mean(self, values: np.ndarray, rows: Any = True) -> float:
        """Return a mean over the scored auctions among these rows."""
        return float(np.average(values, weights=self.weight * rows))

    @property
    def weight(self) -> np.ndarray:
        """How much each auction counts, which is 0 if ``--where`` leaves it out."""
        return self.case.weights(self.auctions) * self.case.is_scored(self.auctions)

    def figures(self, rows: Any = True) -> dict[str, float]:
        """Return the means that a result states."""
        sides = (self.ours, self.theirs)
        revenue, baseline = (
            self.mean(self.case.terms.payoff(self.case.rules, self.auctions, own), rows) for own in sides
        )
        sell_rate, sold_before = (self.mean(own.sold, rows) for own in sides)
        return {
            "revenue": revenue,
            "baseline_revenue": baseline,
            "lift": revenue / baseline - 1,
            "sell_rate": sell_rate,
            "baseline_sell_rate": sold_before,
        }


def check_log(case: Case, score: Score, count: int) -> None:
    """Fit a log of so many auctions, and score the floors on a later one."""
    flags = case.flags
    auctions = case.market.auctions(case.rng, count)
    save_prices(case)
    source, described = save(case, in_logged_money(case, log_of(case, auctions), case.rate), "log")
    result = call("fit", source, **flags | described)
    policy = fw.load("model.json")
    if "relist" in flags:
        case.terms.relisted = _stored_limits()["next_sale"]
    score.verdict = result["verdict"]
    score.reason = result["reason"]
    if case.keeps_low_bids or case.logged is None:
        score.warnings += [own["code"] for own in result["warnings"] if own["code"] not in _OF_EQUILIBRIUM]

    check_consistent(result, score, "fit")
    check_choices(case, result, score)
    if "refit" not in flags:  # or else the floors that were scored are not those that were saved
        scored = _scored(case, auctions, result)
        check_replay(case, scored, floors_of(policy, case, scored), result, score, "fit")
    if "report" in flags:
        check_page(result, score)
    if "statement" in flags:
        check_statement(result, score)
    check_against_the_market(case, policy, auctions, result, score)
    check_later_log(case, policy, score, count // 3)


def check_choices(case: Case, result: Result, score: Score) -> None:
    """Check that the three choices are listed, and that the one which was asked for is the one that was judged."""
    names = [choice["name"] for choice in result["choices"]]
    score.require(names == ["careful", "balanced", "most"], f"the choices are {names}")
    (chosen,) = (choice for choice in result["choices"] if choice["is_chosen"])
    score.require(chosen["name"] == case.flags.get("choose", "most"), f"{chosen['name']} was chosen")
    judged = [(own["lift"], own["sell_rate"]) for own in (result, *result.get("scenarios", ()))]
    score.require((chosen["lift"], chosen["sell_rate"]) in judged, "the chosen floors' figures are not those judged")


def floors_of(policy: Any, case: Case, auctions: Auctions) -> np.ndarray:
    """Return each auction's floor, or each bid's if bidders have their own."""
    rows = auctions.known.rename(columns=case.headings)
    if "bidder" not in policy.features:
        return policy.predict(rows)
    return np.column_stack([policy.predict(rows.assign(bidder=name)) for name in BIDDERS])


def _stored_limits() -> dict[str, Any]:
    return json.loads(Path("model.json").read_text(encoding="utf-8"))["limits"]


def _period(result: Result) -> tuple[pd.Timestamp, pd.Timestamp]:
    return pd.Timestamp(result["first_time"][:-1]), pd.Timestamp(result["last_time"][:-1])


def _days(result: Result) -> float:
    first, last = _period(result)
    return (last - first) / pd.Timedelta(days=1)


def _scored(case: Case, auctions: Auctions, result: Result) -> Auctions:
    return auctions.take(auctions.known.time.between(*_period(result)).to_numpy() & case.is_scored(auctions))


def _scenario(result: Result, *names: str) -> Result:
    """Return the figures of the first of these scenarios that a result has, or else those of the replay."""
    return next((own for name in names for own in result["scenarios"] if own["name"] == name), result)


def check_consistent(result: Result, score: Score, command: str) -> None:
    """Check what needs no truth: parts add up to their whole, and a gain and its lift have one sign."""
    for figures in (result, *result["scenarios"], *result["segments"]):
        what = f"{command}: {figures.get('name', 'the result')}"
        if figures["lift"] is not None:
            score.same(f"{what}'s lift", figures["lift"], figures["revenue"] / figures["baseline_revenue"] - 1, 1e-6)
            low, high = figures["lift_interval"]
            score.require(low - 1e-9 <= figures["lift"] <= high + 1e-9, f"{what}'s lift lies outside its interval")
            score.require((figures["monthly_gain"] or 0) * figures["lift"] >= -1e-12, f"{what}'s gain has another sign")
    whole = _scenario(result, result["breakdown_scenario"])
    for table in ("days", "segments"):
        score.same(
            f"{command}: the {table}' auctions", sum(own["auctions"] for own in result[table]), result["test_auctions"]
        )
    if whole["monthly_gain"] is not None:
        parts = [segment["monthly_gain"] for segment in result["segments"]]
        score.same(f"{command}: the segments' gain", sum(parts), whole["monthly_gain"], relative=1e-3)
    if result["rules"]:
        score.same(f"{command}: the rules' traffic", sum(rule["traffic_share"] for rule in result["rules"]), 1)
    unmoved = [change["lift"] for change in result["price_changes"] if change["prices"] == 1]
    lifts = [figures["lift"] for figures in (result, *result["scenarios"])]
    score.require(all(np.isclose(lifts, lift).any() for lift in unmoved), f"{command}: unmoved prices change the lift")


def check_replay(case: Case, scored: Auctions, floors: np.ndarray, result: Result, score: Score, command: str) -> None:
    """Compare a replay's figures with what the floors earn on those very auctions."""
    truth = Truth.of(case, scored, floors)
    true = truth.figures()
    score.same(f"{command}: the auctions scored", result["test_auctions"], len(scored))
    if case.kind == "ascending" or result["blind_share"]:
        is_a_worst_case = result["lift"] <= true["lift"] + _TIES
        score.require(is_a_worst_case, f"{command}: the worst case {result['lift']} is above the truth {true['lift']}")
        return
    for key, value in true.items():
        score.same(f"{command}: {key}", result[key], value, _TIES)
    _check_money(truth, True, result, result, score, command)
    if result["scenarios"] and _scenario(result, result["breakdown_scenario"])["lift"] != result["lift"]:
        return

    for day in result["days"]:
        own = truth.figures((scored.known.time.dt.strftime("%Y-%m-%d") == day["name"]).to_numpy())
        score.same(f"{command}: the lift on {day['name']}", day["lift"], own["lift"], 20 * _TIES)
    for segment in result["segments"]:
        rows = (scored.known[result["segment_column"]].astype(str) == segment["name"]).to_numpy()
        what = f"{command}: {segment['name']}"
        for key, value in truth.figures(rows).items():
            score.same(f"{what}'s {key}", segment[key], value, 10 * _TIES)
        paid_out = truth.mean(case.terms.given_up(scored) * truth.ours.paid.sum(axis=1), rows)
        score.same(f"{what}'s paid_out", segment["paid_out"], paid_out, 10 * _TIES)
        _check_money(truth, rows, segment, result, score, what)


def _check_money(truth: Truth, rows: Any, stated: Result, result: Result, score: Score, what: str) -> None:
    if "price_unit" not in truth.case.flags:
        score.require(stated["monthly_gain"] is None, f"{what} has money, though its unit is unknown")
        return
    true = truth.figures(rows)
    monthly_traffic = float((truth.weight * rows).sum()) / _days(result) * DAYS_IN_A_MONTH
    gain, noise = (
        truth.case.money(mean * monthly_traffic) for mean in (true["revenue"] - true["baseline_revenue"], _TIES)
    )
    score.same(f"{what}: monthly_gain", stated["monthly_gain"], gain, 10 * noise)


def check_against_the_market(case: Case, policy: Any, logged: Auctions, result: Result, score: Score) -> None:
    """Compare the interval, the verdict and the limits with what the floors do on fresh auctions of the scored days."""
    first_day = (_period(result)[0] - START) / pd.Timedelta(days=1)
    fresh = case.market.auctions(case.rng, _FRESH // (3 if case.is_paced else 1), first_day, _days(result))
    floors = floors_of(policy, case, fresh)
    truth = Truth.of(case, fresh, floors)
    if case.is_paced:
        budgets = daily_budgets(case, logged) * DAYS * len(fresh) / len(logged)
        sides = (floors, case.baseline(fresh))
        settled = (case.rules.settled(fresh, side, case.weights(fresh), budgets) for side in sides)
        truth = Truth(case, fresh, *(case.rules.sales(own, side) for own, side in zip(settled, sides, strict=True)))
    true = truth.figures()
    score.true_lift = true["lift"]
    pays_own_bid = case.kind == "first-price" or case.rules.pays_own_bid
    score.can_be_adopted = not (case.kind == "ascending" or pays_own_bid or result["blind_share"] > 0.01)

    is_beyond_the_replay = pays_own_bid and case.is_paced  # as a warning says
    if "refit" not in case.flags and not is_beyond_the_replay:
        stated = _scenario(result, *_TRUE_SCENARIOS) if not pays_own_bid else result
        low, high = stated["lift_interval"]
        is_a_worst_case = result["blind_share"] > 0.01 and case.kind != "ascending"
        score.interval("lifts", [low, np.inf if is_a_worst_case else high], true["lift"])
        for segment in result["segments"] if not is_a_worst_case else ():
            rows = (fresh.known[result["segment_column"]].astype(str) == segment["name"]).to_numpy()
            score.interval("segments' lifts", segment["lift_interval"], truth.figures(rows)["lift"])

    check_floors(case, fresh, floors, score)
    if policy.method == "rules":
        check_export(case, policy, fresh.take(np.arange(len(fresh)) % 100 == 0), floors[::100], score)
    if result["verdict"] == "adopt":
        _check_sales(truth, score)


def _check_sales(truth: Truth, score: Score) -> None:
    flags = truth.case.flags
    site = truth.auctions.known.site
    groups = [(site == name).to_numpy() for name in site.unique()] if "sell_rate_by" in flags else [True]
    for rows in groups if "min_sell_rate" in flags else ():
        rate = truth.mean(truth.ours.sold, rows)
        score.limit(rate >= flags["min_sell_rate"] - _SELL_RATE_NOISE, f"only {rate:.3f} sell")
    if "min_click_share" in flags:
        unfloored = truth.case.rules.sales(truth.auctions, np.zeros(len(truth.auctions)))
        share = truth.mean(truth.ours.clicks.sum(axis=1)) / truth.mean(unfloored.clicks.sum(axis=1))
        score.limit(share >= flags["min_click_share"] - _SELL_RATE_NOISE, f"only {share:.3f} of the clicks remain")


def check_later_log(case: Case, policy: Any, score: Score, count: int) -> None:
    """Backtest the saved floors on later days, in every way that must give the same result, and ask a what-if."""
    later = case.market.auctions(case.rng, count, DAYS, DAYS)
    log = log_of(case, later)
    source, described = save(case, in_logged_money(case, log, case.rate), "later")
    outputs = ("report", "statement", "rejects")
    flags = {name: value for name, value in case.flags.items() if name not in outputs} | described
    result = call("backtest", "model.json", source, **flags)
    scored = _scored(case, later, result)
    check_consistent(result, score, "backtest")
    check_replay(case, scored, floors_of(policy, case, scored), result, score, "backtest")

    def check_unchanged(change: str, other: Result) -> None:
        score.require(other["verdict"] == result["verdict"], f"{change} changes the verdict")
        for ours, theirs in zip((result, *result["scenarios"]), (other, *other["scenarios"]), strict=True):
            figures = [[own["lift"], *own["lift_interval"], own["monthly_gain"] or 0] for own in (ours, theirs)]
            score.same(f"after {change}, the result", *figures, within=_TIES)

    change = case.rng.integers(3)
    if change == 0:
        check_terminal(call("backtest", "model.json", source, **_without(flags, "as_json")), result, score)
    elif change == 1 and "where" not in flags:
        check_unchanged(
            "a filter that keeps all", call("backtest", "model.json", source, **flags, where="estimate > 0")
        )
    elif "currency" in flags and "rate" not in flags:
        in_euros, described = save(case, in_logged_money(case, log, 4.0), "euros")
        check_unchanged(
            "a change of currency", call("backtest", "model.json", in_euros, **flags | described, rate="EUR=4")
        )

    if case.baseline(later).any() and "relist" not in flags:
        times = 0.95 if case.kind == "tender" else 1.15
        asked = call("what-if", times, source, **flags, only="site=news")
        today = case.baseline(scored)
        changed = np.where(scored.known.site == "news", (times * today).clip(*case.allowed(scored)), today)
        check_consistent(asked, score, "what-if")
        check_replay(case, scored, changed, asked, score, "what-if")


def _without(flags: dict[str, Any], name: str) -> dict[str, Any]:
    return {other: value for other, value in flags.items() if other != name}


def _headlines(result: Result) -> list[Result]:
    """Return the figures that a reader sees first."""
    model = [own for own in result["scenarios"] if own["name"] == "model"]
    return model or result["scenarios"] or [result]


def _number(text: str) -> float:
    return float(text.replace(",", "").replace("\N{MINUS SIGN}", "-"))


def _same_as_printed(score: Score, what: str, printed: list[str], figures: list[float], within: float = 0.0) -> None:
    """Sums of money are printed with at least two digits."""
    score.require(len(printed) == len(figures), f"{what} are {printed}, for {figures}")
    if len(printed) == len(figures):
        score.same(what, list(map(_number, printed)), figures, within, relative=0.0 if within else 0.051)


def check_terminal(printed: str, result: Result, score: Score) -> None:
    """The terminal states the lifts and the money of the JSON."""
    headlines = _headlines(result)
    lifts = re.findall(r"^Lift over .*: ([-+][\d.,]+)%", printed, re.MULTILINE)
    _same_as_printed(score, "the terminal's lifts", lifts, [100 * own["lift"] for own in headlines], 0.051)
    gains = [
        own["monthly_gain"] for own in headlines if own["monthly_gain"] is not None and result["verdict"] != "keep"
    ]
    _same_as_printed(score, "the terminal's gains", re.findall(r"about (\S+)(?: USD)? a month", printed), gains)


def check_page(result: Result, score: Score) -> None:
    """So does the report."""
    page = html.unescape(Path("report.html").read_text(encoding="utf-8"))
    headlines = _headlines(result)
    lifts = re.findall(r'<strong class="lift">(\S+)%', page)
    _same_as_printed(score, "the report's lifts", lifts, [100 * own["lift"] for own in headlines], 0.051)
    gains = [own["monthly_gain"] for own in headlines if own["monthly_gain"] is not None]
    _same_as_printed(score, "the report's gains", re.findall(r'"money">(\S+)(?: USD)? a month', page), gains)


def check_statement(result: Result, score: Score) -> None:
    """The statements have the segments of the JSON."""
    statement = pd.read_csv("statement.csv")
    for key in ("revenue", "lift", "sell_rate", "paid_out", "monthly_gain"):
        stated = [segment[key] or 0.0 for segment in result["segments"]]
        score.same(f"the statements' {key}", statement[key].fillna(0.0).tolist(), stated)
