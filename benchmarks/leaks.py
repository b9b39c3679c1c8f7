"""Columns that give away the outcome

Each log has 12,000 auctions of a market from the benchmark `damaged`, under one of its five kinds of rules. Half the
logs ran under a floor for each site, from mild to far too high, and lack the bids under it. Every log has seven honest
columns that follow prices closely, such as a contract's floor, an estimate, and yesterday's price. A false alarm is a
log in which any of them is called a leak. The same log then gets one column that was made from its outcome, under a
harmless name. It is missed if it becomes a feature.
"""

from collections import defaultdict
from collections.abc import Generator
from itertools import chain
from typing import Any

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.damaged import AUCTIONS, COST, DEMAND, RULES, SITES, Market, log_of, without_bids
from benchmarks.harness import Results
from floorwise.core.arrays import Floats

RUNS = 200


def with_honest_columns(rows: pd.DataFrame, market: Market, floors: Floats, rng: Generator) -> pd.DataFrame:
    """Add what is known before each auction."""
    site = rows.site.str[5:].astype(int).to_numpy()
    auction = rows.auction_id.to_numpy()
    level = market.levels[site]
    day = auction * 28 // AUCTIONS
    rows = rows.assign(
        publisher=np.char.add("pub-", (site // 2).astype(str)),
        contract_minimum=market.stated(0.8 * np.maximum(floors[site], 0.2 * level)).round(2),
        appraisal=market.stated(level * rng.lognormal(0, 0.1, AUCTIONS)[auction]),
        yesterday=market.stated(level * rng.lognormal(0, 0.05, (28, SITES))[day, site]),
        viewability=rng.beta(3, 2, AUCTIONS).round(2)[auction],
        tier=np.argsort(np.argsort(market.levels))[site],
        weekday=day % 7,
    )
    return rows.assign(outside_cost=COST) if market.rules == "tender" else rows


def leaks(rows: pd.DataFrame, market: Market, rng: Generator) -> dict[str, Any]:
    """Return columns that follow from the bids, by what they are."""
    top = rows.groupby("auction_id").value.transform("max")
    second = rows.value.where(rows.value < top, 0).groupby(rows.auction_id).transform("max")
    winning = pd.Series(market.stated(top.to_numpy()), top.index).where(top > 0)
    price = winning if market.rules == "first price" else market.stated(np.maximum(second, rows.value_floor).to_numpy())
    return {
        "the winning bid": winning,
        "the winning bid with 1% of noise": winning * rng.lognormal(0, 0.01, AUCTIONS)[rows.auction_id],
        "the price, less a fee": np.where(top > 0, 0.85 * price, 0),
        "whether there was a rival": np.where(second > 0, "a", "b"),
    }


def run(results: Results) -> None:
    """Measure."""
    rng = np.random.default_rng(20_261_230)
    alarms = defaultdict[str, list[bool]](list)
    missed = defaultdict[str, list[bool]](list)
    for turn in range(RUNS):
        market = Market.drawn(rng, list(RULES)[turn % len(RULES)], str(rng.choice(DEMAND)))
        floors = market.best_floors(rng) * rng.lognormal(0.1, 0.5, SITES) * (turn % 2)
        rows = log_of(market, rng, floors)
        rows = with_honest_columns(without_bids(rows, rows.value < rows.value_floor), market, floors, rng)
        name, leak = list(leaks(rows, market, rng).items())[turn // 10 % 4]
        shown = rows.drop(columns=["value", "value_floor"])
        warning = fw.read_log(shown, **RULES[market.rules]).audit.warning("possible-leak")
        alarms["with floors" if turn % 2 else "with no floor"].append(warning is not None)
        if pd.Series(leak).groupby(np.asarray(rows.auction_id)).first().value_counts(normalize=True).max() < 0.99:
            missed[name].append("extra" in fw.read_log(shown.assign(extra=leak), **RULES[market.rules]).audit.features)
    for title, header, found in (("Honest logs", "false alarms", alarms), ("Leaks", "missed", missed)):
        results.table(
            title, ("", "logs", header), ((name, len(own), f"{np.mean(own):.3f}") for name, own in found.items())
        )
    results.at_most("False alarms", float(np.mean([*chain(*alarms.values())])), 0.02)
