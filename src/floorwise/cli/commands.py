"""The commands."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Any, Literal

import typer

import floorwise
from floorwise.cli import live, show
from floorwise.cli.options import (
    Against,
    CustomFields,
    FieldMap,
    For,
    Json,
    Logs,
    PolicyName,
    Report,
    Seed,
    check_outputs,
    code_columns,
    output,
    reads_logs,
    takes_limits,
    takes_table,
)
from floorwise.cli.terminal import print_json, print_warnings, say, showing_progress
from floorwise.core.errors import InputError, Notice
from floorwise.logs.options import LogOptions
from floorwise.policies.policy import as_policy, as_rules
from floorwise.policies.provenance import AuctionType
from floorwise.policies.rules import RulesModel
from floorwise.policies.targets import as_field_map, as_names

app = typer.Typer(
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode="markdown",
    context_settings={"help_option_names": ["-h", "--help"]},
)


def _print_version(wanted: bool) -> None:
    if wanted:
        say(f"floorwise {floorwise.__version__}")
        raise typer.Exit


@app.callback()
def _root(
    version: Annotated[bool, typer.Option("--version", callback=_print_version, help="Print the version.")] = False,
) -> None:
    """Learn reserve prices from auction logs, and say how sure the gain is. Start with `floorwise demo`."""


@app.command()
def demo(context: typer.Context, report: Report = None, as_json: Json = False) -> None:
    """Run the main job on bundled data: real timber sales, then a simulated exchange."""
    from floorwise.jobs.demo import run_demo, write_demo_report

    check_outputs(context, report)
    with showing_progress():
        runs = list(run_demo())
        report = write_demo_report(runs[-1], report)
    if as_json:
        documents = {
            run.name: {"title": run.title, "about": run.about, "simulated": run.simulated}
            | {"audit": run.audit.to_dict(), "fit": run.result.to_dict()}
            for run in runs
        }
        print_json(documents | {"report": str(report)})
    else:
        show.demo(runs, report)


@app.command()
@reads_logs()
def audit(context: typer.Context, logs: Logs, *, options: LogOptions, as_json: Json = False) -> None:
    """Show what a log holds, what was left out, and why."""
    from floorwise.logs.reading import read_with

    check_outputs(context)
    with showing_progress():
        found = read_with(logs, options).audit
    print_json(found.to_dict()) if as_json else show.audit(found)
    print_warnings(found.warnings)


@app.command()
@reads_logs()
@takes_limits
@takes_table
def fit(
    context: typer.Context,
    logs: Logs,
    *,
    options: LogOptions,
    limits: dict[str, Any],
    table: dict[str, Any],
    model: Annotated[Path | None, output("Where to save the model.")] = None,
    method: Annotated[str, typer.Option(help="auto, constant, linear, kernel, forest or rules.")] = "auto",
    target: Annotated[
        str | None,
        typer.Option("--for", metavar="TARGET", help="Learn rules for prebid-js, prebid-server, csv or sql."),
    ] = None,
    against: Against = None,
    field_map: FieldMap = None,
    custom_fields: CustomFields = None,
    holdout: Annotated[float, typer.Option(help="The share of auctions kept for the verdict.")] = 0.25,
    half_life: Annotated[str | None, typer.Option(help="The age, such as 7d, at which an auction counts half.")] = None,
    refit: Annotated[bool, typer.Option("--refit", help="After scoring, fit again on every auction.")] = False,
    report: Report = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Learn floors, test them on held-out auctions, and advise."""
    from floorwise.logs.reading import read_with

    check_outputs(context, model, report)
    baseline = None if against is None else as_policy(against, field_map)
    with showing_progress():
        log = read_with(logs, options, [*code_columns(baseline), *as_names(table["fields"]), *as_field_map(field_map)])
        result = floorwise.fit(
            log,
            method,
            against=baseline,
            holdout=holdout,
            refit=refit,
            seed=seed,
            half_life=half_life,
            target=target,
            field_map=field_map,
            custom_fields=custom_fields,
            **table,
            **limits,
        )
    if model:
        result.policy.save(model)
    show.report(result, report)
    print_json(result.to_dict()) if as_json else show.fit(result, log.audit, model)
    print_warnings(result.backtest.warnings)


