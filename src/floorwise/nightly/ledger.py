"""What the floors earned over the control, day by day.

Arms are compared within each day, so neither a change of shares nor one of prices can pass for a gain.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.auction.strategies import STRATEGY
from floorwise.bidders.automatic.arms import settled_over_plain
from floorwise.bidders.automatic.settling import model_error
from floorwise.bidders.registry import hides_values
from floorwise.core.arrays import Mask
from floorwise.core.columns import Categories
from floorwise.core.dates import DAY
from floorwise.core.errors import CheckFailed
from floorwise.core.prices import as_money
from floorwise.core.records import Record
from floorwise.experiments.outcomes import Outcomes, realised_outcome
from floorwise.experiments.units import PAGE
from floorwise.nightly.ad_server import RevenueReport, UnusableDay
from floorwise.nightly.outliers import winsorise
from floorwise.policy.arms import CURRENT
from floorwise.read.log import Input
from floorwise.replay.problem import Problem

NO_FLOORS_RAN = "No floors ran."
_NO_LOG = "No log of this day was read."
_Z_95 = 1.96
_FEWEST = 30  # auctions of an arm on a day
_NEARLY_ALL = 0.99  # of a day's auctions. With fewer, the window's first day was only read in part


class ExpectedLift(Record):
    """A table's lift over no floor, if bidders ignore it and if they fully adjust, with the standard error of each."""

    ignore: float
    adjust: float
    error: float

    def at(self, reaction: float) -> float:
        """Return the lift if bidders go this share of the way from ignoring to adjusting."""
        return self.ignore + reaction * (self.adjust - self.ignore)


class ArmDay(Record):
    """An arm's lift over the control on one day, its standard error, and what was expected of it."""

    name: str
    lift: float
    error: float
    own_error: float  # the part of that error which is not the control's
    expected: ExpectedLift | None = None


class Day(Record):
    """One day, counted from 1970. All sums are money.

    Attributes
    ----------
    baseline : float
        What all its auctions would have earned with no floor.
    gain, error : float
        What they earned beyond that, and its standard error.
    exploring_cost : float
        What the control and any test arm would have earned more under the floors in force.
    source : {"bids", "ad-server", "report"}
    model_error : float or None
        If the gain rests on a model: how far off that may be. That does not average out over days.
    inputs, currency : str or None
        A hash of all that the day was worked out from, and what its money is in.
    over_replaced : tuple or None
        What they earned beyond the table that the job replaced, and its standard error.
    remark : str or None
        Why the day is left out, if it has no auctions; or else what is odd about it.
    """

    day: int
    auctions: int
    baseline: float
    gain: float
    error: float
    exploring_cost: float
    source: str
    arms: list[ArmDay]
    model_error: float | None = None
    inputs: str | None = None
    currency: str | None = None
    over_replaced: tuple[float, float] | None = None
    remark: str | None = None

    @classmethod
    def left_out(cls, day: int, why: str) -> Day:
        """Return a day that counts for nothing."""
        return cls(
            day=day,
            auctions=0,
            baseline=0.0,
            gain=0.0,
            error=0.0,
            exploring_cost=0.0,
            source="none",
            arms=[],
            remark=why,
        )

    @property
    def earned(self) -> float:
        """What its auctions earned."""
        return self.baseline + self.gain

    def converted(self, rate: float, currency: str | None) -> Day:
        """Return the day in another currency, of which one of its own is worth ``rate``."""
        sums = {name: rate * getattr(self, name) for name in ("baseline", "gain", "error", "exploring_cost")}
        over = self.over_replaced and tuple(rate * value for value in self.over_replaced)
        of_model = self.model_error and rate * self.model_error
        return self.model_copy(update=sums | {"currency": currency, "over_replaced": over, "model_error": of_model})


@dataclass(frozen=True)
class RunningTables:
    """What is known of the tables that ran.

    Attributes
    ----------
    expected : dict
        Each arm's expected lift, by its name.
    over_replaced : callable
        Gives the share of a day's revenue that the replaced table would not have earned, and its error; or None.
    """

    expected: Mapping[str, ExpectedLift] = field(default_factory=dict)
    over_replaced: Callable[[Problem], tuple[float, float] | None] = lambda day: None


