"""Logs that stream, spill and lie in parts give what small ones do."""

import os
import signal
import subprocess
import sys
import time

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.trials import Week, frame_of
from floorwise.read.columns import survey
from floorwise.simulate.sample import draw

pytestmark = pytest.mark.usefixtures("no_comparison_forest")

SMALL = {"auction": "second-price", "memory_limit": "6MB"}


@pytest.fixture(autouse=True)
def short_head(monkeypatch):
    monkeypatch.setattr(survey, "MOST_ROWS", 100)


@pytest.fixture(scope="module")
def rows():
    return frame_of(draw("exchange", 40_000).rows()).sample(frac=1, random_state=0)


@pytest.fixture(scope="module")
def logs(rows):
    return fw.read_log(rows, auction="second-price"), fw.read_log(rows, **SMALL)


def same(first, second):
    if isinstance(first, dict):
        return first.keys() == second.keys() and all(same(first[key], second[key]) for key in first)
    if isinstance(first, list | tuple):
        return len(first) == len(second) and all(map(same, first, second))
    assert first == (pytest.approx(second, rel=1e-9) if isinstance(second, float) else second)
    return True


def test_the_audit_and_a_backtest_use_every_row(logs, write):
    whole, parts = logs
    assert len(parts) < len(whole) / 5
    assert same(whole.audit.to_dict(), parts.audit.to_dict())
    table = write("floors.csv", "device,floor\nphone,1.2\n*,0.7\n")
    results = [fw.backtest(table, log, against=0.4, unsold_value=0.1).to_dict() for log in logs]
    from_the_sample = ("constant", "price_changes", "break_even_fall")
    assert same(*({key: own for key, own in each.items() if not key.startswith(from_the_sample)} for each in results))


@pytest.mark.parametrize(
    "limits", [{}, {"unsold_value": 0.8, "half_life": "9d"}, {"min_sell_rate": 0.8, "min_floor": 0.1}]
)
def test_the_constant_is_exact(logs, limits):
    found = [fw.fit(log, "constant", refit=True, **limits).policy for log in logs]
    assert found[0].model == found[1].model
    assert found[0].training.model_dump() == found[1].training.model_dump()
    assert fw.backtest(found[0], logs[1]).reason == "seen-in-training"


@pytest.mark.slow
@pytest.mark.parametrize("method", ["forest", "rules"])
def test_the_other_auctions_improve_on_the_sample(logs, method):
    week, parts = Week.of("exchange"), logs[1]
    options = {"fields": "country,size"} if method == "rules" else {}
    policies = [fw.fit(log, method, **options).policy for log in (parts, parts.take(np.arange(len(parts))))]
    every_row, sample_only = week.regrets([each.predict(week.x) for each in policies])
    assert every_row < sample_only


def test_a_log_without_ids_in_any_order():
    bids = np.sort(np.random.default_rng(0).integers(0, 9, (30_000, 2)))
    frames = [pd.DataFrame(each, columns=["second", "top"]) for each in (bids, bids[::-1])]
    first, second = (fw.fit(fw.read_log(frame, **SMALL), "constant").backtest for frame in frames)
    assert same(first.to_dict(), second.to_dict())
    assert first.test_auctions == pytest.approx(7500, rel=0.1)


