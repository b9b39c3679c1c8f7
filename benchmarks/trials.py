"""A simulated training log, the week after it, and the exact worth of any floors in that week."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any
from unittest.mock import patch

import numpy as np
import pandas as pd

import floorwise as fw
from floorwise.auction.auctions import Auctions
from floorwise.auction.bids import Bids
from floorwise.bidders.registry import scenarios_of
from floorwise.core.arrays import Floats, starts_of
from floorwise.core.columns import Categories, Table
from floorwise.fitting import FitResult
from floorwise.nightly.gathering import gather
from floorwise.nightly.machine import Step
from floorwise.nightly.settings import Settings
from floorwise.nightly.states import Memory
from floorwise.nightly.transitions import move_with_bids
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.log import AuctionLog
from floorwise.replay.problem import Problem, pose
from floorwise.simulate.markets import Market
from floorwise.simulate.sample import Sample, draw


def frame_of(table: Table) -> pd.DataFrame:
    """Return a table as a dataframe, with categorical columns."""
    return pd.DataFrame(
        {
            name: pd.Categorical.from_codes(column.codes, column.levels) if isinstance(column, Categories) else column
            for name, column in table.columns.items()
        }
    )


def features_of(sample: Sample) -> pd.DataFrame:
    """Return what is known before each auction, the time included."""
    return frame_of(sample.features).assign(time=sample.time)


@dataclass(frozen=True)
class Week:
    """20,000 auctions from the week after the training log."""

    sample: Sample

    @classmethod
    def of(cls, market: str | Market) -> "Week":
        """Draw the week."""
        return cls(draw(market, 20_000, seed=999, days=7, first_day=28))

    @cached_property
    def x(self) -> pd.DataFrame:
        """The features."""
        return features_of(self.sample)

    @cached_property
    def ends(self) -> Floats:
        """Expected revenue with no reserve, and with the best."""
        best = self.sample.demand.best_reserves()
        return self.sample.demand.revenue(np.column_stack([0 * best, best])).mean(axis=0)

    def regrets(self, floors: list[Floats]) -> Floats:
        """Return the share of the attainable lift that each set of floors leaves behind."""
        plain, best = self.ends
        return (best - self.sample.demand.revenue(np.column_stack(floors)).mean(axis=0)) / (best - plain)


def log_of(sample: Sample, auction: str) -> AuctionLog:
    """Return what reading the sample's rows would give, without the cost of reading them all."""
    count, columns = len(sample.ids), dict(sample.features.columns)
    few = frame_of(replace(sample, auction=sample.auction[:50], value=sample.value[:50]).rows().take(slice(50)))
    floor, arm = columns.pop("floor", None), columns.pop("arm", None)
    auctions = Auctions(
        bids=Bids(sample.value, starts_of(np.bincount(sample.auction, minlength=count))),
        columns=Table(count, columns),
        time=sample.time,
        floor=floor,
        arm=arm,
        id_hash=sample.ids.astype(np.uint64),
    )
    return fw.read_log(few, auction=auction, currency="USD", price_unit="cpm", features=[*columns]).with_auctions(
        auctions
    )


def fit_table(log: AuctionLog, **options: Any) -> FitResult:
    """Return ``fw.fit``'s result without the forest that it shows beside a table, which changes no floor or verdict."""
    with patch.object(fw.RuleReserve, "benchmark", lambda _: None):
        return fw.fit(log, **options)


def inference_of(log: AuctionLog) -> Any:
    """Return the bidders' values as a fit would infer them."""
    return scenarios_of(pose(log, Seller())).inferred.inference


def next_move(problem: Problem, running: list[RuleTable], memory: Memory, settings: Settings) -> Step:
    """Return what the nightly job decides on auctions in memory, with no files."""
    return move_with_bids(gather(problem, running, memory, settings)).step
