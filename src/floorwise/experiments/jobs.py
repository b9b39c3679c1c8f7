"""The two jobs of a live test: writing its plan, and reading its logs."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from floorwise.backtesting.price_files import load_prices
from floorwise.backtesting.steps import advice_of, check_usable, problem_for, tables_for
from floorwise.backtesting.verdict import Decision, decide
from floorwise.core.errors import CheckFailed, InputError, Notice
from floorwise.core.findings import notes_among, warnings_among
from floorwise.core.notebook import as_frame
from floorwise.core.outputs import Output
from floorwise.core.progress import step
from floorwise.core.results import PART, UNLISTED, JudgedResult
from floorwise.core.words import Words, lift_text
from floorwise.experiments.arms import ArmOptions
from floorwise.experiments.designs import plan_design
from floorwise.experiments.detail import LiveDetail, break_down
from floorwise.experiments.measurement import Arm, LiveTest
from floorwise.experiments.measuring import measure_arms
from floorwise.experiments.plan import Design, Plan
from floorwise.exports.csv_table import as_csv
from floorwise.exports.destination import TargetDestination
from floorwise.exports.target import Target
from floorwise.exports.targets import TARGETS
from floorwise.policy.arms import CURRENT, as_arm
from floorwise.policy.changes import Change
from floorwise.policy.destination import Destination
from floorwise.policy.policy import Policy, table_policy, with_control, within_terms
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.policy.seller import Seller
from floorwise.read.audit import Audit
from floorwise.read.log import AuctionLog
from floorwise.replay.problem import Problem


class _ReadingKeys(JudgedResult):
    """The keys that come from the test and from its breakdown."""

    control: str
    baseline: str
    best: str
    baseline_money: float
    arms: list[Arm]
    auctions: int
    unit: str
    units: int
    variance_removed: float
    currency: str | None
    price_unit: str | None
    first_time: str | None
    last_time: str | None
    segment_column: str | None
    segments: list[dict[str, Any]]
    days: list[dict[str, Any]]
    next_floors: list[Change]


@dataclass(frozen=True, repr=False)
class Reading(_ReadingKeys):
    """A live test so far, and the verdict on it. Every key of its JSON is an attribute.

    Attributes
    ----------
    verdict, reason, why, warnings, notes
        As in ``Backtest``.
    best, baseline : str
        The challenger that does best, and the arm that stands for what runs today.
    lift, lift_interval
        Of ``best`` over ``baseline``.
    arms : list
        Each arm's figures. ``to_frame`` gives them as a dataframe.
    policy : Policy or None
        If the plan was given: the floors of ``best``, as a model that carries this verdict.
    next_plan : Plan or None
        The next test, if one was asked for.

    Examples
    --------
    >>> import floorwise as fw
    >>> plan = fw.experiment.plan(0.5, fw.datasets.make_bids(), "plan.csv", auction="second-price", multiples=[])
    >>> reading = fw.experiment.read(fw.datasets.make_bids(under="plan.csv"), plan="plan.csv", auction="second-price")
    >>> reading.verdict, len(reading.to_frame())
    ('experiment', 2)
    """

    decision: Decision = field(metadata=PART)
    test: LiveTest = field(metadata=PART)
    detail: LiveDetail = field(metadata=PART)
    warnings: list[Notice]
    notes: list[Notice]
    audit: Audit = field(metadata=UNLISTED)
    words: Words = field(metadata=UNLISTED)
    policy: Policy | None = field(default=None, metadata=UNLISTED)
    next_plan: Plan | None = field(default=None, metadata=UNLISTED)

    def to_frame(self, table: str = "arms", library: str | None = None) -> Any:
        """Return the ``arms``, ``next_floors``, ``warnings`` or ``notes``, as a pandas or else Polars dataframe."""
        keys = self.to_dict()
        return as_frame({name: keys[name] for name in ("arms", "next_floors", "warnings", "notes")}, table, library)

    def __repr__(self) -> str:
        return f"Reading({self.verdict}: {self.reason}, {self.best} lift {lift_text(self.lift, self.lift_interval)})"

    @property
    def best_by_segment(self) -> list[tuple[str, Arm]]:
        """Each segment's name, and the best challenger there, whose ``lift`` is over the test's baseline."""
        test = self.test
        best = []
        for segment in self.detail.segments:
            arm = next(arm for arm in segment["arms"] if arm.name == test.best)
            if test.baseline != test.control:
                arm = replace(arm, lift=arm.lift_over_current, lift_interval=arm.lift_over_current_interval)
            best.append((segment["segment"], arm))
        return best


def read_test(problem: Problem, options: ArmOptions, by: str | None = None, in_detail: bool = True) -> Reading:
    """Compare a log's arms and give the verdict. ``by`` names the column to break the result down by."""
    measured = measure_arms(problem, options)
    evidence = measured.evidence
    return Reading(
        decision=decide(evidence, problem.words),
        test=measured.test,
        detail=break_down(measured, options.plan, by) if in_detail else LiveDetail(),
        warnings=warnings_among(evidence.findings, problem.words),
        notes=notes_among(evidence.findings, problem.words),
        audit=problem.audit,
        words=problem.words,
    )


