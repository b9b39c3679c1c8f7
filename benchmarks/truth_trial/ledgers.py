"""The trial of the nightly job: the floors that it publishes, and what its ledger says that they earned."""

import json
from pathlib import Path

import numpy as np
import pandas as pd

from benchmarks.truth_trial.case import Case
from benchmarks.truth_trial.commands import Score, call
from benchmarks.truth_trial.exporting import in_logged_money, log_of, save_prices, save_text
from benchmarks.truth_trial.limits import check_floors
from benchmarks.truth_trial.market import START, Auctions

#: The options of ``fit`` that the job takes too, outside its table ``[log]`` and within it.
SETTINGS = ("min_floor", "max_floor", "unsold_value", "commission_column", "price_step", "max_rules", "choose")
OF_THE_LOG = ("increment", "weight", "currency", "rate", "price_unit", "decimal", "encoding", "bid", "time")
_CONTROL = "(control)"
_NIGHTS = 5


def check_ledger(case: Case, score: Score, daily: int) -> None:
    """Run a few nights, each day's auctions under the floors of the night before."""
    case.logged = None
    save_prices(case)
    _write_settings(case)
    gain = 0.0
    for day in range(_NIGHTS):
        auctions = case.market.auctions(case.rng, daily, day, 1)
        floors, arm, control = _served(case, auctions, score)
        earned, unfloored = (
            case.weights(auctions) @ case.terms.payoff(case.rules, auctions, case.rules.sales(auctions, side))
            for side in (floors, control)
        )
        gain += case.money(earned - unfloored)
        log = log_of(case, auctions)
        ran = pd.DataFrame({"floor": floors, "arm": arm}, auctions.known.time).loc[log.time].reset_index(drop=True)
        log = log.reset_index(drop=True).assign(**ran, auction_id=log.auction_id.to_numpy() + day * 10**7)
        save_text(case, in_logged_money(case, log, case.rate).rename(columns=case.headings), f"logs/{day}.csv")
        night = call("run", "floorwise.toml", as_of=str((START + pd.Timedelta(days=day + 1)).date()), as_json=True)

    ledger = night["ledger"]
    score.same("the ledger's total", ledger["total"]["gain"], sum(day["gain"] for day in ledger["days"]))
    for line in (ledger["total"], *ledger["days"]):
        score.require(line["gain"] * (line["lift"] or 0) >= 0, "the ledger's gain and lift differ in sign")
    score.interval("ledgers", ledger["total"]["gain_interval"], gain)


def _write_settings(case: Case) -> None:
    Path("logs").mkdir()
    lines = ['logs = "logs"', 'live = "live.csv"', 'target = "csv"', 'fields = "site,device"', "explore = 0.2"]
    lines += [f"{name} = {json.dumps(case.flags[name])}" for name in SETTINGS if name in case.flags]
    lines += ["[log]", f'auction = "{case.kind}"']
    lines += [f"{name} = {json.dumps(case.flags[name])}" for name in OF_THE_LOG if name in case.flags]
    Path("floorwise.toml").write_text("\n".join(lines) + "\n", encoding="utf-8")


def _served(case: Case, auctions: Auctions, score: Score) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
    """Draw each auction's arm from the live file. Return its floor, its arm, and the floor that the control has."""
    none = np.zeros(len(auctions))
    if not Path("live.csv").exists():
        return none, np.full(len(auctions), "(not floored)"), none
    live = pd.read_csv("live.csv", keep_default_na=False)
    if "arm" not in live:  # the job has no floors yet, beyond those of the contracts
        live = live.assign(arm=_CONTROL, share=1.0)
    shares = live.groupby("arm").share.first()
    arm = case.rng.choice(shares.index, len(auctions), p=shares / shares.sum())
    by_arm = {name: _looked_up(rules, auctions) for name, rules in live.groupby("arm")}
    floors = np.select([arm == name for name in by_arm], list(by_arm.values()))
    check_floors(case, auctions.take(arm != _CONTROL), floors[arm != _CONTROL], score)
    score.limit(floors >= case.allowed(auctions)[0] - 1e-9, "the control runs under a minimum")
    return floors, arm, by_arm[_CONTROL]


def _looked_up(rules: pd.DataFrame, auctions: Auctions) -> np.ndarray:
    floors = np.zeros(len(auctions))
    for rule in reversed(rules.to_dict("records")):  # the first that matches wins
        matches = [
            (auctions.known[field] == rule[field]) | (rule[field] == "*")
            for field in ("site", "device")
            if field in rule
        ]
        floors[np.all(matches, axis=0)] = rule["floor"]
    return floors