@pytest.mark.parametrize(
    ("last", "options"),
    [
        ("9001,2026-01-05 10:00:00,7,USD,2.5", {}),
        ("9001,2026-01-05 10:00:00,007,USD,2.5", {}),
        ("9001,2026-01-05 10:00:00,many,USD,2.5", {}),
        ('9001,2026-01-05 10:00:00,7,USD,"$1,234.50"', {}),
        ("9001,25/01/2026 10:00,7,USD,oops\n9002,25/01/2026 10:00,7,USD,3", {}),
        ("9001,2026-01-05 10:00:00,7,USD,ERR\n" * 300 + "9002,2026-01-05 10:00:00,7,USD,$5", {}),
        ("9001,2026-01-05T10:00:00+02:00,7,EUR,2", {"currency": "USD", "rate": "EUR=2"}),
        (",,,,\nauction_id,time,slot,currency,bid\nTotal,x,y,USD,99", {}),
    ],
    ids=lambda value: str(value)[-20:],
)
def test_a_surprise_long_after_the_first_rows(write, monkeypatch, last, options):
    body = "".join(f"{index // 2},2026-01-01 10:00:00,{index // 2 % 5},USD,{index % 7 + 1}\n" for index in range(3000))
    path = write("log.csv", f"auction_id,time,slot,currency,bid\n{body}{last}\n")
    streamed = fw.read_log(path, **options)
    monkeypatch.setattr(survey, "MOST_ROWS", 10**6)
    whole = fw.read_log(path, **options)
    assert streamed.audit == whole.audit
    assert streamed.columns.row_hashes().tolist() == whole.columns.row_hashes().tolist()
    assert type(streamed.columns.column("slot")) is type(whole.columns.column("slot"))


@pytest.mark.parametrize(
    ("first", "last", "words"),
    [
        ("1,3,2,2026-01-01,USD", "2,1,5,2026-01-01,USD", "row 3001: the second bid"),
        ("1,3,2,01/01/2026,USD", "2,3,2,01/02/2026,USD", "date_order="),
        ("1,3,2,2026-01-01,USD", "2,3", "cut short"),
        ("1,3,2,2026-01-01,USD", "1.23457E+18,3,2,2026-01-01,USD", "rounded"),
    ],
)
def test_a_fault_long_after_the_first_rows(write, first, last, words):
    with pytest.raises(fw.InputError, match=words):
        fw.read_log(write("log.csv", "auction_id,top,second,time,currency\n" + f"{first}\n" * 3000 + last))


def test_a_later_file_with_another_column_or_type(rows, tmp_path):
    rows = rows.sort_values("auction_id")
    rows[:3000].drop(columns="visits").to_parquet(tmp_path / "a.parquet")
    rows[3000:6000].to_csv(tmp_path / "b.csv", index=False)
    audit = fw.read_log(tmp_path).audit
    assert (audit.rows, audit.top_sum) == (6000, pytest.approx(fw.read_log(rows[:6000]).audit.top_sum))


@pytest.mark.slow
@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGKILL])
def test_nothing_is_left_behind(rows, tmp_path, stop):
    pd.concat([rows] * 5).to_parquet(tmp_path / "log.parquet")
    (scratch := tmp_path / "scratch").mkdir()
    line = [sys.executable, "-m", "floorwise", "audit", tmp_path / "log.parquet", "--memory-limit", "10MB"]
    options = {"env": os.environ | {"TMPDIR": str(scratch)}, "stderr": subprocess.PIPE, "stdout": subprocess.DEVNULL}
    with subprocess.Popen(line, **options, preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL)) as process:
        while process.poll() is None and not any(scratch.glob("*/in-use")):
            time.sleep(0.02)
        time.sleep(0.5)
        process.send_signal(stop)
        assert b"Traceback" not in process.stderr.read()
    assert process.returncode == (130 if stop == signal.SIGINT else -stop)
    if stop == signal.SIGKILL:
        time.sleep(2)
        rows[:9].to_parquet(tmp_path / "log.parquet")
        subprocess.run(line, **options, check=True)
    assert not list(scratch.iterdir())


@pytest.mark.parametrize("suffix", ["csv", "csv.gz", "parquet"])
def test_many_small_files_read_like_one(rows, logs, tmp_path, suffix):
    for index in range(30):
        some, path = rows[index::30], tmp_path / f"{index:02}.{suffix}"
        some.to_parquet(path, index=False) if suffix == "parquet" else some.to_csv(path, index=False)
    assert same(
        *(
            each.audit.to_dict() | {"files": [], "encoding": None}
            for each in (fw.read_log(tmp_path, auction="second-price"), logs[0])
        )
    )
    if suffix == "csv":
        with (tmp_path / "17.csv").open("a") as file:
            file.write("1," * 30 + "\n")
        with pytest.raises(fw.InputError, match=r"17\.csv"):
            fw.read_log(tmp_path)
