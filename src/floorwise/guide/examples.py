"""Simulated files to try floorwise on."""

from __future__ import annotations

from datetime import date
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from floorwise.core.columns import Categories, Table
from floorwise.core.errors import InputError, suggestion
from floorwise.core.outputs import Output, PathLike
from floorwise.read.writers import write_table
from floorwise.simulate.sample import draw
from floorwise.simulate.venues import venue_for

_AD_UNITS = {"Banner": (90_000, 1.2), "Interstitial": (20_000, 7.0), "Rewarded": (9000, 14.0)}  # requests and CPM
_COUNTRIES = {
    "US": (1.0, 1.0),
    "DE": (0.3, 0.7),
    "GB": (0.3, 0.8),
    "JP": (0.2, 0.9),
    "BR": (0.6, 0.2),
    "IN": (0.9, 0.1),
}
_REPORT_DAYS = 14
_FILL = 0.88
_DAILY_NOISE = 0.04


class Example(NamedTuple):
    """An example's title, and the options that are true of its file."""

    title: str
    options: dict[str, Any]


EXAMPLES = {
    "daily-report": Example("An app's daily report", {"baseline": "no-floor"}),
    "saleroom": Example(
        "A saleroom's results",
        {
            "auction": "ascending",
            "currency": "GBP",
            "price_unit": "item",
            "floor": "opening_price",
            "multiple_of": "estimate",
        },
    ),
    "tenders": Example(
        "A buyer's tenders",
        {
            "auction": "second-price",
            "winner": "lowest",
            "currency": "EUR",
            "price_unit": "item",
            "unsold_value_column": "outside_cost",
        },
    ),
    "exchange": Example("An ad exchange's bids", {"auction": "second-price", "currency": "USD", "price_unit": "cpm"}),
}


def write_example(name: str, folder: PathLike) -> list[Path]:
    """Write simulated files.

    Parameters
    ----------
    name : {"daily-report", "saleroom", "tenders", "exchange"}
    folder : path

    Returns
    -------
    list of Path
        The log or report. A saleroom's next catalogue follows it.

    Examples
    --------
    >>> from floorwise import guide
    >>> [path.name for path in guide.write_example("saleroom", ".")]
    ['simulated-results.csv', 'simulated-catalogue.csv']
    """
    if name not in EXAMPLES:
        raise InputError("bad-option", f"There is no example {name!r}. {suggestion(name, EXAMPLES)}")
    if name == "daily-report":
        tables = {"report": _daily_report()}
    elif name == "saleroom":
        next_sale = _log("lots", 200, seed=1, first_day=700).only(["auction_id", "department", "estimate"])
        tables = {"results": _log("lots", 6000, days=700), "catalogue": next_sale}
    elif name == "tenders":
        tables = {"tenders": _log("tenders", 10_000)}
    else:
        tables = {"bids": _log("exchange", 30_000)}

    paths = [Path(folder) / f"simulated-{stem}.csv" for stem in tables]
    for table, path in zip(tables.values(), paths, strict=True):
        write_table(table, Output(path))
    return paths


def _log(market: str, count: int, seed: int = 0, days: int = 28, first_day: int = 0) -> Table:
    venue = venue_for(market, {})
    return venue.rows(venue.logged(draw(market, count, seed, days, first_day), 0.0, None, "adjust"))


def _daily_report() -> Table:
    """Return two weeks up to yesterday, with no floors. The job refuses a report that is out of date."""
    rng = np.random.default_rng(0)
    day, unit, country = np.indices((_REPORT_DAYS, len(_AD_UNITS), len(_COUNTRIES))).reshape(3, -1)
    usual_requests, usual_cpm = (np.array([*_AD_UNITS.values()])[unit] * np.array([*_COUNTRIES.values()])[country]).T
    requests = rng.poisson(usual_requests * rng.lognormal(0, _DAILY_NOISE, len(day)))
    impressions = rng.binomial(requests, _FILL)
    revenue = impressions / 1000 * usual_cpm * rng.lognormal(0, _DAILY_NOISE, len(day))
    days = np.datetime64(date.today()) - _REPORT_DAYS + np.arange(_REPORT_DAYS)
    return Table(
        len(day),
        {
            "Date": Categories.from_codes(day, map(str, days)),
            "Ad unit": Categories.from_codes(unit, _AD_UNITS),
            "Country": Categories.from_codes(country, _COUNTRIES),
            "Ad requests": requests.astype(np.float64),
            "Impressions": impressions.astype(np.float64),
            "Revenue (USD)": revenue.round(2),
        },
    )
