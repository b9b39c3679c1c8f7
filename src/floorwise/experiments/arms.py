"""Which arm of a live test each auction ran in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.callers import can_pass
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError, suggestion
from floorwise.core.findings import Finding
from floorwise.experiments.opportunities import recognise_totals
from floorwise.experiments.outcomes import PlannedFloors
from floorwise.experiments.units import AUCTION, PAGE, after_washout
from floorwise.policy.arms import CURRENT
from floorwise.policy.rules import RuleTable
from floorwise.replay.problem import Problem

_ALL_TRAFFIC = 1 - 1e-9  # shares that add up to more leave nothing for a control
# A trial is taken to begin and end this many usual gaps beyond its candidates' auctions, but at most an hour.
_GAPS_OF_SLACK = 10
_MOST_SLACK = DAY // 24


class ArmOptions(NamedTuple):
    """What the user says of the arms.

    Attributes
    ----------
    plan : list or None
        The tables that were meant to run, in the log's currency.
    control, current : str or None
        The names of two arms.
    unit : str or None
        The randomisation unit.
    shares : dict or None
        Each arm's planned share of the traffic, by its name.
    splits_budgets : bool
        Whether each arm had its own share of every campaign's budget.
    """

    plan: list[RuleTable] | None = None
    control: str | None = None
    current: str | None = None
    unit: str | None = None
    shares: Mapping[str, float] | None = None
    splits_budgets: bool = False


@dataclass(frozen=True)
class Assignment:
    """The auctions that took part in a test.

    Attributes
    ----------
    names : list of str
        The arms, with the control first.
    arm : array
        Each auction's place among them.
    base : int
        The arm of what runs today: the current floors if they ran, and else the control.
    shares : array or None
        The shares of the traffic that the arms were meant to get, if those are known.
    tables : list or None
        With a plan, each arm's floors.
    """

    problem: Problem
    names: list[str]
    arm: Ints
    base: int
    shares: Floats | None
    tables: list[RuleTable] | None

    @property
    def planned(self) -> PlannedFloors | None:
        """The floors that the plan gives each auction, if there is a plan."""
        return None if self.tables is None else PlannedFloors(self.tables, self.arm)


def assign_arms(problem: Problem, options: ArmOptions) -> Assignment:
    """Number each auction's arm. Leave out the auctions that were no part of the test, and note how many those are."""
    labels = problem.auctions.arm
    if labels is None:
        raise InputError(
            "missing-column", f"{problem.name} does not say which arm each auction ran in. Pass --arm COLUMN."
        )
    names = _arm_names(options, labels.compacted().levels, problem.name)
    base = _find_base(options.current, names)
    if len(names) < 2:
        raise InputError("one-arm", f"{problem.name} has only the arm {names[0]!r}. Give the logs of a live test.")

    arm_of_level = [names.index(name) if name in names else -1 for name in labels.levels]
    arm = np.array([*arm_of_level, -1])[labels.codes]  # a missing label has the code -1, and so gets the last entry
    took_part = arm >= 0
    if problem.time is not None and options.plan is not None and options.unit in (None, AUCTION, PAGE):
        took_part &= _while_on_trial(problem.auctions.timestamps, arm, names)
    problem = problem.take(took_part).noting(_note_left_out(problem, took_part))
    arm = arm[took_part]

    is_settled = after_washout(problem, arm, options.unit)
    if not is_settled.all():
        problem = problem.take(is_settled)
        arm = arm[is_settled]

    tables = _tables_by_arm(options.plan, names) if options.plan else None
    shares = _planned_shares(options, names, tables)
    return Assignment(recognise_totals(problem, arm, shares), names, arm, base, shares, tables)


def _arm_names(options: ArmOptions, logged: list[str], source: str) -> list[str]:
    """Return the arms of the plan, or else those of the log, with the control first."""
    if options.plan is None:
        control = _find_control(options.control, logged, source)
        others = [name for name in logged if name != NOT_FLOORED]
    else:
        control = _find_control(options.control or _stand_in_control(options.plan), logged, source)
        others = [table.name for table in options.plan]
    return [control, *(name for name in others if name != control)]


