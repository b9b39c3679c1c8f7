"""Fetching reports with Google's real clients, which can reach nothing but a stand-in on loopback."""

import socket
import subprocess
import sys
import traceback
from datetime import date, datetime
from functools import partial
from pathlib import Path
from types import SimpleNamespace

import google.auth
import numpy as np
import pytest
from google.ads import admanager_v1
from google.auth.exceptions import DefaultCredentialsError
from google.oauth2.credentials import Credentials
from googleapiclient import discovery

import floorwise as fw
from floorwise.core.errors import CheckFailed, InputError
from floorwise.nightly.pull import ad_manager, admob
from floorwise.nightly.pull.fetching import fetch_report
from floorwise.nightly.pull.settings import DIMENSIONS, PullSettings, log_options_for
from floorwise.nightly.pull.vendor import Span
from floorwise.nightly.store import Store
from floorwise.read.files.settings import validated
from tests.nightly.google_stand_in import (
    ADMOB_ACCOUNT,
    ADMOB_REPORT,
    NETWORK,
    PUBLISHER,
    TOKEN,
    StandIn,
    serving,
    usual_traffic,
)

SECRET = "a-fake-secret"
ACCOUNTS = {"admob": PUBLISHER, "ad-manager": NETWORK}
ROWS_CALL = {"admob": ":generate", "ad-manager": ":fetchRows"}
DELAYED = [{"type": "DATA_DELAYED", "description": "Processing is slow."}]
both = pytest.mark.parametrize("source", ACCOUNTS)


@pytest.fixture(autouse=True)
def vendor(monkeypatch):
    """The stand-in. The clients get its address and fake credentials, and never wait between tries."""
    stand_in = StandIn()
    with serving(stand_in) as port:
        url = f"http://127.0.0.1:{port}"
        credentials = Credentials(
            TOKEN, refresh_token=SECRET, token_uri=f"{url}/token", client_id="a-client", client_secret=SECRET
        )
        monkeypatch.setattr(google.auth, "default", lambda scopes: (credentials, None))
        for module, name in (
            (discovery, "build"),
            (admanager_v1, "NetworkServiceClient"),
            (admanager_v1, "ReportServiceClient"),
        ):
            monkeypatch.setattr(module, name, partial(getattr(module, name), client_options={"api_endpoint": url}))

        look_up = socket.getaddrinfo

        def only_the_stand_in(host, service, *rest, **more):
            if (host, service) != ("127.0.0.1", port):
                pytest.fail(f"a client asked for {host}:{service}")
            return look_up(host, service, *rest, **more)

        monkeypatch.setattr(socket, "getaddrinfo", only_the_stand_in)
        monkeypatch.setenv("no_proxy", "*")
        monkeypatch.setattr("time.sleep", lambda seconds: None)
        yield stand_in
    assert stand_in.faults == []


@pytest.fixture
def folder(tmp_path):
    return tmp_path / "reports"


@pytest.fixture
def pull(folder):
    """Fetch at noon in Los Angeles on a day of March 2026, or at a stated time."""

    def fetch(source, when, **settings):
        moment = datetime.fromisoformat(when if isinstance(when, str) else f"2026-03-{when:02}T20:00Z")
        return fetch_report(settings_for(source, **settings), folder, int(moment.timestamp()) * 1_000_000)

    return fetch


@pytest.fixture
def fails(pull, folder, monkeypatch):
    """Return the error of a fetch, which must change no file and show no secret."""

    def fetch(source, when, **settings):
        monkeypatch.setattr(ad_manager, "_RETRY", ad_manager._RETRY.with_delay(0.01, 1e3, 4).with_timeout(2))
        before = {path: path.read_bytes() for path in folder.glob("*")}
        with pytest.raises(InputError) as caught:
            pull(source, when, **settings)
        assert {path: path.read_bytes() for path in folder.glob("*")} == before
        shown = "".join(traceback.format_exception(caught.value))
        assert TOKEN not in shown and SECRET not in shown
        return caught.value

    return fetch


def settings_for(source, **settings):
    return PullSettings(source=source, account=ACCOUNTS[source], **{"first_days": 7} | settings)


def march(first, last):
    return Span(date(2026, 3, first), date(2026, 3, last)).days


def codes(fetched):
    return [notice.code for notice in fetched.notices]


def check_holds(folder, days, traffic=usual_traffic):
    """Check that the reader finds each of these days once, with just the vendor's figures."""
    report = fw.read_log(folder)
    read = zip(
        report.timestamps.view("M8[us]").astype("M8[D]").tolist(),
        report.requests,
        report.impressions,
        np.round(report.revenue * 1e6),
        strict=True,
    )
    assert sorted(read) == sorted((day, *totals) for day in days for totals in traffic(day).values())
    return report


