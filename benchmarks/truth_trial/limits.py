"""Checking that floors keep to the seller's limits, and that the exported file gives the same floors."""

from typing import Any

import numpy as np
import pandas as pd

from benchmarks.truth_trial.case import Case
from benchmarks.truth_trial.commands import Score, call
from benchmarks.truth_trial.market import Auctions
from benchmarks.truth_trial.options import LADDER

_ROUNDING = 1e-4  # an exported price has four decimals


def check_floors(
    case: Case, auctions: Auctions, floors: np.ndarray, score: Score, last: np.ndarray | None = None
) -> None:
    """Check the limits that hold for each auction, or for each bid. A report's ``last`` floors are today's."""
    flags = case.flags
    floors = floors if floors.ndim == 2 else floors[:, None]
    lowest, highest = (limit[:, None] for limit in case.allowed(auctions))
    score.limit((floors >= lowest - 1e-9) | ~_has_a_price(flags, lowest, highest), "a floor lies under its minimum")
    score.limit(floors <= highest + 1e-9, "a floor lies above its maximum")
    today = (case.baseline(auctions) if last is None else last)[:, None]
    is_kept = "protect" in flags and np.isclose(floors, np.clip(today, lowest, highest), atol=2 * _ROUNDING)
    if "price_step" in flags:
        steps = floors / flags["price_step"]
        score.limit(np.isclose(steps, steps.round()) | is_kept, "a floor is off the step")
    if "price_ladder" in flags:
        score.limit(np.isin(floors.round(9), [0.0, *LADDER]) | is_kept, "a floor is off the ladder")
    if "max_change" in flags:
        is_within_reach = np.abs(floors - today) <= flags["max_change"] * today + 1e-9
        score.limit(is_within_reach | np.isclose(floors, lowest, atol=0.1), "a floor moves too far")


def _has_a_price(flags: dict[str, Any], lowest: np.ndarray, highest: np.ndarray) -> np.ndarray:
    """Mark the ranges that hold an allowed price. In any other, the manual has the cap outrank the minimum."""
    if "price_ladder" in flags:
        return ((lowest <= LADDER) & (highest >= LADDER)).any(axis=1, keepdims=True)
    step = flags.get("price_step", 1e-12)
    return np.ceil(lowest / step - 1e-6) * step <= highest + 1e-9


def check_export(case: Case, policy: Any, auctions: Auctions, floors: np.ndarray, score: Score) -> None:
    """Export a table of plain floors as CSV, and look each auction up in it as a seller's own code would."""
    if case.flags.get("target") == "prebid-js":
        call("export", "model.json", target="prebid-js", floors="floors.json", force=True, overwrite=True)
    call("export", "model.json", target="csv", floors="floors.csv", force=True, overwrite=True)
    rules = pd.read_csv("floors.csv", dtype=str, keep_default_na=False)
    score.limit(len(rules) <= case.flags.get("max_rules", np.inf), f"there are {len(rules)} rules")
    if "floor" not in rules or "capped_by" in rules or not set(policy.features) <= set(auctions.known):
        return
    exported = np.full(len(auctions), np.nan)
    for rule in rules.to_dict("records"):  # the first that matches wins
        matches = np.isnan(exported)
        for field in policy.features:
            matches &= _matches(auctions.known[field], rule[field])
        exported[matches] = float(rule["floor"])
    score.same("the exported floors", exported, floors, _ROUNDING)
    check_floors(case, auctions, exported, score)


def _matches(values: pd.Series, key: str) -> np.ndarray:
    """Mark the values that one cell of a floors CSV covers: a wildcard, a label, or a band such as ``1 <= x < 2``."""
    if key == "*":
        return np.ones(len(values), bool)
    if "<" in key or ">" in key:
        return np.asarray(pd.DataFrame({"x": values}).eval(key))
    return (values.astype(str) == key).to_numpy()
