"""A policy against its baseline on any part of a log, as sums that merge across the parts."""

from __future__ import annotations

from dataclasses import dataclass, replace

import numpy as np

from floorwise.core.arrays import Sums, Times
from floorwise.evaluate.breakdown import group_sums
from floorwise.evaluate.gain_sources import buyer_sums
from floorwise.evaluate.segments import Segments
from floorwise.evaluate.slices import Slice
from floorwise.policy.policy import Policy
from floorwise.policy.rules import RulesModel
from floorwise.policy.seller import Limits
from floorwise.read.log import AuctionLog
from floorwise.replay.paired import PairedReplay
from floorwise.replay.pricing import as_logged, priced, rule_use
from floorwise.replay.replay import Replay, largest, lowest
from floorwise.replay.shocks import Shock


@dataclass(frozen=True)
class Comparison:
    """All that it takes to score a part of the log. It holds no auctions, so it can be sent to where the parts lie.

    Attributes
    ----------
    constant : Policy
        The best single floor, which is scored too.
    days : array
        Every day from the log's first to its last.
    """

    policy: Policy
    limits: Limits
    against: Policy | None
    free: Slice | None
    segments: Segments | None
    shock: Shock | None
    constant: Policy
    days: Times
    buyers: list[str]

    def trial(self, part: AuctionLog) -> PairedReplay:
        """Set the two policies against each other on these auctions."""
        replay, floors, logged = Replay.of(part, self.limits), priced(self.policy, part), part.auctions.floors
        usual = self.free.usual_floors(part) if self.free else logged
        baseline = as_logged(part, usual) if self.against is None else priced(self.against, part)
        if self.free:
            replay = replace(replay, weight=replay.weight * self.free.weights(logged, usual, lowest(floors, baseline)))
        day = part.auctions.day
        index = np.zeros(len(part), np.int64) if day is None else day - self.days[0].astype(np.int64)
        return PairedReplay(replay, floors, baseline, index, len(self.days), self.shock)

    def sums(self, part: AuctionLog, trial: PairedReplay) -> Sums:
        """Return what a backtest reports, and the first pass of its interval."""
        replay, weight, traffic = trial.replay, trial.replay.weight, part.auctions.weights
        constant = replay.outcome(priced(self.constant, part)[0].reserves)
        sales = replay.mechanism.clear(replay.bids.distinct, np.zeros(len(part)))
        as_bid = sales.by_auction(sales.bids.amount[sales.winners] * sales.units)
        means: Sums = {
            "weight": 1.0,
            "squared_weight": weight,
            "constant": constant.earned,
            "constant_sold": constant.sold,
            "ceiling": np.maximum(replay.payoff.of(as_bid, sales.sold), replay.payoff.unsold),
            "blind": replay.blind(lowest(trial.floors, trial.baseline)),
        }
        assert trial.day is not None
        sums: Sums = {name: float((weight * values).sum()) for name, values in means.items()}
        sums |= {"sold": trial.sold(trial.floors), "baseline_sold": trial.sold(trial.baseline)}
        sums |= {"traffic": traffic.sum(), "floored": traffic[part.auctions.floors > 0].sum()}
        sums["by_day"] = group_sums(trial, trial.day, len(self.days))
        if self.segments:
            sums["by_segment"] = group_sums(trial, self.segments.index(part), len(self.segments.names))
        if part.auctions.pivot is not None:
            sums["elsewhere"] = weight @ part.auctions.pivot
        watched = replay.mechanism.measures(sales)
        sides = [
            replay.mechanism.sell(replay.bids, largest(side).reserves)
            for side in (trial.floors, trial.baseline)
            if watched or self.buyers
        ]
        if watched:
            measured = [replay.mechanism.measures(side) | {"paid": side.revenue} for side in (*sides, sales)]
            sums |= {f"watched {name}": np.array([weight @ each[name] for each in measured]) for name in measured[0]}
        if self.buyers:
            sums["by_buyer"] = np.array([buyer_sums(sales, weight, self.buyers) for sales in sides])
        if isinstance(self.policy.model, RulesModel):
            sums["by_rule"] = rule_use(self.policy, part, replay)
            sums["seen"] = sum(each.share * weight @ replay.outcome(each.reserves).earned for each in trial.floors)
        return sums | trial.first_pass()
