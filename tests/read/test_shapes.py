"""Spreadsheets, several bids in a row, the rows left out, and the limits on size."""

import json
import subprocess
import sys
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pandas as pd
import pytest

import floorwise as fw

BIDS = [[2.5, 4, 1], [3.5], [], [1.5, 1.25]]


def seen(log):
    return (
        sorted(zip(log.top.tolist(), log.second.tolist(), strict=True)),
        sorted(log.auctions.bids.amount),
        log.audit.features,
    )


@pytest.mark.parametrize(
    ("content", "options"),
    [
        ('site,bids\na,"[2.5, 4, 1]"\nb,[3.5]\na,[]\nb,"[1.5,1.25]"', {}),
        ("site,bid\na,2.5;4;1\nb,3.5\na,\nb,1.5;1.25", {}),
        ("site;cpm\na;2,5|4|1\nb;3,5\na;\nb;1,5|1,25", {"bid": "cpm"}),
        ("site,all\na,$2.5 $4 $1\nb,$3.5\na,NA\nb,1.5 1.25", {"bids": "all"}),
        ("site,Bid 1,bid_2,bid3\na,2.5,4,1\nb,,3.5,\na,,,\nb,1.5,1.25,NA", {}),
        ("site,x,y,z\na,2.5,4,1\nb,3.5,,\na,,,\nb,1.5,1.25,", {"bids": "x,y,z"}),
        ("\n".join(json.dumps({"site": site, "bids": bids}) for site, bids in zip("abab", BIDS, strict=True)), {}),
        (pd.DataFrame({"site": list("abab"), "bids": BIDS}), {}),
        (
            pd.DataFrame([{f"bid_{at}": bid for at, bid in enumerate(row)} for row in BIDS]).assign(site=list("abab")),
            {},
        ),
    ],
)
def test_all_of_an_auctions_bids_in_one_row(write, content, options):
    log = fw.read_log(write("log", content) if isinstance(content, str) else content, auction="first-price", **options)
    assert seen(log) == ([(0, 0), (1.5, 1.25), (3.5, 0), (4, 2.5)], [1, 1.25, 1.5, 2.5, 3.5, 4], ["site"])


def test_a_listed_bid_that_is_no_number_is_not_zero(write):
    log = fw.read_log(write("log", "site,bids\na,1;2\na,3;2\na,9;lots\na,4;-1"))
    assert (len(log), log.audit.dropped) == (2, {"bid-not-a-number": 1, "negative-bid": 1})


def workbook(path, **sheets):
    book = openpyxl.Workbook()
    for name, rows in sheets.items():
        sheet = book.create_sheet(name)
        for row in rows:
            sheet.append(row)
    book.save(path)
    return path


def test_xlsx(tmp_path):
    noon = datetime(2026, 3, 4, 12)
    rows = [
        ["Bids"],
        [],
        ["Auction ID", "Time", "Zip", "Bid"],
        [1, noon, "007", 2.5],
        [1, noon, "007", 4],
        ["Total", None, None, 6.5],
    ]
    log = fw.read_log(workbook(tmp_path / "a.xlsx", bids=rows))
    assert (log.top[0], log.second[0], log.time[0], log.columns.column("zip").levels) == (
        4,
        2.5,
        np.datetime64(noon),
        ["007"],
    )
    assert log.audit.dropped == {"totals-row": 1}
    both = workbook(tmp_path / "b.xlsx", notes=[["hello"]], bids=rows)
    with pytest.raises(fw.InputError, match="sheet="):
        fw.read_log(both)
    assert fw.read_log(both, sheet="bids").audit.top_sum == 4
    with pytest.raises(fw.InputError, match="rounded"):
        fw.read_log(workbook(tmp_path / "c.xlsx", bids=[["auction_id", "bid"], [2**60, 1]]))
    both.write_bytes(both.read_bytes()[:-100])
    with pytest.raises(fw.InputError, match="cut short"):
        fw.read_log(both)
    assert fw.load(workbook(tmp_path / "d.xlsx", floors=[["site", "floor"], ["a", 1.5]])).predict({"site": "A"}) == 1.5


def test_rejects_has_every_row_left_out(cli, write):
    for name in ("a.csv", "b.csv"):
        write(name, "auction_id,time,bid,user_id\n1,2026-01-01,2,u\n1,2026-01-01,=cmd(),u\n2,,3,u\n,2026-01-01,1,u\n")
    audit = cli("audit a.csv b.csv --rejects out.csv --json").json
    rejects = pd.read_csv("out.csv")
    assert rejects.reason.value_counts().to_dict() == audit["dropped"]
    assert rejects[:3][["source_file", "source_row", "reason", "bid"]].values.tolist() == [
        ["a.csv", 2, "bid-not-a-number", "'=cmd()"],
        ["a.csv", 3, "missing-time", "3"],
        ["a.csv", 4, "missing-auction-id", "1"],
    ]
    assert "user_id" not in rejects
    assert cli("audit a.csv --rejects a.csv --json").json["error"]["code"] == "output-is-input"


