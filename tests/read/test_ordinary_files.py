"""Ordinary files that are easy to misread."""

import json
from pathlib import Path

import duckdb
import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.parquet as pq
import pytest

import floorwise as fw
from floorwise.read.options import log_options
from floorwise.read.reports.rows import dated_rows


def audit(path, **options):
    return fw.read_log(path, **options).audit


def codes(found):
    return [each.code for each in (*found.notes, *found.warnings)]


def lines(entries):
    return "".join(json.dumps(each) + "\n" for each in entries)


def event(bids, timestamp=1767225600000):
    return {"auctionId": "a", "timestamp": timestamp, "bidsReceived": [{"adUnitCode": "top"} | bid for bid in bids]}


@pytest.mark.parametrize("sign", [" €", ""])
def test_a_point_that_may_part_thousands_is_asked_about(write, sign):
    path = write("a.csv", "auction_id;bid\n1;1.250 €\n1;990 €\n2;2.400 €\n2;1.100 €\n".replace(" €", sign))
    with pytest.raises(fw.InputError, match="decimal="):
        audit(path)
    assert audit(path, decimal="comma").top_sum == 3650
    assert audit(write("b.csv", "auction_id,bid\n1,1.250\n2,2.400\n")).top_sum == 3.65


@pytest.mark.parametrize(("cell", "total"), [("ERR 404", 5.5), ("404 NAN", 5.5), ("USD 4", 7)])
def test_only_a_currency_may_stand_beside_a_number(write, cell, total):
    found = audit(write("a.csv", f"auction_id,bid\n1,2.5\n1,{cell}\n2,3.0\n2,1.0\n"))
    assert (found.top_sum, sum(found.dropped.values())) == (total, total == 5.5)


@pytest.mark.parametrize("last", ["", "Total,,21\n"])
def test_a_bidder_may_be_called_total(write, last):
    found = audit(write("a.csv", f"bidder,auction_id,bid\nTotal,1,9\nAcme,1,4\nAcme,2,5\nTotal,2,3\n{last}"))
    assert (found.second_sum, found.dropped) == (7, {"totals-row": 1} if last else {})


def test_a_file_with_no_header(write):
    path = write("a.tsv", "a1\t300\t41\na2\t300\t77\na3\t280\t12\n")
    with pytest.raises(fw.InputError, match=r"no header.*columns="):
        audit(path)
    assert audit(path, columns="auction_id,top,second").top_sum == 880