@both
def test_the_first_fetch_is_read_as_a_report(source, pull, folder):
    fetched = pull(source, 12, first_days=11)
    assert [path.name for path in fetched.paths] == [f"{day}.csv" for day in march(1, 11)]
    assert (fetched.time_zone, fetched.currency, fetched.notices) == ("America/Los_Angeles", "EUR", [])

    report = check_holds(folder, march(1, 11))
    assert (report.terms.currency, report.audit.features, report.findings) == ("EUR", ["ad_unit", "country"], [])
    frame = fw.read_log(folder, **log_options_for(settings_for(source))).to_frame()
    assert set(frame["country"]) == {"DE", "NA", "US"}
    assert {unit.rpartition("/")[2] for unit in frame["ad_unit"]} == {"111", "222"}
    assert not any(TOKEN in path.read_text() for path in folder.iterdir())


@pytest.fixture
def night(cli, write, monkeypatch):
    """Run the job with ``[pull]``, at a time on the clock. 20:00 in UTC is about noon in Los Angeles."""

    def run(source, flags="", when="2026-03-12T20:00Z", logs='"reports"', settings="", tables=""):
        monkeypatch.setattr(fw.job, "time", SimpleNamespace(time=datetime.fromisoformat(when).timestamp))
        pull = f'[pull]\nsource = "{source}"\naccount = "{ACCOUNTS[source]}"\nFirst-Days = 7\n'
        write("floorwise.toml", f'logs = {logs}\nlive = "floors.csv"\ntarget = "csv"\n{settings}\n{pull}{tables}')
        return cli(f"run floorwise.toml --json {flags}")

    return run


@pytest.mark.parametrize(("source", "baseline"), [("admob", "as-it-was"), ("ad-manager", "no-reserve")])
def test_a_night_fetches_its_report_and_publishes(source, baseline, night, folder):
    first = night(source).json
    check_holds(folder, march(5, 11))
    assert (first["action"], first["evidence"]["baseline"], first["evidence"]["currency"]) == (
        "publish",
        baseline,
        "EUR",
    )
    assert fw.load("floors.csv").model.currency == "EUR"
    assert Path(first["checklist"]).read_text().startswith("ad_unit,country,from,to")

    assert night(source).json["action"] == "nothing-new"
    assert night(source, when="2026-03-13T20:00Z").json["evidence"]["last_time"].startswith("2026-03-12")
    check_holds(folder, march(5, 12))


@pytest.mark.parametrize("flags", ["", "--dry-run"])
def test_a_nights_days_are_those_of_the_account(night, vendor, pull, flags):
    vendor.zone = "Asia/Tokyo"
    when = "2026-03-11T20:00Z"  # 11 March is over there, but not in UTC
    pull("admob", when)
    evidence = night("admob", flags, when).json["evidence"]
    assert (evidence["last_time"][:10], evidence["currency"]) == ("2026-03-11", "EUR")
    refusal = night("admob", flags, when, settings='time_zone = "Europe/Berlin"').json["error"]
    assert refusal["code"] == "bad-option" and "Asia/Tokyo" in refusal["message"]


def test_only_a_real_night_fetches(night, vendor, folder):
    for flags in ("--dry-run", "--as-of 2026-03-12"):
        assert "No day has been fetched" in night("admob", flags).json["error"]["message"]
    assert not vendor.paths and not folder.exists()

    night("admob")
    vendor.paths.clear()
    actions = [night("admob", flags).json["action"] for flags in ("--dry-run", "--as-of 2026-03-13", "--rollback", "")]
    assert (actions, vendor.paths) == (["nothing-new", "nothing-new", "rollback", "held"], [])


def test_a_night_fetches_only_under_the_lock(night, vendor, tmp_path):
    with Store(tmp_path / "floors.csv", tmp_path / "floorwise-state").locked():
        assert (night("admob").json["error"]["code"], vendor.paths) == ("already-running", [])


def test_a_night_passes_on_the_vendors_warnings(night, vendor):
    vendor.warn = lambda first, last: [{"type": "OTHER", "description": "Figures are odd."}]
    for action in ("publish", "nothing-new"):
        done = night("admob").json
        assert done["action"] == action
        assert [warning["code"] for warning in done["warnings"] if "are odd" in warning["message"]] == [
            "vendor-warning"
        ]


