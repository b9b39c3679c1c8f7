"""No command destroys a file, publishes a person's data, prints a password, or guesses a unit."""

import gzip
import json
import sqlite3
from contextlib import closing
from pathlib import Path

import numpy as np
import pandas as pd
import pytest

import floorwise as fw
from floorwise.core.errors import redacted
from floorwise.core.personal import is_personal

FIT = "fit logs/a.csv --auction second-price --for csv"
JOB = 'logs = "logs"\nlive = "floors.csv"\ntarget = "csv"\n{top}\n[log]\nauction = "second-price"\n{log}\n'


@pytest.fixture
def folder(cli, by_bid, rng):
    """A user's files. Returns what tells whether they are all as they were."""
    Path("logs").mkdir()
    rows = by_bid(
        rng.lognormal(0, 0.9, (2000, 2)), time=pd.date_range("2026-01-01", periods=2000, freq="4min"), floor=0.01
    )
    rows.assign(currency="USD").to_csv("logs/a.csv", index=False)
    rows.assign(currency="USD", auction_id=rows.auction_id + 5000).to_csv("logs/b.csv", index=False)
    rows.to_parquet("old.parquet")
    Path("old.csv.gz").write_bytes(gzip.compress(Path("logs/a.csv").read_bytes()))
    Path("notes.txt").write_text("Ask about the floors.\n")
    Path("floors.csv").write_text("floor,currency\n0.01,USD\n")
    with closing(sqlite3.connect("sales.db")) as connection:
        rows.to_sql("bids", connection)
    before = {path: path.read_bytes() for path in Path().rglob("*") if path.is_file()}
    return lambda: all(path.read_bytes() == content for path, content in before.items())


@pytest.mark.parametrize(
    "line",
    [
        "fit sqlite:///sales.db --table bids --auction second-price -o sales.db --overwrite",
        f"{FIT} -o sales.db --overwrite",
        f"{FIT} -o logs/a.csv --overwrite",
        "fit --auction second-price --report logs/a.csv logs/b.csv",
        f"{FIT} -o notes.txt",
        f"{FIT} -o floors.csv",
        f"{FIT} --rejects logs/b.csv",
        "simulate exchange -n 100 -o logs/a.csv",
        "simulate exchange -n 100 -o old.parquet",
        "simulate exchange -n 100 -o new.csv --truth old.csv.gz",
        "simulate exchange -n 100 --under floors.csv -o floors.csv --overwrite",
        "export 0.5 --for csv -o logs/a.csv",
        "export 0.5 --for sql -o floors.csv",
        "predict 0.5 logs/a.csv -o logs/b.csv",
        "experiment plan 0.5 logs/a.csv --auction second-price --against 0 -o logs/b.csv",
        "demo --report notes.txt",
    ],
)
def test_no_command_destroys_a_file(cli, folder, line):
    result = cli(f"{line} --json")
    assert (result.status, result.json["error"]["code"] in ("output-exists", "output-is-input"), folder()) == (
        2,
        True,
        True,
    )


@pytest.mark.parametrize("name", ["logs/a.csv", "floors.csv", "sales.db", "job.toml"])
@pytest.mark.parametrize("setting", ["report", "rejects"])
def test_nor_does_the_nightly_job(cli, folder, name, setting):
    line = f'{setting} = "{name}"'
    Path("job.toml").write_text(
        JOB.format(top=line * (setting == "report"), log="overwrite = true\n" + line * (setting == "rejects"))
    )
    assert (cli("run job.toml --as-of 2026-01-07").status, folder()) == (2, True)


def test_nor_does_python(folder):
    result = fw.fit(fw.read_log("logs/a.csv", auction="second-price"), "constant")
    calls = [
        lambda: result.policy.save("logs/b.csv"),
        lambda: fw.write_report(result, "logs/a.csv", overwrite=True),
        lambda: fw.export(0.5, "old.parquet", target="csv"),
        lambda: fw.read_log("logs/a.csv", rejects="logs/b.csv"),
    ]
    for call in calls:
        with pytest.raises(fw.InputError, match=r"Choose another output|left as it is"):
            call()
    assert folder()
    result.policy.save("notes.txt", overwrite=True)
    assert fw.load("notes.txt") == result.policy


@pytest.mark.parametrize(
    "line",
    [
        f"{FIT} -o m.json --report r.html --rejects left.csv",
        *(f"simulate level -n 50 -o out.{ending}" for ending in ("csv", "tsv.gz", "jsonl", "parquet")),
        *(f"export 0.5 --currency USD --for {target} -o out" for target in ("csv", "prebid-js", "sql", "onnx")),
        "experiment plan 0.5 logs/a.csv --auction second-price --against 0 -o floors.csv",
    ],
)
def test_a_file_replaces_its_like(cli, folder, line):
    assert [cli(line).status for _ in range(2)] == [0, 0]


