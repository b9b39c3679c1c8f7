"""What the page says of floors from a daily report."""

from __future__ import annotations

from collections import defaultdict

from floorwise.core.dates import DAYS_IN_A_MONTH
from floorwise.core.words import Words, amount, counted, period_text, unit
from floorwise.present.report.changes import FloorRow, changes_view
from floorwise.present.report.choices import choice_points, choices_table
from floorwise.present.report.views import View
from floorwise.present.report.winners import Party, winners_bars, winners_sentence
from floorwise.present.report.wording import gain_text, readers_words
from floorwise.present.totals import AS_IT_WAS, field_headings, may_be_seasonal
from floorwise.read.audit import audit_facts
from floorwise.totals.history import PER_MILLE
from floorwise.totals.projection import CellResult
from floorwise.totals.result import HistoryResult

_ADVICE = {"adopt": "Adopt these floors", "keep": "Keep the floors that you have", "experiment": "Try these floors"}


def history_view(result: HistoryResult) -> View:
    """Describe a fit on totals. If its floors never varied, it is a first plan, which has no gains to show."""
    projection = result.projection
    fields = field_headings(result)
    has_gains = projection.lift is not None
    rows = [_row(cell, fields, has_gains) for cell in projection.cells]
    parties = _parties(projection.cells) if has_gains and fields else []
    points = choice_points(result.choices)
    period = period_text(result.first_time, result.last_time)
    return changes_view(fields, rows) | {
        "words": readers_words(Words(auction="request"), "cpm").terms,
        "verdict": result.verdict,
        "advice": _ADVICE[result.verdict],
        "why": result.why,
        "today": {"figure": f"{amount(projection.monthly_baseline, result.currency)} a month"},
        "lifts": [_gain_card(result)] if has_gains else [],
        "choices": choices_table(result.choices, projection.baseline_sell_rate),
        "currency": result.currency,
        "floor_unit": unit(result.currency, "cpm"),
        "no_floor": AS_IT_WAS if result.is_optimized else "none",
        "segment_column": fields[0] if fields else None,
        "winners": winners_sentence(parties) if len(parties) > 1 else None,
        "rests_on": [
            f"Daily totals for {counted(len(rows), 'floor')}{period}.",
            "An estimate of how revenue and fill follow each floor. No auction was replayed.",
            "Sums of money suppose as many requests as in the last week.",
        ],
        "curves_note": "Each line is the estimate for one row of the table, over the floors that it has had.",
        "audit": audit_facts(result.audit),
        "warnings": result.warnings,
        "notes": result.notes,
        "charts": {
            "labels": [
                f"Floor, in {unit(result.currency, 'cpm')}",
                "Revenue per thousand requests",
                "Fill",
                "The estimate",
                "",
            ],
            "curves": result.curves if has_gains else [],
            "trade": {"today": projection.baseline_sell_rate, "points": points} if points else None,
            "trade_labels": ["Fill", "Gain in revenue"],
            "segments": winners_bars(parties),
            "currency": result.currency,
        },
    }


def _gain_card(result: HistoryResult) -> View:
    projection = result.projection
    title = "Gain"
    if may_be_seasonal(result):
        title = "Gain, if it is due to the floors and not to the season"
    card: View = {
        "title": title,
        "lift": projection.lift,
        "interval": projection.lift_interval,
        "money": f"{gain_text(projection.monthly_gain or 0.0, result.currency)} a month",
    }
    if projection.sell_rate is not None:
        card["sell_rates"] = (projection.baseline_sell_rate, projection.sell_rate)
    return card


def _monthly_baseline(cell: CellResult) -> float:
    return cell.baseline_revenue * cell.requests * DAYS_IN_A_MONTH / PER_MILLE


def _row(cell: CellResult, fields: list[str], has_gains: bool) -> FloorRow:
    baseline = _monthly_baseline(cell)
    return FloorRow(
        values=dict(zip(fields, cell.labels, strict=True)),
        floor=cell.floor,
        before=cell.before,
        is_changed=cell.floor != cell.before,
        lift=cell.monthly_gain / baseline if has_gains and baseline > 0 else None,
        monthly_gain=cell.monthly_gain if has_gains else None,
        importance=abs(cell.monthly_gain) if has_gains else baseline,
    )


def _parties(cells: list[CellResult]) -> list[Party]:
    """Add the cells up by their first field."""
    gains = defaultdict[str, float](float)
    baselines = defaultdict[str, float](float)
    for cell in cells:
        gains[cell.labels[0]] += cell.monthly_gain
        baselines[cell.labels[0]] += _monthly_baseline(cell)
    return [
        Party(name, gain / baselines[name], None, gain, gain) for name, gain in gains.items() if baselines[name] > 0
    ]
