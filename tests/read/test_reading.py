import bz2
import gzip
import io
import json
import lzma
import zipfile

import duckdb
import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest

import floorwise as fw

CLEAN = """auction_id,time,site,area,bidder,bid
1,2026-03-13 10:00:00,café,1200.5,a,1500.25
1,2026-03-13 10:00:00,café,1200.5,a,1400.5
2,2026-03-14 11:30:00,NA,80,a,2.5
1,2026-03-13 10:00:00,café,1200.5,b,1.75
3,2026-03-15 23:00:00,"x, y",,,
"""


def assert_clean(log):
    assert (log.top.tolist(), log.second.tolist()) == ([1500.25, 2.5, 0], [1.75, 0, 0])
    assert log.time.astype("M8[m]").astype(str).tolist() == ["2026-03-13T10:00", "2026-03-14T11:30", "2026-03-15T23:00"]
    site = log.columns.categories("site")
    assert [site.levels[code] for code in site.codes] == ["café", "NA", "x, y"]
    np.testing.assert_equal(log.columns.column("area"), [1200.5, 80, np.nan])


def codes(log):
    return [notice.code for notice in (*log.audit.notes, *log.audit.warnings)]


def refused(source, code, **options):
    with pytest.raises(fw.InputError) as caught:
        fw.read_log(source, **options)
    assert caught.value.code == code
    return str(caught.value)


def clean_frame():
    return pd.read_csv(io.StringIO(CLEAN), keep_default_na=False, na_values=[""], parse_dates=["time"])


def compressed_by_zstd(data):
    return pa.compress(data, "zstd", asbytes=True)


def zipped(data):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w") as archive:
        archive.writestr("log.csv", data)
    return buffer.getvalue()


def test_top_two_come_from_distinct_bidders(write):
    log = fw.read_log(write("log.csv", CLEAN))
    assert_clean(log)
    audit = log.audit
    assert (audit.rows, audit.auctions, audit.no_bid_auctions, audit.one_bid_auctions) == (5, 3, 1, 1)
    assert (audit.repeat_bids, audit.dropped, audit.top_sum, audit.second_sum) == (1, {}, 1502.75, 1.75)


def test_grouping_matches_a_naive_loop():
    rng = np.random.default_rng(0)
    rows = pd.DataFrame(
        {name: rng.integers(0, n, 2000) for name, n in (("auction_id", 400), ("bidder", 4), ("bid", 6))}
    )
    expected = []
    for _, group in rows.groupby("auction_id"):
        best = [*sorted(group.groupby("bidder").bid.max(), reverse=True), 0]
        expected.append((best[0], best[1]))
    log = fw.read_log(rows)
    assert sorted(zip(log.top, log.second, strict=True)) == sorted(expected)


SAVED_AS = {
    "bom": lambda: CLEAN.encode("utf-8-sig"),
    "utf-16": lambda: CLEAN.encode("utf-16"),
    "cp1252": lambda: CLEAN.encode("cp1252"),
    "crlf": lambda: CLEAN.replace("\n", "\r\n"),
    "cr": lambda: CLEAN.replace("\n", "\r"),
    "title": lambda: "Bids, March\n\nExport,,,,,\n" + CLEAN,
    "blank and totals": lambda: CLEAN + ",,,,,\n  \n\nTotal,,,,,2905\n",
    "header case": lambda: CLEAN.replace("auction_id,time", " Auction ID ,TIME").replace(",bid\n", ", Bid\n"),
    "tsv": lambda: clean_frame().to_csv(sep="\t", index=False),
    "german": lambda: clean_frame().to_csv(sep=";", decimal=",", index=False, date_format="%d.%m.%Y %H:%M"),
    "american": lambda: clean_frame().to_csv(index=False, date_format="%m/%d/%Y %I:%M %p"),
    "named month": lambda: clean_frame().to_csv(index=False, date_format="%b %d, %Y %H:%M:%S"),
    "zone": lambda: CLEAN.replace("2026-03-13 10:00:00", "2026-03-13T12:00:00+02:00"),
    "dollars": lambda: CLEAN.replace("1500.25", '"$1,500.25"').replace(",2.5", ",$ 2.5"),
    "epoch ms": lambda: clean_frame().assign(time=lambda f: f.time.astype("M8[ms]").astype(int)).to_csv(index=False),
    "jsonl": lambda: clean_frame().to_json(orient="records", lines=True, date_format="iso"),
    "gzip": lambda: gzip.compress(CLEAN.encode()),
    "zstd": lambda: compressed_by_zstd(CLEAN.encode()),
    "bzip2": lambda: bz2.compress(CLEAN.encode()),
    "xz": lambda: lzma.compress(CLEAN.encode()),
    "zip": lambda: zipped(CLEAN),
}


@pytest.mark.parametrize("way", SAVED_AS)
def test_however_it_was_saved(write, way):
    assert_clean(fw.read_log(write("it's [a] log", SAVED_AS[way]())))