@pytest.mark.parametrize("kind", ["jsonl", "parquet"])
def test_nested_objects_become_columns(write, kind):
    rows = [
        {"auction": {"id": at // 2, "page": {"site": "news"}}, "bid": {"price": 1 + at, "markup": "x" * 5000}}
        for at in range(6)
    ]
    path = write(f"a.{kind}", lines(rows))
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    found = audit(path, auction_id="auction.id", bid="bid.price")
    assert (found.top_sum, found.features) == (12, ["auction.page.site"])
    with pytest.raises(fw.InputError, match=r"bid\.price") as caught:
        audit(path)
    assert len(str(caught.value)) < 500


def test_an_alias_is_no_rival(write):
    bids = [
        {"bidderCode": "acme", "cpm": 5},
        {"bidderCode": "acme2", "originalBidder": "acme", "cpm": 4.5},
        {"bidderCode": "b", "cpm": 1},
    ]
    found = audit(write("a.jsonl", lines([event(bids)])))
    assert (found.second_sum, "bidders-merged" in codes(found)) == (1, True)


def test_equal_seats_of_two_bidders_are_rivals(write):
    responses = [{"id": "r", "seatbid": [{"seat": "1", "bid": [{"impid": "i", "price": price}]}]} for price in (5, 4)]
    assert (
        audit(
            write("a.jsonl", lines([{"request": {"id": "r", "imp": [{"id": "i"}]}, "responses": responses}]))
        ).second_sum
        == 4
    )


def test_two_events_with_one_id_are_two_auctions(write):
    events = [event([{"bidderCode": "a", "cpm": 5}]), event([{"bidderCode": "b", "cpm": 4}], 1767225631000)]
    assert audit(write("a.jsonl", lines(events))).auctions == 2


def test_each_amp_request_is_an_auction(shared_data):
    assert audit(shared_data / "prebid-server" / "amp.log.gz").auctions == 40


def test_an_id_that_covers_several_items(write):
    found = audit(write("a.csv", "auction_id,ad_unit,bidder,bid\n1,top,a,5\n1,side,b,4\n2,top,a,3\n2,side,b,2\n"))
    assert 'auction_id="auction_id,ad_unit"' in found.warning("several-slots").message


@pytest.mark.parametrize(
    ("cell", "is_time"), [("2026-03-01 10:00:00", True), ("1772359200", True), ("17", False), ("dawn", False)]
)
def test_a_timestamp_is_the_time(write, cell, is_time):
    assert (
        audit(write("a.csv", f"timestamp,top,second\n{cell},2,1\n")).first_time == "2026-03-01T10:00:00Z"
    ) == is_time


@pytest.mark.parametrize(
    "labels", [["İzmir", "Πάτρας", "Home | News", "ΟΔΟΣ", "rome"], ["1.0", "2.0", "other"], ["1.0", "2.0", "3.0"]]
)
def test_every_label_gets_its_rule_and_keeps_its_text(cli, rng, labels):
    which = rng.integers(0, len(labels), 3000)
    top = 2.0**which * rng.lognormal(0, 0.1, 3000)
    rows = pd.DataFrame({"place": np.array(labels)[which], "top": top, "second": 0.3 * top})
    rows.to_csv("a.csv", index=False)
    cli("fit a.csv --auction second-price --categorical place --for csv -o model.json")
    floors = fw.load("model.json").predict(rows)
    assert len(set(floors)) == len(labels)
    cli("export model.json --for sql -o floors.sql")
    assert duckdb.sql(
        f"SELECT ({Path('floors.sql').read_text()})::DOUBLE AS floor FROM rows"
    ).df().floor.tolist() == pytest.approx(floors)
    cli("export model.json --for prebid-js --field-map place=adUnitCode --currency USD --price-unit cpm -o floors.json")
    assert fw.load("floors.json").predict({"adUnitCode": rows.place}).tolist() == floors.tolist()


def test_keys_that_floorwise_does_not_manage_are_carried_over(cli, write):
    group = {
        "modelWeight": 100,
        "schema": {"fields": ["mediaType"]},
        "values": {"*": 0.5},
        "noFloorSignalBidders": ["b"],
    }
    write("a.json", json.dumps({"floorsSchemaVersion": 2, "noFloorSignalBidders": ["acme"], "modelGroups": [group]}))
    cli("export a.json --for prebid-js -o b.json")
    found = json.loads(Path("b.json").read_text())
    assert (found["noFloorSignalBidders"], found["modelGroups"][0]["noFloorSignalBidders"]) == (["acme"], ["b"])


def test_hive_folders_give_their_column(tmp_path):
    for geo in ("de", "a%20b", "__HIVE_DEFAULT_PARTITION__"):
        (tmp_path / f"geo={geo}").mkdir()
        (tmp_path / f"geo={geo}" / "part.csv").write_text("top,second\n2,1\n")
    log = fw.read_log(tmp_path)
    assert (len(log), log.columns.column("geo").levels) == (3, ["a b", "de"])


@pytest.mark.slow
@pytest.mark.parametrize(
    "content",
    [
        lambda: "auction_id,bid,x\n1,2,a\n2,3," + "x" * (40 << 20),
        lambda: lines([{"top": 2, "second": 1}] * 3 + [{"top": 3, "second": 1, "x": "x" * (40 << 20)}]),
        lambda: lines([{"top": 3, "second": 1, "x": "x" * (17 << 20)}, {"top": 2, "second": 1}]),
        lambda: (
            lines([{"top": 2, "second": 1}] * 300) + '{"top": 2, "second": 1, "x": ' + "[" * 200 + "]" * 200 + "}\n"
        ),
        lambda: lines([event([]) | {"x": "x" * (17 << 20)}]),
    ],
)
def test_stated_limits_are_enforced(write, content):
    with pytest.raises(fw.InputError, match="over the limit"):
        audit(write("a.txt", content()))


@pytest.mark.parametrize("limit", ["4GB", "2MB"])
def test_a_placeholder_id_is_left_out_with_a_warning(rng, limit):
    ids = np.where(rng.random(20_000) < 0.5, 0, 1 + np.arange(20_000) // 4)
    found = audit(pd.DataFrame({"auction_id": ids, "bid": rng.random(20_000)}), memory_limit=limit)
    assert (found.dropped, "placeholder-id" in codes(found)) == ({"placeholder-id": (ids == 0).sum()}, True)


def test_predict_reads_numbers_and_dates_as_the_training_log_wrote_them(cli, write, rng):
    area = rng.uniform(1, 3, 600).round(2)
    pd.DataFrame({"area": area, "top": area, "second": area / 4}).to_csv("a.csv", index=False, sep=";", decimal=",")
    cli("fit a.csv --auction second-price --features area --method linear -o model.json")
    cli("predict model.json -o priced.csv", write("rows.csv", "x;area\na;2,125\n"))
    assert pd.read_csv("priced.csv").reserve[0] == pytest.approx(2.125, rel=0.1)


def test_exports_that_overlap_count_each_row_once(write, rng, by_bid):
    rows = by_bid(rng.integers(1, 4, (300, 3)) * 1.0, named=False)
    parts = [write(name, part.to_csv(index=False)) for name, part in (("a.csv", rows[:601]), ("b.csv", rows[300:]))]
    found = audit(parts)
    assert (found.second_sum, found.dropped) == (audit(rows).second_sum, {"duplicate-row": 301})
    spread = [write(f"seat-{seat}.csv", rows[seat::3].to_csv(index=False)) for seat in range(3)]
    assert (audit(spread).second_sum, audit(spread).dropped) == (found.second_sum, {})


def test_many_negative_bids_under_one_id(write):
    rows = "auction_id,bid\n" + "0,-1\n" * 2000 + "".join(f"{1 + at // 2},{at}\n" for at in range(4000))
    assert audit(write("a.csv", rows)).dropped == {"negative-bid": 2000}


@pytest.mark.parametrize("kind", ["jsonl", "json", "parquet"])
def test_a_nested_list_of_bids(write, kind):
    rows = [{"id": 1, "Ads": [{"by": "a", "cpm": 3.0}, {"cpm": 2.0}, {"by": "a", "cpm": 2.5}]}, {"id": 2, "Ads": []}]
    path = write(f"a.{kind}", lines(rows) if kind == "jsonl" else json.dumps(rows))
    if kind == "parquet":
        pq.write_table(pa.Table.from_pylist(rows), path)
    found = audit(path, auction_id="id", bid="Ads.cpm", bidder="Ads.by")
    assert (found.auctions, found.no_bid_auctions, found.top_sum, found.second_sum) == (2, 1, 3, 2)


@pytest.mark.parametrize("packaged", [False, True])
def test_open_contracting(write, packaged):
    def bid(firm, amount, lot, status="valid"):
        value = {"amount": amount, "currency": "EUR"}
        return {"status": status, "tenderers": [{"id": firm}], "value": value, "relatedLots": [lot]}

    bids = [bid("a", 80, "1"), bid("b", 90, "1"), bid("c", 10, "1", "disqualified"), bid("a", 7, "2")]
    tender = {"lots": [{"id": "1", "value": {"amount": 100}}, {"id": "2", "value": {"amount": 9}}]}
    notice = {"ocid": "x-1", "date": "2026-01-01T00:00:00Z", "tender": tender}
    releases = [notice, notice | {"bids": {"details": bids}}]
    log = fw.read_log(
        write("a.json", json.dumps({"releases": releases}, indent=1) if packaged else lines(releases)),
        auction="first-price",
    )
    assert sorted(zip(log.top, log.second, log.columns.numbers("tender_value"), strict=True)) == [
        (7, 0, 9),
        (80, 90, 100),
    ]
    assert (log.currency, log.audit.dropped) == ("EUR", {"ineligible-bid": 1})


def test_each_price_may_carry_its_currency(write):
    path = write("a.csv", 'top,second\n"4,500.00 GBP",\n100 EUR,€50\n8 USD,\n')
    found = audit(path, currency="USD", rate="EUR=2,GBP=3")
    assert (found.top_sum, found.second_sum) == (13_708, 100)


@pytest.mark.parametrize("cells", ['"a\nb"', '5" disk', ' "a,b"', "a,,"])
def test_odd_cells_lose_no_row(write, cells):
    assert audit(write("a.csv", "top,second,note\n" + f"2,1,{cells}\n" + "2,1,x\n" * 5)).auctions == 6


def test_an_open_quote_does_not_swallow_rows(write):
    with pytest.raises(fw.InputError, match="quote"):
        audit(write("a.csv", 'top,second,note\n2,1,"a\n2,1,x\n2,1,"b\n2,1,x\n'))


def test_notes_in_a_floors_table_are_no_field(write):
    rows = "a.example,2.5,agreed with sales\n*,0.8,\n"
    assert fw.load(write("a.csv", f"domain,floor,Remarks\n{rows}")).predict({"domain": "a.example"}) == [2.5]
    with pytest.raises(fw.InputError, match="'Bemerkung' may hold notes"):
        fw.load(write("b.csv", f"domain,floor,Bemerkung\n{rows}"))
    assert fw.load(write("c.csv", "domain,floor,size\na.example,2.5,300x250\n*,0.8,*\n")).features == ["domain", "size"]


def test_an_unknown_sum_in_a_report_is_not_zero(write):
    path = write("a.csv", "date,fw_arm,revenue\n2026-01-01,control,5\n2026-01-01,current,n/a\n")
    with dated_rows(path, log_options({}), {"revenue": None}, ("revenue",)) as rows:
        (fault,) = rows.faults().values()
    assert "row 2: revenue is 'n/a'" in fault


def test_audit_takes_the_options_that_fit_reads_with(cli, write):
    write("a.csv", "auction_id,bid,cost,zone\n1,80,100,7\n1,90,100,7\n")
    line = "audit a.csv --auction second-price --winner lowest --fields zone --json --unsold-value-column"
    assert (cli(line, "cost").json["top_sum"], cli(line, "absent").json["error"]["code"]) == (80, "missing-column")


def test_a_file_with_no_header_keeps_its_first_rows_though_they_are_nearly_empty(write):
    path = write("log.csv", "1,,,\n2,,,\n3,a,top,2.5\n3,b,top,1.5\n")
    assert len(fw.read_log(path, columns="auction_id,bidder,site,bid")) == 3
