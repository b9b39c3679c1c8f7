"""A process's releases are merged as the Open Contracting Data Standard says."""

import json

import pytest

import floorwise as fw
from floorwise.read.files import caps


def releases_of(number, **tender):
    """The tender, its bids, and the disqualification of the lowest come in three releases."""
    bids = [
        {"id": at, "status": "valid", "tenderers": [{"id": at}], "value": {"amount": amount, "currency": "EUR"}}
        for at, amount in enumerate((50, 80, 90))
    ]
    parts = [
        {"tender": {"value": {"amount": 100}, **tender}},
        {"bids": {"details": bids}},
        {"bids": {"details": [{"id": 0, "status": "disqualified"}]}},
    ]
    return [
        {"ocid": f"x-{number}", "date": f"2026-0{month}-01T00:00:00Z"} | part for month, part in enumerate(parts, 1)
    ]


def read(source):
    return fw.read_log(source, auction="first-price")


LAYOUTS = {
    "package": lambda releases: json.dumps({"version": "1.1", "releases": releases[::-1]}),
    "packages in an array": lambda releases: json.dumps([{"releases": [release]} for release in releases], indent=1),
    "lines": lambda releases: "\n".join(map(json.dumps, releases)),
    "record": lambda releases: json.dumps({"ocid": "x-0", "releases": releases}),
    "records": lambda releases: json.dumps({"records": [{"ocid": "x-0", "releases": releases}]}, indent=1),
}


@pytest.mark.parametrize("layout", LAYOUTS)
def test_the_latest_value_of_each_field_wins(write, layout):
    log = read(write("tenders.json", LAYOUTS[layout](releases_of(0))))
    assert (log.top.tolist(), log.second.tolist(), log.columns.numbers("tender_value").tolist()) == ([80], [90], [100])


def test_releases_in_several_files_are_merged_by_their_dates(write):
    paths = [write(f"{9 - at}.json", json.dumps({"releases": [own]})) for at, own in enumerate(releases_of(0))]
    assert read(paths).top.tolist() == [80]


def test_a_package_may_be_larger_than_any_one_entry(write, monkeypatch):
    monkeypatch.setattr(caps, "LINE_BYTES", 20_000)
    releases = [release for number in range(200) for release in releases_of(number)]
    assert read(write("tenders.json", json.dumps({"releases": releases}))).top.sum() == 200 * 80


def test_only_tenders_that_the_lowest_price_won_are_read(write):
    tenders = [{"awardCriteria": "priceOnly"}, {"status": "cancelled"}, {"awardCriteria": "ratedCriteria"}]
    releases = [release for number, tender in enumerate(tenders) for release in releases_of(number, **tender)]
    audit = read(write("tenders.json", json.dumps({"releases": releases}))).audit
    assert (audit.auctions, audit.dropped) == (1, {"called-off": 3, "ineligible-bid": 1, "not-by-price": 3})
