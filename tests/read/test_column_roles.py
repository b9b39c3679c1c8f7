"""Every column of a log is accounted for, by its values first and its name second."""

import numpy as np
import pandas as pd
import pytest

import floorwise as fw


@pytest.fixture
def rows(by_bid):
    rng = np.random.default_rng(0)
    bids = np.where(rng.random((300, 3)) < 0.8, rng.lognormal(0.5, 0.3, (300, 3)).round(2), np.nan)
    time = pd.date_range("2026-01-01", periods=300, freq="h").strftime("%d %b %Y %I:%M %p").to_numpy()
    return by_bid(bids, time=time, floor=0.2, site=rng.choice(["a", "b"], 300))


def roles_of(rows, **options):
    return {column.name: column.role for column in fw.read_log(rows, **options).audit.columns}


@pytest.mark.parametrize(
    "headings",
    [
        {
            "auction_id": "Request ID",
            "bid": "Bid CPM",
            "bidder": "DSP",
            "time": "Event Time (UTC)",
            "floor": "Floor CPM",
        },
        {"auction_id": "Vorgang", "bid": "Gebot", "bidder": "Bieter", "time": "Eingang"},
        {"auction_id": "案件", "bid": "入札額", "bidder": "入札者", "time": "開札"},
    ],
)
def test_other_headings_give_the_same_log(rows, headings):
    plain, other = fw.read_log(rows), fw.read_log(rows.rename(columns=headings))
    for array in ("top", "second", "time", "floor"):
        assert (getattr(other, array) == getattr(plain, array)).all()
    assert roles_of(rows.rename(columns=headings)) == {
        headings.get(name, name): role for name, role in roles_of(rows).items()
    }


def test_the_audit_lists_every_column_with_its_reason(cli, rows):
    rows.assign(email="a@example.com", note=rows.bid * 2).rename(columns={"auction_id": "ref"}).to_csv("log.csv")
    columns = cli("audit log.csv --bid bid --json").json["columns"]
    assert {column["name"]: (column["role"], column["why"]) for column in columns} == {
        "Unnamed: 0": ("unused", "has no heading"),
        "ref": ("auction-id", "repeats in runs"),
        "bid": ("bid", "named by --bid"),
        "bidder": ("bidder", "known by its name"),
        "time": ("time", "holds dates"),
        "floor": ("floor", "known by its name"),
        "site": ("feature", "seems to be known before the auction"),
        "email": ("unused", "looks like personal data or markup"),
        "note": ("unused", "varies within an auction"),
    }
    assert "repeats in runs" in cli("audit log.csv").out


@pytest.mark.parametrize(
    ("change", "option"),
    [
        (lambda rows: rows.rename(columns={"time": "opened"}).assign(born="2020-01-01"), 'time="opened"'),
        (lambda rows: rows.rename(columns={"bid": "Bid CPM"}).assign(**{"Bid price": 1}), 'bid="Bid CPM"'),
        (lambda rows: rows.rename(columns={"auction_id": "ref"}).assign(page=rows.auction_id // 2), 'auction_id="ref"'),
        (lambda rows: rows.rename(columns={"bidder": "seat"}).assign(dsp=rows.bid > 1.6), 'bidder="seat"'),
    ],
)
def test_two_readings_that_differ_are_a_question(rows, change, option):
    with pytest.raises(fw.InputError, match=option) as refusal:
        fw.read_log(change(rows))
    assert refusal.value.code == "ambiguous-column"


def test_headings_that_an_option_supplies_are_read_like_any_others(rows, write):
    path = write("log.csv", rows.to_csv(index=False, header=False))
    named = rows.rename(columns={"auction_id": "ref", "time": "seen"})
    assert roles_of(path, columns=list(named.columns)) == roles_of(named)


def test_a_name_alone_gives_no_role(rows):
    changed = rows.drop(columns=["bidder", "time"]).assign(buyer=rows.site, zone=1_700_000_000 + rows.auction_id % 3)
    assert (roles_of(changed)["buyer"], roles_of(changed)["zone"]) == ("unused", "feature")
    assert fw.read_log(rows.drop(columns="floor").assign(floor_micros=200_000)).floor is None


def test_a_fit_says_when_it_has_no_time(rows):
    for given, says_so in ((rows, False), (rows.drop(columns="time"), True)):
        notes = fw.fit(fw.read_log(given, auction="second-price"), "constant").backtest.notes
        assert ("no-time" in [note.code for note in notes]) == says_so


def test_a_repeated_heading_matters_only_if_it_is_needed(write):
    assert fw.read_log(write("a.csv", "top,second,ctr,ctr\n2,1,3,4\n")).top.tolist() == [2]
    with pytest.raises(fw.InputError, match="two columns called 'top'"):
        fw.read_log(write("b.csv", "top,second,top\n2,1,3\n"))


@pytest.mark.parametrize(
    ("name", "label"), [("consignor", "Ann Lee {}"), ("seller_name", "Bo {}"), ("page", "https://a.example/?sid=u{}")]
)
def test_people_are_no_features_unless_they_are_named(rows, name, label):
    rows = rows.assign(**{name: (rows.auction_id % 4).map(label.format)})
    assert name not in fw.read_log(rows).audit.features
    assert name in fw.read_log(rows, features=name).audit.features


def test_statements_can_still_be_by_consignor(rows):
    log = fw.read_log(rows.assign(consignor=rows.site), auction="second-price")
    assert {segment.name for segment in fw.fit(log, "constant", by="consignor").backtest.segments} == {"a", "b"}


def test_an_export_does_not_replace_contracts(cli, write):
    contracts = write("contracts.csv", "site,floor\na,1.3\n*,0.1\n")
    write("floors.csv", "site,floor\nb,2\n*,1\n")
    assert cli("export floors.csv --for csv -o contracts.csv --json").json["error"]["code"] == "output-exists"
    assert "a,1.3" in contracts.read_text()
    assert cli("export floors.csv --for csv -o contracts.csv --overwrite").status == 0
    assert cli("export floors.csv --for csv -o contracts.csv").status == 0


@pytest.mark.parametrize("cell", ["£ band", "£1.20", "¥100"])
def test_a_long_file_whose_only_special_character_is_a_sign(write, cell):
    text = "top,second,band\n" + "".join(f"2.{row},1,{cell} x{row % 3}\n" for row in range(5000))
    assert fw.read_log(write("log.csv", text.encode("cp1252"))).columns.column("band").levels[0] == f"{cell} x0"
