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
    """The options of one run. ``job.run`` describes the switches.

    Attributes
    ----------
    now : int
        The time that it runs at, in microseconds since 1970.
    is_replay : bool
        Whether that is a time past, after which nothing counts.
    folder : Path
        That of the settings file.
    """

    now: int
    is_replay: bool = False
    dry_run: bool = False
    rollback: bool = False
    resume: bool = False
    rebuild: bool = False
    settle: bool = False
    folder: Path = Path()


@dataclass(frozen=True)
class Night:
    """What a run did. Every key of ``run --json`` is an attribute.

    Attributes
    ----------
    action, message, changed
        What it did, why, and whether that changed the live file.
    diff, report, checklist : str or None
        Where those files were written.
    ledger : dict or None
        What the floors have earned, by day and in all.
    warnings : list of Notice

    Examples
    --------
    >>> import floorwise as fw
    >>> import pandas as pd
    >>> days = pd.date_range("2026-03-01", periods=7)
    >>> totals = pd.DataFrame({"date": days, "country": "US", "requests": 9000, "impressions": 8000, "revenue": 9.5})
    >>> totals.to_csv("report.csv", index=False)
    >>> warnings = fw.job.init("report.csv", "job.toml", currency="USD", overwrite=True)
    >>> night = fw.job.run("job.toml", as_of=pd.Timestamp("2026-03-08"), dry_run=True)
    >>> night.dry_run, night.report
    (True, None)
    """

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
