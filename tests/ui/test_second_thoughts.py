"""The page when its user cancels, swaps a file, changes an answer, opens a second tab or closes the terminal."""

import html
import re
import signal
import subprocess
import sys
import time
from datetime import date, timedelta
from os import environ
from urllib.parse import urlencode

import pytest
from playwright.sync_api import expect

import floorwise as fw
from tests.ui.served import served
from tests.ui.test_server import BIDS, STUDY, ask, once_read

FIRST_DAY = date(2026, 3, 1)
SEALED = {"auction": "second-price", "winner": "highest"}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    with served(tmp_path_factory.mktemp("page")) as running:
        running.clock.write_text("2026-03-15T09:00:00+00:00")
        yield running


def report(days):
    rows = [f"{FIRST_DAY + timedelta(day)},{country},9000,8000,9.5\n" for day in days for country in ("US", "DE")]
    return "date,country,requests,impressions,revenue\n" + "".join(rows)


class Study:
    def __init__(self, server, number):
        self.url = server.url
        self.address = f"study/{number:016x}"

    def add(self, name, text):
        assert ask(self.url, f"{self.address}/files/logs?name={name}", "PUT", text).status == 200

    def send(self, step, **form):
        ask(self.url, f"{self.address}/{step}", "POST", urlencode(form))

    def read(self, step):
        return once_read(self.url, f"{self.address}/{step}")

    def problems(self, step):
        found = re.findall(r'role="alert" tabindex="-1">([^<]*)', self.read(step))
        return [html.unescape(text) for text in found]

    def begin_with_a_report(self, **answers):
        self.add("week.csv", report(range(7, 14)))
        self.send("sale", auction="report")
        self.send("limits", currency="USD", **answers)

    def start_plan(self):
        """Return the name of the plan that the study leads to."""
        self.send("limits", go="result")
        assert self.problems("result") == []
        return ask(self.url, f"{self.address}/result").headers["Location"].rpartition("/job/")[2]


def test_a_cancelled_plan_leaves_nothing_and_can_be_started_again(server):
    study = Study(server, 1)
    study.begin_with_a_report(job_name="cancelled")
    study.send("limits", go="result")
    work = re.search(r"work/\w+", ask(server.url, f"{study.address}/result").text)[0]
    while '"Starting"' in ask(server.url, work).text:
        time.sleep(0.01)
    ask(server.url, f"{work}/cancel", "POST")
    assert "Cancelled" in study.read("result")
    assert not (server.plans / "cancelled").exists()

    assert study.start_plan() == "cancelled"
    plan = server.plans / "cancelled"
    assert fw.job.status(plan / "floorwise.toml").message
    files = [path for path in plan.rglob("*") if path.is_file()]
    assert [path.name for path in files if bytes(server.scratch) in path.read_bytes()] == []

    # With a further file, it is another plan.
    study.add("earlier.csv", report(range(7)))
    assert study.start_plan() == "cancelled-2"
    assert len(list((server.plans / "cancelled-2" / "reports").iterdir())) == 2


def test_a_plan_starts_from_one_floor_and_passes_over_the_choice_of_a_fit(server):
    study = Study(server, 2)
    study.begin_with_a_report(job_name="flat", against="0.4", min_floor="0.6", choose="careful")
    status = fw.job.status(server.plans / study.start_plan() / "floorwise.toml")
    assert [float(row.cells[1]) for row in status.checklist] == [0.4, 0.4]


def test_a_tick_in_one_tab_is_not_undone_by_a_tick_in_another(server, browser):
    study = Study(server, 3)
    study.begin_with_a_report(job_name="tabs", min_floor="0.6")
    name = study.start_plan()
    with browser.new_context() as context:
        tabs = [context.new_page(), context.new_page()]
        for tab in tabs:
            tab.goto(f"{server.url}job/{name}")
        for row, tab in enumerate(tabs):
            with tab.expect_response(lambda response: response.status == 204):
                tab.get_by_role("checkbox").nth(row).check()
            expect(tabs[1 - row].get_by_role("checkbox").nth(row)).to_be_checked()
    assert [row.made for row in fw.job.status(server.plans / name / "floorwise.toml").checklist] == [True, True]


def test_roles_are_forgotten_with_the_columns_that_had_them(server):
    study = Study(server, 4)
    study.add("old.csv", "auction_id,bid,site,zone\n" + "".join(f"{row // 2},{1 + row % 7},a,b\n" for row in range(99)))
    study.send("sale", **SEALED)
    study.read("columns")
    study.send("columns", **{"role:auction_id": "", "role:bid": "bid", "role:site": "", "role:zone": "unused"})

    study.send("files", remove="old.csv")
    study.add("new.csv", BIDS.replace("bid", "offer"))
    study.send("columns", **{"role:auction_id": "", "role:offer": "bid"})
    assert study.problems("columns") == []


def test_a_cancelled_first_look_starts_again_whatever_the_answers(server):
    study = Study(server, 5)
    study.add("bids.csv", BIDS)
    study.send("columns", **SEALED, **{"role:auction_id": "bid", "role:bid": "bid"})
    work = re.search(r"work/\w+", ask(server.url, f"{study.address}/columns").text)[0]
    ask(server.url, f"{work}/cancel", "POST")
    study.send("columns", go="columns")
    assert study.problems("columns") == ["'auction_id' and 'bid' have the same role. Give it to one."]


def test_a_plan_with_broken_settings_offers_no_download(server):
    (server.plans / "broken").mkdir(parents=True)
    (server.plans / "broken" / "floorwise.toml").write_text("logs = ")
    assert ask(server.url, "job/broken/download/floors").status == 404


@pytest.mark.skipif(sys.platform == "win32", reason="Windows has no such signal")
def test_uploads_are_gone_once_the_terminal_is_closed(tmp_path):
    program = "import pathlib, signal, floorwise.ui.running as ui; signal.signal(signal.SIGHUP, signal.SIG_DFL); "
    program += "ui.serve_page([], pathlib.Path('plans'), 0, lambda url: print(url, flush=True))"
    environment = environ | {"TMPDIR": str(tmp_path)}
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE, env=environment) as server:
        try:
            url = server.stdout.readline().decode().strip()
            assert ask(url, f"{STUDY}/files/logs?name=bids.csv", "PUT", BIDS).status == 200
        finally:
            server.send_signal(signal.SIGHUP)
    assert list(tmp_path.iterdir()) == []
