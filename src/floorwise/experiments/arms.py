"""Which arm of a live test each auction ran in."""

from __future__ import annotations

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from floorwise.auction.auctions import CONTROL, NOT_FLOORED
from floorwise.core.arrays import Floats, Ints, Mask
from floorwise.core.dates import DAY
from floorwise.core.errors import InputError, suggestion
from floorwise.core.findings import Finding
from floorwise.experiments.opportunities import as_totals_by_shares
from floorwise.experiments.units import AUCTION, PAGE, after_settling
from floorwise.policy.arms import CURRENT
from floorwise.policy.rules import RuleTable
from floorwise.replay.problem import Problem


class ArmNaming(NamedTuple):
    """What the user says of the arms.

    Attributes
    ----------
    plan : list or None
        The tables that were meant to run, in the log's currency.
    control, current : str or None
        The names of two arms.
    unit : str or None
        What was drawn at random.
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
    def planned(self) -> tuple[list[RuleTable], Ints] | None:
        """The tables and the arms, from which floors that are not logged can be worked out."""
        return None if self.tables is None else (self.tables, self.arm)


def assign_arms(problem: Problem, naming: ArmNaming) -> Assignment:
    """Leave out the auctions that were no part of the test, and note how many those are."""
    labels = problem.auctions.arm
    if labels is None:
        raise InputError(
            "missing-column", f"{problem.name} does not say which arm each auction ran in. Pass --arm COLUMN."
        )
    logged = labels.compacted().levels
    in_force = [table.name for table in naming.plan or () if table.name.startswith(CURRENT)]
    has_no_control = sum(table.share for table in naming.plan or () if table.name != CONTROL) > 1 - 1e-9
    control = _control(naming.control or next(iter(in_force if has_no_control else ()), None), logged, problem.name)
    if naming.plan is None:
        names = [control, *(name for name in logged if name not in (control, NOT_FLOORED))]
    else:
        names = [control, *(table.name for table in naming.plan if table.name != control)]
    base = _base(naming.current, names)
    if len(names) < 2:
        raise InputError("one-arm", f"{problem.name} has only the arm {control!r}. Give the logs of a live test.")
    arm = np.array([*(names.index(name) if name in names else -1 for name in labels.levels), -1])[labels.codes]
    took_part = arm >= 0
    if problem.time is not None and naming.plan is not None and naming.unit in (None, AUCTION, PAGE):
        took_part &= _while_on_trial(problem.auctions.timestamps, arm, names)
    problem = problem.take(took_part).noting(_left_out(problem, took_part))
    arm = arm[took_part]
    counts = after_settling(problem, arm, naming.unit)
    by_name = {table.name: table for table in naming.plan or ()}
    rest = RuleTable.constant(0.0).changed(share=max(1 - sum(table.share for table in by_name.values()), 0.0))
    tables = [by_name.get(name, rest) for name in names] if by_name else None
    shares = _planned_shares(naming, names, tables)
    problem = as_totals_by_shares(problem if counts.all() else problem.take(counts), arm[counts], shares)
    return Assignment(problem, names, arm[counts], base, shares, tables)


def _planned_shares(naming: ArmNaming, names: list[str], tables: list[RuleTable] | None) -> Floats | None:
    if naming.shares is None:
        return None if tables is None else np.array([table.share for table in tables])
    if set(naming.shares) != set(names):
        raise InputError("bad-option", f"--shares needs a share for each arm, and no other: {', '.join(names)}.")
    return np.array([naming.shares[name] for name in names]) / sum(naming.shares.values())


def _control(named: str | None, logged: list[str], source: str) -> str:
    if named == NOT_FLOORED:
        raise InputError(
            "bad-option", "Auctions whose floors failed to load were not chosen at random, so are no control."
        )
    usual = (name for name in (CONTROL, *logged) if name in logged and name.lower().strip("()") == "control")
    control = named or next(usual, None)
    if control is None or control not in logged:
        raise InputError(
            "missing-control",
            f"{source} has no control: auctions chosen at random to run with no floor. Set a skipRate, or name the arm "
            f"with --control. {suggestion(control or 'control', logged)}",
        )
    return control


def _base(current: str | None, names: list[str]) -> int:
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
    trial = timestamps[np.isin(arm, [at for at, name in enumerate(names) if at and not name.startswith(CURRENT)])]
    if not len(trial):
        return np.ones(len(timestamps), np.bool_)
    slack = min(10 * np.ptp(trial) // len(trial), DAY // 24)  # ten usual gaps between such auctions
    return (timestamps >= trial[0] - slack) & (timestamps <= trial[-1] + slack)


def _left_out(problem: Problem, took_part: Mask) -> Iterator[Finding]:
    if not took_part.all():
        template = "{count:,} {auctions} were left out: they had no arm or no {floors}, or ran under another file."
        yield Finding("outside-experiment", template, {"count": int((~took_part).sum())})
    if problem.sample_share < 1:
        template = "A random {share:.1%} of the {auctions} was read. Raise --memory-limit."
        yield Finding("sampled", template, {"share": problem.sample_share}, is_remark=True)
