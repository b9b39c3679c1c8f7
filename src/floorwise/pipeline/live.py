"""The two jobs of a live test: writing its plan, and reading its logs."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import replace
from pathlib import Path
from typing import Any

from floorwise.core.errors import CheckFailed, InputError
from floorwise.core.outputs import write_text
from floorwise.core.progress import step
from floorwise.evaluate.live.outcomes import has_few
from floorwise.evaluate.live.plan import Design, Plan, plan_test
from floorwise.evaluate.live.reading import Reading
from floorwise.exports.destination import Destination, tables_for
from floorwise.exports.target import Target
from floorwise.exports.targets import TARGETS
from floorwise.pipeline.backtest import check_usable
from floorwise.policy.arms import CURRENT, as_arm
from floorwise.policy.policy import Policy, table_policy
from floorwise.policy.provenance import Advice
from floorwise.policy.rules import RulesModel, RuleTable
from floorwise.pose.problem import posed
from floorwise.read.log import AuctionLog
from floorwise.read.options import LogOptions
from floorwise.read.reading import read_with
from floorwise.read.roles import NoBids


def write_plan(
    policy: Policy,
    log: AuctionLog,
    against: Policy | None,
    design: Design,
    place: Destination,
    outputs: dict[Path, Target],
) -> Plan:
    """Plan a test of ``policy`` beside what runs today, and write it for each target."""
    check_usable(log)
    log, limits = posed(log, policy.limits.overridden_by(design.limits))
    rules = tables_for(policy.under(limits) if log.is_tender else policy, log, "A live test")
    if against is None and log.floor is not None and log.floor.any() and not has_few(log):
        raise InputError(
            "missing-against",
            f"{log.name} ran under floors, which most traffic should keep during a test. Name them with "
            "--against floors.json, or pass --against 0 to leave that traffic with none.",
        )
    current = None if against is None else tables_for(against, log, "--against").main
    current = current if current is not None and current.prices.any() else None
    names, custom = rules.field_map | place.field_map, [*rules.custom_fields, *place.custom_fields]
    extras = (against.model.extras if against and isinstance(against.model, RulesModel) else {}) | rules.extras
    places = {
        path: Destination(target, names if target.reads_cpm else place.field_map, custom, extras)
        for path, target in outputs.items()
    }
    for target, each in zip(outputs.values(), places.values(), strict=True):  # refuse now what cannot be written later
        target.check_unit(log.price_unit)
        each.text([table.changed(share=0.5) for table in filter(None, (rules.main, current))], rules.currency)
    step("Sizing the arms")
    design = replace(design, limits=limits)
    plan = plan_test(rules.main, current, log, design)
    texts = {path: each.text(plan.tables, rules.currency) for path, each in places.items()}
    for path, (text, _) in texts.items():
        write_text(path, text)
    return replace(
        plan, warnings=list(dict.fromkeys([*plan.warnings, *(n for _, some in texts.values() for n in some)]))
    )


def target_for(path: Path, name: str | None) -> Target:
    """Return the target named, or else CSV or the browser, as the file's name implies."""
    name = name or ("csv" if path.suffix.lower() == ".csv" else "prebid-js")
    if name not in TARGETS or name in ("sql", "onnx"):
        raise InputError("bad-option", f"--for is {name!r}. A test runs on prebid-js, prebid-server or csv.")
    return TARGETS[name]


def read_outcomes(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    """Read a test's log, which needs no bids if it has each auction's booked revenue."""
    try:
        return read_with(source, options, codes)
    except NoBids:
        if not options.revenue:
            raise
    log = read_with(source, options.model_copy(update={"bids": [options.revenue]}), codes)
    kept = [each for each in log.audit.warnings if each.code in ("rows-dropped", "duplicate-file", "outlier")]
    return replace(log, mechanism=None, audit=replace(log.audit, warnings=kept, booked=None, replay_check=None))


def leader(reading: Reading, plan: RulesModel) -> Policy:
    """Return the floors of the best challenger, as a model that carries the test's verdict."""
    table = next((each for each in plan.tables if each.name == reading.best), RuleTable.constant(0.0))
    advice = Advice.of(reading.verdict, reading.reason, reading.lift, reading.lift_interval)
    return Policy(
        method="rules",
        model=plan.model_copy(update={"tables": [as_arm(table, CURRENT).changed(share=1.0)]}),
        advice=advice,
    )


def write_next_plan(
    reading: Reading, plan: RulesModel, log: AuctionLog, design: Design, place: Destination, outputs: dict[Path, Target]
) -> Plan:
    """Plan a test of the proposed floors, beside the winner if there is one, and else the same baseline."""
    if reading.proposal is None:
        raise CheckFailed(reading.reason, f"No next test was planned. {reading.why}")
    name = reading.best if reading.verdict == "adopt" else reading.baseline
    current = next((each for each in plan.tables if each.name == name), RuleTable.constant(0.0))
    proposal = Policy(method="rules", model=plan.model_copy(update={"tables": [reading.proposal]}))
    return write_plan(proposal, log, table_policy(current), design, place, outputs)