def _stand_in_control(plan: list[RuleTable]) -> str | None:
    """Return the arm of the floors in force, if the plan leaves no traffic for a control."""
    floored_share = sum(table.share for table in plan if table.name != CONTROL)
    in_force = [table.name for table in plan if table.name.startswith(CURRENT)]
    return in_force[0] if in_force and floored_share > _ALL_TRAFFIC else None


def _tables_by_arm(plan: list[RuleTable], names: list[str]) -> list[RuleTable]:
    """Return each arm's table. An arm that the plan does not list has no floor, and the traffic that is left."""
    by_name = {table.name: table for table in plan}
    share_left = max(1 - sum(table.share for table in by_name.values()), 0.0)
    no_floor = RuleTable.constant(0.0).changed(share=share_left)
    return [by_name.get(name, no_floor) for name in names]


def _planned_shares(options: ArmOptions, names: list[str], tables: list[RuleTable] | None) -> Floats | None:
    if options.shares is None:
        return None if tables is None else np.array([table.share for table in tables])
    if set(options.shares) != set(names):
        raise InputError("bad-option", f"--shares needs a share for each arm, and no other: {', '.join(names)}.")
    return np.array([options.shares[name] for name in names]) / sum(options.shares.values())


def _find_control(named: str | None, logged: list[str], source: str) -> str:
    """Return the arm that is ``named``, or else the logged one that is called control."""
    if named == NOT_FLOORED:
        raise InputError(
            "bad-option", "Auctions whose floors failed to load were not chosen at random, so are no control."
        )
    called_control = (name for name in logged if name.lower().strip("()") == "control")
    usual = CONTROL if CONTROL in logged else next(called_control, None)
    control = named or usual
    if control is None or control not in logged:
        remedy = "Set a skipRate, or name the arm with --control." if can_pass("--control") else "Log every arm."
        raise InputError(
            "missing-control",
            f"{source} has no control: auctions chosen at random to run with no floor. {remedy} "
            f"{suggestion(control or 'control', logged)}",
        )
    return control


def _find_base(current: str | None, names: list[str]) -> int:
    """Return the arm that the others must beat: the floors in force if there are any, and else the control."""
    if current is None:
        in_force = [name for name in names[1:] if name.startswith(CURRENT)]
        if 1 < len(in_force) < len(names) - 1:
            raise InputError(
                "bad-option",
                f"The log has more than one arm of floors in force: {', '.join(in_force)}. Name the one that the new "
                "floors must beat with --current, or give the test's --plan.",
            )
        return names.index(in_force[0]) if len(in_force) == 1 else 0
    if current not in names:
        raise InputError("bad-option", f"There is no arm {current!r}. {suggestion(current, names)}")
    return names.index(current)


def _while_on_trial(timestamps: Ints, arm: Ints, names: list[str]) -> Mask:
    """Mark the auctions from the candidates' first to their last. The files before and after have controls too."""
    candidates = [number for number in range(1, len(names)) if not names[number].startswith(CURRENT)]
    trial = timestamps[np.isin(arm, candidates)]
    if not len(trial):
        return np.ones(len(timestamps), np.bool_)
    slack = min(_GAPS_OF_SLACK * np.ptp(trial) // len(trial), _MOST_SLACK)
    return (timestamps >= trial[0] - slack) & (timestamps <= trial[-1] + slack)


def _note_left_out(problem: Problem, took_part: Mask) -> Iterator[Finding]:
    if not took_part.all():
        template = (
            "Of the {auctions}, {count:,} had no arm or no {floors}, or ran under another file, and did not count."
        )
        yield Finding("outside-experiment", template, {"count": int((~took_part).sum())})
    if problem.sample_share < 1:
        template = "A random {share:.1%} of the {auctions} was read. Raise --memory-limit."
        yield Finding("sampled", template, {"share": problem.sample_share}, is_remark=True)