def update_ledger(
    ledger: list[Day], problem: Problem, report: RevenueReport | None, running: RunningTables
) -> list[Day]:
    """Return the ledger with every day of the log whose auctions or report are not as they were, worked out anew."""
    auctions = problem.auctions
    known = {entry.day: entry for entry in ledger}
    is_control = auctions.in_arms(CONTROL)
    if not known and not is_control.any():
        return []

    has_an_arm = np.zeros(len(problem), np.bool_) if auctions.arm is None else auctions.arm.codes >= 0
    is_counted = has_an_arm & ~auctions.in_arms(NOT_FLOORED)
    days = auctions.timestamps // DAY if report is None else report.days_of(auctions.timestamps)
    start_of_ledger = min([*known, *days[is_control][:1].tolist()])
    for day in range(max(int(days[0]), start_of_ledger), int(days[-1]) + 1):
        part = problem.take(is_counted & (days == day))
        old = known.get(day)
        inputs = _hash_inputs(part, day, report)
        if old is not None and (old.inputs == inputs or _knew_more(old, part, report, is_first=day == days[0])):
            continue
        known[day] = _work_out(part, day, report, running, old).model_copy(update={"inputs": inputs})
    return with_gaps(known, _NO_LOG)


def _knew_more(old: Day, part: Problem, report: RevenueReport | None, is_first: bool) -> bool:
    """Return whether a day was worked out from more than is at hand tonight, so that it should stand."""
    if not old.auctions:
        return False
    is_cut_short = is_first and len(part) / part.sample_share < _NEARLY_ALL * old.auctions
    is_report_unreadable = report is not None and report.fault is not None
    return is_cut_short or not len(part) or is_report_unreadable


def with_gaps(known: Mapping[int, Day], why: str) -> list[Day]:
    """Return the days in order, with each that is missing between them left out for this reason."""
    days = range(min(known), max(known) + 1) if known else ()
    return [known.get(day) or Day.left_out(day, why) for day in days]


def _hash_inputs(part: Problem, day: int, report: RevenueReport | None) -> str:
    """Hash all that a day is worked out from. Ten digits of each sum survive a change in the order of the rows."""
    reported = None if report is None else (report.days.get(day), report.faults.get(day), report.fault)
    auctions = part.auctions
    arms = auctions.arm.compacted().levels if auctions.arm else []
    sums = (
        len(part),
        f"{auctions.bids.amount.sum():.10g}",
        f"{auctions.weights.sum():.10g}",
        int(auctions.timestamps.sum()),
        f"{auctions.floors.sum():.10g}",
        [(name, f"{part.top[auctions.in_arms(name)].sum():.10g}") for name in arms],
    )
    terms = (part.currency, sorted(part.seller.fallback.__dict__.items()), reported)
    return hashlib.sha256(repr((sums, terms)).encode()).hexdigest()[:16]


def _work_out(log: Problem, day: int, report: RevenueReport | None, running: RunningTables, old: Day | None) -> Day:
    """Return a day's entry, or one that says why it is left out.

    Which tables ran is known only on the night after a day, so one that is redone keeps what followed from them.
    """
    expected = dict(running.expected)
    if old is not None:
        expected |= {arm.name: arm.expected for arm in old.arms if arm.expected}
    try:
        entry = _compare_arms(log, day, report, expected)
    except UnusableDay as fault:
        return Day.left_out(day, str(fault))

    shares: tuple[float, float] | None
    if old is not None and old.over_replaced and old.earned:
        shares = (old.over_replaced[0] / old.earned, old.over_replaced[1] / old.earned)
    else:
        shares = running.over_replaced(log)
    if shares is None:
        return entry
    gain, error = shares
    return entry.model_copy(update={"over_replaced": (gain * entry.earned, error * entry.earned)})


def _arms_to_compare(log: Problem) -> Categories:
    """Return each auction's arm, or raise ``UnusableDay`` if the day has nothing to compare with the control."""
    if not len(log):
        raise UnusableDay(_NO_LOG)
    if log.floor is not None and not log.floor.any():
        raise UnusableDay(NO_FLOORS_RAN)
    if log.auctions.arm is None or log.auctions.in_arms(CONTROL).sum() < _FEWEST:
        raise UnusableDay("The log has too few auctions of the control.")
    arms = log.auctions.arm.compacted()
    if len(arms.levels) < 2:
        raise UnusableDay(NO_FLOORS_RAN)
    return arms