def best_challenger(reading: Reading, plan: RulesModel) -> Policy:
    """Return the floors of the best challenger, as a model that carries the test's verdict."""
    table = as_arm(_table_named(reading.test.best, plan), CURRENT).changed(share=1.0)
    return Policy(method="rules", model=plan.model_copy(update={"tables": [table]}), advice=advice_of(reading))


def _table_named(name: str, plan: RulesModel) -> RuleTable:
    """Return an arm's table. The control has none in the plan, and runs with no floor."""
    return next((table for table in plan.tables if table.name == name), RuleTable.constant(0.0))


@dataclass(frozen=True)
class PlanRequest:
    """What a user asks of a plan: its design, the seller's terms, the fields' names, and the file for each target.

    With ``force``, floors are tested even if the log that they were fitted on had a fault.
    """

    design: Design
    seller: Seller
    naming: Destination
    outputs: Sequence[tuple[Output, Target]]
    force: bool = False
    schedule: Output | None = None


def write_plan(policy: Policy, log: AuctionLog, against: Policy | None, request: PlanRequest) -> Plan:
    """Plan a test of ``policy`` beside what runs today, and write it for each target."""
    check_usable(log)
    policy = load_prices(policy, log.terms)
    problem = problem_for(policy, log, request.seller).for_a_test()
    warnings = _check_believable(problem, policy, request.force)

    rules = tables_for(policy.under(problem.seller), log, "A live test")
    current = _current_table(against, problem)
    if current:
        current = within_terms(current, problem.seller)

    extras = rules.extras
    if against and against.rules:
        extras = against.rules.extras | extras
    destinations = [_destination(target, rules, request.naming, extras) for _, target in request.outputs]

    # Sizing takes a while, so what cannot be written is refused before it.
    for destination in destinations:
        destination.target.check_unit(log.price_unit)
        trial = [table.changed(share=0.5) for table in (rules.main, current) if table]
        destination.text(trial, rules.currency, rules.price_unit)

    step("Sizing the arms")
    plan = plan_design(rules.main, current, problem, request.design)
    warnings += plan.warnings

    # All texts are made before any is written, so that a refusal leaves no files behind.
    tables = with_control(plan.tables, problem.seller)
    texts = []
    for destination in destinations:
        arms = destination.target.within_minimums(RulesModel(tables=tables, extras=extras), problem.seller)
        texts.append(destination.text(arms, rules.currency, rules.price_unit))
    for (output, _), (text, notices) in zip(request.outputs, texts, strict=True):
        output.write(text)
        warnings += notices
    if request.schedule:
        request.schedule.write(as_csv(plan.schedule))
    return replace(plan, warnings=list(dict.fromkeys(warnings)))


def _check_believable(problem: Problem, policy: Policy, force: bool) -> list[Notice]:
    """Refuse to size a test on a faulty log, or for floors that came from one. Return the log's warnings."""
    faults = [finding for finding in problem.findings if finding.allows == "keep"]
    if faults and not force:
        fault = faults[0].notice(problem.words)
        raise CheckFailed(fault.code, f"No test was planned, since its cost cannot be known. {fault.message}")
    warnings = list(warnings_among(problem.findings, problem.words))
    if policy.advice and policy.advice.blames_the_log:
        warnings += policy.advice.check_sound(force)
    return warnings


def _current_table(against: Policy | None, problem: Problem) -> RuleTable | None:
    """Return the floors that most traffic keeps during the test, or None if it has none."""
    if against is not None:
        table = tables_for(against, problem, "--against").main
        return table if table.prices.any() else None
    logged = problem.raised_floors
    if (problem.stated.volume.control_floors(logged) != logged).any():
        raise InputError(
            "missing-against",
            f"{problem.name} ran under floors, which most traffic should keep during a test. Name them with "
            "--against floors.json, or pass --against 0 to leave that traffic with none.",
        )
    return None


def _destination(target: Target, rules: RulesModel, naming: Destination, extras: dict[str, Any]) -> TargetDestination:
    """Return where a plan is written. The field names that a model remembers go only to Prebid's targets."""
    field_map = rules.field_map | naming.field_map if target.reads_cpm else naming.field_map
    return TargetDestination(field_map, [*rules.custom_fields, *naming.custom_fields], extras, target=target)


def can_run_a_test(target: str) -> bool:
    """Return whether there is such a target, and its file can split traffic between arms."""
    return target in TARGETS and target not in ("sql", "onnx")


def target_for(path: Path, name: str | None) -> Target:
    """Return the target named, or else CSV or the browser, as the file's name implies."""
    name = name or ("csv" if path.suffix.lower() == ".csv" else "prebid-js")
    if not can_run_a_test(name):
        raise InputError("bad-option", f"--for is {name!r}. A test runs on prebid-js, prebid-server, gam or csv.")
    return TARGETS[name]


def write_next_plan(reading: Reading, plan: RulesModel, log: AuctionLog, request: PlanRequest) -> Plan:
    """Plan a test of the proposed floors, beside the winner if there is one, and else the same baseline."""
    decision = reading.decision
    if reading.detail.proposal is None:
        raise CheckFailed(decision.reason, f"No next test was planned. {decision.why}")
    to_beat = reading.test.best if decision.verdict == "adopt" else reading.test.baseline
    current = _table_named(to_beat, plan)
    proposal = Policy(method="rules", model=plan.model_copy(update={"tables": [reading.detail.proposal]}))
    return write_plan(proposal, log, table_policy(current), request)
