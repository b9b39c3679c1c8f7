"""A report gives the same cells and sums however it was saved, or the reader names the cause."""

import json
import os

import numpy as np
import pandas as pd
import pytest

import floorwise as fw

SUMS = ["Ad requests", "Impressions", "Estimated earnings (USD)"]
REQUESTS, IMPRESSIONS, EARNINGS = SUMS


def report_of(seed=0):
    rng = np.random.default_rng(seed)
    days = pd.date_range("2026-01-01", periods=14).strftime("%Y-%m-%d")
    cells = pd.MultiIndex.from_product([days, ["top", "side", "end"], ["DE", "US"]], names=["Date", "Unit", "Country"])
    requests = rng.integers(14_000, 16_000, len(cells))
    shown = (requests * rng.uniform(0.5, 0.9, len(cells))).astype(int)
    sums = dict(zip(SUMS, (requests, shown, (shown * rng.uniform(1, 2, len(cells)) / 1000).round(2)), strict=True))
    return cells.to_frame(index=False).assign(floor=rng.uniform(0.3, 0.9, len(cells)).round(2), **sums)


CLEAN = report_of()
IS_LAST = CLEAN.Date == CLEAN.Date.max()


def read(write, rows, **options):
    return fw.read_log(write("report.csv", rows.to_csv(index=False)), **options)


def with_subtotals(rows, *groups):
    totals = [rows.groupby(by, as_index=False)[SUMS].sum().round(2) for by in groups]
    return pd.concat([rows, *totals]).fillna({"Unit": "Summe", "Country": "Alle"}).sort_values("Date", kind="stable")


HABITS = {
    "numbered": lambda rows: rows.assign(Unit=rows.Unit.map({"top": 100, "side": 101, "end": 102})).rename(
        columns={"Unit": "Slot"}
    ),
    "numbered by a dataframe": lambda rows: HABITS["numbered"](rows).astype({"Slot": float}),
    "subtotals": lambda rows: with_subtotals(rows, ["Date", "Unit"]),
    "all totals": lambda rows: with_subtotals(rows, ["Date", "Unit"], ["Date"]),
    "pasted twice": lambda rows: pd.concat([rows, rows.tail(20)]),
    "calendar": lambda rows: rows.assign(Mes="Enero", Tag=pd.to_datetime(rows.Date).dt.day_name(), Period="Jan"),
    "results": lambda rows: rows.assign(
        eCPM=(1000 * rows[EARNINGS] / rows.Impressions).map("US${:.2f}".format), Clicks=rows.Impressions // 900
    ),
    "matched": lambda rows: rows.assign(**{"Matched requests": rows.Impressions + 5, "Requests RPM (USD)": 1.5}),
    "spanish": lambda rows: rows.rename(
        columns={"Date": "Día", REQUESTS: "Solicitudes", IMPRESSIONS: "Impresiones", EARNINGS: "Ingresos (USD)"}
    ),
    "rates": lambda rows: rows.assign(**{"CTR de impresiones": 0.01, "Quota impressioni": "93%"}),
    "hours": lambda rows: pd.concat([rows.assign(Hour=hour, **rows[SUMS] / 2) for hour in (0, 12)]),
}


@pytest.mark.parametrize("habit", HABITS)
def test_a_habit_changes_nothing(write, habit):
    report = read(write, HABITS[habit](CLEAN))
    assert list(report.audit.totals.values()) == pytest.approx(CLEAN[SUMS].sum().tolist())
    assert (len(report.audit.features), report.currency) == (2, "USD")
    assert len(report.audit.columns) == len(HABITS[habit](CLEAN).columns)
    assert fw.fit(report).backtest.lift == pytest.approx(fw.fit(read(write, CLEAN)).backtest.lift, abs=1e-6)


def test_the_audit_says_why_a_column_is_no_label(write):
    why = read(write, HABITS["results"](CLEAN).assign(Month="January")).audit.not_features
    assert why == {
        "eCPM": f"is a result: {EARNINGS} over Impressions",
        "Clicks": "holds figures, which are results",
        "Month": "follows from the date",
    }


@pytest.mark.parametrize("column", [EARNINGS, "floor"])
def test_a_day_that_is_not_in_yet_is_left_out_and_named(write, column):
    audit = read(write, CLEAN.assign(**{column: CLEAN[column].mask(IS_LAST & (CLEAN.Unit == "top"))})).audit
    assert audit.totals["requests"] == CLEAN[REQUESTS][~IS_LAST].sum()
    assert "2026-01-14" in audit.warning("day-left-out").message


def test_an_empty_revenue_is_zero_only_where_nothing_was_shown(write):
    rows = CLEAN.assign(**{EARNINGS: CLEAN[EARNINGS].mask(IS_LAST), IMPRESSIONS: CLEAN.Impressions * ~IS_LAST})
    assert read(write, rows).audit.dropped == {}


