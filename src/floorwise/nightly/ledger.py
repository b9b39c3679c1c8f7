"""What the floors earned over the control, day by day.

Arms are compared within each day, so neither a change of shares nor one of prices can pass for a gain.
"""

from __future__ import annotations

import hashlib
import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.auction.strategies import STRATEGY
from floorwise.bidders.automatic.arms import settled_over_plain
from floorwise.bidders.automatic.settling import model_error
from floorwise.bidders.registry import hides_values
from floorwise.core.arrays import Mask
from floorwise.core.dates import DAY
from floorwise.core.errors import CheckFailed
from floorwise.core.prices import as_money
from floorwise.core.records import Record
from floorwise.experiments.outcomes import Outcomes, outcome_of
from floorwise.experiments.units import PAGE
from floorwise.nightly.ad_server import Doubtful, RevenueReport
from floorwise.policy.arms import CURRENT
from floorwise.read.log import Input
from floorwise.replay.problem import Problem

NO_FLOORS_RAN = "No floors ran."
_Z = 1.96
_MOST_COUNTED = 4  # times the 99th percentile of what a day's auctions earn
_FEWEST = 30  # auctions of an arm on a day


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
    def left_out(cls, day: int, why: str, inputs: str | None = None) -> Day:
        """Return a day that counts for nothing."""
        nothing = dict.fromkeys(("baseline", "gain", "error", "exploring_cost"), 0.0)
        return cls(day=day, auctions=0, source="none", arms=[], inputs=inputs, remark=why, **nothing)  # type: ignore[arg-type]

    def converted(self, rate: float, currency: str | None) -> Day:
        """Return the day in another currency, of which one of its own is worth ``rate``."""
        sums = {name: rate * getattr(self, name) for name in ("baseline", "gain", "error", "exploring_cost")}
        over = self.over_replaced and tuple(rate * value for value in self.over_replaced)
        doubt = self.model_error and rate * self.model_error
        return self.model_copy(update=sums | {"currency": currency, "over_replaced": over, "model_error": doubt})


class Tonight(NamedTuple):
    """What is known of the running tables: each arm's expected lift, and a day's lift over the replaced table."""

    expected: Mapping[str, ExpectedLift]
    over_replaced: Callable[[Problem], tuple[float, float] | None]


def updated(ledger: list[Day], problem: Problem, report: RevenueReport | None, running: Tonight) -> list[Day]:
    """Return the ledger with every day of the log whose auctions or report are not as they were, worked out anew."""
    auctions = problem.auctions
    known = {entry.day: entry for entry in ledger}
    used = ~auctions.in_arms(NOT_FLOORED) & (auctions.arm is not None and auctions.arm.codes >= 0)
    if auctions.in_arms(CONTROL).any() or known:
        days = auctions.timestamps // DAY if report is None else report.days_of(auctions.timestamps)
        first = min([*known, *days[auctions.in_arms(CONTROL)][:1].tolist()])
        for day in range(max(int(days[0]), first), int(days[-1]) + 1):
            part = problem.take(used & (days == day))
            old = known.get(day)
            inputs = _inputs(part, report and (report.days.get(day), report.faults.get(day), report.fault))
            is_cut_short = old is not None and day == days[0] and len(part) / part.sample_share < 0.99 * old.auctions
            is_gone = old is not None and old.auctions and not len(part)
            if old is None or not (old.inputs == inputs or is_cut_short or is_gone):
                entry = _day_or_reason(part, day, report, running, old)
                is_only_unread = report is not None and report.fault and old is not None and old.auctions
                known[day] = old if old and is_only_unread else entry.model_copy(update={"inputs": inputs})
    return with_gaps(known, "No log of this day was read.")


def with_gaps(known: Mapping[int, Day], why: str) -> list[Day]:
    """Return the days in order, with each that is missing between them left out for this reason."""
    days = range(min(known), max(known) + 1) if known else ()
    return [known.get(day) or Day.left_out(day, why) for day in days]


def _inputs(part: Problem, reported: object) -> str:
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


def _day_or_reason(log: Problem, day: int, report: RevenueReport | None, running: Tonight, old: Day | None) -> Day:
    """What was expected of a day's arms is known only on the night after it, so a day that is redone keeps that."""
    earlier = {arm.name: arm.expected for arm in old.arms if arm.expected} if old else {}
    try:
        entry = _day(log, day, report, {**running.expected, **earlier})
    except Doubtful as doubt:
        return Day.left_out(day, str(doubt))
    earned = entry.baseline + entry.gain
    if old and old.over_replaced and old.baseline + old.gain:
        shares: Sequence[float] | None = [value / (old.baseline + old.gain) for value in old.over_replaced]
    else:
        shares = running.over_replaced(log)
    return entry.model_copy(update={"over_replaced": shares and (shares[0] * earned, shares[1] * earned)})


