"""What a run of the job is asked for, and what it did."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any

from floorwise.core.callers import as_typed
from floorwise.core.errors import Notice
from floorwise.nightly.machine import Action, Result
from floorwise.policy.changes import Change


@dataclass(frozen=True)
class Run:
    """The options of one run.

    Attributes
    ----------
    now : int
        The time that it runs at.
    is_replay : bool
        Whether that is a time past, after which nothing counts.
    folder : Path
        That of the settings file.
    """

    now: int
    is_replay: bool = False
    dry_run: bool = False
    resume: bool = False
    rebuild: bool = False
    settle: bool = False
    folder: Path = Path()


@dataclass(frozen=True)
class Night:
    """What a run did: its ``action``, whether that ``changed`` the live file, and why."""

    action: Action
    message: str
    changed: bool = False
    dry_run: bool = False
    diff: str | None = None
    report: str | None = None
    checklist: str | None = None
    arms: dict[str, float] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    evidence: Result | None = None
    warnings: list[Notice] = field(default_factory=list)
    ledger: dict[str, Any] | None = None
    reaction: dict[str, float] | None = None

    def __post_init__(self) -> None:
        object.__setattr__(self, "message", as_typed(self.message))

    def to_dict(self) -> dict[str, Any]:
        """Return what ``run --json`` prints."""
        evidence = self.evidence.to_dict() if self.evidence else None
        return {"ledger": self.ledger} | asdict(replace(self, evidence=None)) | {"evidence": evidence}