def test_a_night_stops_if_the_vendor_fails(night, vendor):
    vendor.failures[":generate"] = [503] * 50
    done = night("admob")
    assert (done.status, done.json["error"]["code"], Path("floors.csv").exists()) == (1, "source-unavailable", False)


def test_the_table_log_outranks_what_pull_implies(night):
    evidence = night("admob", tables='[log]\nbaseline = "no-floor"\nfeatures = ["country"]').json["evidence"]
    assert (evidence["baseline"], evidence["features"]) == ("no-reserve", ["country"])


@pytest.mark.parametrize("logs", ['"reports/*.csv"', '["one", "two"]', "[]", '"sqlite:///reports.db"'])
def test_pull_needs_one_local_folder(night, vendor, logs):
    done = night("admob", logs=logs)
    assert (done.status, vendor.paths) == (2, []) and "one local folder" in done.json["error"]["message"]


@both
def test_every_label_is_in_the_specification(source, pull, folder):
    labels = list(DIMENSIONS[source])
    pull(source, 12, labels=labels)
    assert check_holds(folder, march(5, 11)).audit.features == labels


def test_the_scopes_are_in_the_specifications():
    assert admob.AdMob.scope in set(ADMOB_ACCOUNT["scopes"]) & set(ADMOB_REPORT["scopes"])
    assert (
        ad_manager.AdManager.scope in admanager_v1.services.report_service.transports.ReportServiceTransport.AUTH_SCOPES
    )


@pytest.mark.parametrize(("source", "unit"), [("admob", f"ca-app-{PUBLISHER}/222"), ("ad-manager", 222)])
def test_filters(source, unit, pull, folder):
    pull(source, 12, filters={"ad_unit": unit, "country": ["US", "DE"]})
    check_holds(folder, march(5, 11), lambda day: {at: usual_traffic(day)["222", at] for at in ("US", "DE")})


@both
@pytest.mark.parametrize(
    ("zone", "now", "last"),
    [
        ("America/Los_Angeles", "2026-03-12T10:59Z", "2026-03-10"),
        ("America/Los_Angeles", "2026-03-12T11:00Z", "2026-03-11"),
        ("Asia/Tokyo", "2026-03-12T19:00Z", "2026-03-12"),
    ],
)
def test_a_day_is_finished_four_hours_after_the_accounts_midnight(source, zone, now, last, pull, vendor):
    vendor.zone = zone
    pull(source, now, first_days=1)
    assert vendor.spans == [(last, last)]


@both
def test_revisions_replace_their_days_and_a_new_name_is_no_new_cell(source, pull, vendor, folder):
    def revised(day):
        factor = 2 if day.day >= 9 else 1
        return {cell: tuple(factor * total for total in totals) for cell, totals in usual_traffic(day).items()}

    pull(source, 12)
    vendor.traffic, vendor.unit_name = revised, "バナー"
    pull(source, 13)
    pull(source, 13)
    assert vendor.spans[1:] == [("2026-03-09", "2026-03-12"), ("2026-03-10", "2026-03-12")]
    assert check_holds(folder, march(5, 12), revised).audit.features == ["ad_unit", "country"]


@both
def test_missed_nights_and_lost_files_are_made_up(source, pull, vendor, folder):
    pull(source, 12)
    (folder / "2026-03-06.csv").unlink()
    pull(source, 29)
    assert vendor.spans[1:] == [("2026-03-06", "2026-03-06"), ("2026-03-09", "2026-03-28")]
    check_holds(folder, march(5, 28))


def test_more_first_days_reach_further_back(pull, folder):
    pull("admob", 12)
    pull("admob", 12, first_days=10)
    check_holds(folder, march(2, 11))


def test_a_run_that_was_cut_short_is_finished_by_the_next(pull, folder, monkeypatch):
    pull("admob", 12)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        outcomes = [KeyboardInterrupt, None, None]

        def sync(descriptor):
            if failure := outcomes.pop():
                raise failure

        patch.setattr("os.fsync", sync)
        pull("admob", 20)
    check_holds(folder, march(5, 11))
    pull("admob", 28)
    check_holds(folder, march(5, 27))


@both
def test_a_day_without_rows_is_awaited_until_a_later_one_has_some(source, pull, vendor, folder):
    vendor.traffic = lambda day: usual_traffic(day) if day.day == 6 else {}
    fetched = pull(source, 12)
    assert codes(fetched) == ["day-left-out"] and "2026-03-07 to 2026-03-11" in fetched.notices[0].message

    vendor.traffic = usual_traffic
    assert pull(source, 13).notices == []
    check_holds(folder, march(6, 12))


