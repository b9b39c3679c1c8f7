"""What ``fit`` says of floors from a report of totals."""

from __future__ import annotations

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from floorwise.backtesting.evidence import Evidence, ScenarioGain
from floorwise.backtesting.figures.curve_plot import plot_curves
from floorwise.backtesting.figures.curves import curve_points
from floorwise.backtesting.verdict import NEVER_VARIED, Decision, decide
from floorwise.core.arrays import Floats
from floorwise.core.choices import Choice
from floorwise.core.errors import Notice
from floorwise.core.findings import Finding, notes_among, warnings_among
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.results import PART, UNLISTED, JudgedResult, summary_row
from floorwise.core.words import Words, lift_text
from floorwise.read.audit import Audit
from floorwise.read.reports.report import Report
from floorwise.replay.paired import Estimate
from floorwise.totals.choice import CellProblem
from floorwise.totals.projection import CellResult, Projection, cell_curves


class _HistoryKeys(JudgedResult):
    """The keys that come from the projection."""

    revenue: float
    sell_rate: float | None
    baseline_sell_rate: float | None
    monthly_gain: float | None
    cells: list[CellResult]


@dataclass(frozen=True, repr=False)
class HistoryResult(_HistoryKeys):
    """What floors would earn by a report's curves. Every key of its JSON is an attribute, as in a backtest.

    Attributes
    ----------
    verdict, reason, why, lift, lift_interval, choices, warnings, notes
        As in ``Backtest``. The lift is None if the report's floors never varied.
    cells : list
        Each cell's new ``floor``, its floor ``before`` and its ``monthly_gain``, the largest gain first.

    Examples
    --------
    >>> import floorwise as fw
    >>> import pandas as pd
    >>> days = pd.date_range("2026-03-01", periods=28)
    >>> totals = pd.DataFrame({"date": days, "country": "US", "requests": 50_000, "revenue": 60.0, "floor": 0.5})
    >>> projection = fw.fit(totals, requests="requests").backtest
    >>> projection.verdict, projection.lift
    ('experiment', None)
    """

    decision: Decision = field(metadata=PART)
    projection: Projection = field(metadata=PART)
    baseline: str
    currency: str | None
    price_unit: str
    first_time: str | None
    last_time: str | None
    features: list[str]
    warnings: list[Notice]
    notes: list[Notice]
    is_optimized: bool = field(metadata=UNLISTED)
    audit: Audit = field(metadata=UNLISTED, compare=False)
    curves: list[dict[str, Any]] = field(metadata=UNLISTED, compare=False)
    choices: list[Choice] = field(default_factory=list)

    @classmethod
    def of(
        cls, report: Report, choice: CellProblem, floors: Floats, before: Floats, findings: Iterable[Finding]
    ) -> HistoryResult:
        """Judge new floors against those before."""
        findings = [*report.findings, *findings]
        projection = Projection.of(choice, floors, before)
        evidence = evidence_of(projection.lift_interval, int(report.requests.sum()), findings)
        return cls(
            decision=decide(evidence, Words()),
            projection=projection,
            baseline=_baseline_of(choice, before),
            currency=report.currency,
            price_unit="cpm",
            first_time=report.audit.first_time,
            last_time=report.audit.last_time,
            features=list(choice.history.cells.columns),
            warnings=warnings_among(findings, Words()),
            notes=notes_among(findings, Words()),
            is_optimized=choice.history.is_optimized,
            audit=report.audit,
            curves=cell_curves(choice, floors, before),
        )

    def to_frame(self, table: str = "summary", library: str | None = None) -> Any:
        """Return the ``summary``, ``curves``, or a list such as ``cells``, as a pandas or else Polars dataframe."""
        tables = {"summary": [summary_row(self)], "curves": curve_points(self.curves)}
        lists = {name: getattr(self, name) for name in ("cells", "choices", "warnings", "notes")}
        return as_frame(tables | lists, table, library)

    def plot(self, line: str | None = None, segments: Sequence[str] | str | None = None) -> Any:
        """Return a Plotly figure of a few cells' ``revenue`` or ``sell_rate``, as a backtest's ``plot`` does."""
        return plot_curves(self.curves, Words(), line, segments)

    def __repr__(self) -> str:
        return f"HistoryResult({self.verdict}: {self.reason}, lift {lift_text(self.lift, self.lift_interval)})"

    def _repr_html_(self) -> str:
        facts = {"Lift": lift_text(self.lift, self.lift_interval), "Floors that change": len(self.projection.changes)}
        return summary_html(f"Verdict: {self.verdict}. {self.why}", facts, (own.message for own in self.warnings))


def _baseline_of(choice: CellProblem, before: Floats) -> str:
    if before.any():
        return "logged-floors"
    return "as-it-was" if choice.history.is_optimized else "no-reserve"


def evidence_of(interval: tuple[float, float] | None, requests: int, findings: list[Finding]) -> Evidence:
    """Return what the verdict on a report rests on. Its lift has no ``interval`` if its floors never varied."""
    if interval is None:
        return Evidence(findings, requests, unproven=NEVER_VARIED)
    low, high = interval
    lift = Estimate(gain=(low + high) / 2, low=low, high=high, baseline=1.0)
    return Evidence(findings, requests, [ScenarioGain(lift)])
