"""The commands that put floors to use."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any

import typer

import floorwise
from floorwise.cli.options import (
    Choose,
    CustomFields,
    FieldMap,
    For,
    Force,
    Json,
    Logs,
    Overwrite,
    PolicyName,
    Seed,
    number_list,
    output,
    reads_logs,
    takes_terms,
)
from floorwise.cli.outputs import Outputs, write_report
from floorwise.core.errors import InputError, redacted
from floorwise.core.file_kinds import REPORT_KIND
from floorwise.core.names import as_names
from floorwise.policy.loading import as_policy
from floorwise.policy.options import FIT_OPTIONS
from floorwise.present.catalogue import print_catalogue
from floorwise.present.show import print_explanation
from floorwise.present.terminal import print_json, print_notes, print_warnings, say, showing_progress
from floorwise.read.options import LogOptions

#: The log options that also apply to rows to price.
_ROW_OPTIONS = (
    "currency",
    "currency_column",
    "rate",
    "price_unit",
    "decimal",
    "date_order",
    "columns",
    "sheet",
    "table",
    "query",
    "encoding",
    "overwrite",
    "memory_limit",
    "engine",
)


@reads_logs(only=_ROW_OPTIONS)
def predict(
    context: typer.Context,
    policy: PolicyName,
    rows: Annotated[list[str], typer.Argument(metavar="ROWS...", help="Files of rows to price.")],
    *,
    options: LogOptions,
    priced: Annotated[str, output("Where to write: .csv, .tsv, .jsonl or .parquet.")],
    field_map: FieldMap = None,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Write the rows with a `reserve` column added."""
    from floorwise.predict.files import price_rows

    chosen = as_policy(policy, field_map, options.files.spelling)
    notices = list(chosen.model.caveats())
    if chosen.advice:
        notices += chosen.advice.check_sound(force)

    with showing_progress():
        if options.resources.engine == "spark":
            from floorwise.predict.spark import price_on_spark

            written = price_on_spark(chosen, rows, priced, options)
        else:
            written = price_rows(chosen, rows, Outputs(context, options).file(priced), options)
    notices += written.warnings

    if as_json:
        print_json({"rows": written.count, "output": redacted(priced), "warnings": [*map(asdict, notices)]})
    else:
        say(f"Wrote {written.count:,} rows to {redacted(priced)}.")
    print_warnings(notices)


@reads_logs()
@takes_terms
def catalogue(
    context: typer.Context,
    lots: Annotated[str, typer.Argument(metavar="CATALOGUE", help="The next sale, with a row for each lot.")],
    logs: Logs,
    *,
    options: LogOptions,
    terms: dict[str, Any],
    priced: Annotated[Path | None, output("Where to write the catalogue with its reserves.")] = None,
    report: Annotated[Path | None, typer.Option(metavar="FILE", help="Where to write a page on the sale.")] = None,
    fields: Annotated[str | None, typer.Option(help="The columns A,B,C that reserves may go by.")] = None,
    price_step: Annotated[
        str | None, typer.Option(help="Your bid steps, such as 50 or 0:10,200:20,500:50. Default: the usual ones.")
    ] = None,
    price_ladder: Annotated[str | None, typer.Option(help="Or every price allowed, such as 50,80,100,150.")] = None,
    choose: Choose = "most",
    vary: Annotated[
        str | None, typer.Option(metavar="LOW,HIGH", help="Draw reserves at random between these multiples.")
    ] = None,
    seed: Seed = 0,
    force: Force = False,
    as_json: Json = False,
) -> None:
    """Learn from past sales, and give each lot of the next one a reserve, a chance of selling and an expected price."""
    from floorwise.backtesting.price_files import seller_of
    from floorwise.backtesting.sources import read_for_job
    from floorwise.catalogue.pricing import CatalogueRequest
    from floorwise.catalogue.sheet import price_file
    from floorwise.read.reading import read_with

    outputs = Outputs(context, options)
    sheet = outputs.optional(priced)
    page = outputs.optional(report, REPORT_KIND)
    ladder = number_list(price_ladder, "--price-ladder")
    multiples = number_list(vary, "--vary") or None

    with showing_progress():
        log = read_for_job(read_with, logs, options, terms, codes=as_names(fields))
        request = CatalogueRequest(
            seller=seller_of(terms, log.terms),
            fields=fields,
            price_step=price_step,
            price_ladder=ladder,
            vary=multiples,
            seed=seed,
            force=force,
            choose=choose,
        )
        result = price_file(lots, log, request, sheet)

    write_report(result, page)
    if as_json:
        print_json(result.to_dict())
    else:
        print_catalogue(result, priced)
    print_notes(result.notes)
    print_warnings(result.warnings)


def explain(
    policy: PolicyName,
    pairs: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="A context.")] = None,
    as_json: Json = False,
) -> None:
    """Show why a context gets its floor, or with no context, which features earn the money."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError("usage", f"{pair!r} is not a feature and its value. Write it like site=example.com.")
    explanation = floorwise.explain(policy, dict(pair.split("=", 1) for pair in pairs or ()))
    if as_json:
        print_json(explanation.to_dict())
    else:
        print_explanation(explanation)
    print_warnings(explanation.warnings)


def export(
    policy: PolicyName,
    *,
    target: For,
    floors: Annotated[str, output("Where to write the floors: a file, or a URL such as s3://bucket/floors.json.")],
    dialect: Annotated[str | None, typer.Option(help=FIT_OPTIONS["dialect"].help)] = None,
    join: Annotated[
        str | None, typer.Option(metavar="TABLE", help="For SQL: write a query that prices this table by joins.")
    ] = None,
    field_map: FieldMap = None,
    custom_fields: CustomFields = None,
    currency: Annotated[str | None, typer.Option(help="The floors' currency, if the model does not know it.")] = None,
    price_unit: Annotated[
        str | None, typer.Option(help="The floors' unit, if the model does not know it, such as cpm or micros.")
    ] = None,
    force: Annotated[bool, typer.Option("--force", help="Export even if the verdict was not adopt.")] = False,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write floors in the form that your auction runs."""
    notices = floorwise.export(
        policy,
        floors,
        target=target,
        field_map=field_map,
        custom_fields=custom_fields,
        currency=currency,
        price_unit=price_unit,
        force=force,
        overwrite=overwrite,
        dialect=dialect,
        join=join,
    )
    if as_json:
        print_json({"output": redacted(floors), "target": target, "warnings": [*map(asdict, notices)]})
    else:
        say(f"Wrote {redacted(floors)} for {target}.")
    print_warnings(notices)


def lint(
    floors: Annotated[Path, typer.Argument(metavar="FLOORS.json", help="A Prebid floors file.")],
    *,
    target: Annotated[str, typer.Option("--for", metavar="TARGET", help="prebid-js or prebid-server.")],
    custom_fields: CustomFields = None,
    as_json: Json = False,
) -> None:
    """Find what Prebid would drop or misread in a floors file. Exit 1 if there is any."""
    findings = floorwise.lint(floors, target=target, custom_fields=custom_fields)

    def at_level(level: str) -> list[dict[str, str]]:
        return [{"code": finding.code, "message": finding.message} for finding in findings if finding.level == level]

    errors = at_level("error")
    if as_json:
        print_json({"ok": not errors, "errors": errors, "warnings": at_level("warning")})
    else:
        for finding in findings:
            say(f"{finding.level}: {finding.message} [{finding.code}]", "red" if finding.level == "error" else "yellow")
        say(f"{target} would drop or misread {'some of' if errors else 'nothing in'} {floors}.", "bold")
    if errors:
        raise typer.Exit(1)
