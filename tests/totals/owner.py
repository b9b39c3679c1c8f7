"""An app owner on a simulated market."""

import copy
import json
from functools import cache
from pathlib import Path

import numpy as np
import pandas as pd

import floorwise as fw
from benchmarks.report_markets import START, ReportMarket

_built_market = cache(ReportMarket)


def new_market(kind="second price", seed=0, count=16, **traits):
    """Return a market on its first day. Finding its best floors is slow, so each is built once and then copied."""
    built = _built_market(kind, seed, count, **traits)
    never_changed = {id(built.cells): built.cells}
    return copy.deepcopy(built, never_changed)


def admob_api(rows, **header):
    """Return a report as AdMob's API gives it."""
    entries = [
        {
            "dimensionValues": {
                "DATE": {"value": f"{row.date:%Y%m%d}"},
                "AD_UNIT": {"value": row.ad_unit},
                "COUNTRY": {"value": row.country},
            },
            "metricValues": {
                "AD_REQUESTS": {"integerValue": str(row.requests)},
                "IMPRESSIONS": {"integerValue": str(row.impressions)},
                "ESTIMATED_EARNINGS": {"microsValue": str(round(1e6 * row.revenue))},
            },
        }
        for row in rows.itertuples()
    ]
    header |= {"localizationSettings": {"currencyCode": "USD"}}
    return json.dumps(
        [{"header": header}, *({"row": entry} for entry in entries), {"footer": {"matchingRowCount": "9"}}]
    )


class Owner:
    """Runs the job's floors, and exports reports that lack them.

    Unless ``weekly``, the settings lack the ``cadence`` and ``max_changes`` that ``init`` writes. ``admob`` is the
    header of a report from AdMob's API.
    """

    def __init__(self, cli, settings="", late=0, weekly=False, admob=None, **market):
        self.cli = cli
        self.late = late
        self.admob = admob
        self.market = new_market(**market)
        self.reports = []
        self.truths = []
        Path("reports").mkdir()
        self.trade(days=7 + late)
        assert cli("init reports --currency USD").status == 0
        lines = Path("floorwise.toml").read_text().splitlines()
        kept = [line for line in lines if weekly or not line.startswith(("cadence", "max_changes"))]
        Path("floorwise.toml").write_text("\n".join([settings, *kept, ""]))

    @property
    def floors(self):
        if not Path("floors.csv").exists():
            return np.zeros(self.market.count)
        policy = fw.load("floors.csv")
        labels = self.market.labels
        return policy.predict(labels if self.admob is None else labels.set_axis(policy.model.main.fields, axis=1))

    def trade(self, floors=None, days=1):
        floors = self.floors if floors is None else floors
        for _ in range(days):
            report, truth = self.market.trade(floors)
            self.reports.append(report.drop(columns="floor"))
            self.truths.append(truth)
        arrived = pd.concat(self.reports[: len(self.reports) - self.late])
        if self.admob is None:
            arrived.to_csv("reports/all.csv", index=False)
        else:
            Path("reports/all.json").write_text(admob_api(arrived, **self.admob))
        return self

    def make_changes(self, floors, made):
        """Return the ad network's floors, once the checklist's changes at these positions have been made to them."""
        floors = floors.copy()
        labels = self.market.labels
        checklist = fw.job.status("floorwise.toml").checklist
        for position in made:
            unit, countries, _, floor, _ = checklist[position].cells
            cells = (labels.ad_unit == unit) & labels.country.isin(countries.split(", "))
            floors[cells] = 0.0 if floor == "as it was" else float(floor)
        return floors

    def run(self, *more, at="03:30:00"):
        return self.cli(f"run floorwise.toml --json --as-of {START + self.market.day}T{at}", *more).json

    def nights(self, count, days=1, at="03:30:00"):
        """Run the job so many times, with so many days of trade after each. Return the last result."""
        for _ in range(count):
            night = self.run(at=at)
            assert night["action"] == "publish"
            self.trade(days=days)
        return night

    def gain(self):
        """Return what the floors have truly earned so far."""
        plain, ours, _ = np.sum(self.truths[7:], axis=0)
        return ours - plain

    def share_of_the_last_week(self):
        """Return the share of the attainable gain that the floors earned then."""
        plain, ours, best = np.sum(self.truths[-7:], axis=0)
        return (ours - plain) / (best - plain)
