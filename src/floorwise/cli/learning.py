"""The commands that learn and judge floors."""

from __future__ import annotations

from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, cast

import typer

import floorwise
from floorwise.cli.next_step import next_step
from floorwise.cli.options import (
    Against,
    Choose,
    CustomFields,
    FieldMap,
    Json,
    Logs,
    Overwrite,
    PolicyName,
    Report,
    Seed,
    named_policy,
    output,
    reads_logs,
    takes_table,
    takes_terms,
)
from floorwise.cli.outputs import Outputs, write_report, write_statement
from floorwise.core.errors import InputError
from floorwise.core.file_kinds import MODEL_KIND, REPORT_KIND
from floorwise.core.names import as_names
from floorwise.core.outputs import Output
from floorwise.exports.csv_table import as_csv
from floorwise.policy.options import FIT_OPTIONS
from floorwise.present import totals
from floorwise.present.show import print_audit, print_backtest, raise_only_path
from floorwise.present.terminal import print_json, print_notes, print_warnings, showing_progress
from floorwise.read.options import LogOptions

if TYPE_CHECKING:
    from floorwise.backtesting.results import Backtest
    from floorwise.fitting import FitResult
    from floorwise.totals.result import HistoryResult

By = Annotated[
    str | None, typer.Option(metavar="COLUMN", help="The column to give a statement for, such as publisher.")
]
Statement = Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write those statements, as CSV.")]


