"""What ``fit`` and ``backtest`` return."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from floorwise.backtesting.evaluation import Evaluation
from floorwise.backtesting.evidence import Evidence
from floorwise.backtesting.figures.breakdown import Benchmarks, Breakdown, Gain, ScenarioResult, Scope, TableUse
from floorwise.backtesting.figures.curve_plot import plot_curves
from floorwise.backtesting.figures.curves import Curve, curve_points, curves_of
from floorwise.backtesting.figures.money import Traffic
from floorwise.backtesting.figures.price_changes import Seasons
from floorwise.backtesting.figures.rule_effects import RuleEffect, rule_effects
from floorwise.backtesting.keys import BacktestKeys
from floorwise.backtesting.verdict import Decision
from floorwise.bidders.registry import WITH_OWN_KEYS
from floorwise.core.choices import Choice
from floorwise.core.errors import Notice
from floorwise.core.findings import Finding, notes_among, warnings_among
from floorwise.core.notebook import as_frame, summary_html
from floorwise.core.results import PART, UNLISTED, summary_row
from floorwise.core.words import Words, lift_text, price, unit
from floorwise.learn.theory import Bound
from floorwise.policy.changes import Change, changes
from floorwise.policy.policy import Policy, as_rules
from floorwise.policy.rules import RuleTable
from floorwise.read.audit import Audit

_BASELINES = {"no-reserve": "no {floor}", "logged-floors": "the logged {floors}", "against": "the current {floors}"}
#: The keys of the JSON that ``to_frame`` can give.
_TABLES = (
    "choices",
    "days",
    "segments",
    "rules",
    "buyers",
    "campaigns",
    "scenarios",
    "price_changes",
    "outcomes",
    "warnings",
    "notes",
)


@dataclass(frozen=True)
class Detail:
    """What showing a backtest takes beyond its keys.

    Attributes
    ----------
    replayed, inferred : ScenarioResult
        The scenario in which bids stay, and the first that infers values if there is one.
    leading : ScenarioResult or None
        The one figure to show first, where a replay gives only a bound.
    guide : ScenarioResult
        The scenario that floors are learned from.
    current, changes
        The current table, if the floors are a table too, and how they differ from it.
    rule_effects : list
        What each rule changes, in the scenario that the segments follow.
    broken_down, at_other_prices : ScenarioResult
        The scenario that the days and the segments follow, and the one that was run again at other prices.
    traffic : Traffic
        What turns a mean for an auction into money.
    findings : sequence of Finding
        What its warnings and notes were made from.
    """

    audit: Audit
    words: Words
    replayed: ScenarioResult
    inferred: ScenarioResult | None
    leading: ScenarioResult | None
    guide: ScenarioResult
    curves: list[Curve]
    current: RuleTable | None
    changes: list[Change]
    rule_effects: list[RuleEffect]
    broken_down: ScenarioResult
    at_other_prices: ScenarioResult
    traffic: Traffic
    findings: Sequence[Finding]


@dataclass(frozen=True, repr=False)
class Backtest(BacktestKeys):
    """How a policy did on held-out auctions. Every key of its JSON is an attribute; docs/json.md lists them all.

    Attributes
    ----------
    verdict : {"adopt", "keep", "experiment"}
    reason, why : str
        A code such as ``gain``, ``no-gain`` or ``not-enough-data``, and the same in words.
    lift, lift_interval
        Over the ``baseline``, 0.05 being 5%, with its 95% interval. None if the baseline earns nothing.
    revenue, baseline_revenue, sell_rate, baseline_sell_rate : float
        Means for an auction, unsold ones included, with the bids as they were.
    scenarios : list
        Where bidders may not keep their bids: each scenario's ``name``, ``lift``, ``lift_interval``, ``revenue`` and
        ``sell_rate``.
    choices : list
        After a fit: how its ``careful``, ``balanced`` and ``most`` floors did, in that order.
    days, segments, buyers, rules, outcomes : lists
        The result broken down. ``to_frame`` gives each as a dataframe.
    warnings, notes : lists
        Each has a ``code`` and a ``message``. A warning asks for something, and a note says how a figure came about.

    Examples
    --------
    >>> import floorwise as fw
    >>> log = fw.read_log(fw.datasets.make_bids(), auction="second-price")
    >>> scored = fw.backtest(0.5, log)
    >>> scored.baseline, scored.test_auctions, len(scored.to_frame("days"))
    ('no-reserve', 2000, 28)
    """

    decision: Decision = field(metadata=PART)
    gain: Gain = field(metadata=PART)
    benchmarks: Benchmarks = field(metadata=PART)
    scope: Scope = field(metadata=PART)
    breakdown: Breakdown = field(metadata=PART)
    seasons: Seasons = field(metadata=PART)
    table_use: TableUse = field(metadata=PART)
    scenarios: list[ScenarioResult]
    warnings: list[Notice]
    notes: list[Notice]
    detail: Detail = field(metadata=UNLISTED, compare=False)
    bound: Bound | None = None
    choices: list[Choice] = field(default_factory=list)

    @classmethod
    def of(cls, evaluation: Evaluation, evidence: Evidence, decision: Decision) -> Backtest:
        """Put the figures, the warnings and the verdict together, in the user's terms."""
        problem = evaluation.problem
        scenarios = evaluation.scenarios
        results = {scenario.name: ScenarioResult.of(evaluation, scenario) for scenario in scenarios.all}
        policy = evaluation.policy
        current = _current_table(policy, evaluation.comparison.pairing.against)
        detail = Detail(
            audit=problem.audit,
            words=problem.words,
            replayed=results[scenarios.replay.name],
            inferred=results[scenarios.inferred.name] if scenarios.inferred else None,
            leading=results[scenarios.shown.name] if scenarios.shown.leads else None,
            guide=results[scenarios.guide.name],
            curves=curves_of(evaluation),
            current=current,
            changes=changes(current, as_rules(policy, "A comparison").main) if current else [],
            rule_effects=rule_effects(policy, evaluation.tally.rule_effects),
            broken_down=results[scenarios.broken_down.name],
            at_other_prices=results[scenarios.at_other_prices.name],
            traffic=evaluation.traffic,
            findings=evidence.findings,
        )
        return cls(
            decision=decision,
            gain=Gain.of(evaluation),
            benchmarks=Benchmarks.of(evaluation),
            scope=Scope.of(evaluation),
            breakdown=Breakdown.of(evaluation),
            seasons=evaluation.seasons,
            table_use=TableUse.of(evaluation),
            scenarios=list(results.values()) if len(results) > 1 else [],
            warnings=warnings_among(evidence.findings, problem.words),
            notes=notes_among(evidence.findings, problem.words),
            detail=detail,
        )

    @property
    def baseline_in_words(self) -> str:
        """What the floors were compared with."""
        return self.detail.words.say(_BASELINES[self.gain.baseline])

    @property
    def headlines(self) -> list[ScenarioResult]:
        """The scenarios whose figures are shown side by side."""
        return [self.detail.leading] if self.detail.leading else self.scenarios

    @property
    def aside(self) -> str | None:
        """A sentence on what the log shows by itself, where a model's figure leads."""
        replayed = self.detail.replayed
        if self.detail.leading is None:
            return None
        return f"With no model, and {replayed.phrase}, the lift is {lift_text(replayed.lift, replayed.lift_interval)}."

    def to_frame(self, table: str = "summary", library: str | None = None) -> Any:
        """Return the ``summary``, ``curves``, or a list such as ``days``, as a pandas or else Polars dataframe."""
        keys = self.to_dict()
        tables = {"summary": [summary_row(self)], "curves": curve_points(map(vars, self.detail.curves))}
        return as_frame(tables | {name: keys[name] for name in _TABLES}, table, library)

    def plot(self, line: str | None = None, segments: Sequence[str] | str | None = None) -> Any:
        """Return a Plotly figure of a few curves, with today's and the new floors marked.

        Parameters
        ----------
        line : str, optional
            A column of the table ``curves``, such as ``sell_rate``. The default is the revenue that floors are learned
            from.
        segments : list of str, optional
            The names of the curves to draw. The default is the four largest.
        """
        return plot_curves(map(vars, self.detail.curves), self.detail.words, line, segments)

    def _keys(self) -> dict[str, Any]:
        results = {result.name: result for result in self.scenarios}
        return super()._keys() | {
            key: getattr(results.get(scenario.name), figure, None)
            for scenario in WITH_OWN_KEYS
            for key, figure in scenario.own_keys.items()
        }

    def __repr__(self) -> str:
        shown = self.detail.leading or self.gain
        lift = lift_text(shown.lift, shown.lift_interval)
        return f"Backtest({self.decision.verdict}: {self.decision.reason}, lift {lift})"

    def _repr_html_(self) -> str:
        say = self.detail.words.say
        gain = self.gain
        scope = self.scope
        shown = self.detail.leading or gain
        facts = {f"Lift over {self.baseline_in_words}": lift_text(shown.lift, shown.lift_interval)}
        facts |= {result.phrase.capitalize(): lift_text(result.lift, result.lift_interval) for result in self.scenarios}
        facts |= {
            say("{Revenue} per {auction}"): f"{price(shown.revenue)}, from {price(shown.baseline_revenue)}",
            "Prices in": unit(scope.currency, scope.price_unit),
            say("{Sell_rate}"): f"{shown.sell_rate:.1%}, from {gain.baseline_sell_rate:.1%}",
            "Scored on": say("{count:,} {kind} {auctions}", count=scope.test_auctions, kind=scope.auction),
        }
        title = f"Verdict: {self.decision.verdict}. {self.decision.why}"
        return summary_html(title, facts, (warning.message for warning in self.warnings))


def _current_table(policy: Policy, against: Policy | None) -> RuleTable | None:
    if against is None or not (policy.rules and against.is_table):
        return None
    return as_rules(against, "A comparison").main