@both
def test_an_empty_reply_erases_no_day(source, pull, vendor, folder):
    pull(source, 12)
    vendor.traffic = lambda day: {} if day.day == 9 else usual_traffic(day)
    assert codes(pull(source, 13)) == ["day-left-out"]
    check_holds(folder, march(5, 12))


@both
def test_a_first_report_with_no_rows_is_refused(source, fails, folder):
    assert fails(source, 12, filters={"country": "FR"}).code == "empty-log"
    assert not folder.exists()


@both
@pytest.mark.parametrize(
    ("totals", "expected"), [((0, 1, 900), []), ((None, 1, 9_000_000), ["rows-dropped"]), ((5, 1, -900), [])]
)
def test_rows_that_the_reader_would_refuse_are_left_out(source, totals, expected, pull, vendor, folder):
    vendor.traffic = lambda day: usual_traffic(day) | {("111", "FR"): totals}
    assert codes(pull(source, 12)) == expected
    check_holds(folder, march(5, 11))


@pytest.mark.parametrize("name", ["", "a;b;c\td\n2026-03-05,1", "Total"])
def test_odd_names_empty_labels_and_days_of_one_row_are_read(name, pull, vendor, folder):
    def sparse(day):
        return {("111", "US"): (7, 0, 0)} if day.day % 2 else usual_traffic(day) | {("222", ""): (40, 30, 20_000)}

    vendor.traffic, vendor.unit_name = sparse, name
    pull("ad-manager", 12)
    assert check_holds(folder, march(5, 11), sparse).audit.features == ["ad_unit", "country"]


@both
def test_a_missing_revenue_is_not_zero(source, pull, vendor, folder):
    vendor.traffic = lambda day: usual_traffic(day) | ({("111", "DE"): (900, 800, None)} if day.day == 11 else {})
    pull(source, 12)
    assert "day-left-out" in [finding.code for finding in check_holds(folder, march(5, 10)).findings]


def test_a_reply_at_the_limit_is_split_by_dates(pull, vendor, folder, monkeypatch):
    monkeypatch.setattr(admob, "_MAX_ROWS", 18)
    pull("admob", 12)
    assert len(vendor.spans) == 7
    check_holds(folder, march(5, 11))


def test_one_day_at_the_limit_is_refused(fails, monkeypatch):
    monkeypatch.setattr(admob, "_MAX_ROWS", 5)
    assert fails("admob", 12).code == "too-large"


@pytest.mark.parametrize(("delayed_from", "taken"), [(11, march(5, 8)), (1, [])])
def test_delayed_figures_are_not_taken(delayed_from, taken, pull, vendor, folder):
    def behind(day):
        return usual_traffic(day) if day.day < delayed_from else {("111", "US"): (10, 1, 1)}

    vendor.traffic = behind
    vendor.warn = lambda first, last: DELAYED if last.day >= delayed_from else []
    fetched = pull("admob", 12)
    assert codes(fetched) == ["vendor-warning"] and [path.stem for path in fetched.paths] == list(map(str, taken))
    assert pull("admob", 20).paths == []

    vendor.traffic, vendor.warn = usual_traffic, lambda first, last: []
    assert pull("admob", 25).notices == []
    check_holds(folder, march(5, 24))


def test_other_warnings_are_passed_on(pull, vendor):
    vendor.warn = lambda first, last: [{"type": "DATA_BEFORE_ACCOUNT_TIMEZONE_CHANGE", "description": "On 6 March."}]
    fetched = pull("admob", 12)
    assert len(fetched.paths) == 7 and "On 6 March" in fetched.notices[0].message


def test_pages_are_followed_through_passing_failures(pull, vendor, folder):
    vendor.page_rows = 10
    vendor.failures.update({":fetchRows": [None, 429, None, 503], "/runs/": [429], ":run": [503]})
    pull("ad-manager", 12)
    assert sum(path.endswith(":fetchRows") for path in vendor.paths) == 5 + 2
    check_holds(folder, march(5, 11))


def test_admob_is_asked_again_after_a_passing_failure(pull, vendor, folder):
    vendor.failures.update({":generate": [429, 503]})
    pull("admob", 12)
    check_holds(folder, march(5, 11))


@both
@pytest.mark.parametrize(
    ("status", "code", "words"),
    [
        (400, "bad-source", "labels and filters"),
        (401, "bad-source", "Sign in again"),
        (403, "bad-source", "denied access"),
        (429, "source-unavailable", "quota"),
        (503, "source-unavailable", "again later"),
    ],
)
def test_a_refusal_names_its_cause(source, status, code, words, pull, fails, vendor, folder):
    pull(source, 12)
    (folder / "2026-03-06.csv").unlink()  # so that one reply is in before the next fails
    vendor.failures[ROWS_CALL[source]] = [None] + [status] * 1000
    error = fails(source, 14)
    assert error.code == code and words in error.message
    assert isinstance(error, CheckFailed) == (code == "source-unavailable")


