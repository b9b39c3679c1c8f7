"""The command that writes a synthetic log."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Literal

import typer

from floorwise.cli.options import FieldMap, Json, Overwrite, Seed, output
from floorwise.cli.outputs import Outputs
from floorwise.core.errors import InputError
from floorwise.core.shell import shell_word
from floorwise.core.words import price
from floorwise.policy.loading import as_policy
from floorwise.policy.policy import as_rules
from floorwise.policy.rules import RuleTable
from floorwise.present.terminal import print_json, say, showing_progress

if TYPE_CHECKING:
    from floorwise.simulate.writing import Simulation


def simulate(
    context: typer.Context,
    market: Annotated[
        str,
        typer.Argument(
            help="exchange, level, campaigns, linear, heavy, drift, uniform, buyers, paced, listings, lots or tenders."
        ),
    ],
    *,
    log: Annotated[Path, output("Where to write: .csv, .tsv, .jsonl or .parquet.")],
    auctions: Annotated[int, typer.Option("--auctions", "-n", min=1, help="How many auctions.")] = 50_000,
    days: Annotated[int, typer.Option(min=1, max=36_500, help="How many days they span.")] = 28,
    first_day: Annotated[int, typer.Option(min=0, max=36_500, help="Days from 2026-01-01 to the first.")] = 0,
    auction: Annotated[
        str | None, typer.Option(help="second-price, first-price, position or ascending. Default: the market's own.")
    ] = None,
    winner: Annotated[str | None, typer.Option(help="highest, or lowest for tenders.")] = None,
    slots: Annotated[str | None, typer.Option(help="A position auction's click weights. Default: 1,0.55,0.3.")] = None,
    floor: Annotated[float, typer.Option(min=0, help="A floor in force. Bids under it are not logged.")] = 0.0,
    under: Annotated[
        str | None, typer.Option(metavar="POLICY", help="Floors in force. Each auction draws an arm, which is logged.")
    ] = None,
    schedule: Annotated[
        Path | None, typer.Option(metavar="FILE", help="For paced: which arm of --under runs when or where.")
    ] = None,
    field_map: FieldMap = None,
    bidders: Annotated[
        Literal["adjust", "ignore", "partial"], typer.Option(help="How first-price bidders meet the floor.")
    ] = "adjust",
    shock: Annotated[float, typer.Option(min=0, max=3, help="The sd of a price shock that only bidders see.")] = 0.0,
    truth: Annotated[Path | None, typer.Option(help="Where to write each auction's best reserve.")] = None,
    seed: Seed = 0,
    overwrite: Overwrite = False,
    as_json: Json = False,
) -> None:
    """Write a synthetic log from a market whose best reserve is known."""
    from floorwise.read.writers import copy_options
    from floorwise.simulate.paced_log import PACED, PacedRun, write_paced
    from floorwise.simulate.sample import draw
    from floorwise.simulate.venues import venue_for
    from floorwise.simulate.writing import write_simulation

    outputs = Outputs(context)
    log_file = outputs.file(log)
    truth_file = outputs.optional(truth)
    for path in filter(None, [log, truth]):
        copy_options(path)  # refuses an unknown format before any work

    with showing_progress():
        venue = venue_for(market, {"auction": auction, "winner": winner, "slots": slots})
        tables = None if under is None else as_rules(as_policy(under, field_map), "--under").tables
        if market == PACED:
            if truth or shock:
                raise InputError("usage", "The market paced has no --truth and no --shock. Leave them out.")
            if not tables:
                tables = [RuleTable.constant(floor)] if floor else None
            run = PacedRun(auctions, days, first_day, seed, tables, schedule)
            written = write_paced(run, venue.slots_for_campaigns(), venue.flags, log_file)
        elif schedule:
            raise InputError("usage", "Only the market paced follows a --schedule. Leave it out.")
        else:
            sample = draw(market, auctions, seed, days, first_day, shock)
            written = write_simulation(venue.logged(sample, floor, tables, bidders), venue, log_file, truth_file)

    if as_json:
        print_json({"market": market, "output": str(log)} | asdict(written))
    else:
        _print_simulation(written, log)


def _print_simulation(written: Simulation, path: Path) -> None:
    """Print what a simulation wrote."""
    if written.settled_lift is not None:
        say(f"Once the campaigns have settled, the floors that ran earn {written.settled_lift:+.1%} over no floor.")
    say(f"Wrote {written.auctions:,} simulated auctions in {written.rows:,} rows to {path}.")
    say(
        f"No floor earns {price(written.no_reserve_revenue)} per auction, and the best floors "
        f"{price(written.best_revenue)} ({written.attainable_lift:+.1%})."
    )
    say(f"To learn from it: floorwise fit {shell_word(str(path))} {written.fit_options}")
