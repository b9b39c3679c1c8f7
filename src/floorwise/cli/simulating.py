"""The command that writes a synthetic log."""

from __future__ import annotations

from dataclasses import asdict
from pathlib import Path
from typing import Annotated, Literal

import typer

from floorwise.auction.mechanisms import MECHANISMS
from floorwise.cli import show
from floorwise.cli.options import FieldMap, Json, Seed, check_outputs, output
from floorwise.cli.terminal import print_json, showing_progress
from floorwise.deploy.loading import as_policy
from floorwise.policies.policy import as_rules


def simulate(
    context: typer.Context,
    market: Annotated[str, typer.Argument(help="exchange, level, campaigns, linear, heavy, drift or uniform.")],
    *,
    log: Annotated[Path, output("Where to write: .csv, .tsv, .jsonl or .parquet.")],
    auctions: Annotated[int, typer.Option("--auctions", "-n", min=1, help="How many auctions.")] = 50_000,
    days: Annotated[int, typer.Option(min=1, max=36_500, help="How many days they span.")] = 28,
    first_day: Annotated[int, typer.Option(min=0, max=36_500, help="Days from 2026-01-01 to the first.")] = 0,
    auction: Annotated[
        Literal["second-price", "first-price"], typer.Option(help="How the winner pays.")
    ] = "second-price",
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
    from floorwise.logs.writers import copy_options
    from floorwise.simulate.bidding import as_logged, served
    from floorwise.simulate.sample import draw

    check_outputs(context, log, truth)
    for path in filter(None, [log, truth]):
        copy_options(path)
    with showing_progress():
        sample = draw(market, auctions, seed, days, first_day, shock)
        behaviour = bidders if MECHANISMS[auction]().once_adjusted else None
        if under is None:
            logged = as_logged(sample, floor, behaviour)
        else:
            logged = served(sample, as_rules(as_policy(under, field_map), "--under").tables, behaviour)
        written = write_simulation(logged, log, truth)
    if as_json:
        print_json({"market": market, "output": str(log)} | asdict(written))
    else:
        show.simulation(written, log)
