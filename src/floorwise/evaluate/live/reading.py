"""Reading a live test."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.auction.enforcement import as_it_ran
from floorwise.core.arrays import Ints
from floorwise.core.columns import DAY, period
from floorwise.core.errors import InputError, Notice, suggestion
from floorwise.core.prices import as_money
from floorwise.core.words import in_terms
from floorwise.decide.verdict import REASONS
from floorwise.evaluate.live.outcomes import Outcomes, outcome_of
from floorwise.evaluate.live.response import next_floors
from floorwise.evaluate.live.sequences import ALPHA, ArmDays, boundary, split_fits
from floorwise.evaluate.segments import Segments
from floorwise.policy.arms import CURRENT
from floorwise.policy.changes import Change, changes
from floorwise.policy.provenance import Verdict
from floorwise.policy.rules import RuleTable
from floorwise.policy.seller import Limits
from floorwise.policy.traffic import draws
from floorwise.pose.problem import posed
from floorwise.read.audit import Audit
from floorwise.read.checks.agreement import MISMATCH
from floorwise.read.log import AuctionLog

Interval = tuple[float, float]
_WORTHWHILE = 0.005
_SEGMENTS = 12


@dataclass(frozen=True)
class Arm:
    """An arm's mean revenue per opportunity; its lift over the control; and over the current floors, if they ran."""

    name: str
    auctions: int
    revenue: float
    sell_rate: float
    lift: float | None
    lift_interval: Interval | None
    lift_over_current: float | None = None
    lift_over_current_interval: Interval | None = None


