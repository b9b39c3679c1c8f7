"""The commands for live tests."""

from __future__ import annotations

import math
from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any

import typer

from floorwise.cli.options import (
    Against,
    CustomFields,
    FieldMap,
    Force,
    Json,
    Logs,
    PolicyName,
    Report,
    Seed,
    as_fitted,
    code_columns,
    limit_columns,
    named_policy,
    number_list,
    output,
    reads_logs,
    takes_payoff,
)
from floorwise.cli.outputs import Outputs, write_report
from floorwise.core.errors import InputError
from floorwise.core.file_kinds import FLOORS_KIND, MODEL_KIND, REPORT_KIND
from floorwise.core.names import as_field_map, as_names
from floorwise.policy.destination import Destination
from floorwise.policy.loading import as_policy
from floorwise.present.show_live import print_plan, print_reading
from floorwise.present.terminal import print_json, print_notes, print_warnings, say, showing_progress
from floorwise.read.options import LogOptions

if TYPE_CHECKING:
    from floorwise.experiments.plan import Plan


Where = Annotated[
    str | None, typer.Option("--for", metavar="TARGET", help="prebid-js (the default), prebid-server, gam or csv.")
]
MaxLoss = Annotated[float, typer.Option(help="The share of all revenue that the test may lose if nobody reacts.")]
Multiples = Annotated[
    str | None,
    typer.Option(
        metavar="A,B",
        help="Multiples of the candidate to test too, or '' for none. Default: 0.75,1.25, and none for lots or "
        "tenders.",
    ),
]


#: What draws an arm in each design. A cluster's column is named by --unit.
_UNIT_OF_DESIGN = {"auction": "page", "budget-split": "page", "switchback": "period"}


def _parse_multiples(given: str | None) -> list[float] | None:
    return None if given is None else number_list(given, "--multiples")


def _parse_shares(given: str | None) -> dict[str, float] | None:
    if given is None:
        return None
    pairs = [pair.rpartition("=") for pair in as_names(given)]
    shares = number_list(",".join(share for _, _, share in pairs), "--shares")
    if len(shares) != len(pairs) or not all(0 < share < math.inf for share in shares):
        raise InputError("bad-option", f"--shares is {given!r}. Write it like control=0.1,test=0.9.")
    return {name.strip(): share for (name, _, _), share in zip(pairs, shares, strict=True)}


def _plan_as_json(plan: Plan) -> dict[str, Any]:
    return {name: value for name, value in asdict(plan).items() if name not in ("tables", "schedule")}


@reads_logs()
@takes_payoff
def plan(
    policy: PolicyName,
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    floors: Annotated[Path, output("Where to write the floors file with its arms.")],
    csv: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write the arms as CSV too.")] = None,
    target: Where = None,
    against: Against = None,
    design: Annotated[
        str, typer.Option(help="What draws the arms: auction, switchback, cluster or budget-split.")
    ] = "auction",
    unit: Annotated[
        str | None, typer.Option(metavar="COLUMN", help="The column whose values are the clusters.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Where to write which arm runs when or where. Default: by -o.")
    ] = None,
    seed: Seed = 0,
    max_loss: MaxLoss = 0.02,
    lift: Annotated[float, typer.Option(help="The lift that the test should be able to see.")] = 0.02,
    multiples: Multiples = None,
    field_map: FieldMap = None,
    custom_fields: CustomFields = None,
    force: Force = False,
    as_json: Json = False,
    context: typer.Context,
) -> None:
    """Write a floors file with arms and a control, and say how long the test will take and what it may cost."""
    from floorwise.backtesting.price_files import seller_of
    from floorwise.experiments.jobs import PlanRequest, target_for, write_plan
    from floorwise.experiments.plan import Design
    from floorwise.read.reading import read_with

    outputs = Outputs(context, options)
    files = [(outputs.file(floors, FLOORS_KIND), target_for(floors, target))]
    if csv:
        files.append((outputs.file(csv, FLOORS_KIND), target_for(csv, "csv")))
    naming = Destination(as_field_map(field_map), as_names(custom_fields))
    wanted = Design(max_loss, lift, _parse_multiples(multiples), kind=design, unit=unit, seed=seed)
    if design != "auction":
        schedule = schedule or floors.with_name(f"{floors.stem}-schedule.csv")
    elif schedule:
        raise InputError("usage", "A test that is split by auction has no schedule. Pass --design, or leave it out.")
    schedule_file = outputs.optional(schedule)
    chosen = as_policy(policy, field_map, options.files.spelling)
    baseline = named_policy(against, field_map, options)

    with showing_progress():
        options = as_fitted(options, chosen)
        codes = [*code_columns(chosen, baseline), *limit_columns(terms, options), *filter(None, [unit])]
        log = read_with(logs, options, codes)
        request = PlanRequest(wanted, seller_of(terms, log.terms), naming, files, force, schedule_file)
        test = write_plan(chosen, log, baseline, request)

    written = {"output": str(floors), "schedule": schedule and str(schedule)}
    if as_json:
        print_json(_plan_as_json(test) | written)
    else:
        print_plan(test, floors, schedule)
    print_warnings(test.warnings)


