"""The transitions that follow from what the user asks for, before any log is read."""

from __future__ import annotations

from dataclasses import dataclass, replace

from floorwise.nightly.machine import Step
from floorwise.nightly.states import Held, Memory, Probing, Resting, Steady, Varying


@dataclass(frozen=True)
class Command:
    """What a run is asked to do. ``is_edited`` says that the live file is not as the job left it."""

    memory: Memory
    rollback: bool = False
    resume: bool = False
    is_edited: bool = False
    reads_a_report: bool = False

    def after(self, step: Step) -> Command:
        """Return the command once a step has been taken."""
        return replace(self, memory=step.memory)


def roll_back(command: Command) -> Step | None:
    """Hold, and forget what was known of the floors that go. ``rollback.py`` restores the file."""
    if not command.rollback:
        return None
    memory = command.memory
    state = memory.state
    if isinstance(state, Resting | Probing):
        state = Held(afterwards=state)
    elif not isinstance(state, Held):
        state = Held()
    memory = replace(
        memory,
        state=state,
        record=replace(memory.record, changed_at=None, has_gained=False),
        levels=replace(memory.levels, of_floors=None),
    )
    return Step("That holds until you run with --resume.", [], memory)


def hold(command: Command) -> Step | None:
    """Do nothing while a rollback holds."""
    if command.resume:
        return None
    return Step("A rollback holds, so nothing was read or changed. Lift it with --resume.", [], command.memory)


def resume(command: Command) -> Step:
    """Lift a rollback."""
    assert isinstance(command.memory.state, Held)
    return Step("", [], command.memory.entering(command.memory.state.afterwards))


def abandon_test(command: Command) -> Step | None:
    """Give up a live test whose arms the user may have changed."""
    return Step("", [], command.memory.entering(Steady())) if command.is_edited else None


def turn_to_a_report(command: Command) -> Step | None:
    """Start varying floors, which is how the job learns from a report."""
    return Step("", [], command.memory.entering(Varying())) if command.reads_a_report else None


def turn_to_bids(command: Command) -> Step | None:
    """Stop varying floors, once there are bids to learn from."""
    return None if command.reads_a_report else Step("", [], command.memory.entering(Steady()))
