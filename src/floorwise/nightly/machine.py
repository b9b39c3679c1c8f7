"""What a transition is, and how a night goes through a table of them. The table itself is in ``transitions.py``."""

from __future__ import annotations

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from typing import Generic, Protocol, Self, TypeVar

from floorwise.backtesting.results import Backtest
from floorwise.backtesting.verdict import Decision
from floorwise.core.findings import Verdict
from floorwise.experiments.jobs import Reading
from floorwise.nightly.estimates import Reaction
from floorwise.nightly.states import Memory, State
from floorwise.policy.rules import RuleTable
from floorwise.totals.result import HistoryResult

Result = Backtest | HistoryResult | Reading


class Action(StrEnum):
    """What a run did, as its JSON says."""

    PUBLISH = "publish"
    START_TEST = "start-test"
    WAIT = "wait"
    END_TEST = "end-test"
    KEEP = "keep"
    NOTHING_NEW = "nothing-new"
    ROLLBACK = "rollback"
    HELD = "held"


@dataclass(frozen=True)
class Step:
    """What a row of the table proposes.

    Attributes
    ----------
    tables : list of RuleTable
        The arms that should run, without the control.
    memory : Memory
        What to remember, with the state that follows.
    evidence
        The backtest, the live test or the report's curves that the user is shown.
    decision : Decision or None
        The verdict on the step. A row that names ``verdicts`` is taken only if it is one of those.
    """

    why: str
    tables: list[RuleTable]
    memory: Memory
    evidence: Result | None = None
    decision: Decision | None = None


class Situation(Protocol):
    """What the rows of one part of the table decide on."""

    @property
    def memory(self) -> Memory:
        """The job's memory so far."""

    def after(self, step: Step) -> Self:
        """Return the situation once a step has been taken."""


S = TypeVar("S", bound=Situation)


@dataclass(frozen=True, kw_only=True)
class Transition(Generic[S]):
    """A row of the table.

    Attributes
    ----------
    sources, target
        The states that it leads from, and the one that it leads to. With no target, ``propose`` keeps the state.
    when : str
        Its condition, as the manual gives it.
    propose : callable
        Returns the step, or None if the condition does not hold.
    verdicts : tuple
        Those under which the step may be taken, if it needs one.
    action : Action or None
        What the run reports. A row with none only changes the state.
    goes_on : bool
        Whether the rows below are still tried, on what this one leaves.
    """

    sources: tuple[type[State], ...]
    when: str
    propose: Callable[[S], Step | None]
    verdicts: tuple[Verdict, ...] = ()
    action: Action | None
    target: type[State] | None = None
    goes_on: bool = False

    def step_from(self, situation: S) -> Step | None:
        """Return the step, if this row applies and its verdict allows it."""
        if not isinstance(situation.memory.state, self.sources):
            return None
        step = self.propose(situation)
        if step is None:
            return None
        if self.verdicts and (step.decision is None or step.decision.verdict not in self.verdicts):
            return None
        assert self.target is None or isinstance(step.memory.state, self.target)
        return step


@dataclass(frozen=True)
class Move:
    """Where a night's steps have led.

    Attributes
    ----------
    action : Action or None
        What it reports.
    step : Step
        The last one, with the reasons of all.
    taken : tuple of str
        The names of the rows' functions.
    reaction : Reaction or None
        How far bidders adjust to floors, if that has been measured.
    """

    action: Action | None
    step: Step
    taken: tuple[str, ...]
    reaction: Reaction | None = None

    def followed_by(self, later: Move) -> Move:
        """Return the two as one. What the first did is still reported if the second only keeps the floors."""
        taken = (*self.taken, *later.taken)
        if self.action is None:
            return replace(later, taken=taken)
        if later.action in (None, Action.KEEP):
            return Move(self.action, replace(later.step, why=self.step.why, evidence=self.step.evidence), taken)
        return Move(later.action, replace(later.step, why=f"{self.step.why} {later.step.why}"), taken)


def walk(table: Sequence[Transition[S]], situation: S) -> tuple[Move | None, S]:
    """Take each row that applies, from the top, until one ends the night. Also return the situation that it met."""
    move = None
    for transition in table:
        step = transition.step_from(situation)
        if step is None:
            continue
        taken = Move(transition.action, step, (transition.propose.__name__,))
        move = taken if move is None else move.followed_by(taken)
        if not transition.goes_on:
            break
        situation = situation.after(step)
    return move, situation