@reads_logs()
@takes_payoff
def read(
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    plan: Annotated[str | None, typer.Option(metavar="FILE", help="The floors file that ran.")] = None,
    control: Annotated[str | None, typer.Option(help="The arm of auctions chosen at random to have no floor.")] = None,
    current: Annotated[str | None, typer.Option(help="The arm of the floors in force, which others must beat.")] = None,
    unit: Annotated[
        str | None, typer.Option(help="What drew an arm at random: auction, page, period or a column. Default: found.")
    ] = None,
    design: Annotated[str | None, typer.Option(help="The plan's design. Only budget-split cannot be found.")] = None,
    shares: Annotated[
        str | None, typer.Option(metavar="ARM=X,...", help="The arms' planned shares, such as control=0.1,test=0.9.")
    ] = None,
    by: Annotated[str | None, typer.Option(metavar="COLUMN", help="The column to break the result down by.")] = None,
    model: Annotated[Path | None, output("With --plan: where to save the best arm's floors, as a model.")] = None,
    next_plan: Annotated[
        Path | None, typer.Option("--next", metavar="FILE", help="With --plan: where to write the next test.")
    ] = None,
    report: Report = None,
    target: Where = None,
    max_loss: MaxLoss = 0.02,
    multiples: Multiples = None,
    field_map: FieldMap = None,
    custom_fields: CustomFields = None,
    as_json: Json = False,
    context: typer.Context,
) -> None:
    """Compare a live test's arms. It may be read every day."""
    from floorwise.backtesting.price_files import seller_of
    from floorwise.backtesting.steps import problem_of, tables_for
    from floorwise.experiments.arms import ArmOptions
    from floorwise.experiments.jobs import PlanRequest, best_challenger, read_test, target_for, write_next_plan
    from floorwise.experiments.plan import Design
    from floorwise.experiments.totals import mean_requests
    from floorwise.experiments.units import VISITOR_COLUMNS
    from floorwise.read.reading import read_outcomes, read_with
    from floorwise.read.reports.report import Report

    outputs = Outputs(context, options)
    outputs.optional(model, MODEL_KIND)
    page = outputs.optional(report, REPORT_KIND)
    files = [(outputs.file(next_plan, FLOORS_KIND), target_for(next_plan, target))] if next_plan else []
    if plan is None and (model or next_plan):
        raise InputError("usage", "--output and --next need the arms' floors. Name the file that ran with --plan.")
    wanted = Design(max_loss, multiples=_parse_multiples(multiples))
    if design and not unit:
        unit = _UNIT_OF_DESIGN.get(Design(kind=design).kind)  # Design refuses an unknown kind
    planned = named_policy(plan, field_map, options)
    next_test = None

    with showing_progress():
        codes = [*code_columns(planned), *limit_columns(terms, options), *VISITOR_COLUMNS, *filter(None, [by, unit])]
        reader = read_with if next_plan else read_outcomes
        source = reader(logs, options, codes)
        log = mean_requests(source, options.mechanism) if isinstance(source, Report) else source

        seller = seller_of(terms, log.terms)
        rules = None if planned is None else tables_for(planned, log, "--plan")
        arms = ArmOptions(
            rules.tables if rules else None, control, current, unit, _parse_shares(shares), design == "budget-split"
        )
        reading = read_test(problem_of(log, seller), arms, by)
        if rules and next_plan:
            naming = Destination(as_field_map(field_map), as_names(custom_fields))
            request = PlanRequest(wanted, seller, naming, files)
            next_test = write_next_plan(reading, rules, log, request)

    if rules and model:
        best_challenger(reading, rules).save(model, overwrite=options.files.overwrite)

    write_report(reading, page)
    if as_json:
        print_json(reading.to_dict() | {"next_plan": next_test and _plan_as_json(next_test)})
    else:
        print_reading(reading)
        if model:
            say(f"Saved the floors of {reading.best} to {model}.")
        if next_test and next_plan:
            print_plan(next_test, next_plan)
    print_notes(reading.notes)
    warnings = [*reading.warnings, *(next_test.warnings if next_test else ())]
    print_warnings(warnings, said="" if as_json else reading.decision.why)
