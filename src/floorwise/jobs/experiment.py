"""The two jobs of a live test: writing its plan, and reading its logs."""

from __future__ import annotations

import math
from collections.abc import Collection, Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from floorwise.core.errors import CheckFailed, InputError
from floorwise.core.outputs import write_text
from floorwise.evidence.backtest import check_usable
from floorwise.evidence.experiment.plan import MULTIPLES, Plan, plan_test
from floorwise.evidence.experiment.reading import Reading
from floorwise.evidence.verdict import REASONS
from floorwise.jobs.tables import Destination, tables_for
from floorwise.logs.log import AuctionLog
from floorwise.logs.options import LogOptions
from floorwise.logs.reading import read_with
from floorwise.policies.arms import CURRENT, as_arm
from floorwise.policies.policy import Policy, table_policy
from floorwise.policies.provenance import Advice
from floorwise.policies.rules import RulesModel, RuleTable
from floorwise.policies.targets import TARGETS, Target


@dataclass(frozen=True)
class Design:
    """What a user asks of a test: the most that it may lose, the lift to see, and the candidate's multiples to try."""

    max_loss: float = 0.02
    lift: float = 0.03
    multiples: Sequence[float] = MULTIPLES

    def __post_init__(self) -> None:
        for option, value in (("max-loss", self.max_loss), ("lift", self.lift)):
            if not 1e-5 <= value <= 1:
                raise InputError("bad-option", f"--{option} is {value}. Write a fraction, such as 0.02 for 2%.")
        if len(self.multiples) > 8 or not all(0 < each < math.inf for each in self.multiples):
            raise InputError("bad-option", "--multiples takes up to 8 numbers above 0, such as 0.75,1.25.")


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
    rules = tables_for(policy, log, "A live test")
    if against is None and log.floor is not None and log.floor.any():
        raise InputError(
            "missing-against",
            f"{log.audit.files[0]} ran under floors, which most traffic should keep during a test. Name them with "
            "--against floors.json, or pass --against 0 to leave that traffic with none.",
        )
    current = None if against is None else tables_for(against, log, "--against").main
    current = current if current is not None and current.prices.any() else None
    plan = plan_test(rules.main, current, log, design.max_loss, design.lift, design.multiples)
    if log.price_unit == "item" and any(target.is_prebid for target in outputs.values()):
        raise InputError("price-unit-mismatch", "Prebid reads floors as CPM, and these are per item. Pass --for csv.")
    names, custom = rules.field_map | place.field_map, [*rules.custom_fields, *place.custom_fields]
    texts = {
        path: Destination(target, names if target.is_prebid else place.field_map, custom).text(
            plan.tables, rules.currency
        )
        for path, target in outputs.items()
    }
    for path, (text, _) in texts.items():
        write_text(path, text)
    return replace(
        plan, warnings=list(dict.fromkeys([*plan.warnings, *(n for _, some in texts.values() for n in some)]))
    )


def target_for(path: Path, name: str | None) -> Target:
    """Return the target named, or else CSV or the browser, as the file's name implies."""
    name = name or ("csv" if path.suffix.lower() == ".csv" else "prebid-js")
    if name not in TARGETS or name == "sql":
        raise InputError("bad-option", f"--for is {name!r}. A test runs on prebid-js, prebid-server or csv.")
    return TARGETS[name]


def read_outcomes(source: Any, options: LogOptions, codes: Collection[str]) -> AuctionLog:
    """Read a test's log, which needs no bids if it has each auction's booked revenue."""
    try:
        return read_with(source, options, codes)
    except InputError as error:
        has_no_bids = error.code == "prices-paid-only" or "has no column 'bid'" in error.message
        if not (options.revenue and has_no_bids):
            raise
    log = read_with(source, options.model_copy(update={"bids": [options.revenue]}), codes)
    kept = [each for each in log.audit.warnings if each.code in ("rows-dropped", "duplicate-file", "outlier")]
    return replace(log, audit=replace(log.audit, warnings=kept, booked=None))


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
        raise CheckFailed(reading.reason, f"No next test was planned. {REASONS[reading.reason]}")
    name = reading.best if reading.verdict == "adopt" else reading.baseline
    current = next((each for each in plan.tables if each.name == name), RuleTable.constant(0.0))
    proposal = Policy(method="rules", model=plan.model_copy(update={"tables": [reading.proposal]}))
    return write_plan(proposal, log, table_policy(current), design, place, outputs)
