"""Each method, kind of auction and command still gives its stored result.

`pytest tests/golden --update-golden` stores new ones.
"""

import json
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.trials import frame_of
from floorwise.simulate.bidding import as_logged
from floorwise.simulate.sample import draw

SECOND, FIRST = (f"--auction {kind}-price --currency USD --price-unit cpm" for kind in ("second", "first"))
POSITION = "--auction position --slots 1,0.55,0.3"
ASCENDING = "--auction ascending --floor opening_price"
TENDERS = "--winner lowest --unsold-value-column outside_cost"
TABLE = [
    "simulate level -n 12000 -o log.csv",
    f"fit log.csv {SECOND} --for prebid-js --field-map site=domain --fields size,site --max-rules 12 -o model.json",
]
METHODS = ("auto", "constant", "linear", "kernel", "forest", "rules")


def fitted(market, options, count=4000):
    return [f"simulate {market} -n {count} -o log.csv", f"fit log.csv {options} -o model.json"]


def live_test(market, options, table=""):
    return [
        *fitted(market, f"{options} {table} --for csv"),
        f"experiment plan model.json log.csv {options} --max-loss 0.2 -o plan.csv",
        f"simulate {market} -n 6000 --days 5 --first-day 30 --under plan.csv -o live.csv",
        f"experiment read live.csv {options} --plan plan.csv",
    ]


def nights(auction, count, size):
    """Each day's traffic runs under the floors that the night before left."""
    lines = []
    for day in range(count):
        under = "--under out.csv" if day else "--under 0"
        lines.append(
            f"simulate level --auction {auction} -n {size} --days 1 --first-day {day} {under} -o {day}.day.csv"
        )
        lines.append(f"run {auction}.toml --as-of 2026-01-0{day + 2}")
    return lines


CASES = {
    **{method: [f"fit exchange.csv {SECOND} --method {method} -o model.json"] for method in METHODS},
    "limits": [f"fit exchange.csv {SECOND} --method forest --unsold-value 0.3 --min-sell-rate 0.7 -o model.json"],
    "top-two": [f"fit pairs.csv {SECOND} --method linear --increment 0.01 -o model.json"],
    "first-price": [f"fit first.csv {FIRST} --method forest -o model.json"],
    "known-rivals": [f"fit first.csv {FIRST} --rivals known --method constant -o model.json"],
    "in-parts": [f"fit exchange.csv {SECOND} --method rules --fields size --memory-limit 2MB -o model.json"],
    "audit": ["audit floored.csv"],
    "backtest": [f"backtest table.csv floored.csv {SECOND} --max-bid 1000"],
    "explain": [*TABLE, "explain model.json site=site-1 size=300x250"],
    "export": [*TABLE, *(f"export model.json --for {name} -o out.{name}" for name in ("prebid-js", "csv", "sql"))],
    "experiment": [
        f"experiment plan table.csv first.csv {FIRST} --max-loss 0.05 -o plan.json",
        "simulate level --auction first-price -n 9000 --days 7 --first-day 28 --under plan.json -o live.csv",
        f"experiment read live.csv {FIRST} --plan plan.json",
    ],
    "position": fitted("listings", f"{POSITION} --method forest"),
    "position-clicks": fitted("listings", f"{POSITION} --reserve-on score --min-click-share 0.97 --for csv"),
    "position-own-bid": fitted("listings", f"{POSITION} --pricing own --method constant"),
    "ascending": fitted("lots", f"{ASCENDING} --method linear"),
    "ascending-multiples": fitted(
        "lots", f"{ASCENDING} --multiple-of estimate --commission 0.1 --relist 0.5 --for csv"
    ),
    "ascending-experiment": live_test("lots", ASCENDING, "--multiple-of estimate"),
    "tenders": fitted("tenders", f"--auction second-price {TENDERS} --method forest"),
    "tenders-first-price": fitted("tenders --auction first-price", f"--auction first-price {TENDERS} --for csv"),
    "tenders-export": [
        *fitted("tenders", f"--auction second-price {TENDERS} --price-step 500"),
        *(f"export model.json --for {name} -o out.{name}" for name in ("csv", "sql")),
        "explain model.json outside_cost=50000",
    ],
    "tenders-experiment": live_test("tenders", f"--auction second-price {TENDERS}"),
    "buyers-lazy": fitted("buyers", f"{SECOND} --per-buyer lazy --method constant"),
    "buyers-eager": fitted("buyers", f"{SECOND} --per-buyer eager --method rules"),
    "nightly": nights("second-price", 3, 6000),
    "nightly-first-price": nights("first-price", 3, 20_000),
}
SETTINGS = """
logs = "*.day.csv"
live = "out.csv"
target = "csv"
fields = "size"
explore = 0.2
max_loss = 0.1

[log]
auction = "{}"
"""


