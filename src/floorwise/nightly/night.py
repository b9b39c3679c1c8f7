"""The result of one run of the job."""

from __future__ import annotations

from dataclasses import asdict, dataclass, field, replace
from typing import Any

from floorwise.backtesting.results import Backtest
from floorwise.core.errors import Notice
from floorwise.experiments.jobs import Reading
from floorwise.policy.changes import Change
from floorwise.totals.result import HistoryResult


@dataclass(frozen=True)
class Night:
    """What a run did: its ``action``, whether that ``changed`` the live file, and why."""

    action: str
    message: str
    changed: bool = False
    dry_run: bool = False
    diff: str | None = None
    report: str | None = None
    checklist: str | None = None
    arms: dict[str, float] = field(default_factory=dict)
    changes: list[Change] = field(default_factory=list)
    evidence: Backtest | HistoryResult | Reading | None = None
    warnings: list[Notice] = field(default_factory=list)
    ledger: dict[str, Any] | None = None
    reaction: dict[str, float] | None = None

    def to_dict(self) -> dict[str, Any]:
        """Return what ``run --json`` prints."""
        evidence = self.evidence.to_dict() if self.evidence else None
        return {"ledger": self.ledger} | asdict(replace(self, evidence=None)) | {"evidence": evidence}