CAPPED = """
import json, resource, sys
from floorwise.cli.main import run
resource.setrlimit(resource.RLIMIT_DATA, (3 << 30, 3 << 30))
resource.setrlimit(resource.RLIMIT_CPU, (90, 90))
for line in sys.argv[1:]:
    assert run([*line.split(), "--json"]) == 2, line
"""


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the caps on memory and time are Linux's")
def test_past_a_limit_is_a_quick_and_clear_refusal(write, tmp_path):
    far = openpyxl.Workbook()
    far.active["A1"], far.active["XFD1048576"] = "bid", 1
    far.save(tmp_path / "far.xlsx")
    with zipfile.ZipFile(tmp_path / "model.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("model.json", b" " * (300 << 20))
    rules = {"schema": {"fields": ["domain"]}, "values": dict.fromkeys(map(str, range(200_001)), 1)}
    deep, long = '{"a":' + "[" * 100_000, "top,second,site\n2,1,a\n2,1," + "a" * (20 << 20)
    cases = {
        f"audit {write('long.csv', long)}": "long.csv",
        f"audit {write('long.json', json.dumps({'auctionId': 'a' * (40 << 20), 'adUnits': []}))}": "limit of 16 MiB",
        f"audit {write('deep.json', deep)}": "100 levels",
        f"audit {write('wide.csv', ','.join(f'c{index}' for index in range(3000)))}": "2,000 columns",
        f"audit {tmp_path / 'far.xlsx'}": "30,000,000 cells",
        f"explain {tmp_path / 'model.zip'}": "256 MiB",
        f"explain {write('rules.json', json.dumps(rules))}": "200,000 rules",
        f"run {write('deep.toml', 'a.' * 100_000 + 'a = 1')}": "100 levels",
    }
    done = subprocess.run([sys.executable, "-c", CAPPED, *cases], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    for line, words in zip(done.stdout.splitlines(), cases.values(), strict=True):
        assert words in json.loads(line)["error"]["message"]


@pytest.mark.parametrize(
    ("content", "options", "tops"),
    [
        ("auction_id;bid;floor\n1;1.250;100,50\n2;990;80,25", {}, [990, 1250]),
        ("top;second;area\n1.250;1;2,5\n2.5;1;3,5", {}, [1.25, 2.5]),
        ("site;all\na;1,50 2,75", {"bids": "all"}, [2.75]),
        ('site,bids\na,"$1,250.00, $990.00"', {}, [1250]),
        ("top,second\n€2,€1", {"currency": "USD", "rate": "EUR=2"}, [4]),
        ("site,top,second\na,3,1\nb,2,1\nTotal (2 rows),5,2", {}, [2, 3]),
        ("site,top,second\na,3,1\nb,2,1\nTotal,5", {}, [2, 3]),
        ("auction_id,bid,deal,n\n1,2,,1\n2,9,d,", {"deal": "deal", "weight": "n"}, [2]),
    ],
)
def test_prices_that_are_easily_misread(write, content, options, tops):
    assert sorted(fw.read_log(write("log.csv", content), **options).top) == tops


@pytest.mark.parametrize(
    ("content", "words"),
    [
        ("site;bids\na;1,250|990", "decimal="),
        ("top,second\n€2,€1", 'rate="EUR'),
        ("top,second,floor\n$2,$1,£1", "no rate is ever guessed"),
    ],
)
def test_prices_that_cannot_be_settled(write, content, words):
    with pytest.raises(fw.InputError, match=words):
        fw.read_log(write("log.csv", content), currency="USD")


def test_a_folder_of_mixed_files(write, tmp_path):
    write("a.csv", "top,second,time,city\n2,1,1767225600,Köln\n3,1,1767225600,Café\n".encode("cp1252"))
    write("b.csv", "top,second,time,city\n4,1,1767225600000,Köln\n")
    (tmp_path / ".checkpoints").mkdir()
    write(".checkpoints/a.csv", "top,second,time,city\n9,1,1767225600,Bonn\n")
    log = fw.read_log(tmp_path)
    assert (log.columns.column("city").levels, set(log.time.astype(str))) == (
        ["Café", "Köln"],
        {"2026-01-01T00:00:00.000000"},
    )


def test_seconds_of_the_day_are_no_spreadsheet_dates():
    assert fw.read_log(pd.DataFrame({"top": 2, "second": 1, "time": range(0, 86_400, 60)})).audit.last_time < "1971"


def test_a_spreadsheets_error_is_an_unknown_bid(write):
    audit = fw.read_log(write("log.csv", "auction_id,bid\n1,2\n2,#DIV/0!\n3,NA")).audit
    assert (audit.no_bid_auctions, audit.dropped) == (1, {"bid-not-a-number": 1})


def test_slots_merged_by_a_pages_id_are_noticed(write):
    audit = fw.read_log(write("log.csv", "auctionId,adUnitCode,bid\n1,top,2\n1,side,3")).audit
    assert 'auction_id="auctionId,adUnitCode"' in audit.warnings[0].message