@pytest.mark.parametrize(
    ("name", "label", "expected"),
    [
        *((name, "x", True) for name in ("user_email", "visitorIP", "Bidder Name", "page.user.id", "email_sha256")),
        *(
            (name, "x", False)
            for name in ("user_country", "has_email", "ip_country", "site_name", "zip", "trip", "phone")
        ),
        *(("note", label, True) for label in ("a@b.example", "10.1.2.3", "2001:db8::1", "+44 20 7946 0000")),
        *(
            ("page", f"https://a.example/?{query}", True)
            for query in ("page=2", "token=abcdef", "x=1&s=0123456789abcdef0")
        ),
        *(("page", label, False) for label in ("https://a.example/news/2", "logo@2x.png", "12:30:45", "300x250")),
        *((name, "x", True) for name in ("new_user_id", "new_email")),
        ("browser_version", "120.0.0.0", False),
    ],
)
def test_personal_data_by_name_or_by_value(name, label, expected):
    assert is_personal(name, {label: 1}) == expected


def test_personal_data_reaches_no_output(cli, by_bid, rng):
    who = rng.integers(0, 40, 6000)
    bids = rng.lognormal(0, 0.6, (6000, 2)) * 2.0 ** (who % 5)[:, None] * np.where(who, 1, 30)[:, None]
    page = np.where(who, np.char.add("/p", (who % 5).astype(str)), "/p?token=secret123")
    rows = by_bid(bids, contact=[f"secret{number}@example.com" for number in who], page=page)
    rows["bidder"] = "secret-" + rows.bidder + "@example.com"
    rows.loc[:20, "bid"] = -1
    rows.to_csv("a.csv", index=False)
    for method in ("rules", "forest"):
        line = f"fit a.csv --auction second-price --method {method} -o m.json --report r.html --rejects left.csv --json"
        result = cli(line)
        assert result.json["features"] == ["page"]
        written = result.out + result.err + "".join(Path(name).read_text() for name in ("m.json", "r.html", "left.csv"))
        assert "@example.com" not in written and "secret123" not in written
    named = fw.fit(fw.read_log("a.csv", auction="second-price", features="contact"), "rules").policy
    assert (named.features, {context["contact"] for context in named.profile.contexts}) == (["contact"], {None})


def test_the_nightly_job_publishes_other_fields_only_if_told(cli, by_bid, rng):
    tier = rng.integers(0, 2, 4000)
    time = pd.date_range("2026-01-01", periods=4000, freq="2min")
    Path("logs").mkdir()
    by_bid(rng.lognormal(2 * tier[:, None], 0.9, (4000, 2)), time=time, income=np.where(tier, "high", "low")).to_csv(
        "logs/a.csv", index=False
    )
    for top, is_named in (("", False), ('fields = "income"', True)):
        Path("job.toml").write_text(JOB.format(top=top, log=""))
        night = cli("run job.toml --as-of 2026-01-07 --dry-run --json").json
        assert ("income" in night["evidence"]["features"], "not-published" in json.dumps(night)) == (
            is_named,
            not is_named,
        )


def test_prebid_needs_a_known_unit_also_by_way_of_csv(cli, by_bid, rng):
    by_bid(1e6 * rng.lognormal(0, 0.9, (4000, 2))).to_csv("a.csv", index=False)
    fit = "fit a.csv --auction second-price --currency USD -o m.json --json"
    assert cli(f"{fit} --for prebid-js").json["error"]["code"] == "missing-price-unit"
    floors = []
    for known, told in (("", "--price-unit micros"), ("--price-unit micros", "")):
        cli(f"{fit} --for csv {known} --report r.html")
        assert ('class="money"' in Path("r.html").read_text()) == bool(known)
        cli("export m.json --for csv -o floors.csv")
        for source in ("m.json", "floors.csv"):
            assert cli(f"export {source} --for prebid-js -o p.json").status == (0 if known else 2)
            assert cli(f"export {source} --for prebid-js -o p.json {told}").status == 0
            floors.append(fw.load("p.json").predict({})[0])
    assert floors == pytest.approx([floors[0]] * 4, abs=0.05) and 0.5 < floors[0] < 2


@pytest.mark.parametrize(
    "source",
    [
        "postgresql://me:my very own long hush hush phrase@127.0.0.1:1/db",
        "postgresql://me:hush: a/b@c. hush@127.0.0.1:1/db",
        "postgresql://127.0.0.1:1/db?user=me&password=hush hush&sslmode=disable",
        "host=127.0.0.1 port=1 password=hush dbname=db",
        "host=127.0.0.1 port=1 password='hush \\' hush' dbname=db",
        "host=127.0.0.1 port=1 password = hush hush",
        "Server=127.0.0.1;Pwd=hush;Database=db",
    ],
)
def test_a_password_is_never_printed(cli, source):
    result = cli("audit --table bids --json", source)
    assert (result.status, "hush" in result.out + result.err, "127.0.0.1" in result.err) == (2, False, True)


def test_the_rest_of_a_message_stays():
    message = "Cannot read postgresql://db:5432/sales: no such table. Ask me@example.com."
    assert redacted(message) == message