@dataclass(frozen=True)
class Reading:
    """A live test so far. All the arms' intervals hold together, at 95%, however often they are read.

    Attributes
    ----------
    baseline, best : str
        The arm that stands for what runs today, and the challenger that does best.
    lift, lift_interval
        Of ``best`` over ``baseline``.
    segments, days : lists of dicts
        The arms in each of the largest segments, and as they stood after each day.
    baseline_money : float
        What all these auctions would have brought in under ``baseline``.
    next_floors : list
        With a plan: the floors that the measured response points to, beside the candidate's.
    """

    verdict: Verdict
    reason: str
    control: str
    baseline: str
    best: str
    lift: float | None
    lift_interval: Interval | None
    baseline_revenue: float
    arms: list[Arm]
    auctions: int
    variance_removed: float
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None
    warnings: list[Notice]
    segment_column: str | None = None
    segments: list[dict[str, Any]] = field(default_factory=list)
    days: list[dict[str, Any]] = field(default_factory=list)
    next_floors: list[Change] = field(default_factory=list)
    baseline_money: float = 0.0
    proposal: RuleTable | None = None
    audit: Audit | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what ``experiment read --json`` prints."""
        return {name: value for name, value in asdict(self).items() if name not in ("proposal", "audit")} | {
            "why": self.why
        }

    @property
    def why(self) -> str:
        """The reason in words."""
        found = REASONS.get(self.reason) or next(each.message for each in self.warnings if each.code == self.reason)
        return in_terms(found, self.is_tender)

    @property
    def is_tender(self) -> bool:
        """Whether the lowest bid wins, so that revenue is a saving."""
        return self.audit is not None and self.audit.winner == "lowest"

    def arm(self, name: str) -> Arm:
        """Return the arm of that name."""
        return next(each for each in self.arms if each.name == name)


def read_test(
    log: AuctionLog,
    plan: list[RuleTable] | None = None,
    control: str | None = None,
    current: str | None = None,
    by: str | None = None,
    in_detail: bool = True,
    limits: Limits | None = None,
) -> Reading:
    """Compare a log's arms. ``plan`` has the tables that were meant to run, in the log's currency."""
    is_replayed = log.auctions.booked is None
    if (
        is_replayed and log.is_tender and log.floor is not None
    ):  # an arm's ceiling may exceed the cost of going elsewhere
        log = log.holder()(replace(log.auctions, booked=as_it_ran(log.auctions, log.need_mechanism()).revenue))
    log, limits = posed(log, limits or Limits())
    log, names, arm, notices = _arms(log, plan, control)
    if current is not None and current not in names:
        raise InputError("bad-option", f"There is no arm {current!r}. {suggestion(current, names)}")
    named = [name for name in names[1:] if name.startswith(CURRENT)]
    base = names.index(current or (named[0] if len(named) == 1 else names[0]))
    if len(names) < 2:
        raise InputError("one-arm", f"{log.name} has only the arm {names[0]!r}. Give the logs of a live test.")
    if log.floor is None and plan is None and log.auctions.booked is None:
        if not log.need_mechanism().given_values:
            raise InputError(
                "missing-column",
                f"{log.name} has no floors, so what winners paid is unknown. Pass --floor, --revenue or --plan.",
            )
        notices.append(
            Notice("floors-unknown", "The log has no floors, so every top bid counts as paid. Pass --floor.")
        )
    outcomes = Outcomes.of(log, arm, len(names), outcome_of(log, limits, None if plan is None else (plan, arm)))
    alpha = ALPHA / (len(names) - 1 + max(len(names) - 2, 0) * (base > 0))
    summary = outcomes.summary()
    arms = _compared(outcomes, summary, names, base, boundary(outcomes.progress, alpha), slice(None))

    def edge(each: Arm) -> tuple[float | None, Interval | None]:
        return (each.lift_over_current, each.lift_over_current_interval) if base else (each.lift, each.lift_interval)

    rivals = [each for index, each in enumerate(arms) if index != base]
    ends = [edge(each)[1] or (-np.inf, np.inf) for each in rivals]
    best = max(zip(rivals, ends, strict=True), key=lambda pair: (pair[1][0] > 0, edge(pair[0])[0] or -1.0))[0]
    verdict: Verdict = "experiment"
    reason = "undecided"
    if plan is not None and (mismatch := _mismatch(outcomes, names, plan)):
        verdict, reason, notices = "keep", mismatch.code, [*notices, mismatch]
    elif is_replayed and (stop := log.audit.warning(MISMATCH)):  # the arms' revenue is a replay's
        verdict, reason = "keep", stop.code
    elif max(low for low, _ in ends) > 0:
        verdict, reason = "adopt", "live-gain"
    elif max(high for _, high in ends) < _WORTHWHILE:
        verdict, reason = "keep", "live-loss"
    result = Reading(
        *(verdict, reason, names[0], names[base], best.name, *edge(best), arms[base].revenue, arms, len(log)),
        *(outcomes.variance_removed, log.currency, log.price_unit, *period(log.time), [*log.audit.warnings, *notices]),
    )
    money = as_money(arms[base].revenue * float(log.auctions.weights.sum()) / log.sample_share, log.price_unit)
    result = replace(result, baseline_money=money, audit=log.audit)
    if not in_detail:
        return result
    segments = Segments.of(log, _SEGMENTS, by, [field for table in plan or () for field in table.used])
    details: dict[str, Any] = {"days": _days(log, outcomes, summary, names, alpha)}
    if segments:
        errors, index = boundary(outcomes.progress, alpha / len(segments.names)), segments.index(log)
        details["segment_column"], details["segments"] = (
            segments.column,
            [
                {"segment": name, "arms": _compared(outcomes, outcomes.summary(rows), names, base, errors, rows)}
                for at, name in enumerate(segments.names)
                if (rows := index == at).any()
            ],
        )
    if plan is not None and reason != "split-mismatch":
        tested, details["proposal"] = next_floors(plan, log, outcomes)
        details["next_floors"] = changes(tested, details["proposal"])
    return replace(result, **details)


def _arms(
    log: AuctionLog, plan: list[RuleTable] | None, control: str | None
) -> tuple[AuctionLog, list[str], Ints, list[Notice]]:
    """Return the auctions that took part, the arms' names (the control's first), each auction's arm, and warnings."""
    source = log.name
    if log.auctions.arm is None:
        raise InputError("missing-column", f"{source} does not say which arm each auction ran in. Pass --arm COLUMN.")
    found = [log.auctions.arm.levels[code] for code in np.unique(log.auctions.arm.codes) if code >= 0]
    if control == NOT_FLOORED:
        raise InputError(
            "bad-option", "Auctions whose floors failed to load were not chosen at random, so are no control."
        )
    control = control or next(
        (name for name in (CONTROL, *found) if name in found and name.lower().strip("()") == "control"), None
    )
    if control is None or control not in found:
        raise InputError(
            "missing-control",
            f"{source} has no control: auctions chosen at random to run with no floor. Set a skipRate, or name the arm "
            f"with --control. {suggestion(control or 'control', found)}",
        )
    tested = [name for name in found if name not in (control, NOT_FLOORED)] if plan is None else [t.name for t in plan]
    names = [control, *tested]
    arm = np.array([*(names.index(each) if each in names else -1 for each in log.auctions.arm.levels), -1])[
        log.auctions.arm.codes
    ]
    rows = arm >= 0
    on_trial = np.isin(arm, [at for at, name in enumerate(names) if at and not name.startswith(CURRENT)])
    if log.time is not None and plan is not None and on_trial.any():  # files before and after have controls too
        ticks = log.auctions.ticks[on_trial]
        slack = min(10 * np.ptp(ticks) // len(ticks), DAY // 24)  # ten usual gaps between such auctions
        rows &= (log.auctions.ticks >= ticks[0] - slack) & (log.auctions.ticks <= ticks[-1] + slack)
    message = f"{(~rows).sum():,} auctions were left out: they had no arm or no floors, or ran under another file."
    notices = [Notice("outside-experiment", message)] * bool((~rows).any())
    if log.sample_share < 1:
        notices.append(
            Notice("sampled", f"A random {log.sample_share:.1%} of the auctions was read. Raise --memory-limit.")
        )
    return log.take(rows), names, arm[rows], notices


def _compared(outcomes: Outcomes, summary: ArmDays, names: list[str], base: int, errors: float, rows: Any) -> list[Arm]:
    arm, weight, revenue = outcomes.arm[rows], outcomes.weight[rows], outcomes.revenue[rows]
    counts, total = np.bincount(arm, minlength=len(names)), np.maximum(np.bincount(arm, weight, len(names)), 1e-300)
    earned, sold = (
        (np.bincount(arm, weight * each, len(names)) / total).tolist() for each in (revenue, outcomes.sold[rows])
    )

    def over(index: int, other: int) -> tuple[float | None, Interval | None]:
        found = summary.contrast(index, other)
        if found is None or index == other:
            return (None, None) if found is None else (0.0, (0.0, 0.0))
        return found.lift, found.interval(errors) if counts[[index, other]].min() >= outcomes.fewest else None

    return [
        Arm(name, int(counts[at]), earned[at], sold[at], *over(at, 0), *(over(at, base) if base else (None, None)))
        for at, name in enumerate(names)
    ]


def _days(
    log: AuctionLog, outcomes: Outcomes, summary: ArmDays, names: list[str], alpha: float
) -> list[dict[str, Any]]:
    """Return each arm's lift over the control as it stood after each day, or after 100 days spread over a long test."""
    if log.time is None:
        return []
    ends = np.flatnonzero(np.diff(outcomes.day, append=-1)).tolist()
    found = []
    for end in ends[:: -(1 + len(ends) // 101)][::-1]:
        errors = boundary(outcomes.progress * (end + 1) / len(log), alpha)
        arms = _compared(outcomes, summary.until(int(outcomes.day[end])), names, 0, errors, slice(end + 1))
        found.append({"day": str(log.time[end].astype("M8[D]")), "arms": arms})
    return found


def _mismatch(outcomes: Outcomes, names: list[str], plan: list[RuleTable]) -> Notice | None:
    shares = [table.share for table in plan]
    meant = np.roll(np.vstack([[*shares, max(1 - sum(shares), 0.0)], draws(shares)]), 1, axis=1)
    if any(split_fits(outcomes.arm, outcomes.moment, each, outcomes.progress) for each in meant):
        return None
    seen = np.bincount(outcomes.arm, minlength=len(names)) / len(outcomes.arm)
    listing = "; ".join(f"{name} {a:.1%} for {b:.1%}" for name, a, b in zip(names, seen, meant[0], strict=True))
    remedy = "Check that this is the file that ran, and that auctions with no bid are logged."
    return Notice("split-mismatch", f"The arms' shares do not match the plan: {listing}. {remedy}")