def _day(log: Problem, day: int, report: RevenueReport | None, expected: Mapping[str, ExpectedLift]) -> Day:
    if len(log) and log.floor is not None and not log.floor.any():
        raise Doubtful(NO_FLOORS_RAN)
    if log.auctions.arm is None or log.auctions.in_arms(CONTROL).sum() < _FEWEST:
        raise Doubtful("The log has too few auctions of the control." if len(log) else "No log of this day was read.")
    arm = log.auctions.arm.compacted()
    counts = np.bincount(arm.codes)
    control = arm.levels.index(CONTROL)
    if len(counts) < 2:
        raise Doubtful(NO_FLOORS_RAN)
    outcome = outcome_of(log)
    if outcome.earned.any():  # no one auction may decide a day
        most = _MOST_COUNTED * np.quantile(outcome.earned[outcome.earned != 0], 0.99, method="lower")
        outcome = outcome._replace(earned=np.minimum(outcome.earned, max(most, 0.0)))
    outcome, extra_variance, remark = report.shared_out(log, day, outcome) if report else (outcome, 1.0, None)
    outcomes = Outcomes.of(log, arm.codes.astype(np.int64), len(counts), outcome, PAGE)
    summary = replace(outcomes, units=replace(outcomes.units, span=0 * outcomes.units.span)).by_span()
    mean = summary.mean[0]
    variance = summary.variance[0] * extra_variance
    if mean[control] <= 0:
        raise Doubtful("The control earned nothing.")
    worth = summary.weight[0] * as_money(1 / log.sample_share, log.price_unit)
    floored = worth * (np.arange(len(worth)) != control)
    in_force = max(range(len(worth)), key=lambda at: (arm.levels[at].startswith(CURRENT), worth[at]))
    lifts = mean / mean[control] - 1
    errors = np.sqrt(variance + np.maximum(mean / mean[control], 1) ** 2 * variance[control]) / mean[control]
    lost, doubt = _settling(log, arm.codes == control, lifts[in_force])
    unfloored = worth.sum() * mean[control]
    return Day(
        day=day,
        auctions=round(len(log) / log.sample_share),
        baseline=unfloored * (1 + lost),
        gain=floored @ (mean - mean[control]) - unfloored * lost,
        model_error=None if doubt is None else unfloored * doubt,
        error=math.sqrt(floored**2 @ variance + floored.sum() ** 2 * variance[control]),
        exploring_cost=worth @ (mean[in_force] - mean),
        source="ad-server" if report else "bids",
        currency=log.currency,
        remark=remark,
        arms=[
            ArmDay(
                name=name,
                lift=lifts[at],
                error=errors[at],
                own_error=math.sqrt(variance[at]) / mean[control],
                expected=expected.get(name),
            )
            for at, name in enumerate(arm.levels)
            if at != control and counts[at] >= _FEWEST
        ],
    )


def _settling(log: Problem, is_control: Mask, plain_lift: float) -> tuple[float, float | None]:
    """Return the share that the control would earn more if campaigns settled to it, and the doubt in that."""
    campaigns = log.campaigns
    if campaigns is None or hides_values(log):
        return 0.0, None
    arm = np.where(is_control, 0, 1)
    ends = [
        settled_over_plain(log, own, log.auctions.floors, arm, 1)[0] - 1 for own in (campaigns, campaigns.at_worst())
    ]
    middle = float(np.mean(ends))
    # Strategies that were only inferred may be wrong.
    doubt = model_error(plain_lift - middle, plain_lift) * (2 if STRATEGY not in log.auctions.bids.numbers else 1)
    return middle, float(np.ptp(ends)) / 2 + doubt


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
                    f"worth under [log], like rate = {{ {own} = 1.1 }}.",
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
        half = _Z * math.hypot(*(day.error for day in days)) + sum(day.model_error or 0.0 for day in days)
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
    base = sum(day.baseline + day.gain for day in days) - gains.sum()
    if base <= 0:
        return None
    gain = float(gains.sum())
    half = _Z * math.hypot(*errors)
    return {"gain": gain, "lift": gain / base, "lift_interval": ((gain - half) / base, (gain + half) / base)}