@pytest.fixture(scope="module")
def logs():
    sample = draw("exchange", 4000, seed=5)
    features = frame_of(sample.features)
    frames = {
        "exchange.csv": frame_of(sample.rows()),
        "pairs.csv": features.assign(top=sample.bids[:, 0], second=sample.bids[:, 1]),
        "floored.csv": frame_of(as_logged(sample, 0.5).rows()),
        "first.csv": frame_of(as_logged(draw("level", 4000, seed=5), 0.0, "adjust").rows()),
        "rows.csv": features[:12].assign(time=sample.time[:12]),
        "table.csv": pd.DataFrame({"size": ["300x250", "728x90", "*"], "floor": [0.9, 0.4, 0.7]}),
    }
    return {name: frame.to_csv(index=False).encode() for name, frame in frames.items()}


def differences(stored, found, place=""):
    """Yield where the stored values moved, or a key came or went. Only the words of a message may change."""
    if isinstance(stored, dict) and isinstance(found, dict) and stored.keys() == found.keys():
        for key in stored.keys() - {"message"}:
            yield from differences(stored[key], found[key], f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        for at, pair in enumerate(zip(stored, found, strict=True)):
            yield from differences(*pair, f"{place}[{at}]")
    elif found != (pytest.approx(stored, rel=1e-4, abs=1e-6) if isinstance(stored, float) else stored):
        yield f"{place}: {stored!r} became {found!r}"


@pytest.mark.parametrize("moved", [{"dropped": {"deal": 3}}, {"dropped": None}, {}, {"dropped": {}, "more": 1}])
def test_an_empty_record_matches_only_itself(moved):
    assert list(differences({"dropped": {}}, moved))


def shortened(result):
    return {key: value[:3] if key in ("days", "segments", "rules") else value for key, value in result.items()}


@pytest.mark.parametrize("case", CASES)
def test_nothing_moved(cli, logs, request, case):
    for name, content in logs.items():
        Path(name).write_bytes(content)
    for auction in ("second-price", "first-price"):
        Path(f"{auction}.toml").write_text(SETTINGS.format(auction))
    results = [cli(f"{line} --json").json for line in CASES[case]]
    assert not any("error" in result for result in results), results
    found = shortened(results[-1])
    if Path("model.json").exists():
        if Path("log.csv").exists():
            pd.read_csv("log.csv").head(12).to_csv("rows.csv", index=False)
        cli("predict model.json rows.csv -o priced.csv")
        found["floors"] = pd.read_csv("priced.csv").reserve.tolist()
    if "ledger" in found:
        found["actions"] = [result["action"] for result in results if "action" in result]
        found["evidence"] = found["evidence"] and shortened(found["evidence"])
    found["files"] = {path.name: path.read_text() for path in [*Path().glob("out.*"), *Path().glob("plan.*")]}
    path = Path(__file__).parent / f"{case}.json"
    if request.config.getoption("--update-golden"):
        path.write_text(json.dumps(found, indent=1) + "\n")
    assert not list(differences(json.loads(path.read_text()), found))
