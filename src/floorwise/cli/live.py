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
    number_list,
    output,
    reads_logs,
    takes_payoff,
)
from floorwise.cli.outputs import Outputs, write_report
from floorwise.core.errors import InputError
from floorwise.core.file_kinds import FLOORS_KIND, MODEL_KIND, REPORT_KIND
from floorwise.core.names import as_names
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
    return {name: value for name, value in asdict(plan).items() if name not in ("tables", "schedule", "schedule_path")}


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
    from floorwise import experiment

    outputs = Outputs(context, options)
    for path in (floors, csv):
        outputs.optional(path, FLOORS_KIND)
    outputs.optional(schedule)

    with showing_progress():
        test = experiment.plan(
            policy,
            logs,
            floors,
            csv=csv,
            target=target,
            against=against,
            design=design,
            unit=unit,
            schedule=schedule,
            seed=seed,
            max_loss=max_loss,
            lift=lift,
            multiples=_parse_multiples(multiples),
            field_map=field_map,
            custom_fields=custom_fields,
            force=force,
            **options.given,
            **terms,
        )

    schedule = test.schedule_path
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
    from floorwise import experiment

    outputs = Outputs(context, options)
    outputs.optional(model, MODEL_KIND)
    page = outputs.optional(report, REPORT_KIND)
    outputs.optional(next_plan, FLOORS_KIND)
    if plan is None and (model or next_plan):
        raise InputError("usage", "--output and --next need the arms' floors. Name the file that ran with --plan.")

    with showing_progress():
        reading = experiment.read(
            logs,
            plan=plan,
            control=control,
            current=current,
            unit=unit,
            design=design,
            shares=_parse_shares(shares),
            by=by,
            next_plan=next_plan,
            target=target,
            max_loss=max_loss,
            multiples=_parse_multiples(multiples),
            field_map=field_map,
            custom_fields=custom_fields,
            **options.given,
            **terms,
        )

    next_test = reading.next_plan
    if reading.policy and model:
        reading.policy.save(model, overwrite=options.files.overwrite)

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