def test_parquet_and_dataframes(tmp_path):
    frame = clean_frame()
    duckdb.from_df(frame).write_parquet(str(tmp_path / "log.parquet"))
    for source in (tmp_path / "log.parquet", frame, pl.read_parquet(tmp_path / "log.parquet")):
        assert_clean(fw.read_log(source))


def test_many_files_overlapping_globs_and_copies(write, tmp_path):
    frame = clean_frame()
    write("a.csv", frame[:2].to_csv(index=False))
    duckdb.from_df(frame[2:][frame.columns[::-1]]).write_parquet(str(tmp_path / "b.parquet"))
    write("c.csv", frame[:0].to_csv(index=False))
    write("d.csv", frame[:2].to_csv(index=False))
    log = fw.read_log([tmp_path / "*", tmp_path / "a.*", tmp_path])
    assert_clean(log)
    assert (log.audit.rows, log.audit.dropped) == (7, {"duplicate-file": 2})


def test_every_row_left_out_is_counted(write):
    rows = ["1,5", "1,-1", "1,inf", "1,abc", "1,nan", ",3", "2,abc", "3,0", "4,NA", ",", "auction_id,bid"]
    log = fw.read_log(write("log.csv", "\n".join(["auction_id,bid", *rows])))
    assert sorted(log.top) == [0, 0, 5]
    assert log.audit.dropped == {
        "bid-not-a-number": 3,
        "blank-row": 1,
        "infinite-bid": 1,
        "missing-auction-id": 1,
        "negative-bid": 1,
        "repeated-header": 1,
    }


def test_ids_stay_exact(write):
    ids = [2**53, 2**53 + 1, 2**63 - 1]
    lines = "\n".join(json.dumps({"auction_id": each, "bid": 1}) for each in ids)
    assert len(fw.read_log(write("log.jsonl", lines))) == 3
    assert len(fw.read_log(write("log.csv", "auction_id,bid\n7,1\n007,1\n7.0,1\n"))) == 3
    assert len(fw.read_log(pd.DataFrame({"auction_id": ids, "bid": 1.0}))) == 3
    refused(pd.DataFrame({"auction_id": np.array(ids, float), "bid": 1.0}), "bad-column")


def test_ids_reused_on_other_days(write):
    times = ["01 10:00:00", "01 18:00:00", "02 09:00:00", "03 23:59:59", "04 00:00:01"]
    path = write("log.csv", "auction_id,time,bid\n" + "".join(f"1,2026-01-{t},{i + 1}\n" for i, t in enumerate(times)))
    log = fw.read_log(path)
    assert (log.top.tolist(), log.second.tolist(), codes(log)) == ([2, 3, 5], [1, 0, 4], ["reused-ids", "ids-unclear"])
    assert fw.read_log(path, auction_span="7d").top.tolist() == [5]


def test_one_row_per_auction(write):
    log = fw.read_log(
        write("log.csv", "auction_id,hi,lo,zip\n1,3,1,007\n2,4,,12\n2,4,,12\n3,,,12\n"), top="hi", second="lo"
    )
    assert (sorted(log.top), sorted(log.second), log.audit.dropped) == ([0, 3, 4], [0, 0, 1], {"duplicate-row": 1})
    assert log.columns.column("zip").levels == ["007", "12"]


def test_currencies_and_units(write):
    path = write("log.csv", "auction_id,bid,currency,floor\n1,10,usd,1\n1,9,EUR,\n2,5,,\n3,,,\n")
    assert 'rate="USD=' in refused(path, "mixed-currencies")
    log = fw.read_log(path, currency="USD", rate={"EUR": 1.25})
    assert (sorted(log.top), sorted(log.second), log.currency) == ([0, 11.25], [0, 10], "USD")
    assert log.audit.dropped == {"missing-currency": 1}
    refused(write("signs.csv", "auction_id,bid\n1,$1\n1,€2\n"), "mixed-currencies")
    log = fw.read_log(write("micros.csv", "top,second\n1100000,0\n"), price_unit="micros")
    assert (log.top.tolist(), log.price_unit) == ([1.1], "cpm")


def test_ambiguity_names_the_option_that_settles_it(write):
    path = write("log.csv", 'top,second,time\n"1,234",0,03/04/2026\n')
    assert "decimal=" in refused(path, "ambiguous-number")
    assert "date_order=" in refused(path, "ambiguous-date", decimal="point")
    log = fw.read_log(path, decimal="comma", date_order="dmy")
    assert (log.top[0], log.audit.first_time) == (1.234, "2026-04-03T00:00:00Z")


