"""A fit takes one screen, hides no warning in silence, and ends with a command that runs."""

import io
import math
import re
import shlex
import sys
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from benchmarks.report_markets import ReportMarket
from floorwise.core.choices import CHOICES, Choice
from floorwise.core.errors import Notice
from floorwise.core.findings import Finding
from floorwise.core.progress import step
from floorwise.present.terminal import print_warnings, showing_progress

THREE = [Choice(name, 0.051, (0.04, 0.062), 0.8, 12345.6, name == "most") for name in CHOICES]
MANY = [Notice(f"code-{number}", f"Trouble number {number}. " + "It takes many words. " * 9) for number in range(8)]
#: How to simulate and to fit each kind of sale, and the command that should come next.
SALES = {
    "second price": ("exchange -n 4000", "--auction second-price --method constant --by device", "export"),
    "first price": ("level -n 4000 --auction first-price", "--auction first-price --method constant", "experiment"),
    "position": ("listings -n 4000", "--auction position --slots 1,0.55,0.3 --quality quality --for sql", "export"),
    "per buyer": ("buyers -n 3000", "--auction second-price --per-buyer eager --for csv", "export"),
    "lots": ("lots -n 1500", "--auction ascending --floor opening_price --multiple-of estimate --for csv", "catalogue"),
    "tenders": (
        "tenders -n 3000",
        "--auction second-price --winner lowest --unsold-value-column outside_cost --for csv",
        "export",
    ),
}


def screen_lines(done):
    return sum(max(1, math.ceil(len(line) / 80)) for line in (done.out + done.err).splitlines())


@pytest.fixture
def alter(monkeypatch):
    """Change the result of every later fit, by a function of its backtest that returns the new fields."""
    real = fw.fit

    def install(changes):
        def fit(*arguments, **options):
            result = real(*arguments, **options)
            return replace(result, backtest=replace(result.backtest, **changes(result.backtest)))

        monkeypatch.setattr(fw, "fit", fit)

    return install


def assert_one_screen(done):
    """Check the length and the ending, and return the next command's arguments."""
    assert done.status == 0 and screen_lines(done) <= 25, done.out + done.err
    verdict, _, last = done.out.splitlines()[-3:]
    assert verdict.startswith("Verdict: ") and last.startswith("Next: ")
    return shlex.split(last.partition("floorwise ")[2])


@pytest.mark.usefixtures("small_ensemble")
@pytest.mark.parametrize("kind", SALES)
def test_each_kind_of_sale_takes_one_screen_and_its_next_command_runs(cli, alter, kind):
    market, options, expected = SALES[kind]
    cli(f"simulate {market} -o bids.csv")
    if kind == "lots":
        pd.read_csv("bids.csv").drop_duplicates("auction_id").head(20).to_csv("NEXT-SALE.csv", index=False)
    alter(lambda scored: {"choices": THREE, "warnings": [*scored.warnings, *MANY]})

    done = cli(f"fit bids.csv {options} --report report.html -o", "my model.json")
    arguments = assert_one_screen(done)
    assert re.search(r"most \(chosen\) +\+5.1% \(\+4.0% to \+6.2%\) +80.0% +12,346", done.out)
    assert all(warning.message in done.err or warning.code in done.out for warning in MANY)
    followed = cli(*arguments)
    assert (arguments[0], followed.status) == (expected, 0), followed.err


@pytest.mark.parametrize("spread, expected", [(0.0, "init"), (0.6, "export")])
def test_a_report_takes_one_screen_with_its_first_changes(cli, alter, spread, expected):
    market, rng = ReportMarket("second price", 0, count=16), np.random.default_rng(0)
    weeks = [(0.6 * market.scale * rng.lognormal(0, spread, 16)).round(2) for _ in range(8)]
    pd.concat([market.trade(floors)[0] for floors in weeks for _ in range(7)]).to_csv("report.csv", index=False)
    alter(lambda scored: {"choices": THREE})

    done = cli("fit report.csv --requests requests --currency USD --varied-at-random -o model.json")
    arguments = assert_one_screen(done)
    assert "floors to change, of which the first" in done.out and "balanced" in done.out
    assert (arguments[0], cli(*arguments).status) == (expected, 0)