def test_revenue_and_impressions_are_of_the_same_demand_as_the_requests(write):
    exchange = dict(zip(SUMS, ["Ad Exchange requests", "Ad Exchange impressions", "Ad Exchange revenue"], strict=True))
    rows = CLEAN.rename(columns=exchange).assign(**{"Total impressions": 10**6, "Total revenue": 99.0})
    assert list(read(write, rows).audit.totals.values()) == pytest.approx(CLEAN[SUMS].sum().tolist())
    with pytest.raises(fw.InputError, match='revenue="Total revenue", if your floors act on all of it'):
        read(write, rows.drop(columns="Ad Exchange revenue"))


@pytest.mark.parametrize(
    ("rows", "words"),
    [
        (CLEAN.assign(**{"Net revenue": 1.0}), "several columns that could be meant by revenue="),
        (pd.concat([CLEAN.assign(Quelle=name, **{EARNINGS: len(name)}) for name in ("A", "BB")]), "split by 'Quelle'"),
        (HABITS["numbered"](CLEAN[IS_LAST]), 'categorical="Slot"'),
    ],
)
def test_a_report_that_could_be_misread_is_a_question(write, rows, words):
    with pytest.raises(fw.InputError, match=words):
        read(write, rows)


def test_different_floors_are_never_averaged(write):
    with pytest.raises(fw.InputError, match="cannot be averaged"):
        fw.fit(read(write, CLEAN), fields="Country")
    by_country = CLEAN.assign(floor=CLEAN.groupby(["Date", "Country"]).floor.transform("first"))
    assert len(fw.fit(read(write, by_country), fields="Country").backtest.cells) == 2


@pytest.mark.parametrize("columns", [[], ["floor"]])
def test_files_restate_each_other_only_if_they_are_about_the_same_thing(write, columns):
    def both(earlier, later):
        paths = [
            write(name, rows.drop(columns=columns).to_csv(index=False))
            for name, rows in zip("ab", (earlier, later), strict=True)
        ]
        os.utime(paths[0], (1e9, 1e9))
        return fw.read_log(paths).audit

    unfinished = CLEAN.assign(**{name: CLEAN[name].where(~IS_LAST, CLEAN[name] // 2) for name in SUMS})
    audit = both(unfinished, CLEAN)
    assert (audit.dropped, audit.totals["requests"]) == ({"restated": len(CLEAN)}, CLEAN[REQUESTS].sum())
    with pytest.raises(fw.InputError, match="two apps"):
        both(CLEAN, report_of(seed=1))


def test_folders_tell_two_apps_apart(tmp_path):
    for seed, app in enumerate(("chess", "sudoku")):
        (tmp_path / f"app={app}").mkdir()
        report_of(seed).to_csv(tmp_path / f"app={app}" / "report.csv", index=False)
    assert fw.read_log(tmp_path).audit.features == ["Unit", "Country", "app"]


def test_a_vendors_json_keeps_its_currency_its_zone_and_its_warnings(write):
    def entry(row):
        labels = {"DATE": {"value": row.Date.replace("-", "")}, "COUNTRY": {"value": row.Country}}
        labels["AD_UNIT"] = {"value": f"ca-app/{row.Unit}", "displayLabel": row.Unit.title()}
        sums = {"AD_REQUESTS": {"integerValue": str(row[REQUESTS])}}
        sums["ESTIMATED_EARNINGS"] = {"microsValue": str(round(1e6 * row[EARNINGS]))}
        return {"row": {"dimensionValues": labels, "metricValues": sums}}

    header = {"localizationSettings": {"currencyCode": "JPY"}, "reportingTimeZone": "Asia/Tokyo"}
    footer = {"matchingRowCount": "84", "warnings": [{"type": "DATA_DELAYED", "description": "Not all is in."}]}
    entries = [{"header": header}, *(entry(row) for _, row in CLEAN.iterrows()), {"footer": footer}]
    report = fw.read_log(write("report.json", json.dumps(entries)))
    assert (report.currency, report.time_zone, len(report.audit.features)) == ("JPY", "Asia/Tokyo", 2)
    assert "DATA_DELAYED" in report.audit.warning("vendor-warning").message
    with pytest.raises(fw.InputError, match='rate="JPY'):
        fw.read_log(write("report.json", json.dumps(entries)), currency="USD")


def test_rows_left_out_of_a_report_can_be_listed(write, tmp_path):
    read(write, HABITS["pasted twice"](CLEAN), where="Country = 'DE'", rejects=tmp_path / "rejects.csv")
    assert pd.read_csv(tmp_path / "rejects.csv").reason.value_counts().to_dict() == {"where": 42, "duplicate-row": 20}


@pytest.mark.parametrize(("cells", "counts"), [(["12.345", "12.5"], [12.345, 12.5]), (["12.345", "950"], [12345, 950])])
def test_a_count_with_decimals_is_not_read_in_thousands(write, cells, counts):
    rows = pd.DataFrame({"date": ["2026-01-01", "2026-01-02"], "requests": 100, "revenue": 1, "hours": cells})
    assert read(write, rows, per="hours").per.tolist() == counts
