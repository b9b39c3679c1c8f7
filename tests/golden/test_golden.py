"""Each method and command still gives its stored result. `pytest tests/golden --update-golden` stores new ones."""

import json
from pathlib import Path

import pandas as pd
import pytest

from benchmarks.trials import frame_of
from floorwise.simulate.bidding import as_logged
from floorwise.simulate.sample import draw

SECOND, FIRST = (f"--auction {kind}-price --currency USD --price-unit cpm" for kind in ("second", "first"))
TABLE = f"fit exchange.csv {SECOND} --for prebid-js --field-map site=domain -o model.json"
PLAN = f"experiment plan table.csv first.csv {FIRST} --max-loss 0.05 -o plan.json"
METHODS = ("auto", "constant", "linear", "kernel", "forest", "rules")
CASES = {
    **{method: [f"fit exchange.csv {SECOND} --method {method} -o model.json"] for method in METHODS},
    "limits": [f"fit exchange.csv {SECOND} --method forest --unsold-value 0.3 --min-sell-rate 0.7 -o model.json"],
    "top-two": [f"fit pairs.csv {SECOND} --method linear --increment 0.01 -o model.json"],
    "first-price": [f"fit first.csv {FIRST} --method forest -o model.json"],
    "in-parts": [f"fit exchange.csv {SECOND} --method rules --fields size --memory-limit 2MB -o model.json"],
    "audit": ["audit floored.csv"],
    "backtest": [f"backtest table.csv floored.csv {SECOND} --max-bid 1000"],
    "explain": [TABLE, "explain model.json site=site-1 size=300x250"],
    "export": [TABLE, *(f"export model.json --for {each} -o out.{each}" for each in ("prebid-js", "csv", "sql"))],
    "experiment": [
        PLAN,
        "simulate level --auction first-price -n 9000 --days 7 --first-day 28 --under plan.json -o live.csv",
        f"experiment read live.csv {FIRST} --plan plan.json",
    ],
}


@pytest.fixture(scope="module")
def logs():
    sample = draw("exchange", 4000, seed=5)
    features = frame_of(sample.features)
    return {
        "exchange.csv": frame_of(sample.rows()),
        "pairs.csv": features.assign(top=sample.bids[:, 0], second=sample.bids[:, 1]),
        "floored.csv": frame_of(as_logged(sample, 0.5).rows()),
        "first.csv": frame_of(as_logged(draw("level", 4000, seed=5), 0.0, "adjust").rows()),
        "rows.csv": features[:12].assign(time=sample.time[:12]),
        "table.csv": pd.DataFrame({"size": ["300x250", "728x90", "*"], "floor": [0.9, 0.4, 0.7]}),
    }


def differences(stored, found, place=""):
    """Yield where the stored values moved. New keys may appear, and the words of a message may change."""
    if isinstance(stored, dict):
        for key in stored.keys() - {"message"}:
            yield from differences(stored[key], found.get(key), f"{place}.{key}")
    elif isinstance(stored, list) and isinstance(found, list) and len(stored) == len(found):
        for at, pair in enumerate(zip(stored, found, strict=True)):
            yield from differences(*pair, f"{place}[{at}]")
    elif found != (pytest.approx(stored, rel=1e-4, abs=1e-6) if isinstance(stored, float) else stored):
        yield f"{place}: {stored!r} became {found!r}"


@pytest.mark.parametrize("case", CASES)
def test_nothing_moved(cli, logs, request, case):
    for name, frame in logs.items():
        frame.to_csv(name, index=False)
    results = [cli(f"{line} --json").json for line in CASES[case]]
    assert not any("error" in each for each in results), results
    found = {key: value[:3] if key in ("days", "segments", "rules") else value for key, value in results[-1].items()}
    if Path("model.json").exists():
        cli("predict model.json rows.csv -o priced.csv")
        found["floors"] = pd.read_csv("priced.csv").reserve.tolist()
    found["files"] = {path.name: path.read_text() for path in [*Path().glob("out.*"), *Path().glob("plan.json")]}
    path = Path(__file__).parent / f"{case}.json"
    if request.config.getoption("--update-golden"):
        path.write_text(json.dumps(found, indent=1) + "\n")
    assert not list(differences(json.loads(path.read_text()), found))