def demo(
    context: typer.Context,
    kind: Annotated[
        str, typer.Argument(help="second-price, first-price, position, per-buyer, ascending or procurement.")
    ] = "second-price",
    report: Report = None,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Learn floors from bundled data, real and simulated, and write a report."""
    from floorwise.cli.demo import default_report, print_demo, run_demo, write_demo_report

    report = report or default_report()
    page = Outputs(context).file(report, REPORT_KIND)

    with showing_progress():
        runs = run_demo(kind)
        write_demo_report(runs[-1], page)

    if as_json:
        documents = {
            run.name: {
                "title": run.title,
                "about": run.about,
                "simulated": run.simulated,
                "audit": run.audit.to_dict(),
                "fit": run.result.to_dict(),
            }
            for run in runs
        }
        print_json(documents | {"report": str(report)})
    else:
        print_demo(runs, report)


@reads_logs()
@takes_terms
def audit(
    context: typer.Context,
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    fields: Annotated[
        str | None, typer.Option(help="The columns A,B,C that rules will name. Their numbers are codes.")
    ] = None,
    against: Against = None,
    field_map: FieldMap = None,
    as_json: Json = False,
) -> None:
    """Show what a log holds, what was left out, and why. It reads the log as `fit` would with the same options."""
    from floorwise.backtesting.price_files import seller_of
    from floorwise.backtesting.sources import field_codes, read_for_job
    from floorwise.backtesting.steps import audit_under
    from floorwise.read.reading import read_input

    Outputs(context, options)  # which checks --rejects
    baseline = named_policy(against, field_map, options)

    with showing_progress():
        codes = field_codes(None, fields, field_map)
        log = read_for_job(read_input, logs, options, terms, against=baseline, codes=codes)
        counts = audit_under(log, seller_of(terms, log.terms))

    if as_json:
        print_json(counts.to_dict())
    else:
        print_audit(counts)
    print_notes(counts.notes)
    print_warnings(counts.warnings)


@reads_logs()
@takes_terms
@takes_table
def fit(
    context: typer.Context,
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    table: dict[str, Any],
    model: Annotated[Path | None, output("Where to save the model.")] = None,
    method: Annotated[str, typer.Option(help="auto, constant, linear, kernel, forest or rules.")] = "auto",
    target: Annotated[
        str | None,
        typer.Option(
            "--for",
            metavar="TARGET",
            help="Learn what this target can run: prebid-js, prebid-server, gam, csv, sql or onnx.",
        ),
    ] = None,
    against: Against = None,
    field_map: FieldMap = None,
    custom_fields: CustomFields = None,
    choose: Choose = "most",
    protect: Annotated[str | None, typer.Option(metavar="COL", help=FIT_OPTIONS["protect"].help)] = None,
    holdout: Annotated[float, typer.Option(help="The share of auctions kept for the verdict.")] = 0.25,
    half_life: Annotated[str | None, typer.Option(help=FIT_OPTIONS["half_life"].help)] = None,
    refit: Annotated[bool, typer.Option("--refit", help="After scoring, fit again on every auction.")] = False,
    by: By = None,
    statement: Statement = None,
    floor_history: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a report with no floors: a file of dates and floors.")
    ] = None,
    groups: Annotated[
        list[str] | None,
        typer.Option(metavar="A,B", help="With a report: labels, such as countries, that share a floor. Repeatable."),
    ] = None,
    varied_at_random: Annotated[
        bool, typer.Option("--varied-at-random", help="For a report: its floors were drawn by chance.")
    ] = False,
    checklist: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For a report: where to list the changes of floor, as CSV.")
    ] = None,
    report: Report = None,
    seed: Seed = 0,
    verbose: Annotated[bool, typer.Option("--verbose", help="Print every figure, warning and note.")] = False,
    as_json: Json = False,
) -> None:
    """Learn floors, test them on held-out auctions, and advise."""
    from floorwise.learn.forest.precompiling import precompiling

    if method in ("auto", "forest"):
        context.with_resource(precompiling())  # before the slow imports, which it then overlaps

    from floorwise.backtesting.sources import fit_codes, read_for_job
    from floorwise.present.summary import print_in_full, print_summary
    from floorwise.read.reading import read_input

    outputs = Outputs(context, options)
    model_file = outputs.optional(model, MODEL_KIND)
    page = outputs.optional(report, REPORT_KIND)
    statement_file = outputs.optional(statement)
    checklist_file = outputs.optional(checklist)
    baseline = named_policy(against, field_map, options)
    codes = fit_codes(
        by=by, protect=protect, target=target, fields=table["fields"], field_map=field_map, custom_fields=custom_fields
    )

    with showing_progress():
        log = read_for_job(read_input, logs, options, terms, against=baseline, codes=codes)
        if checklist_file and not log.audit.totals:
            raise InputError("bad-option", "--checklist is for a report of totals. Leave it out.")
        if statement_file and log.audit.totals:
            raise InputError("bad-option", "--statement is for a log of auctions. For a report, use --checklist.")
        result = floorwise.fit(
            log,
            method,
            against=baseline,
            holdout=holdout,
            refit=refit,
            seed=seed,
            by=by,
            choose=choose,
            protect=protect,
            half_life=half_life,
            target=target,
            field_map=field_map,
            custom_fields=custom_fields,
            floor_history=floor_history,
            varied_at_random=varied_at_random,
            groups=groups or (),
            **table,
            **terms,
        )

    if model_file:
        _save_models(result, model_file, outputs)
    if checklist_file:
        checklist_file.write(as_csv(totals.checklist(cast("HistoryResult", result.backtest))))

    write_statement(result.backtest, statement_file, quiet=not as_json)
    write_report(result, page, quiet=not as_json)
    if as_json:
        print_json(result.to_dict())
        print_notes(result.backtest.notes)
        print_warnings(result.backtest.warnings)
    else:
        written = [path for path in (report, statement, checklist) if path]
        print_fit = print_in_full if verbose else print_summary
        print_fit(result, model, written, next_step(context, result), lists_segments=by is not None)


def _save_models(result: FitResult, model: Output, outputs: Outputs) -> None:
    """Save the floors, and beside them any that are nowhere lower. Neither is written unless both may be."""
    if result.raise_only:
        beside = outputs.file(raise_only_path(Path(model.path)), MODEL_KIND)
        result.raise_only.policy.save(beside.path, overwrite=beside.overwrite)
    result.policy.save(model.path, overwrite=model.overwrite)


@reads_logs()
@takes_terms
def backtest(
    context: typer.Context,
    policy: PolicyName,
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    against: Against = None,
    field_map: FieldMap = None,
    max_bid: Annotated[float | None, typer.Option(help="A limit that no bid can pass. Adds a revenue bound.")] = None,
    prices: Annotated[float, typer.Option(help="Multiply every bid and logged floor by this, such as 0.7.")] = 1.0,
    by: By = None,
    statement: Statement = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Score a policy on a log, against what runs today."""
    from floorwise.backtesting.sources import read_for_job
    from floorwise.policy.loading import as_policy
    from floorwise.read.reading import read_with

    outputs = Outputs(context, options)
    page = outputs.optional(report, REPORT_KIND)
    statement_file = outputs.optional(statement)
    chosen = as_policy(policy, field_map, options.files.spelling)
    baseline = named_policy(against, field_map, options)

    with showing_progress():
        log = read_for_job(read_with, logs, options, terms, policy=chosen, against=baseline, codes=as_names(by))
        result = floorwise.backtest(chosen, log, against=baseline, max_bid=max_bid, prices=prices, by=by, **terms)

    write_statement(result, statement_file)
    _show_backtest(result, page, as_json, lists_segments=by is not None)


@reads_logs()
@takes_terms
def what_if(
    context: typer.Context,
    times: Annotated[float, typer.Argument(help="What to multiply today's floors by, such as 1.1.")],
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    only: Annotated[
        list[str] | None,
        typer.Option(metavar="COLUMN=A,B", help="Change floors just there. Repeat it for further columns."),
    ] = None,
    against: Against = None,
    field_map: FieldMap = None,
    by: By = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Score today's floors made higher or lower, everywhere or in some segments."""
    from floorwise.backtesting.sources import read_for_job
    from floorwise.read.reading import read_with

    page = Outputs(context, options).optional(report, REPORT_KIND)
    segments = _parse_segments(only or [])
    baseline = named_policy(against, field_map, options)

    with showing_progress():
        log = read_for_job(read_with, logs, options, terms, against=baseline, codes=[*segments, *as_names(by)])
        result = floorwise.what_if(log, times, only=segments, against=baseline, by=by, **terms)
    _show_backtest(result, page, as_json, lists_segments=bool(by or segments))


def _parse_segments(conditions: list[str]) -> dict[str, list[str]]:
    """Return the values that ``--only`` gives for each column."""
    segments: dict[str, list[str]] = {}
    for condition in conditions:
        name, _, values = condition.partition("=")
        if not values:
            raise InputError("usage", f"--only has {name!r}. Write a column and its value, like device=phone.")
        segments.setdefault(name, []).extend(as_names(values))
    return segments


def _show_backtest(result: Backtest, page: Output | None, as_json: bool, lists_segments: bool) -> None:
    write_report(result, page)
    if as_json:
        print_json(result.to_dict())
    else:
        print_backtest(result, lists_segments)
    print_notes(result.notes)
    print_warnings(result.warnings, said="" if as_json else result.decision.why)
