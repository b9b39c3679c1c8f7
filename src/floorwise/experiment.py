"""Live tests: ``plan`` writes floors with arms and a control, and ``read`` says which arm won."""

from __future__ import annotations

import math
import os
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import replace
from pathlib import Path
from typing import Any

from floorwise.backtesting.price_files import seller_of
from floorwise.backtesting.sources import as_log_options, read_for_job, refuse_reading_again, split_options
from floorwise.backtesting.steps import problem_of, tables_for
from floorwise.core.errors import InputError
from floorwise.core.file_kinds import FLOORS_KIND
from floorwise.core.names import FieldMap, as_field_map, as_names
from floorwise.core.outputs import OutputSet, PathLike
from floorwise.experiments.arms import ArmOptions
from floorwise.experiments.jobs import (
    PlanRequest,
    Reading,
    best_challenger,
    read_test,
    target_for,
    write_next_plan,
    write_plan,
)
from floorwise.experiments.plan import USUAL_LIFT, Design, Plan, check_design
from floorwise.experiments.totals import mean_requests
from floorwise.experiments.units import VISITOR_COLUMNS
from floorwise.policy.destination import Destination
from floorwise.policy.loading import PolicyLike, as_policy
from floorwise.read.log import AuctionLog, Input
from floorwise.read.reading import read_outcomes, read_with
from floorwise.read.reports.report import Report
from floorwise.read.sources.paths import local_files

__all__ = ["Plan", "Reading", "plan", "read"]

#: What draws an arm in each design. A cluster's column is named by ``unit``.
_UNIT_OF_DESIGN = {"auction": "page", "budget-split": "page", "switchback": "period"}


def plan(
    policy: PolicyLike,
    source: Any,
    path: PathLike,
    *,
    csv: PathLike | None = None,
    target: str | None = None,
    against: PolicyLike | None = None,
    design: str = "auction",
    unit: str | None = None,
    schedule: PathLike | None = None,
    seed: int = 0,
    max_loss: float = 0.02,
    lift: float = USUAL_LIFT,
    multiples: Sequence[float] | None = None,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
    force: bool = False,
    overwrite: bool = False,
    **options: Any,
) -> Plan:
    """Write a floors file with arms and a control, and say how long the test will take and what it may cost.

    Parameters
    ----------
    policy : Policy, path of a model or floors file, or one floor for all
        The floors to test. They must be a table of rules, or one for all.
    source : AuctionLog, or anything that ``read_log`` takes
        Recent auctions, by which the test is sized.
    path, csv : path
        Where to write the floors file with its arms, and where to write them as CSV too.
    target : {"prebid-js", "prebid-server", "gam", "csv"}, optional
        The default is ``csv`` if ``path`` ends in that, and otherwise ``prebid-js``.
    against : as ``policy``, optional
        What runs today, which most traffic keeps. It is needed if the log ran under floors.
    design : {"auction", "switchback", "cluster", "budget-split"}
        What draws the arms.
    unit : str, optional
        The column whose values are the clusters.
    schedule : path, optional
        Unless auctions draw the arms: where to write which arm runs when or where. The default is beside ``path``.
    seed : int
        Seeds that schedule.
    max_loss, lift : float
        The share of all revenue that the test may lose if nobody reacts, and the lift that it should be able to see.
    multiples : list of float, optional
        Multiples of the floors to test too. The default is 0.75 and 1.25, and none for lots or tenders.
    field_map, custom_fields, overwrite
        As in ``export``.
    force : bool
        Whether to go on if the log has a fault.
    **options
        Those of ``read_log``, and the seller's terms as in ``fit``.

    Returns
    -------
    Plan
        The ``arms`` with their shares, the ``days_needed`` and the ``worst_loss``.

    Examples
    --------
    >>> import floorwise as fw
    >>> plan = fw.experiment.plan(0.5, fw.datasets.make_bids(), "plan.csv", auction="second-price", multiples=[])
    >>> candidate, control = plan.arms
    >>> control.name, candidate.share + control.share
    ('(control)', 1.0)
    """
    reading, terms = split_options(options, plan)
    how = as_log_options(reading | {"overwrite": overwrite or None})
    wanted = Design(max_loss, lift, multiples, kind=design, unit=unit, seed=seed)
    path = Path(path)
    if design != "auction":
        schedule = schedule or path.with_name(f"{path.stem}-schedule.csv")
    elif schedule:
        raise InputError("usage", "A test that is split by auction has no schedule. Pass --design, or leave it out.")

    outputs = OutputSet(how.files.overwrite, _inputs(source, [policy, against, *options.values()]))
    files = [(outputs.file(path, FLOORS_KIND), target_for(path, target))]
    if csv:
        files.append((outputs.file(csv, FLOORS_KIND), target_for(Path(csv), "csv")))
    schedule_file = outputs.optional(schedule)
    naming = Destination(as_field_map(field_map), as_names(custom_fields))

    spelling = source.terms.spelling if isinstance(source, Input) else how.files.spelling
    chosen = as_policy(policy, field_map, spelling)
    baseline = None if against is None else as_policy(against, field_map, spelling)
    log: AuctionLog = source
    if isinstance(source, Input):
        refuse_reading_again(reading)
    else:
        log = read_for_job(read_with, source, how, terms, policy=chosen, against=baseline, codes=filter(None, [unit]))

    request = PlanRequest(wanted, seller_of(terms, log.terms), naming, files, force, schedule_file)
    return replace(write_plan(chosen, log, baseline, request), schedule_path=Path(schedule) if schedule else None)