def _compare_arms(log: Problem, day: int, report: RevenueReport | None, expected: Mapping[str, ExpectedLift]) -> Day:
    """Return a day's entry. Its gain is the sum of each arm's size times its lead over the control."""
    arms = _arms_to_compare(log)
    counts = np.bincount(arms.codes)
    control = arms.levels.index(CONTROL)

    outcome = realised_outcome(log)
    outcome = outcome._replace(earned=winsorise(outcome.earned))
    extra_variance = 1.0
    remark = None
    if report is not None:
        outcome, extra_variance, remark = report.allocate(log, day, outcome)

    outcomes = Outcomes.of(log, arms.codes.astype(np.int64), len(counts), outcome, PAGE)
    as_one_span = replace(outcomes.units, span=np.zeros_like(outcomes.units.span))
    summary = replace(outcomes, units=as_one_span).by_span()
    mean = summary.mean[0]
    variance = summary.variance[0] * extra_variance
    if mean[control] <= 0:
        raise UnusableDay("The control earned nothing.")

    # An arm's size is the money that a mean revenue of 1 comes to.
    size = summary.weight[0] * as_money(1 / log.sample_share, log.price_unit)
    floored_size = np.where(np.arange(len(size)) == control, 0.0, size)
    in_force = max(range(len(size)), key=lambda arm: (arms.levels[arm].startswith(CURRENT), size[arm]))
    ratios = mean / mean[control]
    errors = np.sqrt(variance + np.maximum(ratios, 1) ** 2 * variance[control]) / mean[control]  # the delta method
    unfloored = size.sum() * mean[control]
    settling, settling_error = _settling(log, arms.codes == control, ratios[in_force] - 1)
    return Day(
        day=day,
        auctions=round(len(log) / log.sample_share),
        baseline=unfloored * (1 + settling),
        gain=floored_size @ (mean - mean[control]) - unfloored * settling,
        model_error=None if settling_error is None else unfloored * settling_error,
        error=math.sqrt(floored_size**2 @ variance + floored_size.sum() ** 2 * variance[control]),
        exploring_cost=size @ (mean[in_force] - mean),
        source="ad-server" if report else "bids",
        currency=log.currency,
        remark=remark,
        arms=[
            ArmDay(
                name=name,
                lift=ratios[arm] - 1,
                error=errors[arm],
                own_error=math.sqrt(variance[arm]) / mean[control],
                expected=expected.get(name),
            )
            for arm, name in enumerate(arms.levels)
            if arm != control and counts[arm] >= _FEWEST
        ],
    )


def _settling(log: Problem, is_control: Mask, plain_lift: float) -> tuple[float, float | None]:
    """Return the share that the control would earn more if campaigns settled to it, and how far off that may be."""
    campaigns = log.campaigns
    if campaigns is None or hides_values(log):
        return 0.0, None
    arm = np.where(is_control, 0, 1)
    ends = [
        settled_over_plain(log, own, log.auctions.floors, arm, 1)[0] - 1 for own in (campaigns, campaigns.at_worst())
    ]
    middle = float(np.mean(ends))
    error = model_error(plain_lift - middle, plain_lift)
    if STRATEGY not in log.auctions.bids.numbers:  # strategies that were only inferred may be wrong
        error *= 2
    return middle, float(np.ptp(ends)) / 2 + error


def in_currency(ledger: list[Day], was: str | None, log: Input) -> list[Day]:
    """Return the ledger in the log's currency. ``was`` is that of the days which do not say."""
    days = []
    for day in ledger:
        own = day.currency or was
        if day.auctions and own and log.currency and own != log.currency:
            if own not in log.terms.rates:
                raise CheckFailed(
                    "new-currency",
                    f"The ledger is in {own}, and the logs are now in {log.currency}. To convert it, give what one is "
                    f"worth, like --rate {own}=1.1.",
                )
            days.append(day.converted(log.terms.rates[own], log.currency))
        else:
            days.append(day)
    return days


def statement(ledger: list[Day], currency: str | None, price_unit: str | None) -> dict[str, Any]:
    """Return the ledger as ``run --json`` prints it: the total, each day, and the days that are left out."""

    def line(days: list[Day]) -> dict[str, Any]:
        gain = sum(day.gain for day in days)
        base = sum(day.baseline for day in days)
        half = _Z_95 * math.hypot(*(day.error for day in days)) + sum(day.model_error or 0.0 for day in days)
        return {
            "auctions": sum(day.auctions for day in days),
            "gain": gain,
            "gain_interval": (gain - half, gain + half),
            "lift": gain / base if base else None,
            "lift_interval": ((gain - half) / base, (gain + half) / base) if base else None,
            "rests_on_model": any(day.model_error is not None for day in days),
            "exploring_cost": sum(day.exploring_cost for day in days),
            "over_replaced": _over_replaced([day for day in days if day.over_replaced]),
        }

    def dated(entry: Day) -> dict[str, Any]:
        return {"day": str(np.datetime64(entry.day, "D"))}

    counted = [entry for entry in ledger if entry.auctions]
    return {
        "currency": currency,
        "price_unit": price_unit,
        "total": line(counted),
        "days": [dated(entry) | {"source": entry.source} | line([entry]) for entry in counted],
        "left_out": [dated(entry) | {"why": entry.remark} for entry in ledger if not entry.auctions],
    }


def _over_replaced(days: list[Day]) -> dict[str, Any] | None:
    gains, errors = np.array([day.over_replaced for day in days]).reshape(-1, 2).T
    base = sum(day.earned for day in days) - gains.sum()
    if base <= 0:
        return None
    gain = float(gains.sum())
    half = _Z_95 * math.hypot(*errors)
    return {"gain": gain, "lift": gain / base, "lift_interval": ((gain - half) / base, (gain + half) / base)}