@app.command()
@reads_logs()
@takes_limits
def backtest(
    context: typer.Context,
    policy: PolicyName,
    logs: Logs,
    *,
    options: LogOptions,
    limits: dict[str, Any],
    against: Against = None,
    field_map: FieldMap = None,
    max_bid: Annotated[float | None, typer.Option(help="A limit that no bid can pass. Adds a revenue bound.")] = None,
    report: Report = None,
    as_json: Json = False,
) -> None:
    """Score a policy on a log, against what runs today."""
    from floorwise.logs.reading import read_with

    check_outputs(context, report)
    chosen, baseline = as_policy(policy, field_map), None if against is None else as_policy(against, field_map)
    with showing_progress():
        log = read_with(logs, options, code_columns(chosen, baseline))
        result = floorwise.backtest(chosen, log, against=baseline, max_bid=max_bid, **limits)
    show.report(result, report)
    print_json(result.to_dict()) if as_json else show.backtest(result, "best constant, with hindsight")
    print_warnings(result.warnings)


@app.command()
@reads_logs(only=("decimal", "date_order", "sheet", "memory_limit", "engine"))
def predict(
    context: typer.Context,
    policy: PolicyName,
    rows: Annotated[list[str], typer.Argument(metavar="ROWS...", help="Files of rows to price.")],
    *,
    options: LogOptions,
    priced: Annotated[str, output("Where to write: .csv, .tsv, .jsonl or .parquet.")],
    field_map: FieldMap = None,
    as_json: Json = False,
) -> None:
    """Write the rows with a `reserve` column added."""
    from floorwise.logs.pricing import price_rows

    check_outputs(context, None if options.engine == "spark" else Path(priced))
    chosen = as_policy(policy, field_map)
    with showing_progress():
        if options.engine == "spark":
            from floorwise.logs.cluster.pricing import price_on_spark

            count = price_on_spark(chosen, rows, priced, options)
        else:
            count = price_rows(chosen, rows, priced, options)
    notices = chosen.model.caveats() if isinstance(chosen.model, RulesModel) else []
    if chosen.advice and not chosen.advice.advised:
        verdict = f"{chosen.advice.verdict} ({chosen.advice.reason})"
        notices.append(Notice("not-advised", f"This model is not advised: its verdict was {verdict}."))
    if as_json:
        print_json({"rows": count, "output": str(priced), "warnings": [*map(asdict, notices)]})
    else:
        say(f"Wrote {count:,} rows to {priced}.")
    print_warnings(notices)


@app.command()
def explain(
    policy: PolicyName,
    pairs: Annotated[list[str] | None, typer.Argument(metavar="[NAME=VALUE]...", help="A context.")] = None,
    as_json: Json = False,
) -> None:
    """Show why a context gets its floor, or with no context, which features earn the money."""
    for pair in pairs or ():
        if "=" not in pair:
            raise InputError("usage", f"{pair!r} is not a feature and its value. Write it like site=example.com.")
    found = floorwise.explain(policy, dict(pair.split("=", 1) for pair in pairs or ()))
    print_json(found.to_dict()) if as_json else show.explanation(found)
    print_warnings(found.warnings)