def read(
    source: Any,
    *,
    plan: PolicyLike | None = None,
    control: str | None = None,
    current: str | None = None,
    unit: str | None = None,
    design: str | None = None,
    shares: Mapping[str, float] | None = None,
    by: str | None = None,
    next_plan: PathLike | None = None,
    target: str | None = None,
    max_loss: float = 0.02,
    multiples: Sequence[float] | None = None,
    field_map: FieldMap = None,
    custom_fields: Iterable[str] | str | None = None,
    **options: Any,
) -> Reading:
    """Compare a live test's arms, and give a verdict. A test may be read every day.

    Parameters
    ----------
    source : anything that ``read_log`` takes
        The test's bids, the revenue of each of its auctions, or a report of each arm's totals.
    plan : path, optional
        The floors file that ran.
    control, current : str, optional
        The arm that was chosen at random to have no floor; and that of the floors in force, which others must beat.
    unit : str, optional
        What drew an arm at random: ``auction``, ``page``, ``period`` or a column. By default it is found.
    design : str, optional
        The plan's design. Only ``budget-split`` cannot be found.
    shares : dict, optional
        The arms' planned shares, such as ``{"control": 0.1, "test": 0.9}``.
    by : str, optional
        The column each of whose values gets an entry in ``segments``.
    next_plan : path, optional
        With ``plan``: where to write the next test.
    target, max_loss, multiples, field_map, custom_fields
        For that next test, as in the function ``plan``.
    **options
        Those of ``read_log``, and the seller's terms as in ``fit``.

    Returns
    -------
    Reading
        The ``verdict``, the ``best`` arm with its ``lift``, and with ``plan`` that arm's floors as ``policy``.

    Examples
    --------
    >>> import floorwise as fw
    >>> plan = fw.experiment.plan(0.5, fw.datasets.make_bids(), "plan.csv", auction="second-price", multiples=[])
    >>> live = fw.datasets.make_bids(under="plan.csv", random_state=1)
    >>> reading = fw.experiment.read(live, plan="plan.csv", auction="second-price")
    >>> reading.baseline, reading.policy.predict({}).tolist()
    ('(control)', [0.5])
    """
    if isinstance(source, Input):
        raise InputError(
            "bad-option",
            "A live test is judged with columns that read_log leaves out, such as visitors' ids. Pass the file or "
            "dataframe itself, with the options for reading it.",
        )
    if next_plan and plan is None:
        raise InputError("usage", "The next test needs the arms' floors. Name the file that ran with --plan.")
    if shares and not all(0 < share < math.inf for share in shares.values()):
        raise InputError("bad-option", "Each arm's share in --shares must be a number above 0.")
    given, terms = split_options(options, read)
    how = as_log_options(given)
    outputs = OutputSet(how.files.overwrite, _inputs(source, [plan, *options.values()]))
    files = [(outputs.file(next_plan, FLOORS_KIND), target_for(Path(next_plan), target))] if next_plan else []
    wanted = Design(max_loss, multiples=multiples)
    if design:
        check_design(design)
        unit = unit or _UNIT_OF_DESIGN.get(design)

    planned = None if plan is None else as_policy(plan, field_map, how.files.spelling)
    codes = [*VISITOR_COLUMNS, *filter(None, [by, unit])]
    reader = read_with if next_plan else read_outcomes  # sizing the next test takes bids
    outcomes = read_for_job(reader, source, how, terms, against=planned, codes=codes)
    log = mean_requests(outcomes, how.mechanism) if isinstance(outcomes, Report) else outcomes

    seller = seller_of(terms, log.terms)
    rules = None if planned is None else tables_for(planned, log, "--plan")
    planned_shares = dict(shares) if shares else None
    arms = ArmOptions(rules.tables if rules else None, control, current, unit, planned_shares, design == "budget-split")
    reading = read_test(problem_of(log, seller), arms, by)
    if rules is None:
        return reading

    next_test = None
    if next_plan:
        naming = Destination(as_field_map(field_map), as_names(custom_fields))
        next_test = write_next_plan(reading, rules, log, PlanRequest(wanted, seller, naming, files))
    return replace(reading, policy=best_challenger(reading, rules), next_plan=next_test)


def _inputs(source: Any, arguments: Iterable[Any]) -> list[PathLike]:
    """Return the files that no output may replace: the log's, and any that the call's other ``arguments`` name."""
    if isinstance(source, Input):
        source = source.audit.files
    sources = source if isinstance(source, list | tuple) else [source]
    return [*local_files(_paths_among(sources)), *_paths_among(arguments)]


def _paths_among(values: Iterable[Any]) -> list[str]:
    return [os.fspath(value) for value in values if isinstance(value, str | os.PathLike)]
