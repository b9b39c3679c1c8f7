"""The job's states, and its memory: all that one night leaves for the next.

Times are microseconds since 1970 on the logs' clock, and days are counted from 1970. A change to these classes is a
change to the state file, and needs a step in ``migrations.py``.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from typing import Annotated, Literal

from pydantic import Field

from floorwise.bidders.automatic.responses import Response
from floorwise.core.errors import Notice
from floorwise.nightly.ledger import Day
from floorwise.policy.rules import RuleTable


@dataclass(frozen=True)
class Steady:
    """The floors in force, if there are any, run beside the control."""

    name: Literal["steady"] = "steady"


@dataclass(frozen=True)
class Testing:
    """New floors run on one arm of a live test.

    Attributes
    ----------
    since : int
        When the test began.
    is_resized : bool
        Whether the job has changed the arms' shares since, so that the logs no longer match one split.
    """

    since: int
    is_resized: bool = False
    name: Literal["testing"] = "testing"


@dataclass(frozen=True)
class Resting:
    """As ``Steady``, but after a setback: no live test may start ``until`` then."""

    until: int
    name: Literal["resting"] = "resting"


@dataclass(frozen=True)
class Probing:
    """The floors have risen a little to see how campaigns answer, which takes ``until`` then."""

    until: int
    name: Literal["probing"] = "probing"


@dataclass(frozen=True)
class Varying:
    """The job reads a report of totals, and varies each cell's floor at random around the best ``guess``.

    There is no guess until other floors have clearly beaten the old ones. ``resumed_at`` is when it last left settled
    floors.
    """

    guess: RuleTable | None = None
    resumed_at: int | None = None
    name: Literal["varying"] = "varying"


@dataclass(frozen=True)
class Settled:
    """The job reads a report of totals, and has kept the best floors still ``since`` then."""

    since: int
    name: Literal["settled"] = "settled"


@dataclass(frozen=True)
class Held:
    """A rollback holds. A rest or a probe that it interrupted goes on ``afterwards``."""

    afterwards: Annotated[Steady | Resting | Probing, Field(discriminator="name")] = Steady()
    name: Literal["held"] = "held"


State = Steady | Testing | Resting | Probing | Varying | Settled | Held


@dataclass(frozen=True)
class Releases:
    """The files that have been live. Each has a number, under which the store keeps a copy. 0 stands for no file.

    Attributes
    ----------
    live_hash : str or None
        The hash of the live file as the job left it.
    stack : list of int
        Those that a rollback goes back through. The last is live.
    highest : int
        The highest number that has been given out.
    schedule : dict
        For a report of totals: the one that was set at each time.
    """

    live_hash: str | None = None
    stack: list[int] = field(default_factory=list)
    highest: int = 0
    schedule: dict[int, int] = field(default_factory=dict)


@dataclass(frozen=True)
class Norms:
    """What a day of the logs was like. ``filled`` is the share of its auctions that have each column."""

    daily_auctions: float
    typical_bid: float
    currency: str | None
    filled: dict[str, float]


@dataclass(frozen=True)
class LogsSeen:
    """What the guards compare tonight's logs with.

    Attributes
    ----------
    until : int or None
        The time of the last auction that was read.
    usual_since : int or None
        From when on ``--resume`` accepted the logs as they are.
    norms : Norms or None
        Those of the last good night.
    """

    until: int | None = None
    usual_since: int | None = None
    norms: Norms | None = None

    @property
    def currency(self) -> str | None:
        """That of the last good night, if it is known."""
        return self.norms.currency if self.norms else None


@dataclass(frozen=True)
class TrackRecord:
    """How the job's floors have fared.

    Attributes
    ----------
    replaced : RuleTable or None
        The floors that ran before the job did.
    changed_at : int or None
        When the floors in force last took a step.
    has_gained : bool
        Whether some step has shown a gain. Until then, a floor that the logs do not state may lie above the job's.
    lost_tests : int
        How many live tests in a row were lost.
    stepped_down : int or None
        The day on which the floors last stepped down, because they earned less than the control.
    probe_cost : float
        The share of revenue that probes may have cost, less half of what floors have gained since.
    """

    replaced: RuleTable | None = None
    changed_at: int | None = None
    has_gained: bool = False
    lost_tests: int = 0
    stepped_down: int | None = None
    probe_cost: float = 0.0


@dataclass(frozen=True)
class PriceLevels:
    """The logarithm of the price level on recent days, and of the one that the floors in force are meant for."""

    by_day: dict[int, float] = field(default_factory=dict)
    of_floors: float | None = None


@dataclass(frozen=True)
class CampaignsSeen:
    """How each campaign of unknown strategy bid on recent days, and the strategies that this has shown."""

    responses: dict[str, list[Response]] = field(default_factory=dict)
    strategies: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class ListedChange:
    """A ``row`` of the checklist, with its cell's ``labels`` and floor ``before``, and whether it was ``made``."""

    row: list[str | float]
    labels: list[str]
    before: float
    made: bool | None = None


@dataclass(frozen=True)
class Checklist:
    """The changes that a person has been asked to make ``since`` then."""

    since: int
    header: list[str]
    changes: list[ListedChange]

    def ticked(self, ticks: Sequence[bool | None]) -> Checklist:
        """Return the list with a tick for each change."""
        return replace(self, changes=[replace(own, made=made) for own, made in zip(self.changes, ticks, strict=True)])


@dataclass(frozen=True)
class UnmadeChange:
    """A person's word that a cell stayed on this ``floor``. ``until`` is None while its checklist is the latest."""

    labels: list[str]
    floor: float
    since: int
    until: int | None


@dataclass(frozen=True)
class LastRun:
    """What the last run said.

    Attributes
    ----------
    should_settle : bool
        Whether the advice to settle came with the floors that are live.
    time_zone : str or None
        The one that the report named.
    """

    time: int
    message: str
    warnings: list[Notice] = field(default_factory=list)
    should_settle: bool = False
    time_zone: str | None = None


@dataclass(frozen=True)
class Memory:
    """The job's state, and what it knows in every state. All running estimates are worked out from the ``ledger``."""

    state: Annotated[State, Field(discriminator="name")] = Steady()
    releases: Releases = Releases()
    logs: LogsSeen = LogsSeen()
    record: TrackRecord = TrackRecord()
    levels: PriceLevels = PriceLevels()
    campaigns: CampaignsSeen = CampaignsSeen()
    ledger: list[Day] = field(default_factory=list)
    checklist: Checklist | None = None
    unmade: list[UnmadeChange] = field(default_factory=list)
    last_run: LastRun | None = None

    def entering(self, state: State) -> Memory:
        """Return the memory in another state."""
        return replace(self, state=state)

    def with_last_change(self, time: int | None) -> Memory:
        """Return the memory in which the floors took a step at this time. With None, the next is due at once."""
        return replace(self, record=replace(self.record, changed_at=time))