@pytest.mark.parametrize(
    ("content", "options", "code", "words"),
    [
        ("auction_id,cpm\n1,2\n", {"bid": "cmp"}, "missing-column", "Did you mean 'cpm'"),
        ("auction_id,cpm\n1,2\n", {}, "missing-column", "bid="),
        ("auction_idx,bid\n1,2\n", {}, "missing-column", "Did you mean 'auction_idx'"),
        ("auction_id,clearing_price\n1,2\n", {}, "prices-paid-only", "clearing_price"),
        ("auction_id,price\n1,2\n2,3\n", {"bid": "price"}, "prices-paid-only", "second bid"),
        ("top\n1\n", {}, "prices-paid-only", "second="),
        ("top,second\n3,1\n1,2\n", {}, "second-above-top", "log.csv, row 2"),
        ("auction_id,bid\n1,2\n1,2,3\n1,4\n", {}, "bad-file", "log.csv, line 3"),
        ("auction_id,bid,site\n1,2,a\n2,3,a\n1,2", {}, "bad-file", "log.csv, line 4"),
        ('{"top": 1, "second": 0}\n{"top": 1, "sec', {}, "bad-file", "cut short"),
        (gzip.compress(CLEAN.encode())[:-20], {}, "bad-file", "cut short"),
        (compressed_by_zstd(CLEAN.encode())[:-20], {}, "bad-file", "cut short"),
        (b"PAR1 and no more", {}, "bad-file", "log.csv"),
        (bytes(range(256)), {}, "bad-file", "not text"),
        ("", {}, "empty-log", "no rows"),
        ("bid,Bid\n1,2\n", {}, "bad-file", "two columns"),
        ("auction_id,bid\n1,x\n", {"auction": "dutch"}, "bad-option", "auction="),
        ("auction_id,bid\n1,x\n", {}, "bad-column", "row 1"),
        ("top,second,time\n1,0,noon\n", {}, "bad-column", "noon"),
        ("auction_id,bid,n\n1,2,1\n1,3,2\n", {"features": "n"}, "bad-feature", "varies within"),
        ("top,second\n1,0\n", {"features": "top"}, "bad-feature", "not known before"),
    ],
)
def test_clear_errors(write, content, options, code, words):
    assert words in refused(write("log.csv", content), code, **options)


def test_settings_file(write):
    path = write("log.csv", "id,cpm\n1,2\n")
    assert fw.read_log(path, settings=write("a.toml", '\ufeffauction-id = "id"\r\nbid = "x"'), bid="cpm").top == [2]
    assert "Did you mean 'bidder'" in refused(path, "bad-option", settings=write("b.toml", 'biddr = "x"'))


def test_columns_that_are_no_features(exchange):
    rows = exchange.assign(latency=np.arange(len(exchange)), request=exchange.auction_id.astype(str) + "x")
    audit = fw.read_log(rows, exclude="visits").audit
    assert audit.features == ["site", "country", "device", "size", "viewability", "time"]
    assert set(audit.not_features) == {"latency", "request", "visits"}
    assert not audit.warnings


@pytest.mark.parametrize(
    "leak",
    [
        lambda f: f.second,
        lambda f: (0.8 * f.top).round(3),
        lambda f: f.second + 0.01,
        lambda f: (f.top + f.second) / 2,
        lambda f: np.where(f.second > 0, "many", "few"),
        lambda f: np.where(f.top > 0, "buyer", None),
    ],
)
def test_a_column_that_gives_away_the_outcome(exchange, leak):
    source = fw.read_log(exchange)
    rows = pd.DataFrame({"top": source.top, "second": source.second}).assign(extra=leak)
    log = fw.read_log(rows)
    assert (codes(log), log.audit.features) == (["possible-leak"], [])
    assert not codes(fw.read_log(rows, exclude="extra"))
    assert fw.read_log(rows, features="extra").audit.features == ["extra"]


def test_a_hidden_maximum_is_noticed():
    second = np.random.default_rng(0).lognormal(3, 1, 200).round(2)
    for top in (second + 0.01, second + np.where(second > 20, 1, 0.25), second * 1.05):
        assert codes(fw.read_log(pd.DataFrame({"top": top, "second": second}))) == ["hidden-top-bid"]


def test_real_header_bidding_crawl(shared_data):
    path = shared_data / "prebid-crawl" / "bids.csv"
    audit = fw.read_log(path, auction_id="auctionId,adUnitCode", bid="cpm", currency="USD", rate="EUR=1.1").audit
    assert (audit.rows, audit.auctions, audit.one_bid_auctions, audit.repeat_bids) == (251, 69, 17, 12)


def test_one_bad_cell_does_not_spoil_a_feature_in_silence(exchange, write):
    rows = exchange[:600].astype({"viewability": object, "site": object})
    alone = rows.index[~rows.auction_id.duplicated(keep=False)]
    rows.loc[rows.index[rows.auction_id.duplicated()][0], "site"] = "typo"
    rows.loc[alone[0], "viewability"] = "#DIV/0!"
    log = fw.read_log(write("a.csv", rows.to_csv()))
    assert (codes(log), {"site", "viewability"} & set(log.audit.features)) == (["nearly-a-feature"], {"viewability"})
    assert codes(fw.read_log(write("a.csv", rows.to_csv()), features="site")) == ["uneven-feature"]
    rows.loc[alone[0], "viewability"] = "about 0.5"
    log = fw.read_log(write("b.csv", rows.to_csv()))
    assert ("text-among-numbers" in codes(log), log.columns.column("viewability").dtype) == (True, float)
