"""What changes: a row for each rule, with a column for each field, the old floor, the new one and the gain."""

from __future__ import annotations

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from floorwise.backtesting.figures.breakdown import RuleUse, ScenarioResult
from floorwise.backtesting.figures.curves import Curve
from floorwise.backtesting.figures.rule_effects import RuleEffect, named_values
from floorwise.backtesting.figures.statement import Segment
from floorwise.backtesting.results import Backtest
from floorwise.core.columns import fold
from floorwise.policy.changes import Change
from floorwise.policy.rules import RuleTable

_LARGEST_SHOWN = 10
_GROUP = "Group"


@dataclass(frozen=True)
class FloorRow:
    """A row of a table of floors. A figure that is not known is None.

    Attributes
    ----------
    values : mapping
        What the row names in each field. In a field that it lacks, it takes any value.
    is_mean : bool
        Whether ``before`` stands for several floors.
    importance : float
        How much money the change moves, in any unit that all rows share.
    status : str
        Whether the rule is ``added`` to today's table, or ``removed`` from it.
    """

    values: Mapping[str, str]
    floor: float
    before: float | None
    is_changed: bool
    is_mean: bool = False
    lift: float | None = None
    monthly_gain: float | None = None
    importance: float = 0.0
    traffic_share: float | None = None
    status: str = ""


def changes_view(fields: Sequence[str], rows: Sequence[FloorRow]) -> dict[str, Any]:
    """Return all the rows, with the changes that move most money first, and the few that are shown unfolded."""
    ordered = sorted(rows, key=lambda row: (not row.is_changed, -row.importance, -(row.traffic_share or 0.0)))
    changed = [row for row in ordered if row.is_changed]
    return {
        "fields": list(fields),
        "rules": ordered,
        "largest_changes": changed[:_LARGEST_SHOWN],
        "change_count": len(changed),
    }


def backtest_changes(result: Backtest) -> dict[str, Any]:
    """Describe a table's rules. For any other model, describe the typical floor of each large segment."""
    if not result.detail.rule_effects:
        column = result.breakdown.segment_column
        return changes_view([column] if column else [], _segment_rows(result)) | {"are_typical": True}

    detail = result.detail
    uses = result.table_use.rules
    has_groups = len({use.group for use in uses}) > 1
    compared = {change.rule: change for change in detail.changes}

    # The uses are in the order of the effects, but leave out a default that no auction met.
    effects = iter(detail.rule_effects)
    rows = []
    for use in uses:
        effect = next(effect for effect in effects if effect.rule == use.rule)
        group = {_GROUP: use.group} if has_groups else {}
        rows.append(_rule_row(result, use, effect, compared.get(use.rule), group))
    rows += _removed_rows(result)

    named = dict.fromkeys(field for row in rows for field in row.values)
    in_order = dict.fromkeys([_GROUP, *result.scope.features, *named])
    return changes_view([field for field in in_order if field in named], rows)


def _removed_rows(result: Backtest) -> list[FloorRow]:
    """Return the rules of today's table that are gone, with their fields spelled as the new table spells them."""
    current = result.detail.current
    if current is None:
        return []
    spelling = {fold(field): field for field in result.scope.features}
    values_of = dict(zip(current.names, named_values(current), strict=True))
    rows = []
    for change in result.detail.changes:
        if change.change == "removed":
            values = {spelling.get(fold(field), field): value for field, value in values_of[change.rule].items()}
            rows.append(_changed_row(change, values))
    return rows


def _rule_row(
    result: Backtest, use: RuleUse, effect: RuleEffect, change: Change | None, group: dict[str, str]
) -> FloorRow:
    is_measured = effect.before is not None
    if is_measured:
        before, is_changed = effect.before, effect.is_moved
    elif change:
        before, is_changed = change.before, change.before != change.after
    else:
        before, is_changed = None, use.traffic_share > 0
    return FloorRow(
        values=group | effect.values,
        floor=effect.floor,
        before=before,
        is_changed=is_changed,
        is_mean=effect.is_mean,
        lift=effect.lift,
        monthly_gain=result.detail.traffic.monthly(effect.gain) if is_measured else None,
        importance=abs(effect.gain),
        traffic_share=use.traffic_share,
        status="added" if change and change.change == "added" else "",
    )


def _segment_rows(result: Backtest) -> list[FloorRow]:
    """Return the median floors of each segment that has a curve, or of all auctions if there are no segments."""
    curves = result.detail.curves
    column = result.breakdown.segment_column
    segments = {segment.name: segment for segment in result.breakdown.segments}
    if column is None:
        whole = result.detail.broken_down
        return [_typical_row({}, curve, whole) for curve in curves[:1]]
    rows = []
    for curve in curves[1:]:
        if segment := segments.get(curve.name):  # a model's sample may lack it
            row = _typical_row({column: segment.name}, curve, segment)
            rows.append(replace(row, importance=abs(segment.total_gain)))
    return rows


def _typical_row(values: Mapping[str, str], curve: Curve, figures: Segment | ScenarioResult) -> FloorRow:
    return FloorRow(
        values=values,
        floor=curve.proposed[0],
        before=curve.today[0],
        is_changed=curve.proposed != curve.today,
        lift=figures.lift,
        monthly_gain=figures.monthly_gain,
    )


def proposed_changes(changes: Sequence[Change], proposal: RuleTable | None) -> dict[str, Any]:
    """Describe the floors that a live test points to. They are the tested table's rules, at other prices."""
    if proposal is None:
        return {}
    table = proposal.with_catch_all()
    values_of = dict(zip(table.names, named_values(table), strict=True))
    return changes_view(table.used, [_changed_row(change, values_of[change.rule]) for change in changes])


def _changed_row(change: Change, values: Mapping[str, str]) -> FloorRow:
    """Return the row of a rule that is known only from a comparison of two tables."""
    return FloorRow(
        values=values,
        floor=change.after,
        before=change.before,
        is_changed=change.before != change.after,
        status=change.change if change.change in ("added", "removed") else "",
    )