def test_a_fit_that_saved_nothing_is_followed_by_one_that_does(cli):
    cli("simulate exchange -n 4000 -o bids.csv")
    done = cli("fit bids.csv --auction second-price --method constant --refit --rate EUR=2 --currency USD --seed 0")
    again = cli(*assert_one_screen(done))
    assert "Saved model.json." in again.out and "fitted again" in again.out


def test_a_warning_that_limits_the_verdict_comes_first_and_verbose_has_all(cli, alter):
    cli("simulate exchange -n 4000 -o bids.csv")
    limit = Finding(MANY[-1].code, MANY[-1].message, allows="experiment")
    notes = [Notice("remark", "A long remark. " * 90)]
    alter(lambda scored: {"warnings": MANY, "notes": notes, "detail": replace(scored.detail, findings=[limit])})

    line = "fit bids.csv --auction second-price --method constant"
    short, full = cli(line), cli(f"{line} --verbose")
    assert_one_screen(short)
    assert MANY[-1].message in short.err and MANY[-2].message not in short.err
    assert re.search(r"Add --verbose for \d more warnings \(.*code-6\), 1 note and every figure", short.out)
    assert all(full.err.count(notice.message) == 1 for notice in [*MANY, *notes])
    assert "best constant" in full.out and full.out.splitlines()[-3:] == short.out.splitlines()[-3:]


@pytest.mark.parametrize("command", ["fit --method constant", "fit --method constant --verbose", "backtest 0.5"])
def test_the_warning_that_is_the_verdicts_reason_is_printed_once(cli, command, rng):
    pd.DataFrame({"auction_id": range(2000), "bid": rng.lognormal(size=2000)}).to_csv("bids.csv", index=False)
    line = f"{command} bids.csv --auction second-price"
    found, done = cli(f"{line} --json").json, cli(line)
    assert found["why"] in [warning["message"] for warning in found["warnings"]]
    assert (done.out + done.err).count(found["why"]) == 1


def test_a_repeated_warning_is_printed_once(capsys):
    print_warnings([MANY[0], MANY[1], MANY[0]])
    assert capsys.readouterr().err.splitlines() == [f"Warning: {warning.message}" for warning in MANY[:2]]


def test_a_pipe_gets_no_progress(capsys):
    with showing_progress():
        step("Reading")
    assert capsys.readouterr() == ("", "")


def test_progress_on_a_terminal_is_one_line_that_goes_away(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setenv("TERM", "xterm")
    monkeypatch.setattr(sys, "stderr", terminal := Terminal())
    with showing_progress():
        step("Reading " + "a long name " * 40)
    up_and_erase = "\x1b[1A\x1b[2K"
    assert terminal.getvalue().count("\n") == 1 and terminal.getvalue().endswith(up_and_erase)


def test_a_statement_has_no_long_tails_of_digits(cli):
    cli("simulate exchange -n 2000 -o bids.csv")
    found = cli("backtest 0.5 bids.csv --auction second-price --by device --statement out.csv --json").json
    written = pd.read_csv("out.csv", dtype=str).revenue
    assert written.str.len().max() <= len("0.12345678")
    assert written.astype(float).tolist() == pytest.approx([own["revenue"] for own in found["segments"]], rel=1e-7)


def test_the_next_command_repeats_no_password_and_no_endless_list(cli, monkeypatch):
    cli("simulate exchange -n 4000 -o bids.csv")
    log = fw.read_log("bids.csv", auction="second-price")
    monkeypatch.setattr("floorwise.read.reading.read_input", lambda *_: log)
    line = "fit --auction second-price --method constant"

    from_database = cli(line, "postgresql://me:hunter2@localhost/ads", "--table", "bids")
    assert "hunter2" not in from_database.out and "--table" in assert_one_screen(from_database)
    assert "LOG..." in assert_one_screen(cli(line, *(f"day-{day}.csv" for day in range(300))))
