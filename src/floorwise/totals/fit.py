"""``fit`` on a report of totals: fit the cells' curves, choose floors on them, project their gain, and decide."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from floorwise.backtesting.learners import TableOptions
from floorwise.backtesting.steps import advice_of, tables_for
from floorwise.core.arrays import Floats, Ints
from floorwise.core.choices import Choice, ChoiceName
from floorwise.core.columns import fold
from floorwise.core.errors import InputError, suggestion
from floorwise.core.names import as_names
from floorwise.core.progress import step
from floorwise.policy.policy import Policy
from floorwise.policy.protection import PROTECTION_Z
from floorwise.policy.seller import Seller
from floorwise.read.reports.report import Report
from floorwise.totals.choice import CellProblem
from floorwise.totals.findings import check_history, check_money, check_sell_rate, check_tried
from floorwise.totals.history import History, read_floor_history
from floorwise.totals.missed_changes import fit_floors_that_ran
from floorwise.totals.projection import Projection, has_varied
from floorwise.totals.response import FittedCurves
from floorwise.totals.result import HistoryResult
from floorwise.totals.varying import vary_around

_FIRST_PLAN_MAX_LOSS = 0.02  # the share of revenue that a first plan may cost
_ANY_CHANGE = 1e9  # finite, so that it can multiply a floor of 0


class TotalsOptions(NamedTuple):
    """The options of ``fit`` for a report, besides the seller's terms and those of a table."""

    floor_history: Any = None
    varied_at_random: bool = False
    groups: Sequence[Sequence[str]] = ()
    choose: ChoiceName = "most"
    protect: str | None = None


def build_history(report: Report, fields: Sequence[str] | None, options: TotalsOptions) -> History:
    """Return a report's history, with the floors of a dated file if it has none of its own."""
    history = History.of(report, fields, options.groups)
    dated_floors = options.floor_history
    if dated_floors is None:
        return history
    if report.floor is not None:
        raise InputError(
            "bad-option", f"{report.name} has floors of its own. Pass --floor none, or no --floor-history."
        )
    return history.under(read_floor_history(dated_floors, report.terms, list(report.labels.columns)))


def fit_history(
    report: Report,
    seller: Seller,
    baseline: Policy | None,
    table: TableOptions,
    options: TotalsOptions,
    half_life: float | None,
    seed: int,
) -> tuple[Policy, HistoryResult]:
    """Return the best floors within the range that each cell has tried; or if none varied, a first plan."""
    fields = None if table.fields is None else as_names(table.fields)
    history = build_history(report, fields, options)
    current = None if baseline is None else tables_for(baseline, report, "A report").main
    before = history.last_floors if current is None else current.predict(history.cells)
    if report.floor is None and options.floor_history is None and current is not None:
        history = history.under({0: current})
    destination = table.destination(report, baseline)
    destination.check_table(list(history.cells.columns), history.rule_count)

    step("Fitting each cell's curves")
    fit_curves = FittedCurves.of if options.floor_history is None else fit_floors_that_ran
    curves = fit_curves(history, half_life)
    history = curves.reported
    forecast = curves.at(curves.forecast({}).steady, seller.fallback.unsold_value or 0.0)
    menu = destination.menu(table.menu) if destination.extras else table.menu
    choice = CellProblem(curves.history, forecast, seller, menu)

    least, most = _range_of_change(before, table.max_change)
    protected = None if options.protect is None else _codes_to_protect(history, options.protect)

    def best_floors(problem: CellProblem) -> Floats:
        best = _best_within_tried(problem, before, least, most)
        return best if protected is None else _only_where_gaining(problem, best, before, protected)

    choices = []
    if has_varied(history):
        floors_of = {name: best_floors(eased) for name, eased in choice.for_each_choice(best_floors, before).items()}
        choices = [_score(choice, name, own, before, options.choose) for name, own in floors_of.items()]
        floors = floors_of[options.choose]
    elif protected is None:
        plan = vary_around(choice, before, _FIRST_PLAN_MAX_LOSS, np.random.default_rng(seed))
        floors = choice.allowed(plan, least, most)
    else:
        raise InputError("bad-option", "These floors never varied, so none can be shown to gain. Leave out --protect.")

    findings = [
        *check_money(curves),
        *check_history(history, options.varied_at_random),
        *check_sell_rate(choice, floors),
        *check_tried(choice, floors, before),
    ]
    result = replace(HistoryResult.of(report, choice, floors, before, findings), choices=choices)
    if current:
        result = replace(result, baseline="against")

    rules = destination.labelled(history.table(floors, current))
    model = rules.model_copy(update={"currency": report.currency, "price_unit": "cpm"})
    return Policy(method="rules", model=model, seller=seller, advice=advice_of(result)), result


def _best_within_tried(choice: CellProblem, before: Floats, least: Floats, most: Floats) -> Floats:
    """Return the best floors from ``least`` to ``most``, and as far as those allow, within the range that has run."""
    lowest_tried, highest_tried = choice.history.floor_range
    low = np.clip(lowest_tried, least, most)
    high = np.clip(highest_tried, least, most)
    best = choice.best(choice.candidates(low, high), before)
    floors = choice.allowed(best, low, high)
    fewer_changes = choice.worthwhile(floors, before)
    return floors if choice.needs_lowering(fewer_changes) else fewer_changes


def _score(choice: CellProblem, name: ChoiceName, floors: Floats, before: Floats, chosen: ChoiceName) -> Choice:
    own = Projection.of(choice, floors, before)
    return Choice(name, own.lift, own.lift_interval, own.sell_rate, own.monthly_gain, is_chosen=name == chosen)


def _codes_to_protect(history: History, name: str) -> Ints:
    """Return the number of each cell's value in that column."""
    labels = list(history.cells.columns)
    if fold(name) not in map(fold, labels):
        raise InputError(
            "missing-column", f"--protect names {name!r}, which is no label of this report. {suggestion(name, labels)}"
        )
    return history.cells.categories(name).codes.astype(np.int64) + 1  # a missing label has the code -1


def _only_where_gaining(choice: CellProblem, floors: Floats, before: Floats, value: Ints) -> Floats:
    """Return the floors, but with those ``before`` for each value whose cells together are not shown to gain."""
    gain = np.bincount(value, choice.cell_gains(floors, before))
    error = np.bincount(value, choice.cell_errors(floors, before))  # cells share coefficients, so errors may add up
    keeps = (gain <= PROTECTION_Z * error)[value] & ~choice.is_out_of_range(before)
    return np.where(keeps, before, floors)


def _range_of_change(before: Floats, max_change: float | None) -> tuple[Floats, Floats]:
    """Return the lowest and the highest floor that each cell may move to. One with no floor may get any."""
    change = _ANY_CHANGE if max_change is None else max_change
    if not 0 <= change < np.inf:
        raise InputError("bad-option", f"--max-change has {change!r}. It must be a number, at least 0.")
    least = max(1 - change, 0) * before
    most = np.where(before > 0, (1 + change) * before, np.inf)
    return least, most