@app.command()
def export(
    policy: PolicyName,
    *,
    target: For,
    floors: Annotated[Path, output("Where to write the floors.")],
    field_map: FieldMap = None,
    custom_fields: CustomFields = None,
    currency: Annotated[str | None, typer.Option(help="The floors' currency, if the model does not know it.")] = None,
    force: Annotated[bool, typer.Option("--force", help="Export even if the verdict was not adopt.")] = False,
    as_json: Json = False,
) -> None:
    """Write a table of rules in the form that an ad stack runs."""
    notices = floorwise.export(
        policy, floors, target=target, field_map=field_map, custom_fields=custom_fields, currency=currency, force=force
    )
    if as_json:
        print_json({"output": str(floors), "target": target, "warnings": [*map(asdict, notices)]})
    else:
        say(f"Wrote {floors} for {target}.")
    print_warnings(notices)


@app.command()
def lint(
    floors: Annotated[Path, typer.Argument(metavar="FLOORS.json", help="A Prebid floors file.")],
    *,
    target: Annotated[str, typer.Option("--for", metavar="TARGET", help="prebid-js or prebid-server.")],
    custom_fields: CustomFields = None,
    as_json: Json = False,
) -> None:
    """Find what Prebid would drop or misread in a floors file. Exit 1 if there is any."""
    findings = floorwise.lint(floors, target=target, custom_fields=custom_fields)
    errors, warnings = (
        [{"code": each.code, "message": each.message} for each in findings if each.level == level]
        for level in ("error", "warning")
    )
    if as_json:
        print_json({"ok": not errors, "errors": errors, "warnings": warnings})
    else:
        for each in findings:
            say(f"{each.level}: {each.message} [{each.code}]", "red" if each.level == "error" else "yellow")
        say(f"{target} would drop or misread {'some of' if errors else 'nothing in'} {floors}.", "bold")
    if errors:
        raise typer.Exit(1)


app.add_typer(live.experiment, name="experiment")
app.command()(live.run)


@app.command()
def simulate(
    context: typer.Context,
    market: Annotated[str, typer.Argument(help="exchange, level, campaigns, linear, heavy, drift or uniform.")],
    *,
    log: Annotated[Path, output("Where to write: .csv, .tsv, .jsonl or .parquet.")],
    auctions: Annotated[int, typer.Option("--auctions", "-n", min=1, help="How many auctions.")] = 50_000,
    days: Annotated[int, typer.Option(min=1, max=36_500, help="How many days they span.")] = 28,
    first_day: Annotated[int, typer.Option(min=0, max=36_500, help="Days from 2026-01-01 to the first.")] = 0,
    auction: Annotated[AuctionType, typer.Option(help="How the winner pays.")] = "second-price",
    floor: Annotated[float, typer.Option(min=0, help="A floor in force. Bids under it are not logged.")] = 0.0,
    under: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Floors in force. Each auction draws an arm, which is logged.")
    ] = None,
    field_map: FieldMap = None,
    bidders: Annotated[
        Literal["adjust", "ignore", "partial"], typer.Option(help="How first-price bidders meet the floor.")
    ] = "adjust",
    shock: Annotated[float, typer.Option(min=0, max=3, help="The sd of a price shock that only bidders see.")] = 0.0,
    truth: Annotated[Path | None, typer.Option(help="Where to write each auction's best reserve.")] = None,
    seed: Seed = 0,
    as_json: Json = False,
) -> None:
    """Write a synthetic log from a market whose best reserve is known."""
    from floorwise.jobs.simulate import write_simulation
    from floorwise.logs.rows import copy_options
    from floorwise.simulate.bidding import as_logged, served
    from floorwise.simulate.sample import draw

    check_outputs(context, log, truth)
    for path in filter(None, [log, truth]):
        copy_options(path)
    with showing_progress():
        sample = draw(market, auctions, seed, days, first_day, shock)
        behaviour = bidders if auction == "first-price" else None
        if under is None:
            logged = as_logged(sample, floor, behaviour)
        else:
            logged = served(sample, as_rules(as_policy(under, field_map), "--under").tables, behaviour)
        written = write_simulation(logged, log, truth)
    if as_json:
        print_json({"market": market, "output": str(log)} | asdict(written))
    else:
        show.simulation(written, log)
