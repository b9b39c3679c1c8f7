"""Habits of an export that need no option, and so must change no result."""

import numpy as np
import pandas as pd

from benchmarks.truth_trial.case import REPORT, SALES, Case
from benchmarks.truth_trial.options import SEALED

_OF_LOGS = (
    {},
    {"auction_id": "Request ID", "bidder": "DSP", "bid": "Bid CPM", "time": "Event Time (UTC)", "floor": "Floor CPM"},
    {"auction_id": "Vorgang", "bidder": "Bieter", "bid": "Gebot", "time": "Eingang"},
    {"auction_id": "Subasta ID", "bidder": "Postor", "bid": "Puja", "time": "Momento"},
)
_OF_REPORTS = (
    {},
    {"time": "Date", "impressions": "Impressions", "revenue": "Estimated earnings", "floor": "eCPM floor"},
    {"time": "Fecha", "impressions": "Impresiones", "revenue": "Ingresos estimados", "floor": "eCPM mínimo"},
    {"time": "Tag", "impressions": "Impressionen", "revenue": "Geschätzte Einnahmen"},
)
_SUMS = ["requests", "impressions", "revenue"]


def speak_a_language(case: Case) -> None:
    """Give the columns that no option names the headings of some business or language."""
    choices = _OF_REPORTS if case.kind == REPORT else _OF_LOGS
    headings = dict(choices[case.rng.integers(len(choices))])
    if case.kind not in (*SALES, REPORT):
        headings.pop("floor", None)
    has_plain_runs = case.kind in SEALED and not case.flags.keys() & {"top", "bids", "status", "deal"}
    if not has_plain_runs:  # an id is looked for only where it groups rows
        headings.pop("auction_id", None)
    case.headings = headings | case.headings


def as_saved(report: pd.DataFrame, rng: np.random.Generator) -> pd.DataFrame:
    """Return a report with some of what people and vendors add to one."""
    if rng.random() < 0.4:
        subtotals = report.groupby(["time", "site"], as_index=False)[_SUMS].sum().assign(device="Todos")
        report = pd.concat([report, subtotals.round({"revenue": 4})]).sort_values("time", kind="stable")
    if rng.random() < 0.4:
        report = report.assign(Monat=report.time.dt.month_name(), Clicks=report.impressions // 97)
    if rng.random() < 0.4:
        report = report.assign(eCPM=(1000 * report.revenue / report.impressions).map("US${:.2f}".format))
    if rng.random() < 0.4:
        tomorrow = report[report.time == report.time.max()]
        report = pd.concat([report, tomorrow.assign(time=tomorrow.time + pd.Timedelta(days=1), revenue=np.nan)])
    if rng.random() < 0.4:
        report = pd.concat([report, report.iloc[40:120]])
    return report
