"""What each auction of a live test earned, and what its features led one to expect."""

from __future__ import annotations

from dataclasses import dataclass

import numpy as np

from floorwise.auction.enforcement import as_enforced
from floorwise.bidders.hidden_bids import depends_on
from floorwise.bidders.level.additive import Additive, Part, Term, fold_of
from floorwise.bidders.level.inputs import make_inputs
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.columns import DAY
from floorwise.decide.verdict import MIN_AUCTIONS
from floorwise.evaluate.live.sequences import ArmDays
from floorwise.learn.training import top_two
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Limits
from floorwise.read.log import AuctionLog
from floorwise.replay.pricing import priced_by
from floorwise.replay.replay import Outcome, Replay

#: Intervals are tightest after this many times the first day's auctions; or without times, at this many auctions.
TIGHTEST_DAYS, _TIGHTEST_UNTIMED = 7, 100_000
_LARGEST_PAGE = 20  # with more auctions at each time, the clock is too coarse to tell which shared a page
_TIGHTEST_FEW, _FEWEST_LOTS, _BLOCK = 500, 50, 40


def has_few(log: AuctionLog) -> bool:
    """Return whether such auctions come in hundreds, as lots and tenders do, and not in millions."""
    return log.is_tender or (log.mechanism is not None and log.mechanism.hides_top_bid)


def fewest_in_arm(log: AuctionLog) -> int:
    """Return how many auctions an arm needs before it has an interval."""
    return _FEWEST_LOTS if has_few(log) else MIN_AUCTIONS


@dataclass(frozen=True)
class Outcomes:
    """Each auction's arm, day (from 0) and revenue. Slots of one page share a ``moment``, and draw one arm."""

    arm: Ints
    arms: int
    day: Ints
    moment: Ints
    revenue: Floats
    sold: Floats
    expected: Floats
    weight: Floats
    progress: float
    fewest: int

    @classmethod
    def of(cls, log: AuctionLog, arm: Ints, arms: int, outcome: Outcome) -> Outcomes:
        """Lay out a log."""
        day, moment, tightest = (
            np.zeros(len(log), np.int64),
            np.arange(len(log)),
            _TIGHTEST_FEW if has_few(log) else _TIGHTEST_UNTIMED,
        )
        if log.time is not None:
            ticks = log.time.view(np.int64)
            day = np.cumsum(np.diff(ticks // DAY, prepend=ticks[0] // DAY) > 0)
            tightest = max(TIGHTEST_DAYS * int(np.searchsorted(ticks, ticks[0] + DAY)), _TIGHTEST_FEW)
            if len(log) < _BLOCK * arms * (day[-1] + 1):  # a day with a few lots in each arm cannot show their spread
                blocks = np.minimum(
                    np.searchsorted(day, day) // (_BLOCK * arms), max(len(log) // (_BLOCK * arms) - 1, 0)
                )
                day = np.unique(blocks, return_inverse=True)[1]
            same = np.cumsum(np.diff(ticks, prepend=ticks[0]) > 0, dtype=np.int64)
            moment = same if same[-1] * _LARGEST_PAGE >= len(log) else moment
        expected = expected_revenue(log, outcome.earned, arm)
        return cls(
            arm, arms, day, moment, *outcome, expected, log.auctions.weights, len(log) / tightest, fewest_in_arm(log)
        )

    def summary(self, rows: Mask | slice = slice(None)) -> ArmDays:
        """Summarise those auctions."""
        arm = self.arm[rows]
        cluster = np.unique(self.moment[rows] * self.arms + arm, return_inverse=True)[1]
        parts = (self.revenue[rows], self.expected[rows], self.weight[rows], self.day[rows])
        return ArmDays.of(*parts, arm, self.arms, cluster)

    @property
    def variance_removed(self) -> float:
        """The share of revenue's variance that the features explain."""
        return (
            max(float(1 - (self.revenue - self.expected).var() / self.revenue.var()), 0.0)
            if self.revenue.var()
            else 0.0
        )


def expected_revenue(log: AuctionLog, revenue: Floats, arm: Ints | None = None) -> Floats:
    """Predict revenue from the features, out of fold, by Poisson regression.

    A column that goes with the arm, such as a rule's name, would explain the lift away, and is left out.
    """
    if len(log) < 2.5 * fewest_in_arm(log) or not revenue.std():
        return np.zeros(len(log))
    auctions = top_two(log)
    members = [] if arm is None else [mask for each in np.unique(arm) if not (mask := arm == each).all()]
    inputs = [
        each
        for each in make_inputs(auctions)
        if not any(depends_on(mask, each.bin_of[each.slots].astype(np.int64)) for mask in members)
    ]
    target = revenue - min(revenue.min(), 0.0)  # a fee can make it negative
    target = np.minimum(target, np.quantile(target[target > 0], 0.995))
    target = (target / target.mean()).astype(np.float32)[:, None]
    model = Additive([Term(np.zeros(len(log), np.int32), 1, [Part()]), *(each.level_term() for each in inputs)], 1)
    for _ in range(4):
        mean = np.exp(np.clip(model.fitted, -10, 10))
        noise = max(((target - mean) ** 2).sum() / mean.sum(), 1e-3)
        slope, curvature = (target - mean) / noise, (mean + target) / (2 * noise)  # this curvature never overshoots
        model.sweep(slope, curvature)
    guess = np.exp(
        np.clip(model.out_of_fold(slope, curvature, fold_of(auctions)).fitted[:, 0], -10, 10), dtype=np.float64
    )
    return guess * max(np.cov(guess, revenue)[0, 1] / guess.var(), 0.0) if guess.std() > 1e-3 else np.zeros(len(log))


def outcome_of(log: AuctionLog, limits: Limits, planned: tuple[list[RuleTable], Ints] | None = None) -> Outcome:
    """Return what was booked, or else what the bids brought. An auction that earned nothing has the unsold value.

    If the log has no floors, ``planned`` can give the tables that ran, and each auction's arm, with 0 for the control.
    """
    booked = log.auctions.booked
    if booked is None:
        return _replayed(log, limits, planned)
    has_rules = log.mechanism is not None and (log.floor is not None or planned is not None)
    sold = _replayed(log, limits, planned).sold if has_rules else (booked > 0).astype(np.float64)
    return Outcome(limits.payoff(log.columns).of(booked, booked > 0), sold)


def _replayed(log: AuctionLog, limits: Limits, planned: tuple[list[RuleTable], Ints] | None) -> Outcome:
    replay = Replay.of(log, limits)
    if log.floor is not None or planned is None:
        return replay.outcome(as_enforced(replay.bids, log.auctions.floors, replay.mechanism))
    arms = [replay.outcome(priced_by(table, log).reserves) for table in (RuleTable.constant(0.0), *planned[0])]
    return Outcome(*np.array(arms)[planned[1], :, np.arange(len(log))].T)