@pytest.mark.parametrize(
    ("source", "alter", "words"),
    [
        ("admob", lambda messages: messages[:-1], "incomplete"),
        ("admob", lambda messages: [*messages[:3], {"error": {"code": 500}}], "incomplete"),
        (
            "admob",
            lambda messages: [{"row": {"dimensionValues": {"DATE": {"value": "20260312"}}}}, messages[-1]],
            "read",
        ),
        ("admob", lambda messages: b"<html>", "cannot be read"),
        ("admob", lambda messages: None, "could not be reached"),
        ("ad-manager", lambda page: page | {"rows": page["rows"][1:]}, "incomplete"),
        ("ad-manager", lambda page: b"<html>", "cannot be read"),
        ("ad-manager", lambda page: None, "could not be reached"),
    ],
)
def test_a_broken_reply_is_not_taken(source, alter, words, fails, vendor):
    vendor.alter = alter
    error = fails(source, 12)
    assert error.code == "source-unavailable" and words in error.message


def test_money_of_an_unclear_unit_is_refused(fails, vendor):
    def with_whole_money(page):
        page["rows"][0]["metricValueGroups"][0]["primaryValues"][2] = {"intValue": "620000"}
        return page

    vendor.alter = with_whole_money
    assert "unit is unclear" in fails("ad-manager", 12).message


def test_a_report_that_never_finishes(fails, vendor, monkeypatch):
    monkeypatch.setattr(ad_manager, "_REPORT_SECONDS", 1)
    vendor.polls_needed = float("inf")
    assert "did not finish" in fails("ad-manager", 12).message


def test_a_report_that_fails_as_it_runs(fails, vendor):
    vendor.run_error = (3, "Too many rows.")
    assert "refused the report (Too many rows)" in fails("ad-manager", 12).message


@both
def test_no_credentials(source, fails, vendor, monkeypatch):
    def none_found(scopes):
        raise DefaultCredentialsError(f"The file {SECRET} is not valid.")

    monkeypatch.setattr(google.auth, "default", none_found)
    assert "GOOGLE_APPLICATION_CREDENTIALS" in fails(source, 12).message
    assert vendor.paths == []


@pytest.mark.parametrize(("source", "module"), [("admob", "googleapiclient"), ("ad-manager", "google.ads")])
def test_a_missing_extra(source, module, fails, monkeypatch):
    monkeypatch.setitem(sys.modules, module, None)
    assert "floorwise[google]" in fails(source, 12).message


@both
def test_an_unknown_zone(source, fails, vendor):
    vendor.zone = "Mars/Olympus"
    assert "tzdata" in fails(source, 12).message


def test_a_folder_holds_one_report(pull, fails, folder):
    pull("admob", 12)
    assert "[pull] labels" in fails("admob", 13, labels=["country"]).message
    assert "[pull] filters" in fails("admob", 13, filters={"country": "US"}).message
    assert "[pull] source" in fails("ad-manager", 13).message

    (folder / ".pulled.json").write_text("{")
    assert fails("admob", 13).code == "bad-file"
    (folder / "export.csv").write_text("Date,Ad requests\n")
    assert "export.csv" in fails("admob", 13).message


@pytest.mark.parametrize(
    ("changes", "words"),
    [
        ({"source": "max", "labels": ["app"]}, "source is 'max'"),
        ({"account": "ca-app-pub-1~2"}, "publisher id"),
        ({"source": "ad-manager"}, "network code"),
        ({"labels": ["site"]}, "admob has no label 'site'"),
        ({"labels": ["app", "app"]}, "each label once"),
        ({"labels": []}, "at least 1"),
        ({"filters": {"city": "Paris"}}, "no label 'city'"),
        ({"source": "ad-manager", "account": 123, "filters": {"ad_unit": "Banner"}}, "by its id"),
        ({"first_days": 0}, "first_days is 0"),
        ({"endpoint": "x"}, "not an option"),
    ],
)
def test_bad_settings(changes, words):
    with pytest.raises(InputError, match=words):
        validated(PullSettings, {"source": "admob", "account": PUBLISHER} | changes, "[pull] ")


def test_the_clients_are_imported_only_to_fetch():
    script = "import sys, floorwise.nightly.pull.fetching; print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert not {"google.auth", "google.ads", "googleapiclient", "numba"} & set(modules)
